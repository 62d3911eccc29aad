"""Broadcasts the arguments of many fits against each other, and turns them into risks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backdoor_theory.errors import InputError
from empirics.linear.algebra import Indices, Reals, slices
from empirics.linear.risk import Risk

Shape = tuple[int, ...]
#: Sets of added rows share one design for as long as they make it longer by at most this share, or by this many rows.
ADDED_SHARE, ADDED_ROWS = 0.25, 256


def numbered(shape: Shape) -> Indices:
    """An array of that shape whose entries count from 0."""
    return np.arange(np.prod(shape, dtype=int)).reshape(shape)


def flat(array: NDArray[Any], shape: Shape, *last: int) -> NDArray[Any]:
    """`array` broadcast to the leading axes `shape`, which then become one axis."""
    return np.broadcast_to(array, (*shape, *last)).reshape(np.prod(shape, dtype=int), *last)


def batch_shape(**shapes: Shape) -> Shape:
    """The shape to which the named shapes broadcast."""
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items() if shape)
        raise InputError(f"the leading axes of these arguments do not broadcast: {listed}") from None


@dataclass(frozen=True)
class Added:
    """Rows that are added to the training set."""

    rows: Reals  # of shape (..., m, p)
    labels: NDArray[np.int8]  # of shape (..., m)
    copies: Reals  # of shape (..., m)

    def risks(self, risk: Risk, shape: Shape) -> Iterator[tuple[Indices, Risk]]:
        """Groups of fits, each with a risk whose design ends with all the rows that any of them adds.

        A fit counts the rows of the other fits zero times. The edits of `risk` must not be normalised yet.
        """
        *leading, m, p = self.rows.shape
        sets, set_of_fit = self.rows.reshape(-1, m, p), flat(numbered(tuple(leading)), shape)
        labels, copies = flat(self.labels, shape, m), flat(self.copies, shape, m)
        room = max(int(ADDED_SHARE * risk.design.n), ADDED_ROWS)
        for group in slices(len(sets), max(room // m, 1)):
            fits = np.flatnonzero((group.start <= set_of_fit) & (set_of_fit < group.stop))
            part, size = risk[fits], group.stop - group.start
            own_rows = np.repeat(set_of_fit[fits, None] == np.arange(group.start, group.stop), m, axis=1)
            signs, counts = np.tile(labels[fits], size), np.tile(copies[fits], size) * own_rows
            # Fits that agree in their edit and in their added rows share the new edit.
            keys = np.column_stack([part.edit, signs, counts])
            _, first, edit = np.unique(keys, return_index=True, return_inverse=True, axis=0)
            edits = part.edits[part.edit[first]].extended(signs[first], counts[first]).normalised()
            design = risk.design.extended(sets[group].reshape(-1, p))
            yield fits, replace(part, design=design, edits=edits, edit=edit.ravel())
