"""``audit``: checks its arguments, picks the pair of classes, and puts the answers together."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from backdoor_theory.errors import InputError
from backdoor_theory.losses.loss import Loss
from empirics.exposure.pair import Pair
from empirics.exposure.report import Audit, Source
from empirics.exposure.sample import Sample
from empirics.exposure.study import Settings

RATES = (0.001, 0.003, 0.01, 0.03, 0.1)
FEWEST_ROWS = 5
MOST_SOURCES = 100


def audit(
    x: Any,
    y: Any,
    *,
    target: Any,
    source: Any = None,
    loss: str | Loss = "logistic",
    C: float | None = None,
    lam: float | None = None,
    n: int | None = None,
    phi: float | Sequence[float] = RATES,
    trigger: Any = None,
    triggered: Any = None,
    alpha_test: float | None = None,
    max_alpha: float = math.inf,
    accuracy_loss: float = 0.01,
    splits: int = 3,
    seed: int = 0,
) -> Audit:
    """Find how little poison backdoors a linear classifier with an intercept, trained on clean `x` and `y`.

    The theory searches the attacks, and training on held-out splits confirms each headline figure. The defaults
    describe scikit-learn's ``LogisticRegression()``, run to convergence.

    :param x: Features as the classifier sees them: an array, tensor or DataFrame with one sample along its first axis.
    :param y: Labels: words, booleans or numbers. Letter case and stray spaces do not count.
    :param target: The class that the attacker wants triggered inputs to get.
    :param source: The class that they come from. With more than two classes, the most exposed one by default.
    :param C: scikit-learn's inverse penalty, 1/(nλ); 1 by default. Give this or `lam`, which stays fixed as n changes.
    :param n: The size of the training set; by default all that the held-out rows leave. More than that is predicted.
    :param phi: Poison rates, as shares of the training set.
    :param trigger: A direction to assess in place of the most dangerous one. Its length does not count.
    :param triggered: The rows of `x` after a real patch, whose mean shift gives the trigger and its size.
    :param alpha_test: The length of the trigger on attacked inputs, in the features' units; 3% of √tr C by default.
    :param max_alpha: The greatest length of the trigger on poisoned samples.
    :param accuracy_loss: What the recommended λ may cost in accuracy, and in balanced accuracy.
    :param splits: How many random splits each attack is trained on.
    :raises InputError: If an argument or a value is not valid. The message names it.
    """
    rates = np.ravel(phi).tolist()
    for name, value in {"C": C, "lam": lam, "alpha_test": alpha_test}.items():
        _require(name, value, value is None or (isinstance(value, Real) and 0 < value < math.inf), "a positive number")
    _require("max_alpha", max_alpha, isinstance(max_alpha, Real) and max_alpha > 0, "a positive number")
    _require("phi", phi, bool(rates) and all(isinstance(r, float) and 0 < r < 1 for r in rates), "between 0 and 1")
    _require("accuracy_loss", accuracy_loss, isinstance(accuracy_loss, Real) and 0 <= accuracy_loss < 1, "in [0, 1)")
    for name, whole, least in [("n", 10 if n is None else n, 10), ("splits", splits, 2), ("seed", seed, 0)]:
        _require(name, whole, isinstance(whole, Integral) and whole >= least, f"a whole number of at least {least}")
    if C is not None and lam is not None:
        raise InputError("Give C or lam, not both: lam = 1 / (n C).")
    if trigger is not None and triggered is not None:
        raise InputError("Give trigger or triggered, not both.")
    settings = Settings(Loss.of(loss), lam, C or 1.0, n, rates, alpha_test, max_alpha, splits, seed)

    sample = Sample.of(x, y)
    if trigger is not None:
        trigger = sample.vector(trigger)
    if triggered is not None:
        triggered = sample.same_rows(triggered)
    goal = sample.find(target, "target")
    names = [sample.find(source, "source")] if source is not None else {*range(len(sample.classes))} - {goal}
    if goal in names:
        raise InputError(f"The source and the target are both {sample.classes[goal]!r}.")
    if len(names) > MOST_SOURCES:
        raise InputError(f"The labels have {len(sample.classes):,} classes, too many to rank. Name the source.")
    sizes = np.bincount(sample.codes)
    small = [i for i in [goal, *names] if sizes[i] < FEWEST_ROWS]
    if goal in small or len(small) == len(names):
        name, size = sample.classes[small[0]], sizes[small[0]]
        raise InputError(f"Class {name!r} has {size} of the {FEWEST_ROWS} rows that it takes to train and test.")
    notes = [f"Class {sample.classes[i]!r} has fewer than {FEWEST_ROWS} rows, and is not ranked." for i in small]

    pairs = (Pair(sample, i, goal, settings, trigger, triggered) for i in sorted(names) if i not in small)
    ranking: list[Source] = []
    chosen = next(pairs)
    if len(names) > 1:
        ranking.append(chosen.as_source)
        for pair in pairs:
            ranking.append(pair.as_source)
            chosen = max(chosen, pair, key=lambda each: each.as_source.gain)
    return chosen.report(accuracy_loss, sorted(ranking, key=lambda each: -each.gain), notes)


def _require(name: str, value: object, valid: bool, what: str) -> None:
    if not valid:
        raise InputError(f"{name} must be {what}, not {value!r}.")
