"""The public entry to the scan."""

import logging

import numpy as np

from backdoor_theory import validation
from backdoor_theory.errors import InputError
from backdoor_theory.spelling import listing
from empirics.scanning.basis import Matrix
from empirics.scanning.origins import Shares, clean_sample
from empirics.scanning.report import Backdoor, Scan
from empirics.scanning.search import FEWEST_ROWS, search
from empirics.scanning.suspects import Suspects
from empirics.scanning.trigger import column_variances, estimate_trigger


def scan(x: object, y: object, *, C: float = 1.0, standardise: bool = False) -> Scan:
    """Look for a backdoor in training data, without knowing its trigger or how many rows carry it.

    :param x: the features: an array, images, a tensor, a sparse matrix or a DataFrame. They are never changed.
    :param y: a label for each row, of any number of classes.
    :param C: the inverse penalty of the logistic regression that measures :attr:`Scan.effect`.
    :param standardise: whether that model standardises its features. The alarm and the rows depend on neither.
    """
    C = float(validation.numbers("C", C, ndim=0))
    validation.require("C", C, lambda C: C > 0, "positive")
    features = validation.features(x, sparse=True)
    labels = validation.labels(y, features.values.shape[0])
    counts = np.bincount(labels.codes)
    if (counts >= FEWEST_ROWS).sum() < 2:
        raise InputError(
            f"The scan needs two classes with at least {FEWEST_ROWS} rows each. The labels are "
            f"{listing(labels.names, 5)}, and the commonest has {counts.max():,} of the {counts.sum():,} rows."
        )
    for note in [*features.notes, *labels.notes]:
        logging.getLogger(__name__).warning(note)
    found = search(features.values, labels.codes)
    backdoors = tuple(_backdoor(features.values, labels, *backdoor) for backdoor in found.backdoors)
    return Scan(backdoors, found.rows, found.scores, features, labels, C, standardise)


def _backdoor(x: Matrix, labels: validation.Labels, suspects: Suspects, shares: Shares) -> Backdoor:
    clean = np.flatnonzero(clean_sample(labels.codes, shares))
    trigger = estimate_trigger(x, suspects.rows, suspects.chances, clean)
    spread = np.sqrt(column_variances(x))
    deviations = np.divide(trigger, spread, out=np.zeros_like(trigger), where=spread > 0)
    target, *sources = labels.classes[[suspects.target, *shares]].tolist()
    return Backdoor(sources[0], tuple(sources), target, suspects.rows, trigger, deviations, suspects.evidence)
