"""Rewrites a formula so that it neither cancels nor overflows in one tail.

Every rewriting is an identity wherever its result is real. Numbers serve only to choose among identities, so a poor
choice gives a formula that `stages` will not use, never a wrong one.

The head of a formula is its leading term in the tail, which is a plain product, and its rest is all else. A formula is
tidy if no sum in it has leading terms that cancel, and no exponential in it overflows before the formula does.
"""

from collections import defaultdict
from contextlib import suppress
from functools import cache
from typing import Any

import mpmath
import sympy
from sympy import Add, Expr, Mul, S, count_ops, exp

from backdoor_theory.losses.expression.algebra import expand, is_small, mean_root, product, times
from backdoor_theory.losses.expression.functions import Acot, Excess, Log1p, t

mp = mpmath.MPContext()  # its exponents are unbounded, and its precision is separate from the global one
mp.prec = 400
#: The largest formula that is worth rewriting further, and the most parts that one `Tail` looks at.
OPERATIONS, PARTS = 300, 400
LARGEST_SPLIT_POWER = 8
#: An argument of more than this size, far out in the tail, is taken to grow without bound.
UNBOUNDED = 1e6


class TooIntricate(Exception):
    """A rewriting has used up its allowance of work."""


def _geometric(a: Expr, b: Expr, n: int) -> Expr:
    """(aⁿ − bⁿ)/(a − b)."""
    return Add(*(product(a**k, b ** (n - 1 - k)) for k in range(n)))


