"""The instances on which a referee would first try a conjecture."""

from collections.abc import Iterator
from typing import Any

from theory import instances
from theory.claims.generators import Space
from theory.instance import Instance


def classics(space: Space) -> dict[str, Instance]:
    """Those that lie in the space, smallest first, each under the Python that builds it."""
    least = max(2, space.min_dim, space.min_arms - 1)
    dims = {least, least + 1, *(min(space.max_dim, space.max_arms - spare) for spare in (0, 1))}
    found = {}
    for dim in sorted(dim for dim in dims if dim >= 2):
        for family, arguments, options in _members(dim, space):
            instance = getattr(instances, family)(*arguments, **options)
            if space.contains(instance):
                written = [*map(repr, arguments), *(f"{key}=True" for key in options)]
                found[f"lb.instances.{family}({', '.join(written)})"] = instance
    return found


def _members(dim: int, space: Space) -> Iterator[tuple[str, tuple[Any, ...], dict[str, bool]]]:
    for angle in (0.5, 0.1, 0.001):
        yield "soare", (dim, angle), {}
    for gap in (0.25, 0.01, 1e-5):
        yield "model_selection", (dim - 1, gap), {}
    yield "model_selection", (dim - 1, 0.01), {"spanning_arm": True}
    yield "late_feature", (dim,), {}
    # Equal gaps make H1 and H2 agree, and gaps that grow as √i part them most.
    yield "standard_basis", ([1] + [0] * (dim - 1),), {}
    yield "standard_basis", ([0] + [-round((i / dim) ** 0.5, 3) for i in range(2, dim + 1)],), {}
    yield "misspecified", (min(space.max_arms, max(space.min_arms, 2 * dim + 1)), dim), {}
