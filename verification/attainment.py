"""Builds a model whose parameters have given values, to show that a witness is a point that a real model has.

The construction chooses the eigenvalues b of τCR, which lie between 0 and 1 and fix those of C. Two eigenvectors carry
μ and v. The other eigenvalues, called the bulk, are chosen to give τ, ρ and κ. The model is then checked against the
definitions of the parameters, so a poor choice can only lead to None.
"""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import sympy

from verification.cases import Model

Values = dict[str, Any]  # fractions, by the names of their symbols
HALF = Fraction(1, 2)
TOLERANCE = 1e-9  # a model whose entries are irrational is rounded, and then matches the witness this closely


class Plane(NamedTuple):
    """The two eigenvectors that carry μ and v: their eigenvalues b, the coordinates of μ and v, and a λ that suits."""

    b: list[Any]
    mean: list[Any]
    trigger: list[Any]
    lam: Any


def attaining(witness: Mapping[str, str]) -> Model | None:
    """A model for the squared loss whose parameters are those of `witness`, or None if none is found."""
    values = {name: Fraction(x) for name, x in witness.items()}
    try:
        with np.errstate(all="raise"):
            model, tau = _build(dict(values))
            found, wanted = _parameters(model, tau), values | {"tau": tau}
            for name in found.keys() & wanted.keys():
                if not abs(found[name] - wanted[name]) <= TOLERANCE * (abs(wanted[name]) or 1):
                    return None
    except (ArithmeticError, ValueError):
        return None
    return model if min(model.eigenvalues) > 0 else None


def _build(w: Values) -> tuple[Model, Fraction]:
    """A model for the values `w`, and its τ. Values that `w` lacks are added to it as they are chosen."""
    tau = w.setdefault("tau", _free_tau(w))
    b_mu, b_v = _weighted_eigenvalue(w, "mu"), _weighted_eigenvalue(w, "v")
    for pair, b in [("mumu", b_mu), ("vv", b_v)]:
        if f"a_{pair}" in w:
            w.setdefault(f"g_{pair}", tau * w[f"a_{pair}"] / b)
    plane = _overlapping(w, b_mu, b_v) if w.get("g_muv") or w.get("a_muv") else _orthogonal(w, b_mu, b_v)
    n, bulk = _bulk(w, *plane.b)
    zeros = [0] * len(bulk)
    model = Model(
        eigenvalues=tuple(_number(plane.lam * b / (tau * (1 - b))) for b in (*plane.b, *bulk)),
        mean=tuple(map(_number, plane.mean + zeros)),
        trigger=tuple(map(_number, plane.trigger + zeros)),
        lam=_number(plane.lam),
        phi=_number(w.get("phi", Fraction(1, 4))),
        n=n,
        multiplicities=(1, 1, *bulk.values()),
    )
    return model, tau


def _free_tau(w: Values) -> Fraction:
    """A value for τ that suits the other letters, where the witness does not have one."""
    if w.get("kappa"):
        return 1 / (1 + w["kappa"])
    ratios = [w[f"g_{pair}"] / w[f"a_{pair}"] / 4 for pair in ("mumu", "vv") if {f"g_{pair}", f"a_{pair}"} <= w.keys()]
    return min([(1 - w["rho"]) / 2 if w.get("rho") else Fraction(1), *ratios])


def _weighted_eigenvalue(w: Values, u: str) -> Fraction:
    """b_μ or b_v, from the letters that fix it. Where none does, the eigenvalue of C is 1 if λ allows."""
    g, a, variance = (w.get(name) for name in (f"g_{u}{u}", f"a_{u}{u}", f"var_{u}"))
    length = w.get("mean_norm") if u == "mu" else 1
    if f"b_{u}" in w:
        return w[f"b_{u}"]
    if g and a:
        return w["tau"] * a / g
    if g and length and "lam" in w:
        return 1 - w["lam"] * g / length**2
    scaled = w["tau"] * (variance or 1)
    return HALF if g and "lam" not in w else scaled / (w.get("lam", 1) + scaled)


def _orthogonal(w: Values, b_mu: Fraction, b_v: Fraction) -> Plane:
    """Take μ and v to be eigenvectors. Then g_μμ = ‖μ‖²·(1 − b_μ)/λ and g_vv = (1 − b_v)/λ."""
    lam = w.get("lam") or ((1 - b_v) / w["g_vv"] if "g_vv" in w else Fraction(1))
    length = w.get("mean_norm") or (_sqrt(lam * w["g_mumu"] / (1 - b_mu)) if "g_mumu" in w else 1)
    # These are compared exactly, since a point just outside the model would pass within the tolerance.
    for name, square, b in [("g_vv", 1, b_v), ("g_mumu", w.get("mean_norm", 0) ** 2, b_mu)]:
        if square and name in w and w[name] * lam != square * (1 - b):
            raise ValueError("μ and v cannot be eigenvectors")
    return Plane([b_mu, b_v], [length, 0], [0, 1], lam)


