"""What the audit asks of a model, and the model that clones a user's scikit-learn classifier."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray
from scipy import sparse

from backdoor_theory import Loss
from backdoor_theory.errors import InputError
from backdoor_theory.validation import Floats, Layout
from empirics.exposure.rows import NO_POISON, Data, Matrix, Poison, Rows
from empirics.exposure.surrogate import Surrogate, by_class

if TYPE_CHECKING:
    from pandas import DataFrame, Series
    from sklearn.base import BaseEstimator

PARALLEL_BYTES = 60_000_000
"""More than two clones are fitted at once only while their training sets together stay below this size."""
LOSSES = {"RidgeClassifier": "squared", "LinearSVC": "squared-hinge", "SVC": "huber-hinge"}
PENALTIES = {"LogisticRegression": "C", "LinearSVC": "C", "RidgeClassifier": "alpha", "SGDClassifier": "alpha"}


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
        rows = data.layout.restore(x)
        if isinstance(rows, np.ndarray) or data.dtypes is None:
            return rows
        return _with_own_types(rows, data.layout, data.dtypes)
    # Several of scikit-learn's solvers refuse 64-bit indices.
    return sparse.csr_array((x.data, *sparse.safely_cast_index_arrays(x)), shape=x.shape)


def _with_own_types(table: "DataFrame", layout: Layout, dtypes: "Series") -> "DataFrame":
    """Columns of categories and of truth values get the user's types back, since a pipeline may select by type."""
    for i, (column, dtype) in enumerate(zip(layout.columns, dtypes, strict=True)):
        if column.categories or (dtype.kind == "b" and table.iloc[:, i].isin([0, 1]).all()):
            table.isetitem(i, table.iloc[:, i].astype(dtype))
    return table


@dataclass(frozen=True)
class FittedClone:
    estimator: "BaseEstimator"
    data: Data
    #: Why the estimator refused triggered rows. They are then clipped to the range of the clean ones.
    refusals: list[str]

    def predict(self, x: Matrix) -> Rows:
        return self._codes(self._call("predict", x))

    def scores(self, x: Matrix) -> Floats:
        """The decision function or the probabilities. Without a column for each class, 1 for the predicted class."""
        methods = [name for name in ["decision_function", "predict_proba"] if hasattr(self.estimator, name)]
        if methods and hasattr(self.estimator, "classes_"):
            scores = by_class(np.asarray(self._call(methods[0], x), float).reshape(x.shape[0], -1))
            if scores.shape[1] == len(self.data.classes):
                return scores[:, np.argsort(self._codes(self.estimator.classes_))]
        return np.eye(len(self.data.classes))[self.predict(x)]

    def features_read(self) -> NDArray[np.bool_]:
        """The features that a ``ColumnTransformer`` at the start of the pipeline does not drop."""
        return self._features_given_to(lambda step: step != "drop")

    def coded_features(self) -> NDArray[np.bool_]:
        """The numeric features that the pipeline encodes as categories, such as a year or the number of a class."""
        return self._features_given_to(_is_encoder) & ~self.data.layout.one_hot

    def _features_given_to(self, wanted: Callable[[Any], bool]) -> NDArray[np.bool_]:
        """The features whose first step in the pipeline, or in its ``ColumnTransformer``, is a `wanted` one."""
        first = self.estimator
        while hasattr(first, "steps") or hasattr(first, "best_estimator_"):
            first = first.steps[0][1] if hasattr(first, "steps") else first.best_estimator_
        widths = [len(column.features) for column in self.data.layout.columns] or [1] * self.data.x.shape[1]
        if not hasattr(first, "transformers_"):
            return np.full(sum(widths), wanted(first))
        import pandas as pd

        given = pd.Series(False, getattr(first, "feature_names_in_", range(len(widths))))
        for columns in (columns for _, step, columns in first.transformers_ if wanted(step)):
            by_name = isinstance(columns, slice) and str in {type(columns.start), type(columns.stop)}
            by_name |= any(isinstance(column, str) for column in np.ravel(columns))
            (given.loc if by_name else given.iloc)[columns] = True
        return np.repeat(given.to_numpy(), widths)

    def _codes(self, labels: np.ndarray) -> Rows:
        return (np.reshape(labels, (-1, 1)) == self.data.classes).argmax(axis=1)

    def _call(self, method: str, x: Matrix) -> np.ndarray:
        try:
            with np.errstate(all="ignore"):
                return getattr(self.estimator, method)(as_given(self.data, x))
        except (ValueError, IndexError) as error:
            if not isinstance(x, np.ndarray) or np.array_equal(x, clipped := self.data.clipped(x)):
                raise InputError(f"The model cannot classify held-out or triggered rows: {error}") from error
            self.refusals.append(_first_line(error))
            return self._call(method, clipped)


def _is_encoder(step: Any) -> bool:
    """Whether a step, or the first one after the imputers of a pipeline, takes its input for categories."""
    kinds = [type(each).__name__ for _, each in getattr(step, "steps", [("", step)])]
    return next((kind for kind in kinds if not kind.endswith("Imputer")), "").endswith("Encoder")


def _first_line(error: Exception) -> str:
    return str(error).strip().splitlines()[0]


@dataclass(frozen=True, eq=False)
class Clones:
    """Fits a fresh clone of `estimator` each time. Any ``random_state`` that it leaves open is set to `seed`."""

    estimator: "BaseEstimator"
    seed: int = 0
    #: Why the estimator refused poisoned training sets, as some do for a negative count. Such an attack has failed.
    refusals: list[str] = field(default_factory=list)
    refused_inputs: list[str] = field(default_factory=list)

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
        except (ValueError, TypeError, IndexError) as error:
            if not len(poison.rows):
                raise InputError(f"The model cannot be fitted to the clean rows: {error}") from error
            self.refusals.append(_first_line(error))
            return self.fit(data, train, NO_POISON)
        return FittedClone(estimator, data, self.refused_inputs)

    @property
    def description(self) -> str:
        return " ".join(repr(self.estimator).split())

    @property
    def penalty_name(self) -> str | None:
        """The parameter that sets the penalty of a linear classifier: its ``C`` or ``alpha``."""
        last, prefix = self._last_step()
        name = PENALTIES.get(type(last).__name__)
        if name is None or getattr(last, "penalty", "l2") is None:
            return None
        value = getattr(last, name)
        return prefix + name if isinstance(value, Real) and 0 < float(value) < np.inf else None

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
        return replace(self, estimator=clone(self.estimator).set_params(**{name: value}))

    def surrogate(self, n: int) -> Surrogate:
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
        return Surrogate(Loss.of(LOSSES.get(kind, "logistic")), C, standardise, balanced)

    def _last_step(self) -> tuple["BaseEstimator", str]:
        """The classifier at the end of a pipeline, and the prefix of its parameters."""
        last, prefix = self.estimator, ""
        while hasattr(last, "steps"):
            name, last = last.steps[-1]
            prefix += f"{name}__"
        return last, prefix
