"""Conclusions that do not hold as they are worded, each followed by the true statement."""

import math
from dataclasses import replace
from functools import partial

from sympy import Poly, Rational, cancel, symbols

from backdoor_theory import Solution
from backdoor_theory.symbolic import derivation, formula, h_mu, h_v
from backdoor_theory.symbolic.derivations.scores import score_slope
from backdoor_theory.symbolic.shape import tidy
from backdoor_theory.symbolic.symbols import alpha, b_v, eta1, eta2, g_mumu, g_muv, g_vv, phi, rho, tau, var_v
from verification import cases
from verification.cases import PLANE
from verification.catalogue import Steps, claim
from verification.paper.closed_forms import proposition_2, proposition_5, proposition_9, theorem_1
from verification.paper.convex_losses import PROJECTIONS, proposition_7, proposition_8
from verification.paper.decomposition import accuracy_of_a_classifier, margins_and_variance, split_corrected
from verification.paper.extensions import closed_scores
from verification.steps import Argued, Assumed, EnclosedAbove, Interval, fails, holds, printed
from verification.verdicts import Verdict

t, w = symbols("t w", positive=True)


def squared_score(solution: Solution) -> Interval:
    """Bounds on h_μ·|h_μ|/σ², which rises with clean accuracy."""
    bounds = solution.enclosure()
    corners = [benign * abs(benign) / variance for benign in bounds["h_mu"] for variance in bounds["sigma2"]]
    return min(corners), max(corners)


def logistic_ends() -> tuple[Interval, Interval]:
    start, end = (cases.SKEW_MEAN.solve(loss="logistic", alpha=strength) for strength in (0, math.inf))
    return squared_score(start), squared_score(end)


def overshoot(loss: str, strength: int) -> tuple[Interval, Interval]:
    model = replace(cases.NOISY_TRIGGER, loss=loss)
    return model.solve(alpha=strength).enclosure()["h_mu"], model.benign().enclosure()["h_mu"]


@claim("accuracy", "Section 4 and Appendix C.2", Verdict.REFUTED, correction="accuracy-corrected")
def accuracy() -> Steps:
    """Clean accuracy increases with α."""
    yield closed_scores
    benign, _, variance = margins_and_variance()
    yield holds("Accuracy moves with h_μ²/σ², since h_μ is positive", benign, ">", 0)
    yield fails("Its slope, for C = I in the plane", (benign**2 / variance).diff(alpha), ">=", 0, PLANE.at(1))
    yield fails("Its slope, for C = I and p/n = 3/10", (benign**2 / variance).diff(alpha), ">=", 0, cases.EXAMPLE.at(1))


@claim("accuracy-ends", "Sections 3 and 4", Verdict.REFUTED, correction="accuracy-corrected")
def accuracy_ends() -> Steps:
    """For any loss and trigger, accuracy at α = ∞ is at least that at α = 0."""
    yield from (split_corrected, accuracy_of_a_classifier)
    benign, variance = (formula(name).expression.xreplace(cases.TILTED_EXAMPLE.at()) for name in ("h-mu", "sigma2"))
    yield holds("With the squared loss and a tilted trigger, h_μ is positive", benign, ">", 0)
    ratio = tidy(benign**2 / variance)
    top, bottom = (Poly(part, alpha) for part in ratio.as_numer_denom())
    start, end = ratio.subs(alpha, 0), top.nth(bottom.degree()) / bottom.LC()
    yield holds("h_μ²/σ² is within 10/α of its limit", (benign**2 / variance - end) ** 2 * alpha**2, "<", 100)
    yield fails(f"That limit, {end}, is at least its value at α = 0, {start}", end, ">=", start, {})
    yield EnclosedAbove("With the logistic loss, h_μ²/σ² at α = 0 is at most its value at α = ∞", logistic_ends)
    yield Assumed("the uniqueness of the solution of Theorem 1")
    yield Assumed("the vanishing of the poisoned terms of Theorem 1 as α → ∞")


