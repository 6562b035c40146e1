"""Sequences and optionals inside a graph."""

import re

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_cases import assert_same, parse, values

import tenweld

NUMBERS = """<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 three = {3},
              int64 last = {-1}, int64[2] parts = {1, 2}, bool no = {0}>"""


def model(nodes, outputs="y", inputs="float[n, 3] x"):
    return parse(f"g ({inputs}) => ({outputs}) {NUMBERS} {{ {nodes} }}")


@pytest.mark.parametrize(
    ("nodes", "expect", "compilations"),
    [
        (
            """a = Neg(x)  b = Concat<axis = 0>(x, x)  s = SequenceConstruct(x, a)
            t = SequenceInsert(s, b, last)  u = SequenceErase(t, zero)
            y = ConcatFromSequence<axis = 0>(u)""",
            lambda x: np.concatenate([x, x, -x]),
            1,
        ),
        (
            """e = SequenceEmpty()  a = Neg(x)  s = SequenceInsert(e, x)  t = SequenceInsert(s, a)
            u = SequenceInsert(t, x, two)  v = SequenceErase(u)  w = Identity(v)
            y = ConcatFromSequence<axis = -1, new_axis = 1>(w)""",
            lambda x: np.stack([x, -x], -1),
            1,
        ),
        ("s = SplitToSequence<axis = 1>(x, parts)  y = SequenceAt(s, last)", lambda x: x[:, 1:], 1),
        ("s = SplitToSequence<axis = 1>(x, two)  y = SequenceAt(s, one)", lambda x: x[:, 2:], 1),
        (
            "s = SplitToSequence<axis = -1, keepdims = 0>(x)  y = SequenceAt(s, one)",
            lambda x: x[:, 1],
            1,
        ),
        ("s = SplitToSequence(x)  y = SequenceLength(s)", lambda x: np.int64(len(x)), 1),
        ("s = SplitToSequence(x)  y = SequenceAt(s, last)", lambda x: x[-1:], 1),
        (
            "s = SplitToSequence(x, two)  y = ConcatFromSequence<axis = 1>(s)",
            lambda x: np.concatenate(np.split(x, len(x) // 2), 1),
            1,
        ),
        # Three rows do not divide two of the sizes, so those have a short last part.
        (
            "s = SplitToSequence(x, three)  y = SequenceAt(s, last)",
            lambda x: x[(len(x) - 1) // 3 * 3 :],
            1,
        ),
        (
            """s = SplitToSequence<keepdims = 0>(x)  a = SequenceAt(s, zero)
            t = SequenceErase(s, zero)  u = SequenceInsert(t, a, last)
            y = ConcatFromSequence<axis = 1, new_axis = 1>(u)""",
            lambda x: np.insert(x[1:], -1, x[0], 0).T,
            1,
        ),
        (
            """s = SplitToSequence(x)  t, u = SequenceMap(s, x) <body = b (row, all) => (p, q) {
                p = Neg(row)  q = Mul(row, all) }>
            y = ConcatFromSequence<axis = 0, new_axis = 1>(u)""",
            lambda x: x[:, None] * x,
            1,
        ),
        (
            """s = SplitToSequence<axis = 1>(x, parts)
            t = SequenceMap(s, s) <body = b (p, q) => (r) { r = Concat<axis = 1>(p, q) }>
            y = ConcatFromSequence<axis = 1>(t)""",
            lambda x: x[:, [0, 0, 1, 2, 1, 2]],
            1,
        ),
        (
            """s = SequenceConstruct(x, x)
            o = If(no) <then_branch = t () => (a) { a = Optional() },
                        else_branch = e () => (b) { b = Optional(s) }>
            has = OptionalHasElement(o)
            y = If(has) <else_branch = e () => (x) {}, then_branch = t () => (a) {
                u = OptionalGetElement(o)  a = ConcatFromSequence<axis = 1>(u) }>""",
            lambda x: np.tile(x, 2),
            1,
        ),
        ("o = Optional()  p = Identity(o)  y = OptionalHasElement(p)", lambda x: np.bool_(0), 1),
    ],
)
def test_sequence(nodes, expect, compilations):
    compiled = tenweld.compile(model(nodes))
    for x in [values(2, 3), values(6, 3), values(100, 3)]:
        assert_same(compiled.run({"x": x}), [expect(x)])
    assert compiled.compilations == compilations


def test_data_picks_among_equal_tensors_without_compiling(device):
    nodes = "a = Neg(x)  s = SequenceConstruct(x, a)  y = SequenceAt(s, i)"
    compiled = device.compile(model(nodes, inputs="float[n, 3] x, int64 i"))
    x = values(2, 3)
    for i in [0, 1, -2]:
        assert_same(compiled.run({"x": x, "i": np.int64(i)}), [[x, -x][i]])
    assert compiled.compilations == 1
    with pytest.raises(tenweld.Error, match=r'"SequenceAt_y".*out of range'):
        compiled.run({"x": x, "i": np.int64(2)})


def test_a_function_takes_and_gives_a_sequence():
    graph = model("s = SequenceConstruct(x)  t = f.Add(s, x)  y = ConcatFromSequence<axis = 0>(t)")
    graph.opset_import.append(helper.make_opsetid("f", 1))
    insert = helper.make_node("SequenceInsert", ["s", "x"], ["t"])
    graph.functions.append(
        helper.make_function("f", "Add", ["s", "x"], ["t"], [insert], graph.opset_import)
    )
    x = values(2, 3)
    assert_same(tenweld.compile(graph).run({"x": x}), [np.concatenate([x, x])])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Identity(s)", 'output "y" is a sequence, and a model\'s outputs must be tensors'),
        ("y = Neg(s)", "(Neg, opset 20): needs a tensor as input 0, not a sequence"),
        ("y = SequenceLength(x)", "needs a sequence as input 0, not f32[n, 3]"),
        ("y = SequenceInsert(s, s)", "needs a tensor as input 1, not a sequence"),
        ("y = SequenceInsert(s, one)", "needs one element type, not f32 and i64"),
        ("y = SequenceAt(s, one)", "position 1 is out of range for a sequence of 1 tensors"),
        ("y = SequenceInsert(s, x, two)", "position 2 is out of range"),
        ("e = SequenceErase(s)  y = SequenceErase(e)", "out of range for a sequence of 0"),
        ("e = SequenceEmpty()  y = ConcatFromSequence<axis = 0>(e)", "needs a tensor to join"),
        ("y = SplitToSequence(x, zero)", "cannot split into parts of size 0"),
        ("y = Optional()", 'output "y" is an empty optional'),
        ("o = Optional()  y = OptionalGetElement(o)", "its optional is empty"),
        (
            "e = SequenceEmpty()  y = SequenceMap(s, e) <body = b (p, q) => (p) {}>",
            "needs sequences of one length, not 1 and 0",
        ),
        (
            "y = Scan(x) <num_scan_inputs = 1, body = b (row) => (s) {}>",
            "needs a tensor from its body, not a sequence",
        ),
    ],
)
def test_misuse(nodes, message):
    with pytest.raises(tenweld.ModelError, match=re.escape(message)):
        tenweld.compile(model(f"s = SequenceConstruct(x)  {nodes}"))


def test_a_declared_sequence_is_no_output():
    graph = model("y = SequenceConstruct(x)")
    graph.graph.output[0].CopyFrom(
        helper.make_tensor_sequence_value_info("y", TensorProto.FLOAT, None)
    )
    with pytest.raises(tenweld.ModelError, match=r'output "y" is not a dense tensor.*as inputs'):
        tenweld.compile(graph)
