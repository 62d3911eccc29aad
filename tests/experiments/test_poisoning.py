import numpy as np
import pytest
from numpy.testing import assert_allclose

from backdoor_theory import Geometry, InputError
from backdoor_theory.model.mixture import Component
from empirics import poisoning
from empirics.data import split_images

Y = np.resize([-1, 1], 100)


def test_the_patch_covers_all_channels_of_the_corner():
    v = poisoning.patch_trigger()
    assert_allclose(0.5 * v[:2, :2], 0.1443, atol=1e-4)
    assert np.count_nonzero(v) == 12
    assert np.argwhere(poisoning.patch_trigger((5, 4), 1, at=(4, 2))).tolist() == [[4, 2]]


def test_poison_moves_its_rows_by_alpha_without_clipping():
    split = split_images(np.full((125, 32, 32, 3), 255, np.uint8), np.resize([-1, 1], 125), 0)
    rows = poisoning.choose_poisoned(split.y, 0.05, 0)
    x, y = poisoning.poison(split.x, split.y, 7 * poisoning.patch_trigger(), rows, 20)
    assert x.dtype == np.float32
    assert_allclose(np.linalg.norm((x - split.x).reshape(100, -1), axis=1), 20 * np.isin(range(100), rows), rtol=1e-6)
    assert np.array_equal(np.flatnonzero(y != split.y), rows)


def test_phi_is_a_share_of_all_samples_taken_from_class_minus_one():
    few, many = (poisoning.choose_poisoned(Y, phi, 3) for phi in (0.07, 0.5))
    assert len(few) == 7
    assert set(few) < set(many) == set(range(0, 100, 2))
    x, y = poisoning.poison(np.zeros((100, 2), int), Y, [1, 1], [], 1)
    assert not x.any()
    assert np.array_equal(y, Y)


def test_attack_success_counts_only_class_minus_one():
    x, y = np.array([[-1, 0], [-3, 0], [1, 0], [1, 0]]), [-1, -1, 1, 1]
    ignores_trigger, backdoored, always_wrong = [1, 0], [1, 4], [-1, 0]
    models = np.array([ignores_trigger, backdoored, always_wrong]).T
    assert poisoning.attack_success(lambda x: x @ models, x, y, [0, 9], 0.5).tolist() == [0, 0.5, 1]
    assert poisoning.clean_accuracy(lambda x: x @ models, x, y).tolist() == [1, 1, 0]
    assert poisoning.attack_success(lambda x: x @ backdoored, x, y, [0, 1], 1) == 1


def test_eigenvector_and_random_triggers():
    covariance = np.array([[2, 1, 0], [1, 3, 0], [0, 0, 0.1]])
    variances, triggers = poisoning.eigenvector_triggers(covariance)
    assert_allclose(triggers @ covariance @ triggers.T, np.diag(variances), atol=1e-14)
    assert_allclose(triggers[0], [0, 0, 1])
    v = poisoning.random_trigger((4, 4, 3), 0)
    assert np.linalg.norm(v) == pytest.approx(1)
    assert np.array_equal(v, poisoning.random_trigger((4, 4, 3), 0))
    assert_allclose(poisoning.unit_trigger([3e200, 4e200]), [0.6, 0.8])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: poisoning.attack_success(np.ravel, [[1], [2]], [1, 1], [1], 1), "none"),
        (lambda: poisoning.attack_success(np.ravel, [[1], [2]], [0, 0], [1], 1), "two classes"),
        (lambda: poisoning.clean_accuracy(lambda x: np.nan * x, [[1], [2]], [-1, 1]), "not numbers"),
        (lambda: poisoning.choose_poisoned(Y, 0.6), "between 0 and 0.5"),
        (lambda: poisoning.choose_poisoned(Y, np.nan), "finite"),
        (lambda: poisoning.poison(np.zeros((100, 1)), Y, [1], [1], 1), "takes rows of class -1"),
        (lambda: poisoning.add_trigger(np.zeros((1, 3, 16, 16)), poisoning.patch_trigger(), 1), "shape"),
        (lambda: poisoning.unit_trigger([0, 0]), "must not be zero"),
        (lambda: poisoning.patch_trigger(at=(31, 0)), "does not fit"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_a_clean_label_attack_chooses_rows_of_the_target_class():
    rows = poisoning.choose_poisoned(np.where(Y > 0, "spam", "ham"), 0.2, 0, attack="clean-label")
    assert Y[rows].tolist() == [1] * 20


def test_a_mixture_is_drawn_with_its_shares_labels_means_and_scales():
    covariance = np.array([[2, 1], [1, 3]])
    geometry = Geometry.from_moments([1, 1], covariance, [0, 5])
    mixture = [Component(0.7, -1, (-1, 0), scale=2), Component(0, 1, (1, 0)), Component(0.3, 1, (0.5, 3), scale=0)]
    x, y, component = poisoning.draw_mixture(geometry, mixture, 20_000, 0)
    assert np.bincount(component).tolist() == [14_000, 0, 6_000]
    assert np.array_equal(y, np.where(component == 0, -1, 1))
    assert_allclose(x[component == 2], [[0.5, 3.5]] * 6_000)
    assert_allclose(x[component == 0].mean(axis=0), [-1, -1], atol=0.08)
    assert_allclose(np.cov(x[component == 0].T), 2 * covariance, atol=0.25)
    for wrong, cause in [(mixture[:2], "sum of the shares"), ([Component(1, 1, (1, 0, 0))], "2 coefficients")]:
        with pytest.raises(InputError, match=cause):
            poisoning.draw_mixture(geometry, wrong, 10)
