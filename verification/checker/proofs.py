"""Checks a proof: an expression that equals left − right, and whose sign can be read from its shape.

Each name stands for a real number at every point of the domain. An expression is accepted only if it is defined at all
those points, so two that are equal as rational functions have equal values there. Besides the forms of a statement, a
proof may use these:

- ``"@i"``: the left minus the right side of hypothesis i;
- ``"@$1"``: $1² − argument, which is zero, if $1 is a square root, and 1 − $1, which is positive, if it is Φ;
- ``("let", name, definition, body)``;
- ``("cases", name, pivot, first, second)``: in `first` the name is the pivot, which is ≥ 0; in `second` it is minus
  the pivot, and > 0;
- ``("both", first, second)``: one value written in two ways, so that it has only the signs that both allow;
- ``("apply", name, other, proof)`` and ``("invert", name, other, proof)``: see `Context.comparison`.
"""

from collections.abc import Callable, Mapping
from functools import reduce

from verification.checker import intervals
from verification.checker.field import Field, Value
from verification.checker.trees import SIGNS, Tree, denominators, minus, number, parts, require, sign

ANY_SIGN = {-1, 0, 1}


class Context:
    """What is known on the domain of a statement, which is where its hypotheses are defined and true."""

    def __init__(self, statement: Mapping[str, Tree], tick: Callable[[], None]) -> None:
        self.definitions = {name: (function, of) for name, function, of in statement.get("definitions", ())}
        #: Each name is either a variable of the field, or stands for an expression.
        self.variables = {name: i for i, name in enumerate([*statement["variables"], *self.definitions])}
        self.meanings: dict[str, Tree] = {}
        #: The names that are known to be defined, each with the signs that it can take.
        self.signs = dict.fromkeys(statement["variables"], ANY_SIGN)
        self.nonzero: set[Tree] = set()
        self.field, self.tick = Field(len(self.variables), tick), tick
        self.values: dict[Tree, Value] = {}
        for i, (operator, left, right) in enumerate(statement["given"]):
            self._assume_defined(minus(left, right))
            self.meanings[f"@{i}"], self.signs[f"@{i}"] = minus(left, right), SIGNS[operator]
            if left in statement["variables"] and right == "0":
                self.signs[left] = self.signs[left] & SIGNS[operator]

    def take(self, step: Tree) -> None:
        """Check one of the steps that come before the proof, and learn from it."""
        match step:
            case ("nonzero", denominator, proof):
                self.establish(denominator, "!=", proof)
                self.nonzero.add(denominator)
            case ("define", name, proof):
                function, argument = self.definitions[name]
                self.require_defined(argument)
                self._define(name, self.establish(argument, ">=", proof) if function == "sqrt" else {1})
            case ("solve", old, expression, proof):  # a variable is eliminated by an equality
                self._signs(expression, self.signs)
                self.establish(minus(old, expression), "==", proof)
                self._replace(old, expression)
            case ("change", old, new, definition, inverse):  # a new variable takes the place of an old one
                self.establish(old, None, ("let", new, definition, inverse))
                self.signs[new] = self._signs(definition, self.signs)
                self.variables[new] = self._replace(old, inverse)
            case _:
                require(False, "a step has a form that is not known")

    def establish(self, expression: Tree, operator: str | None, proof: Tree) -> set[int]:
        """Require that `proof` equals `expression` and visibly has a sign that `operator` allows. Return its signs."""
        signs = self._signs(proof, self.signs)
        require(operator is None or signs <= SIGNS[operator], f"the proof is not visibly {operator} 0")
        self._common_value(expression, proof, self.values)
        return signs

    def require_defined(self, expression: Tree) -> None:
        require(self.nonzero.issuperset(denominators(expression)), "a denominator is not shown to be nonzero")
        self.require_functions_defined(expression)

    def require_functions_defined(self, expression: Tree) -> None:
        names = {part for part in parts(expression) if isinstance(part, str)} & self.definitions.keys()
        require(names <= self.signs.keys(), "a function is not shown to be defined")

    def comparison(self, direction: str, name: str, other: Tree) -> tuple[Tree, Tree, set[int]]:
        """What a step of monotonicity concludes, what it needs a proof for, and the signs of their discrepancy.

        Let `name` be F(a), for F = Φ or exp. `other` gives an argument b and a value B, which is F(b) or near it. As F
        rises, F(a) − F(b) has the sign of a − b. "apply" goes from a − b to F(a) − B, and "invert" goes back.
        """
        function, argument = self.definitions[name]
        require(function in ("Phi", "exp") and name in self.signs, "the function is not known to rise")
        match other:
            case ("number", b, value):
                error = intervals.signs(intervals.apply(function, (number(b),)), (number(value),))
            case ("same", value) if value in self.signs and self.definitions[value][0] == function:
                b, error = self.definitions[value][1], {0}
            case ("mirror", twin) if twin in self.signs and self.definitions[twin][0] == function == "Phi":
                b, value, error = minus("0", self.definitions[twin][1]), minus("1", twin), {0}  # Φ(−b) = 1 − Φ(b)
            case _:
                require(False, "the two values cannot be compared")
        if direction == "apply":
            return minus(name, value), minus(argument, b), error
        return minus(argument, b), minus(name, value), {-s for s in error}

    def _assume_defined(self, expression: Tree) -> None:
        self.nonzero.update(denominators(expression))
        for name in (part for part in parts(expression) if isinstance(part, str)):
            if name in self.definitions and name not in self.signs:
                function, argument = self.definitions[name]
                self._assume_defined(argument)
                self._define(name, {0, 1} if function == "sqrt" else {1})

    def _define(self, name: str, signs: set[int]) -> None:
        function, argument = self.definitions[name]
        self.signs[name] = signs
        if function == "sqrt":
            self.meanings[f"@{name}"], self.signs[f"@{name}"] = minus(("^", name, 2), argument), {0}
        if function == "Phi":
            self.meanings[f"@{name}"], self.signs[f"@{name}"] = minus("1", name), {1}

    def _replace(self, variable: str, expression: Tree) -> int:
        """Let a variable stand for an expression from now on, and return its place in the field."""
        require(variable in self.signs, "a function is not shown to be defined")
        self.meanings[variable], self.values = expression, {}
        return self.variables.pop(variable)

    def _signs(self, node: Tree, known: dict[str, set[int]]) -> set[int]:
        """The signs that `node` can take, judged by its shape. It is rejected if it might be undefined."""
        match node:
            case str():
                return known[node] if node in known else {sign(number(node))}
            case ("+", *terms):
                return _signs_of_sum([self._signs(term, known) for term in terms])
            case ("*", *factors):
                found = (self._signs(factor, known) for factor in factors)
                return reduce(lambda a, b: {i * j for i in a for j in b}, found, {1})
            case ("^", base, int(exponent)):
                signs = self._signs(base, known)
                require(exponent >= 0 or 0 not in signs, "the proof may divide by zero")
                return {s ** abs(exponent) for s in signs}
            case ("let", name, definition, body):
                return self._signs(body, _with(known, name, self._signs(definition, known)))
            case ("cases", name, pivot, first, second):
                self._signs(pivot, known)
                return self._signs(first, _with(known, name, {0, 1})) | self._signs(second, _with(known, name, {1}))
            case ("both", first, second):
                return self._signs(first, known) & self._signs(second, known)
            case ("apply" | "invert" as direction, name, other, proof):
                return _signs_of_sum([self._signs(proof, known), self.comparison(direction, name, other)[2]])
        raise TypeError("the proof has a form that is not known")

    def _value(self, node: Tree, known: dict[Tree, Value]) -> Value:
        """`known` holds the values of the names that a proof has bound, and remembers those of the nodes met."""
        if node not in known:
            self.tick()
            known[node] = self._evaluate(node, known)
        return known[node]

    def _evaluate(self, node: Tree, known: dict[Tree, Value]) -> Value:
        match node:
            case str() if node in self.variables:
                return self.field.variable(self.variables[node])
            case str():
                return self._value(self.meanings[node], self.values) if node in self.meanings else (number(node), {})
            case ("+", *terms):
                return self.field.total(self._value(term, known) for term in terms)
            case ("*", *factors):
                return self.field.product(self._value(factor, known) for factor in factors)
            case ("^", base, int(exponent)):
                return self.field.power(self._value(base, known), exponent)
            case ("let", name, definition, body):
                return self._value(body, _with(known, name, self._value(definition, known)))
            case ("cases", name, pivot, first, second):
                return self._common_value(("let", name, pivot, first), ("let", name, minus("0", pivot), second), known)
            case ("both", first, second):
                return self._common_value(first, second, known)
            case ("apply" | "invert" as direction, name, other, proof):
                conclusion, premise, _ = self.comparison(direction, name, other)
                self._common_value(premise, proof, known)
                return self._value(conclusion, known)
        raise TypeError("an expression has a form that is not known")

    def _common_value(self, first: Tree, second: Tree, known: dict[Tree, Value]) -> Value:
        value = self._value(first, known)
        require(self.field.same(value, self._value(second, known)), "an identity is false")
        return value


def _with(known: dict[Tree, Tree], name: str, meaning: object) -> dict[Tree, Tree]:
    require(name.startswith("#") and name not in known, "a new name must be fresh and start with #")
    return known | {name: meaning}


def _signs_of_sum(terms: list[set[int]]) -> set[int]:
    nonzero = set[int]().union(*terms) - {0}
    return nonzero | {0} if len(nonzero) == 2 or all(0 in signs for signs in terms) else nonzero
