"""An analysis, and how it reads."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from designs import Ints, numerics, read_only
from linbai.analysis import wording
from linbai.analysis.verdicts import Verdicts
from linbai.studies.grounds import despite
from linbai.support import codec, text
from theory import Question

_FEWEST_ROWS, _MOST_ROWS, _DETAILED_ROWS = 5, 10, 200


class Source(NamedTuple):
    """Where an analysis's data came from. The two functions are called only for a report."""

    heading: str
    outcome: str
    goal: str
    residuals: Callable[[], pd.DataFrame]
    effects: Callable[[], pd.DataFrame] | None = None
    factors: tuple[str, ...] = ()
    preface: str = ""  # what must be known before the answer is read


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(text.Readable):
    """What `analyze` and `Experiment.analyze` return. Print it for a summary.

    With probability ``confidence``, in the sense of ``assumptions``, all of these hold: every
    interval is right, the contenders include an exactly right answer, and every confirmed target
    belongs in the answer to within the question's eps. For an experiment that `Hierarchical` runs,
    that probability is its model's posterior one, and no guarantee.

    Attributes
    ----------
    question : one of `linbai.questions`
    confidence : float
    assumptions : str
    next_step : str
        What would settle the rest, in words.
    command : str or None
        The same as a command or, for a table that was no file, as Python. None if nothing is left.
    warnings : tuple of str
    variance_components : Series or None
        With random terms, the variances that the intervals rest on.
    """

    question: Question
    confidence: float
    assumptions: str
    next_step: str
    command: str | None
    warnings: tuple[str, ...]
    variance_components: pd.Series | None = None
    _verdicts: Verdicts = field(kw_only=True)
    _source: Source = field(kw_only=True)
    _credible: bool = field(default=False, kw_only=True)
    _refuted: tuple[str, ...] = field(default=(), kw_only=True)  # and assumed all the same

    @property
    def table(self) -> pd.DataFrame:
        """A row per target, in the outcome's units and sign.

        After any factors come its ``setting``, ``estimate`` and ``standard_error``; its
        ``difference`` from the best, the m-th best, the level or the control, with a simultaneous
        interval from ``low`` to ``high``; its ``verdict`` in words; and whether it is a
        ``contender`` and ``confirmed``. The outcome of each limit, such as "impurity", adds the
        columns ``impurity estimate``, ``impurity low`` and ``impurity high``.
        """
        return self._verdicts.table

    @property
    def contenders(self) -> Ints:
        """The indices of the targets that may belong in the answer."""
        return read_only(np.flatnonzero(self.table["contender"]))

    @property
    def confirmed(self) -> Ints:
        """The indices of the contenders that are shown to belong, to within eps."""
        return read_only(np.flatnonzero(self.table["confirmed"]))

    @property
    def settled(self) -> bool:
        """Whether the confirmed targets make a right answer, so that no more runs are needed."""
        return not self._verdicts.shortlist.among

    @property
    def answer(self) -> str:
        """What is known, in one sentence."""
        found = wording.answer(
            self.question,
            self._verdicts.ranked(),
            self.confidence,
            settled=self.settled,
            credible=self._credible,
            outcome=self._source.outcome,
            limits=[own.limit for own in self._verdicts.limits],
        )
        return despite(self._refuted, found)

    @cached_property
    @numerics()
    def effects(self) -> pd.DataFrame | None:
        """A row per ``factor`` and ``level``: its ``mean``, averaged equally over the other
        factors' combinations that can exist, with a ``standard_error``. With a family it is an
        average of rates. None for a live experiment whose journal has no terms.
        """
        return self._source.effects() if self._source.effects else None

    @cached_property
    @numerics()
    def residuals(self) -> pd.DataFrame:
        """A row per run with an outcome: its ``fitted`` value and its ``residual``. With a
        family, those are a row's rate and Pearson's residual.
        """
        return self._source.residuals()

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, under the attributes' names."""
        names = ["answer", "confidence", "contenders", "confirmed", "settled"]
        names += ["assumptions", "warnings", "next_step", "command"]
        variances = self.variance_components
        return text.jsonable(
            {name: getattr(self, name) for name in names}
            | {"variance_components": None if variances is None else variances.to_dict()}
            | {"question": codec.plain(self.question), "table": self._verdicts.numbered()}
        )

    def report(self, path: str | PathLike[str]) -> None:
        """Write one self-contained HTML page: the intervals, the effects and the residuals."""
        from linbai.reporting.analysis_page import write_analysis

        write_analysis(self, path)

    def details(self) -> str:
        """The summary with up to 200 settings, and all that its words mean."""
        return self._text(_DETAILED_ROWS, legend_of(self))

    def __str__(self) -> str:
        most = min(max(_FEWEST_ROWS, len(self.contenders) + 2), _MOST_ROWS)
        return self._text(most, wording.reference(self.question, bool(self._verdicts.limits)))

    def _text(self, most: int, legend: str) -> str:
        return "\n\n".join(
            [
                *filter(None, [text.paragraph(self._source.preface)]),
                text.paragraph(self.answer),
                self._source.heading,
                self._verdicts.as_text(most, self.confidence),
                text.paragraph(f"{legend} {self.assumptions}"),
                *(text.paragraph(warning, "Warning: ") for warning in self.warnings),
                text.paragraph(self.next_step) + (f"\n{self.command}" if self.command else ""),
            ]
        )


def legend_of(analysis: Analysis) -> str:
    """What its table shows, and with what standing."""
    has_limits = bool(analysis._verdicts.limits)
    return wording.legend(analysis.question, analysis.confidence, has_limits, analysis._credible)


def source_of(analysis: Analysis) -> Source:
    """Where its data came from."""
    return analysis._source


def verdicts_of(analysis: Analysis) -> Verdicts:
    """Its table, with the views of it that are shown."""
    return analysis._verdicts
