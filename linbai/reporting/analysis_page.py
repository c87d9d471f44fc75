"""An analysis as one self-contained HTML page."""

from functools import partial
from os import PathLike

import pandas as pd

from linbai.analysis.result import Analysis, legend_of, source_of, verdicts_of
from linbai.reporting import analysis_plots as plots
from linbai.reporting.effects_picture import EffectsPicture, effects_picture
from linbai.reporting.html import image, write_page

_MOST_PLOTTED, _MOST_LISTED = 24, 1000
_ROUNDING = 1e-6  # of the fitted values; a GLM's iterations leave more than least squares does


def write_analysis(analysis: Analysis, path: str | PathLike[str]) -> None:
    """See `Analysis.report`."""
    source = source_of(analysis)
    effects = EffectsPicture(
        note="This experiment's journal holds no formula's terms, so there are no effects to show."
    )
    if analysis.effects is not None:
        effects = effects_picture(analysis.effects, source.factors, source.outcome, source.goal)
    residuals = [plots.residuals, plots.normal_quantiles]
    write_page(
        "analysis.html.jinja",
        path,
        analysis=analysis,
        outcome=source.outcome,
        heading=source.heading.splitlines(),
        rows=verdicts_of(analysis).for_reading(_MOST_LISTED, analysis.confidence),
        legend=legend_of(analysis),
        intervals=image(
            partial(plots.intervals, analysis, most=_MOST_PLOTTED),
            height=1.2 + 0.24 * min(len(analysis.table), _MOST_PLOTTED),
        ),
        limits=[
            image(partial(plots.against_limit, analysis, limit=at))
            for at in range(len(verdicts_of(analysis).limits))
        ],
        variances=_variances(analysis),
        effects=effects,
        has_runs=len(analysis.residuals),
        residuals=_has_scatter(analysis)
        and image(*(partial(draw, analysis) for draw in residuals), height=3.2, columns=2),
    )


def _variances(analysis: Analysis) -> pd.DataFrame | None:
    if (found := analysis.variance_components) is None:
        return None
    return found.rename_axis("term").reset_index().assign(sd=found.to_numpy() ** 0.5)


def _has_scatter(analysis: Analysis) -> bool:
    if not len(rows := analysis.residuals):
        return False
    largest = rows[["residual", "fitted"]].abs().max()
    return bool(largest["residual"] > _ROUNDING * min(largest["fitted"], 1))
