"""From a table and a formula to settings, features and outcomes."""
