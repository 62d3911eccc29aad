"""Training data: splits of real images, and Gaussian mixtures. Labels are −1 and +1."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from backdoor_theory.errors import InputError
from backdoor_theory.model.geometry import Geometry

Values = NDArray[np.floating]


class Split(NamedTuple):
    """Samples to train on, and samples held out."""

    x: Values
    y: NDArray[np.integer]
    x_test: Values
    y_test: NDArray[np.integer]


def split_images(
    images: NDArray[np.uint8],
    y: NDArray[np.integer],
    rng: np.random.Generator | int | None = None,
    *,
    n: int | None = None,
    dtype: type = np.float32,
) -> Split:
    """The paper's preprocessing: split at random, divide by 255 and subtract the training mean from both parts.

    `n` images train, by default 80% of them, and the rest are held out. Each keeps its shape.
    """
    n = round(0.8 * len(y)) if n is None else n
    if not 0 < n < len(y):
        raise InputError(f"cannot train on {n} of {len(y)} images and hold out the rest")
    order = np.random.default_rng(rng).permutation(len(y))
    x, y = np.divide(images[order], 255, dtype=dtype), y[order]
    x -= x[:n].mean(axis=0, dtype=float).astype(dtype)
    return Split(x[:n], y[:n], x[n:], y[n:])


def class_moments(x: Values, y: NDArray[np.integer]) -> tuple[Values, Values]:
    """The paper's estimates of μ and C from centred samples, which are flattened (Appendix D).

    μ is the mean of class +1. C is the average of the two class covariances, plus 1e-4 of its mean eigenvalue on the
    diagonal.
    """
    p = x[0].size
    covariance = np.zeros((p, p))
    for label in (-1, 1):
        rows = x[y == label].reshape(-1, p).astype(float, copy=False)
        if len(rows) < 2:
            raise InputError(f"a covariance needs two samples of class {label:+d}, and there are {len(rows)}")
        mean = rows.mean(axis=0)
        rows -= mean
        covariance += rows.T @ rows / (2 * (len(rows) - 1))
    covariance[np.diag_indices(p)] += 1e-4 * np.trace(covariance) / p
    return mean, covariance


@dataclass(frozen=True)
class GaussianMixture:
    """The paper's model of clean data, x ~ N(y·μ, C). A :class:`~backdoor_theory.Geometry` adds a trigger to it."""

    mean: Values
    root: Values
    """A matrix with C = root @ root.T, or the diagonal of one."""

    @classmethod
    def from_spectrum(
        cls, eigenvalues: ArrayLike, mean: ArrayLike, multiplicities: ArrayLike | None = None
    ) -> "GaussianMixture":
        """A mixture in the eigenbasis of C. Each entry of `mean` lies on the first axis of its eigenspace."""
        model = Geometry.from_spectrum(eigenvalues, mean, np.ones(np.shape(eigenvalues)), multiplicities)
        return cls(model.directions[0], np.sqrt(np.repeat(model.eigenvalues, model.multiplicities.astype(int))))

    @classmethod
    def from_moments(cls, mean: ArrayLike, covariance: ArrayLike) -> "GaussianMixture":
        """The mixture with these moments. Those of :func:`class_moments` give the paper's Gaussian surrogate."""
        model = Geometry.from_moments(mean, covariance, np.ones(np.shape(mean)))
        return cls(model.directions[0], model.to_features(np.diag(np.sqrt(model.eigenvalues))).T)

    def sample(
        self, n: int, rng: np.random.Generator | int | None = None, dtype: type = np.float64
    ) -> tuple[Values, NDArray[np.integer]]:
        """`n` samples and their labels, which alternate, so that the classes are balanced."""
        y = np.resize([-1, 1], n)
        x: Values = np.random.default_rng(rng).standard_normal((n, len(self.mean)), dtype=dtype)
        root: Values = self.root.astype(dtype)
        x = x @ root.T if root.ndim == 2 else np.multiply(x, root, out=x)
        x[0::2] -= self.mean
        x[1::2] += self.mean
        return x, y

    def margin_variance(self, coef: Values) -> Values:
        """θ'Cθ for each row θ of `coef`."""
        return np.square(coef @ self.root if self.root.ndim == 2 else coef * self.root).sum(axis=-1)
