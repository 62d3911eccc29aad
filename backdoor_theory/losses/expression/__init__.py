"""Derives a `Loss` from a sympy expression.

`reading` checks the expression and `pieces` cuts it at its kinks. For each piece, `forms` writes L, L′ and L″ in
several equal ways with the help of `tails`, `intervals` bounds them, `checks` looks for poles and dents, and `stages`
picks the accurate formula for each range of margins. `tape` runs a formula in any arithmetic.
"""

from itertools import pairwise

import sympy

from backdoor_theory.losses.expression import checks
from backdoor_theory.losses.expression.forms import forms
from backdoor_theory.losses.expression.functions import t
from backdoor_theory.losses.expression.intervals import Enclosure
from backdoor_theory.losses.expression.pieces import Piece, cut
from backdoor_theory.losses.expression.probes import probes
from backdoor_theory.losses.expression.reading import read
from backdoor_theory.losses.expression.stages import Evaluator, Survey
from backdoor_theory.losses.kinks import Line


def derive(expression: sympy.Expr) -> tuple:
    """See `Loss.from_expression`."""
    pieces = cut(read(expression))
    values, slopes, curvatures = zip(*map(_survey, pieces), strict=True)
    tolerance = 1e-13 if expression.has(sympy.Float) else 1e-45
    kinks = tuple(checks.kink(left, right, tolerance) for left, right in pairwise(pieces))
    derivatives = Evaluator(pieces, list(zip(slopes, curvatures, strict=True)))
    decreasing = not any(slope > 0 for slope in slopes[-1].values)
    return Evaluator(pieces, list(zip(values))), derivatives, derivatives, decreasing, kinks, tuple(map(_line, slopes))


def _survey(piece: Piece) -> list[Survey]:
    """Check a piece, and survey the formulas for L, L′ and L″ on it."""
    value, slope, curvature = map(Enclosure, forms(piece.formula))
    points = probes(piece.formula, piece.low, piece.high)
    checks.check_finite(value, points)
    checks.check_convex(curvature, points)
    for end in piece.low, piece.high:
        if end.is_infinite:
            checks.check_growth(piece.formula, int(sympy.sign(end)))
    return [Survey(piece, bounds) for bounds in (value, slope, curvature)]


def _line(slope: Survey) -> Line | None:
    for formula in slope.bounds.formulas:
        if not formula.diff(t).has(t):
            return Line(formula.subs(t, 0), formula.diff(t))
    return None
