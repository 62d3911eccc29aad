"""The safe solver: Newton's method in float64, one fit at a time, for whatever the fast solvers leave."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dpocon, dtpqrt

from empirics.linear.algebra import cholesky, dot, gram, norm, product, solve
from empirics.linear.line import Margins
from empirics.linear.risk import Risk

STEPS = 300
EPS = np.finfo(float).eps


def signed_rows(risk: Risk) -> Iterator[tuple[slice, NDArray]]:
    """Label times row for a single fit, a block at a time."""
    for rows in risk.design.blocks():
        z = risk.design.rows(rows) * risk.design.sign[rows, None]
        poisoned = risk.mask[0, rows]
        z[poisoned] = risk.shift - z[poisoned]
        yield rows, z


def reciprocal_condition(factor: NDArray, diagonal: NDArray) -> float:
    """About the least eigenvalue of a factorised matrix, once its ``diagonal`` is scaled to 1."""
    return dpocon(factor / np.sqrt(diagonal)[:, None], 1.0, uplo="L")[0]


def hessian_factor(risk: Risk, curvature: NDArray, ridge: NDArray) -> NDArray:
    """The Hessian's lower factor. Where forming the Hessian loses too much, it comes from a QR factorisation."""

    def roots() -> Iterator[NDArray]:
        return (z * np.sqrt(curvature[rows, None] / len(curvature)) for rows, z in signed_rows(risk))

    hessian = gram(roots())
    factor, diagonal = cholesky(hessian, ridge), hessian.diagonal() + ridge
    del hessian
    if reciprocal_condition(factor, diagonal) > 1e-12:
        return factor
    factor = np.diag(np.sqrt(ridge)).T
    for root in roots():
        factor = dtpqrt(0, min(32, len(ridge)), factor, root, overwrite_a=1)[0]
    return factor.T


def within_rounding(risk: Risk, w: NDArray, gradient: NDArray, margins: Margins) -> bool:
    """Whether rounding errors in the margins and in the sum could account for every entry of the gradient."""
    size = np.abs(risk.penalty(w))
    for rows, z in signed_rows(risk):
        z = np.abs(z)
        spread = np.abs(margins.slope[:, rows]) + margins.curvature[:, rows] * product(np.abs(w), z.T)
        size += product(spread, z) / risk.design.n
    return bool((np.abs(gradient) <= 16 * EPS * size).all())


def newton(risk: Risk, w: NDArray) -> tuple[NDArray, bool]:
    """Minimise a batch of one fit. Return the last weights, and whether they have converged."""
    design, loss = risk.design, risk.loss

    def margins_of(w: NDArray) -> NDArray:
        return np.hstack([poison.margins(design.rows(rows), w) for rows, poison in risk.blocks])

    if not loss.value(margins_of(w)).mean() + dot(w, risk.penalty(w)) / 2 <= loss.value(np.zeros(1)):
        w = np.zeros_like(w)
    previous = np.inf
    for _ in range(STEPS):
        gradient = risk.gradient(w)
        if risk.excess(w, gradient) <= 1 or not gradient.any():
            return w, True
        margins = Margins(loss, margins_of(w))
        # A piecewise loss can leave the intercept without any curvature.
        ridge = np.where(design.penalised, risk.lam, EPS * design.constant**2 * np.abs(margins.slope).mean() + 1e-300)
        direction = -solve(hessian_factor(risk, margins.curvature[0], ridge), gradient)
        descent, dt = -dot(gradient, direction), margins_of(direction)
        if not np.isfinite(descent):
            break
        # The step is the error, provided that it changes no margin enough to change the Hessian.
        if (
            risk.tol is None
            and norm(direction) <= risk.rtol * norm(w)
            and (np.abs(dt) <= 1e-4 * (1 + np.abs(margins.t))).all()
        ):
            return w + direction, True
        if descent > previous / 2 and within_rounding(risk, w, gradient, margins):
            return w, risk.tol is None
        previous = descent[0]
        w = w + margins.advance(dt, descent, dot(direction, risk.penalty(direction)))[0] * direction
    return w, False
