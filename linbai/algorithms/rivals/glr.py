"""What the asymptotically optimal methods share: all but the choice of the next arm."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import lru_cache
from typing import ClassVar

import numpy as np

from designs import Floats, Ints, as_scale, pivots, quick_inverse_root, squared_norms
from linbai.algorithms.base import FixedConfidence, checked, checked_eps, one_of
from linbai.inference.glr import Claims, all_pass
from linbai.models.running import RunningFit
from linbai.protocol import Batch, Context, Promise, Steps, ties
from theory import Answer, Problem, Question, check_margins, standard_features

# From the answer so far (in order of index), its claims and a number of pulls, to the next batch.
Sampler = Callable[[Answer, Claims, int], Batch]

_LEAST_WEIGHT = 1e-10  # of equal replication, mixed into weights so that A(w) has an inverse
_ANSWERS_KEPT = 4  # the answer seldom changes, and then mostly to a recent one


@dataclass(frozen=True, repr=False)
class GLRMethod(FixedConfidence):
    """Pull each arm once, and then what a sampler asks, until the GLR rule stops.

    An answer rests on its question's margins, or claims, y·θ + c ≥ 0. With g = y·θ̂ + c and V the
    information after t pulls, it stops when every g²/(2‖y‖²_{V⁻¹}) exceeds β.

    All four methods depart from their sources in these ways. θ̂ is least squares without the unit
    ridge, which would depend on the features' units and need a bound on θ for a proof. Arms are
    weighted by their own noise sds. Failed runs do not count in t, and the opening is repeated
    where they leave an arm's mean unknown. Ties are broken at random.

    Parameters
    ----------
    delta : float
    eps : float
        The shortfall that counts as correct, in the reward's units: short for ``Best(eps)``.
    question : one of `linbai.questions`, optional
    threshold : {"usual", "log-t", "proved"}
        β = log((1 + log t)/δ), as in most authors' experiments; log((1 + t)/δ); or a
        self-normalised bound. **Only "proved" guarantees δ.** See docs/rivals.md.
    growth : float
        A departure, for speed: after t pulls, one decision places max(1, ⌊growth·t⌋) of them. The
        proof holds however arms are chosen. 0 is the published rule.
    opening : {"every-arm", "basis"}
        "basis" begins with only as many arms as the rank, which matters where arms are many.
    """

    _: KW_ONLY
    eps: float = 0.0
    question: Question | None = None
    threshold: str = checked(one_of, "usual", choices=("usual", "log-t", "proved"))
    growth: float = checked(as_scale, 0.005, or_zero=True)
    opening: str = checked(one_of, "every-arm", choices=("every-arm", "basis"))

    resumes_from_data: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(eps=checked_eps(self.question, self.eps))

    def promise(self, problem: Problem) -> Promise:
        promise = self._promise(problem, self._question().posed(problem))
        return replace(promise, proved=self.threshold == "proved")

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        question = context.pose(self._question())
        check_margins(problem, question)
        fit = RunningFit(problem)
        targets = standard_features(problem).rows(relative=question.relative)
        nudges = ties.nudges(problem.n_targets, context.rng)
        margins = _margins_of(problem, question, context.rng)
        earlier = list(reversed(context.history))
        context.note(dimension=problem.rank)
        while (missing := fit.unmeasured()).size:
            if self.opening == "basis":
                missing = missing[pivots(fit.arms[missing])]
            fit.add(earlier.pop() if earlier else (yield Batch(missing, 1)))

        sampler = self._sampler(fit, context)
        while True:
            fit.solve()
            means = targets @ fit.theta
            ranked = question.answer(means * problem.noise_unit, np.argsort(-(means + nudges)))
            context.recommend(ranked)
            answer = tuple(sorted(ranked))
            claims = Claims.at(fit, *margins(answer))
            if not len(claims.rows):
                return
            if not earlier and all_pass(fit, claims, self.delta, self.threshold):
                return
            # On resuming, the sampler is taken through the history too, to rebuild its state.
            batch = sampler(answer, claims, max(1, int(self.growth * fit.pulls)))
            fit.add(earlier.pop() if earlier else (yield batch))

    def _sampler(self, fit: RunningFit, context: Context) -> Sampler:
        """The sampling rule for one run, from the end of the opening. ``fit`` is kept current."""
        raise NotImplementedError


def _margins_of(
    problem: Problem, question: Question, rng: np.random.Generator
) -> Callable[[Answer], tuple[Floats, Floats]]:
    """An answer's rows and offsets in standard units, shuffled so that ties favour none."""

    @lru_cache(_ANSWERS_KEPT)
    def margins(answer: Answer) -> tuple[Floats, Floats]:
        rows, offsets = question.margins(problem.targets, answer)
        real = rng.permutation(np.flatnonzero(rows.any(axis=1)))  # a zero row claims nothing
        return standard_features(problem).convert(rows[real]), offsets[real] / problem.noise_unit

    return margins


class ClaimValues:
    """Each claim's ``values`` f(w) = g²/(2‖y‖²_{A(w)⁻¹}): the evidence per pull at weights w."""

    def __init__(self, arms: Floats, weights: Floats, claims: Claims) -> None:
        self._root = quick_inverse_root(arms, weights + _LEAST_WEIGHT / len(arms))
        self._arms, self._points = arms, claims.rows @ self._root
        self._steps = claims.leads / squared_norms(self._points)
        self.values = self._steps * claims.leads / 2

    def shifts(self, which: int | Ints) -> Floats:
        """x·(θ̂ − λ) for each arm, at a claim's nearest refutation λ. ∇f is half its square."""
        return (self._points[which] * self._steps[which, None]) @ self._root.T @ self._arms.T


class Tracker:
    """Cumulative tracking: add up the weights asked for in W, and pull argmin(N − W)."""

    def __init__(self, fit: RunningFit, rng: np.random.Generator) -> None:
        self._fit, self._totals = fit, fit.counts.copy()
        self._order = rng.permutation(len(fit.arms))

    def add(self, weights: Floats, pulls: int) -> None:
        """Ask that the next ``pulls`` follow these weights."""
        self._totals += pulls * weights

    def batch(self, pulls: int) -> Batch:
        """The pulls that were last asked for."""
        share = (self._fit.pulls + pulls) / self._totals.sum()  # 1, unless runs failed
        ahead = self._fit.counts - share * self._totals
        return lowest_first(ahead, np.ones(len(ahead)), pulls, self._order)


def lowest_first(levels: Floats, widths: Floats, pulls: int, order: Ints) -> Batch:
    """Give each pull to the arm at the lowest level, which it raises by 1/width.

    Several pulls are poured in at once like water, and then rounded. ``order`` settles ties.
    """
    if pulls == 1:
        return Batch.single(ties.first_highest(-levels, ties.TIE_AFTER_UPDATES, order))
    rising = order[levels[order].argsort(kind="stable")[:pulls]]
    levels, widths = levels[rising], widths[rising]
    surface = ((pulls + (levels * widths).cumsum()) / widths.cumsum()).min()
    counts = (np.maximum(surface - levels, 0) * widths).astype(np.int64)
    left = max(pulls - int(counts.sum()), 0)
    counts[(levels + counts / widths).argsort(kind="stable")[:left]] += 1
    (used,) = counts.nonzero()
    if len(used) == 1:
        return Batch.single(int(rising[used[0]]), int(counts[used[0]]))
    return Batch(rising[used], counts[used])
