"""Graphs within graphs: the branches of If, and the functions that a model defines."""

import re

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_cases import assert_same, check_runs, floats, parse, values

import tenweld

X = values(2, 3)
YES, NO = np.array(True), np.array(False)


def with_functions(graph, *functions):
    """Each function is in the domain `f`, and in opset 20 unless it starts with a number."""
    text = f'<ir_version: 10, opset_import: ["": 20, "f": 1]> {graph}'
    for function in functions:
        opset, body = re.fullmatch(r"(\d*)(.*)", function, re.DOTALL).groups()
        text += f'\n<domain: "f", opset_import: ["": {opset or 20}, "f": 1]> {body}'
    return onnx.parser.parse_model(text)


def test_an_input_decides_between_branches_that_use_outer_names(device):
    model = parse("""g (bool c, bool d, float[n, 3] x) => (y, z) <float[3] w = {1, 2, 3}> {
        y, z = If(c) <
            then_branch = t () => (a, late) { a = Add(late, w) },
            else_branch = e () => (a, b) <float[1] k = {5}> {
                b = Concat<axis = 0>(w, k)
                a = If(d) <then_branch = t () => (r) { r = Mul(x, k) },
                           else_branch = e () => (r) { r = Transpose(late) }> }>
        late = Neg(x) }""")
    compiled = device.compile(model)
    for x in [X, values(5, 3)]:
        for c, d, expected in [
            (YES, NO, [floats([1, 2, 3]) - x, -x]),
            (NO, YES, [x * 5, floats([1, 2, 3, 5])]),
            (NO, NO, [-x.T, floats([1, 2, 3, 5])]),
        ]:
            assert_same(compiled.run({"c": c, "d": d, "x": x}), expected)
    # Only `c` decides a rank.
    assert compiled.compilations == 2


def test_an_input_of_the_other_branch_may_be_a_placeholder():
    model = parse("""g (bool c, float[n] x, float[n] cached) => (y) {
        y = If(c) <then_branch = t () => (a) { a = Add(x, cached) },
                   else_branch = e () => (b) { b = Neg(x) }> }""")
    compiled = tenweld.compile(model)
    x = values(3)
    for cached in [values(0), values(1), x]:
        assert_same(compiled.run({"c": NO, "x": x, "cached": cached}), [-x])
    assert_same(compiled.run({"c": YES, "x": x, "cached": x}), [x + x])
    with pytest.raises(tenweld.InputError, match=r'"n" is 3 in input "x".* 0 in input "cached"'):
        compiled.run({"c": YES, "x": x, "cached": values(0)})
    assert compiled.compilations == 2


def squeeze_if(comparison):
    return parse(f"""g (float[n, m] x) => (y) <int64[1] one = {{1}}> {{
        m = Shape<start = 1>(x)  c = {comparison}(m, one)
        y = If(c) <then_branch = t () => (a) {{ a = Squeeze(x, one) }},
                   else_branch = e () => (b) {{ b = Neg(x) }}> }}""")


def test_a_shape_decides_through_a_guard():
    model = squeeze_if("Equal")
    assert check_runs(model, *({"x": values(n, n + 1)} for n in [1, 2, 7])) == 1
    assert check_runs(model, {"x": X}, {"x": values(4, 1)}, {"x": values(4, 2)}) == 2


def test_a_guessed_branch_that_makes_no_sense_is_no_error():
    model = parse("""g (float[n] x) => (y) <int64 two = {2}, float[2] w = {1, 2}> {
        n = Size(x)  c = Greater(n, two)
        y = If(c) <then_branch = t () => (a) { a = Gather(w, two) },
                   else_branch = e () => (b) { b = Neg(x) }> }""")
    compiled = tenweld.compile(model)
    assert_same(compiled.run({"x": floats([1, 2])}), [floats([-1, -2])])
    with pytest.raises(tenweld.Error, match=r'"If_y" needs .*, but n is 3'):
        compiled.run({"x": floats([1, 2, 3])})


def test_a_constant_decides_and_the_other_branch_is_not_imported():
    model = parse("""g (float[2, 3] x) => (y) <bool c = {0}> {
        y = If(c) <then_branch = t () => (a) { a = MatMul(x, x) },
                   else_branch = e () => (b) { b = Abs(x) }> }""")
    compiled = tenweld.compile(model)
    assert compiled.compilations == 1
    assert_same(compiled.run({"x": X}), [abs(X)])


def test_a_branchs_weights_outlive_the_file(tmp_path):
    model = parse("""g (bool c, float[100] x) => (y) {
        y = If(c) <then_branch = t () => (a) { a = Add(x, w) },
                   else_branch = e () => (b) { b = Neg(x) }> }""")
    weight = values(100)
    model.graph.node[0].attribute[0].g.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(model, tmp_path / "model.onnx")
    compiled = tenweld.compile(tmp_path / "model.onnx")
    (tmp_path / "model.onnx").write_bytes(b"")
    assert_same(compiled.run({"c": YES, "x": weight}), [weight * 2])


