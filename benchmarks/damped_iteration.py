"""A baseline for the solver: our own version of the method in the paper's Appendix D, for the logistic loss.

It iterates Theorem 1 with 100 Gauss–Hermite nodes until the update is below 1e-10. Each α starts from the last one.
Plain iteration diverges for strong triggers, so the step is halved whenever a point does not settle.
"""

import numpy as np
from scipy.special import expit, roots_hermitenorm

Z, W = roots_hermitenorm(100)
W /= W.sum()


def pull(x, delta):
    """f(x), by Newton's method on the prox from the inflection point of the sigmoid."""
    u = np.minimum(np.maximum(0, x), x + delta)
    tolerance = 1e-12 * (1 + abs(u).max())
    while True:
        f = expit(-u)
        shift = delta * f
        change = (x + shift - u) / (1 + shift * (1 - f))
        u += change
        if abs(change).max() < tolerance:
            return expit(-u)


def sweep(s, counts, mu, v, n, lam, phi, alphas):
    """h_μ, h_v and σ² at each α, for eigenvalues `s` with their `counts`."""
    pi = np.array([1 - phi, phi])
    settled, fraction, rows = np.r_[0.2, 0.2, pi / 2], 1.0, []
    for alpha in alphas:
        x, steps = settled, 0
        while True:
            r = 1 / (lam + x[0] * s)
            theta, sr = r * ((x[2] - x[3]) * mu + x[3] * alpha * v), s * r
            h_mu, h_v, sigma2 = mu @ theta, v @ theta, s @ theta**2 + x[1] * (counts @ sr**2) / n
            delta = counts @ sr / n
            f = pull(np.array([[h_mu], [alpha * h_v - h_mu]]) + sigma2**0.5 * Z, delta)
            bend = f * (1 - f)
            update = np.array([pi @ (bend / (1 + delta * bend)) @ W, pi @ f**2 @ W, *(pi * (f @ W))]) - x
            if np.abs(update).max() < 1e-10:
                break
            x, steps = x + fraction * update, steps + 1
            if steps >= 300 / fraction:
                x, steps, fraction = settled, 0, fraction / 2
        settled = x
        rows.append((h_mu, h_v, sigma2))
    return np.array(rows)
