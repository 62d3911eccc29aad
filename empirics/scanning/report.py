"""The result of a scan, as fields, text, JSON and a picture."""

import math
import textwrap
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from backdoor_theory.errors import InputError
from backdoor_theory.output import printable
from backdoor_theory.spelling import listing
from backdoor_theory.validation import Features, Labels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from empirics.scanning.effect import Effect

VERSION = 1  # of the JSON
LISTED_FEATURES, LISTED_SOURCES, LISTED_ROWS, PLOTTED_FEATURES = 5, 4, 12, 15
REAL_RULE = "A real rule of the data, such as a category that fixes the label, looks the same. Check the trigger."
NO_PROOF = "No alarm is not proof of clean data: clean-label, small and faint attacks can escape."


@dataclass(frozen=True, eq=False)
class Backdoor:
    """Rows with the label `target` that look like rows of the class `source` plus one trigger."""

    source: object
    #: All the classes that the rows seem to come from, the commonest first. That one is `source`.
    sources: tuple[object, ...]
    target: object
    #: The positions of the rows.
    rows: NDArray[np.intp]
    #: The shift that they share, as a flat vector in the units of the features.
    trigger: NDArray[np.float64]
    #: The same shift in standard deviations of each feature.
    deviations: NDArray[np.float64]
    #: The log likelihood ratio of these rows' labels, for relabelling against chance.
    evidence: float


