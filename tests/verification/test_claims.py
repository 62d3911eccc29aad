import json
import pickle
from dataclasses import replace
from pathlib import Path

import pytest
import sympy
from click.testing import CliRunner

import verification
from backdoor_theory import InputError
from backdoor_theory.cli import main
from backdoor_theory.symbolic.symbols import alpha
from verification import Certificate, Claim, catalogue
from verification.steps import Argued, Assumed, Cited, EnclosedAbove, Exceeds, fails, holds, printed, relation
from verification.verdicts import HOLDING

CLAIMS = verification.claims()
INVENTORY = """thm1 prop2 cor3 cor4 prop5 prop6 prop7 prop8 prop9 cor10 lemma11 lemma12 lemma13 lemma14 lemma15 lemma16
a3 eq10 eq11 eq27 eq28 eq29 c1"""


def run(*arguments):
    return CliRunner().invoke(main, ["verify", *arguments])


def misprints(expression):
    """The formula with one term negated or doubled, or with one power raised."""
    for i, part in enumerate(expression.args):
        if expression.is_Add:
            changes = [-part, 2 * part, *misprints(part)]
        else:
            changes = [part + 1] if expression.is_Pow and i == 1 else misprints(part)
        yield from (expression.func(*expression.args[:i], change, *expression.args[i + 1 :]) for change in changes)


def test_every_statement_of_the_paper_has_a_claim():
    assert set(INVENTORY.split()) <= set(CLAIMS)


@pytest.mark.parametrize("id", CLAIMS)
def test_the_verdict_is_the_one_on_record(id):
    finding = verification.verify(id)
    assert finding.verdict == CLAIMS[id].expected
    assert finding.verdict != "proved" or not finding.assumed
    for step, outcome in finding.checked:
        if step.relation is not None:
            assert Certificate.from_json(outcome.certificate.to_json()).verify(step.relation, step.given)
    assert finding.markdown().count("$") % 2 == 0


def test_each_false_statement_has_a_true_one():
    for claim in CLAIMS.values():
        if claim.expected in ("refuted", "argued_false", "numerical"):
            assert CLAIMS[claim.correction].expected in HOLDING