@claim("accuracy-corrected", "Accuracy along α", Verdict.PROVED_GIVEN)
def accuracy_corrected() -> Steps:
    """For the squared loss and an orthogonal trigger, accuracy dips once if W₀ > 0, as it always does at κ = 0, and
    otherwise rises throughout. It ends above its start if κ > 0, and level with it at κ = 0."""
    yield closed_scores
    (benign, _, variance), d = margins_and_variance(), derivation("accuracy")
    ratio, dip = benign**2 / variance, formula("dip").expression
    yield holds("Accuracy moves with h_μ²/σ², since h_μ is positive", benign, ">", 0)
    strength, scale = tau * phi * g_vv, (1 - rho) * (tau * g_mumu) ** 2
    weight = strength * (1 - phi) * (2 * rho + b_v * d["Q"])
    factor = 2 * scale * phi * d["N"] * d["Q"] * weight * strength * alpha / d["V"] ** 2
    yield holds("Its slope is a factor times α² − α_dip²", ratio.diff(alpha), "==", factor * (alpha**2 - dip))
    yield holds("The factor is positive", factor, ">", 0)
    yield holds("α_dip² is W₀ over a weight", dip, "==", formula("dip-margin").expression / weight)
    yield holds("The weight is positive", weight, ">", 0)
    yield holds("Without noise, W₀ is positive", d["W_0"].subs(rho, 0), ">", 0)
    yield holds("h_μ²/σ² is a constant times N²/V", ratio, "==", scale * d["N"] ** 2 / d["V"])
    top, bottom = Poly(d["N"] ** 2, alpha), Poly(d["V"], alpha)
    change = top.LC() / bottom.LC() - top.TC() / bottom.TC()
    yield holds("With noise, N²/V ends above its start", change, ">", 0, (rho, ">", 0))
    yield holds("Without noise, it ends level", change.subs(rho, 0), "==", 0)
    gain = formula("accuracy-gain").expression * strength**2 / (bottom.LC() * bottom.TC())
    yield holds("The change is a positive multiple of the formula accuracy-gain", change, "==", gain)


@claim("ordering", "After Proposition 8", Verdict.REFUTED, correction="ordering-corrected")
def ordering() -> Steps:
    """μ'θ(α) rises from μ'θ(0) toward μ'θ_ben, and so stays below it."""
    yield Assumed("Stein's lemma")
    yield EnclosedAbove("With the logistic loss, h_μ(20) is at most μ'θ_ben", partial(overshoot, "logistic", 20))
    yield EnclosedAbove("With the exponential loss, h_μ(15) is at most μ'θ_ben", partial(overshoot, "exponential", 15))


@claim("ordering-corrected", "The benign ordering", Verdict.ARGUED)
def ordering_corrected() -> Steps:
    """A gradient step from θ_ben lowers μ'θ, and μ'θ(0) < μ'θ_ben if μ is an eigenvector."""
    yield from (proposition_8, proposition_7)
    yield Argued("This restates Propositions 8 and 7", "errors")


@claim("prop6-any-loss", "Proposition 6 as printed", Verdict.ARGUED_FALSE, correction="prop6")
def proposition_6_without_assumption_3() -> Steps:
    """h_v is maximised at a finite α > 0 for any strictly convex loss: the statement cites only Assumptions 1 and 2."""
    yield proposition_2
    yield Argued("Reflecting the squared loss negates the minimiser, and so h_v", "errors", refutes=True)


@claim("peaks", "A reading of Section 4", Verdict.REFUTED, correction="peaks-corrected")
def peaks() -> Steps:
    """Attack success follows h_v, and so peaks at the same α*."""
    yield closed_scores
    _, triggered, variance = margins_and_variance()
    product = score_slope(triggered, variance, alpha) * h_v("orthogonal").diff(alpha)
    yield fails("The slopes of attack success and of h_v have one sign", product, ">=", 0, PLANE.at(Rational(5, 2)))


