"""Training data as a mixture of Gaussian components."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Component:
    """One kind of training row: a Gaussian with its own share, label, mean and multiple of the covariance C.

    The share, the coefficients of the mean and the scale may be arrays, which broadcast with the other parameters.
    """

    #: The share π_c of the training set. The shares of a mixture sum to 1.
    share: Any
    #: The label y_c, +1 or −1.
    label: int
    #: The mean m_c of the rows, before the label is applied, as coefficients of (μ, v₁, v₂, …).
    mean: Sequence[Any]
    #: The covariance is `scale`·C, so 0 makes identical rows.
    scale: Any = 1
