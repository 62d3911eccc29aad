import ast
import contextlib
import itertools
import json
import sys
from fractions import Fraction
from pathlib import Path

import mpmath
import pytest
import sympy

import backdoor_theory as bt
from backdoor_theory.symbolic import Phi
from backdoor_theory.symbolic.symbols import alpha, g_mumu, g_muv, g_vv, phi, tau
from verification import Certificate, check, checker
from verification.checker import intervals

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
    if isinstance(node, tuple) and node != ("^", "-1", 2):
        for i, part in enumerate(node):
            yield from ((*node[:i], edit, *node[i + 1 :]) for edit in edits(part))
    elif isinstance(node, int):
        yield node + 1
    elif isinstance(node, str) and node.lstrip("-")[0].isdigit():
        yield from {str(-sympy.Rational(node)), str(sympy.Rational(node) + 1)} - {node}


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


def test_a_released_certificate_verifies_against_its_relation():
    def released(name):
        return Certificate.from_json((RELEASED / f"{name}.json").read_text())

    h_v = bt.symbolic.h_v("general")
    assert released("mean_margin").verify(bt.symbolic.h_mu("orthogonal") < 1)
    assert released("given").verify(h_v > 0, given=[g_muv >= 0])
    assert not released("given").verify(h_v > 0)
    assert released("witness").verify(h_v > 0)


def test_format_1_opens():
    assert Certificate.from_json(FORMAT_1).verify(phi * (1 - 2 * phi) <= sympy.Rational(1, 8))
    assert not Certificate.from_json(FORMAT_1).verify(phi * (1 - 2 * phi) < sympy.Rational(1, 8))


@pytest.mark.parametrize("text", ["", "[1]", "{}", FORMAT_1.replace('"format": 1', '"format": 3'), "[" * 10**5])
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
    assert len(tampered) > 3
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


NEW_STEPS = {
    "a root": (sympy.sqrt(alpha**2 + 1) > alpha, []),
    "a root in cases": (sympy.sqrt(g_mumu * g_vv) > g_muv, []),
    "a root in a hypothesis": (alpha**2 < phi + 1, [alpha < sympy.sqrt(phi + 1)]),
    "a perfect square": (sympy.Abs(alpha - 1) < alpha, [alpha > 1]),
    "Φ rises": (Phi(2 * alpha) > Phi(alpha), []),
    "Φ is symmetric": (Phi(alpha + 2) + Phi(-alpha - 1) > 1, []),
    "Φ in a hypothesis": (alpha > 1, [Phi(alpha) > sympy.Rational(9, 10)]),
    "the density": (Phi(alpha * phi - 1).diff(alpha) * (1 - 2 * phi) > 0, []),
    "an equality": (alpha > 2, [sympy.Eq(alpha * phi, 1)]),
    "not equal": (g_muv**2 * alpha > 0, [sympy.Ne(g_muv, 0)]),
}


def holds_at_sample_points(statement):
    """Evaluates a statement with mpmath, which shares nothing with the checker."""
    functions = {"sqrt": mpmath.sqrt, "exp": mpmath.exp, "Phi": mpmath.ncdf, "pi": lambda _: mpmath.pi}

    def value(node):
        if isinstance(node, str):
            return known[node] if node in known else mpmath.mpf(node)
        if node[0] == "^":
            return value(node[1]) ** node[2]
        return (mpmath.fsum if node[0] == "+" else mpmath.fprod)(map(value, node[1:]))

    def holds(operator, left, right):
        return mpmath.sign(mpmath.chop(value(left) - value(right), 1e-30)) in checker.trees.SIGNS[operator]

    for point in itertools.product([-3, -1, 0, 0.125, 0.25, 0.5, 1, 4], repeat=len(statement["variables"])):
        known = dict(zip(statement["variables"], map(mpmath.mpf, point), strict=True))
        with mpmath.workdps(50), contextlib.suppress(ZeroDivisionError):
            for name, function, argument in statement.get("definitions", ()):
                known[name] = functions[function](value(argument))
            real = all(isinstance(x, mpmath.mpf) for x in known.values())
            if real and all(itertools.starmap(holds, statement["given"])) and not holds(*statement["relation"]):
                return False
    return True


