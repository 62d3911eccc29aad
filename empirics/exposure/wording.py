"""An audit in plain words and tables, which the terminal and the page share."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from empirics.exposure.comparison import Defence, Defences
from empirics.exposure.counts import ERRORS
from empirics.exposure.findings import EXPOSED_SHARE, Findings, Spectrum
from empirics.exposure.records import Exposure, Figure, Finding, Regularisation, Threshold, fewest_rows
from empirics.exposure.triggers import plain_number

Table = list[dict[str, str]]
NOTICEABLE = 0.01
"""A loss of accuracy that a defender would see."""
FEW_TESTED = 15
"""With fewer test rows of the source class than this, the verdict says that the figures are rough."""
PAIRS_NAMED = 6
HEADINGS = {"exposed": "Exposed", "resistant": "Resistant to this trigger", None: "No verdict"}
ROWS = {"relabel": "relabelled", "clean-label": "correctly labelled", "crafted": "ordinary-looking", "unchecked": "any"}
KINDS = {
    "quiet direction": "a combination of features in which the data vary little",
    "random direction": "a random combination of features",
    "quiet feature": "a change to one feature, with changes to others that hide it from the clean model",
    "constant feature": "a change to a feature that never varies",
    "rare feature": "a change to a feature that is nearly always 0",
}


@dataclass(frozen=True)
class Section:
    """A question, its answer and a table. Only the page adds the chart and the `detail` table."""

    title: str
    answer: list[str]
    table: Table = field(default_factory=list)
    chart: str | None = None
    detail: Table = field(default_factory=list)
    code: str = ""


def title(audit: Findings) -> str:
    return f"Backdoor audit: making {audit.source!r} read as {audit.target!r}"


def alarm(audit: Findings) -> str:
    """The warning at the top of a report on data that look poisoned, or nothing."""
    return f"{audit.scan.headline()} The figures below assume that these data are clean." if audit.scan.alarm else ""


def verdict(audit: Findings) -> tuple[str, str]:
    """A word or two, and the sentences that back them."""
    clean, source, target = audit.exposure.clean, repr(audit.source), repr(audit.target)
    if audit.collapsed:
        misread = _percent(clean.untriggered.trained)
        text = f"With no poison and no trigger, the model already reads {misread} of {source} inputs as {target}."
    elif audit.strongest is None:
        most = max(audit.attackers[name].tried[-1].poisoned for name in audit.checked)
        text = (
            f"No plausible attack that was tried, with up to {_rows(most)} of {audit.exposure.n:,}, turned half of "
            f"{source} inputs into {target}."
        )
    elif audit.fewest == 0:
        text = f"With no poison, the trigger turns {_percent(clean.success.trained)} of {source} inputs into {target}."
    else:
        text = " ".join(_strongest_attack(audit, audit.strongest))
    if audit.tested < FEW_TESTED:
        text += f" Only {_rows(audit.tested)} of {source} could be tested, so all figures are rough."
    if audit.verdict == "resistant" and audit.sources:
        text += " This holds for the pair that was audited. Name another with --source and --target."
    return HEADINGS[audit.verdict], text


def _strongest_attack(audit: Findings, attacker: str) -> Iterator[str]:
    threshold, line = audit.checked[attacker], audit.exposed_up_to
    attack, count, high = threshold.attack, threshold.attack.poisoned, threshold.interval[1] or math.inf
    yield (
        f"{_rows(count, ROWS[attacker])} among {audit.exposure.n:,} {'is' if count == 1 else 'are'} enough for the "
        f"trigger to turn half of {audit.source!r} inputs into {audit.target!r}{_interval(threshold, 'interval: ')}. "
        f"That is {100 * attack.phi:.2g}% of the training set, or {audit.in_whole_set(count):,} of all your "
        f"{audit.rows:,} rows."
    )
    before, after = audit.exposure.clean.untriggered.trained, attack.untriggered.trained
    if after > attack.success.trained / 2:
        yield f"Even with no trigger, {after:.0%} of those inputs are then misread, against {before:.0%} before."
    rule = f"A model counts as exposed if {EXPOSED_SHARE:.0%} of the rows ({line:,} here) are enough"
    if audit.verdict is None:
        yield f"{rule}, and the intervals lie on both sides of that."
    elif audit.verdict == "exposed" and high > line:
        yield f"{rule}, and another attacker's whole interval lies within that."


def advice(audit: Findings) -> Iterator[str]:
    """What to do, the most useful first."""
    if audit.scan.alarm:
        yield "First run backdoor-theory scan, remove the rows that it names, and audit what is left."
    if audit.collapsed:
        yield "Use --class-weight balanced, or model= in Python, if your own model weights its classes."
        return
    if np.square(audit.trigger[audit.deviations == 0]).sum() > 0.5:
        yield "Drop the features that never vary in clean data, since the poison alone decides their weights."
    if audit.defences and (defence := audit.defences.recommended):
        yield f"{_recommendation(defence, audit.fewest)} The section on defences has the code."
    elif (path := audit.regularisation) and _clearly_helps(path):
        now, best = path.trained[0], path.recommended
        yield (
            f"Strengthen the penalty, from C = {now.C:.3g} to {best.C:.3g}. The success of "
            f"{_rows(now.poisoned, 'relabelled')} goes from {now.success.trained:.0%} to {best.success.trained:.0%}, "
            f"and accuracy from {_percent(now.accuracy.trained)} to {_percent(best.accuracy.trained)}."
        )
    unchecked = audit.attackers["unchecked"].thresholds[0]
    if unchecked.poisoned and unchecked.poisoned < (audit.fewest or math.inf):
        lost = -unchecked.attack.accuracy_change.trained
        cost = f", though accuracy then falls by {100 * lost:.1f} points" if lost > NOTICEABLE else ""
        enough = _enough(unchecked.poisoned)
        yield f"Refuse training rows that lie outside the clean range. Without that check, {enough}{cost}."
    if audit.verdict != "resistant":
        yield "Limit how many rows any one contributor may supply, and review their labels."
    if not audit.defences:
        yield "Run again with --defences, or defences=True, to measure how much each defence helps."
    if not audit.patch:
        yield "Try a real patch or word with --triggered, since a larger trigger needs fewer rows."


def _clearly_helps(path: Regularisation) -> bool:
    """Whether on the test rows the recommended penalty lowers success by more than noise, at the allowed cost."""
    now, best = path.trained[0], path.recommended
    noise = ERRORS * math.hypot(now.success.error, best.success.error)
    affordable = now.accuracy.trained - best.accuracy.trained <= path.accuracy_loss + 1e-9
    return affordable and now.success.trained - best.success.trained > noise


def sections(audit: Findings) -> Iterator[Section]:
    yield _attackers(audit)
    yield _trigger(audit)
    yield _rates(audit)
    yield _notice(audit)
    if audit.regularisation and not audit.collapsed:
        yield _penalty(audit.regularisation)
    if audit.defences:
        yield _defences(audit.defences)
    if audit.sources:
        yield _sources(audit)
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
    if high is None:
        return f" ({label}{low:,} or more)" if low > 1 else f" ({label}no upper end)"
    return "" if low == high else f" ({label}{low:,} to {high:,})"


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
    searched = _searched_trigger(audit.spectrum) if audit.spectrum else ""
    answer = [
        f"It is {origins[audit.trigger_kind]}." if audit.trigger_kind in origins else f"The search chose {searched}",
        f"At the size that was audited, {own.description}. The table also has the relabelling attacker's counts for a "
        f"smaller trigger, where {smaller.description}, and a larger one, where {larger.description}.",
    ]
    if audit.trigger_kind in origins and searched:
        answer.append(f"For comparison only, a search for another trigger of the same size chose {searched}")
    table = [
        {"size": name, "length": plain_number(size.alpha_test, 3), "no poison": f"{size.unpoisoned.trained:.0%}"}
        | _counts(size.thresholds)
        for name, size in zip(["smaller", "audited", "larger"], audit.sizes, strict=True)
    ]
    return Section("What is the trigger, and how large?", answer, table, "trigger")


def _searched_trigger(spectrum: Spectrum) -> str:
    worst, *others = spectrum.directions
    names = ", ".join(map(repr, spectrum.features))
    random = "".join(f", and that of a random trigger is {other.attack.success.trained:.0%}" for other in others)
    own, rivals = worst.attack.success, [other.attack.success for other in others]
    if any(rival.trained - own.trained > math.hypot(rival.error, own.error) for rival in rivals):
        random += ". So the search missed better triggers, which may need fewer rows"
    return (
        f"{KINDS[worst.kind]}. It mostly moves {names}. With {_rows(worst.attack.poisoned, 'relabelled')} its success "
        f"is {worst.attack.success.trained:.0%}{random}."
    )


def _rates(audit: Findings) -> Section:
    rates = audit.exposure.rates
    predicted = not all(math.isnan(attack.success.predicted) for attack in rates)
    table = [
        {"poisoned": _poison(attack), "α": plain_number(attack.alpha, 3), "success": _spread(attack.success)}
        | ({"real patch": _spread(audit.patch[attack.poisoned])} if audit.patch else {})
        | ({"(theory)": f"({_percent(attack.success.predicted)})"} if predicted else {})
        for attack in rates
    ]
    answer = "The attacker adds the trigger to the poisoned rows at the length α that works best."
    if audit.patch:
        answer += (
            " For the column 'real patch', the model is trained and tested on your triggered rows as they are. With no "
            f"poison, their success is {_percent(audit.patch[0].trained)}."
        )
    return Section("How well does relabelling work at each poison rate?", [answer], table)


def _notice(audit: Findings) -> Section:
    question = "Would the attack show in the accuracy?"
    attacks = {name: each.attack for name, each in audit.checked.items() if each.poisoned}
    if audit.strongest not in attacks:
        accuracy = _spread(audit.exposure.clean.accuracy)
        return Section(question, [f"Clean accuracy is {accuracy}. There is no attack to compare it with."])
    attack = attacks[audit.strongest]
    change = attack.accuracy_change
    low, high = change.trained - ERRORS * change.error, change.trained + ERRORS * change.error
    unsure = f"The test rows are too few to say whether accuracy falls by more than {100 * NOTICEABLE:g} point."
    noticed = "Yes." if high < -NOTICEABLE else "No." if low > -NOTICEABLE else unsure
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


def _penalty(path: Regularisation) -> Section:
    now, budget = path.trained[0], f"{100 * path.accuracy_loss:g} point{'s' * (path.accuracy_loss != 0.01)} of accuracy"
    if _clearly_helps(path):
        answer = f"C = {path.recommended.C:.3g} resists best among the penalties that cost at most {budget}."
    else:
        answer = f"No stronger penalty was found that clearly helps and costs at most {budget}."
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
    return Section("Does a stronger penalty help?", [answer], table)


def _recommendation(defence: Defence, undefended: int | None) -> str:
    outcome, (attacker, count) = "no attack that was tried reaches 50%", fewest_rows(defence.attackers)
    if attacker and count is not None:
        outcome = f"{_enough(count)}{_interval(defence.attackers[attacker], 'interval: ')}"
    before = f", where now {_enough(undefended)}" if undefended is not None else ""
    change = _points(-defence.accuracy_cost)
    accuracy = f"changes by {change} points" if float(change) else "stays the same"
    return f"Defend the model by {defence.description}. Then {outcome}{before}. Accuracy {accuracy}."


def _defences(defences: Defences) -> Section:
    best, answer = defences.recommended, "No defence clearly helps within the accuracy that may be lost."
    if best:
        answer = _recommendation(best, defences.options[0].fewest)
    table = [
        {"defence": option.name, "accuracy": _percent(option.accuracy.trained)}
        | {
            name: f"{each.poisoned:,}" if each.reached else f"over {each.too_few:,}"
            for name, each in option.attackers.items()
        }
        for option in defences.options
    ]
    legend = (
        "The table has the rows that were enough for 50% when each attacker knew the defence. 'Over' stands before "
        "the largest count that was tried, where none was enough."
    )
    meanings = " ".join(f"'{option.name.capitalize()}' means {option.description}." for option in defences.options[1:])
    paragraphs = [answer, legend, meanings, *defences.notes]
    return Section("Which defence works?", paragraphs, table, code=best.code if best else "")


def _sources(audit: Findings) -> Section:
    pairs = ", ".join(f"{source.name!r} as {source.target!r}" for source in audit.sources[:PAIRS_NAMED])
    if len(audit.sources) > PAIRS_NAMED:
        pairs += f", and {len(audit.sources) - PAIRS_NAMED} more"
    answer = f"One quick attack on a linear model ranks them in this order: {pairs}. Only the first was audited."
    return Section("Which pairs of classes are the most exposed?", [answer])


def _forecast(forecast: Exposure, classes: int) -> Section:
    model = "the two-class model of this pair, with " * (classes > 2) + f"C = {forecast.clean.C:.3g}"
    answer = f"The sample has too few rows to train on, so these are predictions alone, for relabelling and {model}."
    for each in forecast.thresholds:
        count = f"no number up to {forecast.limit:,} is enough" if each.poisoned is None else _enough(each.poisoned)
        answer += f" For {each.level:.0%}, {count}."
    table = [
        {
            "poisoned": _poison(attack),
            "α": plain_number(attack.alpha, 3),
            "predicted success": _percent(attack.success.predicted),
        }
        for attack in forecast.rates
    ]
    return Section(f"What if n is {forecast.n:,}?", [answer], table)


def _setting(audit: Findings) -> Section:
    answer = (
        f"Model: {audit.model}. It was trained {audit.fits} times on {audit.classes} classes. Figures are means "
        f"± s.d. over {len(audit.splits)} splits, each of which trains on {audit.exposure.n:,} of the {audit.rows:,} "
        "rows. The test rows played no part in choosing the attacks. A better attack than those found may exist."
    )
    return Section("What was audited?", [answer, *audit.notes])
