"""From files to a DataFrame and back. There are no statistics here."""
