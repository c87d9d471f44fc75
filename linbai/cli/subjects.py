"""What a command works on: a table with a formula, an example, or an instance from a file."""

import functools
import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import linbai as lb


def _stackloss() -> Any:
    from statsmodels.datasets import stackloss

    return lb.from_table(
        stackloss.load_pandas().data, "STACKLOSS ~ AIRFLOW + WATERTEMP + ACIDCONC", goal="min"
    )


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


def load(
    table: Annotated[
        Path | None,
        Argument(
            metavar="[TABLE]",
            help="A CSV, text or .xlsx file of settings, with or without outcomes.",
        ),
    ] = None,
    formula: Annotated[
        str | None, Option(help='The model, such as "yield ~ variety + C(nitrogen)".')
    ] = None,
    maximize: Annotated[bool, Option("--maximize", help="Larger outcomes are better.")] = False,
    minimize: Annotated[bool, Option("--minimize", help="Smaller outcomes are better.")] = False,
    noise_sd: Annotated[
        float | None, Option(help="One run's standard deviation, if known.")
    ] = None,
    block: Annotated[
        list[str] | None,
        Option(help="A nuisance column of the pilot, such as the replicate. May be repeated."),
    ] = None,
    out_of: Annotated[
        str | None, Option(help="The column of denominators, when the outcome counts successes.")
    ] = None,
    candidates: Annotated[
        str | None, Option(help="A second table of the settings that can be run, or 'factorial'.")
    ] = None,
    targets: Annotated[
        str | None, Option(help="A table of the settings to choose among, or 'factorial'.")
    ] = None,
    example: Annotated[
        str | None, Option(help=f"In place of a table: {', '.join(EXAMPLES)}.")
    ] = None,
    instance: Annotated[
        Path | None,
        Option(
            help="In place of a table: a JSON object with the arguments of lb.Instance, "
            "Instance.from_means or Problem."
        ),
    ] = None,
) -> tuple[Any, float | None]:
    """The study, instance or problem that the options name, or None; and an example's usual eps."""
    if sum(source is not None for source in (table, example, instance)) > 1:
        raise ValueError("Give only one of TABLE, --example and --instance.")
    options: dict[str, Any] = {
        "noise_sd": noise_sd,
        "block": block,
        "out_of": out_of,
        "candidates": candidates,
        "targets": targets,
    }
    if table is not None:
        if formula is None:
            raise ValueError(
                'A table needs --formula, such as --formula "yield ~ variety + C(nitrogen)".'
            )
        if maximize == minimize:
            raise ValueError("Give the goal: exactly one of --maximize and --minimize.")
        return lb.from_table(table, formula, goal="max" if maximize else "min", **options), None
    for name, value in (
        options | {"formula": formula, "maximize": maximize or None, "minimize": minimize or None}
    ).items():
        if value is not None:
            raise ValueError(f"--{name.replace('_', '-')} applies only to a TABLE.")
    if example is not None:
        name = {"section7": "model-selection", "appendix-f": "sphere"}.get(
            example, example.replace("_", "-")
        )
        if name not in EXAMPLES:
            raise ValueError(f"There is no example {example!r}. They are: {', '.join(EXAMPLES)}.")
        return EXAMPLES[name][0](), EXAMPLES[name][1]
    return (None if instance is None else _from_json(instance)), None


def takes_subject(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `load`, and pass it the result as ``subject``.

    A command whose ``subject`` has a default may be run without one, and one that has
    ``usual_eps`` gets the example's.
    """
    own, shared = inspect.signature(command).parameters, inspect.signature(load).parameters
    listed: list[inspect.Parameter] = []
    for name, parameter in own.items():
        listed += (
            shared.values() if name == "subject" else [] if name == "usual_eps" else [parameter]
        )

    @functools.wraps(command)
    def run(**options: Any) -> None:
        subject, usual_eps = load(**{name: options.pop(name) for name in shared})
        if subject is None and own["subject"].default is not None:
            raise ValueError(
                "Give a TABLE with --formula and --maximize or --minimize, or try --example "
                "stackloss."
            )
        command(
            subject=subject, **options, **({"usual_eps": usual_eps} if "usual_eps" in own else {})
        )

    parameters = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in listed]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _from_json(path: Path) -> Any:
    try:
        arguments = json.loads(path.read_bytes())
        make: Any = (
            lb.Instance
            if "theta" in arguments
            else lb.Instance.from_means
            if "means" in arguments
            else lb.Problem
        )
        return make(**arguments)
    except (TypeError, json.JSONDecodeError) as error:
        raise ValueError(
            f"{path} must be a JSON object such as "
            f'{{"arms": [[1, 0], [0, 1]], "theta": [1, 0]}}: {error}'
        ) from None
