"""A study: settings, runs and a model of them, and the checks on those."""
