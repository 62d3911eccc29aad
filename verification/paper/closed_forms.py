"""Theorem 1, and the projections under the squared loss (Section 3.1 and Appendix A)."""

from sympy import Matrix, Symbol, eye

from backdoor_theory.symbolic import alpha_star_squared, derivation, formula, h_mu, h_v
from backdoor_theory.symbolic import symbols as s
from backdoor_theory.symbolic.derivations.general import PAPER, WEIGHTS, means, t
from backdoor_theory.symbolic.shape import surd
from backdoor_theory.symbolic.symbols import alpha, delta, lam, mean_norm, phi, tau, var_mu, var_v
from backdoor_theory.symbolic.symbols import g_mumu as m
from backdoor_theory.symbolic.symbols import g_muv as eps
from backdoor_theory.symbolic.symbols import g_vv as q
from verification.catalogue import Steps, claim
from verification.steps import Assumed, Cited, holds, printed
from verification.verdicts import Verdict

DELTA = m * q - eps**2
A_V, B, C = tau * phi * q * (1 + 2 * tau * (1 - phi) * m), 1 + tau * m, tau * phi * q * (1 + tau * (1 - phi) * m)
N_EPS, D_EPS = tau * (1 - 2 * phi) * eps, -2 * tau * phi * eps
A_EPS, C_EPS = tau * phi * (q + 2 * tau * (1 - phi) * DELTA), tau * phi * (q + tau * (1 - phi) * DELTA)
F_EPS = A_EPS * B - N_EPS * D_EPS - 2 * N_EPS * C_EPS * alpha - A_EPS * C_EPS * alpha**2


def one_peak(case: str, attack: str = "relabel") -> Steps:
    h, peak = h_v(case, attack), alpha_star_squared(case, attack)
    yield holds("h_v is positive", h, ">", 0)
    yield holds("h_v rises before α*", h.diff(alpha), ">", 0, (alpha**2, "<", peak))
    yield holds("h_v falls after α*", h.diff(alpha), "<", 0, (alpha**2, ">", peak))


@claim("thm1", "Theorem 1", Verdict.CITED)
def theorem_1() -> Steps:
    """As n and p grow together, the estimator behaves like a Gaussian vector whose scalars solve these equations."""
    yield Cited("The paper takes it from Loureiro et al. (2021), where it is stated for any mixture of Gaussians")


@claim("prop2", "Proposition 2", Verdict.PROVED_GIVEN)
def proposition_2() -> Steps:
    """h_v has one peak in α for any trigger. At g_μv = 0 it is A_v·α/(B + Cα²), with the peak at α² = B/C."""
    yield proposition_9
    yield printed("Eq 5", A_V * alpha / (B + C * alpha**2), h_v().subs(eps, 0))
    yield printed("Eq 6", B / C, alpha_star_squared("orthogonal"))
    yield from one_peak("orthogonal")
    below = B + D_EPS * alpha + C_EPS * alpha**2
    yield printed("h_v for any trigger", (N_EPS + A_EPS * alpha) / below, h_v())
    yield holds("Its denominator is positive, so it is continuous in g_μv", below, ">", 0)
    yield printed("Its slope is F_ε over the square of the denominator", F_EPS / below**2, h_v().diff(alpha))
    yield holds("A_ε is positive", A_EPS, ">", 0)
    yield holds("C_ε is positive, so F_ε opens downward", C_EPS, ">", 0)
    yield printed("F_ε(0)", A_EPS * B + 2 * tau**2 * phi * (1 - 2 * phi) * eps**2, F_EPS.subs(alpha, 0))
    yield holds("F_ε(0) is positive, so there is one positive root", F_EPS.subs(alpha, 0), ">", 0)
    a, b, r = surd(derivation("peak")["alpha_star"])
    yield printed("The root: its rational part", -N_EPS / A_EPS, a)
    yield printed("The root: its radicand", (N_EPS / A_EPS) ** 2 + (B - N_EPS * D_EPS / A_EPS) / C_EPS, b**2 * r)


