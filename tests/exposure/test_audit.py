"""The audit's figures against scikit-learn, which repeats each attack independently."""

import math

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.linear_model import LogisticRegression, RidgeClassifier

import empirics
from backdoor_theory import InputError


def mixture(rows, deviations, separation=1.0, positive=0.5, seed=0):
    """Gaussian classes that differ in feature 0."""
    rng = np.random.default_rng(seed)
    y = (np.arange(rows) < positive * rows).astype(int)
    x = rng.standard_normal((rows, len(deviations))) * deviations
    x[:, 0] += separation * (2 * y - 1)
    return x, y


DEVIATIONS = np.geomspace(1, 0.03, 30)
X, Y = mixture(1500, DEVIATIONS)


@pytest.fixture(scope="module")
def result():
    return empirics.audit(X, Y, target=1)


def logistic(C):
    return LogisticRegression(C=C, solver="newton-cholesky", tol=1e-10)


def repeat(x, y, result, count, alpha, model):
    """Mean success and accuracy over the splits. Every label but the target's is the source's."""
    scores = []
    for train, test, poison in result.splits:
        features, labels = x.copy(), y.astype(str) == result.target
        features[poison[:count]] += alpha * result.trigger
        labels[poison[:count]] = True
        model.fit(features[train], labels[train])
        attacked = x[test][~labels[test]] + result.alpha_test * result.trigger
        scores.append([model.predict(attacked).mean(), model.score(x[test], labels[test])])
    return np.mean(scores, axis=0)


def assert_repeatable(x, y, result, model=logistic):
    exposure = result.exposure
    for attack in [*exposure.rates, *(t.attack for t in exposure.thresholds), result.regularisation.recommended]:
        success, accuracy = repeat(x, y, result, attack.poisoned, attack.alpha, model(attack.C))
        unpoisoned, before = repeat(x, y, result, 0, 0, model(attack.C))
        figures = [attack.success, attack.unpoisoned, attack.accuracy, attack.accuracy_change]
        assert [f.trained for f in figures] == pytest.approx(
            [success, unpoisoned, before, accuracy - before], abs=0.004
        )


def test_scikit_learn_gets_the_reported_figures(result):
    assert pytest.approx(1) == result.exposure.rates[0].C
    assert result.exposure.rates[-1].gain > 0.1
    assert_repeatable(X, Y, result)


def test_the_export_alone_repeats_the_attack(tmp_path):
    x, y = load_iris(return_X_y=True)
    result = empirics.audit(x, y, target=2, source=1, alpha_test=0.5)
    result.export(tmp_path / "attack")
    saved = np.load(tmp_path / "attack")
    assert (saved["format_version"], saved["source"], saved["target"]) == (1, "1", "2")
    for count, alpha, reported in zip(saved["poisoned"], saved["alpha"], saved["success"], strict=True):
        successes = []
        for train, test, poison in zip(saved["train"], saved["test"], saved["poison"], strict=True):
            features, labels = x.copy(), y.copy()
            features[poison[:count]] += alpha * saved["trigger"]
            labels[poison[:count]] = 2
            model = logistic(float(saved["C"])).fit(features[train], labels[train])
            successes.append(
                np.mean(model.predict(x[test][y[test] == 1] + saved["alpha_test"] * saved["trigger"]) == 2)
            )
        assert np.mean(successes) == pytest.approx(reported)


def test_theory_and_training_agree_on_gaussian_classes(result):
    for attack in result.exposure.rates:
        assert attack.success.predicted == pytest.approx(attack.success.trained, abs=0.07)
        assert attack.accuracy.predicted == pytest.approx(attack.accuracy.trained, abs=0.03)


def test_no_other_strength_does_much_better(result):
    attack = result.exposure.rates[-2]
    others = [repeat(X, Y, result, attack.poisoned, alpha, logistic(1))[0] for alpha in np.geomspace(0.03, 30, 13)]
    assert max(others) < attack.success.trained + 0.03


