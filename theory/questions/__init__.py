"""Questions, one to a file. Exporting one makes it public, and lets a journal name it."""

from theory.questions.best import Best

__all__ = ["Best"]
