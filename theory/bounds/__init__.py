"""The papers' bounds, in the forms that their proofs support.

Each takes the safe end of the certified ρ*, so it remains a bound at any ``tol``. Gaps and
``eps`` are in the reward's units. An error bound of 1 means that the theorem says nothing. Where
its hypotheses fail, a function raises `NotApplicableError`.
"""

from theory.bounds.hypotheses import NotApplicableError
from theory.bounds.inversion import smallest_budget
from theory.bounds.model_selection import (
    adaptive_gems_samples,
    adaptive_samples_lower,
    gems_b_error,
    least_selection_budget,
    robust_gems_samples,
    select_validate_error,
    static_error_lower,
    static_samples_lower,
    sufficient_loop,
)
from theory.bounds.od_linbai import error_exponents, minimax_error_lower, od_linbai_error

__all__ = [
    "NotApplicableError",
    "adaptive_gems_samples",
    "adaptive_samples_lower",
    "error_exponents",
    "gems_b_error",
    "least_selection_budget",
    "minimax_error_lower",
    "od_linbai_error",
    "robust_gems_samples",
    "select_validate_error",
    "smallest_budget",
    "static_error_lower",
    "static_samples_lower",
    "sufficient_loop",
]
