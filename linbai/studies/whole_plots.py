"""The whole plots of a split-plot design, which are a random term without being named."""

import re

import numpy as np
import pandas as pd

from linbai.formulas.random_terms import Spelt
from linbai.models import LinearModel, Runs
from linbai.models.clusters import is_nested
from linbai.studies.grouping import Grouping, with_given_terms
from linbai.support.text import in_words
from linbai.tables.cells import Table, key

_NAMES = re.compile(r"block|(whole|main)[\W_]?plot")


def without_whole_plots(table: Table, names: list[str], named: list[str]) -> list[str]:
    """Of the columns that a dot stands for. One that the formula has ``named`` stays."""

    def has_plots(name: str) -> bool:
        plots = pd.factorize(table.column(name))[0]
        others = (pd.factorize(table.column(own))[0] for own in names if own != name)
        are_shared = np.mean(np.bincount(plots)[plots] > 1) >= 0.5
        return bool(are_shared) and any(own.any() and is_nested(plots, own) for own in others)

    return [n for n in names if n in named or not (_NAMES.fullmatch(key(n)) and has_plots(n))]


def with_whole_plots(
    model: LinearModel, runs: Runs, grouping: Grouping, doubts: list[str]
) -> tuple[LinearModel, Runs, Grouping]:
    """An unused column with such a name has whole plots if some factor is constant within each.

    The layout calls for the term, so no test is made: with few plots, one would often miss it.
    """
    for name, groups in () if grouping.terms else grouping.unused.items():
        if _NAMES.fullmatch(key(name)) and (held := grouping.held_by(groups)):
            wider = grouping.with_term(grouping.term(name, [name]))
            try:
                return with_given_terms(model, runs, wider, [Spelt(name, (name,))])
            except ValueError:
                doubts.append(
                    f"Each {name} has one level of {in_words(list(held))}, as a whole plot does, "
                    "but the plots' own variance cannot be fitted here. So a difference between "
                    "plots may pass for an effect, and those comparisons may be less certain than "
                    f"they look. For the reason, give random= (--random {name})."
                )
    return model, runs, grouping
