"""Random effects of the groups that came with some runs."""

from dataclasses import dataclass

from designs import Floats, Ints
from linbai.models.runs import Runs
from linbai.models.terms.base import Term, indicators


@dataclass(frozen=True)
class Groups(Term):
    """Each group of one of the runs' ``random`` terms has an effect of its own."""

    name: str
    ratio: float = 1.0

    def loadings(self, runs: Runs, features: Floats) -> Ints | Floats:
        if self.name not in runs.random:
            raise ValueError(f"No term {self.name!r} came with these runs. Give it as random=.")
        if self.name in runs.slopes:
            return indicators(runs.random[self.name]) * runs.slopes[self.name][:, None]
        return runs.random[self.name]

    def describe(self) -> str:
        return f"each {self.name} has a random effect"
