"""Builds small ONNX models, and compares results with ONNX Runtime's or with given ones."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import tenweld

FIRST, LAST = -(2**63), 2**63 - 1

# How a node gets its operands. "fixed": all are inputs. "symbolic": arrays are inputs whose
# dimensions are named, and lists (shapes, axes) are constants. "constant": all are constants.
# Two more have one input, with named dimensions: the first operand in "weights", and the second in
# "indices".
FORMS = ["fixed", "symbolic", "constant"]


def values(*shape, dtype=np.float32):
    """Repeatable numbers of both signs."""
    numbers = np.random.default_rng([len(shape), *shape]).standard_normal(shape)
    return np.asarray(numbers if np.issubdtype(dtype, np.floating) else numbers * 10, dtype)


def floats(elements):
    return np.array(elements, np.float32)


def case(op, *operands, opset=20, outputs=1, expect=None, **attributes):
    """One node. An operand is an array, a list of integers, or None where it is left out.

    `op` has its domain in front, unless that is the standard one. An attribute that is named like
    a parameter here takes the suffix `_attribute`.
    """
    return pytest.param((op, operands, opset, outputs, expect, attributes), id=f"{op}-{opset}")


def finish(graph, opset=20):
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def parse(text, opset=20):
    """A model from a graph in ONNX's own text syntax."""
    return finish(onnx.parser.parse_graph(text), opset)


def node_model(spec, form):
    """The model of a `case`, whose node is named "n", and its inputs."""
    op, operands, opset, outputs, _, attributes = spec
    names = ["" if operand is None else f"x{n}" for n, operand in enumerate(operands)]
    inputs, initializers, feeds = [], [], {}
    for name, operand in zip(names, operands, strict=True):
        if operand is None:
            continue
        is_list = isinstance(operand, list)
        array = np.array(operand, np.int64 if is_list else None)
        only_input = {"constant": "", "weights": "x0", "indices": "x1"}.get(form, name)
        if name != only_input or (form != "fixed" and is_list):
            initializers.append(numpy_helper.from_array(array, name))
            continue
        shape = [f"n{n}" if form != "fixed" and n != 1 else n for n in array.shape]
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
        inputs.append(helper.make_tensor_value_info(name, dtype, shape))
        feeds[name] = array
    results = [f"y{n}" for n in range(outputs)]
    domain, _, op = op.rpartition(".")
    attributes = {key.removesuffix("_attribute"): value for key, value in attributes.items()}
    node = helper.make_node(op, names, results, name="n", domain=domain, **attributes)
    declared = [helper.make_empty_tensor_value_info(name) for name in results]
    model = finish(
        helper.make_graph([node], "g", inputs, declared, initializers),
        20 if domain == "ai.onnx.ml" else opset,
    )
    if domain:
        model.opset_import.add(domain=domain, version=opset if domain == "ai.onnx.ml" else 1)
    return model, feeds


def reference(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def assert_same(outputs, expected):
    for actual, wanted in zip(outputs.values(), expected, strict=True):
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
        if np.issubdtype(wanted.dtype, np.floating):
            np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-5)
        else:
            np.testing.assert_array_equal(actual, wanted)


def check_node(spec, form, device):
    model, feeds = node_model(spec, form)
    expect = spec[4]
    expected = reference(model, feeds) if expect is None else [expect]
    assert_same(device.compile(model).run(feeds), expected)


def check_runs(model, *runs):
    """Compiles `model` once, checks each of `runs`, and returns how often it was compiled."""
    compiled = tenweld.compile(model)
    for feeds in runs:
        assert_same(compiled.run(feeds), reference(model, feeds))
    return compiled.compilations
