"""The subject of --instance."""

import json
from pathlib import Path
from typing import Any

import linbai as lb


def load_instance(path: Path) -> Any:
    """An instance or a problem, from a JSON object of its arguments."""
    from linbai.tables.cells import file_bytes

    try:
        arguments = json.loads(file_bytes(path))
        if "theta" in arguments:
            return lb.Instance(**arguments)
        return (lb.Instance.from_means if "means" in arguments else lb.Problem)(**arguments)
    except (TypeError, RecursionError, UnicodeDecodeError, json.JSONDecodeError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise ValueError(
            f'{path} must be a JSON object such as {{"arms": [[1, 0], [0, 1]], "theta": [1, 0]}}: '
            f"{cause}"
        ) from None
