"""What a term of the covariance must say."""

import math
from abc import ABC, abstractmethod

import numpy as np

from designs import Floats, Ints
from linbai.models.runs import Runs


class Term(ABC):
    """Effects that some runs share. They are normal, independent, and drawn afresh in each batch.

    With loadings Z, it adds ``ratio``²·ZZᵀ to the covariance, in units of the noise. A term is a
    frozen dataclass that gives `loadings` and `describe`.

    Attributes
    ----------
    ratio : float
        The sd of one effect over `Problem.noise_unit`. If it is infinite the effects are free, so
        they are fitted and set aside.
    """

    ratio: float = math.inf

    def __post_init__(self) -> None:
        if "ratio" in vars(self):  # a journal has an infinite one as text
            vars(self)["ratio"] = float(self.ratio)
        if not self.ratio >= 0:
            raise ValueError(f"A term's ratio must be 0 or more, not {self.ratio!r}.")

    @abstractmethod
    def loadings(self, runs: Runs, features: Floats) -> Ints | Floats:
        """How the effects reach the entries of ``runs``, whose arms have these ``features``.

        Either the number of each entry's one effect, with −1 for none, or a matrix with a row for
        each entry and a column for each effect. It must not depend on any outcome.
        """

    @abstractmethod
    def describe(self) -> str:
        """A phrase for a guarantee's assumptions, to follow the noise's."""


def indicators(labels: Ints) -> Floats:
    """A column for each label from 0 up that occurs."""
    return (labels[:, None] == np.unique(labels[labels >= 0])).astype(float)
