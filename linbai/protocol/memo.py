"""A bounded memo of designs. Trials meet the same programs again and again.

Every entry is a pure function of its key, so results never depend on what ran before.
"""

import hashlib
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import LRUCache

from designs import MAX_RUNS, Design, Information
from linbai.protocol.messages import Batch

T = TypeVar("T")

_MAX_BYTES = 100_000_000
_entries: LRUCache = LRUCache(_MAX_BYTES, getsizeof=lambda entry: entry[1])
_roundings: WeakKeyDictionary[Design, LRUCache] = WeakKeyDictionary()
_lock = threading.Lock()


def memoised(function: Callable[..., T], *arrays: np.ndarray, **options: Hashable) -> T:
    """``function(*arrays, **options)``, computed once for equal arguments."""
    key = (function, *map(_fingerprint, arrays), *options.items())
    with _lock:
        entry = _entries.get(key)
    if entry is None:
        result: Any = function(*arrays, **options)
        held = (
            3 * sum(array.nbytes for array in arrays)
            if isinstance(result, Design | Information)
            else getattr(result, "nbytes", 8 * len(arrays[0]))
        )
        entry = (result, min(2000 + held, _MAX_BYTES))
        with _lock:
            _entries[key] = entry
    return entry[0]


def rounded(design: Design, n: int) -> Batch:
    """``design.round(n)`` as a batch. A larger ``n`` than any horizon allows is cut to that."""
    with _lock:
        known = _roundings.setdefault(design, LRUCache(32))
        batch = known.get(n)
    if batch is None:
        batch = Batch.from_counts(design.round(min(n, MAX_RUNS)))
        with _lock:
            known[n] = batch
    return batch


def clear() -> None:
    """Forget everything, as a benchmark must."""
    with _lock:
        _entries.clear()


def _fingerprint(array: np.ndarray) -> tuple[tuple[int, ...], bytes]:
    return array.shape, hashlib.sha256(array.tobytes()).digest()
