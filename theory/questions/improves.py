"""Ship or not: the targets that are shown to be better than a control."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from designs import Floats, Ints, as_scale
from theory.problem import Problem
from theory.questions.base import Answer, Margins, Question, as_answer
from theory.questions.beats_control import BeatsControl
from theory.questions.distances import Distances, Shortlist, Simultaneous, positions

_PERCENTAGE = re.compile(r"\s*\+?(\d+\.?\d*|\.\d+)\s*%\s*")
_ROUNDING = 1e-9  # so that a target that is better by 0.8 − 0.7 has a lift of 0.1


@dataclass(frozen=True)
class Improves(BeatsControl):
    """Which targets are shown to be better than ``control``? None may be.

    An answer is wrong if it has a target that is no better than the control, which is a false win,
    or lacks one that is better by ``lift``. A plan has a ``power`` of its own for the second.

    Parameters
    ----------
    control : int or str
        As for `BeatsControl`.
    lift : float or str
        The least gain that is worth finding, in the outcome's units. `linbai.plan` and
        `linbai.analyze` also take a percentage of the control's fitted mean, such as "5%".

    Examples
    --------
    >>> question = Improves(0, lift=1.0)
    >>> [bool(question.accepts(question.loss(own, [5.0, 5.0, 5.5]))) for own in ([], [1], [2])]
    [True, False, True]
    """

    eps: float = field(default=0.0, init=False, repr=False)  # the lift, for what takes any question
    lift: float | str = 0.0

    reward_fields: ClassVar[tuple[str, ...]] = ("lift",)
    is_a_test: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.lift, str):
            vars(self)["lift"] = vars(self)["eps"] = as_scale("lift", self.lift, or_zero=True)
        elif not _PERCENTAGE.fullmatch(self.lift):
            raise ValueError(
                f"The lift (--lift) must be a gain above 0 in the outcome's units, or a percentage "
                f"such as '5%', not {self.lift!r}."
            )

    def at_baseline(self, mean: float) -> Self:
        """With a lift that is a percentage taken of the control's ``mean``."""
        if not isinstance(self.lift, str):
            return self
        share = float(self.lift.strip().rstrip("%")) / 100
        return replace(self, lift=float(f"{share * abs(mean):.6g}"))

    def posed(self, problem: Problem, sign: int | None = None) -> Self:
        if isinstance(self.lift, str):
            raise ValueError(
                f"A lift of {self.lift} needs the control's mean, fitted to a table's own outcome "
                "and not 0, and is for plan and analyze alone. Give the lift in the outcome's "
                "units. On a logarithm, 5% is log(1.05)."
            )
        return super().posed(problem, sign)

    def with_eps(self, eps: float) -> Self:
        return replace(self, lift=eps)

    def asks_the_same(self, other: Question) -> bool:
        return isinstance(other, Improves) and other.position == self.position

    def select(self, means: Floats, ranking: Ints) -> Ints:
        """Halfway to the lift, from where both kinds of error are equally far."""
        reference = self.reference(means)
        return ranking[(means[ranking] > reference + self.eps / 2) & np.isfinite(reference)]

    def margins(self, targets: Floats, answer: Answer) -> Margins:
        """A target that is selected has no allowance."""
        rows, offsets = super().margins(targets, answer)
        offsets[list(answer)] = 0
        return Margins(rows, offsets)

    def loss(self, answer: int | Iterable[int], means: Floats) -> float:
        """The largest gain that is missed. A false win counts as the lift, plus what it loses."""
        gains, chosen = (
            np.asarray(means, dtype=float) - means[self.position],
            list(as_answer(answer)),
        )
        least = gains[chosen].min(initial=np.inf)
        missed = float(np.delete(gains, chosen).max(initial=0))
        return max(missed, float(self.eps - least)) if least <= 0 else missed

    def accepts(self, loss: Any) -> Any:
        return loss < self.eps * (1 - _ROUNDING)

    def describe(self, eps: str) -> str:
        return f"free of false wins, and has every setting that {self.describe_side()} by {eps}"

    def distances(self, targets: Floats, intervals: Simultaneous) -> Distances:
        """A contender has won, or may yet have the lift."""
        least, most = intervals.signed(self.estimands(targets))
        return Distances(-most, -least, ((least >= 0) & (most > 0)) | (most > self.eps))

    def confirmed(self, distances: Distances) -> NDArray[np.bool_]:
        return distances.confirmed(0)

    def shortlist(self, distances: Distances) -> Shortlist:
        won = self.confirmed(distances)
        among = positions(distances.contenders & ~won)
        return Shortlist(tuple(sorted({self.position, *among})) if among else (), positions(won))
