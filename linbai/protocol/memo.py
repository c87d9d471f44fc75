"""A bounded memo of designs. Trials meet the same programs again and again.

Every entry is a pure function of its key, so results never depend on what ran before.
"""

import hashlib
import threading
import weakref
from collections.abc import Callable, Hashable
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache, cached

from designs import MAX_RUNS, Design, Information, watched_by
from linbai.protocol.messages import Batch

T = TypeVar("T")

_RESULT_BYTES, _ROUNDING_BYTES = 100_000_000, 20_000_000
_OVERHEAD = 2000  # bytes of an entry, beyond its arrays


def memoised(function: Callable[..., T], *arrays: np.ndarray, **options: Hashable) -> T:
    """``function(*arrays, **options)``, computed once for equal arguments."""
    return _result_and_size(function, arrays, options)[0]


@cached(
    LRUCache(_ROUNDING_BYTES, getsizeof=lambda batch: _OVERHEAD + 2 * batch.counts.nbytes),
    key=lambda design, n: (weakref.ref(design), n),  # so that it keeps no design alive
    lock=threading.Lock(),
)
def rounded(design: Design, n: int) -> Batch:
    """``design.round(n)`` as a batch. A larger ``n`` than any horizon allows is cut to that."""
    return Batch.from_counts(design.round(min(n, MAX_RUNS)))


def clear() -> None:
    """Forget everything, as a benchmark must."""
    _result_and_size.cache_clear()
    rounded.cache_clear()


def _key(function: Hashable, arrays: tuple[np.ndarray, ...], options: dict[str, Any]) -> Hashable:
    contents = ((array.shape, hashlib.sha256(array.tobytes()).digest()) for array in arrays)
    return function, *contents, *options.items()


@cached(LRUCache(_RESULT_BYTES, getsizeof=itemgetter(1)), key=_key, lock=threading.Lock())
def _result_and_size(
    function: Callable[..., Any], arrays: tuple[np.ndarray, ...], options: dict[str, Any]
) -> tuple[Any, int]:
    with watched_by(None):  # what is remembered must not depend on who asked first
        result = function(*map(np.asarray, arrays), **options)
    held = (
        4 * sum(array.nbytes for array in arrays)
        if isinstance(result, Design | Information)
        else getattr(result, "nbytes", 8 * len(arrays[0]))
    )
    return result, min(_OVERHEAD + held, _RESULT_BYTES)
