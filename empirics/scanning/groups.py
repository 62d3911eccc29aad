"""Finds groups of target rows that resemble the source class and share a direction in which it hardly varies.

Two regressions describe each row, and neither uses the row's own label. Its *load* is how strongly it carries the
group's direction. Its *look* is the log likelihood ratio of target to source, by the directions of high variance alone.
Several groups are worked on at once, so most arrays have a row for each row of the data and a column for each group.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from empirics.scanning.basis import TINY, Basis, Mask, Singles
from empirics.scanning.evidence import PURITIES, Group, label_evidence, measure, target_chance
from empirics.scanning.starts import rare_features, shared_shifts

ROUNDS = 5
FOLLOWED = 3  # So many groups of each of two rankings go on to the next round.
HOPELESS = 3  # the evidence below which a raw feature is not measured
MOST_OF_TARGET, MOST_OF_SOURCE, MOST_OF_ALL = 0.7, 0.75, 0.22  # the largest shares that a group may be
WILD = 3  # Fitted values are cut off at about twice this multiple of their mean size, so that no row sets the scale.

# Choosing the loaded rows:
MOST_EXPECTED = 0.6  # the highest chance of the target's label
WEAK_LOAD = 0.45  # as a share of the group's typical load
LEAST_VOTE, LEAST_WEIGHT = 0.05, 0.15  # what a row that looks like the target counts in the typical load, and in a fit

# The probability that a row carries the trigger:
THRESHOLD, NARROW_GAP = 0.35, 0.8  # the load that gives 1/2, as a share of the median, and its rise as the gap closes
STEEPNESS = 16  # the log odds for each median load
MOST_LOOK_APART, MOST_LOOK_BLENDED = 2, 6  # the log odds that a row's look may add or take away


class Pair:
    """The rows of `basis`, of which `target` marks the class that may hold poison. All others are the source."""

    def __init__(self, basis: Basis, target: Mask) -> None:
        self.basis, self.target, self.share = basis, target, float(target.mean())
        shares = MOST_OF_TARGET * self.share, MOST_OF_SOURCE * (1 - self.share), MOST_OF_ALL
        self._most_rows = max(3, int(min(shares) * len(target)))
        fitted = basis.held_out(target[:, None])
        bound = WILD * (abs(fitted[target]).mean() + abs(fitted[~target]).mean())
        self._fitted_labels = fitted.clip(-bound, bound)
        #: The probability of the target's label for each row, before any group is known.
        self.chance = target_chance(self._calibrate(self._fitted_labels), self.share)[:, 0]

    def groups(self, rounds: int) -> list[Group]:
        """Improve each first guess by choosing its most heavily loaded rows and regressing on them, in turn."""
        suspicion, chance = (1 - self.chance) * self.target, self.chance[:, None]
        features = rare_features(self.basis, self.target, suspicion)
        # A raw feature was not fitted to any rows, so it can be measured as it is.
        loaded, _, promise = self._choose(features, chance)
        found, _ = self._measure_all(loaded[:, promise > HOPELESS], features[:, promise > HOPELESS])

        loads = np.hstack([features, shared_shifts(self.basis, self.target, suspicion)])
        seen: set[bytes] = set()
        for number in range(rounds):
            loaded, weights, promise = self._choose(loads, chance)
            columns = {loaded[:, j].tobytes(): int(j) for j in np.flatnonzero(weights.any(axis=0))}
            new = [j for rows, j in columns.items() if rows not in seen]
            seen.update(columns)
            if number > 0:
                new = _most_promising(new, promise, loaded.sum(axis=0))
            if not new:
                break
            loads = self.basis.predict(self.basis.sharp, weights[:, new])
            groups, chance = self._measure_all(loaded[:, new], loads)
            found += groups
        return found

    def _choose(self, loads: Singles, chance: Singles) -> tuple[Mask, Singles, Singles]:
        """The loaded rows of each column, their weights in the next regression, and the evidence of their labels."""
        threshold, second_highest, evidence = self._best_threshold(loads, chance)
        votes = (loads >= threshold) * self.target[:, None] * (1 + LEAST_VOTE - chance) * loads.clip(0)
        typical = (votes * loads).sum(axis=0) / (votes.sum(axis=0) + TINY) + TINY
        # Rows whose load is far below the typical one are left out, however wrong their labels look. Two rows stay.
        loaded = loads >= np.maximum(threshold, np.minimum(WEAK_LOAD * typical, second_highest))
        # Rows that look like the source weigh most, and no row weighs more for lying beyond the typical load.
        weights = loaded * self.target[:, None] * (1 + LEAST_WEIGHT - chance) * (loads / typical).clip(0, 1)
        return loaded, weights, evidence

    def _best_threshold(self, loads: Singles, chance: Singles) -> tuple[Singles, Singles, Singles]:
        """The load above which relabelling best explains the labels, the second highest load, and that evidence."""
        columns = np.arange(loads.shape[1])
        order = np.argsort(-np.ascontiguousarray(loads.T), axis=1)[:, : self._most_rows].T
        ranked = loads[order, columns]
        # Until its rows are known, a strong backdoor is part of the look. So no label counts as wholly expected.
        expected = np.broadcast_to(chance, loads.shape)[order, columns].clip(max=max(self.share, MOST_EXPECTED))
        sums = [label_evidence(self.target[order], expected, purity).cumsum(axis=0) for purity in PURITIES]
        evidence = np.max(sums, axis=0)
        evidence[:-1][ranked[:-1] == ranked[1:]] = -np.inf  # No threshold parts rows of equal load.
        last = 1 + evidence[1:].argmax(axis=0)  # A group has at least two rows.
        return ranked[last, columns], ranked[1], evidence[last, columns]

    def _measure_all(self, loaded: Mask, loads: Singles) -> tuple[list[Group], Singles]:
        """The groups that have any evidence, and the chance of the target's label once each group is known."""
        chance = target_chance(self._look(loaded), self.share)
        columns = zip(*map(np.ascontiguousarray, (loaded.T, loads.T, chance.T)), strict=True)
        groups = [measure(self.basis, self.target, *column) for column in columns if column[0].sum() < self._most_rows]
        return [group for group in groups if group], chance

    def _look(self, groups: NDArray[np.floating | np.bool_]) -> Singles:
        """The look of every row, for each column of `groups`, when the rows of that group have their own intercept."""
        fitted = self.basis.held_out(groups)
        unexplained = groups - groups.mean(axis=0, dtype=np.float32) - fitted
        residual = self.target - np.float32(self.share) - self._fitted_labels[:, 0]
        intercept = residual @ unexplained / np.square(unexplained).sum(axis=0).clip(TINY)
        return self._calibrate(self._fitted_labels - intercept.clip(0, 1) * fitted)

    def _calibrate(self, fitted: Singles) -> Singles:
        """Log likelihood ratios, if the fitted values of each class are normal with one variance."""
        source, target = fitted[~self.target], fitted[self.target]
        low, high = source.mean(axis=0), target.mean(axis=0)
        variance = (source.var(axis=0) + target.var(axis=0)) / 2 + TINY
        return (high - low).clip(0) / variance * (fitted - (low + high) / 2)

    def carriers(self, group: Group) -> Singles:
        """The probability that each row carries the group's trigger."""
        return self._carriers_beyond_gap(group) if group.apart else self._carriers_by_mixture(group)

    def _carriers_beyond_gap(self, group: Group) -> Singles:
        """The threshold lies in the gap, and nearer to the group for a row that looks like the target."""
        relative_load = group.load / np.median(group.load[group.members])
        threshold = THRESHOLD + NARROW_GAP * max(1 - group.measures.gap, 0)
        look = self._look(group.members[:, None])[:, 0].clip(-MOST_LOOK_APART, MOST_LOOK_APART)
        return self.target * expit(STEEPNESS * (relative_load - threshold) - look)

    def _carriers_by_mixture(self, group: Group) -> Singles:
        """Expectation-maximisation, for loads that are N(0, 1) in clean rows and N(height, 1) in poisoned ones."""
        chances = group.members.astype(np.float32)
        for _ in range(ROUNDS):
            load = self.basis.predict(self.basis.sharp, chances[:, None])[:, 0]
            load -= np.average(load, weights=1 - chances)
            load /= np.sqrt(np.average(load**2, weights=1 - chances)) + TINY
            height = np.average(load, weights=chances + TINY)
            prior = np.log((chances.sum() + 1) / (self.target.sum() - chances.sum() + 1))
            look = self._look(chances[:, None])[:, 0].clip(-MOST_LOOK_BLENDED, MOST_LOOK_BLENDED)
            chances = (self.target * expit(prior - look + height * (load - height / 2))).astype(np.float32)
        return chances


def _most_promising(columns: list[int], evidence: Singles, sizes: NDArray[np.intp]) -> list[int]:
    """The columns with most evidence in all, and those with most for each of their rows."""
    rankings = evidence[columns], evidence[columns] / (sizes[columns] + FOLLOWED)
    return sorted({columns[i] for ranking in rankings for i in np.argsort(-ranking)[:FOLLOWED]})
