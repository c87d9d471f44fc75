"""The methods of this project."""
