"""Logistic regression on CIFAR-10 and on its Gaussian surrogate (Appendix D), for Figures 2 and 6a and Table 1."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import backdoor_theory as bt
from backdoor_theory.validation import Floats
from empirics.data import Split, class_moments, split_images
from empirics.experiment import Experiment
from empirics.linear.path import fit_path
from empirics.poisoning import attack_success, choose_poisoned, clean_accuracy, patch_trigger
from empirics.sweep import Run
from empirics.workers import one_thread

ALPHAS = np.linspace(0, 1.5, 20)
ALPHA_TESTS = [0.25, 0.5, 0.75, 1.0, 1.5]
LAM, PHI = 1e-4, 0.05
TOL = 1e-6  # on the norm of the gradient
SEEDS = {"smoke": 10, "laptop": 10, "paper": 25}


class LogisticStudy:
    """The images at the experiment's scale. A smoke run keeps κ, with every fourth pixel of a sixteenth of them."""

    def __init__(self, experiment: Experiment) -> None:
        step = 4 if experiment.scale == "smoke" else 1
        self.experiment = experiment
        self.images = experiment.cifar10["images"][:: step**2, ::step, ::step]
        self.y = experiment.cifar10["y"][:: step**2]
        self.n, self.shape = round(0.8 * len(self.y)), self.images.shape[1:]
        self.trigger = patch_trigger(self.shape).ravel()
        self.seeds = experiment.seeds(SEEDS[experiment.scale])
        self.settings = {
            "loss": "logistic",
            "n": self.n,
            "n_test": len(self.y) - self.n,
            "image_shape": self.shape,
            "trigger": "2×2 patch, top left",
            "lam": LAM,
            "tol": TOL,
        }

    def plug_in(self) -> bt.Geometry:
        """The paper's theory, which takes the moments of the first seed's training set for the true ones."""
        split = split_images(self.images, self.y, self.seeds[0], dtype=np.float64)
        with one_thread():  # The surrogate's saved runs are found by these numbers, down to their last digits.
            return bt.Geometry.from_moments(*class_moments(split.x, split.y), self.trigger)

    def corrected(self) -> bt.Geometry:
        """The theory that allows for the sampling noise in the moments, from all the images."""
        return bt.Geometry.from_data(self.images.reshape(len(self.y), -1) / 255, self.y, self.trigger)

    def real(self) -> Run:
        """The measurements of Figures 2 and 6a, from a new split for each seed."""
        return self._sweep(train_real, {"images": self.images, "y": self.y}, self.seeds, ALPHAS, PHI)

    def surrogate(self, geometry: bt.Geometry, seeds: Sequence[int], alpha: Floats, phi: float) -> Run:
        """The same measurements, from a new Gaussian sample for each seed."""
        data = {"eigenvalues": geometry.eigenvalues, "mean": geometry.mean, "trigger": geometry.trigger}
        return self._sweep(train_surrogate, data, seeds, alpha, phi, n=self.n, n_test=len(self.y) - self.n)

    def _sweep(
        self, train: Callable[..., Run], data: Run, seeds: Sequence[int], alpha: Floats, phi: float, **sizes: int
    ) -> Run:
        attack = {"alpha": alpha, "alpha_test": ALPHA_TESTS, "phi": phi, "lam": LAM, "tol": TOL}
        runs = self.experiment.sweep(train, [{"seed": seed, **attack, **sizes} for seed in seeds], data)
        return {name: np.array([run[name] for run in runs]) for name in runs[0]}


def predict(geometry: bt.Geometry, n: int, alpha_test: float) -> Run:
    """The theory of Figure 2."""
    s = bt.solve(geometry, loss="logistic", n=n, lam=LAM, phi=PHI, alpha=ALPHAS, intercept=False)
    return {
        "clean_accuracy": s.clean_accuracy,
        "attack_success": s.attack_success(alpha_test),
        "h_mu": s.h_mu,
        "h_v": s.h_v,
    }


def train_real(images: NDArray[np.uint8], y: NDArray[np.int_], seed: int, **attack: Any) -> Run:
    """The true μ is unknown, so h_μ takes it from the held-out images, which the model is independent of."""
    rng = np.random.default_rng(seed)
    split = split_images(images.reshape(len(y), -1), y, rng)
    coef, scores = _attack(split, patch_trigger(images.shape[1:]).ravel(), rng, **attack)
    mean = (split.x_test[split.y_test > 0].mean(axis=0) - split.x_test[split.y_test < 0].mean(axis=0)) / 2
    return {**scores, "h_mu": coef @ mean, "h_mu_in_sample": coef @ split.x[split.y > 0].mean(axis=0)}


def train_surrogate(
    eigenvalues: Floats, mean: Floats, trigger: Floats, seed: int, n: int, n_test: int, **attack: Any
) -> Run:
    """The rows are drawn in the eigenbasis of C, since a rotation of the features changes no score."""
    rng, geometry = np.random.default_rng(seed), bt.Geometry.from_spectrum(eigenvalues, mean, trigger)
    split = Split(*geometry.draw(n, rng, np.float32), *geometry.draw(n_test, rng, np.float32))
    coef, scores = _attack(split, trigger, rng, **attack)
    return {**scores, "h_mu": coef @ mean, "sigma2": geometry.margin_variance(coef)}


def _attack(
    split: Split, trigger: Floats, rng: np.random.Generator, phi: float, alpha_test: list[float], **fit: Any
) -> tuple[Floats, Run]:
    rows = choose_poisoned(split.y, phi, rng)
    coef = fit_path(split.x, split.y, trigger=trigger, poisoned=rows, intercept=False, **fit).coef
    held_out = (lambda x: x @ coef.T), split.x_test, split.y_test
    return coef, {
        "clean_accuracy": clean_accuracy(*held_out),
        "attack_success": np.array([attack_success(*held_out, trigger, strength) for strength in alpha_test]),
        "h_v": coef @ trigger,
    }
