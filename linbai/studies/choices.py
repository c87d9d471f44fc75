"""What a table offers: the settings that can be run, and those to choose among."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from designs import Ints, rank_of
from linbai.formulas.averages import Averaged, Averages, averaging_line
from linbai.formulas.formula import Features, Formula
from linbai.formulas.levels import factors_of_settings
from linbai.formulas.settings import Settings, distinct_settings, other_settings, setting_labels
from linbai.studies import hints
from linbai.studies.forbidden import Forbid, Forbidden
from linbai.support.text import listed
from linbai.tables.cells import Table
from linbai.tables.reader import Source
from theory import Problem
from theory.problem import CovarianceTerm, with_factors


@dataclass(frozen=True)
class Wanted:
    """`from_table`'s arguments that bear on them. A second table may have useful ``columns``."""

    candidates: Source | None
    targets: Source | None
    by: list[str]
    forbid: Forbid | None
    encoding: str | None
    columns: Sequence[str]
    lists_levels: bool
    of_rates: bool


@dataclass(frozen=True, eq=False)
class Choices:
    """``averaged`` has the targets if they are averages. ``listed`` has the rows of the candidates
    and of the targets as they were given, and ``tables`` any files that they came from.
    """

    settings: Settings
    forbidden: Forbidden
    averages: Averages
    averaged: Averaged | None
    listed: dict[str, pd.DataFrame]
    tables: list[Table]

    @classmethod
    def read(
        cls,
        table: Table,
        own: pd.DataFrame,
        made: np.ndarray,
        model: Formula,
        wanted: Wanted,
    ) -> Self:
        """``own`` has the settings of the table's rows, of which some were ``made``."""
        doubts = table.doubts
        other = partial(
            other_settings,
            own=own,
            model=model,
            doubts=doubts,
            encoding=wanted.encoding,
            lists_levels=wanted.lists_levels,
            has_outcomes=bool(made.any()),
        )
        arms, listing = (own, None)
        if wanted.candidates is not None:
            arms, listing = other(wanted.candidates, columns=wanted.columns)
        targets, aims = (arms, None) if wanted.targets is None else other(wanted.targets)
        distinct, (run_ids, arm_rows, target_ids) = distinct_settings([own, arms, targets])
        listed_ids, labels = pd.unique(arm_rows), setting_labels(distinct)
        forbidden = Forbidden.of(wanted.forbid, distinct, doubts, averages=bool(wanted.by))
        arm_ids = forbidden.without(listed_ids, "settings", 2 if wanted.targets is None else 1)
        target_ids = forbidden.without(pd.unique(target_ids), "targets", 2)
        model_ids = pd.unique(np.r_[arm_ids, run_ids[made]])
        settings = Settings(
            table,
            distinct,
            labels,
            run_ids,
            arm_ids,
            listed_ids,
            model_ids,
            (listing, arm_rows) if listing else None,
        )
        as_run = distinct.iloc[run_ids[made] if made.any() else run_ids]
        doubts += hints.beyond_the_pilot(model, as_run, distinct)
        features = _finite(model.features(distinct, as_run), labels)
        averages = Averages(
            model,
            distinct,
            as_run,
            features,
            arm_ids,
            target_ids,
            forbidden.combinations,
            wanted.of_rates,
        )
        with adding(forbidden.blame()):
            averaged = _averaged(averages, wanted.by, doubts) if wanted.by else None
            if wanted.targets is None and len(target_ids) < 2:
                raise ValueError("There must be at least two arms to choose between, not 1.")
        given = {"candidates": arms, "targets": targets}
        return cls(settings, forbidden, averages, averaged, given, [*filter(None, [listing, aims])])

    @property
    def target_settings(self) -> pd.DataFrame:
        """A row per target."""
        if self.averaged:
            return self.averaged.levels
        return self.settings.distinct.iloc[self.averages.choices].reset_index(drop=True)

    def problem(self, arms: Ints, covariance: Iterable[CovarianceTerm]) -> Problem:
        """With these settings as its arms, and no noise yet."""
        features, targets = self.averages.features, self.averages.choices
        rows = self.averaged.rows if self.averaged else features.matrix[targets]
        labels = setting_labels(self.target_settings)
        copies = 1 + (len(rows) == 1)  # a problem needs two, though a design can do with one
        with adding(self.forbidden.blame()):
            problem = Problem(
                features.matrix[arms],
                targets=rows.repeat(copies, axis=0),
                noise_sd=None,
                dims=features.terms,
                labels=labels.repeat(copies),
                arm_labels=self.settings.labels[arms],
                covariance=covariance,
            )
        factors = factors_of_settings(self.settings.distinct, arms, targets, self.averaged)
        return with_factors(problem.among([0]) if copies > 1 else problem, factors)

    def lines(self, made: np.ndarray, rank: int) -> Iterator[str]:
        """For the study's summary. ``rank`` is that of the arms."""
        settings, table = self.settings, self.settings.table
        yield from (remark for own in [table, *self.tables] for remark in own.remarks)
        if self.averaged:
            factors = list(self.averaged.levels)
            yield averaging_line(factors, self.averages.model, self.averaged.scope)
        if self.forbidden.mask.any():
            ranks = rank_of(self.averages.features.matrix[settings.of_listed]), rank
            yield self.forbidden.line(settings.of_listed, settings.of_rows[made], ranks)


@contextmanager
def adding(*causes: str) -> Iterator[None]:
    """End the message of any refusal with its likely causes."""
    try:
        yield
    except ValueError as error:
        error.args = (" ".join([str(error), *filter(None, causes)]),)
        raise


def _averaged(averages: Averages, by: list[str], doubts: list[str]) -> Averaged:
    found = averages.by(by)
    if len(found.levels) < 2:
        raise ValueError(f"by={by} leaves one level, so there is nothing to choose between.")
    if found.left_out:
        doubts.append(
            f"Left out of the choice, as unknown: {listed(list(found.left_out), '; ')}. The "
            "average needs combinations that are not among the settings, and that the formula "
            "cannot predict. To compare them too, leave out an interaction."
        )
    return found


def _finite(features: Features, labels: np.ndarray) -> Features:
    if (broken := ~(np.abs(features.matrix) < 1e150)).any():
        row, column = np.argwhere(broken)[0]
        raise ValueError(f"The term {features.names[column]} is not finite for {labels[row]}.")
    return features
