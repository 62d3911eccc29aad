"""Cuts an expression into pieces on which it is analytic.

A cut is made wherever a switch such as Max changes its branch, and wherever a divisor, or the argument of a root or
of a logarithm, is zero. Between two cuts it is proved that none of this happens.
"""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple, NoReturn

import sympy
from sympy import Expr, oo
from sympy.core.relational import Relational

from backdoor_theory.errors import InputError
from backdoor_theory.losses.expression.algebra import is_small
from backdoor_theory.losses.expression.forms import same
from backdoor_theory.losses.expression.functions import t
from backdoor_theory.losses.expression.intervals import as_rational
from backdoor_theory.losses.expression.series import Series
from backdoor_theory.losses.expression.signs import (
    Crossing,
    Undecided,
    bounds_on,
    find_exception,
    inner_ends,
    zero_between,
)

CONTINUOUS = (sympy.Abs, sympy.Max, sympy.Min)
SWITCHES = (*CONTINUOUS, sympy.sign, sympy.Heaviside, sympy.Piecewise)
MOST_PIECES = 32
#: The highest degree of a polynomial whose roots are found exactly.
DEGREE = 24
#: Two numbers that agree to this many digits count as equal.
DIGITS = 270


def not_finite(at: float | Expr) -> NoReturn:
    raise InputError(f"a loss must be real and finite for every margin, and this one is not at t = {float(at):.12g}")


class Piece(NamedTuple):
    """The formula of a loss for `low` ≤ t < `high`."""

    low: Expr
    high: Expr
    formula: Expr
    #: The cuts inside the piece that have the same formula on both sides. The formula may be 0/0 there.
    seams: tuple[Expr, ...] = ()

    @property
    def inside(self) -> sympy.Rational:
        """A rational point of the piece that is unlikely to be special."""
        low, high = inner_ends(self.low, self.high)
        low = low if self.low.is_finite else min(high, 0) - 1
        high = high if self.high.is_finite else max(low, 0) + 2
        return as_rational((4001 * low + 6006 * high) / 10007)


def settle(number: Expr) -> Expr:
    """A number's value; 0 if it shrinks as the precision rises, and NaN if it grows or is undefined."""
    rough, fine = (
        number.xreplace({zero: zero.evalf(digits) for zero in number.atoms(Crossing)}).evalf(digits, maxn=digits)
        for digits in (DIGITS, 2 * DIGITS)
    )
    if not (rough.is_finite and fine.is_finite):
        return sympy.nan
    if abs(rough - fine) < abs(fine) / 10**10:
        return sympy.re(fine) if abs(sympy.im(fine)) < abs(fine) / 10**10 else sympy.nan
    return sympy.S.Zero if rough == 0 or abs(fine) <= abs(rough) else sympy.nan


def _sign(formula: Expr, point: Expr) -> int:
    value = settle(formula.subs(t, point))
    if not value.is_real:
        not_finite(point)
    return int(sympy.sign(value))


def _tests(switch: Expr) -> list[Expr]:
    """The arguments of Max or Min. For any other switch, the formulas whose signs decide it."""
    if isinstance(switch, sympy.Piecewise):
        return [r.lhs - r.rhs for _, condition in switch.args for r in sympy.ordered(condition.atoms(Relational))]
    return list(switch.args if isinstance(switch, sympy.Max | sympy.Min) else switch.args[:1])


def _next_switch(formula: Expr) -> Expr | None:
    """The outermost switch that no other switch helps to decide."""
    switches = (e for e in sympy.preorder_traversal(formula) if isinstance(e, SWITCHES))
    return next((e for e in switches if not any(test.has(*SWITCHES) for test in _tests(e))), None)


def _branch(switch: Expr, point: Expr) -> Expr:
    """What a switch equals at a point."""
    if isinstance(switch, sympy.Piecewise):
        for formula, condition in switch.args:
            if condition.xreplace({r: r.func(_sign(r.lhs - r.rhs, point), 0) for r in condition.atoms(Relational)}):
                return formula
        return sympy.nan
    if isinstance(switch, sympy.Max | sympy.Min):
        better = 1 if isinstance(switch, sympy.Max) else -1
        return reduce(lambda best, other: other if _sign(other - best, point) == better else best, switch.args)
    x, *more = switch.args
    if isinstance(switch, sympy.Abs):
        return -x if _sign(x, point) < 0 else x
    return switch.func(_sign(x, point), *more)


