"""Imports run one way and have no cycle, including those inside functions and those only for types."""

import ast
import importlib
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGES = ["backdoor_theory", "verification", "empirics"]
#: A module may import its own layer and those before it. All other modules of backdoor_theory come first.
LAYERS = [f"backdoor_theory.{name}" for name in ("model", "losses", "solver", "results", "plots", "symbolic")]
LAYERS += ["verification", "empirics"]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in PACKAGES
    for path in (ROOT / package).rglob("*.py")
}


def imported(path):
    """The modules that a file names, of the project and of others."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            for alias in node.names:
                yield f"{node.module}.{alias.name}" if f"{node.module}.{alias.name}" in MODULES else node.module


IMPORTS = {module: set(imported(path)) for module, path in MODULES.items()}


def within(module, package):
    return f"{module}.".startswith(f"{package}.")


def layer(module):
    return next((index for index, name in enumerate(LAYERS) if within(module, name)), -1)


def test_no_module_imports_a_later_layer():
    pairs = [(module, name) for module, names in IMPORTS.items() for name in names & MODULES.keys()]
    assert len(pairs) > 100
    assert not [(module, name) for module, name in pairs if layer(name) > layer(module)]
    assert not [(module, name) for module, name in pairs if within(module, "empirics") and within(name, "verification")]


def test_there_is_no_cycle():
    TopologicalSorter({module: names & MODULES.keys() - {module} for module, names in IMPORTS.items()}).prepare()


def test_only_empirics_uses_torch_and_nothing_uses_the_benchmarks():
    for module, names in IMPORTS.items():
        banned = ["benchmarks"] + ["torch"] * (not within(module, "empirics"))
        assert not [name for name in names for package in banned if within(name, package)], module


@pytest.mark.parametrize("package", [*PACKAGES, "backdoor_theory.symbolic"])
def test_no_module_shadows_a_public_function(package):
    stub = ast.parse(MODULES[package].with_suffix(".pyi").read_text(encoding="utf-8"))
    names = {alias.name for node in stub.body if node.module for alias in node.names}
    assert names <= set(dir(importlib.import_module(package)))
    assert not {f"{package}.{name}" for name in names} & MODULES.keys()
