"""The forms in which a statement is written.

An expression is a rational such as ``"-3/4"``, a name, ``("+", ...)``, ``("*", ...)`` or ``("^", base, integer)``. A
relation is ``(operator, left, right)``. A definition such as ``("$1", "sqrt", argument)`` gives a name to the value of
sqrt, exp or Phi at an expression in the variables and the earlier names. The function "pi" ignores its argument.
"""

from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from typing import Any

Tree = Any  # an expression, a relation or a proof: strings and integers in nested tuples

SIGNS = {">": {1}, ">=": {0, 1}, "<": {-1}, "<=": {-1, 0}, "==": {0}, "!=": {-1, 1}}
MOST_BITS = 10**6


class Rejected(Exception):
    """The certificate does not establish what it says."""


def require(condition: bool, complaint: str) -> None:
    if not condition:
        raise Rejected(complaint)


def minus(left: Tree, right: Tree) -> Tree:
    return ("+", left, ("*", "-1", right))


def parts(expression: Tree) -> Iterator[Tree]:
    """Every subexpression, each before those that contain it."""
    match expression:
        case ("^", base, int()):
            yield from parts(base)
        case ("+" | "*", *arguments):
            for argument in arguments:
                yield from parts(argument)
        case _:
            require(isinstance(expression, str), "the statement has a form that is not known")
    yield expression


def denominators(expression: Tree) -> list[Tree]:
    return [part[1] for part in parts(expression) if part[0] == "^" and part[2] < 0]


@lru_cache
def number(text: str) -> Fraction:
    return Fraction(*map(int, text.split("/")))


def raised(base: Fraction, exponent: int) -> Fraction:
    size = (base.numerator * base.denominator).bit_length()
    require(size * abs(exponent) <= MOST_BITS, "a power is too large to check")
    return base**exponent


def sign(value: Fraction | int) -> int:
    return (value.numerator > 0) - (value.numerator < 0)
