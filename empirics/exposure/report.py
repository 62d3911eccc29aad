"""What an audit finds. Rates and accuracies are shares between 0 and 1, and NaN marks a figure that is not known."""

import math
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from empirics.exposure.trials import Split

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Figure:
    """The mean and standard deviation of a figure over the trained splits, and what the theory alone predicts."""

    trained: float = math.nan
    sd: float = math.nan
    predicted: float = math.nan

    @property
    def value(self) -> float:
        """The trained figure or, where nothing was trained, the prediction."""
        return self.predicted if math.isnan(self.trained) else self.trained


@dataclass(frozen=True)
class Outcome:
    """A trigger's `success` on the poisoned model, and on an `unpoisoned` one."""

    success: Figure
    unpoisoned: Figure

    @property
    def gain(self) -> float:
        """What the poison adds: the part of the success that is a backdoor."""
        return self.success.value - self.unpoisoned.value


@dataclass(frozen=True)
class Finding(Outcome):
    """An attack with `poisoned` samples, a share `phi` of the training set, at the best strength `alpha` found.

    `untriggered` is the share of the source class that the poisoned model misreads with no trigger. `accuracy` is that
    of the unpoisoned model, to which the poison adds `accuracy_change`. Predictions are for the theory's own best α.
    """

    untriggered: Figure
    accuracy: Figure
    accuracy_change: Figure
    poisoned: int
    phi: float
    alpha: float
    lam: float
    C: float


@dataclass(frozen=True)
class Threshold:
    """The fewest poisoned samples that were found to reach the success `level`.

    `poisoned` is None if no number up to the limit does, and `attack` is then the strongest one. `predicted` is the
    theory's number, infinite if it has none. `too_few` is the largest smaller number that was seen to fall short.
    """

    level: float
    poisoned: int | None
    predicted: float
    too_few: int | None
    attack: Finding


@dataclass(frozen=True)
class Exposure:
    """The attack on a training set of `n` rows, of which at most `limit`, half of the source class, are poisoned.

    `clean` is the finding without poison, and `curve` holds the predictions from there to the limit.
    """

    n: int
    limit: int
    clean: Finding
    rates: list[Finding]
    thresholds: list[Threshold]
    curve: list[Finding]


@dataclass(frozen=True)
class Direction:
    """A candidate trigger: its `kind`, the data's `variance` along it, and an attack with it."""

    kind: str
    variance: float
    attack: Finding


@dataclass(frozen=True)
class Spectrum:
    """The search among directions that the clean model ignores, with training sets of `n` rows.

    `features` maps the features that carry the `worst` direction to their shares of its squared length.
    """

    n: int
    worst: Direction
    vector: np.ndarray
    features: dict[str, float]
    constant_features: int
    directions: list[Direction]


@dataclass(frozen=True)
class Regularisation:
    """One attack along λ. `recommended` resists it best among the λ that cost at most `accuracy_loss`."""

    accuracy_loss: float
    recommended: Finding
    trained: list[Finding]
    curve: list[Finding]


@dataclass(frozen=True)
class Source(Outcome):
    """A class that the attacker might start from, with the attack's mean success over the poison rates."""

    name: str
    rows: int


@dataclass(frozen=True)
class Audit:
    """The result of :func:`empirics.audit`. Printing it gives the summary.

    :ivar exposure: Success at each poison rate, and the samples needed for 50% and 90%, confirmed by training.
    :ivar forecast: The same from the theory alone, if `n` was more than the sample can train.
    :ivar spectrum: The most dangerous direction, unless there is only one feature.
    :ivar regularisation: Accuracy and attack success along λ, and the recommended λ.
    :ivar trigger: The unit vector of the attack, which test inputs get at the size `alpha_test`.
    :ivar splits: The `train`, `test` and `poison` rows of each split, as positions in `x`.
    :ivar patch: With `triggered`, the real patch's success for no poison and for each rate, by number poisoned.
    :ivar sources: With more than two classes and no `source`, each other class, the most exposed first.
    :ivar settings: How many distinct settings the theory evaluated. `fits` is how many models were trained.
    """

    source: str
    target: str
    classes: int
    rows: int
    loss: str
    trigger_kind: str
    trigger: np.ndarray = field(repr=False)
    alpha_test: float
    exposure: Exposure = field(repr=False)
    forecast: Exposure | None = field(repr=False)
    spectrum: Spectrum | None = field(repr=False)
    regularisation: Regularisation = field(repr=False)
    patch: dict[int, Figure] = field(repr=False)
    sources: list[Source] = field(repr=False)
    splits: list[Split] = field(repr=False)
    notes: list[str]
    settings: int
    fits: int

    def __str__(self) -> str:
        from empirics.exposure.terminal import summary

        return summary(self)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the rows of the splits, as ``--format json`` prints it."""
        return {"format_version": FORMAT_VERSION, **asdict(self), "splits": len(self.splits)}

    def write_page(self, path: str | PathLike[str]) -> None:
        """Write the report as one self-contained HTML page."""
        from empirics.exposure.page import page

        Path(path).write_text(page(self), encoding="utf-8")

    def export(self, path: str | PathLike[str]) -> None:
        """Write an .npz with all that it takes to repeat the attacks: those of the thresholds, then of the rates."""
        attacks = [threshold.attack for threshold in self.exposure.thresholds] + self.exposure.rates
        arrays: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            **{name: getattr(self, name) for name in ["source", "target", "loss", "trigger", "alpha_test"]},
            **{name: getattr(attacks[0], name) for name in ["lam", "C"]},
            **{name: [getattr(attack, name) for attack in attacks] for name in ["poisoned", "alpha"]},
            "success": [attack.success.trained for attack in attacks],
            **{name: [getattr(split, name) for split in self.splits] for name in Split._fields},
        }
        with Path(path).open("wb") as file:
            np.savez_compressed(file, **arrays)
