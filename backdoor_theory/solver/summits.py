"""The search along α for the highest point of a curve.

A curve is followed from α = 0 in steps of x = asinh(α/unit), with its height and its slope at each. A step is shortened
where the two slopes do not explain the change in height, since a summit may hide there. Each summit is then found as a
root of the slope. The walk ends where the poison is fitted, and what can still change cannot beat the best summit.
"""

import math

from backdoor_theory.arithmetic import Array, compilable
from backdoor_theory.solver.starts import extrapolate, find
from backdoor_theory.solver.workspace import GAMMA, MARGIN, SIGMA2, SLOPE, TAU, B, H, Task, Workspace, copy

# A curve is a row of these: the range of α, and the length of the test trigger, which is NaN for the curve of h_v.
LOWEST, HIGHEST, ALPHA_TEST = range(3)
# A probe is a row of these, then the fields, and then their slopes in x. RISE sums the terms of the slope that are
# positive, and MOTION all of them by size.
ALPHA, X, HEIGHT, GRADE, RISE, MOTION, FIELDS = range(7)
LEFT, RIGHT, OLD, NEW, BEST = range(5)  # the probes that a search keeps
# How a search ends: BEST is the highest point, or the far end of the range must still be compared, or a probe failed.
SETTLED, OPEN, FAILED = range(3)

FLAT = 1e-11  # heights that are closer than this, relatively, cannot be told apart
PACE, MIN_PACE, MAX_PACE = 0.9, 0.02, 3.0  # steps in x: the usual one, the shortest, and the longest in the tail
FAR = 18.0  # the walk ends this far in x past the point where the poison is fitted
# Newton's tolerance on the walk, on the way to a summit, and on it. That is also about the error of a slope.
ROUGH, FINE, EXACT = 0.03, 4e-8, 2e-13
DEFECT = 0.3  # the share of a step's change in height that its slopes may leave unexplained
TAIL = 5.0  # in the tail, a term moves by at most this times its slope; a loss that decays like 1/t needs 3


@compilable
def search_curves(
    task: Task, work: Workspace, settings: Array, directions: Array, curves: Array, summits: Array, probes: Array
) -> None:
    """For each curve, write the best probe into `summits`, with the way in which the search ended in the place of X."""
    for curve in range(len(curves)):
        copy(directions[curve], work.direction)
        ending = _walk(task, work, settings[curve], curves[curve], probes)
        copy(probes[BEST, : summits.shape[1]], summits[curve])
        summits[curve, X] = ending


@compilable
def _walk(task: Task, work: Workspace, base: Array, curve: Array, probes: Array) -> int:
    left, right, best = probes[LEFT], probes[RIGHT], probes[BEST]
    left[ALPHA] = curve[LOWEST]
    if not _probe(task, work, base, curve, 0.0, left, left, FINE):
        best[ALPHA] = curve[LOWEST]
        return FAILED
    copy(left, best)
    if work.mixture.pi[-1] == 0:
        return SETTLED
    unit = _unit(task, work)
    _record(work, curve, unit, left)
    pace, end, fitted_at = PACE, math.asinh(curve[HIGHEST] / unit), math.inf
    while left[X] < min(end, fitted_at + FAR):
        right[ALPHA] = min(unit * math.sinh(left[X] + pace), curve[HIGHEST], 1e100)
        if not _probe(task, work, base, curve, unit, left, right, ROUGH):
            best[ALPHA] = right[ALPHA]
            return FAILED
        fitted = _is_fitted(work, right)
        if pace > MIN_PACE and _may_hide(left, right, best[HEIGHT], curve):
            pace = (right[X] - left[X]) / 2
            continue
        turns = left[GRADE] > FLAT * abs(left[HEIGHT]) and right[GRADE] <= 0
        if turns and _ceiling(left, right) > best[HEIGHT] and not _climb(task, work, base, curve, unit, probes):
            return FAILED
        if fitted and right[HEIGHT] + TAIL * right[RISE] + right[MOTION] + _blur(right, curve) < best[HEIGHT]:
            return SETTLED
        if right[ALPHA] >= min(curve[HIGHEST], 1e100) or (fitted and right[MOTION] <= FLAT * abs(right[HEIGHT])):
            break
        fitted_at = min(fitted_at, right[X]) if fitted else math.inf
        pace = min(1.5 * pace, MAX_PACE if right[X] > fitted_at + 1 else PACE)
        copy(right, left)
    return OPEN


