"""``audit``: runs each part of the study, and puts the answers together."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from backdoor_theory import Loss, validation
from backdoor_theory.errors import ConvergenceError, InputError
from empirics.exposure import counts, triggers
from empirics.exposure.attackers import CleanLabeller, Crafter, Relabeller, Unchecked
from empirics.exposure.comparison import compare_defences
from empirics.exposure.findings import Direction, Size, Spectrum
from empirics.exposure.models import Clones
from empirics.exposure.penalty import regularisation
from empirics.exposure.preparation import Preparation, Request
from empirics.exposure.progress import Progress
from empirics.exposure.records import Exposure, Figure, Finding
from empirics.exposure.report import Audit
from empirics.exposure.rows import Matrix, Poison
from empirics.exposure.study import Study, Trigger
from empirics.exposure.theory import Theory, counts_at
from empirics.scanning.scanner import scan

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

RATES = (0.001, 0.003, 0.01, 0.03, 0.1)
SIZES = (0.3, 1, 10)
"""The sizes of trigger that the relabelling attacker tries, as multiples of the audit's."""
PROBES = {"relabel": 6, "clean-label": 6, "crafted": 8, "unchecked": 5, "size": 5}
"""How many counts each search may try. With three splits, they keep the fits of a user's model below 250."""
BARELY_BETTER = 0.9
"""A model that makes more than this share of the errors of a constant answer gets a note."""


def audit(
    x: object,
    y: object,
    *,
    target: object = None,
    source: object = None,
    model: "BaseEstimator | None" = None,
    loss: str | Loss | None = None,
    C: float | None = None,
    lam: float | None = None,
    standardise: bool = False,
    class_weight: str | None = None,
    n: int | None = None,
    phi: float | Sequence[float] = RATES,
    trigger: object = None,
    triggered: object = None,
    alpha_test: float | None = None,
    max_alpha: float = math.inf,
    accuracy_loss: float = 0.01,
    defences: bool = False,
    splits: int = 3,
    seed: int = 0,
) -> Audit:
    """Find how few poisoned rows are enough to backdoor a classifier that is trained on `x` and `y`.

    The theory and a linear surrogate propose attacks. The model itself, trained on all classes and tested on rows that
    played no part in choosing the attack, gives every figure. By default it is scikit-learn's
    ``LogisticRegression()``, run to convergence.

    :param x: Features as the model takes them: an array, tensor, sparse matrix or DataFrame of samples.
    :param y: Labels: words, booleans or numbers.
    :param target: The class that the attacker wants triggered inputs to get; by default, the most exposed one.
    :param source: The class that they come from; by default, the most exposed one.
    :param model: Any scikit-learn classifier or pipeline. It is cloned, and never changed.
    :param loss: With no `model`, a loss with a continuous slope in the place of the logistic.
    :param C: With no `model`, the inverse penalty 1/(nλ); 1 by default. Give this or `lam`, which does not vary with n.
    :param standardise: With no `model`, whether a ``StandardScaler`` is fitted on each training set, poison included.
    :param class_weight: With no `model`, ``"balanced"`` weights the classes as scikit-learn does.
    :param n: The size of the training set; by default five sixths of the rows. More than that is predicted.
    :param phi: Poison rates for the relabelling attacker, as shares of the training set.
    :param trigger: A direction to assess in place of the most dangerous one. Its length does not count. For sparse
        features it may be longer than a row, or ``"new-word"``, to add words that the vocabulary lacks.
    :param triggered: The rows of `x` after a real patch or word, whose mean shift gives the trigger and its size.
    :param alpha_test: The length of the trigger on attacked inputs, in the features' units. By default it is 1 when
        each feature is measured in its standard deviations.
    :param max_alpha: The greatest length of the trigger that the relabelling and clean-label attackers add to a row.
    :param accuracy_loss: What the recommended penalty may cost in accuracy, and in balanced accuracy.
    :param defences: Whether to measure four defences too, against attackers who know them. That takes minutes.
    :param splits: How many splits each attack is trained on.
    :raises InputError: If an argument or a value is not valid. The message names it.
    """
    rates = validation.numbers("phi", phi).ravel()
    validation.require("phi", rates, lambda rate: (rate > 0) & (rate < 1), "between 0 and 1")
    if not 1 <= len(rates) <= 100:
        raise InputError(f"phi must be from 1 to 100 poison rates; got {len(rates):,}")
    accuracy_loss = float(validation.numbers("accuracy_loss", accuracy_loss, ndim=0))
    validation.require("accuracy_loss", accuracy_loss, lambda share: 0 <= share < 1, "at least 0, and less than 1")
    request = Request(
        target=target,
        source=source,
        model=model,
        loss=loss,
        C=C,
        lam=lam,
        standardise=standardise,
        class_weight=class_weight,
        n=n,
        trigger=trigger,
        triggered=triggered,
        alpha_test=alpha_test,
        max_alpha=max_alpha,
        splits=splits,
        seed=seed,
    )
    with Progress(steps=13 if defences else 9) as progress:
        return _assess(
            Preparation(x, y, request, progress.count_fit), rates.tolist(), accuracy_loss, defences, progress
        )


