import numpy as np
import pytest
from numpy.testing import assert_allclose

from backdoor_theory import InputError
from empirics.data import GaussianMixture, class_moments, split_images


def test_a_split_is_disjoint_and_centred_on_the_training_mean():
    images = np.arange(50, dtype=np.uint8)[:, None, None, None] * np.ones((4, 4, 3), np.uint8)
    y = np.where(np.arange(50) < 20, -1, 1)
    split = split_images(images, y, 0, dtype=np.float64)
    assert split.x.shape == (40, 4, 4, 3)
    assert_allclose(split.x.mean(axis=0), 0, atol=1e-15)
    values = 255 * np.concatenate([split.x, split.x_test])[:, 0, 0, 0]
    assert_allclose(np.sort(values) - values.min(), np.arange(50), atol=1e-12)
    assert np.array_equal(np.concatenate([split.y, split.y_test]), y[np.rint(values - values.min()).astype(int)])


def test_class_moments_are_the_papers():
    x, y = np.random.default_rng(0).normal(size=(30, 4)), np.where(np.arange(30) < 10, -1, 1)
    before = x.copy()
    mean, covariance = class_moments(x, y)
    pooled = (np.cov(x[:10].T) + np.cov(x[10:].T)) / 2
    assert_allclose(mean, x[10:].mean(axis=0))
    assert_allclose(covariance, pooled + 1e-4 * np.trace(pooled) / 4 * np.eye(4))
    assert np.array_equal(x, before)


@pytest.mark.parametrize(
    ("mixture", "mean", "covariance"),
    [
        (GaussianMixture.from_spectrum([4, 0.25, 0], [1, -2, 3], [2, 1, 1]), [1, 0, -2, 3], np.diag([4, 4, 0.25, 0])),
        (GaussianMixture.from_moments([1, 2], [[4, 1.5], [1.5, 1]]), [1, 2], np.array([[4, 1.5], [1.5, 1]])),
    ],
)
def test_samples_have_the_moments(mixture, mean, covariance):
    x, y = mixture.sample(200_000, 0)
    assert y.sum() == 0
    for label in (-1, 1):
        assert_allclose(x[y == label].mean(axis=0), label * np.array(mean), atol=0.03)
        assert_allclose(np.cov(x[y == label].T), covariance, atol=0.08)
    theta = np.arange(1.0, len(mean) + 1)
    assert mixture.margin_variance(theta) == pytest.approx(theta @ covariance @ theta)


@pytest.mark.parametrize(
    "call",
    [
        lambda: GaussianMixture.from_spectrum([1, -1], [1, 0]),
        lambda: GaussianMixture.from_spectrum([1, 1], [1]),
        lambda: GaussianMixture.from_spectrum(["one"], [1]),
        lambda: GaussianMixture.from_spectrum([1], [1], [1.5]),
        lambda: GaussianMixture.from_moments([1, 0], [[1, 2], [2, 1]]),
        lambda: GaussianMixture.from_moments([1, 0], [[1, 0.5], [0, 1]]),
        lambda: GaussianMixture.from_moments([1, np.nan], np.eye(2)),
        lambda: split_images(np.zeros((5, 3)), np.ones(5), n=5),
        lambda: class_moments(np.zeros((3, 2)), np.array([1, 1, -1])),
    ],
)
def test_bad_input(call):
    with pytest.raises(InputError):
        call()
