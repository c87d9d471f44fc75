"""What a design minimises. A new criterion is one file here, and its entry below."""

from designs.criteria.a_optimal import A
from designs.criteria.base import Criterion
from designs.criteria.d_optimal import D
from designs.criteria.e_optimal import E
from designs.criteria.g_optimal import G
from designs.criteria.i_optimal import I
from designs.criteria.xy_optimal import XY

CRITERIA: dict[str, type[Criterion]] = {kind.__name__: kind for kind in (D, A, I, E, G, XY)}


def criterion_named(name: object) -> type[Criterion]:
    """The criterion of this name, in either letter case."""
    if not isinstance(name, str) or name.upper() not in CRITERIA:
        raise ValueError(
            f"criterion must be one of {', '.join(map(repr, CRITERIA))}, not {name!r:.80}."
        )
    return CRITERIA[name.upper()]
