"""The claims, described and not checked."""

from collections.abc import Sequence
from typing import Any

from linbai.support.text import paragraph
from linbai.verification.simulated import SimulatedClaim
from theory.claims.claim import Claim
from theory.claims.evidence import Verdict


def in_brief(claims: Sequence[Claim]) -> str:
    """Their ids, by kind."""
    kinds: dict[str, list[str]] = {}
    for claim in claims:
        kinds.setdefault(_kind(claim), []).append(claim.id)
    lists = (f"{kind}:\n{paragraph(', '.join(ids), '  ')}" for kind, ids in kinds.items())
    step = "Next: --list --claim lemma1 states one claim, and --list --details states them all."
    return "\n\n".join([*lists, step])


def in_full(claims: Sequence[Claim]) -> str:
    """Each one's statement and hypotheses."""
    return "\n\n".join(
        f"{claim.id} ({claim.source}; {claim.expected})\n"
        + paragraph(f"{claim.statement} Hypotheses: {claim.hypotheses}", "  ")
        for claim in claims
    )


def as_dict(claims: Sequence[Claim]) -> dict[str, Any]:
    """The same, as plain values."""
    keys = ("source", "statement", "hypotheses", "expected")
    return {claim.id: {key: getattr(claim, key) for key in keys} for claim in claims}


def _kind(claim: Claim) -> str:
    if claim.expected == Verdict.VIOLATED:
        return "False as printed"
    return "Checked by simulation" if isinstance(claim, SimulatedClaim) else "Checked exactly"
