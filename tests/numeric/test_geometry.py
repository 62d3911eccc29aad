"""The constructors of `Geometry`, and the correction for sampling noise."""

import math
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import ortho_group

import backdoor_theory as bt
from backdoor_theory.model.centring import is_off_centre
from backdoor_theory.results.posing import pose
from backdoor_theory.solver.roots import sums_at

USUAL = {"n": 150, "lam": 0.05, "phi": 0.1, "alpha": 2, "intercept": False}


def sums(geometry, lam, t, **direction):
    given = {"n": 1, "kappa": None, "lam": lam, "phi": 0, "alpha": 0}
    return sums_at(*pose(geometry, "squared", given, intercept=False), t, **direction)[1 if direction else 0]


def overlaps(geometry, **change):
    s = bt.solve(geometry, **USUAL | change)
    return np.array([s.h_mu, s.h_v, s.sigma2])


def sample(rng, rows, spectrum, mean, positive=0.5):
    y = np.arange(rows) < positive * rows
    return np.outer(2 * y - 1, mean) + rng.normal(size=(rows, len(mean))) * np.sqrt(spectrum), y


def test_the_constructors_agree():
    turn = ortho_group.rvs(40, random_state=0)
    moments = bt.Geometry.from_moments(1.5 * turn[0], np.eye(40), 7 * turn[1])
    blocks = bt.Geometry.from_spectrum([1, 1, 1], [1.5, 0, 0], [0, -3, 0], [1, 1, 38])
    expected = overlaps(bt.Geometry.isotropic(40, mean_norm=1.5))
    assert overlaps(moments) == pytest.approx(expected, rel=1e-12)
    assert overlaps(blocks) == pytest.approx(expected, rel=1e-12)
    assert overlaps(pickle.loads(pickle.dumps(moments))) == pytest.approx(expected, rel=1e-12)
    assert [1.5 * turn[0], turn[1]] @ bt.solve(moments, **USUAL).theta_mean() == pytest.approx(expected[:2])


def test_a_long_spectrum_keeps_its_sums_when_it_is_compressed():
    rng = np.random.default_rng(0)
    s = np.r_[np.zeros(10), 10 ** rng.uniform(-7, 2, 5000)]
    geometry = bt.Geometry.from_spectrum(s, *rng.normal(size=(2, len(s))))
    lam = np.geomspace(1e-9, 1e4, 50)
    r, inverse = sums(geometry, lam, 1), 1 / (lam + s[:, None])
    np.testing.assert_allclose(r.G[0, 0], geometry.mean**2 @ inverse, 1e-14)
    np.testing.assert_allclose(r.A[1, 1], geometry.trigger**2 * s @ inverse**2, 1e-14)
    np.testing.assert_allclose(r.tr_C2R2, s**2 @ inverse**2, 1e-14)


@pytest.mark.parametrize(("rows", "p"), [(60, 10), (10, 20), (30, 29)])
def test_plain_moments_of_a_sample_even_if_singular(rows, p):
    rng = np.random.default_rng(1)
    x, y = sample(rng, rows, np.linspace(0.1, 2, p), rng.normal(size=p), 0.4)
    x, v, w = x + 100, rng.normal(size=p), rng.normal(size=p)
    plus, minus = x[y].mean(axis=0), x[~y].mean(axis=0)
    residuals = x - np.where(y[:, None], plus, minus)
    moments = bt.Geometry.from_moments((plus - minus) / 2, residuals.T @ residuals / (rows - 2), v)
    data = bt.Geometry.from_data(x, np.where(y, "target", "other"), v, correct=False)
    assert overlaps(data) == pytest.approx(overlaps(moments), rel=1e-10)
    assert overlaps(data.with_trigger(w)) == pytest.approx(overlaps(moments.with_trigger(w)), rel=1e-10)
    assert bt.solve(data, **USUAL).theta_mean() == pytest.approx(bt.solve(moments, **USUAL).theta_mean(), rel=1e-8)
    assert data.centre == pytest.approx((plus + minus) / 2)
    assert (data.positive, data.p, data.multiplicities.sum()) == (0.4, p, p)
    assert bt.solve(data, **USUAL).positive == 0.4


