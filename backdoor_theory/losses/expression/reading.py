"""Checks a user's expression and restates it in `t`, with exact numbers and known functions."""

from typing import Any

import sympy
from sympy import Expr

from backdoor_theory.decimals import meant, short
from backdoor_theory.errors import InputError
from backdoor_theory.losses.expression.algebra import is_small, product
from backdoor_theory.losses.expression.functions import FUNCTIONS, t
from backdoor_theory.losses.expression.pieces import SWITCHES

MOST_OPERATIONS = 200
LARGEST_POWER = 1000
LARGEST_EXPONENT = 10_000


def read(expression: Any) -> Expr:
    if not isinstance(expression, Expr):
        raise InputError(
            "a loss must be a sympy expression, such as sympy.exp(-t) with t = sympy.Symbol('t'); "
            f"got the {type(expression).__name__} {expression!r}"
        )
    if len(symbols := expression.free_symbols) != 1:
        names = ", ".join(sorted(map(str, symbols))) or "none"
        raise InputError(f"a loss must have exactly one symbol, the margin; {expression} has {names}")
    if (size := sympy.count_ops(expression)) > MOST_OPERATIONS:
        raise InputError(f"a loss may have at most {MOST_OPERATIONS} operations; this one has {size}")
    if any(number and abs(sympy.log(abs(number), 10)) > LARGEST_EXPONENT for number in expression.atoms(sympy.Float)):
        raise InputError(f"the floats of a loss must lie within 1e±{LARGEST_EXPONENT}; use integers in {expression}")
    exact = {number: _simpler(number) or sympy.Rational(number) for number in expression.atoms(sympy.Float)}
    return _restate(expression, exact | dict.fromkeys(symbols, t))


def is_rounded(expression: Expr) -> bool:
    """Whether an expression has a float that stands for no simpler number, and so may be slightly wrong."""
    return any(_simpler(number) is None for number in expression.atoms(sympy.Float))


def _simpler(number: sympy.Float) -> Expr | None:
    """The short decimal, simple fraction or power of e that a float was rounded from, if there is one.

    In 0.1·log(1 + exp(10·t)) − t, the binary 0.1 would leave a slope of 6e-17 where the user means none. Powers of e
    arise because sympy turns exp(1.0 − t) into 2.718…·exp(−t).
    """
    if (ratio := meant(number)) == short(number) or 1 < ratio.q <= 10_000:
        return ratio
    power = sympy.log(abs(number))
    is_short = abs(power - short(power)) <= max(1, abs(power)) / 2 ** (max(number._prec, 53) - 2)
    return sympy.sign(number) * sympy.exp(short(power)) if is_short else None


def _restate(e: Any, exact: dict[Expr, Expr]) -> Any:
    if e.is_Atom:
        return exact.get(e, e)
    if isinstance(e, sympy.UnevaluatedExpr):
        return _restate(e.args[0], exact)
    if isinstance(e, sympy.Max | sympy.Min):  # sympy would take seconds to compare many arguments with each other
        return e.func(*(_restate(part, exact) for part in e.args), evaluate=False)
    e = e.func(*(_restate(part, exact) for part in e.args))
    if not e.has(t):
        return e
    if e.is_Mul:
        return product(e)
    if e.is_Pow and e.exp.has(t):
        return sympy.exp(e.exp * sympy.log(e.base))
    if e.is_Pow and e.exp.is_comparable and abs(e.exp) > LARGEST_POWER:
        raise InputError(f"a power in a loss may be at most {LARGEST_POWER}; got {e}")
    if e.is_Pow and not e.exp.is_Integer and is_small(e.base):
        factored = sympy.factor(e.base) ** e.exp  # sqrt(t² − 2t + 1) is |t − 1|
        return factored if factored.count(sympy.Abs) > e.count(sympy.Abs) else e
    known = e.is_Add or e.is_Pow or e.is_Atom or isinstance(e, SWITCHES) or type(e).__name__ in FUNCTIONS
    if known or not isinstance(e, Expr):
        return e
    if e.is_Function:
        rewritings = [e.rewrite(known, deep=False) for known in (sympy.exp, sympy.log, sympy.erfc)]
        for rewritten in *rewritings, sympy.expand_func(e):
            if not rewritten.has(e.func, sympy.I):
                return _restate(rewritten, exact)
    names = [name for name in FUNCTIONS if name.islower()] + [switch.__name__ for switch in SWITCHES]
    raise InputError(f"a loss cannot contain {type(e).__name__}; write it with powers and {', '.join(names)}")
