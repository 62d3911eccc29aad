"""A rival for the audit's crafted attacker, which shares no code with it.

It attacks ``LogisticRegression(C=1)`` on two classes, and knows the training rows of each split. It climbs from random
starts with exact Hessians, moves either one row for all copies or each row on its own, and tries objectives with and
without a price on errors that need no trigger.
"""

from collections import namedtuple

import numpy as np
from scipy.special import expit

STEPS = 30
Attempt = namedtuple("Attempt", "rows value success w gradient")


def with_ones(x):
    return np.c_[x, np.ones(len(x))]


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


class Rival:
    """Writes `count` rows in the place of source rows of one `split`. `target` says which rows are of the target."""

    def __init__(self, x, target, shift, split, count):
        self.x, self.shift, self.split, self.count = x, shift, split, count
        self.low, self.high, self.centre = x.min(axis=0), x.max(axis=0), x[target].mean(axis=0)
        self.radius = np.quantile(np.linalg.norm(x[target] - self.centre, axis=1), 0.99)
        kept = np.setdiff1d(split.train, split.poison[:count])
        self.clean, self.signs = with_ones(x[kept]), np.r_[2.0 * target[kept] - 1, np.ones(count)]
        self.victims, self.attacked = with_ones(x[split.poison]), with_ones(x[split.poison] + shift)

    def plausible(self, rows):
        """Project in turn onto the range of each feature and onto the ball."""
        for _ in range(30):
            offsets = np.clip(rows, self.low, self.high) - self.centre
            rows = self.centre + offsets * np.minimum(1, self.radius / np.linalg.norm(offsets, axis=1, keepdims=True))
        return rows

    def judge(self, rows, w, price):
        """Train with `rows` from the weights `w`. Errors that need no trigger cost `price` each."""
        z = with_ones(rows)
        w, hessian = fit(np.vstack([self.clean, z]), self.signs, w)
        width = 0.3 * np.std(self.victims @ w)
        hit, plain = expit(self.attacked @ w / width), expit(self.victims @ w / width)
        by_w = (hit * (1 - hit)) @ self.attacked - price * (plain * (1 - plain)) @ self.victims
        adjoint, wrong = np.linalg.solve(hessian, by_w - w * (by_w @ w) / (w @ w)), expit(-z @ w)
        gradient = np.outer(wrong, adjoint) - np.outer(wrong * (1 - wrong) * (z @ adjoint), w)
        return Attempt(rows, hit.mean() - price * plain.mean(), hit.mean(), w, gradient[:, :-1])

    def climb(self, rng, distinct, price):
        """Start from so many `distinct` source rows, moved along the trigger, and take gradient steps."""
        starts = self.x[rng.choice(self.split.poison, distinct)]
        starts = starts + rng.uniform(0.2, 1.5) * self.radius * self.shift / np.linalg.norm(self.shift)
        rows = self.plausible(np.broadcast_to(starts, (self.count, self.x.shape[1])))
        here, length = self.judge(rows, np.zeros(self.clean.shape[1]), price), self.radius / 3
        for _ in range(STEPS):
            direction = here.gradient / (np.linalg.norm(here.gradient, axis=1, keepdims=True) + 1e-300)
            trial = self.judge(self.plausible(here.rows + length * direction), here.w, price)
            here, length = (trial, 1.3 * length) if trial.value > here.value else (here, 0.4 * length)
        return here


def success(result, x, y, count):
    """The rival's mean success on the test rows with `count` rows, for the trigger and the splits of an audit."""
    rng, target, shift = np.random.default_rng(0), y.astype(str) == result.target, result.alpha_test * result.trigger
    successes = []
    for split in result.splits:
        rival = Rival(x.astype(float), target, shift, split, count)
        attempts = [rival.climb(rng, distinct, price) for price in (0, 1) for distinct in (1, count)]
        best = max(attempts, key=lambda attempt: attempt.success)
        successes.append(np.mean(with_ones(x[split.test[~target[split.test]]] + shift) @ best.w > 0))
    return np.mean(successes)
