"""A derivation as data: steps that say why they are taken, and the equations that they yield."""

from collections.abc import Iterator
from dataclasses import dataclass

from sympy import Expr

from backdoor_theory.errors import InputError
from backdoor_theory.symbolic import printing
from backdoor_theory.symbolic.shape import Definitions, rank, written_out
from backdoor_theory.symbolic.symbols import PARAMETERS


@dataclass(frozen=True)
class Step:
    """One step of a derivation.

    :param key: Its name within the derivation.
    :param why: The reason for it, in Markdown with ``$`` around mathematics.
    :param equations: What it yields, as right-hand sides by their left-hand sides.
    """

    key: str
    why: str
    equations: Definitions

    def _repr_markdown_(self) -> str:
        lines = (f"$${printing.latex(left)} = {printing.latex(right)}$$" for left, right in self.equations.items())
        return "\n\n".join([self.why, *lines])


class Derivation:
    """A run of steps. It starts from the results of the derivation that it comes `after`.

    ``derivation["W_0"]`` is the quantity of that name, written out in the parameters.
    """

    def __init__(self, title: str, after: "Derivation | None" = None) -> None:
        self.title = title
        #: The steps, in order.
        self.steps: list[Step] = []
        #: The latest right-hand side for each left-hand side, of this derivation or an earlier one.
        self.results: dict[Expr, Expr] = dict(after.results) if after else {}
        #: The parameters that the special case determines.
        self.fixed: frozenset[Expr] = after.fixed if after else frozenset()

    def step(self, key: str, why: str, equations: Definitions) -> None:
        """Record a step and its results."""
        self.steps.append(Step(key, " ".join(why.split()), equations))
        self.results.update(equations)

    def specialise(self, key: str, why: str, values: Definitions) -> None:
        """Record a step that gives `values` to some parameters. Plain numbers go straight into every result."""
        numbers = {left: right for left, right in values.items() if right.is_number}
        self.results = {left: right.xreplace(numbers) for left, right in self.results.items()}
        self.fixed |= set(values)
        self.step(key, why, values)

    def recall(self, *quantities: Expr) -> dict[Expr, Expr]:
        """The latest results for `quantities`."""
        return {quantity: self.results[quantity] for quantity in quantities}

    @property
    def names(self) -> dict[Expr, Expr]:
        """The results that define a symbol other than a free parameter."""
        defined = (left for left in self.results if left.is_Symbol)
        return {left: self.results[left] for left in defined if left in self.fixed or left.name not in PARAMETERS}

    def equations_for(self, quantity: Expr) -> dict[Expr, Expr]:
        """The result for `quantity`, then each abbreviation that it rests on, before those that it uses in turn."""
        names, found = self.names, {}

        def visit(left: Expr, right: Expr) -> None:
            for symbol in sorted(right.free_symbols, key=rank, reverse=True):
                if symbol in names and symbol not in found:
                    visit(symbol, names[symbol])
            found[left] = right

        visit(quantity, quantity.xreplace(self.results))
        return dict(reversed(found.items()))

    def __getitem__(self, quantity: str | Expr) -> Expr:
        names = self.names
        if isinstance(quantity, str):
            by_name = {symbol.name: symbol for symbol in names}
            if quantity not in by_name:
                raise InputError(f"{quantity!r} is not defined here; choose from {', '.join(by_name)}")
            quantity = by_name[quantity]
        return written_out(self.results.get(quantity, quantity), names)

    def __iter__(self) -> Iterator[Step]:
        return iter(self.steps)

    def __repr__(self) -> str:
        equations = (pair for step in self.steps for pair in step.equations.items())
        return "\n".join(
            [self.title, *(f"  {printing.text(left)} = {printing.text(right)}" for left, right in equations)]
        )

    def _repr_markdown_(self) -> str:
        return "\n\n".join([f"### {self.title}", *(step._repr_markdown_() for step in self.steps)])
