"""The papers' bounds, as plain functions of an instance."""

from theory.bounds import *  # noqa: F403
from theory.bounds import __all__ as __all__
