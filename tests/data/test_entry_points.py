"""What one function or command accepts, all of them accept, with the result of the plain array or table."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse

import backdoor_theory as bt
import empirics
from backdoor_theory.cli import main

CASES = Path(__file__).with_name("cases")
REFERENCE = np.loadtxt(CASES / "reference.csv", delimiter=",", skiprows=1)
COLOURS = np.arange(60) % 3 == 0
X = np.c_[(8 * REFERENCE[:, :3]).round() / 8, COLOURS, ~COLOURS]  # eighths, which every floating type holds exactly
Y, TRIGGER = REFERENCE[:, 3].astype(int), np.array([0.0, 1, 0, 0, 0])


def fit_path(x, y, trigger):
    poisoned = np.flatnonzero(Y == 0)[:3]
    return empirics.fit_path(x, y, trigger=trigger, poisoned=poisoned, alpha=2, lam=0.1, intercept=True).coef


def from_data(x, y, trigger):
    geometry = bt.Geometry.from_data(x, y, trigger)
    return [*geometry.eigenvalues, *geometry.to_features(geometry.mean), *geometry.to_features(geometry.trigger)]


def scan(x, y, trigger):
    return empirics.scan(x, y).scores


def audit(x, y, trigger):
    result = empirics.audit(x, y, target=y[1], trigger=trigger, alpha_test=3, phi=0.1)
    return [*result.trigger, result.exposure.rates[0].success.trained, result.exposure.thresholds[0].attack.poisoned]


def tensors():
    torch = pytest.importorskip("torch")
    return torch.tensor(X, requires_grad=True).bfloat16(), torch.tensor(Y), torch.tensor(TRIGGER, requires_grad=True)


def table():
    frame = pd.DataFrame({"a": X[:, 0].astype(str), "e": list(X[:, 1:3]), "colour": np.where(COLOURS, "blue", "red")})
    return frame, pd.Series(["ham", "spam", " Ham"] + [["ham", "spam"][label] for label in Y[3:]]), {"e[0]": 1}


FORMS = {
    "tensors": tensors,
    "table": table,
    "sparse": lambda: (sparse.coo_matrix(X), np.where(Y, "+1", "-1").tolist(), sparse.csr_array(TRIGGER[None])),
    "images": lambda: (X.reshape(60, 1, 5).tolist(), Y[:, None] == 1, TRIGGER.reshape(1, 5)),
}


@pytest.fixture(scope="module", params=[fit_path, from_data, scan, audit])
def function_and_result(request):
    return request.param, request.param(X, Y, TRIGGER)


@pytest.mark.parametrize("form", FORMS)
def test_every_function_takes_every_form(function_and_result, form):
    function, expected = function_and_result
    assert np.ptp(expected) > 0
    np.testing.assert_allclose(function(*FORMS[form]()), expected, rtol=1e-4, atol=1e-6)  # single precision


@pytest.mark.parametrize("function", [fit_path, from_data, scan, audit])
@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        (np.where(X[4, 0] == X, np.nan, X), Y, "must be finite"),
        (X, Y[1:], "one label for each of the 60 rows"),
        (X, [*Y[1:], None], "row 59 is missing"),
        (X, ["q", "Q", "r"] * 20, "Which is meant"),
    ],
)
def test_every_function_refuses_with_the_same_cause(function, x, y, cause):
    with pytest.raises(bt.InputError, match=cause):
        function(x, y, TRIGGER)


COMMANDS = {
    "audit": (["audit", "--target", "1", "--trigger", "v.txt", "--phi", "0.1"], "attackers"),
    "scan": (["scan"], "scores"),
    "predict": (["predict", "--intercept", "--lam", "0.1", "--alpha", "1", "--trigger", "v.txt", "--data"], "curve"),
}


@pytest.mark.parametrize(("command", "field"), COMMANDS.values(), ids=COMMANDS)
def test_every_command_takes_the_same_files_and_options(command, field, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("v.txt").write_text("0 1 0")
    Path("bare.txt").write_text((CASES / "reference.csv").read_text().partition("\n")[2].replace(",", " "))

    def run(file, *options):
        result = CliRunner().invoke(main, [*command, str(file), *options, "--format", "json"])
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)[field]

    expected = run(CASES / "reference.csv", "--label", "label")
    assert run(CASES / "reference.libsvm") == expected
    assert run("bare.txt", "--no-header", "--label", "-1") == expected


@pytest.mark.parametrize(
    "arguments",
    [
        ["audit", str(CASES / "reference.csv"), "--label", "label", "--target", "1", "--encoding", "hex"],
        ["audit", str(CASES / "reference.csv"), "--label", "label", "--target", "1", "--n", "9" * 23],
        ["predict", "--isotropic", "10", "--n", "1.5"],
        ["predict", "--isotropic", "10", "--alpha-test", "-1"],
    ],
)
def test_an_impossible_option_gets_one_message(arguments):
    result = CliRunner().invoke(main, arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert arguments[-2].strip("-").replace("-", "_") in result.stderr.replace("-", "_")
