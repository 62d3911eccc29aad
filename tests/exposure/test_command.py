"""The ``audit`` command, its page and its JSON."""

import json
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import empirics
from backdoor_theory.cli import main

COLUMN = "<img src=x>[bold]$\\x$\x1b[2J"
CLASS = "<script>{{7*7}}</script>"


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)).round(3), columns=["a", "b", "c"])
    frame = frame.assign(**{COLUMN: 0.0}, kind=np.where(frame.a + frame.b / 2 > 0, CLASS, "=other"))
    frame.to_csv("table.csv", index=False)
    return frame


def run(*options):
    return CliRunner().invoke(main, ["audit", "table.csv", "--label", "kind", "--target", CLASS, *options])


def test_json_is_the_python_result(frame):
    printed = json.loads(run("--format", "json", "--C", "2", "--phi", "0.05").stdout)
    result = empirics.audit(frame.drop(columns="kind"), frame.kind, target=CLASS, C=2, phi=0.05)
    assert (printed["format_version"], printed["source"]) == (1, "=other")
    assert printed["trigger"] == pytest.approx(result.trigger)
    assert printed["exposure"]["rates"][0]["success"] == pytest.approx(vars(result.exposure.rates[0].success))


def test_names_stay_text_and_the_page_stands_alone(frame, tmp_path):
    summary = run("--report", "report.html").stdout
    assert "[bold]" in summary
    assert "\x1b" not in summary
    tags, text = [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), text.append
    parser.feed((tmp_path / "report.html").read_text(encoding="utf-8"))
    addresses = [value for _, attributes in tags for name, value in attributes if name in {"src", "href"}]
    assert [address[:18] for address in addresses] == ["data:image/svg+xml"] * 4
    assert "script" not in dict(tags)
    assert [tag for tag, _ in tags].count("table") == 4
    assert CLASS in "".join(text)
    assert "<img src=x>" in "".join(text)


def test_an_export_serves_as_a_trigger(frame):
    first = json.loads(run("--format", "json", "--export", "attack.npz").stdout)
    assert json.loads(run("--format", "json", "--trigger", "attack.npz").stdout)["trigger"] == first["trigger"]


@pytest.mark.parametrize(
    ("cause", "options"),
    [
        ("used twice", ["--report", "table.csv"]),
        ("does not exist", ["--export", "nowhere/attack.npz"]),
        ("one character", ["--sep", "::"]),
        ("is not known", ["--encoding", "klingon"]),
        ("No columns are called 'z'", ["--ignore", "z"]),
        ("not a class", ["--source", "cat"]),
    ],
)
def test_bad_usage_exits_with_the_cause(frame, cause, options):
    result = run(*options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
