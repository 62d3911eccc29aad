"""Derivatives and peaks."""

import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest

import backdoor_theory as bt
from benchmarks.bench_peaks import SCAN, curves, shortfalls

SKEW = bt.Geometry.from_spectrum([3, 0.5, 0.02], [1, 0.6, 0.1], [1, -2, 2], [20, 100, 80])
USUAL = {"n": Fraction(300), "lam": Fraction(1, 20), "phi": Fraction(1, 10), "alpha": Fraction(5, 2)}
T1 = bt.Geometry.isotropic(2), {"n": math.inf, "lam": 1, "phi": "1/4"}
NAMES = ["tau", "gamma", "delta", "eta1", "eta2", "h_mu", "h_v", "sigma2", "intercept", "clean_accuracy"]


def quantities(s):
    return np.array([*(getattr(s, name) for name in NAMES), s.attack_success(2), *s.sigma2_terms])


def derivatives(s, wrt):
    slopes = [s.derivative(name, wrt, alpha_test=2) for name in [*NAMES, "attack_success"]]
    return np.array([*slopes, *s.derivative("sigma2_terms", wrt)])


@pytest.mark.parametrize("wrt", USUAL)
@pytest.mark.parametrize(("loss", "intercept"), [("logistic", True), ("squared", False), ("hinge", False)])
def test_derivatives_equal_differences_at_high_precision(loss, intercept, wrt):
    step, setting = Fraction(1, 10**20), USUAL | {"intercept": intercept}
    sides = bt.solve(SKEW, loss, digits=50, **setting | {wrt: [USUAL[wrt] - step, USUAL[wrt] + step]})
    with mpmath.workdps(60):
        expected = np.diff(quantities(sides))[:, 0] * 10**20 / 2
        assert np.all(abs(derivatives(bt.solve(SKEW, loss, digits=30, **setting), wrt) - expected) < 1e-29)
    assert derivatives(bt.solve(SKEW, loss, **setting), wrt) == pytest.approx(
        expected.astype(float), rel=1e-10, abs=1e-14
    )


@pytest.mark.parametrize(
    ("geometry", "change", "wrt"),
    [
        (SKEW, {"phi": 0}, "phi"),
        (SKEW, {"alpha": 0}, "alpha"),
        (SKEW, {"alpha": math.inf}, "phi"),
        (bt.Geometry.cifar10(), {}, "lam"),
    ],
)
def test_derivatives_at_the_edges(geometry, change, wrt):
    setting = USUAL | change
    sides = bt.solve(geometry, **setting | {wrt: setting[wrt] + np.array([0, 1e-6, 2e-6])})
    expected = sides.h_mu @ [-3, 4, -1] / 2e-6
    assert bt.solve(geometry, **setting).derivative("h_mu", wrt) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("closed_form", [True, False])
@pytest.mark.parametrize(("of", "square"), [("h_v", (96, 11)), ("attack_success", (16, 3))])
def test_known_peaks_of_the_squared_loss(closed_form, of, square):
    setting = T1[1] | {"of": of, "loss": "squared", "closed_form": closed_form}
    assert bt.peak(T1[0], **setting).alpha == pytest.approx(math.sqrt(square[0] / square[1]), rel=1e-13)
    with mpmath.workdps(70):
        assert abs(bt.peak(T1[0], digits=60, **setting).alpha ** 2 * square[1] / square[0] - 1) < 1e-60


@pytest.mark.parametrize("loss", bt.Loss.names)
@pytest.mark.parametrize("intercept", [False, True])
def test_no_strength_beats_the_peak(loss, intercept):
    grid = {"loss": loss, "n": [[100], [2000]], "lam": [0.003, 0.3], "phi": 0.1, "intercept": intercept}
    scan = bt.solve(SKEW, alpha=np.geomspace(0.01, 1000, 60)[:, None, None], **grid)
    by_h_v, by_attack = bt.peak(SKEW, "h_v", **grid), bt.peak(SKEW, "attack_success", alpha_test=1, **grid)
    assert by_h_v.shape == by_h_v.interior.shape == (2, 2)
    assert np.all(by_h_v.interior & by_attack.interior)
    assert np.all(by_h_v.h_v >= scan.h_v)
    assert np.all(by_attack.attack_success(1) >= scan.attack_success(1))
    assert np.all(abs(by_h_v.derivative("h_v", "alpha") * by_h_v.alpha) < 1e-12 * by_h_v.h_v)
    assert np.all(abs(by_attack.alpha / by_h_v.alpha - 1) > 1e-3)


