"""Derives all that a `Loss` holds from a sympy expression.

1. `reading` checks the expression, and `pieces` cuts it at its kinks.
2. `forms` writes L, L′ and L″ on each piece in several equal ways, with the help of `tails`.
3. `checks` proves that the loss is convex. `signs` does the proving, with `intervals` and `series`.
4. `survey` measures where each formula is accurate, and `stages` picks one for each range of margins.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import sympy

from backdoor_theory.losses.expression import checks
from backdoor_theory.losses.expression.forms import derivative_forms
from backdoor_theory.losses.expression.functions import t
from backdoor_theory.losses.expression.pieces import cut
from backdoor_theory.losses.expression.reading import is_rounded, read
from backdoor_theory.losses.expression.stages import Evaluator
from backdoor_theory.losses.expression.survey import Survey
from backdoor_theory.losses.kinks import Kink, Line


class Derived(NamedTuple):
    """The fields of a `Loss`, apart from its name."""

    value: Evaluator
    derivatives: Evaluator
    kernel: Callable[[Any], tuple[Any, Any]]
    decreasing: bool
    kinks: tuple[Kink, ...]
    lines: tuple[Line | None, ...]


def derive(given: sympy.Expr, assume_convex: bool) -> Derived:
    """See `Loss.from_expression`."""
    expression, rounded = read(given), is_rounded(given)
    pieces = cut(expression)
    for piece in pieces:
        checks.check_poles(piece)
        checks.check_growth(piece)
    values, derivatives = [], []
    for piece in pieces:
        forms = derivative_forms(piece.formula)
        value, slope, curvature = (Survey(piece, order, forms[order]) for order in range(3))
        checks.check_curvature(piece, curvature, assume_convex)
        values.append([value])
        derivatives.append([slope, curvature])
    kinks = tuple(checks.check_kink(left, right, rounded) for left, right in pairwise(pieces))
    for piece in pieces:
        checks.check_cuts(expression, piece, rounded)
    evaluator = Evaluator(derivatives)
    last_slope, _ = derivatives[-1]  # a convex loss has its largest slope on its last piece
    decreasing = not any(value > 0 for value in last_slope.values)
    lines = tuple(_line(slope) for slope, _ in derivatives)
    return Derived(Evaluator(values), evaluator, evaluator.kernel(), decreasing, kinks, lines)


def _line(slope: Survey) -> Line | None:
    for formula in slope.bounds.formulas:
        if not formula.diff(t).has(t):
            return Line(formula.subs(t, 0), formula.diff(t))
    return None
