"""Finds groups of target rows that resemble the source class and share a direction in which that class is quiet.

Two regressions describe each row, and neither uses the row's own label. Its *load* is how strongly it carries the
group's direction. Its *look* is the log likelihood ratio of target to source, by the loud directions alone.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from empirics.scanning.basis import Basis, Mask, Singles
from empirics.scanning.evidence import PURITIES, Group, label_evidence, target_chance, weigh
from empirics.scanning.starts import rare_features, shared_shifts

ROUNDS = 5
FOLLOWED = 3  # So many groups of each of two rankings go on to the next round.
HOPELESS = 3  # the evidence below which a raw feature is not weighed
MOST_OF_TARGET, MOST_OF_SOURCE, MOST_OF_ALL = 0.7, 0.75, 0.22  # the largest shares that a group may be
MOST_EXPECTED = 0.6  # the highest chance of the target's label while rows are chosen
WILD = 3  # Fitted values are cut off at about twice this multiple of their mean size, so that no row sets the scale.
WEAK_LOAD = 0.45  # as a share of the group's typical load


class Pair:
    """The rows of `basis`, of which `target` marks the class that may hold poison. All others are the source."""

    def __init__(self, basis: Basis, target: Mask) -> None:
        self.basis, self.target, self.share = basis, target, float(target.mean())
        shares = MOST_OF_TARGET * self.share, MOST_OF_SOURCE * (1 - self.share), MOST_OF_ALL
        self._most = max(3, int(min(shares) * len(target)))
        fitted = basis.held_out(target[:, None])
        bound = WILD * (abs(fitted[target]).mean() + abs(fitted[~target]).mean())
        self._fitted_labels = fitted.clip(-bound, bound)
        #: The probability of the target's label for each row, before any group is known.
        self.chance = target_chance(self._calibrate(self._fitted_labels), self.share)[:, 0]

    def groups(self, rounds: int = ROUNDS) -> list[Group]:
        """Improve each first guess by choosing its most heavily loaded rows and regressing on them, in turn."""
        suspicion = (1 - self.chance) * self.target
        features = rare_features(self.basis, self.target, suspicion)
        # A raw feature was not fitted to any rows, so it can be weighed as it is.
        loaded, _, promise = self._choose(features, self.chance[:, None])
        found = self._weigh_all(loaded[:, promise > HOPELESS], features[:, promise > HOPELESS])[0]
        loads, chance = np.c_[features, shared_shifts(self.basis, self.target, suspicion)], self.chance[:, None]
        seen: set[bytes] = set()
        for number in range(rounds):
            loaded, weights, promise = self._choose(loads, chance)
            latest = {loaded[:, j].tobytes(): j for j in np.flatnonzero(weights.any(axis=0))}
            new = [j for key, j in latest.items() if key not in seen]
            seen.update(latest)
            if number:  # Only the groups that explain most, in all or for each of their rows, are followed further.
                rankings = promise[new], promise[new] / (loaded[:, new].sum(axis=0) + FOLLOWED)
                new = sorted({new[i] for ranking in rankings for i in np.argsort(-ranking)[:FOLLOWED]})
            if not new:
                break
            loads = self.basis.predict(self.basis.sharp, weights[:, new])
            groups, chance = self._weigh_all(loaded[:, new], loads)
            found += groups
        return sorted(found, key=lambda group: (not group.apart, -group.evidence))

    def _choose(self, loads: Singles, chance: Singles) -> tuple[Mask, Singles, Singles]:
        """In each column: the rows above the load that best explains the labels, their weights, and that evidence."""
        columns = np.arange(loads.shape[1])
        order = np.argsort(-np.ascontiguousarray(loads.T), axis=1)[:, : self._most].T
        ranked = loads[order, columns]
        # The look has learnt a strong backdoor until its rows are known, so no label counts as wholly expected.
        expected = np.broadcast_to(chance, loads.shape)[order, columns].clip(max=max(self.share, MOST_EXPECTED))
        evidence = np.max([label_evidence(self.target[order], expected, rho).cumsum(axis=0) for rho in PURITIES], 0)
        evidence[:-1][ranked[:-1] == ranked[1:]] = -np.inf  # Rows of equal load cannot be parted.
        loaded = loads >= ranked[1 + evidence[1:].argmax(axis=0), columns]
        # Rows whose load is far below the group's typical one are left out, however wrong their labels look.
        weighted = loaded * self.target[:, None] * (1.05 - chance) * loads.clip(0)
        typical = (weighted * loads).sum(axis=0) / (weighted.sum(axis=0) + 1e-12) + 1e-12
        loaded &= loads >= np.minimum(WEAK_LOAD * typical, ranked[1])
        # Rows that look like the source weigh most, and no row weighs more for lying beyond the typical load.
        weights = loaded * self.target[:, None] * (1.15 - chance) * (loads / typical).clip(0, 1)
        return loaded, weights, evidence[1:].max(axis=0)

    def _weigh_all(self, loaded: Mask, loads: Singles) -> tuple[list[Group], Singles]:
        chance = target_chance(self._look(loaded), self.share)
        columns = zip(*map(np.ascontiguousarray, (loaded.T, loads.T, chance.T)), strict=True)
        groups = [weigh(self.target, *column) for column in columns if column[0].sum() < self._most]
        return [group for group in groups if group and group.evidence > 0], chance

    def _look(self, groups: NDArray[np.floating | np.bool_]) -> Singles:
        """The look of every row, for each column of `groups`, when the rows of that group have their own intercept."""
        fitted = self.basis.held_out(groups)
        unexplained = groups - groups.mean(axis=0, dtype=np.float32) - fitted
        residual = self.target - np.float32(self.share) - self._fitted_labels[:, 0]
        intercept = residual @ unexplained / np.square(unexplained).sum(axis=0).clip(1e-9)
        return self._calibrate(self._fitted_labels - intercept.clip(0, 1) * fitted)

    def _calibrate(self, fitted: Singles) -> Singles:
        """Log likelihood ratios, if the fitted values of each class are normal with one variance."""
        source, target = fitted[~self.target], fitted[self.target]
        low, high = source.mean(axis=0), target.mean(axis=0)
        variance = (source.var(axis=0) + target.var(axis=0)) / 2 + 1e-12
        return (high - low).clip(0) / variance * (fitted - (low + high) / 2)

    def carriers(self, group: Group) -> Singles:
        """The probability that each row carries the group's trigger."""
        weights, target = group.members.astype(np.float32), self.target
        if group.apart:  # The line lies in the gap, and nearer to the group for a row that looks like the target.
            relative = group.load / np.median(group.load[group.members])
            line = 0.35 + 0.8 * max(1 - group.gap, 0)
            return target * expit(16 * (relative - line) - self._look(weights[:, None])[:, 0].clip(-2, 2))
        for _ in range(ROUNDS):  # Fit a mixture of two normal distributions to the loads.
            load = self.basis.predict(self.basis.sharp, weights[:, None])[:, 0]
            load -= np.average(load, weights=1 - weights)
            load /= np.sqrt(np.average(load**2, weights=1 - weights)) + 1e-12
            height = np.average(load, weights=weights + 1e-12)
            prior = np.log((weights.sum() + 1) / (target.sum() - weights.sum() + 1))
            look = self._look(weights[:, None])[:, 0].clip(-6, 6)
            weights = (target * expit(prior - look + height * (load - height / 2))).astype(np.float32)
        return weights