@pytest.mark.parametrize("name", NEW_STEPS)
def test_a_proof_of_format_2_is_tied_to_its_numbers(name):
    relation, given = NEW_STEPS[name]
    certificate = Certificate.from_json(check(relation, given, seconds=60).certificate.to_json())
    statement, evidence = certificate.statement, certificate.evidence
    assert (certificate.format, certificate.verify(relation, given)) == (2, True)
    assert not certificate.verify(relation.negated, given)
    assert not given or not certificate.verify(relation)
    for proof in edits(evidence["proof"]):
        assert not Certificate(statement, evidence | {"proof": proof}).verify(), proof
    # An edit of the statement may leave the proof valid, but then the edited statement must be true.
    edited = [statement | {key: edit} for key in statement.keys() - {"reasons"} for edit in edits(statement[key])]
    accepted = [other for other in edited if Certificate(other, evidence).verify()]
    assert len(accepted) < len(edited)
    assert all(map(holds_at_sample_points, accepted))


def test_format_1_cannot_hold_the_new_steps():
    text = check(sympy.sqrt(alpha**2 + 1) > alpha).certificate.to_json()
    with pytest.raises(bt.InputError, match="format 2"):
        Certificate.from_json(text.replace('"format": 2', '"format": 1'))


def test_a_witness_must_be_a_model():
    certificate = check(tau < phi).certificate
    assert certificate.verify(tau < phi)
    assert not Certificate(certificate.statement, {"witness": {"phi": "1/4", "tau": "2"}}).verify(tau < phi)


ROOT, NORMAL, TWIN = ("$1", "sqrt", "x"), ("$1", "Phi", "x"), ("$2", "exp", ("*", "-1", "x"))
DEFINE, POSITIVE = ("define", "$1", "x"), (">", "x", "0")
BOTH = [DEFINE, ("define", "$2", "1")]


def accepts_steps(definitions, relation, steps, proof, given=(), **more):
    statement = {"variables": ("x",), "definitions": definitions, "given": given, "relation": relation}
    return Certificate(statement, {"steps": steps, "proof": proof, "denominators": (), **more}).verify()


