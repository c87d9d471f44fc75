"""Real experiments, run over days from a journal on disk."""
