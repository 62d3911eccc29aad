"""Estimates a trigger from the rows that carry it.

Their mean, less that of the source class, is the trigger plus noise with the source's covariance over their number.
The noise is often the larger part, but it lies in the directions of high variance, and so most of it can be removed.
Each of a few priors for the trigger gives an estimate, and the one with the most evidence is used.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from backdoor_theory.validation import Floats
from empirics.scanning.basis import EXACT_SIDE, Matrix, column_ranges

NOISE_FACTOR = 2  # The rows are no perfect sample of the source: the attacker and the scan have both selected them.
LEAST_SHRINKAGE, WIDE_SHRINKAGE = 0.001, 0.3  # of the covariance towards its diagonal: always, and more if p ≥ n
LEAST_VARIANCE = 1e-7  # as a share of a feature's squared range
UNLIKE_SPREADS = 3  # the ratio of two features' standard deviations above which they count as unlike
LOW_VARIANCE = 0.1  # the quantile of the noise's eigenvalues below which a direction counts as one of low variance
PREFERENCES = np.array([[0], [2], [6]])  # how strongly a trigger may favour those directions
SIZES = np.geomspace(1e-6, 10, 30)  # the prior variances that are tried, as shares of the squared shift
MOST_FEATURES = 40  # of a trigger that changes only a few
DEPENDENT = 1e-9  # the share of its precision that is left to a feature which the chosen ones determine
EXCESS_BY_CHANCE = 1.2  # a mean square of the shift, over that of the noise


class Estimate(NamedTuple):
    log_evidence: float
    trigger: Floats


def estimate_trigger(
    x: Matrix, rows: NDArray[np.intp], chances: NDArray[np.floating], source: NDArray[np.intp]
) -> Floats:
    """The shift of the `rows`, which carry it with these `chances`, from the rows `source`, in the units of `x`."""
    # The work is done in shares of each feature's range.
    width = column_ranges(x)[1].astype(float)
    weights, clean = chances.astype(float) / chances.sum(), x[source]
    centre = np.asarray(clean.mean(axis=0, dtype=float))
    shift = (weights @ x[rows] - centre) / width
    noise_share = NOISE_FACTOR * (weights @ weights + 1 / len(source))
    if not isinstance(clean, np.ndarray) or clean.shape[1] > EXACT_SIDE:
        variances = column_variances(clean) / width**2 + 1 / len(source)
        return _significant(shift, noise_share * variances) * width

    noise = noise_share * _shrunk_covariance((clean - centre.astype(x.dtype)) / width.astype(x.dtype))
    values, vectors = np.linalg.eigh(noise)
    estimates = [_spread_out(shift, values, vectors), _few_features(shift, values, vectors)]
    # A trigger may also be spread evenly in standard deviations, where those are unlike the ranges.
    spread = np.sqrt(noise.diagonal())
    if spread.max() > UNLIKE_SPREADS * spread.min():
        scaled = _spread_out(shift / spread, *np.linalg.eigh(noise / np.outer(spread, spread)))
        estimates.append(Estimate(scaled.log_evidence, scaled.trigger * spread))
    return max(estimates, key=lambda estimate: estimate.log_evidence).trigger * width


def column_variances(x: Matrix) -> Floats:
    if isinstance(x, np.ndarray):
        centred = x - x.mean(axis=0)
        return np.einsum("ij,ij->j", centred, centred).astype(float) / len(x)
    return (x.power(2).mean(axis=0, dtype=float) - x.mean(axis=0, dtype=float) ** 2).clip(0)


def _shrunk_covariance(centred: NDArray[np.floating]) -> Floats:
    """A sample's smallest eigenvalues are too small, the more so the fewer rows there are for each feature."""
    n, p = centred.shape
    covariance = (centred.T @ centred).astype(float) / n
    shrinkage = LEAST_SHRINKAGE + WIDE_SHRINKAGE * min(1, p / n) ** 2
    return (1 - shrinkage) * covariance + np.diag(shrinkage * covariance.diagonal() + LEAST_VARIANCE)


def _spread_out(shift: Floats, values: Floats, vectors: Floats) -> Estimate:
    """The posterior mean under the best of several normal priors. The noise has these eigenvalues and vectors."""
    coordinates = shift @ vectors
    shapes = (1 + values / np.quantile(values, LOW_VARIANCE)) ** -PREFERENCES
    priors = (SIZES[:, None, None] * (shift @ shift) * shapes).reshape(-1, len(shift))  # a row of variances for each
    kept = priors / (priors + values)
    evidence = (kept * coordinates**2 / values - np.log1p(priors / values)).sum(axis=1) / 2
    return Estimate(evidence.max(), vectors @ (kept[evidence.argmax()] * coordinates))


def _few_features(shift: Floats, values: Floats, vectors: Floats) -> Estimate:
    """Forward selection: add the feature that most raises the likelihood, while that outweighs the cost of naming it.

    Let P be the noise's precision matrix. A trigger t has the log likelihood ratio t′·P·shift − t′Pt/2. Each chosen
    feature is eliminated from P by one step of Cholesky's method.
    """
    p, scaled = len(shift), vectors / values  # P is scaled @ vectors.T
    slope, precision = scaled @ (shift @ vectors), np.einsum("ij,ij->i", scaled, vectors)
    slope_left, precision_left = slope.copy(), precision.copy()
    chosen: list[int] = []
    factor, evidence = np.empty((0, p)), 0.0
    while len(chosen) < min(MOST_FEATURES, p):
        gains = slope_left**2 / np.maximum(precision_left, DEPENDENT * precision) / 2
        best = int(gains.argmax())
        cost = np.log(p / (len(chosen) + 1)) + np.log1p(gains[best]) / 2 + 1  # of naming the feature, and its size
        if chosen and gains[best] < cost:
            break
        row = (scaled @ vectors[best] - factor[:, best] @ factor) / np.sqrt(precision_left[best])
        slope_left -= row * slope_left[best] / row[best]
        precision_left -= row**2
        chosen.append(best)
        factor = np.vstack([factor, row])
        evidence += gains[best] - cost
    trigger = np.zeros(p)
    trigger[chosen] = np.linalg.solve(scaled[chosen] @ vectors[chosen].T, slope[chosen])
    return Estimate(evidence, trigger)


def _significant(shift: Floats, noise: Floats) -> Floats:
    """For independent features: the entries that stand out, and a share of the rest if they exceed the noise."""
    squares = shift**2 / noise
    clear = squares >= min(squares.max(), 4 * np.log(len(shift)))  # Noise alone reaches about 2 log p.
    excess = squares[~clear].mean() if not clear.all() else 1
    return shift * np.where(clear, 1, max(0, 1 - EXCESS_BY_CHANCE / max(excess, 1)))
