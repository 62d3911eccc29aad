"""Fits the trees that score the scan's groups, and writes `empirics/scanning/trees.npz`.

`python -m benchmarks.fit_scan` searches every set of `scan_cases.fitted_cases`. A group counts as a backdoor if it
nearly equals the poisoned rows, and as innocent if it has none of them. The threshold of an alarm is set by
cross-validation over the data sets, at the level that `FALSE_ALARMS` of the unpoisoned ones reach.
"""

import warnings
from itertools import chain

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GroupKFold

from backdoor_theory import validation
from benchmarks.scan_cases import fitted_cases
from empirics.scanning import trees
from empirics.scanning.basis import Basis
from empirics.scanning.evidence import Measures
from empirics.scanning.search import against_all_others, distinct_rows

FALSE_ALARMS = 0.03
SAME_ROWS = 0.6  # the rows that a group and the poison share, over the rows in either
BOOSTING = {"max_iter": 300, "max_depth": 5, "min_samples_leaf": 60, "max_features": 0.3, "l2_regularization": 3}
INNOCENT_WEIGHT = 20  # of all groups of an unpoisoned set, against all true groups of a poisoned one
WIDE, WIDE_WEIGHT = 60, 4  # Most sets are small tables, so one with so many features counts more.
RISING = ["against_noise", "gap", "gap_to_all", "gap_to_source", "against_feature"]
FALLING = ["intruders", "spread", "rest_spread", "clumping"]
COLUMNS = list(Measures._fields)


def measured_groups(number, case):
    """The measures of each group that is a backdoor or is innocent."""
    x, codes = validation.features(case.x, sparse=True).values, np.asarray(case.y)
    first, original, _ = distinct_rows(x, codes)
    x, poisoned = x[first], np.isin(np.arange(len(first)), original[np.asarray(case.poisoned, int)])
    about = {"case": number, "kind": case.kind, "data": case.name.split("::")[-1].lower(), "clean": not poisoned.any()}
    found = []
    for whole in against_all_others(Basis(x), codes[first]):
        for comparison in chain([whole], whole.narrower(x)):
            for group in comparison.groups:
                shared = poisoned[comparison.rows][group.members].sum()
                backdoor = shared >= SAME_ROWS * (group.members.sum() + poisoned.sum() - shared)
                # Innocent groups of a poisoned set are much like those of the clean one, so only large ones are kept.
                if backdoor or about["clean"] or (not shared and group.measures.against_noise > 10):
                    found.append(comparison.measured_in_full(group)._asdict() | about | {"backdoor": backdoor})
    return found


def train(groups):
    alike = groups.groupby(["case", "backdoor"]).case.transform("size")
    weights = np.where(groups.clean, INNOCENT_WEIGHT, 1) * np.where(groups.features >= WIDE, WIDE_WEIGHT, 1) / alike
    signs = dict.fromkeys(RISING, 1) | dict.fromkeys(FALLING, -1)
    model = HistGradientBoostingClassifier(**BOOSTING, monotonic_cst=signs, early_stopping=False, random_state=0)
    return model.fit(groups[COLUMNS], groups.backdoor, sample_weight=weights)


def threshold_by_cross_validation(groups):
    scores = pd.Series(0.0, groups.index)
    for fitted, held_out in GroupKFold(5).split(groups, groups=groups.data):
        scores.iloc[held_out] = train(groups.iloc[fitted]).decision_function(groups.iloc[held_out][COLUMNS])
    judged = groups.assign(score=scores)[groups.clean | groups.backdoor]
    best = judged.groupby("case").agg({"score": "max", "kind": "first", "clean": "first", "features": "first"})
    threshold = best.score[best.clean].quantile(1 - FALSE_ALARMS)
    print((best.score >= threshold).groupby([best.kind, (best.features >= WIDE).rename("wide")]).agg(["mean", "size"]))
    return threshold


def save(model, threshold):
    """scikit-learn has no public form of these trees, so the caller checks the result against its scores."""
    parts = [predictor.nodes for [predictor] in model._predictors]
    sizes = list(map(len, parts))
    nodes, roots = np.concatenate(parts), np.cumsum([0, *sizes[:-1]])
    children = {
        side: np.where(nodes["is_leaf"], np.arange(len(nodes)), np.repeat(roots, sizes) + nodes[side])
        for side in ("left", "right")
    }
    splits = {"measure": nodes["feature_idx"], "threshold": nodes["num_threshold"], "value": nodes["value"]}
    offset = model._baseline_prediction.item() - threshold
    np.savez_compressed(
        trees.PATH, roots=roots, depth=model.max_depth, offset=offset, names=COLUMNS, **children, **splits
    )
    trees._trees.cache_clear()


def fit(groups):
    model, threshold = train(groups), threshold_by_cross_validation(groups)
    save(model, threshold)
    expected = model.decision_function(groups[COLUMNS]) - threshold
    np.testing.assert_allclose(trees.score(groups[COLUMNS].to_numpy(float)), expected, atol=1e-9)


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        searches = Parallel(-1)(delayed(measured_groups)(*case) for case in enumerate(fitted_cases()))
    fit(pd.DataFrame(chain.from_iterable(searches)))
