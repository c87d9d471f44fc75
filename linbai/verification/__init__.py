"""Checking the papers' claims and users' conjectures."""
