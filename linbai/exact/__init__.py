"""Whole runs from factors and a formula, by coordinate exchange, with no list of candidates."""
