"""Self-contained HTML pages, in which users' text stays text."""

import base64
import io
from functools import partial
from os import PathLike
from typing import Any

import jinja2

from linbai.reporting.figures import Panel, save_figure
from linbai.support import storage, text
from linbai.support.version import VERSION

_WIDTH = 8.5  # inches


def write_page(template: str, path: str | PathLike[str], **values: Any) -> None:
    """Fill in one of this folder's templates."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("linbai.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["table"] = partial(text.table, style="html")  # which escapes every cell
    storage.write_text(path, environment.get_template(template).render(version=VERSION, **values))


def image(*panels: Panel, height: float = 3.8, columns: int = 1) -> str:
    """The panels as the source of one picture, in rows of this height."""
    buffer, columns = io.BytesIO(), min(columns, len(panels))
    save_figure(panels, buffer, size=(_WIDTH / columns, height), kind="svg", columns=columns)
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
