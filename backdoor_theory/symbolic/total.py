"""Total derivatives. τ depends on λ and κ, which sympy's ``diff`` does not know."""

from functools import cache

import sympy
from sympy import Expr, Symbol

from backdoor_theory.errors import InputError
from backdoor_theory.symbolic import symbols as s
from backdoor_theory.symbolic.catalogue import FORMULAS, formula
from backdoor_theory.symbolic.derivations.spectra import tau_quadratic
from backdoor_theory.symbolic.shape import root, tidy

OF_THE_ATTACK = {s.phi, s.alpha, s.alpha_test, s.lean}
OF_ISOTROPIC_DATA = {s.kappa, s.lam, s.mean_norm}
#: Values at which no two formulas agree by accident, a step in λ there, and the relative gap of two equal slopes.
GENERIC_POINT = {getattr(s, name): sympy.Float(i + 5.1, 50) ** -0.5 for i, name in enumerate(s.PARAMETERS)}
STEP, SAME = sympy.Rational(1, 10**20), 1e-11


def derivative(expression: Expr, variable: str | Symbol) -> Expr:
    """The total derivative of `expression`, which follows the change of τ where ``diff`` would hold τ fixed.

    Only for isotropic data is it known how τ changes. So a derivative in "lam", "kappa" or "mean_norm" takes C = I, and
    needs an expression in the letters of that case. A derivative in "phi", "alpha", "alpha_test" or "lean" takes any
    case.

    :raises InputError: If `expression` has a symbol whose dependence on `variable` cannot be followed.
    """
    variables = {symbol.name: symbol for symbol in OF_THE_ATTACK | OF_ISOTROPIC_DATA}
    if str(variable) not in variables:
        raise InputError(f"cannot differentiate in {variable!r}; choose from {', '.join(sorted(variables))}")
    if not isinstance(expression, Expr | int | float):
        raise InputError(
            f"expected a sympy expression, such as a formula's .expression, not {type(expression).__name__}"
        )
    symbol, expression = variables[str(variable)], sympy.sympify(expression)
    followed = {*variables.values(), s.tau}
    if symbol in OF_THE_ATTACK:
        followed = {getattr(s, name) for name in s.PARAMETERS}
    if lost := sorted(map(str, expression.free_symbols - followed)):
        hint = "a formula's .expression" if symbol in OF_THE_ATTACK else 'the "isotropic" case of a formula'
        raise InputError(f"cannot follow the dependence of {', '.join(lost)} on {symbol}; differentiate {hint}")
    if symbol not in (s.lam, s.kappa) or not expression.has(s.tau):
        return expression.diff(symbol)
    # Differentiate the equation for τ. It also gives κ, so that the result is in λ and τ, which are independent.
    quadratic = tau_quadratic()
    kappa = {s.kappa: tidy(root(quadratic, s.kappa))}
    tau_slope = tidy((-quadratic.diff(symbol) / quadratic.diff(s.tau)).xreplace(kappa))
    return (expression.diff(symbol) + expression.diff(s.tau) * tau_slope).xreplace(kappa)


def is_slope_at_fixed_tau(expression: Expr) -> bool:
    """Whether `expression` is, up to its sign, what ``diff`` gives for one of the library's formulas in λ.

    An expression does not record how it was made, so the two are compared by their values at one point.
    """
    letters = expression.free_symbols
    if not {s.lam, s.tau} <= letters <= GENERIC_POINT.keys() or expression.has(sympy.Derivative):
        return False
    size = abs(expression.xreplace(GENERIC_POINT).evalf())
    case = "eigenvector" if letters & {s.var_mu, s.var_v} else "isotropic"
    attacks = ["leaning"] if s.lean in letters else ["relabel", "clean-label"]
    return size.is_positive is True and any(
        abs(slope / size - 1) < SAME for attack in attacks for slope in _slopes_at_fixed_tau(case, attack)
    )


@cache
def _slopes_at_fixed_tau(case: str, attack: str) -> list[Expr]:
    """The size of the partial derivative in λ, at the generic point, of each formula that holds τ."""
    names = (name for name, entry in FORMULAS.items() if case in entry.quantities and attack in entry.attacks)
    expressions = (formula(name, case, attack).expression for name in names)
    moved = GENERIC_POINT | {s.lam: GENERIC_POINT[s.lam] + STEP}
    return [abs((f.xreplace(moved) - f.xreplace(GENERIC_POINT)).evalf() / STEP) for f in expressions if f.has(s.tau)]
