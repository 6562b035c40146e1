"""ONNX Runtime's operators on 8-bit tensors, against their formulas in NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx_cases import case, floats, values
from quantized_cases import (
    Quantized,
    by_range,
    check_expected,
    check_refused,
    codes,
    contrib,
    real,
    scales,
)

pytestmark = pytest.mark.opencl_sample(1)

# Each of these is a tensor's codes, its scale and its zero point.
X = codes(2, 3, 6, 5), floats(0.031), np.uint8(120)
SIGNED = codes(2, 3, 6, 5, dtype=np.int8), floats(0.027), np.int8(-9)
ROW = codes(5), floats(0.017), np.uint8(33)
A = codes(4, 7), floats(0.031), np.uint8(120)
B = codes(7, 5, dtype=np.int8, bits=7), scales(5), codes(5, dtype=np.int8, bits=3)
FILTERS = codes(4, 3, 3, 3, dtype=np.int8, bits=7), scales(4), np.zeros(4, np.int8)
# A scale and a zero point for results.
Y, SIGNED_Y = (floats(0.043), np.uint8(101)), (floats(0.043), np.int8(5))
FINE, COARSE = (floats(0.0071), np.uint8(90)), (floats(0.21), np.uint8(131))
FRACTIONS = floats(1 / 256), np.uint8(0)

INPUT, BIAS = values(2, 3, 7), values(5)
SUM_BIAS = 100 * values(5, dtype=np.int32)
MASK = codes(6, 1) > 128


def qlinear(op, operands, result, numbers, **attributes):
    return contrib(op, *operands, *result, expect=Quantized(numbers, *result), **attributes)


def channels_last(x):
    return np.ascontiguousarray(np.moveaxis(x, 1, -1))


def windows(x, fill):
    """3×3 windows with a stride of 2, and a padding of 1."""
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=fill)
    return sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2]


def softmax(x, axes):
    return np.exp(x) / np.exp(x).sum(axes, keepdims=True)


WINDOWS = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
LAST = channels_last(X[0]), *X[1:]
CONVOLVED = np.einsum(
    "nchwij,mcij->nmhw", windows(real(*X), 0), real(FILTERS[0], FILTERS[1][:, None, None, None])
)
GEMM = real(*A) @ real(*B) + real(SUM_BIAS, A[1] * B[1])


def attention():
    """Two heads of size 4. The second sequence has two tokens."""
    x = codes(2, 3, 7), floats(0.011), A[2]
    weights, bias = (codes(7, 24, dtype=np.int8, bits=7), scales(24)), values(24)
    q, k, v = (real(*x) @ real(*weights) + bias).reshape(2, 3, 3, 2, 4).transpose(2, 0, 3, 1, 4)
    scores = q @ k.swapaxes(2, 3) / 2
    scores[1, ..., 2] = -np.inf
    result = (softmax(scores, 3) @ v).swapaxes(1, 2).reshape(2, 3, 8)
    operands = x[0], weights[0], bias, x[1], weights[1], np.int32([3, 2]), x[2]
    return contrib("QAttention", *operands, num_heads=2, expect=np.float32(result))


def embedding():
    tokens, segments = np.int32([[3, 8, 0], [1, 1, 4]]), np.int32([[0, 0, 1], [0, 1, 1]])
    tables = [codes(9, 6), codes(5, 6), codes(2, 6), codes(6), codes(6, bits=7)]
    factors, zeros = scales(5), codes(5)
    words, places, parts, gamma, beta = map(real, tables, factors, zeros)
    x = words[tokens] + places[:3] + parts[segments]
    result = (x - x.mean(2, keepdims=True)) / x.std(2, keepdims=True) * gamma + beta
    return contrib(
        "QEmbedLayerNormalization",
        *(tokens, segments, *tables, np.int32([[1, 1, 1], [1, 1, 0]]), *factors, *zeros),
        outputs=2,
        expect=[np.float32(result), np.int32([3, 2])],
    )


CASES = [
    attention(),
    embedding(),
    qlinear("QLinearAdd", X + ROW, Y, real(*X) + real(*ROW)),
    contrib(
        "QLinearAdd",
        *(*SIGNED[:2], None, *SIGNED, Y[0]),
        expect=Quantized(real(*SIGNED[:2]) + real(*SIGNED), Y[0], np.int8(0)),
    ),
    qlinear("QLinearMul", ROW + X, COARSE, real(*ROW) * real(*X)),
    qlinear("QLinearSigmoid", X, FRACTIONS, 1 / (1 + np.exp(-real(*X)))),
    qlinear(
        "QLinearLeakyRelu", SIGNED, SIGNED_Y, np.fmax(real(*SIGNED), real(*SIGNED) / 4), alpha=0.25
    ),
    qlinear("QLinearSoftmax", X, FRACTIONS, softmax(real(*X), 1), axis=1, opset_attribute=13),
    qlinear("QLinearSoftmax", X, FRACTIONS, softmax(real(*X), (2, 3)), axis=2, opset_attribute=11),
    qlinear("QLinearWhere", (MASK, *X, *ROW), Y, np.where(MASK, real(*X), real(*ROW))),
    contrib(
        "QLinearConcat",
        *(*Y, *X, X[0], *Y),
        axis=-3,
        expect=Quantized(np.concatenate([real(*X), real(X[0], *Y)], 1), *Y),
    ),
    qlinear("QLinearReduceMean", X, FINE, real(*X).mean((0, 2)), axes=[0, 2], keepdims=0),
    qlinear("QLinearGlobalAveragePool", X, FINE, real(*X).mean((2, 3), keepdims=True)),
    qlinear(
        "QLinearGlobalAveragePool",
        *(LAST, FINE, real(*LAST).mean((1, 2), keepdims=True)),
        channels_last=1,
    ),
    qlinear("QLinearAveragePool", X, Y, np.nanmean(windows(real(*X), np.nan), (4, 5)), **WINDOWS),
    qlinear(
        "QLinearAveragePool",
        *(LAST, Y, channels_last(windows(real(*X), 0).mean((4, 5)))),
        **WINDOWS | {"channels_last": 1, "count_include_pad": 1},
    ),
    contrib(
        "NhwcMaxPool",
        channels_last(SIGNED[0]),
        expect=channels_last(windows(SIGNED[0], -128).max((4, 5))),
        **WINDOWS,
    ),
    qlinear(
        "QLinearConv", LAST + FILTERS, COARSE, channels_last(CONVOLVED), channels_last=1, **WINDOWS
    ),
    qlinear("QGemm", (*A, *B, SUM_BIAS), COARSE, GEMM),
    contrib(
        "QGemm",
        *(A[0].T.copy(), *A[1:], B[0].T.copy(), *B[1:], SUM_BIAS),
        transA=1,
        transB=1,
        alpha=0.5,
        expect=np.float32(GEMM / 2),
    ),
    contrib(
        "MatMulIntegerToFloat",
        *(A[0], B[0], A[1], B[1], A[2], B[2], BIAS),
        expect=np.float32(real(*A) @ real(*B) + BIAS),
    ),
    contrib(
        "DynamicQuantizeMatMul",
        *(INPUT, *B, BIAS),
        expect=np.float32(by_range(INPUT) @ real(*B) + BIAS),
    ),
    contrib(
        "DynamicQuantizeMatMul",
        *(INPUT[0, 0], B[0], A[1]),
        expect=np.float32(by_range(INPUT[0, 0]) @ real(B[0], A[1])),
    ),
    qlinear("QuantizeLinear", [INPUT], (floats(1e-4), np.uint16(30000)), np.float64(INPUT)),
    contrib(
        "DequantizeLinear",
        *(codes(2, 5, dtype=np.int16, bits=16), B[1], np.int16(B[2])),
        axis=-1,
        expect=np.float32(real(codes(2, 5, dtype=np.int16, bits=16), *B[1:])),
    ),
]


@pytest.mark.parametrize("spec", CASES)
def test_operator(spec, device):
    check_expected(spec, "weights", device)


def lstm(is_per_column, hidden=6):
    """A bidirectional node, whose state is quantised anew at each step."""
    x, bias = values(5, 2, 7), values(2, 8 * hidden) / 4
    shape = (2, 4 * hidden) if is_per_column else (2,)
    parameters = scales(*shape) / 4, codes(*shape, dtype=np.int8, bits=3) * (not is_per_column)
    w, r = (codes(2, rows, 4 * hidden, dtype=np.int8, bits=7) for rows in (7, hidden))
    y, last = np.zeros((5, 2, 2, hidden)), np.zeros((2, 2, 2, hidden))
    for way, steps in enumerate([range(5), range(4, -1, -1)]):
        own = [parameter[way] for parameter in parameters]
        projected = by_range(x) @ real(w[way], *own) + bias[way].reshape(2, -1).sum(0)
        h = c = np.zeros((2, hidden))
        for step in steps:
            *gates, candidate = np.split(projected[step] + by_range(h) @ real(r[way], *own), 4, 1)
            keep, show, forget = 1 / (1 + np.exp(-np.array(gates)))
            c = forget * c + keep * np.tanh(candidate)
            y[step, way] = h = show * np.tanh(c)
        last[:, way] = h, c
    return contrib(
        "DynamicQuantizeLSTM",
        *(x, w, r, bias, *[None] * 4, *parameters * 2),
        direction="bidirectional",
        hidden_size=hidden,
        outputs=3,
        expect=[np.float32(y), *np.float32(last)],
    )


LSTMS = [lstm(False), lstm(True)]


@pytest.mark.parametrize("spec", LSTMS)
def test_lstm(spec, device):
    check_expected(spec, "weights", device)


def changed(spec, number, operand):
    op, operands, opset, outputs, _, attributes = spec.values[0]
    operands = [*operands[:number], operand, *operands[number + 1 :]]
    return case(op, *operands, opset=opset, outputs=outputs, **attributes)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (contrib("QLinearAdd", *X, ROW[0], scales(5), ROW[2], *Y), "one element in the scale and"),
        (contrib("QLinearAdd", *X, *ROW, *SIGNED_Y), "u8 for the zero point of the result, not i8"),
        (contrib("QLinearAdd", *X, *SIGNED, *Y), "all u8 or all i8, but B is i8"),
        (contrib("QLinearSigmoid", X[0], np.int32(1), X[2], *Y), "floats for the scale of X"),
        (contrib("QLinearConcat", *Y, *X, X[0], axis=0), "a zero point for each tensor"),
        (
            contrib("QGemm", *A, B[0], scales(7), B[2]),
            "one for each column of i8[7, 5], not f32[7]",
        ),
        (contrib("QGemm", *A, *B, None, Y[0]), "both a scale and a zero point for Y"),
        (contrib("DynamicQuantizeMatMul", INPUT, *B[:2], ROW[0]), "i8 for the zero point of B"),
        (case("QLinearConv", X[0], scales(5), X[2], *FILTERS, *Y), "one element in the scale and"),
        (
            case("QLinearConv", *X, FILTERS[0], scales(3), FILTERS[2], *Y),
            "the shape [4] for the scale of the weights, not f32[3]",
        ),
        (
            case("ConvInteger", X[0], FILTERS[0], None, B[2]),
            "the shape [4] for the zero point of the weights, not i8[5]",
        ),
        (changed(LSTMS[0], 10, scales(3)), "needs R_scale to be f32[2], not f32[3]"),
        (changed(LSTMS[0], 9, codes(2)), "needs W_zero_point to be i8[2], not u8[2]"),
    ],
)
def test_refusal(spec, message):
    check_refused(spec, message)
