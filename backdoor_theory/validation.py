"""Validation at the door. Every message names the argument and the value."""

from collections.abc import Callable
from typing import Any

import numpy as np

from backdoor_theory.arithmetic import Array, floats
from backdoor_theory.errors import InputError


def numbers(name: str, given: Any, ndim: int | None = None, infinite: bool = False) -> Array:
    """`given` as an array of doubles, with no NaN and, unless allowed, no infinity."""
    try:
        if given is None or np.asarray(given).dtype.kind in "cmM":
            raise TypeError
        array = floats(given)
    except (TypeError, ValueError, ZeroDivisionError):
        raise InputError(f"{name} must be made of real numbers; got {repr(given)[:60]}") from None
    if ndim is not None and array.ndim != ndim:
        kind = ["a single number", "a vector", "a matrix"][ndim]
        raise InputError(f"{name} must be {kind}; got shape {array.shape}")
    require(name, array, (lambda a: a == a) if infinite else np.isfinite, "a number" if infinite else "finite")
    return array


def require(name: str, array: Array, test: Callable[[Array], Array], must_be: str) -> None:
    passed = np.asarray(test(array))
    if not passed.all():
        index = np.unravel_index(np.argmin(passed), passed.shape)
        found = np.broadcast_to(array, passed.shape)[index]
        place = f" at index {', '.join(map(str, index))}" if array.size > 1 else ""
        raise InputError(f"{name} must be {must_be}; got {float(found):.15g}{place}")


def broadcast(name: str, given: Any, shape: tuple[int, ...], infinite: bool = False) -> tuple[int, ...]:
    """The shape that the numbers `given` and the other arguments, of `shape`, have together."""
    array = numbers(name, given, infinite=infinite)
    if not array.size:
        raise InputError(f"{name} must not be empty")
    try:
        return np.broadcast_shapes(array.shape, shape)
    except ValueError:
        raise InputError(f"{name} of shape {array.shape} does not broadcast against the others, of {shape}") from None


def unit(name: str, vectors: Array) -> Array:
    """The vectors along the last axis, at length 1."""
    largest = abs(vectors).max(axis=-1, keepdims=True, initial=0)
    if not largest.all():
        raise InputError(f"{name} must not be zero")
    scaled = vectors / largest  # so that the squares neither overflow nor vanish
    return scaled / np.linalg.norm(scaled, axis=-1, keepdims=True)


def whole(name: str, given: Any, low: int, high: float) -> int:
    """`given` as an integer from `low` to `high`."""
    number = float(numbers(name, given, ndim=0))
    if isinstance(given, bool) or number != int(number) or not low <= number <= high:
        limits = f"from {low} to {high}" if high < np.inf else f"of at least {low}"
        raise InputError(f"{name} must be a whole number {limits}; got {given!r}")
    return int(number)
