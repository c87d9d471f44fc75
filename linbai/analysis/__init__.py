"""What the data in hand say of a question."""
