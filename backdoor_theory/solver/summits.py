"""The search along α for the highest point of a curve.

A curve is followed from α = 0 in steps of x = asinh(α/unit). A step is halved where a summit may hide in it, and each
summit is found as a root of the slope. The walk ends once the poison is fitted and what can still change cannot beat
the best summit, or else at the end of the range.
"""

import math

from backdoor_theory.arithmetic import Array, compilable
from backdoor_theory.solver.probes import (
    ALPHA,
    BLUR,
    EXACT,
    FIELDS,
    FINE,
    GRADE,
    HEIGHT,
    HIGHEST,
    LOWEST,
    MOTION,
    POISON,
    POISON_MARGIN,
    RISE,
    ROUGH,
    X,
    record,
    scale,
    solve_probe,
)
from backdoor_theory.solver.prox import edges
from backdoor_theory.solver.workspace import DELTA, GAMMA, MARGIN, SIGMA2, H, Task, Workspace, copy

LEFT, RIGHT, OLD, NEW, BEST = range(5)  # the probes that a search keeps
# How a search ends: BEST is the highest point, or the far end of the range must still be compared, or a probe failed.
SETTLED, OPEN, FAILED = range(3)

FLAT = 1e-11  # heights that are closer than this, relatively, cannot be told apart
PACE, MIN_PACE, MAX_PACE = 0.9, 0.01, 3.0  # steps in x: the usual one, the shortest, and the longest in the tail
FAR = 18.0  # the walk ends this far in x past the point where the poison is fitted
DEFECT = 0.25  # the share of a step's change in height that its slopes may leave unexplained
COLLAPSE = 1.0  # over a step, log η of the poison may fall by this much more than a power α⁻² does
LEAP = 3.0  # in units of σ: a margin may cross a kink only in shorter steps
CONFIRMATION = 1.2  # a curve must stay beaten over this much of x, since at a low point its slope says little
TAIL = 5.0  # in the tail, a term moves by at most this times its slope; a slope L′ that decays like 1/t² needs 3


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
    best[ALPHA], highest = curve[LOWEST], min(curve[HIGHEST], 1e100)
    if not solve_probe(task, work, base, curve, 0.0, best, best, FINE):
        return FAILED
    if work.mixture.pi[-1] == 0:
        return SETTLED
    unit = _unit(task, work)
    copy(best, left)
    record(work, curve, unit, left)
    pace, fitted_at, beaten_at = PACE, math.inf, math.inf
    while left[ALPHA] < highest and left[X] < fitted_at + FAR:
        right[ALPHA] = min(unit * math.sinh(left[X] + pace), highest)
        if not solve_probe(task, work, base, curve, unit, left, right, _tolerance(left, curve)):
            best[ALPHA] = right[ALPHA]
            return FAILED
        fitted, hides = _is_fitted(work, right), _may_hide(task, left, right, best[HEIGHT])
        turns = left[GRADE] > FLAT * abs(left[HEIGHT]) and right[GRADE] <= 0 and _ceiling(left, right) > best[HEIGHT]
        if turns and not (hides and pace > MIN_PACE):
            if not _climb(task, work, base, curve, unit, probes):
                return FAILED
            summit = probes[NEW]  # it may have a neighbour within the same step
            hides = _may_hide(task, left, summit, best[HEIGHT]) or _may_hide(task, summit, right, best[HEIGHT])
        if hides and pace > MIN_PACE:
            pace = (right[X] - left[X]) / 2
            continue
        beaten = fitted and right[HEIGHT] + TAIL * right[RISE] + right[MOTION] + right[BLUR] < best[HEIGHT]
        beaten_at = min(beaten_at, right[X]) if beaten else math.inf
        if right[X] > beaten_at + CONFIRMATION:
            return SETTLED
        if fitted and right[MOTION] <= FLAT * abs(right[HEIGHT]):
            break
        fitted_at = min(fitted_at, right[X]) if fitted else math.inf
        pace = min(1.5 * pace, MAX_PACE if beaten or right[X] > fitted_at + 1 else PACE)
        copy(right, left)
    return OPEN


@compilable
def _climb(task: Task, work: Workspace, base: Array, curve: Array, unit: float, probes: Array) -> bool:
    """Find the summit between LEFT and RIGHT, and keep it if it is the best so far."""
    old, new, best = probes[OLD], probes[NEW], probes[BEST]
    copy(probes[LEFT], old)
    copy(probes[RIGHT], new)
    low, high, tolerance = old[X], new[X], ROUGH
    for attempt in range(100):
        step = _step_to_summit(old, new)
        if not low <= new[X] + step <= high or attempt % 8 == 7:
            step = (low + high) / 2 - new[X]
        alpha = unit * math.sinh(new[X] + step)
        if tolerance == EXACT and (abs(step) < 1e-11 * high or high - low < 1e-13 * high):
            new[ALPHA] = alpha
            break
        if attempt or abs(step) < abs(new[X] + step - old[X]):  # the first probe starts from the nearer end
            copy(new, old)
        new[ALPHA], tolerance = alpha, FINE if abs(step) > 1e-4 else EXACT
        if not solve_probe(task, work, base, curve, unit, old, new, tolerance):
            best[ALPHA] = alpha
            return False
        low, high = (new[X], high) if new[GRADE] > 0 else (low, new[X])
    if new[HEIGHT] > best[HEIGHT]:
        copy(new, best)
    return True


