"""`Loss.from_expression`, against mpmath at a precision that no cancellation in these expressions can use up."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import cache

import gmpy2
import mpmath
import numba
import numpy as np
import pytest
import sympy
from sympy import Abs, Heaviside, Max, Piecewise, Rational, asinh, atan, cosh, erf, erfc, exp, log, pi, sin, sqrt, tanh
from sympy.codegen.cfunctions import log1p
from sympy.codegen.numpy_nodes import logaddexp

import backdoor_theory as bt
from backdoor_theory.arithmetic import precise, precision, to_mpmath
from backdoor_theory.solver.compilation import compiled_loss

t = sympy.Symbol("t", real=True)
derive = cache(bt.Loss.from_expression)
HALF = Rational(1, 2)
PROBIT = -log((1 + erf(t / sqrt(2))) / 2)

SPELLINGS = [
    ("logistic", log(1 + exp(-t))),
    ("logistic", log(1 + exp(t)) - t),
    ("logistic", -log(exp(t) / (1 + exp(t)))),
    ("logistic", log(2 * cosh(t / 2)) - 0.5 * t),
    ("logistic", -log((1 + tanh(t / 2)) / 2)),
    ("logistic", log(1 + exp(-Abs(t))) + Max(0, -t)),
    ("logistic", log1p(exp(-t))),
    ("logistic", logaddexp(0, -t)),
    ("exponential", exp(-t)),
    ("exponential", cosh(t) - sympy.sinh(t)),
    ("algebraic", sqrt(1 + t**2) - t),
    ("algebraic", 1 / (sqrt(1 + t**2) + t)),
    ("algebraic", exp(-asinh(t))),
    ("squared", (1 - t) ** 2 / 2),
    ("squared", 0.5 * t**2 - t + 0.5),
    ("hinge", Max(0, 1 - t)),
    ("hinge", (Abs(1 - t) + 1 - t) / 2),
    ("hinge", (1 - t) * Heaviside(1 - t)),
    ("hinge", Piecewise((0, t >= 1), (1 - t, t > -3), (1.0 - t, True))),
    ("squared-hinge", Max(0, 1 - t) ** 2),
    ("huber-hinge", Piecewise((HALF - t, t < 0), ((1 - t) ** 2 / 2, t < 1), (0, True))),
    ("huber-hinge", (Max(0, 1 - t) ** 2 - Max(0, -t) ** 2) / 2),
]
OTHERS = [
    1 + exp(-t),
    log(1 + 2**-t),
    log(1 + exp(3 - 2 * t)) / 2,
    log(1 + exp(-t) + exp(-sqrt(2) * t)),
    log(1 + exp(-t)) ** 2,
    log(1 + exp(t)) + sqrt(1 + t**2) - 2 * t,
    (sqrt((1 - t) ** 2 + Rational(1, 100)) + 1 - t) / 2,
    (1 + t**4) ** Rational(1, 4) - t,
    (1 + exp(-t)) ** Rational(37, 100),
    (1 + exp(-t)) ** Rational(1, 3),
    log(cosh(1 - t)),
    exp(t) - t - 1,
    sympy.expand((1 - t) ** 4),
    t * atan(t) - log(1 + t**2) / 2 - pi * t / 2 + 1000,
    t**2 + sin(t) + 1,
    t / (exp(t) - 1),
    log(sympy.sinh(t) / t),
    Piecewise((1 - t, t < HALF), (1 / (4 * t), True)),
    Piecewise((-t - log(1 - t), t < 0), (t ** Rational(3, 2), True)),
]
GAUSSIAN = [
    PROBIT,
    -log(bt.symbolic.Phi(t)),
    -log(erfc(1 - t) / 2),
    (1 - t) * erfc(t - 1) + exp(-((1 - t) ** 2)) / sqrt(pi),
]


def margins(reach):
    rng = np.random.default_rng(0)
    spread = rng.choice([-1, 1], 24) * np.geomspace(1e-3, reach, 24)
    return np.r_[3 * rng.normal(size=16), spread, -reach, reach, 1e-12, 1 + 2.0**-20]


def evaluate(loss, x):
    return np.array([loss.value(x), *loss.derivatives(x)])


def reference(expression, x):
    function = sympy.lambdify(t, [expression.diff(t, order) for order in range(3)], "mpmath", cse=True)
    with mpmath.workdps(1100):
        return np.array([[mpmath.mpf(v) for v in function(mpmath.mpf(a))] for a in x.tolist()], object).T


def assert_close(found, exact):
    """Equal within 40 roundings, and within that of an exponential's argument."""
    limits = np.finfo(found.dtype)
    with np.errstate(all="ignore"):
        exact = exact.astype(float).astype(found.dtype)
        allowed = (40 + 2 * abs(np.log(abs(exact) + limits.tiny))) * limits.eps * abs(exact) + limits.tiny
        wrong = ~((found == exact) | (abs(found - exact) <= allowed) & np.isfinite(exact))
    assert not wrong.any(), (np.argwhere(wrong), found[wrong], exact[wrong])


