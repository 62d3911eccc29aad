"""Exact numbers: a user's values for the parameters, and the simplest form of a result."""

from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction

import sympy
from sympy import Expr

from backdoor_theory.errors import InputError
from backdoor_theory.symbolic import symbols as s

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
    for name, value in values.items():
        if name not in s.PARAMETERS:
            raise InputError(f"unknown parameter {name!r}; choose from {', '.join(s.PARAMETERS)}")
        symbol = getattr(s, name)
        rationals[symbol] = _rational(name, value)
        if symbol.is_nonnegative and rationals[symbol] < 0:
            raise InputError(f"{name} must not be negative, but is {value}")
    for message, condition in DOMAIN.items():
        if condition.xreplace(rationals) is sympy.false:
            raise InputError(message)
    return rationals


def simplest(number: Expr) -> Expr:
    """`number` with no root in a denominator. Nested roots stay, since clearing those only lengthens them."""
    if any(not power.exp.is_Integer and not power.base.is_Rational for power in number.atoms(sympy.Pow)):
        return number
    return sympy.radsimp(number.expand(), symbolic=False).expand()


def _rational(name: str, value: Number) -> Expr:
    try:
        parts = [Decimal(part) for part in str(value).split("/", 1)]
        size = max(max(len(digits), abs(int(exponent))) for _, digits, exponent in map(Decimal.as_tuple, parts))
        if size <= MAX_DIGITS:
            return sympy.Rational(Fraction(*map(Fraction, parts)))
    except (ArithmeticError, ValueError) as error:
        raise InputError(f"{name} must be a number such as 2, 0.05 or 4/5, not {value!r}") from error
    raise InputError(f"{name} has more than {MAX_DIGITS} digits")
