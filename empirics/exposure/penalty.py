"""How much a stronger penalty helps against the relabelling attacker, and what it costs."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import expit, ndtr

from backdoor_theory.validation import Floats
from empirics.exposure.attackers import Relabeller
from empirics.exposure.models import Clones
from empirics.exposure.records import Finding, Regularisation
from empirics.exposure.rows import NO_POISON
from empirics.exposure.study import Study

STEP, LEAST_STEP, MOST_STEPS = 8.0, 2, 6
"""The penalty grows by a factor, which shrinks toward the least one when a step costs too much accuracy."""
SATURATED = 0.9
"""Above this success, a step that does not help is no reason to stop."""
SMOOTHING = 0.08
"""A row counts as partly right within this share of the mean margin, which steadies the comparison of penalties."""
LEAST_HELP = 0.02


def with_penalty(study: Study, factor: float) -> Study:
    """The same attack on the model with `factor` times its penalty."""
    surrogate = study.surrogate.with_penalty(factor)
    model = study.model.with_penalty(factor) if isinstance(study.model, Clones) else surrogate
    return replace(study, model=model, surrogate=surrogate)


def accuracy_by_row(study: Study) -> Floats:
    """Whether the clean surrogate gets each tuning row right in cross-validation, smoothed."""
    data, result = study.trials.tuning, np.zeros(len(study.trials.tuning.codes))
    for train, test, _ in (stage.split for stage in study.folds):
        scores = study.surrogate.fit(data, train, NO_POISON, rough=True).fitted[test]
        own = data.codes[test, None] == np.arange(scores.shape[1])
        margins = scores[own] - np.where(own, -np.inf, scores).max(axis=1)
        result[test] = expit(margins / (SMOOTHING * abs(margins).mean() + 1e-300))
    return result


def best_factor(study: Study, count: int, accuracy_loss: float) -> float:
    """The multiple of the penalty that best resists `count` relabelled rows and costs at most `accuracy_loss`.

    The limit holds for balanced accuracy too, or a rare class could be given up for nothing.
    """
    study, codes = study.on_surrogate, study.trials.tuning.codes
    sizes, now = np.bincount(codes), accuracy_by_row(study)
    balance = len(codes) / (np.count_nonzero(sizes) * sizes[codes])

    def success(changed: Study) -> float:
        """The attack's smoothed success, which counts as infinite if the penalty costs too much."""
        lost = 0 * now if changed is study else now - accuracy_by_row(changed)
        if any(each.mean() + each.std() / math.sqrt(len(each)) > accuracy_loss for each in (lost, lost * balance)):
            return math.inf
        return float(ndtr(changed.validate([Relabeller(changed).tuned], count)[0]))

    best, least_success, step = 1.0, success(study), STEP
    for _ in range(MOST_STEPS):
        rounded_C = float(f"{study.surrogate.C / (best * step):.2g}")
        factor = study.surrogate.C / rounded_C
        found = success(with_penalty(study, factor))
        if found < least_success - LEAST_HELP:
            best, least_success = factor, found
        elif found < math.inf and least_success > SATURATED:  # The step was too short to show any effect.
            step *= STEP
        elif found == math.inf and step > LEAST_STEP:  # The step cost too much accuracy.
            step = math.sqrt(step)
        else:
            break
    return best


def regularisation(study: Study, now: Finding, accuracy_loss: float) -> Regularisation | None:
    """Follow the attack `now` to the best penalty and one step past it, if the model has a penalty."""
    if isinstance(study.model, Clones) and not study.model.penalty_name:
        return None
    factor = best_factor(study, now.poisoned, accuracy_loss)
    stronger = [Relabeller(with_penalty(study, each)) for each in (factor, STEP * factor) if each > 1]
    trained = [now, *(attacker.measure([now.poisoned])[0] for attacker in stronger)]
    return Regularisation(accuracy_loss, trained[1] if factor > 1 else now, trained, [])
