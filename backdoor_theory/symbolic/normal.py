"""The normal law: its distribution function, and the mean of a polynomial under it."""

from typing import Any

import mpmath
import sympy
from sympy import Expr, Symbol

from backdoor_theory.symbolic.shape import coefficients


class Phi(sympy.Function):
    """The standard normal distribution function Φ. It can be evaluated, differentiated and lambdified."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return sympy.exp(-(self.args[0] ** 2) / 2) / sympy.sqrt(2 * sympy.pi)

    def _eval_is_real(self) -> bool | None:
        return self.args[0].is_real

    def _eval_mpmath(self) -> tuple[Any, tuple[Expr, ...]]:
        return mpmath.ncdf, self.args

    def _eval_rewrite_as_erfc(self, z: Expr, **hints: Any) -> Expr:
        return sympy.erfc(-z / sympy.sqrt(2), evaluate=False) / 2

    def _pythoncode(self, printer: Any) -> str:
        return f"({printer._print(self._eval_rewrite_as_erfc(*self.args))})"

    _numpycode = _mpmathcode = _pythoncode


def expectation(polynomial: Expr, variable: Symbol, mean: Expr, variance: Expr) -> Expr:
    """The mean of a polynomial in a normal `variable`. The k-th central moment is (k − 1)!!·σᵏ if k is even, else 0."""
    degree = len(coefficients(polynomial, variable)) - 1
    moments = {k: sympy.factorial2(k - 1) * variance ** (k // 2) for k in range(0, degree + 1, 2)}
    return sympy.Add(
        *(polynomial.diff(variable, k).subs(variable, mean) * m / sympy.factorial(k) for k, m in moments.items())
    )
