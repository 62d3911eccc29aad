"""General convex losses (Sections 3.2 and 3.3, Appendices B and C.1).

These proofs are mostly analysis. Each expectation becomes a symbol with the sign that Assumption 3 gives it, and a
vector becomes one coordinate in the eigenbasis of C. The algebra between the analytic steps is then checked.
"""

from sympy import Expr, Matrix, symbols

from backdoor_theory.symbolic import h_v
from backdoor_theory.symbolic.derivations.general import ETA, GRAM, MEANS, WEIGHTS
from backdoor_theory.symbolic.symbols import alpha, eta1, eta2, g_mumu, g_muv, g_vv, lam, mean_norm, phi, tau
from verification.cases import PLANE, QUARTER
from verification.catalogue import claim
from verification.paper.closed_forms import THEOREM_1
from verification.steps import Assumed, Steps, fails, holds, printed
from verification.verdicts import Verdict

a, K, L_0, M, M_max, P, epsilon, r, sigma_max = symbols("a K L_0 M M_max P epsilon r sigma_max", positive=True)
f_A, f_B = symbols("f_A f_B", positive=True)  # −E L′ at the clean and at the poisoned margin
c, c_A, c_B, s, sigma, w = symbols("c c_A c_B s sigma w", nonnegative=True)  # c_A and c_B are E L″ there
m, theta, xi, x, y, z = symbols("m theta xi x y z", real=True)

STEIN = Assumed("Stein's lemma, and differentiation under the expectation")
SPECTRAL = Assumed("The spectral theorem: what holds in each eigen-coordinate of C holds for the sum")
JENSEN = Assumed("Jensen's inequality: adding independent noise to a margin raises its expected loss")
DOMINATED = Assumed("Dominated convergence, with L(m + σξ) integrable by Assumption 3")

#: The mean margins and the projections of Theorem 1, in η₁ and η₂.
MARGINS, PROJECTIONS = MEANS * GRAM * MEANS.T * ETA, GRAM * MEANS.T * ETA


def gradient(mean: Expr, slope: Expr, curvature: Expr) -> Expr:
    """One coordinate of ∇E L(θ'x) for x ~ N(mean, C), by Stein's lemma."""
    return -slope * mean + curvature * s * theta


def norm_bound() -> Steps:
    text = "The minimiser does no worse than θ = 0, which bounds its square norm w"
    yield holds(text, w, "<=", 2 * L_0 / lam, (c + lam * w / 2, "<=", L_0))


@claim("prop6", "Proposition 6", Verdict.PROVED_GIVEN)
def proposition_6() -> Steps:
    """Under Assumption 3, h_v peaks at a finite α. It is then O(α^(−ε/(2+ε))), or O(log α/α) for an exponential
    tail."""
    yield THEOREM_1
    yield from norm_bound()
    text = "Step 1: so σ² is bounded, with s an eigenvalue of C and K the largest"
    yield holds(text, s * w, "<=", 2 * L_0 * K / lam, (w, "<=", 2 * L_0 / lam), (s, "<=", K))
    yield printed("Step 2: M₁", (eta1 - eta2) * g_mumu + eta2 * alpha * g_muv, MARGINS[0])
    expanded = alpha * (eta1 - eta2) * g_muv - (eta1 - eta2) * g_mumu + eta2 * alpha**2 * g_vv - eta2 * alpha * g_muv
    yield printed("Step 2: M₂", expanded, MARGINS[1])
    (m_1, m_2), trigger = MARGINS.subs(g_muv, 0), PROJECTIONS[1].subs(g_muv, 0)
    yield printed("Eq 22", (eta1 - eta2) * g_mumu, m_1)
    yield printed("Eq 23", eta2 * alpha**2 * g_vv - m_1, m_2)
    yield printed("Eq 24", (MARGINS[0] + MARGINS[1]) / alpha, PROJECTIONS[1])
    yield holds("Step 2: h_v is positive", trigger, ">", 0, (eta2, ">", 0))
    yield holds("Step 2: h_v vanishes at α = 0", trigger.subs(alpha, 0), "==", 0)
    yield holds("Step 2: M₂ is bounded below", m_2, ">=", -m_1, (eta2, ">", 0))
    yield Assumed("Jensen's inequality and Cauchy–Schwarz: |M₁| ≤ M_max")
    yield Assumed("Step 3: f = −L′(x + δf) lies in (0, −L′(x)], since L′ is negative and increasing")
    yield Assumed("Lemma 11 and its exponential form: η₂ ≤ K/(P + 1) with P = M₂^(1+ε), or η₂ ≤ K/P with P = exp(C′M₂)")
    yield holds("Step 4: each eigenvalue of R is at most 1/λ", 1 / (lam + tau * s), "<=", 1 / lam)
    large = (M, ">=", 2 * M_max)
    for step, below in [("Step 4", P + 1), ("Step 6", P)]:
        bound = (M, "<=", K * alpha**2 / (lam * below) + M_max)
        yield holds(f"{step}: a large margin M obeys MP = O(α²)", M * P, "<=", 2 * K * alpha**2 / lam, large, bound)
    rate = 2 / (2 + epsilon) - 1
    yield printed("Step 4: the exponent of M₂/α", -epsilon / (2 + epsilon), rate)
    yield holds("It is negative", rate, "<", 0)
    yield holds("It outweighs M₁/α", rate, ">", -1)
    text = "Step 6: with w = log M and x = log α, the margin is O(log α)"
    yield holds(text, M, "<=", (2 * x + y) / K, (w + K * M, "<=", 2 * x + y))
    yield Assumed("Powers and logarithms are increasing")
    yield Assumed("Step 5: h_v is continuous in α, so it attains its maximum")


