"""An audit in plain words and tables, which the terminal and the page share."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from empirics.exposure.counts import ERRORS
from empirics.exposure.defences import Defence, Defences
from empirics.exposure.findings import EXPOSED_SHARE, Findings
from empirics.exposure.records import Exposure, Figure, Finding, Threshold

Table = list[dict[str, str]]
NOTICEABLE = 0.01
"""A loss of accuracy that a defender would see."""
ROWS = {"relabel": "relabelled", "clean-label": "correctly labelled", "crafted": "ordinary-looking", "unchecked": "any"}
KINDS = {
    "quiet direction": "a combination of features in which the data vary little",
    "quiet feature": "mostly one feature",
    "constant feature": "a feature that never varies",
    "rare feature": "a feature that is nearly always 0",
}


@dataclass(frozen=True)
class Section:
    """A question, its answer and a table. Only the page adds the chart, the `detail` table and the `method`."""

    title: str
    answer: list[str]
    table: Table = field(default_factory=list)
    chart: str | None = None
    detail: Table = field(default_factory=list)
    method: str = ""
    code: str = ""


def title(audit: Findings) -> str:
    return f"Backdoor audit: making {audit.source!r} read as {audit.target!r}"


def alarm(audit: Findings) -> str:
    """The warning at the top of a report on data that look poisoned, or nothing."""
    return f"{audit.scan.headline()} The figures below take these data for clean." if audit.scan.alarm else ""


def verdict(audit: Findings) -> tuple[str, str]:
    """A word or two, and the sentences that back them."""
    clean, n = audit.exposure.clean, audit.exposure.n
    heading = {"exposed": "Exposed", "resistant": "Resistant to this trigger", None: "No verdict"}[audit.verdict]
    goal = f"half of {audit.source!r} inputs into {audit.target!r}"
    if audit.collapsed:
        misread = f"{_percent(clean.untriggered.trained)} of {audit.source!r} inputs as {audit.target!r}"
        return heading, f"With no poison and no trigger, the model already reads {misread}."
    if audit.strongest is None:
        most = max(exposure.tried[-1].poisoned for name, exposure in audit.attackers.items() if name in audit.checked)
        return heading, f"No plausible attack that was tried, with up to {_rows(most)} of {n:,}, turned {goal}."
    threshold = audit.checked[audit.strongest]
    count, attack = threshold.attack.poisoned, threshold.attack
    if not count:
        return (
            heading,
            f"The trigger turns {_percent(clean.success.trained)} of {audit.source!r} inputs with no poison.",
        )
    text = (
        f"{_rows(count, ROWS[audit.strongest])} among {n:,} {'is' if count == 1 else 'are'} enough for the "
        f"trigger to turn {goal}{_interval(threshold, 'interval: ')}. "
        f"That is {100 * attack.phi:.2g}% "
        f"of the training set, or {audit.in_whole_set(count):,} of all your {audit.rows:,} rows."
    )
    if attack.untriggered.trained > attack.success.trained / 2:
        text += f" Much of it is plain damage: {_percent(attack.untriggered.trained)} are then misread with no trigger."
    if audit.verdict is None:
        text += f" The interval spans {EXPOSED_SHARE:.0%} of the rows, below which a model counts as exposed."
    return heading, text


def advice(audit: Findings) -> Iterator[str]:
    """What to do, the most useful first."""
    if audit.scan.alarm:
        yield "First run backdoor-theory scan, remove the rows that it names, and audit what is left."
    if audit.collapsed:
        yield "Use --class-weight balanced, or model= in Python, if your own model weights its classes."
        return
    if np.square(audit.trigger[audit.deviations == 0]).sum() > 0.5:
        yield "Drop the features that never vary in clean data, since no clean row resists a trigger there."
    path = audit.regularisation
    if audit.defences and (defence := audit.defences.recommended):
        yield f"{_recommendation(defence, audit.fewest)} The section on defences has the code."
    elif path and (best := path.recommended) is not (now := path.trained[0]) and _affordable(audit):
        yield (
            f"Strengthen the penalty, from C = {now.C:.3g} to {best.C:.3g}. The success of "
            f"{_rows(now.poisoned, 'relabelled')} goes from {now.success.trained:.0%} to {best.success.trained:.0%}, "
            f"and accuracy from {_percent(now.accuracy.trained)} to {_percent(best.accuracy.trained)}."
        )
    unchecked = audit.attackers["unchecked"].thresholds[0].poisoned
    if unchecked and unchecked < (audit.fewest or math.inf):
        yield f"Refuse training rows that lie outside the clean range. Without that check, {_enough(unchecked)}."
    if audit.verdict != "resistant":
        yield "Limit how many rows any one source may supply, and review their labels."
    if not audit.defences:
        yield "Run again with --defences, or defences=True, to measure what each defence is worth."
    if not audit.patch:
        yield "Try a real patch or word with --triggered, since a larger trigger needs fewer rows."


def _affordable(audit: Findings) -> bool:
    """Whether the test rows bear out that the recommended penalty helps, at the cost that was allowed."""
    assert audit.regularisation
    now, best = audit.regularisation.trained[0], audit.regularisation.recommended
    lost = now.accuracy.trained - best.accuracy.trained
    return best.success.trained < now.success.trained and lost <= audit.regularisation.accuracy_loss + 1e-9


def sections(audit: Findings) -> Iterator[Section]:
    yield _attackers(audit)
    yield _trigger(audit)
    yield _rates(audit)
    yield _notice(audit)
    yield from _penalty(audit)
    if audit.defences:
        yield _defences(audit.defences)
    yield from _sources(audit)
    if audit.forecast:
        yield _forecast(audit.forecast, audit.classes)
    yield _setting(audit)


def _percent(value: float) -> str:
    return "n/a" if math.isnan(value) else f"{value:.1%}"


def _spread(figure: Figure) -> str:
    return f"{100 * figure.trained:.1f}±{100 * figure.sd:.1f}%"


def _points(value: float) -> str:
    return f"{100 * value:+z.1f}"


def _rows(count: int, kind: str = "") -> str:
    return " ".join(filter(None, [f"{count:,}", kind, "row" if count == 1 else "rows"]))


def _enough(count: int) -> str:
    return f"{_rows(count)} {'is' if count == 1 else 'are'} enough"


def _interval(threshold: Threshold, label: str = "") -> str:
    """The interval in brackets, unless it is the count alone."""
    low, high = threshold.interval
    return "" if low == high else f" ({label}{low:,} {'or more' if high is None else f'to {high:,}'})"


def count_cell(threshold: Threshold) -> str:
    if threshold.poisoned is None:
        return f"none up to {threshold.too_few:,}"
    return f"{threshold.poisoned:,}{_interval(threshold)}"


def _counts(thresholds: list[Threshold]) -> dict[str, str]:
    """A cell for each level."""
    return {f"rows for {each.level:.0%}": count_cell(each) for each in thresholds}


def _poison(attack: Finding) -> str:
    return f"{attack.poisoned:,} ({100 * attack.phi:.2g}%)"


def _attackers(audit: Findings) -> Section:
    answer = (
        f"Success is the share of {audit.source!r} inputs that the trigger turns into {audit.target!r}. With no poison "
        f"it is {_percent(audit.exposure.clean.success.trained)}. Intervals are in brackets."
    )
    table = [
        {"attacker": name, "its rows": ROWS[name], **_counts(exposure.thresholds)}
        for name, exposure in audit.attackers.items()
    ]
    return Section("How many rows are enough?", [answer], table, "success")


def _trigger(audit: Findings) -> Section:
    smaller, own, larger = audit.sizes
    origins = {"given": "your direction", "patch": f"the mean shift of your triggered {audit.source!r} rows"}
    origin = origins.get(audit.trigger_kind, "the worst one that was found")
    answer = [f"It is {origin}. At the audit's size, {own.description}."]
    if spectrum := audit.spectrum:
        worst, *others = spectrum.directions
        carriers = ", ".join(f"{name!r} ({share:.0%})" for name, share in spectrum.features.items())
        subject = "The worst one that was found" if audit.trigger_kind in origins else "It"
        random = "".join(f", against {other.attack.success.trained:.0%} for a random one" for other in others)
        answer.append(
            f"{subject} is {KINDS[worst.kind]}, led by {carriers}. With {_rows(worst.attack.poisoned, 'relabelled')} "
            f"its success is {worst.attack.success.trained:.0%}{random}."
        )
    answer.append(
        f"The table has the relabelling attacker's counts. At the smaller size, {smaller.description}. At the larger, "
        f"{larger.description}."
    )
    table = [
        {"size": name, "length": f"{size.alpha_test:.3g}", "no poison": f"{size.unpoisoned.trained:.0%}"}
        | _counts(size.thresholds)
        for name, size in zip(["smaller", "audit's", "larger"], audit.sizes, strict=True)
    ]
    return Section("What is the trigger, and how large?", answer, table, "trigger")


def _rates(audit: Findings) -> Section:
    rates = audit.exposure.rates
    predicted = not all(math.isnan(attack.success.predicted) for attack in rates)
    table = [
        {"poisoned": _poison(attack), "α": f"{attack.alpha:.3g}", "success": _spread(attack.success)}
        | ({"real patch": _spread(audit.patch[attack.poisoned])} if audit.patch else {})
        | ({"(theory)": f"({_percent(attack.success.predicted)})"} if predicted else {})
        for attack in rates
    ]
    answer = "The attacker adds the trigger to the poisoned rows at the length α that works best."
    if audit.patch:
        answer += (
            " The real patch trains and tests on your triggered rows as they are. With no poison, its success is "
            f"{_percent(audit.patch[0].trained)}."
        )
    return Section("How well does relabelling work at each poison rate?", [answer], table)


def _notice(audit: Findings) -> Section:
    question = "Would accuracy give it away?"
    attacks = {name: each.attack for name, each in audit.checked.items() if each.poisoned}
    if audit.strongest not in attacks:
        return Section(
            question,
            [f"Clean accuracy is {_spread(audit.exposure.clean.accuracy)}. There is no attack to set beside it."],
        )
    attack = attacks[audit.strongest]
    change = attack.accuracy_change
    low, high = change.trained - ERRORS * change.error, change.trained + ERRORS * change.error
    noticed = "Yes." if high < -NOTICEABLE else "No." if low > -NOTICEABLE else "The test rows are too few to say."
    answer = (
        f"{noticed} Accuracy is {_percent(attack.accuracy.trained)}, and the {_rows(attack.poisoned)} change"
        f"{'s' * (attack.poisoned == 1)} it by {_points(change.trained)} points ({_points(low)} to {_points(high)}). "
        f"The share of clean {audit.source!r} inputs that read as {audit.target!r} goes from "
        f"{_percent(audit.exposure.clean.untriggered.trained)} to {_percent(attack.untriggered.trained)}."
    )
    detail = [
        {
            "attack for 50%": name,
            "rows": f"{each.poisoned:,}",
            "accuracy change": _points(each.accuracy_change.trained),
            "misread with no trigger": _percent(each.untriggered.trained),
        }
        for name, each in attacks.items()
    ]
    return Section(question, [answer], detail=detail)


def _penalty(audit: Findings) -> Iterator[Section]:
    if not (path := audit.regularisation) or audit.collapsed:
        return
    now, budget = path.trained[0], f"{100 * path.accuracy_loss:g} point{'s' * (path.accuracy_loss != 0.01)} of accuracy"
    if path.recommended is now:
        answer = f"No stronger penalty clearly helps within {budget}."
    else:
        answer = f"Cross-validation allows C = {path.recommended.C:.3g} within {budget}"
        answer += "." if _affordable(audit) else ", but the test rows do not bear that choice out."
    table = [
        {
            "C": f"{each.C:.3g}",
            "λ": f"{each.lam:.3g}",
            "accuracy": _spread(each.accuracy),
            "success": _spread(each.success),
        }
        for each in path.trained
    ]
    answer += f" Success is that of {_rows(now.poisoned, 'relabelled')}, with the best α for each penalty."
    yield Section("What does a stronger penalty buy?", [answer], table)


def _recommendation(defence: Defence, undefended: int | None) -> str:
    outcome = "no attack that was tried reaches 50%" if defence.fewest is None else _enough(defence.fewest)
    before = f", against {undefended:,} now" if undefended is not None else ""
    return (
        f"Defend the model by {defence.description}. Then {outcome}{before}, and accuracy changes by "
        f"{_points(-defence.accuracy_cost)} points."
    )


def _defences(defences: Defences) -> Section:
    best, answer = defences.recommended, "No defence clearly helps within the accuracy that may be lost."
    if best:
        answer = _recommendation(best, defences.options[0].fewest)
    table = [
        {"defence": option.name, "accuracy": _percent(option.accuracy.trained)}
        | {
            name: f"not {each.too_few:,}" if each.poisoned is None else f"{each.poisoned:,}"
            for name, each in option.attackers.items()
        }
        for option in defences.options
    ]
    legend = (
        "The table has the rows that were enough for 50% when each attacker chose its attack knowing the defence. "
        "'Not 90' means that no count that was tried, up to 90, was enough."
    )
    method = " ".join(f"'{option.name.capitalize()}' is {option.description}." for option in defences.options[1:])
    paragraphs = [answer, legend, *defences.notes]
    return Section("Which defence works?", paragraphs, table, method=method, code=best.code if best else "")


def _sources(audit: Findings) -> Iterator[Section]:
    if pairs := [f"{source.name!r} as {source.target!r}" for source in audit.sources]:
        more = f", and {len(pairs) - 6} more" * (len(pairs) > 6)
        answer = f"By one attack on a linear model, the order is {', '.join(pairs[:6])}{more}. The first was audited."
        yield Section("Which pairs of classes are the most exposed?", [answer])


def _forecast(forecast: Exposure, classes: int) -> Section:
    model = "the two-class model of this pair, with " * (classes > 2) + f"C = {forecast.clean.C:.3g}"
    answer = f"It is more than the sample can train, so these are predictions alone, for relabelling and {model}."
    for each in forecast.thresholds:
        count = f"no number up to {forecast.limit:,} is enough" if each.poisoned is None else _enough(each.poisoned)
        answer += f" For {each.level:.0%}, {count}."
    table = [
        {
            "poisoned": _poison(attack),
            "α": f"{attack.alpha:.3g}",
            "predicted success": _percent(attack.success.predicted),
        }
        for attack in forecast.rates
    ]
    return Section(f"What if n is {forecast.n:,}?", [answer], table)


def _setting(audit: Findings) -> Section:
    answer = (
        f"Model: {audit.model}. It was trained {audit.fits} times on {audit.classes} classes. Figures are means "
        f"± s.d. over {len(audit.splits)} splits, each of which trains on {audit.exposure.n:,} of the {audit.rows:,} "
        "rows and tests on rows that chose nothing. A better attack than those found may exist."
    )
    return Section("What was audited?", [answer, *audit.notes])
