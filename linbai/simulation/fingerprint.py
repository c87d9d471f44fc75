"""Know a cell's instance and rewards again, on another machine or under another NumPy.

Instance makers and samplers are functions, so they are known by what they return.
"""

import hashlib
from collections.abc import Iterable

import numpy as np

from designs import Floats
from linbai.protocol import Batch
from linbai.simulation.rewards import reward_source
from linbai.simulation.trial import Trial
from theory.instance import Instance
from theory.problem import has_one_sd

OtherFeatures = tuple[Floats, Floats] | None  # arms and targets that span the same models

_NEGLIGIBLE = 1e-13  # of a column's largest entry: what is left where terms cancel
_MOST_STEPS = 4096  # in the last digit of the noise sd
_MOST_BYTES = 2e9  # hashed in trying them


def fingerprint(cell: Trial) -> str:
    """A digest of the cell's numbers, to seven digits."""
    instance, arrays = _contents(cell)
    cleared = (np.where(np.abs(a) <= _NEGLIGIBLE * np.abs(a).max(axis=0), 0.0, a) for a in arrays)
    return _digest(instance, f"{instance.noise_unit:.7g}", _packed(cleared))


def has_fingerprint(cell: Trial, saved: object, other_features: OtherFeatures) -> bool:
    """Whether ``saved`` is the cell's digest, in the form above or with the noise sd in full.

    In the second form the sd's last digits may differ, so its neighbours are tried too.
    """
    if saved == fingerprint(cell):
        return True
    instance, arrays = _contents(cell)
    for features in filter(None, [arrays[:2], other_features]):
        packed = _packed([*features, *arrays[2:]])
        steps = int(min(_MOST_STEPS, _MOST_BYTES / len(packed) / 2))
        for step in sorted(range(-steps, steps + 1), key=abs):
            noise_sd = float(instance.noise_unit + step * np.spacing(instance.noise_unit))
            if saved == _digest(instance, noise_sd, packed):
                return True
    return False


def _contents(cell: Trial) -> tuple[Instance, tuple[Floats, ...]]:
    instance = cell.instance(0)
    batch = Batch(np.arange(instance.problem.n_arms), 8)
    sums = reward_source(instance, cell.rewards)(batch, np.random.default_rng(0), None).sums
    problem = instance.problem
    noise = [] if has_one_sd(problem) else [np.asarray(instance.noise_sd) * np.ones(problem.n_arms)]
    return instance, (instance.arms, instance.targets, instance.gaps, sums, *noise)


def _packed(arrays: Iterable[Floats]) -> bytes:
    parts = (np.frexp(array) for array in arrays)
    return b"".join(np.ldexp(np.round(digits * 2**24), power).tobytes() for digits, power in parts)


def _digest(instance: Instance, noise_sd: float | str, packed: bytes) -> str:
    digest = hashlib.sha256(repr((noise_sd, instance.dims, instance.arms.shape)).encode())
    digest.update(packed)
    return digest.hexdigest()[:16]
