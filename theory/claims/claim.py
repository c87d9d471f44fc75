"""A statement that can be checked on one example."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from hypothesis.strategies import SearchStrategy

from designs import CertificationError, Interval, watched_by
from theory.bounds.hypotheses import NotApplicableError, require_papers_noise
from theory.claims.evidence import Evidence, Inequality, Verdict, all_of
from theory.claims.solved import Solved
from theory.complexities import TieError
from theory.instance import Instance

Check = TypeVar("Check", bound=Callable[..., Iterable[Inequality]])

DEPARTURE = "The code departs from the mathematics:"


class DepartureError(Exception):
    """The code under a claim does not compute what the claim is about."""


@dataclass(frozen=True, eq=False, repr=False)
class Claim:
    """One statement from the papers.

    Attributes
    ----------
    id, source, statement, hypotheses : str
    expected : Verdict
        "violated" for a statement that is false as printed.
    takes_instance : bool
        False for a statement about numbers, whose examples are dicts of them.
    known : tuple
        Examples tried before any generated one, such as a known counterexample.
    is_rational : bool
        Whether an exact check can settle it, since its sides are rational in the library's results.
    """

    id: str
    source: str
    statement: str
    hypotheses: str
    parts: Callable[..., Iterable[Inequality]]
    examples: SearchStrategy
    expected: Verdict = Verdict.HOLDS
    takes_instance: bool = True
    known: tuple[Any, ...] = ()
    is_rational: bool = False
    share: float = 1.0  # of the examples asked for, where each is dear

    def check(self, example: Any, seed: int = 0, *, exact: bool = False) -> Evidence:
        """The verdict on one instance, or on one dict of numbers; if possible, an ``exact`` one."""
        try:
            if isinstance(example, Instance):
                require_papers_noise(example)
            if exact and self.is_rational:
                return self._exact_evidence(example)
            return self._evidence(example, seed)
        except Exception as error:
            return failure(error)

    def strengthened(self, factor: float) -> "Claim":
        """The claim with its smaller side multiplied by ``factor``, to test a better constant."""

        def parts(*arguments: Any) -> Iterable[Inequality]:
            return [
                replace(part, smaller=Interval.of(part.smaller) * factor)
                for part in self.parts(*arguments)
            ]

        return replace(
            self, parts=parts, statement=f"{self.statement} (Strengthened by {factor:g}.)"
        )

    def example_count(self, asked: int) -> int:
        """How many examples to generate when the caller asks for this many."""
        return max(1, round(asked * self.share))

    def _evidence(self, example: Any, seed: int) -> Evidence:
        return all_of(self.parts(example))

    def _exact_evidence(self, example: Any) -> Evidence:
        """On a copy, since results that are remembered for an instance would go unproved."""
        with watched_by(solved := Solved(exact=True)):
            evidence = all_of(self.parts(copy.copy(example)), exact=True)
        return replace(evidence, proofs=tuple(solved.proofs))

    def __repr__(self) -> str:
        return f"<Claim {self.id} ({self.source}): {self.statement}>"


class Catalogue(list[Claim]):
    """Claims, in the order in which they were stated."""

    def stating(
        self,
        source: str,
        statement: str,
        hypotheses: str = "None.",
        *,
        kind: type[Claim] = Claim,
        refuted_by: Any = None,
        **fields: Any,
    ) -> Callable[[Check], Check]:
        """A decorator that adds the claim which a function checks, under that function's name.

        A statement that is false as printed gives an example that it is ``refuted_by``.
        """
        if refuted_by is not None:
            fields |= {"expected": Verdict.VIOLATED, "known": (refuted_by,)}

        def add(parts: Check) -> Check:
            self.append(kind(parts.__name__, source, statement, hypotheses, parts, **fields))
            return parts

        return add


def failure(error: Exception) -> Evidence:
    """What it shows that a check raised this."""
    if isinstance(error, NotApplicableError | TieError):
        return Evidence(Verdict.NOT_APPLICABLE, None, str(error))
    if isinstance(error, DepartureError):
        return Evidence(Verdict.VIOLATED, None, f"{DEPARTURE} {error}")
    if isinstance(error, CertificationError):
        return Evidence(Verdict.INCONCLUSIVE, None, str(error))
    return Evidence(Verdict.ERROR, None, f"{type(error).__name__}: {error}")


def confirm(condition: bool, fault: str) -> None:
    """Make the claim violated unless the code does what it should. This has no ratio."""
    if not condition:
        raise DepartureError(fault)


def require(condition: bool, hypothesis: str) -> None:
    """Make the claim not applicable unless its hypothesis is met."""
    if not condition:
        raise NotApplicableError(f"It needs {hypothesis}.")
