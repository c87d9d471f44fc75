"""The warning that some group of a table's runs is noisier than the rest."""

import numpy as np
import pandas as pd

from linbai.formulas.settings import setting_labels
from linbai.models import Examination
from linbai.models.wider.spreads import FITTED, SETTING, Noisiest
from linbai.studies.diagnostics import ON_YOUR_WORD
from linbai.tables.labels import as_label

_THIRDS = ("low", "middling", "high")


def unequal_noise_warning(found: Examination, settings: pd.DataFrame, sign: int) -> str | None:
    """``settings`` has a row for each run."""
    if "unequal" not in found.noise.faults or (noisiest := found.noise.noisiest) is None:
        return None
    problem, sd = found.problem, ""
    if problem.noise.has_one_sd and found.noise.residuals.dfs[noisiest.arms].any():
        squares, df = (part[noisiest.arms].sum() for part in found.noise.residuals)
        sd = f"sd {problem.noise_unit * np.sqrt(squares / df):.3g}, "
    first = settings[np.isin(found.runs.indices, noisiest.arms)].head(1)
    where = _named(noisiest, first, 1 if problem.family else sign)
    effect = "Every confidence allows for that." if problem.misfit.widens else ON_YOUR_WORD
    remedy = ""
    if not problem.noise.trials_per_run:
        remedy = (
            " If a factor sets the noise, naming it as noise_by (--noise-by)"
            f"{' in place of noise_sd' * problem.noise.is_known} gives a guarantee with a proof."
        )
    return (
        f"Unequal noise: the runs {where} scatter {noisiest.ratio:.2g} times as much as the rest "
        f"({sd}adjusted p = {noisiest.p_value:.1g}). {effect} Look for a mistyped outcome.{remedy}"
    )


def _named(group: Noisiest, setting: pd.DataFrame, sign: int) -> str:
    if group.by == SETTING:
        return f"at {setting_labels(setting)[0]}"
    if group.by == FITTED:
        return f"where the fitted mean is {_THIRDS[::sign][group.third or 0]}"
    name = setting.columns[group.by]
    if group.third is not None:
        return f"where {name} is {_THIRDS[group.third]}"
    return f"at {name}={as_label(setting[name].iloc[0])}"
