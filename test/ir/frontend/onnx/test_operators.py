"""Each operator by itself, against ONNX Runtime or the specification."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from onnx_cases import FIRST, FORMS, LAST, case, check_node, floats, values

NAN, INF = np.nan, np.inf
X = values(2, 3, 4)
ROW = values(4)
INTEGERS = values(2, 3, 4, dtype=np.int32)
SPECIAL = floats([NAN, INF, -INF, 0, -2, 3])
FLAGS = [X > 0, ROW > 0]

ELEMENTWISE = [
    *(case(op, X, values(3, 1)) for op in ["Add", "Sub", "Mul", "Div"]),
    *(case(op, X) for op in ["Neg", "Abs", "Reciprocal", "Exp", "Tanh", "Erf", "Sigmoid"]),
    *(case(op, X) for op in ["Sin", "Cos", "Floor", "Ceil", "Relu", "LeakyRelu", "Identity"]),
    *(case(op, abs(X)) for op in ["Sqrt", "Log"]),
    *(case(op, X, ROW, values(3, 1)) for op in ["Min", "Max", "Sum", "Mean"]),
    *(
        case(op, floats([1, 2, 3, NAN]), floats([2]))
        for op in ["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"]
    ),
    *(case(op, *FLAGS) for op in ["And", "Or", "Xor"]),
    *(case(f"Bitwise{op}", INTEGERS, INTEGERS[0, 0]) for op in ["And", "Or", "Xor"]),
    case("Not", X > 0),
    case("BitwiseNot", INTEGERS),
    case("Max", X),
    case("Where", ROW > 0, X, values(3, 1)),
    case("Pow", abs(X), ROW),
    case("Pow", X, np.array(3)),
    case("Pow", np.int32([4, 10, 2]), floats([0.5, 1.5, 3])),
    case("Mod", X, ROW, fmod=1),
    case("IsNaN", SPECIAL),
    case("IsInf", SPECIAL),
    case("IsInf", SPECIAL, detect_negative=0),
    case("IsInf", SPECIAL, detect_positive=0),
    case("IsInf", SPECIAL, detect_positive=0, detect_negative=0),
    case("LeakyRelu", X, alpha=2.5),
    case("Relu", SPECIAL, expect=floats([NAN, INF, 0, 0, 0, 3])),
    case("Clip", X, opset=7, min=-0.5, max=0.25),
    case("Clip", X, None, floats(0.25)),
    case("Clip", INTEGERS, np.int32(4), np.int32(-4)),
    case("Clip", SPECIAL, floats(-1), floats(1), expect=floats([NAN, 1, -1, 0, -1, 1])),
    case("Cast", X * 10, to=TensorProto.INT8),
    case("Cast", SPECIAL, to=TensorProto.BOOL),
    case("CastLike", INTEGERS, np.float64([1])),
    case("Pow", np.int32([2, 1, -1]), np.int64([2**32, -3, 3]), expect=np.int32([0, 1, -1])),
    case("Pow", np.float16([-1]), np.int32([2049]), expect=np.float16([-1])),
    case("Mean", *[np.float16([60000])] * 3, expect=np.float16([60000])),
    case("Mod", floats([5, -5, 5]), floats([-3, 3, INF]), opset=28, expect=floats([-1, 1, 5])),
    case("Sign", np.uint8([0, 200])),
    case("Erf", np.int32([0, 1, -30]), opset=9, expect=np.int32([0, 0, -1])),
    case("PRelu", X, values(3, 1), opset=7),
    case("PRelu", INTEGERS, np.int32([3]), expect=np.where(INTEGERS < 0, INTEGERS * 3, INTEGERS)),
    *(case(op, X, alpha=0.5) for op in ["Selu", "Celu", "ThresholdedRelu", "HardSigmoid"]),
    case("Shrink", np.uint8([0, 1, 9]), bias=1.5, lambd=1.5),
    case("Shrink", np.int64([LAST, FIRST, 0]), bias=2.0, expect=np.int64([LAST - 2, FIRST + 2, 0])),
    case("SwiGLU", X, -X, alpha=2.0, opset=28, expect=-X * X / (1 + np.exp(-2 * X))),
    case("GeGLU", floats([1, -1]), floats([2, 3]), opset=29, expect=floats([1.68269, -0.475966])),
    case("Dropout", X, floats(0.5), np.array(False), outputs=2),
    case("Dropout", X, floats(0), np.array(True), expect=X),
    case("Dropout", X, ratio=0.3, opset=7),
    *(case(op, X, expect=X) for op in ["Optional", "OptionalGetElement"]),
]

LAYERS = [
    case("MatMul", values(2, 1, 3, 4), values(5, 4, 6)),
    case("MatMul", ROW, values(2, 4, 3)),
    case("MatMul", X, ROW),
    case("MatMul", ROW, ROW),
    case("Gemm", values(2, 3), values(3, 4)),
    case("Gemm", values(3, 2), values(4, 3), ROW, transA=1, transB=1, alpha=0.5, beta=-2.0),
    case("Gemm", values(2, 3), values(3, 4), values(2, 1), opset=7),
    *(case(op, X) for op in ["Softmax", "LogSoftmax", "Gelu"]),
    *(case(op, X * 100, axis=1) for op in ["Softmax", "LogSoftmax"]),
    *(case(op, X, opset=12) for op in ["Softmax", "LogSoftmax"]),
    case("Gelu", X, approximate="tanh"),
    case("LayerNormalization", X, ROW),
    case("LayerNormalization", X, values(3, 4), X[1], axis=1, epsilon=0.1, outputs=3),
    *(case(f"Reduce{op}", X, [2, -3]) for op in ["Sum", "Mean", "Max", "Min", "Prod"]),
    *(case(f"Reduce{op}", X, opset=17, axes=[1], keepdims=0) for op in ["Mean", "Max", "Prod"]),
    case("ReduceSum", X, opset=12, axes=[-1]),
    case("ReduceSum", X, keepdims=0),
    case("ReduceSum", X, []),
    case("ReduceMean", X, [], noop_with_empty_axes=1, expect=X),
    case("ReduceMean", INTEGERS, [1]),
    case("ReduceMax", X > 1, [2], expect=(X > 1).any(2, keepdims=True)),
    case("ReduceMax", values(2, 0), [1], expect=floats([[-INF], [-INF]])),
    *(case(f"Reduce{op}", abs(X), opset=11, axes=[0, -1]) for op in ["L1", "L2", "LogSum"]),
    *(case(f"Reduce{op}", INTEGERS, [1]) for op in ["L1", "L2", "SumSquare"]),
    case("ReduceSumSquare", X, [], noop_with_empty_axes=1, expect=X * X),
    case("ReduceL2", np.float16([300, 400]), expect=np.float16([500])),
    case(
        "ReduceLogSumExp",
        floats([[1000, 1000], [-INF, -INF], [INF, 0], [NAN, 0]]),
        [1],
        keepdims=0,
        expect=floats([1000.6931, -INF, INF, NAN]),
    ),
    case("ArgMax", X, axis=1, opset=7),
    case("ArgMin", np.uint8([[3, 1, 1], [0, 0, 5]]), axis=-1, select_last_index=1, keepdims=0),
    case("ArgMax", floats([[1, NAN, NAN], [-INF] * 3]), axis=1, expect=np.int64([[1], [0]])),
    case("ArgMax", np.int64([LAST - 1, LAST]), expect=np.int64([1])),
    case("Hardmax", np.sign(X), axis=1),
    case("Hardmax", X, axis=1, opset=11),
    case("Hardmax", values(2, 0), expect=values(2, 0)),
    case("Gemm", X, values(3, 5), transA=1, opset=29, expect=X.mT @ values(3, 5)),
    case(
        "Gemm",
        *np.float16([[[400]], [[400]], [[3]]]),
        alpha=0.01,
        beta=2.0,
        expect=np.float16([[1606]]),
    ),
    case("Gemm", ROW, values(4, 5), floats(1), opset=29, expect=ROW @ values(4, 5) + 1),
    *(
        case("Gemm", *np.int32([[[4097]], [[4097]], [[1]]]), expect=np.int32([[total]]), **factors)
        for factors, total in [({"alpha": 3.0, "beta": -2.0}, 50356225), ({"alpha": 0.5}, 8392705)]
    ),
]


def einsum(equation, *shapes, dtype=np.float32):
    operands = [values(*shape, dtype=dtype) for shape in shapes]
    expected = np.asarray(np.einsum(equation, *operands, optimize=True))
    return case("Einsum", *operands, equation=equation, expect=expected)


EINSUMS = [
    einsum("bqhd, bkhd -> bhqk", (2, 3, 4, 5), (2, 6, 4, 5)),
    einsum("ij,jk,kl,l", (2, 3), (3, 4), (4, 5), (5,)),
    einsum("bA", (2, 3)),
    einsum("iji->j", (3, 2, 3)),
    einsum("iij,jjj->ij", (2, 2, 3), (3, 3, 3)),
    einsum("...ij,...jk", (2, 1, 3, 4), (5, 4, 2)),
    einsum("i...,i->...i", (2, 3), (1,)),
    einsum("ij,jk->ik", (2, 1), (3, 4)),
    einsum("ab,cd->db", (2, 3), (4, 5)),
    einsum("ij,jk->ki", (2, 0), (0, 3)),
    einsum(",i->", (), (3,), dtype=np.int64),
]

SHAPES = [
    case("Reshape", X, [0, -1]),
    case("Reshape", X, [4, 0, 2]),
    case("Reshape", values(1, 1), []),
    case("Reshape", values(2, 0), [0, 5], allowzero=1),
    *(case("Flatten", X, axis=axis) for axis in [0, -1, 3]),
    case("Flatten", X),
    case("Unsqueeze", X, [-1, 0, 2]),
    case("Unsqueeze", X, opset=11, axes=[4, 1]),
    case("Squeeze", values(1, 3, 1)),
    case("Squeeze", values(1, 3, 1), [-1]),
    case("Squeeze", values(1, 3, 1), opset=11, axes=[0]),
    case("Transpose", X),
    case("Transpose", X, perm=[1, 2, 0]),
    case("Expand", values(3, 1), [2, 1, 4]),
    case("Expand", X, [4]),
    case("Concat", X, values(2, 0, 4), values(2, 5, 4), axis=-2),
    case("Shape", X),
    case("Shape", X, start=-2, end=9),
    case("Shape", X, start=2, end=1),
    case("Size", X),
    case("Tile", X, [2, 1, 3]),
    case("Tile", X, [1, 0, 2]),
    case("DepthToSpace", values(2, 8, 3, 5), blocksize=2, opset=7),
    case("DepthToSpace", values(2, 8, 3, 5), blocksize=2, mode="CRD"),
    case("SpaceToDepth", values(2, 5, 6, 9), blocksize=3),
    case(
        "SpaceToDepth",
        np.arange(8).reshape(1, 2, 2, 2),
        blocksize=2,
        mode="CRD",
        opset=28,
        expect=np.arange(8).reshape(1, 8, 1, 1),
    ),
]

SOURCES = [
    case("Constant", value=numpy_helper.from_array(values(10, 10))),
    case("Constant", value_float=1.5),
    case("Constant", value_floats=[1.5, 2.0]),
    case("Constant", value_int=LAST),
    case("Constant", value_ints=[1, FIRST]),
    case("ConstantOfShape", [2, 3]),
    case("ConstantOfShape", [], value=numpy_helper.from_array(np.int64([LAST]))),
    case("Range", np.int64(2), np.int64(100), np.int64(7)),
    case("Range", np.int32(5), np.int32(-4), np.int32(-2)),
    case("Range", np.int16(5), np.int16(2), np.int16(1)),
    case("Range", floats(0.5), floats(2), floats(0.4)),
    case("Range", *np.float16([0, 3000, 1]), opset=27, expect=np.arange(3000).astype(np.float16)),
    case("HammingWindow", np.int64(5), periodic=0, opset=29, expect=floats(np.hamming(5))),
    case("HammingWindow", np.int64(2), alpha=3.0, beta=1.0, opset=29, expect=floats([2, 4])),
    case("EyeLike", X[0], k=-1, dtype=TensorProto.INT64),
]

INDEXING = [
    case("Slice", X, opset=9, starts=[1, -3], ends=[9, -1], axes=[1, 2]),
    case("Slice", X, [1, 0], [LAST, -1]),
    case("Slice", X, [-1, 0], [FIRST, 4], [1, -1], [-1, 3]),
    case("Slice", X, [0], [LAST], None, [LAST]),
    case("Split", X, axis=-1, outputs=2, opset=13),
    case("Split", X, axis=1, split=[1, 2], outputs=2, opset=11),
    case("Split", X, [1, 0, 3], axis=2, outputs=3),
    case("Split", values(7, 2), num_outputs=3, outputs=3),
    case("Gather", X, np.int32([[2, -3], [0, 1]]), axis=1),
    case("Gather", X, np.int64(-1), axis=-1),
    case("Gather", X, np.zeros(0, np.int64)),
    case("GatherElements", X, np.int64([[[0, -1], [2, 1]]]), axis=1),
    case("GatherND", X, np.int64([[1, -1], [0, 0], [1, 1]])),
    case("GatherND", X, np.int64([[[2], [0]], [[1], [-1]]]), batch_dims=1),
    case("GatherND", X, np.int64([1, 2, 3]), opset=11),
    case("Trilu", X, np.int64(-1)),
    case("Trilu", X > 0, np.int64(LAST), upper=0, expect=X > 0),
    case("Trilu", floats([[1, NAN], [INF, 2]]), expect=floats([[1, NAN], [0, 2]])),
    case("OneHot", np.int64([[0, -1, 3], [-4, 2, 1]]), np.int64(3), floats([-1, 5]), axis=1),
    case(
        "OneHot", floats([1.7, -1]), floats([2]), [0, 1], opset=9, expect=np.int64([[0, 1], [0, 0]])
    ),
    case("ReverseSequence", X, np.int64([2, 1, 2])),
    case("ReverseSequence", X, np.int64([3, 0]), batch_axis=0, time_axis=1),
]


@pytest.mark.opencl_sample(24)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("spec", [*ELEMENTWISE, *LAYERS, *EINSUMS, *SHAPES, *SOURCES, *INDEXING])
def test_operator(spec, form, device):
    check_node(spec, form, device)