@compilable
def _step_to_summit(old: Array, new: Array) -> float:
    """From `new` to the top of the cubic through both probes. It is NaN on a plateau, where slopes say nothing."""
    width = new[X] - old[X]
    if abs(width) > 1e-2 and new[MOTION] < FLAT * abs(new[HEIGHT]):
        return math.nan
    # The slope is new[GRADE] + b·s + a·s² at new[X] + s·width. Heights that are too close leave just the secant.
    a = 3 * (old[GRADE] + new[GRADE]) - 6 * (new[HEIGHT] - old[HEIGHT]) / width
    if abs(a * width) < 20 * (old[BLUR] + new[BLUR]) or abs(width) < 3e-4:
        a = 0.0
    b = new[GRADE] - old[GRADE] + a
    return 2 * new[GRADE] * width / (math.copysign(math.sqrt(max(b * b - 4 * a * new[GRADE], 0.0)), width) - b)


@compilable
def _unit(task: Task, work: Workspace) -> float:
    """Half of the α at which the trigger first moves the poison's margin, by its own pull or through the clean θ."""
    x, share = work.fields, work.mixture.pi[-1]
    margin = task.loss.outline.width + abs(work.components[-1, MARGIN]) + math.sqrt(abs(x[SIGMA2]))
    pull = max(abs(x[POISON]), share * math.sqrt(abs(x[GAMMA])) / 10) * work.grams[0, 1, 1]
    return 0.5 / max(math.sqrt(pull / margin), abs(x[H + 1]) / margin, 1e-90)


@compilable
def _is_fitted(work: Workspace, probe: Array) -> bool:
    """Whether the poison's pull along v has stopped growing with α, and the trigger outweighs its overlap with μ."""
    G, w_v = work.grams[0], H + work.grams.shape[1] + 1
    pull, growth = probe[FIELDS + w_v], probe[FIELDS + len(work.fields) + w_v]
    beyond_overlap = probe[ALPHA] * G[1, 1] > 3 * abs(G[0, 1]) * max(1.0, abs(work.mixture.m[-1, 0]))
    return probe[X] > 2 and pull * growth <= 0.3 * pull * pull and beyond_overlap


@compilable
def _tolerance(left: Array, curve: Array) -> float:
    """For the probe after `left`. The flatter the curve, the more exact its heights must be."""
    steepness = 10 * (abs(left[GRADE]) + left[MOTION] / 100) / scale(left, curve)
    return max(ROUGH * math.sqrt(min(1.0, steepness)), FINE)


@compilable
def _may_hide(task: Task, left: Array, right: Array, best: float) -> bool:
    """Whether a step is too long to tell what lies within it, and that could matter."""
    width, rise = right[X] - left[X], right[HEIGHT] - left[HEIGHT]
    defect = abs(rise - width * (left[GRADE] + right[GRADE]) / 2) - left[BLUR] - right[BLUR]
    noise = FLAT * abs(left[HEIGHT])
    if _ceiling(left, right) + 2 * defect < best or max(width * (left[MOTION] + right[MOTION]), defect) <= noise:
        return False
    unexplained = defect > DEFECT * width * (abs(left[GRADE]) + abs(right[GRADE])) / 2 + noise
    return unexplained or _crosses_a_bend(task, left, right)


@compilable
def _crosses_a_bend(task: Task, left: Array, right: Array) -> bool:
    """Whether within a step the poison's η collapses, or its margin leaps over a kink of the loss."""
    eta = (len(left) + FIELDS) // 2 + POISON
    if task.loss.decreasing and right[eta] < left[eta] * math.exp(-COLLAPSE - 2 * (right[X] - left[X])):
        return True
    low, high = min(left[POISON_MARGIN], right[POISON_MARGIN]), max(left[POISON_MARGIN], right[POISON_MARGIN])
    if high - low > LEAP * math.sqrt(abs(left[FIELDS + SIGMA2])):
        for index in range(len(task.loss.pieces)):
            start, end = edges(task.loss.pieces[index], left[eta - POISON + DELTA])
            if low < start < high or low < end < high:
                return True
    return False


@compilable
def _ceiling(left: Array, right: Array) -> float:
    """A generous guess at the greatest height between two probes."""
    reach = (right[X] - left[X]) * (left[MOTION] + right[MOTION])
    return max(left[HEIGHT], right[HEIGHT]) + 2 * reach + left[BLUR] + right[BLUR]
