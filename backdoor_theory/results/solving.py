"""`solve` and `benign`: the fixed point of Theorem 1."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from backdoor_theory.arithmetic import floats
from backdoor_theory.losses.loss import Loss
from backdoor_theory.model.geometry import Geometry
from backdoor_theory.model.mixture import Component
from backdoor_theory.results import rates
from backdoor_theory.results.posing import gauss_hermite_nodes, pose, tolerates_failure
from backdoor_theory.results.solution import Solution
from backdoor_theory.solver.answers import answer
from backdoor_theory.solver.problem import Parameters, Problem
from backdoor_theory.solver.roots import Roots


def solve(
    geometry: Geometry,
    loss: str | Loss = "logistic",
    *,
    n: Any = None,
    kappa: Any = None,
    lam: Any,
    phi: Any = None,
    alpha: Any = None,
    attack: str | None = None,
    lean: Any = 0,
    label_noise: Any = 0,
    mixture: Sequence[Component] | None = None,
    alpha_test: Any = 0.5,
    intercept: bool | None = None,
    positive: Any = None,
    digits: int | None = None,
    errors: str = "raise",
    quadrature: str = "adaptive",
    nodes: int | None = None,
    closed_form: bool = True,
) -> Solution:
    """Solve Theorem 1. All numeric parameters broadcast, and scalars in give scalars out.

    :param loss: one of `Loss.names`, or a `Loss`.
    :param n: the size of the training set; ``math.inf`` gives the population minimiser.
    :param kappa: p/n, in place of `n`.
    :param lam: the penalty λ of eq 2. scikit-learn's C is 1/(nλ). 0 gives the ridgeless limit, which on separable data
        is the max-margin classifier at unit margin.
    :param phi: the poisoned share of the training set.
    :param alpha: the length of the training trigger; ``math.inf`` gives the limit.
    :param attack: ``"relabel"``, the paper's and the default, poisons rows of class −1 and labels them +1.
        ``"clean-label"`` poisons rows of class +1.
    :param lean: the poisoned rows are also moved by −lean·μ.
    :param label_noise: the share of the unpoisoned labels of each class that are flipped.
    :param mixture: any list of `Component`, in place of the five arguments above. The last one counts as the poison
        in `Solution.eta2` and `Solution.loss_filter`.
    :param alpha_test: the length of the test trigger that the solution uses by default.
    :param intercept: whether the model has an unpenalised intercept. If not, it is trained on ``x - geometry.centre``.
        By default it has none, but a sample whose centre matters needs an explicit choice.
    :param positive: the share of class +1 before poisoning, and in clean accuracy; by default the geometry's.
        With a `mixture`, it describes only the test set.
    :param digits: return mpmath numbers with this many correct digits, up to 1000. Strings and fractions stay exact.
    :param errors: with ``"nan"``, a point without an answer is NaN, and `Solution.converged` is False there.
    :param quadrature: ``"gauss-hermite"`` gives that rule's answer with `nodes` nodes (100, as in the paper), and its
        distance from the right one as the error.
    :param closed_form: whether the squared loss may use its formulas instead of the general solver.
    :raises InputError: if an argument is not valid.
    :raises ConvergenceError: if a point does not reach its tolerance.
    """
    given = {"n": n, "kappa": kappa, "lam": lam, "phi": phi, "alpha": alpha, "positive": positive, "lean": lean}
    problem, p = pose(
        geometry,
        loss,
        given | {"label_noise": label_noise, "alpha_test": alpha_test},
        intercept=intercept,
        digits=digits,
        attack=attack,
        mixture=mixture,
        closed_form=closed_form,
        hermite=gauss_hermite_nodes(quadrature, nodes),
    )
    nan = tolerates_failure(errors)
    return Solution(problem, p, _by_gauss_hermite(problem, p, nan) if problem.hermite else answer(problem, p, nan=nan))


def benign(
    geometry: Geometry,
    loss: str | Loss = "logistic",
    *,
    n: Any = None,
    kappa: Any = None,
    lam: Any,
    phi: Any,
    attack: str | None = None,
    label_noise: Any = 0,
    intercept: bool | None = None,
    positive: Any = None,
    digits: int | None = None,
    errors: str = "raise",
) -> Solution:
    """The benign minimiser of eq 4: the poisoned samples are dropped, and the clean ones keep their weight 1 − φ.

    The arguments are those of `solve`. For a decreasing loss this is also the limit ``alpha=math.inf``, unless its h_v
    is negative.
    """
    given = {"n": n, "kappa": kappa, "lam": lam, "phi": phi, "alpha": np.inf, "positive": positive}
    given |= {"label_noise": label_noise, "alpha_test": 0.5}
    problem, p = pose(geometry, loss, given, intercept=intercept, digits=digits, attack=attack)
    problem = replace(problem, benign=True)
    return Solution(problem, p, answer(problem, p, nan=tolerates_failure(errors)))


def _by_gauss_hermite(problem: Problem, p: Parameters, nan: bool) -> Roots:
    """The root under the paper's rule. Its error is its distance from the right root."""
    right = answer(replace(problem, hermite=None), p, nan=nan)
    roots = answer(problem, p, right.fields.map(floats).rows(p.shape), nan)
    gap = 0 * right.error
    for name in rates.OUTPUTS:
        ours, theirs = (rates.output(rates.in_the_limit(r.fields, r.regime, 0), name) for r in (roots, right))
        gap = np.maximum(gap, abs(ours - theirs) / np.where(theirs == 0, 1, abs(theirs)))
    return roots._replace(error=np.where(roots.error < np.inf, gap + right.error, np.inf))
