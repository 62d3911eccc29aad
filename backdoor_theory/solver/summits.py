"""The search along α for the highest point of a curve: h_v, or the normal score of attack success.

A curve is followed from α = 0 in steps of x = asinh(α/unit), in which the fields are nearly powers once α is past the
unit. Each solved point is a probe. A step is halved if a maximum could lie unnoticed within it, and each maximum is
found as a root of the slope. The search ends once the model fits the poison and the rest of the curve cannot rise
above the best maximum, or else at the end of the range.
"""

import math

from backdoor_theory.arithmetic import Array, compilable
from backdoor_theory.solver.prox import edges
from backdoor_theory.solver.starts import extrapolate, find
from backdoor_theory.solver.workspace import DELTA, GAMMA, SIGMA2, SLOPE, STEP, TAU, B, H, Task, Workspace, copy

# A curve is a row of these: the range of α, and the length of the test trigger, which is NaN for the curve of h_v.
LOWEST, HIGHEST, ALPHA_TEST = range(3)
# A probe is a row of these, then the fields, and then their slopes in x. GRADIENT is the slope of the height, which is
# a sum of terms: RISING adds up the positive ones, and TERMS the sizes of all. POISON_MARGIN is M of the poisoned rows.
ALPHA, X, HEIGHT, HEIGHT_ERROR, GRADIENT, RISING, TERMS, POISON_MARGIN, FIELDS = range(9)
ETA2 = TAU - 1  # among the fields
LEFT, RIGHT, OLD, NEW, BEST = range(5)  # the probes that a search keeps
# How a search ends: BEST is the highest point, or the far end of the range must still be compared, or a probe failed.
SETTLED, OPEN, FAILED = range(3)

# Newton's tolerance along a curve, near a maximum, and on it. That is also about the error of a slope.
ROUGH, FINE, EXACT = 0.03, 4e-8, 2e-13
FLAT = 1e-11  # heights that are closer than this, relatively, cannot be told apart
USUAL_STEP, MIN_STEP, TAIL_STEP = 0.9, 0.01, 3.0  # in x
FAR = 18.0  # the search ends this far in x past the point where the poison is fitted
UNEXPLAINED = 0.25  # the share of a step's change in height that its slopes may leave unexplained
MAX_ETA_DROP = 1.0  # over a step, log η₂ may fall by this much more than a power α⁻² does
MAX_MARGIN_STEP = 3.0  # in units of σ: the poison's margin may cross a kink only in shorter steps
CONFIRMATION = 1.2  # the curve must stay too low over this much of x, since at a minimum its slope says little
TAIL = 5.0  # in the tail, a term moves by at most this times its slope; a slope L′ that decays like 1/t² needs 3


@compilable
def search_curves(
    task: Task, work: Workspace, settings: Array, directions: Array, curves: Array, found: Array, probes: Array
) -> None:
    """For each curve, write the best probe into `found`, with the way in which the search ended in the place of X."""
    for curve in range(len(curves)):
        copy(directions[curve], work.direction)
        ending = _follow_curve(task, work, settings[curve], curves[curve], probes)
        copy(probes[BEST, : found.shape[1]], found[curve])
        found[curve, X] = ending


@compilable
def _follow_curve(task: Task, work: Workspace, base: Array, curve: Array, probes: Array) -> int:
    """Step from LEFT to RIGHT along the curve whose setting at α = 0 is `base`. A failure leaves its α in BEST."""
    left, right, best = probes[LEFT], probes[RIGHT], probes[BEST]
    best[ALPHA], highest = curve[LOWEST], min(curve[HIGHEST], 1e100)
    if not solve_probe(task, work, base, curve, 0.0, best, best, FINE):
        return FAILED
    if work.mixture.pi[-1] == 0:  # without poison the curve is flat
        return SETTLED
    unit = _unit(task, work)
    copy(best, left)
    _record(work, curve, unit, left)

    step = USUAL_STEP
    fitted_since = too_low_since = math.inf  # the x from which each has held without a break
    while left[ALPHA] < highest and left[X] < fitted_since + FAR:
        right[ALPHA] = min(unit * math.sinh(left[X] + step), highest)
        if not solve_probe(task, work, base, curve, unit, left, right, _tolerance(left, curve)):
            best[ALPHA] = right[ALPHA]
            return FAILED
        fitted = _is_fitted(work, right)

        # Find the maximum within the step, if there is one, or halve a step that is too long to tell.
        too_long = step > MIN_STEP and _is_too_long(task, left, right, best)
        if not too_long and _holds_maximum(left, right, best):
            if not _find_maximum(task, work, base, curve, unit, probes):
                return FAILED
            top = probes[NEW]  # there may be a second one on either side of it
            too_long = step > MIN_STEP and (_is_too_long(task, left, top, best) or _is_too_long(task, top, right, best))
        if too_long:
            step = (right[X] - left[X]) / 2
            continue

        # Stop if the rest of the curve stays below the best point, or is flat.
        too_low = fitted and right[HEIGHT] + TAIL * right[RISING] + right[TERMS] + right[HEIGHT_ERROR] < best[HEIGHT]
        too_low_since = min(too_low_since, right[X]) if too_low else math.inf
        fitted_since = min(fitted_since, right[X]) if fitted else math.inf
        if right[X] > too_low_since + CONFIRMATION:
            return SETTLED
        if fitted and right[TERMS] <= FLAT * abs(right[HEIGHT]):
            break
        step = min(1.5 * step, TAIL_STEP if too_low or right[X] > fitted_since + 1 else USUAL_STEP)
        copy(right, left)
    return OPEN


