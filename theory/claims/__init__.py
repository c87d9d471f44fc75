"""The papers' statements as checks, and a search for instances that break them."""
