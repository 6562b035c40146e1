"""The generated pages are up to date, and the examples in the IR's page are true."""

import re
import runpy
from pathlib import Path

import pytest

from commands import cli

DOCS = Path(__file__).resolve().parents[2] / "docs"
EXAMPLES = re.findall(r"^```mlir\n(.*?)^```", (DOCS / "ir.md").read_text(), re.S | re.M)
CLAIM = re.compile(r"^// (%\w+): (\w+\[.*?\]) = (.*)", re.M)


def test_no_page_is_stale():
    pages = runpy.run_path(DOCS / "generate.py")["pages"]()
    stale = [path.name for path, text in pages.items() if path.read_text() != text]
    assert stale == [], "run ./dev docs"


def title(example):
    return "-".join(dict.fromkeys(re.findall(r"tw\.(\w+)", example)))


@pytest.mark.parametrize("example", [each for each in EXAMPLES if CLAIM.search(each)], ids=title)
def test_an_example_has_the_values_that_it_claims(example, tmp_path):
    claims = CLAIM.findall(example)
    values, types, _ = (", ".join(column) for column in zip(*claims, strict=True))
    # A claim gives the size that the run finds, and the graph has a name for it.
    if re.search(r"tw\.(read|let|branch|iterate)", example):
        types = re.findall(rf"^ *{values} = .* (\w+\[\w+\])(?: {{)?$", example, re.MULTILINE)[0]
    names = ", ".join(f'"{value}"' for value, *_ in claims)
    path = tmp_path / "example.mlir"
    path.write_text(f"tw.graph() {{\n{example}tw.output [{names}] {values} : {types}\n}}")
    assert cli("run", path).splitlines() == ["{}: {} = {}".format(*claim) for claim in claims]


@pytest.mark.parametrize(
    "example", [each for each in EXAMPLES if not CLAIM.search(each)], ids=title
)
def test_a_whole_graph_or_kernel_is_valid(example, tmp_path):
    path = tmp_path / "example.mlir"
    empty_graph = 'tw.graph(%x: f32[n, rows, seq]) { tw.output ["y"] %x : f32[n, rows, seq] }'
    path.write_text(example if "tw.graph" in example else example + empty_graph)
    assert "tw.graph" in cli("compile", path, "--emit=graph", "-o", "-")