def _overlapping(w: Values, b_mu: Fraction, b_v: Fraction) -> Plane:
    """Diagonalise the two Gram matrices of (μ, v), g and τa, together. The eigenvalues of g⁻¹τa are the b."""
    cross = w["tau"] * w["a_muv"] if "a_muv" in w else w["g_muv"] * min(b_mu, b_v)
    g_muv = w.get("g_muv", cross / max(b_mu, b_v))
    lower = np.linalg.cholesky(np.array([[w["g_mumu"], g_muv], [g_muv, w["g_vv"]]], float))
    weighted = np.array([[b_mu * w["g_mumu"], cross], [cross, b_v * w["g_vv"]]], float)
    b, axes = np.linalg.eigh(np.linalg.solve(lower, np.linalg.solve(lower, weighted).T))
    vectors = lower @ axes / np.sqrt(1 - b)
    lam = w.get("lam") or 1 / float(vectors[1] @ vectors[1])  # a free λ gives v unit length
    mean, trigger = (vectors * math.sqrt(lam)).tolist()
    return Plane(b.tolist(), mean, trigger, lam)


def _bulk(w: Values, b_mu: Any, b_v: Any) -> tuple[Any, dict[Any, int]]:
    """n, and the other eigenvalues b with their counts, so that all b sum to n·(1 − τ) and their squares to n·ρ."""
    trace, rho = 1 - w["tau"], w.get("rho")
    if trace == 0:
        return math.inf, {}
    typical = rho / trace / 2 if rho else Fraction(b_v).limit_denominator(10**12)  # the mean b, if κ is free
    kappa = w.get("kappa") or trace / typical
    for n in (kappa.denominator * 10**k for k in range(1, 16)):  # as n grows, b_μ and b_v matter less
        count = int(n * kappa) - 2
        if count >= 2:
            mean = (n * trace - b_mu - b_v) / count
            variance = (n * rho - b_mu**2 - b_v**2) / count - mean**2 if rho else 0
            bulk = _two_values(count, mean, variance)
            if bulk and all(0 < b < 1 for b in bulk):
                return n, bulk
    raise ValueError("no spectrum has these traces")


def _two_values(count: int, mean: Any, variance: Any) -> dict[Any, int] | None:
    """`count` numbers with this mean and variance, as at most two values with how often each occurs."""
    if variance == 0:
        return {mean: count}
    above = round(count * mean)  # with so many above the mean, the two values stay between 0 and 1 for longest
    below = count - above
    if variance < 0 or above <= 0 or below <= 0:
        return None
    step = _sqrt(variance / (above * below))
    return {mean + step * below: above, mean - step * above: below}


def _parameters(model: Model, tau: Fraction) -> dict[str, float]:
    """The value of each letter, from its definition. That of τ is the right side of its equation."""
    c, mu, v, counts = np.array([model.eigenvalues, model.mean, model.trigger, model.multiplicities], float)
    v, r = v / np.linalg.norm(v), 1 / (float(model.lam) + float(tau) * c)
    b = float(tau) * c * r
    found = {"tau": 1 / (1 + counts @ (c * r) / model.n), "rho": counts @ b**2 / model.n}
    found |= {"kappa": counts.sum() / model.n, "lam": float(model.lam), "mean_norm": np.linalg.norm(mu)}
    for name, products in [("mumu", mu * mu), ("muv", mu * v), ("vv", v * v)]:
        found |= {f"g_{name}": products @ r, f"a_{name}": products @ (c * r**2)}
    for name, u in [("mu", mu), ("v", v)]:
        found[f"b_{name}"] = u**2 @ (b * r) / (u**2 @ r)
        found[f"var_{name}"] = c[u != 0][0] if np.ptp(c[u != 0]) == 0 else math.nan
    return found


def _sqrt(x: Any) -> Any:
    exact = isinstance(x, Fraction) and Fraction(math.isqrt(x.numerator), math.isqrt(x.denominator))
    return exact if exact**2 == x else math.sqrt(x)


def _number(x: Any) -> Any:
    return x if isinstance(x, float) else sympy.Rational(x)
