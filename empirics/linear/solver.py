"""Chooses the methods for a batch of fits. Whatever a fast method returns is checked, and passed on if it fails."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from empirics.linear import span
from empirics.linear.algebra import norm
from empirics.linear.bound import accurate
from empirics.linear.design import Design
from empirics.linear.lbfgs import descend
from empirics.linear.newton import newton
from empirics.linear.preconditioner import Preconditioner
from empirics.linear.ridge import Ridge
from empirics.linear.risk import Risk

BATCH = 64
ROUNDS = 5


class Outcome(NamedTuple):
    """The weights of each fit, its gradient in float64, and whether it has converged."""

    w: NDArray
    gradient: NDArray
    done: NDArray

    def record(self, fits: NDArray, w: NDArray, gradient: NDArray, done: NDArray | bool) -> None:
        """Overwrite some of the fits."""
        self.w[fits], self.gradient[fits], self.done[fits] = w, gradient, done


def batches(lam: NDArray, spread: float, size: int) -> Iterator[NDArray]:
    """Groups of at most ``size`` fits whose λ lie within a factor ``spread``, from the largest λ down."""
    order = np.argsort(-lam, kind="stable")
    while order.size:
        count = np.count_nonzero(lam[order] * spread >= lam[order[0]])
        yield from np.array_split(order[:count], -(-count // size))
        order = order[count:]


class Solver:
    """Minimises risks on one design, and keeps the matrices that the next batch can use again."""

    def __init__(self, design: Design) -> None:
        self.design, self.preconditioner = design, Preconditioner(design)

    @cached_property
    def ridge(self) -> Ridge:
        """The normal equations."""
        return Ridge(self.design)

    @cached_property
    def sample(self) -> NDArray | None:
        """Rows on which to search lines, if the loss on all rows would cost more than the matrix products."""
        n, d = self.design.n, self.design.d
        size = max(1000, n * d // 1500)
        return np.sort(np.random.default_rng(0).choice(n, size, replace=False)) if 3 * size < n else None

    def minimise(self, risk: Risk, start: NDArray) -> Outcome:
        """Solve every fit. ``start`` is a guess at the weights, and is overwritten."""
        outcome = Outcome(start, np.full_like(start, np.nan), np.zeros(len(risk), bool))
        if self.design.p > 1.25 * (self.design.n + len(risk.triggers)):
            self._wide(risk, outcome)
            return outcome
        if risk.loss.name == "squared":
            for fits in batches(risk.lam, 1, BATCH):
                outcome.record(fits, *self.ridge.minimise(risk[fits]))
        else:
            for fits in batches(risk.lam, 4, BATCH):
                outcome.record(fits, *self._by_lbfgs(risk[fits], start[fits]))
        for fit in np.argwhere(~outcome.done):
            self.preconditioner.forget()
            w, done = newton(risk[fit], outcome.w[fit])
            outcome.record(fit, w, risk[fit].gradient(w), done)
        return outcome

    def _by_lbfgs(self, risk: Risk, w: NDArray) -> Outcome:
        """Each round gains what float32 allows, and the next starts from the gradient in float64."""
        gradient = risk.gradient(w, np.float32) if w.any() else risk.loss.derivatives(np.zeros(1))[0] * risk.mean
        outcome = Outcome(w, gradient, np.zeros(len(w), bool))
        excess, fits, sample = np.full(len(w), np.inf), np.arange(len(w)), self.sample
        for dtype in [np.float32] + [float] * (ROUNDS - 1):
            # Without a sample, the margins of all rows must fit in about one copy of the data.
            size = BATCH if sample is not None else max(self.design.d // 8, 2**16 // self.design.n, 1)
            for some in np.array_split(fits, -(-len(fits) // size)):
                part = risk[some]
                w[some] = descend(part, w[some], outcome.gradient[some], self.preconditioner, dtype, sample)
                outcome.gradient[some] = part.gradient(w[some])
            previous, excess = excess, risk.excess(w, outcome.gradient)
            outcome.done[excess <= 1] = True
            if dtype is float and risk.tol is None and risk.loss.smooth and not outcome.done.all():
                self.preconditioner.forget()  # to make room for a matrix in float64
                rest = np.flatnonzero(~outcome.done)
                outcome.done[rest] = accurate(risk[rest], w[rest], outcome.gradient[rest])
            hopeful = ~outcome.done & (excess < previous / 10)
            # A fit this far off after two rounds hangs on rows that the sample lacks.
            if sample is not None and dtype is float and (excess[~outcome.done] > 1e4).any():
                sample, hopeful = None, ~outcome.done
            if not (fits := np.flatnonzero(hopeful)).size:
                break
        return outcome

    def _wide(self, risk: Risk, outcome: Outcome) -> None:
        """Try ever more accurate bases of the span. Only the last may vouch for a fit that the gradient does not."""
        methods: list[span.Method] = [span.by_cholesky, span.by_qr]
        if (risk.tol or risk.rtol / 1000) >= 1e-6 and risk.loss.name != "squared":
            methods.insert(0, partial(span.by_cholesky, dtype=np.float32))
        for method in methods:
            if (fits := np.flatnonzero(~outcome.done)).size:
                part = risk[fits]
                w, gradient, done = self._in_span(part, method)
                vouched = done & (method is span.by_qr and risk.tol is None)
                outcome.record(fits, w, gradient, (part.excess(w, gradient) <= 1) | vouched)

    def _in_span(self, risk: Risk, method: span.Method) -> Outcome:
        """Solve a smaller problem. The gradients are those of the whole one; the verdicts, those of the small one."""
        design, n = self.design, self.design.n
        vectors, lift = method(design, risk.triggers)
        small = Design(vectors[:n], design.target, design.intercept)
        # The gradient in θ also gets the centre times that in the intercept, which the small problem cannot see.
        tol = risk.tol and 0.9 * risk.tol / (1 + float(norm(design.centre)))
        reduced = replace(risk, design=small, triggers=vectors[n:], tol=tol)
        w, _, done = Solver(small).minimise(reduced, np.zeros((len(risk), small.d)))
        coef, offset = small.classifier(w)
        w = np.column_stack([lift(coef), offset / design.constant])[:, : design.d]
        return Outcome(w, risk.gradient(w), done)
