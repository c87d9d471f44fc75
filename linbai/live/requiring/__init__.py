"""Live experiments with limits on other outcomes."""
