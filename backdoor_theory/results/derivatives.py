"""Derivatives of a solution along one parameter, by the implicit function theorem."""

from typing import Any

import numpy as np

from backdoor_theory.arithmetic import Array, floats, like, precise, precision
from backdoor_theory.errors import ConvergenceError, InputError
from backdoor_theory.results import rates
from backdoor_theory.solver.dual import along
from backdoor_theory.solver.equations import Fields, variance_terms, vary
from backdoor_theory.solver.problem import Parameters, Problem
from backdoor_theory.solver.refine import GUARD, confirm


def derivative(
    problem: Problem, p: Parameters, fields: Array, pinned: Array, of: str, wrt: str, alpha_test: Any
) -> Array:
    """For flat arguments, one row of slopes, or four for the terms of σ²."""
    f = Fields(*fields)
    if of in ("clean_accuracy", "attack_success") and np.any(f.sigma2 == 0):
        raise InputError(f"{of} has no derivative where σ² = 0")
    if wrt == "phi" and not problem.benign:
        would_pin = (floats(p.alpha) == np.inf) & ((f.h_v < 0) | (not problem.loss.decreasing))
        if np.any(would_pin & ~pinned):
            raise InputError("the limit alpha=inf jumps at phi=0, so it has no derivative there")

    def slopes(index: Array, start: Array) -> Array:
        point = p.flat(index).map(lambda a: like(start, a))
        root = problem.polish(point, start, pinned[index], wrt)
        if root.failed.any():
            raise ConvergenceError(f"no derivative in {wrt} at {point.name(int(root.failed.argmax()), False)}")
        m = Fields(*map(along, root.fields, root.slopes))
        if of == "sigma2_terms":
            s = vary(problem.setting(point), wrt, m.t)
            r = problem.spectrum(start).resolvent(s.lam, m.t)
            return np.array([term.data[1] for term in variance_terms(r, s.inverse_n, m.eta_mu, m.eta_v, m.gamma)])
        if of == "attack_success":
            return rates.normal_cdf(rates.attack_score(m, like(start, alpha_test[index]))).data[1:]
        return (rates.clean_accuracy(m, point.positive) if of == "clean_accuracy" else getattr(m, of)).data[1:]

    def precisely(index: Array, _: Any, working: int) -> Array:
        with precision(working):
            return slopes(index, precise(fields[:, index]))

    every, digits = np.arange(len(pinned)), problem.digits
    if not digits:
        return slopes(every, fields)
    values, error = confirm(precisely, precisely(every, None, digits + GUARD), digits, 4)
    if not np.all(error < np.inf):
        raise ConvergenceError(f"the derivative did not reach {digits} digits at {p.name(int(error.argmax()), False)}")
    return values
