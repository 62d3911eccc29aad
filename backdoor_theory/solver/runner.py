"""Runs one of the solver's loops over rows of points: as plain Python, or compiled and on all cores."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from threading import Lock

import numpy as np

from backdoor_theory.arithmetic import Array, is_precise
from backdoor_theory.losses.loss import Loss
from backdoor_theory.solver.workspace import Task, allocate

PATIENCE = 1.0  # seconds of plain Python, spent and expected, after which a process uses only compiled code
PLAIN_BATCH, COMPILED_BATCH = 0.05, 0.5  # the work in one batch, in seconds of plain Python


@dataclass
class Pace:
    """The choice of one process between plain and compiled code."""

    spent: float = 0.0
    compiled: bool = False


pace, _compiling = Pace(), Lock()


def run(
    loop: Callable[..., None],
    task: Task,
    loss: Loss,
    labels: Array,
    tables: list[Array],
    cost: float,
    scratch: tuple[int, int] | None = None,
) -> None:
    """Call `loop` on batches of the rows of `tables`. A row takes at least `cost` seconds in plain Python.

    Each batch gets a workspace of its own, and a further matrix of the shape `scratch` if there is one.
    """

    def batch(function: Callable[..., None], task: Task, start: int, size: int) -> None:
        extra = [np.zeros(scratch)] if scratch else []
        function(task, allocate(task, labels), *[table[start : start + size] for table in tables], *extra)

    rows, done = len(tables[0]), 0
    if is_precise(tables[0]):
        with np.errstate(all="ignore"):
            return batch(loop, task, 0, rows)
    size, rate = max(1, int(PLAIN_BATCH / cost)), cost
    while done < rows and not pace.compiled and pace.spent + (rows - done) * rate < PATIENCE:
        began = time.thread_time()
        with np.errstate(all="ignore"):
            batch(loop, task, done, size)
        elapsed = time.thread_time() - began
        pace.spent, rate, done = pace.spent + elapsed, elapsed / size, done + size
    if done >= rows:
        return None

    with _compiling:
        from backdoor_theory.solver import compilation

        compiled, kernels = partial(compilation.loops(), loop), compilation.compiled_loss(loss)
    addresses = {"derivatives": kernels[0].address, "block_derivatives": kernels[1].address}
    pace.compiled, size = True, max(1, int(COMPILED_BATCH / cost))
    task = Task(task.data, task.loss._replace(**addresses), task.parabola, task.intercept)
    if rows - done <= size:
        return batch(compiled, task, done, size)
    with ThreadPoolExecutor(compilation.THREADS) as pool:  # the batches are the same for any number of threads
        for _ in pool.map(lambda start: batch(compiled, task, start, size), range(done, rows, size)):
            pass
    return None
