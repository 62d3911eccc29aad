"""Whether trained models agree with a theory.

At each point, independent trainings give a mean and its standard error. The verdict allows for three things.

- The theory is a limit, and the mean of a finite problem is off by O(1/n). Enough trainings would resolve that bias,
  so a gap counts only as far as it exceeds an allowance of ``BIAS / n`` of the curve's height.
- With few trainings the standard error is itself uncertain, so the limits come from Student's t and Fisher's F.
- A figure has many points, and those that were measured on the same samples are correlated.

The largest gap finds a theory that is far off at one point, and Bonferroni's correction gives its limit. The root mean
square finds a theory that is a little off everywhere. Its limit assumes the worst case, in which all points from the
same samples move together. Each test gets half of ``LEVEL``, the chance of rejecting a right theory.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import fdtri, stdtrit

from backdoor_theory.errors import InputError
from backdoor_theory.output import Rows
from backdoor_theory.validation import Floats

LEVEL = 1e-3
BIAS = 5  # about twice the largest constant measured in the synthetic settings of the figures
SHARES = ("clean_accuracy", "attack_success")  # their height is 1


def compare(
    alpha: ArrayLike, trained: Mapping[str, Floats], theory: Mapping[str, Floats], n: int, **labels: Any
) -> list[dict[str, Any]]:
    """A row for each quantity of `theory` and each α. `trained` holds the same quantities, as (trainings, α)."""
    rows = []
    for quantity, curve in theory.items():
        values = trained[quantity]
        if len(values) < 2:
            raise InputError("a standard error needs at least two trainings")
        allowance = BIAS / n * (1 if quantity in SHARES else np.abs(curve).max())
        for at, predicted, sample in zip(np.asarray(alpha, dtype=float), curve, values.T, strict=True):
            sd = sample.std(ddof=1)
            numbers = {"theory": predicted, "mean": sample.mean(), "sd": sd, "sem": sd / np.sqrt(len(sample))}
            point = {**labels, "n": n, "quantity": quantity, "alpha": at}
            rows.append({**point, **numbers, "trainings": len(sample), "allowance": allowance})
    return rows


@dataclass(frozen=True)
class Agreement:
    """Theory against training, in standard errors of the mean."""

    name: str
    points: int
    rms: float
    """The root mean square of the gaps, which is near 1 for an exact theory."""
    largest: float
    """The largest gap."""
    excess: float
    """The largest gap, less the allowance for finite size."""
    limit: float
    """The largest `excess` that chance explains."""
    rms_excess: float
    """The root mean square of the gaps, each less its allowance."""
    rms_limit: float
    """The largest `rms_excess` that chance explains."""
    judged: bool
    """False for real data, which the theory does not cover, and whose splits are not independent."""

    @classmethod
    def of(cls, name: str, rows: Rows, judged: bool = True, groups: int = 1) -> "Agreement":
        """Judge all `rows` of :func:`compare` together. They form equal `groups` that share no samples."""
        mean, theory, sem, allowance, trainings = np.array(
            [[row[key] for row in rows] for key in ("mean", "theory", "sem", "allowance", "trainings")]
        )
        gap, freedom = np.abs(mean - theory), trainings.min() - 1
        with np.errstate(divide="ignore", invalid="ignore"):
            z, excess = (np.where(size <= 0, 0, size / sem) for size in (gap, gap - allowance))
        return cls(
            name,
            points=len(rows),
            rms=math.sqrt(np.mean(z**2)),
            largest=float(z.max()),
            excess=float(excess.max()),
            limit=float(-stdtrit(freedom, LEVEL / 2 / (2 * len(rows)))),
            rms_excess=math.sqrt(np.mean(excess**2)),
            rms_limit=math.sqrt(fdtri(groups, freedom, 1 - LEVEL / 2)),
            judged=judged,
        )

    @property
    def agrees(self) -> bool | None:
        """Whether chance and finite size explain the gaps; one that is not a number fails. None if not `judged`."""
        return self.excess <= self.limit and self.rms_excess <= self.rms_limit if self.judged else None
