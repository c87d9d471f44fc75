"""Every function of `bounds`, worked out again from the papers and their errata.

A bound has so much slack that trials would pass a wrong constant. So a claim first confirms the
formula that it is about to test. Nothing here uses the helpers behind `bounds`.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count, product
from typing import Any

from theory import bounds
from theory.claims import confirmed
from theory.claims.claim import DepartureError, confirm
from theory.instance import Instance

Call = tuple[tuple[Any, ...], dict[str, Any], Any]  # arguments, options, and what they should give

_BUDGETS = [round(1.37 * 10 ** (half / 2)) for half in range(30)]  # across any bound's whole fall
_DELTAS = (0.011, 1e-6)
_ZETAS = (1.0, 0.5)
_AGREEMENT = 1e-5
_FORMULAS: dict[str, Callable[["_Setting"], Iterator[Call]]] = {}


def confirm_bounds(
    instance: Instance, *names: str, eps: float = 0.0
) -> list[tuple[str, float, float]]:
    """Confirm these functions, or all of them, wherever their hypotheses hold.

    It returns each number that was compared: its name, as given, and as it should be.
    """
    compared = []
    functions = names or [name for name in bounds.__all__ if name.islower()]
    for zeta, name in product(_ZETAS, functions):
        for arguments, options, due in _FORMULAS[name](_Setting(instance, eps, zeta)):
            shown = [f"{x:g}" for x in arguments if isinstance(x, int | float)]
            call = f"bounds.{name}({', '.join(shown + [f'{k}={v:g}' for k, v in options.items()])})"
            try:
                given = getattr(bounds, name)(*arguments, **options)
            except bounds.NotApplicableError as refusal:
                raise DepartureError(f"{call} is refused, though it applies. {refusal}") from None
            for one, other in (
                [(given[key], due[key]) for key in due] if isinstance(due, dict) else [(given, due)]
            ):
                confirm(
                    math.isclose(one, other, rel_tol=_AGREEMENT, abs_tol=1e-250),
                    f"{call} gives {one:.6g}, where its formula gives {other:.6g}.",
                )
                compared.append((call, one, other))
    return compared


@dataclass(frozen=True)
class _Setting:
    """The papers' symbols on one instance, with gaps in units of the noise."""

    instance: Instance
    eps: float
    zeta: float

    @cached_property
    def d(self) -> int | None:
        """d* or d*(ε); None where the upper bounds do not apply."""
        instance = self.instance
        if not self.eps:
            return instance.intrinsic_dim if instance.min_gap else None
        if self.zeta != 1:  # γ is confirmed only there
            return None

        def suffices(d: int) -> bool:
            reach = confirmed.reach(instance, d)
            is_proved = reach < 2 * instance.noise_unit or instance.gaps.max() <= self.eps
            return reach <= self.eps and is_proved

        dims = instance.dims
        return next((d for at, d in enumerate(dims) if all(map(suffices, dims[at:]))), None)

    @property
    def has_lower_bounds(self) -> bool:
        return bool(self.d and not self.eps and self.zeta == 1)

    @property
    def rho(self) -> float:
        return confirmed.rho(self.instance, self.d or 0, self.eps).high

    @property
    def least(self) -> float:
        """B*, as confirmed. Its own last digits decide the ceilings that follow."""
        return bounds.least_selection_budget(self.instance, **self.options)

    @property
    def resolution(self) -> float:
        return (self.eps or self.instance.min_gap) / self.instance.noise_unit

    @property
    def rounding(self) -> float:
        """r_d(ζ)."""
        d = self.d or 0
        return (d * (d + 1) + 2) / self.zeta

    @property
    def options(self) -> dict[str, float]:
        return {"eps": self.eps, "zeta": self.zeta}

    @property
    def can_validate(self) -> bool:
        return bool(self.d) and self.instance.problem.target_arms is not None

    def selection_error(self, n: int, per_round: float, budget: float | None) -> float:
        """Lemma 2 or 9: as printed, or else for this selection budget."""
        if budget is None:
            rate = per_round / ((2560 if self.eps else 640) * self.rho)
        else:
            rate = math.floor(per_round) / ((8 if self.eps else 2) * (1 + self.zeta) * budget)
        return n * len(self.instance.gaps) ** 2 * math.exp(-rate)

    def last_loop(self, base: int) -> int:
        rounds = _power_reaching(2 / self.resolution, 2)
        loops = _power_reaching(max(self.least, self.rounding), base)
        return loops + max(_power_reaching(rounds, base), 1)

    def doubling_samples(self, delta: float, base: int) -> float:
        total, width = 0.0, (8 if self.eps else 2) * (1 + self.zeta)
        for loop in range(1, self.last_loop(base) + 1):
            risk = delta / loop**3 / (4 if self.eps else 2)
            for n, budget in ((base**i, base ** (loop - i)) for i in range(1, loop + 1)):
                total += n * (
                    width * budget * math.log((len(self.instance.gaps) * n) ** 2 / risk) + 1
                )
                total += math.ceil(8 * math.log(2 / risk) / self.resolution**2) if self.eps else 0
        return total


def _formula(calls: Callable[[_Setting], Iterator[Call]]) -> None:
    _FORMULAS[calls.__name__] = calls


def _models(s: _Setting) -> Iterator[tuple[dict[str, int], float]]:
    """For a lower bound: no d, and then the whole model, each with the safe end of its ρ*."""
    if s.has_lower_bounds:
        yield {}, confirmed.rho(s.instance, s.d or 0).low
        yield {"d": s.instance.dim}, confirmed.rho(s.instance, s.instance.dim).low


