"""Exact numbers: a user's values for the parameters, and the value of an expression at them."""

from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from math import isqrt
from typing import Any

import mpmath
import sympy
from sympy import Expr
from sympy.ntheory.primetest import is_square

from backdoor_theory.errors import InputError
from backdoor_theory.symbolic import printing
from backdoor_theory.symbolic import symbols as s
from backdoor_theory.symbolic.constraints import CONSTRAINTS
from backdoor_theory.symbolic.normal import Phi

Number = int | float | str | Fraction
MAX_DIGITS = 200
ROUNDING = sympy.Rational(1, 10**12)  # the relative amount by which rounded values may miss a constraint
MOST_CANCELLATION = 100  # about how many times larger than a + b√r its terms may be


def point(values: Mapping[str, Number]) -> dict[Expr, Expr]:
    """The rationals that `values` give to the parameters. They must lie in the model's domain or on its edge."""
    rationals = {}
    for name, given in values.items():
        if name not in s.PARAMETERS:
            raise InputError(f"unknown parameter {name!r}; choose from {', '.join(s.PARAMETERS)}")
        symbol = getattr(s, name)
        rationals[symbol] = _rational(name, given)
        if symbol.is_nonnegative and rationals[symbol] < 0:
            raise InputError(f"{name} must not be negative, but is {given}")
    for relation, reason in CONSTRAINTS:
        if relation.rel_op != "==" and relation.free_symbols <= set(rationals):
            smaller, larger = relation.lts.xreplace(rationals), relation.gts.xreplace(rationals)
            if smaller - larger > ROUNDING * max(abs(smaller), abs(larger)):
                needed = f"{printing.text(relation.lts)} ≤ {printing.text(relation.gts)}"
                raise InputError(f"no model has these values: every model has {needed}, because {reason}")
    return rationals


def value(expression: Expr, at: Mapping[Expr, Expr]) -> Expr:
    """`expression` at a point. A number with just one root becomes a + b√r, or c/(a + b√r) if that would cancel."""
    radicals = [power for power in expression.atoms(sympy.Pow) if not power.exp.is_Integer]
    inner = {r: _root(value(r.base, at)) ** (2 * r.exp) for r in radicals}
    inner |= {m: sympy.Max(*(value(part, at) for part in m.args)) for m in expression.atoms(sympy.Max)}
    number = expression.xreplace({**at, **inner})
    roots = [*number.atoms(LongRoot), *(power for power in number.atoms(sympy.Pow) if not power.exp.is_Integer)]
    if len(roots) != 1 or isinstance(number, Phi):
        return number
    # Clear the root from the denominator, by multiplying above and below by its conjugate.
    negated = {roots[0]: -roots[0]}
    top, bottom = number.as_numer_denom()
    number = (top * bottom.xreplace(negated)).expand() / (bottom * bottom.xreplace(negated)).expand()
    rational, irrational = number.as_coeff_Add()
    product = rational**2 - irrational**2  # of the number and its conjugate
    if (rational * irrational).is_negative and abs(product) * MOST_CANCELLATION < rational**2:
        return sympy.sign(rational) * product / (abs(rational) + abs(irrational))
    return number


class LongRoot(sympy.Function):
    """A square root that is not searched for square factors. That search overflows in sympy 1.14 past 10³⁰⁸."""

    is_positive = True

    def _eval_power(self, exponent: Expr) -> Expr | None:
        return self.args[0] ** (exponent // 2) * self ** (exponent % 2) if exponent > 1 else None

    def _eval_mpmath(self) -> tuple[Any, tuple[Expr, ...]]:
        return mpmath.sqrt, self.args

    def _sympystr(self, printer: Any) -> str:
        return f"sqrt({printer._print(self.args[0])})"

    def _latex(self, printer: Any) -> str:
        return rf"\sqrt{{{printer._print(self.args[0])}}}"


def _root(radicand: Expr) -> Expr:
    if radicand.is_Rational and is_square(radicand.p * radicand.q):
        return sympy.Rational(isqrt(radicand.p), isqrt(radicand.q))
    small = all(abs(part.p) * part.q < 10**40 for part in radicand.atoms(sympy.Rational))
    return LongRoot(radicand) if radicand.is_positive and not small else sympy.sqrt(radicand)


def _rational(name: str, given: Number) -> Expr:
    try:
        parts = [Decimal(part) for part in str(given).split("/", 1)]
        size = max(max(len(digits), abs(int(exponent))) for _, digits, exponent in map(Decimal.as_tuple, parts))
        if size <= MAX_DIGITS:
            return sympy.Rational(Fraction(*map(Fraction, parts)))
    except (ArithmeticError, ValueError) as error:
        raise InputError(f"{name} must be a number such as 2, 0.05 or 4/5, not {given!r}") from error
    raise InputError(f"{name} has more than {MAX_DIGITS} digits")
