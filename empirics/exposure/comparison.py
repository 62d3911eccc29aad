"""Measures the defences against attackers who know them, and recommends one."""

from collections.abc import Callable
from dataclasses import dataclass

from empirics.exposure import counts, defences
from empirics.exposure.attackers import ATTACKERS, Attacker, Unchecked
from empirics.exposure.defences import LARGE, Plan
from empirics.exposure.records import Exposure, Figure, Regularisation, Threshold, fewest_rows
from empirics.exposure.study import Study, Trigger, first_best
from empirics.exposure.triggers import Sizing

LEVEL = 0.5
PROBES, LARGE_PROBES, UNCHECKED_PROBES = 6, 4, 2
CLEARLY_MORE = 1.25
"""A defence is preferred to a simpler one only if the attackers then need this many times the rows."""
OPEN_INTERVAL = 2
"""An interval with no upper end is taken to end at this many times its count."""
LEAST_SUCCESS = 0.05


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
    #: The least of those counts, leaving out the unchecked attacker, or None if no attack that was tried was enough.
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
    #: Why a defence is missing from `options`, or cannot be recommended.
    notes: list[str]


def compare_defences(
    study: Study,
    undefended: dict[str, Exposure],
    penalties: Regularisation | None,
    sizing: Sizing | None,
    accuracy_loss: float,
    begin: Callable[[str], None],
) -> Defences:
    """The attackers may change their trigger if there is a `sizing` for it. `begin` announces each step."""
    before = {name: exposure.thresholds[0] for name, exposure in undefended.items()}
    options = [_defence(Plan("none", "no defence", study), study, before, dict.fromkeys(before, study.trigger))]
    plans, notes = defences.plans(study, penalties, sizing, accuracy_loss)
    for plan in plans:
        begin(f"The defence: {plan.name}")
        options.append(_defence(plan, study, *_attack(plan, before)))
    affordable = [option for option in options[1:] if option.accuracy_cost <= accuracy_loss + 1e-9]
    if costly := [repr(option.name) for option in options[1:] if option not in affordable]:
        allowed = f"{100 * accuracy_loss:g} point{'s' * (accuracy_loss != 0.01)}"
        notes.append(f"Not recommended, because accuracy falls by more than {allowed}: {', '.join(costly)}.")
    return Defences(options, _recommended(options[0], affordable), accuracy_loss, notes)


def _recommended(undefended: Defence, options: list[Defence]) -> Defence | None:
    """The safest option. To count at all, it must hold out beyond the interval of the undefended count."""
    best, to_beat = None, CLEARLY_MORE * _safety(undefended)
    if attacker := fewest_rows(undefended.attackers)[0]:
        to_beat = max(to_beat, undefended.attackers[attacker].interval[1] or OPEN_INTERVAL * _safety(undefended))
    for option in options:
        if _safety(option) > to_beat:
            best, to_beat = option, CLEARLY_MORE * _safety(option)
    return best


def _safety(option: Defence) -> float:
    """The fewest rows for 50%. If none were enough, the most that were tried, scaled by how far they fell short."""
    if option.fewest is not None:
        return option.fewest
    checked = [threshold for name, threshold in option.attackers.items() if name != "unchecked"]
    return min((each.too_few or 1) * LEVEL / max(each.attack.success.trained, LEAST_SUCCESS) for each in checked)


def _attack(plan: Plan, before: dict[str, Threshold]) -> tuple[dict[str, Threshold], dict[str, Trigger]]:
    """Each attacker's threshold against the defended model, and its trigger. It starts at the count from `before`."""
    studies = [plan.study, *map(plan.study.with_trigger, plan.other_triggers)]
    probes = LARGE_PROBES if plan.study.trials.data.x.size > LARGE else PROBES
    found, chosen = {}, {}
    for name in ["relabel", "clean-label", "crafted"]:
        count = max(1, before[name].attack.poisoned)
        attacker = _best_trigger([ATTACKERS[name](study, knows_defence=True) for study in studies], count)
        found[name] = counts.exposure(attacker, start=count, probes=probes, levels=[LEVEL]).thresholds[0]
        chosen[name] = attacker.study.trigger
    # The unchecked attacker may also copy the others, so it takes the trigger of the one that did best.
    trigger = chosen[fewest_rows(found)[0] or "relabel"]
    known = [found[name].attack for name in found if chosen[name] is trigger]
    unchecked = Unchecked(plan.study.with_trigger(trigger))
    found["unchecked"] = counts.exposure(unchecked, known=known, probes=UNCHECKED_PROBES, levels=[LEVEL]).thresholds[0]
    return found, chosen | {"unchecked": trigger}


def _best_trigger(attackers: list[Attacker], count: int) -> Attacker:
    """The one of `attackers`, who differ in their trigger, that does best with its first strategy or evasion."""
    if len(attackers) == 1:
        return attackers[0]
    scores = [max(each.study.validate([each.strategies(count)[0], each.evasions()[0]], count)) for each in attackers]
    return attackers[first_best(scores)]


def _defence(plan: Plan, undefended: Study, attackers: dict[str, Threshold], chosen: dict[str, Trigger]) -> Defence:
    accuracy = plan.study.clean().accuracy
    cost = undefended.clean().accuracy.trained - accuracy.trained
    shifts = {name: trigger.shift.tolist() for name, trigger in chosen.items()}
    code = defences.code(plan, undefended)
    return Defence(plan.name, plan.description, accuracy, cost, attackers, fewest_rows(attackers)[1], shifts, code)
