"""An analysis as one self-contained HTML page."""

from functools import partial
from os import PathLike

from linbai.analysis.result import Analysis, source_of, verdicts_of
from linbai.analysis.wording import legend
from linbai.reporting import analysis_plots as plots
from linbai.reporting.html import image, write_page
from linbai.tables.understood import listed

_MOST_PLOTTED, _MOST_LISTED, _MOST_FACTORS = 24, 1000, 12
_ROUNDING = 1e-6  # of the fitted values; a GLM's iterations leave more than least squares does


def write_analysis(analysis: Analysis, path: str | PathLike[str]) -> None:
    """See `Analysis.report`."""
    source, effects = source_of(analysis), analysis.effects
    factors, no_effects = [], "A live experiment keeps no formula, so it has no effects to show."
    if effects is not None:
        spread = effects.groupby("factor", sort=False)["mean"].agg(lambda at: at.max() - at.min())
        factors = list(spread.index[spread.index.isin(spread.nlargest(_MOST_FACTORS).index)])
        hidden = [name for name in source.factors if name not in factors]
        no_effects = f"Not shown, as smaller or not estimable alone: {listed(hidden)}." * bool(
            hidden
        )
    is_small = effects is None or all(plots.fits_across(effects, name) for name in factors)
    residuals = [plots.residuals, plots.normal_quantiles]
    write_page(
        "analysis.html.jinja",
        path,
        analysis=analysis,
        outcome=source.outcome,
        heading=source.heading.splitlines(),
        rows=verdicts_of(analysis).for_reading(_MOST_LISTED, analysis.confidence),
        legend=legend(analysis.question, analysis.confidence),
        intervals=image(
            partial(plots.intervals, analysis, most=_MOST_PLOTTED),
            height=1.2 + 0.24 * min(len(analysis.table), _MOST_PLOTTED),
        ),
        effects=factors
        and image(
            *(partial(plots.effects, analysis, factor) for factor in factors),
            height=2.6 if is_small else 4.4,
            columns=3 if is_small else 2,
        ),
        no_effects=no_effects,
        has_runs=len(analysis.residuals),
        residuals=_has_scatter(analysis)
        and image(*(partial(draw, analysis) for draw in residuals), height=3.2, columns=2),
    )


def _has_scatter(analysis: Analysis) -> bool:
    if not len(rows := analysis.residuals):
        return False
    largest = rows[["residual", "fitted"]].abs().max()
    return bool(largest["residual"] > _ROUNDING * min(largest["fitted"], 1))
