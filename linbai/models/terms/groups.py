"""Random effects of the groups that came with some runs."""

from dataclasses import dataclass

from designs import Floats, Ints
from linbai.models.runs import Runs
from linbai.models.terms.base import Term


@dataclass(frozen=True)
class Groups(Term):
    """Each group of one of the runs' ``random`` terms has an effect of its own."""

    name: str
    ratio: float = 1.0

    def loadings(self, runs: Runs, features: Floats) -> Ints:
        if self.name not in runs.random:
            raise ValueError(f"No term {self.name!r} came with these runs. Give it as random=.")
        return runs.random[self.name]

    def describe(self) -> str:
        return f"each {self.name} has a random effect"
