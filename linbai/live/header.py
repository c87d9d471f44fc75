"""A journal's first record: the problem, the algorithm and how runs are shown to people."""

import dataclasses
import secrets
from typing import Any

import numpy as np
import pandas as pd

import linbai
from linbai import algorithms
from linbai.live.journal import State
from linbai.protocol import Algorithm
from linbai.reporting.text import jsonable
from linbai.simulation.checkpoint import agrees, describe
from linbai.storage import Record
from linbai.tables.study import arm_table, unpack

RESERVED = ("run", "experiment", "batch", "arm", "state")  # columns of sheets and exports


def new_header(
    subject: Any, algorithm: Algorithm, seed: int, solver: str, promise: str | None
) -> Record:
    """Everything that a later release needs, as numbers and text."""
    problem, _, study = unpack(subject, argument="The second argument")
    outcome = (study and study.outcome) or "outcome"
    outcome += " (outcome)" * (outcome.casefold() in RESERVED)
    settings = arm_table(subject)
    taken = {*RESERVED, outcome.casefold()}
    name = type(algorithm).__name__
    return jsonable(
        {
            "linbai": linbai.__version__,
            # Letters first, so that no spreadsheet reads it as a number or a date.
            "experiment": f"exp-{secrets.token_hex(4)}",
            "seed": seed,
            "solver": solver,
            "goal": study.goal if study else "max",
            "outcome": outcome,
            "formula": study and study.formula,
            "trials_per_run": study and study.trials_per_run,
            "promise": promise,
            "algorithm": describe(algorithm)
            | {"built_in": getattr(algorithms, name, None) is type(algorithm)},
            "settings": {
                column + " (setting)" * (column.casefold() in taken): [
                    value if isinstance(value, int | float | str | np.number) else str(value)
                    for value in values
                ]
                for column, values in settings.items()
            },
            "problem": {"arms": problem.arms, **problem.options()},
        }
    )


def settings_of(state: State, arms: list[int]) -> pd.DataFrame:
    """The readable settings of these arms."""
    return pd.DataFrame(state.header["settings"]).iloc[arms].reset_index(drop=True)


def algorithm_of(state: State, own: Algorithm | None) -> Algorithm | None:
    """The journal's algorithm at its current budget; None for a user's own that was not given."""
    saved = state.header["algorithm"]
    if own is not None and not agrees(
        {key: saved[key] for key in ("name", "revision", "settings")}, describe(own)
    ):
        raise ValueError(
            f"This experiment was started with {saved['name']} and the settings "
            f"{saved['settings']}, not with {own!r}. Pass the same algorithm."
        )
    if not saved["built_in"]:
        return own
    kind: Any = getattr(algorithms, saved["name"]) if saved["name"] in algorithms.__all__ else None
    known = (
        {item.name for item in dataclasses.fields(kind)}
        if dataclasses.is_dataclass(kind)
        else set()
    )
    if not known or not known >= set(saved["settings"]) or saved["revision"] > kind.revision:
        raise ValueError(
            f"This experiment uses a newer {saved['name']} than this release has. Upgrade linbai."
        )
    return kind(**saved["settings"] | ({"budget": state.budget} if state.budget else {}))
