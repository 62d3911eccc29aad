"""Estimates a trigger from the rows that carry it.

Their mean, less that of the source class, is the trigger plus noise with the source's covariance over their number.
The noise is often the larger part, but it lies in the loud directions, and so most of it can be removed.
"""

import numpy as np
from numpy.typing import NDArray

from empirics.scanning.basis import EXACT_SIDE, Matrix, column_ranges

Floats = NDArray[np.float64]

NOISE_FACTOR = 2  # The rows are no perfect sample of the source: the attacker and the scan have both selected them.
UNLIKE_SPREADS = 3
MOST_FEATURES = 40  # of a trigger that changes only a few


def estimate_trigger(
    x: Matrix, rows: NDArray[np.intp], chances: NDArray[np.floating], source: NDArray[np.intp]
) -> Floats:
    """The shift of the `rows`, which carry it with these `chances`, from the rows `source`, in the units of `x`."""
    width = column_ranges(x)[1].astype(float)
    weights = chances.astype(float) / chances.sum()
    clean = x[source]
    centre = np.asarray(clean.mean(axis=0, dtype=float))
    shift = (weights @ x[rows] - centre) / width
    noise_share = NOISE_FACTOR * (weights @ weights + 1 / len(source))
    n, p = clean.shape
    if not isinstance(clean, np.ndarray) or p > EXACT_SIDE:
        return _significant(shift, (column_variances(clean) / width**2 + 1 / n) * noise_share) * width
    clean = (clean - centre.astype(x.dtype)) / width.astype(x.dtype)
    covariance = (clean.T @ clean).astype(float) / n
    # The sample's smallest eigenvalues are too small, the more so the fewer rows there are for each feature.
    shrinkage = 0.001 + 0.3 * min(1, p / n) ** 2
    noise = ((1 - shrinkage) * covariance + np.diag(shrinkage * covariance.diagonal() + 1e-7)) * noise_share
    values, vectors = np.linalg.eigh(noise)
    estimates = [_spread_out(shift, values, vectors), _few_features(shift, values, vectors)]
    # A trigger may be spread evenly in shares of the features' ranges, as above, or in their standard deviations.
    if np.ptp(np.log(spread := np.sqrt(noise.diagonal()))) > np.log(UNLIKE_SPREADS):
        evidence, estimate = _spread_out(shift / spread, *np.linalg.eigh(noise / np.outer(spread, spread)))
        estimates.append((evidence, estimate * spread))
    return max(estimates, key=lambda estimate: estimate[0])[1] * width


def column_variances(x: Matrix) -> Floats:
    if isinstance(x, np.ndarray):
        centred = x - x.mean(axis=0)
        return np.einsum("ij,ij->j", centred, centred).astype(float) / len(x)
    return (x.power(2).mean(axis=0, dtype=float) - x.mean(axis=0, dtype=float) ** 2).clip(0)


def _spread_out(shift: Floats, values: Floats, vectors: Floats) -> tuple[float, Floats]:
    """The log evidence and the posterior mean, for a normal trigger that is isotropic or favours quiet directions."""
    coordinates = shift @ vectors
    shapes = (1 + values / np.quantile(values, 0.1)) ** -np.array([[0], [2], [6]])
    variances = (np.geomspace(1e-6, 10, 30)[:, None, None] * (shift @ shift) * shapes).reshape(-1, len(shift))
    kept = variances / (variances + values)
    evidence = (kept * coordinates**2 / values - np.log1p(variances / values)).sum(axis=1) / 2
    return evidence.max(), vectors @ (kept[evidence.argmax()] * coordinates)


def _few_features(shift: Floats, values: Floats, vectors: Floats) -> tuple[float, Floats]:
    """The log evidence and the estimate, if the trigger changes few features. They are chosen one by one."""
    scaled = vectors / values
    pull, curvature = scaled @ (shift @ vectors), np.einsum("ij,ij->i", scaled, vectors)
    remaining_pull, remaining_curvature = pull.copy(), curvature.copy()
    chosen: list[int] = []
    eliminated, evidence = np.empty((0, len(shift))), 0.0
    while len(chosen) < min(MOST_FEATURES, len(shift)):
        gains = remaining_pull**2 / np.maximum(remaining_curvature, 1e-9 * curvature) / 2
        best = int(gains.argmax())
        worth = gains[best] - np.log(len(shift) / (len(chosen) + 1)) - np.log1p(gains[best]) / 2 - 1
        if chosen and worth < 0:
            break
        column = (scaled @ vectors[best] - eliminated[:, best] @ eliminated) / np.sqrt(remaining_curvature[best])
        remaining_pull -= column * remaining_pull[best] / column[best]
        remaining_curvature -= column**2
        chosen, eliminated, evidence = [*chosen, best], np.vstack([eliminated, column]), evidence + worth
    trigger = np.zeros_like(shift)
    trigger[chosen] = np.linalg.solve(scaled[chosen] @ vectors[chosen].T, pull[chosen])
    return evidence, trigger


def _significant(shift: Floats, noise: Floats) -> Floats:
    """For independent features: the entries that stand out, and a share of the rest if they exceed the noise."""
    squares = shift**2 / noise
    clear = squares >= min(squares.max(), 4 * np.log(len(shift)))
    excess = squares[~clear].mean() if not clear.all() else 1
    return shift * np.where(clear, 1, max(0, 1 - 1.2 / max(excess, 1)))
