"""Attacks on real rows, for linear models and networks alike (Appendix D).

Of two labels, the larger is the attacker's target, class +1. A trigger has the shape of one sample and unit length, so
a strength α moves a sample by exactly α. Add it after any scaling and centring; nothing is clipped.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from backdoor_theory.errors import InputError
from backdoor_theory.model.attacks import TARGET, Attack
from backdoor_theory.model.geometry import Geometry
from backdoor_theory.model.mixture import Component
from backdoor_theory.validation import Floats, Layout, as_array, features, labels, numbers, require, unit

Rng = np.random.Generator | int | None
Mask = NDArray[np.bool_]
Classifier = Callable[[Any], ArrayLike]
"""Maps samples to scores, positive for class +1. Further axes of the scores stand for several models."""


def unit_trigger(direction: ArrayLike) -> Floats:
    """`direction` scaled to unit length."""
    v = numbers("trigger", direction)
    return unit("trigger", v.ravel()).reshape(v.shape)


def patch_trigger(shape: tuple[int, ...] = (32, 32, 3), size: int = 2, at: tuple[int, int] = (0, 0)) -> Floats:
    """A square patch over all channels of a (height, width, channels) image, with its top left corner `at`."""
    row, column = at
    if size < 1 or not (0 <= row <= shape[0] - size and 0 <= column <= shape[1] - size):
        raise InputError(f"a patch of size {size} at {at} does not fit in an image of shape {shape}")
    patch = np.zeros(shape)
    patch[row : row + size, column : column + size] = 1
    return unit_trigger(patch)


def random_trigger(shape: int | tuple[int, ...], rng: Rng = None) -> Floats:
    """A direction drawn uniformly from the unit sphere."""
    return unit_trigger(np.random.default_rng(rng).standard_normal(shape))


def eigenvector_triggers(covariance: ArrayLike) -> tuple[Floats, Floats]:
    """The eigenvalues of `covariance` in ascending order, and its eigenvectors as rows.

    The largest entry of each is positive, so that the trigger does not depend on the LAPACK build.
    """
    variances, columns = np.linalg.eigh(numbers("covariance", covariance, ndim=2))
    largest = columns[np.abs(columns).argmax(axis=0), np.arange(len(columns))]
    return variances, (columns * np.sign(largest)).T


def choose_poisoned(y: ArrayLike, phi: float, rng: Rng = None, *, attack: str = "relabel") -> NDArray[np.intp]:
    """The rows to poison, in order: a share `phi` of all samples, drawn uniformly from the attack's source class.

    With the same seed, the rows for a smaller `phi` are among those for a larger one.
    """
    target, source = _is_target(y, as_array("y", y).size), Attack.of(attack).source
    candidates, phi = np.flatnonzero(target == (source == TARGET)), float(numbers("phi", phi, ndim=0))
    if not 0 <= phi <= 1 or round(phi * len(target)) > len(candidates):
        limit = len(candidates) / len(target)
        raise InputError(f"phi must lie between 0 and {limit:g}, the share of class {source:+d}, not {phi}")
    return np.sort(np.random.default_rng(rng).permutation(candidates)[: round(phi * len(target))])


def add_trigger(x: ArrayLike, trigger: ArrayLike, alpha: float) -> Any:
    """A copy of the samples `x`, each moved by `alpha` along `trigger`. A DataFrame stays a DataFrame."""
    return _moved(*_flat_rows(x), trigger, alpha)


def poison(
    x: ArrayLike,
    y: ArrayLike,
    trigger: ArrayLike,
    rows: ArrayLike,
    alpha: float,
    *,
    attack: str = "relabel",
    lean: float = 0,
    mean: ArrayLike | None = None,
    label_noise: float = 0,
    rng: Rng = 0,
) -> tuple[Any, NDArray[Any]]:
    """Copies of `x` and `y` in which `rows` are moved by αv − lean·μ and have the target label.

    The arguments are those of :func:`~empirics.fit_path`, which trains on the same data without building them.
    """
    (x, layout), definition = _flat_rows(x), Attack.of(attack)
    classes = labels(y, len(x))
    target = classes.positive()
    poisoned = poisoned_masks(rows, target, definition)
    if poisoned.ndim > 1:
        raise InputError(f"rows must be one list of row numbers or one mask, not masks of shape {poisoned.shape}")
    along_mu, along_v = definition.shift(numbers("alpha", alpha, ndim=0), numbers("lean", lean, ndim=0))
    shift = along_v * unit("trigger", layout.trigger(trigger))
    if along_mu:
        shift += along_mu * (half_difference(x, target) if mean is None else layout.trigger(mean, "mean"))
    x = x.copy()
    x[poisoned] += shift.astype(x.dtype)
    signs = training_labels(target, poisoned, numbers("label_noise", label_noise, ndim=0), rng)
    return layout.restore(x), classes.classes[(signs == TARGET).astype(int)]


def draw_mixture(
    geometry: Geometry, mixture: Sequence[Component], n: int, rng: Rng = None
) -> tuple[Floats, NDArray[np.int_], NDArray[np.intp]]:
    """`n` Gaussian rows, their labels ±1, and the number of the component from which each was drawn.

    Each component gets its share of the rows, to within one row. The features are those of ``geometry.draw``.
    """
    if not mixture or not all(isinstance(c, Component) for c in mixture):
        raise InputError("mixture must be a list of Components")
    shares = numbers("the shares", [c.share for c in mixture], ndim=1)
    scales = numbers("the scales", [c.scale for c in mixture], ndim=1)
    signs, directions = numbers("the labels", [c.label for c in mixture], ndim=1), geometry.directions
    require("each share", shares, lambda share: share >= 0, "at least 0")
    require("the sum of the shares", shares.sum(), lambda total: np.isclose(total, 1, rtol=1e-9), "1")
    require("each scale", scales, lambda scale: scale >= 0, "at least 0")
    require("each label", signs, lambda sign: abs(sign) == 1, "+1 or −1")
    if any(len(c.mean) != len(directions) for c in mixture):
        raise InputError(f"each mean must have {len(directions)} coefficients, for μ and for each trigger")
    means = numbers("the means", [c.mean for c in mixture], ndim=2) @ directions

    clean, y = geometry.draw(n, rng)
    noise = clean - np.outer(y, directions[0])
    component = np.searchsorted(np.cumsum(shares), (np.arange(n) + 0.5) / n)
    return means[component] + np.sqrt(scales)[component, None] * noise, signs[component].astype(int), component


def clean_accuracy(classifier: Classifier, x: ArrayLike, y: ArrayLike) -> Floats:
    """The share of the held-out samples that `classifier` labels rightly."""
    rows, layout = _flat_rows(x)
    says_target = _says_target(classifier, layout.restore(rows))
    return (_is_target(y, len(says_target)) == says_target.T).T.mean(axis=0)


def attack_success(classifier: Classifier, x: ArrayLike, y: ArrayLike, trigger: ArrayLike, alpha_test: float) -> Floats:
    """The share of the held-out samples of class −1 that `classifier` labels +1 once they carry the trigger."""
    rows, layout = _flat_rows(x)
    victims = rows[~_is_target(y, len(rows))]
    if not len(victims):
        raise InputError("attack success needs held-out samples of class −1, and there are none")
    return _says_target(classifier, _moved(victims, layout, trigger, alpha_test)).mean(axis=0)


def poisoned_masks(poisoned: ArrayLike, target: Mask, attack: Attack) -> Mask:
    """The poisoned rows as boolean masks along the last axis. They must be of the attack's source class.

    :meta private:
    """
    rows, n = as_array("poisoned", poisoned), len(target)
    if rows.dtype == bool and rows.shape[-1:] == (n,):
        mask = rows
    elif rows.ndim == 1 and (rows.dtype.kind in "iu" or not rows.size):
        if (outside := rows[(rows < 0) | (rows >= n)]).size:
            raise InputError(f"poisoned names row {outside[0]}, but x has rows 0 to {n - 1}")
        counts = np.bincount(rows.astype(int), minlength=n)
        if counts.max() > 1:
            raise InputError(f"poisoned names row {counts.argmax()} more than once; a mask must be boolean")
        mask = counts > 0
    else:
        given = f"{rows.dtype} of shape {rows.shape}"
        raise InputError(f"poisoned must be a list of row numbers or boolean masks of length {n}, not {given}")
    if (wrong := mask & (target != (attack.source == TARGET))).any():
        raise InputError(
            f"the {attack.name} attack takes rows of class {attack.source:+d}, and row {np.nonzero(wrong)[-1][0]} is "
            "of the other class. y must hold the labels before poisoning, and its larger label is class +1"
        )
    return mask


def training_labels(target: Mask, poisoned: Mask, label_noise: Floats, rng: Rng) -> NDArray[np.int8]:
    """The labels ±1 after poisoning, and after flipping a share of each class's other rows.

    The rows are flipped in one random order, so that more noise flips all the rows that less noise does.

    :meta private:
    """
    require("label_noise", label_noise, lambda share: (share >= 0) & (share <= 1), "from 0 to 1")
    flipped = np.zeros(np.broadcast_shapes(poisoned.shape, (*label_noise.shape, 1)), bool)
    if label_noise.any():
        order = np.random.default_rng(rng).permutation(len(target))
        for members in target, ~target:
            eligible = (members & ~poisoned)[..., order]
            place = np.cumsum(eligible, axis=-1)
            flipped[..., order] |= eligible & (place <= np.rint(label_noise[..., None] * place[..., -1:]))
    return np.where(poisoned | (target ^ flipped), np.int8(TARGET), np.int8(-TARGET))


def half_difference(x: NDArray[np.floating], target: Mask) -> Floats:
    """The sample's μ: half the difference between the means of class +1 and class −1.

    :meta private:
    """
    plus, minus = (x.mean(axis=0, dtype=float, where=members[:, None]) for members in (target, ~target))
    return (plus - minus) / 2


def _flat_rows(x: ArrayLike) -> tuple[NDArray[np.floating], Layout]:
    samples = features(x)
    return np.asarray(samples.values), samples.layout


def _moved(rows: NDArray[np.floating], layout: Layout, trigger: ArrayLike, alpha: float) -> Any:
    shift = numbers("the trigger strength", alpha, ndim=0) * unit("trigger", layout.trigger(trigger))
    return layout.restore(rows + shift.astype(rows.dtype))


def _says_target(classifier: Classifier, x: object) -> Mask:
    scores = as_array("the scores", classifier(x))
    if np.isnan(scores).any():
        raise InputError("the classifier gave scores that are not numbers")
    return scores > 0


def _is_target(y: ArrayLike, rows: int) -> Mask:
    """Which rows are of class +1. Rows of a single class are understood only if they are labelled −1 or +1."""
    classes = labels(y, rows)
    if classes.classes.tolist() in ([-1], [1]):
        return np.full(rows, classes.classes[0] == TARGET)
    return classes.positive()
