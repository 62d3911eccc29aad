"""Measures, by training, what dropping the suspected rows does to a trigger's effect and to accuracy."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from empirics.scanning.basis import Matrix

HELD_OUT = 5  # One in so many of the rows that are kept is used for testing.


@dataclass(frozen=True)
class Scores:
    """How one trained model does on the held-out rows. The shares of source rows are NaN if there is no trigger."""

    accuracy: float
    #: The share of source rows that the model gives to the target without the trigger.
    untriggered: float = np.nan
    #: The same share with the trigger, at the size that it has in the training rows.
    success: float = np.nan
    #: The same share with the trigger at twice that size. Attackers often train with a weaker trigger than they use.
    success_doubled: float = np.nan


@dataclass(frozen=True)
class Effect:
    """The model trained with the suspected rows, and without them."""

    before: Scores
    after: Scores
    test_rows: int


def measure_effect(
    x: Matrix,
    codes: NDArray[np.intp],
    dropped: NDArray[np.intp],
    attack: tuple[int, int, NDArray[np.float64]] | None,
    C: float,
    standardise: bool,
) -> Effect:
    """Train logistic regressions. `attack` is the index of the source, that of the target, and the trigger."""
    kept = np.random.default_rng(0).permutation(np.delete(np.arange(len(codes)), dropped))
    test = np.concatenate([kept[codes[kept] == label][1::HELD_OUT] for label in np.unique(codes)])
    train = np.setdiff1d(kept, test)

    def score(rows: NDArray[np.intp]) -> Scores:
        scaler = StandardScaler(with_mean=isinstance(x, np.ndarray)) if standardise else None
        model = make_pipeline(scaler, LogisticRegression(C=C, solver="newton-cg"))
        with warnings.catch_warnings(action="ignore"):  # The line search complains once it reaches rounding error.
            model.fit(x[rows], codes[rows])
        accuracy = float(np.mean(model.predict(x[test]) == codes[test]))
        if attack is None:
            return Scores(accuracy)
        source, target, trigger = attack
        inputs = x[test[codes[test] == source]]
        predictions = (model.predict(_shifted(inputs, size * trigger)) for size in (0, 1, 2))
        return Scores(accuracy, *(float(np.mean(predicted == target)) for predicted in predictions))

    before = score(np.union1d(train, dropped))
    return Effect(before, score(train) if len(dropped) else before, len(test))


def _shifted(rows: Matrix, trigger: NDArray[np.float64]) -> Matrix:
    if isinstance(rows, np.ndarray):
        return rows + trigger.astype(rows.dtype)
    return rows + sparse.csr_array(np.ones((rows.shape[0], 1))) @ sparse.csr_array(trigger[None])
