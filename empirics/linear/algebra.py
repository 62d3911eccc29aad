"""Dense linear algebra, arranged for a large matrix and a few vectors."""

from collections.abc import Callable, Iterable
from functools import reduce

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import get_blas_funcs, get_lapack_funcs
from scipy.linalg.lapack import dpocon

from empirics.linear.threads import each, serial_blas

Reals = NDArray[np.floating]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

EPS = np.finfo(float).eps
BLOCK = 2**19  # entries of the data that a thread takes at once
SMALL_PRODUCT = 2**18  # multiplications below which BLAS does not start its threads
PROBES = 8  # random vectors that estimate the effect of rounding
LEAST_RCOND = 1e-12  # A float64 solve keeps a few digits down to this reciprocal condition number.


def dot(a: Reals, b: Reals) -> Reals:
    """The inner products of matching rows."""
    return np.einsum("...i,...i->...", a, b)


def norm(a: Reals) -> Reals:
    """The length of each row."""
    return np.sqrt(dot(a, a))


def slices(length: int, size: int) -> list[slice]:
    """Slices of nearly equal length, at most ``size``, that cover ``range(length)``."""
    count = -(-length // size)
    return [slice(i * length // count, (i + 1) * length // count) for i in range(count)]


def product(a: Reals | Mask, b: Reals) -> Reals:
    """``a @ b`` for a few rows ``a``, in the precision of ``b``."""
    a = a.astype(b.dtype, copy=False)
    if len(a) * b.size <= SMALL_PRODUCT:
        return a @ b
    parts = slices(max(b.shape), max(BLOCK // min(b.shape), 256))
    if len(b) > b.shape[1]:
        return reduce(np.add, each(lambda part: a[:, part] @ b[part], parts))
    result = np.empty((len(a), b.shape[1]), b.dtype)
    each(lambda part: np.matmul(a, b[:, part], out=result[:, part]), parts)
    return result


def gram(blocks: Iterable[Reals], scale: float = 1) -> Reals:
    """The lower triangle of ``scale * z.T @ z``, from blocks of the rows of z."""
    total = None
    for z in blocks:
        flip = not z.flags.c_contiguous
        syrk = get_blas_funcs("syrk", [z])
        total = syrk(scale, z if flip else z.T, float(total is not None), total, trans=flip, lower=1, overwrite_c=1)
    return np.asarray(total)


def cholesky(matrix: Reals, ridge: Reals | float = 0) -> Reals:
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


def well_conditioned(factor: Reals, diagonal: Reals) -> bool:
    """Whether a float64 factor solves to a few digits in every direction. ``diagonal`` is its matrix's."""
    return dpocon(factor / np.sqrt(diagonal)[:, None], 1.0, uplo="L")[0] > LEAST_RCOND


def factorise(blocks: Iterable[Reals], ridge: Reals) -> tuple[Reals, bool]:
    """The lower factor of ``z.T @ z + diag(ridge)``, from blocks of the rows of z, and whether it can be trusted."""
    matrix = gram(blocks)
    factor, diagonal = cholesky(matrix, ridge), matrix.diagonal() + ridge
    del matrix
    return factor, well_conditioned(factor, diagonal)


def solve(factor: Reals, rows: Reals) -> Reals:
    """``rows @ inv(factor @ factor.T)`` for a lower triangular factor."""
    potrs = get_lapack_funcs("potrs", [factor])
    with serial_blas():
        return potrs(factor, rows.T.astype(factor.dtype), lower=1, overwrite_b=1)[0].T.astype(float, copy=False)


def propagated(inverse: Callable[[Reals], Reals], noise: Reals) -> Reals:
    """The typical length of ``inverse(rows)``, if the entries of each row are independent errors of size `noise`."""
    draws = np.random.default_rng(0).standard_normal((PROBES, noise.shape[1]))
    return np.sqrt(np.mean([norm(inverse(noise * draw)) ** 2 for draw in draws], axis=0))
