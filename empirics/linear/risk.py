"""Eq. 2 for a batch of attacks, without ever building a poisoned copy of the data."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import iadd
from typing import Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from backdoor_theory.losses.loss import Loss
from empirics.linear.algebra import dot, norm, product
from empirics.linear.design import Design
from empirics.linear.threads import each


class Poison:
    """The labels of some rows in each fit: the clean signs, but +1 where ``mask`` (fits × rows) poisons a row."""

    def __init__(self, sign: NDArray, mask: NDArray, shift: NDArray) -> None:
        self.sign, self.shift = sign, shift
        self.entries = np.flatnonzero(mask)
        self.counts = np.diff(np.searchsorted(self.entries, np.arange(len(mask) + 1) * len(sign)))
        self.fit = np.repeat(np.arange(len(mask)), self.counts)

    def margins(self, z: NDArray, w: NDArray) -> NDArray:
        """Label times score, for each fit and row."""
        t = product(w, z.T)
        t *= self.sign
        flat = t.reshape(-1)
        flat[self.entries] = np.repeat(dot(self.shift, w), self.counts) - flat[self.entries]
        return t

    def combine(self, z: NDArray, r: NDArray) -> NDArray:
        """The transpose of :meth:`margins`: the sums of label times row, weighted by ``r``."""
        signed = np.multiply(r, self.sign, dtype=z.dtype, order="C")
        signed.reshape(-1)[self.entries] = poisoned = r.take(self.entries)
        total = np.bincount(self.fit, poisoned, len(r))[:, None] * self.shift
        total += product(signed, z)
        return total

    def total(self, r: NDArray) -> NDArray:
        """The sum of ``r`` over the poisoned rows of each fit."""
        return np.bincount(self.fit, r.take(self.entries), len(r))


@dataclass(frozen=True)
class Risk:
    """The objectives of a batch of fits, and how nearly they must be minimised.

    The arrays after ``triggers`` have a row for each fit.
    """

    design: Design
    loss: Loss
    triggers: NDArray
    which: NDArray  # the number of the fit's trigger
    alpha: NDArray
    mask: NDArray  # the poisoned rows
    lam: NDArray
    path: NDArray  # a number that fits share if they differ only in α
    tol: float | None
    rtol: float

    def __len__(self) -> int:
        return len(self.lam)

    def __getitem__(self, fits: NDArray) -> Self:
        if np.array_equal(fits, np.arange(len(self))):
            return self
        return replace(self, **{name: getattr(self, name)[fits] for name in ("which", "alpha", "mask", "lam", "path")})

    @property
    def squared(self) -> bool:
        """Whether the loss is the squared one, under any name."""
        return self.loss.lines == Loss.of("squared").lines

    @cached_property
    def shift(self) -> NDArray:
        """What each attack adds to a row of z: αv."""
        shift = np.zeros((len(self), self.design.d))
        np.multiply(self.alpha[:, None], self.triggers[self.which], out=shift[:, : self.design.p])
        return shift

    def poison(self, rows: slice | NDArray) -> Poison:
        """The attacks as some of the rows see them."""
        return Poison(self.design.sign[rows], self.mask[:, rows], self.shift)

    @cached_property
    def blocks(self) -> list[tuple[slice, Poison]]:
        """All rows, a few at a time."""
        return [(rows, self.poison(rows)) for rows in self.design.blocks(len(self))]

    def penalty(self, w: NDArray) -> NDArray:
        """The gradient of the penalty."""
        gradient = self.lam[:, None] * w
        gradient[:, self.design.p :] = 0
        return gradient

    def gradient(self, w: NDArray, dtype: DTypeLike = float) -> NDArray:
        """The gradients, from one pass over the data in the given precision."""

        def part(block: tuple[slice, Poison]) -> NDArray:
            rows, poison = block
            z = self.design.single[rows] if dtype == np.float32 else self.design.rows(rows)
            return poison.combine(z, self.loss.derivatives(poison.margins(z, w))[0])

        total = reduce(iadd, each(part, self.blocks))
        total /= self.design.n
        total += self.penalty(w)
        return total

    @cached_property
    def moments(self) -> tuple[NDArray, NDArray]:
        """φ, the share of the rows that is poisoned, as a column; and u, the sum of those rows of z over n."""
        phi, u = np.zeros((len(self), 1)), np.zeros_like(self.shift)
        touched = np.flatnonzero(self.mask.any(axis=0))
        for block in self.design.blocks(len(self)):
            if (rows := touched[block]).size:
                mask = self.mask[:, rows].astype(float, order="C")
                phi += mask.sum(axis=1, keepdims=True)
                u += product(mask, self.design.rows(rows))
        return phi / self.design.n, u / self.design.n

    @property
    def mean(self) -> NDArray:
        """The mean of label times row, after poisoning."""
        phi, u = self.moments
        return self.design.mean + 2 * u + phi * self.shift

    def excess(self, w: NDArray, gradient: NDArray) -> NDArray:
        """The gradient's norm as a multiple of its tolerance, so that a fit is done at 1 or below.

        The objective is λ-strongly convex in θ, so the error in θ is at most the gradient's norm over λ. The gradient
        in the intercept counts like a feature's, since its column has their size.
        """
        if self.tol is not None:
            return self.design.gradient_norm(gradient) / self.tol
        return norm(gradient) / (self.rtol * self.lam * norm(w[:, : self.design.p]))