@pytest.mark.parametrize("expression", OTHERS + GAUSSIAN, ids=str)
def test_accurate_in_every_precision(expression):
    loss = derive(expression)
    x = margins(35 if expression in GAUSSIAN else 800).astype(np.float32)
    exact = reference(expression, x)
    with np.errstate(all="raise"):
        singles, doubles = evaluate(loss, x), evaluate(loss, x.astype(float))
    assert (singles.dtype, doubles.dtype) == (np.float32, np.float64)
    assert_close(singles, exact)
    assert_close(doubles, exact)
    with np.errstate(all="ignore"):
        assert_close(np.array([loss.kernel(a) for a in x.astype(float)]).T, exact[1:])
    for digits in 25, 120:
        with precision(digits):
            found = to_mpmath(evaluate(loss, precise(x)))
        with mpmath.workdps(digits + 10):
            assert np.all(abs(found - exact) <= abs(exact) * mpmath.mpf(10) ** -digits * 2)


@pytest.mark.parametrize(("name", "expression"), SPELLINGS, ids=str)
def test_equals_the_built_in(name, expression):
    loss, built_in = derive(expression), bt.Loss.of(name)
    assert (loss.kinks, loss.lines, loss.decreasing) == (built_in.kinks, built_in.lines, built_in.decreasing)
    x = np.r_[margins(800), margins(1e20), margins(1e100)]
    assert_close(evaluate(loss, x), evaluate(built_in, x))


@pytest.mark.parametrize(
    "loss", [*bt.Loss.names, PROBIT, t / (exp(t) - 1), Max(0, 1 - t) ** 1.5, sympy.sinh(t) / t], ids=str
)
def test_compiled_kernel_and_single_precise_numbers_agree_with_arrays(loss):
    loss, x = bt.Loss.of(loss) if isinstance(loss, str) else derive(loss), np.r_[margins(700), margins(1e100), 0]
    expected, (at_one, _) = np.array(loss.derivatives(x)), compiled_loss(loss)
    assert_close(np.array([*map(numba.njit(lambda a: at_one(a)), x)]).T, expected)
    with precision(30):
        assert_close(np.array([loss.derivatives(gmpy2.mpfr(a)) for a in x], float).T, expected)


@pytest.mark.parametrize(
    ("expression", "at", "series"),
    [
        (Piecewise((t / (exp(t) - 1), sympy.Ne(t, 0)), (1, True)), 0, (1, -1 / 2, 1 / 6)),
        (Piecewise((1, sympy.Eq(t, 1)), ((t - 1) / (exp(t - 1) - 1), True)), 1, (1, -1 / 2, 1 / 6)),
        ((1 - t) / (1 - exp((t - 1) / 0.1)), 1, (1 / 10, -1 / 2, 10 / 6)),
        ((t - log(2)) / (exp(t) - 2), np.log(2), (1 / 2, -1 / 4, 1 / 12)),
    ],
    ids=str,
)
def test_zero_over_zero_is_filled_in(expression, at, series):
    loss = derive(expression)
    assert loss.smooth
    np.testing.assert_allclose(evaluate(loss, at + np.array([0, 1e-300, -2e-16])).T, [series] * 3, rtol=1e-14)
    with precision(30):
        np.testing.assert_allclose(evaluate(loss, precise(at)).astype(float), series, rtol=1e-14)


@pytest.mark.parametrize("expression", [GAUSSIAN[-1], (1 - t) * atan(1 - t), ((1 - t) ** 2 + 1e-6) ** 0.6], ids=str)
def test_ordinary_margins_need_no_extra_precision(expression, monkeypatch):
    derivatives = derive(expression).derivatives
    monkeypatch.setattr(derivatives, "_slowly", lambda margin: pytest.fail(f"no formula serves t = {margin}"))
    derivatives(np.linspace(-30, 30, 6001))


def test_only_the_pieces_that_remain_count():
    fan = Max(*[(1 - t) * Rational(k, 23) for k in range(24)], evaluate=False)
    parallel = Max(0, *[1 - t - Rational(k, 10) for k in range(23)], evaluate=False)
    assert derive(fan).kinks == derive(parallel).kinks == ((1, -1, 0),)


def test_logistic_tails():
    found = evaluate(derive(log(1 + exp(-t))), np.array([-800, 800, -1e300, 1e300]))
    assert found.tolist() == [[800, 0, 1e300, 0], [-1, 0, -1, 0], [0, 0, 0, 0]]


def test_probit_far_below_the_range_of_erfc():
    x = -np.array([1e4, 1e9, 1e20, 1e120])
    series = [x**2 / 2 + np.log(-x * np.sqrt(2 * np.pi)) + x**-2, x + 1 / x - 2 * x**-3, 1 - x**-2 + 6 * x**-4]
    np.testing.assert_allclose(evaluate(derive(PROBIT), x), series, rtol=1e-14)


