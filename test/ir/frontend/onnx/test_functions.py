"""Elementwise operators on the values where a careless formula goes wrong, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from onnx_cases import case, node_model

pytestmark = [pytest.mark.filterwarnings("ignore::RuntimeWarning"), pytest.mark.opencl_sample(3)]


def softplus(x):
    return np.logaddexp(0, x)


FUNCTIONS = {
    "Tan": np.tan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
    "Sign": np.sign,
    "Softplus": softplus,
    "Mish": lambda x: x * np.tanh(softplus(x)),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
}
# In units of the type's epsilon. A formula has a few steps, each within 4.
MAX_ERROR = 8


def run(device, *node, **attributes):
    model, feeds = node_model(case(*node, opset=29, **attributes).values[0], "symbolic")
    return device.compile(model).run(feeds)["y0"]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("op", FUNCTIONS)
def test_relative_accuracy_over_the_whole_range(op, dtype, device):
    info = np.finfo(dtype)
    near_one = 2.0 ** -np.arange(1, info.nmant + 2)
    sizes = np.concatenate(
        [
            [0, 1, info.max, np.inf, np.nan],
            2 ** np.linspace(info.minexp, info.maxexp - 1, 1000),
            np.linspace(0, np.log(float(info.max)) + 1, 1000),
            1 + near_one,
            1 - near_one,
        ]
    )
    x = np.concatenate([sizes, -sizes]).astype(dtype)
    expected = FUNCTIONS[op](x.astype(np.longdouble)).astype(dtype)
    # Mish multiplies a denormal's rounding error by x.
    rtol, atol = MAX_ERROR * float(info.eps), float(info.tiny)
    np.testing.assert_allclose(run(device, op, x), expected, rtol, atol)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u4", "i8", "u8"])
@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
def test_shifts_by_any_count(direction, dtype, device):
    info = np.iinfo(dtype)
    x = np.array([0, 1, 5, info.max, info.min, info.min + 3], dtype)[:, None]
    counts = np.array([0, 1, info.bits - 1, info.bits, info.bits + 1, 64, -1, -128]).astype(dtype)
    expected = x << counts if direction == "LEFT" else x >> counts
    np.testing.assert_array_equal(run(device, "BitShift", x, counts, direction=direction), expected)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_bitcast_both_ways(dtype, device):
    size = np.dtype(dtype).itemsize
    bits = np.arange(2**16, dtype=f"u{size}") * (256**size // 65535)
    bits = bits.view(f"i{size}")
    is_number = ~np.isnan(bits.view(dtype))

    def bitcast(x, to):
        return run(device, "BitCast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(to)))

    for result in [bitcast(bits, dtype), bitcast(bits.view(dtype), bits.dtype)]:
        np.testing.assert_array_equal(result.view(bits.dtype)[is_number], bits[is_number])
        assert np.isnan(result.view(dtype)[~is_number]).all()


@pytest.mark.parametrize(
    ("codes", "attributes", "words"),
    [
        (range(8), {"bits": 3}, np.uint8([136, 198, 250])),
        ([[1, 31], [2, 0], [3, 16]], {"bits": 5, "axis": 0}, np.uint8([[65, 31], [12, 64]])),
        ([1, 2, 3], {"bits": 5}, np.uint32([3137])),
        ([0, 1, 2, 0, 1, 1, 2], {"radix": 3, "group_size": 5}, np.uint8([102, 7])),
        ([], {"bits": 2}, np.uint8([])),
    ],
)
def test_packing_as_the_specifications_examples(codes, attributes, words, device):
    codes = np.uint8(codes)
    word = helper.np_dtype_to_tensor_dtype(words.dtype)
    packed = run(device, "Pack", codes, output_type=word, **attributes)
    np.testing.assert_array_equal(packed, words, strict=True)
    unpacked = run(device, "Unpack", words, np.int64(len(codes)), **attributes)
    np.testing.assert_array_equal(unpacked, codes, strict=True)
