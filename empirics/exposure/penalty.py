"""What a stronger penalty buys against the relabelling attacker, and what it costs."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from backdoor_theory.validation import Floats
from empirics.exposure.attackers import Shifter
from empirics.exposure.models import Clones
from empirics.exposure.records import Finding
from empirics.exposure.rows import NO_POISON
from empirics.exposure.study import Study

STEP, MOST_STEPS, BISECTIONS = 8, 8, 2
"""The penalty grows by this factor until it costs too much, and the last step is then halved."""
LEAST_HELP = 0.03


@dataclass(frozen=True)
class Regularisation:
    """One relabelling attack along λ, with the attacker's best α for each.

    `trained` starts with the model's own λ. `recommended` is the largest that costs at most `accuracy_loss` in
    cross-validation, or the first if that one would not help. `predicted_lam` is the theory's choice.
    """

    accuracy_loss: float
    recommended: Finding
    trained: list[Finding]
    curve: list[Finding]
    predicted_lam: float = math.nan


def with_penalty(study: Study, factor: float) -> Study:
    """The same attack on the model with `factor` times its penalty."""
    replica = study.replica.with_penalty(factor)
    return study.against(study.model.with_penalty(factor) if isinstance(study.model, Clones) else replica, replica)


def affordable_factor(study: Study, accuracy_loss: float) -> float:
    """The largest multiple of the penalty that costs at most `accuracy_loss`, on rows that are never tested on.

    The limit holds for balanced accuracy too, or a rare class could be given up for nothing.
    """
    data, folds = study.trials.choosers, study.trials.partition.rehearsals(study.source)
    sizes = np.bincount(data.codes)
    balance = len(data.codes) / (np.count_nonzero(sizes) * sizes[data.codes])

    def correct(factor: float) -> Floats:
        replica, result = study.replica.with_penalty(factor), np.zeros(len(data.codes))
        for train, test, _ in folds:
            answers = replica.fit(data, train, NO_POISON, rough=True).fitted.argmax(axis=1)
            result[test] = (answers == data.codes)[test]
        return result

    def rounded(factor: float) -> float:
        return study.replica.C / float(f"{study.replica.C / factor:.2g}")

    now, low, high = correct(1), 1.0, math.inf

    def affordable(factor: float) -> bool:
        lost = now - correct(factor)
        return all(each.mean() + each.std() / math.sqrt(len(each)) <= accuracy_loss for each in (lost, lost * balance))

    for _ in range(MOST_STEPS):
        if not affordable(high := rounded(low * STEP)):
            break
        low = high
    for _ in range(BISECTIONS if high > low else 0):
        middle = rounded(math.sqrt(low * high))
        low, high = (middle, high) if affordable(middle) else (low, middle)
    return low


def regularisation(attacker: Shifter, now: Finding, accuracy_loss: float) -> Regularisation | None:
    """Follow the attack `now` to the strongest affordable penalty and one step past it, if the model has a penalty."""
    study, count = attacker.study, now.poisoned
    if isinstance(study.model, Clones) and not study.model.penalty_name:
        return None
    factor = affordable_factor(study, accuracy_loss)
    attackers = [Shifter(with_penalty(study, each)) for each in (factor, STEP * factor) if each > 1]
    trained = [now, *(each.measure([count])[0] for each in attackers)]

    def rehearsed(each: Shifter) -> float:
        return float(ndtr(each.study.on_replica.rehearse(each.strategies()[:1], count)[0]))

    helps = factor > 1 and rehearsed(attackers[0]) < rehearsed(attacker) - LEAST_HELP
    return Regularisation(accuracy_loss, trained[1] if helps else now, trained, [])
