"""Decides whether a group of rows is a backdoor. The constants were tuned on real data, clean and poisoned.

:mod:`empirics.scanning.groups` explains a row's *load* and its *look*.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from empirics.scanning.basis import TINY, Basis, Mask, Singles

LABEL_NOISE = 0.03  # No label is taken to be less likely than this.
PURITIES = (0.3, 0.7, 0.97)  # the shares of loaded rows that an attacker may have relabelled
ALARM_APART, ALARM_BLENDED = 12, 25  # the evidence that raises an alarm

# When a group stands apart from all other rows:
HIGHEST_OUTSIDE = 0.995  # the quantile that stands for the highest loads outside the group
CLEAR_GAP = 0.75
FEW_INTRUDERS = 0.2  # loaded source rows, for each member

# How much of its evidence a group is credited with:
NOISE_CARRIED_APART, NOISE_CARRIED_BLENDED = 0.6, 0.1  # the shares that also count against an ordinary feature
LEAST_POSITION, MOST_POSITION = -0.6, 0.36
EQUAL_LOADS_CREDIT, LEAST_CREDIT = 1.35, 0.5
LOW, MODERATE, HIGH, VERY_HIGH = 1.2, 4.2, 9, 15  # heights
FAR, FAR_ROWS, FAR_CREDIT = 20, 5, 1.35  # So many rows seldom lie at such a height together by nature.

# The test for a natural kind of hard rows:
LARGE_SHARE = 0.2  # of the target class
LEAST_CLUMPING, MOST_CLUMPING = 1.5, 4.5  # More is allowed at a greater height, as a real patch moves rows unequally.
NEIGHBOURS, SAMPLED_MEMBERS = 5, 100
SMOOTHING = 0.02  # is added to a share and to its complement, so that their odds are finite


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

    @property
    def is_strong(self) -> bool:
        """Whether the evidence is enough for an alarm."""
        return self.evidence >= (ALARM_APART if self.apart else ALARM_BLENDED)


def target_chance(look: Singles, share: float) -> Singles:
    """The probability that a clean row with this look is in the target class, which has this share of the rows."""
    return LABEL_NOISE + (1 - 2 * LABEL_NOISE) * expit(look + float(logit(share)))


def label_evidence(is_target: Mask, chance: Singles, purity: float) -> Singles:
    """The log likelihood ratio of each label, if the share `purity` of such rows was relabelled as the target."""
    return np.where(is_target, np.log1p(purity * (1 - chance) / chance), np.float32(np.log1p(-purity)))


def weigh(target: Mask, loaded: Mask, load: Singles, chance: Singles) -> Group | None:
    """The target rows among the `loaded` ones, with the evidence that they are a backdoor."""
    members, intruders = loaded & target, loaded & ~target
    if members.sum() < 2 or (median := float(np.median(load[members]))) <= 0:
        return None
    height = median / (float(load[~target].std()) + TINY)
    gap = 1 - float(np.quantile(load[~members], HIGHEST_OUTSIDE)) / median
    apart = bool(gap >= CLEAR_GAP and intruders.sum() < FEW_INTRUDERS * members.sum())
    look = logit(chance) - logit(target.mean())

    # There are two innocent explanations, and the evidence is that against the likelier one. Label noise would leave
    # source rows among the loaded ones. An ordinary feature of the target class would be in rows that look like it.
    against_noise = max(label_evidence(target[loaded], chance[loaded], purity).sum() for purity in PURITIES)
    carried = NOISE_CARRIED_APART if apart else NOISE_CARRIED_BLENDED
    against_feature = -2 * look[members].sum() + carried * against_noise

    position = _position(look, members, target)
    credit = _credit_apart(load[members] / median, height, position) if apart else _credit_blended(height, position)
    return Group(members, load, height, gap, apart, float(credit * min(against_noise, against_feature)))


def _position(look: Singles, members: Mask, target: Mask) -> float:
    """The members' mean look, on a scale where the source's is 0 and that of the other target rows is 1."""
    source_look, target_look = look[~target].mean(), look[target & ~members].mean()
    return float((look[members].mean() - source_look) / (target_look - source_look + TINY))


def _credit_apart(relative_loads: Singles, height: float, position: float) -> float:
    """A trigger moves all of its rows equally, and far."""
    # Only crafted rows look more like the source than the source does, and those lie very high.
    if position <= LEAST_POSITION and height <= VERY_HIGH:
        return 0
    credit = max(EQUAL_LOADS_CREDIT - float(relative_loads.std()), LEAST_CREDIT)
    if height <= HIGH:
        return credit / 2
    return credit * FAR_CREDIT if height > FAR and len(relative_loads) >= FAR_ROWS else credit


def _credit_blended(height: float, position: float) -> float:
    """The rows must look like the source. The search finds low groups in any data, so those get little credit."""
    return float(np.interp(height, [LOW, MODERATE], [0, 1])) if LEAST_POSITION < position < MOST_POSITION else 0


def is_natural(group: Group, basis: Basis, target: Mask, source: Mask) -> bool:
    """Whether the group is a kind of hard rows, which are one another's neighbours, and no sample of the source.

    Crafted rows are neighbours too, so a small group that stands apart is never taken to be natural.
    """
    if group.apart and group.members.sum() < LARGE_SHARE * target.sum():
        return False
    allowed = np.clip(group.height - LEAST_CLUMPING, LEAST_CLUMPING, MOST_CLUMPING)
    return bool(_clumping(group.members, basis, source) > allowed)


def _clumping(members: Mask, basis: Basis, source: Mask) -> float:
    """By what factor the odds that a member's neighbour is a member exceed chance, once the shared shift is removed.

    Relabelled rows are a sample of the source class, and give about 1.
    """
    shift = basis.z.T @ (members / members.sum() - source / source.sum()).astype(np.float32)
    along = basis.z @ (shift / (np.linalg.norm(shift) + TINY))
    rows = np.flatnonzero(members)[:: 1 + members.sum() // SAMPLED_MEMBERS]
    # These are the squared distances across the shift, less a constant for each of the rows.
    distances = basis.squared_lengths - along**2 - 2 * (basis.inner(rows) - np.outer(along[rows], along))
    distances[:, ~source & ~members] = np.inf
    distances[np.arange(len(rows)), rows] = np.inf
    neighbours = np.argpartition(distances, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
    return _odds(members[neighbours].mean()) / _odds(members.sum() / (members.sum() + source.sum()))


def _odds(share: float) -> float:
    return float((share + SMOOTHING) / (1 - share + SMOOTHING))
