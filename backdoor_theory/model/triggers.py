"""Triggers and samples. The correction for noise holds only if the trigger is independent of the sample's rows."""

import numpy as np
from numpy.typing import NDArray

from backdoor_theory.errors import InputError
from backdoor_theory.model import eigen
from backdoor_theory.model.spectrum import Sample
from backdoor_theory.validation import Floats

#: An independent trigger on Gaussian rows is refused with at most this chance.
FALSE_ALARM = 1e-6
#: A dependence is accepted if it biases the sums of Theorem 1 by less than this share.
TOLERATED_BIAS = 0.05
#: Real rows are not Gaussian, so a chance correlation may fall to this share of its expected size: a simple trigger,
#: which is sparse or has entries of at most two sizes, may be a rare feature that only a few rows have.
ALLOWANCE, SIMPLE_ALLOWANCE = 0.8, 0.02
#: A direction is flat if it has less than this share of the variance of its features.
FLAT = 1e-8
#: A least eigenvector is worth estimating from this many rows for each feature.
ROWS_PER_FEATURE = 1.2


def quietest(x: Floats, target: NDArray[np.bool_], free: NDArray[np.bool_]) -> tuple[Floats, NDArray[np.bool_]]:
    """A direction of least variance within the classes, in the `free` features, and the rows not used to choose it."""
    if not (p := int(free.sum())):
        raise InputError('trigger="quietest" needs a numeric column, since a trigger cannot add to a category')
    every = 2 if len(x) / 2 > ROWS_PER_FEATURE * p + 2 else 4
    chooses = np.zeros(len(x), bool)
    for members in (~target, target):
        if members.sum() < 2 * every:
            raise InputError(f'trigger="quietest" needs {2 * every} rows of each class; got {members.sum()}')
        chooses[np.random.default_rng(0).permutation(np.flatnonzero(members))[::every]] = True
    means, eigenvalues, basis = eigen.of_classes(x[np.ix_(chooses, free)], target[chooses])
    if len(eigenvalues) == p:
        v = basis[:, 0]
    else:
        # Too few rows, or a singular covariance: start from a feature, and take out what the others predict of it.
        variances = basis**2 @ eigenvalues
        feature = np.argmin(variances if every == 4 else (basis**2).sum(axis=1))
        ridge = np.median(eigenvalues) if every == 4 and len(eigenvalues) else 0
        v = (np.arange(p) == feature) - basis @ (basis[feature] * eigenvalues / (eigenvalues + ridge))
    trigger = np.zeros(len(free))
    trigger[free] = -v if v @ (means[1] - means[0]) < 0 else v
    return trigger, ~chooses


def largest_entries(trigger: Floats, names: list[str]) -> str:
    """A sentence that says which features a trigger changes most."""
    v = trigger / np.linalg.norm(trigger)
    largest = [i for i in np.argsort(-abs(v))[:3] if abs(v[i]) >= abs(v).max() / 10]
    return f"The largest entries of the unit trigger are {', '.join(f'{v[i]:+.2f} in {names[i]!r}' for i in largest)}."


def check_independent(eigenvalues: Floats, basis: Floats, vectors: Floats, sample: Sample) -> None:
    """Refuse triggers that were evidently computed from the sample. `vectors` are μ, v₁, … in its eigenbasis."""
    variances = np.einsum("ij,ij,j->i", basis, basis, eigenvalues)
    varying = variances > eigen.EPS**1.5 * variances.max()
    spans_too_little = varying.sum() > np.count_nonzero(eigenvalues) >= sample.freedom
    for v in vectors[1:]:
        entries = abs(basis @ v)[varying].round(9)
        sizes, few = len(np.unique(entries)), min(varying.sum(), sample.freedom) / 2 + 1
        simple = sizes <= 2 or np.count_nonzero(entries) < few
        if not entries.any() or v**2 @ eigenvalues <= FLAT * entries**2 @ variances[varying]:
            chosen = spans_too_little and sizes >= few  # then some directions are flat only in these rows
        else:
            chosen = _fits_noise(eigenvalues, vectors[0], v, sample, SIMPLE_ALLOWANCE if simple else ALLOWANCE)
        if chosen:
            raise InputError(
                "the trigger was computed from this sample, as its eigenvectors and its class means are, so it fits "
                "the sample's noise and the prediction would not hold on new data. Compute it from other rows, or "
                'pass trigger="quietest" to from_data, which chooses the direction of least variance on held-out rows.'
            )


def check_each_class(x: Floats, target: NDArray[np.bool_], triggers: Floats) -> None:
    """Refuse triggers that were evidently computed from the rows of one class.

    A class is tested only if its variance along a trigger is less than half of that of the other class.
    """
    along = x @ np.atleast_2d(triggers).T
    for members in (~target, target):
        if np.any(along[members].var(axis=0) < along[~members].var(axis=0) / 2):
            size = int(members.sum())
            spectrum = eigen.of_sample(x[members] - x[members].mean(axis=0), size - 1)
            eigenvalues, _, basis = eigen.with_null_space(*spectrum, triggers)
            vectors = np.vstack([np.zeros(x.shape[1]), triggers]) @ basis
            check_independent(eigenvalues, basis, vectors, Sample(size, 1))  # one mean costs one degree of freedom


def _fits_noise(eigenvalues: Floats, mu: Floats, v: Floats, sample: Sample, allowance: float) -> bool:
    """Whether the noise that an independent trigger leaves in two ridge regressions is missing.

    By chance alone, the other directions explain a share `used`/m of the sample's variance along v, where `used`
    counts the regression's degrees of freedom. For an eigenvector they explain nothing. Likewise, the sample's μ has
    noise in all directions but v, unless v was taken from it.
    """
    m, variance = sample.freedom, float(v**2 @ eigenvalues)
    r = 1 / (variance + eigenvalues)
    used = float(eigenvalues @ r) - 0.5  # v itself takes at most a half
    g_mumu, g_muv, g_vv = (float(product @ r) for product in (mu * mu, mu * v, v * v))
    explained = 2 - 1 / (g_vv * variance)
    noise = (1 / sample.positives + 1 / sample.negatives) / 4 * used / (1 - used / m)

    # Ledoit and Péché (2011): along a sample eigenvector, the true variance is the sample's over |shrinkage|².
    shrinkage = 1 - np.sum(eigenvalues / (eigenvalues - variance * (1 + 1j / np.sqrt(m)))) / m
    if max(abs(abs(shrinkage) ** 2 - 1), used / m) > TOLERATED_BIAS and _too_small(explained * m / allowance, used):
        return True
    beside_v = g_mumu - g_muv**2 / g_vv
    return noise > TOLERATED_BIAS * g_mumu > 0 and _too_small(beside_v / noise * used / allowance, used)


def _too_small(value: float, freedom: float) -> bool:
    """Whether Chernoff's bound rules out so small a value for a χ² variable."""
    ratio = np.clip(value / freedom, 1e-300, 1)
    return bool(freedom / 2 * (np.log(ratio) + 1 - ratio) < np.log(FALSE_ALARM))
