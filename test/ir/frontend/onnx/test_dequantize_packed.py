"""DequantizePacked in each GGUF format, against ONNX's own evaluator."""

import re

import numpy as np
import pytest
from layer_cases import check_specified
from onnx import TensorProto, defs, helper
from onnx.reference import ReferenceEvaluator
from onnx_cases import case, node_model, values
from quantized_cases import stored_bytes

import tenweld

if not defs.has("DequantizePacked"):
    pytest.skip("the installed onnx is older than this operator", allow_module_level=True)

# The elements and the bytes of a block, from the table in the specification.
FORMATS = {
    name: (int(elements), int(size))
    for name, elements, size in re.findall(
        r"\| gguf:(\w+) \| \w+ \| (\d+) \| (\d+) \|", defs.get_schema("DequantizePacked").doc
    )
}

# Random scales are sometimes infinite or NaN.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def node(data, name, shape, **attributes):
    spec = case("DequantizePacked", data, opset=29, format=name, shape=shape, **attributes)
    return spec.values[0]


def seeded(name, rows, **attributes):
    elements, size = FORMATS[name]
    data = np.random.default_rng(size).integers(0, 256, rows * 2 * size, np.uint8)
    return node(data, f"gguf:{name}", [rows, 2 * elements], **attributes)


def test_the_specification_lists_the_formats():
    assert len(FORMATS) == 27


@pytest.mark.opencl_sample(2)
@pytest.mark.parametrize("name", FORMATS)
def test_format(name, device):
    check_specified(seeded(name, 40), "fixed", device)


@pytest.mark.opencl_sample(1)
@pytest.mark.parametrize("dtype", [TensorProto.FLOAT16, TensorProto.DOUBLE])
def test_output_type(dtype, device):
    check_specified(seeded("q5_1", 3, output_dtype=dtype), "symbolic", device)


@pytest.mark.devices("cpu")
def test_no_blocks(device):
    check_specified(seeded("iq1_m", 0), "fixed", device)


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("rows", [1, 40])
def test_constant_weights(rows, device):
    check_specified(seeded("iq2_xs", rows), "constant", device)


PLANAR = ["q4_0", "q8_0", "q2_k", "q4_k", "q5_k", "q6_k"]


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    ("name", "rows"), [(name, 40) for name in PLANAR] + [("q4_k", 0), ("q4_0", 1)]
)
def test_constant_weights_become_planes(name, rows, device):
    check_specified(seeded(name, rows), "constant", device)


def product_with(name, columns, depth):
    elements, size = FORMATS[name]
    # No f16 of such bytes is large, infinite or NaN.
    data = np.random.default_rng(0).integers(0, 256, columns * depth // elements * size, np.uint8)
    model, _ = node_model(node(data & 0xAF, f"gguf:{name}", [columns, depth]), "constant")
    model.graph.node.append(helper.make_node("Gemm", ["x", "y0"], ["y"], transB=1))
    model.graph.input.append(helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", depth]))
    model.graph.output[0].name = "y"
    return model


@pytest.mark.opencl_sample(1)
@pytest.mark.parametrize("name", ["q4_0", "q8_0", "q4_k", "q6_k"])
def test_a_product_reads_the_planes(name, device):
    model, feeds = product_with(name, 21, 512), {"x": values(3, 512)}
    (expected,) = ReferenceEvaluator(model).run(None, feeds)
    actual = device.compile(model).run(feeds)["y"]
    np.testing.assert_allclose(actual, expected, atol=1e-5 * abs(expected).max())


@pytest.mark.parametrize("name", ["q4_0", "q4_k", "q6_k"])
def test_planes_are_as_small_as_blocks(name, tmp_path):
    model = product_with(name, 512, 1024)
    assert stored_bytes(model, tmp_path) < 1.15 * model.ByteSize()


BLOCK = np.zeros(18, np.uint8)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (node(BLOCK, "gguf:Q4_0", [32]), 'not supported with format = "gguf:Q4_0"'),
        (node(BLOCK, "gguf:q4_0", [2, 32]), r"needs 36 bytes for \[2, 32\] in gguf:q4_0, not 18"),
        (node(BLOCK, "gguf:q4_0", [2, 16]), "needs a shape that ends in a multiple of 32"),
        (node(BLOCK, "gguf:q4_0", [-1, 32]), "has the impossible size -1"),
        (node(BLOCK, "gguf:q4_0", [32, 2**62]), f"has the impossible size {2**62}"),
        (node(BLOCK[None], "gguf:q4_0", [32]), r"needs a vector of u8, not u8\[1, 18\]"),
        (node(BLOCK.view(np.int8), "gguf:q4_0", [32]), r"needs a vector of u8, not i8\[18\]"),
        (node(BLOCK, "gguf:q4_0", [32], output_dtype=TensorProto.INT8), "needs a float"),
    ],
)
@pytest.mark.parametrize("form", ["fixed", "constant"])
def test_refusal(spec, message, form):
    with pytest.raises(tenweld.Error, match=message):
        tenweld.compile(node_model(spec, form)[0])
