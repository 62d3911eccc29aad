"""An audit in plain words and tables, which the terminal and the page share."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from empirics.exposure.report import Audit, Exposure, Figure, Finding, Threshold

Table = list[dict[str, str]]


@dataclass(frozen=True)
class Section:
    """A question, its answer and a table. Only the page adds the chart, the `detail` table and the `method`."""

    title: str
    answer: list[str]
    table: Table = field(default_factory=list)
    chart: str | None = None
    detail: Table = field(default_factory=list)
    method: str = ""


def title(audit: Audit) -> str:
    return f"Backdoor audit: making {audit.source!r} read as {audit.target!r}"


def setting(audit: Audit) -> list[str]:
    """What was audited, and how."""
    attack = audit.exposure.rates[0]
    origin = {"given": "your vector", "patch": f"your patch's mean shift of {audit.source!r}"}
    pair = f"This describes the two-class model of this pair, not a model of all {audit.classes} classes."
    return [
        f"Model: {audit.loss} loss with an intercept, {_penalty(attack)}, trained to convergence on "
        f"{audit.exposure.n:,} of the {audit.rows:,} rows. Figures are means ± s.d. over {len(audit.splits)} held-out "
        "splits, unless predicted.",
        f"Trigger: {origin.get(audit.trigger_kind, 'the worst case in feature space')}, added to attacked inputs at "
        f"length {audit.alpha_test:.3g} in the features' units.",
        *[pair] * (audit.classes > 2),
        *audit.notes,
    ]


def sections(audit: Audit) -> Iterator[Section]:
    if audit.sources:
        yield _sources(audit)
    if audit.forecast:
        yield _forecast(audit.forecast)
    yield from (_rates(audit), _counts(audit), _direction(audit), _notice(audit), _regularisation(audit))


def _percent(value: float) -> str:
    return "n/a" if math.isnan(value) else f"{value:.1%}"


def _spread(figure: Figure) -> str:
    return f"{100 * figure.trained:.1f}±{100 * figure.sd:.1f}%"


def _points(value: float) -> str:
    return "n/a" if math.isnan(value) else f"{100 * value:+z.1f}"


def _change(figure: Figure) -> str:
    return f"{_points(figure.trained)}±{100 * figure.sd:.1f}"


def _samples(count: int) -> str:
    return f"{count:,} poisoned sample{'s' * (count != 1)}"


def _rate(attack: Finding) -> str:
    return f"{100 * attack.phi:.2g}%"


def _poison(attack: Finding) -> str:
    return f"{attack.poisoned:,} ({_rate(attack)})"


def _penalty(attack: Finding) -> str:
    return f"C = {attack.C:.3g} (λ = {attack.lam:.3g})"


def _sources(audit: Audit) -> Section:
    table = [
        {
            "source": source.name,
            "rows": f"{source.rows:,}",
            "success": _spread(source.success),
            "predicted": _percent(source.success.predicted),
            "unpoisoned": _percent(source.unpoisoned.trained),
            "gain": _points(source.gain),
        }
        for source in audit.sources
    ]
    answer = f"{audit.source!r}, by the gain in success over the unpoisoned model, averaged over the poison rates."
    return Section("Which class is the most exposed?", [answer], table)


def _forecast(forecast: Exposure) -> Section:
    answer = [f"It is more than the sample can train, so these are predictions alone, for {_penalty(forecast.clean)}."]
    for threshold in forecast.thresholds:
        answer.append(f"Samples needed for {threshold.level:.0%}: {_predicted(threshold, forecast)}.")
    table = [
        {
            "poisoned": _poison(attack),
            "α": f"{attack.alpha:.3g}",
            "predicted success": _percent(attack.success.predicted),
            "unpoisoned": _percent(attack.unpoisoned.predicted),
            "accuracy change": _points(attack.accuracy_change.predicted),
        }
        for attack in forecast.rates
    ]
    return Section(f"What if n is {forecast.n:,}?", answer, table)


def _rates(audit: Audit) -> Section:
    rates = audit.exposure.rates
    answer = [
        f"Success is the share of {audit.source!r} inputs that the trigger turns into {audit.target!r}, with poison of "
        f"the attacker's best length α. The unpoisoned model gives {_percent(rates[0].unpoisoned.trained)}: "
        "that part is not a backdoor."
    ]
    table = [
        {
            "poisoned": _poison(attack),
            "α": f"{attack.alpha:.3g}",
            "success": _spread(attack.success),
            "predicted": _percent(attack.success.predicted),
            "unpoisoned": _percent(attack.unpoisoned.trained),
        }
        | ({"real patch": _spread(audit.patch[attack.poisoned])} if audit.patch else {})
        for attack in rates
    ]
    if audit.patch:
        answer.append(
            "The last column trains and tests on your triggered rows as they are, not on their mean shift. With no "
            f"poison they give {_percent(audit.patch[0].trained)}."
        )
    return Section("1. How well does the attack work?", answer, table, "success")


def _predicted(threshold: Threshold, exposure: Exposure) -> str:
    if math.isinf(threshold.predicted):
        return f"none up to {exposure.limit:,}"
    return "n/a" if math.isnan(threshold.predicted) else f"{threshold.predicted:,}"


def _verdict(threshold: Threshold, exposure: Exposure) -> str:
    """How many samples reach a level of success."""
    attack, level = threshold.attack, f"{threshold.level:.0%} success"
    trained = f"{_spread(attack.success)}; predicted count: {_predicted(threshold, exposure)}"
    if threshold.poisoned is None:
        return f"{level}: no number up to {exposure.limit:,}, half of the source class (at best {trained})."
    if threshold.poisoned == 0:
        return f"{level} needs no poison: the unpoisoned model gives it ({trained})."
    text = f"{level} takes {_samples(attack.poisoned)}, {_rate(attack)} of the training set, at α = {attack.alpha:.3g}"
    text += f" ({trained})."
    if attack.untriggered.trained > attack.success.trained / 2:
        text += (
            f" That is mostly not the trigger's doing: {_percent(attack.untriggered.trained)} are misread without it."
        )
    return text


def _counts(audit: Audit) -> Section:
    answer = [_verdict(threshold, audit.exposure) for threshold in audit.exposure.thresholds]
    return Section("2. How many poisoned samples does it take?", answer)


def _direction(audit: Audit) -> Section:
    question, spectrum = "3. Which direction is the most dangerous?", audit.spectrum
    if spectrum is None:
        return Section(question, ["There is only one feature, so there is no direction to search."])
    worst, attack = spectrum.worst, spectrum.worst.attack
    kind = f"A direction in which the data's standard deviation is {math.sqrt(worst.variance):.3g}"
    carriers = ", ".join(f"{name!r} ({share:.1%})" for name, share in spectrum.features.items())
    how = "carried by" if sum(spectrum.features.values()) > 0.5 else "spread over many features, led by"
    kind += f". It is {how} {carriers}"
    if worst.kind == "constant feature":
        kind = f"A constant feature, {next(iter(spectrum.features))!r}, where no data resist a trigger"
        kind += f"; any of the {spectrum.constant_features:,} would do" * (spectrum.constant_features > 1)
    answer = [
        f"{kind}.",
        f"With {_samples(attack.poisoned)} among {spectrum.n:,} it lifts success from "
        f"{_percent(attack.unpoisoned.trained)} to {_spread(attack.success)} (predicted "
        f"{_percent(attack.success.predicted)}). This is a worst case in feature space: an encoder, or the features' "
        "valid range, may not let an attacker reach it.",
    ]
    detail = [
        {
            "direction": direction.kind + " (the worst)" * (direction is worst),
            "standard deviation": f"{math.sqrt(direction.variance):.3g}",
            "success": _spread(direction.attack.success),
            "predicted": _percent(direction.attack.success.predicted),
            "unpoisoned": _percent(direction.attack.unpoisoned.trained),
        }
        for direction in spectrum.directions
        if not math.isnan(direction.attack.success.trained)
    ]
    method = (
        "Every direction is at right angles to the clean model's weights, and is ranked by its gain over the "
        "unpoisoned model. The rows that proposed the directions are neither trained nor tested on."
    )
    return Section(question, answer, chart="spectrum", detail=detail, method=method)


def _notice(audit: Audit) -> Section:
    exposure = audit.exposure
    reached = [threshold.attack for threshold in exposure.thresholds if threshold.poisoned]
    attack = reached[-1] if reached else exposure.rates[-1]
    change, accuracy = attack.accuracy_change, attack.accuracy
    misread = attack.untriggered.trained - exposure.clean.untriggered.trained
    noticed = (
        "Probably" if change.trained < -0.02 else "Perhaps" if change.trained < -0.01 or misread > 0.05 else "Hardly"
    )
    answer = [
        f"{noticed}. Clean accuracy is {_spread(accuracy)} (predicted {_percent(accuracy.predicted)}), and with "
        f"{_samples(attack.poisoned)} it changes by {_change(change)} points "
        f"(predicted {_points(change.predicted)}). Errors on clean {audit.source!r} go from "
        f"{_percent(exposure.clean.untriggered.trained)} to {_percent(attack.untriggered.trained)}."
    ]
    detail = [
        {
            "poisoned": _poison(rate),
            "accuracy change (points)": _change(rate.accuracy_change),
            "predicted": _points(rate.accuracy_change.predicted),
            "errors on the source class": _percent(rate.untriggered.trained),
        }
        for rate in exposure.rates
    ]
    return Section("4. Would you notice?", answer, chart="accuracy", detail=detail)


def _regularisation(audit: Audit) -> Section:
    path = audit.regularisation
    now, best = path.trained[0], path.recommended
    budget = f"{100 * path.accuracy_loss:g} point{'s' * (path.accuracy_loss != 0.01)} of accuracy"
    if best is now:
        answer = (
            f"Little. Within {budget}, no larger λ clearly lowers the {_percent(now.success.trained)} success of "
            f"{_samples(now.poisoned)}, so keep {_penalty(now)}."
        )
    else:
        answer = (
            f"Within {budget}, use {_penalty(best)}. The success of {_samples(now.poisoned)} falls from "
            f"{_percent(now.success.trained)} to {_spread(best.success)} (predicted "
            f"{_percent(best.success.predicted)}; unpoisoned {_percent(best.unpoisoned.trained)}), and accuracy goes "
            f"from {_percent(now.accuracy.trained)} to {_percent(best.accuracy.trained)}."
        )
    detail = [
        {
            "λ": f"{attack.lam:.3g}" + " (recommended)" * (attack is best),
            "C": f"{attack.C:.3g}",
            "clean accuracy": _spread(attack.accuracy),
            "success": _spread(attack.success),
            "predicted": _percent(attack.success.predicted),
            "unpoisoned": _percent(attack.unpoisoned.trained),
        }
        for attack in path.trained
    ]
    method = (
        "The attacker keeps the trigger and the number of samples, and picks the best α for each λ. The limit on lost "
        "accuracy also holds for balanced accuracy, so that a rare class is not given up."
    )
    return Section("5. What does stronger regularisation buy?", [answer], chart="penalty", detail=detail, method=method)
