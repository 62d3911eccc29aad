"""The solver against numbers that were found without it."""

import gzip
import json
import os
from pathlib import Path

import mpmath
import numpy as np
import pytest

import backdoor_theory as bt

FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


def cases(name):
    return json.loads(Path(__file__).with_name(f"{name}.json").read_text())["cases"]


def worst_error(case, **options):
    geometry = bt.Geometry.from_spectrum(case["eigenvalues"], case["mean"], case["trigger"], case["multiplicities"])
    s = bt.solve(geometry, case["loss"], **{name: case[name] for name in ("n", "lam", "phi", "alpha")}, **options)
    with mpmath.workdps(50):
        known = {name: mpmath.mpf(text) for name, text in case["solution"].items()}
        return max(abs(getattr(s, name) - value) / (value or 1e-300) for name, value in known.items())


@pytest.mark.parametrize("case", cases("fixed_points"))
def test_fixed_points(case):
    assert worst_error(case) < 1e-12
    assert worst_error(case, closed_form=False) < 1e-12
    assert worst_error(case, digits=35) < 1e-35
    assert worst_error(case, digits=35, closed_form=False) < 1e-35


@pytest.mark.parametrize("case", cases("published"))
def test_published_values(case):
    assert worst_error(case) < 1e-8


def assert_predicts(geometry, run):
    s = bt.solve(geometry, **{name: run[name] for name in ("n", "lam", "phi", "alpha", "intercept", "positive")})
    assert np.mean(abs(s.clean_accuracy - run["clean_accuracy"])) < 0.02
    assert np.mean(abs(s.attack_success(run["alpha_test"]) - run["attack_success"])) < 0.03


@pytest.mark.parametrize("run", [run for run in cases("real_runs") if run["data"] == "cifar"])
def test_models_trained_on_cifar10(run):
    assert_predicts(bt.Geometry.cifar10(), run)


def test_plugging_in_the_sample_moments_overstates_accuracy():
    run = cases("real_runs")[0]
    s = bt.solve(bt.Geometry.cifar10(correct=False), n=run["n"], lam=run["lam"], phi=run["phi"], alpha=run["alpha"])
    assert np.all(s.clean_accuracy - run["clean_accuracy"] > 0.02)  # what the corrected theory is held to


@pytest.mark.skipif(not os.path.isdir(FASHION), reason="needs the package dataset-fashion-mnist")
def test_models_trained_on_fashion_mnist():
    def read(kind, header):
        files = (FASHION / f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k"))
        return np.concatenate([np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8, offset=header) for f in files])

    (run,) = (run for run in cases("real_runs") if run["data"] == "fashion")
    x, y = read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8)
    patch = np.zeros((28, 28))
    patch[:2, :2] = 1
    rows = np.isin(y, run["classes"])
    assert_predicts(bt.Geometry.from_data(x[rows] / 255, y[rows], patch.ravel()), run)