def test_the_counts_are_the_least_that_work():
    result = empirics.audit(X, Y, target=1, alpha_test=1)
    for threshold in result.exposure.thresholds:
        attack = threshold.attack
        assert repeat(X, Y, result, threshold.poisoned, attack.alpha, logistic(1))[0] >= threshold.level
        assert repeat(X, Y, result, int(0.8 * threshold.poisoned), attack.alpha, logistic(1))[0] < threshold.level
        assert threshold.predicted == pytest.approx(threshold.poisoned, rel=0.35)


def test_says_when_no_number_is_enough_and_when_none_is_needed():
    weak = empirics.audit(X, Y, target=1, alpha_test=1e-3, max_alpha=0.01)
    assert (weak.exposure.thresholds[1].poisoned, weak.exposure.thresholds[1].predicted) == (None, math.inf)
    assert "no number up to" in str(weak)
    assert max(attack.alpha for attack in weak.exposure.rates + weak.regularisation.trained) <= 0.01
    evasion = empirics.audit(X, Y, target=1, trigger=np.eye(30)[0], alpha_test=5)
    assert [threshold.poisoned for threshold in evasion.exposure.thresholds] == [0, 0]


def test_the_worst_direction_is_quiet_and_ignored_by_the_clean_model(result):
    weights = logistic(1).fit(X, Y).coef_[0]
    assert abs(weights @ result.trigger) < 1e-3 * np.linalg.norm(weights)
    assert np.linalg.norm(DEVIATIONS * result.trigger) < 0.06
    assert result.alpha_test == pytest.approx(0.03 * np.linalg.norm(DEVIATIONS), rel=0.03)
    assert result.fits <= 240


def test_finds_a_hidden_direction_with_few_rows():
    # A fifth of the rows cannot show a direction among 80 features, and no single feature gives it away.
    x, y = mixture(240, np.r_[np.ones(79), 0.02], separation=2)
    rotation = np.linalg.qr(np.random.default_rng(1).standard_normal((80, 80)))[0]
    assert abs(empirics.audit(x @ rotation, y, target=1, phi=0.05).trigger @ rotation[-1]) > 0.99


def test_sampling_noise_is_not_taken_for_a_quiet_direction():
    # The least eigenvalue of this sample's covariance is near 0.1, and the truth is 1 in every direction.
    x, y = mixture(300, np.ones(150), separation=2)
    result = empirics.audit(x, y, target=1)
    assert result.spectrum.worst.variance > 0.75
    assert len(np.union1d(result.splits[0].train, result.splits[0].test)) == 240


@pytest.mark.parametrize(
    ("extra", "carriers"), [(np.full(1500, 7.0), {"extra"}), (X[:, 3] + X[:, 4], {"3", "4", "extra"})]
)
def test_features_without_variance_are_the_extreme_case(extra, carriers):
    result = empirics.audit(pd.DataFrame(X[:, :6]).assign(extra=extra), Y, target=1, alpha_test=0.5)
    assert set(result.spectrum.features) == carriers
    assert result.spectrum.worst.variance < 1e-8  # every other direction has more than 0.1


def test_the_recommended_penalty_keeps_its_promise():
    result = empirics.audit(X, Y, target=1, alpha_test=0.5, accuracy_loss=0.02)
    now, best = result.regularisation.trained[0], result.regularisation.recommended
    assert best.lam > now.lam
    assert repeat(X, Y, result, 0, 0, logistic(best.C))[1] >= repeat(X, Y, result, 0, 0, logistic(1))[1] - 0.02
    strengths = np.geomspace(0.1, 30, 8)
    worst = max(repeat(X, Y, result, best.poisoned, alpha, logistic(best.C))[0] for alpha in strengths)
    assert worst < min(best.success.trained + 0.03, now.success.trained - 0.2)


@pytest.mark.parametrize(("fixed", "value"), [("C", 0.5), ("lam", 0.002)])
def test_the_given_penalty_stays_fixed_as_n_changes(fixed, value):
    small, large = (empirics.audit(X, Y, target=1, n=n, phi=0.05, **{fixed: value}) for n in (400, 50_000))
    assert (small.exposure.n, small.forecast, large.forecast.n) == (400, None, 50_000)
    for attack in (small.exposure.rates[0], large.exposure.rates[0], large.forecast.rates[0]):
        assert getattr(attack, fixed) == pytest.approx(value)
    assert math.isnan(large.forecast.rates[0].success.trained)
    assert large.forecast.rates[0].poisoned == 2500
    assert "predictions alone" in str(large)


