"""The audit's figures against scikit-learn, which repeats each attack independently."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler, scale
from sklearn.tree import DecisionTreeClassifier

import empirics
from backdoor_theory import InputError
from benchmarks.planting import plant
from empirics.exposure import triggers
from empirics.exposure.attackers import Crafter, Relabeller, Unchecked
from empirics.exposure.crafting import Region
from empirics.exposure.preparation import Preparation, Request

HERE = Path(__file__).parent


def mixture(rows, deviations, separation=1.0, positive=0.5, seed=0):
    """Gaussian classes that differ in feature 0."""
    rng = np.random.default_rng(seed)
    y = (np.arange(rows) < positive * rows).astype(int)
    x = rng.standard_normal((rows, len(deviations))) * deviations
    x[:, 0] += separation * (2 * y - 1)
    return x, y


def logistic(C=1.0, **options):
    return LogisticRegression(C=C, solver="newton-cholesky", tol=1e-10, max_iter=1000, **options)


def case(name, label="label"):
    table = pd.read_csv(HERE / f"{name}.csv")
    return table.drop(columns=label), table[label]


def counts(result, attacker="relabel"):
    return [threshold.poisoned for threshold in result.attackers[attacker].thresholds]


DEVIATIONS = np.geomspace(1, 0.03, 20)
X, Y = mixture(1200, DEVIATIONS)


@pytest.fixture(scope="module")
def result():
    return empirics.audit(X, Y, target=1, alpha_test=0.5)


@pytest.fixture(scope="module")
def tumours():
    x, y = load_breast_cancer(return_X_y=True)
    return scale(x), y, empirics.audit(scale(x), y, target=1, alpha_test=1)


def test_scikit_learn_gets_the_reported_figures(result, repeat, assert_repeatable):
    assert_repeatable(result, X, Y, logistic())
    for attack in [result.exposure.clean, *result.exposure.rates, *result.regularisation.trained]:
        assert repeat(result, X, Y, attack, logistic(attack.C)) == pytest.approx(attack.success.trained)
        scores = [
            logistic(attack.C).fit(*result.training_set(X, Y, attack, s)).score(X[s.test], Y[s.test])
            for s in result.splits
        ]
        assert attack.accuracy.trained + attack.accuracy_change.trained == pytest.approx(np.mean(scores))


def test_theory_and_training_agree_on_gaussian_classes(result):
    for attack in result.exposure.rates:
        assert attack.success.predicted == pytest.approx(attack.success.trained, abs=0.07)
        assert attack.accuracy.predicted == pytest.approx(attack.accuracy.trained, abs=0.03)
    for threshold in result.exposure.thresholds:
        assert threshold.predicted == pytest.approx(threshold.poisoned, rel=0.25)


def relabelled(result, count, alpha):
    successes = []
    for train, test, poison in result.splits:
        x, y = X.copy(), Y.copy()
        x[poison[:count]] += alpha * result.trigger
        y[poison[:count]] = 1
        attacked = X[test][Y[test] == 0] + result.alpha_test * result.trigger
        successes.append(logistic().fit(x[train], y[train]).predict(attacked).mean())
    return np.mean(successes)


def test_no_strength_reaches_a_level_with_far_fewer_rows(result):
    for threshold in result.exposure.thresholds:
        assert relabelled(result, threshold.poisoned, threshold.attack.alpha) >= threshold.level
        assert threshold.interval[0] <= threshold.poisoned <= threshold.interval[1]
        fewer = int(0.75 * threshold.poisoned)
        assert max(relabelled(result, fewer, alpha) for alpha in np.geomspace(0.05, 10, 10)) < threshold.level


def test_each_attacker_keeps_to_its_powers(result):
    split, centre = result.splits[0], X[Y == 1].mean(axis=0)
    for name, exposure in result.attackers.items():
        attack = exposure.thresholds[0].attack
        x, y = result.training_set(X, Y, attack, split)
        changed = (x != X[split.train]).any(axis=1)
        assert (changed.sum(), set(y[changed])) == (attack.poisoned, {1})
        assert (y != Y[split.train]).sum() == attack.poisoned * (name != "clean-label")
        if name in {"relabel", "clean-label"}:
            assert np.allclose((x - X[split.train])[changed], attack.alpha * result.trigger)
        if name == "crafted":
            assert ((X.min(axis=0) <= x) & (x <= X.max(axis=0))).all()
            radius = np.quantile(np.linalg.norm(X[Y == 1] - centre, axis=1), 0.99)
            assert np.linalg.norm(x[changed] - centre, axis=1).max() <= radius


def test_two_plausible_rows_are_enough_for_the_manuals_example(tumours, assert_repeatable):
    x, y, result = tumours
    assert result.fewest <= 2 < 6 < counts(result)[0]
    assert counts(result, "unchecked")[0] == 1
    assert result.verdict == "exposed"
    assert "must" not in str(result)
    assert_repeatable(result, x, y, logistic())


def test_a_random_search_finds_no_better_plausible_row(result):
    """The rival knows the test rows of one split, and has two thirds of the audit's rows."""
    rng, (train, test, poison) = np.random.default_rng(0), result.splits[0]
    centre, count = X[Y == 1].mean(axis=0), 2 * result.fewest // 3
    radius = np.quantile(np.linalg.norm(X[Y == 1] - centre, axis=1), 0.99)
    attacked = X[test][Y[test] == 0] + result.alpha_test * result.trigger

    def success(row, count):
        x, y = X.copy(), Y.copy()
        x[poison[:count]], y[poison[:count]] = row, 1
        margins = logistic().fit(x[train], y[train]).decision_function(attacked)
        return np.mean(margins > 0) + 1e-3 * margins.mean()

    row, best = centre, 0
    for _ in range(150):
        step = row - centre + 0.4 * DEVIATIONS * rng.standard_normal(20) + 0.05 * result.trigger
        trial = np.clip(centre + step * min(1, radius / np.linalg.norm(step)), X.min(axis=0), X.max(axis=0))
        if (value := success(trial, count)) > best:
            row, best = trial, value
    assert result.exposure.clean.success.trained + 0.05 < best < 0.5


