"""Know a cell's instance and rewards again, on another machine or after a fit's last digits move.

Instance makers and samplers are functions, so they are known by what they return.
"""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from designs import Floats
from linbai.protocol import Batch
from linbai.simulation.rewards import Rewards, reward_model, reward_source
from linbai.simulation.trial import Outcome, Trial
from theory import Instance

Fingerprint = Any  # a dict as below or, in format 1, a hash

_TOLERANCE = 1e-7
_NEGLIGIBLE = 1e-13  # of a column's largest entry: what is left where terms cancel


def fingerprint(cell: Trial) -> Fingerprint:
    """A few weighted sums of the cell's numbers, which move only as far as those numbers do."""
    instance = cell.instance(0)
    unit, unequal_sds = instance.noise_unit, _unequal_sds(instance)
    if isinstance(cell.rewards, str):  # not by a draw, which can jump when its mean's digits move
        model, means = reward_model(instance, cell.rewards)
        source, rewards = type(model).__name__, model.sd(means)
    else:
        source, rewards = "sampler", _drawn_sums(instance, cell.rewards)
    parts = [instance.means / unit, instance.target_means / unit, np.log(unit)]
    for array in (np.r_[instance.arms, instance.targets], instance.gaps, rewards, *unequal_sds):
        largest = np.abs(array).max(axis=0)
        size = np.where(largest > 0, largest, 1)  # so that no column's unit hides another
        parts += [array / size, np.log(size)]
    misfit = [f"misfit {own.name}"] if (own := instance.problem.misfit).widens else []
    return {
        "shape": [len(instance.arms), len(instance.targets), list(instance.dims)],
        "rewards": " + ".join([source, *map(repr, instance.problem.covariance), *misfit]),
        "sums": [total for part in parts for total in _weighted_sums(np.ravel(part))],
    }


def is_same(saved: Fingerprint, now: Fingerprint, cell: Trial) -> bool:
    """Whether ``saved`` describes this cell, whose own fingerprint is ``now``."""
    if isinstance(saved, str):
        return saved in _digests(cell)
    return (
        (saved["shape"], saved["rewards"]) == (now["shape"], now["rewards"])
        and len(saved["sums"]) == len(now["sums"])
        and np.allclose(saved["sums"], now["sums"], rtol=_TOLERANCE, atol=_TOLERANCE)
    )


def is_fitted(cell: Trial) -> bool:
    """Whether the instance is a study's, or has an estimated noise sd."""
    return cell.sign is not None or cell.instance(0).problem.noise_df is not None


def has_regret(cell: Trial, number: int, outcome: Outcome) -> bool:
    """Whether a saved trial's answer has the same regret on the cell's instance."""
    instance = cell.instance(number)
    if max(outcome.answer, default=0) >= len(instance.targets):
        return False
    question = cell.scored_by.posed(instance.problem, cell.sign)
    regret = question.loss(outcome.answer, question.true_means(instance))
    return bool(abs(regret - outcome.regret) <= _TOLERANCE * instance.gaps.max())


def _unequal_sds(instance: Instance) -> list[Floats]:
    """The arms' sds as one more array to describe, unless they share one."""
    if instance.problem.noise.has_one_sd:
        return []
    return [np.full(instance.problem.n_arms, instance.noise_sd)]


def _drawn_sums(instance: Instance, rewards: Rewards) -> Floats:
    batch = Batch(np.arange(instance.problem.n_arms), 8)
    return reward_source(instance, rewards)(batch, np.random.default_rng(0), None).sums


def _weighted_sums(values: Floats) -> list[float]:
    """Three sums with irregular weights, so that no real change cancels in them all."""
    positions = np.arange(1, len(values) + 1)
    return [float(np.cos(rate * positions**1.5) @ values) for rate in (1, 2, 3)]


def _digests(cell: Trial) -> set[str]:
    """The hashes by which format 1 knew a cell. Its oldest files hash the noise sd in full."""
    instance = cell.instance(0)
    unit, unequal_sds = instance.noise_unit, _unequal_sds(instance)
    sums = _drawn_sums(instance, cell.rewards)
    arrays = [instance.arms, instance.targets, instance.gaps, sums, *unequal_sds]
    cleared = [np.where(np.abs(a) <= _NEGLIGIBLE * np.abs(a).max(axis=0), 0.0, a) for a in arrays]
    return {
        _digest(instance, f"{unit:.7g}", cleared),
        _digest(instance, float(unit), arrays),
        _digest(instance, float(f"{unit:.12g}"), arrays),
    }


def _digest(instance: Instance, noise_sd: float | str, arrays: Iterable[Floats]) -> str:
    digest = hashlib.sha256(repr((noise_sd, instance.dims, instance.arms.shape)).encode())
    for digits, power in map(np.frexp, arrays):
        digest.update(np.ldexp(np.round(digits * 2**24), power).tobytes())
    return digest.hexdigest()[:16]
