"""The claims that are checked by simulation, in our own words.

Each stands above its check, which follows the steps of the proof and then tests its conclusion.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import scipy
from scipy.special import rel_entr

from designs import MAX_RUNS, Floats, Interval, evaluate_design
from linbai import algorithms
from linbai.models import fit_runs
from linbai.models.fit import Estimate
from linbai.protocol import Batch, Context, Observation
from linbai.simulation.rewards import reward_source
from linbai.simulation.trial import Trial
from linbai.verification.simulated import RISK_TO_REFUTE, Lab, SimulatedClaim
from linbai.verification.steps.audits import Auditor
from linbai.verification.steps.elimination import Hypotheses
from theory import Best, Instance, bounds, instances
from theory.characteristic_time import characteristic_design, error_divergence
from theory.claims.checks import other_questions
from theory.claims.claim import Catalogue, confirm, require
from theory.claims.evidence import Inequality
from theory.claims.formulas import confirm_bounds
from theory.claims.generators import Space
from theory.claims.reference import ReferenceModel, TooCloseToCallError
from theory.complexities import rho_star, rounding_samples
from theory.misspecification import gamma, sufficient_dim
from theory.schedules import ceil_log

Parts = Iterator[Inequality]

_DELTA = 0.4
_TRIALS = 12  # with no failure, enough to show a chance below that at 99%
_LOOKS_AT_A_TIE = 10
_STEPS = (0, 1, 1.5, 2, 4)  # multiples of a lower bound on the mean samples
_QUICK = "newton"  # for TrackConfidence, whose every batch needs a new design


def _space(**options: Any) -> Any:
    return Space(min_dim=2, max_dim=3, min_arms=3, max_arms=5, extreme=False, **options).instances()


_LINEAR = "Linear means and a unique best target."
_SMOOTH = Instance.from_means([[1.0, 0], [0, 1.0], [0.7, 0.7], [0.2, 0.1]], [1, 0.3, 0.912, 0.229])
_EXACT = Instance([[1.0, 0, 0], [0, 1.0, 0], [0.8, 0, 1], [0, 0.5, 0.5]], [1, 0.4, 0])
# Section 7's instance, where the lemmas' B cannot afford every feature, in another unit.
_SECTION_7 = Instance(instances.model_selection(3, 0.05).arms, [0, 0, 8, 0], noise_sd=8)
# Enough arms and features for several phases of halving, and for optimal designs to matter.
_CROWDED = instances.sphere(11, 5, intrinsic_dim=2, rng=0)
SIMULATED = Catalogue()
_simulated = partial(SIMULATED.stating, kind=SimulatedClaim)
_linear = partial(_simulated, examples=_space(misspecified=False), known=(_EXACT,))
_selecting = partial(_linear, known=(_EXACT, _SECTION_7))
_measured = partial(
    _simulated, examples=_space(misspecified=False, targets="arms"), known=(_EXACT, _CROWDED)
)
_nearly_linear = partial(
    _simulated, examples=_space(misspecified=True, targets="subset"), known=(_SMOOTH,)
)


@_linear(
    "Tan's lecture",
    "Least squares overestimates b·θ by √(2·log(1/δ)) standard errors with probability at most δ.",
    "Linear means, and arms fixed in advance.",
)
def tail_bound(instance: Instance, lab: Lab) -> Parts:
    _true_dim(instance)
    distinct = (instance.targets != instance.targets[instance.best]).any(axis=1)
    require(bool(distinct.any()), "two targets with different features")
    rival = int(np.where(distinct, instance.gaps, -1).argmax())
    direction = (instance.targets[instance.best] - instance.targets[rival])[None]
    batch, delta = Batch(np.arange(instance.problem.n_arms), 3), 0.1
    variance = evaluate_design(instance.arms, direction, batch.counts)
    width = math.sqrt(2 * variance * math.log(1 / delta))
    source, rng = reward_source(instance, "gaussian"), np.random.default_rng(lab.seed)
    seen = [source(batch, rng, None) for _ in range(300 * lab.effort)]
    fits = [fit_runs(instance.problem, each).estimate(direction) for each in seen]
    with suppress(TooCloseToCallError):
        _confirm_fit(instance, direction, variance, seen[0], fits[0])
    errors = (np.array([fit.mean[0] for fit in fits]) - instance.gaps[rival]) / instance.noise_unit
    # The bound would pass noise that is far too small or somewhat too large. The exact law cannot.
    squares, risk = float(errors @ errors / variance), RISK_TO_REFUTE / 2
    confirm(
        scipy.stats.chi2.ppf(risk, len(errors))
        <= squares
        <= scipy.stats.chi2.isf(risk, len(errors))
        or instance.rounding > 1e-3 * math.sqrt(variance) * instance.noise_unit,
        f"simulated errors have {squares / len(errors):.3g} times the variance that they should.",
    )
    yield Inequality(lab.chance(errors >= width), delta)


def _confirm_fit(
    instance: Instance, direction: Floats, variance: float, seen: Observation, fit: Estimate
) -> None:
    own = ReferenceModel.of(instance.arms, direction).estimator(seen.counts.astype(float))
    assert own is not None  # every arm was pulled
    errors = math.sqrt(variance), fit.standard_error[0] / instance.noise_unit
    confirm(
        abs(fit.mean[0] - own.estimates(seen.means)[0]) <= own.blur(seen.means)
        and np.allclose(errors, math.sqrt(own.worst_row()), rtol=1e-5, atol=0),
        "the fit's estimate or standard error is not that of least squares.",
    )


@_selecting(
    "Lemma 1",
    "With probability 1 − δ, every survivor of GEMS-c is within 2^(1−n) of the best.",
    f"{_LINEAR} B ≥ max(64ρ*, 4ι(Y), r_d) at d*.",
)
def lemma1(instance: Instance, lab: Lab, *, misspecified: bool = False) -> Parts:
    eps = _resolution(instance, 1) if misspecified else 0.0
    proof, rounds = _hypotheses(instance, eps), _rounds(instance, eps)
    budget = max(proof.least, rounding_samples(proof.dimension, 1))
    lab.audit(instance, lambda auditor: auditor.gems_c(_DELTA, rounds, budget, proof))
    gems = (algorithms.GEMSm if misspecified else algorithms.GEMSc)(
        _DELTA, rounds=rounds, selection_budget=budget
    )

    def worst_survivor(trial: Trial, number: int) -> float:
        notes: dict[str, Any] = {}
        outcome = trial.run(number, lambda context, _: notes.update(context.notes))
        return instance.gaps[notes.get("output", [outcome.recommended])].max()

    gaps = lab.trials("runs", _TRIALS, instance, gems, measure=worst_survivor)
    misses = lab.chance(not Best(eps).accepts(gap) for gap in gaps)
    yield Inequality(misses, _DELTA, f"n = {rounds}, B = {budget:.6g}")


@_nearly_linear(
    "Lemma 8",
    "With probability 1 − δ, GEMS-m ends within ε of the best after log2(2/ε) rounds.",
    "d*(ε) exists, and B ≥ max(64ρ*(ε), 4ι(Y), r_d) there.",
)
def lemma8(instance: Instance, lab: Lab) -> Parts:
    return lemma1(instance, lab, misspecified=True)


@_selecting(
    "Lemma 2",
    "GEMS-b misses by 2^(1−n) or more with probability at most n·|Z|²·exp(−T/(640nρ*)).",
    f"{_LINEAR} 64ρ* ≤ B ≤ 128ρ* and T/n ≥ r_d + 1 at d*.",
)
def lemma2(instance: Instance, lab: Lab, *, misspecified: bool = False) -> Parts:
    eps = _resolution(instance, 1) if misspecified else 0.0
    confirm_bounds(instance, "least_selection_budget", "gems_b_error", eps=eps)
    least, rounds = bounds.least_selection_budget(instance, eps=eps), _rounds(instance, eps)
    bound = partial(bounds.gems_b_error, instance, rounds=rounds, eps=eps)
    try:
        bound(1)
    except bounds.NotApplicableError:  # the gaps are too large for the printed form
        bound = partial(bound, selection_budget=least)
    if (budget := bounds.smallest_budget(bound, _DELTA)) < math.inf:
        proof = replace(_hypotheses(instance, eps), round_risk=bound(int(budget)) / rounds)
        lab.audit(instance, lambda auditor: auditor.gems_b(int(budget), rounds, least, proof))
    yield from _at_budget(
        instance, lab, bound, partial(algorithms.GEMSb, rounds=rounds, selection_budget=least), eps
    )


@_nearly_linear(
    "Lemma 9",
    "GEMS-b misses by more than ε with probability at most n·|Z|²·exp(−T/(2560nρ*(ε))).",
    "d*(ε) exists, with Lemma 2's conditions there, and n ≥ log2(2/ε).",
)
def lemma9(instance: Instance, lab: Lab) -> Parts:
    return lemma2(instance, lab, misspecified=True)


@_linear(
    "Lemma 3",
    "The expected divergence of a run between two instances is at least the binary "
    "divergence between an event's two probabilities.",
    _LINEAR,
    share=0.02,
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


@_linear(
    "Theorem 1",
    "A method with error δ for every θ averages at least ρ*·log(1/(2.4δ)) samples. The check "
    "runs TrackConfidence, told d*.",
    f"{_LINEAR} δ ≤ 0.15.",
    share=0.01,
)
def theorem1(instance: Instance, lab: Lab) -> Parts:
    delta = 0.05
    confirm_bounds(instance, "adaptive_samples_lower")
    floor, known = bounds.adaptive_samples_lower(instance, delta), _in_true_model(instance)
    runs = lab.trials("runs", 30, known, algorithms.TrackConfidence(delta), solver=_QUICK)
    yield from _no_fewer_samples(lab, runs, floor, floor, math.log(1 / (2.4 * delta)) / 2, delta)


@_linear(
    "Theorem 1, for any question",
    "A method with error δ for every θ averages at least T*·kl(δ, 1 − δ) samples. The check "
    "runs TrackConfidence, told d*, for the top few, a threshold and a control.",
    "Linear means and a unique answer.",
    share=0.01,
)
def characteristic_time_bound(instance: Instance, lab: Lab) -> Parts:
    delta, known = 0.05, _in_true_model(instance)
    divergence = error_divergence(delta)
    for question in other_questions(known):
        floor = characteristic_design(known, question, "auto", 1e-6).lower_bound * divergence
        method = algorithms.TrackConfidence(delta, question=question)
        runs = lab.trials(repr(question), 20, known, method, solver=_QUICK)
        for part in _no_fewer_samples(lab, runs, floor, floor / 2, divergence / 2, delta):
            yield replace(part, name=f"{question}, {part.name}")


def _no_fewer_samples(
    lab: Lab, runs: list[Any], floor: float, early: float, divergence: float, delta: float
) -> Parts:
    """The runs average at least ``floor`` samples.

    A mean has no binomial upper bound, so a violation is sought in what the same change of measure
    says of stops within ``early`` samples: their chance p has kl(p, δ) ≤ ``divergence``.
    """
    most = scipy.optimize.brentq(lambda p: _kl(p, delta) - divergence, delta, 1)
    yield Inequality(
        lab.chance(run.correct and run.samples <= early for run in runs), most, "early stops"
    )
    # A mean is the area under the chance of taking at least so many.
    chances = [
        lab.chance((run.samples >= multiple * floor for run in runs), among=len(_STEPS) - 1).low
        for multiple in _STEPS[1:]
    ]
    mean_at_least = floor * float(np.diff(_STEPS) @ chances)
    yield Inequality(floor, Interval(mean_at_least, math.inf), "mean samples")


@_linear(
    "Theorem 2",
    "With ½ρ*·log(1/δ) samples fixed in advance, least squares errs with probability at "
    "least δ. The check uses the ρ* design itself.",
    f"{_LINEAR} δ ≤ 0.015.",
)
def theorem2(instance: Instance, lab: Lab) -> Parts:
    delta, known = 0.015, _in_true_model(instance)
    confirm_bounds(instance, "static_samples_lower", "static_error_lower")
    budget = math.floor(bounds.static_samples_lower(instance, delta))
    lab.audit(known, lambda auditor: auditor.phased("Static"))
    if budget >= known.problem.rank:  # with fewer runs there may be no fit at all
        oracle = algorithms.Static(budget, design=rho_star(known))
        errors = lab.chance(not run.correct for run in lab.trials("runs", 250, known, oracle))
        yield Inequality(delta, errors, f"N = {budget}")


@_selecting(
    "Theorem 3",
    "With probability 1 − δ, Algorithm 2 recommends the best from loop ℓ* on, which ends "
    "within bounds.adaptive_gems_samples. The check follows it one loop further.",
    _LINEAR,
)
def theorem3(instance: Instance, lab: Lab, *, misspecified: bool = False) -> Parts:
    eps = _resolution(instance, 2) if misspecified else 0.0
    confirm_bounds(
        instance, "sufficient_loop", "adaptive_gems_samples", "robust_gems_samples", eps=eps
    )
    if misspecified:
        algorithm: Any = algorithms.RobustGEMS(_DELTA, eps=eps)
        samples = bounds.robust_gems_samples(instance, _DELTA, eps=eps)
    else:
        algorithm = algorithms.AdaptiveGEMS(_DELTA)
        samples = bounds.adaptive_gems_samples(instance, _DELTA)
    require(samples < 1e13, "a bound below 1e13 samples")
    last = bounds.sufficient_loop(instance, eps=eps, base=algorithm.base)
    proof = _hypotheses(instance, eps)
    if misspecified:
        lab.audit(instance, lambda auditor: auditor.algorithm7(_DELTA, eps, last, proof))
    else:
        lab.audit(instance, lambda auditor: auditor.algorithm2(_DELTA, last + 1, proof))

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


@_nearly_linear(
    "Theorem 5",
    "With probability 1 − δ, Algorithm 7 recommends within 2ε from loop ℓ* on, which ends "
    "within bounds.robust_gems_samples. The check follows it one loop further.",
    "d*(ε) exists, and every target is an arm.",
    share=0.02,
)
def theorem5(instance: Instance, lab: Lab) -> Parts:
    return theorem3(instance, lab, misspecified=True)


@_measured(
    "Theorem 4",
    "Algorithm 4's error falls exponentially in the budget, as bounds.select_validate_error "
    "states.",
    f"{_LINEAR} Every target is an arm.",
    share=0.01,
)
def theorem4(instance: Instance, lab: Lab, *, misspecified: bool = False) -> Parts:
    eps = _resolution(instance, 2) if misspecified else 0.0
    confirm_bounds(instance, "select_validate_error", "smallest_budget", eps=eps)
    bound = partial(bounds.select_validate_error, instance, eps=eps)
    budget, proof = min(bounds.smallest_budget(bound, _DELTA), MAX_RUNS), _hypotheses(instance, eps)
    lab.audit(instance, lambda auditor: auditor.algorithm4(int(budget), proof))
    yield from _at_budget(instance, lab, bound, algorithms.SelectValidate, 2 * eps)


@_nearly_linear(
    "Theorem 6",
    "The chance that Algorithm 4 misses by more than 2ε falls exponentially in the budget.",
    "d*(ε) exists, and every target is an arm.",
    share=0.01,
)
def theorem6(instance: Instance, lab: Lab) -> Parts:
    return theorem4(instance, lab, misspecified=True)


@_measured(
    "Yang and Tan",
    "OD-LinBAI errs with probability at most (4K/d + 3·log2 d)·exp(−m/(32·H2,lin)).",
    f"{_LINEAR} The targets are the arms.",
)
def od_linbai(instance: Instance, lab: Lab) -> Parts:
    require(instance.min_gap > 0, "a unique best target")
    bound = partial(bounds.od_linbai_error, instance)
    bound(1)  # which refuses an instance that the theorem does not cover
    confirm_bounds(instance, "od_linbai_error", "smallest_budget")
    lab.audit(instance, lambda auditor: auditor.phased("ODLinBAI"))
    yield from _at_budget(instance, lab, bound, algorithms.ODLinBAI, 0.0)


@_measured(
    "The lecture's rivals",
    "GSE, LinearExploration and Sequential Halving pull and keep what their rules say. Their "
    "error bounds have no stated constants, so those are not checked.",
    "Every target is an arm.",
    share=0.02,
)
def halving_rules(instance: Instance, lab: Lab) -> Parts:
    require(instance.problem.target_arms is not None, "every target to be an arm")
    require(instance.problem.rank > 0, "an arm with some feature")
    for name in ("GSE", "LinearExploration", "SequentialHalving"):
        lab.audit(instance, partial(Auditor.phased, name=name))
    return iter(())


@_selecting(
    "Fiez et al., as in Section 7",
    "RAGE stops with a wrong answer with probability at most δ.",
    _LINEAR,
)
def rage(instance: Instance, lab: Lab) -> Parts:
    require(instance.min_gap > 0, "a unique best target")
    proof = Hypotheses(_true_dim(instance), least=0)
    lab.audit(instance, lambda auditor: auditor.rage(_DELTA, proof))
    runs = lab.trials("runs", _TRIALS, instance, algorithms.RAGE(_DELTA))
    yield Inequality(lab.chance(run.stopped and not run.correct for run in runs), _DELTA)


@_linear(
    "TrackConfidence's guarantee",
    "TrackConfidence errs with probability at most δ. The check ties the two leading targets, "
    "when it may stop with probability at most 2δ.",
    "Two targets with different features.",
    share=0.01,
)
def track_confidence(instance: Instance, lab: Lab) -> Parts:
    """A tie is the limit of instances on which either answer is wrong, so it is the hardest."""
    rivals = np.flatnonzero((instance.targets != instance.targets[instance.best]).any(axis=1))
    require(len(rivals) > 0, "two targets with different features")
    pair = instance.targets[[instance.best, rivals[instance.gaps[rivals].argmin()]]]
    tie = Instance(
        instance.arms, np.zeros(instance.dim), targets=pair, noise_sd=instance.noise_unit
    )

    def stops(trial: Trial, number: int) -> bool:
        batches = count(1)
        return trial.run(number, lambda *_: next(batches) > _LOOKS_AT_A_TIE).stopped

    delta = 0.1
    method = algorithms.TrackConfidence(delta)
    stopped = lab.trials("runs", 50, tie, method, solver=_QUICK, measure=stops)
    yield Inequality(lab.chance(stopped), 2 * delta, "stops in a tie")


def _at_budget(instance: Instance, lab: Lab, bound: Any, algorithm: Any, tolerated: float) -> Parts:
    budget = bounds.smallest_budget(bound, _DELTA)
    if budget < math.inf:
        runs = lab.trials("runs", _TRIALS, instance, algorithm(budget))
        misses = lab.chance(not Best(tolerated).accepts(run.regret) for run in runs)
        yield Inequality(misses, max(bound(budget), 1e-300), f"budget = {budget:.3g}")


def _hypotheses(instance: Instance, eps: float) -> Hypotheses:
    """Of Lemma 1 or, for ε > 0, of Lemma 8."""
    d = (sufficient_dim(instance, eps) or instance.dim) if eps else _true_dim(instance)
    confirm_bounds(instance, "least_selection_budget", eps=eps)
    least = bounds.least_selection_budget(instance, eps=eps)
    return Hypotheses(d, least, eps > 0, _rounds(instance, eps) if eps else math.inf)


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
