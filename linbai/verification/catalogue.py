"""The claims that are checked by simulation, in our own words."""

from functools import partial
from typing import Any

from linbai.verification import theorems
from linbai.verification.simulated import SimulatedClaim
from theory import instances
from theory.claims.generators import Space
from theory.instance import Instance


def _space(**options: Any) -> Any:
    return Space(min_dim=2, max_dim=3, min_arms=3, max_arms=5, extreme=False, **options).instances()


_LINEAR = "Linear means and a unique best target."
_SMOOTH = Instance.from_means([[1.0, 0], [0, 1.0], [0.7, 0.7], [0.2, 0.1]], [1, 0.3, 0.912, 0.229])
_EXACT = Instance([[1.0, 0, 0], [0, 1.0, 0], [0.8, 0, 1], [0, 0.5, 0.5]], [1, 0.4, 0])
# Section 7's instance, where the lemmas' B cannot afford every feature, in another unit.
_SECTION_7 = Instance(instances.model_selection(3, 0.05).arms, [0, 0, 8, 0], noise_sd=8)
# Enough arms and features for several phases of halving, and for optimal designs to matter.
_CROWDED = instances.sphere(11, 5, intrinsic_dim=2, rng=0)
_linear = partial(SimulatedClaim, examples=_space(misspecified=False), known=(_EXACT,))
_selecting = partial(_linear, known=(_EXACT, _SECTION_7))
_measured = partial(
    SimulatedClaim, examples=_space(misspecified=False, targets="arms"), known=(_EXACT, _CROWDED)
)
_nearly_linear = partial(
    SimulatedClaim, examples=_space(misspecified=True, targets="subset"), known=(_SMOOTH,)
)

SIMULATED = (
    _linear(
        "tail_bound",
        "Tan's lecture",
        "Least squares overestimates b·θ by √(2·log(1/δ)) standard errors with probability at "
        "most δ.",
        "Linear means, and arms fixed in advance.",
        theorems.tail_bound,
    ),
    _selecting(
        "lemma1",
        "Lemma 1",
        "With probability 1 − δ, every survivor of GEMS-c is within 2^(1−n) of the best.",
        f"{_LINEAR} B ≥ max(64ρ*, 4ι(Y), r_d) at d*.",
        theorems.lemma1,
    ),
    _selecting(
        "lemma2",
        "Lemma 2",
        "GEMS-b misses by 2^(1−n) or more with probability at most n·|Z|²·exp(−T/(640nρ*)).",
        f"{_LINEAR} 64ρ* ≤ B ≤ 128ρ* and T/n ≥ r_d + 1 at d*.",
        theorems.lemma2,
    ),
    _linear(
        "lemma3",
        "Lemma 3",
        "The expected divergence of a run between two instances is at least the binary "
        "divergence between an event's two probabilities.",
        _LINEAR,
        theorems.lemma3,
        share=0.02,
    ),
    _nearly_linear(
        "lemma8",
        "Lemma 8",
        "With probability 1 − δ, GEMS-m ends within ε of the best after log2(2/ε) rounds.",
        "d*(ε) exists, and B ≥ max(64ρ*(ε), 4ι(Y), r_d) there.",
        partial(theorems.lemma1, misspecified=True),
    ),
    _nearly_linear(
        "lemma9",
        "Lemma 9",
        "GEMS-b misses by more than ε with probability at most n·|Z|²·exp(−T/(2560nρ*(ε))).",
        "d*(ε) exists, with Lemma 2's conditions there, and n ≥ log2(2/ε).",
        partial(theorems.lemma2, misspecified=True),
    ),
    _linear(
        "theorem1",
        "Theorem 1",
        "A method with error δ for every θ averages at least ρ*·log(1/(2.4δ)) samples. The check "
        "runs TrackConfidence, told d*.",
        f"{_LINEAR} δ ≤ 0.15.",
        theorems.theorem1,
        share=0.01,
    ),
    _linear(
        "characteristic_time_bound",
        "Theorem 1, for any question",
        "A method with error δ for every θ averages at least T*·kl(δ, 1 − δ) samples. The check "
        "runs TrackConfidence, told d*, for the top few, a threshold and a control.",
        "Linear means and a unique answer.",
        theorems.samples_for_any_question,
        share=0.01,
    ),
    _linear(
        "theorem2",
        "Theorem 2",
        "With ½ρ*·log(1/δ) samples fixed in advance, least squares errs with probability at "
        "least δ. The check uses the ρ* design itself.",
        f"{_LINEAR} δ ≤ 0.015.",
        theorems.theorem2,
    ),
    _selecting(
        "theorem3",
        "Theorem 3",
        "With probability 1 − δ, Algorithm 2 recommends the best from loop ℓ* on, which ends "
        "within bounds.adaptive_gems_samples. The check follows it one loop further.",
        _LINEAR,
        theorems.theorem3,
    ),
    _measured(
        "theorem4",
        "Theorem 4",
        "Algorithm 4's error falls exponentially in the budget, as bounds.select_validate_error "
        "states.",
        f"{_LINEAR} Every target is an arm.",
        theorems.theorem4,
        share=0.01,
    ),
    _nearly_linear(
        "theorem5",
        "Theorem 5",
        "With probability 1 − δ, Algorithm 7 recommends within 2ε from loop ℓ* on, which ends "
        "within bounds.robust_gems_samples. The check follows it one loop further.",
        "d*(ε) exists, and every target is an arm.",
        partial(theorems.theorem3, misspecified=True),
        share=0.02,
    ),
    _nearly_linear(
        "theorem6",
        "Theorem 6",
        "The chance that Algorithm 4 misses by more than 2ε falls exponentially in the budget.",
        "d*(ε) exists, and every target is an arm.",
        partial(theorems.theorem4, misspecified=True),
        share=0.01,
    ),
    _measured(
        "od_linbai",
        "Yang and Tan",
        "OD-LinBAI errs with probability at most (4K/d + 3·log2 d)·exp(−m/(32·H2,lin)).",
        f"{_LINEAR} The targets are the arms.",
        theorems.od_linbai,
    ),
    _measured(
        "halving_rules",
        "The lecture's rivals",
        "GSE, LinearExploration and Sequential Halving pull and keep what their rules say. Their "
        "error bounds have no stated constants, so those are not checked.",
        "Every target is an arm.",
        theorems.halving_rules,
        share=0.02,
    ),
    _selecting(
        "rage",
        "Fiez et al., as in Section 7",
        "RAGE stops with a wrong answer with probability at most δ.",
        _LINEAR,
        theorems.rage,
    ),
    _linear(
        "track_confidence",
        "TrackConfidence's guarantee",
        "TrackConfidence errs with probability at most δ. The check ties the two leading targets, "
        "when it may stop with probability at most 2δ.",
        "Two targets with different features.",
        theorems.track_confidence,
        share=0.01,
    ),
)
