"""Chooses which formula to run where, and runs it.

A stage is a range of t with formulas that are accurate on it. A margin takes the first stage that holds it. If none
does, a double is evaluated as a precise number, and a precise number by interval arithmetic at rising precision.
"""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import product
from typing import Any, NamedTuple

import gmpy2
import numpy as np
import sympy
from gmpy2 import mpfr
from numpy.typing import NDArray
from sympy import Expr, oo

from backdoor_theory.arithmetic import floats, precise
from backdoor_theory.losses.expression.functions import FUNCTIONS, ON_ARRAYS, ON_PRECISE
from backdoor_theory.losses.expression.intervals import as_precise
from backdoor_theory.losses.expression.survey import GUARD_BITS, Survey
from backdoor_theory.losses.expression.tape import Tape

#: The cost of choosing a stage, in the units of `Tape.cost`.
OVERHEAD = 30


class Stage(NamedTuple):
    low: Expr
    high: Expr
    tape: Tape


def _cover(survey: Survey, accurate: Sequence[Mapping[Expr, NDArray[np.bool_]]]) -> tuple[list[Stage], bool]:
    """Stages for one piece, and whether they cover it. `accurate` tells where each formula for each result is good.

    Each stage is the run of accurate probes that serves the most new margins for the least work.
    """
    piece, probes = survey.piece, survey.probes
    runs = []
    for formulas in product(*accurate):
        good = np.all([where[formula] for where, formula in zip(accurate, formulas, strict=True)], axis=0)
        edges = np.flatnonzero(np.diff(np.r_[False, good[:-1] & good[1:], False]))
        runs += [(a, b, Tape(formulas)) for a, b in edges.reshape(-1, 2)]
    # The weight of each interval between probes, until a stage serves it. Margins beyond ±100 are rare.
    weights = np.diff(np.arcsinh(probes.clip(-100, 100))) + 0.01
    stages = []
    while runs := [(a, b, tape) for a, b, tape in runs if weights[a:b].any()]:
        a, b, tape = max(runs, key=lambda run: weights[run[0] : run[1]].sum() / (run[2].cost + OVERHEAD))
        weights[a:b] = 0
        low = piece.low if a == 0 else sympy.Float(probes[a])
        high = piece.high if b == len(weights) else sympy.Float(probes[b])
        stages.append(Stage(low, high, tape))
    return stages, bool(stages) and not weights.any()


class Evaluator:
    """L alone, or L′ with L″, as a function of margins of any kind and shape."""

    def __init__(self, surveys: Sequence[Sequence[Survey]]) -> None:
        """`surveys` has, for each piece, one survey for each result."""
        self._surveys = surveys
        covers = [_cover(own[0], [survey.double for survey in own]) for own in surveys]
        self._stages = [stage for stages, _ in covers for stage in stages]
        self._covered = all(covered for _, covered in covers)
        self._on_arrays = [(float(low), float(high), tape.bind(ON_ARRAYS, float)) for low, high, tape in self._stages]
        self._precise_stages = [s for own in surveys for s in _cover(own[0], [survey.precise for survey in own])[0]]
        self._at_precision = lru_cache(16)(self._bind)

    def __call__(self, margins: Any) -> Any:
        if isinstance(margins, mpfr):
            results = self._one(margins)
        else:
            margins = np.asarray(margins)
            results = [result.reshape(margins.shape)[()] for result in self._flat(margins.ravel())]
        return results[0] if len(results) == 1 else tuple(results)

    @np.errstate(all="ignore")
    def _flat(self, margins: NDArray[Any]) -> list[NDArray[Any]]:
        """Precise numbers and singles keep their kind. Any other margins give doubles."""
        if margins.dtype == object:
            rows = [self._one(x if isinstance(x, mpfr) else precise(x)[()]) for x in margins]
            return [np.fromiter((row[i] for row in rows), object) for i in range(len(self._surveys[0]))]
        results = self._many(floats(margins))
        return [result.astype(np.float32) for result in results] if margins.dtype == np.float32 else results

    def _many(self, margins: NDArray[np.float64], first: int = 0) -> list[NDArray[np.float64]]:
        """Run stage number `first` on all margins, and then replace the results of those that it does not hold."""
        if first == len(self._on_arrays):
            return list(np.array([self._slowly(x) for x in margins.tolist()]).reshape(-1, len(self._surveys[0])).T)
        low, high, run = self._on_arrays[first]
        outside = np.flatnonzero(~((margins >= low) & (margins < high)))
        if len(outside) == len(margins):
            return self._many(margins, first + 1)
        results = [np.full(margins.shape, result) for result in run(margins)]
        if len(outside):
            for result, patch in zip(results, self._many(margins[outside], first + 1), strict=True):
                result[outside] = patch
        return results

    def _slowly(self, margin: float) -> list[float]:
        with gmpy2.context(precision=53):
            return [float(result) for result in self._one(mpfr(margin))]

    def _bind(self, bits: int) -> list[tuple[mpfr, mpfr, Callable[[mpfr], list[mpfr]]]]:
        """The stages at one precision, followed by a slow one for each whole piece."""
        number = partial(as_precise, bits=bits)
        stages = [(number(a), number(b), tape.bind(ON_PRECISE, number)) for a, b, tape in self._precise_stages]
        for own in self._surveys:
            resolve = lambda x, own=own: [survey.resolve(x, bits) for survey in own]  # noqa: E731
            stages.append((number(own[0].piece.low), number(own[0].piece.high), resolve))
        return stages

    def _one(self, margin: mpfr) -> list[mpfr]:
        """The results at a precise number, computed with guard bits and rounded to the working precision."""
        bits = gmpy2.get_context().precision + GUARD_BITS
        for low, high, run in self._at_precision(bits):
            if low <= margin < high:
                with gmpy2.context(precision=bits):
                    results = run(margin)
                return [+result for result in results]
        return [gmpy2.nan()] * len(self._surveys[0])

    def kernel(self) -> Callable[[float], tuple[float, float]]:
        """A plain function of one double that numba can compile."""
        lines = ["def kernel(t):"]
        for low, high, tape in self._stages[: -1 if self._covered else None]:
            tests = [f"t >= {float(low)!r}"] * (low != -oo) + [f"t < {float(high)!r}"] * (high != oo)
            lines += [f"    if {' and '.join(tests)}:", *(f"        {line}" for line in tape.source())]
        last = self._stages[-1].tape.source() if self._covered else ["return slowly(t, 0), slowly(t, 1)"]
        lines += [f"    {line}" for line in last]
        # Compiled code can call back into Python through a C function pointer.
        signature = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double, ctypes.c_int)
        names: dict[str, Any] = {name: versions.double for name, versions in FUNCTIONS.items()}
        names |= {"__name__": __name__, "inf": np.inf}
        names["slowly"] = signature(lambda margin, index: self._slowly(margin)[index])
        exec("\n".join(lines), names)
        return names["kernel"]
