"""Check the papers' claims."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Any

import pandas as pd

from designs import as_count, numerics
from linbai.support import text
from linbai.support.progress import tracked
from linbai.support.seeds import Rng, as_seed
from linbai.tables.study import Study
from linbai.verification.simulated import SimulatedClaim
from linbai.verification.theorems import SIMULATED
from theory.claims.catalogue import DETERMINISTIC, FALSE_AS_PRINTED
from theory.claims.claim import Claim
from theory.claims.evidence import Verdict
from theory.claims.generators import Space
from theory.claims.search import Tally, prune, search
from theory.instance import Instance, require_instance

CLAIMS = MappingProxyType(
    {claim.id: claim for claim in (*DETERMINISTIC, *SIMULATED, *FALSE_AS_PRINTED)}
)

NOT_A_PROOF = "'holds' means that no counterexample turned up; it is not a proof."


@dataclass(frozen=True, eq=False, repr=False)
class Finding(text.Readable):
    """What a search showed about one statement.

    Attributes
    ----------
    verdict : str
        "holds", "violated", "inconclusive", "vacuous", "not applicable" or "error".
    counts : dict
        How many examples had each verdict.
    tightest_ratio : float or None
        The largest ratio of the smaller side to the larger; near 1, a constant has no room.
    tightest : Instance, dict or None
        The example with that ratio.
    counterexample : Instance, dict or None
        The smallest example found that violates the statement, or that raised the error.
    detail : str
        The two sides there, the error, or why nothing applied.
    seed : int
    """

    verdict: Verdict
    counts: dict[str, int]
    tightest_ratio: float | None
    tightest: Any
    counterexample: Any
    detail: str
    seed: int

    @classmethod
    def of(cls, tally: Tally, seed: int) -> "Finding":
        """From a finished search."""
        counts = {
            verdict.value: tally.counts[verdict] for verdict in Verdict if tally.counts[verdict]
        }
        detail = tally.details.get(tally.verdict, "No example could be generated.")
        return cls(
            tally.verdict,
            counts,
            tally.tightest_ratio,
            tally.tightest,
            tally.counterexample,
            detail,
            seed,
        )

    @property
    def applicable(self) -> int:
        """How many examples met the hypotheses."""
        return sum(self.counts.values()) - self.counts.get(Verdict.NOT_APPLICABLE, 0)

    def __str__(self) -> str:
        if self.counterexample is not None:
            return f"{self.verdict}: {self.detail}\n{self.counterexample!r}"
        if self.verdict != Verdict.HOLDS:
            return f"{self.verdict}: {self.detail}"
        ratio = (
            ""
            if self.tightest_ratio is None
            else f" The tightest ratio was {self.tightest_ratio:.4g}."
        )
        tried = sum(self.counts.values())
        return f"holds on {self.counts['holds']} of {tried} examples.{ratio} {NOT_A_PROOF}"


@dataclass(frozen=True, eq=False, repr=False)
class Verification(text.Readable):
    """What `verify` returns.

    Attributes
    ----------
    findings : dict
        From each claim's id to its `Finding`.
    expected : dict
        From each id to "holds", or "violated" for a statement that is false as printed.
    seed : int
    """

    findings: dict[str, Finding]
    expected: dict[str, Verdict]
    sources: dict[str, str]
    seed: int

    @property
    def verdicts(self) -> dict[str, Verdict]:
        """From each claim's id to its verdict."""
        return {name: finding.verdict for name, finding in self.findings.items()}

    @property
    def ok(self) -> bool:
        """False only if a claim that should hold is violated."""
        return not any(
            verdict == Verdict.VIOLATED != self.expected[name]
            for name, verdict in self.verdicts.items()
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON. A counterexample is the Python that rebuilds it."""
        findings = {
            name: {
                key: getattr(found, key)
                for key in ("verdict", "applicable", "counts", "tightest_ratio", "detail")
            }
            | {
                "counterexample": None
                if found.counterexample is None
                else repr(found.counterexample)
            }
            for name, found in self.findings.items()
        }
        return text.jsonable(
            {
                "verdicts": self.verdicts,
                "ok": self.ok,
                "expected": self.expected,
                "findings": findings,
                "seed": self.seed,
            }
        )

    def table(self) -> pd.DataFrame:
        """A row per claim."""
        return pd.DataFrame(
            {
                "claim": name,
                "verdict": found.verdict
                + " (known)" * (found.verdict == self.expected[name] == Verdict.VIOLATED),
                "met hypotheses": f"{found.applicable} of {sum(found.counts.values())}",
                "tightest ratio": float("nan")
                if found.tightest_ratio is None
                else found.tightest_ratio,
                "of those": ", ".join(
                    f"{count} {kind}"
                    for kind, count in found.counts.items()
                    if kind not in (found.verdict, Verdict.NOT_APPLICABLE)
                ),
            }
            for name, found in self.findings.items()
        )

    def __str__(self) -> str:
        notes = (
            f"{NOT_A_PROOF} The tightest ratio is the smaller side over the larger: near 1, the "
            "constant has no room. For simulated claims it uses the observed frequency. "
            f"'(known)' marks a statement that is false as printed. Seed {self.seed}."
        )
        failures = [
            f"{name} ({self.sources[name]}) {found}"
            for name, found in self.findings.items()
            if found.verdict != Verdict.HOLDS
        ]
        return "\n\n".join([text.table(self.table()), text.paragraph(notes), *failures])


@numerics()
def verify(
    claims: str | Claim | Iterable[str | Claim] | None = None,
    *,
    instance: Instance | Study | None = None,
    examples: int = 100,
    rng: Rng = None,
    progress: bool = False,
) -> Verification:
    """Check claims on generated instances, or on your own.

    Parameters
    ----------
    claims : id, Claim or a list of them, optional
        By default all of `CLAIMS`.
    instance : Instance or Study, optional
        Check on this alone. Claims about numbers, such as "prop2", still generate their own.
    examples : int
        For each claim. A simulated claim takes a few percent as many, with many trials on each.
    progress : bool
        Show a bar on standard error.

    Examples
    --------
    >>> verify(["h2_le_h1", "eq21_as_printed"], examples=10, rng=0).verdicts
    {'h2_le_h1': 'holds', 'eq21_as_printed': 'violated'}
    """
    wanted = CLAIMS if claims is None else [claims] if isinstance(claims, str | Claim) else claims
    chosen = [_claim(claim) for claim in wanted]
    if not chosen:
        raise ValueError("claims is empty. Leave it out to check them all.")
    if instance is not None:
        instance = (
            instance.require_instance()
            if isinstance(instance, Study)
            else require_instance(instance)
        )
    examples, seed = as_count("examples", examples, most=1_000_000), as_seed(rng)

    findings = {}
    for claim in tracked(chosen, "Checking claims", len(chosen), progress):
        own = instance is not None and claim.takes_instance
        tally = search(
            partial(claim.check, seed=seed),
            None if own else claim.examples,
            claim.example_count(examples),
            seed,
            first=[instance] if own else claim.known,
            shrink=not isinstance(claim, SimulatedClaim),
        )
        if (
            not own
            and not isinstance(claim, SimulatedClaim)
            and tally.counterexample not in claim.known
        ):
            prune(tally, claim.check, Space())
        findings[claim.id] = Finding.of(tally, seed)
    return Verification(
        findings,
        {claim.id: claim.expected for claim in chosen},
        {claim.id: claim.source for claim in chosen},
        seed,
    )


def _claim(claim: str | Claim) -> Claim:
    if isinstance(claim, Claim):
        return claim
    if claim not in CLAIMS:
        raise ValueError(f"There is no claim {claim!r}. The claims are: {', '.join(CLAIMS)}.")
    return CLAIMS[claim]
