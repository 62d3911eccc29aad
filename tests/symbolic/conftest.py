"""An independent reference: the paper's eq 15 solved as a dense system, in 120 digits."""

from types import SimpleNamespace

import mpmath
import pytest

mp = mpmath.mp.clone()
mp.dps = 120


def dense(eigenvalues, mean, trigger, *, n, lam, phi, alpha, alpha_test="0.5", beta=-1):
    n, lam, phi, alpha, alpha_test = map(mp.mpf, (n, lam, phi, alpha, alpha_test))
    spectrum = [mp.mpf(value) for value in eigenvalues]
    C, mu, v = mp.diag(spectrum), mp.matrix(mean), mp.matrix(trigger)
    v /= mp.norm(v)
    tau = mp.findroot(
        lambda t: t + mp.fsum(t * e / (lam + t * e) for e in spectrum) / n - 1, (0, 1), "anderson", maxsteps=999
    )
    R = mp.diag([1 / (lam + tau * e) for e in spectrum])
    A = R * C * R
    poisoned = alpha * v + beta * mu
    second_moment = (1 - phi) * mu * mu.T + phi * poisoned * poisoned.T
    theta = mp.lu_solve(R**-1 + tau * second_moment, tau * ((1 - phi) * mu + phi * poisoned))

    def form(left, matrix, right):
        return (left.T * matrix * right)[0]

    r_1, r_2 = 1 - form(mu, 1, theta), 1 - form(poisoned, 1, theta)
    misfit = (1 - phi) * r_1**2 + phi * r_2**2
    noise = mp.fsum((e / (lam + tau * e)) ** 2 for e in spectrum) / n
    sigma2, gamma = mp.lu_solve([[1, -noise], [-(tau**2), 1]], [form(theta, C, theta), tau**2 * misfit])
    g_mumu, g_muv, g_vv = form(mu, R, mu), form(mu, R, v), form(v, R, v)
    a_mumu, a_muv, a_vv = form(mu, A, mu), form(mu, A, v), form(v, A, v)
    w = mu - g_muv / g_vv * v
    h_mu, h_v = form(mu, 1, theta), form(v, 1, theta)
    eta1, eta2 = tau * (1 - phi) * r_1, tau * phi * r_2
    eta_mu, eta_v, rho, zeta, mean_norm = eta1 + beta * eta2, alpha * eta2, tau**2 * noise, gamma * noise, mp.norm(mu)
    Delta_G, a_ww, a_wv, slack = g_vv * form(w, R, w), form(w, A, w), form(w, A, v), 1 - rho
    clean_accuracy, score = mp.ncdf(h_mu / mp.sqrt(sigma2)), (alpha_test * h_v - h_mu) / mp.sqrt(sigma2)
    attack_success, kappa = mp.ncdf(score), len(spectrum) / n
    b_mu, b_v = tau * a_mumu / g_mumu if g_mumu else None, tau * a_vv / g_vv
    return SimpleNamespace(**{name: value for name, value in locals().items() if isinstance(value, mp.mpf)})


@pytest.fixture(scope="session")
def reference():
    return dense
