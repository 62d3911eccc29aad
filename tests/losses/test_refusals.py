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
    Piecewise((-t, t < 0), (-t - t**2, t < Rational(1, 10**9)), (t - Rational(2, 10**9) - Rational(1, 10**18), True)),
]


@pytest.mark.parametrize("expression", DENTED, ids=str)
def test_a_dent_is_shown_by_a_point(expression):
    with pytest.raises(InputError, match="not convex") as refusal:
        bt.Loss.from_expression(expression)
    point, curvature = re.search(r"L″\((.+)\) = (.+)", str(refusal.value)).groups()
    exact = expression.diff(t, 2).subs(t, Rational(point)).evalf(20, maxn=3000)
    assert exact < 0
    assert abs(sympy.Float(curvature) / exact - 1) < 0.01


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (-Abs(t), "slope falls from 1 to -1 at t = 0"),
        (Min(1, Max(0, 1 - t)), "slope falls from 0 to -1 at t = 0"),
        (t**2 - Abs(t - 3) / 10**20, "slope falls .* at t = 3"),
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


@pytest.mark.parametrize("expression", [t**2 + 2 * sin(t), sympy.expand((t - PLACE) ** 6), t**4 + exp(-t)], ids=str)
def test_curvature_may_touch_zero(expression):
    assert bt.Loss.from_expression(expression).smooth
