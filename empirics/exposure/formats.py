"""An audit's JSON and its export. Version 2 of each keeps every field of version 1, and the manual lists them."""

import math
from dataclasses import fields, is_dataclass

from numpy.typing import ArrayLike

from empirics.exposure.findings import Findings
from empirics.exposure.records import Threshold
from empirics.exposure.rows import Rows, Split, dense

FORMAT_VERSION = 2
LEFT_OUT = {"poisons", "scan", "layout", "deviations"}


def to_dict(audit: Findings) -> dict[str, object]:
    summary = {
        "format_version": FORMAT_VERSION,
        "alarm": audit.scan.headline() if audit.scan.alarm else None,
        "verdict": audit.verdict,
        "fewest": audit.fewest,
        "fewest_in_whole_set": audit.fewest and audit.in_whole_set(audit.fewest),
        "strongest": audit.strongest,
    }
    return summary | _fields(audit) | {"splits": len(audit.splits), "exposure": _plain(audit.exposure)}


def _fields(record: object) -> dict[str, object]:
    assert is_dataclass(record)
    return {field.name: _plain(getattr(record, field.name)) for field in fields(record) if field.name not in LEFT_OUT}


def _plain(value: object) -> object:
    """`value` as dictionaries and lists. A number that is unknown or infinite becomes None."""
    if isinstance(value, Threshold):
        # An attack that fell short must not be taken for an answer.
        reached, attack = value.reached, _plain(value.attack)
        attempt = {"attack": attack if reached else None, "best_attempt": None if reached else attack}
        return {"reached": reached} | _fields(value) | attempt
    if is_dataclass(value):
        return _fields(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def to_arrays(audit: Findings, positions: Rows) -> dict[str, ArrayLike]:
    """The relabelling attacks of the thresholds and rates, and each attacker's attack for each level it reached."""
    relabel = audit.exposure
    attacks = [threshold.attack for threshold in relabel.thresholds] + relabel.rates
    arrays: dict[str, ArrayLike] = {
        "format_version": FORMAT_VERSION,
        **{name: getattr(audit, name) for name in ["source", "target", "model", "loss", "trigger", "alpha_test"]},
        **{name: getattr(relabel.clean, name) for name in ["lam", "C"]},
        **{name: [getattr(attack, name) for attack in attacks] for name in ["poisoned", "alpha"]},
        "success": [attack.success.trained for attack in attacks],
        **{name: [positions[getattr(split, name)] for split in audit.splits] for name in Split._fields},
    }
    for name, exposure in audit.attackers.items():
        for threshold in filter(lambda each: each.poisoned, exposure.thresholds):
            key, poisons = f"{name}_{100 * threshold.level:.0f}", threshold.attack.poisons
            arrays[f"{key}_success"] = threshold.attack.success.trained
            arrays[f"{key}_rows"] = [positions[poison.rows] for poison in poisons]
            if written := [dense(poison.written) for poison in poisons if poison.written is not None]:
                arrays[f"{key}_written"] = written
            elif poisons[0].shift is not None:
                arrays[f"{key}_shift"] = poisons[0].shift
    return arrays
