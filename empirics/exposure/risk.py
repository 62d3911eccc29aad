"""The penalised risk of a linear classifier, with its gradient and its products with the Hessian.

Weights `w` are a (p + 1) × K array: a column for each score, with the intercepts in the last row.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from backdoor_theory import Loss
from backdoor_theory.validation import Floats
from empirics.exposure.rows import Matrix, Rows

NEGLIGIBLE = 1e-20
"""Factors below this share of the largest count as 0, because subnormal numbers make products very slow."""


class Point(NamedTuple):
    """Weights and the scores that they give the rows. Both are linear, so a step is a `Point` too."""

    w: Floats
    scores: Floats

    def plus(self, length: float, step: "Point") -> "Point":
        return Point(self.w + length * step.w, self.scores + length * step.scores)


class Derivatives(NamedTuple):
    """The derivatives of each row's loss in its scores. The Hessian is diag(c), or diag(c) − c·cᵀ for a softmax."""

    slope: Floats
    curvature: Floats
    softmax: bool

    def hessian_times(self, change: Floats) -> Floats:
        """Each row's Hessian times its `change` of scores."""
        if self.softmax:
            change = change - np.einsum("ik,ik->i", self.curvature, change)[:, None]
        return self.curvature * change

    def hessian_diagonal(self) -> Floats:
        return self.curvature - self.curvature**2 if self.softmax else self.curvature


class RowLoss:
    """The loss of each row, as scikit-learn's linear classifiers define it.

    Two classes share one score. More classes have one each: a softmax for the logistic loss, or else one against all.
    """

    def __init__(self, loss: Loss, codes: Rows, classes: int) -> None:
        self._loss, self._codes, self._classes = loss, codes, classes
        self.softmax = classes > 2 and loss.name == "logistic"
        self._is_label = codes[:, None] == (np.arange(classes) if classes > 2 else [1])
        self._signs = 2.0 * self._is_label - 1
        self.columns = self._signs.shape[1]

    def of_rows(self, rows: Rows | slice) -> "RowLoss":
        return RowLoss(self._loss, self._codes[rows], self._classes)

    def values(self, scores: Floats) -> Floats:
        if not self.softmax:
            return self._loss.value(self._signs * scores).sum(axis=1)
        scores = scores - scores.max(axis=1, keepdims=True)
        return np.log(np.exp(scores).sum(axis=1)) - scores[self._is_label]

    def derivatives(self, scores: Floats) -> Derivatives:
        if not self.softmax:
            slope, curvature = self._loss.derivatives(self._signs * scores)
            return Derivatives(self._signs * slope, curvature, softmax=False)
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        chances = odds / odds.sum(axis=1, keepdims=True)
        return Derivatives(chances - self._is_label, chances, softmax=True)


@dataclass(frozen=True)
class Risk:
    """Σᵢ weightᵢ·lossᵢ + ½ Σⱼ penaltyⱼ·‖θⱼ‖², over the clean rows `x` and then the rows of `poison`.

    A row that is held out, or that the poison replaces, has the weight 0. So all splits share one `x`.
    """

    x: Matrix
    poison: Matrix
    loss: RowLoss
    weights: Floats
    penalty: Floats

    def origin(self) -> Point:
        rows, columns = len(self.weights), self.loss.columns
        return Point(np.zeros((len(self.penalty) + 1, columns)), np.zeros((rows, columns)))

    def at(self, w: Floats) -> Point:
        theta = w[:-1].astype(self.x.dtype)
        return Point(w, np.concatenate([self.x @ theta, self.poison @ theta]) + w[-1])

    def with_own_poison(self, point: Point) -> Point:
        """A `point` of a risk with other poison. The scores of the clean rows need not be computed again."""
        poisoned = self.poison @ point.w[:-1].astype(self.x.dtype) + point.w[-1]
        return Point(point.w, np.vstack([point.scores[: self.x.shape[0]], poisoned]))

    def value(self, point: Point) -> float:
        losses = np.where(self.weights > 0, self.loss.values(point.scores), 0)
        return float(self.weights @ losses + self.penalty @ np.square(point.w[:-1]).sum(axis=1) / 2)

    def gradient(self, point: Point, derivatives: Derivatives) -> Floats:
        return self._with_penalty(derivatives.slope, point.w)

    def hessian_times(self, step: Point, derivatives: Derivatives) -> Floats:
        return self._with_penalty(derivatives.hessian_times(step.scores), step.w)

    def sum_rows(self, factors: Floats) -> Floats:
        """Xᵀ·`factors`, where each row of X ends in a 1 for the intercept."""
        size, n = abs(factors).max() or 1.0, self.x.shape[0]  # Single precision would underflow without `size`.
        scaled = np.where(abs(factors) > NEGLIGIBLE * size, factors / size, 0).astype(self.x.dtype).T
        total = scaled[:, :n] @ self.x + scaled[:, n:] @ self.poison
        return np.vstack([size * total.T.astype(float), factors.sum(axis=0)])

    def _with_penalty(self, factors: Floats, w: Floats) -> Floats:
        total = self.sum_rows(np.where(self.weights[:, None] > 0, self.weights[:, None] * factors, 0))
        total[:-1] += self.penalty[:, None] * w[:-1]
        return total
