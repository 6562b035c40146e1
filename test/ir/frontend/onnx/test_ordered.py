"""Scatters, scans, sorts and recurrent nets, against ONNX Runtime or NumPy."""

import numpy as np
import pytest
from layer_cases import check_specified, run_node
from onnx_cases import assert_same, case, check_node, floats, node_model, parse, reference, values

import tenweld
from devices import CPU

NAN, INF = np.nan, np.inf
X = values(3, 4, 19)
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


def positions(limit, *shape):
    """Indices of both signs, with repeats."""
    return np.random.default_rng([limit, *shape]).integers(-limit, limit, shape)


def compiled(device, spec):
    """A model of one node for any sizes, and its inputs."""
    model, feeds = node_model(spec.values[0], "symbolic")
    return device.compile(model), feeds


def run(device, spec):
    model, feeds = compiled(device, spec)
    return model.run(feeds)


SCATTERS = [
    case("Scatter", X, positions(3, 5, 4, 19), values(5, 4, 19), opset=10),
    case("ScatterElements", X, positions(4, 2, 9, 7).astype(np.int32), values(2, 9, 7), axis=1),
    case("ScatterElements", X, positions(19, 3, 4, 0), values(3, 4, 0), axis=-1, expect=X),
    case("ScatterElements", X > 0, positions(19, 3, 4, 30), values(3, 4, 30) > 0, axis=2),
    case("ScatterND", X, positions(3, 7, 1), values(7, 4, 19)),
    case("ScatterND", X, positions(3, 3), values()),
    *(
        spec
        for how in ["add", "mul", "min", "max"]
        for spec in [
            case("ScatterND", X, positions(3, 2, 9, 2), values(2, 9, 19), reduction=how),
            case(
                "ScatterElements",
                X,
                positions(19, 3, 4, 40),
                values(3, 4, 40),
                axis=2,
                reduction=how,
            ),
        ]
    ),
    case(
        "MaxUnpool",
        values(2, 3, 4),
        np.arange(24).reshape(2, 3, 4) * 2,
        kernel_shape=[2],
        strides=[2],
    ),
    case("TensorScatter", X, values(3, 2, 19), np.array([0, 2, 1]), opset=24),
    case(
        "TensorScatter",
        X,
        values(3, 4, 5),
        np.array([17, 40, 1]),
        opset=24,
        axis=2,
        mode="circular",
    ),
]

SCANS = [
    *(
        case("CumSum", X, [axis], exclusive=exclusive, reverse=reverse)
        for axis, exclusive, reverse in [(0, 0, 0), (1, 1, 0), (-1, 0, 1), (1, 1, 1)]
    ),
    case("CumSum", values(2, 1), [1], exclusive=1),
    case("CumSum", values(2, 0), [1], reverse=1),
    case("CumSum", values(3, 5000, dtype=np.int64), [1], exclusive=1),
]

SORTS = [
    *(case("TopK", X, [k], outputs=2, axis=axis) for k, axis in [(1, 0), (4, 1), (5, -1), (0, 1)]),
    case("TopK", X, outputs=2, opset=9, k=3),
    case("TopK", X.round(), [19], outputs=2, largest=0),
    case("TopK", values(3, 1), [1], outputs=2),
    case("TopK", values(2, 3000, dtype=np.int64), [700], outputs=2),
]


def recurrent(op, *, given="", steps=5, batch=3, **attributes):
    """`given` has a letter for each optional input: bias, lengths, hidden, cell, peepholes."""
    gates, hidden = {"RNN": 1, "GRU": 3, "LSTM": 4}[op], 11
    ways = 2 if attributes.get("direction") == "bidirectional" else 1
    optional = {
        "b": values(ways, 2 * gates * hidden),
        "l": np.int32([2, steps, 0][:batch]),
        "h": values(ways, batch, hidden),
        "c": -values(ways, batch, hidden),
        "p": values(ways, 3 * hidden),
    }
    operands = [array if letter in given else None for letter, array in optional.items()]
    weights = [values(ways, gates * hidden, size) / 3 for size in [7, hidden]]
    states = 2 if op == "LSTM" else 1
    operands = [values(steps, batch, 7), *weights, *operands[: 1 + 2 * states]]
    return case(op, *operands, outputs=1 + states, hidden_size=hidden, **attributes)


