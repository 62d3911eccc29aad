"""Cuts an expression at its kinks, into formulas without Abs, Max, Min, sign, Heaviside or Piecewise."""

from fractions import Fraction
from itertools import combinations, pairwise
from typing import Any, NamedTuple, NoReturn

import gmpy2
import numpy as np
import sympy
from sympy import Expr, oo
from sympy.core.relational import Relational

from backdoor_theory.arithmetic import precise
from backdoor_theory.errors import InputError
from backdoor_theory.losses.expression.algebra import is_small
from backdoor_theory.losses.expression.forms import same
from backdoor_theory.losses.expression.functions import PRECISE, t
from backdoor_theory.losses.expression.intervals import Enclosure
from backdoor_theory.losses.expression.probes import probes
from backdoor_theory.losses.expression.tape import Tape

SWITCHES = (sympy.Abs, sympy.Max, sympy.Min, sympy.sign, sympy.Heaviside, sympy.Piecewise)
MOST_PIECES = 32


def not_finite(at: float | Expr) -> NoReturn:
    raise InputError(f"a loss must be real and finite for every margin, and this one is not at t = {float(at):.12g}")


class Piece(NamedTuple):
    """The formula of a loss for `low` ≤ t < `high`."""

    low: Expr
    high: Expr
    formula: Expr

    @property
    def inside(self) -> Expr:
        """A rational point of the piece, and an unremarkable one."""
        low = self.low if self.low != -oo else sympy.Min(self.high, 0) - 1
        high = self.high if self.high != oo else low + 2
        return sympy.Rational(((4001 * low + 6006 * high) / 10007).evalf(30))


class Crossing(sympy.AtomicExpr):
    """The exact number at which a formula changes sign between two doubles. It evaluates to any precision."""

    is_number = is_real = is_commutative = True
    __slots__ = ("formula", "high", "low")

    def __new__(cls, formula: Expr, low: float, high: float) -> "Crossing":
        self = super().__new__(cls)
        self.formula, self.low, self.high = formula, low, high
        return self

    def _hashable_content(self) -> tuple[Any, ...]:
        return self.formula, self.low, self.high

    __getnewargs__ = _hashable_content

    def _sympystr(self, printer: Any) -> str:
        return f"{self.evalf(15)}…"

    def _eval_evalf(self, bits: int) -> sympy.Float:
        return _bisect(self.formula, self.low, self.high, bits)


@sympy.cacheit
@np.errstate(all="ignore")
def _bisect(formula: Expr, low: Any, high: Any, bits: int) -> sympy.Float:
    with gmpy2.context(precision=2 * bits + 64):
        kernel = Tape([formula]).bind(PRECISE, precise)
        low, high = precise([low]), precise([high])
        rising = kernel(high)[0] > 0
        for _ in range(bits + 20):
            middle = (low + high) / 2
            low, high = (low, middle) if (kernel(middle)[0] > 0) == rising else (middle, high)
        return sympy.Float(sympy.Rational(*map(int, high[0].as_integer_ratio())), precision=bits)


def _zeros(formula: Expr, low: Expr, high: Expr) -> list[Expr]:
    """Where a formula may change sign: all the roots of a modest polynomial, or else those that probes bracket."""
    if formula.is_polynomial(t) and is_small(formula):
        polynomial = sympy.Poly(formula, t)
        if polynomial.degree() < 2:
            return [-polynomial.nth(0) / polynomial.nth(1)] if polynomial.degree() == 1 else []
        if polynomial.domain in (sympy.ZZ, sympy.QQ) and polynomial.degree() <= 24:
            return polynomial.real_roots()
    points = probes(formula, low, high)
    below, above = Enclosure([formula]).over(points, points)
    with np.errstate(invalid="ignore"):
        signs = [(point, a > 0) for point, a, b in zip(points.tolist(), below, above, strict=True) if a > 0 or b < 0]
    brackets = [(a, b) for (a, before), (b, after) in pairwise(signs) if before != after]
    zeros = []
    for a, b in brackets[:MOST_PIECES]:
        crossing = Crossing(formula, a, b)
        simple = sympy.Rational(Fraction(float(crossing)).limit_denominator(1000))
        zeros.append(simple if a < simple < b and formula.subs(t, simple) == 0 else crossing)
    return zeros


def _tests(switch: Expr) -> list[Expr]:
    """The formulas whose signs decide a switch."""
    if isinstance(switch, sympy.Piecewise):
        return [r.lhs - r.rhs for _, condition in switch.args for r in sympy.ordered(condition.atoms(Relational))]
    if isinstance(switch, sympy.Max | sympy.Min):
        return [a - b for a, b in combinations(switch.args, 2)]
    return [switch.args[0]]


def _branch(switch: Expr, point: Expr) -> Expr:
    def value(e: Expr) -> Expr:
        number = e.evalf(40, subs={t: point})
        if not number.is_real:
            not_finite(point)
        return number

    if isinstance(switch, sympy.Piecewise):
        for formula, condition in switch.args:
            if condition.xreplace({r: r.func(value(r.lhs - r.rhs), 0) for r in condition.atoms(Relational)}):
                return formula
        return sympy.nan
    if isinstance(switch, sympy.Max | sympy.Min):
        return (max if isinstance(switch, sympy.Max) else min)(switch.args, key=value)
    x = switch.args[0]
    return x * sympy.sign(value(x)) if isinstance(switch, sympy.Abs) else switch.func(value(x))


def cut(expression: Expr) -> list[Piece]:
    """The pieces of an expression, from left to right. Neighbours differ."""
    done: list[Piece] = []
    waiting = [Piece(-oo, oo, expression)]
    while waiting:
        low, high, formula = piece = waiting.pop()
        switches = (e for e in sympy.preorder_traversal(formula) if isinstance(e, SWITCHES))
        switch = next((e for e in switches if not any(test.has(*SWITCHES) for test in _tests(e))), None)
        if switch is not None:
            zeros = {float(zero): zero for test in _tests(switch) for zero in _zeros(test, low, high)}
            ends = [low, *(zeros[at] for at in sorted(zeros) if float(low) < at < float(high)), high]
            parts = [Piece(a, b, formula) for a, b in pairwise(ends)]
            waiting += [p._replace(formula=formula.xreplace({switch: _branch(switch, p.inside)})) for p in parts[::-1]]
        elif any(part.is_number and not part.is_real for part in sympy.preorder_traversal(formula)):
            not_finite(piece.inside)
        elif done and same(done[-1].formula, formula):
            done[-1] = done[-1]._replace(high=high)
        else:
            done.append(piece)
        if len(done) + len(waiting) > MOST_PIECES:
            raise InputError(f"a loss may have at most {MOST_PIECES} pieces")
    return done
