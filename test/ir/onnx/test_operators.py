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
]


@pytest.mark.opencl_sample(24)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("spec", [*ELEMENTWISE, *LAYERS, *SHAPES, *SOURCES, *INDEXING])
def test_operator(spec, form, device):
    check_node(spec, form, device)
