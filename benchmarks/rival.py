"""A rival for the audit's crafted attacker, which shares no code with it.

It attacks ``LogisticRegression(C=1)`` on two classes, and knows the training rows of each split. It climbs from random
starts with exact Hessians, moves either one row for all copies or each row on its own, and tries objectives with and
without a price on errors that need no trigger.
"""

import numpy as np
from scipy.special import expit

STEPS = 30


def fit(x, signs, w):
    """Newton's method from `w`. The last column of `x` is the intercept's. Gives the weights and the Hessian."""
    ridge = np.r_[np.ones(len(w) - 1), 1e-9]

    def risk(w):
        return np.logaddexp(0, -signs * (x @ w)).sum() + ridge @ w**2 / 2

    for _ in range(100):
        wrong = expit(-signs * (x @ w))
        hessian = (x.T * (wrong * (1 - wrong))) @ x + np.diag(ridge)
        step = np.linalg.solve(hessian, x.T @ (signs * wrong) - ridge * w)
        while risk(w + step) > risk(w) + 1e-9:
            step /= 2
        w = w + step
        if step @ hessian @ step < 1e-3:
            break
    return w, hessian


def attack(x, target, shift, split, count, rng, tries):
    """The success on the split's test rows of the attack that looks best on its training rows."""
    low, high, centre = x.min(axis=0), x.max(axis=0), x[target].mean(axis=0)
    radius = np.quantile(np.linalg.norm(x[target] - centre, axis=1), 0.99)
    ones, trigger = np.c_[x, np.ones(len(x))], np.r_[shift, 0]
    kept = np.setdiff1d(split.train, split.poison[:count])
    signs, victims = np.r_[2.0 * target[kept] - 1, np.ones(count)], ones[split.poison]

    def plausible(rows):
        for _ in range(30):
            offsets = np.clip(rows, low, high) - centre
            rows = centre + offsets * np.minimum(1, radius / np.linalg.norm(offsets, axis=1, keepdims=True))
        return rows

    def judge(rows, w, price):
        z = np.c_[rows, np.ones(count)]
        w, hessian = fit(np.vstack([ones[kept], z]), signs, w)
        width = 0.3 * np.std(victims @ w)
        hit, plain = expit((victims + trigger) @ w / width), expit(victims @ w / width)
        by_w = (hit * (1 - hit)) @ (victims + trigger) - price * (plain * (1 - plain)) @ victims
        adjoint, wrong = np.linalg.solve(hessian, by_w - w * (by_w @ w) / (w @ w)), expit(-z @ w)
        gradient = np.outer(wrong, adjoint) - np.outer(wrong * (1 - wrong) * (z @ adjoint), w)
        return hit.mean() - price * plain.mean(), hit.mean(), w, gradient[:, :-1]

    best, w = (-1, None), np.zeros(ones.shape[1])
    for i in range(tries):
        price, distinct, length = i // 2 % 2, count if i % 2 else 1, radius / 3
        starts = x[rng.choice(split.poison, distinct)] + rng.uniform(0.2, 1.5) * radius * shift / np.linalg.norm(shift)
        rows = plausible(np.broadcast_to(starts, (count, x.shape[1])))
        value, hit, w, gradient = judge(rows, w, price)
        for _ in range(STEPS):
            moved = plausible(rows + length * gradient / (np.linalg.norm(gradient, axis=1, keepdims=True) + 1e-300))
            trial = judge(moved, w, price)
            length *= 1.3 if trial[0] > value else 0.4
            if trial[0] > value:
                rows, (value, hit, w, gradient) = moved, trial
        best = max(best, (hit, w), key=lambda each: each[0])
    return np.mean((ones[split.test[~target[split.test]]] + trigger) @ best[1] > 0)


def success(result, x, y, count, tries=4):
    """The rival's mean success with `count` rows, with the trigger and the splits of the audit `result`."""
    rng, target, shift = np.random.default_rng(0), y.astype(str) == result.target, result.alpha_test * result.trigger
    return np.mean([attack(x.astype(float), target, shift, split, count, rng, tries) for split in result.splits])
