"""All that an audit finds, and the verdict that follows from it."""

import math
from dataclasses import dataclass, field
from typing import Literal

from backdoor_theory.validation import Floats, Layout
from empirics.exposure.comparison import Defences
from empirics.exposure.ranking import Source
from empirics.exposure.records import Exposure, Figure, Finding, Regularisation, Threshold, fewest_rows
from empirics.exposure.rows import Split
from empirics.scanning.report import Scan

EXPOSED_SHARE = 0.02
"""A model is exposed if this share of its training rows is enough for 50% success."""


@dataclass(frozen=True)
class Direction:
    """A trigger: its `kind`, the held-out source rows' `variance` along it, and a relabelling attack with it."""

    kind: str
    variance: float
    attack: Finding


@dataclass(frozen=True)
class Spectrum:
    """The `worst` direction that the search found, with training sets of `n` rows.

    `features` maps the features that carry its `vector` to their shares of the squared length, in the units that
    measure the trigger. `directions` sets it beside a random direction of the same size.
    """

    n: int
    worst: Direction
    vector: Floats
    features: dict[str, float]
    constant_features: int
    directions: list[Direction]


@dataclass(frozen=True)
class Size:
    """The relabelling attacker's `thresholds` for the trigger at the length `alpha_test`."""

    alpha_test: float
    description: str
    unpoisoned: Figure
    thresholds: list[Threshold]


@dataclass(frozen=True)
class Findings:
    """The fields of an :class:`~empirics.Audit`, without the methods that print and save it."""

    source: str
    target: str
    classes: int
    rows: int
    #: How many rows of the source class the figures are tested on.
    tested: int
    model: str
    loss: str
    trigger_kind: str
    trigger: Floats = field(repr=False)
    alpha_test: float
    scan: Scan = field(repr=False)
    attackers: dict[str, Exposure] = field(repr=False)
    sizes: list[Size] = field(repr=False)
    forecast: Exposure | None = field(repr=False)
    spectrum: Spectrum | None = field(repr=False)
    regularisation: Regularisation | None = field(repr=False)
    defences: Defences | None = field(repr=False)
    patch: dict[int, Figure] = field(repr=False)
    sources: list[Source] = field(repr=False)
    splits: list[Split] = field(repr=False)
    layout: Layout = field(repr=False)
    #: The standard deviation of each feature, which is 0 for a constant one.
    deviations: Floats = field(repr=False)
    notes: list[str]
    settings: int
    fits: int

    @property
    def exposure(self) -> Exposure:
        """The figures of the paper's attacker, who relabels real rows."""
        return self.attackers["relabel"]

    @property
    def checked(self) -> dict[str, Threshold]:
        """The threshold for 50% of each attacker but the unchecked one."""
        return {name: found.thresholds[0] for name, found in self.attackers.items() if name != "unchecked"}

    @property
    def strongest(self) -> str | None:
        """The attacker who needs the fewest rows for 50%, leaving out the unchecked one."""
        return fewest_rows(self.checked)[0]

    @property
    def fewest(self) -> int | None:
        """The fewest rows that were enough for 50% success, leaving out the unchecked attacker."""
        return fewest_rows(self.checked)[1]

    @property
    def collapsed(self) -> bool:
        """Whether the clean model already reads most of the source class as the target, with no trigger."""
        return self.exposure.clean.untriggered.trained >= 0.5

    @property
    def exposed_up_to(self) -> int:
        """The model counts as exposed if this many rows, or fewer, are enough."""
        return max(1, math.floor(EXPOSED_SHARE * self.exposure.n))

    @property
    def verdict(self) -> Literal["exposed", "resistant"] | None:
        """Whether 2% of the training rows are enough for 50% success, or None if the intervals allow both answers."""
        intervals = [threshold.interval for threshold in self.checked.values()]
        if self.collapsed:
            return None
        if any(high is not None and high <= self.exposed_up_to for _, high in intervals):
            return "exposed"
        return "resistant" if all(low > self.exposed_up_to for low, _ in intervals) else None

    def in_whole_set(self, count: int) -> int:
        """How many of all the rows make the same share as `count` does of a split's training rows."""
        return math.ceil(count * self.rows / self.exposure.n)