@claim("cor3", "Corollary 3", Verdict.PROVED_GIVEN)
def corollary_3() -> Steps:
    """To leading order, which is exact at g_μv = 0, h_μ rises with α."""
    yield proposition_9
    a_0, a_2, h = tau * (1 - 2 * phi) * m, tau**2 * phi * (1 - phi) * m * q, h_mu().subs(eps, 0)
    yield printed("The leading-order curve", (a_0 + a_2 * alpha**2) / (B + C * alpha**2), h)
    yield printed("Its slope", 2 * alpha * (a_2 * B - a_0 * C) / (B + C * alpha**2) ** 2, h.diff(alpha))
    yield printed("The numerator", tau**2 * phi**2 * m * q * (1 + 2 * tau * (1 - phi) * m), a_2 * B - a_0 * C)
    yield holds("The slope is positive", h.diff(alpha), ">", 0)


@claim("cor4", "Corollary 4", Verdict.PROVED_GIVEN)
def corollary_4() -> Steps:
    """If μ and v are eigenvectors, eqs 7 and 8 hold. At a fixed τ, a larger s_v² lowers h_v and raises α*."""
    yield proposition_2
    r, l_mu, b_v = mean_norm**2, lam + tau * var_mu, lam + tau * var_v
    a_mu, p_mu, q_mu = l_mu + tau * r, l_mu + tau * (1 - phi) * r, l_mu + 2 * tau * (1 - phi) * r
    d_eig = a_mu * b_v + tau * phi * p_mu * alpha**2
    benign, trigger, peak = h_mu("eigenvector"), h_v("eigenvector"), alpha_star_squared("eigenvector")
    yield printed("D_eig", d_eig, formula("denominator", "eigenvector").expression)
    yield printed("Eq 7, h_μ", r * (tau * (1 - 2 * phi) * b_v + tau**2 * phi * (1 - phi) * alpha**2) / d_eig, benign)
    yield printed("Eq 7, h_v", tau * phi * q_mu * alpha / d_eig, trigger)
    yield printed("Eq 8", a_mu * b_v / (tau * phi * p_mu), peak)
    slope = tau * phi * q_mu * (a_mu * b_v - tau * phi * p_mu * alpha**2) / d_eig**2
    yield printed("The slope of h_v", slope, trigger.diff(alpha))
    yield printed("The slope of h_μ", 2 * r * alpha * tau**2 * phi**2 * b_v * q_mu / d_eig**2, benign.diff(alpha))
    yield holds("h_μ rises", benign.diff(alpha), ">", 0)
    yield from one_peak("eigenvector")
    yield holds("h_v falls with s_v²", trigger.diff(var_v), "<", 0)
    yield holds("α* grows with s_v²", peak.diff(var_v), ">", 0)


@claim("prop5", "Proposition 5", Verdict.PROVED_GIVEN)
def proposition_5() -> Steps:
    """Among orthogonal triggers, h_v rises with g_vv, so their eigenvector of least variance maximises it."""
    yield proposition_2
    yield holds("h_v rises with g_vv", h_v("orthogonal").diff(q), ">", 0)
    along = derivation("eigenvector")[q]
    yield printed("g_vv along an eigenvector", 1 / (lam + tau * var_v), along)
    yield holds("It falls with the eigenvalue", along.diff(var_v), "<", 0)
    yield Assumed("Rayleigh's principle")


