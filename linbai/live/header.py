"""A journal's first record: the problem, the algorithm and how runs are shown to people."""

import secrets
from typing import Any

import numpy as np
import pandas as pd

from linbai.algorithms.catalogue import built_in
from linbai.live.journal import State
from linbai.protocol import Algorithm, conduct_of, promise_of
from linbai.protocol.conduct import with_budget
from linbai.support import codec
from linbai.support.storage import Record
from linbai.support.text import jsonable
from linbai.support.version import VERSION
from linbai.tables.study import arm_table, unpack
from theory.questions import Best
from theory.questions.base import Question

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
    conduct, own_promise = conduct_of(algorithm), promise_of(algorithm, problem)
    return jsonable(
        {
            "linbai": VERSION,
            # Letters first, so that no spreadsheet reads it as a number or a date.
            "experiment": f"exp-{secrets.token_hex(4)}",
            "seed": seed,
            "solver": solver,
            "goal": study.goal if study else "max",
            "outcome": outcome,
            "formula": study and study.formula,
            "trials_per_run": study and study.trials_per_run,
            "promise": promise,
            "claim": own_promise and own_promise.claim,
            "question": codec.plain(conduct.question),
            "budget": conduct.budget,
            "algorithm": codec.encode(algorithm)
            | {"built_in": type(algorithm) in built_in().values()},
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
    """The journal's algorithm, at its revision and current budget.

    It is None for a user's own that was not given.
    """
    saved = state.header["algorithm"]
    try:
        algorithm = None if own is None else codec.resume(saved, own)
    except codec.MismatchError as cause:
        raise ValueError(
            f"This experiment was started with {saved['name']} and the settings "
            f"{saved['settings']}, not with {own!r}: {cause}. Pass the same algorithm."
        ) from None
    if saved["built_in"]:
        try:
            algorithm = codec.decode(saved, built_in()[saved["name"]])
        except (KeyError, codec.MismatchError):
            raise ValueError(
                f"This experiment uses a newer {saved['name']} than this release has. Upgrade "
                "linbai."
            ) from None
    if algorithm is not None and state.budget and state.budget_raised:
        return with_budget(algorithm, state.budget)
    return algorithm


def question_of(state: State) -> Question:
    """What the experiment is to answer. Headers that name no question are all about the best."""
    return codec.decode_setting(state.header["question"]) if "question" in state.header else Best()


def claim_of(state: State) -> str | None:
    """What the algorithm promises. Where the header does not say, a built-in one is asked."""
    if "claim" in state.header:
        return state.header["claim"]
    promise = promise_of(algorithm_of(state, None), state.problem)
    return promise.claim if promise else None
