"""The squared loss: one factorisation for each λ, and an update of rank two for each attack."""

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
        """Solve fits that share one λ, and in which all rows count alike.

        Let s be the shift, and u the sum of the poisoned rows over n. Poisoning adds su' + us' + φss' to the Gram
        matrix, and Woodbury's identity gives the inverse of the sum.
        """
        s, u, phi, mean = risk.shift, risk.average(risk.edits.poisoned), risk.phi, risk.mean
        ridge = risk.lam[0] * risk.design.penalised
        factor = cholesky(self.gram, ridge)
        solved_s, solved_u = np.split(solve(factor, np.vstack([s, u])), 2)
        ss, su, uu = dot(s, solved_s)[:, None], 1 + dot(s, solved_u)[:, None], dot(u, solved_u)[:, None] - phi

        def inverse(rows: Reals) -> Reals:
            a, b = dot(solved_s, rows)[:, None], dot(solved_u, rows)[:, None]
            update = solved_s * (uu * a - su * b) + solved_u * (ss * b - su * a)
            return solve(factor, rows) - update / (ss * uu - su**2)

        w = inverse(mean)
        sw, uw = dot(s, w)[:, None], dot(u, w)[:, None]
        gradient = dsymm(1, self.gram, w.T, lower=1).T + u * sw + s * (uw + phi * sw) + risk.penalty(w) - mean
        # That gradient omits the rounding in the Gram matrix. Where that could matter, go back to the data.
        scale = np.sqrt(self.gram.diagonal() + phi * s**2)
        largest = np.abs(gradient) + 4 * EPS * scale * (1 + dot(scale, np.abs(w)))[:, None]
        if (risk.excess(w, largest) <= 1).all():
            return Estimates(w, gradient, risk.error(w, largest))
        trusted = well_conditioned(factor, self.gram.diagonal() + ridge)
        unavoidable = propagated(inverse, risk.rounding(w))
        for _ in range(REFINEMENTS):
            gradient = risk.gradient(w)
            step = inverse(gradient)
            error = (SAFETY * norm(step) + unavoidable) / norm(w) if trusted else np.full(len(w), np.inf)
            estimates, done = Estimates(w, gradient, error), risk.excess(w, gradient, error) <= 1
            if done.all():
                break
            w = np.where(done[:, None], w, w - step)
        return estimates
