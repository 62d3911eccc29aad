"""Newton's method on one point, with a quadrature that tightens as the steps shrink."""

import math
from typing import NamedTuple

from backdoor_theory.arithmetic import Real, compilable, log
from backdoor_theory.solver import guards
from backdoor_theory.solver.accuracy import error_after_step, mark_zeros
from backdoor_theory.solver.equations import linearise
from backdoor_theory.solver.evaluation import evaluate
from backdoor_theory.solver.linear import eliminate, measure_rows
from backdoor_theory.solver.workspace import MORE_NOISE, NOISE, SIDES, STEP, Task, Workspace

ROUGH_DIGITS = 4.0  # of the quadrature far from the root
SLOW = 6.0  # each iteration beyond so many adds a digit to the quadrature, whose error may be what slows Newton down
SMALL_STEP = 1e-3  # a smaller step is not damped
LINEAR = 0.05  # after a smaller step, every η is close enough to be linearised as it is
NOISE_FACTOR = 30  # a step within this many times the estimated rounding and quadrature error cannot shrink further


class Attempt(NamedTuple):
    """How Newton's method ended. The error is infinite if it failed."""

    error: Real
    last_step: Real  # its size, as `guards.size_of` measures it
    iterations: int


@compilable
def newton(task: Task, work: Workspace, distance: float, tolerance: Real, limit: int) -> Attempt:
    """Iterate from `work.fields`, at about `distance` from the root, until a step is smaller than `tolerance`.

    That step is still taken, so the error is about the square of `tolerance`, or else that of rounding.
    """
    final_digits = max(ROUGH_DIGITS, min(task.loss.rounding.digits - 2, 1 - 2 * float(log(tolerance)) / math.log(10)))
    size: Real = math.inf
    for iteration in range(1, limit + 1):
        # A step squares the distance, so a more exact quadrature than that square would be wasted.
        useful_digits = 2 - 2 * math.log10(distance) if distance > 0 else final_digits
        digits = min(final_digits, max(useful_digits, ROUGH_DIGITS, iteration - SLOW))
        rescale = task.loss.decreasing and distance > LINEAR**2

        linearise(task, work, evaluate(task, task.loss, work, digits, rescale))
        measure_rows(work.rows, work.fields, work.sizes, task.loss.rounding.tiny)
        eliminate(work.rows, work.sizes, work.moves)
        size = guards.size_of(task, work, work.moves[STEP])
        if not size < math.inf:
            break

        error = _error_if_last(task, work, size, tolerance) if digits == final_digits else math.inf
        if error < math.inf:
            _take_step(work, True)
            return Attempt(error, size, iteration)
        if size < SMALL_STEP and not rescale:
            _take_step(work, False)
        else:
            guards.take_damped_step(task, work)
        distance = float(size * size) if size < 1 else 1.0
    return Attempt(math.inf, size, limit)


@compilable
def _error_if_last(task: Task, work: Workspace, size: Real, tolerance: Real) -> Real:
    """The error after a step of this `size`, or infinity if the iteration must go on."""
    if not size < max(tolerance, SMALL_STEP):
        return math.inf
    noise = guards.size_of(task, work, work.moves[NOISE]) + guards.size_of(task, work, work.moves[MORE_NOISE])
    at_noise = size < NOISE_FACTOR * noise
    if not (size < tolerance or at_noise):
        return math.inf
    mark_zeros(task, work)
    error, unfinished = error_after_step(task, work, size, tolerance)
    rough = tolerance > SMALL_STEP  # a rough root need not have every field accurate
    return error if at_noise or rough or not unfinished else math.inf


@compilable
def _take_step(work: Workspace, last: bool) -> None:
    """Take the whole step. The `last` one also sets the fields that vanish by symmetry to exactly 0."""
    x, unknowns = work.fields, work.rows.shape[1] - SIDES
    for field in range(len(x)):
        moved = (x[field] if field < unknowns else work.implied[field]) + work.moves[STEP, field]
        x[field] = 0.0 if last and not work.nonzero[field] else moved
