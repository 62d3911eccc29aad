"""The functions that formulas are made of, and their values in floats and in precise numbers."""

import math
from collections.abc import Callable
from typing import Any

import gmpy2
import numpy as np
import sympy

from backdoor_theory.arithmetic import Array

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


class Below(sympy.Function):
    """1 where t is below the second argument, and 0 elsewhere."""


def _continued_fraction(x: Array, least: float, bits: int) -> Array:
    """Laplace's continued fraction for `Excess`, with enough terms for `bits` bits at x ≥ `least`."""
    terms, gained = 1, 0.0
    while gained < bits:  # the next term shrinks the error by this factor
        gained += math.log2((math.sqrt(least**2 + 2 * terms) + least) ** 2 / (2 * terms))
        terms += 1
    tail = 0 * x
    for n in range(terms, 0, -1):
        tail = n / 2 / (x + tail)
    return tail


def _excess(x: Array) -> Array:
    from scipy.special import erfcx

    excess, far = 1 / (math.sqrt(math.pi) * erfcx(x)) - x, x > 2.5
    if far.any():
        excess[far] = _continued_fraction(x[far], float(min(x[far].min(), 1e9)), 53)
    return excess


def _precise_excess(x: Any) -> Any:
    bits = gmpy2.get_context().precision + 32
    with gmpy2.context(precision=bits):
        if x > math.sqrt(bits) / 2:
            excess = _continued_fraction(x, float(min(x, 1e100)), bits)
        else:
            excess = gmpy2.exp(-x * x) / (gmpy2.sqrt(gmpy2.const_pi()) * gmpy2.erfc(x)) - x
    return +excess


def _special(name: str) -> Callable[[Array], Array]:
    def function(x: Array) -> Array:
        import scipy.special

        return getattr(scipy.special, name)(x)

    return function


def _periodic(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Reducing an argument takes as many digits of π as it has, so give up on the vast ones."""
    return lambda x: function(x) if gmpy2.get_exp(x) < 10_000 else gmpy2.nan()


#: For each function of one argument: on an array of floats, and on one precise number.
FUNCTIONS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    name: (getattr(np, name), getattr(gmpy2, name)) for name in ["exp", "log", "sqrt", "sinh", "cosh", "tanh"]
} | {
    "asinh": (np.arcsinh, gmpy2.asinh),
    "atan": (np.arctan, gmpy2.atan),
    "sin": (np.sin, _periodic(gmpy2.sin)),
    "cos": (np.cos, _periodic(gmpy2.cos)),
    "erf": (_special("erf"), gmpy2.erf),
    "erfc": (_special("erfc"), gmpy2.erfc),
    "Log1p": (np.log1p, gmpy2.log1p),
    "Expm1": (np.expm1, gmpy2.expm1),
    "Acot": (lambda x: np.arctan2(1, x), lambda x: gmpy2.atan2(1, x)),
    "Excess": (_excess, _precise_excess),
}

_SHARED: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "power": np.power,
    "negative": np.negative,
    "square": np.square,
    "copy": np.positive,
    "fill": lambda x, value: 0 * x + value,
    "Below": lambda x, bound: 0 * x + (x < bound),
}
FLOATS = _SHARED | {name: pair[0] for name, pair in FUNCTIONS.items()}
PRECISE = _SHARED | {name: np.frompyfunc(pair[1], 1, 1) for name, pair in FUNCTIONS.items()}
