"""The claims that exact programs can check, in our own words. ζ is 1 unless stated."""

from functools import partial
from typing import Any

from hypothesis import strategies as st

from theory import instances
from theory.claims import checks
from theory.claims.claim import Claim
from theory.claims.equivalence import equivalence
from theory.claims.evidence import Verdict
from theory.claims.generators import Space
from theory.instance import Instance

_ANY = Space().instances()
_SECTION_7 = st.fixed_dictionaries(
    {"intrinsic_dim": st.integers(2, 8), "gap": st.sampled_from([0.5, 0.25, 0.1, 1e-3, 1e-5])}
)
_DELTAS = st.fixed_dictionaries({"delta": st.integers(1, 99).map(lambda n: n / 100)})
_EPSILONS = st.fixed_dictionaries({"eps": st.integers(1, 99).map(lambda n: n / 100)})
_POWERS = st.integers(-8, 40).map(lambda n: 10 ** (n / 4))
# Where γ̃ is large, as in most generated examples, the claims about γ say next to nothing.
_NEARLY_LINEAR = (instances.misspecified(9, 6),)

_on_instances = partial(Claim, examples=_ANY)
_on_numbers = partial(Claim, takes_instance=False)


def _false(known: Any) -> dict[str, Any]:
    return {"expected": Verdict.VIOLATED, "known": (known,)}


_SENSITIVITIES = {
    "D": "xᵀM⁻¹x is p",
    "A": "xᵀM⁻²x is tr M⁻¹",
    "I": "xᵀM⁻¹LM⁻¹x is tr LM⁻¹, where L is the mean of zzᵀ",
    "E": "xᵀNx is the least eigenvalue of M, for some N ⪰ 0 of trace 1",
    "G": "Σμ(xᵀM⁻z)² is its value, for some weights μ on the targets",
    "XY": "Σμ(xᵀM⁻y)² is its value, for some weights μ on the differences",
}
_EQUIVALENCES = tuple(
    _on_instances(
        f"equivalence_{name.lower()}",
        "The general equivalence theorem",
        f"A design is {name}-optimal exactly when the largest {sensitivity}. For any other design, "
        "the ratio of the two bounds its efficiency.",
        "Under costs, caps and constraints, the largest is over the allowed weights.",
        partial(equivalence, criterion=name),
    )
    for name, sensitivity in _SENSITIVITIES.items()
)

DETERMINISTIC = (
    _on_instances(
        "prop1",
        "Proposition 1",
        "ρ*_d never falls as d grows, from d = 1 on.",
        "A unique best target.",
        checks.prop1,
    ),
    _on_numbers(
        "prop2",
        "Proposition 2",
        "For any γ, one more feature can add more than γ to ρ* while ι* at most doubles. The "
        "check builds that instance, or footnote 9's variant.",
        "d* ≥ 2.",
        checks.prop2,
        st.fixed_dictionaries(
            {"gamma": _POWERS, "intrinsic_dim": st.integers(2, 11), "spanning_arm": st.booleans()}
        ),
    ),
    _on_numbers(
        "prop2_steps",
        "Proof of Proposition 2",
        "On its instance, ι*_d ≥ d − 1, ρ*_d ≤ 2d and ρ*_{d+1} ≥ 1/(4ε²), and the XY value in d "
        "+ 1 dimensions is at most 3(d + 1) and at most 4 times that in d.",
        "d* ≥ 2 and ε ≤ ½.",
        checks.prop2_steps,
        _SECTION_7,
    ),
    _on_instances(
        "iota_sandwich",
        "Proof of Proposition 2, corrected",
        "ι* ≤ ι(Y) ≤ 4ι*.",
        "None.",
        checks.iota_sandwich,
    ),
    _on_instances(
        "prop3",
        "Proposition 3",
        "The misspecification γ̃(d) never rises as d grows.",
        "None.",
        checks.prop3,
    ),
    _on_instances(
        "prop4",
        "Proposition 4",
        "ρ*_d(ε) ≤ 9ρ̃*_d(ε), and a fit within half the smallest gap keeps the best target first.",
        "ε ≥ γ̃(d).",
        checks.prop4,
    ),
    _on_instances(
        "prop5",
        "Proposition 5",
        "γ(d) ≤ (16 + 16√(2d))·γ̃(d).",
        "Every target is an arm.",
        checks.prop5,
        known=_NEARLY_LINEAR,
    ),
    _on_instances(
        "prop6",
        "Proposition 6",
        "(2 + √(2ι(Y(ψ_d S_k))))·γ̃(d) ≤ 2⁻ᵏ/2 for every k up to ⌈log2(2/ε)⌉.",
        "γ(d) ≤ ε.",
        checks.prop6,
        known=_NEARLY_LINEAR,
    ),
    _on_instances(
        "lemma4",
        "Lemma 4",
        "4ᵏ·ι(Y(ψ_d S_k)) ≤ 64ρ*_d(ε) for every k up to ⌊log2(4/ε)⌋.",
        "Every gap is at most 2σ.",
        checks.lemma4,
    ),
    _on_instances(
        "lemma5",
        "Lemma 5",
        "4ᵏ·ι(Y(ψ_d S_k)) ≤ 64ρ*_d for every k up to ⌈log2(4/Δ_min)⌉.",
        "Every gap is at most 2σ, and the best is unique.",
        checks.lemma5,
    ),
    _on_instances(
        "lemma6",
        "Lemma 6",
        "ρ* ≥ c2/(c1·Δ_min²), where c1 is the largest squared norm of an arm and c2 the least "
        "squared distance from the best target to another.",
        "Every target is an arm, and the best is unique.",
        checks.lemma6,
    ),
    _on_numbers(
        "lemma7",
        "Lemma 7",
        "T ≥ 4a·log 2a gives T ≥ a·log2 T, and T > 16a·(log 16a)² gives T > a·(log2 T)².",
        "a > 0 for the first and a > 1 for the second.",
        checks.lemma7,
        st.fixed_dictionaries(
            {"a": _POWERS, "excess": st.sampled_from([1.000001, 1.5, 10.0, 1e6])}
        ),
    ),
    _on_instances(
        "eq3",
        "Eq. 3",
        "Rounding a design to N ≥ (d² + d + 2)/ζ runs inflates the largest variance by at most 1 "
        "+ ζ.",
        "ζ ≤ 1, and a support of at most d(d + 1)/2 + 1 arms.",
        checks.eq3,
    ),
    _on_instances(
        "kiefer_wolfowitz",
        "Kiefer and Wolfowitz (1960)",
        "The G-optimal value is the rank of the arms, and so ι(Y) ≤ 4·rank.",
        "For the second part, every target is an arm.",
        checks.kiefer_wolfowitz,
    ),
    *_EQUIVALENCES,
    _on_instances(
        "eq16",
        "Eq. 16, corrected",
        "The change-of-measure program has the value 2ρ*·log(1/(2.4δ)).",
        "Linear means and a unique best target.",
        checks.eq16,
    ),
    _on_instances(
        "characteristic_time",
        "Eq. 16, for any question",
        "For each question, the change-of-measure program has the value T*·kl(δ, 1 − δ). For the "
        "best, T* = 2ρ*.",
        "Linear means and a unique answer.",
        checks.characteristic_time,
    ),
    _on_numbers(
        "eq21",
        "Eq. 21, corrected",
        "Π(1 − δ/k²) = sin(π√δ)/(π√δ).",
        "0 < δ < 1.",
        checks.eq21,
        _DELTAS,
    ),
    _on_numbers(
        "f_k",
        "Appendix E.2.2, corrected",
        "f(k) = 4·2^(−min(k, ⌈log2(4/ε)⌉)) never rises, and ends at ε or below.",
        "0 < ε < 1.",
        checks.f_k,
        _EPSILONS,
    ),
    _on_instances(
        "h2_le_h1",
        "Tan's lecture",
        "H2,lin ≤ H1,lin, and likewise H2 ≤ H1.",
        "A unique best target.",
        checks.h2_le_h1,
    ),
    _on_instances(
        "h1_le_log_h2",
        "Tan's lecture",
        "H1,lin ≤ log(2d)·H2,lin.",
        "A unique best target, and d ≥ 2.",
        checks.h1_le_log_h2,
    ),
    _on_instances(
        "exponent_order",
        "Tan's lecture",
        "Constants aside, OD-LinBAI's error exponent is at least those of Peace, "
        "LinearExploration and GSE.",
        "A unique best target, and d ≥ 2.",
        checks.exponent_order,
    ),
)

