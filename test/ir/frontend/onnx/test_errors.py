"""A graph that makes no sense is refused with a message that names the node and the cause."""

import re

import numpy as np
import pytest
from onnx import numpy_helper
from onnx_cases import case, floats, node_model, parse, values

import tenweld

X = values(2, 3)
INTEGERS = values(2, 2, dtype=np.int32)


def refused(message, *node, **attributes):
    return pytest.param(case(*node, **attributes).values[0], message, id=message)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        refused("export with opset 7 or later", "Add", X, X, opset=6),
        refused("needs 2 inputs, but has 1", "Add", X),
        refused("needs 1 output, but has 2", "Neg", X, outputs=2),
        refused("leaves out input 1, which it needs", "Concat", X, None, axis=0),
        refused('needs the attribute "axis"', "Concat", X, X),
        refused('wrong type of value in the attribute "axis"', "Softmax", X, axis=1.0),
        refused('not supported with approximate = "fast"', "Gelu", X, approximate="fast"),
        refused("a tensor of string", "Constant", value=numpy_helper.from_array(np.array(["a"]))),
        refused("needs exactly one attribute, but has 0", "Constant"),
        refused("cannot broadcast f32[2, 3] and f32[2] together", "Add", X, values(2)),
        refused("needs one element type, not f32[2, 3] and i32[2, 2]", "Mul", X, INTEGERS),
        refused("is not defined on i32", "Exp", INTEGERS),
        refused("is not defined on i32", "And", INTEGERS, INTEGERS),
        refused("needs a bool condition, not f32[2, 3]", "Where", X, X, X),
        refused("cannot multiply f32[2, 3] by f32[2, 3]", "MatMul", X, X),
        refused("needs a matrix, not f32[3]", "Gemm", X, values(3)),
        refused("cannot broadcast f32[5, 2, 2] to [2, 2]", "Gemm", X, X.T, values(5, 2, 2)),
        refused("axis 2 is out of range for 2 axes", "Softmax", X, axis=2),
        refused("the axes [1, -1] name axis 1 twice", "ReduceSum", X, [1, -1]),
        refused("cannot reshape f32[2, 3] to [4, -1]", "Reshape", X, [4, -1]),
        refused("cannot reshape f32[2, 3] to [-1, -1]", "Reshape", X, [-1, -1]),
        refused("cannot reshape f32[2, 3] to [5]", "Reshape", X, [5]),
        refused("needs a short list of integers, not f32[1]", "Reshape", X, floats([6])),
        refused("at most 16 are supported", "Reshape", X, [6] + [1] * 16),
        refused("cannot have the shape [4294967296, 4294967296]", "ConstantOfShape", [2**32] * 2),
        refused("cannot have the shape [-2]", "ConstantOfShape", [-2]),
        refused("cannot broadcast f32[2, 3] with [4]", "Expand", X, [4]),
        refused("cannot drop axis 0 of f32[2, 3]", "Squeeze", X, [0]),
        refused("[0, 0] is not a permutation", "Transpose", X, perm=[0, 0]),
        refused("cannot join f32[2, 3] and f32[3, 2] along axis 0", "Concat", X, X.T, axis=0),
        refused("the step along axis 0 is 0", "Slice", X, [0], [1], [0], [0]),
        refused("has 2 starts, 1 ends", "Slice", X, [0, 0], [1]),
        refused("cannot split axis 0 of f32[2, 3] into [3, -1]", "Split", X, [3, -1], outputs=2),
        refused("has 2 outputs for 3 parts", "Split", X, num_outputs=3, outputs=2),
        refused("index -3 is out of range for axis 0", "Gather", X, np.int64(-3)),
        refused("needs signed integers as indices", "Gather", X, X),
        refused("cannot index f32[2, 3] with i64[3]", "GatherND", X, [0, 0, 0]),
        refused("cannot index f32[2, 3] with i64[1]", "GatherElements", X, [0]),
        refused("not supported with stash_type = string", "LayerNormalization", X, X, stash_type=8),
        refused("needs a sequence as input 0, not f32[2, 3]", "SequenceLength", X),
        refused("is not defined on i32", "Elu", INTEGERS),
        refused("cannot broadcast f32[2, 3] to [3]", "PRelu", X[0], X),
        refused("needs two tensors of one type", "SwiGLU", X, X[0], opset=28),
        refused("axis 1 of f32[2, 0] has no element to pick", "ArgMax", X[:, :0], axis=1),
        refused("cannot read f32 as i64", "BitCast", X, to=7, opset=26),
        refused("needs either bits from 1 to 8", "Pack", np.uint8([1]), bits=9, opset=29),
        refused("9 codes do not take 1 words", "Unpack", np.uint8([1]), [9], bits=1, opset=29),
        refused('"ij,jk" needs 2 operands, not 1', "Einsum", X, equation="ij,jk"),
        refused('the term "i1" may have only letters', "Einsum", X, equation="i1"),
        refused('the term "ijk..." does not fit f32[2, 3]', "Einsum", X, equation="ijk..."),
        refused('the result "ik" repeats a letter, or has one', "Einsum", X, equation="ij->ik"),
        refused("one label have the sizes 3 and 2", "Einsum", X, X, equation="ij,jk"),
        refused("one label have the sizes 1 and 3", "Einsum", X[:1], equation="ii"),
        refused("cannot repeat f32[2, 3] by [2]", "Tile", X, [2]),
        refused("cannot have the shape [-1, 2, 3]", "Tile", X, [-1, 1]),
        refused("cannot move blocks of size 0", "DepthToSpace", X[None, None], blocksize=0),
        refused("1 channels do not fill blocks", "DepthToSpace", X[None, None], blocksize=2),
        refused("blocks of size 2 do not cover", "SpaceToDepth", X[None, None], blocksize=2),
        refused("cannot take axes 1 and 1", "ReverseSequence", X, [1, 1], time_axis=1),
        refused("needs matrices, not f32[3]", "Trilu", X[0]),
        refused("cannot have the shape [-2]", "OneHot", [0], [-2], [0, 1]),
        refused("the step is 0", "Range", np.int64(0), np.int64(1), np.int64(0)),
        refused("a finite number of steps", "Range", floats(0), floats(np.inf), floats(1)),
    ],
)
def test_bad_node(spec, message):
    model, _ = node_model(spec, "constant")
    where = f'node "n" ({spec[0]}, opset {spec[2]})'
    with pytest.raises(tenweld.ModelError, match=f"{re.escape(where)}.*{re.escape(message)}"):
        tenweld.compile(model)


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("(y) { y = Neg(z) }", 'node "Neg_y" (Neg, opset 20) uses "z", which nothing defines'),
        ("(y) { z = Neg(x) }", 'nothing defines the output "y"'),
        ("(y) { y = Neg(x)  y = Abs(x) }", '"y" is defined twice'),
        ("() { y = Neg(x) }", "the graph has no outputs"),
        ("(y) { y = Neg(a)  a = Add(x, a) }", 'node "Add_a" (Add, opset 20) depends on its own'),
        ("(int64[2] y) { y = Neg(x) }", 'output "y" is declared as i64, but is f32'),
    ],
)
def test_bad_graph(rest, message):
    with pytest.raises(tenweld.ModelError, match=re.escape(message)):
        tenweld.compile(parse(f"g (float[2] x) => {rest}"))