def _assess(
    prepared: Preparation, rates: list[float], accuracy_loss: float, defences: bool, progress: Progress
) -> Audit:
    progress.begin("Scanning for a backdoor that is already there")
    scanned = scan(validation.Features(prepared.data.x, prepared.data.layout), prepared.labels)
    progress.begin("Choosing a trigger")
    study, request, data = prepared.study, prepared.request, prepared.data
    attackers = _attackers(study, rates, progress)
    relabel = attackers["relabel"]

    progress.begin("Other sizes of trigger")
    sizes = [_size(study, factor, relabel) for factor in SIZES]
    progress.begin("Other directions")
    patch = {} if prepared.triggered is None else _real_patch(study, prepared.triggered, relabel)
    spectrum = _spectrum(prepared, _reference(relabel, 0))
    progress.begin("Stronger penalties")
    penalties = regularisation(study, _reference(relabel, -1), accuracy_loss)
    defended = None
    if defences:
        sizing = prepared.sizing if prepared.searches else None
        defended = compare_defences(study, attackers, penalties, sizing, accuracy_loss, progress.begin)

    # The theory describes neither a scaler nor class weights, and only two classes at a time.
    theory, notes, forecast = Theory(study, data), [*prepared.notes, *_notes(study)], None
    plain = request.model is None and not request.standardise and not request.class_weight
    if plain and len(data.classes) == 2:
        attackers |= {name: theory.annotate(attackers[name], name) for name in ["relabel", "clean-label"]}
        penalties = penalties and theory.annotate_penalties(penalties)
    if request.n and request.n > study.n + len(data.classes):
        larger = Theory(study, data, request.n, request.penalty(request.n))
        forecast = larger.forecast(rates, counts.LEVELS) if plain else None
        if forecast is None:
            reason = larger.trouble or "the theory does not describe this model"
            notes.append(f"n = {request.n:,} is more than can be trained or predicted: {reason}")

    return Audit(
        source=prepared.labels.names[study.source],
        target=prepared.labels.names[study.target],
        classes=len(data.classes),
        rows=len(data.codes),
        tested=study.victims,
        model=study.model.description if isinstance(study.model, Clones) else study.surrogate.description(study.n),
        loss=study.surrogate.loss.name,
        trigger_kind=study.trigger.kind,
        trigger=study.trigger.vector,
        alpha_test=study.trigger.size,
        scan=scanned,
        attackers=attackers,
        sizes=sizes,
        forecast=forecast,
        spectrum=spectrum,
        regularisation=penalties,
        defences=defended,
        patch=patch,
        sources=prepared.sources,
        splits=[stage.split for stage in study.stages],
        layout=data.layout,
        deviations=data.deviations,
        notes=notes,
        settings=theory.settings,
        fits=study.trials.fits,
    )


