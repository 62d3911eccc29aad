"""Eq. 2 for a batch of attacks, without ever building a poisoned copy of the data."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import iadd
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from backdoor_theory.errors import InputError
from backdoor_theory.losses.loss import Loss
from empirics.linear.algebra import EPS, Indices, Mask, Reals, dot, norm, product
from empirics.linear.design import Design
from empirics.linear.threads import each

#: Where one correction measures the error, the error is taken to be this many times its length.
SAFETY = 10


@dataclass(frozen=True)
class Edits:
    """The distinct ways in which the fits of a batch alter the rows. Each array has the shape (edits, rows)."""

    #: +1 or −1, and 0 for a row that is left out, so that its margin cannot overflow.
    labels: NDArray[np.int8]
    #: The rows that the attack moves.
    poisoned: Mask
    #: How much each row counts. None if all count alike.
    counts: Reals | None

    def __getitem__(self, which: Indices) -> "Edits":
        return Edits(self.labels[which], self.poisoned[which], None if self.counts is None else self.counts[which])

    def extended(self, labels: NDArray[np.int8], counts: Reals) -> "Edits":
        """These edits with further rows, which no attack moves."""
        own = np.ones(self.labels.shape) if self.counts is None else self.counts
        poisoned = np.pad(self.poisoned, [(0, 0), (0, labels.shape[1])])
        return Edits(np.hstack([self.labels, labels]), poisoned, np.hstack([own, counts]))

    def normalised(self) -> "Edits":
        """These edits as the solvers need them: the counts have a mean of 1, and an uncounted row has no label."""
        if self.counts is None or (self.counts == 1).all():
            return replace(self, counts=None)
        if not self.counts.any(axis=1).all():
            raise InputError("weights must leave at least one row in each fit")
        return Edits(self.labels * (self.counts > 0), self.poisoned, self.counts / self.counts.mean(1, keepdims=True))


class Estimates(NamedTuple):
    """What a method found for each fit: the weights, their gradient in float64, and their relative error."""

    w: Reals
    gradient: Reals
    error: Reals


@dataclass(frozen=True)
class Risk:
    """The objectives of a batch of fits, and how nearly they must be minimised."""

    design: Design
    loss: Loss
    directions: Reals  # the unit triggers, and last μ
    edits: Edits
    tol: float | None
    rtol: float
    # These have an entry for each fit.
    trigger: Indices
    edit: Indices
    alpha: Reals
    along_mu: Reals
    lam: Reals
    path: Indices  # a number that fits share if they differ only in α

    def __len__(self) -> int:
        return len(self.lam)

    def __getitem__(self, fits: Indices) -> Self:
        if np.array_equal(fits, np.arange(len(self))):
            return self
        used, edit = np.unique(self.edit[fits], return_inverse=True)
        kept = {name: getattr(self, name)[fits] for name in ("trigger", "alpha", "along_mu", "lam", "path")}
        return replace(self, edits=self.edits[used], edit=edit, **kept)

    @cached_property
    def shift(self) -> Reals:
        """What each attack adds to a poisoned row of z."""
        shift = np.zeros((len(self), self.design.d))
        np.multiply(self.alpha[:, None], self.directions[self.trigger], out=shift[:, : self.design.p])
        if self.along_mu.any():
            shift[:, : self.design.p] += self.along_mu[:, None] * self.directions[-1]
        return shift

    @cached_property
    def blocks(self) -> list["Block"]:
        """All rows, a few at a time."""
        return [Block(self, rows) for rows in self.design.blocks(len(self))]

    def penalty(self, w: Reals) -> Reals:
        """The gradient of the penalty."""
        gradient = self.lam[:, None] * w
        gradient[:, self.design.p :] = 0
        return gradient

    def gradient(self, w: Reals, dtype: DTypeLike = float) -> Reals:
        """The gradients, from one pass over the data in the given precision."""

        def part(block: Block) -> Reals:
            z = self.design.single[block.rows] if dtype == np.float32 else self.design.rows(block.rows)
            return block.combine(z, block.derivatives(block.margins(z, w))[0])

        total = reduce(iadd, each(part, self.blocks))
        total /= self.design.n
        total += self.penalty(w)
        return total

    def average(self, factors: Reals | Mask) -> Reals:
        """For each fit, the mean over rows of z times its edit's `factors`. It reads only rows with a factor."""
        total, touched = np.zeros((len(factors), self.design.d)), np.flatnonzero(factors.any(axis=0))
        for block in self.design.blocks(len(factors)):
            if (rows := touched[block]).size:
                total += product(factors[:, rows], self.design.rows(rows))
        return total[self.edit] / self.design.n

    @property
    def phi(self) -> Reals:
        """The poisoned share of each fit's rows, as a column."""
        counted = self.edits.poisoned if self.edits.counts is None else self.edits.poisoned * self.edits.counts
        return counted.mean(axis=1, keepdims=True)[self.edit]

    @property
    def mean(self) -> Reals:
        """The mean of label times row, after poisoning."""
        signed = self.edits.labels * (1 if self.edits.counts is None else self.edits.counts)
        return self.design.mean + self.average(signed - self.design.sign) + self.phi * self.shift

    def error(self, w: Reals, gradient: Reals) -> Reals:
        """A bound on the relative error in θ. The objective is λ-strongly convex, so it is ‖gradient‖ / λ‖θ‖.

        The gradient in the intercept counts like a feature's, since its column has their size.
        """
        length = norm(gradient)
        return np.where(length == 0, 0, length / (self.lam * norm(w[:, : self.design.p])))

    def rounding(self, w: Reals) -> Reals:
        """The typical error from rounding in each entry of the gradient, which is a sum over the rows."""

        def part(block: Block) -> Reals:
            z = self.design.rows(block.rows)
            slope = np.abs(block.derivatives(block.margins(z, w))[0])
            return product(slope, np.abs(z)) + block.poisoned_sum(slope) * np.abs(self.shift)

        return EPS * reduce(iadd, each(part, self.blocks)) / self.design.n

    def check(self, w: Reals) -> Estimates:
        """The gradient in float64, and the bound on the error. Rounding is counted where it could matter."""
        gradient = self.gradient(w)
        rough = EPS * np.abs(self.loss.derivatives(np.zeros(1))[0]) * np.sqrt(self.design.mean_squares)
        matters = (self.error(w, rough) > self.rtol / 10).any()
        return Estimates(w, gradient, self.error(w, np.abs(gradient) + (self.rounding(w) if matters else rough)))

    def excess(self, w: Reals, gradient: Reals, error: Reals | None = None) -> Reals:
        """How many times its tolerance each fit is off, so that it is done at 1 or below.

        `error` is an estimate to use in place of the bound.
        """
        if self.tol is not None:
            return self.design.gradient_norm(gradient) / self.tol
        return (self.error(w, gradient) if error is None else error) / self.rtol