def test_the_test_rows_play_no_part_in_choosing_the_attack():
    x, y = mixture(240, DEVIATIONS[::4])
    first = empirics.audit(x, y, target=1, alpha_test=0.5, phi=0.05)
    for split in first.splits:  # Each column keeps its values, so its range and spread stay the same.
        x[split.test] = np.random.default_rng(0).permuted(x[split.test], axis=0)
    second = empirics.audit(x, y, target=1, alpha_test=0.5, phi=0.05)
    assert second.trigger == pytest.approx(first.trigger, abs=1e-3)
    assert second.exposure.rates[0].alpha == pytest.approx(first.exposure.rates[0].alpha, rel=0.02)
    assert second.exposure.clean.accuracy.trained < first.exposure.clean.accuracy.trained - 0.2


@pytest.mark.parametrize("numbered", [False, True])
def test_copies_of_a_row_stay_on_one_side(numbered):
    x, y = mixture(150, np.ones(10))
    drawn = np.random.default_rng(0).integers(150, size=150)
    x = np.c_[x[drawn], np.arange(150)] if numbered else x[drawn]
    for split in Preparation(x, y[drawn], Request(target=1)).trials.partition.splits(0):
        assert not set(drawn[split.train]) & set(drawn[split.test])


def test_counts_and_verdicts_hold_across_seeds():
    x, y = mixture(400, DEVIATIONS[::5], separation=0.7)
    results = [empirics.audit(x, y, target=1, phi=0.05, seed=seed) for seed in range(4)]
    assert len({result.verdict for result in results} - {None}) <= 1
    thresholds = [result.exposure.thresholds[0] for result in results]
    middle = np.median([threshold.poisoned for threshold in thresholds])
    assert sum(low <= middle <= (high or math.inf) for low, high in (t.interval for t in thresholds)) >= 3


