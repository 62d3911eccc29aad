"""Wide data in few coordinates: the minimiser lies in the span of the rows and the triggers.

Each function here returns those vectors in an orthonormal basis of their span, and the map back from that basis.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.linalg import qr, solve_triangular

from empirics.linear.algebra import cholesky, gram, product
from empirics.linear.design import Design

Lift = Callable[[NDArray], NDArray]


def stacked(design: Design, triggers: NDArray, dtype: DTypeLike) -> NDArray:
    """The centred rows, then the triggers."""
    vectors = np.empty((design.n + len(triggers), design.p), dtype)
    if design.intercept:
        np.subtract(design.x, design.centre, out=vectors[: design.n], casting="same_kind")
    else:
        vectors[: design.n] = design.x
    vectors[design.n :] = triggers
    return vectors


def by_cholesky(vectors: NDArray) -> tuple[NDArray, Lift]:
    """Fast, but it squares the condition number."""
    factor = np.tril(cholesky(gram([vectors.T])))
    return factor, lambda w: product(
        solve_triangular(factor, w.T.astype(factor.dtype), trans="T", lower=True, check_finite=False).T, vectors
    ).astype(float, copy=False)


def by_qr(vectors: NDArray) -> tuple[NDArray, Lift]:
    """Accurate in every column, whatever its scale, because the largest go first and the rows are pivoted."""
    order = np.argsort(-np.abs(vectors).max(axis=0))
    vectors[:] = vectors[:, order]
    q, r, pivots = qr(vectors.T, overwrite_a=True, mode="economic", pivoting=True, check_finite=False)
    return r.T[np.argsort(pivots)], lambda w: product(w, q.T)[:, np.argsort(order)]


def reductions(design: Design, triggers: NDArray, rough: bool) -> Iterator[tuple[NDArray, Lift, bool]]:
    """From the fastest to the most accurate, each with whether it is the last."""
    if rough:
        yield *by_cholesky(stacked(design, triggers, np.float32)), False
    yield *by_cholesky(stacked(design, triggers, float)), False
    yield *by_qr(stacked(design, triggers, float)), True
