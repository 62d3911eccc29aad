"""`solve` in double precision."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import backdoor_theory as bt
from backdoor_theory.solver import runner, starts
from backdoor_theory.solver.graph import graph_of
from backdoor_theory.solver.quadrature import expectations

FIELDS = ["tau", "gamma", "delta", "eta1", "eta2", "h_mu", "h_v", "sigma2", "intercept"]
SMOOTH = ["squared", "logistic", "exponential", "algebraic"]
SPECTRUM, COUNTS = np.array([3, 0.5, 0.02]), np.array([20, 100, 80])
MU, V = np.array([1, 0.6, 0.1]), np.array([0.36, -0.48, 0.8])
SKEW = bt.Geometry.from_spectrum(SPECTRUM, MU, V, COUNTS)
ISOTROPIC = bt.Geometry.isotropic(1000)
USUAL = {"n": 2000, "lam": 0.01, "phi": 0.05, "alpha": 3}
PULLS = {
    "squared": lambda u: 1 - u,
    "logistic": lambda u: expit(-u),
    "exponential": lambda u: math.exp(min(-u, 700)),
    "algebraic": lambda u: 1 - u / math.hypot(1, u),
}


def assert_same(a, b, rel):
    for name in FIELDS:
        np.testing.assert_allclose(getattr(a, name), np.array(getattr(b, name), float), rel, 1e-290, err_msg=name)


def moments_by_quad(loss, margin, sigma, delta):
    """E f, E[−f′] and E f², with the prox from a root finder and f′ from Stein's lemma."""

    def f(z):
        x = margin + sigma * z
        return PULLS[loss](optimize.brentq(lambda u: u - delta * PULLS[loss](u) - x, -1e3, 1e3, xtol=1e-14))

    def integrand(z):
        return np.array([1, -z / sigma, pull := f(z)]) * pull * math.exp(-z * z / 2) / math.sqrt(2 * math.pi)

    return integrate.quad_vec(integrand, -14, 10, epsrel=1e-11)[0]


@pytest.mark.parametrize("loss", SMOOTH)
@pytest.mark.parametrize(("n", "intercept"), [(150, True), (900, False), (math.inf, True)])
def test_the_answer_satisfies_theorem_1(loss, n, intercept):
    lam, phi, alpha, positive = 0.02, 0.15, 2.5, 0.3
    s = bt.solve(SKEW, loss, n=n, lam=lam, phi=phi, alpha=alpha, intercept=intercept, positive=positive)
    resolvent = 1 / (lam + s.tau * SPECTRUM)
    theta = resolvent * (s.eta1 * MU + s.eta2 * (alpha * V - MU))
    shares, labels = np.array([positive, 1 - positive - phi, phi]), np.array([1, -1, 1])
    margins = np.array([MU, MU, alpha * V - MU]) @ theta + labels * s.intercept
    f, bend, f2 = shares * np.array([moments_by_quad(loss, m, s.sigma2**0.5, s.delta) for m in margins]).T
    noise = s.gamma * COUNTS @ (SPECTRUM * resolvent) ** 2 / n
    expected = [bend.sum(), f2.sum(), COUNTS @ (SPECTRUM * resolvent) / n, f[:2].sum(), f[2], MU @ theta, V @ theta]
    assert [getattr(s, name) for name in FIELDS[:7]] == pytest.approx(expected, rel=1e-9)
    assert s.sigma2 == pytest.approx(SPECTRUM @ theta**2 + noise, rel=1e-12)
    assert labels @ f == pytest.approx(0, abs=1e-10) if intercept else s.intercept == 0
    assert s.theta_mean() == pytest.approx(theta, rel=1e-11)
    assert s.sigma2_terms.noise == pytest.approx(noise, rel=1e-12)
    assert s.sigma2_terms.trigger == pytest.approx(SPECTRUM @ (resolvent * s.eta2 * alpha * V) ** 2, rel=1e-12)
    assert sum(s.sigma2_terms) == pytest.approx(s.sigma2, rel=1e-12)
    assert s.residual < 1e-12


