"""`tenweld.backend`. ONNX's node tests run through it too."""

import subprocess
import sys

import numpy as np
import onnx
import onnx.backend.base
import pytest
from onnx import helper

import tenweld
from tenweld import backend

X, Y = np.float32([1, 2]), np.float32([5, 3])


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> {graph}')


MODEL = parse("g (float[n] x, float[n] y) => (d, s) { d = Sub(x, y)  s = Add(x, y) }")


@pytest.mark.parametrize("inputs", [[X, Y], (X, Y), {"y": Y, "x": X}])
def test_inputs_and_outputs_by_position_or_name(inputs):
    prepared = backend.prepare(MODEL)
    assert isinstance(prepared, onnx.backend.base.BackendRep)
    outputs = prepared.run(inputs)
    np.testing.assert_array_equal(outputs, [X - Y, X + Y])
    np.testing.assert_array_equal(outputs["s"], X + Y)


def test_options_reach_the_compiler_and_one_input_needs_no_list():
    outputs = backend.run_model(MODEL, X, bind={"y": Y}, rtol=1e-3)
    np.testing.assert_array_equal(outputs[0], X - Y)


def test_too_few_inputs():
    with pytest.raises(tenweld.InputError, match=r"got 1 inputs for the 2 in \['x', 'y'\]"):
        backend.run_model(MODEL, [X])


def test_one_node_in_a_chosen_opset():
    node = helper.make_node("Softmax", ["x"], ["y"], axis=0)
    zeros = np.zeros((2, 2), np.float32)
    assert (backend.run_node(node, [zeros])[0] == 0.5).all()
    assert (backend.run_node(node, [zeros], opset_version=11)[0] == 0.25).all()


def test_what_is_supported(device):
    assert backend.supports_device(device.name.upper())
    assert not backend.supports_device("CUDA:99")
    assert backend.is_compatible(MODEL, device.name)
    assert not backend.is_compatible(parse("g (float[2] x) => (y) { y = Magic(x) }"), device.name)


def test_the_package_itself_needs_no_onnx():
    script = "import sys, tenweld; assert 'onnx' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
