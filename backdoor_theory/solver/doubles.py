"""A whole problem in double precision: by closed forms or by Newton, and with its limits α = ∞."""

import numpy as np

from backdoor_theory.arithmetic import Array
from backdoor_theory.errors import InputError
from backdoor_theory.solver import squared
from backdoor_theory.solver.equations import Fields
from backdoor_theory.solver.problem import Parameters, Problem
from backdoor_theory.solver.starts import find, sweep


def in_doubles(problem: Problem, p: Parameters, guess: Array | None = None) -> tuple[Fields, Array, Array, Array]:
    """The fields, their error, the Newton steps taken, and where α = ∞ pins h_v to 0."""
    spectrum, limit = problem.geometry.spectrum, p.alpha == np.inf
    pinned = limit & (p.phi > 0) & (not problem.benign) if limit.any() else np.array(False)
    if problem.closed_form:
        return *squared.closed_form(spectrum, problem.inverse_n(p.n), p.lam, p.phi, p.alpha), np.array(0), pinned
    shape, flat = p.shape, p.flat()
    system, setting = problem.system(p.lam), problem.setting(flat)
    root = sweep(system, setting, shape) if guess is None else find(system, setting, guess)
    pinned = np.broadcast_to(pinned, shape).flatten()
    if pinned.any() and problem.loss.decreasing:
        if problem.loss.derivatives(np.array([1e200]))[0][0] < -1e-100:
            raise InputError("alpha=inf has no limit for this loss, whose slope does not tend to 0")
        pinned &= Fields(*root.fields).h_v < 0  # otherwise the poisoned samples escape at no cost
    if pinned.any():
        part = flat.flat(pinned)
        large = 1e7 * np.sqrt((part.lam + spectrum.largest + problem.geometry.mean @ problem.geometry.mean) / part.phi)
        near = find(system, problem.setting(part._replace(alpha=large)))
        root.put(pinned, problem.polish(part, near.fields, pinned[pinned]))
    fields = Fields(*root.fields.reshape(-1, *shape))
    return fields, root.error.reshape(shape), root.iterations.reshape(shape), pinned.reshape(shape)
