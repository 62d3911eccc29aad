"""What `Loss.from_expression` refuses, and that the evidence it gives is true."""

import re

import pytest
import sympy
from sympy import Abs, Heaviside, Max, Min, Piecewise, Rational, cosh, erfc, exp, log, sin, sqrt, tanh

import backdoor_theory as bt
from backdoor_theory.errors import InputError

t = sympy.Symbol("t", real=True)
PLACE = Rational(37, 100)

DENTED = [
    1 / (1 + exp(t)),
    t**3,
    (1 - tanh(t)) ** 2,
    log(1 + t**2),
    erfc(t),
    sqrt(Abs(t)),
    t**2 + Rational(201, 100) * sin(t),
    t**2 + exp(-(10**8) * (t - PLACE) ** 2) / 1000,
    t**2 + exp(-(10**8) * (exp(t) - 5) ** 2) / 1000,
    sympy.expand((t - PLACE) ** 4 - (t - PLACE) ** 2 / 10**12),
    log(1 + exp(-t)) + exp(-((1000 * t - 17300) ** 2)) / 10**12,
    log(1 + exp(-t)) - t**2 / 10**40,
    log(1 + exp(-t)) - log(1 + exp(-2 * t - 2000)) / 2,
    log(1 + exp(-t)) + Max(0, 1 - (exp(t) - 10) ** 2 / 2),
    log(1 + exp(-t)) - log(1 + exp(t - 10**13)) / 10,
    t**2 / 2 + Rational(1000001, 10**6) * sin(t),
    t**2 / 2 + (1 + Rational(1, 10**30)) * sin(t),
    t**2 + Rational(6, 5) * sin(t) + (Rational(8, 5) + Rational(1, 10**9)) * sympy.cos(t),
    t**4 - t**2 / 10**400,
    Piecewise((-t, t < 0), (-t - t**2, t < Rational(1, 10**9)), (t - Rational(2, 10**9) - Rational(1, 10**18), True)),
]


