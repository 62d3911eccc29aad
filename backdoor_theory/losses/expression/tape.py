"""Formulas as a list of elementary steps, which can be run in any arithmetic or written as Python source."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import sympy
from sympy import Expr, S

from backdoor_theory.losses.expression.functions import FUNCTIONS, Horner, t


def _is_negative(term: Expr) -> bool:
    return term.as_coeff_Mul()[0].is_negative


class Tape:
    """The steps that evaluate several formulas in `t`. What the formulas share is computed once.

    Each value has a slot. Slot 0 holds t, and every other holds a constant or the result of a step.
    """

    def __init__(self, formulas: Sequence[Expr]) -> None:
        self._slots: dict[Any, int] = {t: 0}
        self._seen: dict[Expr, int] = {}
        self.outputs = [self._emit(formula) for formula in formulas]
        #: For each slot that is computed, the name of an operation and the slots of its operands.
        self.steps = {slot: step for step, slot in self._slots.items() if isinstance(step, tuple)}
        self.constants = {slot: value for value, slot in self._slots.items() if slot and slot not in self.steps}

    @property
    def cost(self) -> int:
        """Roughly the time of a run, in additions."""
        return sum(60 if name == "Excess" else 5 if name in FUNCTIONS else 1 for name, *_ in self.steps.values())

    def bind(self, operations: Mapping[str, Callable], constant: Callable[[Expr], Any]) -> Callable[[Any], list]:
        """The function from t to the formulas' values, in the arithmetic of the given operations and constants."""
        start = [constant(self.constants[slot]) if slot in self.constants else None for slot in self._slots.values()]
        program = [(slot, operations[name], a, b[0] if b else None) for slot, (name, a, *b) in self.steps.items()]

        def run(margin: Any) -> list:
            values = [margin, *start[1:]]
            for slot, operation, a, b in program:
                values[slot] = operation(values[a]) if b is None else operation(values[a], values[b])
            return [values[slot] for slot in self.outputs]

        return run

    def source(self) -> list[str]:
        """Lines of Python that return the formulas' values in doubles."""
        names = {0: "t"} | {slot: f"({float(value)!r})" for slot, value in self.constants.items()}
        lines = []
        for slot, (name, *operands) in self.steps.items():
            a, b, names[slot] = names[operands[0]], names[operands[-1]], f"x{slot}"
            value = f"{name}({a})" if name in FUNCTIONS else f"{a} * {a}" if name == "square" else f"{a} {name} {b}"
            lines.append(f"x{slot} = {value}")
        return [*lines, "return " + ", ".join(names[slot] for slot in self.outputs)]

    def _slot(self, value: Any) -> int:
        return self._slots.setdefault(value, len(self._slots))

    def _fold(self, name: str, operands: Sequence[int]) -> int:
        return reduce(lambda a, b: self._slot((name, a, b)), operands)

    def _emit(self, e: Expr) -> int:
        """Add the steps that compute `e`, and return its slot."""
        if e not in self._seen:
            if e == t or not e.has(t):
                self._seen[e] = self._slot(e)
            elif e.is_Add:
                self._seen[e] = self._sum(e)
            elif e.is_Mul or e.is_Pow:
                self._seen[e] = self._product(e)
            elif isinstance(e, Horner):
                x, *coefficients = map(self._emit, e.args)
                self._seen[e] = reduce(lambda total, c: self._fold("+", [self._fold("*", [total, x]), c]), coefficients)
            else:
                self._seen[e] = self._slot((type(e).__name__, self._emit(e.args[0])))
        return self._seen[e]

    def _sum(self, e: Expr) -> int:
        scales: dict[Expr, Expr] = defaultdict(lambda: S.Zero)
        for term in e.args:  # 3·x − √8·x is one term, and cancels nothing
            scale, core = term.as_independent(t, as_Add=False)
            scales[core] += scale
        constant, core = scales.get(S.One), next(core for core in scales if core != 1)
        if len(scales) == 2 and isinstance(core, sympy.erf) and constant in (scales[core], -scales[core]):
            return self._emit(constant * sympy.erfc(-scales[core] / constant * core.args[0], evaluate=False))
        first, *others = sorted((scale * core for core, scale in scales.items()), key=_is_negative)
        total = self._emit(first)
        for term in others:
            name, term = ("-", -term) if _is_negative(term) else ("+", term)
            total = self._slot((name, total, self._emit(term)))
        return total

    def _product(self, e: Expr) -> int:
        scale, rest = e.as_independent(t, as_Add=False)
        powers = [factor.args if factor.is_Pow else (factor, S.One) for factor in sympy.Mul.make_args(rest)]
        above = [self._power(base, p) for base, p in powers if not p.is_negative]
        below = [self._power(base, -p) for base, p in powers if p.is_negative]
        if not above:
            return self._fold("/", [self._slot(scale), *below])
        product = self._fold("/", [self._fold("*", above), *below])
        return product if scale == 1 else self._fold("*", [product, self._slot(scale)])

    def _power(self, base: Expr, p: Expr) -> int:
        if p == 1:
            return self._emit(base)
        if not (2 * p).is_Integer:
            return self._slot(("**", self._emit(base), self._slot(p)))
        if p == S.Half:
            return self._slot(("sqrt", self._emit(base)))
        if odd := p % 1 or p % 2:
            return self._fold("*", [self._power(base, p - odd), self._power(base, odd)])
        return self._slot(("square", self._power(base, p / 2)))
