"""Compiles the solver's loops with numba, and caches them. Only a process with much to solve imports this."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numba
import numpy as np
from llvmlite.binding import add_symbol
from numba import boolean, float64, int64, types
from numba.core import event
from numba.extending import register_jitable

from backdoor_theory import arithmetic
from backdoor_theory.losses.loss import BUILT_IN, Loss
from backdoor_theory.model import correction
from backdoor_theory.model.spectrum import summarise
from backdoor_theory.solver import curved, equations, evaluation, graph, linear, newton, nodes, points, starts, summits
from backdoor_theory.solver.lowering import (
    ANY_ORDER,
    BLOCK_SIGNATURE,
    LOSS_SIGNATURE,
    OPTIONS,
    Reference,
    caller,
    implement,
    reference,
)
from backdoor_theory.solver.workspace import Task, Workspace, allocate

THREADS = numba.config.NUMBA_NUM_THREADS
NOTICE = "backdoor-theory: compiling the solver, once for this installation. This takes about 20 seconds."


def _types() -> tuple[Any, Any]:
    """numba's types of a task and of a workspace."""
    data = summarise(np.ones(2), np.ones(2), np.eye(2), None)
    loss = graph.graph_of(BUILT_IN["hinge"], data.counts)._replace(derivatives=0, block_derivatives=0)
    task = Task(data, loss, loss, False)
    return numba.typeof(task), numba.typeof(allocate(task, np.ones(1)))


RECORDS = _types()
TASK, WORK = map(Reference, RECORDS)
VECTOR, MATRIX, MATRICES = float64[::1], float64[:, ::1], types.UniTuple(float64[:, ::1], 5)
SUMS = types.NamedUniTuple(float64, 5, correction.Sums)
ATTEMPT = types.NamedTuple((float64, float64, int64), newton.Attempt)
LOOP, SHORT_LOOP = types.none(TASK, WORK, *MATRICES), types.none(TASK, WORK, MATRIX, MATRIX, MATRIX)
#: These are compiled one by one, callees first, and call each other as C functions. All else is compiled into them.
PARTS: dict[Callable[..., Any], Any] = {
    correction.sums: SUMS(TASK.member("data"), float64, float64, MATRIX, MATRIX, MATRIX),
    correction.slopes: types.UniTuple(float64, 3)(
        TASK.member("data"), float64, float64, SUMS, MATRIX, float64, float64, MATRIX, MATRIX, MATRIX
    ),
    evaluation.evaluate: SUMS(TASK, TASK.member("loss"), WORK, float64, boolean),
    equations.linearise: types.none(TASK, WORK, SUMS),
    linear.eliminate: types.none(MATRIX, VECTOR, MATRIX),
    newton.newton: ATTEMPT(TASK, WORK, float64, float64, int64),
    starts.find: ATTEMPT(TASK, WORK, float64, float64),
    summits.solve_probe: boolean(TASK, WORK, VECTOR, VECTOR, float64, VECTOR, VECTOR, float64),
    points.solve_points: LOOP,
    points.squared_points: SHORT_LOOP,
    points.recheck_points: SHORT_LOOP,
    points.sum_points: SHORT_LOOP,
    summits.search_curves: LOOP,
}
HINTS: dict[Callable[..., Any], dict[str, Any]] = {
    curved.add_block: {"fastmath": ANY_ORDER},
    nodes.add_node: {"fastmath": ANY_ORDER, "forceinline": True},
}
_registered = set(PARTS)
_call_loop = caller(LOOP)


def _enter(address: int, task: Task, work: Workspace, a: Any, b: Any, c: Any, d: Any, e: Any) -> None:
    _call_loop(address, (reference(task), reference(work), a, b, c, d, e))


@cache
def loops() -> Callable[..., None]:
    """A function that runs the compiled form of a loop on a task, a workspace and the loop's matrices."""
    parts = {}
    with event.install_listener("numba:compile", notice := _Notice()):
        for function, signature in PARTS.items():
            parts[function] = _compile(numba.cfunc, function, signature)
            _export(function, signature, parts[function].address)
        enter = _compile(numba.njit, _enter, types.none(int64, *RECORDS, *MATRICES), nogil=True, _nrt=True)
    for loss in BUILT_IN.values() if notice.said else ():  # so that there is only this one wait
        compiled_loss(loss)

    def run(loop: Callable[..., None], task: Task, work: Workspace, *matrices: Any) -> None:
        # In C's calling convention, a loop that takes fewer matrices ignores the rest.
        enter(parts[loop].address, task, work, *matrices, *matrices[: len(MATRICES) - len(matrices)])

    return run


@lru_cache(256)
def compiled_loss(loss: Loss) -> tuple[Any, Any]:
    """L′ and L″ as C functions, of one number and of a block. The loops call them by address, whatever the loss."""
    kernel, name = loss.kernel, loss.name if loss in BUILT_IN.values() else ""
    register_jitable(forceinline=True, **OPTIONS)(kernel)

    def at_one(u: Any) -> tuple[Any, Any]:
        return kernel(u)

    def at_block(block: Any, size: int) -> None:
        for j in range(size):
            block[graph.SLOPE, j], block[graph.CURVATURE, j] = kernel(block[graph.U, j])

    return _compile(numba.cfunc, at_one, LOSS_SIGNATURE, name), _compile(numba.cfunc, at_block, BLOCK_SIGNATURE, name)


def _export(function: Callable[..., Any], signature: Any, address: int) -> None:
    """Make later parts call this one by a name, which unlike its address is the same in every process."""
    symbol = f"backdoor_theory_{function.__name__}"
    add_symbol(symbol, address)
    call = caller(signature, symbol)
    implement(function, lambda *arguments: call(0, arguments))


def _compile(compiler: Any, function: Any, signature: Any, name: str = "solver", **options: Any) -> Any:
    """Compile a function, or load it from the cache, in which it is kept if it has a `name`."""
    options = OPTIONS | options
    for helper in set(arithmetic.COMPILABLE) - _registered:
        register_jitable(no_cfunc_wrapper=True, **OPTIONS, **HINTS.get(helper, {}))(helper)
        _registered.add(helper)
    if name and _fingerprint():
        # numba names its cache after the function, and would not notice a change in a function that this one calls.
        named = type(function)(function.__code__, function.__globals__, closure=function.__closure__)
        named.__qualname__ = f"{name}_{function.__name__}_{_fingerprint()}"
        try:
            return compiler(signature, cache=True, **options)(named)
        except RuntimeError as error:
            if "no locator available" not in str(error):  # numba's words for having no folder that it may write to
                raise
    return compiler(signature, **options)(function)


@cache
def _fingerprint() -> str:
    """A hash of the solver's source. It is empty if a file has changed since the import, and then nothing is cached."""
    source = arithmetic.compiled_source()
    return hashlib.sha256(b"".join(source.values())).hexdigest()[:16] if source == arithmetic.SOURCE_AT_IMPORT else ""


class _Notice(event.Listener):
    """Says once that the cache did not have the code."""

    said = False

    def on_start(self, _: event.Event) -> None:
        if not self.said:
            print(NOTICE, file=sys.stderr, flush=True)
        self.said = True

    def on_end(self, _: event.Event) -> None:
        pass
