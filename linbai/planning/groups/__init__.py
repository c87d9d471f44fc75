"""Plans whose runs come in groups with random effects.

The method is in docs/mathematics/random-terms.md.
"""
