"""ONNX's Loop: unrolled, counted, open or refused."""

import re
import threading

import numpy as np
import pytest
from onnx_cases import assert_same, floats, parse, values

import tenweld

NUMBERS = """<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 three = {3},
    int64 twenty = {20}, int64 many = {2000}, int64 most = {9223372036854775807},
    int64[1] front = {0}, int64[1] step = {1}, bool yes = {1}, float half = {0.5},
    float[3] w = {1, 2, 3}>"""
SIZES = [0, 1, 2, 7, 40]


def model(nodes, outputs="y", inputs="float[n, 3] x"):
    """`n` is the number of rows in `x`."""
    length = "shape = Shape(x)  n = Gather(shape, zero)"
    return parse(f"g ({inputs}) => ({outputs}) {NUMBERS} {{ {length}  {nodes} }}")


def check(compiled, expect, sizes=SIZES):
    for size in sizes:
        x = values(size, 3)
        assert_same(compiled.run({"x": x}), expect(x))
    return compiled.compilations


def test_a_trip_count_from_a_shape(device):
    nodes = """y, sums = Loop(n, yes, w) <body = b (i, c, sum) => (c, next, next) {
        row = Gather(x, i)  next = Add(sum, row) }>"""
    w = floats([1, 2, 3])
    compiled = device.compile(model(nodes, "y, sums"))
    assert check(compiled, lambda x: [w + x.sum(0), w + x.cumsum(0)]) == 1


@pytest.mark.parametrize("count", ['""', "most", "three"])
@pytest.mark.parametrize(("test", "end"), [("Less", 0), ("LessOrEqual", 1)])
def test_a_condition_that_counts(count, test, end):
    nodes = f"""c0 = {test}(one, n)
        last, y = Loop({count}, c0, one) <body = b (i, c, k) => (more, next, k) {{
            next = Add(k, two)  more = {test}(next, n) }}>"""

    def expect(x):
        steps = np.arange(1, len(x) + end, 2)[: 3 if count == "three" else None]
        return [np.int64(1 + 2 * len(steps)), steps]

    assert check(tenweld.compile(model(nodes, "last, y")), expect) == 1


def test_a_condition_that_is_first_tested_after_a_step():
    nodes = """last, y = Loop("", yes, n) <body = b (i, c, k) => (more, next, k) {
        next = Sub(k, three)  more = Greater(next, zero) }>"""
    compiled = tenweld.compile(model(nodes))
    assert check(compiled, lambda x: [np.arange(len(x), min(len(x) - 1, 0), -3)]) == 1


def test_a_loop_that_counts_down_to_zero():
    nodes = """first = Sub(n, one)  c0 = GreaterOrEqual(first, zero)
        last, y = Loop(most, c0, first) <body = b (i, c, k) => (more, next, row) {
            row = Gather(x, k)  next = Sub(k, one)  more = GreaterOrEqual(next, zero) }>"""
    compiled = tenweld.compile(model(nodes, "last, y"))
    assert check(compiled, lambda x: [np.int64(-1), x[::-1]]) == 1


def test_a_sequence_grows_by_a_tensor_at_each_step(device):
    nodes = """first = Unsqueeze(w, front)  s = SequenceConstruct(first)  c0 = Less(zero, n)
        last, t = Loop("", c0, zero, s) <body = b (i, c, k, sofar) => (more, next, grown) {
            start = Unsqueeze(k, front)  end = Add(start, step)  row = Slice(x, start, end)
            scaled = Mul(row, w)  grown = SequenceInsert(sofar, scaled)
            next = Add(k, one)  more = Less(next, n) }>
        y = ConcatFromSequence<axis = 0>(t)"""
    w = floats([[1, 2, 3]])
    assert check(device.compile(model(nodes)), lambda x: [np.concatenate([w, x * w])]) == 1