@pytest.mark.parametrize(("p", "lam"), [(200, 0.01), (600, 0.05), (600, 1e-7)])
def test_the_correction_recovers_the_true_prediction(p, lam):
    rng, rows = np.random.default_rng(2), 300
    spectrum, mean, v = np.geomspace(0.05, 3, p), np.full(p, 1.5 / p**0.5), np.eye(p)[3]

    def accuracy(geometry):
        return bt.solve(geometry, n=rows, lam=lam, phi=0.1, alpha=2).clean_accuracy

    truth = accuracy(bt.Geometry.from_spectrum(spectrum, mean, v))
    samples = [sample(rng, rows, spectrum, mean) for _ in range(10)]
    corrected, plain = ([accuracy(bt.Geometry.from_data(*s, v, correct=c)) for s in samples] for c in (True, False))
    assert abs(np.mean(corrected) - truth) < 4 * np.std(corrected, ddof=1) / 10**0.5
    assert np.mean(plain) - truth > 5 * abs(np.mean(corrected) - truth)


def test_the_second_order_sums_of_a_sample_are_the_slopes_of_the_first():
    x, y = sample(np.random.default_rng(3), 40, np.linspace(0.1, 2, 90), np.full(90, 0.3))
    geometry = bt.Geometry.from_data(x, y, np.arange(90))
    for t in (1e-3, 0.1, 30):
        r = sums(geometry, 0.1, t * np.array([1 - 1e-5, 1, 1 + 1e-5]))
        for first, second in (r.G, r.A), (r.tr_CR, r.tr_C2R2):
            np.testing.assert_allclose(second[..., 1], (first[..., 0] - first[..., 2]) / (r.tau[2] - r.tau[0]), 1e-6)


@pytest.mark.parametrize("t", [1e-3, 30])
@pytest.mark.parametrize(("d_lam", "d_t"), [(0.1, 0), (0, 1)])
def test_the_slopes_of_a_samples_sums_equal_their_differences(t, d_lam, d_t):
    x, y = sample(np.random.default_rng(3), 40, np.linspace(0.1, 2, 90), np.full(90, 0.3))
    geometry, step = bt.Geometry.from_data(x, y, np.arange(90)), np.array([-1e-5, 1e-5])
    sides, slopes = (
        sums(geometry, 0.1 + d_lam * step, t + d_t * t * step),
        sums(geometry, 0.1, t, d_lam=d_lam, d_t=d_t * t),
    )
    for values, slope in zip(sides[1:6], slopes[1:6], strict=True):
        np.testing.assert_allclose(slope, np.diff(values)[..., 0] / 2e-5, 1e-6)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_a_wide_sample_names_the_largest_n(loss):
    x, y = sample(np.random.default_rng(4), 60, np.ones(150), np.full(150, 0.3))
    geometry, setting = bt.Geometry.from_data(x, y, np.eye(150)[0]), {"loss": loss, "lam": 0.1, "phi": 0.1, "alpha": 1}
    with pytest.raises(bt.InputError, match="n is too large") as caught:
        bt.solve(geometry, n=math.inf, **setting)
    largest = int(re.search(r"up to n = (\d+)", str(caught.value))[1])
    assert bt.solve(geometry, n=largest, **setting).h_v > 0
    with pytest.raises(bt.InputError, match=f"up to n = {largest}"):
        bt.solve(geometry, n=largest + 1, **setting)


def test_classes_within_their_noise_are_reported():
    x, y = sample(np.random.default_rng(5), 100, np.ones(30), np.zeros(30))
    x[y] -= 0.9 * (x[y].mean(axis=0) - x[~y].mean(axis=0))
    with pytest.raises(bt.InputError, match="sampling noise"):
        bt.solve(bt.Geometry.from_data(x, y, np.ones(30)), **USUAL)


