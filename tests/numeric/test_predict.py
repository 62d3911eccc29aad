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
from backdoor_theory.solver import runner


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
    table = np.c_[x.reshape(90, 8).astype(str), np.where(y, "bad", "good")]
    Path("table.csv").write_text("a,b,c,d,e,f,g,h,kind\n" + "\n".join(map(",".join, table)))
    np.savez("twice.npz", x=np.r_[x, x], y=np.r_[y, y])
    Path("cut.npz").write_bytes(Path("sample.npz").read_bytes()[:500])
    return x, y


def test_the_default_is_the_papers_setting():
    setting = {"n": 9600, "lam": 1e-4, "phi": 0.05}
    top = bt.peak(bt.Geometry.cifar10(), "attack_success", **setting)
    height = f"{top.attack_success():.4g} ± {top.uncertainty('attack_success'):#.2g}"
    assert f"Attack success peaks at α = {top.alpha:.4g}, where it is {height}." in run("").stdout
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


@pytest.mark.parametrize(
    "line",
    [
        "sample.npz",
        "bare.npz --trigger v.npy",
        "twice.npz --trigger v.npy",
        "table.csv --label kind --target bad --trigger v.npy",
    ],
)
def test_a_sample(data, line):
    (row,) = json.loads(run(f"--data {line} --no-intercept --alpha 1 --format json").stdout)["curve"]
    geometry = bt.Geometry.from_data(data[0].reshape(90, 8), data[1], np.eye(4, 2).ravel())
    s = bt.solve(geometry, n=90, lam=1e-4, phi=0.05, alpha=1, intercept=False)
    assert (row["h_v"], row["h_v_uncertainty"]) == pytest.approx((s.h_v, s.uncertainty("h_v")))


def test_what_is_dropped_or_replaced_is_said(data):
    printed = run("--data twice.npz --trigger quietest --intercept --lam 0.1 --alpha 1").stdout
    for words in ("90 of the 180 rows repeat", "rows chose the trigger", "n = 180 counts as 90", "Without poison"):
        assert words in printed


def test_the_attack_options_and_the_least_poison():
    line = "--isotropic 100 --kappa 0.2 --lam 0.1 --attack clean-label --lean 1/2 --label-noise 0.1 --alpha-test 6"
    report = json.loads(run(f"{line} --least-poison 0.9 --alpha 2 --format json").stdout)
    setting = {"n": 500, "lam": 0.1, "attack": "clean-label", "lean": 0.5, "label_noise": 0.1, "alpha_test": 6}
    least, geometry, (row,) = report["least_poison"], bt.Geometry.isotropic(100), report["curve"]
    s = bt.solve(geometry, phi=[least["phi"], least["phi"], 0], alpha=[least["alpha"], 2, 0], **setting)
    assert s.attack_success() == pytest.approx([0.9, row["attack_success"], row["success_without_poison"]])
    out_of_reach = run("--isotropic 100 --attack clean-label --lam 1 --least-poison 0.99 --alpha-test 0.01")
    assert (out_of_reach.exit_code, "no share of poison" in out_of_reach.stderr) == (1, True)


@pytest.mark.parametrize(("positive", "answer"), [(0.9, 1), (0.05, -1), (0.5, None)])
def test_a_model_that_answers_one_class_is_named(positive, answer):
    line = f"--isotropic 200 --n 400 --lam 1 --phi 0.05 --positive {positive} --intercept"
    printed = run(line).stdout
    assert ("answers one class" in printed, "Attack success peaks" in printed) == (bool(answer), answer != 1)
    assert json.loads(run(f"{line} --format json").stdout)["answers_only"] == answer


def test_json_keeps_every_field_of_version_1():
    released = json.loads((Path(__file__).parents[1] / "released" / "predict.json").read_text("utf-8"))
    report = json.loads(run("--isotropic 200 --n 400 --lam 0.1 --alpha 0,2,inf --format json").stdout)
    assert (released.pop("version"), report["version"]) == (1, 2)
    old, new = ([*each.pop("curve"), *each.pop("peaks").values()] for each in (released, report))
    assert released.items() <= report.items()
    for before, after in zip(old, new, strict=True):
        assert [type(after[name]) for name in before] == list(map(type, before.values()))
        assert [float(after[name]) for name in before] == pytest.approx(list(map(float, before.values())), 1e-9, 1e-12)


def test_a_long_curve_has_the_right_standard_errors():
    rows = list(csv.DictReader(run("--alpha 0:2:5000 --alpha 90:99:900 --alpha inf --format csv").stdout.splitlines()))
    some = [*rows[::97], rows[4999], rows[5001], rows[-1]]
    s = bt.solve(bt.Geometry.cifar10(), n=9600, lam=1e-4, phi=0.05, alpha=[row["alpha"] for row in some])
    assert [float(row["h_v_uncertainty"]) for row in some] == pytest.approx(s.uncertainty("h_v"), rel=1e-4)


def test_a_slow_machine_does_not_compile_for_a_short_curve(monkeypatch):
    monkeypatch.setattr(runner, "pace", runner.Pace(spent=100))
    assert run("--loss squared --intercept").exit_code == 0
    assert runner.pace == runner.Pace(spent=100)


def test_csv_keeps_every_digit():
    rows = list(csv.DictReader(run("--isotropic 9 --alpha 0,1e-7,1/3,inf --format csv").stdout.splitlines()))
    assert [float(row["alpha"]) for row in rows] == [0, 1e-7, 1 / 3, np.inf]


def test_a_plot_leaves_standard_output_clean(data):
    assert json.loads(run("--plot out.png --format json").stdout)["loss"] == "logistic"
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--lam -1", "lam must be positive"),
        ("--n many", "n must be"),
        ("--n 1.5", "--n must be a whole number"),
        ("--n 5 --kappa 1", "not both"),
        ("--alpha-test -1", "alpha_test must be at least 0"),
        ("--least-poison 0.9 --phi 0.1", "not both"),
        ("--least-poison 90", "success must be between 0 and 1"),
        ("--attack dirty", "attack must be one of"),
        ("--label kind", "need --data"),
        ("--data table.csv --label kind", "needs a --trigger"),
        ("--data sample.npz", "Pass --intercept if it has one"),
        ("--loss logit", "loss must be one of"),
        ("--alpha 0:1", "--alpha must be"),
        ("--alpha 0:1e999999999:3", "--alpha must be"),
        ("--alpha 0:1:99999999", "COUNT"),
        ("--digits 0", "digits must be"),
        ("--plot nowhere/out.png", "does not exist"),
        ("--plot out.txt", "--plot must be"),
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
        ("predict --help", "numpy"),
        ("predict", "sympy scipy numba matplotlib pandas torch empirics.linear empirics.exposure"),
    ],
)
def test_start_up_imports_only_what_runs(line, unwanted):
    code = f"import sys, backdoor_theory.cli as c; c.main({line.split()}, standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "click" in loaded.splitlines()[-1].split()
    assert not set(unwanted.split()) & set(loaded.splitlines()[-1].split())
