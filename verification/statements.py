"""Turns a sympy relation into the plain statement that the search and the checker both read."""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import sympy
from sympy.core.relational import Relational
from sympy.logic.boolalg import BooleanAtom

from backdoor_theory.errors import InputError
from backdoor_theory.symbolic import symbols as s
from backdoor_theory.symbolic.constraints import MEANS
from backdoor_theory.symbolic.normal import Phi
from verification import domain
from verification.checker.trees import Tree

Statement = dict[str, Any]  # "variables", "given" and "relation"; in format 2 also "definitions" or "reasons"

SIGNS = {"positive": ">", "negative": "<", "nonnegative": ">=", "nonpositive": "<=", "real": None}
MOST_DEGREE, MOST_DEPTH, MOST_NODES, MOST_DIGITS, MOST_DEFINITIONS = 1000, 100, 200_000, 3000, 100


class TooLarge(InputError):
    """The relation is past one of the limits above."""


def state(relation: Any, given: Iterable[Any] = (), model: bool = False) -> tuple[Statement, dict[str, sympy.Symbol]]:
    """The statement that `relation` holds wherever `given` and the standing assumptions do, and its symbols by name.

    The standing assumptions are the ranges that hold for any loss. With `model`, the constraints of the squared-loss
    model follow as the last hypotheses, and "reasons" says why each of those holds.
    """
    encoder = _Encoder()
    claim = encoder.relation(relation)
    extra = [encoder.relation(hypothesis) for hypothesis in conjuncts(given)]
    ranges = [encoder.relation(fact) for symbol, fact in domain.RANGES.items() if symbol.name in encoder.symbols]
    has_root = any(function == "sqrt" for function, _ in encoder.definitions)
    constraints = domain.constraints(set(encoder.symbols.values()), has_root) if model else []
    further = [encoder.relation(constraint.relation) for constraint in constraints]
    symbols = dict(sorted(encoder.symbols.items()))
    signs = [(operator, name, "0") for name, symbol in symbols.items() if (operator := _sign(symbol))]
    statement: Statement = {"variables": tuple(symbols), "given": (*signs, *ranges, *extra, *further)}
    if encoder.definitions:
        statement["definitions"] = tuple((name, *meaning) for meaning, name in encoder.definitions.items())
    if model:
        statement["reasons"] = tuple(constraint.reason for constraint in constraints)
    return statement | {"relation": claim}, {name: symbol for name, symbol in symbols.items() if symbol not in MEANS}


def conjuncts(given: Any) -> list[Any]:
    """The hypotheses in `given`, which is one relation or several, with each ``And`` taken apart."""
    hypotheses = given if isinstance(given, Iterable) else [given]
    groups = (hypothesis.args if isinstance(hypothesis, sympy.And) else [hypothesis] for hypothesis in hypotheses)
    return [hypothesis for group in groups for hypothesis in group if hypothesis is not sympy.true]


def _sign(symbol: sympy.Symbol) -> str | None:
    for word, operator in SIGNS.items():
        if symbol.assumptions0 == sympy.Symbol("x", **{word: True}).assumptions0:
            return operator
    raise InputError(
        f"{symbol} is not one of the library's symbols ({', '.join(s.PARAMETERS)}); "
        f"declare a symbol of your own as exactly one of {', '.join(SIGNS)}"
    )


class _Encoded(NamedTuple):
    """A tree, with bounds on its degree, its number of nodes and its height."""

    tree: Tree
    degree: float = 1
    size: int = 1
    height: int = 0