BOTH = {"direction": "bidirectional"}
RECURRENT = [
    recurrent("RNN", steps=1, batch=1),
    recurrent("RNN", given="bh", direction="reverse", activations=["Relu"], clip=0.5),
    recurrent("GRU", given="blh", **BOTH),
    recurrent("GRU", given="bh", linear_before_reset=1, clip=0.7),
    recurrent("GRU", activations=["Softsign", "Elu"], activation_alpha=[0.5]),
    recurrent("LSTM", given="blhcp", **BOTH),
    recurrent("LSTM", given="bc", input_forget=1, clip=0.6, steps=4),
    recurrent(
        "LSTM",
        activations=["HardSigmoid", "LeakyRelu", "ScaledTanh", "Sigmoid", "Affine", "Softsign"],
        activation_alpha=[0.3, 0.1, 0.9, 0.4],
        activation_beta=[0.6, 1.2, 0.1],
        **BOTH,
    ),
]


@pytest.mark.opencl_sample(2)
@pytest.mark.parametrize("form", ["fixed", "symbolic"])
@pytest.mark.parametrize("spec", [*SCATTERS, *SCANS, *SORTS, *RECURRENT])
def test_operator(spec, form, device):
    check_node(spec, form, device)


@pytest.mark.opencl_sample(0)
@pytest.mark.parametrize("spec", [SCATTERS[1], SCANS[3], SORTS[5], RECURRENT[5]])
def test_operator_of_constants(spec, device):
    check_node(spec, "constant", device)


@pytest.mark.opencl_sample(1)
@pytest.mark.parametrize("dtype", [np.float16, np.float64, *INTEGERS])
def test_every_type(dtype, device):
    """Small numbers, whose sums are exact, and then both ends of the type's range."""
    x = np.abs(values(5, 70) * 2).round().astype(dtype)
    at = positions(5, 5)
    limits = np.finfo(dtype) if np.issubdtype(dtype, np.floating) else np.iinfo(dtype)
    keys = x.copy()
    keys[:, 9], keys[:, 50] = limits.max, limits.min
    name = {"float16": "float16", "float64": "double"}.get(x.dtype.name, x.dtype.name)
    model = parse(f"""g ({name}[r, c] x, int64[r, 1] at, {name}[r, c] keys) => (s, t, v, i)
        <int64 axis = {{1}}, int64[1] k = {{70}}> {{
            s = ScatterND<reduction = "add">(x, at, x)
            t = CumSum(x, axis)
            v, i = TopK<largest = 0>(keys, k)
        }}""")
    scattered = x.copy()
    np.add.at(scattered, at, x)
    order = np.argsort(keys, kind="stable")
    outputs = device.compile(model).run({"x": x, "at": at[:, None], "keys": keys})
    assert_same(outputs, [scattered, x.cumsum(1, dtype), np.sort(keys), order])


@pytest.mark.opencl_sample(1)
@pytest.mark.parametrize(
    ("largest", "order"), [(1, [0, 4, 2, 6, 1, 5, 3]), (0, [3, 1, 5, 6, 2, 0, 4])]
)
def test_nan_sorts_above_infinity_and_zeros_are_equal(largest, order, device):
    x = floats([NAN, 0.0, INF, -INF, -NAN, -0.0, 1e-45])
    assert run(device, case("TopK", x, [7], outputs=2, largest=largest))["y1"].tolist() == order


def test_top_of_a_long_row_in_any_order(device):
    model, _ = compiled(device, case("TopK", values(2, 60), [50], outputs=2))
    x = np.stack([values(50_257).round(1), np.arange(50_257, dtype=np.float32)])
    order = np.argsort(-x, kind="stable")[:, :50]
    assert_same(model.run({"x0": x}), [np.take_along_axis(x, order, 1), order])


