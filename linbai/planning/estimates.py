"""Estimates by simulation: the budget that reaches a confidence, and what looks save."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import logit

from designs import Floats, numerics
from linbai.algorithms import BudgetTooSmallError, Static, TrackConfidence
from linbai.inference.intervals import binomial_interval
from linbai.models import fit_runs
from linbai.models.fit import factors
from linbai.protocol import Observation
from linbai.protocol.conduct import at_budget
from linbai.simulation.parallel import run_cells
from linbai.simulation.trial import Trial, Truth
from linbai.studies.study import Study, fitted_truth, model_of_table, runs_of
from linbai.support.progress import tracked
from theory import Instance, Problem, Question, is_saturated
from theory.search import smallest_integer

if TYPE_CHECKING:
    import xarray as xr

SMALLEST_DELTA = 0.005  # beyond it, failures are too rare to simulate in reasonable time
_CEILING = 128  # times the guaranteed budget; the search gives up there
_SOLVER = "newton"
_MOST_TRIALS, _LEAST_TRIALS = 2000, 100  # for a plan with looks
_LOOKS_SIMULATED = 8000  # about two seconds, and a standard error of about 1%
_SMALL_PROBLEM = 2000  # rows × features, past which a look costs more
_MOST_SEARCHES, _SEARCHED_SETTINGS = 10, 500  # trials of a sequential search, and trials × settings

Curve = dict[int, tuple[int, int]]  # budget: (successes, trials)


@dataclass(frozen=True, eq=False)
class PilotPosterior:
    """Draws an instance from what a pilot leaves plausible: σ from its χ², then θ given σ."""

    fitted: Instance
    root: Floats  # θ's covariance is σ²·root·rootᵀ

    @classmethod
    def of(cls, study: Study) -> "PilotPosterior":
        """Under a flat prior."""
        fit = model_of_table(study).coefficients(runs_of(study))
        return cls(study.require_instance(), factors(fit)[0])

    def __call__(self, rng: np.random.Generator) -> Instance:
        problem, noise = self.fitted.problem, self.fitted.problem.noise
        scale = math.sqrt(problem.dispersion) * problem.noise_unit
        if noise.sd is not None and noise.df is not None:
            ratios = np.sqrt(rng.chisquare(noise.dfs) / noise.dfs)
            ratios = ratios[0 if noise.groups is None else noise.groups]
            problem = problem.with_noise_sd(noise.sd / ratios)
            scale /= math.sqrt(np.mean(ratios**2))  # the root is for the estimates' own ratios
        error = scale * self.root @ rng.standard_normal(self.root.shape[1])
        return Instance.from_problem(problem, np.asarray(self.fitted.theta) + error)


@dataclass(frozen=True, eq=False)
class Estimator:
    """Everything needed to estimate budgets later, since doing so takes a while."""

    truth: Truth
    algorithms: Mapping[str, Any]
    question: Question
    confidence: float
    guaranteed: int
    seed: int
    n_jobs: int
    progress: bool
    sign: int | None

    @numerics()
    def __call__(self) -> "xr.Dataset":
        """See `Plan.estimates`."""
        labels = list(self.algorithms)
        curves = [
            self._curve(self.algorithms[label])
            for label in tracked(labels, "Simulating each method", len(labels), self.progress)
        ]
        found = np.array([_crossing(curve, self.confidence) for curve in curves])
        points = np.full((len(labels), max(map(len, curves)) or 1, 3), np.nan)
        for row, curve in zip(points, curves, strict=True):
            row[: len(curve)] = np.reshape([(n, *curve[n]) for n in sorted(curve)], (-1, 3))
        tried, successes, trials = np.moveaxis(points, 2, 0)
        low, high = binomial_interval(successes, trials)
        over_curve = {
            "tried": tried,
            "success": successes / trials,
            "success_low": low,
            "success_high": high,
            "trials": trials,
        }
        truth = "They take the given means as true."
        if isinstance(self.truth, PilotPosterior):
            truth = (
                "They take the formula as exact, and average over the pilot's uncertainty in the "
                "means and the noise."
            )
        note = (
            "Estimates by simulation, not guarantees, with 95% intervals for the simulation's own "
            f"error. {truth} Designs inside the trials use the Newton engine."
        )
        settings = {"eps": self.question.eps, "confidence": self.confidence, "seed": self.seed}
        settings_text = json.dumps(settings | {"solver": _SOLVER})
        import xarray as xr

        return xr.Dataset(
            {
                name: ("algorithm", found[:, at])
                for at, name in enumerate(["budget", "budget_low", "budget_high"])
            }
            | {name: (("algorithm", "point"), values) for name, values in over_curve.items()},
            coords={"algorithm": labels},
            attrs={"kind": "estimate", "note": note, "settings": settings_text},
        )

    def _curve(self, algorithm: Any) -> Curve:
        """Bracket the crossing on a ladder of doublings, then spend most of the trials near it."""
        delta, curve = 1 - self.confidence, Curve()
        few = math.ceil(max(100, 6 / delta))

        def failure_rate(budget: int, trials: int) -> float | None:
            """None where the algorithm refuses so small a budget."""
            successes, before = curve.get(budget, (0, 0))
            sized, horizon = at_budget(algorithm, budget, None)
            seed = int(np.random.SeedSequence([self.seed, budget, before]).generate_state(1)[0])
            asked: dict[str, Any] = {"question": self.question, "sign": self.sign}
            try:
                cell = Trial(self.truth, sized, seed, horizon, solver=_SOLVER, **asked)
                (outcomes,) = run_cells([cell], trials, n_jobs=self.n_jobs)
            except BudgetTooSmallError:
                return None
            successes += sum(outcome.correct for outcome in outcomes)
            curve[budget] = successes, before + trials
            return 1 - curve[budget][0] / curve[budget][1]

        def is_ample(budget: int) -> bool:
            rate = failure_rate(budget, few)
            return rate is not None and rate <= delta / 2

        first, ceiling = max(1, self.guaranteed // 8), _CEILING * max(self.guaranteed, 8)
        # A factor of two is close enough, since the crossing comes from the curve.
        ample = smallest_integer(
            is_ample, guess=first, least=first, most=ceiling, resolution=lambda budget: budget
        )
        if ample is None:
            return curve
        budget = min(curve)
        while budget > 1 and 1 - curve[budget][0] / curve[budget][1] < min(3 * delta, delta + 0.15):
            if failure_rate(refused := budget // 2, few) is None:
                smallest_integer(  # adds to the curve the least budget accepted, to a tenth
                    lambda budget: failure_rate(budget, few) is not None,
                    guess=(refused + budget) // 2,
                    least=refused + 1,
                    enough=budget,
                    resolution=lambda budget: budget // 10,
                )
                break
            budget //= 2
        for factor in (0.8, 1.25, 1.0):
            centre = min(_crossing(curve, self.confidence)[0], max(curve))
            failure_rate(max(round(centre * factor), min(curve)), 3 * few)
        return curve


def average_runs(truth: Instance, method: Static, seed: int, sign: int | None) -> float:
    """What a method with looks spends."""
    problem = truth.problem
    rows = problem.n_arms if method.blocks is None else method.budget
    trials = _LOOKS_SIMULATED / method.looks / max(1, rows * truth.dim / _SMALL_PROBLEM)
    if problem.family and not is_saturated(problem):  # each look fits a GLM
        trials = _LEAST_TRIALS
    cell = Trial(truth, method, seed, sign=sign)
    (outcomes,) = run_cells([cell], int(np.clip(trials, _LEAST_TRIALS, _MOST_TRIALS)))
    return float(np.mean([outcome.samples for outcome in outcomes]))


def sequential_runs(study: Study, question: Question, delta: float, most: int, seed: int) -> float:
    """What `TrackConfidence` spends at a study's fitted means; inf if it passes ``most``."""
    method, truth = TrackConfidence(min(delta, 0.5), question=question), fitted_truth(study)
    cell = Trial(truth, method, seed, most, solver=_SOLVER, sign=study.sign)
    trials = int(np.clip(_SEARCHED_SETTINGS // truth.problem.n_arms, 2, _MOST_SEARCHES))
    (outcomes,) = run_cells([cell], trials)
    return float(np.mean([one.samples if one.stopped else math.inf for one in outcomes]))


def _crossing(curve: Curve, confidence: float) -> tuple[float, float, float]:
    """Where a logistic curve in log budget, and its 95% band, cross the confidence."""
    if not curve:
        return math.inf, math.inf, math.inf
    budgets = np.array(sorted(curve), dtype=float)
    successes, trials = np.array([curve[int(n)] for n in budgets], dtype=float).T
    low, high = binomial_interval(successes, trials)

    def first(reached: np.ndarray, grid: Floats) -> float:
        """The budget from which on ``reached`` holds."""
        start = np.flatnonzero(~reached).max(initial=-1) + 1
        return float(math.ceil(grid[start])) if start < len(grid) else math.inf

    rough = first(successes / trials >= confidence, budgets)
    near = (budgets >= rough / 4.1) & (budgets <= rough * 2.1)
    if near.sum() >= 3 and np.count_nonzero(successes[near] < trials[near]) >= 2:
        logistic = Problem(np.vander(np.log(budgets[near]), 2), family="binomial")
        seen = Observation(np.arange(near.sum()), trials[near].astype(np.int64), successes[near])
        fit = fit_runs(logistic, seen, added=0)
        slope, slope_error, _ = fit.estimate([1, 0])
        if slope > 2 * slope_error:  # which it is not where the curve is a step
            grid = np.geomspace(budgets[0], budgets[-1] * 4, 2000)
            logits, errors, _ = fit.estimate(np.vander(np.log(grid), 2))
            centre, margin = logits - logit(confidence), 1.96 * errors
            return (
                first(centre >= 0, grid),
                first(centre + margin >= 0, grid),
                first(centre - margin >= 0, grid),
            )
    # No usable slope: fall back on the exact interval at each budget tried.
    ruled_out = budgets[high < confidence]
    least = min(ruled_out.max() + 1 if ruled_out.size else budgets[0], rough)
    shown = budgets[(low >= confidence) & (budgets >= rough)]
    return rough, float(least), float(shown.min(initial=math.inf))
