"""Chooses the methods for a batch of fits. Whatever a fast method returns is checked, and passed on if it fails."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from backdoor_theory.losses.loss import Loss
from empirics.linear import span
from empirics.linear.algebra import Indices, Reals, norm, slices
from empirics.linear.design import MARGINS_IN_CACHE, Design
from empirics.linear.knots import KNOTS, interpolate, long_paths
from empirics.linear.lbfgs import AIM, descend
from empirics.linear.newton import batch_error, newton
from empirics.linear.preconditioner import Preconditioner
from empirics.linear.ridge import Ridge
from empirics.linear.risk import Estimates, Risk

BATCH = 64  # fits that share each pass over the data
LAM_SPREAD = 4  # Fits share a preconditioner if their λ lie within this factor.
ROUNDS = 4  # of refinement in float64, before Newton's method takes over
LEAST_GAIN = 10  # A fit gets another round if the last one cut its excess by this factor.
WIDE = 1.25  # the ratio of columns to rows above which the fits are solved in the span of the rows
ARRAYS_OF_MARGINS = 8  # that L-BFGS holds for each fit

# Interpolation pays from so many strengths on. Correlated features make it less exact.
LONG_PATH, LONG_CORRELATED_PATH = 2 * KNOTS, 4 * KNOTS

# These count the powers of ten by which λ lies below the mean square of a feature.
TINY_LAM, FIRST_STAGE, MOST_DECADES = 6, 3, 10
STAGE_RTOL, GROWTH = 2, 1.2  # Each stage is solved roughly, and another follows if θ grew by this factor.

LEAST_SAMPLE, ONE_ROW_IN, LARGEST_SAMPLE = 1000, 25, 1 / 3
ENTRIES_PER_LOSS = 1500  # The line search on one row takes as long as the products with so many entries of the data.
UNSAMPLED_EXCESS = 1e4  # A fit that is still this far off depends on rows that the sample lacks.


class Minimisers:
    """The best weights so far for each fit, and how good they are."""

    def __init__(self, w: Reals) -> None:
        self.w, self.done = w, np.zeros(len(w), bool)
        self.gradient_norm, self.error = np.full((2, len(w)), np.nan)

    def record(self, fits: Indices, risk: Risk, found: Estimates) -> None:
        """Overwrite some of the fits."""
        self.w[fits], self.error[fits] = found.w, found.error
        self.gradient_norm[fits], self.done[fits] = risk.design.gradient_norm(found.gradient), risk.excess(*found) <= 1


def batches(lam: Reals, spread: float) -> Iterator[Indices]:
    """Groups of at most `BATCH` fits whose λ lie within a factor `spread`, from the largest λ down."""
    order = np.argsort(-lam, kind="stable")
    while order.size:
        count = np.count_nonzero(lam[order] * spread >= lam[order[0]])
        yield from np.array_split(order[:count], -(-count // BATCH))
        order = order[count:]


class Solver:
    """Minimises risks on one design, or on that design with added rows, and keeps the matrices for the next batch.

    It serves one thread at a time.
    """

    def __init__(self, design: Design) -> None:
        self.design, self.preconditioner = design, Preconditioner(design)

    @cached_property
    def ridge(self) -> Ridge:
        return Ridge(self.design)

    def minimise(self, risk: Risk, start: Reals) -> Minimisers:
        """Solve every fit. `start` is a guess at the weights, and is overwritten."""
        best = Minimisers(start)
        if risk.design.p > WIDE * (risk.design.n + len(risk.directions)):
            _minimise_wide(risk, best)
            return best
        if risk.loss.lines == Loss.of("squared").lines and risk.edits.counts is None:
            ridge = self.ridge if risk.design is self.design else Ridge(risk.design)
            for fits in batches(risk.lam, 1):
                best.record(fits, risk, ridge.minimise(risk[fits]))
        else:
            for fits in batches(risk.lam, LAM_SPREAD):
                part = risk[fits]
                best.record(fits, risk, self._refine(part, self._approach(part, start[fits])))
        for fit in np.argwhere(~best.done):
            self.preconditioner.forget()
            best.record(fit, risk, newton(risk[fit], best.w[fit]))
        return best

    def _approach(self, risk: Risk, w: Reals) -> Reals:
        """Come as close as float32 allows. On a long path the knots go first, and the other fits start from them."""
        paths = list(long_paths(risk, LONG_CORRELATED_PATH if self.preconditioner.correlated else LONG_PATH))
        if not paths:
            return self._from_start(risk, w)
        later = np.sort(np.concatenate([others for _, others in paths]))
        first = np.setdiff1d(np.arange(len(w)), later)
        # Interpolation magnifies the errors at the knots.
        w[first] = self._from_start(replace(risk[first], tol=risk.tol and risk.tol / 2, rtol=risk.rtol / 2), w[first])
        for knots, others in paths:
            w[others] = interpolate(risk.alpha[knots], w[knots], risk.alpha[others])
        w[later] = self._in_float32(risk[later], w[later])
        return w

    def _from_start(self, risk: Risk, start: Reals) -> Reals:
        return self._in_float32(risk, start if start.any() else self._first_guess(risk))

    def _first_guess(self, risk: Risk) -> Reals:
        """Zero, unless λ is tiny. Then it is lowered tenfold at a time while θ grows, as it does on separable data."""
        w = np.zeros((len(risk), risk.design.d))
        decades = np.log10(np.median(self.design.mean_squares) / risk.lam.max())
        if not decades > TINY_LAM:
            return w
        for stage in range(int(min(decades, MOST_DECADES)) - FIRST_STAGE, 0, -1):
            before = norm(w)
            w = self._in_float32(replace(risk, lam=risk.lam * 10.0**stage, tol=None, rtol=STAGE_RTOL), w)
            if not (norm(w) > GROWTH * before).any():
                break
        return w

    def _in_float32(self, risk: Risk, w: Reals) -> Reals:
        """Improve `w` in place, with the loss in float32."""
        gradient = risk.gradient(w, np.float32) if w.any() else risk.loss.derivatives(np.zeros(1))[0] * risk.mean
        self._descend(risk, w, gradient, np.flatnonzero(risk.excess(w, gradient) > AIM), np.float32, _sample(risk))
        return w

    def _refine(self, risk: Risk, w: Reals) -> Estimates:
        """Check the fits in float64. Each further round starts from that gradient, and gains what float32 allows."""
        found, sample = risk.check(w), _sample(risk)
        excess = risk.excess(*found)
        improving = np.isfinite(excess)
        for _ in range(ROUNDS):
            fits = np.flatnonzero(improving & (excess > 1))
            if not fits.size:
                break
            self._descend(risk, w, found.gradient, fits, float, sample)
            _, found.gradient[fits], found.error[fits] = risk[fits].check(w[fits])
            self._sharpen_errors(risk, found)
            previous, excess = excess, risk.excess(*found)
            improving = excess < previous / LEAST_GAIN
            if sample is not None and (excess > UNSAMPLED_EXCESS).any():
                sample, improving = None, excess > 1
        return found

    def _sharpen_errors(self, risk: Risk, found: Estimates) -> None:
        """Where the bound on the error misses `rtol`, replace it by the length of a Newton step if that is less."""
        fits = np.flatnonzero(found.error > risk.rtol)
        if risk.tol is None and risk.loss.smooth and fits.size:
            self.preconditioner.forget()  # to make room for a matrix in float64
            found.error[fits] = np.fmin(found.error[fits], batch_error(risk[fits], found.w[fits], found.gradient[fits]))

    def _descend(
        self, risk: Risk, w: Reals, gradient: Reals, fits: Indices, dtype: DTypeLike, sample: Indices | None
    ) -> None:
        """Improve the weights of some fits, in place."""
        size = BATCH
        if sample is None:  # The margins of all rows are kept, and must fit in about one copy of the data.
            size = max(risk.design.d // ARRAYS_OF_MARGINS, MARGINS_IN_CACHE // risk.design.n, 1)
        for part in slices(len(fits), size):
            some = fits[part]
            self.preconditioner.prepare(len(some))
            w[some] = descend(risk[some], w[some], gradient[some], self.preconditioner, dtype, sample)


def _sample(risk: Risk) -> Indices | None:
    """Rows on which to search lines, if the loss on all rows would cost more than the matrix products."""
    n, d = risk.design.n, risk.design.d
    size = max(LEAST_SAMPLE, n // ONE_ROW_IN, n * d // ENTRIES_PER_LOSS)
    return np.sort(np.random.default_rng(0).choice(n, size, replace=False)) if size < LARGEST_SAMPLE * n else None


def _minimise_wide(risk: Risk, best: Minimisers) -> None:
    """Solve in a basis of the span of the rows: first a fast one, and then an accurate one where that fails."""
    design = risk.design
    for basis in span.by_cholesky, span.by_qr:
        if not (fits := np.flatnonzero(~best.done)).size:
            return
        vectors, lift = basis(design, risk.directions)
        small = Design(vectors[: design.n], design.target, design.intercept)
        # The gradient in θ also gets the centre times that in the intercept, which the small problem lacks.
        tol = risk.tol and 0.9 * risk.tol / (1 + float(norm(design.centre)))
        reduced = replace(risk[fits], design=small, directions=vectors[design.n :], tol=tol)
        solved = Solver(small).minimise(reduced, np.zeros((len(fits), small.d)))
        coef, offset = small.classifier(solved.w)
        w = np.column_stack([lift(coef), offset / design.constant]) if design.intercept else lift(coef)
        for part in slices(len(fits), max(design.n // 4, 10)):  # A fit's vectors take as much memory as rows do.
            some = risk[fits[part]]
            gradient = some.gradient(w[part])
            # Only in the accurate basis is the error of the small problem that of the whole one.
            error = np.fmin(some.error(w[part], gradient), solved.error[part] if basis is span.by_qr else np.inf)
            best.record(fits[part], risk, Estimates(w[part], gradient, error))
