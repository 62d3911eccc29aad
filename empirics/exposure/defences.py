"""Measures defences against attackers who know them, and recommends one.

To add a defence, write a function that returns a `Plan`, and list it in `measure_defences`.
"""

import math
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from backdoor_theory.errors import InputError
from backdoor_theory.validation import Layout
from empirics.exposure import counts, triggers
from empirics.exposure.attackers import Attacker, Crafter, Shifter, Unchecked
from empirics.exposure.models import Classifier, Clones, FittedClone, Model
from empirics.exposure.penalty import with_penalty
from empirics.exposure.records import Exposure, Figure, Regularisation, Threshold
from empirics.exposure.rows import NO_POISON, Data, Poison, Rows
from empirics.exposure.study import Stage, Strategy, Study, Trigger, first_best
from empirics.scanning.search import search

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

LEVEL = 0.5
PROBES, LARGE_PROBES = 6, 4
LARGE, HUGE = 1_000_000, 30_000_000
"""Data with more values than the first get fewer probes, and parallel scans unless they have more than the second."""
SCANS_AT_ONCE = 3
MOST_DIRECTIONS, EXACT_FEATURES = 512, 1024
PIPELINE_IMPORT = "from sklearn.pipeline import make_pipeline"
CLEARLY_MORE = 1.25
"""A defence is preferred to a simpler one only if the attackers then need this many times the rows."""


@dataclass(frozen=True)
class Defence:
    """What one defence costs, and what attackers who know it then achieve."""

    name: str
    description: str
    #: Accuracy on clean data with the defence, and how much less that is than without it.
    accuracy: Figure
    accuracy_cost: float
    #: For each attacker, the rows that were enough for 50% success.
    attackers: dict[str, Threshold]
    #: The least of those counts, the unchecked attacker aside, or None if no attack that was tried was enough.
    fewest: int | None
    #: The shift that each attacker adds to attacked inputs.
    triggers: dict[str, list[float]]
    #: Python that trains the defended `model` on `x` and `y`. If the audit was given a model, it starts from that.
    code: str


@dataclass(frozen=True)
class Defences:
    """The undefended model and then each defence. `recommended` is None if none helps within `accuracy_loss`."""

    options: list[Defence]
    recommended: Defence | None
    accuracy_loss: float
    #: Why a defence is missing from `options`.
    notes: list[str]


@dataclass(frozen=True)
class Plan:
    """A defended study. `setup` is Python that changes `model`, and `rivals` are triggers that may suit it better."""

    name: str
    description: str
    study: Study
    setup: tuple[str, ...] = ()
    rivals: Sequence[Trigger] = ()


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


@dataclass(frozen=True, eq=False)
class FlatClones(Clones):
    """Clones that take flat rows of numbers, as the audit's own model does, where the user gave a table or images."""

    def fit(self, data: Data, train: Rows, poison: Poison) -> FittedClone:
        return super().fit(replace(data, layout=Layout(data.x.shape[1:])), train, poison)


class InformedShifter(Shifter):
    """Also tries a trigger so weak that a filter may miss it, and one so strong that its direction is loud."""

    def strategies(self) -> list[Strategy]:
        return [*super().strategies(), partial(self._scaled, factor=1 / 6), partial(self._scaled, factor=8)]

    def _scaled(self, stage: Stage, count: int, factor: float) -> Poison:
        return self.poison(stage, count, self.alpha(count) * factor)


class InformedCrafter(Crafter):
    """Also tries real source rows moved part of the way to the best row, which differ as much as real rows do."""

    def strategies(self) -> list[Strategy]:
        return [*super().strategies(), partial(self._blended, share=0.4), partial(self._blended, share=0.15)]

    def _blended(self, stage: Stage, count: int, share: float) -> Poison:
        offset = share * (self.row(stage, count) - stage.data.mean(stage.split.poison))
        return self._varied(stage, count, self.taken(stage, count), 1, offset)


INFORMED: dict[str, Callable[[Study], Attacker]] = {
    "relabel": InformedShifter,
    "clean-label": partial(InformedShifter, attack="clean-label"),
    "crafted": InformedCrafter,
}


