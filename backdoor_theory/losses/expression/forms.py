"""Formulas that equal a loss and its derivatives, but round differently."""

from collections.abc import Iterator

import sympy
from sympy import Add, Expr, count_ops
from sympy.functions.elementary.hyperbolic import HyperbolicFunction

from backdoor_theory.losses.expression.algebra import centres, expand, is_small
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
    found = [[formula] for formula in _derivatives(loss)]
    centre, centred = min(((c, _shifted(loss, c)) for c in centres(loss)[:4]), key=lambda pair: count_ops(pair[1]))
    plain = _derivatives(centred)
    for side in 1, -1:
        for order, formula in _rewritten(plain, Tail(side)):
            found[order].append(formula.xreplace({t: t - centre}))
    for formulas in found:
        if formulas[0].is_polynomial(t) and is_small(formulas[0]):
            formulas.insert(1, sympy.factor(formulas[0]))
    return [_usable(formulas) for formulas in found]


def _usable(formulas: list[Expr]) -> list[Expr]:
    """Without repeats, and without those for a tail in which the formula is not real."""
    roots = {formula: formula.atoms(sympy.Pow, sympy.log, sympy.I) for formula in formulas}
    return [formula for formula, parts in roots.items() if all(p.has(t) or p.evalf().is_real for p in parts)]


def _derivatives(loss: Expr) -> list[Expr]:
    return [loss, slope := loss.diff(t), slope.diff(t)]


def _rewritten(plain: list[Expr], tail: Tail) -> Iterator[tuple[int, Expr]]:
    """Each derivative comes from the tidy form of the one before, unless differentiating made the plain one simpler."""
    yield 0, (formula := tail.tidied(plain[0]))
    for order in 1, 2:
        if count_ops(plain[order]) < count_ops(plain[order - 1]):
            terms = [*Add.make_args(tail.tidied(plain[order]))]
        else:
            terms = [term.diff(t) for term in Add.make_args(formula)]
        yield order, (factored := Add(*map(tail.factor, terms)))
        yield order, (formula := tail.tidied(factored))
    yield 2, tail.scaled(formula)


def _shifted(formula: Expr, centre: Expr) -> Expr:
    moved = formula.xreplace({t: t + centre})
    return moved.replace(lambda e: e.is_Add and e.is_polynomial(t), lambda e: min(e, expand(e), key=count_ops))


def same(a: Expr, b: Expr) -> bool:
    """Whether two formulas are plainly equal, as are the two halves of log(1 + exp(−|t|)) + max(0, −t)."""
    return expand(Tail(1).tidied(a - b)) == 0
