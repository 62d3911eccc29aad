"""The squared loss: one factorisation for each λ, and an update of rank two for each attack."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import dsymm

from empirics.linear.algebra import EPS, Reals, cholesky, dot, gram, norm, propagated, solve, well_conditioned
from empirics.linear.design import Design
from empirics.linear.risk import SAFETY, Estimates, Risk

REFINEMENTS = 4


class Ridge:
    """The normal equations of the clean data."""

    def __init__(self, design: Design) -> None:
        self.gram = gram(map(design.rows, design.blocks()), 1 / design.n)

    def minimise(self, risk: Risk) -> Estimates:
        """Solve fits that share one λ, and in which all rows count alike."""
        s, u, phi, mean = risk.shift, risk.average(risk.edits.poisoned), risk.phi, risk.mean
        ridge = risk.lam[0] * risk.design.penalised
        factor = cholesky(self.gram, ridge)
        inverse = _poisoned_inverse(factor, s, u, phi)
        w = inverse(mean)

        # The gradient of the normal equations is quick, but omits the rounding in the Gram matrix, which is added.
        sw, uw = dot(s, w)[:, None], dot(u, w)[:, None]
        gradient = dsymm(1, self.gram, w.T, lower=1).T + u * sw + s * (uw + phi * sw) + risk.penalty(w) - mean
        scale = np.sqrt(self.gram.diagonal() + phi * s**2)
        largest = np.abs(gradient) + 4 * EPS * scale * (1 + dot(scale, np.abs(w)))[:, None]
        if (risk.excess(w, largest) <= 1).all():
            return Estimates(w, gradient, risk.error(w, largest))
        return _refined(risk, w, inverse, trusted=well_conditioned(factor, self.gram.diagonal() + ridge))


def _poisoned_inverse(factor: Reals, s: Reals, u: Reals, phi: Reals) -> Callable[[Reals], Reals]:
    """The inverse of each fit's Hessian, from the Cholesky factor of the clean one.

    Let s be the shift, and u the sum of the poisoned rows over n. Poisoning adds su' + us' + φss' to the Gram matrix.
    Woodbury's identity gives the inverse of the sum, through the 2 × 2 matrix [[ss, su], [su, uu]] below.
    """
    solved_s, solved_u = np.split(solve(factor, np.vstack([s, u])), 2)
    ss, su, uu = dot(s, solved_s)[:, None], 1 + dot(s, solved_u)[:, None], dot(u, solved_u)[:, None] - phi

    def inverse(rows: Reals) -> Reals:
        a, b = dot(solved_s, rows)[:, None], dot(solved_u, rows)[:, None]
        update = solved_s * (uu * a - su * b) + solved_u * (ss * b - su * a)
        return solve(factor, rows) - update / (ss * uu - su**2)

    return inverse


def _refined(risk: Risk, w: Reals, inverse: Callable[[Reals], Reals], trusted: bool) -> Estimates:
    """Iterative refinement, with gradients from the data. A step measures the error only if `inverse` is `trusted`."""
    unavoidable = propagated(inverse, risk.rounding(w))
    for _ in range(REFINEMENTS):
        gradient = risk.gradient(w)
        step = inverse(gradient)
        error = (SAFETY * norm(step) + unavoidable) / norm(w) if trusted else np.full(len(w), np.inf)
        estimates = Estimates(w, gradient, error)
        done = risk.excess(*estimates) <= 1
        if done.all():
            break
        w = np.where(done[:, None], w, w - step)
    return estimates
