"""The points at which formulas are examined."""

import numpy as np
import sympy

from backdoor_theory.arithmetic import Array
from backdoor_theory.losses.expression.algebra import centres

# Distances from a centre: close together where losses bend and exponentials overflow, and ever sparser beyond. The
# odd factor fills every mantissa, so that no arithmetic on them is exact by luck.
_NEAR = 0.9876543210987654 * 2.0 ** np.r_[-32:-4:4, -4:11:0.5]
_FAR = 0.9876543210987654 * 2.0 ** np.r_[-np.geomspace(25, 1000, 8), np.geomspace(11, 1023, 28)]


def probes(formula: sympy.Expr, low: sympy.Expr, high: sympy.Expr) -> Array:
    """Doubles between `low` and `high`, ascending, crowded around both ends and around the formula's centres."""
    ends = np.array([float(low), float(high)])
    around = np.unique(np.r_[np.array(centres(formula), float), ends])
    around = around[np.isfinite(around)]
    points = around[:, None] + np.r_[-_NEAR, _NEAR]
    nearest = abs(points[..., None] - around).argmin(axis=-1) == np.arange(len(around))[:, None]
    points = np.r_[points[nearest], -_FAR, _FAR, np.nextafter(ends, ends[::-1])[np.isfinite(ends)]]
    return np.unique(points[(points > ends[0]) & (points < ends[1])])
