"""Wide data in few coordinates: the minimiser lies in the span of the centred rows and the triggers.

Each function here returns those vectors in an orthonormal basis of their span, and the map back from that basis.
"""

from collections.abc import Callable
from hashlib import sha256

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.linalg import qr, solve_triangular

from empirics.linear.algebra import BLOCK, cholesky, gram, product, runs
from empirics.linear.design import ALL, Design
from empirics.linear.threads import borrowed, each

Lift = Callable[[NDArray], NDArray]
Method = Callable[[Design, NDArray], tuple[NDArray, Lift]]


def stacked(design: Design, triggers: NDArray, columns: slice, dtype: DTypeLike = float) -> NDArray:
    """Some columns of the centred rows, and of the triggers below them."""
    below = triggers[:, columns]
    vectors = np.empty((design.n + len(below), below.shape[1]), dtype)
    design.centred(design.x[:, columns], columns, out=vectors[: design.n])
    vectors[design.n :] = below
    return vectors


def by_cholesky(design: Design, triggers: NDArray, dtype: DTypeLike = float) -> tuple[NDArray, Lift]:
    """Fast, but it squares the condition number."""
    parts = runs(design.p, max(BLOCK // design.n, 256))
    factor = cholesky(gram(stacked(design, triggers, part, dtype).T for part in parts))

    def lift(w: NDArray) -> NDArray:
        with borrowed():
            dual = solve_triangular(factor, w.T.astype(dtype), trans="T", lower=True, check_finite=False).T
        return np.hstack(each(lambda part: product(dual, stacked(design, triggers, part, dtype)), parts))

    return factor, lift


def by_qr(design: Design, triggers: NDArray) -> tuple[NDArray, Lift]:
    """Accurate in every column, whatever its scale, because the largest go first and the rows are pivoted.

    Repeated rows count once, or rounding would tell them apart.
    """
    vectors = stacked(design, triggers, ALL)
    order = np.argsort(-np.abs(vectors).max(axis=0))
    seen: dict[bytes, int] = {}
    distinct, copies = np.unique(
        [seen.setdefault(sha256(row).digest(), i) for i, row in enumerate(vectors)], return_inverse=True
    )
    vectors = vectors[np.ix_(distinct, order)]
    q, r, pivots = qr(vectors.T, overwrite_a=True, mode="economic", pivoting=True)
    return r.T[np.argsort(pivots)[copies]], lambda w: product(w, q.T)[:, np.argsort(order)]
