"""The benchmark's imports point one way: from suites to the harness to workloads."""

import ast
import graphlib

import pytest

from bench import ROOT

MAY_IMPORT = {
    "__init__": set(),
    "workloads": {"__init__", "workloads"},
    "harness": {"__init__", "workloads", "harness"},
    "suites": {"__init__", "workloads", "harness"},
    "__main__": {"__init__", "harness", "suites"},
}


def file_of(module):
    path = ROOT.joinpath(*module.split("."))
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return file if file.is_file() else None


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (file_of(alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{file} has a relative import"
            for alias in node.names:
                yield file_of(f"{node.module}.{alias.name}") or file_of(node.module)


def part_of(file):
    return file.relative_to(ROOT / "bench").parts[0].removesuffix(".py")


@pytest.fixture(scope="module")
def imports():
    return {file: set(imported_by(file)) - {None} for file in (ROOT / "bench").rglob("*.py")}


def test_imports_point_one_way(imports):
    assert set(map(part_of, imports)) == set(MAY_IMPORT)
    pairs = [(file, each) for file, imported in imports.items() for each in imported]
    assert pairs
    assert [(a, b) for a, b in pairs if part_of(b) not in MAY_IMPORT[part_of(a)]] == []


def test_imports_have_no_cycle(imports):
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)
