"""Attacks beyond the paper's: poison with any mean, the clean-label attack, and poison that leans against the mean."""

from sympy import Matrix, Poly, Symbol, cancel, eye, fraction

from backdoor_theory.symbolic import alpha_star_squared, derivation, formula, h_mu, h_v
from backdoor_theory.symbolic import symbols as s
from backdoor_theory.symbolic.derivations.general import BETAS, GRAM
from backdoor_theory.symbolic.derivations.other_attacks import alpha_1, beta, ell_1, h_best
from backdoor_theory.symbolic.derivations.scores import score_slope
from backdoor_theory.symbolic.shape import surd, tidy
from backdoor_theory.symbolic.symbols import alpha, alpha_test, g_mumu, g_vv, lean, phi, rho, tau
from verification.cases import NEAR_THE_MEAN
from verification.catalogue import Steps, claim
from verification.paper.closed_forms import one_peak, theorem_1
from verification.paper.decomposition import accuracy_of_a_classifier, margins_and_variance
from verification.paper.extensions import reach
from verification.steps import fails, holds
from verification.verdicts import Verdict


@claim("any-mean", "Poison with any mean", Verdict.PROVED_GIVEN)
def any_mean() -> Steps:
    """For poison with the mean αv + βμ, these h_μ and h_v solve Theorem 1 under the squared loss. The formulas of each
    named attack are cases of them."""
    yield theorem_1
    d, clean, poisoned = derivation("any-mean"), Matrix([1, 0]), Matrix([beta, alpha])
    system = eye(2) + tau * GRAM * ((1 - phi) * clean * clean.T + phi * poisoned * poisoned.T)
    left, right = system * Matrix([d[s.h_mu], d[s.h_v]]), tau * GRAM * ((1 - phi) * clean + phi * poisoned)
    yield holds("The equation for the mean of θ, projected on μ", left[0], "==", right[0])
    yield holds("The same, projected on v", left[1], "==", right[1])
    yield holds("Their determinant is positive, so there is no other solution", system.det("berkowitz"), ">", 0)
    for attack, value in BETAS.items():
        yield holds(f"h_μ of {attack}", h_mu(attack=attack), "==", d[s.h_mu].subs(beta, value))
        yield holds(f"h_v of {attack}", h_v(attack=attack), "==", d[s.h_v].subs(beta, value))
        benign, trigger, variance = (formula(x, "orthogonal", attack).expression for x in ("h-mu", "h-v", "sigma2"))
        signal = (s.b_mu * benign**2 / g_mumu + s.b_v * trigger**2 / g_vv) / tau
        misfit = (1 - phi) * (1 - benign) ** 2 + phi * (1 - value * benign - alpha * trigger) ** 2
        yield holds(f"σ² of {attack}, for an orthogonal trigger", variance, "==", signal + rho * (misfit + variance))


@claim("any-peak", "The peak for any mean", Verdict.PROVED_GIVEN)
def any_peak() -> Steps:
    """For any trigger and β ≤ 1, this α* maximises h_v over α ≥ 0."""
    yield any_mean
    d, at_most_one = derivation("any-mean"), (beta, "<=", 1)
    centre, _, radicand = surd(next(root for root in d["alpha_star"].args if root != 0))
    weight = d["A_epsilon"] * d["C_epsilon"]
    slope = weight * (radicand - (alpha - centre) ** 2) / d["D_proj"] ** 2
    yield holds(
        "With α* = max(0, α₀ + √r), the slope is a multiple of r − (α − α₀)²", d[s.h_v].diff(alpha), "==", slope
    )
    yield holds("The multiple is positive", weight, ">", 0, at_most_one)
    yield holds("So is r, and h_v rises just between α₀ − √r and α₀ + √r", radicand, ">", 0, at_most_one)
    text = "h_v has the sign of α − α₀. So if it falls before it rises, it starts below zero and peaks above"
    yield holds(text, d[s.h_v], "==", d["A_epsilon"] * (alpha - centre) / d["D_proj"])
    yield holds("That factor is positive", d["A_epsilon"] / d["D_proj"], ">", 0, at_most_one)


@claim("clean-label-peak", "A clean-label trigger backfires", Verdict.PROVED_GIVEN)
def clean_label_peak() -> Steps:
    """For an orthogonal trigger, the clean-label h_v has one peak, at the same α* as under relabelling. Attack success
    has one peak too."""
    yield from (any_mean, accuracy_of_a_classifier)
    yield from one_peak("orthogonal", "clean-label")
    peak = alpha_star_squared("orthogonal", "clean-label")
    yield holds("The two attacks peak together", peak, "==", alpha_star_squared("orthogonal"))
    _, triggered, variance = margins_and_variance("clean-label")
    below = formula("denominator", "orthogonal", "clean-label").expression
    quartic = Poly(score_slope(cancel(triggered * below), cancel(variance * below**2 * (1 - rho)), alpha), alpha)
    slope = score_slope(triggered, variance, alpha) * below**3 * (1 - rho)
    yield holds("The slope of the score is a positive multiple of a quartic in α", slope, "==", quartic.as_expr())
    constant, linear, square, _, highest = quartic.all_coeffs()[::-1]
    yield holds("Its constant term is positive", constant, ">", 0)
    yield holds("So is its linear term", linear, ">", 0)
    yield holds("It has no square term", square, "==", 0)
    yield holds("Its highest term is negative, so by Descartes' rule it has one positive root", highest, "<", 0)


