"""Data, and a repeat of an audit's attacks in plain scikit-learn, which the tests of the audit share."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone


@pytest.fixture(scope="session")
def repeat():
    def run(result, x, y, attack, model):
        """The mean success of `attack` over the splits."""
        successes, names = [], np.asarray(y).astype(str)
        for split in result.splits:
            fitted = clone(model).fit(*result.training_set(x, y, attack, split))
            victims = split.test[names[split.test] == result.source]
            shift = result.alpha_test * result.trigger
            if sparse.issparse(x):
                attacked = np.pad(x[victims].toarray(), [(0, 0), (0, len(shift) - x.shape[1])]) + shift
            else:
                attacked = x[victims] + shift
            successes.append(np.mean(fitted.predict(attacked).astype(str) == result.target))
        return np.mean(successes)

    return run


@pytest.fixture(scope="session")
def assert_repeatable(repeat):
    def check(result, x, y, model, within=1e-9):
        for exposure in [*result.attackers.values(), *result.sizes[1:2]]:
            for threshold in exposure.thresholds:
                attack = threshold.attack
                assert repeat(result, x, y, attack, model) == pytest.approx(attack.success.trained, abs=within)

    return check
