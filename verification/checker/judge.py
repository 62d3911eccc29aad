"""Accepts or rejects a proof or a witness.

An expression is a rational such as ``"-3/4"``, a name, ``("+", ...)``, ``("*", ...)`` or ``("^", base, integer)``.
A proof rewrites left − right as an expression whose sign can be read off. It may also use ``"@i"``, the left minus the
right side of hypothesis i, and two more forms:

- ``("let", name, definition, body)``;
- ``("cases", name, pivot, first, second)``: in `first` the name is the pivot, which is ≥ 0; in `second` it is minus
  the pivot, and > 0.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from functools import reduce
from operator import add, sub
from typing import Any

Polynomial = frozenset[tuple[tuple[int, ...], int]]  # pairs of exponents and a coefficient
Value = tuple[Fraction, dict[Polynomial, int]]  # a rational function: a number times powers of polynomials

SIGNS = {">": {1}, ">=": {0, 1}, "<": {-1}, "<=": {-1, 0}, "==": {0}, "!=": {-1, 1}}
MOST_BITS = 10**6


class Rejected(Exception):
    """The certificate does not establish what it says."""


def verify(statement: Mapping[str, Any], evidence: Mapping[str, Any], tick: Callable[[], None] = lambda: None) -> None:
    """Raise `Rejected` unless `evidence` proves or refutes `statement`. `tick` is called often, and may interrupt."""
    try:
        _require(all(name.isidentifier() for name in statement["variables"]), "a variable's name is not a word")
        (_check_witness if "witness" in evidence else _check_proof)(statement, evidence, tick)
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise Rejected(f"the certificate is malformed ({type(error).__name__}: {error})") from error


def _check_witness(statement: Mapping[str, Any], evidence: Mapping[str, Any], tick: Callable[[], None]) -> None:
    field = _Field(0, tick)
    point: dict[Any, Value] = {name: (_number(evidence["witness"][name]), {}) for name in statement["variables"]}

    def holds(relation: Any) -> bool:
        return _sign(field.value(_difference(relation), point)[0]) in SIGNS[relation[0]]

    _require(all(map(holds, statement["given"])), "the witness lies outside the domain")
    _require(not holds(statement["relation"]), "the relation holds at the witness")


def _check_proof(statement: Mapping[str, Any], evidence: Mapping[str, Any], tick: Callable[[], None]) -> None:
    names, relation = statement["variables"], statement["relation"]
    field = _Field(len(names), tick)
    values: dict[Any, Value] = {name: field.variable(i) for i, name in enumerate(names)}
    signs = {name: {-1, 0, 1} for name in names}
    for i, hypothesis in enumerate(statement["given"]):
        operator, left, right = hypothesis
        values[f"@{i}"], signs[f"@{i}"] = field.value(_difference(hypothesis), values), SIGNS[operator]
        if left in names and right == "0":
            signs[left] = signs[left] & SIGNS[operator]

    def establish(expression: Any, operator: str, proof: Any) -> None:
        _require(_signs(proof, signs) <= SIGNS[operator], f"the proof is not visibly {operator} 0")
        _require(field.same(field.value(expression, values), field.value(proof, values)), "the identity is false")

    establish(_difference(relation), relation[0], evidence["proof"])
    if relation[0] != "==":  # an equality is one of rational functions; anything else must be defined everywhere
        proofs = dict(evidence["denominators"])
        for base in set(_denominators(_difference(relation))):
            _require(base in proofs, "a denominator is not shown to be nonzero")
            establish(base, "!=", proofs[base])


def _signs(node: Any, known: dict[str, set[int]]) -> set[int]:
    """The signs that `node` can take, judged by its shape. It is rejected if it might divide by zero."""
    match node:
        case str():
            return known[node] if node in known else {_sign(_number(node))}
        case ("+", *terms):
            found = [_signs(term, known) for term in terms]
            nonzero = set().union(*found) - {0}
            return nonzero | {0} if len(nonzero) == 2 or all(0 in signs for signs in found) else nonzero
        case ("*", *factors):
            return reduce(lambda a, b: {i * j for i in a for j in b}, (_signs(f, known) for f in factors), {1})
        case ("^", base, int(exponent)):
            signs = _signs(base, known)
            _require(exponent >= 0 or 0 not in signs, "the proof may divide by zero")
            return {sign ** abs(exponent) for sign in signs}
        case ("let", name, definition, body):
            return _signs(body, known | {name: _signs(definition, known)})
        case ("cases", name, pivot, first, second):
            _signs(pivot, known)
            return _signs(first, known | {name: {0, 1}}) | _signs(second, known | {name: {1}})
    raise Rejected("the proof has a form that is not known")


def _denominators(node: Any) -> Iterator[Any]:
    match node:
        case ("^", base, exponent):
            yield from _denominators(base)
            if exponent < 0:
                yield base
        case ("+" | "*", *parts):
            for part in parts:
                yield from _denominators(part)
        case _:
            _require(isinstance(node, str), "the statement has a form that is not known")


class _Field:
    """Rational functions of `size` variables. Products stay unexpanded until they are added."""

    def __init__(self, size: int, tick: Callable[[], None]) -> None:
        self.size, self.tick = size, tick
        self.powers: dict[tuple[Polynomial, int], Polynomial] = {}
        self.one: Polynomial = frozenset({((0,) * size, 1)})
        self.units = [frozenset({(tuple(int(i == j) for j in range(size)), 1)}) for i in range(size)]

    def variable(self, index: int) -> Value:
        return Fraction(1), {self.units[index]: 1}

    def value(self, node: Any, known: dict[Any, Value]) -> Value:
        """`known` holds the values of the names in scope, and remembers those of the nodes met."""
        if node not in known:
            self.tick()
            known[node] = self._evaluate(node, known)
        return known[node]

    def same(self, a: Value, b: Value) -> bool:
        return self._sum([a, (-b[0], b[1])])[0] == 0

    def _evaluate(self, node: Any, known: dict[Any, Value]) -> Value:
        def bound(name: str, definition: Any, body: Any) -> Value:
            _require(name.startswith("#") and name not in known, "a new name must be fresh and start with #")
            return self.value(body, known | {name: self.value(definition, known)})

        match node:
            case str():
                return _number(node), {}
            case ("+", *terms):
                return self._sum([self.value(term, known) for term in terms])
            case ("*", *factors):
                scale, powers = Fraction(1), dict[Polynomial, int]()
                for number, parts in (self.value(factor, known) for factor in factors):
                    scale *= number
                    powers |= {p: powers.get(p, 0) + e for p, e in parts.items()}
                return scale, {p: e for p, e in powers.items() if e}
            case ("^", base, int(exponent)):
                scale, powers = self.value(base, known)
                size = (scale.numerator * scale.denominator).bit_length()
                _require(size * abs(exponent) <= MOST_BITS, "a power is too large to check")
                return scale**exponent, {p: e * exponent for p, e in powers.items()}
            case ("let", name, definition, body):
                return bound(name, definition, body)
            case ("cases", name, pivot, first, second):
                value = bound(name, pivot, first)
                _require(self.same(value, bound(name, ("*", "-1", pivot), second)), "two cases differ in value")
                return value
        raise Rejected("an expression has a form that is not known")

    def _sum(self, terms: list[Value]) -> Value:
        terms = [term for term in terms if term[0]]
        shared = {p: min(powers.get(p, 0) for _, powers in terms) for p in {p for _, ps in terms for p in ps}}
        denominator = math.lcm(*(scale.denominator for scale, _ in terms))
        total: dict[tuple[int, ...], int] = {}
        for scale, powers in terms:
            rest = [self._power(p, n) for p, e in shared.items() if (n := powers.get(p, 0) - e)]
            weight = int(scale * denominator)
            for monomial, c in reduce(self._multiply, sorted(rest, key=len), self.one):
                total[monomial] = total.get(monomial, 0) + weight * c
        total = {monomial: c for monomial, c in total.items() if c}
        if not total:
            return Fraction(0), {}
        # Take out the common number and monomial, so that equal factors are recognised later.
        content = math.gcd(*total.values()) * _sign(total[max(total)])
        lowest = [min(column) for column in zip(*total, strict=True)]
        primitive = frozenset((tuple(map(sub, monomial, lowest)), c // content) for monomial, c in total.items())
        for p, e in [*zip(self.units, lowest, strict=True), (primitive, 1)]:
            shared[p] = shared.get(p, 0) + e
        return Fraction(content, denominator), {p: e for p, e in shared.items() if e and p != self.one}

    def _power(self, p: Polynomial, exponent: int) -> Polynomial:
        if exponent > 1 and (p, exponent) not in self.powers:
            half = exponent // 2
            self.powers[p, exponent] = self._multiply(self._power(p, half), self._power(p, exponent - half))
        return self.powers.get((p, exponent), p)

    def _multiply(self, a: Polynomial, b: Polynomial) -> Polynomial:
        product: dict[tuple[int, ...], int] = {}
        for m, c in a:
            self.tick()
            for n, d in b:
                monomial = tuple(map(add, m, n))
                product[monomial] = product.get(monomial, 0) + c * d
        return frozenset(product.items())


def _difference(relation: Any) -> Any:
    return ("+", relation[1], ("*", "-1", relation[2]))


def _number(text: str) -> Fraction:
    return Fraction(*map(int, text.split("/")))


def _sign(number: Fraction | int) -> int:
    return (number > 0) - (number < 0)


def _require(condition: bool, complaint: str) -> None:
    if not condition:
        raise Rejected(complaint)
