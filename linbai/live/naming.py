"""The arms that an exclusion names: by index, by label, or by a rule such as ``forbid`` takes."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from linbai.live.remaining import arms_named
from linbai.live.state import State
from linbai.studies.forbidden import Forbidden, as_rules


def arms_meant(state: State, given: Any) -> list[int]:
    """Text that is one setting's label names that setting, and any other with a sign is a rule."""
    arms = []
    for one in [None] if given is None else as_rules(given):
        if callable(one) or isinstance(one, Mapping):
            arms += _by_rule(state, one)
            continue
        try:
            arms += arms_named(state, one)
        except ValueError:
            if not (isinstance(one, str) and re.search("[=<>]", one)):
                raise
            arms += _by_rule(state, one)
    return arms


def _by_rule(state: State, rule: Any) -> list[int]:
    try:
        found = Forbidden.of([rule], pd.DataFrame(state.header.settings), [], averages=False)
    except ValueError as error:
        raise ValueError(re.sub(r"\bforbid\b( \(--forbid\))?", "exclude", str(error))) from None
    if not found.mask.any():
        raise ValueError(f"No setting matches {found.rules[0]}, so nothing was excluded.")
    return np.flatnonzero(found.mask).tolist()
