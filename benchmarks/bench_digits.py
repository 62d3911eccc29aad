"""High precision.

The logistic loss at φ = 0.05. The isotropic point has p = 1000, n = 2000, λ = 0.01 and α = 10; the CIFAR-10 point has
n = 9600, λ = 1e-4 and α = 0.5. The direct approach is `mpmath.findroot` around `mpmath.quad`, with the prox solved once
at each node. It is given our double-precision answer as its start; our own times include finding that.
"""

import time
from functools import cache, partial

import mpmath

import backdoor_theory as bt
from benchmarks.timing import best_of, duration

POINTS = {
    "isotropic": (bt.Geometry.isotropic(1000), {"n": 2000, "lam": "0.01", "phi": "0.05", "alpha": 10}),
    "CIFAR-10": (bt.Geometry.cifar10(), {"n": 9600, "lam": "1e-4", "phi": "0.05", "alpha": "0.5"}),
}


def direct(start, p, n, lam, phi, alpha):
    """τ, γ, η₁ and η₂ for isotropic data, at mpmath's precision."""
    lam, phi = mpmath.mpf(lam), mpmath.mpf(phi)

    def moments(margin, sigma, delta):
        @cache
        def node(z):
            x, step = margin + sigma * z, 1
            u = min(max(0, x), x + delta)
            while abs(step) > 1000 * mpmath.eps * (1 + abs(u)):
                f = 1 / (1 + mpmath.exp(u))
                step = (x + delta * f - u) / (1 + delta * f * (1 - f))
                u += step
            density = mpmath.npdf(z)
            return f * density, f * (1 - f) / (1 + delta * f * (1 - f)) * density, f * f * density

        return [mpmath.quad(lambda z, i=i: node(z)[i], [-18, -4, 0, 4, 18]) for i in range(3)]

    def residuals(tau, gamma, eta1, eta2):
        r = 1 / (lam + tau)
        h_mu, h_v = r * (eta1 - eta2), r * eta2 * alpha
        sigma = mpmath.sqrt(h_mu**2 + h_v**2 + gamma * p * r * r / n)
        clean, poison = (moments(margin, sigma, p * r / n) for margin in (h_mu, alpha * h_v - h_mu))
        mixed = [(1 - phi) * a + phi * b for a, b in zip(clean, poison, strict=True)]
        return mixed[1] - tau, mixed[2] - gamma, (1 - phi) * clean[0] - eta1, phi * poison[0] - eta2

    return mpmath.findroot(residuals, (start.tau, start.gamma, start.eta1, start.eta2), tol=mpmath.eps / 1e-3)


def run():
    geometry, setting = POINTS["isotropic"]
    ours = partial(bt.solve, geometry, digits=50, **setting)
    with mpmath.workdps(50):
        start = time.perf_counter()
        root = direct(bt.solve(geometry, **setting), geometry.p, **setting)
        theirs, mine = time.perf_counter() - start, best_of(ours)
        agree = int(-mpmath.log10(abs(root[3] / ours().eta2 - 1) + mpmath.eps))
    cells = {
        "ours": duration(mine),
        "direct": duration(theirs),
        "ratio": f"{theirs / mine:.0f}×",
        "digits that agree": agree,
    }
    yield "50 digits, isotropic:", [cells]

    def times(call, loss, data):
        geometry, setting = POINTS[data]
        setting = {key: value for key, value in setting.items() if key != "alpha" or call is bt.solve}
        work = partial(call, geometry, loss=loss, **setting)
        costs = {f"{d} digits": duration(best_of(partial(work, digits=d), 2)) for d in (15, 30, 50, 100, 200)}
        return {"work": f"`{call.__name__}`, {loss}, {data}"} | costs

    rows = [times(bt.solve, loss, "isotropic") for loss in bt.Loss.names]
    yield (
        "The cost of digits:",
        [*rows, times(bt.solve, "logistic", "CIFAR-10"), times(bt.peak, "logistic", "isotropic")],
    )