FALSE_AS_PRINTED = (
    _on_instances(
        "eq16_as_printed",
        "Eq. 16",
        "The change-of-measure program has the value ρ*·log(1/(2.4δ)).",
        "Linear means and a unique best target.",
        partial(checks.eq16, factor=1),
        **_false(instances.standard_basis([1, 0])),
    ),
    _on_numbers(
        "eq21_as_printed",
        "Eq. 21",
        "Π(1 − δ/k²) ≥ 1 − δ.",
        "0 < δ < 1.",
        checks.eq21_as_printed,
        _DELTAS,
        **_false({"delta": 0.05}),
    ),
    _on_instances(
        "h1_lin_as_printed",
        "Tan's lecture",
        "H2,lin ≤ H1,lin, with H1,lin defined as the sum of the squared gaps.",
        "A unique best target.",
        checks.h1_lin_as_printed,
        **_false(instances.standard_basis([1, 0.5])),
    ),
    _on_numbers(
        "f_k_as_printed",
        "Appendix E.2.2",
        "f(k) never rises, with 4·ε^(−⌈log2(4/ε)⌉) as its last value.",
        "0 < ε < 1.",
        partial(checks.f_k, printed=True),
        _EPSILONS,
        **_false({"eps": 0.5}),
    ),
    _on_numbers(
        "prop2_uniform_step_as_printed",
        "Proof of Proposition 2",
        "On its instance, the uniform design has ι ≤ 5(d* + 1)/3.",
        "ε ≤ ½.",
        checks.prop2_uniform_step,
        _SECTION_7,
        **_false({"intrinsic_dim": 9, "gap": 0.1}),
    ),
    _on_numbers(
        "prop2_xy_step_as_printed",
        "Proof of Proposition 2",
        "On its instance, ι(Y(ψ X)) ≤ ι* in d* dimensions.",
        "ε ≤ ½.",
        checks.prop2_xy_step,
        _SECTION_7,
        **_false({"intrinsic_dim": 9, "gap": 0.1}),
    ),
    _on_instances(
        "prop5_as_printed",
        "Proposition 5",
        "γ(d) ≤ (16 + 16√(2d))·γ̃(d), whatever the targets.",
        "None.",
        checks.prop5_any_targets,
        **_false(
            Instance.from_means([[0.01]], [0.01], targets=[[1], [0]], target_means=[1, 0.001])
        ),
    ),
    _on_instances(
        "lemma4_large_gaps",
        "Lemma 4, without the paper's bound on gaps",
        "Lemma 4 holds when some gap exceeds 2σ.",
        "None.",
        checks.lemma4_any_gaps,
        **_false(Instance([[1.0], [0.8], [0.0]], [5])),
    ),
)
