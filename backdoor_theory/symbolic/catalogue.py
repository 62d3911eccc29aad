"""Every closed form and every derivation, by name."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from sympy import Derivative, Expr

from backdoor_theory.errors import InputError
from backdoor_theory.symbolic import symbols as s
from backdoor_theory.symbolic.closed_form import Formula
from backdoor_theory.symbolic.derivations import general, orthogonal, other_attacks, scores, spectra, variance
from backdoor_theory.symbolic.shape import rank
from backdoor_theory.symbolic.working import Derivation

#: The derivations that take a β, in the order in which they run.
CHAIN = {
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
OTHER_ATTACKS = {"any-mean": other_attacks.any_mean, "leaning": other_attacks.leaning}
DERIVATIONS = [*CHAIN, *OTHER_ATTACKS]
#: The cases from the widest to the narrowest, each with the last derivation that holds for it.
CASES = {"general": "variance", "orthogonal": "attack", "eigenvector": "eigenvector", "isotropic": "isotropic"}


class Entry(NamedTuple):
    summary: str
    quantities: Mapping[str, Expr]
    attacks: tuple[str, ...] = tuple(general.BETAS)


def _from(widest: str, quantity: Expr) -> dict[str, Expr]:
    return dict.fromkeys(list(CASES)[list(CASES).index(widest) :], quantity)


def _shape(summary: str, quantity: Expr) -> Entry:
    """A formula about the shape of a curve. These are derived for the paper's attack and an orthogonal trigger."""
    return Entry(summary, _from("orthogonal", quantity), ("relabel",))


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
    "dip-margin": _shape("Accuracy dips along α exactly if this is positive", scores.W_0),
    "dip": _shape("α² at the bottom of that dip", s.alpha_dip**2),
    "accuracy-gain": _shape("Has the sign of Acc(∞) − Acc(0)", scores.gain),
    "attack-peak": _shape("Attack success peaks at the root of this quartic", scores.P),
    "reach": _shape("The least α_test² at which an attack reaches 50%", s.alpha_reach**2),
    "dh-mu-dalpha": _shape("The slope of h_μ in α", Derivative(s.h_mu, s.alpha)),
    "dh-v-dalpha": _shape("The slope of h_v in α", Derivative(s.h_v, s.alpha)),
    "dh-mu-dphi": _shape("The slope of h_μ in φ", Derivative(s.h_mu, s.phi)),
    "dh-v-dphi": _shape("The slope of h_v in φ", Derivative(s.h_v, s.phi)),
    "dh-v-dg-vv": Entry("The slope of h_v in g_vv", {"orthogonal": Derivative(s.h_v, s.g_vv)}, ("relabel",)),
    "tau": Entry("τ from λ and κ", _from("isotropic", s.tau)),
    "rho": Entry("ρ from λ and τ", _from("isotropic", s.rho)),
}


def choose(choice: str, choices: Iterable[str], what: str) -> str:
    if choice not in list(choices):
        raise InputError(f"{choice!r} is not {what}; choose from {', '.join(choices)}")
    return choice


def derivation(name: str) -> Derivation:
    """The derivation called `name`.

    Those of the paper's attack run in this order: "fixed-point", "projections", "peak", "variance", "orthogonal",
    "accuracy", "attack", "eigenvector", "isotropic". For other attacks there are "any-mean" and "leaning".
    """
    choose(name, DERIVATIONS, "a derivation")
    return CHAIN[name](general.PAPER) if name in CHAIN else OTHER_ATTACKS[name]()


@cache
def formula(name: str, case: str | None = None, attack: str = "relabel") -> Formula:
    """The closed form that ``backdoor-theory formula`` lists as `name`.

    :param case: "general", "orthogonal", "eigenvector" or "isotropic". The default is the widest that it has.
    :param attack: "relabel", which is the paper's, "clean-label", or "leaning", which relabels with the symbol `lean`.
    """
    name = choose(str(name).replace("_", "-"), FORMULAS, "a formula")
    _, quantities, attacks = FORMULAS[name]
    case = next(iter(quantities)) if case is None else choose(case, quantities, f"a case of {name}")
    d = CHAIN[CASES[case]](general.BETAS[choose(attack, attacks, f"an attack for which {name} is derived")])
    implied = sorted(d.fixed | ({s.tau} if case == "isotropic" else set()), key=rank)
    return Formula(name, case, d.equations_for(quantities[case]), {symbol: d[symbol] for symbol in implied}, attack)


def alpha_star_squared(case: str = "general", attack: str = "relabel") -> Expr:
    """The square of the trigger strength at which h_v peaks (eqs 6, 8 and 21). The arguments are those of `formula`."""
    return formula("alpha-star", case, attack).expression


def h_mu(case: str = "general", attack: str = "relabel") -> Expr:
    """The benign projection E[μ'θ] (eqs 16, 7 and 19). The arguments are those of `formula`."""
    return formula("h-mu", case, attack).expression


def h_v(case: str = "general", attack: str = "relabel") -> Expr:
    """The trigger projection E[v'θ] (eqs 17, 5, 7 and 20). The arguments are those of `formula`."""
    return formula("h-v", case, attack).expression
