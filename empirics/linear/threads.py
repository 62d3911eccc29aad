"""Threads over blocks of the data.

BLAS splits a thin matrix product poorly, and numpy's other loops not at all, so each thread takes whole blocks.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import TypeVar

from threadpoolctl import LibController, ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def libraries() -> list[LibController]:
    """The BLAS libraries of this process."""
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def borrowed() -> Iterator[int]:
    """Hold BLAS to one thread, and yield how many it had. That is 1 if they are borrowed already."""
    counts = {library: library.num_threads for library in libraries()}
    lenders = {library: count for library, count in counts.items() if count > 1}
    try:
        for library in lenders:
            library.set_num_threads(1)
        yield min(counts.values(), default=1)
    finally:
        for library, count in lenders.items():
            library.set_num_threads(count)


@cache
def helpers(count: int, process: int) -> ThreadPoolExecutor:
    """A pool for each process, since a forked one inherits no threads."""
    return ThreadPoolExecutor(count)


def each(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """``map(work, items)``, on as many threads as BLAS may use. The caller takes what no helper has begun."""
    with borrowed() as threads:
        if threads < 2 or len(items) < 3:
            return list(map(work, items))
        pool = helpers(threads - 1, os.getpid())
        # The context carries numpy's handling of overflow.
        futures = [pool.submit(copy_context().run, work, item) for item in reversed(items)][::-1]
        mine = {i: work(item) for i, item in enumerate(items) if futures[i].cancel()}
        return [mine[i] if i in mine else future.result() for i, future in enumerate(futures)]
