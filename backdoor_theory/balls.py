"""The ball arithmetic of python-flint, in which every result is an interval that certainly holds the true value."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction

import flint
import gmpy2
from flint import arb

_LOCK = threading.RLock()


@contextmanager
def ball_precision(bits: int, terms: int = 10) -> Iterator[None]:
    """Inside this block, balls carry `bits` bits and power series have `terms` terms.

    All threads share these settings of flint, so only one thread at a time may enter.
    """
    with _LOCK:
        before = flint.ctx.prec, flint.ctx.cap
        flint.ctx.prec, flint.ctx.cap = bits, terms
        try:
            yield
        finally:
            flint.ctx.prec, flint.ctx.cap = before


def ball(number: gmpy2.mpfr | gmpy2.mpq) -> arb:
    """A ball that holds a finite precise number or a ratio."""
    if isinstance(number, gmpy2.mpfr):
        mantissa, exponent = number.as_mantissa_exp()
        return arb((int(mantissa), int(exponent)))
    return arb(flint.fmpq(int(number.numerator), int(number.denominator)))


def ends(x: arb) -> tuple[Fraction, Fraction]:
    """The lower and the upper end of a finite ball."""
    middle, radius = (int(m) * Fraction(2) ** int(e) for m, e in (x.mid().man_exp(), x.rad().man_exp()))
    return middle - radius, middle + radius
