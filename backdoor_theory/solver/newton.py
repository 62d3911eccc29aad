"""Newton's method on one point, with a quadrature that tightens as the steps shrink."""

import math
from typing import NamedTuple

from backdoor_theory.arithmetic import Real, compilable, log
from backdoor_theory.model.correction import Sums
from backdoor_theory.solver import guards
from backdoor_theory.solver.accuracy import error_after_step, mark_zeros
from backdoor_theory.solver.equations import linearise
from backdoor_theory.solver.evaluation import evaluate
from backdoor_theory.solver.linear import SIDES, eliminate, measure_rows
from backdoor_theory.solver.workspace import MORE_NOISE, NOISE, STEP, Task, Workspace

ROUGH_DIGITS = 4.0  # of the quadrature far from the root
TRUSTED = 1e-3  # a smaller step is taken as it is
LINEAR = 0.05  # after a smaller step, every η is close enough to be linearised as it is


class Attempt(NamedTuple):
    """How Newton's method ended. The error is infinite if it failed, and `stride` is the size of its last step."""

    error: Real
    stride: Real
    iterations: int


@compilable
def newton(task: Task, work: Workspace, distance: float, tolerance: Real, limit: int) -> Attempt:
    """Iterate from `work.fields`, at about `distance` from the root, until a step is smaller than `tolerance`.

    That step is still taken, so the error is about the square of `tolerance`, or else that of rounding.
    """
    x, rounding, unknowns = work.fields, task.loss.rounding, work.rows.shape[1] - SIDES
    final = max(ROUGH_DIGITS, min(rounding.digits - 2, 1 - 2 * _log10(tolerance)))
    stride: Real = math.inf
    for iteration in range(1, limit + 1):
        # A step squares the distance. A slow root may be ill-conditioned, and then a rough rule's error sets the pace.
        useful = 2 - 2 * math.log10(distance) if distance > 0 else final
        digits = min(final, max(useful, ROUGH_DIGITS, iteration - 6.0))
        tempered = task.loss.decreasing and distance > LINEAR**2
        sums: Sums = evaluate(task, task.loss, work, digits, tempered)
        linearise(task, work, sums)
        measure_rows(work.rows, x, work.sizes, rounding.tiny)
        eliminate(work.rows, work.sizes, work.moves)
        stride = guards.stride(task, work, work.moves[STEP])
        if not stride < math.inf:
            break
        if digits == final and stride < max(tolerance, TRUSTED):
            noise = guards.stride(task, work, work.moves[NOISE]) + guards.stride(task, work, work.moves[MORE_NOISE])
            at_noise = stride < 30 * noise
            if stride < tolerance or at_noise:
                mark_zeros(task, work)
                error, unfinished = error_after_step(task, work, stride, tolerance)
                if at_noise or not unfinished or tolerance > TRUSTED:
                    _take_step(work, unknowns)
                    for field in range(len(x)):
                        x[field] = x[field] if work.sizes[field] else 0.0
                    return Attempt(error, stride, iteration)
        if stride < TRUSTED and not tempered:
            _take_step(work, unknowns)
        else:
            guards.advance(task, work)
        distance = float(stride * stride) if stride < 1 else 1.0
    return Attempt(math.inf, stride, limit)


@compilable
def _take_step(work: Workspace, unknowns: int) -> None:
    x = work.fields
    for field in range(len(x)):
        x[field] = (x[field] if field < unknowns else work.implied[field]) + work.moves[STEP, field]


@compilable
def _log10(x: Real) -> float:
    return float(log(x)) / math.log(10)
