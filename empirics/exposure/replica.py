"""The audit's own linear classifier. It is the default model, and stands in for a user's while attacks are sought.

Unlike `empirics.Trainer`, it takes sparse rows, any number of classes and a scaler that is refitted on the poison,
and it gives the gradient of a fit in a poisoned row.
"""

from collections import deque
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from backdoor_theory import Loss
from backdoor_theory.validation import Floats
from empirics.exposure.newton import ROUGH, Minimum, Newton, Risk, RowLoss, minimise_in_span
from empirics.exposure.rows import Data, Matrix, Poison, Rows, column_sums, dense

DOUBLE_UP_TO = 2_000_000
"""Dense data with more values than this are multiplied in single precision."""
SMALL_SPARSE = 100_000
"""Sparse data with no more cells than this are quicker to fit as dense ones."""
EXACT = {8: 1e-5, 4: 2e-3}
"""The last step of a fit moves the scores by no more than this, by the bytes of a number."""
SPAN_COST = 200
"""A fit in the span of n rows is the quicker one if n² is less than this many times the number of features."""
REMEMBERED = 9
COLUMNS_AT_ONCE = 8192


class Design:
    """The rows of one `Data` as the fits use them: centred if they are dense, so that single precision is enough."""

    def __init__(self, data: Data) -> None:
        n, p = data.x.shape
        self.in_span = isinstance(data.x, np.ndarray) and p > 2 * n and n * n < SPAN_COST * p
        self.centre = np.zeros(p)
        self.x: Matrix
        if isinstance(data.x, np.ndarray) or n * p <= SMALL_SPARSE:
            self.centre = np.clip(column_sums(data.x)[0] / n, *data.bounds)
            self.x = np.empty((n, p), float if n * p <= DOUBLE_UP_TO else np.float32)
            np.subtract(dense(data.x), self.centre, out=self.x, casting="same_kind")
        else:
            self.x = data.x.astype(float, copy=False)
        self._sums: dict[bytes, Floats] = {}

    def like(self, values: Matrix) -> Matrix:
        """Other rows in the same form."""
        if isinstance(self.x, np.ndarray):
            return (dense(values) - self.centre).astype(self.x.dtype, copy=False)
        return sparse.csr_array(values, dtype=float)

    def moments(self, train: Rows, removed: Rows, extra: Matrix) -> tuple[Floats, Floats]:
        """The mean and variance of each feature in a poisoned set. As in scikit-learn, a constant has variance 1."""
        if (key := train.tobytes()) not in self._sums:
            self._sums[key] = column_sums(self.x[train])
        added = column_sums(extra) * len(removed) / max(1, extra.shape[0])
        mean, square = (self._sums[key] - column_sums(self.x[removed]) + added) / len(train)
        rounding = 1e-12 * (self._sums[key][1] + added[1]) / len(train)
        return mean, np.where(square - mean**2 > rounding, square - mean**2, 1)

    def gram(self, extra: Matrix, variances: Floats | None) -> Floats:
        """The products of all rows, with `extra` last, and of their standardised features if there are `variances`."""
        if variances is not None:
            return _gram([self.x, extra], variances**-0.5)
        across = (self.x @ extra.T).astype(float)
        return np.block([[self._clean_gram, across], [across.T, _gram([extra], np.ones(extra.shape[1]))]])

    @cached_property
    def _clean_gram(self) -> Floats:
        return _gram([self.x], np.ones(self.x.shape[1]))


def _gram(parts: list[Matrix], scale: Floats) -> Floats:
    total = np.zeros((sum(part.shape[0] for part in parts),) * 2)
    for start in range(0, len(scale), COLUMNS_AT_ONCE):
        columns = slice(start, start + COLUMNS_AT_ONCE)
        block = np.concatenate([part[:, columns] for part in parts]) * scale[columns]
        total += block @ block.T
    return total


