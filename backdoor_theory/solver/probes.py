"""One point of a curve in α: its height, its slope, and how far both can be trusted.

Slopes are taken in x = asinh(α/unit), in which the fields are nearly powers once α is past the unit.
"""

import math

from backdoor_theory.arithmetic import Array, compilable
from backdoor_theory.solver.starts import extrapolate, find
from backdoor_theory.solver.workspace import MARGIN, SIGMA2, SLOPE, STEP, TAU, B, H, Task, Workspace

# A curve is a row of these: the range of α, and the length of the test trigger, which is NaN for the curve of h_v.
LOWEST, HIGHEST, ALPHA_TEST = range(3)
# A probe is a row of these, then the fields, and then their slopes. GRADE is the slope of the height, RISE sums its
# positive terms, and MOTION all of its terms by size. BLUR is the error of the height, and POISON_MARGIN the mean
# margin of the poisoned rows.
ALPHA, X, HEIGHT, GRADE, RISE, MOTION, BLUR, POISON_MARGIN, FIELDS = range(9)
POISON = TAU - 1  # the field of the last component's η
# Newton's tolerance along a curve, on the way to a summit, and on it. That is also about the error of a slope.
ROUGH, FINE, EXACT = 0.03, 4e-8, 2e-13


@compilable
def solve_probe(
    task: Task, work: Workspace, base: Array, curve: Array, unit: float, known: Array, probe: Array, tolerance: float
) -> bool:
    """Solve at probe[ALPHA], from the `known` probe unless `unit` is still 0, until the sign of the slope is sure."""
    count, distance = len(work.fields), math.inf
    for j in range(len(base)):
        work.setting[j] = base[j] + probe[ALPHA] * work.direction[j]
    if unit:
        change = math.asinh(probe[ALPHA] / unit) - known[X]
        extrapolate(known[FIELDS : FIELDS + count], known[FIELDS + count :], change, work.fields)
        distance = change * change / 4
    while True:
        attempt = find(task, work, distance, tolerance)
        if not attempt.error < math.inf:
            return False
        record(work, curve, unit or 1.0, probe)
        probe[BLUR] = tolerance * tolerance * scale(probe, curve)
        doubt = attempt.stride
        if not task.loss.decreasing:  # the poison's η can then be wrong by far more than its margin is
            doubt += abs(work.moves[STEP, POISON]) / (abs(work.fields[POISON]) + 1e-300)
        terms = probe[MOTION] + abs(known[GRADE] if tolerance > FINE else probe[HEIGHT])
        if tolerance <= EXACT or abs(probe[GRADE]) >= 5 * doubt * terms:
            return True
        distance, tolerance = attempt.stride**2, max(EXACT, min(attempt.stride, tolerance) / 100)


@compilable
def record(work: Workspace, curve: Array, unit: float, probe: Array) -> None:
    """Fill a probe from the root in `work`. The height of attack success is its score, which has the same peak."""
    x, count, stretch = work.fields, len(work.fields), math.hypot(probe[ALPHA], unit)
    slope = probe[FIELDS + count :]
    for field in range(count):
        probe[FIELDS + field], slope[field] = x[field], work.moves[SLOPE, field] * stretch
    probe[X], probe[POISON_MARGIN] = math.asinh(probe[ALPHA] / unit), work.components[-1, MARGIN]
    probe[HEIGHT], terms = x[H + 1], (slope[H + 1], 0.0, 0.0)
    if not math.isnan(curve[ALPHA_TEST]):
        sigma2 = abs(x[SIGMA2]) + 1e-200  # the score stays finite where σ = 0
        sigma = math.sqrt(sigma2)
        probe[HEIGHT] = (curve[ALPHA_TEST] * x[H + 1] - x[H] + x[B]) / sigma
        spread = -probe[HEIGHT] * slope[SIGMA2] / (2 * sigma2) if x[SIGMA2] > 0 else 0.0
        terms = (curve[ALPHA_TEST] * slope[H + 1] / sigma, (slope[B] - slope[H]) / sigma, spread)
    probe[GRADE] = probe[RISE] = probe[MOTION] = 0.0
    for term in terms:
        probe[GRADE] += term
        probe[RISE] += max(term, 0.0)
        probe[MOTION] += abs(term)


@compilable
def scale(probe: Array, curve: Array) -> float:
    """The size against which errors in a height are measured. A score near 0 is a difference of terms of about 1."""
    return abs(probe[HEIGHT]) + (0.0 if math.isnan(curve[ALPHA_TEST]) else 1.0) + 1e-300