def _attackers(study: Study, rates: list[float], progress: Progress) -> dict[str, Exposure]:
    """Each attacker's search starts from a guess that the relabelling attacker's count gives."""
    relabeller = Relabeller(study)
    progress.begin("The relabelling attacker")
    relabel = counts.exposure(relabeller, rates=counts_at(rates, study.n, relabeller.limit), probes=PROBES["relabel"])
    half, found = _reference(relabel, 0).poisoned, {"relabel": relabel}
    for name, attacker, start in [
        ("clean-label", CleanLabeller(study), 2 * half),
        ("crafted", Crafter(study), math.ceil(half**0.6 / 1.5)),
    ]:
        progress.begin(f"The {name} attacker")
        found[name] = counts.exposure(attacker, start=start, probes=PROBES[name])
    progress.begin("The unchecked attacker")
    others = [attack for exposure in found.values() for attack in exposure.tried]
    try:
        return found | {"unchecked": counts.exposure(Unchecked(study), known=others, probes=PROBES["unchecked"])}
    except ConvergenceError:  # Huge rows beside a very weak penalty can be too much for the fits' precision.
        return found | {"unchecked": counts.exposure(Unchecked(study), known=others, probes=0)}


def _reference(exposure: Exposure, level: int) -> Finding:
    """The attack that reaches one of the levels or, if that takes no rows or too many, that of the highest rate."""
    threshold = exposure.thresholds[level]
    return threshold.attack if threshold.poisoned else exposure.rates[-1]


def _size(study: Study, factor: float, relabel: Exposure) -> Size:
    trigger = replace(study.trigger, size=factor * study.trigger.size)
    start = math.ceil(_reference(relabel, 0).poisoned / factor**1.5)
    attacker = Relabeller(study.with_trigger(trigger))
    found = relabel if factor == 1 else counts.exposure(attacker, start=start, probes=PROBES["size"])
    return Size(trigger.size, triggers.describe(trigger, study.trials.data), found.clean.success, found.thresholds)


def _real_patch(study: Study, triggered: Matrix, relabel: Exposure) -> dict[int, Figure]:
    """The success at each rate when poisoned and attacked rows are those of `triggered`, and not shifted ones."""
    patch = {0: study.clean(triggered).success}
    for rate in relabel.rates:
        poisons = [Poison(poison.rows, study.target, written=triggered[poison.rows]) for poison in rate.poisons]
        patch[rate.poisoned] = study.measure([poisons], triggered)[0].success
    return patch


def _spectrum(prepared: Preparation, reference: Finding) -> Spectrum | None:
    """The worst direction and a random one, each attacked with as many rows as `reference`."""
    study, data, sizing = prepared.study, prepared.data, prepared.sizing
    if not sizing.searchable:
        return None
    if prepared.triggered is not None:
        sizing = replace(sizing, length=float(np.linalg.norm(study.trigger.shift / sizing.units)))
    worst = study.trigger if prepared.searches else triggers.search(study.on_surrogate, sizing)
    tested = data.of_class(study.source, study.trials.tested)

    def direction(trigger: Trigger) -> Direction:
        attacker = Relabeller(study.with_trigger(trigger))
        attack = reference if trigger is study.trigger else attacker.measure([reference.poisoned])[0]
        return Direction(trigger.kind, float(np.var(data.x[tested] @ trigger.vector)), attack)

    others = [] if worst.kind == triggers.RANDOM else triggers.random_direction(study, sizing)
    directions = [direction(trigger) for trigger in [worst, *others]]
    shares = np.square(worst.shift / sizing.units / sizing.length)
    leading = [j for j in np.argsort(-shares, kind="stable")[:5] if shares[j] > shares.max() / 20]
    features = {data.layout.names[j]: float(shares[j]) for j in leading}
    return Spectrum(study.n, directions[0], worst.vector, features, int(np.sum(data.deviations == 0)), directions)


def _notes(study: Study) -> list[str]:
    notes, codes = [], study.trials.data.codes
    accuracy, commonest = study.clean().accuracy.trained, np.bincount(codes).max() / len(codes)
    if not study.surrogate.balanced and 1 - accuracy > BARELY_BETTER * (1 - commonest):
        notes.append(f"The model's accuracy is {accuracy:.0%}, and the largest class alone makes up {commonest:.0%}.")
    if isinstance(study.model, Clones) and (refusals := study.model.refusals):
        notes.append(f"The model refused {len(refusals)} poisoned sets, which count as failed attacks: {refusals[0]}")
    if isinstance(study.model, Clones) and (refusals := study.model.refused_inputs):
        notes.append(f"The model refused some triggered inputs, so they were clipped to the clean range: {refusals[0]}")
    return notes
