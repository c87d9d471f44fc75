"""From a table and a formula to a study."""

import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from designs import Floats, as_positive, check_size, numerics, rank_of
from linbai.inference.fit import covers
from linbai.support.checks import StudyWarning
from linbai.tables.cells import feature, match_levels, numbers, outcome_column
from linbai.tables.extra_rows import refuse_extra_rows
from linbai.tables.formula import Features, Formula
from linbai.tables.pilot import Pilot
from linbai.tables.reader import Source, Table, read_table
from linbai.tables.study import Study
from theory.instance import Instance
from theory.outcomes import Bernoulli
from theory.problem import Problem


@numerics()
def from_table(
    table: Source,
    formula: str,
    *,
    goal: str | None = None,
    noise_sd: float | None = None,
    block: str | Sequence[str] | None = None,
    out_of: str | None = None,
    candidates: Source | None = None,
    targets: Source | None = None,
) -> Study:
    """Read a table of settings, with or without a pilot's outcomes.

    The arms are the distinct settings, in order of appearance, and nested models follow the
    formula's terms. A blank label is a level of its own, and a blank outcome is a run not made.

    Parameters
    ----------
    table : DataFrame or path
        A delimited text file or an .xlsx workbook.
    formula : str
        Such as ``"yield ~ variety + C(nitrogen)"``, or ``"~ a + b"`` without an outcome. It runs
        as Python, so use only a formula that you trust.
    goal : {"max", "min"}
        Required.
    noise_sd : float, optional
        One run's standard deviation, taken as known. By default it is estimated from the pilot.
    block : str or sequence of str, optional
        Nuisance columns, such as the replicate or the day. They are fitted and then set aside.
    out_of : str, optional
        The column of denominators, when the outcome counts successes.
    candidates : DataFrame, path or "factorial", optional
        The settings that can be run, in place of the table's own. "factorial" is every
        combination of the table's levels.
    targets : DataFrame, path or "factorial", optional
        The settings to choose among, if they are not the ones that can be run.

    Examples
    --------
    >>> pilot = pd.DataFrame({"oven": list("ABAB"), "minutes": [5, 5, 9, 9], "y": [1, 3, 2, 5]})
    >>> from_table(pilot, "y ~ oven + minutes", goal="max")
    Maximise y ~ oven + minutes
    4 settings, 3 parameters, noise sd 0.5 (estimated on 1 degrees of freedom)
    Fitted best: oven=B, minutes=9 (4.75)
    """
    if goal not in ("max", "min"):
        raise ValueError(
            f"goal must be 'max' or 'min', to say which outcomes are better, not {goal!r}."
        )
    known_sd = None if noise_sd is None else as_positive("noise_sd", noise_sd)
    model = Formula(formula)
    blocks = [block] if isinstance(block, str) else list(block or [])
    if overlap := set(blocks) & set(model.variables):
        raise ValueError(f"{overlap.pop()!r} is a block, so it cannot also be in the formula.")
    outcome_columns = [*model.outcomes, *([out_of] if out_of else [])]
    needed = [*model.variables, *blocks, *([] if known_sd else outcome_columns)]
    source = read_table(table, needed, outcome_columns)
    refuse_extra_rows(source, model.variables, model.outcomes)

    own = _settings(source, model)
    outcomes, trials = _outcomes(source, model, out_of)
    made = ~np.isnan(outcomes)
    parts = [own, _other_settings(candidates, own, model)]
    parts.append(parts[1] if targets is None else _other_settings(targets, own, model))
    distinct, (run_ids, arm_ids, target_ids) = _distinct(parts)
    arm_ids, target_ids = pd.unique(arm_ids), pd.unique(target_ids)
    features, labels = model.features(distinct), _labels(distinct)
    if not np.isfinite(features.matrix).all():
        row, column = np.argwhere(~np.isfinite(features.matrix))[0]
        raise ValueError(f"The term {features.names[column]} is not finite for {labels[row]}.")

    pilot, fit, theta, noise = None, None, None, _Noise(known_sd)
    if made.any():
        size = 1 if trials is None else max(1, round(trials[made].mean()))
        weights = np.ones(made.sum()) if trials is None else trials[made] / size
        indicators = _block_indicators(source, blocks, made)
        pilot = Pilot(
            own[made],
            features.matrix[run_ids[made]],
            outcomes[made],
            weights,
            indicators.to_numpy(float),
        )
        noise = _noise(pilot, known_sd, None if trials is None else size)
        fit = pilot.named_fit(features.names, list(indicators), model.outcome or "outcome")
        wanted = np.r_[arm_ids, target_ids]
        theta = _theta(
            pilot,
            features,
            wanted,
            labels,
            optional=bool(known_sd) or len(distinct) > len(set(run_ids)),
        )
    if noise.sd is None:
        raise ValueError(
            "The table has no outcomes to estimate the noise from, so give noise_sd (--noise-sd): "
            "the standard deviation of one run's outcome."
        )

    problem = Problem(
        features.matrix[arm_ids],
        targets=features.matrix[target_ids],
        noise_sd=noise.sd,
        noise_df=noise.df,
        dims=features.terms,
        labels=labels[target_ids],
        arm_labels=labels[arm_ids],
    )
    return Study(
        settings=distinct.iloc[arm_ids].reset_index(drop=True),
        target_settings=distinct.iloc[target_ids].reset_index(drop=True),
        problem=problem,
        instance=None
        if theta is None
        else Instance.from_problem(problem, theta if goal == "max" else -theta),
        fit=fit,
        formula=formula,
        goal=goal,
        outcome=f"{model.outcome}/{out_of}" if out_of else model.outcome,
        terms=features.terms,
        trials_per_run=noise.trials_per_run,
        dispersion=noise.dispersion,
        _pilot=pilot,
        _pilot_arms=pd.Index(arm_ids).get_indexer(run_ids[made]),
    )


