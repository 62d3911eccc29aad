"""Shows verdicts and their evidence, as plain text or as Markdown with mathematics."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import sympy

from backdoor_theory.symbolic import printing
from verification.statements import Tree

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


def evidence(found: Any, style: Style, given: Any) -> Iterator[str]:
    def show(left: Any, operator: str, right: Any) -> str:
        sides = [style.expression(side) if _short(side) else style.dots for side in (left, right)]
        return style.maths.format(f" {style.operators.get(operator, operator)} ".join(sides))

    if isinstance(found.relation, sympy.Rel) and any(
        _short(side) and side.free_symbols for side in found.relation.args
    ):
        shown = [show(r.lhs, r.rel_op, r.rhs) for r in (found.relation, *given)]
        yield shown[0] + " if " * bool(given) + " and ".join(shown[1:])
    if found.reason:
        yield style.prose(f"{found.reason[0].upper()}{found.reason[1:]}.")
    if found.witness:
        point = ", ".join(show(x, "==", value) for x, value in found.witness.items())
        left, right = (side.doit().xreplace(found.witness) for side in found.relation.args)
        yield f"Witness: {point}. There it reads {show(left, found.relation.rel_op, right)}, which is false."
    elif found.certificate and found.symbols:
        proof = found.certificate.evidence["proof"]
        leaves = list(_leaves(proof))
        if proof == "0":
            yield "Certificate: left − right expands to zero."
        elif "cases" in leaves or len(leaves) > 1.5 * LONGEST:
            cases = f" in {leaves.count('cases') + 1} cases" * ("cases" in leaves)
            yield f"Certificate: left − right is rewritten{cases} so that its sign is visible ({len(leaves)} symbols)."
        else:
            names = dict(found.symbols)
            for i, (_, left, right) in enumerate(found.certificate.statement["given"]):
                names[f"@{i}"] = _expression(left, names, {}) - _expression(right, names, {})
            definitions: dict[sympy.Symbol, sympy.Expr] = {}
            body = style.maths.format(style.expression(_expression(proof, names, definitions)))
            where = ", ".join(show(name, "==", value) for name, value in definitions.items())
            yield f"Certificate: left − right is {body}{', where ' * bool(where)}{where}."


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
