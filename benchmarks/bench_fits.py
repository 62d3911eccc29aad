"""Fitting a path of poisoned linear classifiers.

Each row fits 20 trigger strengths, with 5% of the rows poisoned and no intercept. CIFAR-10 is the paper's setting, and
is left out unless `BACKDOOR_THEORY_CIFAR10` is set. The other data are Gaussian mixtures, with C = I (isotropic) or
with eigenvalues 1/j in a rotated basis (decaying). `fit_path` gets float64 data and `tol=1e-6`, and its time is the
best of three (one on CIFAR-10), with all checks and copies. "Default" is its time without `tol`. Memory is the peak
that `tracemalloc` then sees, as a share of three copies of the data plus one Gram matrix on the smaller side.

Each scikit-learn fit starts from the solution at the strength before, and poisoning its data is not timed. Its `lbfgs`,
`newton-cg` and (for p ≤ n) `newton-cholesky` solvers are tried in float32 and float64 on the first and the middle
strength, each with its tolerance tightened until the gradient norm is 1e-6. The two that promise the shortest path then
run all of it, and the faster counts. On CIFAR-10 that would take minutes, so only `newton-cg` in float32 runs, which is
its fastest there, and only at the 1st, 4th, 11th and 17th strengths; the last three stand for the 19 warm starts.
`Ridge` does the same work for each strength, so it runs three. The gradient norms, scikit-learn's and then ours, are
the worst among those fits, recomputed in float64.
"""

import os
import time
import tracemalloc
import warnings
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.fft import dct
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge

from benchmarks.timing import best_of, duration
from empirics import fit_path
from empirics.cifar import cifar10
from empirics.data import split_images
from empirics.poisoning import patch_trigger

TOL = 1e-6
MIXTURES = [
    ("decaying", 50_000, 100, 1e-4),
    ("decaying", 5_000, 1_000, 1e-4),
    ("decaying", 500, 5_000, 1e-4),
    ("decaying", 1_000, 10_000, 1e-4),
    ("isotropic", 100_000, 10, 1e-4),
    ("isotropic", 20_000, 200, 1e-4),
    ("isotropic", 1_000, 1_000, 1e-2),
    ("isotropic", 500, 5_000, 1e-2),
    ("isotropic", 100, 10_000, 1e-2),
    ("isotropic", 50, 20_000, 1e-2),
]


