"""ONNX's own node tests, from the release that `./dev setup` unpacks. Choose some with `-k`."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

import tenweld
import tenweld.backend

FOLDER = Path(__file__).resolve().parents[3] / ".venv" / "onnx-node-tests"
TYPES = {
    getattr(TensorProto, name)
    for name in ["FLOAT16", "FLOAT", "DOUBLE", "BOOL"]
    + [f"{sign}INT{bits}" for sign in ["", "U"] for bits in [8, 16, 32, 64]]
}
# These have no one right answer.
RANDOM = ("random", "bernoulli", "training_dropout")
# A case is refused if and only if it has one of these operators, and the error must name it.
REFUSED = {
    "Compress",
    "ImageDecoder",
    "Loop",
    "NonMaxSuppression",
    "NonZero",
    "SequenceEmpty",
    "Unique",
}
# Their stored results wrap around where the specification saturates. ONNX has since corrected its
# evaluator, which gives the expected results here.
MISTAKEN = {f"qlinearmatmul_{rank}D_int8_float{bits}" for rank in [2, 3] for bits in [16, 32]}


def is_selected(name, graph):
    return (
        not any(word in name for word in RANDOM)
        and all(node.domain in ("", "ai.onnx") for node in graph.node)
        and all(port.type.tensor_type.elem_type in TYPES for port in [*graph.input, *graph.output])
    )


def find_cases():
    """The refused operators of each case."""
    graphs = ((path.parent.name, onnx.load(path).graph) for path in FOLDER.glob("*/model.onnx"))
    return {
        name.removeprefix("test_"): REFUSED & {node.op_type for node in graph.node}
        for name, graph in graphs
        if is_selected(name, graph)
    }


CASES = dict(sorted(find_cases().items()))
SUPPORTED = [name for name, refused in CASES.items() if not refused]


def load_tensors(folder, role):
    count = len(list(folder.glob(f"{role}_*.pb")))
    return [
        numpy_helper.to_array(onnx.load_tensor(folder / f"{role}_{n}.pb")) for n in range(count)
    ]


def assert_close(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected)
        return
    rtol, atol = (4e-3, 1e-3) if expected.dtype == np.float16 else (1e-3, 1e-5)
    np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, atol)


def test_the_counts():
    assert len(CASES) == 1361, f"./dev setup puts the cases in {FOLDER}"
    assert len(SUPPORTED) >= 1250


@pytest.mark.opencl_sample(20)
@pytest.mark.parametrize("name", SUPPORTED)
def test_node(name, device):
    folder = FOLDER / f"test_{name}"
    model = tenweld.backend.prepare(onnx.load(folder / "model.onnx"), device.name, arch=device.arch)
    data_sets = sorted(folder.glob("test_data_set_*"))
    assert data_sets
    for data in data_sets:
        inputs, results = load_tensors(data, "input"), load_tensors(data, "output")
        if name in MISTAKEN:
            evaluator = ReferenceEvaluator(str(folder / "model.onnx"))
            results = evaluator.run(None, dict(zip(evaluator.input_names, inputs, strict=True)))
        for actual, expected in zip(model.run(inputs), results, strict=True):
            assert_close(actual, expected)


@pytest.mark.parametrize("name", [name for name, refused in CASES.items() if refused])
def test_refusal(name):
    with pytest.raises(tenweld.ModelError) as error:
        tenweld.backend.prepare(onnx.load(FOLDER / f"test_{name}" / "model.onnx"))
    for operator in CASES[name]:
        assert error.match(rf"\({operator}, opset \d+\) is not supported")