def test_a_feature_in_huge_units_does_not_round_the_others_away():
    rng = np.random.default_rng(6)
    x, y = sample(rng, 200, np.ones(6), np.full(6, 0.5))
    x = np.c_[x @ rng.normal(size=(6, 6)), np.full(200, 0.1)]
    large, huge = (
        overlaps(bt.Geometry.from_data(x * [1, 1, unit, 1, 1, 1, 1], y, np.eye(7)[6])) for unit in (1e4, 1e10)
    )
    assert huge == pytest.approx(large, rel=1e-5)


X, Y = sample(np.random.default_rng(7), 10, np.ones(2), np.ones(2))


@pytest.mark.parametrize(
    ("constructor", "arguments", "message"),
    [
        ("isotropic", [1], "p must be"),
        ("isotropic", [5, math.nan], "mean_norm"),
        ("from_spectrum", [[1, -1], [1, 0], [0, 1]], "eigenvalues must be at least 0"),
        ("from_spectrum", [[1, 1], [1, 0, 0], [0, 1]], "mean must have 2 entries"),
        ("from_spectrum", [[1, 1], [1, 0], [0, 0]], "trigger must not be zero"),
        ("from_spectrum", [[1, 1], [1, 0], [0, 1], [1, 0]], "multiplicities"),
        ("from_spectrum", [[], [], []], "eigenvalues must not be empty"),
        ("from_moments", [[1, 0], [[1, 2], [2, 1]], [0, 1]], "covariance must be positive semidefinite"),
        ("from_moments", [[1, 0], [[1, 0.5], [0, 1]], [0, 1]], "covariance must be symmetric"),
        ("from_moments", [[1, 0], np.ones((2, 3)), [0, 1]], "covariance must be a square"),
        ("from_moments", [[1, math.nan], np.eye(2), [0, 1]], "mean must be finite; got nan at index 1"),
        ("from_data", [X, np.ones(10), [0, 1]], "y must hold exactly two classes; got 1"),
        ("from_data", [X, Y[1:], [0, 1]], "y must hold one label for each"),
        ("from_data", [X, np.where(Y, 1, math.nan), [0, 1]], "label in row 5 is missing"),
        ("from_data", [X[:, 0], Y, [1]], "x must have a row of features"),
        ("from_data", [np.where(X[3, 1] == X, math.inf, X), Y, [0, 1]], "x must be finite.*row 3"),
    ],
)
def test_bad_arguments_are_named(constructor, arguments, message):
    with pytest.raises(bt.InputError, match=message):
        getattr(bt.Geometry, constructor)(*arguments)


@pytest.mark.parametrize("p", [8, 60, 400])
@pytest.mark.parametrize("noise", [0, 1e-3])
def test_a_repeated_row_counts_once(noise, p):
    rng = np.random.default_rng(8)
    x, y = sample(rng, 200, np.ones(p), 2 * np.eye(p)[0])
    repeated = np.r_[x, x[:3] + noise * rng.normal(size=(3, p))], np.r_[y, y[:3]]
    for n in (150, 1000):
        once, twice = (
            overlaps(bt.Geometry.from_data(*s, np.eye(p)[1]), n=n, lam=0.1, positive=0.5) for s in ((x, y), repeated)
        )
        assert twice == pytest.approx(once, rel=1e-12)


def test_a_sample_that_barely_spans_its_features_is_not_extrapolated():
    for seed in range(5):
        x, y = sample(np.random.default_rng(seed), 200, np.ones(197), 2 * np.eye(197)[0])
        with pytest.raises(bt.InputError, match=r"n is too large|sampling noise"):
            bt.solve(bt.Geometry.from_data(x, y, np.eye(197)[1]), "squared", n=1000, lam=1e-3, phi=0.05, alpha=2)


def test_the_summary_takes_no_other_trigger():
    with pytest.raises(bt.InputError, match="with_trigger needs"):
        bt.Geometry.cifar10().with_trigger(np.ones(3072))


