"""General convex losses (Sections 3.2 and 3.3, Appendices B and C.1).

These proofs are analysis, which a computer algebra system cannot check. The manual writes them out, and the claims
record which result uses which.
"""

from backdoor_theory.symbolic.derivations.general import ETA, GRAM, PAPER, means
from backdoor_theory.symbolic.symbols import alpha, eta1, eta2, g_mumu, g_muv, g_vv
from verification.catalogue import Steps, claim
from verification.paper.closed_forms import theorem_1
from verification.steps import Argued, printed
from verification.verdicts import Verdict

PAGE = "convex-losses"

#: The projections and the mean margins of Theorem 1 for any loss, in η₁ and η₂.
PROJECTIONS = GRAM * means(PAPER).T * ETA
MARGINS = means(PAPER) * PROJECTIONS


@claim("eq22-24", "Equations 22 to 24", Verdict.PROVED_GIVEN)
def margins() -> Steps:
    """For any loss, h_v = (M₁ + M₂)/α. For an orthogonal trigger, M₁ = (η₁ − η₂)·g_μμ and M₁ + M₂ = η₂·α²·g_vv."""
    yield theorem_1
    yield printed("M₁", (eta1 - eta2) * g_mumu + eta2 * alpha * g_muv, MARGINS[0])
    expanded = alpha * (eta1 - eta2) * g_muv - (eta1 - eta2) * g_mumu + eta2 * alpha**2 * g_vv - eta2 * alpha * g_muv
    yield printed("M₂", expanded, MARGINS[1])
    m_1, m_2 = MARGINS.subs(g_muv, 0)
    yield printed("Eq 22", (eta1 - eta2) * g_mumu, m_1)
    yield printed("Eq 23", eta2 * alpha**2 * g_vv - m_1, m_2)
    yield printed("Eq 24", (MARGINS[0] + MARGINS[1]) / alpha, PROJECTIONS[1])


@claim("bounds", "Steps 1 to 3 of Appendix B.1", Verdict.ARGUED)
def bounds() -> Steps:
    """Under Assumption 3 and for an orthogonal trigger, σ and |M₁| are bounded and M₂ is bounded below, whatever α is.
    Also 0 < f ≤ −L′."""
    yield from (theorem_1, margins)
    yield Argued("The minimiser does no worse than θ = 0, which bounds its length", PAGE)


@claim("lemma11", "Lemma 11", Verdict.ARGUED)
def lemma_11() -> Steps:
    """Under Assumption 3, η₂ ≤ C/(|M₂|^(1+ε) + 1)."""
    yield bounds
    yield Argued("The poisoned margin exceeds M₂/2 except in a Gaussian tail", PAGE)


@claim("prop6", "Proposition 6", Verdict.ARGUED)
def proposition_6() -> Steps:
    """Under Assumption 3 and for an orthogonal trigger, h_v peaks at a finite α. It is then O(α^(−ε/(2+ε))), or
    O(log α/α) for an exponential tail."""
    yield from (theorem_1, margins, bounds, lemma_11)
    yield Argued("The decay of η₂ limits the growth of M₂, and h_v is continuous in α by strong convexity", PAGE)


@claim("lemma12", "Lemma 12", Verdict.ARGUED)
def lemma_12() -> Steps:
    """Under Assumption 3, θ(0) and θ_ben are positive multiples of a resolvent of C applied to μ."""
    yield Argued("Stein's lemma gives the gradient, and φ < 1/2 fixes the sign of the multiple", PAGE)


@claim("lemma13", "Lemma 13 as printed", Verdict.ARGUED_FALSE, correction="lemma13-corrected")
def lemma_13() -> Steps:
    """Under Assumption 3, E L(Xₙ) → 0 as the mean of Xₙ grows."""
    yield Argued("L(t) = 1 + exp(−t) meets Assumption 3, and is never below 1", "errors", refutes=True)


@claim("lemma13-corrected", "Corrected Lemma 13", Verdict.ARGUED)
def lemma_13_corrected() -> Steps:
    """Under Assumption 3, E L(Xₙ) → inf L as the mean of Xₙ grows while its variance stays bounded. For the logistic
    and exponential losses that is 0."""
    yield Argued("Dominated convergence applies, since L is decreasing and grows at most exponentially", PAGE)


@claim("lemma14", "Lemma 14", Verdict.ARGUED)
def lemma_14() -> Steps:
    """Under Assumption 3, the benign risk is continuous in θ."""
    yield Argued("It is convex and finite everywhere", PAGE)


@claim("lemma15", "Lemma 15 as printed", Verdict.ARGUED_FALSE, correction="lemma15-corrected")
def lemma_15() -> Steps:
    """Under Assumption 3, the risk of θ_ben + v/√α tends to no more than the benign optimum."""
    yield Argued("With L(t) = 1 + exp(−t), every risk exceeds the benign optimum by at least φ", "errors", refutes=True)


@claim("lemma15-corrected", "Corrected Lemma 15", Verdict.ARGUED)
def lemma_15_corrected() -> Steps:
    """Under Assumption 3 and for an orthogonal trigger, the risk of θ_ben + v/√α tends to the benign optimum plus
    φ·inf L."""
    yield from (lemma_12, lemma_13_corrected, lemma_14)
    yield Argued("The poisoned margin has a mean that grows like √α, and a bounded variance", PAGE)


@claim("lemma16", "Lemma 16", Verdict.ARGUED)
def lemma_16() -> Steps:
    """Under Assumption 3 and for an orthogonal trigger, θ(α) → θ_ben."""
    yield lemma_15_corrected
    yield Argued("The benign risk is strongly convex, and its value at θ(α) tends to its minimum", PAGE)


@claim("prop8", "Proposition 8", Verdict.ARGUED)
def proposition_8() -> Steps:
    """Under Assumption 3 and if v'μ = 0, the gradient of the poisoned risk at θ_ben has a positive product with μ. So
    a gradient step lowers μ'θ."""
    yield lemma_12
    yield Argued("By Stein's lemma the product has two terms, one positive and the other not negative", PAGE)


@claim("prop7", "Proposition 7", Verdict.ARGUED)
def proposition_7() -> Steps:
    """Under Assumption 3 and for an orthogonal trigger, θ(α) → θ_ben. If μ is an eigenvector, μ'θ(0) < μ'θ_ben."""
    yield from (lemma_16, lemma_12, proposition_8)
    yield Argued("Lemma 16 is the first part. For the second, both minimisers lie on the line through μ", PAGE)


@claim("c1", "Appendix C.1", Verdict.ARGUED)
def uniform_bound() -> Steps:
    """For a Lipschitz L ≥ 0, so not the squared or the exponential loss, the expected uniform error is O(√(p/n))."""
    yield Argued("Symmetrisation and Talagrand's contraction inequality reduce it to the length of a mean", PAGE)
