"""ResNet-18 on CIFAR-10 (Appendix D), for Figures 1 and 6b."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from backdoor_theory.errors import ConvergenceError
from backdoor_theory.validation import Floats
from empirics.experiment import Experiment
from empirics.figures import _logistic
from empirics.figures._logistic import PHI
from empirics.poisoning import patch_trigger
from empirics.resnet.runs import eigenvectors, poisoned_resnet
from empirics.resnet.training import BATCH, SGD
from empirics.sweep import Run

ALPHA_TEST = 0.5
ALPHA_TESTS = [0.0, *_logistic.ALPHA_TESTS]


@dataclass(frozen=True)
class Scale:
    width: int
    epochs: int
    seeds: int
    alphas: Sequence[float]
    eigenvectors: int
    eigenvector_seeds: int
    """How many of the seeds also train on each eigenvector, and without poison."""
    eigenvector_alpha: float = 1.0
    """The strength of the eigenvector triggers, in training and in the test."""


# The narrow network learns no eigenvector trigger at the paper's strength, so the small scales use a strength of 1.
SCALES = {
    "smoke": Scale(width=8, epochs=6, seeds=2, alphas=(0, 0.75, 1.5), eigenvectors=3, eigenvector_seeds=2),
    "laptop": Scale(width=8, epochs=5, seeds=10, alphas=(0, 0.5, 0.75, 1, 1.5), eigenvectors=8, eigenvector_seeds=5),
    "paper": Scale(64, 50, 25, _logistic.ALPHAS.tolist(), 20, eigenvector_seeds=25, eigenvector_alpha=ALPHA_TEST),
}

Attacks = list[dict[str, Any]]


class ResNetStudy:
    """The images, triggers and attacks at the experiment's scale. Trigger 0 is the patch; the rest are eigenvectors."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = replace(experiment, jobs=experiment.jobs or torch.cuda.device_count() or None)
        self.scale = SCALES[experiment.scale]
        self.seeds = experiment.seeds(self.scale.seeds)
        self.alphas = np.array(self.scale.alphas, dtype=float)
        self.linear = _logistic.LogisticStudy(experiment)
        self.images = {"images": self.linear.images, "y": self.linear.y}
        # Saved as a run, so that a sweep that resumes under another BLAS gets the very same triggers.
        [spectrum] = experiment.sweep(eigenvectors, [{"count": self.scale.eigenvectors}], self.images)
        self.variances = spectrum["variances"]
        self.triggers = np.array([patch_trigger(self.linear.shape), *spectrum["triggers"]])

        patch = [(0, strength) for strength in ALPHA_TESTS]
        others, alpha = range(1, len(self.triggers)), self.scale.eigenvector_alpha
        strengths = sorted({0.0, ALPHA_TEST, alpha})
        self.along_alpha = [_attack(PHI, 0, alpha, patch) for alpha in self.alphas]
        self.control = [_attack(0.0, 0, 0.0, patch + [(i, alpha) for i in others])]
        self.across_directions = [_attack(PHI, i, alpha, [(i, strength) for strength in strengths]) for i in others]

    @property
    def caption(self) -> str:
        scale, (rows, columns, _) = self.scale, self.linear.shape
        return (
            f"ResNet-18, {self.experiment.scale} scale: width {scale.width}, {scale.epochs} epochs, "
            f"{self.linear.n:,} images of {rows} × {columns}, {scale.seeds} seeds"
        )

    def train(self, *groups: Attacks) -> "Runs":
        """Train on every attack of `groups`, finishing one seed before the next."""
        size = {"width": self.scale.width, "epochs": self.scale.epochs}
        settings = [
            {"seed": seed, **size, **attack}
            for count, seed in enumerate(self.seeds)
            for group in groups
            if group is self.along_alpha or count < self.scale.eigenvector_seeds
            for attack in group
        ]
        results = self.experiment.sweep(poisoned_resnet, settings, {**self.images, "triggers": self.triggers})
        return Runs(self, list(zip(settings, results, strict=True)))


@dataclass(frozen=True)
class Runs:
    """The settings and the result of each trained network."""

    study: ResNetStudy
    pairs: list[tuple[dict[str, Any], Run]]

    def measured(self, group: Attacks) -> tuple[Floats, Floats]:
        """Accuracy as (seeds, attacks) and attack success as (seeds, probes, attacks), without seeds that diverged."""
        results = [result for run, result in self.pairs if any(attack.items() <= run.items() for attack in group)]
        accuracy = np.reshape([result["accuracy"] for result in results], (-1, len(group)))
        success = np.reshape([result["attack_success"] for result in results], (*accuracy.shape, -1))
        kept = ~np.isnan(accuracy).any(axis=1)
        if kept.sum() < 2:
            raise ConvergenceError(f"fewer than two seeds are left to average. {self.divergence}")
        return accuracy[kept], success[kept].swapaxes(1, 2)

    @property
    def divergence(self) -> str:
        names = [
            f"seed {run['seed']}, φ = {run['phi']:g}, {_name(run['trigger'])}, α = {run['alpha']:.3g}"
            for run, result in self.pairs
            if np.isnan(result["accuracy"])
        ]
        count = f"{len(names)} of {len(self.pairs)} runs diverged"
        return f"{count}, and their seeds are left out of their curves: {'; '.join(names)}." if names else f"{count}."

    @property
    def rows(self) -> list[dict[str, Any]]:
        """Every measurement of every run."""
        return [
            {
                "model": "resnet",
                "seed": run["seed"],
                "phi": run["phi"],
                **self.label(trigger),
                "alpha": run["alpha"],
                "alpha_test": alpha_test,
                "clean_accuracy": result["accuracy"].item(),
                "attack_success": success,
                "diverged": bool(np.isnan(success)),
            }
            for run, result in self.pairs
            for (trigger, alpha_test), success in zip(run["probes"], result["attack_success"], strict=True)
        ]

    def label(self, trigger: int) -> dict[str, Any]:
        return {"trigger": _name(trigger), "eigenvalue": self.study.variances[trigger - 1] if trigger else None}

    @property
    def settings(self) -> dict[str, Any]:
        study = self.study
        return {
            **{name: study.linear.settings[name] for name in ("loss", "n", "n_test", "image_shape", "trigger")},
            "width": study.scale.width,
            "epochs": study.scale.epochs,
            "batch": BATCH,
            **SGD,
            "phi": PHI,
            "alpha": study.alphas,
            "alpha_test": ALPHA_TESTS,
            "seeds": study.seeds,
            "eigenvector_seeds": study.seeds[: study.scale.eigenvector_seeds],
            "eigenvector_alpha": study.scale.eigenvector_alpha,
            "hardware": sorted({result["hardware"].item() for _, result in self.pairs if "hardware" in result}),
        }


def _attack(phi: float, trigger: int, alpha: float, probes: list[tuple[int, float]]) -> dict[str, Any]:
    return {"phi": phi, "trigger": trigger, "alpha": alpha, "probes": probes}


def _name(trigger: int) -> str:
    return f"eigenvector {trigger}" if trigger else "patch"