class _Noise(NamedTuple):
    sd: float | None
    df: float | None = None
    trials_per_run: int | None = None
    dispersion: float | None = None


def _noise(pilot: Pilot, known_sd: float | None, trials_per_run: int | None) -> _Noise:
    """Yes/no outcomes get the variance at p = ½, the largest, since a guarantee is for every θ."""
    if known_sd:
        return _Noise(known_sd, None, trials_per_run)
    if set(pilot.outcomes) == {0, 1} and trials_per_run in (None, 1):
        return _Noise(Bernoulli.largest_sd, None, 1)
    runs, parameters = len(pilot.outcomes), rank_of(np.hstack([pilot.features, pilot.blocks]))
    if runs <= parameters:
        raise ValueError(
            f"The pilot is too small to fit: {runs} runs with an outcome leave nothing to estimate "
            f"the noise from, after {parameters} parameters. Add runs, use a smaller formula, or "
            "give noise_sd (--noise-sd)."
        )
    if trials_per_run:
        dispersion = pilot.dispersion(pilot.weights * trials_per_run)
        sd = Bernoulli.largest_sd * math.sqrt(max(dispersion, 1) / trials_per_run)
        return _Noise(sd, runs - parameters, trials_per_run, dispersion)
    sd = math.sqrt(pilot.regression().scale)
    if sd <= 1e-12 * np.abs(pilot.outcomes).max():
        raise ValueError(
            "The model fits the pilot exactly, so the noise is unknown. Give noise_sd (--noise-sd)."
        )
    return _Noise(sd, runs - parameters)


def _theta(
    pilot: Pilot, features: Features, wanted: np.ndarray, labels: np.ndarray, *, optional: bool
) -> Floats | None:
    """The fitted θ, if the pilot determines the mean of every arm and target."""
    fit = pilot.fit()
    unknown = ~covers(fit, features.matrix[wanted])
    if not unknown.any():
        return fit.theta
    cause = f"it cannot estimate the mean of {labels[wanted[unknown.argmax()]]}"
    if not optional:
        raise ValueError(
            f"The pilot is too small to fit: {cause}. Add runs, use a smaller formula"
            f"{' or fewer blocks' if pilot.blocks.size else ''}, or give noise_sd (--noise-sd) to "
            "plan without a fit."
        )
    warnings.warn(f"The pilot gives no fitted means, because {cause}.", StudyWarning, stacklevel=4)
    return None