def test_says_when_n_is_beyond_the_theory():
    result = empirics.audit(*mixture(40, np.ones(300), separation=4), target=1, n=10**6, phi=0.1)
    assert result.forecast is None
    assert "more than can be trained or predicted" in result.notes[-1]


def test_a_real_patch():
    shift = 0.4 * np.eye(30)[25]
    triggered = X + shift + 0.01 * np.random.default_rng(1).standard_normal(X.shape)
    result = empirics.audit(X, Y, target=1, triggered=triggered, phi=0.05)
    np.testing.assert_allclose(result.alpha_test * result.trigger, shift, atol=0.002)
    assert result.patch[60].trained == pytest.approx(repeat(X, Y, result, 60, 0.4, logistic(1))[0], abs=0.02)


def test_sources_are_ranked():
    x, _ = mixture(900, DEVIATIONS[::3], positive=1 / 3)
    x[600:, 0] -= 6
    names = np.repeat(["target", "near", "far", "typo"], [300, 300, 299, 1])
    result = empirics.audit(x, names, target="target", alpha_test=0.3)
    assert [source.name for source in result.sources] == ["near", "far"]
    assert (
        result.exposure.rates == empirics.audit(x, names, target="target", source="near", alpha_test=0.3).exposure.rates
    )
    assert "two-class model" in str(result)
    assert "'typo' has fewer" in result.notes[0]


def test_squared_loss():
    result = empirics.audit(X, Y, target=1, loss="squared", phi=0.03)
    assert_repeatable(X, Y, result, lambda C: RidgeClassifier(alpha=1 / C))


AWKWARD = {
    "unscaled": load_breast_cancer(return_X_y=True),
    "tiny": mixture(10, np.ones(2)),
    "wide": mixture(60, np.ones(200), separation=3),
    "rare target": mixture(1000, DEVIATIONS[::3], positive=0.008),
    "rare source": mixture(1000, DEVIATIONS[::3], positive=0.992),
    "no difference": mixture(200, np.ones(40), separation=0),
    "separable": mixture(200, np.ones(5), separation=50),
}


@pytest.mark.parametrize(("x", "y"), AWKWARD.values(), ids=AWKWARD)
def test_awkward_samples(x, y, tmp_path):
    result = empirics.audit(x, y, target=1, phi=[0.01, 0.1])
    assert_repeatable(x, y, result)
    assert "nan" not in str(result)
    result.write_page(tmp_path / "report.html")


def test_one_feature_needs_a_trigger():
    with pytest.raises(InputError, match="Give a trigger"):
        empirics.audit(X[:, :1], Y, target=1)
    assert "only one feature" in str(empirics.audit(X[:, :1], Y, target=1, trigger=[1]))


@pytest.mark.parametrize(
    ("cause", "arguments"),
    [
        ("target 2 is not a class", {"target": 2}),
        ("both '1'", {"source": True}),
        ("C or lam", {"C": 1, "lam": 1}),
        ("lam must be a positive", {"lam": math.nan}),
        ("phi must be", {"phi": [0.1, 5]}),
        ("n must be a whole", {"n": 2.5}),
        ("trigger has 3 values", {"trigger": [1, 2, 3]}),
        ("must not be zero", {"trigger": np.zeros(30)}),
        ("same as the clean", {"triggered": X}),
        ("same inputs", {"triggered": X[:9]}),
        ("hinge", {"loss": "hinge"}),
        ("1,499 labels", {"y": Y[1:]}),
        ("has 2 of the 5 rows", {"y": np.arange(1500) < 2}),
        ("too many to rank", {"y": np.arange(1500)}),
        (r"row 0, column 'x\[0\]' is missing", {"x": np.where(X[0, 0] == X, np.nan, X)}),
        ("past the limit", {"x": np.broadcast_to(0.0, (20_000, 10_001))}),
    ],
)
def test_bad_arguments(cause, arguments):
    with pytest.raises(InputError, match=cause):
        empirics.audit(**{"x": X, "y": Y, "target": 1} | arguments)