@claim("clean-label-weaker", "Clean-label against relabelling", Verdict.PROVED_GIVEN)
def clean_label_weaker() -> Steps:
    """For an orthogonal trigger and the same φ, α and α_test, relabelling has a larger h_v, by the factor Q, and a
    higher attack success. The clean-label attack keeps a larger h_μ."""
    yield from (any_mean, accuracy_of_a_classifier)
    benign, triggered, variance = margins_and_variance("relabel")
    clean_benign, clean_triggered, clean_variance = margins_and_variance("clean-label")
    q = derivation("accuracy")["Q"]
    yield holds("The ratio of the two h_v is Q", h_v("orthogonal"), "==", q * h_v("orthogonal", "clean-label"))
    yield holds("Q exceeds 1", q, ">", 1)
    yield holds("Relabelling has a positive h_μ", benign, ">", 0)
    yield holds("The clean-label h_μ is larger", clean_benign, ">", benign)
    yield holds("Divided by Q, relabelling has the larger triggered margin", triggered / q, ">", clean_triggered)
    text = "And the smaller variance, so it wins if the clean-label margin is not negative"
    yield holds(text, variance / q**2, "<=", clean_variance)
    text = "With each attack divided by its h_μ, relabelling again has the larger triggered margin"
    yield holds(text, triggered / benign, ">", clean_triggered / clean_benign)
    text = "And now the larger variance, so it wins if the clean-label margin is negative"
    yield holds(text, variance / benign**2, ">=", clean_variance / clean_benign**2)


@claim("clean-label-never", "Clean-label, any trigger", Verdict.REFUTED, correction="clean-label-weaker")
def clean_label_never_stronger() -> Steps:
    """The clean-label attack is never stronger than relabelling, even if the trigger overlaps the mean."""
    yield from (any_mean, accuracy_of_a_classifier)
    model = NEAR_THE_MEAN.at()
    relabel, clean = (h_v(attack=attack).xreplace(model) for attack in ("relabel", "clean-label"))
    yield fails("h_v, for C = I, μ = (2, 0) and v = (4/5, 3/5)", relabel, ">=", clean, {alpha: 1})
    squared_scores = []
    for attack in ("relabel", "clean-label"):
        triggered = (alpha_test * h_v(attack=attack) - h_mu(attack=attack)).xreplace(model)
        yield holds(f"There the attack success of {attack} is below 1/2", triggered, "<", 0)
        squared_scores.append(triggered**2 / formula("sigma2", "general", attack).expression.xreplace(model))
    relabel, clean = squared_scores
    yield fails("So the stronger attack has the smaller squared score", relabel, "<=", clean, {alpha: 10})


@claim("best-lean", "The best lean", Verdict.PROVED_GIVEN)
def best_lean() -> Steps:
    """For an orthogonal trigger, the peak of h_v grows with the lean up to ℓ = (1 − 2φ)/φ, and falls beyond. Its best
    height stays above a bound that is free of φ, while without a lean its square is O(φ). Up to the best lean, h_μ
    falls."""
    yield any_mean
    yield from one_peak("orthogonal", "leaning")
    d, height = derivation("leaning"), formula("h-v-peak", "orthogonal", "leaning").expression ** 2
    at_peak = cancel(h_v("orthogonal", "leaning") ** 2).subs(alpha**2, alpha_star_squared("orthogonal", "leaning"))
    yield holds("The formula for the height is h_v at α*", height, "==", at_peak)
    yield holds("It rises before the best lean", height.diff(lean), ">", 0, (lean, "<", d["ell_best"]))
    yield holds("It falls after it", height.diff(lean), "<", 0, (lean, ">", d["ell_best"]))
    best = height.subs(lean, d["ell_best"])
    yield holds("The best height", best, "==", d[h_best**2])
    yield holds("Its bound", best, ">", tau**2 * g_vv * g_mumu / (4 * (1 + tau * g_mumu)))
    yield holds("Without a lean", height.subs(lean, 0), "<", tau * phi * g_vv)
    yield holds("h_μ falls", h_mu("orthogonal", "leaning").diff(lean), "<", 0, (lean, "<=", d["ell_best"]))


@claim("vanishing-poison", "A vanishing share of poison", Verdict.PROVED_GIVEN)
def vanishing_poison() -> Steps:
    """Let φ → 0 with α = α₁/√φ and ℓ = ℓ₁/√φ, for an orthogonal trigger. Whatever α_test is, attack success tends to
    a limit above 1/2 once ℓ₁ is large enough. Without a lean, no α reaches 1/2 once φ is small enough."""
    yield from (any_mean, accuracy_of_a_classifier, reach)
    d, r = derivation("leaning"), Symbol("r", positive=True)
    scaling = {phi: r**2, alpha: alpha_1 / r, lean: ell_1 / r}
    limits = {}
    for name in ("h-mu", "h-v", "sigma2"):
        scaled = formula(name, "orthogonal", "leaning").expression.xreplace(scaling)
        top, bottom = fraction(tidy(scaled))
        yield holds(f"In r = √φ, {name} is a quotient of polynomials", scaled, "==", top / bottom)
        yield holds("The denominator is not zero at r = 0", tidy(bottom.subs(r, 0)), "!=", 0)
        limits[name] = tidy((top / bottom).subs(r, 0))
    yield holds("The limit of h_μ", limits["h-mu"], "==", d["h_mu_0"])
    yield holds("The limit of h_v", limits["h-v"], "==", d["h_v_0"])
    yield holds("The limit of σ² is positive", limits["sigma2"], ">", 0)
    enough = (ell_1, ">", (1 + tau * g_vv * alpha_1**2) / (tau * g_vv * alpha_1 * alpha_test))
    yield holds("The triggered margin has a positive limit", alpha_test * d["h_v_0"], ">", d["h_mu_0"], enough)
    bound = tau * g_mumu**2 / (phi * g_vv * (1 + 2 * tau * g_mumu) ** 2)
    yield holds("Without a lean, α_reach² grows like 1/φ", formula("reach").expression, ">", bound, (4 * phi, "<", 1))
