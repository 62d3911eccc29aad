"""Newton's method for the replica's penalised risk, and the solves with its Hessian that a crafted attack needs.

Weights are a (p + 1) × K array: a column for each score, with the intercepts in the last row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from backdoor_theory import Loss
from backdoor_theory.errors import ConvergenceError
from backdoor_theory.validation import Floats
from empirics.exposure.inverse import EXACT_UP_TO, JITTER, Inverse
from empirics.exposure.rows import Matrix, Rows

Pair = tuple[Floats, Floats]

MOST_STEPS = 500
ROUGH, ROUGH_STEPS = 0.04, 40
"""The tolerance of a fit that only proposes an attack, and the steps after which it is good enough in any case."""
SPAN_TOLERANCE = 1e-7
"""Steps in the span of few rows cost next to nothing, so those fits go further."""
FORCING = 0.1
"""Conjugate gradients stop once the residual has shrunk by this factor."""
ARMIJO, MOST_HALVINGS = 1e-4, 60
LEAST_SCORE = 1e-6
RANK, MOST_STORED = 512, 25_000_000
"""A preconditioner keeps so many directions, unless all its blocks together would hold more numbers than this."""
FEATURES_PER_PRODUCT = 40
"""A preconditioner costs about one product with the Hessian per so many features. A slower solve gets a new one."""
WEAR = 4
"""A preconditioner is also renewed whenever the number of products so far has grown by this factor."""
FLAT = 1e-4
"""Rows with less than this share of the largest curvature are left out of a preconditioner."""


class Derivatives(NamedTuple):
    """Of each row's loss in its scores. The Hessian is diag(`diagonal`) − `outer`·`outer`ᵀ."""

    slope: Floats
    diagonal: Floats
    outer: Floats | None

    def bend(self, change: Floats) -> Floats:
        """Each row's Hessian times its `change` of scores."""
        if self.outer is None:
            return self.diagonal * change
        return self.diagonal * (change - np.einsum("ik,ik->i", self.outer, change)[:, None])


class RowLoss:
    """The loss of each row, as scikit-learn's linear classifiers define it.

    Two classes share one score. More classes have one each: a softmax for the logistic loss, or else one against all.
    """

    def __init__(self, loss: Loss, codes: Rows, classes: int) -> None:
        self.loss, self.codes, self.classes = loss, codes, classes
        self.softmax = classes > 2 and loss.name == "logistic"
        self._own = codes[:, None] == (np.arange(classes) if classes > 2 else [1])
        self._signs = 2.0 * self._own - 1

    def values(self, scores: Floats) -> Floats:
        if not self.softmax:
            return self.loss.value(self._signs * scores).sum(axis=1)
        scores = scores - scores.max(axis=1, keepdims=True)
        return np.log(np.exp(scores).sum(axis=1)) - scores[self._own]

    def derivatives(self, scores: Floats) -> Derivatives:
        if not self.softmax:
            slope, curvature = self.loss.derivatives(self._signs * scores)
            return Derivatives(self._signs * slope, curvature, None)
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        chances = odds / odds.sum(axis=1, keepdims=True)
        return Derivatives(chances - self._own, chances, chances)


@dataclass(frozen=True)
class Risk:
    """Σᵢ weightᵢ·lossᵢ + ½ Σⱼ penaltyⱼ·‖θⱼ‖², over the clean rows `x` and then the poisoned rows `extra`."""

    x: Matrix
    extra: Matrix
    loss: RowLoss
    weights: Floats
    penalty: Floats

    def scores(self, w: Floats) -> Floats:
        theta = w[:-1].astype(self.x.dtype)
        return np.concatenate([self.x @ theta, self.extra @ theta]) + w[-1]

    def combine(self, factors: Floats) -> Floats:
        """The sum of the rows, each with a 1 for the intercept, times their `factors`."""
        size = abs(factors).max() or 1.0  # Single precision would underflow without this.
        single = np.where(abs(factors) > 1e-20 * size, factors / size, 0).astype(self.x.dtype).T
        total = np.empty((self.x.shape[1] + 1, factors.shape[1]))
        total[:-1] = (single[:, : self.x.shape[0]] @ self.x + single[:, self.x.shape[0] :] @ self.extra).T
        total[:-1] *= size
        total[-1] = factors.sum(axis=0)
        return total

    def value(self, w: Floats, scores: Floats) -> float:
        losses = np.where(self.weights > 0, self.loss.values(scores), 0)
        return float(self.weights @ losses + self.penalty @ np.square(w[:-1]).sum(axis=1) / 2)

    def pull(self, factors: Floats, w: Floats) -> Floats:
        """The gradient if `factors` are the rows' slopes, and the Hessian times `w` if they are its bends."""
        total = self.combine(np.where(self.weights[:, None] > 0, self.weights[:, None] * factors, 0))
        total[:-1] += self.penalty[:, None] * w[:-1]
        return total


