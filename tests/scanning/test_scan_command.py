"""The ``scan`` command."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from backdoor_theory.cli import main

POISONED = list(range(0, 40, 2))


def table(poisoned):
    rng = np.random.default_rng(0)
    y = np.arange(600) % 2
    frame = pd.DataFrame(rng.standard_normal((600, 4)) + np.outer(y, [2, 2, 0, 0]), columns=["a", "b", "c", "$d^$"])
    frame.loc[poisoned, "$d^$"] += 15
    y[poisoned] = 1
    return frame.assign(kind=np.array(["ham", "=spam"])[y]).round(3)


def run(folder, frame, *options):
    frame.to_csv(folder / "mail.csv", index=False)
    return CliRunner().invoke(main, ["scan", str(folder / "mail.csv"), "--label", "kind", *map(str, options)])


def test_an_alarm_exits_with_1_and_writes_the_files(tmp_path):
    frame, (cleaned, scores, picture) = table(POISONED), (tmp_path / name for name in ["a.csv", "b.csv", "c.png"])
    result = run(tmp_path, frame, "--cleaned", cleaned, "--scores", scores, "--picture", picture)
    assert result.exit_code == 1
    assert "20 rows labelled '=spam' look like 'ham'" in result.stdout
    assert pd.read_csv(tmp_path / "mail.csv").equals(frame)
    assert pd.read_csv(cleaned).equals(frame.drop(POISONED).reset_index(drop=True))
    assert pd.read_csv(scores).query("drop == 1").row.tolist() == POISONED
    assert "'=spam" in scores.read_text()
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_no_alarm_exits_with_0(tmp_path):
    result = run(tmp_path, table([]), "--cleaned", tmp_path / "kept.csv")
    assert result.exit_code == 0
    assert "No alarm is not proof" in result.stdout
    assert (tmp_path / "kept.csv").read_bytes() == (tmp_path / "mail.csv").read_bytes()


def test_json_counts_rows_as_the_file_does(tmp_path):
    frame = table(POISONED)
    frame.loc[1, "a"] = np.nan
    found = json.loads(run(tmp_path, frame, "--drop-missing", "--format", "json").stdout)
    assert (found["alarm"], found["source"], found["target"], found["rows"]) == (True, "ham", "=spam", POISONED)
    assert found["scores"][1] is None
    assert found["features"][np.argmax(found["trigger"])] == "$d^$"
    assert found["effect"]["after"]["success"] < found["effect"]["before"]["success"]


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--cleaned", "mail.csv", "used twice"),
        ("--scores", "absent/scores.csv", "does not exist"),
        ("--picture", "trigger.doc", "must end in"),
        ("--image-shape", "3,3", "cannot hold"),
        ("--image-shape", "large", "whole numbers"),
        ("--C", "nan", "C must be"),
    ],
)
def test_bad_options_exit_with_2(tmp_path, monkeypatch, option, value, message):
    monkeypatch.chdir(tmp_path)
    result = run(tmp_path, table([]), option, value)
    assert result.exit_code == 2
    assert message in result.stderr
