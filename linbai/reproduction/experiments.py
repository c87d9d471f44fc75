"""Each experiment's instances, algorithms and printed figures. Nothing here is tuned to them."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from designs import check_solver
from linbai import algorithms as methods
from linbai.planning.profile import complexity
from linbai.reporting import plots
from linbai.reporting.figures import Panel, titled
from linbai.reproduction.result import Reproduction
from linbai.reproduction.runner import Runner, engines_of
from linbai.reproduction.tables import (
    against_paper,
    agreement,
    by_budget,
    error_rate,
    most_successful,
    success_rate,
)
from linbai.support.checks import StudyWarning
from linbai.support.seeds import Rng
from linbai.support.text import number
from theory import Best, Instance, instances
from theory.complexities import iota_star, rho_star

_DELTA = 0.05
_OPTIONS = ("n_jobs", "scheduler", "checkpoint", "progress", "timed", "rewards")
_RIVALS = {"RAGE": methods.RAGE(_DELTA), "Algorithm 2": methods.AdaptiveGEMS(_DELTA)}
_SETTLING = (
    "Intervals are 95%. Samples and CPU seconds are counted up to the point from which the "
    "recommendation stays right, and averaged over the trials in which it does, as in the paper."
)


def reproduce(
    name: str,
    *,
    trials: int | None = None,
    rng: Rng = 0,
    solver: str | None = None,
    **options: Any,
) -> Reproduction:
    """Rerun one of the papers' experiments.

    Parameters
    ----------
    name : {"section7", "appendix-f", "lecture", "misspecified", "doubling", "large"}
        "table1" and "table3" are other names for the first two.
    trials : int, optional
        By default the paper's 100, or for experiments that it does not have, our own choice.
    rng : int or Generator, optional
        The seed.
    solver : {"auto", "cvxpy", "newton"}, optional
        The engine for every certified design. By default it is "auto", which takes CVXPY at these
        sizes, but "newton" for "appendix-f" and "large", where CVXPY is too slow.
    **options
        ``n_jobs``, ``scheduler``, ``checkpoint`` and ``progress``, as in `sweep`.

    Returns
    -------
    Reproduction
        Its table has a column ``engine``, which says what really ran.

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Sections 3.1 and 7 and Appendix F.

    V. Tan, "Minimax Optimal Fixed-Budget Best Arm Identification in Linear Bandits", a lecture on
    joint work with J. Yang.

    Examples
    --------
    >>> table = reproduce("doubling", trials=2, solver="newton").table.set_index("d")
    >>> table.loc[[9, 10], "rho*"].round(1).tolist(), table.loc[10, "engine"]
    ([14.7, 40008.0], 'newton')
    """
    name = checked_name(name)
    experiment = EXPERIMENTS[name]
    solver = experiment.solver if solver is None else check_solver(solver)
    if unknown := set(options) - set(_OPTIONS):
        raise ValueError(
            f"reproduce has no option {min(unknown)!r}, since each experiment fixes its own "
            f"settings. It takes trials, rng, solver, {', '.join(_OPTIONS)}."
        )
    if solver == "cvxpy" and experiment.solver == "newton":
        warnings.warn(
            f"The designs of {name!r} are far too large for CVXPY to solve quickly, so expect "
            "hours. Leave solver (--solver) out to use the Newton engine.",
            StudyWarning,
            stacklevel=2,
        )
    trials = experiment.trials if trials is None else trials
    return experiment.run(Runner(solver, options | {"trials": trials, "rng": rng}))


def checked_name(name: str) -> str:
    """An experiment's own name."""
    name = {"table1": "section7", "table3": "appendix-f"}.get(name, name)
    if name not in EXPERIMENTS:
        raise ValueError(f"There is no experiment {name!r}. They are: {', '.join(EXPERIMENTS)}.")
    return name


def _section7(run: Runner) -> Reproduction:
    cases = {
        f"gap 1e-{power}": instances.model_selection(9, 10.0**-power) for power in (2, 3, 4, 5)
    }
    results = run(cases, _RIVALS, horizon=20_000_000, timed=True)
    printed = {"RAGE": [100, 98, 56, 62], "Algorithm 2": [100] * 4}
    return Reproduction(
        "section7",
        "Tables 1 and 2 and Figure 1 of Zhu et al.: d* = 9, D = 10, a horizon of 20 million.",
        against_paper(results, printed),
        f"{_SETTLING} At the two smallest gaps RAGE cannot resolve the leaders within the horizon, "
        "so its success is close to a coin toss. Every gap uses the same random streams, so the "
        "rows are not independent. Algorithm 2, which the gap does not affect, repeats exactly.",
        results,
        answer=agreement(results, printed),
        _panels=[titled(partial(plots.sample_complexity, results), "Figure 1")],
    )


def _appendix_f(run: Runner) -> Reproduction:
    cases = {f"D = {dim}": partial(_sphere, 100, dim, False) for dim in (25, 50, 75, 100)}
    rivals = _RIVALS | {"RAGE": methods.RAGE(_DELTA, finish_round=True)}
    results = run(cases, rivals, horizon=50_000, timed=True)
    printed = {"RAGE": [100, 100, 98, 95], "Algorithm 2": [91, 98, 97, 98]}
    return Reproduction(
        "appendix-f",
        "Tables 3 and 4 and Figure 2 of Zhu et al.: 100 random unit arms, d* = 5, a horizon of "
        "50,000. RAGE's last round finishes past the horizon.",
        against_paper(results, printed),
        f"{_SETTLING} Each trial draws a fresh instance. The paper says only that runs are "
        "stopped after 50,000 samples. Its rates for RAGE are matched when a round that starts "
        "before then is completed (finish_round=True), so RAGE spends more than Algorithm 2 may.",
        results,
        answer=agreement(results, printed),
        _panels=[titled(partial(plots.sample_complexity, results), "Figure 2")],
    )


