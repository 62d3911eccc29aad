"""Puts a rational function into the factored shape that a person would write."""

from collections.abc import Mapping, Sequence

import sympy
from sympy import Expr, Symbol
from sympy.polys.rings import PolyElement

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
    field = sympy.ZZ.frac_field(*outer_first).field
    meanings = {name: written_out(value, names) for name, value in names.items()}
    usable = (name for name, value in meanings.items() if set() < value.free_symbols <= set(outer_first))
    known = {field(meanings[name]).numer: name for name in usable}
    ratio = field(expression)
    return sympy.Mul(*_factors(ratio.numer, known), *(1 / factor for factor in _factors(ratio.denom, known)))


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


def _factors(polynomial: PolyElement, known: Mapping[PolyElement, Expr]) -> list[Expr]:
    factors = []
    for value, name in known.items():
        while polynomial and not polynomial % value:
            polynomial = polynomial.exquo(value)
            factors.append(name)
    content, irreducibles = polynomial.factor_list()
    for factor, power in irreducibles:
        if factor[min(factor)] < 0:  # 1 − φ, not φ − 1
            factor, content = -factor, content * (-1) ** power
        factors.append(_collected(factor, known) ** power)
    return [sympy.Integer(content), *factors]


def _collected(factor: PolyElement, known: Mapping[PolyElement, Expr]) -> Expr:
    present = [index for index, degree in enumerate(factor.degrees()) if degree > 0]
    if len(present) == 1:
        return factor.as_expr()
    outer = present[0]
    powers = sorted({monomial[outer] for monomial in factor})
    symbol = factor.ring.symbols[outer]
    return sympy.Add(*(sympy.Mul(*_factors(factor.coeff_wrt(outer, k), known), symbol**k) for k in powers))
