"""Asks Tenweld about every operator. Run this file to rewrite the tables in the docs.

PYTHONPATH=build/python .venv/bin/python test/ir/frontend/onnx/test_operator_table.py
"""

import collections
import re
from pathlib import Path

import onnx
import pytest
from onnx import defs, helper
from onnxruntime.capi import onnxruntime_pybind11_state

import tenweld

DOCS = Path(__file__).resolve().parents[4] / "docs" / "operators.md"
GENERATED = re.compile(r"(?<=<!-- generated -->\n).*(?=<!-- end -->)", re.DOTALL)
FIRST_OPSET, LAST_OPSET = 7, defs.onnx_opset_version()
NAMES = sorted({schema.name for schema in defs.get_all_schemas_with_history() if not schema.domain})
# What ONNX and ONNX Runtime define besides the standard operators, by domain.
OTHERS = collections.defaultdict(dict)
for other in [*onnxruntime_pybind11_state.get_all_operator_schema(), *defs.get_all_schemas()]:
    if other.domain or other.name not in NAMES:
        OTHERS[other.domain][other.name] = other.since_version
# They hold strings or sparse tensors.
REFUSED_ATTRIBUTES = {"pool_strings", "sparse_value", "value_string", "value_strings"}


def complaint(name, opset, attribute=None, domain=""):
    """What Tenweld says of a node that has no outputs and too many inputs, or an odd attribute."""
    node = helper.make_node(name, [""] * 20, [], domain=domain)
    if attribute:
        node.attribute.add(name=attribute, type=onnx.AttributeProto.SPARSE_TENSORS)
    graph = helper.make_graph([node], "g", [], [])
    imports = [helper.make_opsetid(domain, opset)]
    with pytest.raises(tenweld.ModelError) as error:
        tenweld.compile(helper.make_model(graph, opset_imports=imports))
    return str(error.value).partition(f"{name}, opset {opset}) ")[2]


def is_supported(name, opset, domain=""):
    return not complaint(name, opset, domain=domain).startswith("is not supported")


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
    lines += ["", "| Domain | Supported |", "|---|---|"]
    for domain, opsets in sorted(OTHERS.items()):
        # A file with ONNX Runtime's additions to the standard domain has a standard opset.
        asked = opsets if domain else dict.fromkeys(opsets, LAST_OPSET)
        if names := sorted(name for name in asked if is_supported(name, asked[name], domain)):
            title = f"`{domain}`" if domain else "ONNX Runtime's additions to the standard one"
            lines.append(f"| {title} | {', '.join(names)} |")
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
    assert complaint("QGemm", 2, domain="com.microsoft").endswith("export with opset 1 or earlier")


if __name__ == "__main__":
    DOCS.write_text(GENERATED.sub(lambda _: tables(), DOCS.read_text()))