@claim("peaks-corrected", "The peak of attack success", Verdict.PROVED_GIVEN)
def peaks_corrected() -> Steps:
    """For the squared loss and an orthogonal trigger, attack success has one peak, at the positive root of a quartic P.
    At κ = 0 that is where accuracy is lowest."""
    yield from (closed_scores, accuracy_corrected)
    (_, triggered, variance), d, quartic = (
        margins_and_variance(),
        derivation("attack"),
        formula("attack-peak").expression,
    )
    factor = 2 * tau * phi * g_vv * d["Q"] / ((1 - rho) * d["D_proj"] ** 3)
    yield holds(
        "The score's slope, times 2σ³, is a factor times P",
        score_slope(triggered, variance, alpha),
        "==",
        factor * quartic,
    )
    yield holds("The factor is positive", factor, ">", 0)
    yield holds("P starts positive", quartic.subs(alpha, 0), ">", 0)
    yield holds("P ends negative", Poly(quartic, alpha).LC().factor(), "<", 0)
    yield holds("P/α falls throughout, so there is one root", (quartic / alpha).diff(alpha), "<", 0)
    lowest = g_vv * formula("dip").expression.subs(rho, 0) / alpha**2
    yield holds("Without noise, P vanishes at the dip", quartic.subs(rho, 0).subs(g_vv, cancel(lowest)), "==", 0)


@claim("best-trigger", "Proposition 5, any trigger", Verdict.REFUTED, correction="best-trigger-corrected")
def best_trigger() -> Steps:
    """Of all unit triggers, the eigenvector of least variance gives the largest h_v, and the most effective attack."""
    yield closed_scores
    turned = replace(cases.FLAT_PLANE, trigger=(2 * t / (1 + t**2), (1 - t**2) / (1 + t**2)))
    least, other = (h_v().xreplace(case.at(1)) for case in (cases.FLAT_PLANE, turned))
    yield fails(
        "h_v for C = diag(1, 1/2), against a trigger turned by 2·arctan t", least, ">=", other, {t: Rational(1, 3)}
    )
    _, triggered, variance = margins_and_variance()
    values = replace(cases.THREE_AXES, eigenvalues=(1, var_v, 4)).at(4)
    yield holds("Along an axis of variance s_v², attack success is below 1/2", triggered.xreplace(values), "<", 0)
    distance = (triggered**2 / variance).xreplace(values)
    text = "So the better attack has the smaller squared score. Variance 1/4 would have to beat variance 4"
    yield fails(text, distance.subs(var_v, cases.QUARTER), "<=", distance, {var_v: 4})


@claim("best-trigger-corrected", "The best orthogonal trigger", Verdict.ALGEBRA_CHECKED)
def best_trigger_corrected() -> Steps:
    """For the squared loss, among orthogonal triggers, the eigenvector of least variance maximises h_v. It also
    maximises attack success if any of them reaches 1/2."""
    yield from (proposition_5, closed_scores)
    d, (_, triggered, _) = derivation("attack"), margins_and_variance()
    top = cancel(triggered * d["D_proj"])
    yield holds("Along an eigenvector, b_v rises with the variance", derivation("eigenvector")[b_v].diff(var_v), ">", 0)
    reached = (top, ">=", 0)
    yield holds("From 1/2 on, attack success rises with g_vv", score_slope(top, d["V"], g_vv), ">", 0, reached)
    yield holds("It does not rise with b_v", score_slope(top, d["V"], b_v), "<=", 0, reached)
    yield Argued("That eigenvector has both the largest g_vv and the least b_v", "errors")


@claim("monotone", "A reading of Corollary 3", Verdict.REFUTED, correction="monotone-corrected")
def monotone() -> Steps:
    """The exact h_μ rises monotonically with α, also where g_μv is not zero."""
    yield proposition_9
    yield fails("Its slope, for C = I and v = (3/5, 4/5)", h_mu().diff(alpha), ">=", 0, cases.TILTED_PLANE.at(5))


@claim("monotone-corrected", "h_μ along α", Verdict.PROVED_GIVEN)
def monotone_corrected() -> Steps:
    """For the squared loss, h_μ turns exactly once: at a maximum if g_μv > 0, and at a minimum if g_μv < 0."""
    yield proposition_9
    below = formula("denominator").expression
    above = Poly(cancel(h_mu() * below), alpha)
    last, middle, first = (above.diff() * Poly(below, alpha) - above * Poly(below, alpha).diff()).all_coeffs()
    first, last = cancel(first / g_muv), cancel(-last / g_muv)
    slope = (g_muv * first + middle * alpha - g_muv * last * alpha**2) / below**2
    yield holds("The slope is (g_μv·c₀ + c₁α − g_μv·c₂α²)/D_proj²", h_mu().diff(alpha), "==", slope)
    yield holds("D_proj is positive", below, ">", 0)
    yield holds("c₀ is positive", first, ">", 0)
    yield holds("c₂ is positive, so the quadratic has one positive root", last, ">", 0)


