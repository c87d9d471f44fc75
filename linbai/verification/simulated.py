"""Claims about probabilities, judged by seeded trials and exact binomial bounds."""

import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from designs import Interval
from linbai.inference.intervals import binomial_interval
from linbai.protocol import Algorithm
from linbai.protocol.driver import ProtocolError
from linbai.simulation.trial import Trial
from linbai.verification.steps.audits import Auditor, Substitute
from theory import Instance
from theory.claims.claim import Claim, DepartureError
from theory.claims.evidence import Evidence, Verdict, all_of

RISK_TO_HOLD = 0.01
RISK_TO_REFUTE = 1e-6  # far smaller: chance must never refute a theorem
_MORE_EFFORT, _MOST_EFFORT = 5, 5**5  # times the trials, when those so far cannot tell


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
        self.follows_steps = False
        self.auditors: list[Auditor] = []

    def audit(self, instance: Instance, follow: Callable[[Auditor], None]) -> None:
        """Follow some runs step by step, unless that is done already or is not wanted."""
        if self.follows_steps:
            # Its settings vary with the instance too, since every example has the same seed.
            seed = [self.seed, len(self.auditors), zlib.crc32(instance.arms.tobytes())]
            self.auditors.append(auditor := Auditor(instance, seed, self.substitute))
            follow(auditor)

    def trials(
        self,
        name: str,
        count: int,
        instance: Instance,
        algorithm: Algorithm,
        *,
        horizon: int | None = None,
        solver: str = "auto",
        measure: Callable[[Trial, int], Any] = Trial.run,
    ) -> list[Any]:
        """``measure(trial, number)`` for each of ``count`` trials, times the effort."""
        if name not in self._done:
            subject = self.substitute(algorithm, instance) if self.substitute else algorithm
            trial = Trial(instance, subject, self.seed + len(self._done), horizon, solver=solver)
            self._done[name] = [measure(trial, number) for number in range(count * self.effort)]
        return self._done[name]

    def chance(self, events: Iterable[bool], *, among: int = 1) -> Interval:
        """Exact bounds on an event's probability. The current risk is shared ``among`` so many."""
        happened = list(events)
        low, high = binomial_interval(sum(happened), len(happened), 1 - 2 * self.risk / among)
        return Frequency(float(low), float(high), sum(happened) / len(happened))


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedClaim(Claim):
    """A claim whose ``parts(instance, lab)`` rest on trials.

    It holds at 99% confidence, and is violated only at a risk of one in a million, or else for
    certain, by a run that departs from the algorithm's rule or from a step of the proof.
    """

    share: float = 0.04  # of the examples asked for, since each takes many trials
    substitute: Substitute | None = None
    steps: bool = True

    def with_algorithm(self, substitute: Substitute, *, steps: bool = True) -> "SimulatedClaim":
        """The claim about another algorithm, in place of the paper's.

        Parameters
        ----------
        substitute : callable
            Takes the paper's algorithm, with its settings, and the instance, and returns yours.
        steps : bool
            Hold it to the paper's rule, round by round. For a method with a rule of its own, give
            False, which checks the conclusion alone.
        """
        return replace(self, substitute=substitute, steps=steps)

    def _evidence(self, example: Any, seed: int) -> Evidence:
        lab = Lab(seed, 1, self.substitute)
        lab.follows_steps = self.steps
        evidence = self._weigh(example, lab)
        effort = 1
        # Any doubt earns one more look. A ratio above 1 earns as many as it takes.
        while evidence.verdict == Verdict.INCONCLUSIVE and (
            effort == 1 or (effort < _MOST_EFFORT and (evidence.ratio or 0) > 1)
        ):
            effort *= _MORE_EFFORT
            evidence = self._weigh(example, Lab(seed, effort, self.substitute))
        if not lab.auditors:
            return evidence
        batches = sum(run.batches for auditor in lab.auditors for run in auditor.runs)
        followed = f"{batches:,} batches followed step by step"
        if evidence.verdict == Verdict.VACUOUS and batches:  # the steps are all that it says here
            return Evidence(Verdict.HOLDS, None, followed)
        return replace(evidence, detail=f"{evidence.detail}; {followed}")

    def _weigh(self, example: Any, lab: Lab) -> Evidence:
        try:
            evidence = all_of(self.parts(example, lab))
        except ProtocolError as error:
            raise DepartureError(str(error)) from error
        if evidence.verdict in (Verdict.HOLDS, Verdict.VACUOUS):
            return evidence
        lab.risk, lab.follows_steps = RISK_TO_REFUTE, False
        strict = all_of(self.parts(example, lab))
        if strict.verdict == Verdict.VIOLATED:
            return strict
        return replace(evidence, verdict=Verdict.INCONCLUSIVE)
