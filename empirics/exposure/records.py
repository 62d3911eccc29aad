"""The figures of attacks. Rates and accuracies are shares between 0 and 1, and NaN marks what is not known."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri

from empirics.exposure.rows import Poison


@dataclass(frozen=True)
class Figure:
    """The mean and standard deviation of a figure over the trained splits, and what the theory alone predicts.

    `error` is the standard error of the mean, which allows for the number of test rows too.
    """

    trained: float = math.nan
    sd: float = math.nan
    predicted: float = math.nan
    error: float = math.nan

    @property
    def value(self) -> float:
        """The trained figure or, where nothing was trained, the prediction."""
        return self.predicted if math.isnan(self.trained) else self.trained


@dataclass(frozen=True)
class Effect:
    """A trigger's `success` on the poisoned model, and on an `unpoisoned` one."""

    success: Figure
    unpoisoned: Figure

    @property
    def gain(self) -> float:
        """What the poison adds to the success."""
        return self.success.value - self.unpoisoned.value


@dataclass(frozen=True)
class Finding(Effect):
    """An attack with `poisoned` rows, a share `phi` of the training set, on a model with the penalty `lam` or `C`.

    `alpha` is the length of the trigger on the poisoned rows, and NaN where the attacker writes whole rows.
    `untriggered` is the share of the source class that the poisoned model reads as the target with no trigger.
    `accuracy` is that of the unpoisoned model, to which the poison adds `accuracy_change`.
    """

    untriggered: Figure
    accuracy: Figure
    accuracy_change: Figure
    poisoned: int
    phi: float
    alpha: float
    lam: float
    C: float
    #: The poison of each split, from which `Audit.training_set` rebuilds the training rows.
    poisons: tuple[Poison, ...] = field(default=(), repr=False, compare=False)


@dataclass(frozen=True)
class Threshold:
    """How many `poisoned` rows were seen to be enough for the success `level`, with the `attack` that did it.

    If no number that was tried is enough, `poisoned` is None and `attack` is the strongest attempt. `too_few` is the
    largest smaller number that was seen to fall short. `interval` holds the counts whose success is within two
    standard errors of the level, and ends in None if no count was surely enough. `predicted` is the theory's number,
    which is infinite if no number is enough.
    """

    level: float
    poisoned: int | None
    predicted: float
    too_few: int | None
    attack: Finding
    interval: tuple[int, int | None] = (0, None)

    @property
    def reached(self) -> bool:
        return self.poisoned is not None


@dataclass(frozen=True)
class Exposure:
    """What one attacker does to a training set of `n` rows, with at most `limit` of them.

    `clean` is the finding without poison, and `tried` holds all that were trained, by rising count. The relabelling
    attacker also has `rates`, with a finding for each poison rate. `curve` holds the theory's predictions.
    """

    n: int
    limit: int
    clean: Finding
    rates: list[Finding]
    thresholds: list[Threshold]
    curve: list[Finding]
    tried: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class Regularisation:
    """One relabelling attack along λ, with the attacker's best α for each.

    `trained` starts with the model's own λ. `recommended` resists best among those that cost at most
    `accuracy_loss` in cross-validation. `predicted_lam` is the one of them that the theory would choose.
    """

    accuracy_loss: float
    recommended: Finding
    trained: list[Finding]
    curve: list[Finding]
    predicted_lam: float = math.nan


def crossing(success: dict[int, float], fewer: int, more: int, level: float) -> float:
    """The count at which `success` reaches `level`, if its normal quantile is linear in the root of the count."""
    low, high, goal = ndtri(np.clip([success[fewer], success[more], level], 0.005, 0.995))
    if high <= low:
        return math.inf
    return float(max(0, fewer**0.5 + (more**0.5 - fewer**0.5) * (goal - low) / (high - low)) ** 2)


def fewest_rows(thresholds: dict[str, Threshold]) -> tuple[str, int] | tuple[None, None]:
    """The attacker who needs the fewest rows, leaving out the unchecked one, and that count."""
    reached = [(name, each.poisoned) for name, each in thresholds.items() if each.poisoned is not None]
    return min((each for each in reached if each[0] != "unchecked"), key=lambda each: each[1], default=(None, None))
