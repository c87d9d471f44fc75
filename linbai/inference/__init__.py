"""Intervals and stopping tests, from a fit."""
