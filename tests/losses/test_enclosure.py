"""`Solution.enclosure`, against independent references and against roots that are wrong."""

import json
import math
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import mpmath
import numpy as np
import pytest
from flint import acb, arb

import backdoor_theory as bt
from backdoor_theory.arithmetic import precise, precision
from backdoor_theory.balls import ball_precision
from backdoor_theory.solver.enclosure.integrals import SMOOTH, Integrals

REFERENCES = json.loads(next(Path(__file__).parents[1].rglob("fixed_points.json")).read_text(encoding="utf-8"))
ISOTROPIC = bt.Geometry.isotropic(500)
POINT = {"n": 1000, "lam": "0.1", "phi": "0.1", "alpha": 3}


def assert_holds(bounds, values, width):
    for name, value in values.items():
        low, high = bounds[name]
        assert low <= Fraction(value if isinstance(value, str) else mpmath.nstr(value, 70)) <= high, name
        assert high - low <= width * (abs(high) if low * high > 0 else 1), name


def own_values(solution):
    names = "tau", "gamma", "delta", "eta1", "eta2", "h_mu", "h_v", "sigma2", "intercept"
    return {name: getattr(solution, name) for name in names}


@pytest.mark.parametrize("case", REFERENCES["cases"])
def test_holds_the_references(case):
    spectrum = [case[key] for key in ("eigenvalues", "mean", "trigger", "multiplicities")]
    point = {key: case[key] for key in ("n", "lam", "phi", "alpha")}
    bounds = bt.solve(bt.Geometry.from_spectrum(*spectrum), case["loss"], **point, digits=30).enclosure()
    assert_holds(bounds, case["solution"], 1e-25)


def test_mixture_with_two_triggers_identical_rows_and_an_intercept():
    geometry = bt.Geometry.from_spectrum([2, "1/3", 1], [1, "0.1", 0], [[0, 3, 4], [1, 0, 1]], [1, 40, 159])
    rows = [
        bt.Component("0.5", +1, (1, 0, 0)),
        bt.Component("0.4", -1, (-1, 0, 0), scale=2),
        bt.Component("0.05", +1, (-1, 3, 0), scale=0),
        bt.Component("0.05", +1, (-1, 0, 2)),
    ]
    rough, fine = (bt.solve(geometry, n=300, lam="0.01", mixture=rows, intercept=True, digits=d) for d in (20, 30))
    further = {"h_v2": fine.h[2]} | {f"eta[{c}]": eta for c, eta in enumerate(fine.eta)}
    assert_holds(rough.enclosure(), own_values(fine) | further, 1e-18)


def test_a_covariance_matrix_gives_what_its_spectrum_gives():
    matrix = bt.Geometry.from_moments([3, 4, 1], [["1.36", "0.48", 0], ["0.48", "1.64", 0], [0, 0, 1]], [0, 0, 1])
    spectrum = bt.Geometry.from_spectrum([2, 1, 1], [5, 0, 1], [0, 0, 1])
    point = POINT | {"n": 20, "attack": "clean-label", "label_noise": "0.1"}
    assert_holds(
        bt.solve(matrix, **point, digits=20).enclosure(), own_values(bt.solve(spectrum, **point, digits=30)), 1e-18
    )


@pytest.mark.parametrize(
    ("loss", "changes"),
    [
        ("logistic", {"alpha": 0}),
        ("logistic", {"alpha": math.inf}),
        ("logistic", {"alpha": "1e30"}),
        ("squared", {"phi": 0, "intercept": True}),
        ("squared", {"alpha": 10**6}),
        ("squared", {"lam": 0}),
    ],
)
def test_zeros_and_limits(loss, changes):
    rough, fine = (bt.solve(ISOTROPIC, loss, **POINT | changes, digits=digits) for digits in (20, 40))
    assert_holds(rough.enclosure(), own_values(fine), 1e-18)


def test_doubles_enclose_the_decimals_that_they_were_rounded_from():
    assert_holds(bt.solve(ISOTROPIC, **POINT).enclosure(), own_values(bt.solve(ISOTROPIC, **POINT, digits=25)), 1e-11)


@pytest.mark.parametrize("field", ["tau", "sigma2", "intercept", "h", "w"])
def test_a_perturbed_root_fails(field):
    solution = bt.solve(ISOTROPIC, "exponential", **POINT, intercept=True, digits=25)
    fields = solution._roots.fields
    with precision(50):
        moved = precise(getattr(fields, field)) * (1 + precise("1e-17"))
    fields = fields._replace(**{field: list(moved) if field in "hw" else moved})
    with pytest.raises(bt.ConvergenceError, match="no root could be proved"):
        replace(solution, _roots=solution._roots._replace(fields=fields)).enclosure()


@pytest.mark.parametrize("name", SMOOTH)
def test_integrals_against_the_losses_and_their_own_differences(name):
    for u in -3.0, 0.25, 40.0:
        found = [float(value.real) for value in SMOOTH[name](acb(u), False)]
        np.testing.assert_allclose(found, bt.Loss.of(name).derivatives(u), rtol=1e-14)
    point, step = np.array([0.5, 2, 3]), 2.0**-30
    with ball_precision(150):
        slopes = Integrals(SMOOTH[name], *map(arb, point), 50).slopes
        for j, change in enumerate(step * np.eye(3)):
            below, above = (Integrals(SMOOTH[name], *map(arb, point + side * change), 90).values for side in (-1, 1))
            differences = [float((b - a) / (2 * step)) for a, b in zip(below, above, strict=True)]
            np.testing.assert_allclose([float(row[j]) for row in slopes], differences, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize(
    ("loss", "changes", "message"),
    [
        ("hinge", {}, "one of the losses"),
        (replace(bt.Loss.of("exponential"), name="logistic"), {}, "one of the losses"),
        ("logistic", {"alpha": [1, 2]}, "one point"),
        ("logistic", {"quadrature": "gauss-hermite"}, "Gauss–Hermite"),
        ("squared", {"alpha": math.inf}, "finite alpha"),
        ("squared", {"n": 100, "lam": 0}, "lam > 0"),
    ],
)
def test_what_it_does_not_cover(loss, changes, message):
    solution = bt.solve(ISOTROPIC, loss, **POINT | changes)
    with pytest.raises(bt.InputError, match=message):
        solution.enclosure()
