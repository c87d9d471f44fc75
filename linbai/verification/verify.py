"""Check the papers' claims."""

import copy
from collections.abc import Iterable
from functools import partial
from types import MappingProxyType

from designs import as_count, numerics
from linbai.protocol import memo
from linbai.studies.study import Study
from linbai.support.progress import tracked
from linbai.support.seeds import Rng, as_seed
from linbai.verification.results import Finding, Verification
from linbai.verification.simulated import SimulatedClaim
from linbai.verification.theorems import SIMULATED
from theory import Instance, require_instance
from theory.claims.checks import EXACT
from theory.claims.claim import Claim
from theory.claims.equivalence import EQUIVALENCES
from theory.claims.evidence import Verdict
from theory.claims.generators import Space, forget_instances
from theory.claims.quantities import QUANTITIES
from theory.claims.search import prune, search

_STATED = sorted(
    [*EXACT, *EQUIVALENCES, *QUANTITIES, *SIMULATED], key=lambda one: one.expected != Verdict.HOLDS
)
CLAIMS = MappingProxyType({claim.id: claim for claim in _STATED})


@numerics()
def verify(
    claims: str | Claim | Iterable[str | Claim] | None = None,
    *,
    instance: Instance | Study | None = None,
    examples: int = 100,
    exact: bool = False,
    rng: Rng = None,
    progress: bool = False,
) -> Verification:
    """Check claims on generated instances, or on your own.

    A claim about an algorithm is also checked step by step: runs are followed, and each round's
    dimension, size, confidence width and survivors are worked out afresh and compared.

    Parameters
    ----------
    claims : id, Claim or a list of them, optional
        By default all of `CLAIMS`.
    instance : Instance or Study, optional
        Check on this alone. Claims about numbers, such as "prop2", still generate their own.
    examples : int
        For each claim. A dear one takes fewer: a simulated claim, a few percent as many.
    exact : bool
        Prove each design in rational arithmetic, and allow no tolerance, for the claims that are
        rational: Propositions 1 to 3, H2,lin ≤ H1,lin and a few more. The result names the rest.
    rng : int or Generator, optional
        The seed.
    progress : bool
        Show a bar on standard error.

    Returns
    -------
    Verification
        Its ``ok`` is false if a claim that should hold is violated, or if a check crashed.

    See Also
    --------
    falsify : The same search, for a conjecture of your own.

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022.

    V. Tan, "Minimax Optimal Fixed-Budget Best Arm Identification in Linear Bandits", a lecture on
    joint work with J. Yang.

    Examples
    --------
    >>> verify(["h2_le_h1", "eq21_as_printed"], examples=10, rng=0).verdicts
    {'h2_le_h1': 'holds', 'eq21_as_printed': 'violated'}
    """
    chosen = named_claims(claims)
    if isinstance(instance, Study):
        instance = instance.require_instance()
    elif instance is not None:
        require_instance(instance)
    examples, seed = as_count("examples", examples, most=1_000_000), as_seed(rng)

    # What was remembered from before a function was patched would hide the patch. Results are
    # remembered by the instance's identity, so copies start afresh.
    memo.clear()
    forget_instances()
    instance, findings, unrefuted = copy.copy(instance), {}, []
    for claim in tracked(chosen, "Checking claims", len(chosen), progress):
        own = instance is not None and claim.takes_instance
        first = [instance] if own else [copy.copy(example) for example in claim.known]
        record = search(
            partial(claim.check, seed=seed, exact=exact),
            None if own else claim.examples,
            claim.example_count(examples),
            seed,
            first=first,
            shrink=not isinstance(claim, SimulatedClaim),
        )
        if not isinstance(claim, SimulatedClaim) and record.counterexample not in first:
            prune(record, partial(claim.check, exact=exact), Space())
        if not own and claim.expected == Verdict.VIOLATED and record.counterexample is None:
            unrefuted.append(claim.id)
        findings[claim.id] = Finding.of(record, seed, is_exact=exact and claim.is_rational)
    return Verification(
        findings,
        {claim.id: claim.expected for claim in chosen},
        {claim.id: claim.source for claim in chosen},
        seed,
        tuple(unrefuted),
        tuple(claim.id for claim in chosen if exact and not claim.is_rational),
    )


def named_claims(claims: str | Claim | Iterable[str | Claim] | None) -> list[Claim]:
    """The claims that `verify`'s first argument stands for."""
    wanted = CLAIMS if claims is None else [claims] if isinstance(claims, str | Claim) else claims
    if not (chosen := [_claim(claim) for claim in wanted]):
        raise ValueError("claims is empty. Leave it out to check them all.")
    return chosen


def _claim(claim: str | Claim) -> Claim:
    if isinstance(claim, Claim):
        return claim
    if claim not in CLAIMS:
        raise ValueError(f"There is no claim {claim!r}. The claims are: {', '.join(CLAIMS)}.")
    return CLAIMS[claim]
