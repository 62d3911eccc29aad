"""Poisons, trains and scores models on held-out splits. Every trained figure of an audit comes from here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from backdoor_theory.losses.loss import Loss
from empirics.linear.path import Fits, Trainer
from empirics.poisoning import attack_success, clean_accuracy

HELD_OUT = 0.2
RTOL = 1e-2
"""A proved bound on the relative error of the coefficients. The true error is far below what moves a prediction."""


@dataclass(frozen=True, eq=False)
class Trigger:
    """A unit `vector`, added to test inputs at `size`. `variance` is the data's along it, within the classes."""

    vector: np.ndarray
    size: float
    variance: float
    kind: str


class Attack(NamedTuple):
    trigger: Trigger
    count: int  # type: ignore[assignment]
    alpha: float
    lam: float


Model = tuple[Trigger | None, int, float, float]
"""What a trained model depends on: the attack or, without poison, λ alone."""


class Split(NamedTuple):
    """Row numbers. An attack with k samples poisons the first k of `poison`, the source rows of `train`."""

    train: np.ndarray
    test: np.ndarray
    poison: np.ndarray


class Scores(NamedTuple):
    """One value for each split. `untriggered` is the share of the source class that is misread with no trigger."""

    success: np.ndarray
    untriggered: np.ndarray
    accuracy: np.ndarray
    balanced_accuracy: np.ndarray


def hold_out(rows: np.ndarray, y: np.ndarray, share: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """`rows` in two parts. The second has a random `share` of each class: at least one row, but not the last two."""
    classes = [rng.permutation(rows[y[rows] == label]) for label in (-1, 1)]
    held = np.concatenate([each[: np.clip(round(share * len(each)), 1, len(each) - 2)] for each in classes])
    return np.setdiff1d(rows, held), np.sort(held)


def draw_split(rows: np.ndarray, y: np.ndarray, n: float, rng: np.random.Generator) -> Split:
    """About `n` training rows, or as many as leave enough to test on."""
    train, test = hold_out(rows, y, max(HELD_OUT, 1 - n / len(rows)), rng)
    return Split(train, test, rng.permutation(train[y[train] < 0]))


class Trials:
    """Trains each model once, with all that are asked for together in one batch on each split."""

    def __init__(self, x: np.ndarray, y: np.ndarray, splits: Sequence[Split], loss: Loss) -> None:
        self.x, self.y, self.splits, self.loss = x, y, splits, loss
        self.fits = 0
        self._trainers = [Trainer(x[split.train], y[split.train], loss=loss, intercept=True) for split in splits]
        self._models: dict[Model, np.ndarray] = {}
        self._scores: dict[Attack, Scores] = {}

    def measure(self, attacks: Sequence[Attack]) -> list[Scores]:
        new = [attack for attack in dict.fromkeys(attacks) if attack not in self._scores]
        if untrained := {_model(attack): attack for attack in new if _model(attack) not in self._models}:
            weights = [self._train(trainer, i, list(untrained.values())) for i, trainer in enumerate(self._trainers)]
            self._models.update(zip(untrained, np.stack(weights, axis=1), strict=True))
        for trigger in dict.fromkeys(attack.trigger for attack in new):
            group = [attack for attack in new if attack.trigger is trigger]
            weights = list(np.stack([self._models[_model(attack)] for attack in group], axis=1))
            scores = np.transpose([self._score(*each, trigger) for each in zip(self.splits, weights, strict=True)])
            self._scores.update(zip(group, (Scores(*table) for table in scores), strict=True))
        return [self._scores[attack] for attack in attacks]

    def measure_patch(self, triggered: np.ndarray, attack: Attack) -> np.ndarray:
        """The success on each split when poisoned and attacked rows are those of `triggered`, not shifted ones."""
        successes = []
        for i, split in enumerate(self.splits):
            x, rows = self.x[split.train], split.poison[: attack.count]
            x[np.searchsorted(split.train, rows)] = triggered[rows]
            trainer = Trainer(x, self.y[split.train], loss=self.loss, intercept=True)
            weights = self._train(trainer, i, [attack._replace(alpha=0.0)])[0]
            victims = triggered[split.test[self.y[split.test] < 0]]
            successes.append(np.mean(victims @ weights[:-1] + weights[-1] > 0))
        return np.array(successes)

    def _train(self, trainer: Trainer, i: int, attacks: list[Attack]) -> np.ndarray:
        """On split `i`, a row of coefficients for each attack, with the intercept last."""
        split, guess = self.splits[i], np.array([self._nearest(_model(attack), i) for attack in attacks])
        triggers, counts, alphas, lams = zip(*attacks, strict=True)
        fits = trainer.fit(
            trigger=[trigger.vector for trigger in triggers],
            poisoned=np.array([np.isin(split.train, split.poison[:count]) for count in counts]),
            alpha=alphas,
            lam=lams,
            rtol=RTOL,
            start=Fits(guess[:, :-1], guess[:, -1], np.full(len(guess), np.nan)),
        )
        self.fits += len(attacks)
        return np.c_[fits.coef, fits.intercept]

    def _nearest(self, model: Model, i: int) -> np.ndarray:
        """The weights to start a fit from: those of the most similar model at about its λ, if there is one."""
        similar = [other for other in self._models if 1 / 4 < other[3] / model[3] < 4]
        nearest = min(similar, key=lambda other: _distance(model, other), default=None)
        return np.zeros(self.x.shape[1] + 1) if nearest is None else self._models[nearest][i]

    def _score(self, split: Split, weights: np.ndarray, trigger: Trigger) -> Scores:
        def classifier(x: np.ndarray) -> np.ndarray:
            return x @ weights[:, :-1].T + weights[:, -1]

        x, y = self.x[split.test], self.y[split.test]
        source, target = (clean_accuracy(classifier, x[y == label], y[y == label]) for label in (-1, 1))
        success = attack_success(classifier, x, y, trigger.vector, trigger.size)
        return Scores(success, 1 - source, source + (target - source) * np.mean(y > 0), (source + target) / 2)


def _model(attack: Attack) -> Model:
    return attack if attack.count else (None, 0, 1.0, attack.lam)


def _distance(a: Model, b: Model) -> float:
    """Roughly how unlike two models are."""
    logs = np.log([(a[1] + 1) / (b[1] + 1), a[2] / b[2] if a[2] and b[2] else 1, a[3] / b[3]])
    return float(np.abs(logs) @ [1, 1, 2] + 3 * (a[0] is not b[0]))
