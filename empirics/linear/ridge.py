"""The squared loss: one factorisation for each λ, and an update of rank two for each attack."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.blas import dsymm

from empirics.linear.algebra import EPS, cholesky, dot, gram, norm, solve, well_conditioned
from empirics.linear.design import Design
from empirics.linear.risk import Risk


class Ridge:
    """The normal equations of the clean data."""

    def __init__(self, design: Design) -> None:
        self.gram = gram(map(design.rows, design.blocks()), 1 / design.n)

    def minimise(self, risk: Risk) -> tuple[NDArray, NDArray, NDArray]:
        """The weights and gradients of fits that share one λ, and whether each has converged.

        With s = αv, poisoning adds su' + us' + φss' to the Gram matrix, which Woodbury's identity absorbs.
        """
        s, (phi, u), mean = risk.shift, risk.moments, risk.mean
        ridge = risk.lam[0] * risk.design.penalised
        factor = cholesky(self.gram, ridge)
        solved_s, solved_u = np.split(solve(factor, np.vstack([s, u])), 2)
        ss, su, uu = dot(s, solved_s)[:, None], 1 + dot(s, solved_u)[:, None], dot(u, solved_u)[:, None] - phi

        def inverse(rows: NDArray) -> NDArray:
            a, b = dot(solved_s, rows)[:, None], dot(solved_u, rows)[:, None]
            update = solved_s * (uu * a - su * b) + solved_u * (ss * b - su * a)
            return solve(factor, rows) - update / (ss * uu - su**2)

        w = inverse(mean)
        sw, uw = dot(s, w)[:, None], dot(u, w)[:, None]
        gradient = dsymm(1, self.gram, w.T, lower=1).T + u * sw + s * (uw + phi * sw) + risk.penalty(w) - mean
        # That gradient cannot see the rounding in the Gram matrix. Where that could matter, go back to the data.
        scale = np.sqrt(self.gram.diagonal() + phi * s**2)
        unseen = 4 * EPS * scale * (1 + dot(scale, np.abs(w)))[:, None]
        if (risk.excess(w, np.abs(gradient) + unseen) <= 1).all():
            return w, gradient, np.ones(len(w), bool)
        trusted = risk.tol is None and well_conditioned(factor, self.gram.diagonal() + ridge)
        for _ in range(4):
            gradient = risk.gradient(w)
            step = inverse(gradient)
            done = (risk.excess(w, gradient) <= 1) | trusted & (norm(step) <= risk.rtol / 100 * norm(w))
            if done.all():
                break
            w = np.where(done[:, None], w, w - step)
        return w, gradient, done
