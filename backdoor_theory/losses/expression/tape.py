"""Formulas as a list of elementary steps, which any arithmetic can run: floats, precise numbers or intervals."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import sympy

from backdoor_theory.losses.expression.functions import FUNCTIONS, Expm1, t

Kernel = Callable[[Any], list[Any]]


def _is_negative(term: sympy.Expr) -> bool:
    return term.as_coeff_Mul()[0].is_negative


class Tape:
    """The steps that evaluate several formulas in `t`. What the formulas share is computed once."""

    def __init__(self, formulas: Sequence[sympy.Expr]) -> None:
        self.values: dict[Any, int] = {t: 0}  # t, a constant or a step (name, *operands), and its number
        self._seen: dict[sympy.Expr, int] = {}
        self.outputs: list[int] = []
        for formula in formulas:  # each output is an array of its own
            value = self._lower(formula) if formula.has(t) else self._number(("fill", 0, self._number(formula)))
            while value == 0 or value in self.outputs:
                value = self._number(("copy", value))
            self.outputs.append(value)
        self.steps = {number: step for step, number in self.values.items() if isinstance(step, tuple)}

    @property
    def cost(self) -> int:
        """Roughly the time of a run, in additions."""
        return sum(60 if name == "Excess" else 5 if name in FUNCTIONS else 1 for name, *_ in self.steps.values())

    def bind(self, arithmetic: Mapping[str, Callable[..., Any]], constant: Callable[[sympy.Expr], Any]) -> Kernel:
        """The function from t to the formulas' values. It frees each intermediate array after its last use."""
        start = [None if n == 0 or n in self.steps else constant(value) for value, n in self.values.items()]
        last_use = {x: n for n, (_, *operands) in self.steps.items() for x in operands if x not in self.outputs}
        program = [
            (n, arithmetic[name], a, b[0] if b else None, [x for x in (a, *b) if last_use.get(x) == n])
            for n, (name, a, *b) in self.steps.items()
        ]
        outputs = self.outputs

        def kernel(margin: Any) -> list[Any]:
            values = start.copy()
            values[0] = margin
            for n, function, a, b, spent in program:
                values[n] = function(values[a]) if b is None else function(values[a], values[b])
                for x in spent:
                    values[x] = None
            return [values[n] for n in outputs]

        return kernel

    def _number(self, value: Any) -> int:
        return self.values.setdefault(value, len(self.values))

    def _fold(self, name: str, operands: Sequence[int]) -> int:
        return reduce(lambda a, b: self._number((name, a, b)), operands)

    def _lower(self, e: sympy.Expr) -> int:
        if e not in self._seen:
            if e == t or not e.has(t):
                self._seen[e] = self._number(e)
            elif e.is_Add:
                self._seen[e] = self._sum(e)
            elif e.is_Mul or e.is_Pow:
                self._seen[e] = self._product(e)
            else:
                self._seen[e] = self._number((type(e).__name__, *map(self._lower, e.args)))
        return self._seen[e]

    def _sum(self, e: sympy.Expr) -> int:
        constant, rest = e.as_independent(t, as_Add=True)
        scales: dict[sympy.Expr, sympy.Expr] = defaultdict(lambda: sympy.S.Zero)
        for term in sympy.Add.make_args(rest):  # 3·x − √8·x is one term, and cancels nothing
            scale, core = term.as_independent(t, as_Add=False)
            scales[core] += scale
        if len(scales) == 1:
            scale = scales[core]
            if core == t and scale not in (1, -1):  # a·(t − root) keeps its relative accuracy near the root
                return self._fold("multiply", [self._lower(t + constant / scale), self._number(scale)])
            if isinstance(core, sympy.exp) and constant == -scale:
                return self._lower(scale * Expm1(core.args[0]))
        terms = [scale * core for core, scale in scales.items() if core != t]
        if terms and t in scales:  # t − centre is exact near the centre, so it is formed first
            terms.append(scales[t] * t + constant)
        else:
            terms += [term for term in (scales[t] * t, constant) if term != 0]
        first, *others = sorted(terms, key=lambda term: term.has(t) and _is_negative(term))
        total = self._lower(first)
        for term in others:
            name, term = ("subtract", -term) if _is_negative(term) else ("add", term)
            total = self._number((name, total, self._lower(term)))
        return total

    def _product(self, e: sympy.Expr) -> int:
        scale, rest = e.as_independent(t, as_Add=False)
        powers = [factor.args if factor.is_Pow else (factor, sympy.S.One) for factor in sympy.Mul.make_args(rest)]
        above = [self._power(base, p) for base, p in powers if not p.is_negative]
        below = [self._power(base, -p) for base, p in powers if p.is_negative]
        if not above:
            return self._fold("divide", [self._number(scale), *below])
        product = self._fold("divide", [self._fold("multiply", above), *below])
        if scale == -1:
            return self._number(("negative", product))
        return product if scale == 1 else self._fold("multiply", [product, self._number(scale)])

    def _power(self, base: sympy.Expr, p: sympy.Expr) -> int:
        if p == 1:
            return self._lower(base)
        if not (2 * p).is_Integer:
            return self._number(("power", self._lower(base), self._number(p)))
        if p == sympy.S.Half:
            return self._number(("sqrt", self._lower(base)))
        if odd := p % 1 or p % 2:
            return self._fold("multiply", [self._power(base, p - odd), self._power(base, odd)])
        return self._number(("square", self._power(base, p / 2)))
