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


def judge(samples, theory, n, groups=1):
    return Agreement.of("", compare(range(len(theory)), {"h_v": samples}, {"h_v": theory}, n), groups=groups)


def test_gaps_are_students_t():
    samples = np.random.default_rng(0).normal(1, 0.1, (8, 5))
    t = stats.ttest_1samp(samples, 1).statistic
    found = judge(samples, np.ones(5), np.inf)
    assert [found.largest, found.excess, found.rms] == pytest.approx([abs(t).max(), abs(t).max(), np.mean(t**2) ** 0.5])
    assert 2 * stats.t.sf(found.limit, 7) * 5 == pytest.approx(agreement.LEVEL / 2)
    assert 2 * stats.t.sf(found.rms_limit, 7) == pytest.approx(agreement.LEVEL / 2)


@pytest.mark.parametrize("trainings", [3, 16])
def test_false_alarms_are_as_rare_as_promised(monkeypatch, trainings):
    monkeypatch.setattr(agreement, "LEVEL", 0.1)
    draws = np.random.default_rng(0).normal(1, 0.1, (600, trainings, 12))
    alarms = sum(not judge(samples, np.ones(12), np.inf).agrees for samples in draws)
    assert stats.binom.ppf(1e-4, len(draws), 0.05) <= alarms <= stats.binom.isf(1e-4, len(draws), 0.1)


def test_points_that_move_together_raise_no_more_false_alarms(monkeypatch):
    monkeypatch.setattr(agreement, "LEVEL", 0.1)
    draws = np.random.default_rng(0).normal(1, 0.1, (600, 8, 3)).repeat(4, axis=2)
    alarms = sum(not judge(samples, np.ones(12), np.inf, groups=3).agrees for samples in draws)
    assert 0 < alarms <= stats.binom.isf(1e-4, len(draws), 0.1)


def test_a_theory_that_is_a_little_off_everywhere_fails():
    samples = np.random.default_rng(0).normal(1, 0.1, (8, 30))
    theory = samples.mean(axis=0) + 5 * stats.sem(samples)
    found = judge(samples, theory, np.inf, groups=30)
    assert (found.excess < found.limit, found.agrees) == (True, False)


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
