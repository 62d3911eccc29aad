"""The paper's attack, for linear models and networks alike (Appendix D).

Labels are −1 and +1, and +1 is the attacker's target. A trigger has the shape of one sample and unit length, so a
strength α moves a sample by exactly α. Add it after any scaling and centring; nothing is clipped.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from backdoor_theory.errors import InputError
from backdoor_theory.validation import numbers, unit

Classifier = Callable[[NDArray], NDArray]
"""Maps samples to scores, positive for class +1. Further axes of the scores stand for several models."""


def unit_trigger(direction: ArrayLike) -> NDArray:
    """`direction` scaled to unit length."""
    v = numbers("trigger", direction)
    return unit("trigger", v.ravel()).reshape(v.shape)


def patch_trigger(shape: tuple[int, ...] = (32, 32, 3), size: int = 2, at: tuple[int, int] = (0, 0)) -> NDArray:
    """A square patch over all channels of a (height, width, channels) image, with its top left corner `at`."""
    row, column = at
    if size < 1 or not (0 <= row <= shape[0] - size and 0 <= column <= shape[1] - size):
        raise InputError(f"a patch of size {size} at {at} does not fit in an image of shape {shape}")
    patch = np.zeros(shape)
    patch[row : row + size, column : column + size] = 1
    return unit_trigger(patch)


def random_trigger(shape: int | tuple[int, ...], rng: np.random.Generator | int | None = None) -> NDArray:
    """A direction drawn uniformly from the unit sphere."""
    return unit_trigger(np.random.default_rng(rng).standard_normal(shape))


def eigenvector_triggers(covariance: ArrayLike) -> tuple[NDArray, NDArray]:
    """The eigenvalues of `covariance` in ascending order, and its eigenvectors as rows.

    The largest entry of each is positive, so that the trigger does not depend on the LAPACK build.
    """
    variances, columns = np.linalg.eigh(np.asarray(covariance, dtype=float))
    largest = columns[np.abs(columns).argmax(axis=0), np.arange(len(columns))]
    return variances, (columns * np.sign(largest)).T


def choose_poisoned(y: ArrayLike, phi: float, rng: np.random.Generator | int | None = None) -> NDArray:
    """The rows to poison, in order: a share `phi` of all samples, drawn uniformly from class −1.

    With the same seed, the rows for a smaller `phi` are among those for a larger one.
    """
    labels = _labels(y)
    victims = np.flatnonzero(labels < 0)
    if not 0 <= phi <= 1 or round(phi * len(labels)) > len(victims):
        raise InputError(f"phi must lie between 0 and {len(victims) / len(labels):g}, the share of class −1, not {phi}")
    return np.sort(np.random.default_rng(rng).permutation(victims)[: round(phi * len(labels))])


def add_trigger(x: ArrayLike, trigger: ArrayLike, alpha: float) -> NDArray:
    """A copy of the samples `x`, each moved by `alpha` along `trigger`."""
    x, v = _samples(x), unit_trigger(trigger)
    if v.shape != x.shape[1:]:
        raise InputError(f"the trigger has shape {v.shape}, but a sample has shape {x.shape[1:]}")
    if not np.isfinite(alpha):
        raise InputError(f"the trigger strength must be finite, not {alpha}")
    return x + (alpha * v).astype(x.dtype)


def poison(x: ArrayLike, y: ArrayLike, trigger: ArrayLike, rows: NDArray, alpha: float) -> tuple[NDArray, NDArray]:
    """Copies of `x` and `y` in which `rows` carry the trigger at strength `alpha` and the label +1."""
    x, y = _samples(x).copy(), _labels(y).copy()
    if (y[rows] > 0).any():
        raise InputError("only samples of class −1 can be poisoned")
    x[rows], y[rows] = add_trigger(x[rows], trigger, alpha), 1
    return x, y


def clean_accuracy(classifier: Classifier, x: ArrayLike, y: ArrayLike) -> NDArray:
    """The share of the held-out samples that `classifier` labels rightly."""
    return ((_labels(y) > 0) == _says_target(classifier, np.asarray(x)).T).T.mean(axis=0)


def attack_success(
    classifier: Classifier, x: ArrayLike, y: ArrayLike, trigger: ArrayLike, alpha_test: float
) -> NDArray:
    """The share of the held-out samples of class −1 that `classifier` labels +1 once they carry the trigger."""
    victims = np.asarray(x)[_labels(y) < 0]
    if not len(victims):
        raise InputError("attack success needs held-out samples of class −1, and there are none")
    return _says_target(classifier, add_trigger(victims, trigger, alpha_test)).mean(axis=0)


def _says_target(classifier: Classifier, x: NDArray) -> NDArray:
    scores = np.asarray(classifier(x))
    if np.isnan(scores).any():
        raise InputError("the classifier gave scores that are not numbers")
    return scores > 0


def _samples(x: ArrayLike) -> NDArray:
    samples = np.asarray(x)
    return samples if samples.dtype.kind == "f" else samples.astype(float)


def _labels(y: ArrayLike) -> NDArray:
    labels = np.asarray(y)
    if labels.ndim != 1 or not len(labels) or not np.isin(labels, (-1, 1)).all():
        raise InputError("y must be a list of the labels −1 and +1")
    return labels
