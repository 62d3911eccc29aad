"""What stronger regularisation buys against an attack, and what it costs."""

import math

import numpy as np

from empirics.exposure.report import Regularisation
from empirics.exposure.study import AGREEMENT, Study
from empirics.exposure.trials import Attack, Trigger

BISECTIONS = 3


def regularisation(study: Study, trigger: Trigger, count: int, trace: float, accuracy_loss: float) -> Regularisation:
    """Follow an attack with `count` samples from the model's λ up to tr C, where the data no longer shape the fit."""
    top = max(trace, 100 * study.lam)
    lams = [study.lam, *map(_rounded, np.geomspace(study.lam, top, 6)[1:])]

    def affordable(candidates: list[float]) -> list[float]:
        # Balanced accuracy counts too: plain accuracy would let a rare class be given up for nothing.
        now, *others = study.trials.measure([Attack(trigger, 0, 0, lam) for lam in [study.lam, *candidates]])
        changes = [(s.accuracy - now.accuracy, s.balanced_accuracy - now.balanced_accuracy) for s in others]
        return [lam for lam, d in zip(candidates, changes, strict=True) if np.mean(d, axis=1).min() >= -accuracy_loss]

    low = max(affordable(lams))
    if high := next((lam for lam in lams if lam > low), None):
        for _ in range(BISECTIONS):
            middle = _rounded(math.sqrt(low * high))
            low, high = (middle, high) if affordable([middle]) else (low, middle)
    lams = sorted({*lams, low})
    findings = study.strongest(trigger, study.predict(trigger, count, lams))
    allowed = affordable(lams)
    best = min((finding for finding in findings if finding.lam in allowed), key=lambda f: f.success.trained)
    helps = best.success.trained < findings[0].success.trained - AGREEMENT
    curve = study.predict(trigger, count, np.geomspace(study.lam, top, 32))
    return Regularisation(accuracy_loss, best if helps else findings[0], findings, curve)


def _rounded(lam: float) -> float:
    return float(f"{lam:.2g}")
