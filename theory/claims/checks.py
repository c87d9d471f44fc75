"""The claims that exact programs can check, in our own words. ζ is 1 unless stated.

Each stands above its check, which yields the inequalities that it makes about one example.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from itertools import pairwise, product
from typing import Any

import numpy as np
from hypothesis import strategies as st

from designs import Design, Interval, apportion, evaluate_design, minimax_design
from theory import bounds, instances
from theory.characteristic_time import characteristic_design, has_one_answer
from theory.claims import confirmed, definitions
from theory.claims.change_of_measure import change_of_measure
from theory.claims.claim import Catalogue, confirm, require
from theory.claims.evidence import TOLERANCE, Inequality, equal
from theory.claims.generators import Space
from theory.complexities import (
    hardness,
    iota_star,
    iota_xy,
    rho_star,
    rounding_samples,
)
from theory.instance import Instance
from theory.misspecification import misspecification, rho_tilde
from theory.questions import BeatsControl, Best, Threshold, Top
from theory.questions.base import Question

Parts = Iterator[Inequality]
Numbers = dict[str, Any]

_DELTA = 0.05
_SECTION_7 = st.fixed_dictionaries(
    {"intrinsic_dim": st.integers(2, 8), "gap": st.sampled_from([0.5, 0.25, 0.1, 1e-3, 1e-5])}
)
_DELTAS = st.fixed_dictionaries({"delta": st.integers(1, 99).map(lambda n: n / 100)})
_EPSILONS = st.fixed_dictionaries({"eps": st.integers(1, 99).map(lambda n: n / 100)})
_POWERS = st.integers(-8, 40).map(lambda n: 10 ** (n / 4))
# Where γ̃ is large, as in most generated examples, the claims about γ say next to nothing.
_NEARLY_LINEAR = (instances.misspecified(9, 6),)

EXACT = Catalogue()
_on_instances = partial(EXACT.stating, examples=Space().instances())
_on_numbers = partial(EXACT.stating, takes_instance=False)


@_on_instances(
    "Proposition 1",
    "ρ*_d never falls as d grows, from d = 1 on.",
    "A unique best target.",
    is_rational=True,
)
def prop1(instance: Instance) -> Parts:
    require(len(instance.dims) > 1, "two nested models")
    for d, larger in pairwise(instance.dims):
        yield Inequality(
            confirmed.rho(instance, d), confirmed.rho(instance, larger), f"ρ*_{d} ≤ ρ*_{larger}"
        )


@_on_numbers(
    "Proposition 2",
    "For any γ, one more feature can add more than γ to ρ* while ι* at most doubles. The "
    "check builds that instance, or footnote 9's variant.",
    "d* ≥ 2.",
    examples=st.fixed_dictionaries(
        {"gamma": _POWERS, "intrinsic_dim": st.integers(2, 11), "spanning_arm": st.booleans()}
    ),
    is_rational=True,
)
def prop2(case: Numbers) -> Parts:
    instance, d = instances.proposition2(**case), case["intrinsic_dim"]
    raised = rho_star(instance, d) + case["gamma"]
    yield Inequality(raised, rho_star(instance), "ρ*_d + γ < ρ*_{d+1}", strict=True)
    yield Inequality(iota_star(instance), 2 * iota_star(instance, d), "ι*_{d+1} ≤ 2ι*_d")


@_on_numbers(
    "Proof of Proposition 2",
    "On its instance, ι*_d ≥ d − 1, ρ*_d ≤ 2d and ρ*_{d+1} ≥ 1/(4ε²), and the XY value in d "
    "+ 1 dimensions is at most 3(d + 1) and at most 4 times that in d.",
    "d* ≥ 2 and ε ≤ ½.",
    examples=_SECTION_7,
    is_rational=True,
)
def prop2_steps(case: Numbers) -> Parts:
    d, gap = case["intrinsic_dim"], Fraction(str(case["gap"]))
    instance = instances.model_selection(d, gap)
    yield Inequality(d - 1, iota_star(instance, d), "d − 1 ≤ ι*_d")
    yield Inequality(confirmed.rho(instance, d), 2 * d, "ρ*_d ≤ 2d")
    yield Inequality(1 / (4 * gap**2), confirmed.rho(instance, d + 1), "1/(4ε²) ≤ ρ*_{d+1}")
    pairs = iota_xy(instance)
    yield Inequality(pairs, 3 * (d + 1), "ι(Y) ≤ 3(d + 1)")
    yield Inequality(pairs, 4 * iota_xy(instance, d), "ι(Y) at most quadruples")


@_on_numbers(
    "Proof of Proposition 2",
    "On its instance, the uniform design has ι ≤ 5(d* + 1)/3.",
    "ε ≤ ½.",
    examples=_SECTION_7,
    refuted_by={"intrinsic_dim": 9, "gap": 0.1},
    is_rational=True,
)
def prop2_uniform_step_as_printed(case: Numbers) -> Parts:
    instance, d = instances.model_selection(**case), case["intrinsic_dim"]
    directions = instance.arms[instance.best] - instance.arms
    uniform = Interval.of(evaluate_design(instance.arms, directions, np.ones(d + 1))) * (d + 1)
    yield Inequality(uniform, Fraction(5 * (d + 1), 3), "ι(uniform) ≤ 5(d + 1)/3")


@_on_numbers(
    "Proof of Proposition 2",
    "On its instance, ι(Y(ψ X)) ≤ ι* in d* dimensions.",
    "ε ≤ ½.",
    examples=_SECTION_7,
    refuted_by={"intrinsic_dim": 9, "gap": 0.1},
    is_rational=True,
)
def prop2_xy_step_as_printed(case: Numbers) -> Parts:
    instance, d = instances.model_selection(**case), case["intrinsic_dim"]
    yield Inequality(iota_xy(instance, d), iota_star(instance, d), "ι(Y) ≤ ι*")


@_on_instances("Proof of Proposition 2, corrected", "ι* ≤ ι(Y) ≤ 4ι*.", is_rational=True)
def iota_sandwich(instance: Instance) -> Parts:
    star, pairs = iota_star(instance), confirmed.xy(instance, instance.dim, 1)
    ones = np.full(instance.problem.n_targets, instance.noise_unit)
    definitions.confirm_against_best("ι*", star, instance, instance.dim, ones)
    yield Inequality(star, pairs, "ι* ≤ ι(Y)")
    yield Inequality(pairs, 4 * star, "ι(Y) ≤ 4ι*")


@_on_instances(
    "Proposition 3", "The misspecification γ̃(d) never rises as d grows.", is_rational=True
)
def prop3(instance: Instance) -> Parts:
    require(len(instance.dims) > 1, "two nested models")
    for d, larger in pairwise(instance.dims):
        fit = misspecification(instance, d)
        definitions.confirm_chebyshev(fit, instance, d)
        yield Inequality(misspecification(instance, larger), fit, f"γ̃({larger}) ≤ γ̃({d})")


@_on_instances(
    "Proposition 4",
    "ρ*_d(ε) ≤ 9ρ̃*_d(ε), and a fit within half the smallest gap keeps the best target first.",
    "ε ≥ γ̃(d).",
)
def prop4(instance: Instance) -> Parts:
    for d in _inexact_dims(instance):
        fit = misspecification(instance, d)
        eps = fit.value  # the least allowed, and the hardest case
        tilde = rho_tilde(instance, d, eps=eps)
        gaps = (instance.targets[instance.best] - instance.targets)[:, :d] @ fit.theta
        definitions.confirm_against_best("ρ̃*", tilde, instance, d, np.maximum(gaps, eps))
        yield Inequality(confirmed.rho(instance, d, eps), 9 * tilde, f"d = {d}, ε = {eps:.6g}")
        if fit.value < instance.min_gap / 2 * (1 - 1e-6):
            fitted = instance.targets[:, :d] @ fit.theta
            lead = fitted[instance.best] - np.delete(fitted, instance.best).max()
            yield Inequality(0, lead, f"the fit keeps the best at d = {d}", strict=True)


@_on_instances(
    "Proposition 5", "γ(d) ≤ (16 + 16√(2d))·γ̃(d).", "Every target is an arm.", known=_NEARLY_LINEAR
)
def prop5(instance: Instance) -> Parts:
    _require_targets_among_arms(instance)
    yield from prop5_as_printed(instance)


@_on_instances(
    "Proposition 5",
    "γ(d) ≤ (16 + 16√(2d))·γ̃(d), whatever the targets.",
    refuted_by=Instance.from_means([[0.01]], [0.01], targets=[[1], [0]], target_means=[1, 0.001]),
)
def prop5_as_printed(instance: Instance) -> Parts:
    for d in _inexact_dims(instance):
        bound = misspecification(instance, d) * (16 + 16 * math.sqrt(2 * d))
        yield Inequality(confirmed.reach(instance, d), bound, f"d = {d}")


@_on_instances(
    "Proposition 6",
    "(2 + √(2ι(Y(ψ_d S_k))))·γ̃(d) ≤ 2⁻ᵏ/2 for every k up to ⌈log2(2/ε)⌉.",
    "γ(d) ≤ ε.",
    known=_NEARLY_LINEAR,
)
def prop6(instance: Instance) -> Parts:
    for d in _inexact_dims(instance):
        level = misspecification(instance, d) / instance.noise_unit
        last = math.ceil(math.log2(2 * instance.noise_unit / confirmed.reach(instance, d)))
        for k in _last_rounds(instance, last):
            yield Inequality(_inflation(instance, d, k) * level, 2.0**-k / 2, f"d = {d}, k = {k}")
        confirm(
            (_inflation(instance, d, last + 1) * level).high >= 2.0**-last / 4 * (1 - TOLERANCE),
            f"γ({d}) stops at k = {last}, but its condition holds for the next k too.",
        )


def _inflation(instance: Instance, d: int, k: int) -> Interval:
    return 2 + (2 * confirmed.xy(instance, d, k)).sqrt()


@_on_instances(
    "Lemma 4",
    "4ᵏ·ι(Y(ψ_d S_k)) ≤ 64ρ*_d(ε) for every k up to ⌊log2(4/ε)⌋.",
    "Every gap is at most 2σ.",
)
def lemma4(instance: Instance) -> Parts:
    _require_small_gaps(instance)
    yield from lemma4_large_gaps(instance)


@_on_instances(
    "Lemma 4, without the paper's bound on gaps",
    "Lemma 4 holds when some gap exceeds 2σ.",
    refuted_by=Instance([[1.0], [0.8], [0.0]], [5]),
)
def lemma4_large_gaps(instance: Instance) -> Parts:
    gaps, sd = instance.gaps, instance.noise_unit
    eps = min(float(np.median(gaps[gaps > 0])) if gaps.any() else 1, sd)
    yield from _rounds_against_rho(instance, eps, math.floor(math.log2(4 * sd / eps)))


@_on_instances(
    "Lemma 5",
    "4ᵏ·ι(Y(ψ_d S_k)) ≤ 64ρ*_d for every k up to ⌈log2(4/Δ_min)⌉.",
    "Every gap is at most 2σ, and the best is unique.",
)
def lemma5(instance: Instance) -> Parts:
    _require_small_gaps(instance)
    require(instance.min_gap > 0, "a unique best target")
    yield from _rounds_against_rho(
        instance, 0.0, math.ceil(math.log2(4 * instance.noise_unit / instance.min_gap))
    )


@_on_instances(
    "Lemma 6",
    "ρ* ≥ c2/(c1·Δ_min²), where c1 is the largest squared norm of an arm and c2 the least "
    "squared distance from the best target to another.",
    "Every target is an arm, and the best is unique.",
)
def lemma6(instance: Instance) -> Parts:
    _require_targets_among_arms(instance)
    rho, others = (
        confirmed.rho(instance, instance.dim),
        np.delete(instance.targets, instance.best, axis=0),
    )
    longest = (instance.arms**2).sum(axis=1).max()
    nearest = ((others - instance.targets[instance.best]) ** 2).sum(axis=1).min()
    yield Inequality(nearest / longest * (instance.noise_unit / instance.min_gap) ** 2, rho)


@_on_numbers(
    "Lemma 7",
    "T ≥ 4a·log 2a gives T ≥ a·log2 T, and T > 16a·(log 16a)² gives T > a·(log2 T)².",
    "a > 0 for the first and a > 1 for the second.",
    examples=st.fixed_dictionaries(
        {"a": _POWERS, "excess": st.sampled_from([1.000001, 1.5, 10.0, 1e6])}
    ),
)
def lemma7(case: Numbers) -> Parts:
    a, excess = case["a"], case["excess"]
    budget = max(4 * a * math.log(2 * a), 1e-3) * excess
    yield Inequality(a * math.log2(budget), budget, "a·log2 T ≤ T")
    if a > 1:
        budget = 16 * a * math.log(16 * a) ** 2 * excess
        yield Inequality(a * math.log2(budget) ** 2, budget, "a·(log2 T)² < T", strict=True)


@_on_instances(
    "Eq. 3",
    "Rounding a design to N ≥ (d² + d + 2)/ζ runs inflates the largest variance by at most 1 + ζ.",
    "ζ ≤ 1, and a support of at most d(d + 1)/2 + 1 arms.",
)
def eq3(instance: Instance) -> Parts:
    require(instance.problem.n_targets <= 1000, "at most 1,000 targets, whose pairs it lists")
    design = confirmed.xy(instance, instance.dim, 1)
    first, second = np.triu_indices(instance.problem.n_targets, 1)
    pairs = instance.targets[first] - instance.targets[second]
    for zeta in (1.0, 0.5, 0.1):
        n = math.ceil(rounding_samples(design.rank, zeta))
        for name, counts in [
            ("apportionment", apportion(design.sparse_weights(), n)),
            ("Design.round", design.round(n)),
        ]:
            definitions.confirm_runs(name, counts, n)
            achieved = evaluate_design(instance.arms, pairs, counts)
            yield Inequality(achieved, (1 + zeta) * design.value / n, f"{name}, ζ = {zeta}")
    for n in (design.rank + 1, 1_000_003):  # rounding takes other paths at these sizes
        definitions.confirm_runs("Design.round", design.round(n), n)


@_on_instances(
    "Kiefer and Wolfowitz (1960)",
    "The G-optimal value is the rank of the arms, and so ι(Y) ≤ 4·rank.",
    "For the second part, every target is an arm.",
)
def kiefer_wolfowitz(instance: Instance) -> Parts:
    # The general program, since g_design's own path relies on this theorem.
    rank = instance.problem.rank
    yield from equal(minimax_design(instance.arms, instance.arms), rank, "G value = rank")
    if instance.problem.target_arms is not None:
        yield Inequality(confirmed.xy(instance, instance.dim, 1), 4 * rank, "ι(Y) ≤ 4·rank")


@_on_instances(
    "Eq. 16, corrected",
    "The change-of-measure program has the value 2ρ*·log(1/(2.4δ)).",
    "Linear means and a unique best target.",
)
def eq16(instance: Instance, factor: float = 2) -> Parts:
    require(instance.intrinsic_dim is not None, "linear means")
    require_small_program(instance)
    level, rho = math.log(1 / (2.4 * _DELTA)), confirmed.rho(instance, instance.dim)
    yield from equal(
        change_of_measure(instance) * level, rho * (factor * level), f"τ* at δ = {_DELTA}"
    )


@_on_instances(
    "Eq. 16",
    "The change-of-measure program has the value ρ*·log(1/(2.4δ)).",
    "Linear means and a unique best target.",
    refuted_by=instances.standard_basis([1, 0]),
)
def eq16_as_printed(instance: Instance) -> Parts:
    return eq16(instance, factor=1)


@_on_instances(
    "Eq. 16, for any question",
    "For each question, the change-of-measure program has the value T*·kl(δ, 1 − δ). For the "
    "best, T* = 2ρ*.",
    "Linear means and a unique answer.",
)
def characteristic_time(instance: Instance) -> Parts:
    """The swaps are listed from each question's definition, and not from its margins."""
    require(instance.is_linear(instance.dim), "linear means")
    targets, means = instance.targets, instance.target_means
    yield from equal(_time(instance, Best()), 2 * confirmed.rho(instance, instance.dim), "T* = 2ρ*")
    order = np.argsort(-means)
    for question in other_questions(instance):
        if isinstance(question, Top):
            pairs = product(order[: question.m], order[question.m :])
            swaps = [(targets[i] - targets[j], means[i] - means[j]) for i, j in pairs]
        elif isinstance(question, Threshold):
            swaps = list(zip(targets, np.abs(means - question.level), strict=True))
        else:
            last = order[-1]
            swaps = [(targets[i] - targets[last], means[i] - means[last]) for i in order[:-1]]
        yield from equal(
            _time(instance, question), change_of_measure(instance, swaps), f"{question}"
        )


