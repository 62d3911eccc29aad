"""The exact number that a user meant by a float in a sympy expression."""

import sympy


def short(number: sympy.Float) -> sympy.Rational:
    """The nearest decimal of ten digits."""
    return sympy.Rational(str(sympy.Float(number, 10)))


def meant(number: sympy.Float) -> sympy.Rational:
    """The short decimal or the simple fraction that a Float was rounded from, or else its binary value."""
    binary = sympy.Rational(number)
    rounding = abs(binary) / 2 ** (max(number._prec, 53) - 2)
    candidates = [short(number), binary.limit_denominator(10_000)]
    return next((candidate for candidate in candidates if abs(candidate - binary) <= rounding), binary)
