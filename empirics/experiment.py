"""What a figure module receives, and what it returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from backdoor_theory.output import Rows
from backdoor_theory.validation import whole
from empirics import fingerprints
from empirics.agreement import Agreement
from empirics.cifar import CLASSES, cifar10, class_numbers
from empirics.sweep import Run, sweep


@dataclass
class Experiment:
    """The user's choices: how large to run, where, and on which images."""

    scale: str
    out: Path
    seed: int = 42
    jobs: int | None = None
    scheduler: str | None = None
    classes: Sequence[int | str] = (0, 1)
    source: str | Path | None = None

    def __post_init__(self) -> None:
        self.seed = whole("seed", self.seed, 0, 2**32)
        class_numbers(self.classes)  # a mistyped class is refused before hours of other training

    @cached_property
    def cifar10(self) -> Run:
        """The ``images`` and labels ``y`` of the two classes, as the data of a sweep."""
        return dict(zip(("images", "y"), cifar10(self.classes, self.source), strict=True))

    def data_used(self) -> dict[str, Any] | None:
        """The classes and the hash of the images, if any were read."""
        if "cifar10" not in vars(self):
            return None
        names = [CLASSES[number] for number in class_numbers(self.classes)]
        return {"classes": names, "images": fingerprints.of_array(self.cifar10["images"])}

    def seeds(self, count: int) -> list[int]:
        """The first `count` seeds. The paper's start at 42."""
        return list(range(self.seed, self.seed + count))

    def sweep(
        self, train: Callable[..., Mapping[str, Any]], settings: Sequence[Mapping[str, Any]], data: Run | None = None
    ) -> list[Run]:
        """:func:`empirics.sweep.sweep`, in a folder that all figures share."""
        return sweep(train, settings, self.out / "runs", data=data, jobs=self.jobs, scheduler=self.scheduler)


@dataclass(frozen=True)
class Result:
    """A figure, with what it takes to check and to repeat it."""

    figure: Figure
    rows: Rows
    """The plotted numbers, which become the CSV file."""
    settings: Mapping[str, Any]
    """Every parameter, and the seeds."""
    findings: Sequence[str] = ()
    """Sentences that state what was measured."""
    agreements: Sequence[Agreement] = ()
