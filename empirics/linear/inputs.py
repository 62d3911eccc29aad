"""Checks the arguments of ``fit_path``, so that the solvers can trust them."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from backdoor_theory.errors import InputError
from backdoor_theory.validation import unit


def real(name: str, value: ArrayLike) -> NDArray:
    """``value`` as an array of finite real numbers, of the type that it came in."""
    try:
        array = np.asarray(value)
        if array.dtype.kind not in "biufc":
            array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a dense array of numbers: {error}") from None
    if array.dtype.kind == "c":
        raise InputError(f"{name} must be real, not {array.dtype}")
    if not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(array))[0].tolist()
        raise InputError(f"{name} must be finite, but {name}{where or ''} is {array[tuple(where)]}")
    return array


def positive(name: str, value: ArrayLike) -> NDArray:
    """``value`` as an array of positive floats."""
    array = real(name, value).astype(float)
    if (array <= 0).any():
        raise InputError(f"{name} must be positive, not {array.min()}")
    return array


def features(x: ArrayLike) -> NDArray:
    """``x`` as a matrix with a row for each sample."""
    x = real("x", x)
    if x.ndim != 2 or not x.size:
        raise InputError(f"x must have shape (samples, features), not {x.shape}")
    return x


def targets(y: ArrayLike, n: int) -> NDArray:
    """Whether each row has the larger of the two labels."""
    y = np.asarray(y)
    if y.shape != (n,):
        raise InputError(f"y must hold one label for each of the {n} rows of x, but has shape {y.shape}")
    try:
        labels = np.unique(y)
    except TypeError as error:
        raise InputError(f"y has labels that are missing or cannot be ordered: {error}") from None
    if (labels != labels).any():
        raise InputError("y has missing labels (NaN)")
    if len(labels) != 2:
        raise InputError(f"y must hold exactly two labels, but has {len(labels)}: {labels[:5].tolist()}")
    return y == labels[1]


def unit_triggers(trigger: ArrayLike, p: int) -> NDArray:
    """The triggers along the last axis, scaled to unit length."""
    v = real("trigger", trigger).astype(float)
    if v.shape[-1:] != (p,):
        raise InputError(f"trigger must have an entry for each of the {p} columns of x, but has shape {v.shape}")
    return unit("trigger", v)


def masks(poisoned: ArrayLike, target: NDArray) -> NDArray:
    """The poisoned rows as boolean masks along the last axis."""
    rows, n = np.asarray(poisoned), len(target)
    if rows.dtype == bool and rows.shape[-1:] == (n,):
        mask = rows
    elif rows.ndim == 1 and (rows.dtype.kind in "iu" or not rows.size):
        outside = rows[(rows < 0) | (rows >= n)]
        if outside.size:
            raise InputError(f"poisoned names row {outside[0]}, but x has rows 0 to {n - 1}")
        counts = np.bincount(rows.astype(int), minlength=n)
        if counts.max() > 1:
            raise InputError(f"poisoned names row {counts.argmax()} more than once; a mask must be boolean")
        mask = counts > 0
    else:
        raise InputError(
            f"poisoned must be a list of row numbers or boolean masks of length {n}, "
            f"not {rows.dtype} of shape {rows.shape}"
        )
    if (mask & target).any():
        row = np.nonzero(mask & target)[-1][0]
        raise InputError(f"poisoned row {row} already has the target label; y must hold the labels before poisoning")
    return mask


def batch_shape(**shapes: tuple[int, ...]) -> tuple[int, ...]:
    """The shape to which the named shapes broadcast."""
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise InputError(f"the leading axes of these arguments do not broadcast: {listed}") from None
