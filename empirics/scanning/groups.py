"""Finds groups of target rows that resemble the source class and share a direction in which that class is quiet.

Two regressions describe each row, and neither uses the row's own label. Its *load* is how strongly it carries the
group's direction. Its *look* is the log likelihood ratio of target to source, by the loud directions alone.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from empirics.scanning.basis import Basis, Singles
from empirics.scanning.starts import first_guesses

Mask = NDArray[np.bool_]

ROUNDS = 6
LABEL_NOISE = 0.03  # No label is taken to be less likely than this.
PURITIES = np.array([0.3, 0.7, 0.97], np.float32)  # The shares of loaded rows that the attacker may have relabelled.
NEIGHBOURS, SAMPLED_MEMBERS = 5, 100
#: A group stands apart if its gap is at least this: see :attr:`Group.gap`.
CLEAR_GAP = 0.75
#: The evidence, in nats, that raises an alarm for a group that stands apart, and for one that does not.
ALARM_APART, ALARM_BLENDED = 12, 22


@dataclass(frozen=True)
class Group:
    """Rows of the target class that may carry one trigger."""

    members: Mask
    #: How many source rows are as heavily loaded as the members.
    intruders: int
    #: 1 less the ratio of the highest loads outside the group to the members' median load.
    gap: float
    #: The log likelihood ratio, in nats, of a backdoor against chance and against an ordinary feature of the target.
    evidence: float

    @property
    def apart(self) -> bool:
        return self.gap >= CLEAR_GAP


class Pair:
    """The rows of two classes, of which `target` marks those that an attacker may have relabelled."""

    def __init__(self, basis: Basis, target: Mask) -> None:
        self.basis, self.target, self.share = basis, target, float(target.mean())
        self.fitted_labels = basis.held_out(target[:, None])
        self.chance = self.target_chance(self._calibrate(self.fitted_labels))[:, 0]

    def look(self, members: NDArray[np.floating] | Mask) -> Singles:
        """The look of every row, for each group in the columns of `members`, when that group has its own intercept."""
        fitted = self.basis.held_out(members)
        unexplained = members - members.mean(axis=0, dtype=np.float32) - fitted
        residual = self.target[:, None] - np.float32(self.share) - self.fitted_labels
        intercept = (unexplained * residual).sum(axis=0) / np.square(unexplained).sum(axis=0).clip(1e-9)
        return self._calibrate(self.fitted_labels - intercept.clip(0, 1) * fitted)

    def _calibrate(self, fitted: Singles) -> Singles:
        """Log likelihood ratios, if the fitted values of each class are normal with one variance."""
        source, target = fitted[~self.target], fitted[self.target]
        low, high = source.mean(axis=0), target.mean(axis=0)
        variance = (source.var(axis=0) + target.var(axis=0)) / 2 + 1e-12
        return (high - low).clip(0) / variance * (fitted - (low + high) / 2)

    def target_chance(self, look: Singles) -> Singles:
        """The probability that a clean row with this look has the target's label."""
        return LABEL_NOISE + (1 - 2 * LABEL_NOISE) * expit(look + np.float32(np.log(self.share / (1 - self.share))))

    def groups(self) -> list[Group]:
        """Improve each first guess by choosing its most heavily loaded rows and regressing on them, in turn."""
        loads = first_guesses(self.basis, self.target, (1 - self.chance) * self.target)
        chance = np.repeat(self.chance[:, None], loads.shape[1], axis=1)
        for round_number in range(ROUNDS):
            loaded, weights = self._choose(loads, chance)
            distinct = list({column.tobytes(): j for j, column in enumerate(loaded.T)}.values())
            loaded, chance = loaded[:, distinct], chance[:, distinct]
            loads = self.basis.predict(self.basis.sharp, weights[:, distinct])
            if round_number % 2:
                chance = self.target_chance(self.look(loaded & self.target[:, None]))
        groups = [self._weigh(*columns) for columns in zip(loaded.T, loads.T, chance.T, strict=True)]
        return [group for group in groups if group.members.sum() > 1]

    def _choose(self, loads: Singles, chance: Singles) -> tuple[Mask, Singles]:
        """In each column, the rows above the load that best explains the labels, and a weight for the target rows."""
        columns, most = np.arange(loads.shape[1]), max(2, self.target.sum() * 2 // 3)
        order = np.argsort(-np.ascontiguousarray(loads.T), axis=1)[:, :most].T
        # The look has learnt a strong backdoor until its rows are known, so no label counts as wholly expected.
        expected = np.minimum(chance[order, columns], max(self.share, 0.6))
        evidence = np.max([_label_evidence(self.target[order], expected, rho).cumsum(axis=0) for rho in PURITIES], 0)
        last = 1 + evidence[1:].argmax(axis=0)
        loaded = loads >= loads[order[last, columns], columns]
        # Rows whose load is far below the group's typical one are left out, however wrong their labels look.
        weighted = loaded * self.target[:, None] * (1.05 - chance) * loads.clip(0)
        typical = (weighted * loads).sum(axis=0) / (weighted.sum(axis=0) + 1e-12) + 1e-12
        loaded &= loads >= np.minimum(0.45 * typical, loads[order[1], columns])
        return loaded, loaded * self.target[:, None] * (1.15 - chance) * (loads / typical).clip(0, 1)

    def _weigh(self, loaded: Mask, load: Singles, chance: Singles) -> Group:
        members = loaded & self.target
        height = np.median(load[members]) if members.any() else 0
        if height <= 0:
            return Group(members, 0, 0, 0)
        gap = float(1 - np.quantile(load[~members], 0.995) / height)
        against_chance = max(_label_evidence(self.target[loaded], chance[loaded], rho).sum() for rho in PURITIES)
        odds = (1 - chance[members]) / chance[members] * self.share / (1 - self.share)
        against_feature = 2 * np.log(odds).sum()
        return Group(members, int((loaded & ~members).sum()), gap, float(min(against_chance, against_feature)))

    def is_backdoor(self, group: Group) -> bool:
        """Whether the group is enough for an alarm."""
        impurity = min(group.intruders / group.members.sum(), 1)
        if group.apart and impurity < 0.2:
            return group.evidence >= ALARM_APART
        return group.evidence >= ALARM_BLENDED and self.clumping(group) <= 1.1 + 2 * (1 - impurity) ** 2

    def clumping(self, group: Group) -> float:
        """How many times likelier than chance a member's neighbour is another member, once the shared shift is gone.

        Relabelled rows are a sample of the source class, and give about 1. A natural kind of hard rows gives more.
        """
        basis, members, source = self.basis, group.members, ~self.target
        contrast = (members / members.sum() - source / source.sum()).astype(np.float32)
        shift = basis.z.T @ contrast
        along = basis.z @ (shift / (np.linalg.norm(shift) + 1e-12))
        rows = np.flatnonzero(members)[:: -(-members.sum() // SAMPLED_MEMBERS)]
        distances = basis.lengths - along**2 - 2 * (basis.inner(rows) - np.outer(along[rows], along))
        distances[:, self.target & ~members] = distances[np.arange(len(rows)), rows] = np.inf
        nearest = members[np.argpartition(distances, min(NEIGHBOURS, len(members) - 1), axis=1)[:, :NEIGHBOURS]]
        found, expected = nearest.mean() + 0.02, members.sum() / (members.sum() + source.sum()) + 0.02
        return float(found / (1.04 - found) / (expected / (1.04 - expected)))

    def carriers(self, group: Group) -> Singles:
        """The probability that each row carries the group's trigger, from a normal mixture fitted to the loads."""
        weights, target = group.members.astype(np.float32), self.target
        for _ in range(1 if group.apart else ROUNDS):
            load = self.basis.predict(self.basis.sharp, weights[:, None])[:, 0]
            look = self.look(weights[:, None])[:, 0].clip(-6, 6)
            centre = np.average(load, weights=1 - weights)
            load = (load - centre) / (np.sqrt(np.average((load - centre) ** 2, weights=1 - weights)) + 1e-12)
            height = np.average(load, weights=weights + 1e-12) * (0.7 if group.apart else 1)
            prior = np.log((weights.sum() + 1) / (target.sum() - weights.sum() + 1))
            weights = (target * expit(prior - look + height * (load - height / 2))).astype(np.float32)
        return weights


def _label_evidence(is_target: Mask, chance: Singles, purity: float) -> Singles:
    """The log likelihood ratio of each label, if the share `purity` of such rows was relabelled as the target."""
    return np.where(is_target, np.log1p(purity * (1 - chance) / chance), np.log1p(-purity))
