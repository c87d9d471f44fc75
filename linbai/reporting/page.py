"""A plan as one self-contained HTML page."""

import base64
import io
from functools import partial
from os import PathLike

import jinja2

from linbai.planning.result import Plan
from linbai.reporting import plots
from linbai.reporting.figures import Panel, save_figure
from linbai.reporting.profile_text import profile_legend, profile_table
from linbai.reporting.summaries import heading
from linbai.support import storage, text
from linbai.support.version import VERSION


def write_report(plan: Plan, path: str | PathLike[str]) -> None:
    """See `Plan.report`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("linbai.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["table"] = partial(text.table, style="html")  # which escapes every cell
    rows, profile = plan.allocation_table(), plan.complexity
    models = None if profile is None else profile_table(profile, brief=True)
    page = environment.get_template("plan.html.jinja").render(
        plan=plan,
        subject=heading(plan.subject).splitlines(),
        allocation=rows,
        models=models,
        legend=[] if models is None else profile_legend(models),
        version=VERSION,
        success=plan.estimates is not None and _image(partial(plots.success_against_budget, plan)),
        sensitivity=_image(partial(plots.sensitivity, plan)),
        profile=profile is not None and _image(partial(plots.complexity_profile, profile)),
        bars=len(rows)
        and _image(partial(plots.allocation, plan), height=1 + 0.2 * min(len(rows), 20)),
    )
    storage.write_text(path, page)


def _image(panel: Panel, height: float = 3.8) -> str:
    buffer = io.BytesIO()
    save_figure([panel], buffer, size=(8.5, height), kind="svg")
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