@pytest.mark.opencl_sample(0)
def test_cumulative_product_and_logarithm(device):
    assert_same(
        run(device, case("CumProd", X, [1], opset=26, reverse=1)), [X[:, ::-1].cumprod(1)[:, ::-1]]
    )
    x = floats([[-INF, -INF, -900, -900, 900, 1], [0, INF, INF, -INF, NAN, 1]])
    with np.errstate(invalid="ignore"):
        expected = np.logaddexp.accumulate(x, 1)
    assert_same(run(device, case("LogCumSumExp", x, opset=29, axis=-1)), [expected])


def test_a_scatter_leaves_its_input_to_other_users(device):
    model = parse("""g (float[n] x, int64[m] at, float[m] u) => (e, first, second, sum) {
        e = Abs(x)
        first = ScatterElements(e, at, u)
        second = ScatterElements<reduction = "add">(first, at, u)
        sum = Add(e, first)
    }""")
    feeds = {"x": values(9), "at": positions(9, 20), "u": values(20)}
    assert_same(device.compile(model).run(feeds), reference(model, feeds))


@pytest.mark.opencl_sample(1)
@pytest.mark.parametrize("index", [3, -4, 2**62])
def test_a_bad_index_names_the_node(index, device):
    model, feeds = compiled(device, case("ScatterND", X, np.array([[0], [1]]), values(2, 4, 19)))
    with pytest.raises(tenweld.Error, match=f'node "n": index {index} is out of range'):
        model.run(feeds | {"x1": np.array([[0], [index]])})
    assert model.run(feeds)["y0"][2].tolist() == X[2].tolist()


@pytest.mark.opencl_sample(0)
def test_a_length_beyond_the_sequence_names_the_node(device):
    model, feeds = compiled(device, recurrent("RNN", given="l"))
    with pytest.raises(tenweld.Error, match='node "n": index 6 is out of range'):
        model.run(feeds | {"x4": np.int32([1, 6, 1])})


@pytest.mark.opencl_sample(0)
def test_a_new_length_compiles_nothing(device):
    """The weights are constants, as in a real model, and the batch comes first."""
    spec = recurrent("LSTM", given="b", **BOTH).values[0]
    model, _ = node_model(spec, "constant")
    del model.graph.initializer[0]
    model.graph.input.extend(parse("g (float[a, b, 7] x0) => (x0) {}").graph.input)
    transposed = type(model).FromString(model.SerializeToString())
    transposed.graph.node[0].attribute.add(name="layout", type=2, i=1)
    lstm = device.compile(transposed)
    for steps, batch in [(6, 2), (1, 1), (33, 5), (6, 2)]:
        x = values(steps, batch, 7)
        y, *states = reference(model, {"x0": x})
        expected = [y.transpose(2, 0, 1, 3), *(state.transpose(1, 0, 2) for state in states)]
        assert_same(lstm.run({"x0": x.transpose(1, 0, 2)}), expected)
    empty = [np.zeros(shape, np.float32) for shape in [(3, 0, 2, 11), (3, 2, 11), (3, 2, 11)]]
    assert_same(lstm.run({"x0": values(3, 0, 7)}), empty)
    assert lstm.compilations == 1


SCAN = """g (float[n] a, float[n] b, float[n, t] x, float[t] w) => (p, q, rows, totals) {
    p, q, rows, totals = Scan(a, b, x, w) <
        num_scan_inputs = 2, scan_input_axes = [1, 0], scan_input_directions = [1, 0],
        scan_output_axes = [-1, 0], scan_output_directions = [0, 1],
        body = step (float[n] u, float[n] v, float[n] column, float weight)
                => (same, next, row, total) {
            same = Identity(v)
            scaled = Mul(column, weight)
            next = Sum(u, scaled, a)
            row = Identity(next)
            total = ReduceMax<keepdims = 0>(u)
        }>
}"""


def test_scan_whose_states_change_places(device):
    model = parse(SCAN)
    scan = device.compile(model)
    for steps in [1, 2, 7]:
        feeds = {"a": values(5), "b": -values(5), "x": values(5, steps), "w": values(steps)}
        assert_same(scan.run(feeds), reference(model, feeds))


def mean(op, *operands, **attributes):
    return case(op, *operands, opset=29, reduction="mean", **attributes)


