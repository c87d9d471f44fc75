"""The targets that are better than one of them."""

from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import ClassVar, Self

from designs import Floats
from theory.labels import find_label
from theory.problem import Problem
from theory.questions.base import Answer, Question
from theory.questions.distances import Distances, Shortlist
from theory.questions.dividing import Dividing


@dataclass(frozen=True)
class BeatsControl(Dividing):
    """Which targets are better than ``control``? Those within ``eps`` of it may go either way.

    Parameters
    ----------
    control : int or str
        A target's index, or its label. Of a label such as "variety=A, dose=0", any part that only
        one target has is enough, in any order, with or without the names. A level that is a
        number must be given as text, such as "0".
    eps : float
        In the outcome's units.

    Examples
    --------
    >>> question = BeatsControl(2)
    >>> question.answer([1.0, 3.0, 2.5]), question.loss([0, 1], [1.0, 3.0, 2.5])
    ((1,), 1.5)
    """

    control: int | str
    eps: float = 0.0
    _index: int | None = field(default=None, kw_only=True, repr=False, compare=False)
    _label: str | None = field(default=None, kw_only=True, repr=False, compare=False)

    has_anchor: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        control = self.control
        is_index = isinstance(control, Integral) and not isinstance(control, bool)
        if not (isinstance(control, str) or (is_index and int(control) >= 0)):
            raise ValueError(
                "The control must be a target's label, as text, or its index from 0 up, not "
                f"{control!r}."
            )
        vars(self)["control"] = int(control) if is_index else str(control)

    @property
    def cut(self) -> float:
        return 0.0

    @property
    def position(self) -> int:
        """The control's index among the targets."""
        if self._index is not None:
            return self._index
        if isinstance(self.control, str):
            raise ValueError(
                f"Means alone have no labels to find {self.control!r} among. Give the control's "
                "index, or use question.posed(problem)."
            )
        return self.control

    def posed(self, problem: Problem, sign: int | None = None) -> Self:
        index = self.control
        if isinstance(index, str):
            index = find_label(problem.labels, index, "control")
        elif index >= problem.n_targets:
            raise ValueError(
                f"The control is target {index}, but the targets are numbered 0 to "
                f"{problem.n_targets - 1}. For a label, give text: '{index}'."
            )
        return replace(self, _index=index, _label=problem.labels[index])

    def asks_the_same(self, other: Question) -> bool:
        return (
            isinstance(other, BeatsControl)
            and not other.is_a_test
            and other.position == self.position
        )

    def estimands(self, targets: Floats) -> Floats:
        return targets - targets[self.position]

    def admits(self, answer: Answer) -> bool:
        return self.position not in answer

    def ways_to_err(self, n_targets: int) -> int:
        """Each target but the control has one wrong side."""
        return n_targets - 1

    def reference(self, means: Floats) -> float:
        return float(means[self.position])

    def describe_reference(self) -> str:
        return "the control"

    def describe_side(self, verb: str = "is") -> str:
        given = self.control if isinstance(self.control, str) else f"target {self.control}"
        return f"{'beats' if verb == 'is' else 'beat'} {self._label or given}"

    def shortlist(self, distances: Distances) -> Shortlist:
        among, include = super().shortlist(distances)
        return Shortlist(tuple(sorted({self.position, *among})) if among else (), include)

    def narrowed(self, shortlist: Shortlist) -> Self:
        if self.position not in shortlist.among:
            raise ValueError(f"among must hold the control, which is target {self.position}.")
        return replace(self, _index=shortlist.among.index(self.position))
