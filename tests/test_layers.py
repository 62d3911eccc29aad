"""Imports run one way: backdoor_theory ← verification, empirics."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
ABOVE = {
    "backdoor_theory": ["verification", "empirics", "torch", "benchmarks"],
    "verification": ["empirics", "torch", "benchmarks"],
    "empirics": ["verification", "benchmarks"],
}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("package", ABOVE)
def test_no_package_imports_one_above_it(package):
    imports = {(str(path), name) for path in (ROOT / package).rglob("*.py") for name in imported(path)}
    assert imports
    assert not [pair for pair in imports if any(f"{pair[1]}.".startswith(f"{top}.") for top in ABOVE[package])]
