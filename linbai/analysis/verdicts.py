"""From intervals to a row per target."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from designs import Ints
from linbai.analysis import wording
from linbai.analysis.excess import Excess
from linbai.formulas.settings import setting_labels
from linbai.models import Estimates
from linbai.studies.study import with_columns
from linbai.support import text
from theory import BeatsControl, Distances, Problem, Question, Shortlist
from theory.questions.distances import positions
from theory.questions.dividing import Dividing

_LONG_LABEL = 42  # characters


class Verdicts(NamedTuple):
    """`Analysis.table`, the targets best first, and what is left to decide."""

    table: pd.DataFrame
    ranking: tuple[int, ...]
    shortlist: Shortlist
    close: tuple[int, ...] = ()  # within eps of a level or a control, and shown on neither side
    limits: tuple[Excess, ...] = ()

    def with_excluded(self, kept: Ints, whole: pd.DataFrame) -> "Verdicts":
        """These are for the targets ``kept``. ``whole`` has the factors and labels of all."""
        table = self.table.set_axis(kept).reindex(range(len(whole))).rename_axis("target")
        out = ~np.isin(table.index, kept)
        for name in ("contender", "confirmed"):
            table[name] = table[name].eq(True)
        table.loc[out, "verdict"] = "excluded"
        table[list(whole)] = whole
        among, include = (tuple(kept[list(part)].tolist()) for part in self.shortlist)
        ranking = (*kept[list(self.ranking)].tolist(), *np.flatnonzero(out).tolist())
        close = tuple(kept[list(self.close)].tolist())
        return Verdicts(table, ranking, Shortlist(among, include), close, self.limits)

    def numbered(self) -> pd.DataFrame:
        """The table, with each target's index as its first column."""
        return self.table.rename(columns={"target": "target (setting)"}).reset_index()

    def ranked(self) -> pd.DataFrame:
        """The table as it is shown, with the best estimate first."""
        is_close = self.table.index.isin(self.close)
        shown = self.table.assign(verdict=self.table["verdict"].mask(is_close, wording.TOO_CLOSE))
        return shown.iloc[list(self.ranking)]

    def telling(self, most: int) -> pd.DataFrame:
        """Any control, then contenders and then the rest until there are ``most``, best first."""
        rows = self.ranked().query("verdict != 'excluded'")
        priority = np.where(rows["verdict"] == "control", 0, np.where(rows["contender"], 1, 2))
        return rows.iloc[np.sort(np.argsort(priority, kind="stable")[:most])]

    def for_reading(self, most: int, confidence: float) -> pd.DataFrame:
        """The `telling` rows, in few columns."""
        rows = self.telling(most)
        intervals = list(map(wording.interval, rows["low"], rows["high"]))
        others = {own.limit.outcome: rows[own.column] for own in self.limits}
        shown = with_columns(
            rows[["estimate", "difference"]],
            **{f"{text.percent(confidence)} interval": intervals},
            **others,
            verdict=rows["verdict"],
        )
        return pd.concat([short_labels(rows), shown], axis=1)

    def as_text(self, most: int, confidence: float) -> str:
        """The same, and a count of the rows left out."""
        shown = self.for_reading(most, confidence)
        hidden = self.table.drop(index=shown.index).query("verdict != 'excluded'")
        count = int(hidden["contender"].sum())
        kinds = f"{count:,} of them contenders" if count else "all ruled out"
        return text.table(shown) + (
            f"\n... and {len(hidden):,} more, {kinds}" if len(hidden) else ""
        )


def short_labels(rows: pd.DataFrame) -> pd.Series:
    """The rows' labels. Long ones give up their factors' names, which then name the series."""
    factors = rows.loc[:, :"setting"].iloc[:, :-1]
    if factors.shape[1] < 2 or rows["setting"].str.len().max() <= _LONG_LABEL:
        return rows["setting"]
    labels = setting_labels(factors, named=False)
    return pd.Series(labels, index=rows.index, name=", ".join(factors.columns))


def verdicts(
    problem: Problem,
    question: Question,
    estimates: Estimates,
    distances: Distances,
    sign: int,
    settings: pd.DataFrame | None = None,
) -> Verdicts:
    """For a posed question. ``settings`` are the targets' factors, where they have such."""
    contenders, confirmed = distances.contenders, question.confirmed(distances)
    shortlist, (own, errors) = question.shortlist(distances), estimates.targets()
    means = estimates.comparable(relative=question.relative)
    ahead = means - (question.reference(means) if np.isfinite(means).any() else np.nan)
    low, high = (-distances.high, -distances.low) if sign > 0 else (distances.low, distances.high)
    least, most = problem.noise.possible_means
    if np.isfinite(least):  # a normal approximation knows nothing of a rate's range
        ends = -most, most
        if not question.relative:
            level = sign * question.reference(means)
            ends = least - level, most - level
        own = sign * np.clip(sign * own, least, most)
        low, high = (np.where(np.isinf(end), end, np.clip(end, *ends)) for end in (low, high))
    verdict = np.where(confirmed, "confirmed", np.where(contenders, "contender", "ruled out"))
    if isinstance(question, BeatsControl):
        verdict[question.position] = "control"
    table = with_columns(
        pd.DataFrame(index=range(problem.n_targets)) if settings is None else settings,
        setting=problem.labels,
        estimate=sign * own + 0.0,
        standard_error=errors,
        difference=sign * ahead + 0.0,
        low=low + 0.0,
        high=high + 0.0,
        verdict=verdict,
        contender=contenders,
        confirmed=confirmed,
    )
    ranking = tuple(np.argsort(-means, kind="stable").tolist())
    close = np.zeros(len(table), dtype=bool)
    if isinstance(question, Dividing) and not question.is_a_test:
        close = (np.abs(ahead) <= question.eps) & (distances.high > 0) & contenders
    return Verdicts(table.rename_axis("target"), ranking, shortlist, positions(close))
