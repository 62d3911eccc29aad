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
from backdoor_theory.symbolic import symbols as s
from backdoor_theory.symbolic.normal import Phi

Number = int | float | str | Fraction
MAX_DIGITS = 200
DOMAIN = {
    "phi must be at most 1/2": s.phi <= sympy.S.Half,
    "rho must be below 1": s.rho < 1,
    "g_muv² must be at most g_mumu·g_vv": s.g_muv**2 <= s.g_mumu * s.g_vv,
    "a_muv² must be at most a_mumu·a_vv": s.a_muv**2 <= s.a_mumu * s.a_vv,
}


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
    for message, condition in DOMAIN.items():
        if condition.xreplace(rationals) is sympy.false:
            raise InputError(message)
    return rationals


def value(expression: Expr, at: Mapping[Expr, Expr]) -> Expr:
    """`expression` at a point. A number that holds just one root is brought to the form a + b√r."""
    radicals = [power for power in expression.atoms(sympy.Pow) if not power.exp.is_Integer]
    number = expression.xreplace({**at, **{r: _root(value(r.base, at)) ** (2 * r.exp) for r in radicals}})
    roots = [*number.atoms(LongRoot), *(power for power in number.atoms(sympy.Pow) if not power.exp.is_Integer)]
    if len(roots) != 1 or isinstance(number, Phi):
        return number
    top, bottom = number.as_numer_denom()
    conjugate = bottom.xreplace({roots[0]: -roots[0]})
    return (top * conjugate).expand() / (bottom * conjugate).expand()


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
