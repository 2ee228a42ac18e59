"""Spend the user's BLAS threads on whole blocks instead.

Products of the size used here run several times slower on two BLAS threads than on one. So BLAS is
held to one thread, and as many workers as it was allowed each take blocks of their own.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, seen only once it is loaded.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _Hold:
    """BLAS's limit is global, so fits that overlap share one hold and the last releases it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._allowed = 1
        self._limit: Any = None

    def __enter__(self) -> int:
        with self._lock:
            if not self._holders:
                counts = [library.num_threads for library in _blas().lib_controllers]
                self._allowed = min(counts, default=1)
                self._limit = _blas().limit(limits=1)
            self._holders += 1
            return self._allowed

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limit.restore_original_limits()


_hold = _Hold()


@contextmanager
def parallel() -> Iterator[None]:
    """Let `run` use worker threads, and afterwards leave the thread settings as they were."""
    with _hold as workers:
        if workers == 1 or _pool.get() is not None:
            yield
            return
        pool = ThreadPoolExecutor(workers, "cvxmetric")
        token = _pool.set(pool)
        try:
            yield
        finally:
            _pool.reset(token)
            pool.shutdown(cancel_futures=True)


def run(function: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
    """Apply `function` to each item, and yield the results in order."""
    pool = _pool.get()
    return map(function, items) if pool is None or len(items) < 2 else pool.map(function, items)