def test_a_peak_has_all_its_digits():
    setting = {"of": "attack_success", "n": 300, "lam": "0.05", "phi": "0.1", "alpha_test": "0.7", "intercept": True}
    low, high = (bt.peak(SKEW, digits=digits, **setting) for digits in (40, 60))
    with mpmath.workdps(70):
        assert abs(low.alpha / high.alpha - 1) < 1e-40
        assert abs(high.derivative("attack_success", "alpha", alpha_test="0.7")) < 1e-60
    assert bt.peak(SKEW, **setting).alpha == pytest.approx(float(high.alpha), rel=1e-13)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("digits", [None, 20])
def test_where_there_is_no_interior_peak(loss, digits):
    setting = {"loss": loss, "n": 100, "lam": 0.1, "digits": digits}
    s = bt.peak(SKEW, phi=[0, 0.1, 0.1], max_alpha=[math.inf, 0.25, 100], **setting)
    assert s.interior.tolist() == [False, False, True]
    assert s.alpha[:2].tolist() == [0, 0.25]
    assert "no interior peak at 2 of 3" in repr(s)
    # With no trigger at test time, the poison does most harm as plain label noise.
    untriggered = bt.peak(bt.Geometry.isotropic(200), "attack_success", alpha_test=0, phi=0.1, **setting)
    assert (untriggered.alpha, untriggered.interior) == (0, False)


def test_a_narrow_summit_before_a_plateau():
    """Near αv = 2μ the poisoned samples look like clean ones of class +1."""
    geometry = bt.Geometry.from_spectrum([1, 1e-3], [0.05, 0.7], [0.1, 1])
    setting = {"loss": "squared-hinge", "n": 1e4, "lam": 5e-4, "phi": 0.07}
    assert (
        bt.peak(geometry, **setting).h_v >= bt.solve(geometry, alpha=np.geomspace(0.1, 100, 300), **setting).h_v.max()
    )


def test_bad_arguments_are_named():
    with pytest.raises(bt.InputError, match="of must be"):
        bt.peak(T1[0], "accuracy", **T1[1])
    with pytest.raises(bt.InputError, match="max_alpha"):
        bt.peak(T1[0], max_alpha=0, **T1[1])
    with pytest.raises(bt.InputError, match="alpha_test"):
        bt.peak(T1[0], "attack_success", alpha_test=math.nan, **T1[1])
    with pytest.raises(bt.InputError, match="wrt must be"):
        bt.solve(SKEW, **USUAL).derivative("h_v", "tau")


def test_a_tiny_derivative_has_all_its_digits():
    low, high = (bt.solve(SKEW, digits=d, **USUAL | {"alpha": "1e30"}).derivative("h_mu", "alpha") for d in (20, 60))
    with mpmath.workdps(60):
        assert abs(low / high - 1) < 1e-20


def test_the_benign_minimiser_moves_with_phi_only_through_its_weight():
    sides = bt.benign(SKEW, n=100, lam=0.1, phi=[0, 1e-6, 2e-6])
    assert sides[0].derivative("h_mu", "phi") == pytest.approx(sides.h_mu @ [-3, 4, -1] / 2e-6, rel=1e-6)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize(
    ("geometry", "phi"), [(bt.Geometry.isotropic(10), 0.5), (bt.Geometry.from_spectrum([0, 0], [1, 0], [0, 1]), 0.05)]
)
def test_the_peak_where_sigma_vanishes(loss, geometry, phi):
    setting = {"loss": loss, "n": math.inf, "lam": 0.01, "phi": phi}
    best = bt.solve(geometry, alpha=np.geomspace(1e-3, 100, 30), **setting).attack_success(5).max()
    assert bt.peak(geometry, "attack_success", alpha_test=5, **setting).attack_success(5) >= best > 0.6


