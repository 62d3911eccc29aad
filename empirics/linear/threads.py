"""Threads over blocks of the data.

BLAS splits a thin matrix product poorly, and numpy's other loops not at all, so each thread takes whole blocks.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from threading import Lock
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

#: BLAS has one thread count for the whole process, so only one caller at a time may change it and put it back.
LIMITING = Lock()


@cache
def blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def blas_threads() -> int:
    return min((library.num_threads for library in blas().lib_controllers), default=1)


@contextmanager
def serial_blas() -> Iterator[int]:
    """Hold BLAS to one thread, and yield how many threads the caller may run in its place."""
    threads = blas_threads()
    if threads == 1 or not LIMITING.acquire(blocking=False):
        yield 1
        return
    try:
        with blas().limit(limits=1):  # This does nothing while another thread has a limit of its own in force.
            yield threads if blas_threads() == 1 else 1
    finally:
        LIMITING.release()


@cache
def thread_pool(count: int, process: int) -> ThreadPoolExecutor:
    """A pool for each process, since a forked one inherits no threads."""
    return ThreadPoolExecutor(count)


def each(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """``map(work, items)``, on as many threads as BLAS may use.

    The pool starts from the last item, and the calling thread does every item that the pool has not begun.
    """
    with serial_blas() as threads:
        if threads < 2 or len(items) < 3:
            return list(map(work, items))
        pool = thread_pool(threads - 1, os.getpid())
        # The context carries numpy's handling of overflow.
        futures = [pool.submit(copy_context().run, work, item) for item in reversed(items)][::-1]
        mine = {i: work(item) for i, item in enumerate(items) if futures[i].cancel()}
        return [mine[i] if i in mine else future.result() for i, future in enumerate(futures)]
