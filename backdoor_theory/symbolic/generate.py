"""Writes what must load without sympy: the closed forms as arithmetic for the solver, and in print for ``formula``.

Run ``python -m backdoor_theory.symbolic.generate`` after changing a derivation. A test fails until you do.
"""

import json
from pathlib import Path
from typing import Any

from backdoor_theory.symbolic import bridge
from backdoor_theory.symbolic.catalogue import FORMULAS, formula
from backdoor_theory.symbolic.symbols import NOTATION, PARAMETERS

HEADER = "Written by `python -m backdoor_theory.symbolic.generate`. Do not edit."


def arithmetic() -> str:
    return f"# {HEADER}\n# fmt: off\n# ruff: noqa: E501\n{bridge.source()}"


def _printed(name: str) -> dict[str, Any]:
    summary, cases, attacks = FORMULAS[name]
    explicit = attacks if "isotropic" in cases else ()
    return {
        "summary": summary,
        "attacks": {attack: {case: formula(name, case, attack).to_dict() for case in cases} for attack in attacks},
        "without_tau": {attack: formula(name, "isotropic", attack).eliminate_tau().to_dict() for attack in explicit},
    }


def printed() -> str:
    parameters = {name: NOTATION[name].meaning for name in PARAMETERS}
    table = {"header": HEADER, "parameters": parameters, "formulas": {name: _printed(name) for name in FORMULAS}}
    return json.dumps(table, indent=1, ensure_ascii=False) + "\n"


PACKAGE = Path(__file__).parent.parent
FILES = {PACKAGE / "solver" / "closed_forms.py": arithmetic, PACKAGE / "symbolic" / "generated.json": printed}

if __name__ == "__main__":
    for path, content in FILES.items():
        path.write_text(content(), encoding="utf-8")
