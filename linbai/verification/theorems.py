"""The papers' probabilistic claims. Each is tested at a budget where its bound bites."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import rel_entr

from designs import Interval, evaluate_design
from linbai import algorithms
from linbai.inference.fit import fit_batch
from linbai.protocol import Batch, Context
from linbai.simulation.rewards import reward_source
from linbai.simulation.trial import Trial
from linbai.verification.simulated import Lab, SimulatedClaim
from theory import bounds
from theory.characteristic_time import characteristic_design, error_divergence
from theory.claims.checks import other_questions
from theory.claims.claim import require
from theory.claims.evidence import Inequality
from theory.claims.generators import Space
from theory.complexities import rho_star, rounding_samples
from theory.instance import Instance
from theory.misspecification import gamma, sufficient_dim
from theory.questions import Best
from theory.schedules import ceil_log

Parts = Iterator[Inequality]

_DELTA = 0.4
_TRIALS = 12  # with no failure, enough to show a chance below that at 99%


def tail_bound(instance: Instance, lab: Lab) -> Parts:
    _true_dim(instance)
    distinct = (instance.targets != instance.targets[instance.best]).any(axis=1)
    require(bool(distinct.any()), "two targets with different features")
    rival = int(np.where(distinct, instance.gaps, -1).argmax())
    direction = (instance.targets[instance.best] - instance.targets[rival])[None]
    batch, delta = Batch(np.arange(instance.problem.n_arms), 3), 0.1
    width = math.sqrt(
        2 * evaluate_design(instance.arms, direction, batch.counts) * math.log(1 / delta)
    )
    source, rng = reward_source(instance, "gaussian"), np.random.default_rng(lab.seed)
    estimates = [
        fit_batch(instance.problem, source(batch, rng, None)).estimate(direction).mean[0]
        for _ in range(300 * lab.effort)
    ]
    yield Inequality(
        lab.chance(np.array(estimates) - instance.gaps[rival] >= width * instance.noise_unit), delta
    )


def lemma1(instance: Instance, lab: Lab, *, misspecified: bool = False) -> Parts:
    eps = _resolution(instance, 1) if misspecified else 0.0
    d = sufficient_dim(instance, eps) if eps else _true_dim(instance)
    budget = max(bounds.least_selection_budget(instance, eps=eps), rounding_samples(d or 1, 1))
    rounds = _rounds(instance, eps)
    gems = (algorithms.GEMSm if misspecified else algorithms.GEMSc)(
        _DELTA, rounds=rounds, selection_budget=budget
    )

    def worst_survivor(trial: Trial, number: int) -> float:
        notes: dict[str, Any] = {}
        outcome = trial.run(number, lambda context, _: notes.update(context.notes))
        return instance.gaps[notes.get("output", [outcome.recommended])].max()

    gaps = lab.trials("runs", _TRIALS, instance, gems, measure=worst_survivor)
    yield Inequality(
        lab.chance(not Best(eps).accepts(gap) for gap in gaps),
        _DELTA,
        f"n = {rounds}, B = {budget:.6g}",
    )


def lemma2(instance: Instance, lab: Lab, *, misspecified: bool = False) -> Parts:
    eps = _resolution(instance, 1) if misspecified else 0.0
    least, rounds = bounds.least_selection_budget(instance, eps=eps), _rounds(instance, eps)
    bound = partial(bounds.gems_b_error, instance, rounds=rounds, eps=eps)
    try:
        bound(1)
    except bounds.NotApplicableError:  # the gaps are too large for the printed form
        bound = partial(bound, selection_budget=least)
    yield from _at_budget(
        instance, lab, bound, partial(algorithms.GEMSb, rounds=rounds, selection_budget=least), eps
    )


def lemma3(instance: Instance, lab: Lab) -> Parts:
    _true_dim(instance)
    require(instance.min_gap > 0, "a unique best target")
    budget = 4 * instance.problem.rank
    # The alternative negates every mean. With this noise, the divergence of a run is at most 1.
    options = instance.problem.options() | {
        "noise_sd": np.abs(instance.means).max() * math.sqrt(2 * budget)
    }
    truth, other = (
        Instance.from_means(
            instance.arms,
            sign * instance.means,
            target_means=sign * instance.target_means,
            **options,
        )
        for sign in (1, -1)
    )
    per_pull = 2 * (truth.means / truth.noise_unit) ** 2

    def measure(trial: Trial, number: int) -> tuple[bool, bool]:
        batches: list[Any] = []
        outcome = trial.run(number, lambda _, batch: batches.append(batch))
        divergence = sum(per_pull[batch.indices] @ batch.counts for batch in batches if batch)
        # A coin with the run's divergence as its chance makes the mean a binomial proportion.
        coin = np.random.default_rng([lab.seed, number]).random() < divergence
        return outcome.recommended == truth.best, coin

    algorithm = algorithms.TrackBudget(budget, batches=2)
    here, there = (
        lab.trials(name, 100, world, algorithm, measure=measure)
        for name, world in [("θ", truth), ("−θ", other)]
    )
    p, q = lab.chance(picked for picked, _ in here), lab.chance(picked for picked, _ in there)
    near = _kl(p.low, q.high) if p.low > q.high else _kl(p.high, q.low) if q.low > p.high else 0.0
    far = max(_kl(p.high, q.low), _kl(p.low, q.high))
    yield Inequality(Interval(near, far), lab.chance(coin for _, coin in here))


def theorem1(instance: Instance, lab: Lab) -> Parts:
    delta = 0.05
    floor, known = bounds.adaptive_samples_lower(instance, delta), _in_true_model(instance)
    runs = lab.trials("runs", 30, known, algorithms.TrackConfidence(delta))
    yield from _no_fewer_samples(lab, runs, floor, floor, math.log(1 / (2.4 * delta)) / 2, delta)


def samples_for_any_question(instance: Instance, lab: Lab) -> Parts:
    delta, known = 0.05, _in_true_model(instance)
    divergence = error_divergence(delta)
    for question in other_questions(known):
        floor = characteristic_design(known, question, "auto", 1e-6).lower_bound * divergence
        method = algorithms.TrackConfidence(delta, question=question)
        runs = lab.trials(repr(question), 20, known, method)
        for part in _no_fewer_samples(lab, runs, floor, floor / 2, divergence / 2, delta):
            yield replace(part, name=f"{question}, {part.name}")


def _no_fewer_samples(
    lab: Lab, runs: list[Any], floor: float, early: float, divergence: float, delta: float
) -> Parts:
    """The runs average at least ``floor`` samples.

    A mean has no binomial upper bound, so a violation is sought in what the same change of measure
    says of stops within ``early`` samples: their chance p has kl(p, δ) ≤ ``divergence``.
    """
    most = brentq(lambda p: _kl(p, delta) - divergence, delta, 1)
    yield Inequality(
        lab.chance(run.correct and run.samples <= early for run in runs), most, "early stops"
    )
    mean_at_least = lab.chance(run.samples >= 2 * floor for run in runs).low * 2 * floor
    yield Inequality(floor, Interval(mean_at_least, math.inf), "mean samples")


def theorem2(instance: Instance, lab: Lab) -> Parts:
    delta, known = 0.015, _in_true_model(instance)
    budget = math.floor(bounds.static_samples_lower(instance, delta))
    if budget >= known.problem.rank:  # with fewer runs there may be no fit at all
        oracle = algorithms.Static(budget, design=rho_star(known))
        yield Inequality(
            delta,
            lab.chance(not run.correct for run in lab.trials("runs", 250, known, oracle)),
            f"N = {budget}",
        )


def theorem3(instance: Instance, lab: Lab, *, misspecified: bool = False) -> Parts:
    eps = _resolution(instance, 2) if misspecified else 0.0
    if misspecified:
        algorithm: Any = algorithms.RobustGEMS(_DELTA, eps=eps)
        samples = bounds.robust_gems_samples(instance, _DELTA, eps=eps)
    else:
        algorithm, samples = (
            algorithms.AdaptiveGEMS(_DELTA),
            bounds.adaptive_gems_samples(instance, _DELTA),
        )
    require(samples < 1e13, "a bound below 1e13 samples")
    last = bounds.sufficient_loop(instance, eps=eps, base=algorithm.base)

    def fails(trial: Trial, number: int) -> bool:
        """Whether loop ℓ* ends late, or its recommendation or the next loop's is wrong."""
        faults = []

        def watch(context: Context, batch: Batch | None) -> bool:
            loop, arm = context.notes.get("loop", 0), context.recommendation
            if batch is None or loop > last:
                faults.append(arm is None or not Best(2 * eps).accepts(instance.gaps[arm]))
            else:
                faults.append(loop > 0 and context.spent + batch.total > samples)
            return loop > last + 1

        trial.run(number, watch)
        return any(faults)

    failures = lab.trials("runs", _TRIALS, instance, algorithm, horizon=10**14, measure=fails)
    yield Inequality(lab.chance(failures), _DELTA, f"ℓ* = {last}, N = {samples:.3g}")


