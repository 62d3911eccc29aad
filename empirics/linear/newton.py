"""The safe solver: Newton's method in float64, one fit at a time, for whatever the fast solvers leave."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dtpqrt

from empirics.linear.algebra import EPS, dot, factorise, norm, product, solve
from empirics.linear.line import Margins
from empirics.linear.risk import Risk

STEPS = 300
COARSEST = 1e-4  # the relative error to accept where rounding allows no better


def signed_rows(risk: Risk) -> Iterator[tuple[slice, NDArray]]:
    """Label times row for a single fit, a block at a time."""
    for rows in risk.design.blocks():
        z = risk.design.rows(rows) * risk.design.sign[rows, None]
        poisoned = risk.mask[0, rows]
        z[poisoned] = risk.shift - z[poisoned]
        yield rows, z


def hessian_factor(risk: Risk, curvature: NDArray, ridge: NDArray) -> NDArray:
    """The Hessian's lower factor. Where forming the Hessian loses too much, it comes from a QR factorisation."""

    def roots() -> Iterator[NDArray]:
        return (z * np.sqrt(curvature[rows, None] / len(curvature)) for rows, z in signed_rows(risk))

    factor, reliable = factorise(roots(), ridge)
    if reliable:
        return factor
    factor = np.diag(np.sqrt(ridge)).T
    for root in roots():
        factor = dtpqrt(0, min(32, len(ridge)), factor, root, overwrite_a=1)[0]
    return factor.T


def rounding(risk: Risk, w: NDArray, margins: Margins) -> tuple[NDArray, NDArray]:
    """How far rounding may have moved each margin, and each entry of the gradient."""
    in_margins, in_gradient = np.empty_like(margins.t), np.abs(risk.penalty(w))
    for rows, z in signed_rows(risk):
        in_margins[:, rows] = product(np.abs(w), np.abs(z, out=z).T)
        terms = np.abs(margins.slope[:, rows]) + margins.curvature[:, rows] * in_margins[:, rows]
        in_gradient += product(terms, z) / risk.design.n
    return 4 * EPS * in_margins, 16 * EPS * in_gradient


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
        # The step is the error, provided that the Hessian is still the same at its end.
        blur, noise = rounding(risk, w, margins)
        ends = margins.t + dt + np.vstack([-blur, blur])
        steady = np.allclose(loss.derivatives(ends)[1], margins.curvature, rtol=0.01, atol=1e-200)
        error = norm(direction) / norm(w) if steady and risk.tol is None else np.inf
        if error <= risk.rtol:
            return w + direction, True
        if descent > previous / 2 and (np.abs(gradient) <= noise).all():
            at_zero = risk.tol is None and np.abs(margins.t).max() < 1e-12  # where no relative error is small
            return w, bool(error <= COARSEST or at_zero)
        previous = descent[0]
        w = w + margins.advance(dt, descent, dot(direction, risk.penalty(direction)))[0] * direction
    return w, False
