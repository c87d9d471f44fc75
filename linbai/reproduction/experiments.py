"""Each experiment's instances, algorithms and printed figures. Nothing here is tuned to them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from linbai import algorithms as methods
from linbai.planning.profile import complexity
from linbai.reporting import plots
from linbai.reporting.figures import Panel, titled
from linbai.reproduction.result import Reproduction
from linbai.simulation.simulate import sweep
from linbai.simulation.summary import summarize
from linbai.support.seeds import Rng
from linbai.support.text import number
from theory import instances
from theory.instance import Instance
from theory.questions import Best

_DELTA = 0.05
_RIVALS = {"RAGE": methods.RAGE(_DELTA), "Algorithm 2": methods.AdaptiveGEMS(_DELTA)}
_SETTLING = (
    "Intervals are 95%. Samples and CPU seconds are counted up to the point from which the "
    "recommendation stays right, and averaged over the trials in which it does, as in the paper."
)


def reproduce(
    name: str, *, trials: int | None = None, rng: Rng = 0, **options: Any
) -> Reproduction:
    """Rerun one of the papers' experiments.

    Parameters
    ----------
    name : {"section7", "appendix-f", "lecture", "misspecified", "doubling", "large"}
        "table1" and "table3" are other names for the first two.
    trials : int, optional
        By default the paper's 100, or for experiments that it does not have, our own choice.
    **options
        ``n_jobs``, ``scheduler``, ``checkpoint`` and ``progress``, as in `sweep`.
    """
    experiment, usual = EXPERIMENTS[checked_name(name)]
    return experiment(
        partial(sweep, trials=usual if trials is None else trials, rng=rng, **options)
    )


def checked_name(name: str) -> str:
    """An experiment's own name."""
    name = {"table1": "section7", "table3": "appendix-f"}.get(name, name)
    if name not in EXPERIMENTS:
        raise ValueError(f"There is no experiment {name!r}. They are: {', '.join(EXPERIMENTS)}.")
    return name


Sweep = Callable[..., xr.Dataset]


def _section7(run: Sweep) -> Reproduction:
    cases = {
        f"gap 1e-{power}": instances.model_selection(9, 10.0**-power) for power in (2, 3, 4, 5)
    }
    results = run(cases, _RIVALS, horizon=20_000_000, timed=True)
    return Reproduction(
        "section7",
        "Tables 1 and 2 and Figure 1 of Zhu et al.: d* = 9, D = 10, a horizon of 20 million.",
        _against_paper(results, {"RAGE": [100, 98, 56, 62], "Algorithm 2": [100] * 4}),
        f"{_SETTLING} At the two smallest gaps RAGE cannot resolve the leaders within the horizon, "
        "so its success is close to a coin toss. Every gap uses the same random streams, so the "
        "rows are not independent. Algorithm 2, which the gap does not affect, repeats exactly.",
        results,
        _panels=[titled(partial(plots.sample_complexity, results), "Figure 1")],
    )


def _appendix_f(run: Sweep) -> Reproduction:
    cases = {f"D = {dim}": partial(_sphere, 100, dim, False) for dim in (25, 50, 75, 100)}
    results = run(cases, _RIVALS, horizon=50_000, solver="newton", timed=True)
    return Reproduction(
        "appendix-f",
        "Tables 3 and 4 and Figure 2 of Zhu et al.: 100 random unit arms, d* = 5, a horizon of "
        "50,000.",
        _against_paper(results, {"RAGE": [100, 100, 98, 95], "Algorithm 2": [91, 98, 97, 98]}),
        f"{_SETTLING} Each trial draws a fresh instance. Designs use the Newton engine. From "
        "D = 50 on, little more than RAGE's first round fits in the horizon, and its answer is "
        "that round's best estimate; the paper does not say what RAGE recommends when cut off.",
        results,
        _panels=[titled(partial(plots.sample_complexity, results), "Figure 2")],
    )


def _large(run: Sweep) -> Reproduction:
    cases = {
        f"{kind} θ": partial(_sphere, 1000, 200, kind == "flat") for kind in ("decaying", "flat")
    }
    results = run(cases, _RIVALS, horizon=700_000, solver="newton", timed=True)
    return Reproduction(
        "large",
        "Appendix F at the size that the paper left open: 1,000 arms, D = 200, a horizon of "
        "700,000.",
        _against_paper(results, {}),
        f"{_SETTLING} Each trial draws a fresh instance. Designs use the Newton engine.",
        results,
        _panels=_per_instance(plots.error_against_budget, results),
    )