def test_sound_steps_are_accepted():
    assert accepts_steps([ROOT], (">", "$1", "0"), [DEFINE], "$1", [POSITIVE])
    assert accepts_steps(
        [NORMAL], (">", "$1", "1/2"), [DEFINE], ("apply", "$1", ("number", "0", "1/2"), "x"), [POSITIVE]
    )
    assert accepts_steps([], (">", "x", "0"), [("solve", "x", "1", "@0")], "1", [("==", "x", "1")])
    assert accepts_steps(
        [], (">", "x", "0"), [("change", "x", "#t", "@0", ("+", "#t", "1"))], ("+", "#t", "1"), [(">", "x", "1")]
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ([ROOT], (">=", "$1", "0"), [], "$1"),  # the root is never defined
        ([ROOT], (">=", "$1", "0"), [DEFINE], "$1"),  # its radicand may be negative
        ([ROOT], (">", "$1", "0"), [DEFINE], "$1", [(">=", "x", "0")]),  # it may be zero
        ([ROOT], (">=", "x", "0"), [], ("+", ("^", "$1", 2), ("*", "-1", "@$1"))),  # its equation comes too early
        ([ROOT], ("==", ("*", "0", "$1"), "0"), [], "0"),
        ([("$1", "sqrt", "$1")], (">=", "$1", "0"), [], "$1", [(">", "$1", "0")]),  # a circular definition
        ([("$1", "exp", ("^", "x", -1))], (">", "$1", "0"), [DEFINE], "$1"),  # a pole in the argument
        ([("$1", "log", "x")], (">", "$1", "0"), [DEFINE], "$1"),
        ([("x", "exp", "1")], (">", "x", "0"), [("define", "x", "1")], "x"),
        ([NORMAL], (">", "$1", "3/5"), [DEFINE], ("apply", "$1", ("number", "0", "3/5"), "x"), [POSITIVE]),
        ([NORMAL], (">", "x", "0"), [], ("invert", "$1", ("number", "0", "2/5"), "@0"), [(">", "$1", "2/5")]),
        ([NORMAL], (">", "$1", "1/2"), [DEFINE], ("apply", "$1", ("number", "0", "1/2"), "1")),  # not the argument
        (
            [NORMAL, TWIN],
            (">", "$1", "$2"),
            BOTH,
            ("apply", "$1", ("same", "$2"), ("*", "2", "x")),
            [POSITIVE],
        ),
        (
            [("$1", "exp", "x"), TWIN],
            ("==", ("+", "$1", "$2"), "1"),
            BOTH,
            ("apply", "$1", ("mirror", "$2"), "0"),
        ),
        ([], (">", "x", "0"), [], ("both", "x", "1")),
        ([], (">", "x", "0"), [("solve", "x", "1", "@0")], "1", [("<=", "x", "1")]),  # not an equality
        ([], (">", "x", "0"), [("solve", "x", "1", ("*", "@0", ("^", "x", -1)))], "1", [("==", ("^", "x", 2), "x")]),
        ([], (">", "x", "0"), [("change", "x", "#t", "1", "#t")], "#t"),  # not an inverse
        ([], (">", "x", "0"), [("change", "x", "#t", "x", "#t")], "#t"),  # the new variable has no known sign
        ([], (">=", "x", "0"), [("change", "x", "#t", ("^", "x", -1), ("^", "#t", -1))], "x", [(">=", "x", "0")]),
        ([], (">", "#t", "0"), [("change", "x", "#t", "x", "#t")], "#t", [POSITIVE]),  # a name that is not declared
        ([], ("==", ("+", ("^", "x", 2**16), "1"), "2"), [], "0"),
    ],
)
def test_unsound_steps_are_rejected(arguments):
    assert not accepts_steps(*arguments)


def test_a_proof_at_a_witness_must_show_a_tie():
    roots = [("$1", "sqrt", "x"), ("$2", "sqrt", ("*", "4", "x"))]
    relation = sympy.Gt(2 * sympy.sqrt(alpha), sympy.sqrt(4 * alpha + (alpha - 2) ** 2), evaluate=False)
    certificate = check(relation, [sympy.Eq(alpha, 2)]).certificate
    assert (certificate.proves, "proof" in certificate.evidence, certificate.verify()) == (False, True, True)
    assert not Certificate(certificate.statement, {"witness": {"alpha": "2"}}).verify()
    weak = certificate.statement | {"relation": (">=", *certificate.statement["relation"][1:])}
    assert not Certificate(weak, certificate.evidence).verify()
    assert not accepts_steps(roots, ("<", "$1", "$2"), [], "0", witness={"x": "2"})


@pytest.mark.parametrize("x", ["-5000", "-25", "-19/2", "-1/3", "0", "1/1000000007", "9/4", "19", "21", "1999"])
def test_intervals_hold_the_value_and_are_narrow(x):
    references = {"sqrt": mpmath.sqrt, "exp": mpmath.exp, "Phi": mpmath.ncdf, "pi": lambda _: +mpmath.pi}
    with mpmath.workdps(300):
        for name in references.keys() - ({"sqrt"} if x[0] == "-" else set()):
            low, *_, high = (mpmath.mpf(str(end)) for end in intervals.apply(name, (Fraction(x),)) * 2)
            true = references[name](mpmath.mpf(x))
            assert low <= true <= high
            assert high - low < 1e-60 * (1 + true)
