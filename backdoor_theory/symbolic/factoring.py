"""Cancels and factors rational functions in FLINT, which is many times faster at this than sympy."""

from collections.abc import Mapping, Sequence

import sympy
from flint import fmpz_mpoly, fmpz_mpoly_ctx
from sympy import Expr, Symbol


class Ring:
    """The polynomials with integer coefficients in `symbols`. A factor is collected in the first that it holds."""

    def __init__(self, symbols: Sequence[Symbol]) -> None:
        self.symbols = symbols
        self.context = fmpz_mpoly_ctx.get(("x", len(symbols)), "lex")

    def fraction(self, expression: Expr) -> tuple[fmpz_mpoly, fmpz_mpoly]:
        """The numerator and the denominator of a rational function, in lowest terms."""
        one = self.context.constant(1)
        if expression.is_Rational:
            return one * expression.p, one * expression.q
        if expression.is_Pow and expression.exp.is_Integer:
            (top, bottom), power = self.fraction(expression.base), int(expression.exp)
            return (top**power, bottom**power) if power > 0 else (bottom**-power, top**-power)
        if not (expression.is_Add or expression.is_Mul):
            return self.context.gen(self.symbols.index(expression)), one
        (top, bottom), *others = map(self.fraction, expression.args)
        for above, below in others:
            top = top * below + above * bottom if expression.is_Add else top * above
            bottom = bottom * below
            common = top.gcd(bottom)
            top, bottom = top / common, bottom / common
        return top, bottom

    def factors(self, polynomial: fmpz_mpoly, known: Mapping[Expr, fmpz_mpoly]) -> list[Expr]:
        """A number and the powers of irreducible factors. A polynomial in `known` is given by its name."""
        factors = []
        for name, value in known.items():
            while polynomial != 0 and polynomial % value == 0:
                polynomial = polynomial / value
                factors.append(name)
        content, irreducibles = polynomial.factor()
        for factor, power in irreducibles:
            if factor.coeffs()[-1] < 0:  # write 1 − φ, and not φ − 1
                factor, content = -factor, content * (-1) ** power
            factors.append(self._collected(factor, known) ** int(power))
        return [sympy.Integer(int(content)), *factors]

    def _collected(self, factor: fmpz_mpoly, known: Mapping[Expr, fmpz_mpoly]) -> Expr:
        """`factor` in powers of its first symbol, with each coefficient factored in turn."""
        first = next(index for index, degree in enumerate(factor.degrees()) if degree > 0)
        terms = []
        for power in range(factor.degrees()[first] + 1):
            factor, coefficient = divmod(factor, self.context.gen(first))
            terms.append(sympy.Mul(*self.factors(coefficient, known), self.symbols[first] ** power))
        return sympy.Add(*terms)
