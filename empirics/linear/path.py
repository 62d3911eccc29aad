"""``fit_path``: the minimisers of eq. 2 for a batch of attacks on one training set."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from backdoor_theory.errors import InputError
from backdoor_theory.numeric.losses import Loss
from empirics.linear import inputs


@dataclass(frozen=True)
class Fits:
    """Fitted classifiers, which score a sample as ``coef @ x + intercept``."""

    coef: NDArray
    intercept: NDArray
    gradient_norm: NDArray


def fit_path(
    x: ArrayLike,
    y: ArrayLike,
    *,
    trigger: ArrayLike | None = None,
    poisoned: ArrayLike = (),
    alpha: ArrayLike = 0.0,
    loss: str | Loss = "logistic",
    lam: ArrayLike = 1e-4,
    intercept: bool = False,
    tol: float | None = None,
) -> Fits:
    """Fit one classifier for each attack, by Newton's method."""
    from scipy.linalg import solve
    from scipy.optimize import brentq

    from backdoor_theory.errors import ConvergenceError

    x = inputs.features(x)
    n, p = x.shape
    target = inputs.targets(y, n)
    mask = inputs.masks(poisoned, target)
    if trigger is None and mask.any():
        raise InputError("poisoned rows need a trigger")
    v = np.zeros(p) if trigger is None else inputs.unit_triggers(trigger, p)
    alpha, lam, loss = inputs.real("alpha", alpha), inputs.positive("lam", lam), Loss.of(loss)
    shape = np.broadcast_shapes(v.shape[:-1], mask.shape[:-1], alpha.shape, lam.shape)
    shift, mask = np.broadcast_to(alpha[..., None] * v, (*shape, p)), np.broadcast_to(mask, (*shape, n))
    fitted, norms, w = np.zeros((*shape, p + 1)), np.zeros(shape), np.zeros(p + 1)
    for k in np.ndindex(shape):
        z = np.c_[x + np.outer(mask[k], shift[k]), np.full(n, float(intercept))]
        z *= np.where(target | mask[k], 1, -1)[:, None]
        penalty = np.r_[np.full(p, np.broadcast_to(lam, shape)[k]), float(not intercept)]
        for _ in range(200):
            t = z @ w
            slope, curvature = loss.derivatives(t)
            gradient = slope @ z / n + penalty * w
            if np.linalg.norm(gradient) <= (tol or 1e-11):
                break
            root = z * np.sqrt(curvature / n)[:, None]
            step = -solve(root.T @ root + np.diag(penalty), gradient, assume_a="pos")

            def along(
                s: float,
                t: NDArray = t,
                dt: NDArray = z @ step,
                w: NDArray = w,
                d: NDArray = step,
                c: NDArray = penalty,
            ) -> float:
                return loss.derivatives(t + s * dt)[0] @ dt / n + (c * (w + s * d)) @ d

            w = w + step * (brentq(along, 0, 1) if along(1) > 0 else 1)
        else:
            raise ConvergenceError(f"fit {k} stopped at a gradient norm of {np.linalg.norm(gradient):.1e}")
        fitted[k], norms[k] = w, np.linalg.norm(gradient)
    return Fits(fitted[..., :p], fitted[..., p][()], norms[()])
