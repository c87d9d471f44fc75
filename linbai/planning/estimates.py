"""The budget at which an algorithm reaches a confidence, estimated by simulation."""

import json
import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import logit

from designs import Floats, numerics
from linbai.algorithms import BudgetTooSmallError
from linbai.inference.intervals import binomial_interval
from linbai.models.fit import factors
from linbai.protocol.conduct import at_budget
from linbai.simulation.parallel import run_cells
from linbai.simulation.trial import Trial, Truth
from linbai.studies.study import Study, model_of_table, runs_of
from linbai.support.progress import tracked
from theory.instance import Instance
from theory.questions import Best
from theory.questions.base import Question
from theory.search import smallest_integer

SMALLEST_DELTA = 0.005  # beyond it, failures are too rare to simulate in reasonable time
_CEILING = 128  # times the guaranteed budget; the search gives up there
_SOLVER = "newton"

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
    eps: float
    confidence: float
    guaranteed: int
    seed: int
    n_jobs: int
    progress: bool
    question: Question = Best()  # noqa: RUF009  (frozen); asked at ``eps``
    sign: int | None = None

    @numerics()
    def __call__(self) -> xr.Dataset:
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
        averaged = isinstance(self.truth, PilotPosterior)
        return xr.Dataset(
            {
                name: ("algorithm", found[:, at])
                for at, name in enumerate(["budget", "budget_low", "budget_high"])
            }
            | {name: (("algorithm", "point"), values) for name, values in over_curve.items()},
            coords={"algorithm": labels},
            attrs={
                "kind": "estimate",
                "note": "Estimates by simulation, not guarantees, with 95% intervals for the "
                "simulation's own error. "
                + (
                    "They average over the pilot's uncertainty in the means and the noise. "
                    if averaged
                    else "They take the given means as true. "
                )
                + "Designs inside the trials use the Newton engine.",
                "settings": json.dumps(
                    {
                        "eps": self.eps,
                        "confidence": self.confidence,
                        "seed": self.seed,
                        "solver": _SOLVER,
                    }
                ),
            },
        )

    def _curve(self, algorithm: Any) -> Curve:
        """Bracket the crossing on a ladder of doublings, then spend most of the trials near it."""
        delta, curve = 1 - self.confidence, Curve()
        question = self.question.with_eps(self.eps)
        few = math.ceil(max(100, 6 / delta))

        def failure_rate(budget: int, trials: int) -> float | None:
            """None where the algorithm refuses so small a budget."""
            successes, before = curve.get(budget, (0, 0))
            sized, horizon = at_budget(algorithm, budget, None)
            seed = int(np.random.SeedSequence([self.seed, budget, before]).generate_state(1)[0])
            try:
                (outcomes,) = run_cells(
                    [
                        Trial(
                            self.truth,
                            sized,
                            seed,
                            horizon,
                            solver=_SOLVER,
                            question=question,
                            sign=self.sign,
                        )
                    ],
                    trials,
                    n_jobs=self.n_jobs,
                )
            except BudgetTooSmallError:
                return None
            curve[budget] = (
                successes + sum(outcome.correct for outcome in outcomes),
                before + trials,
            )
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


def _crossing(curve: Curve, confidence: float) -> tuple[float, float, float]:
    """Where a logistic curve in log budget, and its 95% band, cross the confidence."""
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM

    if not curve:
        return math.inf, math.inf, math.inf
    budgets = np.array(sorted(curve), dtype=float)
    successes, trials = np.array([curve[int(n)] for n in budgets], dtype=float).T
    low, high = binomial_interval(successes, trials)

    def first(reached: np.ndarray, grid: Floats) -> float:
        """The budget from which on ``reached`` holds."""
        failing = np.flatnonzero(~reached)
        return (
            float(math.ceil(grid[0]))
            if not failing.size
            else math.inf
            if failing[-1] == len(grid) - 1
            else float(math.ceil(grid[failing[-1] + 1]))
        )

    rough = first(successes / trials >= confidence, budgets)
    near = (budgets >= rough / 4.1) & (budgets <= rough * 2.1)
    if near.sum() >= 3 and np.count_nonzero(successes[near] < trials[near]) >= 2:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # separation, which the slope's check below catches
            design = np.vander(np.log(budgets[near]), 2)
            fit = GLM(np.c_[successes, trials - successes][near], design, families.Binomial()).fit()
        if fit.params[0] > 2 * fit.bse[0]:
            grid = np.geomspace(budgets[0], budgets[-1] * 4, 2000)
            along = np.vander(np.log(grid), 2)
            centre = along @ fit.params - logit(confidence)
            margin = 1.96 * np.sqrt(np.einsum("ij,jk,ik->i", along, fit.cov_params(), along))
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
