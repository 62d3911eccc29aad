"""Theorem 1 of the paper, for a mixture of Gaussian components.

Component c has the share π_c, the label y_c, the mean m_c and the covariance s_c·C, and a_c = y_c·m_c. The paper's case
has s_c = 1, and a_c is its μ_c. Every mean is a combination of the vectors u = (μ, v₁, …), so the mean of θ is
θ̄ = R·Σ w_i·u_i for some coefficients w, and its alignments are h_i = u_i'θ̄.

This code runs on doubles, on MPFR numbers, on balls, and compiled. It fills the arrays that it is given.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from backdoor_theory.arithmetic import Array, Real, compilable, dot


class Spectrum(NamedTuple):
    eigenvalues: Array  # [k]: of C
    variances: Array  # [k]: each eigenvalue times its multiplicity
    products: Array  # [i, j, k]: the product of the k-th coordinates of u_i and u_j in the eigenbasis


class Mixture(NamedTuple):
    pi: Array  # [c]
    y: Array  # [c]
    m: Array  # [c, i]: the coefficient of u_i in m_c
    s: Array  # [c]


@compilable
def resolvent(C: Spectrum, lam: Real, tau: Real, R: Array, RCR: Array, G: Array, A: Array) -> tuple[Real, Real]:
    """tr[CR] and tr[C²R²] for R = (λ + τC)⁻¹. Fills R and RCR, and their Gram matrices G = u'Ru and A = u'RCRu."""
    for k in range(len(R)):
        R[k] = 1 / (lam + tau * C.eigenvalues[k])
        RCR[k] = R[k] * C.eigenvalues[k] * R[k]
    for i in range(len(G)):
        for j in range(i + 1):
            G[i, j] = G[j, i] = dot(C.products[i, j], R)
            A[i, j] = A[j, i] = dot(C.products[i, j], RCR)
    return dot(C.variances, R), dot(C.variances, RCR)


@compilable
def right_hand_sides(
    mixture: Mixture,
    inverse_n: Real,
    sums: tuple[Array, Array, Real, Real],
    unknowns: tuple[Array, Array, Real, Real],
    expectations: Callable[[Any, int, Real, Real, Real], tuple[Real, Real, Real]],
    loss: Any,
    results: tuple[Array, Array, Array],
) -> tuple[Real, Real, Real, Real, Real]:
    """τ, γ, δ, σ² and Σ y_c·η_c as the theorem gives them. Fills η, and its own h and w.

    At the fixed point, h, w, σ² and τ come out as they went in. An intercept b makes Σ y_c·η_c = 0; else b = 0.
    `expectations(loss, c, M, variance, step)` gives E f, E[−f′] and E f², for r ~ N(M, variance) and
    f(r) = −L′(prox_{step·L}(r)).
    """
    pi, y, m, s = mixture
    G, A, tr_CR, tr_C2R2 = sums
    h, w, b, sigma2 = unknowns
    eta, new_h, new_w = results

    delta = tr_CR * inverse_n
    tau = gamma = 0.0
    for c in range(len(pi)):
        M = y[c] * (dot(m[c], h) + b)
        E_f, E_slope, E_f2 = expectations(loss, c, M, s[c] * sigma2, s[c] * delta)
        eta[c] = pi[c] * E_f
        tau += pi[c] * s[c] * E_slope
        gamma += pi[c] * s[c] * E_f2

    new_sigma2 = gamma * tr_C2R2 * inverse_n
    for i in range(len(h)):
        new_w[i] = 0.0
        for c in range(len(pi)):
            new_w[i] += eta[c] * y[c] * m[c, i]  # θ̄ = R·Σ η_c·a_c
        new_h[i] = dot(G[i], w)
        new_sigma2 += w[i] * dot(A[i], w)  # θ̄'Cθ̄
    return tau, gamma, delta, new_sigma2, dot(y, eta)