@pytest.mark.parametrize("expression", DENTED, ids=str)
def test_a_dent_is_shown_by_a_point(expression):
    with pytest.raises(InputError, match="not convex") as refusal:
        bt.Loss.from_expression(expression)
    point, curvature = re.search(r"L″\((.+)\) = (.+)", str(refusal.value)).groups()
    exact = expression.rewrite(Piecewise).diff(t, 2).subs(t, Rational(point)).evalf(20, maxn=3000)
    assert exact < 0
    assert abs(sympy.Float(curvature) / exact - 1) < 0.01


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (-Abs(t), "slope falls from 1 to -1 at t = 0"),
        (Min(1, Max(0, 1 - t)), "slope falls from 0 to -1 at t = 0"),
        (t**2 - Abs(t - 3) / 10**20, "slope falls .* at t = 3"),
        (t**2 - Abs(t - 3) / 10**60, "slope falls .* at t = 3"),
        (Min(log(1 + exp(-t)), 1e6), "slope falls from 0 to -1 at t = -1000000"),
        (Min(Max(0, 1 - t), 1e15), "slope falls from 0 to -1 at t = -999999999999999"),
        (Min(Max(0, 1 - t), 2**0.5 * 1e15), "slope falls from 0 to -1"),
        (exp(-t) + Max(0, 1 - 10**40 * (exp(t) - 10) ** 2), r"L″\(2.302585092994045684\d+\) = -2e\+42"),
        (t**2 / 2 + 1.000001 * sin(t), "not convex"),
        (t**2 + Heaviside(t - 1e9) / 1e9, "jumps .* at t = 1000000000"),
        (exp(-t) + Piecewise((1, (exp(t) - 10) ** 2 < 1e-30), (0, True)), "jumps from 0.1 to 1.1"),
        (Piecewise((2, sympy.Eq(t, 0)), (t / (exp(t) - 1), True)), "it is 2 at t = 0, but 1 on both sides"),
        (Piecewise((t**2, cosh(t) > 1), (1, True)), "it is 1 at t = 0, but 0 on both sides"),
        (t**2 + 1e-30 / (cosh(t - 0.25) - 1), "real and finite .* t = 0.25$"),
        (log(1 + exp(t - 1e13)), "floats of a loss must lie within"),
        (Heaviside(-t), "jumps from 1 to 0 at t = 0"),
        (Piecewise((1 - t, t < 1), (1e-9, True)), "jumps from 0 to 1e-09 at t = 1"),
        (t**2 - sqrt(Abs(t - 5)), "no finite slope at t = 5"),
        (1 / t**2, "real and finite .* t = 0$"),
        (1 / (t - 0.3) ** 2, "real and finite .* t = 0.3$"),
        (1 / (exp(t) - 2) ** 2, "real and finite .* t = 0.693147"),
        (-log(Abs(t)), "real and finite .* t = 0$"),
        (-log(t), "real and finite .* t = -"),
        (-sqrt(5000 - t), "real and finite"),
        (t**t, "real and finite"),
        (t + sympy.I, "real and finite"),
        (Piecewise((t**2, t > 0)), "real and finite .* t = -"),
        (Piecewise((t**2, t < 1), (sympy.oo, True)), "real and finite"),
        (exp(t**2), "diverge"),
        (exp(t**2 / 10**9), "diverge"),
        (cosh(t**2), "diverge"),
        (exp(exp(-t)), "−∞, so its Gaussian expectations diverge"),
        (exp(exp(exp(t))), r"\+∞, so its Gaussian expectations diverge"),
        (t * sympy.Symbol("a"), "exactly one symbol.* a, t"),
        (sympy.S.One, "exactly one symbol.* none"),
        (t > 0, "must be a sympy expression"),
        (lambda x: x, "must be a sympy expression"),
        (sympy.floor(t), "cannot contain floor"),
        (sympy.Function("f")(t), "cannot contain f;"),
        (sympy.Integral(exp(-t), t), "cannot contain Integral"),
        (t ** (10**9), "power"),
        (Abs(sin(t)), "at most 32 pieces"),
        (sum(exp(k * t) for k in range(100)), "at most 200 operations"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused(expression, message):
    with pytest.raises(InputError, match=message):
        bt.Loss.from_expression(expression)


def test_text_is_never_run(capsys):
    with pytest.raises(InputError, match="must be a sympy expression"):
        bt.Loss.from_expression("print('ran')")
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    "expression",
    [
        t**2 + 2 * sin(t),
        sympy.expand((t - PLACE) ** 6),
        t**2 + sin(t) + 1.2 * sympy.cos(t),
        t**2 + 0.9 * sin(t) * sympy.cos(t),
        sqrt(1 + log(1 + exp(-t)) ** 2),
        t**4 + exp(-t),
        exp(t) - t**3 / 6 - t**2 / 2,
        Max(exp(-t), 1 - t),
        sqrt(1 + t**2) - log(1 + sqrt(1 + t**2)),
        log(1 + exp(-t)) ** Rational(3, 2),
    ],
    ids=str,
)
def test_curvature_may_touch_zero_or_cancel(expression):
    assert bt.Loss.from_expression(expression).smooth


def test_a_proof_that_stops_far_out_is_enough(monkeypatch):
    monkeypatch.setattr("backdoor_theory.losses.expression.signs.MOST_CELLS", 600)
    assert bt.Loss.from_expression(log(1 + exp(sqrt(1 + t**2) - t))).decreasing


def test_an_undecided_loss_needs_the_users_word(monkeypatch):
    monkeypatch.setattr("backdoor_theory.losses.expression.signs.MOST_CELLS", 50)
    waves = t**2 + 1.2 * sin(t) + sin(3 * t) / 9  # convex, but only since the two waves never peak together
    with pytest.raises(InputError, match=r"could not prove .* assume_convex=True"):
        bt.Loss.from_expression(waves)
    assert bt.Loss.from_expression(waves, assume_convex=True).derivatives(0.0) == pytest.approx((1.2 + 1 / 3, 2))
    with pytest.raises(InputError, match="not convex"):
        bt.Loss.from_expression(waves + 2 * sin(t), assume_convex=True)