@pytest.mark.parametrize(("count", "steps"), [("zero", 0), ("three", 3), ("twenty", 20)])
def test_a_carried_value_grows(count, steps):
    nodes = f"""y = Loop({count}, "", x) <body = b (i, c, v) => (c, next) {{
        next = Concat<axis = 1>(v, x) }}>"""
    assert check(tenweld.compile(model(nodes)), lambda x: [np.tile(x, steps + 1)], [1, 4]) == 1


@pytest.mark.parametrize(("count", "steps"), [("zero", 0), ("three", 3), ("many", 2000)])
def test_a_constant_trip_count_with_a_scan_output(count, steps):
    nodes = f"""y = Loop({count}, yes) <body = b (i, c) => (c, scaled) {{
        f = Cast<to = 1>(i)  scaled = Mul(x, f) }}>"""
    factors = floats(range(steps))[:, None, None]
    assert check(tenweld.compile(model(nodes)), lambda x: [factors * x], [1, 4]) == 1


def test_a_short_loop_computes_a_shape():
    nodes = """c0 = Less(zero, two)
        last, s = Loop("", c0, zero, step) <body = b (i, c, k, sofar) => (more, next, grown) {
            end = Add(k, step)  start = Unsqueeze(k, front)  size = Slice(shape, start, end)
            grown = Concat<axis = 0>(size, sofar)  like = ConstantOfShape(grown)
            next = Add(k, one)  more = Less(next, two) }>
        y = Reshape(x, s)"""
    assert check(tenweld.compile(model(nodes)), lambda x: [x.reshape(3, -1, 1)], [1, 4]) == 1


@pytest.mark.parametrize(
    ("body", "expect"),
    [
        (
            "end = Add(i, step)  a = Slice(x, front, end)  r = ReduceSum<keepdims = 0>(a, front)",
            lambda x: x.cumsum(0),
        ),
        (
            "j = Mul(i, i)  k = Mod(j, n)  r = Gather(x, k)",
            lambda x: x[np.arange(len(x)) ** 2 % len(x)],
        ),
        (
            """first = Equal(i, zero)  r = If(first) <then_branch = t () => (w) {},
                else_branch = e () => (row) { row = Gather(x, i) }>""",
            lambda x: np.concatenate([floats([[1, 2, 3]]), x[1:]]),
        ),
        (
            "r = Loop(i, yes, w) <body = b (j, d, v) => (d, next) { next = Add(v, w) }>",
            lambda x: np.outer(floats(range(1, len(x) + 1)), floats([1, 2, 3])),
        ),
    ],
)
def test_steps_that_differ(body, expect):
    compiled = tenweld.compile(model(f"y = Loop(n, yes) <body = b (i, c) => (c, r) {{ {body} }}>"))
    assert check(compiled, lambda x: [expect(x)], [2, 18, 2]) == 1


def test_a_last_chunk_that_is_short():
    nodes = """up = Add(n, one)  count = Div(up, two)
        y = Loop(count, yes, w) <body = b (i, c, v) => (c, next) {
            j = Unsqueeze(i, front)  start = Mul(j, two)  end = Add(start, two)
            rows = Slice(x, start, end)  sum = ReduceSum<keepdims = 0>(rows, front)
            next = Add(v, sum) }>"""
    compiled = tenweld.compile(model(nodes))
    assert check(compiled, lambda x: [x.sum(0) + floats([1, 2, 3])], [0, 2, 40, 5, 35]) == 1


def test_an_index_beyond_the_tensor_names_the_node():
    nodes = "y = Loop(twenty, yes) <body = b (i, c) => (c, r) { r = Gather(x, i) }>"
    compiled = tenweld.compile(model(nodes))
    assert check(compiled, lambda x: [x[:20]], [20, 30]) == 1
    with pytest.raises(tenweld.Error, match=r'"Gather_r" needs .* 18, but Loop_y.step is 19'):
        compiled.run({"x": values(19, 3)})


