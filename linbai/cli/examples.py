"""The subjects of --example."""

from collections.abc import Callable
from typing import Any

import linbai as lb


def _stackloss() -> Any:
    from statsmodels.datasets import stackloss

    from linbai.studies.study import read_by

    formula = "STACKLOSS ~ AIRFLOW + WATERTEMP + ACIDCONC"
    study = lb.from_table(stackloss.load_pandas().data, formula, goal="min")
    return read_by(study, "--example", "stackloss")


# Each example, and the eps that `plan` takes for it when given neither eps nor a budget.
EXAMPLES: dict[str, tuple[Callable[[], Any], float]] = {
    "stackloss": (_stackloss, 2.0),
    "model-selection": (lambda: lb.instances.model_selection(9, 0.01), 0.25),
    "sphere": (lambda: lb.instances.sphere(100, 25, rng=0), 0.1),
    "sphere-flat": (lambda: lb.instances.sphere(100, 25, flat=True, rng=0), 0.1),
    "soare": (lambda: lb.instances.soare(5, 0.1), 0.25),
    "standard-basis": (lambda: lb.instances.standard_basis([1, 0.9, 0.8, 0.7, 0.6]), 0.1),
    "late-feature": (lambda: lb.instances.late_feature(5), 0.5),
    "misspecified": (lambda: lb.instances.misspecified(), 0.1),
}


def load_example(name: str) -> Any:
    """The subject of this name."""
    if name not in EXAMPLES:
        raise ValueError(f"There is no example {name!r}. They are: {', '.join(EXAMPLES)}.")
    return EXAMPLES[name][0]()
