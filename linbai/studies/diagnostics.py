"""What a pilot's own outcomes say against its model.

The tests fall into families, which share `FALSE_ALARMS` equally. Each family divides its share
among its tests. So where the model holds, all of them together warn at no more than that rate.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import pandas as pd
from scipy import special

from linbai.formulas.averages import Averages
from linbai.formulas.settings import numeric_columns
from linbai.models import LinearModel, Runs
from linbai.models.mixed.model import MixedModel
from linbai.studies.omissions import CONFOUNDED, TOO_LARGE, Cells, Coding, Gain, GroupedCells
from linbai.tables.cells import quoted
from theory.misfit import Misfit

FALSE_ALARMS = 0.05
ANY_DEPARTURE = "any departure (against replicates)"

_NOTABLE = 1.25  # a dispersion below which a large pilot is not warned
_MOST_NAMED = 6
ON_YOUR_WORD = "With misfit='none', no confidence allows for that."
_DISPERSION = {
    True: "Intervals and plans follow the scatter seen, which may differ between settings.",
    False: "Every variance is raised by that one factor, which may be too little at high rates.",
}
_DEPARTURES = {
    "auto": "Every confidence allows for departures of the size seen.",
    "any": "With misfit='any', no confidence rests on the formula.",
    "none": ON_YOUR_WORD,
}
_COLUMNS = ["omitted", "F", "df", "df_resid", "p_value"]


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """The tests of omitted terms, the warnings, and each test that was not run, with its reason."""

    lack_of_fit: pd.DataFrame
    warnings: tuple[str, ...]
    untested: dict[str, str]
    fits: bool  # whether the lack-of-fit tests found nothing


def diagnose(
    model: LinearModel, runs: Runs, averages: Averages, misfit: Misfit, covered: set[str]
) -> Diagnostics:
    """Run every test that these runs allow. ``averages`` has their settings and the formula.

    The factors that random terms have ``covered`` are not tested against the blocks.
    """
    problem, settings, untested = model.problem, averages.runs, dict[str, str]()
    noise, cells = problem.noise, _cells(model, runs, settings)
    if cells.df <= 0 or problem.covariance:
        reason = "the model has a parameter for every run"
        if problem.covariance:
            reason = "these tests need runs that share no random effects"
        nothing = _table([], untested).assign(p_adjusted=0.0)
        return Diagnostics(nothing, (), {"the model": reason}, fits=True)
    omissions = _table(_omissions(cells, averages.model.interacting), untested)
    blocks = _table(_block_interactions(cells, covered), untested)
    dispersion = noise.seen_dispersion
    families = sum([len(omissions) > 0, len(blocks) > 0, bool(dispersion)]) + 1  # and the noise
    for tests in (omissions, blocks):
        tests["p_adjusted"] = np.minimum(tests.p_value * len(tests) * families, 1.0)
    found = list(_lack_of_fit_warning(omissions, settings, misfit))
    fits = not found
    found += _block_warning(blocks, list(cells.blocks))
    df = noise.single_df
    if dispersion and df and dispersion > _NOTABLE:
        adjusted = special.chdtrc(df, dispersion * df) * families
        if adjusted < FALSE_ALARMS:
            found.append(
                f"The outcomes are overdispersed: they vary {dispersion:.3g} times as much "
                f"as independent events would. {_DISPERSION[misfit.widens]}"
            )
    return Diagnostics(omissions, tuple(found), untested, fits)


def _cells(model: LinearModel, runs: Runs, settings: pd.DataFrame) -> Cells | GroupedCells:
    if isinstance(model, MixedModel):
        return GroupedCells(model, runs, settings)
    return Cells(model.regression(runs), runs, settings)


def _omissions(
    cells: Cells | GroupedCells, modelled: frozenset[frozenset[str]]
) -> Iterator[tuple[str, Gain | str]]:
    """Each test, or why there is none. What the model already holds is passed over."""
    departure = cells.test_against_replicates()
    is_saturated = departure == CONFOUNDED  # the model has a free mean for every setting
    if not is_saturated:
        yield ANY_DEPARTURE, departure
    settings = cells.settings
    coded = {
        str(name): Coding.of(column) for name, column in settings.items() if column.nunique() > 1
    }
    for name in [] if is_saturated else numeric_columns(settings):
        levels = np.unique(settings[name])
        terms = {f"curvature in {name}": coded[name].times(coded[name])} if len(levels) > 2 else {}
        if len(levels) > 3 and (np.diff(levels) == 1).all():  # these may only number the levels
            terms[f"C({quoted(name)})"] = Coding.of(settings[name], as_labels=True)
        for label, term in terms.items():
            if (result := cells.test(term)) != CONFOUNDED:
                yield label, result
    for first, second in combinations(coded, 2):
        result = CONFOUNDED if is_saturated else TOO_LARGE
        if not (is_saturated or cells.exhausted):
            result = cells.test(coded[first].times(coded[second]))
        is_modelled = frozenset((first, second)) in modelled
        if not (is_modelled and result == CONFOUNDED):
            yield f"{first}:{second}", result


def _block_interactions(
    cells: Cells | GroupedCells, covered: set[str]
) -> Iterator[tuple[str, Gain | str]]:
    blocks, settings = (
        {str(name): Coding.of(column) for name, column in frame.items() if column.nunique() > 1}
        for frame in (cells.blocks, cells.settings)
    )
    for first, second in [
        *combinations(blocks, 2),
        *product(blocks, (name for name in settings if name not in covered)),
    ]:
        result = cells.test(blocks[first].times((blocks | settings)[second]))
        if result != CONFOUNDED:  # else they are nested, and the blocks already hold it
            yield f"{first}:{second}", result


def _table(results: Iterable[tuple[str, Gain | str]], untested: dict[str, str]) -> pd.DataFrame:
    """The tests that ran, strongest first. The others go into ``untested``."""
    rows = []
    for name, result in results:
        if isinstance(result, str):
            untested[name] = result
        else:
            rows.append((name, *result))
    tests = pd.DataFrame(rows, columns=_COLUMNS[:-1]).astype(dict.fromkeys(_COLUMNS[1:-1], float))
    tests["p_value"] = special.fdtrc(tests.df, tests.df_resid, tests.F.clip(lower=0))
    tests[["df", "df_resid"]] = tests[["df", "df_resid"]].round().astype(int)
    return tests.sort_values(["p_value", "F"], ascending=[True, False], ignore_index=True)


def _lack_of_fit_warning(
    tests: pd.DataFrame, settings: pd.DataFrame, misfit: Misfit
) -> Iterator[str]:
    significant = tests[tests.p_adjusted < FALSE_ALARMS]
    if significant.empty:
        return
    worst = significant.iloc[0]
    numbered = [
        f"C({quoted(name)})" for name in numeric_columns(settings) if not (settings[name] % 1).any()
    ]
    if worst.omitted == ANY_DEPARTURE:
        what, numbered = "a departure, against its replicates,", numbered[:_MOST_NAMED]
    elif worst.omitted in numbered:
        what, numbered = f"differences among the values of {worst.omitted[2:-1]}", [worst.omitted]
    elif worst.omitted.startswith("curvature in "):
        what = worst.omitted
        numbered = [term for term in numbered if term == f"C({quoted(worst.omitted[13:])})"]
    else:
        what, numbered = f"an interaction {worst.omitted}", []
    hint = f" If whole numbers only name levels, write {' or '.join(numbered)}." if numbered else ""
    yield (
        f"Lack of fit: the pilot shows {what} that the model leaves out {_evidence(significant)}. "
        f"{_DEPARTURES[misfit.name]} A formula that fits would need fewer runs.{hint}"
    )


def _block_warning(tests: pd.DataFrame, blocks: list[str]) -> Iterator[str]:
    significant = tests[tests.p_adjusted < FALSE_ALARMS]
    if significant.empty:
        return
    term = significant.omitted.iloc[0]
    if any(term == f"{first}:{second}" for first, second in combinations(blocks, 2)):
        yield (
            f"The blocks are fitted as crossed, but they interact: {term} "
            f"{_evidence(significant)}. If one is numbered afresh within the other, they are "
            f"nested: give --block {term}."
        )
    else:
        yield (
            f"The blocks interact with a factor: {term} {_evidence(significant)}. That happens in "
            "a split plot, where it was applied to whole plots, or where its effect differs "
            "between blocks. No confidence allows for that. If its levels recur within blocks, "
            f"give random= (--random {term})."
        )


def _evidence(significant: pd.DataFrame) -> str:
    worst = significant.iloc[0]
    others = ", ".join(significant.omitted.iloc[1:_MOST_NAMED])
    return (
        f"(F = {worst.F:.3g} on {worst.df:,} and {worst.df_resid:,} degrees of freedom, adjusted "
        f"p = {worst.p_adjusted:.1g}{f'; also {others}' if others else ''})"
    )