def extreme_means(dtype):
    """Rows whose sums overflow, round or are not finite. The last column gets no update."""
    if np.issubdtype(dtype, np.integer):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        rows = [[low, low + 1, low], [low, high, 0], [low // 2, 3, 2]]
    else:
        low, high = np.finfo(dtype).min, np.finfo(dtype).max
        rows = [[low, low, INF], [INF, 1, -INF], [1, NAN, 2], [1, -INF, 2], [high, high, low]]
    rows = np.array([*rows, [high, high, high // 2]], dtype)
    return mean("ScatterElements", rows[:, :2], np.zeros((len(rows), 2), int), rows[:, 1:], axis=1)


@pytest.mark.parametrize(
    "spec",
    [
        mean("ScatterElements", X, positions(19, 3, 4, 40), values(3, 4, 40), axis=2),
        mean("ScatterND", X, positions(3, 2, 9, 2), values(2, 9, 19)),
        *map(extreme_means, [np.int8, np.uint32, np.int64, np.uint64]),
        *map(extreme_means, [np.float16, np.float32, np.float64]),
    ],
)
@pytest.mark.opencl_sample(2)
def test_scatter_mean(spec, device):
    with np.errstate(all="ignore"):
        check_specified(spec, "symbolic", device)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (mean("ScatterND", X > 0, positions(3, 3), values() > 0), "has no mean of bool"),
        (mean("ScatterND", X, positions(3, 3), values(dtype=int)), "cannot write i64 to f32"),
        (
            case("TopK", X, [20], outputs=2),
            r"cannot take 20 elements from axis 2 of f32\[3, 4, 19\]",
        ),
        (case("TopK", X, [1, 2], outputs=2), "needs one integer for k"),
        (case("CumSum", X, [3]), "axis 3 is out of range"),
        (case("ScatterND", X, positions(3, 2, 1), values(2, 4)), r"cannot write f32\[2, 4\]"),
        (
            case("ScatterElements", X, positions(3, 1, 1, 2), values(1, 1, 3)),
            "needs an index for each",
        ),
        (case("TensorScatter", X, X, opset=24, axis=0), "cannot write along axis 0"),
        (recurrent("GRU", activations=["Tanh"]), "needs 2 activations, but has 1"),
        (recurrent("RNN", activations=["Gelu"]), 'unknown activation "Gelu"'),
        (recurrent("RNN", given="h", layout=1), r"needs initial_h to be f32\[5, 1, 11\]"),
    ],
)
def test_refusal(spec, message):
    with pytest.raises(tenweld.Error, match=f'node "n".*{message}'):
        tenweld.compile(node_model(spec.values[0], "constant")[0])


def test_unpooling_counts_in_the_output_shape(device):
    model = parse("""g (float[n, 2, h, w] x) => (y) {
        pooled, where = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
        shape = Shape(x)
        y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(pooled, where, shape) }""")
    compiled = device.compile(model)
    for shape in [(1, 2, 5, 5), (3, 2, 4, 7), (2, 2, 6, 6)]:
        feeds = {"x": values(*shape)}
        assert_same(compiled.run(feeds), reference(model, feeds))
    assert compiled.compilations == 1


def unpool(shape):
    operands = floats([[[5, 7]]]), np.int64([[[1, 2]]]), shape
    return case("MaxUnpool", *operands, kernel_shape=[2], strides=[2])


def test_unpooling_undoes_a_pool_that_rounded_up():
    # ONNX Runtime refuses a shape below the one that the attributes give. The reference and PyTorch
    # take it, and a pool with `ceil_mode` needs it.
    (y,) = run_node(unpool([1, 1, 3]), CPU)
    assert y.tolist() == [[[0, 5, 7]]]


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ([1, 4], "output_shape of 3 axes"),
        ([1, 1, -4], "cannot have the shape"),
        ([2**40, 2**40, 4], "large|overflow"),
        ([1, 1, 2], "index 2 is out of range"),
    ],
)
def test_a_bad_shape_for_unpooling(shape, message):
    with pytest.raises(tenweld.Error, match=f'"n".*({message})'):
        run_node(unpool(shape), CPU)