class _Encoder:
    """Walks each distinct subexpression once, so that an input past a limit is refused before it is unfolded."""

    def __init__(self) -> None:
        self.symbols: dict[str, sympy.Symbol] = {}
        self.definitions: dict[tuple[str, Tree], str] = {}  # the name of each function and argument
        self.encode = functools.cache(self._encode)
        self.depth = 0

    def relation(self, relation: Any) -> tuple[str, Tree, Tree]:
        if isinstance(relation, BooleanAtom):
            return (">", "1" if relation else "0", "0")
        if isinstance(relation, bool):
            raise InputError(f"got Python's {relation}: == and != compare only how two sides are written; use Eq or Ne")
        if not isinstance(relation, Relational):
            raise InputError(f"expected one sympy relation, such as a > b or Eq(a, b), not {type(relation).__name__}")
        return relation.rel_op, self.encode(relation.lhs).tree, self.encode(relation.rhs).tree

    def _encode(self, node: sympy.Basic) -> _Encoded:
        self.depth += 1
        _limit(self.depth, MOST_DEPTH, "levels of brackets")
        encoded = self._by_kind(node)
        self.depth -= 1
        _limit(encoded.degree, MOST_DEGREE + 100, "as its degree")
        _limit(encoded.size, MOST_NODES, "terms and factors")
        _limit(encoded.height, MOST_DEPTH, "levels of brackets")
        return encoded

    def _by_kind(self, node: sympy.Basic) -> _Encoded:
        match node:
            case sympy.Symbol():
                return _Encoded(self._declare(node))
            case sympy.Rational() | sympy.Float():
                return _number(as_typed(node))
            case sympy.Add() | sympy.Mul():
                return _combined("+" if node.is_Add else "*", *map(self.encode, node.args))
            case sympy.Pow() if node.exp.is_Number and node.exp.is_finite:
                return self._power(self.encode(node.base), as_typed(node.exp))
            case Phi() | sympy.exp():
                return self._define(type(node).__name__, self.encode(node.args[0]))
            case sympy.Abs():
                return self._define("sqrt", _raised(self.encode(node.args[0]), 2))
            case sympy.Max() | sympy.Min():
                side = 1 if isinstance(node, sympy.Max) else -1
                return self.encode(functools.reduce(lambda a, b: _extreme(a, b, side), node.args))
            case sympy.Derivative() if not (done := node.doit()).has(sympy.Derivative):
                return self.encode(done)
        if node in (sympy.pi, sympy.E):
            return self._define("pi" if node is sympy.pi else "exp", _Encoded("1"))
        raise _unsupported("a symbolic power" if node.is_Pow else type(node).__name__)

    def _declare(self, symbol: sympy.Symbol) -> str:
        if symbol.name in s.NOTATION and symbol != getattr(s, symbol.name):
            raise InputError(f"this {symbol} is not the library's; use backdoor_theory.symbolic.symbols.{symbol}")
        if self.symbols.setdefault(symbol.name, symbol) != symbol or not symbol.name.isidentifier():
            raise InputError(f"each symbol needs a name of its own that is one word, but {symbol.name!r} is not")
        return symbol.name

    def _power(self, base: _Encoded, exponent: sympy.Rational) -> _Encoded:
        """A fractional power is a whole power times a root, so that the root is a common factor of a derivative."""
        if exponent.q == 1:
            return _raised(base, exponent.p)
        if exponent.q % 2:
            raise _unsupported("a root other than a square root")
        whole, fraction = divmod(exponent.p, exponent.q)
        root = self._power(self._define("sqrt", base), sympy.Rational(2 * fraction, exponent.q))
        return _combined("*", _raised(base, whole), root) if whole else root

    def _define(self, function: str, argument: _Encoded) -> _Encoded:
        _limit(len(self.definitions), MOST_DEFINITIONS, "roots and other functions")
        return _Encoded(self.definitions.setdefault((function, argument.tree), f"${len(self.definitions) + 1}"))


def _number(number: sympy.Rational) -> _Encoded:
    """A power of a long number costs as much as a polynomial of some degree."""
    digits = 0.302 * max(number.p.bit_length(), number.q.bit_length())
    _limit(digits, MOST_DIGITS, "digits in a number")
    return _Encoded(str(number), digits * MOST_DEGREE / MOST_DIGITS)


def _combined(operator: str, *parts: _Encoded) -> _Encoded:
    trees, degrees, sizes, heights = zip(*parts, strict=True)
    degree = max(degrees) if operator == "+" else sum(degrees)
    return _Encoded((operator, *trees), degree, sum(sizes) + 1, max(heights) + 1)


def _raised(base: _Encoded, exponent: int) -> _Encoded:
    _limit(abs(exponent), MOST_DEGREE, "as its degree")
    power = _Encoded(("^", base.tree, exponent), base.degree * abs(exponent), base.size + 1, base.height + 1)
    return base if exponent == 1 else power


def _extreme(a: sympy.Expr, b: sympy.Expr, side: int) -> sympy.Expr:
    """The larger of two numbers if `side` is 1, and the smaller if it is −1."""
    return (a + b + side * sympy.Abs(a - b, evaluate=False)) / 2


def _unsupported(kind: str) -> InputError:
    return InputError(
        f"the relation contains {kind}; only rational functions, square roots, Abs, Max, Min, exp and Phi are checked"
    )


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
