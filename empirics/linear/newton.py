"""Newton's method in float64. It measures the error where the gradient cannot, and finishes the hardest fits."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.linalg.lapack import dtpqrt

from empirics.linear.algebra import EPS, Reals, dot, factorise, norm, product, propagated, solve
from empirics.linear.design import ALL
from empirics.linear.line import Margins
from empirics.linear.risk import SAFETY, Block, Estimates, Risk

STEPS = 300
#: A step measures the error only if the curvatures stay the same along it, so no margin may move by more than this.
STEADY_MARGIN = 1e-3
STEADY_CURVATURE, NO_CURVATURE = 0.01, 1e-200  # the same demand on a single fit, relative and absolute
ZERO_MARGIN = 1e-12  # A stalled fit whose margins are all below this has the minimiser 0.
QR_BLOCK = 32


def batch_error(risk: Risk, w: Reals, gradient: Reals) -> Reals:
    """The relative errors of a batch, from one Newton step under a matrix that lies below all of their Hessians.

    That matrix gives each row the least curvature that it has in any fit, and none if any fit poisons it. The result is
    much sharper than `Risk.error` where λ is far below the curvature of the loss.
    """
    design, clean = risk.design, risk.edits.poisoned.sum(axis=0) == 0

    def root(block: Block) -> Reals:
        z = design.rows(block.rows)
        curvature = block.derivatives(block.margins(z, w))[1].min(axis=0) * clean[block.rows]
        return z * np.sqrt(curvature / design.n)[:, None]

    factor, reliable = factorise(map(root, risk.blocks), risk.lam.min() * design.penalised)
    step = solve(factor, gradient)
    moved = np.max([np.abs(block.margins(design.rows(block.rows), step)).max(axis=1) for block in risk.blocks], axis=0)
    distance = SAFETY * norm(step) + propagated(partial(solve, factor), risk.rounding(w))
    return np.where(reliable & (moved <= STEADY_MARGIN), distance / norm(w[:, : design.p]), np.inf)


def newton(risk: Risk, w: Reals) -> Estimates:
    """Minimise a batch of one fit, until it meets its tolerance or rounding stops the progress."""
    block = Block(risk, ALL)
    if not _better_than_zero(risk, block, w):
        w = np.zeros_like(w)
    previous_descent = np.inf
    for _ in range(STEPS):
        current = risk.check(w)
        if risk.excess(*current) <= 1:
            break
        gradient, margins = current.gradient, Margins(block, _margins(risk, w))
        inverse = partial(solve, _hessian_factor(risk, margins))
        direction = -inverse(gradient)
        descent, dt = -dot(gradient, direction), _margins(risk, direction)
        if not np.isfinite(descent):
            break

        # The length of the step is the error, provided that the Hessian is still the same at its end.
        margin_rounding, gradient_rounding = _worst_rounding(risk, w, margins)
        if _same_curvature(margins, dt, margin_rounding):
            error = (norm(direction) + propagated(inverse, risk.rounding(w))) / norm(w)
            current = Estimates(w + direction, risk.gradient(w + direction), error)
        stalled = descent >= previous_descent / 2 and (np.abs(gradient) <= gradient_rounding).all()
        if stalled and np.abs(margins.t).max() < ZERO_MARGIN:
            return Estimates(np.zeros_like(w), gradient, np.zeros(1))  # Only 0 is relatively close to 0.
        if stalled or risk.excess(*current) <= 1:
            break

        step, _, _ = margins.search(dt, descent, stiffness=dot(direction, risk.penalty(direction)))
        w, previous_descent = w + step * direction, descent[0]
    return current


def _margins(risk: Risk, w: Reals) -> Reals:
    return np.hstack([block.margins(risk.design.rows(block.rows), w) for block in risk.blocks])


def _better_than_zero(risk: Risk, block: Block, w: Reals) -> bool:
    """Whether the objective at `w` is a number, and no higher than at 0."""
    losses = risk.loss.value(_margins(risk, w)) * (1 if block.counts is None else block.counts)
    return bool(losses.mean() + dot(w, risk.penalty(w)) / 2 <= risk.loss.value(np.zeros(1)))


def _same_curvature(margins: Margins, dt: Reals, rounding: Reals) -> bool:
    """Whether each row keeps its curvature when its margin moves by `dt`, give or take the `rounding`."""
    _, curvature = margins.block.derivatives(margins.t + dt + np.vstack([-rounding, rounding]))
    return np.allclose(curvature, margins.curvature, rtol=STEADY_CURVATURE, atol=NO_CURVATURE)


def _poisoned_rows(risk: Risk) -> Iterator[tuple[slice, Reals]]:
    """The rows of a single fit, a block at a time."""
    for rows in risk.design.blocks():
        z = risk.design.rows(rows).copy()
        z[risk.edits.poisoned[risk.edit[0], rows]] += risk.shift
        yield rows, z


def _hessian_factor(risk: Risk, margins: Margins) -> Reals:
    """The Hessian's lower factor. Where forming the Hessian loses too much, it comes from a QR factorisation."""
    design = risk.design
    # A piecewise loss can leave the intercept without any curvature.
    ridge = np.where(design.penalised, risk.lam, EPS * design.constant**2 * np.abs(margins.slope).mean() + 1e-300)

    def roots() -> Iterator[Reals]:
        return (z * np.sqrt(margins.curvature[0, rows, None] / design.n) for rows, z in _poisoned_rows(risk))

    factor, reliable = factorise(roots(), ridge)
    if reliable:
        return factor
    factor = np.diag(np.sqrt(ridge)).T
    for root in roots():
        factor = dtpqrt(0, min(QR_BLOCK, len(ridge)), factor, root, overwrite_a=1)[0]
    return factor.T


def _worst_rounding(risk: Risk, w: Reals, margins: Margins) -> tuple[Reals, Reals]:
    """How far, at worst, rounding may have moved each margin, and each entry of the gradient."""
    in_margins, in_gradient = np.empty_like(margins.t), np.abs(risk.penalty(w))
    for rows, z in _poisoned_rows(risk):
        in_margins[:, rows] = product(np.abs(w), np.abs(z, out=z).T)
        terms = np.abs(margins.slope[:, rows]) + margins.curvature[:, rows] * in_margins[:, rows]
        in_gradient += product(terms, z) / risk.design.n
    return 4 * EPS * in_margins, 16 * EPS * in_gradient
