"""Asks Tenweld about every standard operator. Run this file to rewrite the tables in the docs.

PYTHONPATH=build/python .venv/bin/python test/ir/frontend/onnx/test_operator_table.py
"""

import collections
import re
from pathlib import Path

import onnx
import pytest
from onnx import defs, helper

import tenweld

DOCS = Path(__file__).resolve().parents[4] / "docs" / "operators.md"
GENERATED = re.compile(r"(?<=<!-- generated -->\n).*(?=<!-- end -->)", re.DOTALL)
FIRST_OPSET, LAST_OPSET = 7, defs.onnx_opset_version()
NAMES = sorted({schema.name for schema in defs.get_all_schemas_with_history() if not schema.domain})
# They hold strings or sparse tensors.
REFUSED_ATTRIBUTES = {"pool_strings", "sparse_value", "value_string", "value_strings"}


def complaint(name, opset, attribute=None):
    """What Tenweld says of a node that has no outputs and too many inputs, or an odd attribute."""
    node = helper.make_node(name, [""] * 20, [])
    if attribute:
        node.attribute.add(name=attribute, type=onnx.AttributeProto.SPARSE_TENSORS)
    graph = helper.make_graph([node], "g", [], [])
    with pytest.raises(tenweld.ModelError) as error:
        tenweld.compile(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]))
    return str(error.value).partition(f"({name}, opset {opset}) ")[2]


def is_supported(name, opset):
    return not complaint(name, opset).startswith("is not supported")


def versions(name):
    """The schemas that are in force from opset 7 on, each with its first opset."""
    schemas = {}
    for opset in reversed(range(FIRST_OPSET, LAST_OPSET + 1)):
        if defs.has(name, opset):
            schema = defs.get_schema(name, opset)
            schemas[schema.since_version] = opset, schema
    return [
        (opset, schema) for opset, schema in reversed(schemas.values()) if not schema.deprecated
    ]


def tables():
    supported, refused = collections.defaultdict(list), collections.defaultdict(list)
    for name in NAMES:
        if is_supported(name, versions(name)[-1][0]):
            opsets = range(FIRST_OPSET, LAST_OPSET + 1)
            supported[next(opset for opset in opsets if is_supported(name, opset))].append(name)
        else:
            refused[complaint(name, LAST_OPSET).partition(": ")[2]].append(name)
    lines = ["| From opset | Supported |", "|---|---|"]
    lines += [f"| {opset} | {', '.join(names)} |" for opset, names in sorted(supported.items())]
    lines += ["", "| Refused | Because |", "|---|---|"]
    lines += [f"| {', '.join(names)} | {reason} |" for reason, names in refused.items()]
    return "\n".join(lines) + "\n"


def test_the_docs_are_current():
    assert GENERATED.search(DOCS.read_text())[0] == tables(), __doc__


def test_each_operator_is_refused_with_a_reason_or_known_in_every_version():
    gaps = []
    for name in NAMES:
        if complaint(name, LAST_OPSET).startswith("is not supported: "):
            continue
        for opset, schema in versions(name):
            if not is_supported(name, opset):
                gaps.append(f"{name} in opset {opset}")
                continue
            for attribute in schema.attributes.keys() - REFUSED_ATTRIBUTES:
                if "wrong type of value" not in complaint(name, opset, attribute):
                    gaps.append(f"{name} in opset {opset} with {attribute}")
    assert gaps == []


def test_an_opset_that_is_not_yet_defined_is_refused():
    assert complaint("Add", LAST_OPSET + 1).endswith(f"export with opset {LAST_OPSET} or earlier")


if __name__ == "__main__":
    DOCS.write_text(GENERATED.sub(lambda _: tables(), DOCS.read_text()))
