"""Names for algorithms and instances, which are text unless they ask to be mathematics."""

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    import xarray as xr


class Math(str):
    r"""A name with mathematics in it, for `Summary.to_latex` and the legends of plots.

    Use it as a key of `sweep` or `complexity`. What stands between dollar signs is LaTeX, and the
    rest is text. With no dollar sign, all of it is mathematics. Any other name is only text.

    Examples
    --------
    >>> Math(r"oracle $\rho^*$").parts
    ['oracle ', '\\rho^*', '']
    """

    def __new__(cls, name: str) -> Self:
        if not isinstance(name, str) or not name or name.count("$") % 2 or "$$" in name:
            raise ValueError(
                f"Math takes text with its mathematics between pairs of dollar signs, not {name!r}."
            )
        return super().__new__(cls, name)

    @property
    def parts(self) -> list[str]:
        """Text and mathematics by turns, beginning and ending with text."""
        return self.split("$") if "$" in self else ["", str(self), ""]


def coordinate(dimension: str, names: Iterable[Any]) -> "xr.DataArray":
    """A mapping's keys as text, or some numbers. An attribute lists the keys that are `Math`."""
    import xarray as xr

    given = list(names)
    labels = list(map(str, given)) if isinstance(names, Mapping) else given
    if not labels or len(set(labels)) < len(labels):
        raise ValueError(f"There must be at least one {dimension}, and no two the same: {labels}.")
    math = [name for name in given if isinstance(name, Math)]
    attrs = {"math": json.dumps(math)} if math else {}
    return xr.DataArray(labels, dims=dimension, name=dimension, attrs=attrs)


def names_of(coordinate: "xr.DataArray") -> list[Any]:
    """A coordinate's values, with each that was `Math` so again."""
    math = json.loads(coordinate.attrs.get("math", "[]"))
    return [Math(name) if name in math else name for name in coordinate.values.ravel().tolist()]
