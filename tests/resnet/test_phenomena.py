import numpy as np
import pytest
from scipy import stats

from empirics.resnet.phenomena import Estimate, rank_correlation, reversed_pairs, rise_and_fall, slope, verdict


def test_an_estimate_is_students_interval():
    values = np.array([0.3, 0.5, 0.4])
    estimate = Estimate.of(values)
    interval = stats.ttest_1samp(values, 0).confidence_interval()
    assert (estimate.mean - estimate.error(), estimate.mean + estimate.error()) == pytest.approx(interval)
    assert f"{estimate:+.2f}" == "+0.40 ± 0.25"
    assert [Estimate.of(values + shift).sign() for shift in (0, -0.3, -1)] == [1, 0, -1]


def test_a_slope_ignores_the_level_of_each_seed():
    x = np.linspace(0, 1.5, 7)
    trend = slope(x, 0.02 * x + np.array([[0.1], [0.5], [0.9]]))
    assert (trend.mean, trend.error()) == pytest.approx((0.02, 0))


def test_a_peak_rises_and_falls_and_a_monotone_curve_does_not_fall():
    levels = np.array([[0.0], [0.1], [0.2]])
    assert [part.mean for part in rise_and_fall(levels + np.array([0, 3, 5, 4, 1]))] == pytest.approx([5, 4])
    assert [part.sign() for part in rise_and_fall(levels + np.arange(5))] == [1, -1]


def test_noise_has_no_peak():
    """Read at the maximum of their mean, these curves would rise by 0.8 on average."""
    noise = np.random.default_rng(0).normal(size=(1000, 5, 20))
    assert np.mean([rise_and_fall(curves)[0].mean for curves in noise]) == pytest.approx(0, abs=0.1)


def test_rank_correlation_sees_only_the_order_and_a_flat_curve_has_none():
    x = np.geomspace(1e-5, 10, 6)
    assert rank_correlation(x, np.array([1 / x, -np.log(x), np.ones(6)])).mean == pytest.approx(-2 / 3)


@pytest.mark.parametrize("seeds", [2, 5, 10])
def test_the_detectable_effect_is_found_four_times_in_five(seeds):
    effect = Estimate(0, 1 / np.sqrt(seeds), seeds).detectable
    draws = np.random.default_rng(0).normal(effect, 1, (20_000, seeds))
    found = stats.ttest_1samp(draws, 0, axis=1).confidence_interval().low > 0
    assert found.mean() == pytest.approx(0.8, abs=0.01)


def test_a_verdict_needs_every_effect():
    up, down, unclear = Estimate(1, 0.1, 5), Estimate(-1, 0.1, 5), Estimate(0.1, 0.1, 5)
    assert [verdict(up, up), verdict(up, down), verdict(unclear, down)] == ["appeared", "contradicted", "contradicted"]
    assert verdict(up, unclear) == "not shown (the test had a chance of 80% to detect an effect of 0.38)"


def test_only_a_reliable_reversal_counts():
    noise = np.random.default_rng(0).normal(0, 0.01, (5, 4))
    assert reversed_pairs(np.array([4, 3, 2, 1]), noise + np.array([0.9, 0.2, 0.6, 0.2])) == [(1, 2)]
