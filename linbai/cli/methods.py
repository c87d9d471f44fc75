"""The flags that choose a method to run: an algorithm or, with --plan, a guaranteed plan."""

import ast
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

import linbai as lb
from linbai.cli import options as opt
from linbai.cli.common import parse_layout


@dataclass(frozen=True)
class Method:
    """How the runs are made: by a plan with looks and blocks, or by an algorithm in batches."""

    guaranteed: Annotated[
        bool,
        Option(
            "--plan", help="Run the allocation that 'linbai plan' guarantees for these options."
        ),
    ] = False
    power: opt.Power = None
    looks: opt.Looks = 1
    block_size: opt.BlockSize = None
    groups: opt.Groups = None
    group_costs: opt.GroupCosts = None
    batch_size: Annotated[
        int | None, Option(metavar="N", help="Make every batch exactly N runs, such as a plate.")
    ] = None
    batch_effects: Annotated[
        bool,
        Option("--batch-effects", help="Allow for a shift in the outcomes from batch to batch."),
    ] = False
    learn_noise: Annotated[
        bool | None,
        Option(
            "--learn-noise/--no-learn-noise",
            help="Keep TrackConfidence's confidence if the noise sd is wrong. The default is yes, "
            "unless --noise-sd is given.",
            show_default=False,
        ),
    ] = None

    def __post_init__(self) -> None:
        if not self.guaranteed and (self.looks != 1 or self.block_size is not None):
            raise ValueError(
                "--looks and --block-size need --plan. The other methods take --batch-size and "
                "--batch-effects."
            )
        if not self.guaranteed and self.power is not None:
            raise ValueError("--power needs --plan. TrackConfidence's power is its confidence.")
        if not self.guaranteed and (self.groups or self.group_costs):
            raise ValueError(
                "--groups and --group-costs need --plan. No other method counts groups."
            )
        if self.guaranteed and self.settings:
            raise ValueError(
                "--batch-size, --batch-effects and --learn-noise do not apply to --plan, which "
                "takes --looks and --block-size."
            )

    @property
    def settings(self) -> dict[str, Any]:
        """Those that were given for an algorithm."""
        given = {"batch_size": self.batch_size, "learn_noise": self.learn_noise}
        given["batch_effects"] = self.batch_effects or None
        return {name: value for name, value in given.items() if value is not None}

    def plan(self, subject: Any, confidence: float | None, seed: int | None, **goal: Any) -> Any:
        """The plan to run, without its optional estimates."""
        goal["confidence"] = 0.95 if confidence is None else confidence
        goal |= {"looks": self.looks, "power": self.power}
        goal |= parse_layout(self.block_size, self.groups, self.group_costs)
        return lb.plan(subject, rng=seed or 0, estimates=False, progress=True, **goal)


def parse_algorithm(text: str, **shared: Any) -> Any:
    """Build an algorithm from its name or call. Settings left out come from the other options."""
    from linbai.algorithms import catalogue

    name, _, arguments = text.partition("(")
    kind = catalogue.named(name.strip())
    try:
        call: Any = ast.parse(f"f({arguments or ')'}", mode="eval").body
        positional = [ast.literal_eval(argument) for argument in call.args]
        settings = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    except (SyntaxError, ValueError, AttributeError, TypeError, RecursionError, MemoryError):
        raise ValueError(f"The algorithm {text!r} cannot be read. {opt.ALGORITHM_HELP}") from None
    return catalogue.build(kind, positional, settings, **shared)
