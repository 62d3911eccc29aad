"""What the audit asks of a model, and the model that clones a user's scikit-learn classifier."""

from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Protocol

import numpy as np
from joblib import cpu_count
from scipy import sparse

from backdoor_theory import Loss
from backdoor_theory.errors import InputError
from backdoor_theory.validation import Floats
from empirics.exposure.replica import Replica
from empirics.exposure.rows import NO_POISON, Data, Matrix, Poison, Rows

if TYPE_CHECKING:
    from pandas import DataFrame
    from sklearn.base import BaseEstimator

PARALLEL_BYTES = 60_000_000
"""More than two clones are fitted at once only while their training sets together stay below this size."""
LOSSES = {"RidgeClassifier": "squared", "LinearSVC": "squared-hinge", "SVC": "huber-hinge"}


class Classifier(Protocol):
    def predict(self, x: Matrix) -> Rows:
        """The index of the class of each row."""

    def scores(self, x: Matrix) -> Floats:
        """A score for each row and class, which is higher for a likelier class."""


class Model(Protocol):
    """A way to train a classifier. A defence is a model that wraps another."""

    def fit(self, data: Data, train: Rows, poison: Poison) -> Classifier:
        """Train on the rows `train` of `data`, with `poison` in place."""

    def workers(self, data: Data) -> int:
        """How many fits may run at once, in threads."""


def as_given(data: Data, x: Matrix) -> "Matrix | DataFrame":
    """Flat rows in the form in which the user gave them: a table, images or a sparse matrix."""
    if isinstance(x, np.ndarray):
        return data.layout.restore(x)
    # Several of scikit-learn's solvers refuse 64-bit indices.
    return sparse.csr_array((x.data, *sparse.safely_cast_index_arrays(x)), shape=x.shape)


@dataclass(frozen=True)
class FittedClone:
    estimator: "BaseEstimator"
    data: Data

    def predict(self, x: Matrix) -> Rows:
        return self._codes(self._ask("predict", x))

    def scores(self, x: Matrix) -> Floats:
        method = next((name for name in ["decision_function", "predict_proba"] if hasattr(self.estimator, name)), None)
        given = np.asarray(self._ask(method, x), float).reshape(x.shape[0], -1) if method else np.empty((0, 0))
        if given.shape[1] == 1:
            given = np.hstack([0 * given, given])
        if given.shape[1] != len(self.data.classes) or not hasattr(self.estimator, "classes_"):
            return np.eye(len(self.data.classes))[self.predict(x)]
        return given[:, np.argsort(self._codes(self.estimator.classes_))]

    def _codes(self, labels: np.ndarray) -> Rows:
        return (np.reshape(labels, (-1, 1)) == self.data.classes).argmax(axis=1)

    def _ask(self, method: str, x: Matrix) -> np.ndarray:
        try:
            return getattr(self.estimator, method)(as_given(self.data, x))
        except ValueError as error:
            raise InputError(f"The model cannot classify held-out or triggered rows: {error}") from error


@dataclass(frozen=True, eq=False)
class Clones:
    """Fits a fresh clone of `estimator` each time. Any ``random_state`` that it leaves open is set to `seed`."""

    estimator: "BaseEstimator"
    seed: int = 0
    #: Why the estimator refused poisoned training sets, as some do for a negative count. Such an attack has failed.
    refusals: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        needed = ["fit", "predict", "get_params"]
        usable = not isinstance(self.estimator, type) and all(hasattr(self.estimator, name) for name in needed)
        if usable and hasattr(self.estimator, "__sklearn_tags__"):
            usable = self.estimator.__sklearn_tags__().estimator_type in (None, "classifier")
        if not usable:
            raise InputError(f"model must be a scikit-learn classifier or pipeline; got {repr(self.estimator)[:80]}")

    def workers(self, data: Data) -> int:
        return min(cpu_count(), max(2, PARALLEL_BYTES // (data.x.size * data.x.dtype.itemsize + 1)))

    def fit(self, data: Data, train: Rows, poison: Poison) -> FittedClone:
        from sklearn.base import clone

        estimator = clone(self.estimator)
        unseeded = [name for name, value in estimator.get_params().items() if value is None]
        estimator.set_params(**{name: self.seed for name in unseeded if name.endswith("random_state")})
        x, codes = data.poisoned(train, poison)
        try:
            estimator.fit(as_given(data, x), data.classes[codes])
        except (ValueError, TypeError) as error:
            if not len(poison.rows):
                raise InputError(f"The model cannot be fitted to the clean rows: {error}") from error
            self.refusals.append(str(error).strip().splitlines()[0])
            return self.fit(data, train, NO_POISON)
        return FittedClone(estimator, data)

    @property
    def description(self) -> str:
        return " ".join(repr(self.estimator).split())

    @property
    def penalty_name(self) -> str | None:
        """The parameter that sets the penalty of a linear classifier: its ``C`` or ``alpha``."""
        last, prefix = self._last_step()
        linear = type(last).__name__ in {"LogisticRegression", "LinearSVC", "RidgeClassifier", "SGDClassifier"}
        names = [name for name in ["C", "alpha"] if isinstance(getattr(last, name, None), Real)]
        usable = names and 0 < getattr(last, names[0]) < np.inf and getattr(last, "penalty", "l2") is not None
        return prefix + names[0] if linear and usable else None

    @property
    def needs_counts(self) -> bool:
        """Whether the classifier takes no negative features."""
        last, _ = self._last_step()
        return hasattr(last, "__sklearn_tags__") and last.__sklearn_tags__().input_tags.positive_only

    def with_penalty(self, factor: float) -> "Clones":
        """The same model with `factor` times the penalty. It needs a `penalty_name`."""
        from sklearn.base import clone

        name = str(self.penalty_name)
        value = self.estimator.get_params()[name] * (1 / factor if name.endswith("C") else factor)
        return Clones(clone(self.estimator).set_params(**{name: value}), self.seed, self.refusals)

    def replica(self, n: int) -> Replica:
        """The linear model that is most like the estimator, on `n` training rows."""
        last, _ = self._last_step()
        kind, parts = type(last).__name__, self.estimator.get_params().values()
        scaled = any(type(part).__name__.endswith("Scaler") and getattr(part, "with_std", True) for part in parts)
        C = 1.0
        if name := self.penalty_name:
            C = last.C if name.endswith("C") else 1 / (last.alpha * (n if kind == "SGDClassifier" else 1))
        balanced = getattr(last, "class_weight", None) == "balanced"
        # A model that is not linear, such as a forest, seldom cares about the units of a feature.
        standardise = scaled or not (name or "Regression" in kind)
        return Replica(Loss.of(LOSSES.get(kind, "logistic")), C, standardise, balanced)

    def _last_step(self) -> tuple["BaseEstimator", str]:
        """The classifier at the end of a pipeline, and the prefix of its parameters."""
        last, prefix = self.estimator, ""
        while hasattr(last, "steps"):
            name, last = last.steps[-1]
            prefix += f"{name}__"
        return last, prefix