def test_a_far_summit_of_a_trigger_against_the_mean():
    geometry = bt.Geometry.from_spectrum([0.089, 0.16, 0.079], [3.7, -0.35, 0], [-1.1, 0.059, 0], [1, 1, 198])
    setting = {"alpha_test": 0.18, "n": 2700, "lam": 1.9e-4, "phi": 0.0066, "intercept": True}
    near, *far = bt.solve(geometry, alpha=[2.26, 400, 437, 500], **setting).attack_success()
    assert near < 0.01
    assert 0.396 < max(far) < bt.peak(geometry, "attack_success", **setting).attack_success() < 0.397


def test_no_random_curve_rises_above_its_peak():
    rng = np.random.default_rng(10)
    for _ in range(30):
        for of, gap in shortfalls(*curves(rng, settings=4), scan=SCAN[:700:12]):
            assert np.all(gap <= 1e-9), of


def test_a_solution_remembers_its_test_trigger():
    setting = {"n": 300, "lam": 0.05, "phi": 0.1}
    top = bt.peak(SKEW, "attack_success", alpha_test=[4, 1], **setting)
    assert top.attack_success().tolist() == top.attack_success([4, 1]).tolist() != top.attack_success(0.5).tolist()
    assert top.to_frame()[["alpha_test", "attack_success"]].iloc[0].tolist() == [4, top[0].attack_success(4)]
    assert top[0].derivative("attack_success", "alpha") == pytest.approx(0, abs=1e-12)
    assert "alpha_test     4" in repr(top[0])
    assert bt.solve(SKEW, alpha=top.alpha[0], alpha_test=4, **setting).attack_success() == pytest.approx(
        top.attack_success()[0]
    )
    with pytest.raises(bt.InputError, match="alpha_test must be at least 0"):
        top.attack_success(-1)


@pytest.mark.parametrize(("of", "wrt"), [("h_v", "phi"), ("attack_success", "lam"), ("attack_success", "alpha_test")])
def test_a_derivative_on_a_peak_follows_the_peak(of, wrt):
    setting, step = {"n": 300, "lam": Fraction(1, 20), "phi": Fraction(1, 10), "alpha_test": 1}, Fraction(1, 10**12)
    sides = bt.peak(SKEW, of, loss="squared", digits=40, **setting | {wrt: [setting[wrt] - step, setting[wrt] + step]})
    for digits, tolerance in (None, 1e-9), (20, 1e-19):
        top = bt.peak(SKEW, of, loss="squared", digits=digits, **setting)
        with mpmath.workdps(50):
            for name in ("alpha", "h_mu", "clean_accuracy"):
                assert abs(top.derivative(name, wrt) / (np.diff(getattr(sides, name))[0] * 10**12 / 2) - 1) < tolerance


def test_an_end_of_the_range_stays_where_it_is():
    end = bt.peak(SKEW, n=100, lam=0.1, phi=0.1, max_alpha=0.25)
    assert end.derivative("alpha", "phi") == 0
    assert end.derivative("h_v", "phi") == pytest.approx(
        bt.solve(SKEW, n=100, lam=0.1, phi=0.1, alpha=0.25).derivative("h_v", "phi")
    )


def test_repeated_rows_leave_no_slope_in_n():
    x, y = bt.Geometry.isotropic(20, 2).draw(200, 0)
    geometry = bt.Geometry.from_data(np.r_[x, x[:50]], np.r_[y, y[:50]], np.eye(20)[1])
    s = bt.solve(geometry, n=[230, 231], lam=0.1, phi=0.1, alpha=2, intercept=True)
    assert s.h_v[0] == pytest.approx(s.h_v[1], rel=1e-13)
    assert s.derivative("h_v", "n").tolist() == [0, 0]