@claim("cor3-exact", "Corollary 3, last clause", Verdict.REFUTED, correction="cor3-exact-corrected")
def exact_slope() -> Steps:
    """At any α > 0, the exact h_μ′(α) is eventually positive as g_μv → 0."""
    yield proposition_9
    shrinking = replace(PLANE, mean=(w, 0), trigger=(Rational(-3, 5), Rational(4, 5))).at(1)
    slope = h_mu().diff(alpha).xreplace(shrinking)
    yield holds("For μ = (w, 0) and v = (−3/5, 4/5), g_μv vanishes with w", shrinking[g_muv], "==", -3 * w / 10)
    yield holds("Yet h_μ′(1) is negative for every small w", slope, "<", 0, (w, "<=", cases.TENTH))
    yield fails("For instance", slope, ">", 0, {w: Rational(1, 100)})


@claim("cor3-exact-corrected", "Corrected Corollary 3", Verdict.ALGEBRA_CHECKED)
def exact_slope_corrected() -> Steps:
    """The exact h_μ′(α) is eventually positive as g_μv → 0, provided that ‖μ‖ stays away from zero."""
    yield proposition_9
    yield holds("The exact slope is positive at g_μv = 0", h_mu().diff(alpha).subs(g_muv, 0), ">", 0)
    yield holds("Its denominator is never below 1", formula("denominator").expression, ">", 1)
    yield Argued("τ, g_μμ and g_vv stay in a compact set, where the slope is uniformly continuous", "errors")


@claim("eta2-zero", "Appendix B.1, Step 2", Verdict.REFUTED, correction="eta2-zero-corrected")
def eta2_at_zero() -> Steps:
    """η₂ = 0 at α = 0."""
    yield proposition_9
    yield fails("η₂ at α = 0", formula("eta2", "orthogonal").expression.subs(alpha, 0), "==", 0, PLANE.at())


@claim("eta2-zero-corrected", "Corrected Step 2", Verdict.PROVED_GIVEN)
def eta2_at_zero_corrected() -> Steps:
    """At α = 0, h_v is zero because it has the factor α. The labels are still flipped there, and for the squared loss
    η₂ > 0 at α = 0."""
    yield proposition_9
    yield holds("h_v at α = 0, for any loss", PROJECTIONS[1].subs({g_muv: 0, alpha: 0}), "==", 0)
    yield holds("η₂ at α = 0", formula("eta2", "orthogonal").expression.subs(alpha, 0), ">", 0)


@claim("step5", "Appendix B.1, Step 5", Verdict.REFUTED, correction="step5-corrected")
def step_5() -> Steps:
    """h_v = η₂·α²·g_vv."""
    yield proposition_9
    weight = formula("eta2", "orthogonal").expression
    yield fails("For the squared loss", weight * alpha**2 * g_vv, "==", h_v("orthogonal"), PLANE.at(2))


@claim("step5-corrected", "Corrected Step 5", Verdict.PROVED_GIVEN)
def step_5_corrected() -> Steps:
    """h_v = η₂·α·g_vv for an orthogonal trigger, as Step 2 has it."""
    yield theorem_1
    yield printed("For any loss", eta2 * alpha * g_vv, PROJECTIONS[1].subs(g_muv, 0))


@claim("proxy-mean", "Appendix D, on Table 1", Verdict.REFUTED, correction="proxy-mean-corrected")
def proxy_mean() -> Steps:
    """The proxy's mean is R(η₁μ + η₂v)."""
    yield proposition_9
    along_v = formula("eta1").expression * g_muv + formula("eta2").expression * g_vv
    yield fails("Its product with v, for the squared loss", along_v, "==", h_v(), PLANE.at(2))


@claim("proxy-mean-corrected", "The proxy's mean", Verdict.PROVED_GIVEN)
def proxy_mean_corrected() -> Steps:
    """The proxy's mean is R((η₁ − η₂)μ + η₂αv), as Appendix B.1 has it."""
    yield theorem_1
    yield printed("Its product with μ", (eta1 - eta2) * g_mumu + eta2 * alpha * g_muv, PROJECTIONS[0])
    yield printed("Its product with v", (eta1 - eta2) * g_muv + eta2 * alpha * g_vv, PROJECTIONS[1])
