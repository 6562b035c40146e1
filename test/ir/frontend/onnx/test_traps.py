"""Kinds of fault that other engines have shipped. The expected values are the specification's."""

import numpy as np
import pytest
from onnx import numpy_helper
from onnx_cases import (
    FIRST,
    FORMS,
    LAST,
    assert_same,
    case,
    check_node,
    floats,
    node_model,
    parse,
)

import tenweld

NAN = np.nan
SIX = np.arange(6, dtype=np.float32)
SIGNED = [np.int64([-9, 9, -9]), np.int64([4, -4, -4])]
LOWEST = np.finfo(np.float32).min

pytestmark = pytest.mark.opencl_sample(1)


@pytest.mark.opencl_sample(6)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "spec",
    [
        case(
            "LayerNormalization",
            floats([0, 0.02]),
            floats([1, 1]),
            epsilon=0.01,
            expect=floats([-0.0995, 0.0995]),
        ),
        case(
            "LayerNormalization",
            floats([50000, 50001, 50002, 50003]),
            floats([1, 1, 1, 1]),
            expect=floats([-1.34164, -0.44721, 0.44721, 1.34164]),
        ),
        case("Slice", SIX, [5], [FIRST], [0], [-2], expect=floats([5, 3, 1])),
        case("Slice", SIX, [-1], [LAST], [0], [-1], expect=floats([])),
        case("Max", floats([NAN, 5] * 9), floats([5, NAN] * 9), expect=floats([NAN] * 18)),
        case("Div", *SIGNED, expect=np.int64([-2, -2, 2])),
        case("Mod", *SIGNED, expect=np.int64([3, -3, -1])),
        case("Mod", *SIGNED, fmod=1, expect=np.int64([-1, 1, -1])),
        case("Div", np.int32([-(2**31)]), np.int32([-1]), expect=np.int32([-(2**31)])),
        case("MatMul", np.int32([[4097]]), np.int32([[4097]]), expect=np.int32([[16785409]])),
        case(
            "Softmax",
            np.zeros((1, 2, 3), np.float32),
            axis=1,
            opset=11,
            expect=np.full((1, 2, 3), 1 / 6, np.float32),
        ),
        case(
            "MatMul",
            np.zeros((2, 0), np.float32),
            np.zeros((0, 3), np.float32),
            expect=np.zeros((2, 3), np.float32),
        ),
        case("Softplus", floats([100, 300]), expect=floats([100, 300])),
        case("Round", floats([0.5, 1.5, 2.5, -2.5]), expect=floats([0, 2, 2, -2])),
    ],
)
def test_one_node(spec, form, device):
    check_node(spec, form, device)


@pytest.mark.opencl_sample(9)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (case("Div", np.int64([1]), np.int64([0])).values[0], "zero"),
        (case("Gather", floats([1, 2, 3]), np.int64([3])).values[0], "out of range"),
        (case("Gather", floats([1, 2, 3]), np.int64(3)).values[0], "out of range"),
        (case("ReverseSequence", floats([[1], [2]]), np.int64([3])).values[0], "out of range"),
        (case("ReverseSequence", floats([[1], [2]]), np.int64([-1])).values[0], "out of range"),
    ],
)
def test_bad_divisor_or_index_names_the_node(spec, message, form, device):
    model, feeds = node_model(spec, form)
    with pytest.raises(tenweld.Error, match=message) as raised:
        device.compile(model).run(feeds)
    assert '"n"' in str(raised.value)


def check_graph(form, device, nodes, inputs, *expected, opset=17):
    """Runs `nodes`, whose results are y0, y1 and so on, on float `inputs` given in `form`."""
    feeds = {name: floats(elements) for name, elements in inputs.items()}
    outputs = ", ".join(f"y{n}" for n in range(len(expected)))
    prefix = "n" if form == "symbolic" else ""
    declared = ", ".join(
        f"float[{', '.join(f'{prefix}{n}' if n != 1 else '1' for n in array.shape)}] {name}"
        for name, array in feeds.items()
    )
    model = parse(f"g ({declared}) => ({outputs}) {{ {nodes} }}", opset)
    if form == "constant":
        model.graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in feeds.items())
        feeds = {}
    assert_same(device.compile(model).run(feeds), expected)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("means", "expected"),
    [
        ("axes = [0]", [[-1, -1], [1, 1]]),
        ("axes = [-1], keepdims = 0", [[-0.12804, -1.80839], [0.89626, 0.82199]]),
    ],
)
def test_spelled_out_norm_keeps_its_axes(means, expected, form, device):
    nodes = f"""
        mean = ReduceMean<{means}>(x)  d = Sub(x, mean)  squares = Mul(d, d)
        variance = ReduceMean<{means}>(squares)  epsilon = Constant<value_float = 1e-5>()
        padded = Add(variance, epsilon)  deviation = Sqrt(padded)  y0 = Div(d, deviation)"""
    check_graph(form, device, nodes, {"x": [[1, 2], [5, 10]]}, floats(expected))


@pytest.mark.parametrize("form", FORMS)
def test_fused_value_is_also_an_output(form, device):
    nodes = "y0 = Add(x, s)  y1 = LayerNormalization(y0, scale)"
    inputs = {"x": [[1, 2]], "s": [[0, 3]], "scale": [1, 1]}
    check_graph(form, device, nodes, inputs, floats([[1, 5]]), floats([[-1, 1]]))


@pytest.mark.parametrize("form", FORMS)
def test_identity_transpose(form, device):
    nodes = "t = Transpose<perm = [0, 1]>(a)  y0 = MatMul(t, b)"
    inputs = {"a": [[1, 2], [3, 4]], "b": [[5, 6], [7, 8]]}
    check_graph(form, device, nodes, inputs, floats([[19, 22], [43, 50]]))


@pytest.mark.parametrize("form", FORMS)
def test_epilogue_widens_the_result(form, device):
    inputs = {"a": [[1], [2]], "b": [[1]], "c": [[10, 20, 30]]}
    expected = floats([[11, 21, 31], [12, 22, 32]])
    check_graph(form, device, "p = MatMul(a, b)  y0 = Add(p, c)", inputs, expected)


@pytest.mark.parametrize("form", FORMS)
def test_lossy_cast_chain(form, device):
    nodes = "i = Cast<to = 6>(x)  y0 = Cast<to = 9>(i)"
    check_graph(form, device, nodes, {"x": [-0.7, 0.4, 1.9]}, np.array([False, False, True]))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("mask", "has_guard", "second_row"),
    [
        (0, False, [0.56218, 0.43782]),
        (-np.inf, False, [NAN, NAN]),
        (-np.inf, True, [0, 0]),
        (LOWEST, False, [0.5, 0.5]),
    ],
)
def test_attention_keeps_its_scale_and_masked_rows(mask, has_guard, second_row, form, device):
    guard = "zero = Constant<value_float = 0.0>()  bad = IsNaN(p)  w = Where(bad, zero, p)"
    nodes = f"""
        kt = Transpose(k)  s = MatMul(q, kt)  scale = Constant<value_float = 0.25>()
        scaled = Mul(s, scale)  masked = Add(scaled, mask)  p = Softmax(masked)
        {guard if has_guard else "w = Identity(p)"}  y0 = MatMul(w, v)"""
    inputs = {"q": np.eye(2), "k": [[1, 2], [0, 1]], "v": np.eye(2), "mask": [[0, 0], [mask] * 2]}
    check_graph(form, device, nodes, inputs, floats([[0.56218, 0.43782], second_row]))
