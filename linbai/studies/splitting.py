"""Columns that nobody named, and that explain most of what was taken for noise."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from designs import Ints
from linbai.models import LinearModel, Regression, Runs, Scatter
from linbai.models.covariance import Effects
from linbai.models.mixed.terms import combined
from linbai.studies.grouping import Grouping
from linbai.studies.hints import is_named_like_a_measure
from linbai.support.shell import shell_word

_LEVEL = 0.001  # shared among the columns
_EXPLAINED = 0.5  # of the residual variance
_MOST_LEVELS, _MOST_WORK = 50, 2e9  # the second in multiplications, over all the columns


def splitting_doubts(
    model: LinearModel, runs: Runs, grouping: Grouping, outcome: str | None
) -> Iterator[str]:
    """For the clearest. One that is named like a list of outcomes is refused."""
    entries = model.regression(runs)
    about_formula = Scatter.between(model.problem, entries)
    unused = {
        name: levels
        for name, levels in grouping.unused.items()
        if name not in grouping.columns
        and levels.max() < min(_MOST_LEVELS, about_formula.df / 2 + 1)
    }
    names = sorted(unused, key=lambda name: (not is_named_like_a_measure(name), unused[name].max()))
    found, about_settings = [], _scatter(model, entries, runs.indices) if names else Scatter()
    for name in names[: 1 + int(_MOST_WORK / entries.rows.size / entries.rows.shape[1])]:
        is_measure = is_named_like_a_measure(name)
        level = (0.05 if is_measure else _LEVEL / len(unused)) / 2
        cells = combined([unused[name], runs.indices], len(runs.indices))
        # It may shift all the settings alike, or differ at each, beyond their own means.
        for before, groups in ((about_formula, unused[name]), (about_settings, cells)):
            after = _scatter(model, entries, groups)
            if not (0 < after.df < before.df and before.squares):
                continue
            share = min(after.squares / before.squares, 1)
            p_value = special.betainc(after.df / 2, (before.df - after.df) / 2, share)
            explained = 1 - share * before.df / after.df
            if p_value < level and explained > _EXPLAINED:
                found.append((is_measure, -p_value, name, explained))
    if not found:
        return
    is_measure, _, name, explained = max(found)
    cause = (
        f"The unused column {name!r} splits the outcome: its {unused[name].max() + 1} levels "
        f"explain {min(explained, 0.99):.0%} of the scatter in {outcome}. If they are different "
        "things that were measured, keep the rows of one. If it says where or when a run was made, "
        f"give block= (--block {shell_word(name)}). If it is a setting, put it in the formula."
    )
    if is_measure:
        raise ValueError(cause)
    yield cause


def _scatter(model: LinearModel, entries: Regression, groups: Ints) -> Scatter:
    """With a free effect for each group."""
    effects = Effects(groups, np.inf), *entries.effects
    return Scatter.between(model.problem, replace(entries, effects=effects))
