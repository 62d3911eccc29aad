"""First guesses at a trigger. Each is a column that says how strongly every row carries it."""

import numpy as np

from empirics.scanning.basis import Basis, Mask, Rows, Singles

POOL = 250  # So many rows of each of two kinds are compared with one another.
CLUSTERS, CLUSTER_ROWS = 8, 4
HIGH_FEATURES, LOW_FEATURES = 5, 2
FAR = 3  # standard deviations


def shared_shifts(basis: Basis, target: Mask, suspicion: Singles) -> Singles:
    """Shifts that target rows share once they are whitened by the source class, which magnifies any trigger.

    `target` marks the rows of the target class, and `suspicion` is how much each of those resembles the source.
    """
    centred = basis.u[target]
    mean = -centred.sum(axis=0) / np.float32((~target).sum())
    # The columns of u are orthonormal and sum to zero, so the source's moments follow from the target's.
    scatter = centred.T @ centred + np.float32((~target).sum()) * np.outer(mean, mean)
    covariance = np.diag(1.0001 + basis.ridge / basis.eigenvalues) - scatter
    centred -= mean
    suspect, leverage = suspicion[target], basis.sharp.leverage[target] + 1e-9
    # Large groups show in three weighted means of the class. Small ones are sought among a pool of odd rows.
    pool = np.union1d(np.argsort(-suspect)[:POOL], np.argsort(-leverage * (suspect + 0.3))[:POOL])
    weights = np.c_[suspect, suspect**3, np.ones_like(suspect)] / np.sqrt(leverage)[:, None]
    solved = np.linalg.solve(covariance, np.c_[centred.T @ weights, centred[pool].T])
    products = centred[pool] @ solved[:, 3:]
    scaled = solved[:, 3:] / np.sqrt(products.diagonal().clip(1e-12))
    clusters = [scaled[:, members].sum(axis=1) for members in _tight_clusters(products, suspect[pool])]
    guesses = basis.u @ np.column_stack([solved[:, :3], *clusters])
    guesses -= guesses[~target].mean(axis=0)
    return np.c_[guesses, basis.predict(basis.sharp, np.c_[suspicion, suspicion**3])]


def _tight_clusters(products: Singles, suspicion: Singles) -> list[Rows]:
    """A few disjoint sets of suspicious rows that point the same way, the tightest first, from their inner products."""
    lengths = np.sqrt(products.diagonal().clip(1e-12))
    affinity = products / np.maximum.outer(lengths, lengths) ** 1.5 * np.sqrt(suspicion + 0.1)
    np.fill_diagonal(affinity, -np.inf)
    nearest = np.argsort(-affinity, axis=1)[:, : min(CLUSTER_ROWS, len(products)) - 1]
    closeness = np.take_along_axis(affinity, nearest, axis=1)
    tightness = closeness.sum(axis=1) * np.sqrt(suspicion + 0.1)
    clusters: list[Rows] = []
    while len(clusters) < CLUSTERS and np.isfinite(tightness.max()):
        first = tightness.argmax()
        close = closeness[first, 0] / 2
        clusters.append(np.r_[first, nearest[first, closeness[first] >= close]])
        tightness[affinity[first] >= close] = tightness[first] = -np.inf
    return clusters


def rare_features(basis: Basis, target: Mask, suspicion: Singles) -> Singles:
    """Single features that take far values in suspicious rows, and seldom in the source class."""
    votes = np.where(target, -np.log(target.mean()) * (suspicion + 0.5), -2).astype(np.float32)
    guesses = []
    for sign, far, count in [(1, basis.z > FAR, HIGH_FEATURES), (-1, basis.z < -FAR, LOW_FEATURES)]:
        best = np.argsort(-(votes @ far), kind="stable")[:count]
        columns = basis.z[:, best]
        guesses.append(sign * (columns if isinstance(columns, np.ndarray) else columns.toarray()))
    return np.hstack(guesses)
