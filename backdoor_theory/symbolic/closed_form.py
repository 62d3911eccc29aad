"""One closed form: how it prints, and its exact value at a point."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NoReturn

import sympy
from sympy import Expr, Symbol

from backdoor_theory.errors import InputError
from backdoor_theory.symbolic import exact, printing, symbols
from backdoor_theory.symbolic.derivations.spectra import without_tau
from backdoor_theory.symbolic.normal import Phi
from backdoor_theory.symbolic.shape import Definitions, rank, surd, written_out

ONE_LINE = 100
TINY = 1e-300  # keeps τ from being 0/0 at λ = 0 and κ = 1
IMPORTS = {
    "maximum": "from numpy import maximum\n",
    "sqrt": "from numpy import sqrt\n",
    "Phi": "from scipy.special import ndtr as Phi\n",
}


@dataclass(frozen=True, repr=False, eq=False)
class Formula:
    """A closed form for one case. It prints as text, and a notebook typesets it.

    A short formula is printed in one piece, and a long one with the abbreviations of its derivation.
    """

    #: Its name in the catalogue.
    name: str
    #: "general", "orthogonal", "eigenvector" or "isotropic".
    case: str
    #: Right-hand sides by left-hand side: the formula first, then each abbreviation before those that it uses.
    equations: Definitions
    #: The parameters that the case determines from others, such as ``g_muv = 0``.
    implied: Definitions
    #: "relabel", "clean-label" or "leaning".
    attack: str = "relabel"

    @property
    def quantity(self) -> Expr:
        """The left-hand side."""
        return next(iter(self.equations))

    @cached_property
    def expression(self) -> Expr:
        """The right-hand side, written out in the parameters."""
        return written_out(self.equations[self.quantity], self.equations)

    @property
    def parameters(self) -> list[Symbol]:
        """The symbols that it depends on."""
        return sorted(self.expression.free_symbols, key=rank)

    def eliminate_tau(self) -> "Formula":
        """The same isotropic formula in terms of κ and λ, through the abbreviation ω = 1 + λ/τ."""
        if self.case != "isotropic":
            raise InputError(f"τ is explicit only in the isotropic case, and this is the {self.case} case")
        return replace(self, equations=without_tau(self.equations)) if symbols.tau in self.parameters else self

    def text(self) -> str:
        """Unicode text, one equation to a line."""
        head, *rest = (f"{printing.text(left)} = {printing.text(right)}" for left, right in self._shown)
        return "\n".join([head, *(f"  {'' if index else 'where':5} {line}" for index, line in enumerate(rest))])

    def latex(self) -> str:
        """LaTeX for a displayed equation, without delimiters."""
        rows = [(printing.latex(left), printing.latex(right)) for left, right in self._shown]
        if len(rows) == 1:
            return " = ".join(rows[0])
        return "\\begin{aligned}\n" + " \\\\\n".join(" &= ".join(row) for row in rows) + "\n\\end{aligned}"

    def python(self) -> str:
        """The source of a function of the parameters, which takes numbers or numpy arrays."""
        (_, result), *names = ((left, _without_cancellation(right)) for left, right in self._shown)
        words = [self.name, "squared" * self.quantity.is_Pow, self.case, self.attack * (self.attack != "relabel")]
        name = "_".join(filter(None, words)).replace("-", "_")
        lines = [f"{left} = {printing.python(right)}" for left, right in reversed(names)]
        head = f"def {name}(*, {', '.join(map(str, self.parameters))}):"
        source = "\n    ".join([head, *lines, f"return {printing.python(result)}"])
        source = source.replace("Max(", "maximum(").replace("Abs(", "abs(")
        imports = "".join(line for function, line in IMPORTS.items() if f"{function}(" in source)
        return f"{imports}\n\n{source}" if imports else source

    def evaluate(self, **values: exact.Number) -> Expr:
        """The exact value, given each parameter by name as an integer, a decimal or a fraction such as ``"4/5"``.

        A decimal is taken as written, so 0.1 is 1/10. Values that no model has are refused, and parameters that the
        formula lacks are otherwise ignored. ``lam=0`` gives the ridgeless limit. `kappa` may stand in for `tau` and
        `rho` wherever it determines them: for isotropic data, at κ = 0, and at λ = 0 with κ < 1.
        """
        point = self._completed(exact.point(values))
        ridgeless = self.case == "isotropic" and point.get(symbols.lam) == 0 and symbols.kappa in point
        chosen = self.eliminate_tau() if ridgeless else self
        if missing := [symbol.name for symbol in chosen.parameters if symbol not in point]:
            needs = ", ".join(missing).replace("tau", "tau or kappa" if self.case == "isotropic" else "tau")
            raise InputError(f"the {self.case} case of {self.name} also needs {needs}")
        if ridgeless and point[symbols.kappa] == 1:  # here τ and 1 − ρ both vanish, in proportion to √λ
            if self.quantity == symbols.gamma:
                return sympy.S.Zero
            if self.quantity in (symbols.sigma2, symbols.zeta):
                raise InputError(f"{self.name} has no finite ridgeless limit at kappa = 1: it grows like 1/√lam")
        for left, right in reversed(list(chosen.equations.items())):
            point[left] = value = exact.value(right, point)
            if not value.is_real or (left.is_nonnegative and value.is_negative):
                would_be = value.evalf(6) if value.is_finite else "a division by zero"
                raise InputError(f"{self.name} has no value here: {printing.text(left)} would be {would_be}")
        return point[self.quantity]

    def _completed(self, point: dict[Expr, Expr]) -> dict[Expr, Expr]:
        """`point` with the parameters that follow from it, which it must not contradict."""
        if point.get(symbols.lean) and self.attack != "leaning":
            raise InputError(f"the {self.attack} formulas have lean 0; the attack with a lean is called leaning")
        implied, kappa = dict(self.implied), point.get(symbols.kappa)
        if kappa == 0 or (kappa is not None and kappa < 1 and point.get(symbols.lam) == 0):
            implied = {symbols.tau: 1 - kappa, symbols.rho: kappa} | implied  # the spectrum does not matter here
        for symbol, formula in implied.items():
            value = exact.value(formula, point) if formula.free_symbols <= set(point) else sympy.nan
            if value.is_finite and point.setdefault(symbol, value) != value:
                raise InputError(f"{symbol} is {value} in the {self.case} case, not {point[symbol]}")
        return point

    def to_dict(self) -> dict[str, Any]:
        """Its parameters, printed forms and equations, as plain strings."""
        return {
            "parameters": [symbol.name for symbol in self.parameters],
            **{form.__name__: form() for form in (self.text, self.latex, self.python)},
            "equations": {str(left): printing.python(right) for left, right in self.equations.items()},
            "implied": {str(left): printing.python(right) for left, right in self.implied.items()},
        }

    @cached_property
    def _shown(self) -> list[tuple[Expr, Expr]]:
        stacked = any(sympy.denom(term) != 1 for total in self.expression.atoms(sympy.Add) for term in total.args)
        if stacked or len(printing.text(self.expression)) > ONE_LINE:
            return list(self.equations.items())
        return [(self.quantity, self.expression)]

    def __lt__(self, other: object) -> NoReturn:
        raise TypeError("a Formula cannot be compared; use its .expression, which is the sympy object")

    __le__ = __gt__ = __ge__ = __lt__

    def __repr__(self) -> str:
        return self.text()

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"


def _without_cancellation(expression: Expr) -> Expr:
    """`expression` with each a + b√r, where b is positive and a may be negative, in a form that floats can evaluate."""

    def stable(total: Expr) -> Expr:
        a, b, r = surd(total)
        if a.is_nonnegative:
            return total
        a = (a / b).expand()
        conjugate = sympy.sqrt(r) + sympy.Abs(a, evaluate=False) + (TINY if r.has(symbols.lam) else 0)
        return b * (2 * sympy.Max(0, a) + (r - a**2).factor() / conjugate)

    def has_one_root(part: Expr) -> bool:
        return part.is_Add and [printing.is_root(term.as_coeff_Mul()[1]) for term in part.args].count(True) == 1

    return expression.replace(has_one_root, stable)


def restored(name: str, case: str, attack: str, stored: dict[str, Any]) -> Formula:
    """The inverse of `Formula.to_dict`. Parsing runs the strings as code, so it is for the package's own table only."""
    letters = {letter: getattr(symbols, letter) for letter in symbols.NOTATION} | {"Phi": Phi}
    builtins = {key: getattr(sympy, key) for key in ("Derivative", "Integer", "Max", "Symbol", "sqrt")}
    parse = partial(sympy.parse_expr, local_dict=letters, global_dict=builtins)
    equations, implied = ({parse(k): parse(v) for k, v in stored[part].items()} for part in ("equations", "implied"))
    return Formula(name, case, equations, implied, attack)
