"""A plan as one self-contained HTML page."""

from functools import partial
from os import PathLike

from linbai.analysis.finished import fitted_effects
from linbai.planning.comparisons import is_vast
from linbai.planning.result import Plan
from linbai.reporting import plots
from linbai.reporting.allocation_plot import allocation_height
from linbai.reporting.effects_picture import EffectsPicture, effects_picture
from linbai.reporting.html import image, write_page
from linbai.reporting.profile_text import profile_legend, profile_table
from linbai.reporting.summaries import heading
from linbai.studies.study import unpack


def write_report(plan: Plan, path: str | PathLike[str]) -> None:
    """See `Plan.report`."""
    rows = plan.allocation_table()
    profile = None if is_vast(unpack(plan.subject)[0]) else plan.complexity
    models = None if profile is None else profile_table(profile, brief=True)
    write_page(
        "plan.html.jinja",
        path,
        plan=plan,
        subject=heading(plan.subject).splitlines(),
        allocation=rows,
        models=models,
        legend=[] if models is None else profile_legend(models),
        success=plan.estimates is not None and image(partial(plots.success_against_budget, plan)),
        sensitivity=plan.contenders is None
        and not plan.groups
        and image(partial(plots.sensitivity, plan)),
        profile=profile is not None and image(partial(plots.complexity_profile, profile)),
        bars=len(rows) and image(partial(plots.allocation, plan), height=allocation_height(plan)),
        effects=_effects(plan),
    )


def _effects(plan: Plan) -> EffectsPicture | None:
    study = unpack(plan.subject)[2]
    if study is None or study.instance is None:
        return None
    factors = list(study.settings)
    return effects_picture(fitted_effects(study), factors, study.outcome or "outcome", study.goal)
