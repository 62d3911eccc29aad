"""fit_path against scikit-learn, and against Newton's method in 120 digits where float64 is no judge."""

import os
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import mpmath
import numpy as np
import pytest
import sympy
from sklearn.linear_model import LogisticRegression, Ridge
from threadpoolctl import threadpool_info, threadpool_limits

import backdoor_theory as bt
from empirics import Trainer, fit_path
from empirics.linear.knots import PLACES, interpolate
from empirics.linear.lbfgs import PATIENCE, History

ALPHAS = np.array([0, 0.5, 3, 20])


def mixture(n, p, mean_norm=1.0, seed=0):
    """A Gaussian mixture, and the arguments of an attack on a tenth of it."""
    rng = np.random.default_rng(seed)
    y = np.resize([-1, 1], n)
    x = rng.standard_normal((n, p)) + mean_norm * y[:, None] / np.sqrt(p)
    rows = rng.choice(np.flatnonzero(y < 0), n // 10, replace=False)
    return x, y, {"trigger": rng.standard_normal(p), "poisoned": rows}


def poison(x, y, alpha, trigger, poisoned):
    x, y = x.astype(float), y.copy()
    x[poisoned] += alpha * trigger / np.linalg.norm(trigger)
    y[poisoned] = 1
    return x, y


def scikit(x, y, loss, lam, intercept):
    if loss == "squared":
        model = Ridge(alpha=len(x) * lam, fit_intercept=intercept, solver="svd")
    else:
        model = LogisticRegression(C=1 / (len(x) * lam), fit_intercept=intercept, solver="newton-cholesky", tol=1e-13)
    model.fit(x, y)
    return np.append(model.coef_, model.intercept_)


def assert_close(fit, expected, rtol=2e-7):
    assert np.linalg.norm(expected[:-1]) > 0
    assert np.linalg.norm(fit.coef - expected[:-1]) <= rtol * np.linalg.norm(expected[:-1])
    assert fit.intercept == pytest.approx(expected[-1], rel=10 * rtol, abs=10 * rtol)


DERIVATIVES = {
    "squared": lambda t: (t - 1, 1),
    "logistic": lambda t: (-1 / (1 + mpmath.exp(t)), 1 / (2 + 2 * mpmath.cosh(t))),
    "exponential": lambda t: (-mpmath.exp(-t), mpmath.exp(-t)),
    "algebraic": lambda t: (t / mpmath.hypot(t, 1) - 1, mpmath.hypot(t, 1) ** -3),
}


def polished(fit, x, y, loss, lam, intercept, alpha, trigger, poisoned):
    """The minimiser, by Newton's method from the fit until the steps vanish."""
    with mpmath.workdps(120):
        exact = np.vectorize(mpmath.mpf, otypes=[object])
        z, y = exact(np.column_stack([x, np.full(len(x), float(intercept))])), y.copy()
        z[poisoned, :-1] += exact(trigger) * (alpha / mpmath.norm(exact(trigger)))
        y[poisoned] = 1
        z, w = z * y[:, None], exact(np.append(fit.coef, fit.intercept))
        ridge = exact([lam] * x.shape[1] + [float(not intercept)])
        for _ in range(6):
            slope, curvature = np.array([DERIVATIVES[loss](t) for t in z @ w]).T / len(z)
            hessian = mpmath.matrix(((z.T * curvature) @ z + np.diag(ridge)).tolist())
            step = mpmath.lu_solve(hessian, list(slope @ z + ridge * w))
            w -= list(step)
            if mpmath.norm(step) < 1e-16 * mpmath.norm(w):
                return w.astype(float)
    pytest.fail("the fit is too far from the minimiser for Newton's method")


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("loss", ["logistic", "squared"])
@pytest.mark.parametrize(
    ("n", "p", "lam"), [(200, 50, 1e-2), (50, 60, 1e-3), (40, 150, 1e-4), (6000, 8, 1e-6), (500, 300, 10), (30, 1, 1)]
)
def test_coefficients_are_scikit_learns(n, p, lam, loss, intercept):
    x, y, attack = mixture(n, p)
    x += 0.5
    fits = fit_path(x, y, **attack, alpha=ALPHAS, loss=loss, lam=lam, intercept=intercept)
    assert fits.coef.shape == (4, p)
    assert fits.intercept.shape == (4,)
    for i, alpha in enumerate(ALPHAS):
        assert_close(fits[i], scikit(*poison(x, y, alpha, **attack), loss, lam, intercept))


PATHS = {
    "even": np.linspace(0, 5, 20),
    "shuffled, with repeats and signs": np.random.default_rng(0).integers(-15, 15, 40),
    "six decades": np.geomspace(1e-3, 1e3, 16),
}


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(("n", "p"), [(4000, 5), (60, 60), (30, 90)])
def test_every_fit_of_long_paths_is_scikit_learns(n, p, path):
    x, y, attack = mixture(n, p)
    alphas, lams = PATHS[path], [1e-3, 2e-3]
    fits = fit_path(x, y, **attack, alpha=alphas[:, None], lam=lams, intercept=True)
    for i, j in np.ndindex(fits.intercept.shape):
        assert_close(fits[i, j], scikit(*poison(x, y, alphas[i], **attack), "logistic", lams[j], True))


def test_a_long_path_may_stand_still():
    x, y, attack = mixture(60, 5)
    attack |= {"poisoned": [], "alpha": PATHS["even"]}
    fits = fit_path(x, y, **attack)
    for i in range(20):
        assert_close(fits[i], scikit(x, y, "logistic", 1e-4, False))
    assert not fit_path(0 * x, y, **attack).coef.any()


def test_interpolation_finds_a_rational_path():
    def path(alpha):
        return np.column_stack([np.ones_like(alpha), alpha, alpha**2]) / (1 + alpha**2)[:, None]

    knots, alpha = 10 * PLACES, np.linspace(0.1, 9.9, 12)
    assert interpolate(knots, path(knots), alpha) == pytest.approx(path(alpha), abs=1e-6)


def test_a_warm_start_stops_where_float32_does(monkeypatch):
    x, y, attack = mixture(4000, 20)
    trainer, steps, add = Trainer(x, y), [], History.add
    start = trainer.fit(**attack, alpha=ALPHAS, rtol=1e-2)
    monkeypatch.setattr(History, "add", lambda *pair: steps.append(add(*pair)))
    trainer.fit(**attack, alpha=ALPHAS, start=start)
    assert 0 < len(steps) < PATIENCE


def test_the_penalty_is_on_the_mean_loss():
    x, y, _ = mixture(200, 50)
    fit = fit_path(x, y, lam=0.01)
    assert_close(fit, scikit(x, y, "logistic", 0.01, False))
    off_by_n = LogisticRegression(C=1 / 0.01, fit_intercept=False).fit(x, y)
    assert np.linalg.norm(off_by_n.coef_) > 1.5 * np.linalg.norm(fit.coef)


@pytest.mark.parametrize("loss", ["logistic", "squared"])
@pytest.mark.parametrize(("n", "p"), [(200, 50), (50, 200), (5000, 10)])
@pytest.mark.parametrize("tol", [1e-3, 1e-6, 1e-12])
def test_no_fit_stops_early(n, p, loss, tol):
    x, y, attack = mixture(n, p)
    x += 2
    fits = fit_path(x, y, **attack, alpha=ALPHAS, loss=loss, lam=0.01, intercept=True, tol=tol)
    for i, alpha in enumerate(ALPHAS):
        z, labels = poison(x, y, alpha, **attack)
        t = labels * (z @ fits.coef[i] + fits.intercept[i])
        pull = labels * (t - 1 if loss == "squared" else -1 / (1 + np.exp(t))) / n
        norm = np.linalg.norm(np.append(pull @ z + 0.01 * fits.coef[i], pull.sum()))
        assert norm <= tol
        assert fits.gradient_norm[i] == pytest.approx(norm, rel=1e-3, abs=2e-13)


HARD = {
    "separable": (lambda x, y: x + 5 * y[:, None], 1e-8, 1),
    "tiny lam": (lambda x, y: x, 1e-13, 1),
    "huge lam": (lambda x, y: x, 1e8, 1),
    "scaled columns": (lambda x, y: x * np.logspace(-6, 6, x.shape[1]), 1e-4, 1),
    "all large": (lambda x, y: x * 1e7, 1e-4, 1e7),
    "all small": (lambda x, y: x * 1e-9, 1e-4, 1e-9),
    "as large as is allowed": (lambda x, y: x * 1e14, 1e26, 1e14),
    "uncentred": (lambda x, y: x + 1e5, 1e-4, 1),
    "constant columns": (lambda x, y: np.c_[x[:, 2:], 0 * y, 0 * y + 7], 1e-6, 1),
    "duplicated columns": (lambda x, y: np.c_[x[:, 2:], x[:, 2:4]], 1e-8, 0),
    "duplicated rows": (lambda x, y: np.r_[x[3:], x[3:6]], 1e-7, 1),
    "large, with a row in both classes": (lambda x, y: 1e5 * np.r_[x[:-1], x[:1]], 1e-4, 1e5),
    "rare feature": (lambda x, y: np.c_[x[:, 1:], np.arange(len(x)) == 1], 1e-10, 1),
    "outlier": (lambda x, y: x * np.where(np.arange(len(x)) == 3, 1e5, 1)[:, None], 1e-3, 1),
    "wild outlier": (lambda x, y: x * np.where(np.arange(len(x)) == 3, 1e11, 1)[:, None], 1e-3, 1),
    "huge alpha": (lambda x, y: x, 1e-3, 1e7),
}


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("loss", ["logistic", "squared", "exponential"])
@pytest.mark.parametrize(("n", "p"), [(40, 5), (10, 18)])
@pytest.mark.parametrize("case", HARD)
def test_hard_data(case, n, p, loss, intercept):
    change, lam, alpha = HARD[case]
    x, y, attack = mixture(n, p)
    x = change(x, y)
    fit = fit_path(x, y, **attack, alpha=[0, alpha], loss=loss, lam=lam, intercept=intercept)[1]
    assert_close(fit, polished(fit, x, y, loss, lam, intercept, alpha, **attack))


@pytest.mark.parametrize("loss", ["logistic", "exponential", "algebraic"])
def test_a_sampled_line_search_may_miss_the_poisoned_rows(loss):
    x, y, attack = mixture(3200, 2, mean_norm=3)
    attack["poisoned"] = attack["poisoned"][:2]
    fit = fit_path(x, y, **attack, alpha=[1, 1e4], loss=loss, lam=1e-6)[1]
    assert_close(fit, polished(fit, x, y, loss, 1e-6, False, 1e4, **attack))


def test_a_loss_of_ones_own():
    t = sympy.Symbol("t")
    x, y, attack = mixture(60, 6)
    loss = bt.Loss.from_expression(sympy.sqrt(1 + t**2) - t)
    fit = fit_path(x, y, **attack, alpha=2, loss=loss, lam=1e-3, intercept=True)
    assert_close(fit, polished(fit, x, y, "algebraic", 1e-3, True, 2, **attack))


def test_the_squared_loss_is_known_by_its_slope():
    t = sympy.Symbol("t")
    x, y, attack = mixture(60, 6)
    own = fit_path(x, y, **attack, alpha=2, loss=bt.Loss.from_expression((1 - t) ** 2 / 2))
    assert np.array_equal(own.coef, fit_path(x, y, **attack, alpha=2, loss="squared").coef)
    misnamed = fit_path(x, y, **attack, alpha=2, loss=replace(bt.Loss.of("logistic"), name="squared"))
    assert np.array_equal(misnamed.coef, fit_path(x, y, **attack, alpha=2).coef)


@pytest.mark.parametrize(("loss", "scale", "cap"), [("squared-hinge", 2, np.inf), ("huber-hinge", 1, 1)])
@pytest.mark.parametrize("lam", [1e-7, 1e-2, 100])
@pytest.mark.parametrize(("n", "p"), [(200, 20), (30, 80)])
def test_smoothed_hinges_are_stationary(n, p, lam, loss, scale, cap):
    x, y, attack = mixture(n, p)
    fit = fit_path(x, y, **attack, alpha=2, loss=loss, lam=lam, intercept=True)
    z, labels = poison(x, y, 2, **attack)
    pull = scale * labels * np.clip(1 - labels * (z @ fit.coef + fit.intercept), 0, cap) / n
    assert_close(fit, np.append(pull @ z / lam, fit.intercept + pull.sum()))


@pytest.mark.parametrize("loss", ["logistic", "squared"])
@pytest.mark.parametrize(("n", "p"), [(120, 10), (30, 70)])
def test_triggers_rows_strengths_and_penalties_broadcast(n, p, loss):
    x, y, _ = mixture(n, p)
    rng = np.random.default_rng(1)
    triggers, lams = rng.standard_normal((2, p)), np.array([1e-3, 2e-3, 1])
    masks = (rng.random((3, n)) < [[0], [0.3], [0.8]]) & (y < 0)
    attacks = {"trigger": triggers[:, None, None, None], "poisoned": masks[:, None, None], "alpha": ALPHAS[:, None]}
    fits = fit_path(x, y, **attacks, lam=lams, loss=loss, intercept=True)
    assert fits.coef.shape == (2, 3, 4, 3, p)
    for i, j, k, m in np.ndindex(fits.intercept.shape):
        assert_close(fits[i, j, k, m], scikit(*poison(x, y, ALPHAS[k], triggers[i], masks[j]), loss, lams[m], True))


def test_shapes_of_no_fit_and_of_one():
    x, y, attack = mixture(40, 3)
    assert fit_path(x, y, **attack, alpha=[]).coef.shape == (0, 3)
    fit = fit_path(x, y, **attack, alpha=1)
    assert fit.coef.shape == (3,)
    assert isinstance(fit.intercept, float)
    assert fit.intercept == 0


@pytest.mark.parametrize("loss", ["logistic", "squared"])
@pytest.mark.parametrize("p", [3, 40])
def test_without_signal_only_the_intercept_is_fitted(p, loss):
    fit = fit_path(np.full((8, p), 0.1), [0, 0, 1, 1, 1, 1, 1, 1], loss=loss, intercept=True)
    assert fit.coef == pytest.approx(np.zeros(p), abs=1e-12)
    assert fit.intercept == pytest.approx(np.log(3) if loss == "logistic" else 0.5)
    assert not fit_path(np.zeros((4, p)), [0, 1, 1, 1], loss=loss).coef.any()


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("loss", ["logistic", "squared"])
@pytest.mark.parametrize(("n", "p"), [(100, 6), (20, 50)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float16, np.float32, bool])
def test_any_type_and_layout_of_x(dtype, n, p, loss, intercept):
    x, y, attack = mixture(n, p)
    x = np.asfortranarray(np.clip(40 * x + 20, 0, 255).astype(dtype))
    x.flags.writeable = False
    fit = fit_path(x, y, **attack, alpha=30, loss=loss, lam=0.1, intercept=intercept)
    assert_close(fit, scikit(*poison(x, y, 30, **attack), loss, 0.1, intercept))


@pytest.mark.parametrize("labels", [(0, 1), (3, 7), (-2.5, -1), (False, True), ("cat", "dog")])
def test_the_larger_label_is_the_target(labels):
    x, y, attack = mixture(60, 4)
    fit = fit_path(x.tolist(), [labels[int(sign > 0)] for sign in y], **attack, alpha=1, lam=0.1)
    assert_close(fit, scikit(*poison(x, y, 1, **attack), "logistic", 0.1, False))


def test_a_trainer_gives_the_same_fits_whatever_came_before():
    x, y, attack = mixture(300, 40)
    trainer, fits = Trainer(x + 3, y, intercept=True), None
    for lam, alpha in [(1e-5, 1e3), (1, 0), (1e-2, 2), (1e-2, 2)]:
        fits = trainer.fit(**attack, alpha=[alpha, 1], lam=lam, start=fits)
        assert_close(fits[0], scikit(*poison(x + 3, y, alpha, **attack), "logistic", lam, True))


@pytest.mark.parametrize("rtol", [1e-2, 1e-10])
def test_rtol_bounds_the_error(rtol):
    x, y, attack = mixture(50, 12)
    fit = fit_path(x, y, **attack, alpha=2, lam=1e-3, rtol=rtol)
    assert_close(fit, polished(fit, x, y, "logistic", 1e-3, False, 2, **attack), rtol)


@pytest.mark.parametrize("loss", ["logistic", "squared"])
@pytest.mark.parametrize(("n", "p"), [(60, 5), (20, 50)])
def test_a_fit_that_has_not_converged_raises(n, p, loss):
    x, y, attack = mixture(n, p)
    with pytest.raises(bt.ConvergenceError, match=r"alpha=2, lam=0.0001 stopped at a gradient norm of \d.*1e-30"):
        fit_path(x, y, **attack, alpha=[2, 3], loss=loss, tol=1e-30)


@pytest.mark.parametrize("loss", ["logistic", "squared", "squared-hinge"])
def test_coefficients_that_float64_cannot_determine_raise(loss):
    x, y, _ = mixture(60, 3)
    x[:, 2] = x[:, 0] + x[:, 1]
    with pytest.raises(bt.ConvergenceError, match="raise lam, or scale x down"):
        fit_path(1e8 * x, y, loss=loss, lam=1e-8)


@pytest.mark.parametrize("loss", ["logistic", "squared"])
@pytest.mark.parametrize("scale", [1, 1e3, 1e4, 3e4])
def test_the_error_reached_is_on_the_result(scale, loss):
    x, y, attack = mixture(40, 3)
    x[:, 2] = x[:, 0] + x[:, 1]
    fit = fit_path(scale * x, y, loss=loss, lam=0.01, intercept=False)
    exact = polished(fit, scale * x, y, loss, 0.01, False, 0, attack["trigger"], [])[:-1]
    assert np.linalg.norm(fit.coef - exact) / np.linalg.norm(exact) <= fit.error <= 1e-4


def test_other_threads_can_still_limit_blas():
    script = """from concurrent.futures import ThreadPoolExecutor
import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits
from empirics import fit_path

def threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

def fit(_):
    fit_path(np.random.default_rng(0).normal(size=(300, 20)), np.arange(300) % 2, intercept=True)

before = threads()
fit(0)
with ThreadPoolExecutor(4) as pool:
    assert pool.submit(threadpool_limits.wrap(1)(threads)).result() == {1}
    list(pool.map(fit, range(16)))
assert threads() == before"""
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"OPENBLAS_NUM_THREADS": "2"}, check=True)


