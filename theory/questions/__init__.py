"""Questions, one to a file. Exporting one makes it public, and lets a journal name it."""

from theory.questions.beats_control import BeatsControl
from theory.questions.best import Best
from theory.questions.improves import Improves
from theory.questions.threshold import Threshold
from theory.questions.top import Top

__all__ = ["BeatsControl", "Best", "Improves", "Threshold", "Top"]