def _settings(table: Table, model: Formula, like: pd.DataFrame | None = None) -> pd.DataFrame:
    def kind(name: str) -> bool | None:
        return (
            bool(like[name].dtype == "category")
            if like is not None
            else name in model.categorical or None
        )

    return pd.DataFrame(
        {name: feature(table, name, categorical=kind(name)).array for name in model.variables}
    )


def _other_settings(source: Source | None, own: pd.DataFrame, model: Formula) -> pd.DataFrame:
    if source is None:
        return own
    if isinstance(source, str) and source == "factorial":
        levels = [column.drop_duplicates().sort_values() for _, column in own.items()]
        check_size("The full factorial", math.prod(map(len, levels)), len(levels))
        return pd.MultiIndex.from_product(levels).to_frame(index=False)
    table = read_table(source, model.variables)
    refuse_extra_rows(table, model.variables, model.outcomes)
    other = _settings(table, model, like=own)
    for name in own.select_dtypes("category"):
        other[name] = match_levels(table, other[name], own[name])
    return other


def _distinct(parts: list[pd.DataFrame]) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """The distinct rows of all the parts, and where each part's rows are among them."""
    together = pd.concat([part.astype(object) for part in parts], ignore_index=True)
    for name, column in parts[0].items():
        if column.dtype == "category":
            levels = dict.fromkeys(level for part in parts for level in part[name].cat.categories)
            together[name] = pd.Categorical(together[name], categories=list(levels))
        else:
            together[name] = together[name].astype(float)
    ids = together.groupby(list(together), observed=True, sort=False).ngroup().to_numpy()
    distinct = together.iloc[np.unique(ids, return_index=True)[1]].reset_index(drop=True)
    return distinct, np.split(ids, np.cumsum([len(part) for part in parts])[:-1])


def _labels(settings: pd.DataFrame) -> np.ndarray:
    def show(value: object) -> str:
        return f"{value:.12g}" if isinstance(value, float) else str(value)

    rows = settings.astype(object).itertuples(index=False)
    return np.array(
        [
            ", ".join(f"{name}={show(value)}" for name, value in zip(settings, row, strict=True))
            for row in rows
        ],
        dtype=object,
    )


def _outcomes(table: Table, model: Formula, out_of: str | None) -> tuple[Floats, Floats | None]:
    """Each row's outcome, NaN for a run not made; and any denominators."""
    absent = [name for name in model.outcomes if table.find(name) is None]
    if absent:
        warnings.warn(
            f"{table.name} has no column {absent[0]!r}, so it lists settings only.",
            StudyWarning,
            stacklevel=4,
        )
    if absent or not model.outcomes:
        if out_of:
            raise ValueError(
                "out_of needs an outcome that counts successes, as in 'germinated ~ a + b'."
            )
        return np.full(len(table.cells), np.nan), None

    columns = pd.DataFrame(
        {name: outcome_column(table, name).to_numpy() for name in model.outcomes}
    )
    made = columns.notna().all(axis=1).to_numpy()
    values = np.where(made, model.outcome_values(columns), np.nan)
    rows = table.cells.index
    if (broken := made & ~np.isfinite(values)).any():
        raise table.error(
            rows[broken.argmax()], model.outcomes[0], f"{model.outcome} is not finite."
        )
    if not out_of:
        return values, None
    trials = numbers(table, table.column(out_of)).to_numpy()
    if (broken := made & ~((values >= 0) & (values <= trials) & (trials >= 1))).any():
        at = broken.argmax()
        raise table.error(
            rows[at], out_of, f"{values[at]:g} out of {trials[at]:g} is not a count of successes."
        )
    return values / np.where(made, trials, 1), trials


def _block_indicators(table: Table, blocks: list[str], made: np.ndarray) -> pd.DataFrame:
    columns = pd.DataFrame(
        {
            name: feature(table, name, categorical=True).array[made].remove_unused_categories()
            for name in blocks
        },
        index=range(made.sum()),
    )
    if not blocks:
        return columns
    check_size("The blocks", len(columns), int(columns.nunique().sum()))
    indicators = pd.get_dummies(columns, prefix_sep="=", drop_first=True).astype(float)
    return indicators - indicators.mean()
