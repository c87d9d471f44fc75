"""Whether some group of runs is noisier than the rest."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from designs import Floats, Ints, orthonormal_columns, squared_norms
from linbai.formulas.settings import group_ids, setting_labels
from linbai.models import Regression
from linbai.studies.omissions import split_by_group
from linbai.tables.labels import as_label

_MOST_LEVELS = 12  # of a number; with more, its runs are grouped into thirds
_THIRDS = ("low", "middling", "high")
_LEAST_DF = 0.5  # in a group and in the rest, for their noise to be compared


class Noisiest(NamedTuple):
    """The group with the smallest p-value among ``n_groups``, its sd, and that over the rest's."""

    group: str
    sd: float
    ratio: float
    p_value: float
    n_groups: int


def noisiest_group(entries: Regression, settings: pd.DataFrame) -> Noisiest | None:
    """Compare each setting, each level of each factor and each third of the fitted means.

    Under equal noise, a group's share of the residual sum of squares is taken as
    Beta(ν/2, (df − ν)/2), where ν = Σ(1 − leverage). That is exact if the group is fitted apart
    from the rest, and otherwise the share varies less. None if no group can be compared.
    """
    setting = group_ids(settings)
    squares, df, fitted = _residuals(entries, setting)
    found, n_groups = [], 0
    if squares.sum() <= 1e-24 * entries.responses @ entries.responses:
        return None
    for prefix, groups, names in _groupings(settings, setting, fitted):
        own_df, share = np.bincount(groups, df), np.bincount(groups, squares) / squares.sum()
        usable = np.flatnonzero((own_df >= _LEAST_DF) & (df.sum() - own_df >= _LEAST_DF))
        if usable.size:
            own_df, share, rest = (
                own_df[usable],
                share[usable].clip(0, 1),
                df.sum() - own_df[usable],
            )
            p_values = stats.beta.sf(share, own_df / 2, rest / 2)
            # A rest with no scatter at all comes from rounded outcomes, and proves nothing.
            at = np.where(share < 1 - 1e-12, p_values, np.inf).argmin()
            sd = float(np.sqrt(share[at] * squares.sum() / own_df[at]))
            ratio = np.sqrt(share[at] / own_df[at] * rest[at] / max(1 - share[at], 1e-12))
            p_value = float(p_values[at]) if share[at] < 1 - 1e-12 else 1.0
            found.append((p_value, sd, float(ratio), prefix + str(names(usable[at]))))
            n_groups += usable.size
    if not found:
        return None
    p_value, sd, ratio, group = min(found)
    return Noisiest(group, sd, ratio, p_value, n_groups)


def _residuals(entries: Regression, setting: Ints) -> tuple[Floats, Floats, Floats]:
    """Each run's squared residual, its share of the degrees of freedom, and its fitted mean."""
    root = np.sqrt(entries.weights)
    columns = np.hstack([entries.rows, entries.nuisance]) * root[:, None]
    basis = np.linalg.qr(orthonormal_columns(columns))[0]
    fitted = basis @ (entries.responses * root @ basis)
    residuals, df = entries.responses * root - fitted, 1 - squared_norms(basis)
    # Replicates, where there are enough, do not mistake a wrong model for noise.
    if not entries.effects and len(setting) - setting.max() - 1 >= df.sum() / 2:
        residuals = split_by_group(entries.responses[:, None], setting, entries.weights)[1][:, 0]
        df = 1 - entries.weights / np.bincount(setting, entries.weights)[setting]
    return residuals**2, df, fitted / root


def _groupings(
    settings: pd.DataFrame, setting: Ints, fitted: Floats
) -> Iterator[tuple[str, Ints, Callable[[int], object]]]:
    """Ways to divide the runs: a prefix for the groups' names, each run's group, and its name."""
    if settings.shape[1] > 1:
        yield "at ", setting, lambda at: setting_labels(settings[setting == at].head(1))[0]
    for name, column in settings.items():
        if column.dtype == "category" or column.nunique() <= _MOST_LEVELS:
            groups, levels = pd.factorize(column)
            yield f"at {name}=", groups, list(map(as_label, levels)).__getitem__
        else:
            yield f"where {name} is ", _thirds(column.to_numpy()), _THIRDS.__getitem__
    if setting.max() >= 3:  # under normal noise, fitted means are independent of the residuals
        yield "where the fitted mean is ", _thirds(fitted), _THIRDS.__getitem__


def _thirds(values: Floats) -> Ints:
    rounded = ((values - values.min()) / (np.ptp(values) or 1)).round(9)
    return np.searchsorted(np.quantile(rounded, [1 / 3, 2 / 3]), rounded)