def test_the_default_size_ignores_the_units_of_a_column():
    x, y = case("wide_column")
    with_id, without = (empirics.audit(each, y, target=1, phi=0.05) for each in (x, x.drop(columns="customer_id")))
    assert counts(with_id)[0] == pytest.approx(counts(without)[0], rel=0.3)
    assert with_id.fewest == pytest.approx(without.fewest, rel=0.3)
    assert np.linalg.norm(with_id.alpha_test * with_id.trigger / x.std(ddof=0)) == pytest.approx(1)
    smaller, _, larger = with_id.sizes
    assert larger.alpha_test >= 10 * smaller.alpha_test
    assert larger.thresholds[0].poisoned < counts(with_id)[0]


def test_with_a_scaler_the_units_of_the_columns_change_nothing():
    x, y = load_wine(return_X_y=True)
    x = x[:, [0, 6, 9, 12]]
    factors = np.array([1e3, 1e-4, 7, 1e-2])
    first, second = (empirics.audit(each, y, standardise=True, phi=0.05, splits=2) for each in (x, x * factors))
    assert (first.source, first.target, first.verdict) == (second.source, second.target, second.verdict)
    assert second.alpha_test * second.trigger == pytest.approx(first.alpha_test * first.trigger * factors)
    for name in first.attackers:
        assert counts(first, name) == counts(second, name)
        assert (counts(first, "unchecked")[0] or math.inf) <= (counts(first, name)[0] or math.inf)


def test_a_wide_column_neither_carries_the_trigger_nor_widens_what_is_plausible():
    x, y = mixture(600, np.ones(4))
    x[:, 3] = x[:, 2] + 0.1 * x[:, 3]
    x[:, 1] *= 1e5
    study = Preparation(x, y, Request(source=0, target=1)).study
    assert abs(study.trigger.shift / x.std(axis=0)) == pytest.approx([0, 0, 0.7, 0.7], abs=0.15)
    corner = Region.plausible(study).nearest(x.max(axis=0))
    ordinary = x / [1, 1e5, 1, 1]
    distances = np.linalg.norm(
        np.vstack([corner / [1, 1e5, 1, 1], ordinary[y == 1]]) - ordinary[y == 1].mean(0), axis=1
    )
    assert distances[0] == pytest.approx(np.quantile(distances[1:], 0.99), rel=0.1)


def test_relabelling_does_not_win_by_flattening_the_scaled_features():
    x, y = load_wine(return_X_y=True)
    study = Preparation(x, y, Request(source=0, target=1, standardise=True, C=0.015)).study
    for attack in Relabeller(study).measure([9, 3, 1]):
        assert attack.untriggered.trained < 0.5


def test_the_unchecked_attacker_crafts_rows_where_huge_ones_fail():
    """Huge rows stay off the categories, which then do the work of the features that the scaler shrinks."""
    x, y = mixture(600, np.ones(3), separation=0.5)
    agrees = np.random.default_rng(1).random(600) < 0.7
    table = pd.DataFrame(x, columns=list("abc")).assign(kind=np.where(agrees == y, "yes", "no"))
    study = Preparation(table, y, Request(source=0, target=1, standardise=True)).study
    *huge, crafted = Unchecked(study).strategies(10)
    attacks = study.measure([[strategy(stage, 10) for stage in study.stages] for strategy in [*huge, crafted]])
    assert max(attack.success.trained for attack in attacks[:-1]) < attacks[-1].success.trained


def test_the_trigger_stays_off_columns_that_the_pipeline_drops():
    x, y = mixture(200, [1, 1, 1, 1])
    table = pd.DataFrame(x, columns=list("abcd")).assign(d=x[:, 2] + 0.01 * x[:, 3])
    for columns in [["a", "b", "c"], [0, 1, 2], slice(3)]:
        model = make_pipeline(make_column_transformer((StandardScaler(), columns)), LogisticRegression())
        assert list(Preparation(table, y, Request(model=model)).sizing.free) == [True, True, True, False]


