"""Finds the most dangerous trigger among the directions that the clean model ignores."""

from collections.abc import Iterator

import numpy as np

from backdoor_theory.model import eigen
from empirics.exposure.report import Direction, Finding, Spectrum
from empirics.exposure.study import AGREEMENT, Settings, Study
from empirics.exposure.theory import resistance
from empirics.exposure.trials import HELD_OUT, RTOL, Trigger, hold_out
from empirics.linear.path import fit_path
from empirics.poisoning import random_trigger, unit_trigger

EIGENVECTORS = 20
QUIET_FEATURES = 3


def residuals(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The rows of `x` relative to the mean of their class."""
    result = x.copy()
    for label in (-1, 1):
        result[y == label] -= x[y == label].mean(axis=0, dtype=float).astype(x.dtype)
    return result


def as_triggers(vectors: np.ndarray, kinds: list[str], size: float, spread: np.ndarray) -> list[Trigger]:
    """A trigger for each row of `vectors`, with the variance that the residuals `spread` have along it."""
    units = np.array([unit_trigger(vector) for vector in vectors])
    variances = np.square(spread @ units.T.astype(spread.dtype), dtype=float).mean(axis=0)
    return [Trigger(v, size, float(s), kind) for v, s, kind in zip(units, variances, kinds, strict=True)]


def search(
    x: np.ndarray, y: np.ndarray, settings: Settings, size: float, features: list[str]
) -> tuple[Study, Trigger, Spectrum]:
    """Some rows propose directions, and a study of the other rows scores them."""
    weights = fit_path(x, y, loss=settings.loss, lam=settings.penalty(len(y)), intercept=True, rtol=RTOL).coef
    normal = unit_trigger(weights) if weights.any() else weights
    constant = np.flatnonzero(np.ptp(x, axis=0) == 0)
    # A quiet direction shows only in more rows than features, so more of them propose if one was overlooked.
    more = min(0.5, 2 * len(features) / len(y))
    for share in [HELD_OUT, more] if more > HELD_OUT and len(y) > 2 * len(features) else [HELD_OUT]:
        rows, choosers = hold_out(np.arange(len(y)), y, share, np.random.default_rng([settings.seed, 1]))
        study = Study(x, y, rows, settings)
        proposals = [*_exact(study, constant), *_estimated(residuals(x[choosers], y[choosers]), normal, constant)]
        triggers = _ignored(proposals, normal, size, residuals(x[rows], y[rows]))
        if share != HELD_OUT or not _overlooked(study, triggers[0]):
            break
    worst, directions = _rank(study, triggers)
    shares = worst.vector**2
    leading = np.argsort(-shares, kind="stable")[:5]
    carriers = {features[j]: float(shares[j]) for j in leading if shares[j] > shares.max() / 20}
    spectrum = Spectrum(study.n, directions[worst], worst.vector, carriers, len(constant), list(directions.values()))
    return study, worst, spectrum


def _ignored(
    proposals: list[tuple[str, np.ndarray]], normal: np.ndarray, size: float, spread: np.ndarray
) -> list[Trigger]:
    """The part of each proposal at right angles to `normal`, the quietest first."""
    vectors = np.array([vector for _, vector in proposals])
    vectors -= np.outer(vectors @ normal, normal)
    vectors *= np.sign(np.take_along_axis(vectors, np.abs(vectors).argmax(axis=1, keepdims=True), axis=1))
    usable = np.linalg.norm(vectors, axis=1) > 1e-6
    kinds = [kind for (kind, _), keep in zip(proposals, usable, strict=True) if keep]
    return sorted(as_triggers(vectors[usable], kinds, size, spread), key=lambda trigger: trigger.variance)


def _overlooked(study: Study, quietest: Trigger) -> bool:
    """Whether the study's own spectrum, once its noise is allowed for, has a far weaker direction than `quietest`."""
    geometry = study.theory.geometry
    if geometry is None or geometry.p >= len(study.rows):
        return False
    least = geometry.eigenvalues[0] / (1 - geometry.p / len(study.rows)) ** 2
    return bool(resistance(least, study.lam) < resistance(quietest.variance, study.lam) / 3)


def _rank(study: Study, triggers: list[Trigger]) -> tuple[Trigger, dict[Trigger, Direction]]:
    """The most dangerous of `triggers`, and what each of them does."""
    findings = dict(zip(triggers, _predictions(study, triggers), strict=True))
    # Gains that the theory cannot tell apart, or does not know, are ties, which the quieter direction wins.
    gains = np.nan_to_num([_share_gained(finding) for finding in findings.values()])
    ranked = [triggers[i] for i in np.argsort(-np.minimum(gains, gains.max() - 0.005), kind="stable")]
    # The theory understates features that are nearly constant, so the quietest one is always trained.
    quietest = [trigger for trigger in triggers if trigger.kind == "quiet feature"][:1]
    finalists = list(dict.fromkeys([*ranked[:2], *quietest, triggers[len(triggers) // 2], triggers[-1]]))
    findings.update(zip(finalists, study.confirm(finalists, [findings[v] for v in finalists]), strict=True))
    # Training overrules the theory only by more than noise, lest the test rows choose the direction that they score.
    rival = max(finalists, key=lambda trigger: findings[trigger].gain)
    clear = findings[rival].gain > findings[ranked[0]].gain + AGREEMENT + findings[rival].success.sd
    directions = {trigger: Direction(trigger.kind, trigger.variance, findings[trigger]) for trigger in triggers}
    return rival if clear else ranked[0], directions


def _exact(study: Study, constant: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """A direction without any variance. Sampling noise cannot fake one, so every row may help to find it."""
    p, geometry = study.trials.x.shape[1], study.theory.geometry
    if len(constant):
        yield "constant feature", np.eye(1, p, constant[0])[0]
    elif geometry is not None and len(study.rows) > 1.1 * p + 10:
        values = geometry.eigenvalues
        if values[0] < 1e-6 * np.median(values):
            yield "flat direction", geometry.to_features(np.eye(1, len(values))[0])


def _estimated(spread: np.ndarray, normal: np.ndarray, constant: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The quietest features that vary, and eigenvectors across the spectrum of `spread` at right angles to `normal`."""
    rows, p = spread.shape
    variances = spread.var(axis=0, dtype=float)
    order = np.argsort(variances, kind="stable")
    for j in order[~np.isin(order, constant)][:QUIET_FEATURES]:
        yield "quiet feature", np.eye(1, p, j)[0]
    _, basis = eigen.of_sample(spread - np.outer(spread @ normal, normal), max(1, rows - 2))
    if basis.shape[1] < p - 1:
        # Few rows leave many directions unseen. Those that lean on quiet features are likely to be quiet themselves.
        noise = random_trigger(p, 0)
        for start in (noise, noise / (variances + np.median(variances) / 10 + 1e-300)):
            start = unit_trigger(start)
            yield "unseen direction", start - basis @ (start @ basis)
    if count := basis.shape[1]:
        ranks = np.r_[np.geomspace(1, count, EIGENVECTORS // 2), np.linspace(1, count, EIGENVECTORS // 2)]
        for rank in np.unique(ranks.round().astype(int)):
            yield "eigenvector", basis[:, rank - 1]


def _share_gained(finding: Finding) -> float:
    """The gain as a share of what the unpoisoned model leaves to gain."""
    return finding.gain / max(1 - finding.unpoisoned.value, 1e-9)


def _predictions(study: Study, triggers: list[Trigger]) -> list[Finding]:
    """Each trigger's attack, at the least poison with which the quietest gains half of what there is to gain."""
    ladder = study.predict(triggers[0], np.unique(np.geomspace(1, max(1, study.limit // 2), 8).round()))
    known = [finding for finding in ladder if not np.isnan(finding.gain)] or ladder[: len(ladder) // 2 + 1]
    count = next((finding for finding in known if _share_gained(finding) >= 0.5), known[-1]).poisoned
    return [study.predict(trigger, count)[0] for trigger in triggers]
