"""The settings and refusals that the algorithms share."""

from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from functools import partial
from typing import Any, ClassVar

from designs import Ints, as_count, as_positive, as_probability, as_scale
from linbai.models import LinearModel, Model
from linbai.protocol import Conduct, Promise
from linbai.protocol.conduct import question_from_eps
from linbai.support import codec
from theory import Problem, Question, asked

ROUND_TOL = 1e-2  # enough for a round's design, since the round is sized from the value achieved


class BudgetTooSmallError(ValueError):
    """The algorithm cannot run on this problem with so few pulls."""


def checked(check: Callable[..., Any], default: Any = MISSING, **limits: Any) -> Any:
    """A setting that becomes ``check(name, value, **limits)``, unless it is its default."""
    return field(default=default, metadata={"check": partial(check, **limits)})


def one_of(name: str, value: Any, *, choices: tuple[Any, ...]) -> Any:
    """The check for a setting with a few possible values."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def as_zeta(name: str, value: float) -> float:
    """ζ, the loss allowed to rounding. Eq. 3 holds for efficient apportionment up to 1."""
    if as_scale(name, value) > 1:
        raise ValueError(f"{name} must be above 0 and at most 1, not {value}.")
    return float(value)


@dataclass(frozen=True)
class Settings:
    """An algorithm is its frozen settings and a ``run`` method."""

    # This rises when a change alters what `run` decides, so that saved work knows of it.
    revision: ClassVar[int] = 1
    resumes_from_data: ClassVar[bool] = False
    reuses_pilot: ClassVar[bool] = False
    budget_can_rise: ClassVar[bool] = False
    never_stops: ClassVar[bool] = False
    _model: ClassVar[type[Model]] = LinearModel  # by which a live experiment reads its results
    _needs_noise_sd: ClassVar[bool] = False
    _takes_any_noise: ClassVar[bool] = False
    _tests: ClassVar[bool] = False  # whether it selects on evidence, though its budget is fixed
    _takes_a_family: ClassVar[bool] = False  # if it does not take any noise
    _takes_spend: ClassVar[bool] = False
    _takes_closed_arms: ClassVar[bool] = False  # it keeps to the problem's `open_arms`

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, check = getattr(self, setting.name), setting.metadata.get("check")
            if check and value is not setting.default:
                vars(self)[setting.name] = check(setting.name, value)

    def conduct(self) -> Conduct:
        """What it sets out to answer, and how it must be run."""
        return Conduct(
            question=self._question(),
            budget=getattr(self, "budget", None),  # which a user's subclass may add to any method
            spend=getattr(self, "spend", None) if self._takes_spend else None,
            never_stops=self.never_stops,
            resumes_from_data=self.resumes_from_data,
            budget_can_rise=self.budget_can_rise,
            reuses_pilot=self.reuses_pilot,
        )

    def promise(self, problem: Problem) -> Promise | None:
        """What it guarantees on this problem, whatever θ is; None if it has no such guarantee."""
        return None

    def __repr__(self) -> str:
        """For classes that ask for it: only the settings that differ from their defaults."""
        shown = (f"{name}={value!r}" for name, value in codec.chosen_settings(self).items())
        return f"{type(self).__name__}({', '.join(shown)})"

    def _check(self, problem: Problem) -> None:
        """The driver calls this first."""
        name, others = type(self).__name__, "Static, TrackBudget and TrackConfidence"
        if problem.noise.follows_means and not (
            self._takes_any_noise or (problem.family and self._takes_a_family)
        ):
            kind = f"family={problem.family!r}" if problem.family else problem.noise.describe()
            raise ValueError(f"{name} cannot fit {kind}. {others} can.")
        if self._question().is_a_test and not (self._tests or isinstance(self, FixedConfidence)):
            raise ValueError(
                f"{name} gives its best guess, and Improves selects only what is shown to win. Run "
                "a plan (--plan), or TrackConfidence (--confidence)."
            )
        if problem.covariance and not self._takes_any_noise:
            raise ValueError(f"{name} assumes that runs share no effects. {others} do not.")
        if self._needs_noise_sd and not problem.noise.is_stated:
            raise ValueError(
                f"{name} needs to know the noise: give noise_sd (--noise-sd), or a pilot with "
                f"outcomes. {others} can do without."
            )

    def _question(self) -> Question:
        given = getattr(self, "question", None)
        if not isinstance(given, Question):
            return question_from_eps(self)
        return asked(given, getattr(self, "eps", None) or None)

    def _set(self, **checked: Any) -> None:
        vars(self).update(checked)

    def _measured_targets(self, problem: Problem) -> Ints:
        """The arm that measures each target, for methods that pull the targets themselves."""
        if problem.target_arms is None:
            raise ValueError(
                f"{type(self).__name__} pulls the targets themselves, but some targets are not "
                "arms. TrackBudget, TrackConfidence, LinearExploration, Peace, RAGE and "
                "AdaptiveGEMS are among those that accept such targets."
            )
        return problem.target_arms


@dataclass(frozen=True, repr=False)
class FixedBudget(Settings):
    """A method that makes at most ``budget`` pulls."""

    budget: int

    def __post_init__(self) -> None:
        self._set(budget=as_count("budget", self.budget))
        super().__post_init__()

    def _require_budget(self, least: int, reason: str) -> None:
        if self.budget < least:
            raise BudgetTooSmallError(
                f"{type(self).__name__} needs a budget of at least {least} here, not "
                f"{self.budget}: {reason}."
            )


@dataclass(frozen=True, repr=False)
class FixedConfidence(Settings):
    """A method that errs with probability at most ``delta``."""

    delta: float

    _needs_noise_sd: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._set(delta=as_probability("delta", self.delta))
        if self.delta > 0.5:
            raise ValueError(
                f"delta is the probability of an error, so {self.delta} looks like a confidence. "
                f"Did you mean delta={1 - self.delta:.6g}?"
            )
        super().__post_init__()

    def _promise(
        self, problem: Problem, question: Question, *needs: str, shown: bool = True
    ) -> Promise:
        """The usual promise: at this δ, for a known noise sd, given ``needs`` or else the model."""
        return Promise(
            question,
            self.delta,
            noise_sd=problem.noise_unit,
            assumptions=needs or Promise.assumptions,
            eventually=self.never_stops,
            shown=shown and not self.never_stops,
        )


def model_of(algorithm: object) -> type[Model]:
    """The model that an algorithm decides by. A user's own has the linear one."""
    return algorithm._model if isinstance(algorithm, Settings) else LinearModel


def keeps_off_closed_arms(algorithm: object) -> bool:
    """A subclass with a ``run`` of its own is not taken to."""
    owner = next((kind for kind in type(algorithm).__mro__ if "run" in vars(kind)), object)
    return bool(vars(owner).get("_takes_closed_arms"))


def checked_eps(question: Question | None, eps: float) -> float:
    """The tolerance of a method that takes both arguments. An ``eps`` of 0 was not given."""
    return asked(question, as_positive("eps", eps, or_zero=True) or None).eps
