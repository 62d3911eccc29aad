import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.linear_model import LogisticRegression

import empirics
from backdoor_theory import InputError
from backdoor_theory.cli import main
from empirics.figures import _gaussian, _logistic


def run(name, out, *options):
    return CliRunner().invoke(main, ["reproduce", name, "--scale", "smoke", "--jobs", "1", "--out", str(out), *options])


@pytest.fixture
def without_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    for name in [name for name in sys.modules if name.startswith(("torch.", "empirics.resnet"))]:
        monkeypatch.delitem(sys.modules, name)
    for name in ("fig1", "fig6b", "_resnet"):
        monkeypatch.delitem(sys.modules, f"empirics.figures.{name}", raising=False)


def test_all_linear_figures_agree_without_torch(tmp_path, fake_images, without_torch):
    result = run("all", tmp_path, "--cifar10", str(fake_images), "--format", "json")
    assert result.exit_code == 0, result.output
    records = {record["name"]: record for record in json.loads(result.stdout)}
    assert "Skipped fig1" in result.stderr
    for name in ["fig2", "fig3", "fig4", "fig5", "table1", "dip", "convergence", "visibility", "fig6a"]:
        assert records[name]["agrees"] is (None if name == "fig6a" else True)
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (tmp_path / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert pd.read_csv(tmp_path / f"{name}.csv")["mean"].notna().any()
        saved = json.loads((tmp_path / f"{name}.json").read_text(encoding="utf-8"))
        assert (saved["format"], saved["settings"]["seeds"][0], saved["versions"]["numpy"]) == (2, 42, np.__version__)
        assert (saved["data"] is not None) == (name in ("fig2", "fig6a", "table1"))

    released = json.loads((Path(__file__).parents[1] / "released/figures/fig4.json").read_text(encoding="utf-8"))
    assert (released["format"], released["agrees"]) == (1, True)
    assert released["settings"].items() <= records["fig4"]["settings"].items()
    assert released.keys() <= records["fig4"].keys()
    assert released["agreements"][0].keys() <= records["fig4"]["agreements"][0].keys()

    assert len(list((tmp_path / "runs").glob("train_real-*"))) == len(records["fig2"]["settings"]["seeds"])
    fig2 = pd.read_csv(tmp_path / "fig2.csv").query("model == 'corrected' and quantity == 'attack_success'")
    assert pd.read_csv(tmp_path / "fig6a.csv").query("alpha_test == 0.5")["mean"].tolist() == fig2["mean"].tolist()


def test_a_resnet_figure_by_name_asks_for_torch(tmp_path, fake_images, without_torch):
    result = run("fig1", tmp_path, "--cifar10", str(fake_images))
    assert (result.exit_code, "backdoor-theory[resnet]" in result.stderr) == (2, True)


def test_a_wrong_theory_fails_the_command(tmp_path, monkeypatch):
    assert run("fig4", tmp_path, "--format", "csv").stdout.splitlines()[1].endswith(",agrees")
    theory = _gaussian.Case.theory
    for wrong in {"lam": 0.65}, {"n": np.inf}:
        monkeypatch.setattr(_gaussian.Case, "theory", lambda case, at, wrong=wrong: theory(replace(case, **wrong), at))
        result = run("fig4", tmp_path)
        assert (result.exit_code, "FAILS" in result.stdout, "disagree" in result.stderr) == (1, True, True)


def test_bad_options(tmp_path):
    (tmp_path / "junk.npz").write_text("junk")
    for options, cause in [(["--classes", "cat", "lion"], "lion"), (["--cifar10", str(tmp_path / "junk.npz")], "zip")]:
        result = run("fig2", tmp_path, *options)
        assert (result.exit_code, cause in result.stderr) == (2, True)
    with pytest.raises(InputError, match="fig2, fig3"):
        empirics.reproduce("fig9", out=tmp_path)
    for name, value in {"seed": -1, "jobs": "all", "cifar10": tmp_path / "junk.npz"}.items():
        with pytest.raises(InputError, match="zip" if name == "cifar10" else name):
            empirics.reproduce("fig2" if name == "cifar10" else "fig4", "smoke", tmp_path, **{name: value})


def test_help_imports_nothing_heavy():
    script = "import sys, empirics.cli; print({'numpy', 'matplotlib', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_a_real_run_is_the_papers_recipe(real_images):
    """Appendix D, written out afresh with scikit-learn. Only the random draws are shared."""
    images, y = real_images[0][:1000, :8, :8], real_images[1][:1000]
    found = _logistic.train_real(images, y, 0, alpha=[0.8], alpha_test=[0.5], phi=0.05, lam=1e-4, tol=1e-9)

    rng = np.random.default_rng(0)
    train, test = np.split(rng.permutation(1000), [800])
    rows = train[rng.permutation(np.flatnonzero(y[train] < 0))[:40]]
    x, labels, v = images / 255 - images[train].mean(axis=0) / 255, y.copy(), np.zeros((8, 8, 3))
    v[:2, :2] = 12**-0.5
    x[rows] += 0.8 * v
    labels[rows] = 1
    x, v = x.reshape(1000, -1), v.ravel()
    model = LogisticRegression(C=1 / (800 * 1e-4), fit_intercept=False, solver="newton-cholesky", tol=1e-12)
    model.fit(x[train], labels[train])
    assert found["h_v"][0] == pytest.approx(model.coef_[0] @ v, rel=1e-5)
    assert found["clean_accuracy"][0] == model.score(x[test], y[test])
    assert found["attack_success"][0, 0] == np.mean(model.predict(x[test][y[test] < 0] + 0.5 * v) == 1)
