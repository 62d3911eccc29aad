"""The general closed forms of the paper's attack, rearranged to be quick and stable, as code.

Each quantity is expanded over its denominator first, so that whatever cancels has cancelled exactly.
"""

import textwrap
from collections.abc import Sequence

import sympy
from sympy import Expr, Matrix

from backdoor_theory.symbolic import printing
from backdoor_theory.symbolic import symbols as s
from backdoor_theory.symbolic.derivations.general import M_1, M_2, PAPER, D_proj, E, in_alpha
from backdoor_theory.symbolic.derivations.variance import GRAM_RCR, S, eta_mu, eta_v, variance
from backdoor_theory.symbolic.shape import rank

PREAMBLE = '''"""The squared-loss closed forms for any trigger, as arithmetic on numbers or arrays of any precision.

`Delta_G` is the determinant of the Gram matrix of (μ, v) under R. `a_ww` and `a_wv` belong to the Gram matrix of
(w, v) under RCR, where w = μ − (g_muv/g_vv)·v. `slack` is 1 − ρ. Each is an argument because the caller can compute
it without cancellation.
"""

from typing import Any
'''
a_ww, a_wv, misfit, slack, r_1, r_2 = sympy.symbols("a_ww a_wv misfit slack r_1 r_2")
RESIDUALS = {r_1: 1 - M_1, r_2: 1 - M_2}
MEANS = [s.eta1, s.eta2, eta_mu, eta_v, s.h_mu, s.h_v, misfit]
Lines = dict[Expr, Expr]


def source() -> str:
    """A module with no imports but ``typing``."""
    return "\n\n".join([PREAMBLE, _means(), _means_at_infinity(), _variance()])


def _function(name: str, doc: str, lines: Lines, outputs: Sequence[Expr]) -> str:
    """The source of a function that runs `lines`, with common subexpressions computed once."""
    inputs = sorted(sympy.Tuple(*lines.values()).free_symbols - set(lines), key=rank)
    shared, rights = sympy.cse(list(lines.values()), sympy.numbered_symbols("t"), order="none")
    steps = dict(shared) | dict(zip(lines, rights, strict=True))
    edges = [(used, left) for left, right in steps.items() for used in right.free_symbols if used in steps]
    order = sympy.topological_sort((list(steps), edges), key=list(steps).index)
    body = "\n".join(f"{left} = {printing.python(steps[left])}" for left in order)
    arguments = ", ".join(f"{argument}: Any" for argument in inputs)
    block = f'"""{doc}"""\n{body}\nreturn {", ".join(map(str, outputs))}'
    return f"def {name}(*, {arguments}) -> Any:\n{textwrap.indent(block, '    ')}\n"


def _numerator(quantity: Expr) -> Expr:
    """The polynomial in α that is `quantity` times D_proj."""
    return in_alpha(variance(PAPER)[RESIDUALS.get(quantity, quantity) * D_proj])


def _hoisted(name: Expr, polynomial: Expr, *variables: Expr) -> tuple[Lines, Expr]:
    """Lines that compute a polynomial's coefficients, and its Horner form in them. Only that touches the variables."""
    terms = sympy.Poly(polynomial, *variables).as_dict()
    names = {powers: sympy.Symbol(f"{name}_{''.join(map(str, powers))}") for powers in terms}
    return {names[powers]: in_alpha(terms[powers]) for powers in sorted(terms)}, sympy.horner(
        sympy.Poly(names, *variables)
    )


def _from_residuals() -> Lines:
    d = variance(PAPER)
    etas = {eta: in_alpha(d[eta / RESIDUALS[r]]) * r for eta, r in [(s.eta1, r_1), (s.eta2, r_2)]}
    return etas | {misfit: d.results[E].subs({value: r for r, value in RESIDUALS.items()})}


def _means() -> str:
    lines, denominator = _hoisted(D_proj, variance(PAPER)[D_proj], s.alpha)
    lines[D_proj] = denominator
    for name in (r_1, r_2, eta_mu, s.h_mu, s.h_v):
        factors, numerator = _hoisted(name, _numerator(name), s.alpha)
        lines |= factors | {name: numerator / D_proj}
    lines |= _from_residuals() | {eta_v: variance(PAPER).results[eta_v]}
    return _function("means", "The first-order quantities. `misfit` is the mean square of 1 − M_c.", lines, MEANS)


def _means_at_infinity() -> str:
    def leading(quantity: Expr) -> Expr:
        return in_alpha(_numerator(quantity).diff(s.alpha, 2))

    limits = {name: leading(name) / leading(sympy.S.One) for name in (r_1, r_2, eta_mu, eta_v, s.h_mu, s.h_v)}
    return _function(
        "means_at_infinity", "The limit of `means` as α grows, for φ > 0.", limits | _from_residuals(), MEANS
    )


def _signal() -> Expr:
    """The signal part of σ² in the basis (w, v). In (μ, v) its terms cancel when the trigger lies along the mean."""
    coordinates = Matrix([eta_mu, s.h_v / s.g_vv])
    return coordinates.dot(GRAM_RCR.xreplace({s.a_mumu: a_ww, s.a_muv: a_wv}) * coordinates)


def _variance() -> str:
    lines, signal = _hoisted(S, _signal(), eta_mu, s.h_v)
    totals = {
        name: variance(PAPER).results[name].xreplace({E: misfit, 1 - s.rho: slack}) for name in (s.sigma2, s.gamma)
    }
    return _function("variance", "σ² and γ, from the results of `means`.", lines | {S: signal} | totals, list(totals))
