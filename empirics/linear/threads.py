"""Threads over blocks of the data.

BLAS splits a thin matrix product poorly, and numpy's other loops not at all, so each thread takes whole blocks.
"""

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


def each(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """``map(work, items)``, on as many threads as BLAS may use."""
    with borrowed() as threads:
        if min(threads, len(items)) < 2:
            yield from map(work, items)
            return
        context = copy_context()  # It carries numpy's handling of overflow.
        with ThreadPoolExecutor(threads) as pool:
            yield from pool.map(lambda item: context.copy().run(work, item), items)
