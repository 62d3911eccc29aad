"""Every closed form and every derivation, by name."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from sympy import Derivative, Expr

from backdoor_theory.errors import InputError
from backdoor_theory.symbolic import symbols as s
from backdoor_theory.symbolic.closed_form import Formula
from backdoor_theory.symbolic.derivations import general, orthogonal, scores, spectra, variance
from backdoor_theory.symbolic.shape import rank
from backdoor_theory.symbolic.steps import Derivation

DERIVATIONS = {
    "fixed-point": general.fixed_point,
    "projections": general.projections,
    "peak": general.peak,
    "variance": variance.variance,
    "orthogonal": orthogonal.orthogonal,
    "accuracy": scores.accuracy,
    "attack": scores.attack,
    "eigenvector": spectra.eigenvector,
    "isotropic": spectra.isotropic,
}
#: The cases from the widest to the narrowest, each with the last derivation that holds for it.
CASES = {"general": "variance", "orthogonal": "attack", "eigenvector": "eigenvector", "isotropic": "isotropic"}


class Entry(NamedTuple):
    summary: str
    quantities: Mapping[str, Expr]


def _from(widest: str, quantity: Expr) -> dict[str, Expr]:
    return dict.fromkeys(list(CASES)[list(CASES).index(widest) :], quantity)


FORMULAS = {
    "alpha-star": Entry("α*², where h_v peaks", _from("general", s.alpha_star**2)),
    "h-v-peak": Entry("The value of h_v at its peak", _from("general", s.h_v_peak)),
    "h-mu": Entry("The benign projection", _from("general", s.h_mu)),
    "h-v": Entry("The trigger projection", _from("general", s.h_v)),
    "denominator": Entry(
        "The denominator of both projections", _from("general", general.D_proj) | _from("eigenvector", spectra.D_eig)
    ),
    "eta1": Entry("The weight of the clean samples", _from("general", s.eta1)),
    "eta2": Entry("The weight of the poisoned samples", _from("general", s.eta2)),
    "gamma": Entry("The mean square of the loss's slope", _from("general", s.gamma)),
    "sigma2": Entry("The variance of a test margin", _from("general", s.sigma2)),
    "zeta": Entry("The noise floor in that variance", _from("general", s.zeta)),
    "clean-accuracy": Entry("Accuracy on clean test samples", _from("general", s.clean_accuracy)),
    "attack-success": Entry("Attack success at the test trigger", _from("general", s.attack_success)),
    "dip-margin": Entry("Accuracy dips along α exactly if this is positive", _from("orthogonal", scores.W_0)),
    "dip": Entry("α² at the bottom of that dip", _from("orthogonal", s.alpha_dip**2)),
    "accuracy-gain": Entry("Has the sign of Acc(∞) − Acc(0)", _from("orthogonal", scores.gain)),
    "attack-peak": Entry("Attack success peaks at the root of this quartic", _from("orthogonal", scores.P)),
    "reach": Entry("The least α_test² at which an attack reaches 50%", _from("orthogonal", s.alpha_reach**2)),
    "dh-mu-dalpha": Entry("The slope of h_μ in α", _from("orthogonal", Derivative(s.h_mu, s.alpha))),
    "dh-v-dalpha": Entry("The slope of h_v in α", _from("orthogonal", Derivative(s.h_v, s.alpha))),
    "dh-mu-dphi": Entry("The slope of h_μ in φ", _from("orthogonal", Derivative(s.h_mu, s.phi))),
    "dh-v-dphi": Entry("The slope of h_v in φ", _from("orthogonal", Derivative(s.h_v, s.phi))),
    "dh-v-dg-vv": Entry("The slope of h_v in g_vv", {"orthogonal": Derivative(s.h_v, s.g_vv)}),
    "tau": Entry("τ from λ and κ", _from("isotropic", s.tau)),
    "rho": Entry("The gain of the noise loop", _from("isotropic", s.rho)),
}


def choose(choice: str, choices: Iterable[str], what: str) -> str:
    if choice not in list(choices):
        raise InputError(f"{choice!r} is not {what}; choose from {', '.join(choices)}")
    return choice


def derivation(name: str) -> Derivation:
    """The derivation called `name`.

    They run in this order: "fixed-point", "projections", "peak", "variance", "orthogonal", "accuracy", "attack",
    "eigenvector", "isotropic".
    """
    return DERIVATIONS[choose(name, DERIVATIONS, "a derivation")]()


@cache
def formula(name: str, case: str | None = None) -> Formula:
    """The closed form that ``backdoor-theory formula`` lists as `name`, by default in the widest case that it has."""
    name = choose(str(name).replace("_", "-"), FORMULAS, "a formula")
    quantities = FORMULAS[name].quantities
    case = next(iter(quantities)) if case is None else choose(case, quantities, f"a case of {name}")
    d = derivation(CASES[case])
    implied = sorted(d.fixed | ({s.tau} if case == "isotropic" else set()), key=rank)
    return Formula(name, case, d.equations_for(quantities[case]), {symbol: d[symbol] for symbol in implied})


def alpha_star_squared(case: str = "general") -> Expr:
    """The square of the trigger strength at which h_v peaks (eqs 6, 8 and 21). It is exact in the general case too.

    :param case: "general", "orthogonal", "eigenvector" or "isotropic".
    """
    return formula("alpha-star", case).expression


def h_mu(case: str = "general") -> Expr:
    """The benign projection E[μ'θ] (eqs 16, 7 and 19), in any of the four cases."""
    return formula("h-mu", case).expression


def h_v(case: str = "general") -> Expr:
    """The trigger projection E[v'θ] (eqs 17, 5, 7 and 20), in any of the four cases."""
    return formula("h-v", case).expression
