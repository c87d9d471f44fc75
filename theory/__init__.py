"""The papers' mathematics: problems, instances, complexities, bounds and claims.

Internal to linbai, which exports the public names.
"""