def _lecture(run: Sweep) -> Reproduction:
    cases = {
        "100 arms, d = 3": instances.sphere(100, 3, intrinsic_dim=3, min_gap=0.05, rng=0),
        "300 arms, d = 8": instances.sphere(300, 8, min_gap=0.05, rng=0),
        "Soare, d = 10, angle 0.1": instances.soare(10, 0.1),
    }
    names = ("ODLinBAI", "BayesGap", "Peace", "LinearExploration", "GSE")
    results = run(
        cases,
        {name: getattr(methods, name) for name in names},
        budgets=[400, 1000, 3000],
        solver="newton",
    )
    return Reproduction(
        "lecture",
        "The lecture's comparison, measured: error rate by budget, with 95% intervals.",
        _by_budget(
            results,
            lambda row: (
                f"{1 - row.success:.3f} ({1 - row.success_high:.3f}-{1 - row.success_low:.3f})"
            ),
        ),
        "The lecture ranks these methods by the exponents of their bounds and prints no error "
        "rates. Designs use the Newton engine.",
        results,
        _panels=_per_instance(plots.error_against_budget, results),
    )


def _misspecified(run: Sweep) -> Reproduction:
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
        _by_budget(
            results, lambda row: f"{row.success:.0%} ({row.success_low:.0%}-{row.success_high:.0%})"
        ),
        "The paper has no such experiment. At degree 5, γ(D) is below ε, and Theorems 5 and 6 "
        "apply. At degree 1 they do not. For Algorithm 7 the budget is the horizon.",
        results,
        _panels=_per_instance(plots.error_against_budget, results),
    )


def _doubling(run: Sweep) -> Reproduction:
    full = instances.model_selection(9, 0.01)
    profile, cases = (
        complexity(full),
        {"d = 9": Instance(full.arms[:, :9], np.eye(9)[8]), "d = 10": full},
    )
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
        }
    )
    ratio = float(profile.rho_star.sel(d=10) / profile.rho_star.sel(d=9))
    return Reproduction(
        "doubling",
        "Section 3.1 of Zhu et al.: doubling the dimension overshoots d* = 9, at a gap of 0.01.",
        table,
        f"Doubling goes from 8, which is wrong, to all 10 features, where rho* is {number(ratio)} "
        "times as large as at d*. iota* barely moves, so it gives no warning. RAGE's stopping "
        "time feels the jump less than rho* does, because its rounds cannot be smaller than their "
        "first.",
        results,
        _panels=[partial(plots.complexity_profile, profile)],
    )


def _sphere(n_arms: int, dim: int, flat: bool, rng: np.random.Generator) -> Instance:
    return instances.sphere(n_arms, dim, flat=flat, rng=rng)


def _per_instance(plot: Panel, results: xr.Dataset) -> list[Panel]:
    return [
        titled(partial(plot, results.sel(instance=name)), name) for name in results.instance.values
    ]


def _against_paper(results: xr.Dataset, printed: dict[str, list[int]]) -> pd.DataFrame:
    rows = summarize(results).table
    table = rows[["instance", "algorithm"]].copy()
    if printed:
        table["paper"] = [
            f"{printed[name][at // len(printed)]}%" for at, name in enumerate(rows.algorithm)
        ]
    table["success"] = [
        f"{row.success:.1%} ({row.success_low:.0%}-{row.success_high:.0%})"
        for row in rows.itertuples()
    ]
    table["samples"] = [
        f"{number(row.mean_settled_at)} ± {number(1.96 * row.settled_at_se, 2)}"
        for row in rows.itertuples()
    ]
    table["seconds"] = [number(seconds, 2) for seconds in rows.mean_seconds]
    return table


def _by_budget(results: xr.Dataset, cell: Callable[[Any], str]) -> pd.DataFrame:
    rows = summarize(results).table
    rows["cell"], rows["budget"] = [cell(row) for row in rows.itertuples()], rows.budget.map(number)
    return (
        rows.pivot_table("cell", ["instance", "algorithm"], "budget", "first", sort=False)
        .rename_axis(columns=None)
        .reset_index()
    )


EXPERIMENTS: dict[str, tuple[Callable[[Sweep], Reproduction], int]] = {
    "section7": (_section7, 100),
    "appendix-f": (_appendix_f, 100),
    "lecture": (_lecture, 100),
    "misspecified": (_misspecified, 50),
    "doubling": (_doubling, 100),
    "large": (_large, 10),
}
