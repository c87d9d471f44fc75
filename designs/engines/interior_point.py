"""The predictor-corrector step that both Newton methods take."""

from collections.abc import Callable

import numpy as np

from designs.checks import Floats


def predict_and_correct(
    primal: Floats, dual: Floats, newton: Callable[[Floats], Floats], floor: float
) -> tuple[Floats, Floats, float]:
    """Mehrotra's changes to positive ``primal`` and ``dual``, and the step length to take.

    ``newton(pull)`` is the change in ``primal`` when aiming at primal∘dual = primal∘pull.
    The aim is to cut primal·dual to no less than ``floor`` times its value.
    """
    mean = float(primal @ dual) / len(primal)
    ratio = dual / primal
    if floor < 0.3:
        d_primal = newton(np.zeros(len(primal)))
        d_dual = -dual - ratio * d_primal
        primal_reach, dual_reach = reach(primal, d_primal), reach(dual, d_dual)
        ahead = (primal + primal_reach * d_primal) @ (dual + dual_reach * d_dual)
        reached = float(ahead) / len(primal)
        trust = min(1.0, 4 * min(primal_reach, dual_reach))  # a blocked predictor says little
        target = mean * min(max((reached / mean) ** 3, floor), 1)
        pull: Floats = (target - trust * d_primal * d_dual) / primal
    else:
        pull = mean * floor / primal
    d_primal = newton(pull)
    d_dual = pull - dual - ratio * d_primal
    fraction = min(max(1 - floor, 0.8), 0.99)
    return d_primal, d_dual, min(reach(primal, d_primal, fraction), reach(dual, d_dual, fraction))


def reach(point: Floats, change: Floats, fraction: float = 1.0) -> float:
    """The longest step, at most 1, that goes ``fraction`` of the way to the boundary."""
    return fraction / max(fraction, -(change / point).min())
