"""Arithmetic on named dimensions: what compiles once, what is guarded, and what needs values."""

import itertools

import numpy as np
import onnx
import pytest
from onnx_cases import FIRST, LAST, assert_same, check_runs, parse, values

import tenweld
from commands import emit

SIZES = [(1, 1), (2, 5), (3, 8)]

# Defines the vectors s = [b, n], b and n, and the scalar m = n.
DIMENSIONS = """
    s = Shape(x)  b = Shape<end = 1>(x)  n = Shape<start = 1>(x)  m = Squeeze(n)
    zero = Constant<value_int = 0>()  one = Constant<value_int = 1>()
    two = Constant<value_int = 2>()  three = Constant<value_int = 3>()
    first = Constant<value_ints = [0]>()  second = Constant<value_ints = [1]>()
    any = Constant<value_ints = [-1]>()"""


def matrix_model(nodes):
    return parse(f"g (float[b, n] x) => (y) {{ {DIMENSIONS} {nodes} }}")


def matrices(sizes):
    return [{"x": values(*size)} for size in sizes]


def guards_of(model, folder, *options):
    onnx.save(model, folder / "model.onnx")
    text = emit(folder / "model.onnx", "graph", *options)
    return [line.strip() for line in text.splitlines() if "tw.guard" in line]


@pytest.mark.parametrize(
    "nodes",
    [
        "t = Concat<axis = 0>(n, b)  y = Reshape(x, t)",
        "t = Concat<axis = 0>(any, n, second)  y = Reshape(x, t)",
        "t = ReduceProd(s)  y = Reshape(x, t)",
        "i = Constant<value_ints = [-1, 0]>()  t = Gather(s, i)  y = ConstantOfShape(t)",
        "t = Cast<to = 6>(s)  u = Add(t, t)  v = Cast<to = 7>(u)  y = ConstantOfShape(v)",
        "f = Constant<value_floats = [1.5]>()  g = Ceil(f)  c = Cast<to = 7>(g)"
        "  t = Concat<axis = 0>(c, s)  y = Expand(x, t)",
        "t = Concat<axis = 0>(b, any, n)  e = Equal(t, any)  u = Where(e, second, t)"
        "  y = Expand(x, u)",
        "e = Greater(n, three)  t = Where(e, b, n)  y = ConstantOfShape(t)",
        "e = Equal(b, n)  f = Less(n, three)  g = Not(f)  h = Or(e, g)  y = And(h, e)",
        "t = Sub(three, s)  y = Div(t, two)",
        "t = Sub(three, s)  u = Neg(two)  y = Mod(t, u)",
        "t = Sub(three, s)  y = Mod<fmod = 1>(t, b)",
        "t = Sub(three, s)  y = Abs(t)",
        "t = Min(s, three)  u = Max(t, two)  y = ConstantOfShape(u)",
        "y = Range(two, m, three)",
        "d = Neg(two)  y = Range(m, zero, d)",
        "t = Cast<to = 1>(m)  u = Sqrt(t)  y = Div(x, u)",
        "t = Sub(m, one)  y = Gather<axis = 1>(x, t)",
        "t = Div(n, two)  y = Slice(x, first, t, second)",
        "t = Neg(b)  u = Add(n, n)  y = Slice(x, t, u, second)",
        "t = Sub(n, one)  u = Concat<axis = 0>(second, t)  z, y = Split<axis = 1>(x, u)",
        "z, y = Split<axis = 1, num_outputs = 2>(w)  w = Concat<axis = 1>(x, x, x)",
    ],
)
def test_new_sizes_compile_nothing(nodes):
    assert check_runs(matrix_model(nodes), *matrices(SIZES)) == 1


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slices_of_a_named_dimension(step):
    bounds = list(itertools.product([FIRST, -4, -1, 0, 1, 3, LAST], repeat=2))
    nodes = "".join(
        f"a{n} = Constant<value_ints = [{start}]>()  b{n} = Constant<value_ints = [{end}]>()"
        f"  y{n} = Slice(x, a{n}, b{n}, axis, step)\n"
        for n, (start, end) in enumerate(bounds)
    )
    names = ", ".join(f"y{n}" for n in range(len(bounds)))
    model = tenweld.compile(
        parse(f"""g (float[n] x) => ({names}) {{
            axis = Constant<value_ints = [0]>()  step = Constant<value_ints = [{step}]>()
            {nodes} }}""")
    )

    def check(size):
        x = values(size)
        # ONNX differs from NumPy in one way: going backwards, a start before the front is 0.
        expected = [x[max(start, -size) : end : step] for start, end in bounds]
        assert_same(model.run({"x": x}), expected)

    for size in range(1, 7):
        check(size)
    assert model.compilations == 1
    check(0)


