"""Named instances from the literature."""

from theory.instances import *  # noqa: F403
from theory.instances import __all__ as __all__
