import csv
import io
import json
import subprocess
import sys

import pytest
import sympy
from click.testing import CliRunner

from backdoor_theory.cli import main
from backdoor_theory.symbolic import Phi, formula
from backdoor_theory.symbolic.catalogue import CASES, FORMULAS

POINTS = {
    "general": "tau=0.8 g_mumu=1.3 g_muv=-0.2 g_vv=0.7 a_mumu=1 a_muv=0.1 a_vv=0.4 rho=0.1",
    "orthogonal": "tau=0.8 g_mumu=1.3 g_vv=0.7 b_mu=0.5 b_v=0.9 rho=0.1",
    "eigenvector": "tau=0.8 lam=0.4 mean_norm=1.5 var_mu=2 var_v=3 rho=0.1",
    "isotropic": "kappa=0.3 lam=0.4 mean_norm=1.5",
}


def run(line, status=0):
    result = CliRunner().invoke(main, ["formula", *line.split()])
    assert result.exit_code == status, result.output
    return result.stderr if status else result.stdout


def test_lists_every_formula():
    assert all(name in run("") for name in FORMULAS)
    assert [row["name"] for row in json.loads(run("--format json"))] == list(FORMULAS)
    assert [row["name"] for row in csv.DictReader(io.StringIO(run("--format csv")))] == list(FORMULAS)
    assert "dip" not in run("--case general")


def test_alpha_star_shows_all_four_cases():
    assert run("alpha_star") == "\n\n".join(f"{case}:\n{formula('alpha-star', case)}" for case in CASES) + "\n"


def test_python_takes_the_same_spellings():
    assert formula("alpha_star").to_dict() == formula("alpha-star").to_dict()


def test_formats():
    chosen = formula("h-v", "eigenvector")
    assert run("h-v --case eigenvector --format latex") == chosen.latex() + "\n"
    assert run("h-v --case eigenvector --format python") == chosen.python() + "\n"
    assert json.loads(run("h-v --format json"))["cases"]["eigenvector"] == chosen.to_dict()
    assert list(csv.DictReader(io.StringIO(run("h-v --format csv"))))[2]["text"] == chosen.text()


@pytest.mark.parametrize("case", CASES)
def test_evaluates_the_case_that_fits_as_the_library_does(case):
    values = dict(pair.split("=") for pair in f"{POINTS[case]} phi=1/10 alpha=2 alpha_test=0.5".split())
    options = " ".join(f"--{key}={value}" for key, value in values.items())
    for name in (name for name, entry in FORMULAS.items() if case in entry.quantities):
        answer = json.loads(run(f"{name} {options} --format json"))
        assert answer["case"] == case
        assert float(sympy.parse_expr(answer["exact"], {"Phi": Phi})) == pytest.approx(float(answer["decimal"]))
        assert float(answer["decimal"]) == pytest.approx(float(formula(name, case).evaluate(**values)), rel=1e-14)


def test_other_attacks():
    assert run("h-v --case orthogonal --attack clean-label") == f"{formula('h-v', 'orthogonal', 'clean-label')}\n"
    assert "dip" not in run("--attack leaning")
    point = "--kappa 0 --lam 1 --phi 1/4 --mean-norm 1 --lean 2 --format python"
    assert run(f"alpha-star {point}") == run(f"alpha-star {point} --attack leaning") == "160/11\n"
    overlap = "--tau 1 --phi 0.1 --g-mumu 4 --g-muv 1.9 --g-vv 1 --format python"
    assert run(f"alpha-star --attack clean-label {overlap}") == "0\n"


def test_tau_is_eliminated():
    assert run("h-v --eliminate-tau") == f"{formula('h-v', 'isotropic').eliminate_tau()}\n"
    assert run("alpha-star --kappa 2 --lam 0 --phi 1/4 --mean-norm 1 --format python") == "96/11\n"


def test_prints_exact_and_decimal():
    assert run("tau --kappa 1 --lam 1 --digits 5") == "τ = (√5 − 1)/2 ≈ 0.61803  (isotropic)\n"
    assert run("tau --kappa 0.3 --lam 0.4 --format latex") == "\\tau = \\frac{4}{5}\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("alpha", "'alpha' is not one of 'alpha-star'"),
        ("dip --case general", "dip has no general case; choose from orthogonal"),
        ("dip --attack leaning", "derived only for --attack relabel"),
        ("h-v --case general --eliminate-tau", "no general case without τ"),
        ("dh-v-dg-vv --eliminate-tau", "only in the isotropic case"),
        ("h-v --attack clean-label --lean 1", "have lean 0"),
        ("--phi 0.1", "name a formula"),
        (
            "alpha-star --tau 1 --lam 1 --phi 0.1 --mean-norm 1 --var-mu 2",
            "eigenvector case of alpha-star also needs var_v",
        ),
        ("tau --kappa 1 --lam 0,5", "lam must be a number"),
    ],
)
def test_bad_usage_exits_2(line, message):
    assert message in run(line, status=2)


def test_printing_imports_no_sympy():
    code = "import sys; from backdoor_theory.cli import main; main(['formula', 'h-v'], standalone_mode=False)"
    subprocess.run([sys.executable, "-c", f"{code}; sys.exit('sympy' in sys.modules)"], check=True, capture_output=True)
