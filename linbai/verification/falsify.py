"""Search for a counterexample to a user's inequality."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from designs import as_count, numerics
from linbai.support.seeds import Rng, as_seed
from linbai.verification.extremal import space_of
from linbai.verification.results import Finding
from theory import Instance
from theory.claims.classics import classics
from theory.claims.climbing import CLEAR_EXCESS, Climb
from theory.claims.conjecture import Conjecture
from theory.claims.search import prune, search

# Unless the caller sets limits, the classic families go further than the random search can afford.
_CLASSIC_SIZES = {"max_dim": 10, "max_arms": 21}
_STEPS_PER_EXAMPLE = 10


@numerics()
def falsify(
    conjecture: Callable[[Instance], tuple[Any, Any] | None],
    *,
    examples: int = 200,
    exact: bool = False,
    rng: Rng = None,
    **restrictions: Any,
) -> Finding:
    """Look for a small instance on which ``smaller <= larger`` fails, steering towards tight cases.

    It first tries the classic hard families: Soare's instance, Proposition 2's, independent arms
    and a misspecified curve, as far as they meet the restrictions. They go up to 10 dimensions,
    unless ``max_dim`` or ``max_arms`` is given. Then it tries generated instances, and ends with
    the continuous search of `extremal`.

    Parameters
    ----------
    conjecture : callable
        Takes an `Instance` and returns (smaller, larger), or None where its hypotheses fail. Each
        side is a number, a Design, or an `Interval` from arithmetic on Designs. A violation needs
        the sides to be apart by more than a relative 1e-5, and by more than the brackets of the
        designs that it solved could explain. To see that, it may be called again on one instance.
        An exception gives the verdict "error", with the instance.
    examples : int
        How many instances to generate after the classic ones. The last search takes ten steps for
        each.
    exact : bool
        Prove each design in rational arithmetic, and allow no tolerance. A counterexample then
        comes with its ``proofs``.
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
    judged, space, seed = Conjecture(conjecture, exact), space_of(restrictions), as_seed(rng)
    count = as_count("examples", examples, most=1_000_000)
    sizes: dict[str, Any] = {
        name: max(size, getattr(space, name)) for name, size in _CLASSIC_SIZES.items()
    }
    first = classics(replace(space, **sizes | restrictions))
    record = search(judged.check, space.instances(), count, seed, first=first.values(), steer=True)
    origin = next((name for name, one in first.items() if one is record.counterexample), None)
    if record.counterexample is None:
        climb = Climb(judged, space, np.random.default_rng(seed), enough=1 + CLEAR_EXCESS)
        starts = [record.tightest] if record.tightest and climb.allows(record.tightest) else []
        climb.run(_STEPS_PER_EXAMPLE * count, starts, roam=True)
        if climb.instance is not None and climb.instance is not record.tightest:
            record.add(climb.instance, judged.check(climb.instance))
    prune(record, judged.check, space)
    found = Finding.of(record, seed, is_exact=exact)
    return replace(found, detail=f"{found.detail} (found from {origin})") if origin else found