POSITIONS = "table = ConstantOfShape(size)  size = Constant<value_ints = [6]>()"


def test_a_length_within_a_table_is_guarded_once(tmp_path):
    model = matrix_model(f"""{POSITIONS}
        p = Slice(table, first, n)  q = Slice(table, first, n)  t = Add(x, p)  y = Add(t, q)""")
    assert guards_of(model, tmp_path) == ['tw.guard n le 6 loc("Slice_p")']
    assert guards_of(model, tmp_path, "--dim", "n=4") == []


def test_a_size_that_zero_would_not_change_is_not_guarded(tmp_path):
    same = matrix_model("t = Concat<axis = 0>(s, second)  y = Reshape(x, t)")
    assert guards_of(same, tmp_path) == []
    moved = matrix_model("t = Concat<axis = 0>(b, second, n)  y = Reshape(x, t)")
    assert guards_of(moved, tmp_path) == ['tw.guard 1 le n loc("Reshape_y")']


@pytest.mark.parametrize(
    ("nodes", "usual", "other"),
    [
        (f"{POSITIONS}  y = Slice(table, first, n)", (2, 6), (2, 7)),
        ("y = Squeeze(x)", (2, 3), (1, 3)),
        ("t = Transpose(x)  y = Add(x, t)", (3, 3), (1, 3)),
        ("t = Concat<axis = 0>(n, b)  y = Reshape(x, t)", (2, 3), (0, 0)),
        ("t = Sub(n, three)  y = Gather<axis = 1>(x, i)  i = Squeeze(t)", (2, 3), (2, 2)),
    ],
)
def test_a_failed_guard_specialises(nodes, usual, other):
    assert check_runs(matrix_model(nodes), *matrices([usual, other, usual])) == 2


@pytest.mark.parametrize("dims", [("p", "q"), ("?", "?"), ("-1", "-1")])
def test_dimensions_of_different_names_may_differ(dims):
    model = parse(f"g (float[{dims[0]}] a, float[{dims[1]}] b) => (y) {{ y = Add(a, b) }}")
    runs = [{"a": values(p), "b": values(q)} for p, q in [(3, 3), (4, 4), (1, 4)]]
    assert check_runs(model, *runs) == 2


def test_names_are_labels_and_output_shapes_are_hints():
    model = parse("g (float[p, q] x) => (float[7] y) { y = Transpose(x) }")
    first, second = model.graph.input[0].type.tensor_type.shape.dim
    first.dim_param, second.dim_param = "d0", 'd0 + "1"'
    x = values(2, 5)
    assert_same(tenweld.compile(model).run({"x": x}), [x.T])


def test_values_that_decide_a_shape():
    model = parse("""g (float[n] x, int64[1] rows, int64[1] columns) => (y) {
        shape = Concat<axis = 0>(rows, columns)  y = Reshape(x, shape) }""")
    runs = [
        {"x": values(size), "rows": np.int64([rows]), "columns": np.int64([-1])}
        for size, rows in [(6, 2), (8, 2), (6, 3)]
    ]
    assert check_runs(model, *runs) == 1


def test_a_shape_computed_in_floats_compiles_once():
    model = matrix_model(
        "f = Cast<to = 1>(s)  r = Sqrt(f)  t = Cast<to = 7>(r)  y = ConstantOfShape(t)"
    )
    assert check_runs(model, *matrices([(4, 9), (1, 17), (4, 9)])) == 1


def test_an_input_without_a_rank():
    model = parse("g (float[] x) => (y) { y = Transpose(x) }")
    assert check_runs(model, *matrices([(2, 3), (2, 3, 4)])) == 2


def test_a_bound_input_fixes_its_dimensions():
    model = parse("g (float[n] a, float[n] b) => (y) { y = Sub(a, b) }")
    a, b = values(2, 3)
    compiled = tenweld.compile(model, bind={"b": b})
    assert [(port.name, port.shape) for port in compiled.inputs] == [("a", (3,))]
    assert_same(compiled.run({"a": a}), [a - b])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {"k": 1}}, 'no dimension "k"; it has "b", "n"'),
        ({"bind": {"z": values(1)}}, 'no input "z"; it has "x"'),
        ({"bind": {"x": values(2)}}, r'input "x" needs the shape \[2, n\], not \[2\]'),
        ({"bind": {"x": np.zeros((2, 2))}}, 'input "x" needs the type f32, not f64'),
    ],
)
def test_options_that_do_not_fit(options, message):
    with pytest.raises(tenweld.Error, match=message):
        tenweld.compile(matrix_model("y = Neg(x)"), **options)