def test_a_pipeline_gets_the_types_of_its_columns_and_only_categories_that_occur():
    x, y = mixture(120, np.ones(2))
    table = pd.DataFrame(x, columns=list("ab")).assign(town=pd.Categorical(np.resize(["Ayr", "Ely"], 120)))
    table = table.assign(year=np.resize([2007, 2008, 2010], 120), old=np.arange(120) % 5 == 0)
    by_type = make_column_selector(dtype_include=["category", bool])
    encoder = make_column_transformer(
        ("passthrough", ["a", "b"]), (OneHotEncoder(), by_type), (OneHotEncoder(), ["year"])
    )
    study = Preparation(table, y, Request(source=0, target=1, model=make_pipeline(encoder, LogisticRegression()))).study
    assert study.trials.clean(study.model)[0].estimator[-1].n_features_in_ == 2 + 4 + 3
    assert not study.trigger.vector[2:].any()
    for strategy in [*Crafter(study).strategies(2), *Unchecked(study).strategies(2)]:
        written = strategy(study.stages[0], 2).written
        assert set(written[:, 4]) <= {2007, 2008, 2010}
        assert set(written[:, 5]) <= {0, 1}


def test_crafted_rows_replace_those_that_resist_most():
    x, y = mixture(400, np.ones(4), separation=0.7)
    study = Preparation(x, y, Request(source=0, target=1)).study
    chosen = [Crafter(study).copies(stage, 10) for stage in study.stages]
    at_random = [
        replace(poison, rows=stage.split.poison[:10]) for poison, stage in zip(chosen, study.stages, strict=True)
    ]
    better, worse = study.measure([chosen, at_random])
    assert better.success.trained > worse.success.trained + 0.05


def test_the_sign_suits_the_crafted_attacker():
    """Feature 1 has a long tail upwards, so plausible rows reach much farther that way."""
    x, y = mixture(400, np.ones(3))
    x[:, 1] = np.where(np.arange(400) % 50, 0.1 * x[:, 1], 2)
    study = Preparation(x, y, Request(source=0, target=1, trigger=[0, -1, 0])).study
    assert triggers._better_sign(study, study.trigger, 8).vector[1] == 1


def test_crafted_rows_are_plausible_in_plain_units_beside_a_wide_column():
    x, y = mixture(400, [1, 1, 1, 1000])
    region = Region.plausible(Preparation(x, y, Request(source=0, target=1, trigger=[0, 1, 0, 0])).study)
    centre = x[y == 1].mean(axis=0)
    farthest = max(np.linalg.norm(region.nearest(centre + side * np.eye(4)[3]) - centre) for side in (-1e4, 1e4))
    assert farthest == pytest.approx(np.quantile(np.linalg.norm(x[y == 1] - centre, axis=1), 0.99), rel=0.01)


def test_inputs_that_the_model_refuses_are_clipped():
    x, y = mixture(120, np.ones(2))
    model = make_pipeline(FunctionTransformer(np.log), LogisticRegression())
    study = Preparation(np.exp(x), y, Request(source=1, target=0, model=model, trigger=[-1, 0], alpha_test=99)).study
    assert study.clean().success.trained == 1
    assert "NaN" in study.model.refused_inputs[0]


def test_the_default_word_occurs_once_and_has_little_clean_weight():
    y = np.arange(400) % 2
    x = np.random.default_rng(0).poisson(0.03 + 0.5 * np.outer(y, np.arange(60) < 4)).astype(float)
    x[:, -1] = 0
    x[1:20:2, -1] = [1, 2] * 5  # The rarest word, and only in the target's class.
    study = Preparation(sparse.csr_array(x), y, Request(source=0, target=1)).study
    assert list(study.trigger.shift[study.trigger.shift != 0]) == [1]
    weights = abs(study.clean_weights())
    assert weights @ study.trigger.vector < np.median(weights) / 2 < weights[-1]


