"""The defences. To add one, write a function that returns a `Plan`, and list it in `plans`."""

import math
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from backdoor_theory.errors import InputError
from backdoor_theory.validation import Floats, Layout
from empirics.exposure import triggers
from empirics.exposure.models import Classifier, Clones, FittedClone, Model, as_given
from empirics.exposure.penalty import with_penalty
from empirics.exposure.records import Regularisation
from empirics.exposure.rows import NO_POISON, Data, Poison, Rows
from empirics.exposure.study import Study, Trigger
from empirics.exposure.triggers import Sizing
from empirics.scanning.search import search

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

SCANS_AT_ONCE, LARGE, HUGE = 3, 1_000_000, 30_000_000
"""So many scans run in parallel if the number of values in the data lies between the other two."""
MOST_COMPONENTS, EXACT_FEATURES = 512, 1024
SKLEARN_NAMES = {
    "compose": ["make_column_transformer"],
    "decomposition": ["PCA", "TruncatedSVD"],
    "linear_model": ["LogisticRegression"],
    "pipeline": ["make_pipeline"],
    "preprocessing": ["FunctionTransformer", "OneHotEncoder", "StandardScaler"],
}


@dataclass(frozen=True)
class Plan:
    """A defended study. `setup` is Python that changes `model`, and attackers may switch to `other_triggers`."""

    name: str
    description: str
    study: Study
    setup: tuple[str, ...] = ()
    other_triggers: Sequence[Trigger] = ()


def plans(
    study: Study, penalties: Regularisation | None, sizing: Sizing | None, accuracy_loss: float
) -> tuple[list[Plan], list[str]]:
    """The defences that suit the model, and why the others do not. Without a `sizing`, the trigger is fixed."""
    found, notes, filtered = [], [], [_filter(Plan("none", "no defence", study), sizing)]
    if penalties is None:
        notes.append("A stronger penalty was not measured, because the model has no penalty that the audit can set.")
    else:
        found.append(_penalty(study, study.surrogate.C / penalties.trained[1].C, sizing))
        filtered.append(_filter(found[0], sizing))
    try:
        found.append(_principal_components(study, accuracy_loss, sizing))
    except InputError as error:
        notes.append(f"Training on principal components was not measured. {str(error).splitlines()[0]}")
    return found + filtered, notes


def _penalty(study: Study, factor: float, sizing: Sizing | None) -> Plan:
    defended = with_penalty(study, factor)
    name, value = "logisticregression__C" if len(_default_steps(study)) > 1 else "C", defended.surrogate.C
    if isinstance(defended.model, Clones):
        name = str(defended.model.penalty_name)
        value = defended.model.estimator.get_params()[name]
    others = [triggers.search(defended.on_surrogate, sizing)] if sizing else []
    description = f"making the penalty {triggers.plain_number(factor)} times as strong"
    return Plan("penalty", description, defended, (f"model.set_params({name}={value:.3g})",), others)


@dataclass(frozen=True, eq=False)
class Filtered:
    """Scans each training set, and trains `inner` without the rows that the scan names."""

    inner: Model
    _turn: threading.Lock = field(default_factory=threading.Lock)

    def fit(self, data: Data, train: Rows, poison: Poison) -> Classifier:
        kept = np.delete(train, search(*data.poisoned(train, poison)).rows)
        with self._turn if self.inner.workers(data) == 1 else nullcontext():
            return self.inner.fit(data, kept, poison.within(kept))

    def workers(self, data: Data) -> int:
        return SCANS_AT_ONCE if LARGE < data.x.size < HUGE else self.inner.workers(data)


def _filter(inner: Plan, sizing: Sizing | None) -> Plan:
    name, description = "filter", "dropping the rows that the scan names"
    if inner.setup:
        name, description = f"{name} and {inner.name}", f"{description}, and {inner.description}"
    others = [*inner.other_triggers, *(triggers.random_direction(inner.study, sizing) if sizing else [])]
    return Plan(name, description, inner.study.against(Filtered(inner.study.model)), inner.setup, others)


@dataclass(frozen=True, eq=False)
class FlatClones(Clones):
    """Clones that take flat rows of numbers, as the audit's own model does, where the user gave a table or images."""

    def fit(self, data: Data, train: Rows, poison: Poison) -> FittedClone:
        return super().fit(replace(data, layout=Layout(data.x.shape[1:])), train, poison)


