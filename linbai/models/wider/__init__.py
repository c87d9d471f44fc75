"""Tests of a formula and a noise on the runs in hand, and the wider model for when they fail.

The method is in docs/mathematics/wider-model.md.
"""