def other_questions(instance: Instance) -> Iterator[Question]:
    """One question of each other kind, where it has a single answer that the arms can find."""
    means, count = instance.target_means, instance.problem.n_targets
    level, last = float(means.mean() + instance.min_gap / 3), int(np.argsort(-means)[-1])
    for question in (Top((count + 1) // 2), Threshold(level), BeatsControl(last)):
        if has_one_answer(instance, question):
            yield question


def _time(instance: Instance, question: Question) -> Design:
    return characteristic_design(instance, question, "auto", 1e-6)


@_on_numbers("Eq. 21, corrected", "Π(1 − δ/k²) = sin(π√δ)/(π√δ).", "0 < δ < 1.", examples=_DELTAS)
def eq21(case: Numbers) -> Parts:
    root = math.pi * math.sqrt(case["delta"])
    yield from equal(_infinite_product(case["delta"]), math.sin(root) / root)


@_on_numbers(
    "Eq. 21", "Π(1 − δ/k²) ≥ 1 − δ.", "0 < δ < 1.", examples=_DELTAS, refuted_by={"delta": 0.05}
)
def eq21_as_printed(case: Numbers) -> Parts:
    yield Inequality(1 - case["delta"], _infinite_product(case["delta"]), "1 − δ ≤ Π(1 − δ/k²)")


@_on_numbers(
    "Appendix E.2.2, corrected",
    "f(k) = 4·2^(−min(k, ⌈log2(4/ε)⌉)) never rises, and ends at ε or below.",
    "0 < ε < 1.",
    examples=_EPSILONS,
)
def f_k(case: Numbers, *, printed: bool = False) -> Parts:
    eps, last = case["eps"], math.ceil(math.log2(4 / case["eps"]))

    def f(k: int) -> float:
        return 4 * 2.0**-k if k <= last else 4 * (eps if printed else 2.0) ** -last

    yield Inequality(f(last + 1), f(last), f"f({last + 1}) ≤ f({last})")
    yield Inequality(f(last + 1), eps, f"f({last + 1}) ≤ ε")


@_on_numbers(
    "Appendix E.2.2",
    "f(k) never rises, with 4·ε^(−⌈log2(4/ε)⌉) as its last value.",
    "0 < ε < 1.",
    examples=_EPSILONS,
    refuted_by={"eps": 0.5},
)
def f_k_as_printed(case: Numbers) -> Parts:
    return f_k(case, printed=True)


@_on_instances(
    "Tan's lecture",
    "H2,lin ≤ H1,lin, and likewise H2 ≤ H1.",
    "A unique best target.",
    is_rational=True,
)
def h2_le_h1(instance: Instance) -> Parts:
    require(instance.min_gap > 0, "a unique best target")
    sums = hardness(instance)
    definitions.confirm_hardness(sums, instance)
    yield Inequality(sums.h2_lin, sums.h1_lin, "H2,lin ≤ H1,lin")
    yield Inequality(sums.h2, sums.h1, "H2 ≤ H1")


@_on_instances("Tan's lecture", "H1,lin ≤ log(2d)·H2,lin.", "A unique best target, and d ≥ 2.")
def h1_le_log_h2(instance: Instance) -> Parts:
    d = _leading_count(instance)
    require(d >= 2, "rank 2 or more")
    yield Inequality(hardness(instance).h1_lin, math.log(2 * d) * hardness(instance).h2_lin)


@_on_instances(
    "Tan's lecture",
    "H2,lin ≤ H1,lin, with H1,lin defined as the sum of the squared gaps.",
    "A unique best target.",
    refuted_by=instances.standard_basis([1, 0.5]),
)
def h1_lin_as_printed(instance: Instance) -> Parts:
    gaps = np.maximum(np.sort(instance.gaps), instance.min_gap)[: _leading_count(instance)]
    yield Inequality(
        hardness(instance).h2_lin, np.sum((gaps / instance.noise_unit) ** 2), "H2,lin ≤ ΣΔ²"
    )


@_on_instances(
    "Tan's lecture",
    "Constants aside, OD-LinBAI's error exponent is at least those of Peace, "
    "LinearExploration and GSE.",
    "A unique best target, and d ≥ 2.",
)
def exponent_order(instance: Instance) -> Parts:
    require(instance.min_gap > 0, "a unique best target")
    scales = bounds.error_exponents(instance)
    for rival in ("Peace", "LinearExploration", "GSE"):
        yield Inequality(scales["ODLinBAI"], scales[rival], rival)


def _last_rounds(instance: Instance, last: int) -> list[int]:
    """For each distinct S_k with k ≤ last, the largest k: the one that tests a bound hardest."""
    return list({len(confirmed.survivors(instance, k)): k for k in range(1, last + 1)}.values())


def _rounds_against_rho(instance: Instance, eps: float, last: int) -> Parts:
    for d in {instance.dim, instance.dims[(len(instance.dims) - 1) // 2]}:
        for k in _last_rounds(instance, last):
            place = f"d = {d}, k = {k}, ε = {eps:.6g}"
            yield Inequality(
                4.0**k * confirmed.xy(instance, d, k), 64 * confirmed.rho(instance, d, eps), place
            )


def _infinite_product(delta: float, terms: int = 1_000_000) -> Interval:
    """Π(1 − δ/k²). The factors left out multiply to at least 1 − δ/terms."""
    head = float(np.exp(np.log1p(-delta / np.arange(1.0, terms + 1) ** 2).sum()))
    return Interval(head * (1 - delta / terms), head)


def _inexact_dims(instance: Instance) -> list[int]:
    dims = [d for d in instance.dims if not instance.is_linear(d)]
    require(bool(dims), "a nested model that is not exact")
    return dims


def _leading_count(instance: Instance) -> int:
    require(instance.min_gap > 0, "a unique best target")
    return max(1, min(instance.problem.rank, instance.problem.n_targets))


def _require_targets_among_arms(instance: Instance) -> None:
    require(instance.problem.target_arms is not None, "every target to be an arm")


def require_small_program(instance: Instance) -> None:
    """Pass over an instance that is too large for `change_of_measure`."""
    require(
        instance.problem.rank <= 12 and instance.problem.n_targets <= 100,
        "rank at most 12 and at most 100 targets, for its independent solver",
    )


def _require_small_gaps(instance: Instance) -> None:
    require(
        instance.gaps.max() <= 2 * instance.noise_unit, "every gap to be at most twice the noise sd"
    )
