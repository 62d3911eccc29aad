"""The result of an audit, which prints itself, saves itself and repeats its attacks."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from backdoor_theory import validation
from backdoor_theory.errors import InputError
from empirics.exposure import formats, terminal
from empirics.exposure.findings import Findings
from empirics.exposure.models import as_given
from empirics.exposure.preparation import widened
from empirics.exposure.records import Finding
from empirics.exposure.rows import Data, Matrix, Split

if TYPE_CHECKING:
    from pandas import DataFrame


class Audit(Findings):
    """The result of :func:`empirics.audit`. Printing it gives the summary.

    :ivar scan: What :func:`empirics.scan` finds in `x` and `y`. If it raises an alarm, the report starts with that.
    :ivar verdict: ``"exposed"``, ``"resistant"``, or None where the figures support neither.
    :ivar fewest: The fewest rows that were enough for 50% success, or None. The unchecked attacker is left out.
    :ivar attackers: For ``"relabel"``, ``"clean-label"``, ``"crafted"`` and ``"unchecked"``, the attacks that were
        trained, and in `thresholds` the rows that are enough for 50% and 90%. `exposure` is the first of them.
    :ivar sizes: The relabelling attacker's thresholds for a smaller trigger, the audit's own, and a larger one.
    :ivar forecast: That attacker's figures from the theory alone, if `n` was more than the sample can train.
    :ivar spectrum: The most dangerous direction, unless there is only one feature.
    :ivar regularisation: Accuracy and attack success along λ, and the recommended λ, if the model has a penalty.
    :ivar defences: With ``defences=True``, the cost and the worth of each in `options`, and the `recommended` one.
    :ivar trigger: The unit vector of the attack, which test inputs get at the size `alpha_test`.
    :ivar splits: The `train`, `test` and `poison` rows of each split, as positions in `x`.
    :ivar patch: With `triggered`, the real patch's success for no poison and for each rate, by number poisoned.
    :ivar sources: The pairs of classes that were ranked, the most exposed first.
    :ivar fits: How often the model was trained. `settings` is how many points the theory solved for the report.
    """

    def __str__(self) -> str:
        return terminal.summary(self)

    def training_set(
        self, x: object, y: object, attack: Finding, split: Split | int
    ) -> "tuple[Matrix | DataFrame, NDArray[np.generic]]":
        """The training rows of one of `splits` and their labels, poisoned by `attack`, in the form of `x` and `y`."""
        attack = getattr(attack, "attack", attack)
        if not attack.poisons:
            raise InputError("This attack was only predicted, so it has no training set.")
        features = validation.features(x, sparse=True)
        labels = validation.labels(y, features.values.shape[0])
        if len(labels.codes) != self.rows:
            raise InputError(f"x must hold the {self.rows:,} rows that were audited; got {len(labels.codes):,}")
        data = widened(Data.of(x, features, labels), len(self.trigger))
        i = self._position(split)
        rows, codes = data.poisoned(self.splits[i].train, attack.poisons[i])
        return as_given(data, rows), labels.classes[codes]

    def _position(self, split: Split | int) -> int:
        if isinstance(split, int | np.integer):
            return validation.whole("split", split, 0, len(self.splits) - 1)
        for i, own in enumerate(self.splits):
            if all(map(np.array_equal, own, split)):
                return i
        raise InputError("split must be one of this audit's splits, or its position among them.")

    def to_dict(self) -> dict[str, object]:
        """Everything but the rows of the splits and of the poison, as ``--format json`` prints it."""
        return formats.to_dict(self)

    def write_page(self, path: str | PathLike[str]) -> None:
        """Write the report as one self-contained HTML page."""
        from empirics.exposure.page import render  # It takes a second to load matplotlib.

        Path(path).write_text(render(self), encoding="utf-8")

    def export(self, path: str | PathLike[str], positions: ArrayLike | None = None) -> None:
        """Write an .npz with all that it takes to repeat the attacks.

        If `x` left out some rows of a file, `positions` gives the place in the file of each row of `x`.
        """
        arrays: dict[str, Any] = formats.to_arrays(
            self, np.arange(self.rows) if positions is None else np.asarray(positions)
        )
        with Path(path).open("wb") as file:
            np.savez_compressed(file, **arrays)
