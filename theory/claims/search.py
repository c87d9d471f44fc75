"""Try a check on many examples, and shrink the first that fails."""

import math
import random
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import hypothesis
from hypothesis import HealthCheck, Phase, configuration
from hypothesis.errors import Flaky, NoSuchExample, Unsatisfiable

from theory.claims.evidence import Evidence, Verdict
from theory.claims.generators import Space
from theory.instance import Instance

_SHRINK_CHECKS = 150
_MOST_IN_DOUBT = 0.05  # of the examples that bear on a claim, for it still to hold
DECISIVE = (Verdict.VIOLATED, Verdict.ERROR)


@dataclass
class SearchRecord:
    """What the examples showed. Those met while shrinking are not counted."""

    counts: Counter[Verdict] = field(default_factory=Counter)
    tightest_ratio: float | None = None
    tightest: Any = None
    counterexample: Any = None
    telling: dict[Verdict, Evidence] = field(default_factory=dict)  # the tightest of each verdict

    @property
    def verdict(self) -> Verdict:
        """One violation or error decides. Otherwise it holds if hardly any example is in doubt."""
        counts, doubts = self.counts, self.counts[Verdict.INCONCLUSIVE]
        first = next((verdict for verdict in Verdict if counts[verdict]), Verdict.NOT_APPLICABLE)
        bearing = doubts + counts[Verdict.HOLDS] + counts[Verdict.EQUAL]
        is_in_doubt = first not in DECISIVE and doubts > _MOST_IN_DOUBT * bearing
        return Verdict.INCONCLUSIVE if is_in_doubt else first

    def add(self, example: Any, evidence: Evidence) -> None:
        """Count one example."""
        self.counts[evidence.verdict] += 1
        self.telling.setdefault(evidence.verdict, evidence)
        if evidence.verdict in DECISIVE:
            self.counterexample = example
        if evidence.ratio is not None and (
            self.tightest_ratio is None or evidence.ratio > self.tightest_ratio
        ):
            self.tightest_ratio, self.tightest = evidence.ratio, example
            self.telling[evidence.verdict] = evidence


def search(
    check: Callable[[Any], Evidence],
    strategy: hypothesis.strategies.SearchStrategy | None,
    count: int,
    seed: int,
    *,
    first: Iterable[Any] = (),
    steer: bool = False,
    shrink: bool = True,
) -> SearchRecord:
    """Check ``first`` and then ``count`` generated examples, stopping at a violation or error.

    With ``steer``, Hypothesis climbs towards examples with a high ratio.
    """
    record, seen = SearchRecord(), dict[str, Evidence]()
    for example in first:
        record.add(example, check(example))
        if record.verdict in DECISIVE:
            return record
    if strategy is None:
        return record
    allowance = math.inf

    def fails(example: Any) -> bool:
        nonlocal allowance
        key, found = repr(example), record.verdict in DECISIVE
        if key not in seen:
            if len(seen) >= allowance:
                return False
            seen[key] = check(example)
            if not found:
                record.add(example, seen[key])
        evidence = seen[key]
        if steer and not found and evidence.ratio is not None and math.isfinite(evidence.ratio):
            hypothesis.target(evidence.ratio)
        if evidence.verdict != record.verdict or evidence.verdict not in DECISIVE:
            return False
        allowance = min(allowance, len(seen) + (_SHRINK_CHECKS if shrink else 0))
        # Hypothesis ends by replaying its smallest example, so that is the one kept.
        record.counterexample, record.telling[evidence.verdict] = example, evidence
        return True

    phases = {Phase.generate: True, Phase.target: steer, Phase.shrink: shrink}
    settings = hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[phase for phase, is_wanted in phases.items() if is_wanted],
        suppress_health_check=list(HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    with _no_files_left(), suppress(NoSuchExample, Unsatisfiable, Flaky):
        hypothesis.find(strategy, fails, settings=settings, random=random.Random(seed))
    return record


def prune(record: SearchRecord, check: Callable[[Any], Evidence], space: Space) -> None:
    """Drop columns, arms and targets from a generated counterexample while it still fails.

    Hypothesis simplifies the numbers well, but seldom the shape, on which later draws depend.
    """
    while isinstance(record.counterexample, Instance):
        for candidate in space.smaller(record.counterexample):
            if (evidence := check(candidate)).verdict == record.verdict:
                record.counterexample, record.telling[record.verdict] = candidate, evidence
                break
        else:
            return


@contextmanager
def _no_files_left() -> Iterator[None]:
    """Hypothesis caches in the working folder, even without a database."""
    usual: Any = configuration.storage_directory(intent_to_write=False)
    with tempfile.TemporaryDirectory() as folder:
        configuration.set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            configuration.set_hypothesis_home_dir(getattr(usual, "path", usual))