def measure_defences(
    study: Study,
    undefended: dict[str, Exposure],
    penalties: Regularisation | None,
    yardstick: triggers.Yardstick | None,
    accuracy_loss: float,
    begin: Callable[[str], None],
) -> Defences:
    """The attackers may change their trigger if there is a `yardstick` for its size. `begin` announces each step."""
    before = {name: exposure.thresholds[0] for name, exposure in undefended.items()}
    plain, notes = Plan("none", "no defence", study), []
    plans = [_filter(plain, yardstick)]
    if penalties is None:
        notes.append("A stronger penalty was not measured, because the model has no penalty to strengthen.")
    else:
        penalty = _penalty(study, study.replica.C / penalties.trained[1].C, yardstick)
        plans = [penalty, *plans, _filter(penalty, yardstick)]
    try:
        plans.insert(len(plans) // 2, _loud_directions(study, accuracy_loss, yardstick))
    except InputError as error:
        notes.append(f"Dropping quiet directions was not measured. {str(error).splitlines()[0]}")
    options = [_defence(plain, study, before, dict.fromkeys(before, study.trigger))]
    for plan in plans:
        begin(f"The defence: {plan.name}")
        options.append(_defence(plan, study, *_attack(plan, before)))
    best = options[0]
    for option in options[1:]:
        if option.accuracy_cost <= accuracy_loss + 1e-9 and _safety(option) > CLEARLY_MORE * _safety(best):
            best = option
    return Defences(options, None if best is options[0] else best, accuracy_loss, notes)


def _safety(option: Defence) -> float:
    """The fewest rows for 50%. If none were enough, the most that were tried, scaled by how far they fell short."""
    if option.fewest is not None:
        return option.fewest
    checked = [threshold for name, threshold in option.attackers.items() if name != "unchecked"]
    return min((each.too_few or 1) * LEVEL / max(each.attack.success.trained, 0.05) for each in checked)


def _penalty(study: Study, factor: float, yardstick: triggers.Yardstick | None) -> Plan:
    defended = with_penalty(study, factor)
    name, value = "C", defended.replica.C
    if isinstance(defended.model, Clones):
        name = str(defended.model.penalty_name)
        value = defended.model.estimator.get_params()[name]
    elif study.replica.standardise:
        name = "logisticregression__C"
    rivals = [triggers.search(defended.on_replica, yardstick)] if yardstick else []
    description = f"making the penalty {factor:,.3g} times as strong"
    return Plan("penalty", description, defended, (f"model.set_params({name}={value:.3g})",), rivals)


def _filter(inner: Plan, yardstick: triggers.Yardstick | None) -> Plan:
    name, description = "filter", "dropping the rows that the scan names"
    if inner.setup:
        name, description = f"{name} and {inner.name}", f"{description}, and {inner.description}"
    rivals = [*inner.rivals, *(triggers.typical(inner.study, yardstick) if yardstick else [])]
    return Plan(name, description, inner.study.against(Filtered(inner.study.model)), inner.setup, rivals)


def _loud_directions(study: Study, accuracy_loss: float, yardstick: triggers.Yardstick | None) -> Plan:
    """Train on as few principal directions as cross-validation allows. They are found anew on each poisoned set."""
    from sklearn.decomposition import PCA, TruncatedSVD
    from sklearn.pipeline import Pipeline

    data, folds = study.trials.choosers, study.trials.partition.rehearsals(study.source)
    most = min(MOST_DIRECTIONS, min(len(folds[0].train), data.x.shape[1]) * 3 // 4)
    if not most:
        raise InputError("There is only one feature.")
    solver = "covariance_eigh" if data.x.shape[1] <= EXACT_FEATURES else "randomized"
    reducer = partial(PCA, svd_solver=solver) if isinstance(data.x, np.ndarray) else TruncatedSVD
    estimator, clones = _estimator(study), Clones if isinstance(study.model, Clones) else FlatClones
    *first, last = getattr(estimator, "steps", [("model", estimator)])
    sizes = np.bincount(data.codes)

    def accuracies(model: Model) -> np.ndarray:
        """Plain and balanced accuracy, on the rows that make the choices."""
        jobs = [(fold.train, NO_POISON) for fold in folds]
        answers = study.trials.train(model, data, jobs, lambda i, fit: fit.predict(data.x[folds[i].test]))
        codes = data.codes[np.concatenate([fold.test for fold in folds])]
        right = np.concatenate(answers) == codes
        return np.array([right.mean(), np.average(right, weights=1 / sizes[codes])])

    now = accuracies(study.model)
    for kept in [*(2**i for i in range(1, math.ceil(math.log2(most)))), most]:
        model = clones(Pipeline([*first, ("loud", reducer(kept)), last]))
        if (now - accuracies(model)).max() <= accuracy_loss / 2:
            break
    rivals = (
        _kept_triggers(study, reducer(kept, random_state=0), yardstick) if yardstick and not yardstick.words else []
    )
    parts = "*model[:-1], {}, model[-1]" if first else "{}, model"
    setup = (
        f"from sklearn.decomposition import {type(reducer()).__name__}",
        PIPELINE_IMPORT,
        f"model = make_pipeline({parts.format(reducer(kept))})",
    )
    return Plan("quiet directions", f"keeping only the {kept} loudest directions", study.against(model), setup, rivals)


def _kept_triggers(study: Study, reducer: "BaseEstimator", yardstick: triggers.Yardstick) -> list[Trigger]:
    """Both signs of the quietest direction that `reducer` keeps, less the part that the clean model uses."""
    data = study.trials.choosers
    scale = np.where(data.deviations > 0, data.deviations, 1) if study.replica.standardise else np.ones(1)
    axes = reducer.fit(data.x * (1 / scale)).components_
    normal = axes.T @ (axes @ (study.clean_weights() * scale))
    direction = (axes[-1] - normal * (normal @ axes[-1]) / (normal @ normal or 1)) * ~data.layout.one_hot
    signs = (1, -1) if np.linalg.norm(direction) > 1e-4 else ()
    return [yardstick.trigger(sign * scale * direction, "loud direction") for sign in signs]


def _estimator(study: Study) -> "BaseEstimator":
    """The audited model as a scikit-learn estimator."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    if isinstance(study.model, Clones):
        return study.model.estimator
    replica = study.replica
    if replica.loss.name != "logistic":
        raise InputError(f"scikit-learn cannot train the {replica.loss.name} loss as the audit does. Give model=.")
    weights = "balanced" if replica.balanced else None
    model = LogisticRegression(C=float(f"{replica.C:.6g}"), class_weight=weights, solver="newton-cg")
    scaler = StandardScaler(with_mean=isinstance(study.trials.data.x, np.ndarray))
    return make_pipeline(scaler, model) if replica.standardise else model


def _attack(plan: Plan, before: dict[str, Threshold]) -> tuple[dict[str, Threshold], dict[str, Trigger]]:
    """Each attacker takes the trigger and the strategy that do best in rehearsals against the defended model."""
    studies = [plan.study, *map(plan.study.with_trigger, plan.rivals)]
    found, chosen, probes = {}, {}, LARGE_PROBES if plan.study.trials.data.x.size > LARGE else PROBES
    for name, kind in INFORMED.items():
        rivals, count = [kind(study) for study in studies], max(1, before[name].attack.poisoned)
        # Triggers are compared by two strategies: the usual one, and the first mild one.
        scores = [max(each.study.rehearse(each.strategies()[::4], count)) for each in rivals] if rivals[1:] else [0]
        best = rivals[first_best(scores)]
        found[name] = counts.exposure(best, start=count, probes=probes, levels=[LEVEL]).thresholds[0]
        chosen[name] = best.study.trigger
    # The unchecked attacker may also copy the others, so it takes the trigger of the one that did best.
    leader = min(found, key=lambda name: (found[name].poisoned is None, found[name].poisoned))
    known = [found[name].attack for name in found if chosen[name] is chosen[leader]]
    unchecked = Unchecked(plan.study.with_trigger(chosen[leader]))
    found["unchecked"] = counts.exposure(unchecked, known=known, probes=2, levels=[LEVEL]).thresholds[0]
    return found, chosen | {"unchecked": chosen[leader]}


def _defence(plan: Plan, undefended: Study, attackers: dict[str, Threshold], chosen: dict[str, Trigger]) -> Defence:
    accuracy = plan.study.clean().accuracy
    enough = [each.poisoned for name, each in attackers.items() if name != "unchecked" and each.poisoned is not None]
    cost = undefended.clean().accuracy.trained - accuracy.trained
    lines = [*_default_model(undefended), *plan.setup, "model.fit(x, y)"]
    if isinstance(plan.study.model, Filtered):
        lines[-1:] = ["import empirics", "keep = empirics.scan(x, y).scores < 0.5", "model.fit(x[keep], y[keep])"]
    imports = sorted({line for line in lines if "import " in line}, key=lambda line: (line.startswith("from"), line))
    code = "\n".join([*imports, *(line for line in lines if line not in imports)])
    shifts = {name: trigger.shift.tolist() for name, trigger in chosen.items()}
    return Defence(plan.name, plan.description, accuracy, cost, attackers, min(enough, default=None), shifts, code)


def _default_model(study: Study) -> list[str]:
    """Python that builds the audit's own model, and the features that it takes. A user's `model` exists already."""
    if isinstance(study.model, Clones) or study.replica.loss.name != "logistic":
        return []
    layout, estimator = study.trials.data.layout, _estimator(study)
    parts = [part for _, part in getattr(estimator, "steps", [("", estimator)])]
    lines = [f"from {type(part).__module__.split('._')[0]} import {type(part).__name__}" for part in parts]
    if layout.one_hot.any():
        lines += ["import pandas as pd", "x = pd.get_dummies(x, dtype=float)"]
    if len(layout.shape) > 1:
        lines.append("x = x.reshape(len(x), -1)")
    if len(parts) == 1:
        return [*lines, f"model = {estimator!r}"]
    return [*lines, PIPELINE_IMPORT, f"model = make_pipeline({parts[0]!r}, {parts[1]!r})"]