def test_an_integer_input_bounds_the_loop():
    nodes = """last, y = Loop("", yes, zero) <body = b (i, c, k) => (more, next, k) {
        next = Add(k, one)  more = Less(next, bound) }>"""
    compiled = tenweld.compile(model(nodes, inputs="float[n, 3] x, int64 bound"))
    for bound in [3, 5000]:
        feeds = {"x": values(1, 3), "bound": np.int64(bound)}
        assert_same(compiled.run(feeds), [np.arange(bound)])
    assert compiled.compilations == 1


HALVE = "next = Mul(v, half)  top = ReduceMax<keepdims = 0>(next)  more = Greater(top, half)"


@pytest.mark.parametrize(("count", "limit"), [("three", 3), ("twenty", 20), ("most", 99)])
def test_a_condition_on_data_keeps_the_last_values(count, limit, device):
    nodes = f"""y, steps = Loop({count}, go, x, zero) <body = b (i, c, v, k) => (more, next, j) {{
        {HALVE}  j = Add(k, one) }}>"""
    compiled = device.compile(model(nodes, "y, steps", "float[n, 3] x, bool go"))
    for top, go, steps in [
        (0.1, True, 1),
        (2, True, 2),
        (64, True, 7),
        (1e9, True, 31),
        (9, False, 0),
    ]:
        x = floats([[0, top, -1]])
        taken = min(steps, limit)
        assert_same(compiled.run({"x": x, "go": np.array(go)}), [x / 2**taken, np.int64(taken)])
    assert compiled.compilations == 1


def test_a_condition_on_data_decides_the_length_of_a_scan_output(device):
    nodes = f"z, y = Loop(most, yes, x) <body = b (i, c, v) => (more, next, v) {{ {HALVE} }}>"
    compiled = device.compile(model(nodes))
    for steps in 1, 60, 4:
        x = floats([[0, 2.0 ** (steps - 1), -1]])
        assert_same(compiled.run({"x": x}), [np.stack([x / 2**step for step in range(steps)])])


def test_a_carried_value_grows_for_many_steps(device):
    nodes = "y = Loop(many, yes, x) <body = b (i, c, v) => (c, u) { u = Concat<axis = 0>(v, x) }>"
    assert check(device.compile(model(nodes)), lambda x: [np.tile(x, (2001, 1))], [0, 2]) == 1


def test_an_endless_loop_is_cancelled_from_another_thread(device):
    nodes = 'y = Loop("", go, x) <body = b (i, c, v) => (c, u) { u = Neg(v) }>'
    compiled = device.compile(model(nodes, inputs="float[n, 3] x, bool go"))
    x, stop = values(2, 3), threading.Event()
    threading.Timer(0.1, stop.set).start()
    with pytest.raises(tenweld.CancelledError):
        compiled.run({"x": x, "go": np.array(True)}, cancel=stop)
    assert_same(compiled.run({"x": x, "go": np.array(False)}), [x])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (
            "y = Loop(many, yes, x) <body = b (i, c, v) => (c, u) { u = Cast<to = 7>(v) }>",
            "a step turns f32[2, 3] into i64[2, 3]",
        ),
        ("y = Loop(two, x) <body = b (i, c) => (c, x) {}>", "needs one bool as its condition"),
        ("y = Loop(two, yes) <body = b (i, c) => (x, x) {}>", "needs one bool as its condition"),
        ("y = Loop(shape, yes) <body = b (i, c) => (c, x) {}>", "needs one integer for the trip"),
        ("y = Loop(two, yes, x) <body = b (i, c) => (c, x) {}>", "its body needs 3 inputs and 2"),
        ("y = Loop(two, yes, x, x) <body = b (i, c) => (c, x) {}>", "an output for each of its 2"),
    ],
)
def test_refusal(nodes, message):
    with pytest.raises(tenweld.ModelError, match=re.escape(message)):
        tenweld.compile(model(nodes, inputs="float[2, 3] x"))


