"""Quantised results are exact, to the last tie."""

import numpy as np
import pytest
from layer_cases import check_specified, with_constants
from onnx_cases import case, check_node, floats, parse, values

X = 20 * values(2, 5, 3)
SCALES = floats([0.5, 0.3, 1, 0.1, 2])
A, B = values(2, 3, 4, dtype=np.int8), values(4, 5, dtype=np.int8)
BLOCK_SCALES = np.abs(values(2, 3, 3)) + 0.1

pytestmark = pytest.mark.opencl_sample(0)


def quantized(*elements):
    return np.int8(elements)


@pytest.mark.parametrize(
    "spec",
    [
        case("QuantizeLinear", X, floats(0.1), opset=10),
        case("QuantizeLinear", X, SCALES, quantized(1, -2, 3, 0, 100), opset=13),
        case(
            "QuantizeLinear",
            X,
            BLOCK_SCALES,
            block_size=2,
            output_dtype=5,
            opset=21,
            expect=np.int16(np.rint(X / BLOCK_SCALES.repeat(2, 1)[:, :5])),
        ),
        case(
            "QuantizeLinear",
            floats([np.inf, -np.inf, 1e20, 0.5, 1.5]),
            floats(1),
            np.int8(1),
            expect=quantized(127, -128, 127, 1, 3),
        ),
        case("QuantizeLinear", X[:0], floats(0.1)),
        case("DequantizeLinear", np.int8(X), SCALES, quantized(1, -2, 3, 0, 127), axis=-2),
        case("DequantizeLinear", np.int32([2**30, -5]), floats(0.25), opset=10),
        case(
            "DequantizeLinear",
            np.int8(X),
            BLOCK_SCALES,
            values(2, 3, 3, dtype=np.int8),
            block_size=2,
            opset=21,
        ),
        case("DynamicQuantizeLinear", X, outputs=3),
        case("DynamicQuantizeLinear", 0 * X, outputs=3),
        case("MatMulInteger", A, B, np.int8(-128), quantized(1, 2, 3, 4, 127)),
        case(
            "MatMulInteger",
            A[0],
            B,
            quantized(1, 2, 3),
            expect=(np.int32(A[0]) - np.int32([[1], [2], [3]])) @ np.int32(B),
        ),
        case(
            "QLinearMatMul",
            A,
            floats(0.3),
            np.int8(2),
            B,
            SCALES,
            quantized(0, 0, 0, 0, 0),
            floats(0.7),
            np.int8(-3),
        ),
    ],
)
def test_quantization(spec, device):
    check_node(spec, "symbolic", device)


@pytest.mark.parametrize(
    "spec",
    [
        case("QuantizeLinear", np.float16(50 * X), np.float16(0.3), np.int16(0), opset=23),
        case("DequantizeLinear", np.int8(X), np.float16(0.3), opset=23),
    ],
)
def test_f16_scale(spec, device):
    check_specified(spec, "symbolic", device)


@pytest.mark.opencl_sample(1)
def test_a_division_by_the_scale_is_not_a_multiplication(device):
    scale = np.float32(0.0371)
    ties = (np.arange(-3000, 3000, dtype=np.float32) + 0.5) * scale
    x = np.concatenate([np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf)])
    assert (np.rint(x / scale) != np.rint(x * (1 / scale))).any()
    model = parse("g (float[n] x) => (y) { y = QuantizeLinear(x, scale, zero) }", opset=21)
    with_constants(model, scale=scale, zero=np.int16(0))
    np.testing.assert_array_equal(device.compile(model).run({"x": x})["y"], np.rint(x / scale))
