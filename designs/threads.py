"""One BLAS thread while we compute.

NumPy and SciPy each bring a thread pool, and the two fight over small matrices. One thread is
faster here, and it makes results the same in every process. Entry points get it from `numerics`.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before the controller looks for it)
from threadpoolctl import ThreadpoolController

_controller = ThreadpoolController()
_lock = threading.Lock()
_limit = ExitStack()
_users = 0


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit BLAS to one thread; the last caller to leave restores the process-wide setting."""
    global _users
    with _lock:
        if _users == 0:
            _limit.enter_context(_controller.limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limit.close()