@claim("prop6-any-loss", "Proposition 6 as printed", Verdict.REFUTED, correction="prop6")
def proposition_6_without_assumption_3() -> Steps:
    """h_v is maximised at a finite α > 0 for any strictly convex loss: the statement cites only Assumptions 1 and 2."""
    yield Assumed("L(t) = (1 + t)²/2 is the squared loss reflected, so its minimiser is the usual one negated")
    h = -h_v("orthogonal")
    yield holds("With L(t) = (1 + t)²/2, every α > 0 does worse than α = 0", h, "<", h.subs(alpha, 0))
    yield fails("For instance", h, ">=", h.subs(alpha, 0), PLANE.at(1))


@claim("prop7", "Proposition 7", Verdict.PROVED_GIVEN)
def proposition_7() -> Steps:
    """Under Assumption 3, θ(α) → θ_ben. If μ is an eigenvector, then μ'θ(0) < μ'θ_ben."""
    yield Assumed("Lemma 16, which is the convergence, and Lemma 12, which gives a_ben > 0")
    yield STEIN
    across = (1 - phi) * gradient(0, f_A, c_A) + phi * gradient(0, f_B, c_B) + lam * theta
    yield printed("The gradient across μ", ((1 - phi) * c_A + phi * c_B) * s * theta + lam * theta, across)
    yield holds("It vanishes only at zero, so both minimisers lie along μ", across.diff(theta), ">", 0)
    along = phi * mean_norm * gradient(-mean_norm, f_B, c_B).subs(theta, a * mean_norm)
    yield printed("The slope of the risk along μ at θ_ben = aμ", phi * mean_norm**2 * (f_B + a * s * c_B), along)
    yield holds("It is positive", along, ">", 0)
    yield Assumed("A strictly convex function has its minimum to the left of any point where it rises")


@claim("prop8", "Proposition 8", Verdict.PROVED_GIVEN)
def proposition_8() -> Steps:
    """At θ_ben the gradient of the poisoned risk has a positive product with μ, so a gradient step lowers μ'θ."""
    yield STEIN
    yield SPECTRAL
    yield Assumed("Lemma 12: θ_ben = a(λ/(1 − φ) + τC)⁻¹μ with a > 0, and the benign gradient vanishes there")
    along = m * gradient(alpha * x - m, f_B, c_B)
    text = "Eq 26, in a coordinate where μ is m and v is x. The last term sums to a multiple of v'μ = 0"
    yield printed(text, m**2 * f_B + m * s * theta * c_B - alpha * f_B * m * x, along)
    benign = a * m / (lam / (1 - phi) + c * s)
    yield holds("Each coordinate of μ'Cθ_ben is at least zero", m * s * benign, ">=", 0)
    total = phi * (mean_norm**2 * f_B + w * c_B)
    yield holds("Eq 25: with w = μ'Cθ_ben, the product is positive", total, ">", 0)
    yield holds("A step of length r lowers y = μ'θ", y - r * total, "<", y)


