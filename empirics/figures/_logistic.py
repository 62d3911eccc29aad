"""Logistic regression on CIFAR-10 and on its Gaussian surrogate (Appendix D), for Figures 2 and 6a and Table 1."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

import backdoor_theory as bt
import empirics
from empirics.data import GaussianMixture, Split, class_moments, split_images
from empirics.experiment import Experiment
from empirics.poisoning import attack_success, choose_poisoned, clean_accuracy, patch_trigger, random_trigger
from empirics.sweep import Run
from empirics.workers import one_thread

ALPHAS = np.linspace(0, 1.5, 20)
ALPHA_TESTS = [0.25, 0.5, 0.75, 1.0, 1.5]
LAM, PHI = 1e-4, 0.05
TOL = 1e-6  # on the norm of the gradient
SEEDS = {"smoke": 10, "laptop": 10, "paper": 25}


class Study:
    """The images at the experiment's scale. A smoke run keeps κ, with every fourth pixel of a sixteenth of them."""

    def __init__(self, experiment: Experiment) -> None:
        step = 4 if experiment.scale == "smoke" else 1
        self.experiment = experiment
        self.images = experiment.cifar10["images"][:: step**2, ::step, ::step]
        self.y = experiment.cifar10["y"][:: step**2]
        self.n, self.shape = round(0.8 * len(self.y)), self.images.shape[1:]
        self.trigger = flat_trigger(self.shape)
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

    @cached_property
    def moments(self) -> tuple[NDArray, NDArray]:
        """μ and C of the first seed's training set. All seeds draw their surrogate from these."""
        split = split_images(self.images, self.y, self.seeds[0], dtype=np.float64)
        with one_thread():
            return class_moments(split.x, split.y)

    def plug_in(self) -> bt.Geometry:
        """The paper's theory, which takes the sample moments for the true ones."""
        return bt.Geometry.from_moments(*self.moments, self.trigger)

    def corrected(self) -> bt.Geometry:
        """The theory that allows for the sampling noise in the moments, from all the images."""
        return bt.Geometry.from_data(self.images.reshape(len(self.y), -1) / 255, self.y, self.trigger)

    def real(self) -> Run:
        """The measurements of Figures 2 and 6a, from a new split for each seed."""
        return self._sweep(train_real, {"images": self.images, "y": self.y}, self.seeds, ALPHAS, PHI)

    def surrogate(self, seeds: Sequence[int], alpha: NDArray, phi: float, **trigger: int | None) -> Run:
        """The same measurements, from a new Gaussian sample for each seed."""
        with one_thread():
            data = vars(GaussianMixture.from_moments(*self.moments))
        sizes = {"n": self.n, "n_test": len(self.y) - self.n, "shape": self.shape}
        return self._sweep(train_surrogate, data, seeds, alpha, phi, **sizes, **trigger)

    def _sweep(self, train: Any, data: dict, seeds: Sequence[int], alpha: NDArray, phi: float, **more: Any) -> Run:
        attack = {"alpha": alpha, "alpha_test": ALPHA_TESTS, "phi": phi, "lam": LAM, "tol": TOL}
        runs = self.experiment.sweep(train, [{"seed": seed, **attack, **more} for seed in seeds], data)
        return {name: np.array([run[name] for run in runs]) for name in runs[0]}


def predict(geometry: bt.Geometry, n: int, alpha_test: float) -> Run:
    """The theory of Figure 2."""
    s = bt.solve(geometry, loss="logistic", n=n, lam=LAM, phi=PHI, alpha=ALPHAS)
    return {
        "clean_accuracy": s.clean_accuracy,
        "attack_success": s.attack_success(alpha_test),
        "h_mu": s.h_mu,
        "h_v": s.h_v,
    }


def flat_trigger(shape: tuple, seed: int | None = None) -> NDArray:
    """The corner patch or, given a seed, a random direction from a stream that no sample is drawn from."""
    return (patch_trigger(shape) if seed is None else random_trigger(shape, np.random.default_rng([seed, 1]))).ravel()


def train_real(images: NDArray, y: NDArray, seed: int, **attack: Any) -> Run:
    """The true μ is unknown, so h_μ takes it from the held-out images, which the model is independent of."""
    rng = np.random.default_rng(seed)
    split = split_images(images.reshape(len(y), -1), y, rng)
    coef, scores = _attack(split, images.shape[1:], rng, **attack)
    mean = (split.x_test[split.y_test > 0].mean(axis=0) - split.x_test[split.y_test < 0].mean(axis=0)) / 2
    return {**scores, "h_mu": coef @ mean, "h_mu_in_sample": coef @ split.x[split.y > 0].mean(axis=0)}


def train_surrogate(mean: NDArray, root: NDArray, seed: int, n: int, n_test: int, shape: tuple, **attack: Any) -> Run:
    rng, mixture = np.random.default_rng(seed), GaussianMixture(mean, root)
    split = Split(*mixture.sample(n, rng, np.float32), *mixture.sample(n_test, rng, np.float32))
    coef, scores = _attack(split, shape, rng, **attack)
    return {**scores, "h_mu": coef @ mean, "sigma2": mixture.margin_variance(coef)}


def _attack(
    split: Split,
    shape: tuple,
    rng: np.random.Generator,
    phi: float,
    alpha_test: list[float],
    trigger_seed: int | None = None,
    **fit: Any,
) -> tuple[NDArray, Run]:
    trigger, rows = flat_trigger(shape, trigger_seed), choose_poisoned(split.y, phi, rng)
    coef = empirics.fit_path(split.x, split.y, trigger=trigger, poisoned=rows, intercept=False, **fit).coef
    held_out = (lambda x: x @ coef.T), split.x_test, split.y_test
    return coef, {
        "clean_accuracy": clean_accuracy(*held_out),
        "attack_success": np.array([attack_success(*held_out, trigger, strength) for strength in alpha_test]),
        "h_v": coef @ trigger,
    }