@_formula
def adaptive_samples_lower(s: _Setting) -> Iterator[Call]:
    for (model, rho), delta, times in product(_models(s), _DELTAS, (1, 2)):
        yield (
            (s.instance, delta),
            model | {"sharp": times == 2},
            -times * rho * math.log(2.4 * delta),
        )


@_formula
def static_samples_lower(s: _Setting) -> Iterator[Call]:
    for (model, rho), delta in product(_models(s), _DELTAS):
        yield (s.instance, delta), model, -0.5 * rho * math.log(delta)


@_formula
def static_error_lower(s: _Setting) -> Iterator[Call]:
    for (model, rho), multiple in product(_models(s), (0.3, 4)):
        if 0 < (n := math.ceil(multiple * rho)) <= _BUDGETS[-1]:
            yield (s.instance, n), model, math.erfc(math.sqrt(n / (2 * rho))) / 2


@_formula
def least_selection_budget(s: _Setting) -> Iterator[Call]:
    if s.d:
        has_large_gaps = max(s.instance.gaps.max(), s.eps) > 2 * s.instance.noise_unit
        pairs = 4 * confirmed.xy(s.instance, s.d, 1).value if has_large_gaps else 0
        yield (s.instance,), s.options, max(64 * s.rho, pairs)


@_formula
def gems_b_error(s: _Setting) -> Iterator[Call]:
    if s.d and s.rho:
        budgets = [3 * s.least, *([None] if s.least <= 128 * s.rho else [])]
        for total, n, budget in product(_BUDGETS, (3,), budgets):
            error = s.selection_error(n, total / n, budget) if total / n >= s.rounding + 1 else 1
            own = {"rounds": n} | ({} if budget is None else {"selection_budget": budget})
            yield (s.instance, total), s.options | own, min(error, 1)


@_formula
def sufficient_loop(s: _Setting) -> Iterator[Call]:
    for base in (2, 4) if s.d else ():
        yield (s.instance,), s.options | {"base": base}, s.last_loop(base)


@_formula
def adaptive_gems_samples(s: _Setting) -> Iterator[Call]:
    for delta, base in product(_DELTAS, (2, 4)) if s.d and not s.eps else ():
        yield (s.instance, delta), {"zeta": s.zeta, "base": base}, s.doubling_samples(delta, base)


@_formula
def robust_gems_samples(s: _Setting) -> Iterator[Call]:
    for delta, base in product(_DELTAS, (2, 4)) if s.can_validate and s.eps else ():
        yield (s.instance, delta), s.options | {"base": base}, s.doubling_samples(delta, base)


@_formula
def select_validate_error(s: _Setting) -> Iterator[Call]:
    def lambert(x: float) -> int:
        return next(p for p in count() if (p + 1) << (p + 1) > x)

    for total in _BUDGETS[1:] if s.can_validate else ():
        t, level, error = total // 2, max(_power_reaching(s.least, 2), 1), 1.0
        n = 2 ** max(_power_reaching(math.log2(2 / s.resolution), 2), 1)
        p = lambert(t)
        q = lambert(t / p / 2**level) if p >= level else 0
        if 2**q >= n and t / (p * q * n) >= s.rounding + 1:
            budget, logs = None if 2**level <= 128 * s.rho else 2**level, math.log2(t) ** 2
            error = s.selection_error(n, t / p / q / n, budget)
            error += 2 * logs * math.exp(-t * s.resolution**2 / 8 / logs)
        yield (s.instance, total), s.options, min(error, 1)


def _gap_sums(instance: Instance) -> tuple[int, float, float]:
    """d, H2,lin and H2."""
    _, *gaps = sorted((instance.gaps / instance.noise_unit).tolist())
    terms = [i / gap**2 for i, gap in enumerate([gaps[0], *gaps], start=1)]
    d = max(instance.problem.rank, 1)
    return d, max(terms[:d]), max(terms)


@_formula
def od_linbai_error(s: _Setting) -> Iterator[Call]:
    if s.has_lower_bounds and not s.instance.problem.has_separate_targets:
        (d, h2_lin, _), k = _gap_sums(s.instance), len(s.instance.arms)
        phases = max(_power_reaching(d, 2), 1)
        spare = min(k, d * (d + 1) // 2) + sum(-(-d // 2**r) for r in range(1, phases))
        for total in _BUDGETS:
            fall = math.exp(-max(total - spare, 0) / phases / 32 / h2_lin)
            yield (s.instance, total), {}, min((4 * k / d + 3 * math.log2(d)) * fall, 1)


@_formula
def minimax_error_lower(s: _Setting) -> Iterator[Call]:
    dim = s.instance.dim + 1
    yield (50,), {"h1_lin": 1e5, "dim": dim}, math.exp(-1.35 / math.log2(dim)) / 6


@_formula
def error_exponents(s: _Setting) -> Iterator[Call]:
    instance, k = s.instance, len(s.instance.gaps)
    if instance.min_gap and (d := min(instance.problem.rank, k)) >= 2:
        (_, h2_lin, h2), gap = _gap_sums(instance), instance.min_gap / instance.noise_unit
        by_d = {"ODLinBAI": h2_lin * math.log2(d), "Peace": h2 * math.log2(d) ** 2}
        yield (
            (instance,),
            {},
            by_d | {"LinearExploration": h2 * math.log2(k), "GSE": d * math.log2(k) / gap**2},
        )


@_formula
def smallest_budget(s: _Setting) -> Iterator[Call]:
    scale = 100 * math.pi * s.instance.dim
    for delta in _DELTAS:
        yield (
            (lambda budget: math.exp(-budget / scale), delta),
            {},
            math.ceil(-scale * math.log(delta)),
        )


def _power_reaching(x: float, base: int) -> int:
    return next(power for power in count() if base**power >= x)
