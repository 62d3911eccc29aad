"""The two kinds of number that the solver runs on, behind one set of functions.

An array of floats gets numpy. An array of dtype object holds MPFR numbers and gets gmpy2, at the precision of the
enclosing `precision` block. mpmath is only the form in which callers pass and receive such numbers: it is several
times slower, and its precision belongs to the caller.
"""

import math
import operator
import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from decimal import Decimal
from functools import reduce
from numbers import Rational
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]  # of doubles or of MPFR numbers. A numpy scalar stands for an array without axes.
Real = float  # an MPFR number or a ball may stand in for it
Values = Array | Real  # an array, or one number for all of its points
Function = TypeVar("Function", bound=Callable[..., Any])
COMPILABLE: list[Callable[..., Any]] = []
ELEMENTARY: dict[Callable[..., Any], str] = {}
WORTH_IMPORTING_SCIPY = 20_000  # values; the import takes as long as a million calls of math.erfc


def precision(digits: int) -> AbstractContextManager[Any]:
    """Inside this block, and in this thread only, precise numbers carry `digits` decimal digits."""
    import gmpy2

    return gmpy2.context(precision=math.ceil(digits * math.log2(10)))


def is_precise(x: Values) -> bool:
    return type(x).__name__ == "mpfr" or np.asarray(x).dtype.hasobject


def working_digits(model: Values) -> float:
    """The decimal digits of arithmetic on numbers of the kind of `model`."""
    if not is_precise(model):
        return 16
    import gmpy2

    return gmpy2.get_context().precision / math.log2(10)


def epsilon(model: Values) -> Any:
    """The size of one rounding in arithmetic on numbers of the kind of `model`."""
    if not is_precise(model):
        return 2.0**-53
    import gmpy2

    return gmpy2.exp2(-gmpy2.get_context().precision)


def tiny(model: Values) -> Any:
    """A number just above underflow, to add to a divisor that may be 0."""
    if not is_precise(model):
        return 1e-290
    import gmpy2

    return gmpy2.exp2(-(2**29))


def as_given(values: Any) -> Array:
    """A copy that keeps every number as it was given, also where floats and strings are mixed."""
    return np.array(values, dtype=None if hasattr(values, "__array__") else object)


@np.errstate(all="ignore")
def precise(values: Any) -> Array:
    """`values` at the working precision. Strings, fractions, mpmath and sympy numbers do not pass through a float."""
    import gmpy2

    def convert(value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, str | Decimal):
            text = str(value).strip()
            if not text:
                raise ValueError("a blank is no number")
            return gmpy2.mpfr(gmpy2.mpq(text, 10)) if "/" in text else gmpy2.mpfr(text, 0, 10)
        if isinstance(value, Rational):
            return gmpy2.mpfr(gmpy2.mpq(int(value.numerator), int(value.denominator)))
        if hasattr(value, "evalf"):
            value = value.evalf(int(working_digits(gmpy2.mpfr())) + 5)
        if hasattr(value, "_mpf_"):
            bits = gmpy2.get_context().precision
            sign, mantissa, exponent, _ = (value(prec=bits) if callable(value) else value)._mpf_  # mpmath.pi is lazy
            if mantissa:
                return gmpy2.mpfr(-mantissa if sign else mantissa) * gmpy2.exp2(exponent)
        return gmpy2.mpfr(value if isinstance(value, gmpy2.mpfr) else float(value))

    return np.asarray(np.frompyfunc(convert, 1, 1)(np.asarray(values, dtype=object)), dtype=object)


def floats(values: Any) -> Array:
    """`values`, in any form that `precise` takes, rounded to doubles."""
    array = np.asarray(values)
    try:
        return array.astype(float, copy=False)
    except (ValueError, OverflowError):  # such as "1/3"
        with precision(20):
            return precise(values).astype(float)


def like(model: Values, values: Any) -> Array:
    """`values` as numbers of the kind of `model`."""
    return precise(values) if is_precise(model) else floats(values)


@np.errstate(invalid="ignore")
def to_mpmath(values: Array) -> Array:
    """Precise numbers as ``mpmath.mpf``, with all their bits whatever mpmath's precision is."""
    import gmpy2
    import mpmath

    def convert(value: Any) -> Any:
        if not isinstance(value, gmpy2.mpfr) or not gmpy2.is_regular(value):
            return mpmath.mpf(float(value))
        return mpmath.mp.make_mpf(mpmath.libmp.from_man_exp(*map(int, value.as_mantissa_exp())))

    return np.asarray(np.frompyfunc(convert, 1, 1)(values), dtype=object)


def compiled_source() -> dict[Path, bytes]:
    """Every file that cached compiled code can depend on, as it is on disk now."""
    names = "arithmetic", "theorem", "losses/loss", "model/correction", "model/spectrum", "solver/*"
    return {path: path.read_bytes() for name in names for path in sorted(Path(__file__).parent.glob(f"{name}.py"))}


SOURCE_AT_IMPORT = compiled_source()  # each of those files imports this one, so none of them was loaded earlier


def compilable(function: Function) -> Function:
    """Mark a function that compiled code calls. It stays plain Python, and numba is not imported."""
    COMPILABLE.append(function)
    return function


def _elementwise(name: str, on_doubles: Callable[..., Any]) -> Callable[..., Any]:
    """The function that both gmpy2 and `math` call `name`, for numbers and arrays of either kind."""

    def function(x: Any, *more: Any) -> Any:
        if isinstance(x, float) or not is_precise(x):
            return on_doubles(x, *more)
        on_precise = getattr(sys.modules["gmpy2"], name)  # it has been imported to make x
        return np.frompyfunc(on_precise, 1 + len(more), 1)(x, *more) if hasattr(x, "shape") else on_precise(x, *more)

    ELEMENTARY[function] = name
    return function


def _erfc(x: Any) -> Any:
    if isinstance(x, float):
        return np.float64(math.erfc(x))
    if np.size(x) < WORTH_IMPORTING_SCIPY:
        return np.vectorize(math.erfc, otypes=[float])(x)
    from scipy.special import erfc

    return erfc(x)


exp = _elementwise("exp", np.exp)
log = _elementwise("log", np.log)
log1p = _elementwise("log1p", np.log1p)
sqrt = _elementwise("sqrt", np.sqrt)
hypot = _elementwise("hypot", np.hypot)
acos = _elementwise("acos", np.arccos)
asinh = _elementwise("asinh", np.arcsinh)
erfc = _elementwise("erfc", _erfc)


def dot(a: Array, b: Array) -> Real:
    """The inner product of two vectors."""
    return a.dot(b)


def total(terms: Iterable[Array]) -> Array:
    """The sum of one or more arrays."""
    return reduce(operator.add, terms)


def pi(model: Values) -> Array:
    return acos(like(model, -1))
