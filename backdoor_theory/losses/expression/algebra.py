"""Small steps of algebra on formulas in `t`, each of which stays quick."""

import math

import sympy
from sympy import Add, Expr, Mul, S, count_ops, exp

from backdoor_theory.losses.expression.functions import t

#: The most terms of a polynomial that is worth expanding.
TERMS = 150


def is_small(e: Expr) -> bool:
    """Whether `e`, put over one denominator and expanded, stays small enough for polynomial algebra to be quick."""

    def terms(e: Expr) -> tuple[int, int]:
        if e.is_Pow and e.exp.is_Rational and e.has(t, sympy.Dummy):
            power = min(math.ceil(abs(e.exp)), TERMS**2)
            above, below = (max(math.comb(min(n, TERMS) + power - 1, power), power // 20) for n in terms(e.base))
            return (above, below) if e.exp > 0 else (below, above)
        if not (e.is_Add or e.is_Mul):
            return 1, 1
        aboves, belows = zip(*map(terms, e.args), strict=True)
        below = math.prod(belows)
        if e.is_Mul:
            return math.prod(aboves), below
        return sum(a * below // b for a, b in zip(aboves, belows, strict=True)), below

    return max(terms(e)) <= TERMS


def expand(e: Expr) -> Expr:
    return e.expand() if is_small(e) else e


def product(*factors: Expr) -> Expr:
    """The product with its exponentials merged, so that no large one meets a small one."""
    growth, others = sympy.sift(Mul.make_args(Mul(*factors)), lambda f: isinstance(f, exp), binary=True)
    power = Add(*(f.args[0] for f in growth))
    if len(growth) > 1:
        power = min(power, expand(power), key=count_ops)
    return Mul(*others, exp(power))


def times(e: Expr, factor: Expr) -> Expr:
    return Add(*(product(term, factor) for term in Add.make_args(e)))


def centres(formula: Expr) -> list[Expr]:
    """Zero, and the mean of the roots of each polynomial part of a formula. Its features lie around them."""
    return list(dict.fromkeys([S.Zero, *map(mean_root, sympy.ordered(formula.atoms(Add)))]))


def mean_root(e: Expr) -> Expr:
    if not (e.has(t) and e.is_polynomial(t) and is_small(e)):
        return S.Zero
    first, *others = sympy.Poly(e, t).all_coeffs()
    return -others[0] / (first * len(others)) if others else S.Zero