@claim("prop9", "Proposition 9", Verdict.PROVED_GIVEN)
def proposition_9() -> Steps:
    """Under the squared loss, eqs 16 to 18 give h_μ and h_v for any trigger, and their denominator is positive."""
    yield theorem_1
    d = derivation("projections")
    yield printed("The prox", (t + delta) / (1 + delta), d["prox"])
    yield printed("f", (1 - t) / (1 + delta), d["f"].subs(tau, d.results[tau]))
    yield printed("Eq 12, τ", 1 / (1 + delta), d.results[tau])
    yield printed("Eq 12, η₁", (1 - phi) * tau * (1 - d["M_1"]), d[s.eta1])
    yield printed("Eq 12, η₂", phi * tau * (1 - d["M_2"]), d[s.eta2])
    # Eqs 13 and 14 are tested against a vector whose products with μ and v are x and y.
    x, y = Symbol("x", real=True), Symbol("y", real=True)
    margins = means(PAPER) * Matrix([x, y])
    yield printed("Eq 13", (1 - 2 * phi) * x + phi * alpha * y, WEIGHTS.dot(margins))
    second = WEIGHTS.dot(margins.multiply_elementwise(margins))
    yield printed("Eq 14", x**2 - 2 * phi * alpha * x * y + phi * alpha**2 * y**2, second)
    gram, k = Matrix([[m, eps], [eps, q]]), Matrix([[1, -phi * alpha], [-phi * alpha, phi * alpha**2]])
    left, right = (eye(2) + tau * gram * k) * Matrix([h_mu(), h_v()]), tau * gram * Matrix([1 - 2 * phi, phi * alpha])
    yield printed("Eq 15, projected on Rμ", right[0], left[0])
    yield printed("Eq 15, projected on Rv", right[1], left[1])
    d_proj = 1 + tau * m - 2 * tau * phi * alpha * eps + tau * phi * alpha**2 * q
    d_proj += tau**2 * phi * (1 - phi) * alpha**2 * DELTA
    benign = (1 - 2 * phi) * m + phi * alpha * eps + tau * phi * (1 - phi) * alpha**2 * DELTA
    trigger = (1 - 2 * phi) * eps + phi * alpha * q + 2 * tau * phi * (1 - phi) * alpha * DELTA
    yield printed("Eq 16", tau * benign / d_proj, h_mu())
    yield printed("Eq 17", tau * trigger / d_proj, h_v())
    yield printed("Eq 18", d_proj, d["D_proj"])
    yield holds("D_proj is positive", d["D_proj"], ">", 0)


@claim("cor10", "Corollary 10", Verdict.PROVED_GIVEN)
def corollary_10() -> Steps:
    """For C = I, eqs 19 to 21 give the projections and the one peak of h_v."""
    yield corollary_4
    r, shift = mean_norm**2, lam + tau
    start, growth = (shift + tau * r) * shift, tau * phi * (shift + tau * (1 - phi) * r)
    benign = r * (tau * (1 - 2 * phi) * shift + tau**2 * phi * (1 - phi) * alpha**2)
    trigger = tau * phi * alpha * (shift + 2 * tau * (1 - phi) * r)
    yield printed("Eq 19", benign / (start + growth * alpha**2), h_mu("isotropic"))
    yield printed("Eq 20", trigger / (start + growth * alpha**2), h_v("isotropic"))
    yield printed("Eq 21", start / growth, alpha_star_squared("isotropic"))
    yield from one_peak("isotropic")


@claim("a3", "Appendix A.3", Verdict.PROVED_GIVEN)
def poisoning_fraction() -> Steps:
    """For an orthogonal trigger, more poison lowers h_μ. It raises h_v at small α and lowers it at large α."""
    yield proposition_9
    benign, trigger = h_mu("orthogonal").diff(phi), h_v("orthogonal").diff(phi)
    below = (1 + tau * m + tau * phi * q * (1 + tau * (1 - phi) * m) * alpha**2) ** 2
    gain, loss = (1 + tau * m) * (1 + 2 * tau * m * (1 - 2 * phi)), phi**2 * tau**2 * m * q
    yield printed("∂h_v/∂φ", tau * q * alpha * (gain - loss * alpha**2) / below, trigger)
    bracket = 2 + 2 * tau * m + 2 * tau * q * alpha**2 * phi + 2 * tau**2 * m * q * alpha**2 * phi**2
    yield printed("∂h_μ/∂φ", -m * tau * (bracket + tau**2 * q**2 * alpha**4 * phi**2) / below, benign)
    yield holds("h_μ falls with φ", benign, "<", 0)
    yield holds("The α² at which the sign changes is positive", gain / loss, ">", 0)
    yield holds("Before it, h_v rises with φ", trigger, ">", 0, (alpha**2, "<", gain / loss))
    yield holds("After it, h_v falls with φ", trigger, "<", 0, (alpha**2, ">", gain / loss))
