"""Chooses the methods for a batch of fits. Whatever a fast method returns is checked, and passed on if it fails."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import DTypeLike, NDArray

from empirics.linear import span
from empirics.linear.algebra import norm, runs
from empirics.linear.bound import accurate
from empirics.linear.design import Design
from empirics.linear.knots import KNOTS, interpolate, long_paths
from empirics.linear.lbfgs import MARGIN, descend
from empirics.linear.newton import newton
from empirics.linear.preconditioner import Preconditioner
from empirics.linear.ridge import Ridge
from empirics.linear.risk import Risk

BATCH = 64
ROUNDS = 4


class Outcome:
    """The weights of each fit, the norm of its gradient in float64, and whether it has converged."""

    def __init__(self, design: Design, w: NDArray) -> None:
        self.design, self.w, self.gradient_norm, self.done = design, w, np.full(len(w), np.nan), np.zeros(len(w), bool)

    def record(self, fits: NDArray, w: NDArray, gradient: NDArray, done: NDArray | bool) -> None:
        """Overwrite some of the fits."""
        self.w[fits], self.gradient_norm[fits], self.done[fits] = w, self.design.gradient_norm(gradient), done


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
        size = max(1000, n // 25, n * d // 1500)
        return np.sort(np.random.default_rng(0).choice(n, size, replace=False)) if 3 * size < n else None

    def minimise(self, risk: Risk, start: NDArray) -> Outcome:
        """Solve every fit. ``start`` is a guess at the weights, and is overwritten."""
        outcome = Outcome(self.design, start)
        if self.design.p > 1.25 * (self.design.n + len(risk.triggers)):
            self._wide(risk, outcome)
            return outcome
        if risk.squared:
            for fits in batches(risk.lam, 1, BATCH):
                outcome.record(fits, *self.ridge.minimise(risk[fits]))
        else:
            for fits in batches(risk.lam, 4, BATCH):
                part = risk[fits]
                outcome.record(fits, *self._refine(part, self._sketch(part, start[fits])))
        for fit in np.argwhere(~outcome.done):
            self.preconditioner.forget()
            w, done = newton(risk[fit], outcome.w[fit])
            outcome.record(fit, w, risk[fit].gradient(w), done)
        return outcome

    def _sketch(self, risk: Risk, w: NDArray) -> NDArray:
        """Come as close as float32 allows. On a long path the knots go first, and the other fits start from them."""
        # Correlated features bend a path more, so that it takes more strengths to repay a second descent.
        paths = list(long_paths(risk, KNOTS * (4 if self.preconditioner.correlated else 2)))
        later = np.zeros(len(w), bool)
        for _, others in paths:
            later[others] = True
        first = risk[np.flatnonzero(~later)]
        if paths:  # Interpolation magnifies the errors at the knots.
            first = replace(first, tol=risk.tol and risk.tol / 2, rtol=risk.rtol / 2)
        w[~later] = self._in_float32(first, w[~later] if w.any() else self._warm_up(first))
        for knots, others in paths:
            w[others] = interpolate(risk.alpha[knots], w[knots], risk.alpha[others])
        if paths:
            w[later] = self._in_float32(risk[np.flatnonzero(later)], w[later])
        return w

    def _warm_up(self, risk: Risk) -> NDArray:
        """A first guess. A tiny λ is approached in stages for as long as the weights grow, as on separable data."""
        w, ratio = np.zeros((len(risk), self.design.d)), np.median(self.preconditioner.diagonal) / risk.lam.max()
        for stage in range(int(np.log10(min(ratio, 1e10))) - 3, 0, -1) if ratio > 1e6 else []:
            before = norm(w)
            w = self._in_float32(replace(risk, lam=risk.lam * 10.0**stage, tol=None, rtol=2), w)
            if not (norm(w) > 1.2 * before).any():
                break
        return w

    def _in_float32(self, risk: Risk, w: NDArray) -> NDArray:
        """Improve ``w`` in place, with the loss in float32."""
        gradient = risk.gradient(w, np.float32) if w.any() else risk.loss.derivatives(np.zeros(1))[0] * risk.mean
        self._descend(risk, w, gradient, np.flatnonzero(risk.excess(w, gradient) > MARGIN), np.float32, self.sample)
        return w

    def _refine(self, risk: Risk, w: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Check the fits in float64. Each further round starts from that gradient, and gains what float32 allows."""
        gradient, sample = risk.gradient(w), self.sample
        excess = risk.excess(w, gradient)
        done, hopeful = excess <= 1, np.isfinite(excess)
        for _ in range(ROUNDS):
            if not (fits := np.flatnonzero(hopeful & ~done)).size:
                break
            self._descend(risk, w, gradient, fits, float, sample)
            gradient[fits] = risk[fits].gradient(w[fits])
            previous, excess = excess, risk.excess(w, gradient)
            done |= excess <= 1
            if risk.tol is None and risk.loss.smooth and (rest := np.flatnonzero(~done)).size:
                self.preconditioner.forget()  # to make room for a matrix in float64
                done[rest] = accurate(risk[rest], w[rest], gradient[rest])
            hopeful = excess < previous / 10
            # A fit that is still this far off hangs on rows that the sample lacks.
            if sample is not None and (excess[~done] > 1e4).any():
                sample, hopeful = None, ~done
        return w, gradient, done

    def _descend(
        self, risk: Risk, w: NDArray, gradient: NDArray, fits: NDArray, dtype: DTypeLike, sample: NDArray | None
    ) -> None:
        """Improve the weights of some fits, in place."""
        # Without a sample, the margins of all rows must fit in about one copy of the data.
        size = BATCH if sample is not None else max(self.design.d // 8, 2**16 // self.design.n, 1)
        for run in runs(len(fits), size):
            some = fits[run]
            w[some] = descend(risk[some], w[some], gradient[some], self.preconditioner, dtype, sample)

    def _wide(self, risk: Risk, outcome: Outcome) -> None:
        """Try ever more accurate bases of the span. Only the last may vouch for a fit that the gradient does not."""
        methods: list[span.Method] = [span.by_cholesky, span.by_qr]
        if (risk.tol or risk.rtol / 1000) >= 1e-6 and not risk.squared:
            methods.insert(0, partial(span.by_cholesky, dtype=np.float32))
        for method in methods:
            if (fits := np.flatnonzero(~outcome.done)).size:
                w, done = self._in_span(risk[fits], method)
                vouched = done & (method is span.by_qr and risk.tol is None)
                for run in runs(len(fits), max(self.design.n // 4, 10)):  # A fit's vectors weigh as much as rows.
                    part = risk[fits[run]]
                    gradient = part.gradient(w[run])
                    outcome.record(fits[run], w[run], gradient, (part.excess(w[run], gradient) <= 1) | vouched[run])

    def _in_span(self, risk: Risk, method: span.Method) -> tuple[NDArray, NDArray]:
        """Solve a smaller problem. Return the weights of the whole one, and the verdicts of the small one."""
        design, n = self.design, self.design.n
        vectors, lift = method(design, risk.triggers)
        small = Design(vectors[:n], design.target, design.intercept)
        # The gradient in θ also gets the centre times that in the intercept, which the small problem cannot see.
        tol = risk.tol and 0.9 * risk.tol / (1 + float(norm(design.centre)))
        reduced = replace(risk, design=small, triggers=vectors[n:], tol=tol)
        outcome = Solver(small).minimise(reduced, np.zeros((len(risk), small.d)))
        coef, offset = small.classifier(outcome.w)
        w = lift(coef).astype(float, copy=False)
        return np.column_stack([w, offset / design.constant]) if design.intercept else w, outcome.done