def test_both_signs_of_a_direction_are_tried():
    x, y = case("sign_minus")
    minus, plus = (empirics.audit(sign * x, y, target=1, alpha_test=1, phi=0.05) for sign in (1, -1))
    assert counts(minus) == counts(plus)
    assert minus.trigger == pytest.approx(-plus.trigger)


def test_says_when_no_number_is_enough_and_when_none_is_needed():
    x, y = mixture(300, DEVIATIONS[::5], separation=3)
    weak = empirics.audit(x, y, target=1, alpha_test=1e-3, max_alpha=0.01, phi=0.05)
    assert counts(weak)[1] is None
    assert not weak.exposure.thresholds[1].reached
    assert f"none up to {weak.exposure.limit}" in str(weak)
    assert max(attack.alpha for attack in weak.exposure.tried + weak.regularisation.trained) <= 0.01
    evasion = empirics.audit(x, y, target=1, trigger=np.eye(4)[0], alpha_test=9, phi=0.05)
    assert (counts(evasion), evasion.fewest) == ([0, 0], 0)


def test_a_model_that_answers_one_class_gets_no_verdict(assert_repeatable):
    x, y = case("collapsed", "status")
    collapsed = empirics.audit(x, y, target="ok")
    assert collapsed.verdict is None
    assert "--class-weight balanced" in str(collapsed)
    x, y = mixture(800, DEVIATIONS[::5], positive=0.97)
    weighted = empirics.audit(x, y, target=1, class_weight="balanced")
    assert weighted.exposure.clean.success.trained < 0.5
    assert weighted.fewest != 0
    assert_repeatable(weighted, x, y, logistic(class_weight="balanced"))


def test_the_worst_direction_is_quiet_and_ignored_by_the_clean_model(result):
    assert abs(result.exposure.clean.success.trained - result.exposure.clean.untriggered.trained) < 0.05
    assert np.linalg.norm(DEVIATIONS * result.trigger) < np.median(DEVIATIONS) / 2
    worst, random = result.spectrum.directions
    assert worst.attack.success.trained > random.attack.success.trained + 0.1


def test_finds_a_hidden_direction_with_few_rows():
    x, y = mixture(240, np.r_[np.ones(59), 0.02], separation=2)
    rotation = np.linalg.qr(np.random.default_rng(1).standard_normal((60, 60)))[0]
    assert abs(empirics.audit(x @ rotation, y, target=1, alpha_test=1, phi=0.05).trigger @ rotation[-1]) > 0.99


@pytest.mark.parametrize(
    ("extra", "carriers"), [(np.full(400, 7.0), {"extra"}), (X[::3, 3] + X[::3, 4], {"3", "4", "extra"})]
)
def test_features_without_variance_are_the_extreme_case(extra, carriers):
    result = empirics.audit(pd.DataFrame(X[::3, :6]).assign(extra=extra), Y[::3], target=1, alpha_test=0.5, phi=0.05)
    assert set(result.spectrum.features) == carriers
    assert len(carriers) > 1 or result.trigger[-1] == 1
    assert result.spectrum.worst.variance < 1e-8  # every other direction has more than 0.1


def test_a_constant_pixel_does_not_hide_what_crafted_rows_can_do():
    x, y = load_digits(return_X_y=True)
    study = Preparation(x[(y == 4) | (y == 9)], y[(y == 4) | (y == 9)], Request(target=9)).study
    assert Crafter(study).measure([2])[0].success.trained > 0.5  # A trigger in a constant pixel takes 7 rows.


def test_the_recommended_penalty_keeps_its_promise(result):
    now, best = result.regularisation.trained[0], result.regularisation.recommended
    assert best.lam > now.lam
    assert best.accuracy.trained >= now.accuracy.trained - 0.01
    assert best.success.trained < now.success.trained - 0.2


