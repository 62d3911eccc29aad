"""Minimises a `Risk` by Newton's method, with preconditioned conjugate gradients for each step."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from backdoor_theory.errors import ConvergenceError
from backdoor_theory.validation import Floats
from empirics.exposure.inverse import JITTER, Inverse
from empirics.exposure.risk import Derivatives, Point, Risk

MOST_STEPS, REMEMBERED = 500, 9
ROUGH, ROUGH_STEPS = 0.04, 40
"""The tolerance of a fit that only proposes an attack, and the steps after which it is good enough in any case."""
SPAN_TOLERANCE = 1e-7
"""Steps in the span of few rows cost next to nothing, so those fits go further."""
FORCING = 0.1
"""Conjugate gradients stop once the residual has shrunk by this factor."""
ARMIJO, MOST_HALVINGS = 1e-4, 60
LEAST_SCORE, LEAST_CURVATURE = 1e-6, 1e-12
POISON_SLACK = 3
"""The scores of the poisoned rows may still move by this many times the tolerance."""
RANK = 512
"""With many features, a preconditioner keeps so many directions."""
FEATURES_PER_PRODUCT, COSTLIEST = 40, 4600
"""A preconditioner costs about one product with the Hessian per so many features, counted up to the second number."""
RENEWALS = (8, 32, 128, 512, 2048)
"""It is also renewed at these solves, because the first ones are made far from any minimum."""


class Minimum(NamedTuple):
    """The best weights, the scores of the rows, and a function that multiplies by the inverse Hessian there."""

    w: Floats
    scores: Floats
    solve: Callable[[Floats], Floats]


class Newton:
    """Minimises one risk after another on the same clean rows.

    Such risks differ in few rows. So each starts from the best recent minimum, and reuses the preconditioner.
    """

    def __init__(self) -> None:
        self._blocks: list[Inverse] = []
        self._recent: deque[Point] = deque(maxlen=REMEMBERED)
        self._solves = 0

    def minimise(self, risk: Risk, tolerance: float) -> Minimum:
        """Stop once a step changes the scores by no more than `tolerance`, relative to their size."""
        here = min([risk.origin(), *map(risk.with_own_poison, self._recent)], key=risk.value)
        for steps in range(MOST_STEPS):
            derivatives = risk.loss.derivatives(here.scores)
            gradient = risk.gradient(here, derivatives)
            step = self._solve(risk, derivatives, -gradient)
            converged = _relative_change(risk, here, step) <= tolerance
            length = 1.0 if converged else _backtrack(risk, here, step, gradient)
            here = here.plus(length, step)
            if converged or length == 0 or (tolerance >= ROUGH and steps >= ROUGH_STEPS):
                break
        else:
            raise ConvergenceError(f"a fit did not converge in {MOST_STEPS} steps. Scale the features down, or lower C")
        self._recent.append(here)
        return Minimum(here.w, here.scores, lambda right: self._solve(risk, derivatives, right).w)

    def _solve(self, risk: Risk, derivatives: Derivatives, right: Floats) -> Point:
        """H⁻¹·`right`. The preconditioner is renewed if the old one takes longer than a new one would cost."""
        cost = (4 + min(risk.x.shape[1], COSTLIEST) // FEATURES_PER_PRODUCT) * min(risk.loss.columns, 3)
        self._solves += 1
        if self._blocks and self._solves not in RENEWALS:
            solution, converged = self._conjugate_gradients(risk, derivatives, right, cost)
            if converged:
                return solution
        self._renew_preconditioner(risk, derivatives)
        return self._conjugate_gradients(risk, derivatives, right, 10 * cost)[0]

    def _conjugate_gradients(
        self, risk: Risk, derivatives: Derivatives, right: Floats, most_steps: int
    ) -> tuple[Point, bool]:
        """Unlike scipy's, this measures the residual through the preconditioner, so no feature's units matter."""
        solution, residual = risk.origin(), right
        precondition = self._preconditioner(risk)
        direction = precondition(residual)
        size = first_size = np.vdot(residual, direction)
        for _ in range(most_steps):
            step = risk.at(direction)
            product = risk.hessian_times(step, derivatives)
            curvature = np.vdot(direction, product)
            if not curvature > 0:
                return solution, True
            solution = solution.plus(float(size / curvature), step)
            residual = residual - size / curvature * product
            preconditioned = precondition(residual)
            size, last_size = np.vdot(residual, preconditioned), size
            if size <= FORCING**2 * first_size:
                return solution, True
            direction = preconditioned + size / last_size * direction
        return solution, False

    def _renew_preconditioner(self, risk: Risk, derivatives: Derivatives) -> None:
        """Invert the Hessian of the clean training rows, in one block for each score."""
        rows = np.flatnonzero(risk.weights[: risk.x.shape[0]])
        curvatures = risk.weights[rows, None] * (derivatives.hessian_diagonal()[rows] + LEAST_CURVATURE)
        self._blocks.clear()  # The old blocks are freed first, to keep the peak of memory low.
        for column in curvatures.T:
            self._blocks.append(Inverse(risk.x[rows], column, risk.penalty, RANK, risk.loss.columns))

    def _preconditioner(self, risk: Risk) -> Callable[[Floats], Floats]:
        """Each block is for centred rows, which sets the intercept apart from the other weights."""
        # A scaler that is refitted changes the penalty of a constant feature by orders of magnitude. Without these
        # factors the residual there would be mismeasured, and the fit would stop too early.
        factors = [block.rescaling(risk.penalty) for block in self._blocks]

        def precondition(residual: Floats) -> Floats:
            result = np.empty_like(residual)
            for k, (block, factor) in enumerate(zip(self._blocks, factors, strict=True)):
                result[:-1, k] = factor * (block @ (factor * (residual[:-1, k] - block.mean * residual[-1, k])))
                result[-1, k] = residual[-1, k] / block.total - block.mean @ result[:-1, k]
            # A softmax ignores whatever is added to all of its scores.
            return result - result.mean(axis=1, keepdims=True) if risk.loss.softmax else result

        return precondition


def _backtrack(risk: Risk, here: Point, step: Point, gradient: Floats) -> float:
    """The length of `step` that lowers the risk enough, or 0 if rounding hides any further gain."""
    value, slope = risk.value(here), np.vdot(gradient, step.w)
    for length in 0.5 ** np.arange(MOST_HALVINGS):
        if risk.value(here.plus(length, step)) < value + ARMIJO * length * slope:
            return length
    return 0.0


def _relative_change(risk: Risk, here: Point, step: Point) -> float:
    """The root mean square change of the training scores, or that of the poisoned rows alone if it is larger."""
    scores, change = here.scores[risk.weights > 0], step.scores[risk.weights > 0]
    typical = min(1, scores.std(axis=0).max() + LEAST_SCORE)
    squares = np.square(change / (typical + abs(scores)))
    return float(np.sqrt(max(squares.mean(), squares[-risk.poison.shape[0] :].mean() / POISON_SLACK**2)))


def minimise_in_span(risk: Risk, gram: Floats) -> Minimum:
    """Minimise in the span of the training rows, which is quicker if they are far fewer than the features.

    `gram` holds the products of all rows, clean and poisoned, with the features divided by the root of their penalty.
    The rows of its Cholesky factor have the same products, so they give the same scores with only n features.
    """
    trained = np.flatnonzero(risk.weights)
    products = gram[np.ix_(trained, trained)]
    products[np.diag_indices_from(products)] += JITTER[risk.x.dtype.itemsize] * products.diagonal() + 1e-100
    factor = np.linalg.cholesky(products)
    small_risk = Risk(factor, factor[:0], risk.loss.of_rows(trained), risk.weights[trained], np.ones(len(factor)))
    small = Newton().minimise(small_risk, SPAN_TOLERANCE)

    def to_features(small_w: Floats) -> Point:
        """The same classifier with weights for the real features: a combination of the training rows."""
        by_row = np.zeros((len(gram), risk.loss.columns))
        by_row[trained] = linalg.solve_triangular(factor, small_w[:-1], lower=True, trans="T")
        theta, intercept = risk.sum_rows(by_row)[:-1] / risk.penalty[:, None], small_w[-1]
        return Point(np.vstack([theta, intercept]), gram @ by_row + intercept)

    def solve(right: Floats) -> Floats:
        """Outside the span the Hessian is the penalty alone. Solve with that, then replace the part in the span."""
        by_penalty = np.vstack([right[:-1] / risk.penalty[:, None], 0 * right[-1]])
        in_span = linalg.solve_triangular(factor, risk.at(by_penalty).scores[trained], lower=True)
        correction = small.solve(np.vstack([in_span, right[-1]]))
        correction[:-1] -= in_span
        return by_penalty + to_features(correction).w

    return Minimum(*to_features(small.w), solve)