def test_floats_mean_what_was_typed():
    scaled = derive(0.1 * log(1 + exp(10 * t)) - t)
    assert scaled.decreasing
    assert scaled.derivatives(20)[0] == pytest.approx(-np.exp(-200), rel=1e-13, abs=0)
    x = margins(9)
    assert_close(evaluate(derive(log(1 + exp(100.0 * (1 - t)))), x), reference(log(1 + exp(100 - 100 * t)), x))


@pytest.mark.parametrize("width", [0.1, 1.345, 2**0.5])
def test_huber_with_rounded_coefficients(width):
    loss = derive(Piecewise(((1 - t) ** 2 / 2, Abs(1 - t) <= width), (width * (Abs(1 - t) - width / 2), True)))
    kinks = [[1 - width, -width, -width], [1 + width, width, width]]
    np.testing.assert_allclose(np.array(loss.kinks, float), kinks, rtol=1e-14)
    np.testing.assert_allclose(np.array(loss.lines, float), [[-width, 0], [-1, 1], [width, 0]], rtol=1e-14)
    assert all(kink.before == kink.after for kink in loss.kinks)
    assert not loss.decreasing


def test_kinks_are_exact_even_without_a_closed_form():
    assert [kink.at for kink in derive(Max(t**2, 2)).kinks] == [-sqrt(2), sqrt(2)]
    assert derive(sqrt(t**2 - 2 * t + 1)).kinks == ((1, -1, 1),)
    assert derive(exp(Abs(t) ** 1.5)).kinks == derive(Abs(t) ** pi).kinks == ((0, 0, 0),)
    assert derive(Max(t**1000, 1 - t)).lines == (None, (-1, 0), None)
    loss = derive(Max(exp(-t), 2 - t))
    assert loss.lines == (None, (-1, 0), None)
    with precision(80):
        at, before, after = to_mpmath(precise(list(loss.kinks[1])))
    with mpmath.workdps(90):
        assert abs(at - 2 - mpmath.lambertw(-mpmath.exp(-2))) < 1e-79
        assert before == -1
        assert abs(after + mpmath.exp(-at)) < 1e-79


@pytest.mark.parametrize("expression", [log(1 + exp(-t)), Max(0, 1 - t), t**2 / 2, exp(t), -t], ids=str)
def test_shapes_and_kinds(expression):
    loss = derive(expression)
    grid = np.asfortranarray([[-900.0, 0.5, 2], [3, -1, 900]])
    for x in 2, 0.5, np.float32(2), Fraction(1, 3), [1, 2], [], grid, grid[:, ::2], grid.astype(np.float32):
        results = [loss.value(x), *loss.derivatives(x)]
        assert [np.shape(result) for result in results] == [np.shape(x)] * 3
    assert isinstance(loss.value(2), float)
    np.testing.assert_array_equal(
        evaluate(loss, grid), np.moveaxis([[evaluate(loss, a) for a in r] for r in grid], 2, 0)
    )
    slope, curvature = loss.derivatives(grid)
    assert not any(np.shares_memory(a, b) for a, b in [(slope, curvature), (slope, grid), (curvature, grid)])
    assert np.isnan(evaluate(loss, np.nan)).all()
    with precision(30):
        assert {x.precision for x in evaluate(loss, precise(grid)).flat} == {gmpy2.get_context().precision}


@pytest.mark.parametrize(
    "symbol", [sympy.Symbol("lambda"), sympy.Symbol("t", positive=True), sympy.Dummy(integer=True)]
)
def test_any_symbol_is_the_margin(symbol):
    assert derive(sqrt(1 + symbol**2) - symbol).derivatives(-0.75) == pytest.approx((-1.6, 0.512))


def test_travels_to_other_processes_and_threads():
    loss, x = derive(Max(exp(-t), 2 - t) + log(1 + exp(-t))), margins(100)
    expected = evaluate(loss, x)
    copy = pickle.loads(pickle.dumps(loss))
    np.testing.assert_array_equal(evaluate(copy, x), expected)

    def at(digits):
        with precision(digits):
            return evaluate(copy, precise(x)).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(at, [20, 60] * 4)) == [at(20), at(60)] * 4


def test_the_callers_precision_neither_matters_nor_changes():
    with mpmath.workdps(5), gmpy2.context(precision=11):
        loss = bt.Loss.from_expression(sqrt(2 + t**2) - t + pi * exp(-t))
        value = loss.value(1.0)
        with pytest.raises(ValueError, match="not convex"):
            bt.Loss.from_expression(t**3)
        assert (mpmath.mp.dps, gmpy2.get_context().precision) == (5, 11)
    assert value == pytest.approx(3**0.5 - 1 + np.pi / np.e, rel=1e-15)
