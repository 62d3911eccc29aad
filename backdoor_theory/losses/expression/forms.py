"""Formulas that equal a loss and its derivatives, but round differently."""

import sympy
from sympy import Add, Expr, count_ops
from sympy.functions.elementary.hyperbolic import HyperbolicFunction

from backdoor_theory.losses.expression.algebra import expand, is_small
from backdoor_theory.losses.expression.functions import Log1p, Share, t
from backdoor_theory.losses.expression.tails import Tail


def equal_forms(formula: Expr) -> list[Expr]:
    """Formulas for one function, of which one or another shows its sign in each tail."""
    if formula.is_polynomial(t):
        return list(dict.fromkeys([formula, sympy.factor(formula) if is_small(formula) else formula]))
    found = [formula]
    for side in 1, -1:
        tail = Tail(side)
        tidy = tail.tidied(tail.factor(formula))
        linear = tail.tidied(tidy.replace(Log1p, lambda x: x / (1 + Share(x))))
        found += [tidy, tail.factor(linear), tail.scaled(linear)]
        if not formula.has(sympy.exp, HyperbolicFunction, sympy.erf, sympy.erfc, sympy.sin, sympy.cos):
            tail = Tail(1)  # in the variable log|t|, powers become exponentials
            stretched = tail.scaled(tail.tidied(formula.xreplace({t: side * sympy.exp(t)})))
            found.append(stretched.xreplace({t: Log1p(side * t - 1)}))
    return _usable(found)


def derivative_forms(loss: Expr) -> list[list[Expr]]:
    """Formulas for L, for L′ and for L″, starting with the plain ones."""
    plain = [loss, loss.diff(t), loss.diff(t).diff(t)]
    found = [[formula] for formula in plain]
    for tail in Tail(1), Tail(-1):
        found[0].append(tidy := tail.tidied(loss))
        for order in 1, 2:
            # Each derivative comes from the tidy form of the one before, unless the plain one has become simpler.
            if count_ops(plain[order]) < count_ops(plain[order - 1]):
                terms = Add.make_args(tail.tidied(plain[order]))
            else:
                terms = [term.diff(t) for term in Add.make_args(tidy)]
            factored = Add(*map(tail.factor, terms))
            found[order] += [factored, tidy := tail.tidied(factored)]
        found[2].append(tail.scaled(tidy))
    return [_usable(formulas) for formulas in found]


def _usable(formulas: list[Expr]) -> list[Expr]:
    """Without repeats, and without those for a tail in which the formula is not real."""
    roots = {formula: formula.atoms(sympy.Pow, sympy.log, sympy.I) for formula in formulas}
    return [formula for formula, parts in roots.items() if all(p.has(t) or p.evalf().is_real for p in parts)]


def same(a: Expr, b: Expr) -> bool:
    """Whether two formulas are plainly equal, as are the two halves of log(1 + exp(−|t|)) + max(0, −t)."""
    return expand(Tail(1).tidied(a - b)) == 0
