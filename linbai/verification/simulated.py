"""Claims about probabilities, judged by seeded trials and exact binomial bounds."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from designs import Interval
from linbai.inference.intervals import binomial_interval
from linbai.protocol import Algorithm
from linbai.simulation.trial import Trial
from theory.claims.claim import Claim
from theory.claims.evidence import Evidence, Verdict, all_of
from theory.instance import Instance

RISK_TO_HOLD = 0.01
RISK_TO_REFUTE = 1e-6  # far smaller: chance must never refute a theorem

Substitute = Callable[[Algorithm, Instance], Algorithm]


@dataclass(frozen=True)
class Frequency(Interval):
    """Bounds on a probability, around the share of trials observed."""

    observed: float

    @property
    def centre(self) -> float:
        return float(self.observed)


class Lab:
    """Runs a claim's trials. Asking again for the same ones, at another risk, reuses them."""

    def __init__(self, seed: int, effort: int, substitute: Substitute | None) -> None:
        self.seed, self.effort, self.risk, self.substitute = seed, effort, RISK_TO_HOLD, substitute
        self._done: dict[str, list[Any]] = {}

    def trials(
        self,
        name: str,
        count: int,
        instance: Instance,
        algorithm: Algorithm,
        *,
        horizon: int | None = None,
        measure: Callable[[Trial, int], Any] = Trial.run,
    ) -> list[Any]:
        """``measure(trial, number)`` for each of ``count`` trials, times the effort."""
        if name not in self._done:
            subject = self.substitute(algorithm, instance) if self.substitute else algorithm
            trial = Trial(instance, subject, self.seed + len(self._done), horizon)
            self._done[name] = [measure(trial, number) for number in range(count * self.effort)]
        return self._done[name]

    def chance(self, events: Iterable[bool]) -> Interval:
        """The exact bounds on an event's probability, each wrong with at most the current risk."""
        happened = list(events)
        low, high = binomial_interval(sum(happened), len(happened), 1 - 2 * self.risk)
        return Frequency(float(low), float(high), sum(happened) / len(happened))


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedClaim(Claim):
    """A claim whose ``parts(instance, lab)`` rest on trials.

    It holds at 99% confidence, and is violated only at a risk of one in a million.
    """

    share: float = 0.04  # of the examples asked for, since each takes many trials
    substitute: Substitute | None = None

    def with_algorithm(self, substitute: Substitute) -> "SimulatedClaim":
        """The claim about ``substitute(algorithm, instance)`` in place of the paper's algorithm."""
        return replace(self, substitute=substitute)

    def example_count(self, asked: int) -> int:
        return max(1, round(asked * self.share))

    def _evidence(self, example: Any, seed: int) -> Evidence:
        for effort in (1, 5):
            lab = Lab(seed, effort, self.substitute)
            evidence = all_of(part.judge() for part in self.parts(example, lab))
            if evidence.verdict in (Verdict.HOLDS, Verdict.VACUOUS):
                return evidence
            lab.risk = RISK_TO_REFUTE
            strict = all_of(part.judge() for part in self.parts(example, lab))
            if strict.verdict == Verdict.VIOLATED:
                return strict
        return replace(evidence, verdict=Verdict.INCONCLUSIVE)
