"""The functions that formulas are made of, and their values on arrays, on doubles and on precise numbers."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import gmpy2
import numpy as np
import scipy
import sympy
from gmpy2 import mpfr

from backdoor_theory import arithmetic

t = sympy.Symbol("t", real=True)
FAR = 2.0  # from here on, `Excess` in doubles is a continued fraction


class Log1p(sympy.Function):
    """log(1 + x)."""

    @classmethod
    def eval(cls, x: sympy.Expr) -> sympy.Expr | None:
        return None if x.has(t) else sympy.log(1 + x)

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return 1 / (1 + self.args[0])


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
def _far_excess(x: Any, least: float, bits: int) -> Any:
    """Laplace's continued fraction, with enough terms for `bits` bits wherever x ≥ `least`."""
    goal, step, above, below = bits * math.log(2), 0.5 / x / x, 0.0, 1.0
    for n in range(int((goal / least) ** 2 / 8 + goal / 2) + 2, 1, -1):
        above, below = n * step * below, above + below
    return 0.5 / x * (below / (above + below))


@arithmetic.compilable
def _near_excess(x: Any) -> Any:
    return np.exp(-x * x) / (math.sqrt(math.pi) * arithmetic.erfc(x)) - x


@arithmetic.compilable
def _excess(x: float) -> float:
    return _far_excess(x, x, 53) if x > FAR else _near_excess(x)


def _precise_excess(x: mpfr) -> mpfr:
    bits = gmpy2.get_context().precision + 32
    with gmpy2.context(precision=bits):
        if x > math.sqrt(bits) / 2:
            excess = _far_excess(x, float(x), bits)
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
    "erf": Versions(lambda x: scipy.special.erf(x), math.erf, gmpy2.erf),
    "erfc": Versions(arithmetic.erfc, arithmetic.erfc, gmpy2.erfc),
    "Log1p": Versions(np.log1p, np.log1p, gmpy2.log1p),
    "Acot": Versions(_acot, _acot, lambda x: gmpy2.atan2(1, x)),
    "Excess": Versions(lambda x: np.where(x > FAR, _far_excess(x, FAR, 53), _near_excess(x)), _excess, _precise_excess),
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
