"""The targets that are better than a level."""

from dataclasses import dataclass, field, replace
from numbers import Real
from typing import ClassVar, Self

from designs import Floats
from designs.checks import MAX_SCALE, as_float
from designs.unrounded import fraction
from theory.problem import Problem
from theory.questions.dividing import Dividing


@dataclass(frozen=True)
class Threshold(Dividing):
    """Which targets are better than ``level``? Those within ``eps`` of it may go either way.

    Parameters
    ----------
    level : float
        In the outcome's units and sign. Where a study minimises, better is below it. An `Instance`
        always maximises, so give such a study itself, and not ``study.instance``.
    eps : float
        In the outcome's units.

    Examples
    --------
    >>> question = Threshold(2)
    >>> question.answer([1.0, 3.0, 2.5]), question.loss([1], [1.0, 3.0, 2.5])
    ((1, 2), 0.5)
    """

    level: float
    eps: float = 0.0
    _sign: int = field(default=1, kw_only=True, repr=False, compare=False)

    relative: ClassVar[bool] = False
    reward_fields: ClassVar[tuple[str, ...]] = ("level", "eps")

    def __post_init__(self) -> None:
        super().__post_init__()
        level = self.level
        if isinstance(level, bool) or not isinstance(level, Real) or not abs(level) <= MAX_SCALE:
            raise ValueError(
                f"Threshold's level (--threshold) must be a finite number in the outcome's units, "
                f"of size at most {MAX_SCALE:g}, not {level!r}."
            )
        vars(self)["level"] = as_float(level)

    @property
    def cut(self) -> float:
        return as_float(self._sign * fraction(self.level))

    def posed(self, problem: Problem, sign: int | None = None) -> Self:
        return self if sign in (None, self._sign) else replace(self, _sign=-self._sign)

    def ways_to_err(self, n_targets: int) -> int:
        """Each target has one wrong side."""
        return n_targets

    def reference(self, means: Floats) -> float:
        return self.cut

    def describe_reference(self) -> str:
        return f"the level {self.level:.10g}"

    def describe_side(self, verb: str = "is") -> str:
        side = "above" if self._sign > 0 else "below"
        return f"{verb} {side} {self.level:.10g}"