def _large(run: Runner) -> Reproduction:
    cases = {
        f"{kind} θ": partial(_sphere, 1000, 200, kind == "flat") for kind in ("decaying", "flat")
    }
    results = run(cases, _RIVALS, horizon=700_000, timed=True)
    settled = results.settled_at.mean("trial")
    shares = settled.sel(algorithm="Algorithm 2") / settled.sel(algorithm="RAGE")
    listed = (f"{number(share, 2)} with a {name}" for name, share in shares.to_series().items())
    return Reproduction(
        "large",
        "Appendix F at the size that the paper left open: 1,000 arms, D = 200, a horizon of "
        "700,000.",
        against_paper(results, {}),
        f"{_SETTLING} Each trial draws a fresh instance.",
        results,
        answer=f"Algorithm 2's samples over RAGE's: {'; '.join(listed)}.",
        _panels=_per_instance(plots.error_against_budget, results),
    )


def _lecture(run: Runner) -> Reproduction:
    cases = {
        "100 arms, d = 3": instances.sphere(100, 3, intrinsic_dim=3, min_gap=0.05, rng=0),
        "300 arms, d = 8": instances.sphere(300, 8, min_gap=0.05, rng=0),
        "Soare, d = 10, angle 0.1": instances.soare(10, 0.1),
    }
    names = ("ODLinBAI", "BayesGap", "Peace", "LinearExploration", "GSE")
    racers = {name: getattr(methods, name) for name in names}
    results = run(cases, racers, budgets=[400, 1000, 3000])
    return Reproduction(
        "lecture",
        "The lecture's comparison, measured: error rate by budget, with 95% intervals.",
        by_budget(results, error_rate),
        "The lecture ranks these methods by the exponents of their bounds and prints no error "
        "rates. BayesGap needs no design. Peace's has a Monte Carlo objective, which neither "
        "engine takes, so it is uncertified whatever the solver.",
        results,
        answer=most_successful(results),
        _panels=_per_instance(plots.error_against_budget, results),
    )


def _misspecified(run: Runner) -> Reproduction:
    eps = 0.05
    cases = {f"degree {dim - 1}": instances.misspecified(12, dim) for dim in (2, 6)}
    racers = {
        "Algorithm 4": methods.SelectValidate,
        "Algorithm 7": methods.RobustGEMS(_DELTA, eps=eps),
        "Static XY": methods.Static,
    }
    results = run(cases, racers, budgets=[10**4, 10**5, 10**6, 10**7], question=Best(2 * eps))
    return Reproduction(
        "misspecified",
        f"A curve that no polynomial fits exactly: the share of trials within 2ε = {2 * eps} of "
        "the best.",
        by_budget(results, success_rate),
        "The paper has no such experiment. At degree 5, γ(D) is below ε, and Theorems 5 and 6 "
        "apply. At degree 1 they do not. For Algorithm 7 the budget is the horizon.",
        results,
        answer=most_successful(results),
        _panels=_per_instance(plots.error_against_budget, results),
    )


def _doubling(run: Runner) -> Reproduction:
    full = instances.model_selection(9, 0.01)
    profile = complexity(full, solver=run.solver)
    cases = {"d = 9": Instance(full.arms[:, :9], np.eye(9)[8]), "d = 10": full}
    results = run(cases, {"RAGE": _RIVALS["RAGE"]}, horizon=10**10)
    shown = profile.sel(d=[1, 2, 4, 8, 9, 10])
    table = pd.DataFrame(
        {
            "d": shown.d.values,
            "tried by doubling": shown.d.values != 9,
            "model is right": shown.misspecification.values == 0,
            "rho*": shown.rho_star.values,
            "iota*": shown.iota_star.values,
            "RAGE's mean samples": [*[np.nan] * 4, *results.samples.mean("trial").values.ravel()],
            "engine": [
                engines_of(solve(full, d, solver=run.solver) for solve in (rho_star, iota_star))
                for d in shown.d.values.tolist()
            ],
        }
    )
    ratio = float(profile.rho_star.sel(d=10) / profile.rho_star.sel(d=9))
    return Reproduction(
        "doubling",
        "Section 3.1 of Zhu et al.: doubling the dimension overshoots d* = 9, at a gap of 0.01.",
        table,
        "iota* barely moves, so it gives no warning. RAGE's stopping time feels the jump less than "
        "rho* does, because its rounds cannot be smaller than their first.",
        results,
        answer="Doubling goes from 8 features, which is too few, to all 10, where rho* is "
        f"{number(ratio)} times as large as at d* = 9.",
        _panels=[partial(plots.complexity_profile, profile)],
    )


def _sphere(n_arms: int, dim: int, flat: bool, rng: np.random.Generator) -> Instance:
    return instances.sphere(n_arms, dim, flat=flat, rng=rng)


def _per_instance(plot: Panel, results: xr.Dataset) -> list[Panel]:
    return [
        titled(partial(plot, results.sel(instance=name)), name) for name in results.instance.values
    ]


class _Recipe(NamedTuple):
    """How to run an experiment, and the settings that it has by default."""

    run: Callable[[Runner], Reproduction]
    trials: int
    solver: str = "auto"


# Two have ranks of up to 100 and 200, far beyond the reach of CVXPY.
EXPERIMENTS = {
    "section7": _Recipe(_section7, 100),
    "appendix-f": _Recipe(_appendix_f, 100, "newton"),
    "lecture": _Recipe(_lecture, 100),
    "misspecified": _Recipe(_misspecified, 50),
    "doubling": _Recipe(_doubling, 100),
    "large": _Recipe(_large, 10, "newton"),
}
