"""How many runs an experiment needs."""
