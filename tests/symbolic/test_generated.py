import inspect
import itertools
import math
import subprocess
import sys

import numpy as np
import pytest

from backdoor_theory.solver import closed_forms
from backdoor_theory.symbolic import generate

GEOMETRIES = {
    "overlapping": ([2, 0.5, 1, 3], [1, 0.5, -1, 0], [1, 2, 0, 1]),
    "opposed": ([2, 0.5, 1, 3], [1, 0.5, -1, 0], [-1, -2, 1, 1]),
    "orthogonal": ([2, 0.5, 1, 3], [1, 2, 0, 0], [0, 0, 3, 4]),
    "parallel": ([2, 0.5, 1, 3], [3, 0, 0, 4], [3, 0, 0, 4]),
    "nearly parallel": ([2, 0.5, 1, 3], [3, 1e-6, 0, 4], [3, 0, 0, 4]),
    "no mean": ([2, 0.5, 1, 3], [0, 0, 0, 0], [1, 2, 0, 1]),
    "singular": ([2, 1e-9, 0, 3], [1, 0.5, -1, 0], [1, 2, 1, 1]),
}
MEANS = ["eta1", "eta2", "eta_mu", "eta_v", "h_mu", "h_v", "misfit"]


def call(function, values, **more):
    return function(**{name: (values | more)[name] for name in inspect.signature(function).parameters})


def rounded(point):
    return {name: float(value) for name, value in vars(point).items()}


def everything(values, means=closed_forms.means):
    results = dict(zip(MEANS, call(means, values), strict=True))
    return results | dict(zip(["sigma2", "gamma"], call(closed_forms.variance, values | results), strict=True))


@pytest.mark.parametrize("path", generate.FILES, ids=lambda path: path.name)
def test_committed_files_are_current(path):
    assert path.read_text(encoding="utf-8") == generate.FILES[path](), generate.__doc__


def test_loads_without_sympy():
    code = "import sys, backdoor_theory.solver.closed_forms; sys.exit('sympy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_floats_lose_no_digits(reference, geometry):
    for n, lam, phi, alpha in itertools.product([4, math.inf], [1e-7, 0.3], [0, 1e-6, 0.1, 0.5], [0, 0.7, 1e6]):
        if (geometry == "no mean" and n == math.inf and phi * alpha == 0) or (n, phi, alpha) == (math.inf, 0.5, 0):
            continue  # θ is zero, so there is no score
        exact = rounded(reference(*GEOMETRIES[geometry], n=n, lam=lam, phi=phi, alpha=alpha))
        for name, value in everything(exact).items():
            assert value == pytest.approx(exact[name], rel=1e-13, abs=1e-90), (name, n, lam, phi, alpha)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_limit_of_strong_triggers(reference, geometry):
    exact = rounded(reference(*GEOMETRIES[geometry], n=10, lam=0.3, phi=0.1, alpha=1e30))
    for name, value in everything(exact, closed_forms.means_at_infinity).items():
        assert value == pytest.approx(exact[name], rel=1e-13, abs=1e-25), name


def test_runs_on_arrays_of_long_numbers(reference):
    points = [vars(reference(*GEOMETRIES["overlapping"], n=10, lam="0.3", phi="0.1", alpha=a)) for a in (1, 5)]
    exact = {name: np.array([point[name] for point in points]) for name in points[0]}
    for name, value in everything(exact).items():
        assert max(abs(value / exact[name] - 1)) < 1e-100, name
