"""Text for any value, which is the same in every process."""

import hashlib
import inspect
import re
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def text_of(value: Any) -> str:
    """Like `repr`, but with no memory address, no order of hashes, and no part left out."""
    if isinstance(value, np.ndarray | np.generic):
        return text_of(value.tolist()) if value.dtype != np.longdouble else str(value)
    if isinstance(value, Mapping):
        pairs = (f"{text_of(key)}: {text_of(own)}" for key, own in value.items())
        return f"{{{', '.join(sorted(pairs))}}}"
    if isinstance(value, Set):
        return f"{{{', '.join(sorted(map(text_of, value)))}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(text_of, value))}]"
    if inspect.isroutine(value) or inspect.isclass(value):
        return getattr(value, "__name__", "function")
    return repr(value) if isinstance(value, str) else _ADDRESS.sub("", repr(value))


def digest(value: Any) -> str:
    """Short, and different for different values."""
    return hashlib.sha256(text_of(value).encode(errors="replace")).hexdigest()[:16]
