"""Shows relations and their evidence, as plain text or as Markdown with mathematics."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import sympy

from backdoor_theory.symbolic import printing
from verification.certificates import Certificate
from verification.checker.trees import Tree

LONGEST = 90  # a formula with more symbols and operators than this is left out


class Style(NamedTuple):
    expression: Callable[[Any], str]
    operators: dict[str, str]
    dots: str
    maths: str
    strong: str
    prose: Callable[[str], str]
    newline: str


TEXT = Style(printing.text, {">=": "≥", "<=": "≤", "==": "=", "!=": "≠"}, "…", "{}", "{}", str, "\n")
MARKDOWN = Style(
    printing.latex,
    {">=": r"\ge", "<=": r"\le", "==": "=", "!=": r"\ne"},
    r"\cdots",
    "${}$",
    "**{}**",
    lambda text: re.sub(r"([*_<\[])", r"\\\1", text),
    "\n\n",
)


def comparison(left: sympy.Expr, operator: str, right: sympy.Expr, style: Style) -> str:
    sides = [style.expression(side) if _short(side) else style.dots for side in (left, right)]
    return style.maths.format(f" {style.operators.get(operator, operator)} ".join(sides))


def claim(relation: Any, given: Sequence[Any], style: Style) -> str | None:
    """The relation with its hypotheses, unless there is nothing in it that is short enough to show."""
    if not (isinstance(relation, sympy.Rel) and any(_short(side) and side.free_symbols for side in relation.args)):
        return None
    first, *hypotheses = (comparison(r.lhs, r.rel_op, r.rhs, style) for r in (relation, *given))
    return f"{first} if {' and '.join(hypotheses)}" if hypotheses else first


def witness(point: dict[sympy.Symbol, sympy.Rational], relation: Any, style: Style) -> str:
    place = ", ".join(comparison(x, "==", value, style) for x, value in point.items())
    left, right = (_value(side, point) for side in relation.args)
    return f"Witness: {place}. There it reads {comparison(left, relation.rel_op, right, style)}, which is false."


def proof(certificate: Certificate, symbols: dict[str, sympy.Symbol], style: Style) -> str:
    """The proof as a formula if it is short and rational, and otherwise a description of it."""
    tree, steps = certificate.evidence["proof"], certificate.evidence.get("steps", ())
    if tree == "0":
        return "Certificate: left − right expands to zero."
    for step in reversed(steps):
        tree = ("let", step[2], step[3], tree) if step[0] == "change" else tree
    leaves = list(_leaves(tree))
    plain = {"cases", "both"}.isdisjoint(leaves) and not any(step[0] == "solve" for step in steps)
    names: dict[str, Any] = dict(symbols)
    if "definitions" in certificate.statement or not plain or len(leaves) > 1.5 * LONGEST:
        cases = f" in {leaves.count('cases') + 1} cases" if "cases" in leaves else ""
        return f"Certificate: left − right is rewritten{cases} so that its sign is visible ({len(leaves)} symbols)."
    names |= {name: sympy.Symbol(name) for name in certificate.statement["variables"] if name not in names}
    for i, (_, left, right) in enumerate(certificate.statement["given"]):
        names[f"@{i}"] = _expression(left, names, {}) - _expression(right, names, {})
    definitions: dict[sympy.Symbol, sympy.Expr] = {}
    body = style.maths.format(style.expression(_expression(tree, names, definitions)))
    where = ", ".join(comparison(name, "==", value, style) for name, value in definitions.items())
    return f"Certificate: left − right is {body}, where {where}." if where else f"Certificate: left − right is {body}."


def _value(side: sympy.Expr, point: dict[sympy.Symbol, sympy.Rational]) -> sympy.Expr:
    """Exact if the side is a rational function, and otherwise to six digits."""
    side = side.doit()
    return side.xreplace(point) if side.is_rational_function() else side.evalf(6, subs=point)


def _short(expression: sympy.Expr) -> bool:
    return all(count < LONGEST for count, _ in enumerate(sympy.preorder_traversal(expression)))


def _leaves(tree: Tree) -> Iterator[Any]:
    if isinstance(tree, tuple):
        for part in tree:
            yield from _leaves(part)
    else:
        yield tree


def _expression(tree: Tree, names: dict[str, Any], definitions: dict[sympy.Symbol, sympy.Expr]) -> sympy.Expr:
    """A proof without cases as a sympy expression. The names that it uses go into `definitions`."""
    match tree:
        case ("let", name, definition, body):
            letter = sympy.Symbol(f"u_{name[1:]}")
            value = _expression(body, names | {name: letter}, definitions)
            if any(used.has(letter) for used in (value, *definitions.values())):
                definitions[letter] = _expression(definition, names, definitions)
            return value
        case ("^", base, exponent):
            return _expression(base, names, definitions) ** exponent
        case ("+" | "*" as operator, *parts):
            return (sympy.Add if operator == "+" else sympy.Mul)(
                *(_expression(part, names, definitions) for part in parts)
            )
    return names[tree] if tree in names else sympy.Rational(tree)
