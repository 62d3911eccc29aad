"""Refuses a loss that the theory does not cover: one that is not finite, not convex, or grows too fast."""

from typing import NoReturn

import gmpy2
import sympy
from sympy import Expr

from backdoor_theory.errors import InputError
from backdoor_theory.losses.expression.forms import equal_forms
from backdoor_theory.losses.expression.functions import t
from backdoor_theory.losses.expression.intervals import Bounds, as_ratio
from backdoor_theory.losses.expression.pieces import Piece, not_finite, settle, value_at
from backdoor_theory.losses.expression.signs import Undecided, find_exception, inner_ends
from backdoor_theory.losses.expression.survey import Survey
from backdoor_theory.losses.expression.tails import Tail, mp
from backdoor_theory.losses.kinks import Kink

#: How far rounded floats may move a value, relative to the size of its terms.
ROUNDING = 1e-14
#: A proof of convexity tries to cover every double. It is enough if it gets this far from zero and finds no dent.
FAR_ENOUGH = 1e12


def _not_convex(evidence: str) -> NoReturn:
    raise InputError(f"the loss is not convex: {evidence}")


def check_growth(piece: Piece) -> None:
    """E L(σZ) is finite for every σ only if log L(t) / t² tends to zero."""
    for side in [side for side, end in ((-1, piece.low), (1, piece.high)) if end.is_infinite]:
        tails = Tail(side, 1e30), Tail(side, 1e60)
        near, far = (mp.log(1 + abs(tail.size(piece.formula))) / tail.far**2 for tail in tails)
        if far > 0.99 * near or near > 1:
            raise InputError(
                f"the loss grows like exp(t²) or faster as t → {'+' if side > 0 else '−'}∞, "
                "so its Gaussian expectations diverge"
            )


def check_curvature(piece: Piece, curvature: Survey, assume_convex: bool) -> None:
    """Prove that L″ ≥ 0 throughout a piece. A point where it is negative is called a dent."""
    try:
        dent = _find_dent(piece, curvature)
    except Undecided as stop:
        if assume_convex or abs(stop.args[0]) > FAR_ENOUGH:
            return
        raise InputError(
            f"could not prove that the loss is convex near t = {stop.args[0]:.6g}, nor that it is not; "
            "if you know that it is, pass assume_convex=True"
        ) from None
    if dent is not None:
        low, high = inner_ends(piece.low, piece.high)
        for digits in range(1, 1000):  # find the shortest decimal that shows the dent
            text = f"{gmpy2.mpfr(dent, 4000):.{digits}g}"
            if low <= gmpy2.mpq(text) <= high and (value := curvature.bounds.resolve(gmpy2.mpq(text), 24)) < 0:
                break
        _not_convex(f"L″({text}) = {value:.3g}")


def _find_dent(piece: Piece, curvature: Survey) -> gmpy2.mpq | None:
    """A dent among the probes, as near to ±1 as possible. If they show none, the proof of the sign decides."""
    probes = [probe for probe, value in zip(curvature.probes, curvature.values, strict=True) if value < 0]
    if probes:
        return gmpy2.mpq(min(probes, key=lambda probe: abs(abs(probe) - 1)))
    bounds = Bounds([*curvature.bounds.formulas, *equal_forms(curvature.bounds.formulas[0])])
    found = find_exception(bounds, curvature.series, 1, [piece.low, *piece.seams, piece.high])
    return None if found is None else as_ratio(found)


def _limits(formula: Expr, at: Expr, side: int) -> list[Expr]:
    """L and L′ as t tends to `at` from one side."""
    step = sympy.Dummy(positive=True)  # its sign lets sympy differentiate (−t)^(3/2) without dividing by t
    near = formula.subs(t, at + side * step)
    limits = []
    for e in near, side * sympy.powsimp(near.diff(step)):
        limits.append(sympy.limit(e, step, 0) if e.subs(step, 0) is sympy.nan else e.subs(step, 0))
    return limits


def _size(e: Expr, at: Expr) -> Expr:
    """The size that a formula would have at a point if none of its terms cancelled."""
    if e.is_Add or e.is_Mul:
        return e.func(*(_size(part, at) for part in e.args))
    return _size(e.base, at) ** e.exp if e.is_Pow and e.exp.is_positive else abs(e.subs(t, at).evalf())


def _rise(a: Expr, b: Expr, at: Expr, rounded: list[Expr]) -> Expr:
    """b − a, or 0 if it is no more than the rounding of the floats in the formulas `rounded`."""
    rise, allowed = settle(b - a), ROUNDING * sum(_size(formula, at) for formula in rounded)
    return sympy.S.Zero if sympy.S(allowed).is_real and abs(rise) <= allowed else rise


def check_poles(piece: Piece) -> None:
    """The loss has a finite limit at each end of a piece."""
    for at, side in (piece.low, 1), (piece.high, -1):
        if at.is_finite and not settle(_limits(piece.formula, at, side)[0]).is_real:
            not_finite(at)


def check_cuts(expression: Expr, piece: Piece, rounded: bool) -> None:
    """At the left end of a piece and at its seams, the value of the loss is its limit, or else 0/0."""
    for at in [at for at in (piece.low, *piece.seams) if at.is_finite]:
        value = value_at(expression, at)
        if value.is_infinite:
            not_finite(at)
        if not settle(value).is_real:
            continue
        limit = _limits(piece.formula, at, 1)[0]
        if _rise(limit, value, at, [piece.formula] if rounded else []):
            _not_convex(f"it is {float(settle(value)):.6g} at t = {at}, but {float(settle(limit)):.6g} on both sides")


def check_kink(left: Piece, right: Piece, rounded: bool) -> Kink:
    """The kink between two pieces. The loss must not jump there, nor its slope fall."""
    at, formulas = left.high, [left.formula, right.formula] if rounded else []
    (a, before), (b, after) = _limits(left.formula, at, -1), _limits(right.formula, at, 1)
    if not (settle(before).is_real and settle(after).is_real):
        _not_convex(f"it has no finite slope at t = {at}")
    if _rise(a, b, at, formulas):
        _not_convex(f"it jumps from {float(settle(a)):.6g} to {float(settle(b)):.6g} at t = {at}")
    before, after = (slope if settle(slope) else sympy.S.Zero for slope in (before, after))
    rise = _rise(before, after, at, [formula.diff(t) for formula in formulas])
    if rise < 0:
        _not_convex(
            f"its slope falls from {float(before):.6g} to {float(after):.6g} at t = {at}, by {(-rise).evalf(3)}"
        )
    return Kink(at, before, after) if rise else Kink(at, *[min(before, after, key=sympy.count_ops)] * 2)
