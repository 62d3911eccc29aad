"""Searches for the number of rows that an attacker needs, and gives each number its interval."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from empirics.exposure.attackers import Attacker
from empirics.exposure.records import Exposure, Finding, Threshold

LEVELS = (0.5, 0.9)
PROBES = 10
RESOLUTION = 1.08
"""The search ends once a count that is enough lies within this factor of where success crosses the level."""
BRACKET = 1.5
"""A count that falls short must also have been seen within this factor, so that the crossing is well placed."""
NEAR = 0.08
"""Success within this much of the level calls for a smaller step."""
LEAP = 6
"""The most by which a count is multiplied or divided while no bracket is known."""
ERRORS = 2


def exposure(
    attacker: Attacker,
    *,
    start: int = 1,
    rates: Sequence[int] = (),
    known: Sequence[Finding] = (),
    probes: int = PROBES,
    levels: Sequence[float] = LEVELS,
) -> Exposure:
    """Train the attacker's best attack at the counts `rates`, and at no more than `probes` others, from `start` on.

    `known` are attacks that are open to this attacker and have been trained already.
    """
    study = attacker.study
    seen = {0: study.clean()}
    seen.update(zip(rates, attacker.measure(rates), strict=True))
    for _ in range(probes):
        wanted = [_next(seen, level, start, attacker.limit) for level in levels]
        if not any(wanted):
            wanted = [_surely_enough(seen, level, attacker.limit, study.victims) for level in levels]
        if (count := next(filter(None, wanted), None)) is None:
            break
        seen[count] = attacker.measure([count])[0]
    for finding in sorted(known, key=lambda finding: finding.poisoned):
        if all(finding.success.trained > own.success.trained for k, own in seen.items() if k <= finding.poisoned):
            seen[finding.poisoned] = finding
    tried = [seen[count] for count in sorted(seen)]
    thresholds = [_threshold(tried, level, study.victims) for level in levels]
    return Exposure(study.n, attacker.limit, seen[0], [seen[count] for count in rates], thresholds, [], tried)


def _bracket(seen: dict[int, Finding], level: float) -> tuple[int | None, int | None]:
    """The least count that reached `level`, after the largest one below it."""
    enough = min((count for count, finding in seen.items() if finding.success.trained >= level), default=None)
    return max((count for count in seen if enough is None or count < enough), default=None), enough


def _crossing(a: Finding, b: Finding, level: float) -> float:
    """Where success reaches `level`, if its normal quantile is a straight line in the root of the count."""
    low, high, goal = ndtri(np.clip([a.success.trained, b.success.trained, level], 0.005, 0.995))
    if high <= low:
        return math.inf
    return float(max(0, a.poisoned**0.5 + (b.poisoned**0.5 - a.poisoned**0.5) * (goal - low) / (high - low)) ** 2)


def _next(seen: dict[int, Finding], level: float, start: int, limit: int) -> int | None:
    """The count to try next, or None if the search for `level` has ended."""
    short, enough = _bracket(seen, level)
    if short is None or short == limit or enough == short + 1:
        return None
    if len(seen) == 1:
        return min(start, limit)
    if enough is None:
        earlier = max(count for count in seen if count * BRACKET <= short)
        guess = RESOLUTION * _crossing(seen[earlier], seen[short], level)
        least = 1.2 if seen[short].success.trained > level - NEAR else 2
        return min(math.ceil(np.clip(guess, least * short, LEAP * short)), limit)
    guess = _crossing(seen[short], seen[enough], level)
    if seen[enough].success.trained > 0.995:  # A full success says nothing of how much smaller a count would do.
        guess = min(guess, max(math.sqrt(short * enough), enough / LEAP))
    if short * BRACKET < enough:  # Across a wide bracket, success usually rises sooner than the straight line.
        count = min(round(guess), math.floor(enough / BRACKET**0.5))
    elif guess * RESOLUTION < enough or enough * (RESOLUTION - 1) < 1:
        count = math.ceil(guess * RESOLUTION**0.4)
    else:
        return None
    return min(max(count, short + 1), enough - 1)


def _surely_enough(seen: dict[int, Finding], level: float, limit: int, victims: int) -> int | None:
    """A larger count, if the interval of `level` has no upper end yet and could get one."""
    tried = list(seen.values())
    possible = level + ERRORS * math.sqrt(level * (1 - level) / victims) < 1
    if possible and max(seen) < limit and not any(_bounds(tried, level, victims)[0] >= level):
        return min(2 * max(seen) + 1, limit)
    return None


def _bounds(tried: Sequence[Finding], level: float, victims: int) -> tuple[np.ndarray, np.ndarray]:
    """Each success, less and plus two of the standard errors that it would have if it were really at `level`."""
    means, spreads = np.array([(finding.success.trained, finding.success.sd) for finding in tried]).T
    errors = np.sqrt(spreads**2 / len(tried[0].poisons) + level * (1 - level) / victims)
    return means - ERRORS * errors, means + ERRORS * errors


def _threshold(tried: Sequence[Finding], level: float, victims: int) -> Threshold:
    seen = {finding.poisoned: finding for finding in tried}
    short, enough = _bracket(seen, level)
    attack = max(tried, key=lambda finding: finding.success.trained) if enough is None else seen[enough]
    lower, upper = (_first_count(list(seen), bound, level) for bound in _bounds(tried, level, victims))
    least = max(seen) + 1 if upper is None else upper
    return Threshold(level, enough, math.nan, short, attack, (least, lower and max(lower, enough or 0)))


def _first_count(counts: list[int], successes: np.ndarray, level: float) -> int | None:
    """The least count at which `successes`, joined by straight lines in the root of the count, reach `level`."""
    if not (successes >= level).any():
        return None
    i = int(np.argmax(successes >= level))
    around = slice(max(i - 1, 0), i + 1)
    return math.ceil(np.interp(level, successes[around], np.sqrt(counts[around])) ** 2 - 1e-9)
