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
    exact = {number: _meant(number) for number in expression.atoms(sympy.Float)}
    return _restate(expression.xreplace(exact | dict.fromkeys(symbols, t)))


def _meant(number: sympy.Float) -> Expr:
    """The short decimal, simple fraction or power of e that a Float was rounded from, or else its own value.

    In 0.1·log(1 + exp(10·t)) − t, the binary 0.1 would leave a slope of 6e-17 where the user means none. Powers of e
    arise because sympy turns exp(1.0 − t) into 2.718…·exp(−t).
    """
    return meant(number, sympy.exp(short(sympy.log(number)))) if number > 0 else meant(number)


def _restate(e: Any) -> Any:
    if not e.has(t) or e == t:
        return e
    if isinstance(e, sympy.UnevaluatedExpr):
        return _restate(e.args[0])
    e = e.func(*map(_restate, e.args))
    if e.is_Mul:
        return product(e)
    if e.is_Pow and e.exp.has(t):
        return sympy.exp(e.exp * sympy.log(e.base))
    if e.is_Pow and e.exp.is_comparable and abs(e.exp) > LARGEST_POWER:
        raise InputError(f"a power in a loss may be at most {LARGEST_POWER}; got {e}")
    if e.is_Pow and not e.exp.is_Integer and e.base.is_polynomial(t) and is_small(e.base):
        squares = sympy.factor(e.base)  # sqrt(t² − 2t + 1) is |t − 1|, and has a kink
        return squares**e.exp if (squares**e.exp).has(sympy.Abs) else e
    known = e.is_Add or e.is_Pow or e.is_Atom or isinstance(e, SWITCHES) or type(e).__name__ in FUNCTIONS
    if known or not isinstance(e, Expr) or not e.has(t):
        return e
    if e.is_Function:
        for rewritten in e.rewrite(sympy.exp, deep=False), e.rewrite(sympy.log, deep=False), sympy.expand_func(e):
            if not rewritten.has(e.func, sympy.I):
                return _restate(rewritten)
    names = [name for name in FUNCTIONS if name.islower()] + [switch.__name__ for switch in SWITCHES]
    raise InputError(f"a loss cannot contain {type(e).__name__}; write it with powers and {', '.join(names)}")
