"""Checks the arguments that describe the data, the model and the trigger, and chooses what they leave open."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from backdoor_theory import Loss, validation
from backdoor_theory.errors import InputError, check_size
from backdoor_theory.validation import Layout
from empirics.exposure.models import Clones, FittedClone, Model
from empirics.exposure.ranking import Source, rank
from empirics.exposure.rows import Data, Matrix, Partition, column_sums, dense
from empirics.exposure.study import Study, Trials, Trigger
from empirics.exposure.surrogate import Surrogate
from empirics.exposure.triggers import Sizing, search

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

FEWEST_ROWS = 5
MOST_SOURCES = 100
MOST_SCORES = 10_000_000
"""The limit on the number of rows, or of features, times the number of scores that the model gives."""
NEW_WORD = "new-word"
LEAST_CORRELATION = 0.2
"""Triggered rows that correlate less with the clean ones are taken to be other inputs, or in another order."""


@dataclass(frozen=True)
class Request:
    """The arguments of :func:`empirics.audit` that decide which attack on which model is studied."""

    target: object = None
    source: object = None
    model: "BaseEstimator | None" = None
    loss: str | Loss | None = None
    C: float | None = None
    lam: float | None = None
    standardise: bool = False
    class_weight: str | None = None
    n: int | None = None
    trigger: object = None
    triggered: object = None
    alpha_test: float | None = None
    max_alpha: float = math.inf
    splits: int = 3
    seed: int = 0

    def __post_init__(self) -> None:
        for name, most in [("C", 1e15), ("lam", 1e15), ("alpha_test", 1e15), ("max_alpha", math.inf)]:
            if (given := getattr(self, name)) is not None:
                value = float(validation.numbers(name, given, ndim=0, infinite=True))
                if not 1e-15 <= value <= most:
                    raise InputError(f"{name} must be a positive number, from 1e-15 to {most:g}; got {value:g}")
                object.__setattr__(self, name, value)
        for name, least, top in [("n", 10, 10**15), ("splits", 2, 100), ("seed", 0, 2**32 - 1)]:
            if name != "n" or self.n is not None:
                object.__setattr__(self, name, validation.whole(name, getattr(self, name), least, top))
        if self.class_weight not in (None, "balanced"):
            raise InputError(f"class_weight must be 'balanced' or None; got {self.class_weight!r}")
        if self.C and self.lam:
            raise InputError("Give C or lam, not both: lam = 1 / (n C).")
        if self.trigger is not None and self.triggered is not None:
            raise InputError("Give trigger or triggered, not both.")
        described = [name for name in ["loss", "C", "lam", "standardise", "class_weight"] if getattr(self, name)]
        if self.model is not None and described:
            raise InputError(f"Give model or {described[0]}, not both: a model brings its own settings.")

    def penalty(self, n: int) -> float:
        """λ for a training set of `n` rows."""
        return self.lam or 1 / (n * (self.C or 1))


class Preparation:
    """Checks `x`, `y` and the request at once. The choice of a pair and a trigger waits until `study` is used."""

    def __init__(self, x: object, y: object, request: Request, on_fit: Callable[[], object] = lambda: None) -> None:
        self.request = request
        features = _features(x)
        check_size(*(features.values.shape if isinstance(features.values, np.ndarray) else (1, features.values.nnz)))
        self.labels = validation.labels(y, features.values.shape[0])
        self.notes = [*features.notes, *self.labels.notes]
        data = Data.of(x, features, self.labels)
        self.data, self.vector, self.triggered = _with_trigger(data, request)

        self.pairs = self._pairs()
        self.trials = Trials(self.data, Partition(self.data, request.splits, request.n, request.seed), on_fit)
        self.model: Model
        if request.model is None:
            loss, n = Loss.of(request.loss or "logistic"), self.trials.n
            if loss.jumps:
                raise InputError(f"The audit needs a loss with a continuous slope, unlike {loss.name}. Pass a model.")
            C = request.C or 1 / (n * request.penalty(n))
            self.model = self.surrogate = Surrogate(loss, C, bool(request.standardise), bool(request.class_weight))
        else:
            self.model = clones = Clones(request.model, request.seed)
            self.surrogate = clones.surrogate(self.trials.n)
        self.sources: list[Source] = []

    @cached_property
    def sizing(self) -> Sizing:
        clean = self.trials.clean(self.model)[0]  # A model that cannot be fitted should say so before any search.
        sizing = Sizing.of(self.data, self.request.alpha_test)
        if isinstance(self.model, Clones) and isinstance(clean, FittedClone):
            words = sizing.words or self.model.needs_counts
            return replace(sizing, free=sizing.free & clean.features_read() & ~clean.coded_features(), words=words)
        return sizing

    @property
    def searches(self) -> bool:
        """Whether the trigger is the audit's to choose."""
        return self.vector is None and self.triggered is None

    @cached_property
    def study(self) -> Study:
        """The attack on the most exposed pair, with the user's trigger or else the most dangerous one."""
        sizing = self.sizing
        triggers = {source: self._trigger(source) for source in {source for source, _ in self.pairs}}
        clean, max_alpha = self.trials.clean(self.model)[0], self.request.max_alpha
        coded = np.flatnonzero(clean.coded_features()).tolist() if isinstance(clean, FittedClone) else []
        studies = [
            Study(self.trials, self.model, self.surrogate, source, target, triggers[source], max_alpha, coded)
            for source, target in self.pairs
        ]
        worst = studies[0]
        if len(studies) > 1:
            ranking = rank(studies, sizing if self.searches else None)
            self.sources, worst = list(ranking.values()), next(iter(ranking))
        return worst.with_trigger(search(worst, sizing)) if self.searches else worst

    def _trigger(self, source: int) -> Trigger:
        """The user's trigger for a source class, or an empty one if it is yet to be sought."""
        if self.vector is not None:
            return self.sizing.trigger(self.vector, "given")
        if self.triggered is None:
            return Trigger(np.empty(0), 0.0, "none")
        rows = self.data.of_class(source, self.trials.partition.tuning)
        shift = column_sums(self.triggered[rows] - self.data.x[rows])[0] / len(rows)
        if not (length := float(np.linalg.norm(shift))):
            raise InputError(f"The triggered rows of {self.labels.names[source]!r} are the same as the clean ones.")
        return Trigger(shift / length, self.request.alpha_test or length, "patch")

    def _pairs(self) -> list[tuple[int, int]]:
        """The pairs of source and target that the request allows, and that have enough rows."""
        request, names = self.request, self.labels.names
        if len(names) < 2:
            raise InputError(f"Every label is {names[0]!r}. An audit needs two classes.")
        sources, targets = (
            range(len(names)) if label is None else [self.labels.find(label, role)]
            for role, label in [("source", request.source), ("target", request.target)]
        )
        if list(sources) == list(targets) and len(sources) == 1:
            raise InputError(f"The source and the target are both {names[sources[0]]!r}.")
        if max(len(sources), len(targets)) > MOST_SOURCES + 1:
            raise InputError(f"{len(names):,} classes are too many to rank. Name the source and the target.")
        if len(names) > 2 and max(self.data.x.shape) * len(names) > MOST_SCORES:
            raise InputError(f"{len(names):,} classes are past the limit for data of this size. Audit fewer of them.")
        sizes = np.bincount(self.data.codes[np.unique(self.data.originals)])
        small = [code for code in sorted({*sources, *targets}) if sizes[code] < FEWEST_ROWS]
        pairs = [(s, t) for t in targets for s in sources if s != t and s not in small and t not in small]
        if not pairs:
            name, size = names[small[0]], sizes[small[0]]
            raise InputError(f"Class {name!r} has {size} of the {FEWEST_ROWS} different rows that an audit needs.")
        self.notes += [f"Class {names[code]!r} has fewer than {FEWEST_ROWS} rows, and is not ranked." for code in small]
        return pairs


