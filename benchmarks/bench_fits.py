"""Fitting a path of poisoned linear classifiers.

In each row, both programs train the same 20 models: one for each trigger strength, with 5% of the rows poisoned and no
intercept. Every fit is timed, and nothing is extrapolated. The images are the paper's CIFAR-10 classes at half their
resolution, and are left out unless `BACKDOOR_THEORY_CIFAR10` is set. The other data are Gaussian mixtures, with C = I
(isotropic) or with eigenvalues 1/j in a rotated basis (decaying).

`fit_path` runs at its default settings, which promise a relative error of 1e-7 in θ. Its time is the best of three,
with all checks and copies. Its memory is the peak that `tracemalloc` sees, as a multiple of the size of the data.

scikit-learn is timed once, without the poisoning of its data, and each logistic fit starts from the one before. It is
shown twice. "Same error" is its fastest solver of `lbfgs`, `newton-cg` and (for p ≤ n) `newton-cholesky`, at the
loosest power of ten for `tol` that gives an error of 1e-7; untimed trials choose both.
"Defaults" is `lbfgs` with its default tolerance and number of iterations, which stops far from the minimiser. `Ridge`
is exact at its defaults. Each error is the worst of the 20, against `fit_path` with `rtol=1e-10`.
"""

import os
import time
import tracemalloc
import warnings
from dataclasses import dataclass

import numpy as np
from scipy.fft import dct
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge

from benchmarks.timing import best_of, duration
from empirics import fit_path
from empirics.cifar import cifar10
from empirics.data import split_images
from empirics.linear.path import RTOL
from empirics.poisoning import choose_poisoned, patch_trigger, poison

STRENGTHS = 20
TRIED, LEAST_TOL = [9, 10], 1e-12
MIXTURES = [
    ("decaying", 50_000, 100, 1e-4),
    ("decaying", 3_000, 600, 1e-4),
    ("decaying", 500, 5_000, 1e-4),
    ("decaying", 500, 30, 1e-3),
    ("isotropic", 100_000, 10, 1e-4),
    ("isotropic", 20_000, 200, 1e-4),
    ("isotropic", 1_000, 1_000, 1e-2),
    ("isotropic", 500, 5_000, 1e-2),
    ("isotropic", 50, 20_000, 1e-2),
]


@dataclass
class Path:
    name: str
    x: np.ndarray
    y: np.ndarray
    trigger: np.ndarray
    largest_alpha: float
    lam: float

    def __post_init__(self):
        self.n, self.p = self.x.shape
        self.rows, self.alphas = choose_poisoned(self.y, 0.05, 1), np.linspace(0, self.largest_alpha, STRENGTHS)

    def ours(self, loss, **options):
        attack = {"trigger": self.trigger, "poisoned": self.rows, "alpha": self.alphas}
        return fit_path(self.x, self.y, **attack, loss=loss, lam=self.lam, intercept=False, **options).coef

    def theirs(self, model, exact, strengths=range(STRENGTHS)):
        """The time of the fits at these strengths, one after another, and their worst error."""
        seconds, coef = 0, []
        for i in strengths:
            x, y = poison(self.x, self.y, self.trigger, self.rows, self.alphas[i])
            start = time.perf_counter()
            with warnings.catch_warnings(action="ignore"):  # The error tells whether it converged.
                model.fit(x, y)
            seconds += time.perf_counter() - start
            coef.append(model.coef_.ravel().copy())
        return seconds, worst_error(np.array(coef), exact[list(strengths)])

    def logistic(self, **options):
        return LogisticRegression(C=1 / (self.n * self.lam), fit_intercept=False, warm_start=True, **options)

    def fastest_logistic(self, exact):
        trials = []
        for solver in ["newton-cg", "lbfgs"] + ["newton-cholesky"] * (self.p <= self.n):
            for tol in 10.0 ** -np.arange(7, 13):
                options = {"solver": solver, "tol": tol, "max_iter": 5000}
                model = self.logistic(**options)
                model.coef_ = exact[[TRIED[0] - 1]]
                seconds, error = self.theirs(model, exact, TRIED)
                if error <= RTOL:
                    trials.append((seconds, options))
                if error <= RTOL or (trials and seconds > min(trial[0] for trial in trials)):
                    break
        return self.logistic(**min(trials, key=lambda trial: trial[0])[1])


def worst_error(coef, exact):
    return (np.linalg.norm(coef - exact, axis=1) / np.linalg.norm(exact, axis=1)).max()


def paths():
    rng = np.random.default_rng(0)
    if os.environ.get("BACKDOOR_THEORY_CIFAR10"):
        images, y = cifar10()
        x, y, *_ = split_images(images[:, ::2, ::2], y, rng=42, dtype=float)
        yield Path("CIFAR-10", x.reshape(len(x), -1), y, patch_trigger(x.shape[1:]).ravel(), 1.5, 1e-4)
    for spectrum, n, p, lam in MIXTURES:
        x, y, (mean, trigger) = rng.standard_normal((n, p)), rng.choice([-1, 1], n), rng.standard_normal((2, p))
        scale = 1
        if spectrum == "decaying":
            x, scale = dct(x / np.sqrt(np.arange(1, p + 1)), norm="ortho"), 0.3
        x += np.outer(y, scale * mean / np.linalg.norm(mean))
        yield Path(spectrum, x, y, trigger, 5 * scale, lam)


def compare(path, loss):
    exact = path.ours(loss, rtol=1e-10)
    tracemalloc.start()
    our_error = worst_error(path.ours(loss), exact)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    ours = best_of(lambda: path.ours(loss), 3)

    def against(model, wanted=np.inf):
        seconds, error = path.theirs(model, exact)
        while error > wanted and model.tol > LEAST_TOL:  # The trial strengths were easier than some others.
            seconds, error = path.theirs(clone(model.set_params(tol=model.tol / 10)), exact)
        return f"{duration(seconds)} (**{seconds / ours:.1f}×**), {error:.0e}"

    row = {"Data": path.name, "n × p": f"{path.n} × {path.p}", "λ": f"{path.lam:g}"}
    row |= {"`fit_path`": duration(ours), "Memory": f"{peak / path.x.nbytes:.1f}"}
    if loss == "squared":
        return row | {"`Ridge`": against(Ridge(alpha=path.n * path.lam, fit_intercept=False))}
    model = path.fastest_logistic(exact)
    row["`fit_path`"] += f", {our_error:.0e}"
    return row | {"Same error": against(model, RTOL), "Its solver": model.solver, "Defaults": against(path.logistic())}


def run():
    logistics, ridges = zip(*((compare(path, "logistic"), compare(path, "squared")) for path in paths()), strict=True)
    yield "The logistic loss, against `LogisticRegression`. A cell holds the time, the ratio and the error:", logistics
    yield "The squared loss:", ridges
