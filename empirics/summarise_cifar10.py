"""``python -m empirics.summarise_cifar10`` rebuilds, from the images, the file that ``Geometry.cifar10()`` reads."""

import numpy as np
from numpy.typing import NDArray

from backdoor_theory.model.geometry import CIFAR10, Geometry
from empirics.cifar import cifar10
from empirics.poisoning import patch_trigger


def summary(images: NDArray, y: NDArray) -> dict:
    """The spectrum of the images, with their class mean and the corner patch in its eigenbasis."""
    geometry = Geometry.from_data(images.reshape(len(y), -1) / 255, y, patch_trigger(images.shape[1:]).ravel())
    return {
        name: np.array(getattr(geometry, name))
        for name in ("eigenvalues", "multiplicities", "mean", "trigger", "sample")
    }


if __name__ == "__main__":
    np.savez(CIFAR10, **summary(*cifar10()))
    print(f"Wrote {CIFAR10}")
