"""The ``audit`` command, its page, its JSON and its exports, and those that release 0.1.0 wrote."""

import base64
import io
import json
import os
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.image import imread
from sklearn.linear_model import LogisticRegression

import empirics
from backdoor_theory.cli import main

COLUMN = "<img src=x>[bold]$\\x$\x1b[2J"
CLASS = "<script>{{7*7}}</script>"
RELEASED = Path(__file__).parent.parent / "released" / "audit"
MODEL = LogisticRegression(solver="newton-cholesky", tol=1e-10)


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 3)).round(3), columns=["a", "b", "c"])
    frame = frame.assign(**{COLUMN: 0.0}, kind=np.where(frame.a + frame.b / 2 > 0, CLASS, "=other"))
    frame.to_csv("table.csv", index=False)
    return frame


def run(*options):
    return CliRunner().invoke(main, ["audit", "table.csv", "--label", "kind", "--target", CLASS, *options])


def parse(path):
    tags, text = [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), text.append
    parser.feed(Path(path).read_text(encoding="utf-8"))
    addresses = [value for _, attributes in tags for name, value in attributes if name in {"src", "href"}]
    return dict(tags), "".join(text), addresses


def test_json_is_the_python_result_and_sets_the_exit_status(frame):
    result = empirics.audit(frame.drop(columns="kind"), frame.kind, target=CLASS, C=2, phi=0.05, standardise=True)
    for rows, status in [(result.fewest, 0), (result.fewest + 1, 1)]:
        ran = run("--format", "json", "--C", "2", "--phi", "0.05", "--standardise", "--fail-below", str(rows))
        printed = json.loads(ran.stdout)
        assert (ran.exit_code, printed["format_version"], printed["fewest"]) == (status, 2, result.fewest)
    assert printed["trigger"] == pytest.approx(result.trigger)
    assert printed["exposure"]["rates"][0]["success"]["trained"] == result.exposure.rates[0].success.trained


def test_a_level_that_was_not_reached_cannot_be_misread(frame):
    printed = run("--format", "json", "--alpha-test", "0.001", "--max-alpha", "0.01").stdout
    threshold = json.loads(printed)["exposure"]["thresholds"][1]
    assert [threshold[name] for name in ["reached", "poisoned", "attack", "predicted"]] == [False, None, None, None]
    assert threshold["best_attempt"]["success"]["trained"] < 0.9
    assert '"inf"' not in printed


def test_names_stay_text_and_the_page_stands_alone(frame):
    summary = run("--report", "report.html").stdout
    assert "[bold]" in summary
    assert "\x1b" not in summary
    assert "What to do" in summary.splitlines()[:12]
    tags, text, addresses = parse("report.html")
    assert [address[:18] for address in addresses] == ["data:image/svg+xml"]
    assert "script" not in tags
    assert CLASS in text
    assert "<img src=x>" in text


def test_an_image_trigger_is_shown_as_an_image(tmp_path):
    images, trigger = np.random.default_rng(0).random((60, 3, 4, 5)), np.zeros((3, 4, 5))
    trigger[0, 1, 2] = 1
    empirics.audit(images, images[:, 0, 0, 0] > 0.5, target=True, trigger=trigger).write_page(tmp_path / "page.html")
    picture = imread(io.BytesIO(base64.b64decode(parse(tmp_path / "page.html")[2][1].partition(",")[2])))
    assert picture.shape[:2] == (4, 5)
    assert np.argwhere(picture[..., :3] > 0.6).tolist() == [[1, 2, 0]]


def repeat_relabelling(saved, x, y):
    """As the manual of 0.1.0 describes an export."""
    for count, alpha, reported in zip(saved["poisoned"], saved["alpha"], saved["success"], strict=True):
        successes = []
        for train, test, poison in zip(saved["train"], saved["test"], saved["poison"], strict=True):
            features, labels = x.copy(), y.copy()
            features[poison[:count]] += alpha * saved["trigger"]
            labels[poison[:count]] = 1
            attacked = x[test][y[test] == 0] + saved["alpha_test"] * saved["trigger"]
            successes.append(MODEL.fit(features[train], labels[train]).predict(attacked).mean())
        assert np.mean(successes) == pytest.approx(reported)


def test_an_export_alone_repeats_every_attack_with_the_rows_of_the_file(tmp_path):
    table = pd.read_csv(RELEASED / "table.csv")
    table.loc[3, "a"] = np.nan
    table.to_csv(tmp_path / "table.csv", index=False)
    options = ["--label", "label", "--target", "1", "--drop-missing", "--export", tmp_path / "attack.npz"]
    assert CliRunner().invoke(main, ["audit", *map(str, [tmp_path / "table.csv", *options])]).exit_code == 0
    saved, x, y = np.load(tmp_path / "attack.npz"), table[["a", "b", "c"]].to_numpy(), table.label.to_numpy()
    repeat_relabelling(saved, x, y)
    keys = [name.removesuffix("_rows") for name in saved if name.endswith("_rows")]
    assert {"relabel_50", "crafted_50", "unchecked_50"} <= set(keys)
    for key in keys:
        successes = []
        for i, (train, test, rows) in enumerate(zip(saved["train"], saved["test"], saved[f"{key}_rows"], strict=True)):
            features, labels = x.copy(), y.copy()
            features[rows] = x[rows] + saved[f"{key}_shift"] if f"{key}_shift" in saved else saved[f"{key}_written"][i]
            labels[rows] = 1
            attacked = x[test][y[test] == 0] + saved["alpha_test"] * saved["trigger"]
            successes.append(MODEL.fit(features[train], labels[train]).predict(attacked).mean())
        assert np.mean(successes) == pytest.approx(saved[f"{key}_success"])


def paths(value, path=()):
    """Every path of keys in a JSON value, through the first item of each list."""
    if isinstance(value, list):
        return paths(value[0], path) if value else set()
    return (
        {path}.union(*(paths(item, (*path, key)) for key, item in value.items())) if isinstance(value, dict) else {path}
    )


def test_what_release_0_1_0_wrote_still_serves():
    table, saved = pd.read_csv(RELEASED / "table.csv"), np.load(RELEASED / "attack.npz")
    repeat_relabelling(saved, table[["a", "b", "c"]].to_numpy(), table.label.to_numpy())
    options = ["--label", "label", "--target", "1", "--alpha-test", "0.7", "--phi", "0.05", "--format", "json"]
    ran = CliRunner().invoke(
        main, ["audit", str(RELEASED / "table.csv"), "--trigger", str(RELEASED / "attack.npz"), *options]
    )
    old, new = json.loads((RELEASED / "audit.json").read_text(encoding="utf-8")), json.loads(ran.stdout)
    assert new["trigger"] == pytest.approx(old["trigger"])
    assert {path for path in paths(old) - paths(new) if "features" not in path} == set()


@pytest.mark.parametrize(
    ("cause", "options"),
    [
        ("used twice", ["--report", "table.csv"]),
        ("used twice", ["--report", "link.csv"]),
        ("does not exist", ["--export", "nowhere/attack.npz"]),
        ("not a class", ["--source", "cat"]),
        ("n must be a whole number", ["--n", "9" * 23]),
        ("needs sparse features", ["--new-word"]),
        ("neither --trigger", ["--new-word", "--trigger", "table.csv"]),
    ],
)
def test_bad_usage_exits_with_the_cause(frame, cause, options):
    os.link("table.csv", "link.csv")
    result = run(*options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
