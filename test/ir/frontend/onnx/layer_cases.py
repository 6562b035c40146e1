"""What the tests of the layers share: other oracles, and a look at the kernels."""

import numpy as np
import pytest
from onnx import defs, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx_cases import assert_same, node_model

import tenweld


def check_specified(spec, form, device):
    """As `check_node`, against ONNX's own evaluator. For what ONNX Runtime lacks."""
    model, feeds = node_model(spec, form)
    if model.opset_import[0].version > defs.onnx_opset_version():
        pytest.skip("the installed onnx is older than this opset")
    assert_same(device.compile(model).run(feeds), ReferenceEvaluator(model).run(None, feeds))


def run_node(spec, device, form="symbolic"):
    model, feeds = node_model(spec.values[0], form)
    return list(device.compile(model).run(feeds).values())


def with_constants(model, **constants):
    for name, array in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return model


def launches(model, feeds):
    return tenweld.compile(model).profile(feeds).launches