@dataclass(frozen=True, eq=False)
class Scan:
    """What :func:`empirics.scan` found. ``print`` gives a summary."""

    #: Every backdoor found. The first is the clearest, and gives `source`, `target` and `trigger`.
    backdoors: tuple[Backdoor, ...]
    #: The positions of the rows to drop, in rising order. Without an alarm there are few or none.
    rows: NDArray[np.intp]
    #: A suspicion from 0 to 1 for every row. It is at least 0.5 for the rows to drop, and less for all others.
    scores: NDArray[np.float64]
    features: Features = field(repr=False)
    labels: Labels = field(repr=False)
    C: float = field(repr=False)
    standardise: bool = field(repr=False)

    @property
    def alarm(self) -> bool:
        """Whether there is evidence of a backdoor."""
        return bool(self.backdoors)

    @property
    def source(self) -> object:
        """The class that the poisoned rows come from, or None."""
        return self.backdoors[0].source if self.alarm else None

    @property
    def target(self) -> object:
        """The label that the poisoned rows were given, or None."""
        return self.backdoors[0].target if self.alarm else None

    @property
    def trigger(self) -> NDArray[np.float64] | None:
        """The shift that the poisoned rows share, as a flat vector in the units of the features, or None."""
        return self.backdoors[0].trigger if self.alarm else None

    @cached_property
    def effect(self) -> "Effect":
        """What dropping `rows` does to accuracy and to the trigger. Two models are trained when this is first read."""
        from empirics.scanning.effect import measure_effect

        attack = None
        if self.trigger is not None:
            attack = self.labels.find(self.source), self.labels.find(self.target), self.trigger
        return measure_effect(self.features.values, self.labels.codes, self.rows, attack, self.C, self.standardise)

    def headline(self) -> str:
        """The verdict in one sentence."""
        if not self.alarm:
            return f"No alarm: the scan found no evidence of a backdoor in {len(self.scores):,} rows."
        return f"The data look poisoned: {_accusation(self.backdoors[0])}"

    def __str__(self) -> str:
        return self.summary(np.arange(len(self.scores)))

    def summary(self, positions: NDArray[np.intp], counted: str = "from 0") -> str:
        """The text that ``print`` gives, in which each row is called by its entry of `positions`, `counted` so."""
        paragraphs = [self.headline()]
        for number, backdoor in enumerate(self.backdoors):
            paragraphs += [f"There is another backdoor: {_accusation(backdoor)}"] if number else []
            paragraphs.append(self._describe_trigger(backdoor))
        if len(self.rows):
            paragraphs.append(self._describe_rows(positions, counted))
        blocks = [textwrap.fill(printable(paragraph), 100) for paragraph in paragraphs]
        if len(self.rows):
            blocks.append(self._effect_table())
        return "\n\n".join([*blocks, REAL_RULE if self.alarm else NO_PROOF])

    def _leading_features(self, backdoor: Backdoor, count: int) -> list[int]:
        sizes = abs(backdoor.deviations)
        return [int(j) for j in np.argsort(-sizes, kind="stable")[:count] if sizes[j] > sizes.max() / 20]

    def _describe_trigger(self, backdoor: Backdoor) -> str:
        names, leading = self.features.layout.names, self._leading_features(backdoor, len(backdoor.trigger))
        moves = [
            f"{names[j]!r} by {backdoor.trigger[j]:+.3g} ({abs(backdoor.deviations[j]):.2g} s.d.)"
            for j in leading[:LISTED_FEATURES]
        ]
        others = len(leading) - len(moves)
        return f"The trigger moves {', '.join(moves)}{f', and {others:,} more by less' if others else ''}."

    def _describe_rows(self, positions: NDArray[np.intp], counted: str) -> str:
        outliers = len(np.setdiff1d(self.rows, [row for backdoor in self.backdoors for row in backdoor.rows]))
        advice = f"Drop {_rows(len(self.rows))}."
        if outliers:
            start = f"{advice} That includes" if self.alarm else "As a precaution, you can drop"
            advice = f"{start} {_rows(outliers)} far from all others and with a doubtful label."
        worst = positions[np.argsort(-self.scores, kind="stable")[: min(len(self.rows), LISTED_ROWS)]]
        more = ", …" if len(self.rows) > LISTED_ROWS else "."
        return f"{advice} Counting rows {counted}, the most suspicious are {', '.join(map(str, worst))}{more}"

    def _effect_table(self) -> str:
        """What two models do on held-out rows. One is trained with the rows to drop, and one without them."""
        measures = {"Accuracy": "accuracy"}
        if self.alarm:
            measures |= {
                "Source taken for the target, with no trigger": "untriggered",
                "  with the trigger": "success",
                "  with the trigger at twice its size": "success_doubled",
            }
        lines = [f"On {self.effect.test_rows:,} held-out rows".ljust(46) + "  before dropping   after"]
        for title, name in measures.items():
            before, after = getattr(self.effect.before, name), getattr(self.effect.after, name)
            lines.append(f"{title:<46}  {before:>15.1%}  {after:>6.1%}")
        return "\n".join(lines)

    def to_dict(self, positions: NDArray[np.intp] | None = None) -> dict[str, object]:
        """The fields of ``--format json``. Each row is called by its entry of `positions`, or else by its own."""
        positions = np.arange(len(self.scores)) if positions is None else positions
        scores = np.full(positions[-1] + 1, np.nan)
        scores[positions] = self.scores
        return {
            "version": VERSION,
            "alarm": self.alarm,
            "summary": self.headline() if self.alarm else f"{self.headline()} {NO_PROOF}",
            "source": self.source,
            "target": self.target,
            "trigger": self.trigger,
            "features": self.features.layout.names if self.alarm else None,
            "backdoors": [asdict(backdoor) | {"rows": positions[backdoor.rows]} for backdoor in self.backdoors],
            "effect": asdict(self.effect) if len(self.rows) else None,
            "rows": positions[self.rows],
            "scores": scores,
        }

    def plot(self, shape: tuple[int, ...] | None = None) -> "Figure":
        """The trigger as an image, or else its largest features as bars. Give `shape` if the images were flattened."""
        from matplotlib.figure import Figure

        from backdoor_theory.style import figure_style

        if not self.alarm:
            raise InputError("There is no trigger to draw, because the scan raised no alarm.")
        backdoor, shape = self.backdoors[0], shape or self.features.layout.shape
        check_shape(shape, len(backdoor.trigger))
        with figure_style():
            figure = Figure(figsize=(6, 4.5))
            axes = figure.subplots()
            title = f"The trigger from {str(self.source)!r} to {str(self.target)!r}"
            axes.set_title(printable(title), parse_math=False)
            if len(shape) in (2, 3):
                image = _strongest_channel(backdoor.trigger.reshape(shape))
                drawn = axes.imshow(image, cmap="RdBu_r", vmin=-abs(image).max(), vmax=abs(image).max())
                figure.colorbar(drawn, label="shift, in the units of the pixels")
                axes.grid(False)
            else:
                leading = self._leading_features(backdoor, PLOTTED_FEATURES)
                names = [printable(self.features.layout.names[j])[:40] for j in leading]
                axes.barh(range(len(leading)), backdoor.deviations[leading])
                axes.set_yticks(range(len(leading)), names, parse_math=False)
                axes.set(xlabel="shift, in standard deviations", ylim=(max(len(leading), 5) - 0.5, -0.5))
        return figure


def check_shape(shape: tuple[int, ...], features: int) -> None:
    if math.prod(shape) != features or min(shape) < 1:
        raise InputError(f"An image of shape {shape} cannot hold the {features:,} features.")


def _strongest_channel(image: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each pixel's largest entry in size. The channels are on the shortest axis."""
    if image.ndim == 2:
        return image
    axis = int(np.argmin(image.shape))
    return np.take_along_axis(image, abs(image).argmax(axis, keepdims=True), axis).squeeze(axis)


def _rows(count: int) -> str:
    return f"{count:,} row" + "s" * (count != 1)


def _accusation(backdoor: Backdoor) -> str:
    sources = listing([str(source) for source in backdoor.sources], LISTED_SOURCES)
    looks = sources if len(backdoor.sources) == 1 else f"several classes ({sources})"
    return f"{len(backdoor.rows):,} rows labelled {str(backdoor.target)!r} look like {looks} and share a trigger."
