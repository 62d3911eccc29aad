"""First guesses at a trigger. Each is a column that says how strongly every row carries it.

`target` marks the rows of the target class, and `suspicion` is how much each of those resembles the source class.
"""

import numpy as np

from empirics.scanning.basis import TINY, Basis, Mask, Rows, Singles

POOL = 250  # So many suspicious rows, and so many outlying ones, are compared with one another.
CLUSTERS, CLUSTER_ROWS = 8, 4
JITTER = 1e-4  # keeps the source's covariance positive in float32
LENGTH_POWER = 1.5  # Between 1 and 2, so that two rows have most affinity if they are parallel, long and equally long.
HIGH_FEATURES, LOW_FEATURES = 5, 2
FAR = 3  # standard deviations
SOURCE_VOTE = -2  # for a feature that is far out in a source row
#: These are added to the suspicion of a target row, so that one which looks like its class still counts.
BASE_IN_POOL, BASE_IN_CLUSTER, BASE_IN_VOTE = 0.3, 0.1, 0.5


def shared_shifts(basis: Basis, target: Mask, suspicion: Singles) -> Singles:
    """Shifts that target rows share once they are whitened by the source class, which magnifies any trigger."""
    rows, covariance = _against_source(basis, target)
    suspect, leverage = suspicion[target], basis.sharp.leverage[target] + TINY

    # A large group shows in a mean of the class. There are three, which favour the suspicious rows more or less.
    weights = np.column_stack([suspect, suspect**3, np.ones_like(suspect)]) / np.sqrt(leverage)[:, None]
    means = rows.T @ weights
    # A small group shows as a few parallel rows, among a pool of the suspicious and the outlying ones.
    pool = np.union1d(np.argsort(-suspect)[:POOL], np.argsort(-leverage * (suspect + BASE_IN_POOL))[:POOL])
    solved = np.linalg.solve(covariance, np.hstack([means, rows[pool].T]))
    along_means, along_rows = np.hsplit(solved, [means.shape[1]])
    products = rows[pool] @ along_rows
    lengths = np.sqrt(products.diagonal().clip(TINY))
    clusters = _tight_clusters(products, lengths, suspect[pool])
    along_clusters = [(along_rows[:, members] / lengths[members]).sum(axis=1) for members in clusters]

    guesses = basis.u @ np.column_stack([along_means, *along_clusters])
    guesses -= guesses[~target].mean(axis=0)
    return np.hstack([guesses, basis.predict(basis.sharp, np.column_stack([suspicion, suspicion**3]))])


def _against_source(basis: Basis, target: Mask) -> tuple[Singles, Singles]:
    """In the coordinates u: the target rows less the source's mean, and the source's scatter matrix plus a ridge."""
    # The columns of u are orthonormal and sum to zero, so the source's moments follow from the target's rows.
    rows, sources = basis.u[target], np.float32((~target).sum())
    mean = -rows.sum(axis=0) / sources
    scatter = np.diag(1 + JITTER + basis.ridge / basis.eigenvalues) - (rows.T @ rows + sources * np.outer(mean, mean))
    rows -= mean
    return rows, scatter


def _tight_clusters(products: Singles, lengths: Singles, suspicion: Singles) -> list[Rows]:
    """A few sets of suspicious rows that point the same way, the tightest first, from their inner products."""
    weight = np.sqrt(suspicion + BASE_IN_CLUSTER)
    affinity = products / np.maximum.outer(lengths, lengths) ** LENGTH_POWER * weight
    np.fill_diagonal(affinity, -np.inf)
    nearest = np.argsort(-affinity, axis=1)[:, : min(CLUSTER_ROWS, len(products)) - 1]
    closeness = np.take_along_axis(affinity, nearest, axis=1)
    tightness = closeness.sum(axis=1) * weight
    clusters: list[Rows] = []
    while len(clusters) < CLUSTERS and np.isfinite(tightness.max()):
        centre = tightness.argmax()
        close = closeness[centre, 0] / 2
        clusters.append(np.append(centre, nearest[centre, closeness[centre] >= close]))
        # Neither this row nor any that is close to it starts another cluster.
        tightness[affinity[centre] >= close] = tightness[centre] = -np.inf
    return clusters


def rare_features(basis: Basis, target: Mask, suspicion: Singles) -> Singles:
    """Single features that take far values in suspicious rows, and seldom in the source class."""
    votes = np.where(target, -np.log(target.mean()) * (suspicion + BASE_IN_VOTE), SOURCE_VOTE).astype(np.float32)
    guesses = []
    for sign, far, count in [(1, basis.z > FAR, HIGH_FEATURES), (-1, basis.z < -FAR, LOW_FEATURES)]:
        best = np.argsort(-(votes @ far), kind="stable")[:count]
        columns = basis.z[:, best]
        guesses.append(sign * (columns if isinstance(columns, np.ndarray) else columns.toarray()))
    return np.hstack(guesses)