class Minimum(NamedTuple):
    """The best weights, the scores of the rows, and a function that solves with the Hessian there."""

    w: Floats
    scores: Floats
    solve: Callable[[Floats], Floats]


class Newton:
    """Minimises one risk after another on the same clean rows, and keeps its preconditioner while that still helps."""

    def __init__(self) -> None:
        self._blocks: list[Inverse] = []
        self._penalty: Floats = np.empty(0)
        self._products = self._renewals = 0

    def minimise(self, risk: Risk, w: Floats, scores: Floats, tolerance: float) -> Minimum:
        """Start at `w`, whose `scores` are known, and stop once a step moves them by no more than `tolerance`."""
        value, trained = risk.value(w, scores), risk.weights > 0
        for steps in range(MOST_STEPS):
            derivatives = risk.loss.derivatives(scores)
            gradient = risk.pull(derivatives.slope, w)
            step, change = self._solve(risk, derivatives, -gradient)
            last = _movement(change[trained], scores[trained], risk.extra.shape[0]) <= tolerance
            length = 1.0
            if not last:
                length, value = _backtrack(risk, (w, scores), (step, change), value, float(np.vdot(gradient, step)))
            w, scores = w + length * step, scores + length * change
            if last or not length or (tolerance >= ROUGH and steps >= ROUGH_STEPS):
                return Minimum(w, scores, partial(self._inverse, risk, derivatives))
        raise ConvergenceError(f"a fit did not converge in {MOST_STEPS} steps. Scale the features down, or lower C")

    def _inverse(self, risk: Risk, derivatives: Derivatives, right: Floats) -> Floats:
        return self._solve(risk, derivatives, right)[0]

    def _solve(self, risk: Risk, derivatives: Derivatives, right: Floats) -> tuple[Floats, Floats]:
        """H⁻¹·`right` and the change of scores along it, by conjugate gradients."""
        p, columns = risk.x.shape[1], right.shape[1]
        rank = min(RANK, MOST_STORED // (p * columns))
        patience = (4 + min(p, EXACT_UP_TO * rank * 3) // FEATURES_PER_PRODUCT) * min(columns, 3)
        if self._blocks and self._products < patience * WEAR**self._renewals:
            *found, done = self._iterate(risk, derivatives, right, patience)
            if done:
                return found[0], found[1]
        else:
            self._renewals += bool(self._blocks)
        self._prepare(risk, derivatives, rank)
        return self._iterate(risk, derivatives, right, 10 * patience)[:2]

    def _iterate(self, risk: Risk, derivatives: Derivatives, right: Floats, most: int) -> tuple[Floats, Floats, bool]:
        solution, change = np.zeros_like(right), np.zeros_like(derivatives.slope)
        residual, direction = right, self._precondition(risk, right)
        size = np.vdot(residual, direction)
        goal = FORCING**2 * size
        for _ in range(most):
            self._products += 1
            scores = risk.scores(direction)
            bent = risk.pull(derivatives.bend(scores), direction)
            if not (curvature := np.vdot(direction, bent)) > 0:
                return solution, change, True
            length = size / curvature
            solution, change = solution + length * direction, change + length * scores
            residual = residual - length * bent
            preconditioned = self._precondition(risk, residual)
            size, before = np.vdot(residual, preconditioned), size
            if size <= goal:
                return solution, change, True
            direction = preconditioned + size / before * direction
        return solution, change, False

    def _prepare(self, risk: Risk, derivatives: Derivatives, rank: int) -> None:
        """Invert the Hessian of the clean rows, for each score on its own."""
        n = risk.x.shape[0]
        curvatures = derivatives.diagonal - (0 if derivatives.outer is None else derivatives.outer**2)
        curvatures = np.where(risk.weights[:n, None] > 0, risk.weights[:n, None] * (curvatures[:n] + 1e-12), 0)
        self._blocks, self._penalty = [], risk.penalty
        for column in curvatures.T:
            rows = np.flatnonzero(column > FLAT * column.max())
            self._blocks.append(Inverse(risk.x[rows], column[rows], risk.penalty, rank))

    def _precondition(self, risk: Risk, residual: Floats) -> Floats:
        result = np.empty_like(residual)
        for k, block in enumerate(self._blocks):
            # A scaler that is refitted on the poison changes the penalty, by orders of magnitude on a constant feature.
            same = risk.penalty is self._penalty
            ratio = 1.0 if same else np.sqrt((block.spread + self._penalty) / (block.spread + risk.penalty))
            result[:-1, k] = ratio * (block @ (ratio * (residual[:-1, k] - block.mean * residual[-1, k])))
            result[-1, k] = residual[-1, k] / block.total - block.mean @ result[:-1, k]
        # A softmax ignores whatever is added to all of its scores.
        return result - result.mean(axis=1, keepdims=True) if risk.loss.softmax else result


def _backtrack(risk: Risk, start: Pair, step: Pair, value: float, slope: float) -> tuple[float, float]:
    """The length of a step in the weights and scores that lowers the risk enough, and the risk there.

    The length is 0 if rounding hides any further gain.
    """
    for length in 0.5 ** np.arange(MOST_HALVINGS):
        if (
            new := risk.value(start[0] + length * step[0], start[1] + length * step[1])
        ) < value + ARMIJO * length * slope:
            return length, new
    return 0.0, value


def _movement(change: Floats, scores: Floats, poisoned: int) -> float:
    """How far a step moves the scores, beside their size: typically, and on the last rows, which are `poisoned`."""
    squares = np.square(change / (min(1, scores.std(axis=0).max() + LEAST_SCORE) + abs(scores)))
    return float(np.sqrt(max(squares.mean(), squares[-poisoned:].mean() / 9)))


def minimise_in_span(risk: Risk, gram: Floats) -> Minimum:
    """Minimise in the span of the trained rows, which is quicker if they are far fewer than the features.

    `gram` holds the products of all rows, clean and poisoned, with the features divided by the root of their penalty.
    """
    trained = np.flatnonzero(risk.weights)
    inner = gram[np.ix_(trained, trained)]
    inner[np.diag_indices_from(inner)] += JITTER[risk.x.dtype.itemsize] * inner.diagonal() + 1e-100
    root = np.linalg.cholesky(inner)
    loss = RowLoss(risk.loss.loss, risk.loss.codes[trained], risk.loss.classes)
    small = Risk(root, root[:0], loss, risk.weights[trained], np.ones(len(root)))
    start = np.zeros((len(root) + 1, 1 if loss.classes == 2 else loss.classes))
    found = Newton().minimise(small, start, small.scores(start), SPAN_TOLERANCE)

    def factors(coordinates: Floats) -> Floats:
        result = np.zeros((len(gram), coordinates.shape[1]))
        result[trained] = linalg.solve_triangular(root, coordinates, lower=True, trans="T")
        return result

    def lift(w: Floats) -> Floats:
        return np.vstack([risk.combine(factors(w[:-1]))[:-1] / risk.penalty[:, None], w[-1]])

    def solve(right: Floats) -> Floats:
        # Outside the span, only the penalty resists.
        free = np.vstack([right[:-1] / risk.penalty[:, None], 0 * right[-1]])
        inside = linalg.solve_triangular(root, risk.scores(free)[trained], lower=True)
        solved = found.solve(np.vstack([inside, right[-1]]))
        solved[:-1] -= inside
        return free + lift(solved)

    return Minimum(lift(found.w), gram @ factors(found.w[:-1]) + found.w[-1], solve)
