"""A formula's terms as plain data, which can be saved and used without evaluating anything."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from designs import Floats


class Term(NamedTuple):
    """One term, such as ``a:b``: the factors that it depends on, and the names of its columns."""

    name: str
    factors: list[str]
    columns: list[str]


class MarginalRows(NamedTuple):
    """The feature rows of one factor's marginal means, one for each of its ``levels``.

    Usually only the columns of terms with that factor differ between levels. Each level has its
    ``own`` values of those, or of all, and takes any others from the row ``shared``.
    """

    levels: list[Any]
    shared: list[float]
    own: list[list[float]]


@dataclass(frozen=True, eq=False)
class Terms:
    """What the columns of a problem's features mean.

    Attributes
    ----------
    factors : list of str
    terms : list of Term
        In the order of the columns.
    marginals : dict
        From a factor to its `MarginalRows`. One whose levels cannot be compared on average, as in
        a mixture, is left out.
    """

    factors: list[str]
    terms: list[Term]
    marginals: dict[str, MarginalRows]

    def marginal_rows(self, factor: str) -> Floats:
        """A row of features for each level, averaged equally over the other factors."""
        levels, shared, own = self.marginals[factor]
        if len(own[0]) == len(shared):
            return np.array(own, dtype=float)
        rows = np.tile(np.array(shared, dtype=float), (len(levels), 1))
        rows[:, [factor in term.factors for term in self.terms for _ in term.columns]] = own
        return rows

    def saved(self) -> dict[str, Any]:
        """As JSON values."""
        return {
            "factors": self.factors,
            "terms": [term._asdict() for term in self.terms],
            "marginals": {name: rows._asdict() for name, rows in self.marginals.items()},
        }

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Self:
        """Undo `saved`."""
        return cls(
            saved["factors"],
            [Term(**term) for term in saved["terms"]],
            {name: MarginalRows(**rows) for name, rows in saved["marginals"].items()},
        )