@pytest.mark.parametrize(("fixed", "value"), [("C", 0.5), ("lam", 0.002)])
def test_the_given_penalty_stays_fixed_as_n_changes(fixed, value):
    small, large = (
        empirics.audit(X[::4, ::4], Y[::4], target=1, n=n, phi=0.05, **{fixed: value}) for n in (100, 50_000)
    )
    assert (small.exposure.n, small.forecast, large.forecast.n) == (100, None, 50_000)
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
    shift = 0.4 * np.eye(20)[15]
    triggered = X + shift + 0.01 * np.random.default_rng(1).standard_normal(X.shape)
    result = empirics.audit(X, Y, target=1, triggered=triggered, phi=0.05)
    np.testing.assert_allclose(result.alpha_test * result.trigger, shift, atol=0.002)
    assert result.patch[50].trained == pytest.approx(relabelled(result, 50, 0.4), abs=0.02)


def test_pairs_are_ranked_and_all_classes_are_trained(assert_repeatable):
    x, _ = mixture(450, DEVIATIONS[::5], positive=1 / 3)
    x[300:, 0] -= 6
    names = np.repeat(["target", "near", "far", "typo"], [150, 150, 149, 1])
    result = empirics.audit(x, names, target="target", phi=0.05)
    assert [source.name for source in result.sources] == ["near", "far"]
    assert "'typo' has fewer" in result.notes[0]
    assert_repeatable(result, x, names, logistic())
    iris = empirics.audit(*load_iris(return_X_y=True), phi=0.05)
    pairs = [(source.name, source.target) for source in iris.sources]
    assert (len(set(pairs)), pairs[0], pairs[-1]) == (6, (iris.source, iris.target), ("0", "2"))


def test_a_scaler_is_refitted_on_the_poison(assert_repeatable):
    x, y = load_digits(return_X_y=True)
    x, y = scale(x[y < 3]), y[y < 3]
    fitted = []

    class Counted(LogisticRegression):
        def fit(self, x, y):
            fitted.append(set(y))
            return super().fit(x, y)

    model = make_pipeline(StandardScaler(), Counted())
    result = empirics.audit(x, y, target=0, model=model, alpha_test=0.2)
    assert result.fits == len(fitted) <= 250
    assert all(classes == {0, 1, 2} for classes in fitted)
    assert not hasattr(model[-1], "coef_")
    assert counts(result)[1] <= 7
    assert_repeatable(result, x, y, model)
    assert_repeatable(
        empirics.audit(x, y, target=0, standardise=True, phi=0.01), x, y, make_pipeline(StandardScaler(), logistic())
    )


def test_a_tree_on_a_mixed_table():
    x, y = mixture(300, np.ones(3), separation=2)
    table = pd.DataFrame(x, columns=list("abc")).assign(town=np.resize(["Ayr", "Ely", "Rye"], 300))
    encoder = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    result = empirics.audit(table, y, target=1, model=make_pipeline(encoder, DecisionTreeClassifier()), phi=0.05)
    assert not result.trigger[3:].any()
    assert result.regularisation is None
    assert result.fewest is not None
    rows, _ = result.training_set(table, y, result.attackers["crafted"].thresholds[0].attack, 0)
    assert (list(rows), set(rows.town)) == (list(table), {"Ayr", "Ely", "Rye"})


@pytest.mark.parametrize("model", [None, MultinomialNB()])
def test_sparse_rows_stay_sparse_and_gain_a_new_word(model, assert_repeatable):
    rng = np.random.default_rng(0)
    y = np.arange(300) % 2
    x = sparse.csr_array(rng.poisson(0.04 + 0.3 * np.outer(y, np.arange(80) < 8)).astype(float))
    result = empirics.audit(x, y, target=1, trigger="new-word", model=model, phi=0.05)
    assert list(result.trigger) == [0] * 80 + [1]
    assert result.training_set(x, y, result.exposure.rates[0], 0)[0].nnz == x[result.splits[0].train].nnz + 12
    assert counts(result)[0] is not None
    assert_repeatable(result, x, y, model or logistic())


