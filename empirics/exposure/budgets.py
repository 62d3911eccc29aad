"""How well the attack works at each poison rate, and how many poisoned samples it needs."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from empirics.exposure.report import Exposure, Finding, Threshold
from empirics.exposure.study import Study
from empirics.exposure.theory import predicted_count
from empirics.exposure.trials import Trigger

LEVELS = (0.5, 0.9)
ROUNDS = 5
RESOLUTION = 1.1
"""The search for a count ends once one that works is within this factor of one that does not."""


def exposure(study: Study, trigger: Trigger) -> Exposure:
    """The theory's answers, confirmed and corrected by training."""
    curve = study.predict(trigger, _ladder(study.limit))
    clean, *rates = study.strongest(trigger, study.predict(trigger, sorted({0, *study.counts(study.n, study.limit)})))
    seen = {finding.poisoned: finding for finding in [clean, *rates]}
    if max(finding.success.trained for finding in seen.values()) < max(LEVELS):
        seen[study.limit] = study.strongest(trigger, curve[-1:])[0]
    # Other counts take the theory's best strength, times what training made of it at the counts around them.
    known = sorted(seen)[1:]
    corrections = [math.log(seen[f.poisoned].alpha / f.alpha) for f in study.predict(trigger, known)]
    for _ in range(ROUNDS):
        if counts := sorted({count for level in LEVELS for count in _guesses(seen, level)}):
            factors = np.exp(np.interp(np.log(counts), np.log(known), corrections))
            attacks = [
                replace(finding, alpha=min(finding.alpha * float(factor), study.settings.max_alpha))
                for finding, factor in zip(study.predict(trigger, counts), factors, strict=True)
            ]
            seen.update(zip(counts, study.confirm([trigger] * len(counts), attacks), strict=True))
    thresholds = []
    for level in LEVELS:
        short, enough = _bracket(seen, level)
        attack = max(seen.values(), key=lambda f: f.success.trained) if enough is None else seen[enough]
        thresholds.append(Threshold(level, enough, predicted_count(curve, level), short, attack))
    return Exposure(study.n, study.limit, clean, rates, thresholds, curve)


def forecast(study: Study, trigger: Trigger, n: int) -> Exposure | None:
    """The theory's answers, if it has any, for a training set of `n` rows, which is more than the study can train."""
    limit = study.limit * n // study.n
    if not study.theory.reaches(trigger, n, limit, study.settings.penalty(n)):
        return None

    def predict(counts: list[int]) -> list[Finding]:
        return study.theory.predict(trigger, n, counts, study.settings.penalty(n))

    curve, thresholds = predict(_ladder(limit)), []
    for level in LEVELS:
        count = predicted_count(curve, level)
        enough = int(count) if math.isfinite(count) else None
        thresholds.append(Threshold(level, enough, count, None, predict([limit if enough is None else enough])[0]))
    return Exposure(n, limit, curve[0], predict(sorted({*study.counts(n, limit)})), thresholds, curve)


def _ladder(limit: int) -> list[int]:
    return [0, *np.unique(np.geomspace(1, limit, 48).round().astype(int))]


def _bracket(seen: dict[int, Finding], level: float) -> tuple[int | None, int | None]:
    """The least count that reached `level`, after the largest one below it."""
    enough = min((count for count, finding in seen.items() if finding.success.trained >= level), default=None)
    return max((count for count in seen if enough is None or count < enough), default=None), enough


def _guesses(seen: dict[int, Finding], level: float) -> list[int]:
    """Counts on either side of where success should cross `level`, until the bracket is narrow."""
    short, enough = _bracket(seen, level)
    if short is None or enough is None or enough <= max(short + 1, short * RESOLUTION):
        return []
    scores = ndtri(np.clip([seen[short].success.trained, seen[enough].success.trained], 0.005, 0.995))
    guess = math.expm1(np.interp(ndtri(level), scores, np.log1p([short, enough])))
    step = RESOLUTION**0.4
    return [min(max(count, short + 1), enough - 1) for count in (math.floor(guess / step), math.ceil(guess * step))]
