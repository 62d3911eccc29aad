"""Wide data in few coordinates: the minimiser lies in the span of the centred rows and the shifts.

Each function here returns those vectors in an orthonormal basis of their span, and the map back from that basis.
"""

from collections.abc import Callable
from hashlib import sha256

import numpy as np
from scipy.linalg import qr, solve_triangular

from empirics.linear.algebra import BLOCK, Reals, cholesky, gram, product, slices
from empirics.linear.design import ALL, Design
from empirics.linear.threads import each, serial_blas

Lift = Callable[[Reals], Reals]


def stacked(design: Design, directions: Reals, columns: slice) -> Reals:
    """Some columns of the centred rows, and of the directions below them."""
    below = directions[:, columns]
    vectors = np.empty((design.n + len(below), below.shape[1]))
    design.centred(design.x[:, columns], columns, out=vectors[: design.n])
    vectors[design.n :] = below
    return vectors


def by_cholesky(design: Design, directions: Reals) -> tuple[Reals, Lift]:
    """Fast, but it squares the condition number."""
    parts = slices(design.p, max(BLOCK // design.n, 256))
    factor = cholesky(gram(stacked(design, directions, part).T for part in parts))

    def lift(w: Reals) -> Reals:
        with serial_blas():
            dual = solve_triangular(factor, w.T, trans="T", lower=True, check_finite=False).T
        return np.hstack(each(lambda part: product(dual, stacked(design, directions, part)), parts))

    return factor, lift


def by_qr(design: Design, directions: Reals) -> tuple[Reals, Lift]:
    """Accurate in every column, whatever its scale, because the largest go first and the rows are pivoted.

    Repeated rows count once, or rounding would tell them apart.
    """
    vectors = stacked(design, directions, ALL)
    order = np.argsort(-np.abs(vectors).max(axis=0))
    seen: dict[bytes, int] = {}
    distinct, copies = np.unique(
        [seen.setdefault(sha256(row).digest(), i) for i, row in enumerate(vectors)], return_inverse=True
    )
    vectors = vectors[np.ix_(distinct, order)]
    q, r, pivots = qr(vectors.T, overwrite_a=True, mode="economic", pivoting=True)
    return r.T[np.argsort(pivots)[copies]], lambda w: product(w, q.T)[:, np.argsort(order)]
