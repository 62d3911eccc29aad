"""Every attack of fit_path against scikit-learn, trained on rows that were poisoned here."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge

import backdoor_theory as bt
from empirics import Trainer, fit_path
from empirics.poisoning import poison

SHAPES = pytest.mark.parametrize(("n", "p"), [(120, 10), (30, 70), (3600, 4)])
LOSSES = pytest.mark.parametrize("loss", ["logistic", "squared"])
LAM = 0.01


def sample(n, p):
    rng = np.random.default_rng(0)
    y = np.resize([-1, 1], n)
    v = rng.standard_normal(p)
    return rng.standard_normal((n, p)) + y[:, None] / np.sqrt(p) + 0.5, y, v / np.linalg.norm(v)


def assert_is_scikit_learns(fit, x, y, loss="logistic", weights=None):
    total = len(y) if weights is None else weights.sum()
    model = LogisticRegression(C=1 / (total * LAM), solver="newton-cholesky", tol=1e-13)
    model = (Ridge(alpha=total * LAM, solver="svd") if loss == "squared" else model).fit(x, y, weights)
    assert np.linalg.norm(fit.coef - model.coef_) < 2e-7 * np.linalg.norm(model.coef_)
    assert fit.intercept == pytest.approx(model.intercept_, abs=1e-5)


@SHAPES
@LOSSES
@pytest.mark.parametrize(("attack", "source"), [("relabel", -1), ("clean-label", 1)])
def test_named_attacks_may_lean(attack, source, loss, n, p):
    x, y, v = sample(n, p)
    rows, alphas, leans = np.flatnonzero(y == source)[: n // 10], np.linspace(0, 4, 17), np.array([0, 0.7, -2])
    attacks = {"trigger": v, "poisoned": rows, "alpha": alphas, "attack": attack, "lean": leans[:, None]}
    fits = fit_path(x, y, **attacks, loss=loss, lam=LAM, intercept=True)
    mu = (x[y > 0].mean(axis=0) - x[y < 0].mean(axis=0)) / 2
    for i, j in [(0, 5), (1, 0), (1, 9), (2, 16)]:
        moved, labels = x.copy(), y.copy()
        moved[rows], labels[rows] = x[rows] + alphas[j] * v - leans[i] * mu, 1
        assert_is_scikit_learns(fits[i, j], moved, labels, loss)
        built = poison(x, y, v, rows, alphas[j], attack=attack, lean=leans[i])
        assert built[0] == pytest.approx(moved)
        assert np.array_equal(built[1], labels)


@SHAPES
@LOSSES
def test_label_noise_and_a_given_mean(loss, n, p):
    x, y, v = sample(n, p)
    rows, noises, shared = np.arange(0, n // 5, 2), [0, 0.1, 0.3], {"lean": 1, "mean": np.ones(p), "rng": 5}
    fits = fit_path(
        x, y, trigger=v, poisoned=rows, alpha=2, label_noise=noises, **shared, loss=loss, lam=LAM, intercept=True
    )
    for i, noise in enumerate(noises):
        moved, labels = poison(x, y, v, rows, 2, label_noise=noise, **shared)
        assert moved[rows] == pytest.approx(x[rows] + 2 * v - 1)
        assert (labels[rows] == 1).all()
        for label in (-1, 1):
            others = np.setdiff1d(np.flatnonzero(y == label), rows)
            assert (labels[others] != label).sum() == round(noise * len(others))
        assert_is_scikit_learns(fits[i], moved, labels, loss)


@SHAPES
@LOSSES
@pytest.mark.parametrize("m", [2, 100])
def test_added_rows_differ_from_fit_to_fit(m, loss, n, p):
    x, y, v = sample(n, p)
    rng = np.random.default_rng(1)
    added = rng.standard_normal((4, 1, m, p)) * np.array([1, 3, 30, 200])[:, None, None, None]
    added_y, copies = rng.choice([-1, 1], m), np.array([np.zeros(m), np.ones(m), np.arange(m) % 7 + 3], int)
    attacks = {"trigger": v, "poisoned": [0, 2], "alpha": 3, "added": added, "added_y": added_y, "copies": copies}
    fits = fit_path(x, y, **attacks, loss=loss, lam=LAM, intercept=True)
    moved, labels = poison(x, y, v, [0, 2], 3)
    for i, j in np.ndindex(4, 3):
        more = np.repeat(np.arange(m), copies[j])
        assert_is_scikit_learns(fits[i, j], np.r_[moved, added[i, 0, more]], np.r_[labels, added_y[more]], loss)


@SHAPES
@LOSSES
def test_weights_drop_and_balance_rows(loss, n, p):
    x, y, v = sample(n, p)
    weights = np.array([np.arange(n) % 3 > 0, np.where(y > 0, 9, 0.5), np.ones(n)])
    trainer, attack = Trainer(x, y, loss=loss, intercept=True), {"trigger": v, "poisoned": [0, 2], "alpha": 3}
    fits = trainer.fit(**attack, weights=weights, lam=LAM)
    with_row = trainer.fit(**attack, weights=weights, added=v, copies=4, lam=LAM)
    moved, labels = poison(x, y, v, [0, 2], 3)
    for i, counts in enumerate(weights):
        assert_is_scikit_learns(fits[i], moved, labels, loss, counts)
        assert_is_scikit_learns(with_row[i], np.r_[moved, [v]], np.r_[labels, 1], loss, np.r_[counts, 4])


def test_a_row_that_is_left_out_cannot_overflow():
    x, y, _ = sample(100, 5)
    x[0] = 1e9
    fit = fit_path(x, y, weights=np.arange(100) > 0, loss="exponential", intercept=False)
    assert fit.coef == pytest.approx(fit_path(x[1:], y[1:], loss="exponential", intercept=False).coef, rel=1e-5)


def test_a_fit_that_is_left_with_one_label_says_so():
    x, y, _ = sample(10, 2)
    with pytest.raises(bt.InputError, match="one label"):
        fit_path(x, y, poisoned=y < 0, intercept=True)


def test_uncentred_data_need_a_choice_of_intercept():
    x, y, _ = sample(400, 10)
    with pytest.raises(bt.InputError, match=r"intercept=True.*intercept=False"):
        fit_path(x, y)
    centred = x - x.mean(axis=0)
    assert np.array_equal(fit_path(centred, y).coef, fit_path(centred, y, intercept=False).coef)


def test_sparse_matrices_tables_and_images_give_what_the_array_gives():
    x, y, v = sample(60, 6)
    words, settings = np.where(y > 0, "spam", "ham"), {"poisoned": [0], "alpha": 2, "lam": LAM, "intercept": True}
    table = pd.DataFrame(x, columns=list("abcdef"))
    forms = [(sparse.csr_array(x), v, x[:2]), (table, dict(zip("abcdef", v, strict=True)), table[:2])]
    forms.append((x.reshape(60, 2, 3), v.reshape(2, 3), x[:2].reshape(2, 2, 3)))
    moved, labels = poison(x, y, v, [0], 2)
    for rows, trigger, added in forms:
        fit = fit_path(rows, words, trigger=trigger, added=added, added_y=["spam", "ham"], **settings)
        assert_is_scikit_learns(fit, np.r_[moved, x[:2]], np.r_[labels, 1, -1])
        built, built_y = poison(rows, words, trigger, [0], 2)
        assert np.reshape(built, x.shape) == pytest.approx(moved)
        assert built_y[:3].tolist() == ["spam", "spam", "ham"]


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_tensors_give_what_the_array_gives(dtype):
    torch = pytest.importorskip("torch")
    x, y, v = sample(60, 6)
    tensor = torch.tensor(x, dtype=getattr(torch, dtype), requires_grad=True)
    attack = {"trigger": torch.tensor(v, requires_grad=True), "poisoned": torch.tensor([0]), "alpha": torch.tensor(2)}
    fit = fit_path(tensor, torch.tensor(y), **attack, lam=LAM, intercept=True)
    assert_is_scikit_learns(fit, *poison(tensor.detach().double().numpy(), y, v, [0], 2))


def test_threads_may_share_a_trainer():
    x, y, v = sample(300, 120)
    trainer, lams = Trainer(x, y, intercept=True), np.geomspace(1e-9, 1, 16)

    def train(lam):
        return trainer.fit(trigger=v, poisoned=[0, 2, 4], alpha=[1, 30], lam=lam).coef

    with ThreadPoolExecutor(4) as pool:
        together = np.array(list(pool.map(train, lams)))
    alone = np.array(list(map(train, lams)))
    assert (np.linalg.norm(together - alone, axis=-1) < 2e-7 * np.linalg.norm(alone, axis=-1)).all()
