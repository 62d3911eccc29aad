"""A sharper bound on the errors of a batch, for when λ is far below the curvature that the data supply."""

import numpy as np
from numpy.typing import NDArray

from empirics.linear.algebra import factorise, norm, product, solve
from empirics.linear.risk import Poison, Risk


def accurate(risk: Risk, w: NDArray, gradient: NDArray) -> NDArray:
    """Which fits would take only a negligible Newton step, even under a matrix below all of their Hessians.

    That matrix gives each row the least curvature that it has in any fit, and none if any fit poisons it.
    """
    design = risk.design

    def root(rows: slice, poison: Poison) -> NDArray:
        z = design.rows(rows)
        curvature = risk.loss.derivatives(poison.margins(z, w))[1] * ~risk.mask[:, rows]
        return z * np.sqrt(curvature.min(axis=0) / design.n)[:, None]

    factor, reliable = factorise((root(*block) for block in risk.blocks), risk.lam.min() * design.penalised)
    step = solve(factor, gradient)
    # The curvatures hold only while the margins stay put, even those of outliers.
    moved = np.max([np.abs(product(step, design.rows(rows).T)).max(axis=1) for rows, _ in risk.blocks], axis=0)
    return reliable & (moved <= 1e-3) & (norm(step) <= risk.rtol / 10 * norm(w[:, : design.p]))
