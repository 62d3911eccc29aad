"""The standard errors of predictions from a sample, against the scatter between Gaussian samples."""

import contextlib
from statistics import NormalDist

import numpy as np
import pytest

import backdoor_theory as bt

USUAL = {"n": 200, "lam": 0.1, "phi": 0.1, "alpha": 2, "alpha_test": 2, "intercept": True}
TWO_TRIGGERS = [
    bt.Component(0.4, 1, (1, 0, 0), scale=0.5),
    bt.Component(0.5, -1, (-1, 0, 0), scale=2),
    bt.Component(0.05, 1, (-1, 3, 0)),
    bt.Component(0.05, 1, (0, 1, 2), scale=0),
]


def truth(p, norm=2):
    return bt.Geometry.from_spectrum(np.geomspace(0.1, 3, p), np.full(p, norm / p**0.5), np.eye(p)[[p // 3, 0]])


def sampled(geometry, rows, seed):
    return bt.Geometry.from_data(*geometry.draw(rows, seed), geometry.directions[1:])


@pytest.mark.parametrize(
    ("rows", "p", "setting"),
    [
        (200, 60, USUAL),
        (80, 160, USUAL | {"n": 80, "loss": "squared", "lam": 1e-3}),
        (200, 20, {"n": 500, "lam": 0.05, "mixture": TWO_TRIGGERS, "intercept": False}),
    ],
)
def test_the_standard_error_is_the_scatter_between_samples(rows, p, setting):
    geometry, trials, names = truth(p, 3), 200, ("clean_accuracy", "attack_success", "h_mu", "h_v", "sigma2")
    solutions = [bt.solve(sampled(geometry, rows, seed), **setting) for seed in range(trials)]
    expected = bt.solve(geometry, **setting).columns()
    for name in names:
        values, errors = np.array([(s.columns()[name][0], s.uncertainty(name)) for s in solutions]).T
        assert np.mean(abs(values - expected[name]) <= 2 * errors) >= 0.9, name
        if name not in names[:2]:  # the error of a rate is widened, and any other errs upwards by at most √2
            assert 0.8 < np.median(errors) / values.std() < 2**0.5, name


def test_a_weak_signal_is_refused_or_its_uncertainty_covers_the_truth():
    setting, covered = {"loss": "squared", "n": 1e4, "lam": 1, "phi": 0.05, "alpha": 0, "intercept": False}, []
    for seed in range(200):
        units = np.exp(np.random.default_rng([1, seed]).normal(size=20))
        geometry = bt.Geometry.from_spectrum(units**2, 0.3 * units * np.eye(20)[0], np.eye(20)[1])
        with contextlib.suppress(bt.InputError):
            s = bt.solve(sampled(geometry, 60, seed), **setting)
            gap = s.clean_accuracy - bt.solve(geometry, **setting).clean_accuracy
            covered.append(abs(gap) <= 2 * s.uncertainty("clean_accuracy"))
    assert len(covered) > 40
    assert np.mean(covered) >= 0.9


def test_true_moments_have_no_uncertainty():
    s = bt.solve(truth(10), **USUAL | {"alpha": [1, 2]})
    assert s.uncertainty("attack_success", alpha_test=[[1], [2], [3]]).tolist() == [[0, 0]] * 3
    assert s[0].uncertainty("h_v") == 0
    with pytest.raises(bt.InputError, match="of must be one of"):
        s.uncertainty("accuracy")


def test_each_point_has_its_own_uncertainty():
    geometry, alpha = sampled(truth(30), 100, 0), [0, 2, np.inf]
    grid = bt.solve(geometry, **USUAL | {"alpha": alpha, "lam": [[0.1], [1]]})
    one = bt.solve(geometry, **USUAL)
    assert grid.uncertainty("attack_success", alpha_test=[[[2]], [[5]]])[:, 0, 1] == pytest.approx(
        one.uncertainty("attack_success", alpha_test=[2, 5])
    )
    assert grid.uncertainty("h")[0, 1, :2] == pytest.approx([one.uncertainty("h_mu"), one.uncertainty("h_v")])
    assert bt.solve(geometry, digits=20, **USUAL).uncertainty("sigma2") == pytest.approx(one.uncertainty("sigma2"))


def test_a_point_without_an_answer_has_no_uncertainty():
    s = bt.solve(sampled(truth(150, 4), 60, 0), errors="nan", **USUAL | {"n": [50, np.inf], "lam": 1e-3})
    assert np.isnan(s.uncertainty("clean_accuracy")).tolist() == [False, True]


def test_a_bootstrap_resample_predicts_the_model_trained_on_it():
    import empirics

    geometry, gaps = bt.Geometry.isotropic(95), []
    for seed in range(20):
        x, y = (a[np.random.default_rng(seed).integers(200, size=200)] for a in geometry.draw(200, seed))
        s = bt.solve(bt.Geometry.from_data(x, y, np.eye(95)[1]), **USUAL | {"phi": 0, "intercept": False})
        theta = empirics.fit_path(x, y, lam=0.1, intercept=False).coef
        gaps.append(s.clean_accuracy - NormalDist().cdf(theta[0] / np.linalg.norm(theta)))
        assert s.effective_n == len(np.unique(x, axis=0))
    assert abs(np.mean(gaps)) < 4 * np.std(gaps) / 20**0.5
    assert "effective_n" in s.columns()
    assert "of the 200 rows repeat other rows" in repr(s)
