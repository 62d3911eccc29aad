"""Fitting a path of poisoned linear classifiers.

Each row fits 20 trigger strengths, with 5% of the rows poisoned and no intercept. CIFAR-10 is the paper's setting, and
is left out unless `BACKDOOR_THEORY_CIFAR10` is set. The other data are Gaussian mixtures, with C = I (isotropic) or
with eigenvalues 1/j in a rotated basis (decaying). `fit_path` gets float64 data and `tol=1e-6`, and its time is the
best of three, with all checks and copies. "Default" is its time without `tol`. Memory is the peak that `tracemalloc`
then sees, as a share of three copies of the data plus one Gram matrix on the smaller side.

scikit-learn is warm-started along the path, and poisoning its data is not timed. Its `lbfgs`, `newton-cg` and (for
p ≤ n) `newton-cholesky` solvers are tried in float32 and float64 on the first two strengths, each with its tolerance
tightened until the gradient norm is 1e-6. On CIFAR-10 only the Newton solvers are tried, in float32. The one that
promises the shortest path then runs it. `Ridge` does the same work for each strength, so it runs four, and its time
is scaled to 20. The gradient norms, scikit-learn's and then ours, are the worst on the path, recomputed in float64.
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
        return fit_path(self.x, self.y, **attack, loss=loss, lam=self.lam, tol=tol).coef

    def theirs(self, model, dtype, count=None):
        """The time of each fit along the path, and the coefficients."""
        x, times, coef = self.x.astype(dtype), [], []
        for alpha in self.alphas[:count]:
            x[self.rows] = self.x[self.rows] + alpha * self.trigger
            start = time.perf_counter()
            with warnings.catch_warnings(action="ignore"):  # The gradient norm tells whether it converged.
                model.fit(x, self.labels)
            times.append(time.perf_counter() - start)
            coef.append(model.coef_.ravel().astype(float))
        return times, np.array(coef)

    def gradient_norm(self, coef, loss):
        shifts = np.outer(self.alphas[: len(coef)], self.trigger)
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


def logistic(path, solver, tol):
    return LogisticRegression(
        C=1 / (path.n * path.lam), fit_intercept=False, solver=solver, tol=tol, warm_start=True, max_iter=5000
    )


def trials(path):
    """The predicted time of each setting of scikit-learn that reaches the gradient norm."""
    solvers, dtypes = ["newton-cg", "newton-cholesky", "lbfgs"], ["float32", "float64"]
    if path.name == "CIFAR-10":
        solvers, dtypes = solvers[:2], dtypes[:1]
    for solver, dtype in product(solvers, dtypes):
        if solver == "newton-cholesky" and path.p > path.n:
            continue
        # Its tolerance is on the largest entry of the gradient, which is about 3/√p of the norm.
        for tol in 3 * TOL / np.sqrt(path.p) / np.array([1, 2, 4]):
            (cold, warm), coef = path.theirs(logistic(path, solver, tol), dtype, 2)
            if path.gradient_norm(coef, "logistic") <= TOL:
                yield cold + 19 * warm, solver, dtype, tol
                break


def compare(path, loss, model, dtype):
    times, coef = path.theirs(model, dtype, 4 if loss == "squared" else None)
    theirs = np.mean(times) * len(path.alphas)
    ours, default = (best_of(lambda tol=tol: path.ours(loss, tol), 3) for tol in (TOL, None))
    tracemalloc.start()
    path.ours(loss)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {
        "Data": path.name,
        "n × p": f"{path.n} × {path.p}",
        "λ": f"{path.lam:g}",
        "scikit-learn": duration(theirs),
        "`fit_path`": duration(ours),
        "Ratio": f"{theirs / ours:.1f}×",
        "Gradient norms": " / ".join(f"{path.gradient_norm(c, loss):.1e}" for c in (coef, path.ours(loss, TOL))),
        "Default": duration(default),
        "Memory": f"{peak / (3 * path.x.nbytes + 8 * min(path.n, path.p) ** 2):.0%}",
    }


def run():
    logistics, ridges = [], []
    for path in paths():
        _, solver, dtype, tol = min(trials(path))
        row = compare(path, "logistic", logistic(path, solver, tol), dtype)
        logistics.append(row | {"Its solver": f"{solver}, {dtype}"})
        ridges.append(compare(path, "squared", Ridge(alpha=path.n * path.lam, fit_intercept=False), "float64"))
    yield "Logistic loss, against `LogisticRegression`:", logistics
    yield "Squared loss, against `Ridge` in float64:", ridges
