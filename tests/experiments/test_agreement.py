"""The test of agreement is itself tested: for false alarms, and for its power against wrong theories."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from empirics import agreement
from empirics.agreement import Agreement, compare
from empirics.experiment import Experiment
from empirics.figures._gaussian import Case, train_cases

ALPHA = [0, 1, 2, 4, 8]


def judge(samples, theory, n):
    return Agreement.of("", compare(range(len(theory)), {"h_v": samples}, {"h_v": theory}, n))


def test_gaps_are_students_t():
    samples = np.random.default_rng(0).normal(1, 0.1, (8, 5))
    t = stats.ttest_1samp(samples, 1).statistic
    found = judge(samples, np.ones(5), np.inf)
    assert [found.largest, found.excess, found.rms] == pytest.approx([abs(t).max(), abs(t).max(), np.mean(t**2) ** 0.5])
    assert 2 * stats.t.sf(found.limit, 7) * 5 == pytest.approx(agreement.LEVEL)


@pytest.mark.parametrize("trainings", [3, 16])
def test_false_alarms_are_as_rare_as_promised(monkeypatch, trainings):
    monkeypatch.setattr(agreement, "LEVEL", 0.1)
    draws = np.random.default_rng(0).normal(1, 0.1, (600, trainings, 12))
    alarms = sum(not judge(samples, np.ones(12), np.inf).agrees for samples in draws)
    low, high = stats.binom.interval(0.9999, len(draws), 0.1)
    assert low <= alarms <= high


def test_only_a_bias_of_order_one_over_n_is_forgiven():
    samples = np.random.default_rng(0).normal(1.02, 0.1, (10_000, 1))
    assert judge(samples, np.ones(1), 100).agrees
    assert not judge(samples, np.ones(1), 10_000).agrees


def test_constant_and_missing_values():
    assert judge(np.ones((5, 2)), np.ones(2), 1000).agrees
    assert not judge(np.ones((5, 2)), np.array([1, 2]), 1000).agrees
    assert not judge(np.ones((5, 2)), np.array([1, np.nan]), 1000).agrees


@pytest.fixture(scope="module", params=["squared", "logistic"])
def trained(request, tmp_path_factory):
    case = Case(request.param, p=200, n=1000)
    experiment = Experiment("smoke", tmp_path_factory.mktemp("runs"), jobs=1)
    return case, train_cases(experiment, [case], ALPHA, experiment.seeds(4), repeats=10)[0]


def test_the_theory_passes(trained):
    case, runs = trained
    assert Agreement.of("", case.compare(ALPHA, runs)).agrees


@pytest.mark.parametrize(
    "mistake", [{"n": np.inf}, {"lam": 0.6}, {"phi": 0.18}, {"var_v": 2.0}, {"loss": "exponential"}], ids=str
)
def test_a_wrong_theory_fails(trained, mistake):
    case, runs = trained
    assert not Agreement.of("", compare(ALPHA, runs, replace(case, **mistake).theory(ALPHA), case.n)).agrees
