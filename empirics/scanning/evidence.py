"""Measures a group of rows, for the decision whether it is a backdoor.

:mod:`empirics.scanning.groups` explains a row's *load* and its *look*.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from empirics.scanning.basis import TINY, Basis, Mask, Singles

LABEL_NOISE = 0.03  # No label is taken to be less likely than this.
PURITIES = (0.3, 0.7, 0.97)  # the shares of loaded rows that an attacker may have relabelled
LEAST_EVIDENCE = 2  # against label noise, for a group to be measured at all
HIGHEST_OUTSIDE = 0.995  # the quantile that stands for the highest loads outside the group
CLEAR_GAP, FEW_INTRUDERS = 0.75, 1 / 6
MOST_HEIGHT = 1000  # Beyond this, the spread of the source's loads is only rounding.
NEIGHBOURS, SAMPLED_MEMBERS = 5, 100
SMOOTHING = 0.02  # is added to a share and to its complement, so that their odds are finite


class Measures(NamedTuple):
    """What tells a backdoor from label noise, from an ordinary feature and from a natural kind of hard rows.

    Loads are given as shares of the members' median load. The *rest* are the target rows outside the group.
    """

    rows: int  # of the data
    features: int
    members: int
    share_of_target: float
    target_share: float
    # Label noise would load source rows too.
    against_noise: float  # the log likelihood ratio of the loaded rows' labels
    intruders: float  # the share of source rows among the loaded ones
    # A trigger moves all of its rows equally and far, and no other rows.
    height: float  # the median load, in standard deviations of the source's loads
    gap: float  # 1 less the highest loads outside the group
    gap_to_all: float  # 1 less the very highest of them
    gap_to_source: float  # 1 less the highest load of a source row
    spread: float  # the standard deviation of the members' loads
    relative_spread: float  # the same over that of the source's loads
    rest_shift: float  # the mean load of the rest, less that of the source
    rest_spread: float
    # An ordinary feature of the target class would be in rows that look like that class.
    against_feature: float  # minus the sum of the members' looks
    separation: float  # the mean look of the rest, less that of the source
    position: float  # the members' mean look, where the source's is 0 and that of the rest is 1
    look_spread: float  # the standard deviation of the members' looks, over that of the source's
    # A category is told by one column, and its rows are one another's neighbours.
    column_fit: float  # the largest squared correlation of a column with being a member
    concentration: float  # that column's share of the squared shift of the members
    clumping: float = 0  # see the function of this name; it is slow, and is filled in only where it can matter


@dataclass(frozen=True)
class Group:
    """Rows of the target class that may carry one trigger."""

    members: Mask
    load: Singles
    measures: Measures

    @property
    def apart(self) -> bool:
        """Whether a wide gap parts the group from the other rows. If not, it is *blended* with them."""
        return self.measures.gap >= CLEAR_GAP and self.measures.intruders <= FEW_INTRUDERS


def target_chance(look: Singles, share: float) -> Singles:
    """The probability that a clean row with this look is in the target class, which has this share of the rows."""
    return LABEL_NOISE + (1 - 2 * LABEL_NOISE) * expit(look + float(logit(share)))


def label_evidence(is_target: Mask, chance: Singles, purity: float) -> Singles:
    """The log likelihood ratio of each label, if the share `purity` of such rows was relabelled as the target."""
    return np.where(is_target, np.log1p(purity * (1 - chance) / chance), np.float32(np.log1p(-purity)))


def measure(basis: Basis, target: Mask, loaded: Mask, load: Singles, chance: Singles) -> Group | None:
    """The target rows among the `loaded` ones, unless label noise explains them."""
    members, rest = loaded & target, ~loaded & target
    if members.sum() < 2 or not rest.any() or (median := float(np.median(load[members]))) <= 0:
        return None
    against_noise = max(label_evidence(target[loaded], chance[loaded], purity).sum() for purity in PURITIES)
    if against_noise < LEAST_EVIDENCE:
        return None

    look = logit(chance) - logit(target.mean())
    own_load, rest_load, source_load = (load[rows] / median for rows in (members, rest, ~target))
    own_look, rest_look, source_look = (look[rows] for rows in (members, rest, ~target))
    source_spread = max(source_load.std(), 1 / MOST_HEIGHT)
    separation = rest_look.mean() - source_look.mean()
    squared_shift = basis.mean_of(members) ** 2
    measures = Measures(
        rows=len(target),
        features=basis.z.shape[1],
        members=members.sum(),
        share_of_target=members.sum() / target.sum(),
        target_share=target.mean(),
        against_noise=against_noise,
        intruders=1 - members.sum() / loaded.sum(),
        height=1 / source_spread,
        gap=1 - float(np.quantile(load[~members], HIGHEST_OUTSIDE)) / median,
        gap_to_all=1 - max(rest_load.max(), source_load.max()),
        gap_to_source=1 - source_load.max(),
        spread=own_load.std(),
        relative_spread=own_load.std() / source_spread,
        rest_shift=rest_load.mean() - source_load.mean(),
        rest_spread=rest_load.std(),
        against_feature=-own_look.sum(),
        separation=separation,
        position=(own_look.mean() - source_look.mean()) / (abs(separation) + TINY),
        look_spread=own_look.std() / (source_look.std() + TINY),
        column_fit=squared_shift.max() * members.sum() / (~members).sum(),
        concentration=squared_shift.max() / (squared_shift.sum() + TINY),
    )
    return Group(members, load, measures)


def clumping(members: Mask, basis: Basis, source: Mask) -> float:
    """By what factor the odds that a member's neighbour is a member exceed chance, once the shared shift is removed.

    Relabelled rows are a sample of the source class, and give about 1. A natural kind of hard rows gives more.
    """
    shift = basis.mean_of(members) - basis.mean_of(source)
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
