"""Dense linear algebra, arranged for a large matrix and a few vectors."""

from collections.abc import Iterable
from functools import reduce

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import get_blas_funcs, get_lapack_funcs
from scipy.linalg.lapack import dpocon

from empirics.linear.threads import borrowed, each

EPS = np.finfo(float).eps
BLOCK = 2**19  # entries of the data that a thread takes at once


def dot(a: NDArray, b: NDArray) -> NDArray:
    """The inner products of matching rows."""
    return np.einsum("...i,...i->...", a, b)


def norm(a: NDArray) -> NDArray:
    """The length of each row."""
    return np.sqrt(dot(a, a))


def runs(length: int, size: int) -> list[slice]:
    """Slices of nearly equal length, at most ``size``, that cover ``range(length)``."""
    count = -(-length // size)
    return [slice(i * length // count, (i + 1) * length // count) for i in range(count)]


def product(a: NDArray, b: NDArray) -> NDArray:
    """``a @ b`` for a few rows ``a``, in the precision of ``b``."""
    a = a.astype(b.dtype, copy=False)
    if len(a) * b.size <= 2**18:  # BLAS would not start its threads.
        return a @ b
    parts = runs(max(b.shape), max(BLOCK // min(b.shape), 256))
    if len(b) > b.shape[1]:
        return reduce(np.add, each(lambda part: a[:, part] @ b[part], parts))
    result = np.empty((len(a), b.shape[1]), b.dtype)
    each(lambda part: np.matmul(a, b[:, part], out=result[:, part]), parts)
    return result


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
        factor, failed = get_lapack_funcs("potrf", [factor])(factor, lower=1, overwrite_a=1)
        if not failed:
            return factor
    return factor * np.nan


def well_conditioned(factor: NDArray, diagonal: NDArray) -> bool:
    """Whether a float64 factor solves to a few digits in every direction. ``diagonal`` is its matrix's."""
    return dpocon(factor / np.sqrt(diagonal)[:, None], 1.0, uplo="L")[0] > 1e-12


def factorise(blocks: Iterable[NDArray], ridge: NDArray) -> tuple[NDArray, bool]:
    """The lower factor of ``z.T @ z + diag(ridge)``, from blocks of the rows of z, and whether it can be trusted."""
    matrix = gram(blocks)
    factor, diagonal = cholesky(matrix, ridge), matrix.diagonal() + ridge
    del matrix
    return factor, well_conditioned(factor, diagonal)


def solve(factor: NDArray, rows: NDArray) -> NDArray:
    """``rows @ inv(factor @ factor.T)`` for a lower triangular factor."""
    potrs = get_lapack_funcs("potrs", [factor])
    with borrowed():
        return potrs(factor, rows.T.astype(factor.dtype), lower=1, overwrite_b=1)[0].T.astype(float, copy=False)