@pytest.mark.parametrize("id", CLAIMS)
def test_every_misprint_fails(id):
    """Each mutant differs from the derived formula at an exact point. The prover and the checker meet three in full."""
    for step, outcome in verification.verify(id).checked:
        if getattr(step, "printed", False):
            formula, derived = step.relation.args
            letters = sorted(step.relation.free_symbols, key=str)
            point = {letter: sympy.Rational(i + 2, sympy.prime(i + 9)) for i, letter in enumerate(letters)}
            mutants, value = [-formula, *misprints(formula), 2 * formula], derived.xreplace(point)
            assert all(mutant.xreplace(point) != value for mutant in mutants), step.text
            for mutant in {mutants[0], mutants[len(mutants) // 2], mutants[-2]}:
                assert not outcome.certificate.verify(relation(mutant, "==", derived))
            assert printed("", mutants[len(mutants) // 2], derived).run().verdict == "refuted"


@pytest.mark.parametrize(
    ("steps", "verdict"),
    [
        ([holds("", alpha, ">", 0)], "proved"),
        ([holds("", alpha, ">", 0), Assumed("")], "proved_given"),
        ([Assumed("")], "undecided"),
        ([Cited("")], "cited"),
        ([EnclosedAbove("", lambda: ((3, 4), (1, 2)))], "refuted"),
        ([EnclosedAbove("", lambda: ((2, 4), (1, 2)))], "undecided"),
        ([Argued("", "")], "argued"),
        ([holds("", alpha, ">", 0), Argued("", "")], "algebra_checked"),
        ([holds("", alpha, "<", 0), Argued("", "")], "undecided"),
        ([Argued("", "", refutes=True)], "argued_false"),
        ([fails("", alpha, ">", 1, {alpha: 1}), Argued("", "")], "argued_false"),
        ([holds("", alpha, ">", 0), CLAIMS["table1-corrected"]], "proved"),
        ([holds("", alpha, ">", 0), CLAIMS["lemma14"]], "proved_given"),
        ([holds("", alpha, ">", 0), CLAIMS["lemma13"]], "undecided"),
        ([holds("", alpha, ">", 0), CLAIMS["table1"]], "undecided"),
        ([printed("", alpha, 2 * alpha)], "refuted"),
        ([holds("", alpha, ">", 1)], "undecided"),
        ([fails("", alpha, ">", 1, {alpha: 1})], "refuted"),
        ([fails("", alpha, ">", 1, {alpha: 2})], "undecided"),
        ([fails("", alpha, ">", 1, {alpha: -1})], "undecided"),
        ([holds("", alpha, ">", 0), Exceeds("", lambda digits: (2, 1))], "numerical"),
        ([Exceeds("", lambda digits: (1, 2))], "undecided"),
        ([Exceeds("", lambda digits: (2 + 1e-9 * digits, 1))], "undecided"),
    ],
)
def test_how_steps_add_up(steps, verdict):
    assert Claim("", "", "", verdict, lambda: iter(steps)).run().verdict == verdict


def test_assumptions_propagate():
    finding = verification.verify("prop5")
    assert [found.claim.id for found in finding.rests_on] == ["thm1", "prop9", "prop2"]
    assert finding.assumed == ["Theorem 1", "Rayleigh's principle"]
    assert "proved, given Theorem 1 and Rayleigh's principle" in finding.markdown(brief=True)
    assert verification.verify("thm1").verdict == "cited"


def test_a_cycle_is_an_error():
    first = Claim("first", "", "", "proved", lambda: iter([second]))
    second = Claim("second", "", "", "proved", lambda: iter([holds("", alpha, ">", 0), first]))
    with pytest.raises(InputError, match="cycle: first uses second uses first"):
        first.run()


def test_a_bare_relation_is_no_step():
    with pytest.raises(InputError, match="neither a step nor a claim"):
        Claim("bare", "", "", "proved", lambda: iter([alpha > 1])).run()


def test_each_argument_stands_in_the_manual():
    for id in CLAIMS:
        for premise in verification.verify(id).premises:
            if isinstance(premise, Argued):
                page = (Path(__file__).parents[2] / "docs" / f"{premise.page}.md").read_text(encoding="utf-8")
                assert any(id in line.split() for line in page.splitlines() if "{claim}" in line), id


@pytest.mark.parametrize("id", ["cor3", "accuracy", "ordering", "prop7", "best-trigger-corrected"])
def test_a_finding_can_be_pickled(id):
    finding = verification.verify(id)
    copy = pickle.loads(pickle.dumps(finding))
    assert copy.claim == finding.claim
    assert (repr(copy), copy.to_dict()) == (repr(finding), finding.to_dict())


def test_the_table():
    result = run()
    assert result.exit_code == 0
    assert all(id in result.stdout for id in CLAIMS)
    assert [row["id"] for row in json.loads(run("--format", "json").stdout)] == list(CLAIMS)
    assert len(run("--format", "csv").stdout.splitlines()) == len(CLAIMS) + 1


def test_one_claim_in_full(tmp_path):
    result = run("eta2-zero", "eta2-zero-corrected", "prop8", "--out", tmp_path)
    assert "There it reads 7/24 = 0, which is false" in result.stdout
    assert "Stein's lemma" in result.stdout
    assert [Certificate.from_json(path.read_text()).verify() for path in tmp_path.iterdir()] == [True] * 3


def test_a_mistyped_claim():
    result = run("prop99")
    assert result.exit_code == 2
    assert "prop9" in result.stderr.removeprefix("Error: there is no claim 'prop99'")


def test_a_changed_verdict_fails_the_command(monkeypatch):
    monkeypatch.setattr(catalogue, "verify", lambda id: replace(CLAIMS[id], expected="refuted").run())
    result = run("cor3")
    assert result.exit_code == 1
    assert "on record as refuted" in result.stderr
