"""The package's imports have no cycle, and point one way between its groups of modules."""

import ast
import graphlib
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[3] / "tools" / "python" / "tenweld"
# A module may import its own group and those before it. The empty name is the package itself.
GROUPS = [
    ["_native", "_errors", "_arguments", "_machine"],
    ["_model"],
    ["_jit"],
    ["_ops", "_layers", "_grad"],
    ["_numpy"],
    ["_elementwise"],
    ["_session", "onnxruntime"],
    ["_torch", "torch"],
    ["", "__main__", "backend"],
]
RANKS = {name: rank for rank, group in enumerate(GROUPS) for name in group}


def module_in(file):
    return ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


def imported_by(file, modules):
    """Imports inside functions and behind `TYPE_CHECKING` count too."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{file}:{node.lineno}: write the module's whole name"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in modules else node.module for name in names)


@pytest.fixture(scope="module")
def imports():
    files = {module_in(file): file for file in [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.pyi")]}
    found = {name: set(imported_by(file, files)) & files.keys() for name, file in files.items()}
    assert {"tenweld._native", "tenweld._jit.graph"} <= found["tenweld"]
    return found


def test_imports_have_no_cycle(imports):
    graphlib.TopologicalSorter(imports).prepare()  # Its `CycleError` lists the cycle.


def test_imports_point_one_way(imports):
    def rank(module):
        return RANKS[f"{module}.".split(".")[1]]

    pairs = [(name, each) for name in imports for each in imports[name]]
    assert [(name, each) for name, each in pairs if rank(each) > rank(name)] == []
