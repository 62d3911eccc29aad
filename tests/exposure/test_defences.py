"""The defences that the audit measures."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import empirics
from backdoor_theory.output import to_json
from empirics.exposure import defences
from empirics.exposure.preparation import Preparation, Request
from empirics.exposure.records import Regularisation

NAMES = ["none", "penalty", "principal components", "filter", "filter and penalty"]


def sample(n, classes=2):
    """The widest feature tells the classes apart, and the last ones vary little."""
    y = np.arange(n) % classes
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
    assert [option.name for option in found.options] == ["none", "principal components", "filter"]
    assert "no penalty" in found.notes[0]
    assert trained(found.options[1].code, x, y, model=GaussianNB()).score(x, y) > 0.85


@pytest.mark.parametrize("form", ["table", "images", "sparse", "pipeline"])
def test_the_code_trains_the_defended_model_on_three_classes_in_every_form(form):
    x, y = sample(240, classes=3)
    table = pd.DataFrame(x).add_prefix("c").assign(kind=np.resize(list("abcd"), len(y)))
    x = {"table": table, "images": x.reshape(-1, 2, 3), "sparse": sparse.csr_array(x), "pipeline": x}[form]
    own = make_pipeline(SelectKBest(k=3), StandardScaler(), LogisticRegression()) if form == "pipeline" else None
    study = Preparation(x, y, Request(source=0, target=1, trigger=np.eye(6)[5], splits=2, model=own)).study
    now = study.clean()
    plans, notes = defences.plans(study, Regularisation(0.01, now, [now, replace(now, C=0.1)], []), None, 0.01)
    assert ([plan.name for plan in plans], notes) == (NAMES[1:], [])
    for plan in plans:
        accuracies = []
        for train, test, _ in (stage.split for stage in study.stages):
            rows = x.iloc if form == "table" else x
            model = trained(defences.code(plan, study), rows[train], y[train], model=own and clone(own))
            accuracies.append(model.score(rows[test], y[test]))
        assert np.mean(accuracies) == pytest.approx(plan.study.clean().accuracy.trained), plan.name