def theorem4(instance: Instance, lab: Lab, *, misspecified: bool = False) -> Parts:
    eps = _resolution(instance, 2) if misspecified else 0.0
    yield from _at_budget(
        instance,
        lab,
        partial(bounds.select_validate_error, instance, eps=eps),
        algorithms.SelectValidate,
        2 * eps,
    )


def od_linbai(instance: Instance, lab: Lab) -> Parts:
    require(instance.min_gap > 0, "a unique best target")
    yield from _at_budget(
        instance, lab, partial(bounds.od_linbai_error, instance), algorithms.ODLinBAI, 0.0
    )


def _at_budget(instance: Instance, lab: Lab, bound: Any, algorithm: Any, tolerated: float) -> Parts:
    budget = bounds.smallest_budget(bound, _DELTA)
    if budget < math.inf:
        runs = lab.trials("runs", _TRIALS, instance, algorithm(budget))
        yield Inequality(
            lab.chance(not Best(tolerated).accepts(run.regret) for run in runs),
            max(bound(budget), 1e-300),
            f"budget = {budget:.3g}",
        )


def _resolution(instance: Instance, multiple: int) -> float:
    """An ε that the models can reach, such that some target is more than ``multiple``·ε behind."""
    eps = max(gamma(instance), instance.min_gap / multiple / 2)
    require(
        0 < multiple * eps < instance.gaps.max() and sufficient_dim(instance, eps) is not None,
        "a model accurate enough to rule out some target",
    )
    return eps


