"""What an experiment is to find out, and so what counts as a right answer."""

from theory.questions import *  # noqa: F403
from theory.questions import __all__ as __all__