@compilable
def _climb(task: Task, work: Workspace, base: Array, curve: Array, unit: float, probes: Array) -> bool:
    """Find the summit between LEFT and RIGHT from the cubic through the last two probes, and keep it if it is best."""
    old, new, best = probes[OLD], probes[NEW], probes[BEST]
    copy(probes[LEFT], old)
    copy(probes[RIGHT], new)
    low, high, tolerance = old[X], new[X], ROUGH
    for attempt in range(100):
        width = new[X] - old[X]
        # The slope is GRADE + b·s + a·s² at new[X] + s·width. Rough or close heights leave just a secant.
        informative = attempt == 0 or (attempt > 1 and abs(width) > 3e-4)
        a = 3 * (old[GRADE] + new[GRADE]) - 6 * (new[HEIGHT] - old[HEIGHT]) / width if informative else 0.0
        b = new[GRADE] - old[GRADE] + a
        step = 2 * new[GRADE] * width / (math.copysign(math.sqrt(max(b * b - 4 * a * new[GRADE], 0.0)), width) - b)
        plateau = abs(width) > 1e-2 and abs(step) < 1e-6 * abs(width) and new[MOTION] < FLAT * abs(new[HEIGHT])
        if plateau or not low <= new[X] + step <= high or attempt % 8 == 7:
            step = (low + high) / 2 - new[X]
        if tolerance == EXACT and (abs(step) < 1e-11 * high or high - low < 1e-13 * high):
            new[ALPHA] = unit * math.sinh(new[X] + step)
            break
        target = unit * math.sinh(new[X] + step)
        if attempt or abs(step) < abs(new[X] + step - old[X]):  # the next probe starts from the nearer end
            copy(new, old)
        new[ALPHA], tolerance = target, FINE if abs(step) > 1e-4 else EXACT
        if not _probe(task, work, base, curve, unit, old, new, tolerance):
            best[ALPHA] = target
            return False
        low, high = (new[X], high) if new[GRADE] > 0 else (low, new[X])
    if new[HEIGHT] > best[HEIGHT]:
        copy(new, best)
    return True


@compilable
def _probe(
    task: Task, work: Workspace, base: Array, curve: Array, unit: float, known: Array, probe: Array, tolerance: float
) -> bool:
    """Solve at probe[ALPHA], from the `known` probe unless `unit` is still 0. A slope near 0 is made sure of."""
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
        _record(work, curve, unit or 1.0, probe)
        scale = probe[MOTION] + abs(known[GRADE] if tolerance > FINE else probe[HEIGHT])
        if tolerance <= EXACT or abs(probe[GRADE]) >= 5 * attempt.stride * scale:
            return True
        distance, tolerance = attempt.stride**2, max(EXACT, min(attempt.stride, tolerance) / 100)


@compilable
def _record(work: Workspace, curve: Array, unit: float, probe: Array) -> None:
    """Fill a probe from the root in `work`. The height of attack success is its score, which has the same peak."""
    x, count, stretch = work.fields, len(work.fields), math.hypot(probe[ALPHA], unit)
    slope = probe[FIELDS + count :]
    for field in range(count):
        probe[FIELDS + field], slope[field] = x[field], work.moves[SLOPE, field] * stretch
    probe[X] = math.asinh(probe[ALPHA] / unit)
    probe[HEIGHT], terms = x[H + 1], (slope[H + 1], 0.0, 0.0)
    if curve[ALPHA_TEST] == curve[ALPHA_TEST]:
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
def _unit(task: Task, work: Workspace) -> float:
    """Half of the α at which the trigger first moves the poison's margin, by its own pull or through the clean θ."""
    x, share = work.fields, work.mixture.pi[-1]
    margin = task.loss.outline.width + abs(work.components[-1, MARGIN]) + math.sqrt(abs(x[SIGMA2]))
    pull = max(abs(x[TAU - 1]), share * math.sqrt(x[GAMMA]) / 10) * work.grams[0, 1, 1]
    return 0.5 / max(math.sqrt(pull / margin), abs(x[H + 1]) / margin, 1e-90)


@compilable
def _is_fitted(work: Workspace, probe: Array) -> bool:
    """Whether the poison's pull along v has stopped growing with α, and the trigger outweighs its overlap with μ."""
    G, w_v = work.grams[0], H + work.grams.shape[1] + 1
    pull, growth = probe[FIELDS + w_v], probe[FIELDS + len(work.fields) + w_v]
    beyond_overlap = probe[ALPHA] * G[1, 1] > 3 * abs(G[0, 1]) * max(1.0, abs(work.mixture.m[-1, 0]))
    return probe[X] > 2 and pull * growth <= 0.3 * pull * pull and beyond_overlap


@compilable
def _may_hide(left: Array, right: Array, best: float, curve: Array) -> bool:
    """Whether the step from `left` to `right` is too long to tell what lies between, and that could matter."""
    width, rise = right[X] - left[X], right[HEIGHT] - left[HEIGHT]
    defect = abs(rise - width * (left[GRADE] + right[GRADE]) / 2)
    explained = DEFECT * width * (abs(left[GRADE]) + abs(right[GRADE])) / 2 + _blur(left, curve)
    return defect > explained and _ceiling(left, right) + 2 * defect > best


@compilable
def _ceiling(left: Array, right: Array) -> float:
    """A generous guess at the greatest height between two probes."""
    return (
        max(left[HEIGHT], right[HEIGHT])
        + (right[X] - left[X]) * (left[MOTION] + right[MOTION])
        + 1e-3 * abs(left[HEIGHT])
    )


@compilable
def _blur(probe: Array, curve: Array) -> float:
    """The error of a height on the walk."""
    return ROUGH * ROUGH * (abs(probe[HEIGHT]) + (curve[ALPHA_TEST] == curve[ALPHA_TEST]))
