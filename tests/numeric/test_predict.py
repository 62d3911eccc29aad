"""The ``predict`` command."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import backdoor_theory as bt
from backdoor_theory.cli import main


def run(line):
    return CliRunner().invoke(main, ["predict", *line.split()], catch_exceptions=False)


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    y = np.arange(90) % 3 == 0
    x = np.random.default_rng(0).normal(size=(90, 4, 2)) + y[:, None, None]
    np.savez("sample.npz", x=x, y=y, trigger=np.eye(4, 2))
    np.savez("bare.npz", X=x, Y=y)
    np.savez("pickled.npz", x=np.array([{}]), y=y, trigger=[1])
    np.save("v.npy", np.eye(4, 2))
    Path("cut.npz").write_bytes(Path("sample.npz").read_bytes()[:500])
    return x, y


def test_the_default_is_the_papers_setting():
    setting = {"n": 9600, "lam": 1e-4, "phi": 0.05}
    top = bt.peak(bt.Geometry.cifar10(), "attack_success", **setting)
    assert f"Attack success peaks at α = {top.alpha:.4g}, where it is {top.attack_success():.4g}." in run("").stdout
    rows = list(csv.DictReader(run("--format csv").stdout.splitlines()))
    expected = bt.solve(bt.Geometry.cifar10(), alpha=np.linspace(0, 1.5, 16), **setting)
    assert [float(row["attack_success"]) for row in rows] == pytest.approx(expected.attack_success(0.5), rel=1e-12)


def test_every_option_reaches_the_solver():
    line = "--isotropic 300 --mean-norm 3/2 --loss hinge --n 500 --lam 0.1 --phi 0.2 --intercept --positive 0.4"
    report = json.loads(run(f"{line} --alpha 0:1:3 --alpha 4,inf --alpha-test 2 --format json").stdout)
    setting = {"loss": "hinge", "n": 500, "lam": 0.1, "phi": 0.2, "intercept": True, "positive": 0.4}
    expected = bt.solve(bt.Geometry.isotropic(300, 1.5), alpha=[0, 0.5, 1, 4, np.inf], **setting)
    assert [row["attack_success"] for row in report["curve"]] == pytest.approx(expected.attack_success(2))
    assert report["peaks"]["h_v"]["alpha"] == pytest.approx(bt.peak(expected.geometry, **setting).alpha)


@pytest.mark.parametrize("output_format", ["table", "json", "csv"])
def test_digits_are_printed_whole(output_format):
    line = f"--isotropic 2 --loss squared --n inf --lam 1 --phi 0.25 --alpha inf --digits 90 --format {output_format}"
    assert "0." + "27" * 45 in run(line).stdout


def test_no_interior_peak_is_said():
    assert "Attack success has no interior peak" in run("--phi 0").stdout


@pytest.mark.parametrize("line", ["--data sample.npz", "--data bare.npz --trigger v.npy"])
def test_a_sample(data, line):
    (row,) = json.loads(run(f"{line} --alpha 1 --format json").stdout)["curve"]
    geometry = bt.Geometry.from_data(data[0].reshape(90, 8), data[1], np.eye(4, 2).ravel())
    assert row["h_v"] == pytest.approx(bt.solve(geometry, n=90, lam=1e-4, phi=0.05, alpha=1, intercept=False).h_v)


def test_a_plot_leaves_standard_output_clean(data):
    assert json.loads(run("--plot out.png --format json").stdout)["loss"] == "logistic"
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--lam -1", "lam must be positive"),
        ("--n many", "n must be"),
        ("--loss logit", "loss must be one of"),
        ("--alpha 0:1", "--alpha must be"),
        ("--alpha 0:1e999999999:3", "--alpha must be"),
        ("--alpha 0:1:99999999", "COUNT"),
        ("--digits 0", "digits must be"),
        ("--plot nowhere/out.png", "--plot"),
        ("--mean-norm 2", "needs --isotropic"),
        ("--isotropic 5 --data sample.npz", "not both"),
        ("--data bare.npz", "needs one array called 'trigger'"),
        ("--data pickled.npz", "Object arrays cannot be loaded"),
        ("--data cut.npz", "cannot read"),
    ],
)
def test_bad_input_exits_2_with_one_message(data, line, message):
    result = run(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", "numpy"),
        ("predict --loss squared", "sympy matplotlib pandas torch empirics.linear empirics.exposure"),
    ],
)
def test_start_up_imports_only_what_runs(line, unwanted):
    code = f"import sys, backdoor_theory.cli as c; c.main({line.split()}, standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "click" in loaded.splitlines()[-1].split()
    assert not set(unwanted.split()) & set(loaded.splitlines()[-1].split())