class Block:
    """Some rows, as each fit of a batch sees them. Margins and slopes have the shape (fits, rows)."""

    def __init__(self, risk: Risk, rows: slice | Indices) -> None:
        self.rows, self.loss, self.shift, edits = rows, risk.loss, risk.shift, risk.edits
        edit = risk.edit if len(edits.labels) > 1 else [0]  # A single edit broadcasts over the fits.
        self.labels = edits.labels[:, rows].astype(np.float32)[edit]
        self.counts = None if edits.counts is None else edits.counts[:, rows][edit]
        # The poisoned entries of a flattened (fits, rows) array, and the fit to which each belongs.
        self.entries = np.flatnonzero(edits.poisoned[:, rows][risk.edit])
        self.fit = self.entries // self.labels.shape[1]

    def margins(self, z: Reals, w: Reals) -> Reals:
        """Label times score. `z` holds this block's rows of the design."""
        t = product(w, z.T)
        t.reshape(-1)[self.entries] += dot(self.shift, w)[self.fit]
        t *= self.labels
        return t

    def derivatives(self, t: Reals) -> tuple[Reals, Reals]:
        """The slope and the curvature of the loss at the margins `t`, times how much each row counts."""
        slope, curvature = self.loss.derivatives(t)
        if self.counts is None:
            return slope, curvature
        return np.multiply(slope, self.counts, dtype=t.dtype), np.multiply(curvature, self.counts, dtype=t.dtype)

    def combine(self, z: Reals, r: Reals) -> Reals:
        """The transpose of :meth:`margins`: the sums of label times row, weighted by `r`."""
        signed = np.multiply(r, self.labels, dtype=z.dtype, order="C")
        total = self.poisoned_sum(signed) * self.shift
        total += product(signed, z)
        return total

    def poisoned_sum(self, r: Reals) -> Reals:
        """The sum of `r` over the poisoned rows of each fit, as a column."""
        return np.bincount(self.fit, r.take(self.entries), len(r))[:, None].astype(float)
