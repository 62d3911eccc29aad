"""The closed forms that the library derives beyond the paper."""

from sympy import Poly, Symbol, cancel, sqrt

from backdoor_theory.symbolic import alpha_star_squared, derivation, formula, h_v
from backdoor_theory.symbolic.shape import surd
from backdoor_theory.symbolic.symbols import alpha, alpha_test, delta, kappa, lam, tau
from verification.catalogue import Steps, claim
from verification.paper.closed_forms import proposition_9
from verification.paper.decomposition import accuracy_of_a_classifier, margins_and_variance, split_corrected
from verification.steps import holds, larger_root
from verification.verdicts import Verdict

root = Symbol("r", positive=True)


@claim("alpha-star", "The exact α*", Verdict.PROVED_GIVEN)
def exact_peak() -> Steps:
    """For any trigger, h_v peaks at the α* whose square `formula alpha-star` prints."""
    yield proposition_9
    d = derivation("peak")
    yield holds(
        "The slope of h_v is a quadratic over D_proj²", h_v().diff(alpha), "==", d["F_epsilon"] / d["D_proj"] ** 2
    )
    yield holds("The quadratic starts positive", d["F_epsilon"].subs(alpha, 0), ">", 0)
    yield from larger_root("α*", d["F_epsilon"], alpha, d["alpha_star"])
    a, b, r = surd(d["alpha_star"])
    yield holds("The formula is its square", alpha_star_squared().xreplace({sqrt(r): root}), "==", (a + b * root) ** 2)


@claim("peak-value", "The height of the peak", Verdict.PROVED_GIVEN)
def peak_value() -> Steps:
    """h_v(α*) is what `formula h-v-peak` prints."""
    yield exact_peak
    d = derivation("peak")
    a, b, r = surd(d["alpha_star"])
    height, rise = formula("h-v-peak").expression.xreplace({sqrt(r): root}), d["D_proj"].diff(alpha)
    difference = (d["A_epsilon"] / rise).subs(alpha, a + b * root)
    yield holds("The formula is A_ε/D_proj′ at α*", height, "==", difference)
    text = "h_v differs from that by a multiple of F_ε, which vanishes at α*"
    yield holds(text, d["A_epsilon"] - h_v() * rise, "==", d["F_epsilon"] / d["D_proj"])
    yield holds("A_ε is positive, so D_proj′ is not zero there", d["A_epsilon"], ">", 0)
    yield holds(
        "For an orthogonal trigger no α does better",
        h_v("orthogonal") ** 2,
        "<=",
        formula("h-v-peak", "orthogonal").expression ** 2,
    )


@claim("isotropic-tau", "τ for C = I", Verdict.PROVED_GIVEN)
def isotropic_tau() -> Steps:
    """For C = I, τ is the positive root of τ² + (λ + κ − 1)τ − λ. Both ρ and ω = 1 + λ/τ follow from it."""
    yield proposition_9
    quadratic, d = tau**2 + (lam + kappa - 1) * tau - lam, derivation("isotropic")
    residual = tau / derivation("fixed-point").results[tau].subs(delta, kappa / (lam + tau)) - 1
    yield holds("Eq 12 is this quadratic", residual * (lam + tau), "==", quadratic)
    yield from larger_root("τ", quadratic, tau, d.results[tau])
    excess = kappa * tau**2 / (lam + tau) ** 2 - d["rho"]
    yield holds("ρ = κτ²/(λ + τ)² where the quadratic vanishes", excess, "==", tau * quadratic / (lam + tau) ** 2)
    (a, b, r), (c, e, same) = surd(d.results[tau]), surd(d["omega"])
    yield holds("τ and ω hold the same root", r, "==", same)
    yield holds("In τ(ω − 1), the multiple of that root vanishes", a * e + b * (c - 1), "==", 0)
    yield holds("What is left is λ", a * (c - 1) + b * e * r, "==", lam)


@claim("scores", "The two scores", Verdict.PROVED_GIVEN)
def closed_scores() -> Steps:
    """For an orthogonal trigger, the closed forms of accuracy and attack success are Φ of a mean margin over σ."""
    yield from (split_corrected, accuracy_of_a_classifier)
    (benign, triggered, variance), d = margins_and_variance(), derivation("attack")
    general = derivation("accuracy")[formula("sigma2").expression]
    yield holds("σ² is the general one, specialised", variance, "==", general)
    yield holds("It is positive", variance, ">", 0)
    for name, margin in [("clean-accuracy", benign), ("attack-success", triggered)]:
        score = formula(name, "orthogonal").expression.args[0]
        yield holds(f"The square of the argument in {name}", score**2, "==", margin**2 / variance)
        rational = score.replace(lambda e: e.is_Pow and not e.exp.is_Integer, lambda _: 1)
        yield holds(
            "Without its square roots it is the margin times D_proj, so the signs agree",
            rational,
            "==",
            margin * d["D_proj"],
        )
    yield holds("D_proj is positive", d["D_proj"], ">", 0)


@claim("reach", "Reaching 50%", Verdict.PROVED_GIVEN)
def reach() -> Steps:
    """For an orthogonal trigger, some α gives attack success of 1/2 or more exactly if α_test ≥ α_reach."""
    yield closed_scores
    (_, triggered, _), least = margins_and_variance(), formula("reach").expression
    below = formula("denominator", "orthogonal").expression
    second, first, constant = Poly(cancel(triggered * below), alpha).all_coeffs()
    parabola, vertex = constant + first * alpha + second * alpha**2, cancel(-first / (2 * second))
    yield holds("The triggered margin is a parabola in α, divided by D_proj", triggered, "==", parabola / below)
    best = parabola.subs(alpha, vertex)
    yield holds("Its vertex is at a positive α", vertex, ">", 0)
    yield holds("No α does better", parabola, "<=", best)
    yield holds("It is enough if α_test ≥ α_reach", best, ">=", 0, (alpha_test**2, ">=", least))
    yield holds("Otherwise it is not", best, "<", 0, (alpha_test**2, "<", least))
