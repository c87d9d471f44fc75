"""Claims about what linbai itself computes beside the papers' complexities."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from designs import Floats, minimum
from theory import instances, sensitivity
from theory.characteristic_time import characteristic_design
from theory.claims import confirmed
from theory.claims.change_of_measure import change_of_measure
from theory.claims.checks import other_questions, require_small_program
from theory.claims.claim import Catalogue, confirm, require
from theory.claims.evidence import Inequality, equal
from theory.claims.formulas import confirm_bounds
from theory.claims.generators import Space
from theory.claims.reference import ReferenceModel, TooCloseToCallError
from theory.complexities import rho_star
from theory.gaussian_width import MAX_WIDTH_ENTRIES, estimate_width
from theory.instance import Instance
from theory.questions import Best, Threshold, Top

Parts = Iterator[Inequality]

_STEP, _SLOPE_ERROR = 1e-4, 2e-3  # of finite differences, in relative terms
_DRAWS, _STANDARD_ERRORS = 40_000, 6

QUANTITIES = Catalogue()
_stating = partial(QUANTITIES.stating, examples=Space().instances())
_linear = partial(_stating, examples=Space(misspecified=False).instances(), share=0.3)
_LINEAR = "Linear means and a unique best target."


@_stating(
    "The papers' bounds",
    "Every function in lb.bounds gives what its formula does, over all budgets and with any ε.",
    "Those of each bound.",
    # Validation decides Theorem 4 on the first, and the second has a d*(ε) below D.
    known=(instances.model_selection(3, 0.001), instances.misspecified(9, 6)),
    share=0.3,
)
def bound_formulas(instance: Instance) -> Parts:
    eps = max(confirmed.reach(instance, instance.dim), float(instance.gaps.max()) / 3)
    for call, given, due in confirm_bounds(instance) + confirm_bounds(instance, eps=eps):
        if 1e-200 < due < math.inf:
            yield Inequality(given, due, call)


@_stating(
    "The certificate",
    "Its lower bound follows from the targets that it names, with no use of its own directions.",
    "A unique best target.",
    share=0.3,
)
def certificate_targets(instance: Instance) -> Parts:
    gaps = instance.gaps / instance.noise_unit
    pairs = confirmed.xy(instance, instance.dim, 1)
    for name, design, divisors in [("ρ*", rho_star(instance), gaps), ("ι(Y)", pairs, 1 + 0 * gaps)]:
        own = design.certificate
        if design.value:
            first, second = own.targets.T
            confirm(
                name != "ρ*" or set(first) == {instance.best}, "ρ* names another target as best."
            )
            named = (instance.targets[first] - instance.targets[second]) / divisors[second, None]
            gain = own.weights @ (named * own.vectors).sum(axis=1)
            yield from equal(
                gain**2 / ((instance.arms @ own.vectors.T) ** 2 @ own.weights).max(), design, name
            )


@_linear(
    "Eq. 16, its dual",
    "Each of lb.alternatives ties its target with the answer, and no arm tells the truth from "
    "their mixture at more than 1/T* nats a run.",
    _LINEAR,
)
def alternatives(instance: Instance) -> Parts:
    require(instance.is_linear(instance.dim), "linear means")
    for question in (Best(), *other_questions(instance)):
        rivals = sensitivity.hardest_rivals(instance, question, "auto", 1e-6)
        for theta, target in zip(rivals.theta, rivals.target, strict=True):
            means = instance.targets @ theta
            members = list(question.answer(instance.target_means))
            lines = (
                means[members] if isinstance(question, Best | Top) else question.reference(means)
            )
            size = (np.abs(instance.targets) @ np.abs(theta)).max() + np.abs(
                instance.target_means
            ).max()
            confirm(
                np.abs(means[target] - lines).min() <= 1e-9 * size,
                f"an alternative for {question} leaves target {target} on its own side.",
            )
        shifts = (rivals.theta @ instance.arms.T - instance.means) / instance.noise_unit
        if rivals.design.value:
            yield from equal(2 / (rivals.weights @ shifts**2).max(), rivals.design, f"{question}")


@_linear(
    "The envelope theorem",
    "lb.rho_star_gradient lies between the slopes of ρ* on either side, and θ·∇ρ* = −2ρ*.",
    _LINEAR,
)
def rho_star_gradient(instance: Instance) -> Parts:
    require(instance.theta is not None, "an instance with a θ")
    gradient, rho = sensitivity.rho_star_gradient(instance), confirmed.rho(instance, instance.dim)
    require(rho.high > 0, "targets that differ")
    numbers = {
        "arms": instance.arms,
        "targets": instance.targets,
        "theta": np.asarray(instance.theta),
    }
    leads, closeness = (
        instance.targets - instance.targets[instance.best],
        instance.min_gap / instance.gaps.max(),
    )
    tilt = np.cos(np.arange(1, instance.dim + 1)) / (np.abs(leads).max(axis=0) + ~leads.any(axis=0))
    moves = {  # each stays in the arms' span, and changes no gap by more than its own size
        "arms": np.cos(np.arange(1, len(instance.arms) + 1))[:, None] * instance.arms,
        "targets": closeness * np.roll(leads, 1, axis=0),
        "theta": instance.min_gap * tilt,
    }
    for name, move in moves.items():
        values = []
        for step in (-_STEP, 0, _STEP):
            moved = Instance(
                **numbers | {name: numbers[name] + step * move}, noise_sd=instance.noise_unit
            )
            values.append(rho_star(moved, solver="newton", tol=1e-8).value)
        low, high = sorted(np.diff(np.log(values)) / _STEP)
        slope = float(np.sum(getattr(gradient, name) * move)) / rho.high
        room = _SLOPE_ERROR * (1 + abs(slope))
        confirm(
            low - room <= slope <= high + room,
            f"the slope of log ρ* along the {name} is given as {slope:.6g}, where differences give "
            f"{low:.6g} to {high:.6g}.",
        )
    yield from equal(-float(numbers["theta"] @ gradient.theta), 2 * rho, "−θ·∇ρ* = 2ρ*")


@_stating(
    "Katz-Samuels et al., as recalled",
    "lb.gaussian_width is what plain draws give at its weights. It is no more than they give at "
    "other weights, or than 2ρ*·log K.",
    "A unique best target.",
    share=0.1,
)
def gaussian_width(instance: Instance) -> Parts:
    require(
        max(instance.arms.size, instance.targets.size) <= MAX_WIDTH_ENTRIES // 20,
        "a small instance",
    )
    width, design = estimate_width(instance, 0.0, 1 - 1e-6, 0), rho_star(instance)
    with suppress(TooCloseToCallError):
        low, high = _drawn_width(instance, width.weights)
        confirm(
            low <= width.value <= high,
            f"the width is given as {width.value:.6g}, where draws give {low:.6g} to {high:.6g}.",
        )
        for weights in (design.weights, np.full(len(design.weights), 1 / len(design.weights))):
            confirm(
                width.low <= _drawn_width(instance, weights)[1], "other weights have less width."
            )
    yield Inequality(width, 2 * math.log(len(instance.gaps)) * design, "γ* ≤ 2ρ*·log K")


def _drawn_width(instance: Instance, weights: Floats) -> tuple[float, float]:
    gaps = np.maximum(instance.gaps, instance.min_gap) / instance.noise_unit
    leads = (instance.targets[instance.best] - instance.targets) / gaps[:, None]
    if (own := ReferenceModel.of(instance.arms, leads).estimator(weights)) is None:
        return math.inf, math.inf
    draws = np.random.default_rng(1).normal(size=(own.points.shape[1], _DRAWS))
    largest = (own.points @ draws).max(axis=0)
    margin = _STANDARD_ERRORS * largest.std() / math.sqrt(_DRAWS)
    return float((largest.mean() - margin) ** 2), float((largest.mean() + margin) ** 2)


@_linear(
    "Eq. 16, with a tolerance",
    "For ε > 0, T* is the least value of the change-of-measure program over the right answers. It "
    "bounds the samples only in the limit as δ → 0.",
    _LINEAR,
    # On the second, the runner-up is the quickest answer to confirm.
    known=(
        instances.soare(2, 0.1),
        Instance(np.eye(2), [1, 0], targets=[[0, 1], [-0.1, 0], [-0.2, -1]]),
    ),
)
def characteristic_time_eps(instance: Instance) -> Parts:
    require(instance.is_linear(instance.dim) and instance.min_gap > 0, "linear means and no tie")
    require_small_program(instance)
    targets, gaps, eps = (
        instance.targets,
        instance.gaps,
        math.pi * float(instance.gaps[instance.gaps > 0].mean()),
    )
    values = [
        change_of_measure(
            instance,
            [
                (targets[z] - rival, gap - gaps[z] + eps)
                for rival, gap in zip(targets, gaps, strict=True)
                if (rival != targets[z]).any()
            ],
        )
        for z in np.flatnonzero(gaps < eps)
    ]
    yield from equal(
        characteristic_design(instance, Best(eps), "auto", 1e-6), minimum(values), "the best"
    )
    for question in other_questions(instance):
        if isinstance(question, Threshold):
            margins = np.abs(instance.target_means - question.level) + eps
            swaps = [(z, margin) for z, margin in zip(targets, margins, strict=True) if z.any()]
            time = characteristic_design(instance, question.with_eps(eps), "auto", 1e-6)
            yield from equal(time, change_of_measure(instance, swaps), "a threshold")
