import ast
import json
import sys
from pathlib import Path

import pytest
import sympy

import backdoor_theory as bt
from backdoor_theory.symbolic.symbols import alpha, g_mumu, g_muv, g_vv, phi, tau
from verification import Certificate, check, checker

RELEASED = Path(__file__).parent.parent / "released" / "certificates"

# φ(1 − 2φ) ≤ 1/8, as format 1 stores it. Every later release must accept this text.
FORMAT_1 = """{"format": 1, "statement": {"variables": ["phi"],
"given": [[">", "phi", "0"], ["<", ["*", "2", "phi"], "1"]],
"relation": ["<=", ["*", "phi", ["+", "1", ["*", "-2", "phi"]]], "1/8"]},
"proof": ["*", "-2", ["^", ["+", "phi", "-1/4"], 2]], "denominators": []}"""


def accepts(relation, proof, given=(), denominators=()):
    statement = {"variables": ["x"], "given": given, "relation": relation}
    data = {"format": 1, "statement": statement, "proof": proof, "denominators": denominators}
    return Certificate.from_json(json.dumps(data)).verify()


def edits(node):
    """Every tree that differs from `node` in one number or exponent."""
    if isinstance(node, tuple):
        for i, part in enumerate(node[1:], 1):
            yield from ((*node[:i], edit, *node[i + 1 :]) for edit in edits(part))
    elif isinstance(node, int):
        yield node + 1
    elif node.lstrip("-")[0].isdigit():
        yield from (str(-sympy.Rational(node)), str(sympy.Rational(node) + 1))


def test_the_checker_imports_only_the_standard_library():
    files = Path(checker.__file__).parent.glob("*.py")
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [name.name for node in nodes if isinstance(node, ast.Import) for name in node.names]
    assert {
        module.split(".")[0] for module in modules if not module.startswith(checker.__name__)
    } <= sys.stdlib_module_names
    assert not any(isinstance(node, ast.Constant) and isinstance(node.value, float) for node in nodes)


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.json")), ids=lambda path: path.stem)
def test_certificates_written_by_the_first_release_verify(path):
    certificate = Certificate.from_json(path.read_text())
    assert certificate.verify()
    assert json.loads(certificate.to_json()) == json.loads(path.read_text())


def test_format_1_opens():
    assert Certificate.from_json(FORMAT_1).verify(phi * (1 - 2 * phi) <= sympy.Rational(1, 8))
    assert not Certificate.from_json(FORMAT_1).verify(phi * (1 - 2 * phi) < sympy.Rational(1, 8))


@pytest.mark.parametrize("text", ["", "[1]", "{}", FORMAT_1.replace('"format": 1', '"format": 2'), "[" * 10**5])
def test_other_text_is_refused(text):
    with pytest.raises(bt.InputError):
        Certificate.from_json(text)


@pytest.mark.parametrize(
    "relation", [g_mumu + g_vv > 2 * g_muv, alpha**5 - 3 * alpha**2 + 3 > 0, tau / (1 - phi) < 2 * tau], ids=str
)
def test_every_edit_of_a_proof_is_rejected(relation):
    certificate = check(relation).certificate
    tampered = [certificate.evidence | {"proof": proof} for proof in edits(certificate.evidence["proof"])]
    assert certificate.verify(relation)
    assert len(tampered) > 5
    assert not any(Certificate(certificate.statement, evidence).verify(relation) for evidence in tampered)


def test_a_certificate_holds_only_under_its_own_hypotheses():
    certificate = check(alpha**2 > alpha, given=[alpha > 1]).certificate
    assert certificate.verify(alpha**2 > alpha, given=[alpha > 1])
    assert not certificate.verify(alpha**2 > alpha)
    assert not certificate.verify(alpha**2 > alpha, given=[alpha >= 1])


@pytest.mark.parametrize("witness", [{"phi": "1/8"}, {"phi": "1/2"}, {"phi": "1/0"}, {"phi": 0.4}, {}, None])
def test_a_wrong_witness_is_rejected(witness):
    certificate = check(4 * phi < 1).certificate
    assert certificate.verify(4 * phi < 1)
    assert not Certificate(certificate.statement, {"witness": witness}).verify()


SQUARE, INVERSE = ["^", "x", 2], ["^", "x", -2]


def test_sound_proofs_are_accepted():
    assert accepts([">=", SQUARE, "0"], SQUARE)
    assert accepts([">=", SQUARE, "0"], ["cases", "#t", "x", ["*", "#t", "#t"], ["*", "#t", "#t"]])
    assert accepts([">", INVERSE, "0"], INVERSE, [[">", "x", "0"]], [["x", "x"]])


@pytest.mark.parametrize(
    ("relation", "proof"),
    [
        ([">", SQUARE, "0"], SQUARE),  # it may be zero
        ([">=", "x", "0"], "x"),
        ([">=", "x", "0"], ["cases", "#t", "x", "#t", "#t"]),  # the cases differ
        ([">=", "x", "0"], ["cases", "#t", "x", "#t", ["*", "-1", "#t"]]),  # one case is negative
        ([">", SQUARE, "0"], ["cases", "#t", "x", ["^", "#t", 2], ["^", "#t", 2]]),  # the boundary is in a case
        ([">=", "x", "0"], ["let", "x", SQUARE, "x"]),  # a variable is redefined
        ([">=", "-1", "0"], ["let", "-1", "1", "-1"]),  # a number is redefined
        ([">=", INVERSE, "0"], INVERSE),  # a pole
        ([">", ["*", SQUARE, INVERSE], "0"], "1"),  # a pole that cancels
        ([">=", "x", "0"], ["^", SQUARE, 0.5]),
        ([">=", "x", "0"], "@0"),  # no such hypothesis
        (["==", "x", "0"], "0"),
        ([">", "x", "0"], ["^", ["^", "2", 10**6], 10**6]),
        ([">", "x", "0"], None),
    ],
)
def test_unsound_proofs_are_rejected(relation, proof):
    assert not accepts(relation, proof)
