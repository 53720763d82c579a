"""Threads whose number never changes an answer.

BLAS rounds differently as its thread count changes, so it runs on one thread, and independent pieces of
work share the cores instead. `NUMBA_NUM_THREADS` or `numba.set_num_threads` sets how many.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_this_thread = threading.local()


def thread_count() -> int:
    """The threads that the caller may use: one inside a worker, whose siblings have the rest."""
    if getattr(_this_thread, "is_worker", False):
        return 1
    # Asking Numba would start its threads, which fixes multiprocessing's start method. They are already
    # started if `set_num_threads` was called.
    if getattr(sys.modules.get("numba.np.ufunc.parallel"), "_is_initialized", False):
        return sys.modules["numba"].get_num_threads()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(os.environ.get("NUMBA_NUM_THREADS") or cores or 1)


def thread_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`map` over the threads, for functions that release the GIL."""
    return list(thread_results(function, items))


def thread_results(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """The results of `thread_map`, each as soon as it and those before it are ready."""
    items = list(items)
    if len(items) < 2 or (threads := thread_count()) == 1:
        return map(function, items)
    return _executor(threads, os.getpid()).map(function, items)


@cache
def _executor(threads: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child has none of its parent's threads.
    return ThreadPoolExecutor(threads, thread_name_prefix="ammd", initializer=_become_worker)


def _become_worker() -> None:
    _this_thread.is_worker = True


@cache
def _blas(with_scipy: bool) -> ThreadpoolController:
    # Finding the libraries is slow, so it is done again only once SciPy has loaded its own.
    return ThreadpoolController().select(user_api="blas")


_lock = threading.Lock()
_callers = 0
_restore: list[Callable[[], None]] = []


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread until the last concurrent caller leaves. Also a decorator."""
    global _callers
    with _lock:
        if _callers == 0:
            _restore.append(_blas("scipy.linalg" in sys.modules).limit(limits=1).restore_original_limits)
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if _callers == 0:
                _restore.pop()()
