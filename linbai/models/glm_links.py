"""statsmodels' links, with rates kept off their limits as R keeps them.

Its own let a fitted rate fall below machine epsilon, and then floor it in the weights alone, so
that a step from the maximum can leave it.
"""

from typing import Any

import numpy as np
from scipy.special import expit
from statsmodels.genmod.families import links

_EPSILON = np.finfo(float).eps


class Log(links.Log):
    """For counts."""

    def inverse(self, z: Any) -> Any:
        return np.maximum(super().inverse(z), _EPSILON)


class Logit(links.Logit):
    """For yes/no outcomes."""

    def inverse(self, z: Any) -> Any:
        return np.clip(expit(z), _EPSILON, 1 - _EPSILON)