@claim("lemma11", "Lemma 11", Verdict.PROVED_GIVEN)
def lemma_11() -> Steps:
    """Under Assumption 3, η₂ ≤ C/(|M₂|^(1+ε) + 1)."""
    yield Assumed("The bounds on σ and M₂, and f ≤ −L′, from the proof of Proposition 6")
    text = "If M₂ ≤ 0, both η₂ and P = |M₂|^(1+ε) are bounded, by K and r"
    yield holds(text, w, "<=", K * (r + 1) / (P + 1), (w, "<=", K), (P, "<=", r))
    tilted = -K * M + K**2 * sigma**2 / 2 - (xi + K * sigma) ** 2 / 2
    yield holds(
        "Negative margins weigh O(exp(−KM)), by completing the square", -K * (M + sigma * xi) - xi**2 / 2, "==", tilted
    )
    yield Assumed("The Gaussian tail bound, and that exponentials decay faster than powers")
    bulk = (xi, ">=", -M / (2 * sigma_max))
    yield holds("In the bulk the margin is at least M/2", M + sigma * xi, ">=", M / 2, bulk, (sigma, "<=", sigma_max))
    text = "It is at least M/4 if σ is within half of its bound"
    yield holds(text, M + sigma * xi, ">=", M / 4, bulk, (sigma, "<=", 3 * sigma_max / 2))
    yield holds("The factor r = 4^(1+ε) goes into the constant", K / (P / r + 1), "<=", r * K / (P + 1), (r, ">=", 1))


@claim("lemma12", "Lemma 12", Verdict.PROVED_GIVEN)
def lemma_12() -> Steps:
    """θ(0) and θ_ben are positive multiples of a resolvent of C applied to μ."""
    yield STEIN
    yield SPECTRAL
    whole = (1 - phi) * gradient(m, f_A, c_A) + phi * gradient(-m, f_B, c_B) + lam * theta
    weight, curvature = (1 - phi) * f_A - phi * f_B, (1 - phi) * c_A + phi * c_B
    yield printed("The gradient, with the paper's a and τ", (lam + curvature * s) * theta - weight * m, whole)
    yield holds("τ is at least zero", curvature, ">=", 0)
    yield holds("The resolvent is positive, so μ'θ has the sign of a", 1 / (lam + curvature * s), ">", 0)
    yield Assumed("Stochastic order: if μ'θ ≤ 0, then f_A = −E L′(A) is at least f_B = −E L′(B) > 0")
    yield holds("Then a is at least (1 − 2φ)f_B", weight, ">=", (1 - 2 * phi) * f_B, (f_A, ">=", f_B))
    yield holds("That is positive, a contradiction", (1 - 2 * phi) * f_B, ">", 0)
    benign = (1 - phi) * gradient(m, f_A, c_A) + lam * theta
    yield printed("Part 2, by rescaling", (1 - phi) * ((lam / (1 - phi) + c_A * s) * theta - f_A * m), benign)


@claim("lemma13", "Lemma 13 as printed", Verdict.REFUTED, correction="lemma13-corrected")
def lemma_13() -> Steps:
    """Under Assumption 3, E L(Xₙ) → 0 as the mean of Xₙ grows."""
    yield Assumed("For X ~ N(n, 1), w = E exp(−X) = exp(1/2 − n), which tends to zero")
    yield fails("L(t) = c + exp(−t) meets Assumption 3, and E L(Xₙ) = c + w tends to c", c + w, "==", 0, {c: 1, w: 0})


@claim("lemma13-corrected", "Lemma 13, corrected", Verdict.PROVED_GIVEN)
def lemma_13_corrected() -> Steps:
    """Under Assumption 3, E L(Xₙ) → inf L, which is 0 for the logistic and exponential losses."""
    yield holds(
        "Noise of this variance brings Xₙ to the largest one",
        sigma_max**2 - sigma**2,
        ">=",
        0,
        (sigma, "<=", sigma_max),
    )
    yield JENSEN
    yield holds("A positive mean only raises the margin, so L(σ̄ξ) dominates", M + sigma_max * xi, ">", sigma_max * xi)
    yield Assumed("L is decreasing and bounded below, so it tends to inf L")
    yield DOMINATED


