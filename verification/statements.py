"""Turns a sympy relation into the plain statement that the search and the checker both read."""

import functools
from collections.abc import Iterable
from typing import Any

import sympy
from sympy.core.relational import Relational
from sympy.logic.boolalg import BooleanAtom

from backdoor_theory.errors import InputError
from backdoor_theory.symbolic import symbols as s

Tree = Any  # an expression or a proof, in the forms that `verification.checker` describes
Statement = dict[str, Any]  # "variables", "given" and "relation"

#: The standing assumptions that a symbol brings with it, beyond its own sign.
STANDING = {
    s.phi: 2 * s.phi < 1,
    s.rho: s.rho < 1,
    s.g_muv: s.g_muv**2 < s.g_mumu * s.g_vv,
    s.a_muv: s.a_muv**2 < s.a_mumu * s.a_vv,
}
SIGNS = {"positive": ">", "negative": "<", "nonnegative": ">=", "nonpositive": "<=", "real": None}

MOST_DEGREE, MOST_DEPTH, MOST_NODES, MOST_DIGITS = 1000, 100, 200_000, 3000


class TooLarge(InputError):
    """The relation is past one of the limits above."""


def state(relation: Any, given: Iterable[Any] = ()) -> tuple[Statement, dict[str, sympy.Symbol]]:
    """The statement that `relation` holds wherever `given` and the standing assumptions do, and its symbols by name."""
    encoder = _Encoder()
    claim = encoder.relation(relation)
    extra = [encoder.relation(hypothesis) for hypothesis in given if hypothesis is not sympy.true]
    if any(operator in ("==", "!=") for operator, _, _ in extra):
        raise InputError("given takes inequalities only; use .subs() to impose an equality")
    standing = [encoder.relation(fact) for symbol, fact in STANDING.items() if symbol.name in encoder.symbols]
    symbols = dict(sorted(encoder.symbols.items()))
    signs = [(operator, name, "0") for name, symbol in symbols.items() if (operator := _sign(symbol))]
    return {"variables": tuple(symbols), "given": (*signs, *standing, *extra), "relation": claim}, symbols


def _sign(symbol: sympy.Symbol) -> str | None:
    for word, operator in SIGNS.items():
        if symbol.assumptions0 == sympy.Symbol("x", **{word: True}).assumptions0:
            return operator
    raise InputError(
        f"{symbol} is not one of the library's symbols ({', '.join(s.PARAMETERS)}); "
        f"declare a symbol of your own as exactly one of {', '.join(SIGNS)}"
    )


class _Encoder:
    """Walks each distinct subexpression once, so that an input past a limit is refused before it is unfolded."""

    def __init__(self) -> None:
        self.symbols: dict[str, sympy.Symbol] = {}
        self.encode = functools.cache(self._encode)
        self.depth = 0

    def relation(self, relation: Any) -> tuple[str, Tree, Tree]:
        if isinstance(relation, BooleanAtom):
            return (">", "1" if relation else "0", "0")
        if isinstance(relation, bool):
            raise InputError(f"got Python's {relation}: == and != compare only how two sides are written; use Eq or Ne")
        if not isinstance(relation, Relational):
            raise InputError(f"expected one sympy relation, such as a > b or Eq(a, b), not {type(relation).__name__}")
        return relation.rel_op, self.encode(relation.lhs)[0], self.encode(relation.rhs)[0]

    def _encode(self, node: sympy.Basic) -> tuple[Tree, float, int, int]:
        """The tree, with bounds on its degree, its number of nodes and its height."""
        if isinstance(node, sympy.Symbol):
            if node.name in s.NOTATION and node != getattr(s, node.name):
                raise InputError(f"this {node} is not the library's; use backdoor_theory.symbolic.symbols.{node}")
            if self.symbols.setdefault(node.name, node) != node or not node.name.isidentifier():
                raise InputError(f"each symbol needs a name of its own that is one word, but {node.name!r} is not")
            return node.name, 1, 1, 0
        if isinstance(node, sympy.Rational | sympy.Float):
            number = as_typed(node)
            # A power of a long number costs as much as a polynomial of some degree.
            digits = 0.302 * max(number.p.bit_length(), number.q.bit_length())
            _limit(digits, MOST_DIGITS, "digits in a number")
            return str(number), digits * MOST_DEGREE / MOST_DIGITS, 1, 0
        if isinstance(node, sympy.Derivative) and node.expr.is_rational_function():
            return self.encode(node.doit())
        power = isinstance(node, sympy.Pow) and node.exp.is_Number and node.exp.is_finite and as_typed(node.exp).q == 1
        if not (power or isinstance(node, sympy.Add | sympy.Mul)):
            kind = "a root or a symbolic power" if isinstance(node, sympy.Pow) else type(node).__name__
            raise InputError(f"only rational functions can be checked, but the relation contains {kind}")
        self.depth += 1
        _limit(self.depth, MOST_DEPTH, "levels of brackets")
        trees, degrees, sizes, heights = zip(*map(self.encode, node.args[:1] if power else node.args), strict=True)
        self.depth -= 1
        tree: Tree
        if power:
            exponent = int(node.exp)
            _limit(abs(exponent), MOST_DEGREE, "as its degree")
            tree, degree = ("^", trees[0], exponent), degrees[0] * abs(exponent)
        else:
            tree, degree = (("+", *trees), max(degrees)) if node.is_Add else (("*", *trees), sum(degrees))
        _limit(degree, MOST_DEGREE + 100, "as its degree")
        _limit(sum(sizes), MOST_NODES, "terms and factors")
        _limit(max(heights), MOST_DEPTH, "levels of brackets")
        return tree, degree, sum(sizes) + 1, max(heights) + 1


def as_typed(number: sympy.Number) -> sympy.Rational:
    """A float stands for the decimal that was typed, so 0.1 is 1/10."""
    if not number.is_Float:
        return number
    _limit(0.302 * abs(number._mpf_[2]), MOST_DIGITS, "digits in a number")
    double = float(number)
    return sympy.Rational(repr(double) if number == sympy.Float(double) else str(number))


def _limit(size: float, most: int, what: str) -> None:
    if size > most:
        raise TooLarge(f"the relation has more than {most:,} {what}")