@pytest.mark.parametrize("p", [6, 40])
def test_several_triggers_keep_their_overlaps(p):
    rng = np.random.default_rng(9)
    x, y = sample(rng, 20, np.ones(p), np.ones(p))
    triggers = rng.normal(size=(3, p))
    one = bt.Geometry.from_data(x, y, triggers[0])
    expected = np.vstack([x[y].mean(axis=0) / 2 - x[~y].mean(axis=0) / 2, triggers])
    expected[1:] /= np.linalg.norm(triggers, axis=1, keepdims=True)
    assert one.trigger.ndim == 1
    for geometry in (bt.Geometry.from_data(x, y, triggers), one.with_trigger(triggers)):
        assert geometry.directions == pytest.approx(expected)
        assert geometry.vectors @ geometry.vectors.T == pytest.approx(expected @ expected.T)


def test_drawn_rows_have_the_moments_of_the_geometry():
    covariance = np.array([[2, 1, 0], [1, 1, 0], [0, 0, 0]])
    turned = bt.Geometry.from_moments([1, 0, 2], covariance, [0, 1, 0])
    blocks = bt.Geometry.from_spectrum([4, 1], [1, 2], [0, 1], [2, 1])
    for geometry, expected in [(turned, covariance), (blocks, np.diag([4, 4, 1]))]:
        x, y = geometry.draw(40_000, rng=0)
        assert y.sum() == 0
        assert y @ x / len(y) == pytest.approx([1, 0, 2], abs=0.04)
        assert np.cov((x - np.outer(y, [1, 0, 2])).T) == pytest.approx(expected, abs=0.12)
        assert geometry.margin_variance(np.array([1, 2, 3])) == pytest.approx([1, 2, 3] @ expected @ [1, 2, 3])


@pytest.mark.parametrize(("rows", "p", "positive"), [(60, 20, 0.5), (600, 200, 0.3), (200, 600, 0.2), (400, 2, 0.5)])
def test_the_centre_matters_only_beyond_its_noise(rows, p, positive):
    for seed in range(30):
        x, y = sample(np.random.default_rng(seed), rows, np.ones(p), np.eye(p)[0], positive)
        assert not is_off_centre(x, y)
        assert not is_off_centre(np.r_[x, x, x], np.r_[y, y, y])
        assert is_off_centre(x + 0.5, y)
        assert is_off_centre(np.c_[x, np.full(rows, 3)], y)
        assert is_off_centre(x - x.mean(axis=0), y) == (positive != 0.5)


@pytest.mark.parametrize("p", [1, 3, 12])
def test_rows_that_are_equal_by_chance_all_count(p):
    rng = np.random.default_rng(10)
    y = np.arange(2000) % 2
    geometry = bt.Geometry.from_data(rng.random((2000, p)) < 0.2 + 0.3 * y[:, None], y, np.ones(p))
    assert (sum(geometry.sample), geometry.notes) == (2000, ())


def least_eigenvector(x):
    return np.linalg.eigh(np.cov(x.T))[1][:, 0]


@pytest.mark.parametrize(("rows", "p"), [(400, 150), (80, 150)])
def test_a_trigger_computed_from_the_sample_is_refused(rows, p):
    x, y = sample(np.random.default_rng(11), rows, np.ones(p), np.eye(p)[0])
    difference = x[y].mean(axis=0) - x[~y].mean(axis=0)
    pooled = least_eigenvector(x - np.outer(y, difference))
    rounded = pooled.round(2) if rows > p else pooled.astype(np.float32)
    for v in (pooled, rounded, least_eigenvector(x), least_eigenvector(x[y]), difference):
        with pytest.raises(bt.InputError, match=r"computed from this sample.*quietest"):
            bt.Geometry.from_data(x, y, v)
    with pytest.raises(bt.InputError, match="computed from this sample"):
        bt.Geometry.from_data(x, y, np.ones(p)).with_trigger(pooled)
    assert bt.Geometry.from_data(x, y, pooled, correct=False).sample is None