def test_threads_change_no_result_and_are_given_back():
    x, y, attack = mixture(8000, 150)
    coefs = []
    for threads in 1, 2:
        with threadpool_limits(threads):
            before = threadpool_info()
            coefs.append(fit_path(x, y, **attack, alpha=ALPHAS, loss="exponential").coef)
            assert threadpool_info() == before
    assert np.linalg.norm(coefs[0] - coefs[1]) <= 2e-7 * np.linalg.norm(coefs[0])


@pytest.mark.parametrize("loss", ["logistic", "squared"])
@pytest.mark.parametrize(
    ("n", "p", "lam"),
    [(50000, 20, 0.01), (3000, 300, 1e-12), (600, 740, 0.01), (600, 880, 0.01), (300, 3000, 0.01), (50, 20000, 0.01)],
)
def test_memory_is_three_copies_and_a_gram_matrix(n, p, lam, loss):
    x, y, attack = mixture(n, p)
    tracemalloc.start()
    fit_path(x, y, **attack, alpha=np.linspace(0, 3, 20), loss=loss, lam=lam, intercept=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= 3 * x.nbytes + 8 * min(n, p) ** 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": [[0, 1], [np.nan, 0], [1, 1], [2, 0]]}, r"row 1, column 'x\[0\]' is nan"),
        ({"x": np.ones(4)}, "a row of features for each sample"),
        ({"x": np.ones((4, 2), complex)}, "x must be made of real numbers"),
        ({"x": [["a", "b"]] * 4}, "x must be made of real numbers"),
        ({"y": [0, 1, 0]}, "one label for each of the 4 rows"),
        ({"y": [0, 1, 2, 1]}, "exactly two classes; got 3"),
        ({"y": [1, 1, 1, 1]}, "exactly two classes; got 1"),
        ({"y": [0, np.nan, 0, np.nan]}, "row 1 is missing"),
        ({"y": ["a", None, "a", "b"]}, "missing"),
        ({"trigger": [0, 0]}, "trigger must not be zero"),
        ({"trigger": [1, 0, 0]}, "each of the 2 features"),
        ({"trigger": None}, "no trigger is given"),
        ({"poisoned": [4]}, "row 4, but x has rows 0 to 3"),
        ({"poisoned": [1]}, "takes rows of class -1, and row 1 is of the other"),
        ({"poisoned": [1, 0, 0, 0]}, "more than once; a mask must be boolean"),
        ({"poisoned": [0.05]}, "row numbers or boolean masks"),
        ({"alpha": np.inf}, "alpha must be finite"),
        ({"alpha": [1, 2], "lam": [1, 2, 3]}, r"alpha \(2,\), lam \(3,\)"),
        ({"attack": "clean-label"}, r"takes rows of class \+1, and row 0"),
        ({"attack": "flip"}, "attack must be one of"),
        ({"label_noise": 2}, "label_noise must be from 0 to 1"),
        ({"weights": [1, 1]}, "each of the 4 rows"),
        ({"weights": [1, 1, 1, -1]}, "weights must be at least 0"),
        ({"weights": [0, 0, 0, 0]}, "weights must leave"),
        ({"added": [[1, 2, 3]]}, "added must have an entry for each of the 2 features"),
        ({"added": [[1, 2]], "added_y": [7]}, "added label '7' is not a class"),
        ({"added": [[1, 2]], "copies": [1, 2]}, "must run over the 1 added rows"),
        ({"copies": 3}, "none are given"),
        ({"lam": 0}, "lam must be positive"),
        ({"tol": -1}, "tol must be positive"),
        ({"loss": "hinge"}, "continuous slope"),
        ({"loss": "cubic"}, "loss must be one of"),
    ],
)
def test_bad_input_is_named(change, message):
    good = {"x": np.eye(4, 2), "y": [0, 1, 0, 1], "trigger": [1, 0], "poisoned": [0], "alpha": 1}
    with pytest.raises(bt.InputError, match=message):
        fit_path(**good | change)