@dataclass(frozen=True)
class LinearFit:
    """A fitted replica."""

    risk: Risk
    minimum: Minimum
    centre: Floats
    #: With a scaler, the derivative of each feature's penalty in the first poisoned row and its copies.
    penalty_slope: Floats | None

    @property
    def coef(self) -> Floats:
        """A column of coefficients for each class. With two classes, that of the first is zero."""
        return self._by_class(self.minimum.w[:-1])

    @property
    def fitted(self) -> Floats:
        """The score of every clean row of the data for each class, whether or not it was trained on."""
        return self._by_class(self.minimum.scores[: self.risk.x.shape[0]])

    def scores(self, x: Matrix) -> Floats:
        theta, intercept = self.minimum.w[:-1], self.minimum.w[-1]
        return self._by_class(x @ theta + (intercept - self.centre @ theta))

    def predict(self, x: Matrix) -> Rows:
        return self.scores(x).argmax(axis=1)

    def poison_gradient(self, by_fitted: Floats, by_coef: Floats) -> Floats:
        """The gradient of an objective in the one poisoned row, given its gradients in `fitted` and `coef`.

        The risk's gradient stays zero as the row moves, which gives the change of the weights through the Hessian.
        """
        risk, w = self.risk, self.minimum.w
        own = slice(-w.shape[1], None)
        by_w = risk.combine(np.vstack([by_fitted, 0 * by_fitted[:1]])[:, own])
        by_w[:-1] += by_coef[:, own]
        adjoint = self.minimum.solve(by_w)
        row = RowLoss(risk.loss.loss, risk.loss.codes[-1:], risk.loss.classes).derivatives(self.minimum.scores[-1:])
        bend = row.bend(risk.extra @ adjoint[:-1] + adjoint[-1])
        gradient = risk.weights[-1] * (adjoint[:-1] @ row.slope[0] + w[:-1] @ bend[0])
        if self.penalty_slope is not None:
            gradient += self.penalty_slope * (adjoint[:-1] * w[:-1]).sum(axis=1)
        return -gradient

    @staticmethod
    def _by_class(columns: Floats) -> Floats:
        return columns if columns.shape[1] > 1 else np.hstack([0 * columns, columns])


@dataclass(frozen=True, eq=False)
class Replica:
    """A linear classifier with an intercept, trained to convergence: by default, ``LogisticRegression(C=C)``."""

    loss: Loss
    C: float
    standardise: bool = False
    balanced: bool = False
    _designs: dict[Data, Design] = field(default_factory=dict, repr=False)
    _solvers: dict[Data, tuple[Newton, deque[tuple[Floats, Floats]]]] = field(
        default_factory=dict, init=False, repr=False
    )

    def with_penalty(self, factor: float) -> "Replica":
        """The same model with `factor` times the penalty."""
        return replace(self, C=self.C / factor)

    def description(self, n: int) -> str:
        parts = [f"{self.loss.name} loss with an intercept", f"C = {self.C:.3g} (λ = {1 / (n * self.C):.3g})"]
        parts += ["features standardised after poisoning"] * self.standardise + [
            "balanced class weights"
        ] * self.balanced
        return ", ".join([*parts, "run to convergence"])

    def workers(self, data: Data) -> int:
        """Each fit starts from an earlier one, and spreads its own products over the cores."""
        return 1

    def fit(self, data: Data, train: Rows, poison: Poison, *, rough: bool = False) -> LinearFit:
        if data not in self._designs:
            self._designs[data] = Design(data)
        design = self._designs[data]
        extra = design.like(poison.distinct(data.x))
        loss = RowLoss(self.loss, np.r_[data.codes, np.full(extra.shape[0], poison.label)], len(data.classes))
        strength, variances, slope = data.share / self.C, None, None
        if self.standardise:
            mean, variances = design.moments(train, poison.rows, extra)
            slope = 2 * strength * len(poison.rows) / len(train) * (dense(extra[:1]).sum(axis=0) - mean)
        penalty = np.full(data.x.shape[1], strength) if variances is None else strength * variances
        risk = Risk(design.x, extra, loss, self._weights(loss.codes, train, poison, extra.shape[0]), penalty)

        with np.errstate(all="ignore"):  # A trial step may overflow, and is then shortened.
            if design.in_span:
                minimum = minimise_in_span(risk, design.gram(extra, variances) / strength)
            else:
                minimum = self._continue(data, risk, ROUGH if rough else EXACT[design.x.dtype.itemsize])
        return LinearFit(risk, minimum, design.centre, slope)

    def _weights(self, codes: Rows, train: Rows, poison: Poison, distinct: int) -> Floats:
        """The weight of each row: 0 for those that are held out or replaced, and the number of copies for poison."""
        weights = np.zeros(len(codes))
        weights[train] = 1
        weights[poison.rows] = 0
        weights[len(codes) - distinct :] = len(poison.rows) / max(1, distinct)
        if self.balanced:
            totals = np.bincount(codes, weights)
            weights *= len(train) / (np.count_nonzero(totals) * np.maximum(totals, 1)[codes])
        return weights

    def _continue(self, data: Data, risk: Risk, tolerance: float) -> Minimum:
        """Minimise `risk` from whichever recent fit does best on it."""
        newton, recent = self._solvers.setdefault(data, (Newton(), deque(maxlen=REMEMBERED)))
        (n, p), columns = data.x.shape, len(data.classes) if len(data.classes) > 2 else 1
        starts = [
            (w, np.vstack([scores, risk.extra @ w[:-1].astype(risk.x.dtype) + w[-1]]))
            for w, scores in [(np.zeros((p + 1, columns)), np.zeros((n, columns))), *recent]
        ]
        minimum = newton.minimise(risk, *min(starts, key=lambda start: risk.value(*start)), tolerance)
        recent.append((minimum.w, minimum.scores[:n]))
        return minimum
