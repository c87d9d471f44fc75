"""Search for a counterexample to a user's inequality."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

from designs import as_count, numerics
from linbai.support.seeds import Rng, as_seed
from linbai.verification.results import Finding
from theory import Instance
from theory.claims.classics import classics
from theory.claims.evidence import Evidence, Inequality, Verdict
from theory.claims.generators import Space
from theory.claims.search import prune, search

# Unless the caller sets limits, the classic families go further than the random search can afford.
_CLASSIC_SIZES = {"max_dim": 10, "max_arms": 21}


@numerics()
def falsify(
    conjecture: Callable[[Instance], tuple[Any, Any] | None],
    *,
    examples: int = 200,
    rng: Rng = None,
    **restrictions: Any,
) -> Finding:
    """Look for a small instance on which ``smaller <= larger`` fails, steering towards tight cases.

    It first tries the classic hard families: Soare's instance, Proposition 2's, independent arms
    and a misspecified curve, as far as they meet the restrictions. They go up to 10 dimensions,
    unless ``max_dim`` or ``max_arms`` is given.

    Parameters
    ----------
    conjecture : callable
        Takes an `Instance` and returns (smaller, larger), or None where its hypotheses fail. Each
        side is a number, a Design, or a sum or multiple of Designs. The sides must be apart by more
        than their brackets and a relative 1e-5 to count as a violation. An exception gives the
        verdict "error", with the instance.
    examples : int
        How many instances to generate after the classic ones.
    rng : int or Generator, optional
        The seed.
    **restrictions
        ``min_dim`` (1), ``max_dim`` (4), ``min_arms`` (2), ``max_arms`` (7); ``targets``: "any",
        "subset" (Z ⊆ X) or "arms"; ``misspecified``: False (the default), True or None for both;
        ``small_gaps``: all within twice the noise sd; ``unit_noise`` (True); ``extreme`` (True):
        near ties and badly scaled columns. The best target is always unique.

    Returns
    -------
    Finding
        Its ``counterexample`` prints as the Python that rebuilds it.

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Proposition 2 and Section 4.

    Examples
    --------
    >>> import linbai as lb
    >>> falsify(lambda case: (lb.iota_xy(case), lb.iota_star(case)), rng=0).verdict
    'violated'
    """
    if not callable(conjecture):
        raise ValueError(f"conjecture must be a function of an instance, not {conjecture!r}.")
    known = [item.name for item in fields(Space)]
    if unknown := set(restrictions) - set(known):
        raise ValueError(
            f"There is no restriction {unknown.pop()!r}. They are: {', '.join(known)}."
        )
    defaults = {
        "misspecified": False,
        "unit_noise": True,
        "max_dim": max(4, restrictions.get("min_dim", 0)),
        "max_arms": max(7, restrictions.get("min_arms", 0)),
    }
    space, seed = Space(**defaults | restrictions), as_seed(rng)

    def check(instance: Instance) -> Evidence:
        try:
            sides = conjecture(instance)
            if sides is None:
                return Evidence(Verdict.NOT_APPLICABLE, None, "The conjecture returned None.")
            if not isinstance(sides, tuple | list) or len(sides) != 2:
                raise TypeError(f"the conjecture must return (smaller, larger), not {sides!r}")
            return Inequality(*sides).judge()
        except Exception as error:
            return Evidence(Verdict.ERROR, None, f"{type(error).__name__}: {error}")

    count = as_count("examples", examples, most=1_000_000)
    sizes: dict[str, Any] = {
        name: max(size, getattr(space, name)) for name, size in _CLASSIC_SIZES.items()
    }
    first = classics(replace(space, **sizes | restrictions))
    record = search(check, space.instances(), count, seed, first=first.values(), steer=True)
    origin = next((name for name, one in first.items() if one is record.counterexample), None)
    prune(record, check, space)
    found = Finding.of(record, seed)
    return replace(found, detail=f"{found.detail} (found from {origin})") if origin else found
