"""The squared-loss formulas, derived in sympy. Importing this package does not import sympy."""

from typing import TYPE_CHECKING

from backdoor_theory.lazy import exports

if TYPE_CHECKING:
    from backdoor_theory.symbolic import symbols
    from backdoor_theory.symbolic.catalogue import alpha_star_squared, derivation, formula, h_mu, h_v
    from backdoor_theory.symbolic.closed_form import Formula
    from backdoor_theory.symbolic.normal import Phi
    from backdoor_theory.symbolic.steps import Derivation, Step

__all__ = [
    "Derivation",
    "Formula",
    "Phi",
    "Step",
    "alpha_star_squared",
    "derivation",
    "formula",
    "h_mu",
    "h_v",
    "symbols",
]
__getattr__, __dir__ = exports(
    __name__,
    {
        "catalogue": ["alpha_star_squared", "derivation", "formula", "h_mu", "h_v"],
        "closed_form": ["Formula"],
        "normal": ["Phi"],
        "steps": ["Derivation", "Step"],
        "symbols": [],
    },
)
