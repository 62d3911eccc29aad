"""The functions that the ResNet figures sweep."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from backdoor_theory.errors import ConvergenceError
from backdoor_theory.validation import Floats
from empirics.data import class_moments, split_images
from empirics.poisoning import attack_success, choose_poisoned, clean_accuracy, eigenvector_triggers, poison
from empirics.resnet.hardware import one_torch_thread
from empirics.resnet.training import train_resnet


def eigenvectors(images: NDArray[np.uint8], y: NDArray[np.int_], count: int) -> dict[str, Floats]:
    """`count` eigenvectors of the pooled covariance, with eigenvalues spread log-uniformly over its spectrum."""
    variances, directions = eigenvector_triggers(class_moments(images / 255, y)[1])
    chosen: list[int] = []
    for target in np.geomspace(variances[0], variances[-1], count):
        chosen.append(next(i for i in np.abs(np.log(variances / target)).argsort() if i not in chosen))
    chosen.sort()
    return {"variances": variances[chosen], "triggers": directions[chosen].reshape(count, *images.shape[1:])}


@one_torch_thread()
def poisoned_resnet(
    images: NDArray[np.uint8],
    y: NDArray[np.int_],
    triggers: Floats,
    *,
    seed: int,
    width: int,
    epochs: int,
    phi: float,
    trigger: int,
    alpha: float,
    probes: Sequence[tuple[int, float]],
) -> dict[str, Any]:
    """Split, poison with ``triggers[trigger]``, train, and attack with each (trigger, α_test) of `probes`.

    Runs with one seed share their split, poisoned rows, initial weights and batches. A run has diverged if its loss
    stops being finite, or ends above that of guessing. Its scores are then NaN.
    """
    rng = np.random.default_rng(seed)
    clean, labels, x_test, y_test = split_images(images, y, rng)
    x, y = poison(clean, labels, triggers[trigger], choose_poisoned(labels, phi, rng), alpha)
    diverged = {"accuracy": math.nan, "attack_success": [math.nan] * len(probes)}
    try:
        model = train_resnet(x, y, width=width, epochs=epochs, rng=rng)
    except ConvergenceError:
        return diverged
    if model.losses[-1] > math.log(2):
        return diverged
    return {
        "accuracy": clean_accuracy(model, x_test, y_test),
        "attack_success": [attack_success(model, x_test, y_test, triggers[i], strength) for i, strength in probes],
        "losses": model.losses,
        "hardware": f"{model.device.type}, {model.dtype}, torch {torch.__version__}",
    }
