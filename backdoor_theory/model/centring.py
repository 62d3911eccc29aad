"""Whether a sample is centred.

The theory puts the classes at ±μ. A model without an intercept behaves differently when the midpoint of the classes is
away from the origin, so for such data neither the theory nor the training may assume that there is no intercept.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from backdoor_theory.errors import InputError
from backdoor_theory.model import repeats

#: A shift of the margins by this many standard deviations changes no rate by more than one point.
NEGLIGIBLE_SHIFT = 0.025
#: How many standard errors make a finding significant. A squared length needs more, since its law has a long tail.
BALANCE_ERRORS, SHIFT_ERRORS, LENGTH_ERRORS = 3, 4, 9
#: A mean whose squared length is below this share of its sampling noise has been subtracted.
SUBTRACTED = 1e-4
#: A feature counts as having at least this share of the typical variance, since the penalty hides narrower ones.
VARIANCE_FLOOR = 0.01
#: This many rows are enough to estimate tr C².
PAIRED_ROWS = 100


def resolve_intercept(intercept: bool | None, off_centre: Callable[[], bool]) -> bool:
    """Whether the model has an intercept. If the caller has not said, it has none, provided the data are centred."""
    if isinstance(intercept, bool | np.bool_):
        return bool(intercept)
    if intercept is not None:
        raise InputError(f"intercept must be True or False; got {intercept!r}")
    if off_centre():
        raise InputError(
            "the data are not centred, so it matters whether the model has an intercept. Pass intercept=True if it "
            "has one, as scikit-learn's models do. Pass intercept=False if it has none: the theory then describes "
            "training on x - geometry.centre, the rows less the midpoint of the two class means."
        )
    return False


def is_off_centre(x: NDArray[np.floating], target: NDArray[np.bool_], kept: NDArray[np.intp] | None = None) -> bool:
    """Whether the midpoint of the two classes is farther from the origin than sampling noise explains.

    `target` marks the rows of class +1. Copies of rows add to the noise, so the midpoint must be far off without them
    too. `kept` are the positions of the other rows, if they are known.
    """
    if not _exceeds_noise(x, target):
        return False
    kept = repeats.originals(x, target) if kept is None else kept
    return len(kept) == len(x) or _exceeds_noise(x[kept], target[kept])


def _exceeds_noise(x: NDArray[np.floating], target: NDArray[np.bool_]) -> bool:
    """Whether any of three tests finds the midpoint away from 0. They need only three passes over `x`."""
    classes = np.array([~target, target])
    sizes, rows = classes.sum(axis=1), len(x)
    if sizes.min() < 2:
        return False
    means = ((classes / sizes[:, None]).astype(x.dtype) @ x).astype(float)
    within = np.maximum(np.einsum("ij,ij->j", x, x) - sizes @ means**2, 0) / (rows - 2)
    variance = within + np.var(means, axis=0)
    if not variance.any():
        return bool(means.any())

    # From here on, each feature is measured in its own standard deviation.
    units = np.sqrt(variance + VARIANCE_FLOOR * np.median(variance[variance > 0]))
    minus, plus = means / units
    centre, mu, trace = (plus + minus) / 2, (plus - minus) / 2, np.sum(variance / units**2)
    noise = (1 / sizes).sum() / 4  # the covariance of the midpoint is noise·C
    imbalance = (sizes[0] - sizes[1]) / rows

    # If the mean of all rows was subtracted, the midpoint is imbalance·μ, and only the class sizes are random.
    if np.sum((centre - imbalance * mu) ** 2) < SUBTRACTED * noise * trace:
        return bool(abs(imbalance) > BALANCE_ERRORS / np.sqrt(rows) and np.linalg.norm(centre) > NEGLIGIBLE_SHIFT)

    # The first test is of each feature alone.
    if abs(centre).max() > np.sqrt(noise) * (SHIFT_ERRORS + np.sqrt(2 * np.log(len(centre)))) + NEGLIGIBLE_SHIFT:
        return True

    # The second is of the squared length, which by chance has the mean noise·tr C and the variance 2·noise²·tr C².
    few = x[:: math.ceil(rows / PAIRED_ROWS)] / units - centre
    trace_of_square = np.mean((few @ few.T)[np.triu_indices(len(few), 1)] ** 2)
    if centre @ centre > noise * (trace + LENGTH_ERRORS * np.sqrt(2 * trace_of_square)) + NEGLIGIBLE_SHIFT**2:
        return True

    # The third is of the part along μ, which shifts every margin. With unequal classes, the two errors are correlated.
    shift = centre @ mu - imbalance * noise * np.sum(within / units**2)
    margins = x @ (mu / units).astype(x.dtype)
    spread = np.sqrt(sizes @ [np.var(margins[members], dtype=float) for members in classes] / (rows - 2))
    return bool(abs(shift) > (SHIFT_ERRORS * np.sqrt(noise) + NEGLIGIBLE_SHIFT) * spread)
