"""Dense linear algebra, all through scipy's BLAS.

numpy and scipy each bring their own BLAS, and the two thread pools fight for the cores when calls alternate.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import get_blas_funcs, get_lapack_funcs


def dot(a: NDArray, b: NDArray) -> NDArray:
    """The inner products of matching rows."""
    return np.einsum("...i,...i->...", a, b)


def norm(a: NDArray) -> NDArray:
    """The length of each row."""
    return np.sqrt(dot(a, a))


def product(a: NDArray, b: NDArray) -> NDArray:
    """``a @ b`` in the precision of ``b``, which is not copied."""
    a, flip = a.astype(b.dtype, copy=False), not b.flags.c_contiguous
    if len(a) == 1:
        return get_blas_funcs("gemv", [b])(1, b if flip else b.T, a[0], trans=flip)[None]
    return get_blas_funcs("gemm", [b])(1, b if flip else b.T, a.T, trans_a=flip).T


def gram(blocks: Iterable[NDArray], scale: float = 1) -> NDArray:
    """The lower triangle of ``scale * z.T @ z``, from blocks of the rows of z."""
    total = None
    for z in blocks:
        flip = not z.flags.c_contiguous
        syrk = get_blas_funcs("syrk", [z])
        total = syrk(scale, z if flip else z.T, float(total is not None), total, trans=flip, lower=1, overwrite_c=1)
    return np.asarray(total)


def cholesky(matrix: NDArray, ridge: NDArray | float = 0) -> NDArray:
    """The lower factor of ``matrix + diag(ridge)``, with the diagonal raised as far as rounding requires.

    The factor is NaN if the matrix has overflowed.
    """
    factor, limits = np.empty_like(matrix, order="F"), np.finfo(matrix.dtype)
    for jitter in limits.eps * 16.0 ** np.arange(6):
        factor[:] = matrix
        np.fill_diagonal(factor, matrix.diagonal() * (1 + jitter) + ridge + limits.tiny)
        factor, failed = get_lapack_funcs("potrf", [factor])(factor, lower=1, clean=0, overwrite_a=1)
        if not failed:
            return factor
    return factor * np.nan


def solve(factor: NDArray, rows: NDArray) -> NDArray:
    """``rows @ inv(factor @ factor.T)`` for a lower triangular factor."""
    potrs = get_lapack_funcs("potrs", [factor])
    return potrs(factor, rows.T.astype(factor.dtype), lower=1, overwrite_b=1)[0].T.astype(float, copy=False)
