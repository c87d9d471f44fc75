"""Simulation results as a table with intervals."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from os import PathLike

import pandas as pd
import xarray as xr

from linbai.inference.intervals import binomial_interval
from linbai.simulation.paper_table import as_latex, check_layout, figures, keys_of, usual_columns
from linbai.support import storage, text
from linbai.support.checks import checked_confidence
from linbai.support.names import Math, names_of


@dataclass(frozen=True, eq=False, repr=False)
class Summary(text.Readable):
    """Success rates and sample counts, as text, HTML, CSV or LaTeX.

    Attributes
    ----------
    table : DataFrame
        A row per algorithm (and instance, budget and delta): ``trials``, ``success`` with its exact
        binomial interval ``success_low`` to ``success_high``, ``mean_regret``, ``mean_samples``,
        ``stopped`` (a share), and ``mean_settled_at`` over the correct trials. The tail is in
        ``median_samples``, ``p95_samples`` and ``max_samples``. ``mean_batches`` counts the rounds
        of adaptivity. The success and each mean have a standard error, ending in ``_se``.
    confidence : float
    """

    table: pd.DataFrame
    confidence: float
    _math: Mapping[tuple[str, str], Math] = field(default_factory=dict)  # by dimension and name

    def __str__(self) -> str:
        return self._for_reading("simple")

    def _repr_html_(self) -> str:
        return self._for_reading("html")

    def to_csv(self, path: str | PathLike[str] | None = None) -> str:
        """Return the full table as CSV, and write it to ``path`` if given."""
        return _written(text.csv(self.table), path)

    def to_latex(
        self,
        path: str | PathLike[str] | None = None,
        *,
        pivot: str | None = None,
        columns: str | Iterable[str] | None = None,
        standard_errors: bool = False,
    ) -> str:
        """Return a booktabs ``tabular``, and write it to ``path`` if given.

        Names are text, unless they were given as `Math`.

        Parameters
        ----------
        path : path, optional
        pivot : {"budget", "delta", "instance", "algorithm"}, optional
            Give each of its values a column. By default that shows ``success`` or, for deltas,
            ``mean_samples``.
        columns : str or list of str, optional
            Those of ``table`` to show, or ``error``, or the success's ``interval``.
        standard_errors : bool
            Follow each rate and mean by ± its standard error.
        """
        if columns is None and pivot is not None:
            columns = "mean_samples" if pivot == "delta" else "success"
        chosen = usual_columns(self.table) if columns is None else columns
        listed = [chosen] if isinstance(chosen, str) else list(chosen)
        check_layout(keys_of(self.table), pivot, listed)
        shown = figures(self.table, listed, self.confidence, standard_errors=standard_errors)
        return _written(as_latex(self.table, shown, pivot, self._math), path)

    def _for_reading(self, style: str) -> str:
        shown = figures(self.table, usual_columns(self.table), self.confidence)
        return text.table(self.table[keys_of(self.table)].join(shown), style, figures=shown.columns)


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
    table["success_se"], table["regret_se"] = groups.correct.sem(), groups.regret.sem()
    if "batches" in results:
        table["mean_batches"], table["batches_se"] = groups.batches.mean(), groups.batches.sem()
    named = ((key, name) for key in keys for name in names_of(results[key]))
    math = {(key, str(name)): name for key, name in named if isinstance(name, Math)}
    return Summary(table.reset_index(), confidence, math)


def _written(content: str, path: str | PathLike[str] | None) -> str:
    if path is not None:
        storage.write_text(path, content)
    return content