@dataclass
class Path:
    name: str
    x: np.ndarray
    y: np.ndarray
    trigger: np.ndarray
    alphas: np.ndarray
    lam: float

    def __post_init__(self):
        self.n, self.p = self.x.shape
        self.trigger /= np.linalg.norm(self.trigger)
        self.rows = np.random.default_rng(1).choice(np.flatnonzero(self.y < 0), self.n // 20, replace=False)
        self.labels = self.y.copy()
        self.labels[self.rows] = 1

    def ours(self, loss, tol=None):
        attack = {"trigger": self.trigger, "poisoned": self.rows, "alpha": self.alphas}
        return fit_path(self.x, self.y, **attack, loss=loss, lam=self.lam, tol=tol, intercept=False).coef

    def theirs(self, model, dtype, strengths, solutions):
        """The time of the whole path and the worst gradient norm, from fits at the first strength and some others."""
        x, times, coef = self.x.astype(dtype), [], []
        for i in strengths:
            x[self.rows] = self.x[self.rows] + self.alphas[i] * self.trigger
            model.coef_ = (solutions[[i - 1]] * (i > 0)).astype(dtype)
            start = time.perf_counter()
            with warnings.catch_warnings(action="ignore"):  # The gradient norm tells whether it converged.
                model.fit(x, self.labels)
            times.append(time.perf_counter() - start)
            coef.append(model.coef_.ravel().astype(float))
        loss = "squared" if isinstance(model, Ridge) else "logistic"
        return times[0] + 19 * np.mean(times[1:]), self.gradient_norm(np.array(coef), loss, self.alphas[strengths])

    def gradient_norm(self, coef, loss, alphas):
        shifts = np.outer(alphas, self.trigger)
        scores = coef @ self.x.T
        scores[:, self.rows] += (coef * shifts).sum(axis=1, keepdims=True)
        t = scores * self.labels
        pull = self.labels * (t - 1 if loss == "squared" else -expit(-t)) / self.n
        gradient = pull @ self.x + pull[:, self.rows].sum(axis=1, keepdims=True) * shifts + self.lam * coef
        return np.linalg.norm(gradient, axis=1).max()


def paths():
    rng = np.random.default_rng(0)
    if os.environ.get("BACKDOOR_THEORY_CIFAR10"):
        x, y, *_ = split_images(*cifar10(), rng=42, dtype=float)
        yield Path("CIFAR-10", x.reshape(len(x), -1), y, patch_trigger().ravel(), np.linspace(0, 1.5, 20), 1e-4)
    for spectrum, n, p, lam in MIXTURES:
        x, y, (mean, trigger) = rng.standard_normal((n, p)), rng.choice([-1, 1], n), rng.standard_normal((2, p))
        scale = 1
        if spectrum == "decaying":
            x, scale = dct(x / np.sqrt(np.arange(1, p + 1)), norm="ortho"), 0.3
        x += np.outer(y, scale * mean / np.linalg.norm(mean))
        yield Path(spectrum, x, y, trigger, np.linspace(0, 5 * scale, 20), lam)


def logistic(path, solver, dtype, strengths, solutions):
    """scikit-learn's time and gradient norm at the loosest tolerance that will do, or else at the tightest."""
    # Its tolerance is on the largest entry of the gradient, which is about 3/√p of the norm.
    for tol in 3 * TOL / np.sqrt(path.p) / np.array([1, 2, 4]):
        model = LogisticRegression(
            C=1 / (path.n * path.lam), fit_intercept=False, solver=solver, tol=tol, warm_start=True, max_iter=5000
        )
        seconds, norm = path.theirs(model, dtype, strengths, solutions)
        if norm <= TOL:
            break
    return norm > TOL, seconds, norm, model, dtype


def best_logistic(path, solutions):
    """The time, gradient norm and name of scikit-learn's fastest solver."""
    if path.name == "CIFAR-10":
        _, seconds, norm, model, dtype = logistic(path, "newton-cg", "float32", [0, 3, 10, 16], solutions)
    else:
        solvers = ["lbfgs", "newton-cg"] + ["newton-cholesky"] * (path.p <= path.n)
        trials = (logistic(path, *setting, [0, 10], solutions) for setting in product(solvers, ["float32", "float64"]))
        finals = [(model, dtype) for *_, model, dtype in sorted(trials)[:2]]
        (seconds, norm), (model, dtype) = min(
            (path.theirs(*final, np.arange(20), solutions), final) for final in finals
        )
    return seconds, norm, f"{model.solver}, {dtype}"


def compare(path, loss):
    tracemalloc.start()
    path.ours(loss)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    solutions, repeats = path.ours(loss, TOL), 1 if path.name == "CIFAR-10" else 3
    ours, default = (best_of(lambda tol=tol: path.ours(loss, tol), repeats) for tol in (TOL, None))
    if loss == "squared":
        model, solver = Ridge(alpha=path.n * path.lam, fit_intercept=False), "cholesky, float64"
        theirs, norm = path.theirs(model, "float64", [0, 10, 19], solutions)
    else:
        theirs, norm, solver = best_logistic(path, solutions)
    return {
        "Data": path.name,
        "n × p": f"{path.n} × {path.p}",
        "λ": f"{path.lam:g}",
        "scikit-learn": duration(theirs),
        "`fit_path`": duration(ours),
        "Ratio": f"{theirs / ours:.1f}×",
        "Gradient norms": f"{norm:.1e} / {path.gradient_norm(solutions, loss, path.alphas):.1e}",
        "Default": duration(default),
        "Memory": f"{peak / (3 * path.x.nbytes + 8 * min(path.n, path.p) ** 2):.0%}",
        "Its solver": solver,
    }


def run():
    logistics, ridges = zip(*((compare(path, "logistic"), compare(path, "squared")) for path in paths()), strict=True)
    yield "Logistic loss, against `LogisticRegression`:", list(logistics)
    yield "Squared loss, against `Ridge`:", list(ridges)