@compilable
def _find_maximum(task: Task, work: Workspace, base: Array, curve: Array, unit: float, probes: Array) -> bool:
    """Put the maximum between LEFT and RIGHT into NEW, and into BEST if it is the highest so far."""
    old, new, best = probes[OLD], probes[NEW], probes[BEST]
    copy(probes[LEFT], old)
    copy(probes[RIGHT], new)
    low, high, tolerance = old[X], new[X], ROUGH
    for attempt in range(100):
        step = _step_to_maximum(old, new)
        if not low <= new[X] + step <= high or attempt % 8 == 7:  # a bisection now and then ensures progress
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
        low, high = (new[X], high) if new[GRADIENT] > 0 else (low, new[X])
    if new[HEIGHT] > best[HEIGHT]:
        copy(new, best)
    return True


@compilable
def _step_to_maximum(old: Array, new: Array) -> float:
    """From `new` to the top of the cubic through both probes. It is NaN on a plateau, where slopes say nothing."""
    width, slope = new[X] - old[X], new[GRADIENT]
    if abs(width) > 1e-2 and new[TERMS] < FLAT * abs(new[HEIGHT]):
        return math.nan
    # The cubic has the slope `slope + b·s + a·s²` at new[X] + s·width. Where a is lost in error, this is the secant.
    a = 3 * (old[GRADIENT] + slope) - 6 * (new[HEIGHT] - old[HEIGHT]) / width
    if abs(a * width) < 20 * (old[HEIGHT_ERROR] + new[HEIGHT_ERROR]) or abs(width) < 3e-4:
        a = 0.0
    b = slope - old[GRADIENT] + a
    return 2 * slope * width / (math.copysign(math.sqrt(max(b * b - 4 * a * slope, 0.0)), width) - b)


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
        _record(work, curve, unit or 1.0, probe)
        probe[HEIGHT_ERROR] = tolerance * tolerance * _scale(probe, curve)
        error = attempt.last_step  # relative, of each term of the slope
        if not task.loss.decreasing:  # η₂ can then be wrong by far more than its margin is
            error += abs(work.moves[STEP, ETA2]) / (abs(work.fields[ETA2]) + 1e-300)
        terms = probe[TERMS] + abs(known[GRADIENT] if tolerance > FINE else probe[HEIGHT])
        if tolerance <= EXACT or abs(probe[GRADIENT]) >= 5 * error * terms:
            return True
        distance, tolerance = attempt.last_step**2, max(EXACT, min(attempt.last_step, tolerance) / 100)


@compilable
def _record(work: Workspace, curve: Array, unit: float, probe: Array) -> None:
    """Fill a probe from the root in `work`."""
    x, count, alpha_by_x = work.fields, len(work.fields), math.hypot(probe[ALPHA], unit)
    slope = probe[FIELDS + count :]
    for field in range(count):
        probe[FIELDS + field], slope[field] = x[field], work.moves[SLOPE, field] * alpha_by_x
    probe[X], probe[POISON_MARGIN] = math.asinh(probe[ALPHA] / unit), work.margin[-1]
    probe[HEIGHT], terms = x[H + 1], (slope[H + 1], 0.0, 0.0)
    if not math.isnan(curve[ALPHA_TEST]):
        sigma2 = abs(x[SIGMA2]) + 1e-200  # the score stays finite where σ = 0
        sigma = math.sqrt(sigma2)
        probe[HEIGHT] = (curve[ALPHA_TEST] * x[H + 1] - x[H] + x[B]) / sigma
        by_sigma = -probe[HEIGHT] * slope[SIGMA2] / (2 * sigma2) if x[SIGMA2] > 0 else 0.0
        terms = (curve[ALPHA_TEST] * slope[H + 1] / sigma, (slope[B] - slope[H]) / sigma, by_sigma)
    probe[GRADIENT] = probe[RISING] = probe[TERMS] = 0.0
    for term in terms:
        probe[GRADIENT] += term
        probe[RISING] += max(term, 0.0)
        probe[TERMS] += abs(term)


