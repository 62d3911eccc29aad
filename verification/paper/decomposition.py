"""The variance of a test margin and the accuracy that follows from it (Section 4, Appendices C.2 and D)."""

from sympy import Expr, Rational, Symbol, sqrt, symbols

from backdoor_theory.symbolic import derivation, formula, h_mu, h_v
from backdoor_theory.symbolic import symbols as s
from backdoor_theory.symbolic.symbols import a_mumu, a_muv, a_vv, alpha, g_mumu, g_muv, g_vv, mean_norm, var_mu, var_v
from verification.cases import TILTED_PLANE
from verification.catalogue import Steps, claim
from verification.paper.closed_forms import proposition_9
from verification.steps import Argued, fails, holds, printed
from verification.verdicts import Verdict

a, beta, z = symbols("a beta z", positive=True)


def orthogonal(name: str) -> Expr:
    """A quantity of the general derivation, for a trigger that is orthogonal to the mean."""
    return formula(name, "general").expression.xreplace({g_muv: 0, a_muv: 0})


def margins_and_variance(attack: str = "relabel") -> tuple[Expr, Expr, Expr]:
    """For an orthogonal trigger: the mean margins of a clean and of a triggered sample, and their variance."""
    benign, trigger, variance = (formula(name, "orthogonal", attack).expression for name in ("h-mu", "h-v", "sigma2"))
    return benign, s.alpha_test * trigger - benign, variance


def four_terms(strength: Expr | int) -> Expr:
    """Eq 29, with `strength` in the places where α belongs."""
    eta1, eta2, zeta = (formula(name, "general").expression for name in ("eta1", "eta2", "zeta"))
    cross = 2 * (eta1 - eta2) * eta2 * strength * a_muv
    return (eta1 - eta2) ** 2 * a_mumu + eta2**2 * strength**2 * a_vv + cross + zeta


@claim("eq10", "Equation 10", Verdict.ARGUED)
def accuracy_of_a_classifier() -> Steps:
    """A fixed θ calls a sample of N(m, C) positive with probability Φ(θ'm/√(θ'Cθ))."""
    yield Argued("A linear function of a Gaussian vector is Gaussian", "orthogonal")


@claim("eq11", "Equation 11", Verdict.PROVED_GIVEN)
def eigenvector_split() -> Steps:
    """If μ and v are eigenvectors, σ² is a mean signal plus a trigger signal plus the noise floor ζ."""
    yield split_corrected
    d = derivation("eigenvector")
    signal = var_mu / mean_norm**2 * h_mu("eigenvector") ** 2 + var_v * h_v("eigenvector") ** 2
    yield printed("Eq 11", signal + d["zeta"], d[orthogonal("sigma2")])


@claim("eq27", "Equation 27", Verdict.PROVED_GIVEN)
def orthogonal_split() -> Steps:
    """For any orthogonal trigger, σ² = β_μ·h_μ² + β_v·h_v² + ζ."""
    yield split_corrected
    signal = a_mumu / g_mumu**2 * h_mu("orthogonal") ** 2 + a_vv / g_vv**2 * h_v("orthogonal") ** 2
    yield printed("Eq 27", signal + orthogonal("zeta"), orthogonal("sigma2"))
    yield printed("β_μ along an eigenvector", var_mu / mean_norm**2, derivation("eigenvector")[a_mumu / g_mumu**2])
    yield printed("β_v along an eigenvector", var_v, derivation("eigenvector")[a_vv / g_vv**2])


@claim("eq28", "Equation 28", Verdict.PROVED_GIVEN)
def effective_noise() -> Steps:
    """Accuracy is Φ(h_μ/√(β_μ·h_μ² + z)) with z = β_v·h_v² + ζ. It rises with h_μ if z is held fixed."""
    yield from (orthogonal_split, accuracy_of_a_classifier)
    benign, noise = h_mu("orthogonal"), a_vv / g_vv**2 * h_v("orthogonal") ** 2 + orthogonal("zeta")
    score = orthogonal("clean-accuracy").args[0]
    yield printed(
        "Eq 28, with the argument of Φ squared", benign**2 / (a_mumu / g_mumu**2 * benign**2 + noise), score**2
    )
    yield holds("The argument is positive", benign, ">", 0)
    spread = sqrt(beta * a**2 + z)
    slope = sum(term * spread**3 for term in (a / spread).diff(a).args)
    yield printed("Its slope in a = h_μ, times (β·a² + z)^(3/2)", z, slope)
    yield holds("The slope is positive", slope, ">", 0)


@claim("eq29", "Equation 29 as printed", Verdict.REFUTED, correction="eq29-corrected")
def split_as_printed() -> Steps:
    """σ² has the four terms of eq 29 and Table 1, in which α does not appear."""
    yield split_corrected
    yield fails("Eq 29", four_terms(1), "==", formula("sigma2").expression, TILTED_PLANE.at(2))


@claim("eq29-corrected", "Corrected Equation 29", Verdict.PROVED_GIVEN)
def split_corrected() -> Steps:
    """σ² has those four terms with α on the cross term and α² on the trigger term, as Appendix C.2 has them."""
    yield proposition_9
    variance, benign, trigger, phi = formula("sigma2").expression, h_mu(), h_v(), s.phi
    misfit = (1 - phi) * (1 - benign) ** 2 + phi * (1 - alpha * trigger + benign) ** 2
    yield holds("ζ is ρ times the mean square of 1 − r", formula("zeta").expression, "==", s.rho * (misfit + variance))
    yield printed("The split of Appendix C.2", four_terms(alpha), variance)


term, total = Symbol("x", positive=True), Symbol("T", positive=True)
#: Table 1 gives the mean term as 4.79 and 79.93%. This brackets the total T, whatever was rounded away.
TOTAL = [(total, ">=", Rational("4.785") / Rational("0.79935")), (total, "<=", Rational("4.795") / Rational("0.79925"))]


@claim("table1", "Table 1 as printed", Verdict.REFUTED, correction="table1-corrected")
def table_as_printed() -> Steps:
    """The trigger term is 0.003, and that is 0.46% of σ²."""
    least = Rational("0.00455")
    yield holds(
        "No x that rounds to 0.003 has that share", term / total, "<", least, (term, "<=", Rational("0.0035")), *TOTAL
    )
    yield fails("For instance", term / total, ">=", least, {term: Rational("0.003"), total: Rational("5.99")})


@claim("table1-corrected", "Corrected Table 1", Verdict.PROVED)
def table_corrected() -> Steps:
    """A trigger term that is 0.46% of the table's σ² rounds to 0.03."""
    yield holds("It exceeds 0.025", term, ">", Rational("0.025"), (term / total, ">=", Rational("0.00455")), *TOTAL)
    yield holds("It is below 0.035", term, "<", Rational("0.035"), (term / total, "<=", Rational("0.00465")), *TOTAL)
