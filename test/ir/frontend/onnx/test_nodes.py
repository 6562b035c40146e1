"""ONNX's own node tests, which `./dev setup` generates with onnx. Choose some with `-k`."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx_cases import reference

import tenweld
import tenweld.backend

FOLDER = Path(__file__).resolve().parents[4] / ".venv" / "onnx-node-cases"
TYPES = {
    getattr(TensorProto, name)
    for name in ["FLOAT16", "BFLOAT16", "FLOAT", "DOUBLE", "BOOL"]
    + [f"{sign}INT{bits}" for sign in ["", "U"] for bits in [2, 4, 8, 16, 32, 64]]
    + [f"FLOAT8{form}" for form in ["E4M3FN", "E4M3FNUZ", "E5M2", "E5M2FNUZ", "E8M0"]]
    + ["FLOAT4E2M1", "FLOAT6E2M3", "FLOAT6E3M2"]
}
# These have no one right answer, so test_random.py checks their distributions.
RANDOM = ("random", "bernoulli", "training_dropout")
# A case is refused if and only if it has one of these operators, and the error must name it.
REFUSED = {"ImageDecoder"}
# Relative and absolute, by the type's name.
TOLERANCES = {
    "float64": (1e-3, 1e-5),
    "float32": (1e-3, 1e-5),
    "float16": (4e-3, 1e-3),
    "bfloat16": (2**-6, 1e-3),
}

# Where ONNX Runtime and the reference disagree by more than rounding, Tenweld follows the
# reference, except in these cases.
FOLLOWS_ONNX_RUNTIME = {
    # The reference divides by the whole window where `ceil_mode` takes it beyond the padding. ONNX
    # Runtime leaves that part out, and so does PyTorch, which such models are trained with.
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
}
FOLLOWS_THE_REFERENCE = {
    # ONNX Runtime hides a later key with the lowest float. The operator's own definition as a
    # function adds minus infinity. The difference shows only in `qk_matmul_output`.
    "attention_4d_with_past_and_present_qk_matmul_bias_3d_mask_causal",
    "attention_4d_with_past_and_present_qk_matmul_bias_4d_mask_causal",
    # ONNX Runtime pads as if there were no dilation, so its result is shorter than the
    # specification's formula and ONNX's shape inference say.
    "averagepool_1d_dilations_same_lower",
    "averagepool_1d_dilations_same_upper",
}


def is_selected(graph):
    """All but those for training, or with strings, sequences or optionals in their signature."""
    return all(node.domain != "ai.onnx.preview.training" for node in graph.node) and all(
        port.type.tensor_type.elem_type in TYPES for port in [*graph.input, *graph.output]
    )


def find_cases():
    """The refused operators of each case."""
    graphs = ((path.parent.name, onnx.load(path).graph) for path in FOLDER.glob("*/model.onnx"))
    return {
        name.removeprefix("test_"): REFUSED & {node.op_type for node in graph.node}
        for name, graph in graphs
        if is_selected(graph)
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
    if expected.dtype.name not in TOLERANCES:
        # NumPy takes two NaNs for equal only in its own types.
        if expected.dtype.name.startswith("float"):
            actual, expected = actual.astype(float), expected.astype(float)
        np.testing.assert_array_equal(actual, expected)
        return
    rtol, atol = TOLERANCES[expected.dtype.name]
    np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, atol)


def run_onnx_runtime(folder, inputs):
    model = onnx.load(folder / "model.onnx")
    names = [port.name for port in model.graph.input]
    return reference(model, dict(zip(names, inputs, strict=True)))


def test_the_counts():
    assert len(CASES) == 2166, f"./dev setup puts the cases in {FOLDER}"
    assert len(SUPPORTED) >= 2157


@pytest.mark.opencl_sample(20)
@pytest.mark.parametrize("name", SUPPORTED)
def test_node(name, device):
    folder = FOLDER / f"test_{name}"
    model = tenweld.backend.prepare(onnx.load(folder / "model.onnx"), device.name, arch=device.arch)
    data_sets = sorted(folder.glob("test_data_set_*"))
    assert data_sets
    for data in data_sets:
        inputs, results = load_tensors(data, "input"), load_tensors(data, "output")
        if name in FOLLOWS_ONNX_RUNTIME:
            results = run_onnx_runtime(folder, inputs)
        for actual, expected in zip(model.run(inputs), results, strict=True):
            if any(word in name for word in RANDOM) and "zero_ratio" not in name:
                assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            else:
                assert_close(actual, expected)


@pytest.mark.parametrize("name", sorted(FOLLOWS_ONNX_RUNTIME | FOLLOWS_THE_REFERENCE))
def test_the_peers_still_disagree(name):
    folder = FOLDER / f"test_{name}"
    data = folder / "test_data_set_0"
    # In each of these cases it is the last output.
    theirs = run_onnx_runtime(folder, load_tensors(data, "input"))[-1]
    with pytest.raises(AssertionError):
        assert_close(theirs, load_tensors(data, "output")[-1])


@pytest.mark.parametrize("name", [name for name, refused in CASES.items() if refused])
def test_refusal(name):
    with pytest.raises(tenweld.ModelError) as error:
        tenweld.backend.prepare(onnx.load(FOLDER / f"test_{name}" / "model.onnx"))
    for operator in CASES[name]:
        assert error.match(rf"\({operator}, opset \d+\) is not supported")
