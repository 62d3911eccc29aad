"""Total derivatives. τ depends on λ and κ, which sympy's ``diff`` does not know."""

import sympy
from sympy import Expr, Symbol

from backdoor_theory.errors import InputError
from backdoor_theory.symbolic import symbols as s
from backdoor_theory.symbolic.derivations.spectra import tau_quadratic
from backdoor_theory.symbolic.shape import root, tidy

OF_THE_ATTACK = {s.phi, s.alpha, s.alpha_test, s.lean}
OF_ISOTROPIC_DATA = {s.kappa, s.lam, s.mean_norm}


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