@compilable
def _scale(probe: Array, curve: Array) -> float:
    """The size against which errors in a height are measured. A score near 0 is a difference of terms of about 1."""
    return abs(probe[HEIGHT]) + (0.0 if math.isnan(curve[ALPHA_TEST]) else 1.0) + 1e-300


@compilable
def _tolerance(left: Array, curve: Array) -> float:
    """For the probe after `left`. The flatter the curve, the more exact its heights must be."""
    steepness = 10 * (abs(left[GRADIENT]) + left[TERMS] / 100) / _scale(left, curve)
    return max(ROUGH * math.sqrt(min(1.0, steepness)), FINE)


@compilable
def _unit(task: Task, work: Workspace) -> float:
    """Half of the α at which the trigger first moves the poison's margin. It moves by α·h_v + α²·η₂·g_vv."""
    x, phi = work.fields, work.mixture.pi[-1]
    margin = task.loss.outline.width + abs(work.margin[-1]) + math.sqrt(abs(x[SIGMA2]))
    eta2 = max(abs(x[ETA2]), phi * math.sqrt(abs(x[GAMMA])) / 10)
    return 0.5 / max(math.sqrt(eta2 * work.G[1, 1] / margin), abs(x[H + 1]) / margin, 1e-90)


@compilable
def _is_fitted(work: Workspace, probe: Array) -> bool:
    """Whether the model fits the poison: w_v = α·η₂ has stopped growing, and αv outweighs its overlap with μ."""
    G, field = work.G, FIELDS + H + len(work.G) + 1
    w_v, slope = probe[field], probe[field + len(work.fields)]
    beyond_overlap = probe[ALPHA] * G[1, 1] > 3 * abs(G[0, 1]) * max(1.0, abs(work.mixture.m[-1, 0]))
    return probe[X] > 2 and w_v * slope <= 0.3 * w_v * w_v and beyond_overlap


@compilable
def _holds_maximum(left: Array, right: Array, best: Array) -> bool:
    """Whether the curve turns down between two probes, at a height that could be above the `best`."""
    return left[GRADIENT] > FLAT * abs(left[HEIGHT]) and right[GRADIENT] <= 0 and _ceiling(left, right) > best[HEIGHT]


@compilable
def _is_too_long(task: Task, left: Array, right: Array, best: Array) -> bool:
    """Whether a step is too long to tell what lies within it, where that could be above the `best`."""
    width, rise, noise = right[X] - left[X], right[HEIGHT] - left[HEIGHT], FLAT * abs(left[HEIGHT])
    defect = abs(rise - width * (left[GRADIENT] + right[GRADIENT]) / 2) - left[HEIGHT_ERROR] - right[HEIGHT_ERROR]
    if _ceiling(left, right) + 2 * defect < best[HEIGHT] or max(width * (left[TERMS] + right[TERMS]), defect) <= noise:
        return False
    unexplained = defect > UNEXPLAINED * width * (abs(left[GRADIENT]) + abs(right[GRADIENT])) / 2 + noise
    return unexplained or _crosses_a_bend(task, left, right)


@compilable
def _crosses_a_bend(task: Task, left: Array, right: Array) -> bool:
    """Whether within a step η₂ drops steeply, or the poison's margin jumps over a kink of the loss."""
    end = (len(left) + FIELDS) // 2  # of the fields
    drop = MAX_ETA_DROP + 2 * (right[X] - left[X])
    if task.loss.decreasing and right[end + ETA2] < left[end + ETA2] * math.exp(-drop):
        return True
    low, high = min(left[POISON_MARGIN], right[POISON_MARGIN]), max(left[POISON_MARGIN], right[POISON_MARGIN])
    if high - low > MAX_MARGIN_STEP * math.sqrt(abs(left[FIELDS + SIGMA2])):
        for index in range(len(task.loss.pieces)):
            first, last = edges(task.loss.pieces[index], left[end + DELTA])
            if low < first < high or low < last < high:
                return True
    return False


@compilable
def _ceiling(left: Array, right: Array) -> float:
    """A generous guess at the greatest height between two probes."""
    reach = (right[X] - left[X]) * (left[TERMS] + right[TERMS])
    return max(left[HEIGHT], right[HEIGHT]) + 2 * reach + left[HEIGHT_ERROR] + right[HEIGHT_ERROR]
