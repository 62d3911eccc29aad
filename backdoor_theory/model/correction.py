"""The sums over the spectrum that Theorem 1 needs, and their slopes, with the noise of a sample corrected.

For true moments, t is τ and the sums are those of `theorem.resolvent`. For a sample with m degrees of freedom and the
covariance Ĉ, take the m numbers e_k = λ/(λ + t·s_k) for its eigenvalues s_k, padded with zeros. Then τ/t is the mean
of e, dτ/dt is the mean of e², and the sums of the true moments follow from those of the sample at t.
"""

from typing import NamedTuple

from backdoor_theory import theorem
from backdoor_theory.arithmetic import Array, Real, compilable, dot
from backdoor_theory.model.spectrum import Summary


class Sums(NamedTuple):
    tau: Real
    tr_CR: Real
    tr_C2R2: Real
    ratio: Real  # τ/t
    rate: Real  # dτ/dt


@compilable
def sums(data: Summary, lam: Real, t: Real, scratch: Array, G: Array, A: Array) -> Sums:
    """The sums at λ and t. Fills the Gram matrices G and A, and leaves R and RCR in the first rows of `scratch`."""
    R, RCR, squares = scratch[0], scratch[1], scratch[2]
    tr_CR, tr_C2R2 = theorem.resolvent(data.C, lam, t, R, RCR, G, A)
    m = data.freedom
    if not m:
        return Sums(t, tr_CR, tr_C2R2, 1.0, 1.0)
    for k in range(len(R)):
        squares[k] = R[k] * R[k]
    ratio = (lam * dot(data.counts, R) + (m - data.rank)) / m
    rate = (lam * lam * dot(data.counts, squares) + (m - data.rank)) / m
    # Both forms equal m·Var(e)/t². The one is chosen that does not lose digits to cancellation.
    spread = tr_C2R2 - tr_CR * tr_CR / m if ratio > 0.5 else (rate - ratio * ratio) * m / (t * t)
    true = Sums(t * ratio, tr_CR / ratio, spread / (ratio * ratio * rate), ratio, rate)
    for i in range(len(A)):
        for j in range(len(A)):
            A[i, j] /= rate
    G[0, 0] -= data.mean_noise * true.tr_CR
    A[0, 0] -= data.mean_noise * true.tr_C2R2
    return true


@compilable
def slopes(
    data: Summary, lam: Real, t: Real, at: Sums, A: Array, d_lam: Real, d_t: Real, scratch: Array, dG: Array, dA: Array
) -> tuple[Real, Real, Real]:
    """The slopes of τ, tr[CR] and tr[C²R²] along (d_lam, d_t), just after `sums`. Fills those of G and A."""
    C, R, RCR, dR, dRCR = data.C, scratch[0], scratch[1], scratch[2], scratch[3]
    for k in range(len(R)):
        d_log_R = -(d_lam + d_t * C.eigenvalues[k]) * R[k]
        dR[k] = d_log_R * R[k]
        dRCR[k] = 2 * d_log_R * RCR[k]
    for i in range(len(dG)):
        for j in range(i + 1):
            dG[i, j] = dG[j, i] = dot(C.products[i, j], dR)
            dA[i, j] = dA[j, i] = dot(C.products[i, j], dRCR)
    d_tr_CR, d_tr_C2R2 = dot(C.variances, dR), dot(C.variances, dRCR)
    m = data.freedom
    if not m:
        return d_t, d_tr_CR, d_tr_C2R2

    for k in range(len(R)):
        dR[k] = R[k] * RCR[k]
    turn = (d_lam * t - lam * d_t) / m  # de = m·turn·RCR
    d_ratio, d_rate = turn * dot(data.counts, RCR), 2 * lam * turn * dot(data.counts, dR)
    scale = at.ratio * at.ratio * at.rate
    if at.ratio > 0.5:
        d_spread = d_tr_C2R2 - 2 * at.tr_CR * at.ratio * d_tr_CR / m
    else:
        d_spread = (d_rate - 2 * at.ratio * d_ratio) * m / (t * t) - 2 * at.tr_C2R2 * scale * d_t / t
    d_tr_CR = (d_tr_CR - at.tr_CR * d_ratio) / at.ratio
    d_tr_C2R2 = d_spread / scale - at.tr_C2R2 * (2 * d_ratio / at.ratio + d_rate / at.rate)
    for i in range(len(A)):
        for j in range(len(A)):
            dA[i, j] = (dA[i, j] - A[i, j] * d_rate) / at.rate
    dG[0, 0] -= data.mean_noise * d_tr_CR
    dA[0, 0] -= data.mean_noise * (d_tr_C2R2 + at.tr_C2R2 * d_rate / at.rate)
    return d_t * at.ratio + t * d_ratio, d_tr_CR, d_tr_C2R2


@compilable
def spare_freedom(data: Summary, at: Sums) -> Real:
    """The degrees of freedom that a fit leaves over in the sample."""
    return data.freedom * at.ratio * at.ratio / at.rate


@compilable
def a_mumu_error(data: Summary, at: Sums) -> Real:
    """A rough standard error of the corrected A[0, 0], which is μ'RCRμ."""
    terms = min(spare_freedom(data, at), at.tr_CR * at.tr_CR / (at.tr_C2R2 + 1e-300) + 1)
    return at.tr_C2R2 * (2 / terms) ** 0.5 / (data.freedom + 2)
