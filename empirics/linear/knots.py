"""The minimiser is a smooth function of α, so a few fits of a path, its knots, give a guess at the others."""

from collections.abc import Iterator

import numpy as np

from empirics.linear.algebra import Indices, Reals, cholesky, solve
from empirics.linear.risk import Risk

KNOTS = 8
PLACES = (1 - np.cos(np.linspace(0, np.pi, KNOTS))) / 2  # Chebyshev's points on [0, 1]


def long_paths(risk: Risk, least: int) -> Iterator[tuple[Indices, Indices]]:
    """The knots of each path that has at least so many strengths, and its other fits."""
    for path in np.unique(risk.path):
        fits = np.flatnonzero(risk.path == path)
        distinct = fits[np.unique(risk.alpha[fits], return_index=True)[1]]
        if len(distinct) >= least:
            knots = distinct[np.rint(PLACES * (len(distinct) - 1)).astype(int)]
            yield knots, np.setdiff1d(fits, knots)


def interpolate(knots: Reals, w: Reals, alpha: Reals) -> Reals:
    """Guess the weights at each α from those at the knots.

    This is minimal rational interpolation (Pradovera, 2020), damped towards a polynomial where ``w`` is mostly noise.
    """
    gaps = alpha[:, None] - knots
    polynomial = 1 / ((knots[:, None] - knots) / np.ptp(knots) + np.eye(KNOTS)).prod(axis=1)
    inner = w @ w.T
    shares = solve(cholesky(inner, 1e-12 * inner.trace()), polynomial[None]) / gaps
    guess = shares / shares.sum(axis=1, keepdims=True) @ w
    return np.where(np.isfinite(guess), guess, w[np.abs(gaps).argmin(axis=1)])
