"""The defences that the audit measures."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import empirics
from backdoor_theory.output import to_json
from empirics.exposure import defences
from empirics.exposure.preparation import Preparation, Request

NAMES = ["none", "penalty", "quiet directions", "filter", "filter and penalty"]


def sample(n):
    """One loud feature tells the classes apart, and the last ones are quiet."""
    y = np.arange(n) % 2
    return (np.random.default_rng(0).standard_normal((n, 6)) + 3 * np.outer(y, np.eye(6)[0])) * 0.5 ** np.arange(6), y


@pytest.fixture(scope="module")
def audited():
    x, y = sample(480)
    return x, y, empirics.audit(x, y, target=1, trigger=np.eye(6)[5], alpha_test=1.5, splits=2, defences=True)


def trained(code, x, y, **names):
    exec(code, names := {"x": x, "y": y, **names})
    return names["model"]


def test_each_defence_s_code_repeats_its_figures(audited):
    x, y, result = audited
    assert [option.name for option in result.defences.options] == NAMES
    for option in result.defences.options:
        attack, accuracies, successes = option.attackers["relabel"].attack, [], []
        for split in result.splits:
            accuracies.append(trained(option.code, x[split.train], y[split.train]).score(x[split.test], y[split.test]))
            model = trained(option.code, *result.training_set(x, y, attack, split))
            successes.append(model.predict(x[split.test[y[split.test] == 0]] + 1.5 * result.trigger).mean())
        assert np.mean(accuracies) == pytest.approx(option.accuracy.trained, abs=0.01), option.name
        assert np.mean(successes) == pytest.approx(attack.success.trained, abs=0.03), option.name


def test_the_recommended_defence_is_affordable_and_helps(audited):
    result = audited[2]
    best = result.defences.recommended
    assert result.defences.options[0].fewest == result.fewest
    assert best.accuracy_cost <= 0.01
    assert best.fewest is None or best.fewest > result.fewest


def test_the_filter_removes_the_attack_on_the_undefended_model(audited):
    x, y, result = audited
    attack, split = result.exposure.thresholds[1].attack, result.splits[0]
    poisoned, victims = result.training_set(x, y, attack, split), x[y == 0] + 1.5 * result.trigger
    assert LogisticRegression().fit(*poisoned).predict(victims).mean() > 0.8
    assert trained(result.defences.options[3].code, *poisoned).predict(victims).mean() < 0.3


def test_every_form_of_the_report_has_the_recommendation(audited, tmp_path):
    result = audited[2]
    best = result.defences.recommended
    result.write_page(tmp_path / "page.html")
    for text in [str(result), (tmp_path / "page.html").read_text(encoding="utf-8")]:
        assert best.code.splitlines()[-1] in map(str.strip, text.splitlines())
        assert "--defences" not in text
    assert json.loads(to_json(result.to_dict()))["defences"]["recommended"]["code"] == best.code


def test_a_model_without_a_penalty_and_a_trigger_of_the_attacker_s_choice():
    x, y = sample(180)
    found = empirics.audit(x, y, target=1, model=GaussianNB(), splits=2, defences=True).defences
    assert [option.name for option in found.options] == ["none", "quiet directions", "filter"]
    assert "no penalty" in found.notes[0]
    assert trained(found.options[1].code, x, y, model=GaussianNB()).score(x, y) > 0.85


@pytest.mark.parametrize("form", ["table", "images", "sparse"])
def test_quiet_directions_are_dropped_from_every_form_of_features(form):
    x, y = sample(240)
    table = pd.DataFrame(x).add_prefix("c").assign(kind=np.resize(["a", "b", "c"], len(y)))
    x = {"table": table, "images": x.reshape(-1, 2, 3), "sparse": sparse.csr_array(x)}[form]
    prepared = Preparation(x, y, Request(target=1, trigger=np.eye(6)[5], splits=2))
    plan = defences._loud_directions(prepared.study, 0.01, prepared.yardstick)
    assert plan.study.clean().accuracy.trained > 0.8
    code = "\n".join([*defences._default_model(prepared.study), *plan.setup, "model.fit(x, y)"])
    assert trained(code, x, y)[0].n_components < 6
