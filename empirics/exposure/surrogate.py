"""The audit's own linear classifier. It is the default model, and stands in for a user's while attacks are sought.

Unlike `empirics.Trainer`, it takes sparse rows, any number of classes and a scaler that is refitted on the poison,
and it gives the gradient of a fit in a poisoned row.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from backdoor_theory import Loss
from backdoor_theory.validation import Floats
from empirics.exposure.newton import ROUGH, Minimum, Newton, minimise_in_span
from empirics.exposure.risk import Risk, RowLoss
from empirics.exposure.rows import Data, Matrix, Poison, Rows, column_sums, dense

DOUBLE_UP_TO = 2_000_000
"""Dense data with more values than this are multiplied in single precision."""
SMALL_SPARSE = 100_000
"""Sparse data with no more cells than this are quicker to fit as dense ones."""
EXACT = {8: 1e-5, 4: 2e-3}
"""The last step of a fit moves the scores by no more than this, by the bytes of a number."""
SPAN_COST = 200
"""A fit in the span of n rows is the quicker one if n² is less than this many times the number of features."""
COLUMNS_AT_ONCE = 8192
ROUNDING = 1e-12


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

    def convert(self, rows: Matrix) -> Matrix:
        """Other `rows` in the same form."""
        if isinstance(self.x, np.ndarray):
            return (dense(rows) - self.centre).astype(self.x.dtype, copy=False)
        return sparse.csr_array(rows, dtype=float)

    def moments(self, copies: Floats, poison: Matrix) -> tuple[Floats, Floats]:
        """The mean and variance of each feature, given how often each clean and poisoned row is trained on.

        As in scikit-learn, a constant feature gets the variance 1.
        """
        left_out = column_sums(self.x[copies[: self.x.shape[0]] == 0])
        with_poison = self._sums + copies[-1] * column_sums(poison)
        mean, square = (with_poison - left_out) / copies.sum()
        variance = square - mean**2
        return mean, np.where(variance > ROUNDING * with_poison[1] / copies.sum(), variance, 1)

    def gram(self, poison: Matrix, variances: Floats | None) -> Floats:
        """The products of all rows, with `poison` last. The features are standardised if there are `variances`."""
        if variances is not None:
            return _gram([self.x, poison], variances**-0.5)
        across = (self.x @ poison.T).astype(float)
        return np.block([[self._clean_gram, across], [across.T, _gram([poison], np.ones(poison.shape[1]))]])

    @cached_property
    def _sums(self) -> Floats:
        return column_sums(self.x)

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
    """A fitted surrogate."""

    risk: Risk
    minimum: Minimum
    centre: Floats
    #: The derivative of each feature's penalty in the first poisoned row and its copies. It is 0 without a scaler.
    penalty_slope: Floats | float

    @property
    def coef(self) -> Floats:
        """A column of coefficients for each class."""
        return by_class(self.minimum.w[:-1])

    @property
    def fitted(self) -> Floats:
        """The score of every clean row of the data for each class, whether or not it was trained on."""
        return by_class(self.minimum.scores[: self.risk.x.shape[0]])

    def scores(self, x: Matrix) -> Floats:
        theta, intercept = self.minimum.w[:-1], self.minimum.w[-1]
        return by_class(x @ theta + (intercept - self.centre @ theta))

    def predict(self, x: Matrix) -> Rows:
        return self.scores(x).argmax(axis=1)

    def adjoint(self, by_fitted: Floats, by_coef: Floats) -> Floats:
        """u = H⁻¹·∂J/∂w for an objective J, given its gradients in `fitted` and `coef`.

        The risk's gradient g is 0 at the minimum. So a change in the training rows that moves g by dg moves J by −u·dg.
        """
        if self.risk.loss.columns == 1:  # The first class has no weights of its own.
            by_fitted, by_coef = by_fitted[:, 1:], by_coef[:, 1:]
        by_w = self.risk.sum_rows(np.pad(by_fitted, [(0, 1), (0, 0)]))
        by_w[:-1] += by_coef
        return self.minimum.solve(by_w)

    def removal_gains(self, u: Floats, rows: Rows) -> Floats:
        """How much the objective with the adjoint `u` gains, to first order, if each of `rows` is not trained on."""
        slopes = self.risk.loss.of_rows(rows).derivatives(self.minimum.scores[rows]).slope
        return np.sum(slopes * self.risk.at(u).scores[rows], axis=1)

    def poison_gradient(self, u: Floats) -> Floats:
        """The gradient of the objective with the adjoint `u` in the one poisoned row z."""
        risk, theta = self.risk, self.minimum.w[:-1]
        # z adds slope·z to g. It enters as that factor, through its own scores, and through the scaler.
        at_z = risk.loss.of_rows(slice(-1, None)).derivatives(self.minimum.scores[-1:])
        as_factor = u[:-1] @ at_z.slope[0]
        through_scores = theta @ at_z.hessian_times(risk.poison @ u[:-1] + u[-1])[0]
        through_scaler = self.penalty_slope * (u[:-1] * theta).sum(axis=1)
        return -risk.weights[-1] * (as_factor + through_scores) - through_scaler


def by_class(columns: Floats) -> Floats:
    """A column for each class. Two classes share one score, so the first of them gets zeros."""
    return columns if columns.shape[1] > 1 else np.hstack([0 * columns, columns])


@dataclass(frozen=True, eq=False)
class Surrogate:
    """A linear classifier with an intercept, trained to convergence: by default, ``LogisticRegression(C=C)``."""

    loss: Loss
    C: float
    standardise: bool = False
    balanced: bool = False
    _designs: dict[Data, Design] = field(default_factory=dict, repr=False)
    _solvers: dict[Data, Newton] = field(default_factory=dict, init=False, repr=False)

    def with_penalty(self, factor: float) -> "Surrogate":
        """The same model with `factor` times the penalty."""
        return replace(self, C=self.C / factor)

    def description(self, n: int) -> str:
        scaler = ", features standardised after poisoning" if self.standardise else ""
        weights = ", balanced class weights" if self.balanced else ""
        penalty = f"C = {self.C:.3g} (λ = {1 / (n * self.C):.3g})"
        return f"{self.loss.name} loss with an intercept, {penalty}{scaler}{weights}, run to convergence"

    def workers(self, data: Data) -> int:
        """Each fit starts from an earlier one, and spreads its own products over the cores."""
        return 1

    def fit(self, data: Data, train: Rows, poison: Poison, *, rough: bool = False) -> LinearFit:
        if data not in self._designs:
            self._designs[data] = Design(data)
        design = self._designs[data]
        poisoned = design.convert(poison.distinct(data.x))
        codes = np.r_[data.codes, np.full(poisoned.shape[0], poison.label)]
        copies = np.zeros(len(codes))
        copies[train], copies[poison.rows] = 1, 0
        copies[len(data.codes) :] = len(poison.rows) / max(1, poisoned.shape[0])

        strength, variances = data.share / self.C, None
        penalty, penalty_slope = np.full(data.x.shape[1], strength), 0.0
        if self.standardise:  # To standardise a feature is to multiply its penalty by its variance.
            mean, variances = design.moments(copies, poisoned)
            penalty = strength * variances
            penalty_slope = 2 * strength * len(poison.rows) / len(train) * (dense(poisoned[:1]).sum(axis=0) - mean)
        weights = copies * _balancing_weights(codes, copies) if self.balanced else copies
        risk = Risk(design.x, poisoned, RowLoss(self.loss, codes, len(data.classes)), weights, penalty)

        with np.errstate(all="ignore"):  # A trial step may overflow, and is then shortened.
            if design.in_span:
                minimum = minimise_in_span(risk, design.gram(poisoned, variances) / strength)
            else:
                tolerance = ROUGH if rough else EXACT[design.x.dtype.itemsize]
                minimum = self._solvers.setdefault(data, Newton()).minimise(risk, tolerance)
        return LinearFit(risk, minimum, design.centre, penalty_slope)


def _balancing_weights(codes: Rows, copies: Floats) -> Floats:
    """The weight of each row under scikit-learn's ``class_weight="balanced"``."""
    sizes = np.bincount(codes, copies)
    return sizes.sum() / (np.count_nonzero(sizes) * np.maximum(sizes, 1)[codes])