class Tail:
    """Rewrites formulas for t → +∞ (`side` 1) or t → −∞ (`side` −1)."""

    def __init__(self, side: int, distance: float = 2.0**100) -> None:
        self.far = mp.mpf(side * distance)
        self.size, self.tidy, self.split = cache(self._size), cache(self._tidy), cache(self._split)

    def tidied(self, e: Expr) -> Expr:
        """The tidy form of `e`, or `e` itself if that would be too large or take too long."""
        with suppress(TooIntricate):
            if count_ops(e) <= OPERATIONS and count_ops(self.tidy(e)) <= OPERATIONS:
                return self.tidy(e)
        return e

    def scaled(self, e: Expr) -> Expr:
        """A tidy formula with its largest exponential taken out as a factor."""
        with suppress(TooIntricate):
            return Mul(*self._scaled(e))
        return e

    def _size(self, e: Expr) -> Any:
        """A rough value of a formula, far out in the tail."""
        if not e.has(t):
            return mp.mpf(e.evalf(20)._to_mpmath(70).real)
        if e == t:
            return self.far
        x, *more = map(self.size, e.args)
        if e.is_Add or e.is_Mul:
            return (mp.fsum if e.is_Add else mp.fprod)([x, *more])
        if e.is_Pow:
            return (x ** (int(e.exp) if e.exp.is_Integer else more[0])).real if x else x
        if isinstance(e, exp | sympy.cosh | sympy.sinh):
            return getattr(mp, type(e).__name__.lower())(max(-1e150, min(x, 1e150)))
        if isinstance(e, sympy.log | Log1p):
            return getattr(mp, type(e).__name__.lower())(abs(x) if isinstance(e, sympy.log) else x).real if x else x
        if isinstance(e, sympy.asinh):
            return mp.asinh(x)
        return 1 / (1 + abs(x)) if isinstance(e, Acot | Excess) else x / (1 + abs(x))

    def _sign(self, e: Expr) -> int:
        return -1 if self.size(e) < 0 else 1

    def _tidy(self, e: Expr) -> Expr:
        """The tidy form of `e`, built from those of its parts."""
        if e == t or not e.has(t):
            return e
        x, *more = map(self.tidy, e.args)
        if e.is_Add:
            return self._sum(Add(x, *more))
        if e.is_Mul:
            scale, rest = product(x, *more).as_independent(t, as_Add=False)
            return times(rest, scale)
        if e.is_Pow:
            scale, rest = self._scaled(x)
            return product(*(factor**e.exp for factor in Mul.make_args(scale)), rest**e.exp)
        if isinstance(e, sympy.log):
            return self._log(x)
        return e.func(x) if abs(self.size(x)) < UNBOUNDED else self._far_out(e, x)

    def _far_out(self, e: Expr, x: Expr) -> Expr:
        """The function of `e` at an argument x that grows, as its leading term and a small remainder."""
        s = self._sign(x)
        x, small = s * x, exp(-2 * s * x)
        match type(e):
            case sympy.tanh:
                return s - 2 * s * small / (1 + small)
            case sympy.sinh:
                return s * exp(x) / 2 - s * exp(-x) / 2
            case sympy.cosh:
                return exp(x) / 2 + exp(-x) / 2
            case sympy.asinh:
                return s * self.tidy(sympy.log(x + sympy.sqrt(1 + x**2)))
            case sympy.atan:
                return s * sympy.pi / 2 - s * Acot(x)
            case sympy.erf | sympy.erfc:
                erf = s - s * exp(-(x**2)) / (sympy.sqrt(sympy.pi) * (x + Excess(x)))
                return erf if isinstance(e, sympy.erf) else 1 - erf
        return e.func(s * x)

    def _orders(self, e: Expr) -> list[tuple[Expr, list[Expr]]]:
        """The terms of a sum, grouped by the shape of their heads; and each group's head, which may be zero."""
        groups: dict[Expr, dict[Expr, Expr]] = defaultdict(dict)
        for term in Add.make_args(e):
            scale, shape = self.split(term)[0].as_independent(t, as_Add=False)
            more, shape = (expand(shape) if isinstance(shape, exp) else shape).as_independent(t, as_Add=False)
            groups[shape][term] = scale * more
        return [(self._head(group), list(group)) for group in groups.values()]

    def _head(self, scales: dict[Expr, Expr]) -> Expr:
        """The sum of the heads of terms of one shape, each of which is given with its constant factor."""
        if expand(Add(*scales.values())) == 0:
            return S.Zero
        first, *others = (self.split(term)[0] for term in scales)
        return first * (1 + Add(*(product(head, 1 / first) for head in others)))

    def _sum(self, e: Expr) -> Expr:
        """Where the heads of some terms add up to zero, only their rests are kept. This cancels up to three orders."""
        for _ in range(3):
            cancelled = [term for head, terms in self._orders(e) if head == 0 for term in terms]
            e = Add(*(self.split(term)[1] if term in cancelled else term for term in Add.make_args(e)))
        return e

    def _split(self, e: Expr) -> tuple[Expr, Expr]:
        """A tidy formula as head + rest: a plain product, and something much smaller in the tail."""
        if not e.has(t):
            return e, S.Zero
        if self.split.cache_info().misses > PARTS:
            raise TooIntricate
        if e.is_Add:
            head, terms = max(self._orders(e), key=lambda order: abs(self.size(order[0])))
            if head != 0:
                return head, Add(*(self.split(term)[1] if term in terms else term for term in e.args))
        elif e.is_Mul:
            first, others = e.as_two_terms()
            (a, rest_a), (b, rest_b) = self.split(first), self.split(others)
            return product(a, b), times(rest_a, others) + times(rest_b, a)
        elif e.is_Pow:
            return self._split_power(*e.args)
        return e, S.Zero

    def _split_power(self, base: Expr, p: Expr) -> tuple[Expr, Expr]:
        """The head and the rest of a small rational power, by aⁿ − bⁿ = (a − b)·(aⁿ⁻¹ + … + bⁿ⁻¹)."""
        is_simple = p.is_Rational and max(abs(p.p), p.q) <= LARGEST_SPLIT_POWER
        if not (is_simple and (parts := self._split_root(base, p.q))):
            return base**p, S.Zero
        head, rest = parts
        rest = times(rest, _geometric(base ** (S.One / p.q), head, abs(p.p)))  # this is rootⁿ − headⁿ, for n = |p.p|
        return product(head**p.p), times(rest, S.One if p > 0 else -(head**p.p) * base**p)

    def _split_root(self, base: Expr, q: int) -> tuple[Expr, Expr] | None:
        """The head and the rest of the q-th root of `base`, such as √(1 + t²) = t + 1/(√(1 + t²) + t)."""
        lead, rest = self.split(base)
        if q == 1:
            return lead, rest
        head = Mul(*((self._sign(b) * b) ** (k / q) for b, k in map(_base_and_power, Mul.make_args(lead))))
        if expand(product(head**q, 1 / lead)) != 1:
            return None
        near = head.xreplace({t: t - mean_root(base)})  # closer to the root than its head is
        excess = expand(base - near**q) if base.is_polynomial(t) else rest
        return head, near - head + excess / _geometric(base ** (S.One / q), near, q)

    def _scaled(self, e: Expr) -> tuple[Expr, Expr]:
        """`e` as the positive constants and exponentials of its head, times the rest."""
        factors = Mul.make_args(self.split(e)[0])
        scale = Mul(*(abs(f) if f.is_number else f for f in factors if f.is_number or isinstance(f, exp)))
        return (scale, times(e, 1 / scale)) if scale != 0 else (S.One, e)

    def _log(self, e: Expr) -> Expr:
        """log(e), as the logarithms of the factors of its head and a Log1p of the rest."""
        if self._sign(e) < 0 or not e.has(t) or e == -t:
            return sympy.log(e)
        if e.is_Mul or e.is_Pow:
            powers = map(_base_and_power, Mul.make_args(e))
            return Add(*(times(self._log(self._sign(base) * base), p) for base, p in powers))
        if isinstance(e, exp):
            return e.args[0]
        scale, e = self._scaled(e)
        return self._log(scale) + (Log1p(self.split(e)[1]) if self.split(e)[0] == 1 else sympy.log(e))

    def factor(self, e: Expr) -> Expr:
        """`e` factored as a rational function of exponentials that decay in this tail."""
        hidden, shown = self._exponentials_as_symbols(e)
        rational = e.xreplace(hidden)
        if not is_small(rational):
            return e
        factored = sympy.factor(rational).xreplace(shown)
        return product(factored) if count_ops(factored) <= 2 * count_ops(e) and not factored.has(sympy.Abs) else e

    def _exponentials_as_symbols(self, e: Expr) -> tuple[dict[Expr, Expr], dict[Expr, Expr]]:
        """A substitution of symbols for the exponentials in `e`, and its inverse.

        As t → ∞, for instance, exp(−t) becomes u, exp(2t) becomes u⁻², and exp(−4t/3) becomes u·w with w = exp(−t/3).
        """
        families: dict[Expr, dict[Expr, Expr]] = defaultdict(dict)  # for each x that decays, each exp(m·x) with its m
        for exponential in sympy.ordered(e.atoms(exp)):
            if exponential.has(t):
                multiple, x = exponential.args[0].as_content_primitive()
                sign = -self._sign(exponential.args[0])
                families[sign * x][exponential] = sign * multiple
        hidden: dict[Expr, Expr] = {}
        shown: dict[Expr, Expr] = {}
        in_powers = {exponential for power in e.atoms(sympy.Pow) for exponential in power.base.atoms(exp)}
        for x, multiples in families.items():
            # Only the exponentials inside powers choose the unit. A finer one would split 1 + exp(t) into factors.
            unit = abs(sympy.gcd([m for exponential, m in multiples.items() if exponential in in_powers])) or S.One
            u, remainders = sympy.Dummy(), {m % unit: sympy.Dummy() for m in multiples.values() if m % unit}
            for exponential, m in multiples.items():
                hidden[exponential] = u ** sympy.floor(m / unit) * remainders.get(m % unit, 1)
            shown |= {u: exp(unit * x)} | {w: exp(remainder * x) for remainder, w in remainders.items()}
        return hidden, shown


def _base_and_power(e: Expr) -> tuple[Expr, Expr]:
    return e.args if e.is_Pow else (e, S.One)
