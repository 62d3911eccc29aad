"""One closed form: how it prints, and its exact value at a point."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import sympy
from sympy import Expr, Symbol

from backdoor_theory.errors import InputError
from backdoor_theory.symbolic import exact, printing, symbols
from backdoor_theory.symbolic.normal import Phi
from backdoor_theory.symbolic.shape import Definitions, rank, written_out

ONE_LINE = 100
IMPORTS = {"sqrt": "from numpy import sqrt\n", "Phi": "from scipy.special import ndtr as Phi\n"}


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
        (_, result), *names = self._shown
        name = f"{self.name.replace('-', '_')}{'_squared' if self.quantity.is_Pow else ''}_{self.case}"
        lines = [f"{left} = {printing.python(right)}" for left, right in reversed(names)]
        head = f"def {name}(*, {', '.join(map(str, self.parameters))}):"
        source = "\n    ".join([head, *lines, f"return {printing.python(result)}"])
        imports = "".join(line for function, line in IMPORTS.items() if f"{function}(" in source)
        return f"{imports}\n\n{source}" if imports else source

    def evaluate(self, **values: exact.Number) -> Expr:
        """The exact value, given each parameter by name as an integer, a decimal or a fraction such as ``"4/5"``.

        A decimal is taken as written, so 0.1 is 1/10. In the isotropic case `kappa` may be given in place of `tau`.
        Parameters that the formula lacks are ignored, unless they contradict its case.
        """
        point = exact.point(values)
        for symbol, formula in self.implied.items():
            if formula.free_symbols <= set(point):
                value = exact.value(formula, point)
                if point.setdefault(symbol, value) != value:
                    raise InputError(f"{symbol} is {value} in the {self.case} case, not {point[symbol]}")
        if missing := [symbol.name for symbol in self.parameters if symbol not in point]:
            raise InputError(f"the {self.case} case of {self.name} also needs {', '.join(missing)}")
        for left, right in reversed(list(self.equations.items())):
            point[left] = value = exact.value(right, point)
            if not value.is_real or (left.is_nonnegative and value.is_negative):
                would_be = value.evalf(6) if value.is_finite else "a division by zero"
                raise InputError(f"{self.name} has no value here: {printing.text(left)} would be {would_be}")
        return point[self.quantity]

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

    def __repr__(self) -> str:
        return self.text()

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"


def restored(name: str, case: str, stored: dict[str, Any]) -> Formula:
    """The inverse of `Formula.to_dict`. Parsing runs the strings as code, so it is for the package's own table only."""
    letters = {letter: getattr(symbols, letter) for letter in symbols.NOTATION} | {"Phi": Phi}
    builtins = {key: getattr(sympy, key) for key in ("Derivative", "Integer", "Symbol", "sqrt")}
    parse = partial(sympy.parse_expr, local_dict=letters, global_dict=builtins)
    equations, implied = ({parse(k): parse(v) for k, v in stored[part].items()} for part in ("equations", "implied"))
    return Formula(name, case, equations, implied)
