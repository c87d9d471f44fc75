"""Run an experiment's sweep, and find out which engines solved its designs."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import xarray as xr

from designs import Design, numerics
from linbai.protocol import Batch, Context
from linbai.protocol.conduct import at_budget
from linbai.simulation.simulate import sweep
from linbai.simulation.trial import Trial, Truth


@dataclass(frozen=True)
class Runner:
    """`sweep`, with the caller's choices filled in."""

    solver: str
    options: dict[str, Any]

    def __call__(
        self, cases: Mapping[str, Truth], racers: Mapping[str, Any], **settings: Any
    ) -> xr.Dataset:
        """The results, with a coordinate ``engine`` over (instance, algorithm)."""
        results = sweep(cases, racers, solver=self.solver, **self.options | settings)
        seed = json.loads(results.attrs["settings"])["seed"]
        engines = [
            [self._engines(truth, racer, seed, settings) for racer in racers.values()]
            for truth in cases.values()
        ]
        return results.assign_coords(engine=(("instance", "algorithm"), engines))

    @numerics()
    def _engines(self, truth: Truth, racer: Any, seed: int, settings: dict[str, Any]) -> str:
        """Seen by repeating the first trial here, since the sweep may have run elsewhere."""
        used: list[Design] = []
        horizon = settings.get("horizon")
        for budget in settings.get("budgets", [None]):
            sized, limit = at_budget(racer, budget, horizon) if budget else (racer, horizon)
            trial = Trial(truth, sized, seed, limit, solver=self.solver)
            trial.run(0, open_context=partial(_ListingContext, used))
        return engines_of(used)


def engines_of(designs: Iterable[Design]) -> str:
    """Where the designs came from, as they themselves say."""
    return ", ".join(sorted({design.solver.partition(" (")[0] for design in designs})) or "none"


class _ListingContext(Context):
    """Lists each design that an algorithm pulls. All but OD-LinBAI's go through ``round``."""

    def __init__(self, used: list[Design], *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._used = used

    def g_design(self, *arguments: Any, **options: Any) -> Design:
        self._used.append(design := super().g_design(*arguments, **options))
        return design

    def round(self, design: Design, n: int) -> Batch:
        self._used.append(design)
        return super().round(design, n)
