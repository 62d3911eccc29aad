"""Chooses which formula to run where, and runs it.

A stage is a range of t and the formulas that are accurate on it. Each kind of number has its own list of stages. An
element takes the first stage that holds it. If none does, it moves up: from float32 to float64, to precise numbers, and
at last to interval arithmetic at rising precision.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import gmpy2
import numpy as np
import sympy
from sympy import Expr, oo

from backdoor_theory.arithmetic import Array, floats, precise
from backdoor_theory.losses.expression.functions import FLOATS, PRECISE, Below, t
from backdoor_theory.losses.expression.intervals import Enclosure, tightest
from backdoor_theory.losses.expression.pieces import Piece
from backdoor_theory.losses.expression.probes import probes
from backdoor_theory.losses.expression.tape import Kernel, Tape

KINDS: list[Any] = [np.dtype(kind) for kind in (np.float32, np.float64, object)]
SINGLE, DOUBLE, OBJECT = KINDS
#: The precision at which formulas are examined, and the extra bits with which they run on precise numbers.
BITS, GUARD_BITS = 96, 40
#: A formula in floats may be off by this many roundings.
ROUNDINGS = 24


class Stage(NamedTuple):
    low: Expr
    high: Expr
    formulas: tuple[Expr, ...]


def _constants(kind: np.dtype) -> Callable[[Expr], Any]:
    return precise if kind == OBJECT else lambda constant: np.array(float(constant), kind)


class Survey:
    """Where each formula for one of L, L′ and L″ is accurate on a piece, for each kind of number."""

    @np.errstate(all="ignore")
    def __init__(self, piece: Piece, bounds: Enclosure) -> None:
        self.bounds, self.points = bounds, probes(piece.formula, piece.low, piece.high)
        points = self.points
        each = bounds.each(points, points, BITS)
        with gmpy2.context(precision=BITS):
            self.values = bounds.resolve(points, 60, tightest(each, BITS))
            step = np.where(points + abs(points) / 2**36 < float(piece.high), 1, -1) * abs(points) / 2**36
            size, drift = abs(self.values), abs(bounds.resolve(points + step, 50) - self.values) * 2**36
            # What no formula can avoid: the effect of rounding t, and of rounding the argument of an exponential.
            drift = np.where(drift < np.inf, np.minimum(drift, 2**40 * size), 0)
            scale = size + np.where(size > 0, drift + size * abs(PRECISE["log"](size)), 0) / 16
            # How many roundings of that scale each formula can lose. This is the same at every precision.
            lost = np.array([np.where(a == b, 0, (b - a) / scale * 2**BITS) for a, b in each], float)
            excuse = (scale / size).astype(float)
        # Near a zero that excuse is large, and a formula may use it only if no other does without.
        steady = (lost <= 8 * ROUNDINGS) & ~(lost > np.fmax(8 * ROUNDINGS / excuse, 8 * np.fmin.reduce(lost)))
        self.accurate = {OBJECT: lost <= 2.0 ** (GUARD_BITS - 8)}
        tape = Tape(bounds.formulas)
        for kind in SINGLE, DOUBLE:
            limits, exact = np.finfo(kind), self.values.astype(float)
            found = np.array(tape.bind(FLOATS, _constants(kind))(points.astype(kind)))
            close = abs(found - exact) <= ROUNDINGS * limits.eps * scale.astype(float) + limits.tiny
            close = np.where(abs(exact) > limits.max, found == exact.astype(kind), close & np.isfinite(found))
            in_range = (abs(exact) >= limits.tiny) & (abs(exact) <= limits.max)
            self.accurate[kind] = close & np.where(in_range, steady, self.accurate[OBJECT])


def _choose(piece: Piece, surveys: Sequence[Survey], kind: np.dtype, costs: dict[Any, int]) -> list[Stage]:
    """Cover a piece greedily, each time with the run of accurate cells that serves most margins for least work."""
    used = np.flatnonzero(abs(surveys[0].points) <= (np.finfo(SINGLE).max.item() if kind == SINGLE else np.inf))
    points = surveys[0].points[used]
    weights = np.diff(np.arcsinh(points.clip(-100, 100))) + 0.01
    runs = []
    for choice, cost in costs.items():
        good = np.all([survey.accurate[kind][i, used] for survey, i in zip(surveys, choice, strict=True)], axis=0)
        edges = np.flatnonzero(np.diff(np.r_[False, good[:-1] & good[1:], False]))
        runs += [(a, b, choice, cost) for a, b in edges.reshape(-1, 2)]
    stages = []
    while runs := [run for run in runs if weights[run[0] : run[1]].any()]:
        a, b, choice, _ = max(runs, key=lambda run: weights[run[0] : run[1]].sum() / (run[3] + 30))
        weights[a:b] = 0
        low = piece.low if a == 0 else sympy.Float(points[a])
        high = piece.high if b == len(weights) else sympy.Float(points[b])
        stages.append(Stage(low, high, _formulas(surveys, choice)))
    return stages


def _formulas(surveys: Sequence[Survey], choice: Sequence[int]) -> tuple[Expr, ...]:
    return tuple(survey.bounds.formulas[i] for survey, i in zip(surveys, choice, strict=True))


def _joined(pieces: Sequence[Piece], stages: Sequence[list[Stage]]) -> list[Stage]:
    """One stage across all the kinks, if each piece has one polynomial. A sum with weights 0 and 1 beats indexing."""
    reach = sympy.Float(1e9)
    terms, degree = [], 0
    for piece, own in zip(pieces, stages, strict=True):
        if not own or own[0].low > max(piece.low, -reach) or own[0].high < min(piece.high, reach):
            return []
        if not all(f.is_polynomial(t) and (degree := max(degree, sympy.degree(f, t))) < 4 for f in own[0].formulas):
            return []
        weight = (1 if piece.high == oo else Below(t, piece.high)) - (0 if piece.low == -oo else Below(t, piece.low))
        terms.append([weight * sympy.factor(formula) for formula in own[0].formulas])
    reach = oo if degree < 2 else reach
    return [Stage(-reach, reach, tuple(sympy.Add(*column) for column in zip(*terms, strict=True)))]


def _either(low: Any, high: Any, inside: Kernel, outside: Kernel) -> Kernel:
    """`inside` for low ≤ t < high, and `outside` elsewhere."""
    if low == -np.inf and high == np.inf:
        return inside
    no_low, no_high = bool(low == -np.inf), bool(high == np.inf)

    def kernel(margins: Array) -> list[Array]:
        beyond = margins >= high if no_low else margins < low if no_high else (margins < low) | (margins >= high)
        count = np.count_nonzero(beyond)
        if count and count == margins.size:
            return outside(margins)
        results = inside(margins)
        if count:
            where = np.flatnonzero(beyond)
            for result, patch in zip(results, outside(margins.take(where)), strict=True):
                result.put(where, patch)
        return results

    return kernel


class Evaluator:
    """L alone, or L′ with L″, as a function of margins of any kind and shape. It can be pickled."""

    def __init__(self, pieces: Sequence[Piece], surveys: Sequence[Sequence[Survey]]) -> None:
        self.bounds = [(piece, [survey.bounds for survey in own]) for piece, own in zip(pieces, surveys, strict=True)]
        costs = [
            {c: Tape(_formulas(own, c)).cost for c in product(*(range(len(s.bounds.formulas)) for s in own))}
            for own in surveys
        ]
        self.stages: dict[np.dtype, list[Stage]] = {}
        for kind in KINDS:
            stages = [_choose(p, own, kind, cost) for p, own, cost in zip(pieces, surveys, costs, strict=True)]
            joined = _joined(pieces, stages) if len(pieces) > 1 else []
            self.stages[kind] = joined + [stage for own in stages for stage in own]
        self._kernels: dict[Any, Kernel] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_kernels": {}}

    @np.errstate(all="ignore")
    def __call__(self, margins: Array) -> Any:
        margins = np.asarray(margins)
        results = self._run(margins) if margins.ndim else [result[0] for result in self._run(margins[None])]
        return results[0] if len(results) == 1 else tuple(results)

    def _run(self, margins: Array) -> list[Array]:
        kind = margins.dtype
        if kind not in self._kernels:
            if kind not in (SINGLE, DOUBLE):
                return self._precise(margins) if kind == OBJECT else self._run(floats(margins))
            self._kernels[kind] = self._chain(kind, self._wider)
        return self._kernels[kind](margins)

    def _chain(self, kind: np.dtype, last: Kernel) -> Kernel:
        arithmetic, number = PRECISE if kind == OBJECT else FLOATS, _constants(kind)
        for low, high, formulas in reversed(self.stages[kind]):
            last = _either(number(low), number(high), Tape(formulas).bind(arithmetic, number), last)
        return last

    def _wider(self, margins: Array) -> list[Array]:
        if margins.dtype == SINGLE:
            return [result.astype(SINGLE) for result in self._run(margins.astype(DOUBLE))]
        with gmpy2.context(precision=53):
            return [result.astype(DOUBLE) for result in self._precise(np.frompyfunc(gmpy2.mpfr, 1, 1)(margins))]

    def _precise(self, margins: Array) -> list[Array]:
        bits = gmpy2.get_context().precision
        with gmpy2.context(gmpy2.get_context(), precision=bits + GUARD_BITS):
            if bits not in self._kernels:
                last: Kernel = partial(self._resolve, self.bounds[-1][1], bits)
                for piece, bounds in self.bounds[-2::-1]:
                    last = _either(-np.inf, precise(piece.high), partial(self._resolve, bounds, bits), last)
                self._kernels[bits] = self._chain(OBJECT, last)
            if margins.size and not isinstance(margins.flat[0], gmpy2.mpfr):
                margins = precise(margins)
            results = self._kernels[bits](margins)
        return [+result for result in results]

    @staticmethod
    def _resolve(bounds: Sequence[Enclosure], bits: int, margins: Array) -> list[Array]:
        return [each.resolve(margins.ravel(), bits + 2).reshape(margins.shape) for each in bounds]