def test_an_intercept_and_unequal_classes_predict_scikit_learn():
    rng, n, p, lam, alpha = np.random.default_rng(0), 2000, 200, 0.02, 3
    mu, v = 1.2 * np.eye(p)[0], np.eye(p)[1]
    runs = []
    for _ in range(12):
        y = np.where(np.arange(n) < 0.3 * n, 1, -1)
        x = y[:, None] * mu + rng.normal(size=(n, p))
        x[-200:] += alpha * v
        y[-200:] = 1
        model = LogisticRegression(C=1 / (n * lam), tol=1e-8).fit(x, y)
        (theta,), (b,) = model.coef_, model.intercept_
        runs.append([mu @ theta, v @ theta, theta @ theta, b])
    s = bt.solve(bt.Geometry.isotropic(p, 1.2), n=n, lam=lam, phi=0.1, alpha=alpha, intercept=True, positive=0.3)
    gap = np.mean(runs, axis=0) - [s.h_mu, s.h_v, s.sigma2, s.intercept]
    assert np.all(abs(gap) < 4 * np.std(runs, axis=0, ddof=1) / len(runs) ** 0.5)


def decades(low, high):
    return st.floats(low, high).map(lambda exponent: 10.0**exponent)


@st.composite
def whole_range(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    eigenvalues = draw(decades(-1, 2)) * draw(decades(0, 8)) ** -np.r_[0, rng.random(2), 1]
    mean, trigger = rng.normal(size=(2, 4))
    if draw(st.booleans()):
        mean[-1], trigger[:-1] = 0, 0
    mean *= draw(st.floats(0.1, 5)) / np.linalg.norm(mean)
    geometry = bt.Geometry.from_spectrum(eigenvalues, mean, trigger, rng.integers(1, 300, 4))
    phi = draw(st.sampled_from([0, 0.5]) | st.floats(1e-6, 0.5))
    return geometry, {
        "n": draw(st.just(math.inf) | decades(-3, math.log10(50)).map(lambda kappa: geometry.p / kappa)),
        "lam": draw(decades(-7, 2)),
        "phi": phi,
        "alpha": draw(st.just(0) | decades(-3, 6)),
        "intercept": phi < 0.49 and draw(st.booleans()),
    }


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(whole_range(), st.sampled_from(SMOOTH))
def test_the_whole_range_converges_to_the_precise_answer(case, loss):
    geometry, setting = case
    assert_same(bt.solve(geometry, loss, **setting), bt.solve(geometry, loss, digits=15, **setting), 1e-10)


@pytest.mark.parametrize("overlap", [0, 0.6, -0.6, 1, -1])
def test_closed_forms_equal_the_general_solver(overlap):
    geometry = bt.Geometry.from_spectrum([2, 0.5], [1.5, 0], [overlap, (1 - overlap**2) ** 0.5], [40, 60])
    grid = {"n": np.c_[[50, 100, 1e3]], "lam": 0.01, "phi": 0.2, "alpha": [0, 1, 30, 1e6]}
    closed = bt.solve(geometry, "squared", **grid)
    assert np.all(closed.iterations == 0)
    assert_same(closed, bt.solve(geometry, "squared", closed_form=False, **grid), 1e-10)


@pytest.mark.parametrize("loss", SMOOTH)
def test_the_interpolation_threshold_with_an_intercept(loss):
    geometry = bt.Geometry.from_spectrum([78, 14, 0.25], [0.5, 0.7, 0.3], [1, 1, -1], [90, 334, 216])
    for n in (639.6, 640, 640.4):
        setting = {"n": n, "lam": 1e-7, "phi": 0.05, "alpha": 1, "intercept": True, "positive": 0.6}
        assert_same(bt.solve(geometry, loss, **setting), bt.solve(geometry, loss, digits=15, **setting), 1e-10)


def test_a_grid_equals_its_points_in_any_order():
    lam, alpha = np.geomspace(1e-3, 0.5, 30)[:, None], np.linspace(0, 30, 41)
    grid = bt.solve(SKEW, n=300, lam=lam, phi=0.05, alpha=alpha)
    assert grid.h_v.shape == grid.alpha.shape == grid.error.shape == (30, 41)
    order = np.random.default_rng(0).permutation(grid.h_v.size)
    shuffled = bt.solve(SKEW, n=300, lam=grid.lam.ravel()[order], phi=0.05, alpha=grid.alpha.ravel()[order])
    assert_same(shuffled, grid[np.unravel_index(order, grid.shape)], 1e-10)
    assert_same(grid[7, 13], bt.solve(SKEW, n=300, lam=lam[7, 0], phi=0.05, alpha=alpha[13]), 1e-11)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_shapes(loss):
    one = bt.solve(ISOTROPIC, loss, **USUAL)
    assert {type(x) for x in (one.h_v, one.alpha, one.clean_accuracy, one.attack_success(), one.error)} == {float}
    assert one.theta_mean().shape == (1000,)
    alpha = np.linspace(0, 5, 20_000 if loss == "squared" else 5)
    many = bt.solve(ISOTROPIC, loss, n=[[[500]], [[math.inf]]], lam=0.1, phi=[[0], [0.1], [0.5]], alpha=alpha)
    alpha[:] = -1
    assert many.tau.shape == many.sigma2_terms.cross.shape == (2, 3, len(alpha))
    assert many.attack_success(np.ones((4, 1, 1, 1))).shape == (4, 2, 3, len(alpha))
    assert_same(many[0, 1, -1], bt.solve(ISOTROPIC, loss, n=500, lam=0.1, phi=0.1, alpha=5), 1e-12)
    frame = many.to_frame(alpha_test=2)
    assert frame.attack_success.iloc[-1] == many[1, 2, -1].attack_success(2)
    assert frame.alpha.min() == 0
    assert "<table" in many._repr_html_()


@pytest.mark.parametrize("loss", bt.Loss.names)
@pytest.mark.parametrize("digits", [None, 20])
def test_both_rates_are_one_half_where_theta_is_zero(loss, digits):
    s = bt.solve(SKEW, loss, n=math.inf, lam=0.1, phi=0.5, alpha=0, digits=digits)
    assert (s.h_mu, s.h_v, s.sigma2, s.clean_accuracy, s.attack_success(3)) == (0, 0, 0, 0.5, 0.5)


@pytest.mark.parametrize("digits", [None, 20])
def test_a_solution_can_be_pickled(digits):
    s = bt.solve(SKEW, digits=digits, **USUAL)
    assert pickle.loads(pickle.dumps(s)).derivative("h_v", "alpha") == s.derivative("h_v", "alpha")


def test_poison_that_leaves_almost_none_of_its_class():
    setting = USUAL | {"phi": 0.7 - 1e-7, "positive": 0.3, "intercept": True}
    assert_same(bt.solve(SKEW, **setting), bt.solve(SKEW, digits=20, **setting), 1e-10)


def test_without_poison_the_trigger_does_not_matter():
    s = bt.solve(SKEW, "exponential", n=math.inf, lam=0.1, phi=0, alpha=[0, 1e6, math.inf])
    assert np.all(s.eta2 == 0)
    assert np.ptp(s.h_v) == 0


@pytest.mark.parametrize("sigma", [2, 5, 10, 40])
def test_the_default_rule_resolves_a_narrow_feature(sigma):
    def moments(loss, hermite=None):
        table, (margin, variance, delta) = np.empty((3, 5)), np.array([0.0, sigma**2, 0])
        with np.errstate(all="ignore"):
            expectations(
                graph_of(bt.Loss.of(loss), table, hermite),
                margin,
                variance,
                delta,
                1e-16,
                14,
                1,
                table,
                np.empty((4, 50)),
            )
        return table[:, 0]

    def weighted(t):
        return expit(t) * expit(-t) * math.exp(-((t / sigma) ** 2) / 2) / (sigma * math.sqrt(2 * math.pi))

    curvature = integrate.quad(weighted, -50, 50, points=[0], epsabs=0, epsrel=1e-13)[0]
    assert moments("logistic")[1] == pytest.approx(curvature, rel=1e-12)
    for rule in (None, 400):  # σ is no variance, and 400 nodes keep their weights
        assert moments("squared", rule) == pytest.approx([1, 1, 1 + sigma**2], rel=1e-13)


def test_gauss_hermite_reports_how_far_off_it_is():
    setting = {"n": 2000, "lam": 1e-4, "phi": 0.05, "alpha": 1}
    right, paper = bt.solve(ISOTROPIC, **setting), bt.solve(ISOTROPIC, quadrature="gauss-hermite", **setting)
    assert paper.residual < 1e-12
    assert abs(paper.h_v / right.h_v - 1) == pytest.approx(0.005, abs=0.001)
    assert paper.error == pytest.approx(max(abs(getattr(paper, f) / getattr(right, f) - 1) for f in FIELDS[:8]))
    assert bt.solve(ISOTROPIC, quadrature="gauss-hermite", nodes=1000, **setting).error < paper.error / 100


def test_tau_where_damping_would_stop_early():
    tau = bt.solve(bt.Geometry.isotropic(500), "squared", n=1000, lam=0.1, phi=0, alpha=0, closed_form=False).tau
    assert tau == pytest.approx(0.2 + 0.14**0.5, rel=1e-14)


def test_an_unfinished_iteration_raises_and_names_the_point(monkeypatch):
    monkeypatch.setattr(runner, "pace", runner.Pace(spent=-math.inf))
    monkeypatch.setattr(starts, "COLD_STEPS", 2)
    monkeypatch.setattr(starts, "MAX_LOG_FACTOR", 1)
    message = r"n=2000, lam=1e-05, phi=0.05, alpha=3 \(index 0\) and 1 more; the residual reached is \d\.\de[-+]0\d"
    with pytest.raises(bt.ConvergenceError, match=message):
        bt.solve(ISOTROPIC, **USUAL | {"lam": [1e-5, 1e-6]})


def test_an_svm_that_is_constant_raises():
    with pytest.raises(bt.ConvergenceError, match="constant"):
        bt.solve(
            bt.Geometry.isotropic(2, 0.1), "hinge", n=math.inf, lam=1, phi=0, alpha=0, intercept=True, positive=0.1
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lam": [1, -1]}, "lam must be positive, or 0 for the ridgeless limit; got -1 at index 1"),
        ({"lam": math.inf}, "lam must be finite"),
        ({"n": 0}, "n must be positive"),
        ({"alpha": math.nan}, "alpha must be a number"),
        ({"alpha": -1}, "alpha must be at least 0"),
        ({"alpha": "print('ran')"}, "alpha must be made of real numbers"),
        ({"phi": ""}, "phi must be made of real numbers"),
        ({"phi": "0x0"}, "phi must be made of real numbers"),
        ({"phi": "0.50000000000000000001", "digits": 30}, "phi must be at most"),
        ({"alpha": 1j}, "alpha must be made of real numbers"),
        ({"alpha": None}, "alpha is missing"),
        ({"alpha": []}, "points"),
        ({"alpha": [1, 2], "n": [1, 2, 3]}, r"n \(3,\), alpha \(2,\)"),
        ({"alpha": np.ones(10**5), "n": np.ones((10**5, 1))}, "points"),
        ({"phi": -0.1}, "phi must be at least 0"),
        ({"phi": 0.6}, "phi must be at most the share of class −1, 0.5"),
        ({"phi": 0.3, "positive": 0.8}, "phi must be at most"),
        ({"phi": 0.5, "intercept": True}, "phi must be below"),
        ({"positive": 1}, "positive must be between"),
        ({"loss": "logistc"}, "loss must be one of"),
        ({"intercept": 0.3}, "intercept"),
        ({"quadrature": "simpson"}, "quadrature"),
        ({"nodes": 50}, "nodes needs"),
        ({"nodes": 0, "quadrature": "gauss-hermite"}, "nodes must be"),
        ({"digits": 0}, "digits must be a whole number from 1 to 1000"),
        ({"digits": 10**6}, "digits"),
        ({"digits": 2.5}, "digits"),
        ({"geometry": np.eye(2)}, "geometry must be"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(bt.InputError, match=message):
        bt.solve(**{"geometry": ISOTROPIC} | USUAL | change)


def test_the_root_for_one_eigenvalue_agrees_with_the_general_solver():
    g = bt.Geometry.from_spectrum([3, 3], [1, 0.5], [0.6, 0.8], [1, 99])
    setting = {"n": [30, 100, 1e3, math.inf], "lam": [[1e-6], [1], [1e9]], "phi": 0.1, "alpha": [[[2]], [[math.inf]]]}
    ours, general = (bt.solve(g, "squared", closed_form=choice, **setting) for choice in (True, False))
    for name in ("tau", "gamma", "delta", "eta", "h", "sigma2"):
        np.testing.assert_allclose(getattr(ours, name), getattr(general, name), rtol=1e-11)
    huge_lam = bt.solve(g, "squared", n=30, lam=1e200, phi=0.1, alpha=2)  # θ is about 0, so f = 1
    assert (huge_lam.tau, huge_lam.gamma, huge_lam.eta2) == pytest.approx((1, 1, 0.1))
    wide = bt.Geometry.from_spectrum([1e30, 1e30], [1, 0.5], [0.6, 0.8], [1, 99])  # at p = n, 1 − ρ is all rounding
    at_threshold = {"n": 100, "lam": [1e-20, 1], "phi": 0.1, "alpha": 2}
    rough, exact = (bt.solve(wide, "squared", digits=digits, **at_threshold).sigma2 for digits in (None, 15))
    np.testing.assert_allclose(rough, exact.astype(float), rtol=1e-10)
    many = bt.solve(g, "squared", n=30, lam=np.r_[np.full(20_000, 1e-6), 1], phi=0.1, alpha=2)  # more than one block
    np.testing.assert_allclose(many.eta[-2:], ours.eta[0, :2, 0], rtol=1e-14)
