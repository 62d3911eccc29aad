"""Which classes a group of poisoned rows was taken from. An attacker may take them from one class or from many."""

import numpy as np
from scipy.optimize import nnls

from empirics.scanning.basis import Basis, Mask, Rows

ONE_SOURCE = 0.6  # A class with this estimated share is taken to be the only source.
LEAST_SHARE = 0.05

#: The index of each class and its share of the rows, the largest first.
Shares = dict[int, float]


def estimate_shares(basis: Basis, codes: Rows, sources: Rows, members: Mask) -> Shares:
    """Assign every row to the nearest mean of the `sources`, and correct the members' counts for the mistakes made."""
    if len(sources) == 1:
        return {int(sources[0]): 1.0}
    in_class = codes[:, None] == sources
    averages = in_class / in_class.sum(axis=0)
    # Nothing is whitened here, as the poisoned rows would turn the whitening against their own class.
    products = basis.gram(averages.astype(np.float32))  # of each row with each class's mean
    nearest = (products - (averages * products).sum(axis=0) / 2).argmax(axis=1)
    assigned = nearest[:, None] == np.arange(len(sources))
    shares, _ = nnls(assigned.T @ averages, assigned[members].mean(axis=0))
    shares /= shares.sum() or 1
    order = np.argsort(-shares, kind="stable")
    if not 0 < shares.max() < ONE_SOURCE:
        return {int(sources[order[0]]): 1.0}
    return {int(sources[i]): float(shares[i]) for i in order if shares[i] >= min(LEAST_SHARE, shares.max() / 2)}


def clean_sample(codes: Rows, shares: Shares) -> Mask:
    """As many rows as can be taken from these classes in these shares, to compare the poisoned rows with."""
    counts, sample = np.bincount(codes), np.zeros(len(codes), bool)
    size = min(counts[source] / share for source, share in shares.items())
    for source, share in shares.items():
        rows = np.flatnonzero(codes == source)
        sample[rows[np.linspace(0, len(rows) - 1, max(round(size * share), 1)).round().astype(int)]] = True
    return sample
