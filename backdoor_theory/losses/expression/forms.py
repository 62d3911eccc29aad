"""Formulas that equal a loss and its derivatives, but round differently."""

from itertools import pairwise

import sympy
from sympy import Add, Expr, Mul, count_ops
from sympy.simplify.fu import TR8

from backdoor_theory.losses.expression.algebra import centres, expand, is_small
from backdoor_theory.losses.expression.functions import Log1p, Share, t
from backdoor_theory.losses.expression.tails import Tail


def equal_forms(formula: Expr) -> list[Expr]:
    """Formulas for one function, so that in each tail interval arithmetic on one of them can show its sign."""
    if formula.is_polynomial(t):
        return list(dict.fromkeys([formula, sympy.factor(formula) if is_small(formula) else formula]))
    found = [formula, _over_one_denominator(formula), _as_single_waves(formula)]
    for side in 1, -1:
        tail = Tail(side)
        tidy = tail.tidied(tail.factor(formula))
        without_logs = tail.tidied(tidy.replace(Log1p, lambda x: x / (1 + Share(x))))
        found += [tidy, tail.scaled(without_logs)]
    return _usable(found)


def _over_one_denominator(formula: Expr) -> Expr:
    """The formula as one fraction, in whose numerator the terms that cancel have gone."""
    return Mul(*map(expand, Mul.make_args(sympy.together(formula)))) if formula.is_Add else formula


def _as_single_waves(formula: Expr) -> Expr:
    """Each a·sin x + b·cos x as one sine, whose bounds are its true amplitude. Products of waves become sums first."""
    if not formula.has(sympy.sin, sympy.cos):
        return formula
    formula = TR8(formula)
    for x in sympy.ordered(wave.args[0] for wave in formula.atoms(sympy.sin)):
        a, b = formula.coeff(sympy.sin(x)), formula.coeff(sympy.cos(x))
        if a.is_number and b.is_number and a * b != 0:
            single = a * sympy.sqrt(1 + (b / a) ** 2) * sympy.sin(x + sympy.atan(b / a))
            formula += single - a * sympy.sin(x) - b * sympy.cos(x)
    return formula


def derivative_forms(loss: Expr) -> list[list[Expr]]:
    """Formulas for L, for L′ and for L″, starting with the plain ones.

    They are rewritten around the centre at which the loss is simplest, so that (1 − t)² is never multiplied out.
    """
    centre = min(centres(loss)[:4], key=lambda centre: count_ops(_shifted(loss, centre)))
    tails = [_in_tail(_shifted(loss, centre), Tail(side)) for side in (1, -1)]
    return [
        _usable([plain, *(formula.xreplace({t: t - centre}) for formula in right + left)])
        for plain, right, left in zip(_derivatives(loss), *tails, strict=True)
    ]


def _derivatives(loss: Expr) -> list[Expr]:
    return [loss, slope := loss.diff(t), slope.diff(t)]


def _shifted(formula: Expr, centre: Expr) -> Expr:
    moved = formula.xreplace({t: t + centre})
    return moved.replace(lambda e: e.is_Add and e.is_polynomial(t), lambda e: min(e, expand(e), key=count_ops))


def _in_tail(loss: Expr, tail: Tail) -> list[list[Expr]]:
    """Each derivative comes from the tidy form of the one before, unless differentiating made the plain one simpler."""
    plain, tidy = _derivatives(loss), tail.tidied(loss)
    found = [[tidy]]
    for before, derivative in pairwise(plain):
        if count_ops(derivative) < count_ops(before):
            terms = Add.make_args(tail.tidied(derivative))
        else:
            terms = [term.diff(t) for term in Add.make_args(tidy)]
        factored = Add(*map(tail.factor, terms))
        found.append([factored, tidy := tail.tidied(factored)])
    found[2].append(tail.scaled(tidy))
    return found


def _usable(formulas: list[Expr]) -> list[Expr]:
    """Without repeats, and without those for a tail in which the formula is not real."""
    roots = {formula: formula.atoms(sympy.Pow, sympy.log, sympy.I) for formula in formulas}
    return [formula for formula, parts in roots.items() if all(p.has(t) or p.evalf().is_real for p in parts)]


def same(a: Expr, b: Expr) -> bool:
    """Whether two formulas are plainly equal, as are the two halves of log(1 + exp(−|t|)) + max(0, −t)."""
    return expand(Tail(1).tidied(a - b)) == 0
