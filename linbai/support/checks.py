"""Checks on arguments beyond those of `designs`, and the warning for doubts that refuse nothing."""

import warnings
from collections.abc import Iterable

from designs import as_probability


class StudyWarning(UserWarning):
    """Something about the data or the model that a reader of the results should know."""


def warn_of(doubts: Iterable[str]) -> None:
    """Give each as a `StudyWarning`, from a public function that runs inside `numerics`."""
    for doubt in doubts:
        warnings.warn(doubt, StudyWarning, stacklevel=4)


def checked_confidence(confidence: float) -> float:
    """A confidence level. One below a half is refused as a likely mix-up with delta."""
    if as_probability("confidence (such as 0.95)", confidence) < 0.5:
        raise ValueError(
            f"confidence={confidence} looks like an error probability. "
            f"Did you mean confidence={1 - confidence:.6g}?"
        )
    return float(confidence)
