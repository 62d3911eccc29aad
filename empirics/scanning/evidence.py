"""Decides whether a group of rows is a backdoor. The constants were tuned on real data, clean and poisoned."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from empirics.scanning.basis import Basis, Mask, Singles

LABEL_NOISE = 0.03  # No label is taken to be less likely than this.
PURITIES = (0.3, 0.7, 0.97)  # the shares of loaded rows that an attacker may have relabelled
CLEAR_GAP, FEW_INTRUDERS = 0.75, 0.2
ALARM_APART, ALARM_BLENDED = 12, 25  # the evidence that raises an alarm
LEAST_POSITION, MOST_POSITION = -0.6, 0.36  # of a group's mean look, where the source's is 0 and the target's is 1
HIGH, VERY_HIGH = 9, 15  # loads, in standard deviations of the source's
FAR, FAR_ROWS, FAR_CREDIT = 20, 5, 1.35  # So many rows seldom lie so far out together by nature.
LARGE_SHARE = 0.2  # of the target class
CLUMPING = 1.5, 4.5  # What is allowed grows with the height, since a real patch or word does not move all rows alike.
NEIGHBOURS, SAMPLED_MEMBERS = 5, 100


@dataclass(frozen=True)
class Group:
    """Rows of the target class that may carry one trigger."""

    members: Mask
    load: Singles
    #: The members' median load, in standard deviations of the source's loads.
    height: float
    #: 1 less the ratio of the highest loads outside the group to the members' median load.
    gap: float
    #: Whether the gap is wide and has few source rows beyond it. Any other group is *blended* with the clean rows.
    apart: bool
    evidence: float


def target_chance(look: Singles, share: float) -> Singles:
    """The probability that a clean row with this look is in the target class, which has this share of the rows."""
    return LABEL_NOISE + (1 - 2 * LABEL_NOISE) * expit(look + float(logit(share)))


def label_evidence(is_target: Mask, chance: Singles, purity: float) -> Singles:
    """The log likelihood ratio of each label, if the share `purity` of such rows was relabelled as the target."""
    return np.where(is_target, np.log1p(purity * (1 - chance) / chance), np.float32(np.log1p(-purity)))


def weigh(target: Mask, loaded: Mask, load: Singles, chance: Singles) -> Group | None:
    """The target rows among the `loaded` ones, with the evidence that they are a backdoor."""
    members = loaded & target
    if members.sum() < 2 or (median := float(np.median(load[members]))) <= 0:
        return None
    gap, height = 1 - float(np.quantile(load[~members], 0.995)) / median, median / (float(load[~target].std()) + 1e-9)
    apart = bool(gap >= CLEAR_GAP and (loaded & ~target).sum() < FEW_INTRUDERS * members.sum())
    look = logit(chance) - logit(target.mean())
    source_look, target_look = look[~target].mean(), look[target & ~members].mean()
    position = (look[members].mean() - source_look) / (target_look - source_look + 1e-9)

    # Label noise would leave source rows among the loaded ones. An ordinary feature of the target class would be
    # found in rows that look like that class, which matters less if the group stands apart.
    against_noise = max(label_evidence(target[loaded], chance[loaded], purity).sum() for purity in PURITIES)
    against_feature = -2 * look[members].sum() + (0.6 if apart else 0.1) * against_noise
    if (
        apart
    ):  # A trigger moves all of its rows alike, and far. Only crafted rows look more like the source than it does.
        credit = max(1.35 - load[members].std() / median, 0.5) * (1 if height > HIGH else 0.5)
        credit *= FAR_CREDIT if height > FAR and members.sum() >= FAR_ROWS else 1
        credit *= position > LEAST_POSITION or height > VERY_HIGH
    else:  # The search alone finds low groups in any data.
        credit = np.clip((height - 1.2) / 3, 0, 1) * (LEAST_POSITION < position < MOST_POSITION)
    return Group(members, load, height, gap, apart, float(credit * min(against_noise, against_feature)))


def is_backdoor(group: Group, basis: Basis, target: Mask) -> bool:
    """Whether the evidence is enough. Only a small group that stands apart, as crafted rows do, may be a clump."""
    if group.evidence < (ALARM_APART if group.apart else ALARM_BLENDED):
        return False
    if group.apart and group.members.sum() < LARGE_SHARE * target.sum():
        return True
    return bool(clumping(group.members, basis, ~target) <= np.clip(group.height - 1.5, *CLUMPING))


def clumping(members: Mask, basis: Basis, source: Mask) -> float:
    """By what factor the odds that a member's neighbour is a member exceed chance, once the shared shift is removed.

    Relabelled rows are a sample of the source class, and give about 1. A natural kind of hard rows gives more.
    """
    shift = basis.z.T @ (members / members.sum() - source / source.sum()).astype(np.float32)
    along = basis.z @ (shift / (np.linalg.norm(shift) + 1e-12))
    rows = np.flatnonzero(members)[:: 1 + members.sum() // SAMPLED_MEMBERS]
    distances = basis.squared_lengths - along**2 - 2 * (basis.inner(rows) - np.outer(along[rows], along))
    distances[:, ~source & ~members] = distances[np.arange(len(rows)), rows] = np.inf
    found = members[np.argpartition(distances, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]].mean()
    expected = members.sum() / (members.sum() + source.sum())
    return float((found + 0.02) / (1.02 - found) / ((expected + 0.02) / (1.02 - expected)))
