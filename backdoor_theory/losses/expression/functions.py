"""The functions that formulas are made of, and their values on arrays, on doubles and on precise numbers."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import gmpy2
import numpy as np
import scipy.special
import sympy
from gmpy2 import mpfr

from backdoor_theory import arithmetic

t = sympy.Symbol("t", real=True)


class Log1p(sympy.Function):
    """log(1 + x)."""

    @classmethod
    def eval(cls, x: sympy.Expr) -> sympy.Expr | None:
        return None if x.has(t) else sympy.log(1 + x)

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return 1 / (1 + self.args[0])


class Expm1(sympy.Function):
    """exp(x) − 1."""

    @classmethod
    def eval(cls, x: sympy.Expr) -> sympy.Expr | None:
        return None if x.has(t) else sympy.exp(x) - 1

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.exp(self.args[0])


class Acot(sympy.Function):
    """π/2 − atan(x). Unlike sympy's acot, it has no jump at 0."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return -1 / (1 + self.args[0] ** 2)


class Excess(sympy.Function):
    """The K(x) of erfc(x) = exp(−x²)/(√π·(x + K)). It falls like 1/(2x)."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return 2 * self * (self.args[0] + self) - 1


class Share(sympy.Function):
    """The number s between 0 and x for which log(1 + x) = x/(1 + s). It serves only in bounds."""


class Horner(sympy.Function):
    """The polynomial in the first argument whose coefficients are the others, from the highest power down."""


@arithmetic.compilable
def _continued_fraction(x: Any, bits: int) -> Any:
    """Laplace's continued fraction for `Excess`, to `bits` bits."""
    size, terms, gained = float(min(x, 1e100)), 1, 0.0
    while gained < bits:  # the next term shrinks the error by this factor
        gained += math.log2((math.sqrt(size**2 + 2 * terms) + size) ** 2 / (2 * terms))
        terms += 1
    tail = 0 * x
    for n in range(terms, 0, -1):
        tail = n / 2 / (x + tail)
    return tail


@arithmetic.compilable
def _excess(x: float) -> float:
    return _continued_fraction(x, 53) if x > 2 else np.exp(-x * x) / (math.sqrt(math.pi) * math.erfc(x)) - x


def _precise_excess(x: mpfr) -> mpfr:
    bits = gmpy2.get_context().precision + 32
    with gmpy2.context(precision=bits):
        if x > math.sqrt(bits) / 2:
            excess = _continued_fraction(x, bits)
        else:
            excess = gmpy2.exp(-x * x) / (gmpy2.sqrt(gmpy2.const_pi()) * gmpy2.erfc(x)) - x
    return +excess


@arithmetic.compilable
def _acot(x: Any) -> Any:
    return np.arctan2(1.0, x)


def _periodic(function: Callable[[mpfr], mpfr]) -> Callable[[mpfr], mpfr]:
    """Reducing an argument takes as many digits of π as it has, so the sine of a vast number is left undefined."""
    return lambda x: function(x) if gmpy2.get_exp(x) < 10_000 else gmpy2.nan()


class Versions(NamedTuple):
    array: Callable[..., Any]
    double: Callable[..., Any]  # numba can compile it
    precise: Callable[..., Any]


FUNCTIONS = {
    "exp": Versions(np.exp, arithmetic.exp, gmpy2.exp),
    "log": Versions(np.log, np.log, gmpy2.log),
    "sqrt": Versions(np.sqrt, np.sqrt, gmpy2.sqrt),
    "sinh": Versions(np.sinh, np.sinh, gmpy2.sinh),
    "cosh": Versions(np.cosh, np.cosh, gmpy2.cosh),
    "tanh": Versions(np.tanh, np.tanh, gmpy2.tanh),
    "asinh": Versions(np.arcsinh, np.arcsinh, gmpy2.asinh),
    "atan": Versions(np.arctan, np.arctan, gmpy2.atan),
    "sin": Versions(np.sin, np.sin, _periodic(gmpy2.sin)),
    "cos": Versions(np.cos, np.cos, _periodic(gmpy2.cos)),
    "erf": Versions(scipy.special.erf, math.erf, gmpy2.erf),
    "erfc": Versions(scipy.special.erfc, arithmetic.erfc, gmpy2.erfc),
    "Log1p": Versions(np.log1p, np.log1p, gmpy2.log1p),
    "Expm1": Versions(np.expm1, np.expm1, gmpy2.expm1),
    "Acot": Versions(_acot, _acot, lambda x: gmpy2.atan2(1, x)),
    "Excess": Versions(np.vectorize(_excess, otypes=[float]), _excess, _precise_excess),
}
OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
    "square": lambda x: x * x,
}
ON_ARRAYS = OPERATORS | {name: versions.array for name, versions in FUNCTIONS.items()}
ON_PRECISE = OPERATORS | {name: versions.precise for name, versions in FUNCTIONS.items()}
