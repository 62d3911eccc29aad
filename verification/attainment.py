"""Builds a model whose parameters have given values, to show that a witness is not an artefact of the letters.

The eigenvalues b of τCR lie between 0 and 1, and fix those of C. Two eigenvectors carry μ and v. The other eigenvalues
are chosen to give the traces, and so τ, ρ and κ.
"""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np
import sympy

from verification.cases import Model

Values = dict[str, Any]  # fractions, by the names of their symbols
HALF = Fraction(1, 2)
TOLERANCE = 1e-9  # a model whose entries are irrational is rounded, and then matches the witness this closely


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
    tau = w.setdefault("tau", _free_tau(w))
    b: Any = _weighted_eigenvalue(w, "mu"), _weighted_eigenvalue(w, "v")
    for pair, b_u in zip(("mumu", "vv"), b, strict=True):
        if f"a_{pair}" in w:
            w.setdefault(f"g_{pair}", tau * w[f"a_{pair}"] / b_u)
    if w.get("g_muv") or w.get("a_muv"):
        b, mean, trigger, lam = _overlapping(w, *b)
    else:  # μ and v are eigenvectors, so g_μμ = ‖μ‖²·(1 − b_μ)/λ, and likewise for v
        lam = w.get("lam") or ((1 - b[1]) / w["g_vv"] if "g_vv" in w else Fraction(1))
        length = w.get("mean_norm") or (_sqrt(lam * w["g_mumu"] / (1 - b[0])) if "g_mumu" in w else 1)
        mean, trigger = [length, 0], [0, 1]
    n, bulk = _bulk(w, *b)
    eigenvalues, rest = [lam * x / (tau * (1 - x)) for x in (*b, *bulk)], [0] * len(bulk)
    c, mu, v = (tuple(map(_number, row)) for row in (eigenvalues, mean + rest, trigger + rest))
    return Model(c, mu, v, _number(lam), _number(w.get("phi", Fraction(1, 4))), n, (1, 1, *bulk.values())), tau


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


def _overlapping(w: Values, b_mu: Fraction, b_v: Fraction) -> tuple[list[float], list[Any], list[Any], Any]:
    """Two eigenvalues b, then μ and v, and λ. They come from diagonalising the Gram matrices g and τa together."""
    cross = w["tau"] * w["a_muv"] if "a_muv" in w else w["g_muv"] * min(b_mu, b_v)
    g_muv = w.get("g_muv", cross / max(b_mu, b_v))
    lower = np.linalg.cholesky(np.array([[w["g_mumu"], g_muv], [g_muv, w["g_vv"]]], float))
    weighted = np.array([[b_mu * w["g_mumu"], cross], [cross, b_v * w["g_vv"]]], float)
    b, axes = np.linalg.eigh(np.linalg.solve(lower, np.linalg.solve(lower, weighted).T))
    vectors = lower @ axes / np.sqrt(1 - b)
    lam = w.get("lam") or 1 / float(vectors[1] @ vectors[1])  # a free λ gives v unit length
    mean, trigger = (vectors * math.sqrt(lam)).tolist()
    return b.tolist(), mean, trigger, lam


def _bulk(w: Values, b_mu: Any, b_v: Any) -> tuple[Any, dict[Any, int]]:
    """n, and further eigenvalues b with their counts, so that all sum to n·(1 − τ) and their squares to n·ρ."""
    first, second = 1 - w["tau"], w.get("rho")
    if not first:
        return math.inf, {}
    kappa = w.get("kappa") or first / (second / first / 2 if second else Fraction(b_v).limit_denominator(10**12))
    for n in (kappa.denominator * 10**k for k in range(1, 16)):
        if (count := int(n * kappa) - 2) < 2:
            continue
        mean = (n * first - b_mu - b_v) / count
        variance = (n * second - b_mu**2 - b_v**2) / count - mean**2 if second else 0
        high = round(count * mean)  # so many lie above the mean, and the rest below
        if variance == 0 and 0 < mean < 1:
            return n, {mean: count}
        if variance > 0 and 0 < high < count:
            step = _sqrt(variance / (high * (count - high)))
            bulk = {mean + step * (count - high): high, mean - step * high: count - high}
            if all(0 < b < 1 for b in bulk):
                return n, bulk
    raise ValueError("no spectrum has these traces")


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
