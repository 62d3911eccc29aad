import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from backdoor_theory.cli import main
from empirics.figures import fig1
from empirics.figures._resnet import SCALES
from empirics.resnet.hardware import one_torch_thread


def reproduce(name, out):
    options = ["--scale", "smoke", "--jobs", "1", "--out", out, "--cifar10", out / "images.npz"]
    return CliRunner().invoke(main, ["reproduce", name, *map(str, options)])


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out, rng = tmp_path_factory.mktemp("fig1"), np.random.default_rng(0)
    y = rng.integers(2, size=7680)
    x = rng.integers(0, 128, (len(y), 32, 32, 3), dtype=np.uint8)
    x[y > 0, :, :, 0] += 15
    np.savez(out / "images.npz", x=x, y=y)
    with one_torch_thread():
        done = reproduce("fig1", out)
    assert done.exit_code == 0, done.output
    return out


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "out")


def test_figure_1_records_every_run_the_theory_and_its_scale(out):
    table, record = pd.read_csv(out / "fig1.csv"), json.loads((out / "fig1.json").read_text(encoding="utf-8"))
    trained = table[table.model == "resnet"]
    assert set(trained.seed) == {42, 43}
    assert set(trained.phi) == {0, 0.05}
    assert set(trained.trigger) == set(table[table.model == "theory"].trigger)
    assert trained.trigger.nunique() == 4
    assert table.attack_success.between(0, 1).all()
    assert (record["scale"], record["settings"]["width"]) == ("smoke", 8)
    assert "0 of 14 runs diverged" in record["findings"][-1]


def test_figure_6b_reuses_the_networks_of_figure_1(out):
    saved = {path: path.stat().st_mtime_ns for path in (out / "runs").iterdir()}
    assert reproduce("fig6b", out).exit_code == 0
    assert {path: path.stat().st_mtime_ns for path in (out / "runs").iterdir()} == saved
    runs = pd.read_csv(out / "fig1.csv").query("model == 'resnet' and trigger == 'patch' and phi > 0")
    means = runs.groupby(["alpha_test", "alpha"]).attack_success.mean()
    np.testing.assert_allclose(pd.read_csv(out / "fig6b.csv")["mean"], means)


def diverge(out, seed):
    for path in (out / "runs").glob("poisoned_resnet-*"):
        run = json.loads(path.read_bytes())
        if (run["settings"]["seed"], run["settings"]["alpha"]) == (seed, 0.75):
            run["result"] = {"accuracy": np.nan, "attack_success": [np.nan] * len(run["settings"]["probes"])}
            run["arrays"]["result"] = {name: run["arrays"]["result"][name] for name in run["result"]}
            path.write_text(json.dumps(run))


def test_a_diverged_run_is_named_and_not_averaged(out, monkeypatch):
    before = pd.read_csv(out / "fig1.csv").query("seed == 42 and trigger == 'patch' and phi > 0")
    diverge(out, 43)
    failed = reproduce("fig6b", out)
    assert failed.exit_code == 1
    assert "seed 43, φ = 0.05, patch, α = 0.75" in failed.output

    monkeypatch.setitem(SCALES, "smoke", replace(SCALES["smoke"], seeds=3))
    done = reproduce("fig6b", out)
    assert "1 of 9 runs diverged" in " ".join(done.output.split())
    runs = [json.loads(path.read_bytes()) for path in (out / "runs").glob("poisoned_resnet-*")]
    [third] = [run["result"] for run in runs if (run["settings"]["seed"], run["settings"]["alpha"]) == (44, 1.5)]
    expected = (before.query("alpha == 1.5").attack_success + third["attack_success"]) / 2
    np.testing.assert_allclose(pd.read_csv(out / "fig6b.csv").query("alpha == 1.5")["mean"], expected)


@pytest.mark.parametrize(
    ("curve", "verdicts"),
    [
        ([0.1, 0.3, 0.5, 0.7], ["appeared", "contradicted", "contradicted"]),
        ([0.2, 0.6, 0.6, 0.2], ["not shown", "appeared", "not shown"]),
        ([0.7, 0.5, 0.3, 0.1], ["contradicted", "contradicted", "appeared"]),
    ],
)
def test_each_verdict_needs_its_own_shape(curve, verdicts):
    x, runs = np.arange(1.0, 5), curve + np.outer([-1, 0, 1], [0.01, -0.02, 0.02, 0.03])
    control = runs[:, 0]
    found = [
        fig1.accuracy_finding(x, runs, control),
        fig1.peak_finding(x, runs, control),
        fig1.direction_finding(x, runs),
    ]
    assert [sentence.split(": ")[1].split(".")[0].split(" (")[0] for sentence in found] == verdicts
