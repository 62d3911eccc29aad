"""Forward-mode differentiation, so that the equations are written once and their Jacobian follows from them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from backdoor_theory import arithmetic
from backdoor_theory.arithmetic import Array


class Dual:
    """Values over a batch of points, with their derivatives in k directions.

    `data` has shape (..., 1 + k, points): the value, then the derivatives. A plain operand is a constant, and is a
    scalar or has one entry for each point.
    """

    __slots__ = ("data",)
    __array_ufunc__ = None  # numpy then leaves `array * dual` to us

    def __init__(self, data: Array) -> None:
        self.data = data

    def __getitem__(self, index: Any) -> "Dual":
        return Dual(self.data[index])

    def __neg__(self) -> "Dual":
        return Dual(-self.data)

    def __add__(self, other: Any) -> "Dual":
        if isinstance(other, Dual):
            return Dual(self.data + other.data)
        data = self.data.copy()
        data[..., 0, :] += other
        return Dual(data)

    def __sub__(self, other: Any) -> "Dual":
        return Dual(self.data - other.data) if isinstance(other, Dual) else self + -other

    def __rsub__(self, other: Any) -> "Dual":
        return -self + other

    def __mul__(self, other: Any) -> "Dual":
        if not isinstance(other, Dual):
            return Dual(self.data * other)
        data = self.data * other.data[..., :1, :]
        data[..., 1:, :] += self.data[..., :1, :] * other.data[..., 1:, :]
        return Dual(data)

    def __truediv__(self, other: Any) -> "Dual":
        return self * (1 / other)

    def __rtruediv__(self, other: Any) -> "Dual":
        inverse = 1 / value(self)
        return chain(inverse, (-inverse * inverse, self)) * other

    __radd__ = __add__
    __rmul__ = __mul__


def variables(values: Array, directions: int) -> Dual:
    """Independent variables: row i of `values` moves along direction i."""
    data = np.zeros((len(values), 1 + directions, values.shape[-1]), values.dtype)
    data[:, 0] = values
    data[:, 1:] = np.eye(len(values), directions, dtype=int)[:, :, None]
    return Dual(data)


def along(values: Array, slopes: Array) -> Dual:
    """Values with their derivatives in one direction."""
    return Dual(np.array([values, slopes]))


def value(x: Any) -> Array:
    return x.data[..., 0, :] if isinstance(x, Dual) else x


def chain(result: Array, *partials: tuple[Array | Callable[[], Array], Any]) -> Any:
    """A function's `result`, with derivatives from (partial derivative, argument) pairs.

    A partial derivative that is costly may be given as a function; it runs only if its argument varies.
    """
    data = None
    for partial, x in partials:
        if isinstance(x, Dual):
            term = (partial() if callable(partial) else partial)[..., None, :] * x.data
            data = term if data is None else data + term
    if data is None:
        return result
    data[..., 0, :] = result
    return Dual(data)


def stack(items: Sequence[Dual]) -> Dual:
    return Dual(np.array([item.data for item in items]))


def where(condition: Array, a: Any, b: Any) -> Any:
    return Dual(np.where(condition, a.data, b.data)) if isinstance(a, Dual) else np.where(condition, a, b)


def exp(x: Any) -> Any:
    result = arithmetic.exp(value(x))
    return chain(result, (result, x))


def log(x: Any) -> Any:
    return chain(arithmetic.log(value(x)), (1 / value(x), x))


def asinh(x: Any) -> Any:
    return chain(arithmetic.asinh(value(x)), (1 / arithmetic.hypot(value(x), 1), x))


def sqrt(x: Any) -> Any:
    root = arithmetic.sqrt(value(x))
    return chain(root, (lambda: 1 / (2 * root), x))
