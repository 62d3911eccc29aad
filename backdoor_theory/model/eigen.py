"""Eigendecompositions of a covariance: from a matrix, from a sample, and at high precision."""

import numpy as np
from numpy.typing import NDArray

from backdoor_theory.arithmetic import epsilon, hypot, sqrt
from backdoor_theory.errors import InputError
from backdoor_theory.validation import Floats, require

EPS = np.finfo(float).eps
#: An array of MPFR numbers.
Precise = NDArray[np.object_]


def of_covariance(covariance: Floats, resolution: float) -> tuple[Floats, Floats]:
    """Ascending eigenvalues and their vectors. `resolution` is the rounding unit of the entries as they were given."""
    noise = 10 * resolution * len(covariance) ** 0.5
    if abs(covariance - covariance.T).max() > noise * abs(covariance).max():
        raise InputError("covariance must be symmetric")
    require("the diagonal of covariance", covariance.diagonal(), lambda a: a >= -10 * EPS * a.max(), "at least 0")
    # With the largest variances first, LAPACK keeps the small eigenvalues of a badly scaled matrix.
    order = np.argsort(-covariance.diagonal(), kind="stable")
    eigenvalues, vectors = np.linalg.eigh(covariance[np.ix_(order, order)])
    if eigenvalues[0] < -noise * abs(eigenvalues).max():
        raise InputError(f"covariance must be positive semidefinite, but it has the eigenvalue {eigenvalues[0]:.3g}")
    return np.maximum(eigenvalues, 0), vectors[np.argsort(order)]


def of_sample(residuals: Floats, freedom: int) -> tuple[Floats, Floats]:
    """The nonzero eigenvalues of residuals'·residuals/freedom, ascending, and their vectors."""
    rows, p = residuals.shape
    variances = np.einsum("ij,ij->j", residuals, residuals)
    varying = variances[variances > 0]
    if len(varying) and varying.max() > 1e6 * np.quantile(varying, 0.1):
        # A Gram matrix would round the narrow features away beside the wide ones.
        _, roots, vectors = np.linalg.svd(np.linalg.qr(residuals, mode="r") if rows > p else residuals, False)
        eigenvalues, vectors, floor = roots[::-1] ** 2, vectors[::-1].T, (10 * EPS) ** 2
    else:
        eigenvalues, vectors = np.linalg.eigh(residuals.T @ residuals if rows >= p else residuals @ residuals.T)
        floor = 10 * EPS
    keep = np.flatnonzero(eigenvalues > floor * eigenvalues[-1])[-freedom:]
    eigenvalues, vectors = eigenvalues[keep], vectors[:, keep]
    if len(vectors) != p:
        vectors = residuals.T @ (vectors / np.sqrt(eigenvalues))
    return eigenvalues / freedom, vectors


def of_classes(x: Floats, target: NDArray[np.bool_]) -> tuple[Floats, Floats, Floats]:
    """The means of class −1 and class +1, and `of_sample` of the rows less their class means."""
    classes = np.array([~target, target])
    residuals = np.subtract(x, x[0], dtype=float)  # a constant feature is then exactly 0
    means = classes @ residuals / classes.sum(axis=1, keepdims=True)
    for members, mean in zip(classes, means, strict=True):
        np.subtract(residuals, mean, out=residuals, where=members[:, None])
    return means + x[0], *of_sample(residuals, len(x) - 2)


def with_null_space(eigenvalues: Floats, basis: Floats, vectors: Floats) -> tuple[Floats, Floats, Floats]:
    """Eigenvalues, multiplicities and eigenvectors: the nonzero ones given, and the null ones that `vectors` need."""
    p, rank = basis.shape
    if rank == p:
        return eigenvalues, np.ones(p), basis
    rest = np.atleast_2d(vectors).T
    for _ in range(2):  # the second pass removes the rounding of the first
        rest = rest - basis @ (basis.T @ rest)
    null = np.linalg.svd(rest, full_matrices=False)[0][:, : p - rank]
    null *= np.linalg.norm(basis.T @ null, axis=0) < 1e-6  # drops directions that come from rounding alone
    extra = null.shape[1]
    counts = np.r_[p - rank - extra + 1, np.ones(rank + extra - 1)]
    return np.r_[np.zeros(extra), eigenvalues], counts, np.c_[null, basis]


def precisely(matrix: Precise, vectors: Precise) -> tuple[Precise, Precise]:
    """The eigenvalues of a symmetric matrix of precise numbers, and the rows of `vectors` in its eigenbasis.

    Householder reflections, then implicit QR steps. Only these few vectors are carried along, not a whole basis.
    """
    a, vectors, p = (matrix + matrix.T) / 2, vectors.copy(), len(matrix)
    off = 0 * a[0]
    for k in range(p - 1):
        w = a[k + 1 :, k].copy()
        off[k] = w[0]
        if np.any(w[1:] != 0):
            off[k] = sqrt(w @ w) * (-1 if w[0] > 0 else 1)
            w[0] -= off[k]
            w /= sqrt(w @ w / 2)
            image = a[k + 1 :, k + 1 :] @ w
            update = np.outer(w, image - (w @ image / 2) * w)
            a[k + 1 :, k + 1 :] -= update + update.T
            vectors[:, k + 1 :] -= np.outer(vectors[:, k + 1 :] @ w, w)
    diagonal = a.diagonal().copy()
    negligible = abs(diagonal).max() * epsilon(a)
    for last in range(p - 1, 0, -1):
        while abs(off[last - 1]) > negligible:
            first = last - 1
            while first and abs(off[first - 1]) > negligible:
                first -= 1
            _qr_step(diagonal, off, vectors, first, last)
    return np.maximum(diagonal, 0 * negligible), vectors


def _qr_step(diagonal: Precise, off: Precise, vectors: Precise, first: int, last: int) -> None:
    """One QR step with Wilkinson's shift, in place, on rows `first` to `last` of a tridiagonal matrix."""
    half = (diagonal[last - 1] - diagonal[last]) / 2
    shift = diagonal[last] - off[last - 1] ** 2 / (half + hypot(half, off[last - 1]) * (1 if half > 0 else -1))
    x, bulge = diagonal[first] - shift, off[first]
    for k in range(first, last):
        radius = (x * x + bulge * bulge) ** 0.5
        c, s = x / radius, bulge / radius
        if k > first:
            off[k - 1] = radius
        turn = s * (diagonal[k + 1] - diagonal[k]) + 2 * c * off[k]
        diagonal[k] += s * turn
        diagonal[k + 1] -= s * turn
        x = off[k] = c * turn - off[k]
        if k + 1 < last:
            bulge, off[k + 1] = s * off[k + 1], c * off[k + 1]
        for row in vectors:
            row[k], row[k + 1] = c * row[k] + s * row[k + 1], c * row[k + 1] - s * row[k]
