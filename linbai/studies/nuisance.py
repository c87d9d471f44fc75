"""What varied in the pilot but is not to be chosen: blocks and covariates."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from linbai.formulas.settings import group_ids
from linbai.models import Runs
from linbai.models.clusters import is_nested
from linbai.models.terms import Blocks, Covariate, Term
from linbai.tables.cells import Table
from linbai.tables.labels import labels
from linbai.tables.numeric import numbers
from linbai.tables.results import is_no_result

if TYPE_CHECKING:
    from linbai.formulas.formula import Formula

_CROSSED, _NESTED = re.compile(r"[+,]"), re.compile(r"[:/*]|%in%")


@dataclass(frozen=True, eq=False)
class Nuisance:
    """A row per run made. Each column of ``blocks`` is a Categorical, and they are crossed."""

    blocks: pd.DataFrame
    covariates: pd.DataFrame  # centred, so that fitted means are at their pilot averages
    within: dict[str, tuple[int, ...]]  # by a kind of block, as in `Blocks`

    def terms(self) -> tuple[Term, ...]:
        """Their free effects."""
        varied = [str(name) for name, levels in self.blocks.items() if levels.nunique() > 1]
        blocks = (Blocks(name, within=self.within.get(name, ())) for name in varied)
        return (*blocks, *map(Covariate, self.covariates))

    def added_to(self, runs: Runs) -> Runs:
        """The runs, with their groups and covariates."""
        groups = {str(name): pd.factorize(levels)[0] for name, levels in self.blocks.items()}
        covariates = {str(name): values.to_numpy() for name, values in self.covariates.items()}
        return replace(runs, groups=groups, covariates=covariates)

    def columns(self) -> pd.DataFrame:
        """The same effects by name: a centred indicator for each block but the first of its kind,
        and then the covariates.
        """
        if not self.blocks.shape[1]:
            return self.covariates
        columns = pd.get_dummies(self.blocks, prefix_sep="=", drop_first=True).astype(float)
        return pd.concat([columns - columns.mean(), self.covariates], axis=1)


def as_names(argument: str, names: str | Sequence[str] | None) -> list[str]:
    """One name or several, without repeats."""
    if names is None:
        return []
    listed = list(names) if pd.api.types.is_list_like(names) else [names]
    if not all(isinstance(name, str) and name for name in listed):
        raise ValueError(f"{argument} must be a column's name or a list of them, not {names!r}.")
    return list(dict.fromkeys(map(str, listed)))


def possible_columns(blocks: list[str]) -> list[str]:
    """The columns that these blocks could mean, before the table's header is known."""
    return [*blocks, *(name for block in blocks for term in _terms(block) for name in term)]


def block_terms(table: Table, blocks: list[str]) -> list[list[str]]:
    """The columns whose combinations make each kind of block. A real header is never split."""
    return [
        term
        for block in blocks
        for term in ([[block]] if table.find(block) is not None else _terms(block))
    ]


def read_nuisance(
    table: Table,
    terms: list[list[str]],
    covariates: list[str],
    made: np.ndarray,
    averaged: pd.DataFrame,
) -> Nuisance:
    """The blocks and covariates of the runs that were ``made``.

    Blocks may lie within factors that are ``averaged`` over, which has those runs' levels.
    """
    runs = replace(table, cells=table.cells[made])
    rows = range(made.sum())
    parts = {name: labels(runs, name).array for name in dict.fromkeys(chain(*terms))}
    blocks = {":".join(term): _combined([parts[name] for name in term]) for term in terms}
    amounts = pd.DataFrame({name: _covariate(runs, name) for name in covariates}, index=rows)
    within = {}
    for name, column in blocks.items():
        codes = pd.factorize(column)[0]
        outer = [
            own for own, levels in averaged.items() if is_nested(codes, pd.factorize(levels)[0])
        ]
        outer = [own for own in outer if averaged[own].nunique() > 1]
        if outer and len(column.categories) > (levels := group_ids(averaged[outer])).max() + 1:
            within[name] = tuple(levels[np.unique(codes, return_index=True)[1]].tolist())
    return Nuisance(pd.DataFrame(blocks, index=rows), amounts - amounts.mean(), within)


def computed(covariate: str) -> Formula | None:
    """A formula with it on the left, if it reads as a function of columns."""
    from linbai.formulas.formula import Formula  # live commands have no use for formulaic

    with suppress(ValueError):
        if "(" in covariate and (model := Formula(f"I({covariate}) ~ `~`")).outcomes:
            return model
    return None


def _terms(block: str) -> list[list[str]]:
    """rep/blk and rep:blk both give every blk within a rep a level of its own."""
    return [
        [name.strip().strip("`") for name in _NESTED.split(term)] for term in _CROSSED.split(block)
    ]


def _combined(columns: list[pd.Categorical]) -> pd.Categorical:
    if len(columns) == 1:
        return columns[0]
    # Escaped, so that "a:b" within "c" is not "a" within "b:c".
    parts = ([str(label).replace(":", "\\:") for label in column] for column in columns)
    return pd.Categorical(list(map(":".join, zip(*parts, strict=True))))


def _covariate(table: Table, name: str) -> np.ndarray:
    if table.find(name) is None and (model := computed(name)):
        columns = pd.DataFrame({own: _amounts(table, own) for own in model.outcomes})
        values = model.outcome_values(columns)[0]
        if (broken := ~np.isfinite(values)).any():
            row = table.cells.index[broken.argmax()]
            raise table.error(row, model.outcomes[0], f"the covariate {name} is not finite here.")
    else:
        values = _amounts(table, name)
    if not np.ptp(values):
        raise ValueError(f"The covariate {name!r} is the same in every run. Leave it out.")
    return values


def _amounts(table: Table, name: str) -> np.ndarray:
    cells = table.column(name).astype(object)
    hint = " A covariate is a number. If the column holds labels, make it a block (--block)."
    values = numbers(table, cells.mask(cells.map(is_no_result).astype(bool), ""), hint)
    if values.isna().any():
        raise table.error(
            values.index[values.isna().argmax()],
            name,
            "this run has an outcome but no covariate. Fill it in or delete the row.",
        )
    return values.to_numpy()
