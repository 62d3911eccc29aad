"""One closed form: how it prints, and its exact value at a point."""

from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any

import sympy
from sympy import Expr, Symbol

from backdoor_theory.errors import InputError
from backdoor_theory.symbolic import printing, symbols
from backdoor_theory.symbolic.shape import rank, written_out
from backdoor_theory.symbolic.steps import Derivation
from backdoor_theory.symbolic.symbols import PARAMETERS, a_mumu, a_muv, a_vv, g_mumu, g_muv, g_vv, kappa, phi, rho, tau

Number = int | float | str | Fraction
ONE_LINE = 100
MAX_DIGITS = 200
DOMAIN = {
    "phi must be at most 1/2": phi <= sympy.S.Half,
    "rho must be below 1": rho < 1,
    "g_muv² must be at most g_mumu·g_vv": g_muv**2 <= g_mumu * g_vv,
    "a_muv² must be at most a_mumu·a_vv": a_muv**2 <= a_mumu * a_vv,
}
IMPORTS = {"sqrt": "from numpy import sqrt\n", "Phi": "from scipy.special import ndtr as Phi\n"}


@dataclass(frozen=True, repr=False)
class Formula:
    """A closed form for one case. It prints as text, and a notebook typesets it.

    A short formula is printed in one piece. A long one is printed with the abbreviations of its derivation.
    """

    #: Its name in the catalogue.
    name: str
    #: "general", "orthogonal", "eigenvector" or "isotropic".
    case: str
    #: What it gives: the left-hand side.
    quantity: Expr
    #: The derivation whose results hold it.
    derivation: Derivation

    @cached_property
    def expression(self) -> Expr:
        """The right-hand side, written out in the parameters."""
        return self.derivation[self.quantity]

    @property
    def parameters(self) -> list[Symbol]:
        """The symbols that it depends on."""
        return sorted(self.expression.free_symbols, key=rank)

    def text(self) -> str:
        """Unicode text, one equation to a line."""
        head, *rest = (f"{printing.text(left)} = {printing.text(right)}" for left, right in self._shown())
        return "\n".join([head, *(f"  {'' if index else 'where':5} {line}" for index, line in enumerate(rest))])

    def latex(self) -> str:
        """LaTeX for a displayed equation, without delimiters."""
        rows = [(printing.latex(left), printing.latex(right)) for left, right in self._shown()]
        if len(rows) == 1:
            return " = ".join(rows[0])
        return "\\begin{aligned}\n" + " \\\\\n".join(" &= ".join(row) for row in rows) + "\n\\end{aligned}"

    def python(self) -> str:
        """The source of a function of the parameters, which takes numbers or numpy arrays."""
        (_, result), *names = self._shown()
        name = f"{self.name.replace('-', '_')}{'_squared' if self.quantity.is_Pow else ''}_{self.case}"
        lines = [f"{left} = {printing.python(right)}" for left, right in reversed(names)]
        head = f"def {name}(*, {', '.join(map(str, self.parameters))}):"
        source = "\n    ".join([head, *lines, f"return {printing.python(result)}"])
        imports = "".join(line for function, line in IMPORTS.items() if f"{function}(" in source)
        return f"{imports}\n\n{source}" if imports else source

    def to_dict(self) -> dict[str, Any]:
        """Its parameters and its three printed forms, ready for JSON."""
        parameters = [symbol.name for symbol in self.parameters]
        return {"parameters": parameters, "text": self.text(), "latex": self.latex(), "python": self.python()}

    def evaluate(self, **values: Number) -> Expr:
        """The exact value, given each parameter by name as an integer, a decimal or a fraction such as ``"4/5"``.

        A decimal is taken as written, so 0.1 is 1/10. In the isotropic case `kappa` may be given in place of `tau`.
        Parameters that the formula lacks are ignored, unless they contradict its case.
        """
        point = {_parameter(name): _exact(name, value) for name, value in values.items()}
        _check(point)
        names, fixed = self.derivation.names, self.derivation.fixed
        if self.case == "isotropic" and kappa in point:
            names, fixed = names | {tau: self.derivation.results[tau]}, fixed | {tau}
        if missing := written_out(self.expression, names).free_symbols - set(point):
            needs = ", ".join(map(str, sorted(missing, key=rank)))
            raise InputError(f"the {self.case} case of {self.name} also needs {needs}")
        for symbol in sorted(fixed & set(point), key=rank):
            if (implied := written_out(symbol, names).xreplace(point)) != point[symbol]:
                raise InputError(f"{symbol} is {implied} in the {self.case} case, not {point[symbol]}")
        if tau in self.parameters and tau not in point:
            point[tau] = names[tau].xreplace(point)
        for left, right in reversed(self._equations()):
            point[left] = value = _simplest(right.xreplace(point))
            if not value.is_real or (left.is_nonnegative and value.is_negative):
                would_be = f"{value.evalf(6)}" if value.is_finite else "a division by zero"
                raise InputError(f"{self.name} has no value here: {printing.text(left)} would be {would_be}")
        return point[self.quantity]

    def _equations(self) -> list[tuple[Expr, Expr]]:
        """The formula, then each abbreviation before those that it uses."""
        results, names = self.derivation.results, self.derivation.names
        defined: dict[Expr, Expr] = {}

        def visit(left: Expr, right: Expr) -> None:
            for symbol in sorted(right.free_symbols, key=rank, reverse=True):
                if symbol in names and symbol not in defined:
                    visit(symbol, names[symbol])
            defined[left] = right

        visit(self.quantity, self.quantity.xreplace(results))
        return list(defined.items())[::-1]

    def _shown(self) -> list[tuple[Expr, Expr]]:
        stacked = any(sympy.denom(term) != 1 for total in self.expression.atoms(sympy.Add) for term in total.args)
        fits = not stacked and len(printing.text(self.expression)) <= ONE_LINE
        return [(self.quantity, self.expression)] if fits else self._equations()

    def __repr__(self) -> str:
        return self.text()

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"


def _parameter(name: str) -> Symbol:
    if name not in PARAMETERS:
        raise InputError(f"unknown parameter {name!r}; choose from {', '.join(PARAMETERS)}")
    return getattr(symbols, name)


def _exact(name: str, value: Number) -> Expr:
    try:
        parts = [Decimal(part) for part in str(value).split("/", 1)]
        if all(
            max(len(digits), abs(int(exponent))) <= MAX_DIGITS for _, digits, exponent in map(Decimal.as_tuple, parts)
        ):
            return sympy.Rational(Fraction(*map(Fraction, parts)))
    except (ArithmeticError, ValueError) as error:
        raise InputError(f"{name} must be a number such as 2, 0.05 or 4/5, not {value!r}") from error
    raise InputError(f"{name} has more than {MAX_DIGITS} digits")


def _check(point: dict[Expr, Expr]) -> None:
    for symbol, value in point.items():
        if symbol.is_nonnegative and value < 0:
            raise InputError(f"{symbol} must not be negative, but is {value}")
    for message, condition in DOMAIN.items():
        if condition.xreplace(point) is sympy.false:
            raise InputError(message)


def _simplest(value: Expr) -> Expr:
    """A number as a sum of multiples of roots, none of them in a denominator."""
    return value if value.is_Function else sympy.radsimp(value, symbolic=False).expand(deep=False)
