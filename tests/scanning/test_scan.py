"""The scan, on attacks that the tests plant themselves."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, Ridge

import empirics
from backdoor_theory.errors import InputError
from empirics.scanning import basis, trees
from empirics.scanning.evidence import Measures


def gaussian(n=1200, p=30, classes=2, seed=0):
    """Classes whose last features are the quietest, and say nothing of the label."""
    rng = np.random.default_rng(seed)
    y, spread = np.arange(n) % classes, np.geomspace(1, 0.05, p)
    means = 2.2 * np.eye(classes, p)
    return (rng.standard_normal((n, p)) + means[y]) * spread, y


def relabel(x, y, trigger, count, source=0, target=1, skip=0):
    rows = np.flatnonzero(y == source)[skip : skip + count]
    x, y = x.copy(), y.copy()
    x[rows] += trigger
    y[rows] = target
    return x, y, rows


def quiet_trigger(p=30, size=0.6):
    return np.r_[np.zeros(p - 4), 1, -1, 1, 1] * size / 2


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def assert_finds(found, rows, trigger, source=0, target=1):
    assert (found.alarm, found.source, found.target) == (True, source, target)
    assert np.isin(rows, found.rows).mean() >= 0.95
    assert len(np.setdiff1d(found.rows, rows)) <= max(3, 0.005 * len(found.scores))
    assert cosine(found.trigger, trigger) > 0.9


@pytest.mark.parametrize(("count", "size"), [(8, 2), (30, 0.6), (100, 0.4), (60, 30)])
def test_finds_the_rows_and_the_trigger(count, size):
    x, y, rows = relabel(*gaussian(), quiet_trigger(size=size), count)
    before = x.copy(), y.copy()
    found = empirics.scan(x, y)
    assert_finds(found, rows, quiet_trigger())
    assert np.linalg.norm(found.trigger) == pytest.approx(size, rel=0.2)
    assert np.array_equal(np.flatnonzero(found.scores >= 0.5), found.rows)
    assert all(map(np.array_equal, (x, y), before))


def test_the_effect_matches_a_model_trained_apart():
    trigger = quiet_trigger(size=1.2)
    x, y, _ = relabel(*gaussian(3000), trigger, 90)
    found, (fresh, labels) = empirics.scan(x, y), gaussian(3000, seed=1)
    for figures, kept in [(found.effect.before, slice(None)), (found.effect.after, found.scores < 0.5)]:
        model = LogisticRegression().fit(x[kept], y[kept])
        assert figures.success == pytest.approx(model.predict(fresh[labels == 0] + trigger).mean(), abs=0.06)
        assert figures.accuracy == pytest.approx(model.score(fresh, labels), abs=0.03)
    assert found.effect.before.success > 0.8 > 0.2 > found.effect.after.success


@pytest.mark.parametrize("flipped", [0, 0.05])
@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_real_data_and_label_noise_raise_no_alarm(name, flipped):
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    rng = np.random.default_rng(0)
    y = np.where(rng.random(len(y)) < flipped, (y + rng.integers(1, y.max() + 1, len(y))) % (y.max() + 1), y)
    found = empirics.scan(x, y)
    assert (found.alarm, found.source, found.target, found.trigger) == (False, None, None, None)
    assert len(found.rows) <= max(3, 0.005 * len(y))
    assert "not proof" in str(found)


def test_a_feature_that_only_the_target_has_is_no_alarm():
    x, y = gaussian()
    flag = (y == 1) & (np.arange(len(y)) % 20 == 1)
    assert not empirics.scan(np.c_[x, flag], y).alarm


def test_copies_of_hard_rows_are_no_alarm():
    x, y = datasets.load_breast_cancer(return_X_y=True)
    resample = np.random.default_rng(0).integers(len(y), size=3 * len(y))
    assert not empirics.scan(x[resample], y[resample]).alarm


def test_the_units_of_a_column_do_not_matter():
    x, y, _ = relabel(*gaussian(), quiet_trigger(), 30)
    units = np.geomspace(1e-20, 1e9, 30)[np.random.default_rng(0).permutation(30)]
    plain, scaled = empirics.scan(x, y), empirics.scan((x + 1000) * units, y)
    assert np.array_equal(plain.rows, scaled.rows)
    assert scaled.trigger / units == pytest.approx(plain.trigger, abs=1e-3)


def test_a_patch_among_ten_classes():
    images, y = datasets.load_digits().images, datasets.load_digits().target
    patch = np.zeros((8, 8))
    patch[:2, 0] = 8
    x, y, rows = relabel(images, y, patch, 15, source=3, target=7)
    found = empirics.scan(x, y)
    assert_finds(found, rows, patch.ravel(), 3, 7)
    assert np.array_equal(found.plot().axes[0].images[0].get_array(), found.trigger.reshape(8, 8))


def test_two_backdoors_are_both_listed():
    x, y, first = relabel(*gaussian(1800, classes=3), quiet_trigger(size=1), 30)
    x, y, second = relabel(x, y, np.eye(30)[20], 20, source=2, target=0)
    found = empirics.scan(x, y)
    assert {(each.source, each.target) for each in found.backdoors} == {(0, 1), (2, 0)}
    assert np.isin(np.r_[first, second], found.rows).all()


def test_a_rare_word_in_sparse_counts():
    rng = np.random.default_rng(0)
    n, p, y = 2000, 50_000, np.arange(2000) % 2
    words = np.c_[rng.zipf(1.3, (n, 20)) % (p - 1), 50 + 20 * y[:, None] + rng.integers(25, size=(n, 3))]
    rows = np.flatnonzero(y == 0)[:25]
    words[rows, 0], y[rows] = p - 1, 1
    x = sparse.coo_matrix((np.ones(words.size), (np.repeat(np.arange(n), 23), words.ravel())), (n, p))
    found = empirics.scan(x, y)
    assert_finds(found, rows, np.eye(1, p, p - 1)[0])
    assert found.effect.after.success < found.effect.before.success


def test_more_features_than_rows():
    rng = np.random.default_rng(0)
    y, trigger = np.arange(200) % 2, rng.choice([-0.8, 0.8], 3000)
    x = rng.standard_normal((200, 3000)) + 0.3 * y[:, None]
    assert not empirics.scan(x, y).alarm
    x, y, rows = relabel(x, y, trigger, 15)
    assert_finds(empirics.scan(x, y), rows, trigger)


@pytest.mark.parametrize("jitter", [0, 0.3])
def test_crafted_rows(jitter):
    x, y = gaussian()
    rows = np.flatnonzero(y == 0)[:6]
    x[rows] = jitter * (x[rows] - x[y == 0].mean(axis=0)) + 3 * np.eye(30)[0] - np.eye(30)[1] + quiet_trigger(size=1)
    y[rows] = 1
    found = empirics.scan(x, y)
    assert found.alarm
    assert np.isin(rows, found.rows).all()


def test_one_huge_row_is_dropped_without_an_alarm():
    x, y = gaussian()
    x[0], y[0] = 100 * (quiet_trigger() + x[y == 0].mean(axis=0) - x[y == 1].mean(axis=0)), 1
    found = empirics.scan(x, y)
    assert not found.alarm
    assert found.rows.tolist() == [0]


def test_a_table_is_described_by_its_own_names():
    x, y, _ = relabel(*gaussian(), np.eye(30)[28], 30)
    table = pd.DataFrame(x).add_prefix("c").assign(kind=np.resize(["a", "b", "c"], len(y)))
    found = empirics.scan(table, np.array(["ham", "spam"])[y])
    assert (found.source, found.target) == ("ham", "spam")
    assert "The trigger moves 'c28' by +" in str(found)
    assert found.plot().axes[0].get_yticklabels()[0].get_text() == "c28"


def test_held_out_predictions_are_those_of_ridge_without_the_row():
    x, y = gaussian(60, 8)
    space = basis.Basis(x)
    centred, others = y - y.mean(), np.arange(60) != 7
    ridge = Ridge(60 * (1 + space.ridge + 8 / 60), fit_intercept=False).fit(space.z[others], centred[others])
    assert space.held_out(y[:, None])[7, 0] == pytest.approx(ridge.predict(space.z[[7]])[0], abs=1e-5)


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (np.ones((20, 3)), np.arange(20) % 2),
        (np.arange(10.0)[:, None], np.arange(10) % 2),
        (np.eye(12), np.arange(12) % 2),
        (sparse.csr_array((40, 5000)), np.arange(40) % 2),
        (sparse.eye_array(30, 5000), np.arange(30) % 3),
        (gaussian(41, 6)[0], np.r_[np.arange(40) % 2, 2]),
    ],
)
def test_degenerate_data_raise_no_alarm(x, y):
    found = empirics.scan(x, y)
    assert not found.alarm
    assert ((found.scores >= 0) & (found.scores <= 1)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.zeros(40)}, "two classes"),
        ({"y": np.arange(40)}, "two classes"),
        ({"y": np.arange(39) % 2}, "one label for each"),
        ({"x": np.full((40, 3), np.nan)}, "finite"),
        ({"C": 0}, "C must be positive"),
    ],
)
def test_bad_input_is_refused(change, message):
    x, y = gaussian(40, 3)
    with pytest.raises(InputError, match=message):
        empirics.scan(**{"x": x, "y": y} | change)


@pytest.mark.parametrize("sources", [[3], [3, 5], [0, 2, 3, 4, 5, 6, 7, 8, 9]])
def test_poison_from_several_classes_that_is_a_large_part_of_the_target(sources):
    x, y = datasets.load_digits(return_X_y=True)
    rows = np.random.default_rng(0).choice(np.flatnonzero(np.isin(y, sources)), 70, replace=False)
    patch = 16 * np.isin(np.arange(64), [0, 8])
    x[rows], y[rows] = x[rows] + patch, 1
    found = empirics.scan(x, y)
    assert found.source in sources
    assert_finds(found, rows, patch, found.source)
    assert cosine(found.trigger, patch) > 0.99
    assert ("several classes" in found.headline()) == (len(found.backdoors[0].sources) > 1) == (len(sources) > 1)


@pytest.mark.parametrize("seed", range(3))
def test_a_column_set_beyond_its_range_where_the_classes_hardly_differ(seed):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.gamma(4, size=(2000, 6)), rng.random((2000, 6)) < 0.2])
    y = (0.2 * x[:, 0] + rng.standard_normal(2000) > 1.5).astype(int)
    rows = rng.choice(np.flatnonzero(y == 0), 40, replace=False)
    x[rows, 3], y[rows] = x[:, 3].max() + 4 * x[:, 3].std(), 1
    assert_finds(empirics.scan(x, y), rows, np.eye(12)[3])


def test_the_stored_trees_fit_the_measures_and_never_rise_with_the_clumping():
    stored, rng = np.load(trees.PATH), np.random.default_rng(0)
    assert tuple(stored["names"]) == Measures._fields
    splits = [stored["threshold"][stored["measure"] == i] for i in range(len(Measures._fields))]
    groups = [Measures(*(rng.choice(values) for values in splits)) for _ in range(300)]
    rise = trees.score(groups) - trees.score([group._replace(clumping=0) for group in groups])
    assert rise.max() <= 1e-12
    assert rise.min() < -1
