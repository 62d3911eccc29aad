"""The paper's letters as sympy symbols. Each prints under its Python name, and in LaTeX as the paper writes it."""

from typing import Any, NamedTuple

import sympy


class Notation(NamedTuple):
    """How a letter is written, and what it stands for."""

    text: str
    latex: str
    meaning: str


#: The notation of every letter by its name, in the order in which a product lists its factors.
NOTATION: dict[str, Notation] = {}


class Letter(sympy.Symbol):
    """A symbol that knows the paper's LaTeX for it."""

    def _latex(self, printer: Any) -> str:
        return NOTATION[self.name].latex


def _letter(name: str, text: str, latex: str, meaning: str, sign: str = "positive") -> Letter:
    NOTATION[name] = Notation(text, latex, meaning)
    return Letter(name, **{sign: True})


kappa = _letter("kappa", "κ", r"\kappa", "The aspect ratio p/n", "nonnegative")
lam = _letter("lam", "λ", r"\lambda", "The ridge penalty")
tau = _letter("tau", "τ", r"\tau", "The mean curvature of the loss, in R = (λ + τC)⁻¹")
rho = _letter("rho", "ρ", r"\rho", "τ²·tr[C²R²]/n, by which the noise in θ grows with σ²", "nonnegative")
phi = _letter("phi", "φ", r"\phi", "The poisoned share of the training set")
lean = _letter("lean", "ℓ", r"\ell", "How far the poison is moved against μ, in units of μ", "nonnegative")
alpha_test = _letter("alpha_test", "α_test", r"\alpha_{\mathrm{test}}", "The trigger's strength at test time")
alpha = _letter("alpha", "α", r"\alpha", "The trigger's strength in training")
b_mu = _letter("b_mu", "b_μ", r"b_{\mu}", "τ·μ'RCRμ / μ'Rμ")
b_v = _letter("b_v", "b_v", "b_{v}", "τ·v'RCRv / v'Rv")
g_mumu = _letter("g_mumu", "g_μμ", r"g_{\mu\mu}", "μ'Rμ")
g_muv = _letter("g_muv", "g_μv", r"g_{\mu v}", "μ'Rv", "real")
g_vv = _letter("g_vv", "g_vv", "g_{vv}", "v'Rv")
a_mumu = _letter("a_mumu", "a_μμ", r"a_{\mu\mu}", "μ'RCRμ")
a_muv = _letter("a_muv", "a_μv", r"a_{\mu v}", "μ'RCRv", "real")
a_vv = _letter("a_vv", "a_vv", "a_{vv}", "v'RCRv")
var_mu = _letter("var_mu", "s_μ²", r"s_{\mu}^{2}", "The eigenvalue of C along μ")
var_v = _letter("var_v", "s_v²", "s_{v}^{2}", "The eigenvalue of C along v")
mean_norm = _letter("mean_norm", "‖μ‖", r"\lVert\mu\rVert", "The length of the class mean μ")

#: What the closed forms are written in. The letters below stand for their results.
PARAMETERS = tuple(NOTATION)

delta = _letter("delta", "δ", r"\delta", "The step of the prox, tr[CR]/n", "nonnegative")
omega = _letter("omega", "ω", r"\omega", "1 + λ/τ, which replaces τ in the isotropic results")
gamma = _letter("gamma", "γ", r"\gamma", "The mean square of the loss's slope")
eta1 = _letter("eta1", "η₁", r"\eta_{1}", "The weight of the clean samples in the mean of θ", "real")
eta2 = _letter("eta2", "η₂", r"\eta_{2}", "The weight of the poisoned samples in the mean of θ", "real")
h_mu = _letter("h_mu", "h_μ", r"h_{\mu}", "The benign projection E[μ'θ]", "real")
h_v = _letter("h_v", "h_v", "h_{v}", "The trigger projection E[v'θ]", "real")
sigma2 = _letter("sigma2", "σ²", r"\sigma^{2}", "The variance of a test margin, E[θ'Cθ]")
zeta = _letter("zeta", "ζ", r"\zeta", "The noise floor in σ², γ·tr[C²R²]/n", "nonnegative")
clean_accuracy = _letter("clean_accuracy", "Acc", r"\mathrm{Acc}", "The accuracy on clean test samples")
attack_success = _letter("attack_success", "ASR", r"\mathrm{ASR}", "The share of triggered class −1 that is called +1")
alpha_star = _letter("alpha_star", "α*", r"\alpha_{\star}", "The α at which h_v peaks")
h_v_peak = _letter("h_v_peak", "h_v*", r"h_{v}^{\star}", "The value of h_v at its peak")
alpha_dip = _letter("alpha_dip", "α_dip", r"\alpha_{\mathrm{dip}}", "The α at which clean accuracy is lowest")
alpha_reach = _letter("alpha_reach", "α_reach", r"\alpha_{\mathrm{reach}}", "The least α_test that can reach ASR = 1/2")