def value_at(expression: Expr, point: Expr) -> Expr:
    """The value that an expression has at the very point, whatever its limits there."""
    while (switch := _next_switch(expression)) is not None:
        expression = expression.xreplace({switch: _branch(switch, point)})
    return expression.subs(t, point)


def _singular(formula: Expr) -> Iterator[Expr]:
    """Each divisor, and each argument of a root or of a logarithm, innermost first."""
    for e in sympy.postorder_traversal(formula):
        if isinstance(e, sympy.log) or (e.is_Pow and not (e.exp.is_Integer and e.exp > 0)):
            yield e.args[0]


def _first_cut(test: Expr, piece: Piece, strict: bool) -> Expr | None:
    """A point of the piece at which `test` is zero. None proves that it keeps its sign, and is not zero if `strict`."""
    if not test.has(t):
        return None
    if test.is_polynomial(t) and is_small(test):
        polynomial = sympy.Poly(test, t)
        if polynomial.degree() < 2 or (polynomial.domain in (sympy.ZZ, sympy.QQ) and polynomial.degree() <= DEGREE):
            linear = polynomial.degree() == 1
            roots = [-polynomial.nth(0) / polynomial.nth(1)] if linear else polynomial.real_roots()
            return next((root for root in roots if _is_below(piece.low, root) and _is_below(root, piece.high)), None)
    if not (sign := _sign(test, piece.inside)):
        return None if same(test, sympy.S.Zero) else piece.inside
    try:
        exception = find_exception(bounds_on(test), Series(test), sign, [piece.low, piece.high], strict=strict)
    except Undecided as stop:
        raise InputError(
            f"could not decide the sign of {test} near t = {stop.args[0]:.6g}, on which this loss depends; "
            "simplify it, or state the pieces with Piecewise and exact ends"
        ) from None
    return None if exception is None else zero_between(test, piece.inside, exception)


def _is_below(a: Expr, b: Expr) -> bool:
    return a == -oo or b == oo or bool(settle(b - a) > 0)


def _simplify(piece: Piece) -> list[Piece]:
    """One step of `cut`: the piece in two parts, or with one switch less, or nothing if it is analytic as it stands."""
    switch = _next_switch(piece.formula)
    for part in [piece.formula] if switch is None else _tests(switch):
        for test in _singular(part):
            if (point := _first_cut(test, piece, strict=True)) is not None:
                return [piece._replace(high=point), piece._replace(low=point)]
    if switch is None:
        return []
    branch, tests = _branch(switch, piece.inside), _tests(switch)
    for test in [branch - other for other in tests] if isinstance(switch, sympy.Max | sympy.Min) else tests:
        if (point := _first_cut(test, piece, strict=not isinstance(switch, CONTINUOUS))) is not None:
            return [piece._replace(high=point), piece._replace(low=point)]
    return [piece._replace(formula=piece.formula.xreplace({switch: branch}))]


def cut(expression: Expr) -> list[Piece]:
    """The pieces of an expression, from left to right."""
    done: list[Piece] = []
    waiting = [Piece(-oo, oo, expression)]
    while waiting:
        piece = waiting.pop()
        if parts := _simplify(piece):
            waiting += reversed(parts)
        elif not settle(piece.formula.subs(t, piece.inside)).is_real:
            not_finite(piece.inside)
        elif done and same(done[-1].formula, piece.formula) and Series(done[-1].formula).coefficients(piece.low):
            done[-1] = done[-1]._replace(high=piece.high, seams=(*done[-1].seams, piece.low))
        else:
            done.append(piece)
        if max(len(done), len(waiting)) > MOST_PIECES:
            raise InputError(f"a loss may have at most {MOST_PIECES} pieces")
    return done