def test_attributes_are_passed_down_or_take_a_default(device):
    model = with_functions(
        """g (float[n, 3] x) => (a, b, c) {
            a = f.Outer<slope = 3.0>(x)  b = f.Outer(x)  c = f.Bare(x) }""",
        "Outer <slope> (x) => (y) { t = f.Inner<leak: float = @slope>(x)  y = Neg(t) }",
        "Inner <leak: float = 0.5> (t) => (x) { x = LeakyRelu<alpha: float = @leak>(t) }",
        "Bare <leak> (x) => (y) { y = LeakyRelu<alpha: float = @leak>(x) }",
    )
    expected = [
        np.where(X < 0, X * leak, X) * sign for leak, sign in [(3, -1), (0.5, -1), (0.01, 1)]
    ]
    assert_same(device.compile(model).run({"x": X}), expected)


def test_a_function_has_its_own_opset():
    model = with_functions(
        "g (float[1, 2, 3] x) => (a, b) { a = f.Old(x)  b = Softmax<axis = 1>(x) }",
        "11 Old (x) => (y) { y = Softmax<axis = 1>(x) }",
    )
    zeros = np.zeros((1, 2, 3), np.float32)
    assert_same(tenweld.compile(model).run({"x": zeros}), [zeros + 1 / 6, zeros + 1 / 2])


def test_a_call_may_leave_out_inputs_and_outputs():
    model = with_functions(
        """g (float[2, 3] x) => (a, b, has) <float low = {0}> {
            a, has = f.Limit(x, low)  b = f.Limit(x, "", low) }""",
        """Limit (x, low, high) => (y, has) {
            has = OptionalHasElement(high)  c = Constant<value = bool {1}>()
            y = If(c) <then_branch = t () => (a) { a = Clip(x, low, high) },
                       else_branch = e () => (b) { b = Identity(x) }> }""",
    )
    assert_same(tenweld.compile(model).run({"x": X}), [X.clip(0), X.clip(None, 0), NO])


def test_overloads():
    model = with_functions(
        "g (float[2, 3] x) => (a, b) { a = f.F(x)  b = f.F(x) }",
        "F (x) => (y) { y = Neg(x) }",
        "F (x) => (y) { y = Abs(x) }",
    )
    with pytest.raises(tenweld.ModelError, match=r"the function f\.F is defined twice"):
        tenweld.compile(model)
    model.functions[1].overload = model.graph.node[1].overload = "second"
    assert_same(tenweld.compile(model).run({"x": X}), [-X, abs(X)])


def test_a_fault_names_the_call_and_the_node():
    model = with_functions("g (int32[1] x) => (y) { y = f.F(x) }", "F (x) => (q) { q = Div(x, x) }")
    with pytest.raises(tenweld.Error, match='"F_y/Div_q"'):
        tenweld.compile(model).run({"x": np.int32([0])})


@pytest.mark.parametrize(
    ("nodes", "function", "message"),
    [
        ("y = f.F(x)", "F (a) => (b) { b = f.F(a) }", "the function f.F calls itself"),
        ("y = f.F(x, x)", "F (a) => (b) { b = Neg(a) }", "has 2 inputs and 1 outputs, but its"),
        ("y = f.F(x)", "F (a) => (b) { b = Add(a, x) }", 'uses "x", which nothing defines'),
        ("y = f.F(x)", "F (a, b) => (b) { c = Neg(a) }", 'nothing defines the output "b"'),
        ("y = f.F(x)", "F (a) => (b) { b = Magic(a) }", '"F_y/Magic_b" (Magic, opset 20) is'),
        ("y = Elu<alpha: float = @a>(x)", None, 'refers to the attribute "a" outside a function'),
        (
            "y = If(x) <then_branch = t () => (x) {}, else_branch = e () => (x) {}>",
            None,
            "one bool",
        ),
        (
            "y = If(c) <then_branch = t () => (x, c) {}, else_branch = e () => (x) {}>",
            None,
            "its then_branch needs no inputs and 1 outputs, but has 0 and 2",
        ),
        (
            "y = If(c) <then_branch = t () => (y) {}, else_branch = e () => (x) {}>",
            None,
            "depends on its own output",
        ),
    ],
)
def test_bad_block(nodes, function, message):
    graph = f"g (float[2] x) => (y) <bool c = {{1}}> {{ {nodes} }}"
    with pytest.raises(tenweld.ModelError, match=re.escape(message)):
        tenweld.compile(with_functions(graph, *filter(None, [function])))


def test_functions_that_double_at_each_level_are_refused():
    levels = [f"F{n} (a) => (c) {{ b = f.F{n + 1}(a)  c = f.F{n + 1}(b) }}" for n in range(40)]
    model = with_functions("g (float[2] x) => (y) { y = f.F0(x) }", *levels)
    with pytest.raises(tenweld.ModelError, match="functions stand for more than"):
        tenweld.compile(model)


def test_graphs_that_nest_without_end_are_refused():
    model = parse("g (bool c) => (y) {}")
    graph = model.graph
    for _ in range(70):
        graph.node.append(helper.make_node("If", ["c"], ["y"]))
        graph = graph.node[0].attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
    with pytest.raises(tenweld.ModelError, match="more than 64 graphs lie within each other"):
        tenweld.compile(model)