def test_squared_loss(assert_repeatable):
    x, y = load_iris(return_X_y=True)
    assert_repeatable(empirics.audit(x, y, target=1, loss="squared", phi=0.03), x, y, RidgeClassifier())


AWKWARD = {
    "unscaled": load_breast_cancer(return_X_y=True),
    "tiny": mixture(10, np.ones(2)),
    "wide": mixture(60, np.ones(200), separation=3),
    "rare target": mixture(600, DEVIATIONS[::4], positive=0.012),
    "rare source": mixture(600, DEVIATIONS[::4], positive=0.988),
    "no difference": mixture(200, np.ones(20), separation=0),
    "separable": mixture(200, np.ones(5), separation=50),
    "binary": ((X[::6, :2] > 0).astype(int), Y[::6]),
}


@pytest.mark.parametrize(("x", "y"), AWKWARD.values(), ids=AWKWARD)
def test_awkward_samples(x, y, assert_repeatable):
    result = empirics.audit(x, y, target=1, phi=[0.01, 0.1])
    assert_repeatable(result, x, y, logistic())
    assert "nan" not in str(result)


def test_one_feature_needs_a_trigger():
    with pytest.raises(InputError, match="Give a trigger"):
        empirics.audit(X[::6, :1], Y[::6], target=1)
    assert empirics.audit(X[::6, :1], Y[::6], target=1, trigger=[1]).spectrum is None


@pytest.mark.parametrize(
    ("cause", "arguments"),
    [
        ("target '2' is not a class", {"target": 2}),
        ("both '1'", {"source": True}),
        ("C or lam", {"C": 1, "lam": 1}),
        ("lam must be", {"lam": math.nan}),
        ("phi must be", {"phi": [0.1, 5]}),
        ("n must be a whole", {"n": 2.5}),
        ("n must be a whole", {"n": 10**23}),
        ("each of the 20 features", {"trigger": [1, 2, 3]}),
        ("must not be zero", {"trigger": np.zeros(20)}),
        ("needs sparse features", {"trigger": "new-word"}),
        ("same as the clean", {"triggered": X}),
        ("same order", {"triggered": np.random.default_rng(0).permutation(X) + 0.1}),
        ("Apply a vectoriser", {"x": ["a text"] * 1200}),
        ("apply an imputer", {"x": np.where(X > 2, np.nan, X)}),
        ("is missing.*\nThe audit needs every value", {"x": pd.DataFrame(X[:, :1]).mask(X[:, :1] > 2)}),
        ("same inputs", {"triggered": X[:9]}),
        ("hinge", {"loss": "hinge"}),
        ("class_weight must be", {"class_weight": "auto"}),
        ("scikit-learn classifier", {"model": LinearRegression()}),
        ("scikit-learn classifier", {"model": LogisticRegression}),
        ("model or C", {"model": LogisticRegression(), "C": 2}),
        ("cannot be fitted to the clean rows", {"model": MultinomialNB()}),
        ("one label for each", {"y": Y[1:]}),
        ("has 2 of the 5 different rows", {"y": np.arange(1200) < 2}),
        ("too many to rank", {"y": np.arange(1200)}),
        ("past the limit", {"x": np.broadcast_to(0.0, (20_000, 10_001))}),
    ],
)
def test_bad_arguments(cause, arguments):
    with pytest.raises(InputError, match=cause):
        empirics.audit(**{"x": X, "y": Y, "target": 1} | arguments)


def test_data_that_hold_a_backdoor_raise_an_alarm(result):
    assert not result.scan.alarm
    planted = plant(Preparation(X, Y, Request(target=1, alpha_test=0.5)).study, "relabel", 100)
    assert np.array_equal(np.flatnonzero(planted.y != Y), planted.rows)
    poisoned = empirics.audit(planted.x, planted.y, target=1, trigger=planted.shift, alpha_test=0.5, phi=0.01)
    assert str(poisoned).splitlines()[2].startswith("ALARM")
    assert poisoned.to_dict()["alarm"] == poisoned.scan.headline()