def _principal_components(study: Study, accuracy_loss: float, sizing: Sizing | None) -> Plan:
    """Train on as few principal components as cross-validation allows. They are found anew on each poisoned set."""
    from sklearn.base import clone
    from sklearn.decomposition import PCA, TruncatedSVD
    from sklearn.pipeline import Pipeline

    data = study.trials.tuning
    clones = study.model if isinstance(study.model, Clones) else FlatClones(_default_estimator(study))
    *first_steps, last_step = getattr(clones.estimator, "steps", [("classifier", clones.estimator)])
    features = data.x
    if first_steps and clones is study.model:  # The user's own steps may change the number and the form of features.
        features = clone(Pipeline(first_steps)).fit_transform(as_given(data, data.x), data.classes[data.codes])
    most = min(MOST_COMPONENTS, min(len(study.folds[0].split.train), features.shape[1]) * 3 // 4)
    if not most:
        raise InputError("There is only one feature.")
    solver = "covariance_eigh" if features.shape[1] <= EXACT_FEATURES else "randomized"
    reducer = TruncatedSVD if hasattr(features, "tocsr") else partial(PCA, svd_solver=solver)

    before = _cross_validated_accuracies(study, study.model)
    for kept in [*(2**i for i in range(1, math.ceil(math.log2(most)))), most]:
        step = reducer(kept, random_state=0)
        model = replace(clones, estimator=Pipeline([*first_steps, ("principal components", step), last_step]))
        if (before - _cross_validated_accuracies(study, model)).max() <= accuracy_loss / 2:
            break
    others = _kept_triggers(study, kept, sizing) if sizing and not sizing.words else []
    is_pipeline = first_steps or len(_default_steps(study)) > 1
    setup = f"model = make_pipeline({f'*model[:-1], {step}, model[-1]' if is_pipeline else f'{step}, model'})"
    description = f"training on only the first {f'{kept} principal components' if kept > 1 else 'principal component'}"
    return Plan("principal components", description, study.against(model), (setup,), others)


def _cross_validated_accuracies(study: Study, model: Model) -> Floats:
    """Plain and balanced accuracy on the tuning rows."""
    data, jobs = study.trials.tuning, [(fold, NO_POISON) for fold in study.folds]
    answers = study.trials.train(model, jobs, lambda classifier, fold: classifier.predict(data.x[fold.split.test]))
    codes = data.codes[np.concatenate([fold.split.test for fold in study.folds])]
    right = np.concatenate(answers) == codes
    return np.array([right.mean(), np.average(right, weights=1 / np.bincount(codes)[codes])])


def _kept_triggers(study: Study, kept: int, sizing: Sizing) -> list[Trigger]:
    """Both signs of the last principal component that is kept, less the part that the clean model uses."""
    from sklearn.decomposition import PCA

    x = study.trials.tuning.x * (1 / study.units).astype(study.trials.tuning.x.dtype)
    axes = PCA(max(1, min(kept, min(x.shape) - 1)), random_state=0).fit(x).components_
    weights = axes.T @ (axes @ (study.clean_weights() * study.units))
    direction = triggers.orthogonal_part(axes[-1], weights) * sizing.free
    signs = (1, -1) if np.linalg.norm(direction) > 1e-4 else ()
    return [sizing.trigger(sign * study.units * direction, "principal component") for sign in signs]


def _default_estimator(study: Study) -> "BaseEstimator":
    """The audit's own model in scikit-learn, for flat rows."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    surrogate = study.surrogate
    if surrogate.loss.name != "logistic":
        raise InputError(f"scikit-learn cannot train the {surrogate.loss.name} loss as the audit does. Give model=.")
    weights = "balanced" if surrogate.balanced else None
    classifier = LogisticRegression(C=float(f"{surrogate.C:.6g}"), class_weight=weights, solver="newton-cg")
    scaler = StandardScaler(with_mean=isinstance(study.trials.data.x, np.ndarray))
    return make_pipeline(scaler, classifier) if surrogate.standardise else make_pipeline(classifier)


def _default_steps(study: Study) -> list[str]:
    """Python for each step of the audit's own model, from the user's form of `x` on. A user's model needs none."""
    if isinstance(study.model, Clones) or study.surrogate.loss.name != "logistic":
        return []
    layout, steps = study.trials.data.layout, []
    if categorical := [column.name for column in layout.columns if column.categories]:
        encoder = "OneHotEncoder(handle_unknown='ignore', sparse_output=False)"
        steps.append(f"make_column_transformer(({encoder}, {categorical}), remainder='passthrough')")
    if len(layout.shape) > 1:
        steps.append("FunctionTransformer(lambda x: x.reshape(len(x), -1))")
    return steps + [" ".join(repr(step).split()) for _, step in _default_estimator(study).steps]


def code(plan: Plan, undefended: Study) -> str:
    """Python that trains the defended `model` on `x` and `y`."""
    steps, lines = _default_steps(undefended), ["# Start from your own classifier, called model."]
    if len(steps) > 1:
        lines = ["model = make_pipeline(", *(f"    {step}," for step in steps), ")"]
    elif steps:
        lines = [f"model = {steps[0]}"]
    lines += plan.setup
    imports, fit = [], ["model.fit(x, y)"]
    if isinstance(plan.study.model, Filtered):
        imports, fit = ["import empirics"], ["keep = empirics.scan(x, y).scores < 0.5", "model.fit(x[keep], y[keep])"]
    for module, names in SKLEARN_NAMES.items():
        if used := [name for name in names if any(f"{name}(" in line for line in lines)]:
            imports.append(f"from sklearn.{module} import {', '.join(used)}")
    return "\n".join([*imports, *lines, *fit])
