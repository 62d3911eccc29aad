"""Puts a rational function into the factored shape that a person would write."""

from collections.abc import Mapping, Sequence

import sympy
from sympy import Expr, Symbol

from backdoor_theory.symbolic.factoring import Ring
from backdoor_theory.symbolic.symbols import NOTATION, PARAMETERS

Definitions = Mapping[Expr, Expr]
VARIABLES = ("psi", "alpha_0", "alpha")


def rank(symbol: Symbol) -> tuple[int, int | str]:
    """A symbol's place in a product: parameters, abbreviations, results, and last the variable of the curve."""
    name = "lean" if symbol.name == "beta" else symbol.name  # β stands where the lean would
    if name in VARIABLES:
        return 4, VARIABLES.index(name)
    if name in NOTATION:
        return 0 if name in PARAMETERS else 3, list(NOTATION).index(name)
    return 1, name.swapcase()


def written_out(expression: Expr, names: Definitions) -> Expr:
    """`expression` with each of `names` replaced by what it stands for, to any depth."""
    return expression.xreplace({s: written_out(names[s], names) for s in expression.free_symbols if s in names})


def tidy(expression: Expr, *by: Symbol, names: Definitions | None = None) -> Expr:
    """`expression` as a product of irreducible factors, each collected in powers and its coefficients factored alike.

    Factors are collected in the symbols `by` first. `names` define polynomials, which are named wherever they divide.
    """
    names = names or {}
    expression = written_out(expression, names)
    if expression.is_number:
        return expression
    outer_first = [*by, *sorted(expression.free_symbols - set(by), key=rank, reverse=True)]
    ring = Ring(outer_first)
    meanings = {name: written_out(value, names) for name, value in names.items()}
    usable = {name: value for name, value in meanings.items() if set() < value.free_symbols <= set(outer_first)}
    known = {name: ring.fraction(value)[0] for name, value in usable.items()}
    top, bottom = (ring.factors(polynomial, known) for polynomial in ring.fraction(expression))
    return sympy.Mul(*top, *(1 / factor for factor in bottom))


def coefficients(polynomial: Expr, variable: Symbol) -> list[Expr]:
    """The coefficients of a polynomial in `variable`, the constant first."""
    return sympy.Poly(polynomial, variable).all_coeffs()[::-1]


def in_powers(variable: Symbol, factors: Sequence[Expr]) -> Expr:
    """The polynomial in `variable` that has the coefficients `factors`, the constant first."""
    return sympy.Add(*(factor * variable**power for power, factor in enumerate(factors)))


def root(linear: Expr, unknown: Expr) -> Expr:
    """The value of `unknown` at which an expression that is linear in it vanishes."""
    z = sympy.Dummy()
    linear = linear.subs(unknown, z)
    return -linear.subs(z, 0) / linear.diff(z)


def surd(expression: Expr) -> tuple[Expr, Expr, Expr]:
    """The a, b and r of a + b·√r."""
    (radical,) = (power for power in expression.atoms(sympy.Pow) if power.exp == sympy.S.Half)
    line = expression.xreplace({radical: (z := sympy.Dummy())})
    return line.subs(z, 0), line.diff(z), radical.base
