"""Runs in, a fit out. All fitting is done here."""