def test_loops_that_multiply_without_end_are_refused():
    nodes = "  ".join(f"y{name} = Neg(x)" for name in [0, *range(100, 400)])
    for depth in range(1, 11):
        nodes = f'y{depth} = Loop(three, "") <body = b (i, c) => (c, y{depth - 1}) {{ {nodes} }}>'
    with pytest.raises(tenweld.ModelError, match="loops unroll to more than"):
        tenweld.compile(model(nodes, "y10"))


def test_one_element_that_a_step_slices_out_broadcasts(device):
    nodes = """go = Less(zero, n)  column = Gather<axis = 1>(x, zero)
        y = Loop(n, go, w) <body = b (i, c, v) => (more, next) {
            start = Unsqueeze(i, front)  end = Add(start, step)  factor = Slice(column, start, end)
            next = Add(v, factor)  top = ReduceMax<keepdims = 0>(next)
            limit = Constant<value_float = 1000.0>()  more = Less(top, limit) }>"""
    compiled = device.compile(model(nodes))
    assert check(compiled, lambda x: [floats([1, 2, 3]) + x[:, 0].sum()]) == 1


def test_a_step_adds_any_number_of_rows(device):
    nodes = """y = Loop(n, yes, x) <body = b (i, c, v) => (c, next) {
        end = Unsqueeze(i, front)  rows = Slice(x, front, end)
        next = Concat<axis = 0>(v, rows, x) }>"""

    def expect(x):
        return [np.concatenate([x, *(part for i in range(len(x)) for part in (x[:i], x))])]

    assert check(device.compile(model(nodes)), expect) == 1


@pytest.mark.parametrize(("first", "last"), [(0, 2), (-2, 2), (-1, 0)])
def test_a_window_that_an_end_of_the_tensor_cuts_short(first, last):
    nodes = f"""y = Loop(n, yes, w) <body = b (i, c, v) => (c, next) {{
        j = Unsqueeze(i, front)
        a = Constant<value_int = {first}>()  b = Constant<value_int = {last}>()
        start = Add(j, a)  end = Add(j, b)  rows = Slice(x, start, end)
        sum = ReduceSum<keepdims = 0>(rows, front)  next = Add(v, sum) }}>"""

    def expect(x):
        return [sum((x[i + first : i + last].sum(0) for i in range(len(x))), floats([1, 2, 3]))]

    assert check(tenweld.compile(model(nodes)), expect, [0, 1, 2, 7]) == 1


def test_long_sizes_in_a_branch():
    nodes = """sum = ReduceSum<keepdims = 0>(x)  is = Greater(sum, half)
        y = If(is) <else_branch = e () => (same) { same = Identity(x) },
          then_branch = t () => (all) {
            first = SequenceConstruct(x)  most_rows = Constant<value_ints = [30]>()
            last, items = Loop(twenty, yes, x, first) <body = b (i, c, v, s) => (c, cut, more) {
                longer = Concat<axis = 0>(v, x)  cut = Slice(longer, front, most_rows)
                more = SequenceInsert(s, cut) }>
            all = ConcatFromSequence<axis = 0>(items) }>"""
    compiled = tenweld.compile(model(nodes))
    for rows, value in (2, 1), (2, 0), (7, 1):
        expected = sum(min(n * rows, 30) for n in range(1, 22)) if value else rows
        assert len(compiled.run({"x": np.full((rows, 3), value, np.float32)})["y"]) == expected
    assert compiled.compilations == 1


@pytest.mark.parametrize("count", ["three", "twenty", "many"])
def test_each_step_of_a_seeded_node_has_new_numbers(count):
    nodes = f"""y = Loop({count}, yes) <body = b (i, c) => (c, r) {{
        r = RandomUniform<shape = [3], seed = 1.0>() }}>"""
    y = tenweld.compile(model(nodes)).run({"x": values(1, 3)})["y"]
    assert len(np.unique(y, axis=0)) == len(y)