def _rounds(instance: Instance, eps: float) -> int:
    return max(1, ceil_log(2 * instance.noise_unit / (eps or instance.min_gap)))


def _true_dim(instance: Instance) -> int:
    require(instance.intrinsic_dim is not None, "linear means")
    return instance.intrinsic_dim or instance.dim


def _in_true_model(instance: Instance) -> Instance:
    d = _true_dim(instance)
    return Instance.from_means(
        instance.arms[:, :d],
        instance.means,
        targets=instance.targets[:, :d],
        target_means=instance.target_means,
        noise_sd=instance.noise_unit,
    )


def _kl(p: float, q: float) -> float:
    return float(rel_entr(p, q) + rel_entr(1 - p, 1 - q))


def _space(**options: Any) -> Any:
    return Space(min_dim=2, max_dim=3, min_arms=3, max_arms=5, extreme=False, **options).instances()


_LINEAR = "Linear means and a unique best target."
_SMOOTH = Instance.from_means([[1.0, 0], [0, 1.0], [0.7, 0.7], [0.2, 0.1]], [1, 0.3, 0.912, 0.229])
_EXACT = Instance([[1.0, 0, 0], [0, 1.0, 0], [0.8, 0, 1], [0, 0.5, 0.5]], [1, 0.4, 0])
_linear = partial(SimulatedClaim, examples=_space(misspecified=False), known=(_EXACT,))
_measured = partial(
    SimulatedClaim, examples=_space(misspecified=False, targets="arms"), known=(_EXACT,)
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
        tail_bound,
    ),
    _linear(
        "lemma1",
        "Lemma 1",
        "With probability 1 − δ, every survivor of GEMS-c is within 2^(1−n) of the best.",
        f"{_LINEAR} B ≥ max(64ρ*, 4ι(Y), r_d) at d*.",
        lemma1,
    ),
    _linear(
        "lemma2",
        "Lemma 2",
        "GEMS-b misses by 2^(1−n) or more with probability at most n·|Z|²·exp(−T/(640nρ*)).",
        f"{_LINEAR} 64ρ* ≤ B ≤ 128ρ* and T/n ≥ r_d + 1 at d*.",
        lemma2,
    ),
    _linear(
        "lemma3",
        "Lemma 3",
        "The expected divergence of a run between two instances is at least the binary "
        "divergence between an event's two probabilities.",
        _LINEAR,
        lemma3,
        share=0.02,
    ),
    _nearly_linear(
        "lemma8",
        "Lemma 8",
        "With probability 1 − δ, GEMS-m ends within ε of the best after log2(2/ε) rounds.",
        "d*(ε) exists, and B ≥ max(64ρ*(ε), 4ι(Y), r_d) there.",
        partial(lemma1, misspecified=True),
    ),
    _nearly_linear(
        "lemma9",
        "Lemma 9",
        "GEMS-b misses by more than ε with probability at most n·|Z|²·exp(−T/(2560nρ*(ε))).",
        "d*(ε) exists, with Lemma 2's conditions there, and n ≥ log2(2/ε).",
        partial(lemma2, misspecified=True),
    ),
    _linear(
        "theorem1",
        "Theorem 1",
        "A method with error δ for every θ averages at least ρ*·log(1/(2.4δ)) samples. The check "
        "runs TrackConfidence, told d*.",
        f"{_LINEAR} δ ≤ 0.15.",
        theorem1,
        share=0.01,
    ),
    _linear(
        "characteristic_time_bound",
        "Theorem 1, for any question",
        "A method with error δ for every θ averages at least T*·kl(δ, 1 − δ) samples. The check "
        "runs TrackConfidence, told d*, for the top few, a threshold and a control.",
        "Linear means and a unique answer.",
        samples_for_any_question,
        share=0.01,
    ),
    _linear(
        "theorem2",
        "Theorem 2",
        "With ½ρ*·log(1/δ) samples fixed in advance, least squares errs with probability at "
        "least δ. The check uses the ρ* design itself.",
        f"{_LINEAR} δ ≤ 0.015.",
        theorem2,
    ),
    _linear(
        "theorem3",
        "Theorem 3",
        "With probability 1 − δ, Algorithm 2 recommends the best from loop ℓ* on, which ends "
        "within bounds.adaptive_gems_samples. The check follows it one loop further.",
        _LINEAR,
        theorem3,
    ),
    _measured(
        "theorem4",
        "Theorem 4",
        "Algorithm 4's error falls exponentially in the budget, as bounds.select_validate_error "
        "states.",
        f"{_LINEAR} Every target is an arm.",
        theorem4,
        share=0.01,
    ),
    _nearly_linear(
        "theorem5",
        "Theorem 5",
        "With probability 1 − δ, Algorithm 7 recommends within 2ε from loop ℓ* on, which ends "
        "within bounds.robust_gems_samples. The check follows it one loop further.",
        "d*(ε) exists, and every target is an arm.",
        partial(theorem3, misspecified=True),
        share=0.02,
    ),
    _nearly_linear(
        "theorem6",
        "Theorem 6",
        "The chance that Algorithm 4 misses by more than 2ε falls exponentially in the budget.",
        "d*(ε) exists, and every target is an arm.",
        partial(theorem4, misspecified=True),
        share=0.01,
    ),
    _measured(
        "od_linbai",
        "Yang and Tan",
        "OD-LinBAI errs with probability at most (4K/d + 3·log2 d)·exp(−m/(32·H2,lin)).",
        f"{_LINEAR} The targets are the arms.",
        od_linbai,
    ),
)
