"""Plants one of the audit's attacks in a training set, so that a scan or a defence can be tried on it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from backdoor_theory import validation
from backdoor_theory.errors import InputError
from empirics.exposure.attackers import ATTACKERS, Crafter
from empirics.exposure.rows import Matrix, Rows, Split
from empirics.exposure.study import Stage, Study


@dataclass(frozen=True)
class Planted:
    """Poisoned features `x` and labels `y`. The poisoned `rows` make source inputs plus `shift` read as the target."""

    x: Matrix
    y: NDArray[np.generic]
    rows: Rows
    shift: validation.Floats


def plant(study: Study, attacker: str, count: int, jitter: float = 0) -> Planted:
    """Poison `count` of all the study's rows. `jitter` adds that share of the target's spread to crafted rows."""
    if attacker not in ATTACKERS:
        raise InputError(f"attacker must be one of {', '.join(ATTACKERS)}; got {attacker!r}")
    data, chosen = study.trials.data, ATTACKERS[attacker](study)
    everything = np.arange(len(data.codes))
    order = np.random.default_rng(0).permutation(data.of_class(study.source, everything))
    stage = Stage(data, Split(everything, everything[:0], order))
    count = validation.whole("count", count, 1, len(chosen.rows(stage)) - 1)
    if jitter and type(chosen) is Crafter:
        poison = chosen.jittered(stage, count, jitter)
    else:
        poison = chosen.strategy(count)(stage, count)
    x, codes = data.poisoned(everything, poison)
    return Planted(x, data.classes[codes], np.sort(poison.rows), study.trigger.shift)
