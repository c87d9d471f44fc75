"""Simulation results as a table with intervals."""

from dataclasses import dataclass
from os import PathLike

import pandas as pd
import xarray as xr

from linbai.inference.intervals import binomial_interval
from linbai.support import storage, text
from linbai.support.checks import checked_confidence


@dataclass(frozen=True, eq=False, repr=False)
class Summary(text.Readable):
    """Success rates and sample counts, as text, HTML, CSV or LaTeX.

    Attributes
    ----------
    table : DataFrame
        A row per algorithm (and instance and budget): ``trials``, ``success`` with its exact
        binomial interval ``success_low`` to ``success_high``, ``mean_regret``, ``mean_samples``,
        ``stopped`` (a share), and ``mean_settled_at`` over the correct trials. Each mean of samples
        has a standard error, ending in ``_se``. The tail is in ``median_samples``, ``p95_samples``
        and ``max_samples``.
    confidence : float
    """

    table: pd.DataFrame
    confidence: float

    def __str__(self) -> str:
        return text.table(self._for_reading())

    def _repr_html_(self) -> str:
        return text.table(self._for_reading(), "html")

    def to_csv(self, path: str | PathLike[str] | None = None) -> str:
        """Return the full table as CSV, and write it to ``path`` if given."""
        return _written(text.csv(self.table), path)

    def to_latex(self, path: str | PathLike[str] | None = None) -> str:
        """Return a booktabs ``tabular``, and write it to ``path`` if given."""
        return _written(text.table(self._for_reading(), "latex_booktabs") + "\n", path)

    def _for_reading(self) -> pd.DataFrame:
        rows = self.table
        shown = rows.loc[:, :"trials"].copy()
        shown["success"] = [f"{share:.1%}" for share in rows.success]
        shown[f"{text.percent(self.confidence)} interval"] = [
            f"{low:.1%} to {high:.1%}"
            for low, high in zip(rows.success_low, rows.success_high, strict=True)
        ]
        shown["mean regret"] = rows.mean_regret
        shown["mean samples"] = rows.mean_samples
        if (rows.max_samples > rows.median_samples).any():
            shown["median"], shown["longest"] = rows.median_samples, rows.max_samples
        shown["settled at"] = rows.mean_settled_at
        if (rows.stopped < 1).any():
            shown["stopped"] = [f"{share:.0%}" for share in rows.stopped]
        return shown


def summarize(results: xr.Dataset, *, confidence: float = 0.95) -> Summary:
    """Summarise what `simulate` or `sweep` returned, or a selection from it, over its trials.

    Parameters
    ----------
    results : xarray.Dataset
    confidence : float
        Of the intervals.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 9, 0])
    >>> results = lb.simulate(easy, {"static": lb.algorithms.Static(30)}, trials=20, rng=0)
    >>> summarize(results).table.success.tolist()
    [1.0]
    """
    if not isinstance(results, xr.Dataset) or "trial" not in results.dims:
        raise ValueError("results must be a Dataset with a trial dimension, as simulate returns.")
    confidence = checked_confidence(confidence)
    keys = [str(dim) for dim in results.correct.dims if dim != "trial"]
    if not keys:
        results, keys = results.expand_dims("algorithm"), ["algorithm"]
    groups = (
        results.drop_dims("target", errors="ignore")
        .to_dataframe(dim_order=[*keys, "trial"])
        .groupby(keys, sort=False)
    )
    table = groups.agg(
        trials=("correct", "size"),
        success=("correct", "mean"),
        mean_regret=("regret", "mean"),
        mean_samples=("samples", "mean"),
        samples_se=("samples", "sem"),
        stopped=("stopped", "mean"),
        mean_settled_at=("settled_at", "mean"),
        settled_at_se=("settled_at", "sem"),
        median_samples=("samples", "median"),
        p95_samples=("samples", lambda samples: samples.quantile(0.95)),
        max_samples=("samples", "max"),
    )
    low, high = binomial_interval(
        groups.correct.sum().to_numpy(), table.trials.to_numpy(), confidence
    )
    table.insert(2, "success_low", low)
    table.insert(3, "success_high", high)
    if "seconds" in results:
        table["mean_seconds"] = results.seconds.where(results.correct).mean("trial").to_series()
    return Summary(table.reset_index(), confidence)


def _written(content: str, path: str | PathLike[str] | None) -> str:
    if path is not None:
        storage.write_text(path, content)
    return content