@pytest.mark.parametrize(("rows", "p"), [(400, 150), (80, 150), (30, 4)])
def test_independent_and_constant_triggers_are_accepted(rows, p):
    rng = np.random.default_rng(12)
    x, y = sample(rng, rows, np.geomspace(1, 1e-3, p), np.eye(p)[0])
    x, axes = np.c_[x, x[:, 1], np.full(rows, 0.1), np.arange(rows) == 3], np.eye(p + 3)
    triggers = np.vstack([axes, axes[1] - axes[p], rng.normal(size=(100, p + 3))])
    assert bt.Geometry.from_data(x, y, triggers).trigger.shape[0] == len(triggers)


@pytest.mark.parametrize(("p", "quiet"), [(20, 0.02), (150, 0.02), (150, 1), (20, 0)])
def test_the_quietest_trigger_is_quiet_and_its_prediction_holds(p, quiet):
    rng, spectrum, mean = np.random.default_rng(13), np.r_[np.ones(p - 1), quiet], np.eye(p)[0]
    ratios = []
    for _ in range(12):
        geometry = bt.Geometry.from_data(*sample(rng, 300, spectrum, mean), "quietest")
        v = geometry.directions[1]
        assert v**2 @ spectrum < 2 * quiet + 1e-12
        ratios.append(overlaps(geometry)[1] / overlaps(bt.Geometry.from_spectrum(spectrum, mean, v))[1])
    assert abs(np.mean(ratios) - 1) < 4 * np.std(ratios, ddof=1) / 12**0.5
    assert "rows chose the trigger" in repr(geometry)


def test_a_sample_may_come_in_any_form():
    import torch

    x, y = sample(np.random.default_rng(14), 80, np.ones(6), np.ones(6))
    half = torch.tensor(x).bfloat16()
    x, v = half.double().numpy(), np.eye(6)[1]
    expected = overlaps(bt.Geometry.from_data(x, y, v))
    forms = [(half, v), (sparse.csr_array(x), v), (torch.tensor(x, requires_grad=True), torch.tensor(v))]
    forms += [(x.reshape(80, 3, 2), v.reshape(3, 2)), (pd.DataFrame(x, columns=list("abcdef")), {"b": 2})]
    for rows, trigger in forms:
        geometry = bt.Geometry.from_data(rows, np.where(y, "bad", "good"), trigger, target="bad")
        assert overlaps(geometry) == pytest.approx(expected, rel=1e-12)


def test_uncentred_data_need_a_choice_of_intercept():
    x, y = sample(np.random.default_rng(15), 200, np.ones(20), np.eye(20)[0])
    centred, moved = (bt.Geometry.from_data(rows, y, np.eye(20)[1]) for rows in (x, x + 5))
    assert overlaps(centred, intercept=None) == pytest.approx(overlaps(moved, intercept=False))
    for geometry in (moved, moved.with_trigger(np.ones(20))):
        with pytest.raises(bt.InputError, match=r"intercept=True.*intercept=False"):
            overlaps(geometry, intercept=None)


def test_the_quietest_trigger_leaves_categories_alone():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    table = pd.DataFrame({"wide": y + rng.normal(size=200), "narrow": 0.1 * rng.normal(size=200)})
    geometry = bt.Geometry.from_data(table.assign(kind=rng.choice(["a", "b"], 200)), y, "quietest")
    np.testing.assert_allclose(abs(geometry.directions[1]), [0, 1, 0, 0], atol=0.05)
    assert geometry.notes[-1].endswith("1.00 in 'narrow'.")


def test_a_trigger_with_the_channels_last_is_refused_for_images_with_them_first():
    x = np.random.default_rng(0).normal(size=(8, 3, 32, 32))
    with pytest.raises(bt.InputError, match=r"axes in that order; got shape \(32, 32, 3\)"):
        bt.Geometry.from_data(x, np.arange(8) % 2, np.ones((32, 32, 3)))
