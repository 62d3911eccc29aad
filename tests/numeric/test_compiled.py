"""The solver as plain Python and compiled, and the change from one to the other."""

import math
import os
import subprocess
import sys

import mpmath
import numba
import numpy as np
import pytest

import backdoor_theory as bt
from backdoor_theory import arithmetic
from backdoor_theory.results.rates import OUTPUTS
from backdoor_theory.solver import compilation, runner
from benchmarks.bench_range import cases

ISOTROPIC = bt.Geometry.isotropic(1000)


def fields(s):
    return np.array([getattr(s, name) for name in OUTPUTS])


def python(code, **environment):
    command = [sys.executable, "-c", f"import sys, numpy as np, backdoor_theory as bt\n{code}"]
    return subprocess.run(command, env=os.environ | environment, check=True, capture_output=True, text=True)


@pytest.mark.parametrize("loss", bt.Loss.names)
def test_plain_and_compiled_code_agree(loss, monkeypatch):
    geometry, setting = cases(np.random.default_rng(3), intercept=loss != "hinge", points=8)
    found = []
    for pace in runner.Pace(spent=-math.inf), runner.Pace(compiled=True):
        monkeypatch.setattr(runner, "pace", pace)
        s = bt.solve(geometry, loss, intercept=loss != "hinge", closed_form=False, **setting)
        found.append([*fields(s).ravel(), bt.peak(ISOTROPIC, loss=loss, n=2000, lam=0.1, phi=0.1).alpha])
    np.testing.assert_allclose(*found, rtol=1e-10)


def test_the_result_does_not_depend_on_the_threads(monkeypatch):
    found = []
    for threads in (1, 3):
        monkeypatch.setattr(compilation, "THREADS", threads)
        found.append(fields(bt.solve(ISOTROPIC, n=2000, lam=0.01, phi=0.05, alpha=np.linspace(0, 9, 3000))))
    np.testing.assert_array_equal(*found)


def test_the_compiled_exponential():
    x = np.r_[np.random.default_rng(0).uniform(-1, 1, 300) * np.geomspace(1e-10, 708, 300), -740, 709.7]
    exp = numba.njit(lambda x: arithmetic.exp(x))
    for value in x:
        assert exp(value) == pytest.approx(float(mpmath.exp(value)), rel=2.3e-16, abs=5e-324)
    assert [exp(value) for value in (0.0, -1e300, -math.inf, 710.0, math.inf)] == [1, 0, 0, math.inf, math.inf]
    assert math.isnan(exp(math.nan))


def test_a_small_job_never_loads_the_compiler_and_a_large_one_finds_the_cache():
    compilation.loops()
    done = python(
        "setting = dict(geometry=bt.Geometry.cifar10(), n=9600, lam=1e-4, phi=0.05)\n"
        "bt.peak(**setting), bt.solve(alpha=1, digits=30, **setting), print('numba' in sys.modules)\n"
        "bt.solve(alpha=np.linspace(0, 2, 5000), **setting), print('numba' in sys.modules)"
    )
    assert (done.stdout.split(), done.stderr) == (["False", "True"], "")


def test_the_cache_is_named_after_every_file_that_it_depends_on():
    modules = {sys.modules[function.__module__] for function in arithmetic.COMPILABLE}
    solver = {module.__file__ for module in modules if ".expression" not in module.__name__}  # those are never cached
    assert len(solver) > 10
    assert solver <= set(map(str, arithmetic.SOURCE_AT_IMPORT))


def test_code_that_was_imported_before_an_update_is_not_cached(monkeypatch):
    assert compilation._fingerprint.__wrapped__()
    monkeypatch.setitem(arithmetic.SOURCE_AT_IMPORT, next(iter(arithmetic.SOURCE_AT_IMPORT)), b"an older version")
    assert not compilation._fingerprint.__wrapped__()


def test_a_failed_point_is_its_own():
    weak, setting = bt.Geometry.isotropic(2, 0.1), {"n": math.inf, "lam": 1, "phi": 0, "alpha": 0, "intercept": True}
    for digits in (None, 20):
        s = bt.solve(weak, "hinge", positive=[0.1, 0.5], errors="nan", digits=digits, **setting | {"lam": 1e-3})
        assert s.converged.tolist() == [False, True]
        assert np.isnan([float(x[0]) for x in (s.h_mu, s.sigma2, s.clean_accuracy, s.attack_success())]).all()
        assert float(s.h_mu[1]) == pytest.approx(bt.solve(weak, "hinge", **setting | {"lam": 1e-3}).h_mu)
        assert math.isnan(s.training_loss("clean")[0])


def test_the_residual_notices_a_wrong_number():
    s = bt.solve(ISOTROPIC, n=2000, lam=0.01, phi=0.05, alpha=3, intercept=True)
    right = s._roots.fields.rows(())
    for field in range(right.shape[1]):
        wrong = s._roots.fields.of(right * (1 + 1e-6 * (np.arange(right.shape[1]) == field)), 2, ())
        assert 1e-9 < bt.Solution(s._problem, s._parameters, s._roots._replace(fields=wrong)).residual < 1e-5


@pytest.mark.parametrize("names", [["alpha"], ["lam", "alpha"], ["lam", "phi", "alpha"]])
def test_scattered_points_are_solved_in_a_better_order_and_returned_in_their_own(names):
    g, rng = bt.Geometry.isotropic(100), np.random.default_rng(0)
    fixed = {"n": 300, "lam": 0.1, "phi": 0.1, "alpha": 3.0}
    given = {name: fixed[name] * rng.uniform(0.2, 3, (40, 50)) for name in names}
    together = bt.solve(g, **fixed | given)
    places = [(0, 0), (7, 31), (20, 3), (39, 49)]
    alone = [bt.solve(g, **fixed | {name: values[place] for name, values in given.items()}) for place in places]
    assert [together.h_v[place] for place in places] == pytest.approx([s.h_v for s in alone], rel=1e-10)
    assert together.iterations.mean() < np.mean([s.iterations for s in alone])