@claim("lemma14", "Lemma 14", Verdict.PROVED_GIVEN)
def lemma_14() -> Steps:
    """The benign risk is continuous in θ."""
    yield Assumed("Cauchy–Schwarz and the continuity of L, for convergence almost surely")
    yield holds(
        "The coupling's variance is at least zero", sigma**2 + epsilon - w**2, ">=", 0, (w**2, "<=", sigma**2 + epsilon)
    )
    yield JENSEN
    yield holds("The first dominator", x + r * xi, ">=", m - 1 + r * xi, (x, ">=", m - 1))
    yield holds(
        "For ε ≤ 1, the coupled deviation is at most σ + 1",
        sigma**2 + epsilon,
        "<=",
        (sigma + 1) ** 2,
        (epsilon, "<=", 1),
    )
    yield holds(
        "The second dominator, with w = |ξ|",
        m + r * xi,
        ">=",
        m - (sigma + 1) * w,
        (xi, ">=", -w),
        (r, "<=", sigma + 1),
    )
    yield DOMINATED
    yield Assumed("Fatou's lemma")


@claim("lemma15", "Lemma 15 as printed", Verdict.REFUTED, correction="lemma15-corrected")
def lemma_15() -> Steps:
    """Under Assumption 3, the risk of θ_ben + v/√α tends to no more than the benign optimum."""
    yield Assumed("Lemma 15 as corrected, for L(t) = c + exp(−t), whose benign optimum is some x")
    yield fails("The limit exceeds the optimum by φc", x + phi * c, "<=", x, {c: 1, phi: QUARTER, x: 1})


@claim("lemma15-corrected", "Lemma 15, corrected", Verdict.PROVED_GIVEN)
def lemma_15_corrected() -> Steps:
    """Under Assumption 3, the risk of θ_ben + v/√α tends to the benign optimum plus φ·inf L."""
    yield Assumed("Lemma 12 and orthogonality, which give v'θ_ben = 0")
    # The inner products of θ_ben, v and μ, and the competitor in that basis with r = √α.
    gram, competitor = Matrix([[w, 0, x], [0, 1, y], [x, y, z]]), Matrix([1, 1 / r, 0])
    yield printed(
        "The penalty's excess, with r = √α", lam / (2 * r**2), lam / 2 * (competitor.dot(gram * competitor) - w)
    )
    margin = Matrix([0, r**2, -1]).dot(gram * competitor)
    yield printed("The poisoned margin's mean, with x = μ'θ_ben and y = μ'v", r - x - y / r, margin)
    yield holds("It grows without bound", margin, ">=", r - 2 * K, (r, ">=", 1), (x, "<=", K), (y, "<=", K))
    yield holds("Its variance is bounded", s * competitor.dot(gram * competitor), "<=", s * (w + 1), (r, ">=", 1))
    yield Assumed("Lemma 13 as corrected for the poisoned term, and Lemma 14 for the benign term")


@claim("lemma16", "Lemma 16", Verdict.PROVED_GIVEN)
def lemma_16() -> Steps:
    """θ(α) → θ_ben. A constant in L moves no minimiser, so this survives the corrections to Lemmas 13 and 15."""
    excess = lam * (x**2 - y**2) / 2 - lam * y * (x - y)
    yield printed("The penalty lies this far above its tangent, in each coordinate", lam * (x - y) ** 2 / 2, excess)
    yield Assumed("The expected loss is convex, so the benign risk is λ-strongly convex")
    text = (
        "The square distance w is at most a multiple of the competitor's gap. Here x and y are the benign risks of "
        "θ(α) and θ_ben, z is the competitor's risk, and c = inf L"
    )
    yield holds(text, w, "<=", 2 * (z - phi * c - y) / lam, (x - y, ">=", lam * w / 2), (x + phi * c, "<=", z))
    yield Assumed("Lemma 15 as corrected: that gap tends to zero")


@claim("c1", "Appendix C.1", Verdict.PROVED_GIVEN)
def uniform_bound() -> Steps:
    """For a Lipschitz L ≥ 0, so not the squared or the exponential loss, the uniform error is O(√(p/n))."""
    yield from norm_bound()
    text = (
        "The excess risk is at most twice the uniform error r. Here x and m are the risks of the two minimisers, and y "
        "and z their empirical risks"
    )
    yield holds(text, x - m, "<=", 2 * r, (x - y, "<=", r), (y, "<=", z), (z - m, "<=", r))
    yield Assumed("Symmetrisation, Talagrand's contraction inequality and Jensen's inequality")
    second = WEIGHTS.dot((MEANS * Matrix([m, x])).applyfunc(lambda mean: mean**2 + s))
    yield printed(
        "E‖z‖², in a coordinate where μ is m and v is x", s + (1 - phi) * m**2 + phi * (alpha * x - m) ** 2, second
    )
    yield holds("It sums to O(p) for bounded C, μ and α", second, "<=", s + 2 * m**2 + alpha**2 * x**2)
    yield SPECTRAL