def _features(x: object) -> validation.Features:
    """The features of `x`. Input that only a step of the user's pipeline could read gets advice for Python."""
    is_list = isinstance(x, list) or (getattr(x, "ndim", 0) == 1 and not sparse.issparse(x))
    if is_list and np.iterable(x) and isinstance(next(iter(x), None), str):
        raise InputError("x must hold features, not texts. Apply a vectoriser first, and pass the rest as model.")
    try:
        return validation.features(x, sparse=True)
    except InputError as error:
        if not (missing := re.findall(r".* is (?:missing|nan)\b.*", str(error))):
            raise
        advice = "The audit needs every value. Drop the incomplete rows, or apply an imputer to x first."
        raise InputError("\n".join([*missing, advice])) from None


def _with_trigger(data: Data, request: Request) -> "tuple[Data, validation.Floats | None, Matrix | None]":
    """The data, the user's trigger and the triggered rows. Sparse data gain any words that only those hold."""
    trigger, triggered, p = request.trigger, request.triggered, data.x.shape[1]
    if isinstance(trigger, str) and trigger == NEW_WORD:
        trigger, data = np.eye(1, p + 1, p)[0], widened(data, p + 1)
    elif not isinstance(data.x, np.ndarray):
        given = trigger if triggered is None else triggered
        shape = np.shape(given.values if isinstance(given, validation.Features) else given)  # type: ignore[arg-type]
        data = widened(data, max(p, *shape[-1:], 0))
    if trigger is not None:
        return data, validation.unit("trigger", data.layout.trigger(trigger)), None
    if triggered is None:
        return data, None, None
    rows = validation.features(triggered, "triggered", sparse=True, like=data.layout).values
    if rows.shape != data.x.shape:
        raise InputError(f"triggered must hold the same inputs as x: its shape is {rows.shape}, not {data.x.shape}.")
    rows = dense(rows) if isinstance(data.x, np.ndarray) else sparse.csr_array(rows)
    if _mean_correlation(data, rows) < LEAST_CORRELATION:
        raise InputError("The rows of triggered do not resemble those of x. Give the same inputs in the same order.")
    return data, None, rows


def _mean_correlation(data: Data, rows: Matrix) -> float:
    """The correlation of each feature with its value in `rows`, averaged over those that vary in both."""
    other = replace(data, x=rows)
    variances = np.square([data.deviations, other.deviations, replace(data, x=rows - data.x).deviations])
    first, second, of_difference = variances[:, variances[:2].all(axis=0)]
    return float(np.mean((first + second - of_difference) / (2 * np.sqrt(first * second)))) if first.size else 1.0


def widened(data: Data, p: int) -> Data:
    """`data` with columns of zeros up to `p` features, for words that its vocabulary lacks."""
    n, width = data.x.shape
    if p == width:
        return data
    if isinstance(data.x, np.ndarray):
        raise InputError(f"A new word needs sparse features. These are dense, with {width:,} features and not {p:,}.")
    return replace(data, x=sparse.csr_array((data.x.data, data.x.indices, data.x.indptr), (n, p)), layout=Layout((p,)))
