"""Searches for the number of rows that an attacker needs, and gives each number its interval."""

import math
from collections.abc import Sequence

import numpy as np

from empirics.exposure.attackers import Attacker
from empirics.exposure.records import Exposure, Finding, Threshold, crossing

LEVELS = (0.5, 0.9)
RESOLUTION = 1.08
"""The search ends once a count that is enough lies within this factor of where success crosses the level."""
BRACKET = 1.5
"""A count that falls short must also have been seen within this factor, so that the crossing is well placed."""
LEAST_LEAP, MOST_LEAP = 2, 6
"""While every count falls short, the next one is larger by a factor between these."""
NEAR, NEAR_LEAP = 0.08, 1.2
"""If the success is within this much of the level, the factor may be as small as this."""
FULL_SUCCESS = 0.995
ERRORS = 2
"""An interval reaches so many standard errors to each side."""

Tried = dict[int, Finding]


def exposure(
    attacker: Attacker,
    *,
    probes: int,
    start: int = 1,
    rates: Sequence[int] = (),
    known: Sequence[Finding] = (),
    levels: Sequence[float] = LEVELS,
) -> Exposure:
    """Train the attacker's best attack at the counts `rates`, and at no more than `probes` others, from `start` on.

    `known` are attacks that are open to this attacker and have been trained already.
    """
    study, limit = attacker.study, attacker.limit
    tried = {0: study.clean()} | dict(zip(rates, attacker.measure(rates), strict=True))
    for _ in range(probes):
        wanted = [_next_count(tried, level, start, limit) for level in levels]
        wanted += [_count_to_close_interval(tried, level, limit, study.victims) for level in levels]
        if (count := next(filter(None, wanted), None)) is None:
            break
        tried[count] = attacker.measure([count])[0]
    for finding in sorted(known, key=lambda finding: finding.poisoned):
        if all(finding.success.trained > own.success.trained for k, own in tried.items() if k <= finding.poisoned):
            tried[finding.poisoned] = finding
    tried = dict(sorted(tried.items()))
    thresholds = [_threshold(tried, level, study.victims) for level in levels]
    return Exposure(study.n, limit, tried[0], [tried[count] for count in rates], thresholds, [], list(tried.values()))


def _bracket(tried: Tried, level: float) -> tuple[int | None, int | None]:
    """The largest count that falls short of `level` below the least one that reaches it, and that least one."""
    enough = min((count for count, finding in tried.items() if finding.success.trained >= level), default=None)
    return max((count for count in tried if enough is None or count < enough), default=None), enough


def _next_count(tried: Tried, level: float, start: int, limit: int) -> int | None:
    """The count to try next, or None if the search for `level` has ended."""
    short, enough = _bracket(tried, level)
    if short is None or short == limit or enough == short + 1:
        return None
    if len(tried) == 1:
        return min(start, limit)
    success = {count: finding.success.trained for count, finding in tried.items()}
    if enough is None:
        return min(_count_above(success, short, level), limit)
    return _count_between(success, short, enough, level)


def _count_above(success: dict[int, float], short: int, level: float) -> int:
    """Extrapolate past `short`, the largest count so far."""
    earlier = max(count for count in success if count * BRACKET <= short)
    guess = RESOLUTION * crossing(success, earlier, short, level)
    least_leap = NEAR_LEAP if success[short] > level - NEAR else LEAST_LEAP
    return math.ceil(np.clip(guess, least_leap * short, MOST_LEAP * short))


def _count_between(success: dict[int, float], short: int, enough: int, level: float) -> int | None:
    """Interpolate, unless `enough` is already close to where the success crosses `level`."""
    guess = crossing(success, short, enough, level)
    if success[enough] > FULL_SUCCESS:  # That says nothing of how much smaller a count would do, so bisect.
        guess = min(guess, max(math.sqrt(short * enough), enough / MOST_LEAP))
    if short * BRACKET < enough:  # Across a wide bracket, success usually rises sooner than the interpolation.
        count = min(round(guess), math.floor(enough / math.sqrt(BRACKET)))
    elif guess * RESOLUTION < enough or enough * RESOLUTION < enough + 1:
        count = math.ceil(guess * RESOLUTION**0.4)  # a little above the crossing, so that it is likely to be enough
    else:
        return None
    return min(max(count, short + 1), enough - 1)


def _count_to_close_interval(tried: Tried, level: float, limit: int, victims: int) -> int | None:
    """A larger count, if the interval of `level` has no upper end yet and could get one."""
    possible = level + ERRORS * math.sqrt(level * (1 - level) / victims) < 1
    pessimistic, _ = _success_bounds(tried, level, victims)
    return min(2 * max(tried) + 1, limit) if possible and max(tried) < limit and pessimistic.max() < level else None


def _success_bounds(tried: Tried, level: float, victims: int) -> tuple[np.ndarray, np.ndarray]:
    """Each success, less and plus two of the standard errors that it would have if it were really at `level`."""
    means, spreads = np.array([(finding.success.trained, finding.success.sd) for finding in tried.values()]).T
    errors = np.sqrt(spreads**2 / len(tried[0].poisons) + level * (1 - level) / victims)
    return means - ERRORS * errors, means + ERRORS * errors


def _threshold(tried: Tried, level: float, victims: int) -> Threshold:
    short, enough = _bracket(tried, level)
    attack = max(tried.values(), key=lambda finding: finding.success.trained) if enough is None else tried[enough]
    pessimistic, optimistic = _success_bounds(tried, level, victims)
    low, high = _first_count(list(tried), optimistic, level), _first_count(list(tried), pessimistic, level)
    interval = (max(tried) + 1 if low is None else low, None if high is None else max(high, attack.poisoned))
    return Threshold(level, enough, math.nan, short, attack, interval)


def _first_count(counts: list[int], successes: np.ndarray, level: float) -> int | None:
    """The least count at which `successes`, joined by straight lines in the root of the count, reach `level`."""
    if successes.max() < level:
        return None
    i = int(np.argmax(successes >= level))
    around = slice(max(i - 1, 0), i + 1)
    return math.ceil(np.interp(level, successes[around], np.sqrt(counts[around])) ** 2 - 1e-9)
