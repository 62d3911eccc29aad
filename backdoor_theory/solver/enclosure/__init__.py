"""Proves that a root of Theorem 1 lies close to a solution, by running `theorem` on flint's balls.

Derivatives come from the same code, run on power series x + x′·ε whose coefficients are balls.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from operator import mul
from typing import Any

import numpy as np
from flint import acb, arb, arb_mat, arb_series

from backdoor_theory import theorem
from backdoor_theory.arithmetic import floats, precise, precision
from backdoor_theory.balls import ball, ball_precision, ends
from backdoor_theory.errors import ConvergenceError, InputError
from backdoor_theory.losses.loss import BUILT_IN
from backdoor_theory.solver.enclosure.integrals import SMOOTH, Integrals
from backdoor_theory.solver.enclosure.krawczyk import isolate
from backdoor_theory.solver.problem import Parameters, Problem
from backdoor_theory.solver.roots import Roots

#: The digits that a solution in doubles is taken to have, and how many of its digits any solution may miss.
DOUBLE_DIGITS, SLACK_DIGITS = 13, 5
#: The equations are bounded to this many more digits than the solution has, and the Jacobian to this many bits.
GUARD_DIGITS, JACOBIAN_BITS = 15, 50
MAX_P = 200  # for a covariance that was given as a matrix


def enclose(problem: Problem, parameters: Parameters, roots: Roots) -> dict[str, tuple[Fraction, Fraction]]:
    """Bounds on every scalar of the theorem, at an exact root that is close to the one found."""
    _check(problem, parameters, roots)
    f, d, digits = roots.fields, problem.vectors, problem.digits or DOUBLE_DIGITS
    bits = math.ceil((digits + GUARD_DIGITS) * math.log2(10))
    with ball_precision(bits + 64, terms=2), precision(2 * (digits + GUARD_DIGITS) + 20):
        unknowns = [f.tau, f.sigma2, *f.h, *f.w, *[f.intercept] * problem.intercept]
        x = [ball(precise(value).item()).mid() for value in unknowns]
        tau, sigma2, *rest = _prove(Equations(problem, parameters), x, digits, bits)
        h, (gamma, delta, *eta) = rest[:d], rest[len(x) - 2 :]
        found = {"tau": tau, "gamma": gamma, "delta": delta, "eta1": sum(eta[:-1], arb(0)), "eta2": eta[-1]}
        found |= {"h_mu": h[0], "h_v": h[1]} | {f"h_v{i}": h[i] for i in range(2, d)}
        found |= {"sigma2": sigma2, "intercept": rest[2 * d] if problem.intercept else arb(0)}
        found |= {} if problem.attack else {f"eta[{c}]": value for c, value in enumerate(eta)}
        # The bounds are widened to the digits of the solution, so that they also hold values that are right to those.
        return {name: ends(value * arb(1, arb(10) ** -digits)) for name, value in found.items()}


def _prove(equations: "Equations", x: list[arb], digits: int, bits: int) -> list[arb]:
    """The unknowns at a root near `x`, and then γ, δ and each η_c there."""
    at_x, size, d = equations(x, bits), len(x), len(equations.u)
    slopes: list[list[arb]] = []

    def jacobian(box: list[arb]) -> arb_mat:
        slopes[:] = equations.jacobian(box)
        return arb_mat(slopes[:size])

    # An unknown that is nearly 0 is known only relative to the others of its kind.
    tau, sigma2, h, w = x[0], x[1], sum(map(abs, x[2 : 2 + d])), sum(map(abs, x[2 + d : 2 + 2 * d]))
    sizes = [tau, sigma2, *[h] * d, *[w] * d, h + sigma2.sqrt()][:size]
    least = [(abs(value) / 10**digits).upper() for value in x]
    most = [value * 10**SLACK_DIGITS / 10**digits for value in sizes]
    moves = isolate(arb_mat(size, 1, at_x[:size]), jacobian, x, least, most)
    root = [value + move for value, move in zip(x, moves, strict=True)]
    # The mean value theorem bounds the other fields at the root.
    return root + [at_x[i] + sum(map(mul, slopes[i], moves)) for i in range(size, len(at_x))]


def _check(problem: Problem, parameters: Parameters, roots: Roots) -> None:
    covariance = problem.geometry.given.covariance
    if parameters.shape:
        need = f"one point, such as solution[0]; this solution has the shape {parameters.shape}"
    elif not any(problem.loss is BUILT_IN[name] for name in SMOOTH):
        need = f"one of the losses {', '.join(SMOOTH)}; got {problem.loss.name}"
    elif problem.geometry.sample:
        need = "true moments; this geometry corrects for a sample, so build it with correct=False"
    elif covariance.ndim == 2 and len(covariance) > MAX_P:
        need = f"p ≤ {MAX_P} if C is given as a matrix; use Geometry.from_spectrum"
    elif problem.hermite:
        need = "the theorem's own expectations, and not those of Gauss–Hermite nodes"
    elif np.isnan(floats(roots.fields.tau)):
        need = "a point that was solved"
    elif roots.regime:
        need = "lam > 0 where the model fits every row, and a finite alpha unless the limit is the benign minimiser"
    else:
        return
    raise InputError(f"an enclosure needs {need}")


def _balls(values: Any, radius: Any) -> Any:
    """Balls around numbers in any form that `solve` takes, with a relative radius."""
    return np.frompyfunc(lambda value: ball(value) * arb(1, radius), 1, 1)(precise(values))


def _chain(value: arb, slopes: Sequence[arb], arguments: Sequence[Any]) -> arb_series:
    """The series of a function, from its value and its partial derivatives."""
    return arb_series([value, sum(slope * x[1] for slope, x in zip(slopes, arguments, strict=True))])


class Equations:
    """Theorem 1 for the inputs as they were given, as a function of the unknowns τ, σ², h, w and perhaps b."""

    def __init__(self, problem: Problem, parameters: Parameters) -> None:
        self.problem, self.loss = problem, SMOOTH[problem.loss.name]
        rounding = arb(2) ** -(precise(1).item().precision - 8)
        finite = {name: value for name, value in parameters.items() if floats(value) != np.inf}
        # A solve in doubles has rounded its parameters, so the proof covers all numbers that round to them.
        p: dict[str, Any] = {
            name: _balls(value, rounding if problem.digits else 2.0**-52) for name, value in finite.items()
        }
        self.lam = p["lam"]
        self.inverse_n: Any = p["kappa"] / problem.geometry.p if "kappa" in p else 1 / p["n"] if "n" in p else arb(0)
        rows = problem.mixture({"alpha": p.get("alpha", arb(0)), **p})
        shares = [row.share for row in rows]
        if problem.attack and "alpha" not in p:  # at α = ∞ the poisoned rows cost no loss, as in eq 4
            shares[-1] = arb(0)
        columns = shares, [row.label for row in rows], [row.mean for row in rows], [row.scale for row in rows]
        self.mixture = theorem.Mixture(*(np.array(column, object) for column in columns))

        self.C, mean, triggers = (_balls(values, rounding) for values in problem.geometry.given)
        self.u = np.array([mean, *(v / v.dot(v).sqrt() for v in np.atleast_2d(triggers))])
        self._integrals: dict[tuple[Any, ...], Integrals] = {}

    def __call__(self, x: Sequence[Any], bits: int) -> list[Any]:
        """The residual of each equation, and then γ, δ and each η_c."""
        d, (tau, sigma2, *rest) = len(self.u), x
        h, w, b = np.fromiter(rest[:d], object), np.fromiter(rest[d : 2 * d], object), sum(rest[2 * d :])
        eta, new_h, new_w = (np.empty(length, object) for length in (len(self.mixture.pi), d, d))
        new_tau, gamma, delta, new_sigma2, sum_y_eta = theorem.right_hand_sides(
            self.mixture, self.inverse_n, self._sums(tau), (h, w, b, sigma2), self._expect, bits, (eta, new_h, new_w)
        )
        balance = [sum_y_eta] if self.problem.intercept else []
        return [new_tau - tau, new_sigma2 - sigma2, *(new_h - h), *(new_w - w), *balance, gamma, delta, *eta]

    def jacobian(self, box: Sequence[arb]) -> list[list[arb]]:
        """Bounds on the derivatives of those results throughout a box."""
        seeds = ([arb_series([side, int(i == j)]) for i, side in enumerate(box)] for j in range(len(box)))
        columns = [self(seed, JACOBIAN_BITS) for seed in seeds]
        return [[series[1] for series in row] for row in zip(*columns, strict=True)]

    def _sums(self, tau: Any) -> tuple[Any, Any, Any, Any]:
        """G, A, tr[CR] and tr[C²R²]."""
        if self.C.ndim == 2:
            return self._matrix_sums(tau)
        variances = self.C * self.problem.geometry.multiplicities.astype(object)
        spectrum = theorem.Spectrum(self.C, variances, self.u[:, None] * self.u)
        (R, RCR), (G, A) = np.empty((2, len(self.C)), object), np.empty((2, len(self.u), len(self.u)), object)
        tr_CR, tr_C2R2 = theorem.resolvent(spectrum, self.lam, tau, R, RCR, G, A)
        return G, A, tr_CR, tr_C2R2

    def _matrix_sums(self, tau: Any) -> tuple[Any, Any, Any, Any]:
        """The same without eigenvalues, which no ball can tell apart if they are repeated. Here dR/dτ = −R·C·R."""
        C, u = arb_mat(((self.C + self.C.T) / 2).tolist()), arb_mat(self.u.tolist())
        is_series = isinstance(tau, arb_series)
        R = (C * (tau[0] if is_series else tau) + C**0 * self.lam).inv(nonstop=True)
        B = C * R
        G, A, A_next = (np.array((left * u.transpose()).tolist()) for left in (u * R, u * R * B, u * R * B * B))
        sums = G, A, B.trace(), (square := B * B).trace()
        if not is_series:
            return sums
        along_tau = np.frompyfunc(lambda value, slope: _chain(value, [slope], [tau]), 2, 1)
        return tuple(map(along_tau, sums, (-A, -2 * A_next, -sums[3], -2 * (square * B).trace())))

    def _expect(self, bits: int, c: int, *arguments: Any) -> Any:
        """E f, E[−f′] and E f² for component c, at the arguments M, variance and step."""
        is_series = isinstance(arguments[0], arb_series)
        M, variance, step = (x[0] if is_series else x for x in arguments)
        if self.mixture.s[c] == 0 or self.mixture.pi[c] == 0:  # the theorem multiplies the last two by s·π
            slope, curvature = (value.real for value in self.loss(acb(M), False))
            return [_chain(-slope, [-curvature], arguments[:1]) if is_series else -slope, 0, 0]
        if not (variance > 0 and (M + variance + step).is_finite()):
            raise ConvergenceError("no enclosure: the variance of the margins could not be bounded away from 0 and ∞")
        key = bits, *(part.man_exp() for x in (M, variance, step) for part in (x.mid(), x.rad()))
        if key not in self._integrals:
            self._integrals[key] = Integrals(self.loss, M, variance, step, bits)
        found = self._integrals[key]
        if not is_series:
            return found.values
        return [_chain(value, slopes, arguments) for value, slopes in zip(found.values, found.slopes, strict=True)]
