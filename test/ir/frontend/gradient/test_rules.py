"""Each op's first and second derivatives, in f64, against central differences."""

import numpy as np
import pytest
from onnx import TensorProto, helper, parser

import tenweld as tw

STEP = 1e-6


def check(device, graph, sizes=None, given=None):
    """`graph` has the output "y". `given` has values for some inputs, and the rest are random."""
    rng = np.random.default_rng(1)
    inputs = {name: x for name, x in graph.inputs.items() if x.dtype == np.float64}

    def weighted(x):
        # The sine gives a linear op a second derivative, and each element has its own weight.
        flat = x.reshape(x.size)
        return tw.sin(0.3 * flat + 0.7 * tw.ones_like(flat).cumsum(0)).sum()

    first = weighted(graph.outputs["y"])
    slopes = tw.gradients(first, inputs)
    second = sum(weighted(slope) for slope in slopes.values())
    graph.output("scalars", tw.stack([first, second]))
    for name, curve in tw.gradients(second, inputs).items():
        graph.output(f"d{name}", tw.stack([slopes[name], curve], -1))
    model = device.compile(graph)

    def sample(x):
        return rng.uniform(-1, 1, [(sizes or {}).get(str(dim), dim) for dim in x.shape])

    given = given or {}
    point = {name: given[name] if name in given else sample(x) for name, x in inputs.items()}
    results = model.run(point)
    for name in inputs:
        expected = np.zeros((*point[name].shape, 2))
        for position in np.ndindex(point[name].shape):
            for sign in (1, -1):
                moved = point[name].copy()
                moved[position] += sign * STEP
                expected[position] += (
                    sign * model.run(point | {name: moved})["scalars"] / (2 * STEP)
                )
        np.testing.assert_allclose(
            results[f"d{name}"], expected, rtol=2e-6, atol=2e-7, err_msg=name
        )
    assert any(results[f"d{name}"].any() for name in inputs)


def build(function, *shapes):
    graph = tw.Graph()
    inputs = [graph.input(f"x{at}", np.float64, shape) for at, shape in enumerate(shapes)]
    graph.output("y", function(*inputs))
    return graph


def all_of(*names, shift=0.0):
    """Several functions in one case, since compiling takes longer than checking."""
    return lambda x: tw.stack([getattr(tw, name)(0.9 * x + shift) for name in names])


@tw.elementwise
def taylor(x, y):
    term = total = 1.0
    for k in range(1, 100):
        term = term * x * y / k
        if abs(term) < 1e-15:
            break
        total += term
    return total if x < y else total * total


INDICES = np.array([[2, 0, 2], [-1, 1, 3]])


def put(function):
    return lambda x, updates: tw.put_along_axis(x, INDICES, updates, 1, combine=function)


CASES = {
    "exponentials": (all_of("negative", "abs", "exp", "expm1", "log1p", "tanh", "erf"), [3]),
    "trigonometry": (all_of("sin", "cos", "tan", "arctan", "arcsin", "arccos"), [3]),
    "hyperbolic": (all_of("sinh", "cosh", "arcsinh", "arctanh"), [3]),
    "positive": (all_of("sqrt", "log", "rsqrt", "arccosh", shift=2.0), [3]),
    "activations": (all_of("sigmoid", "relu", "silu", "softplus", "gelu", "square"), [5]),
    "steps": (lambda x: x * (tw.floor(3 * x) + tw.ceil(3 * x) + tw.round(3 * x)), [4]),
    "arithmetic": (lambda x, y, z: (x + y) * z - y / (z + 3) - x, [2, 1, 3], [4, 1], []),
    "remainders": (lambda x, y: 9 * x % (y + 2) + tw.fmod(9 * x, y - 2), [2, 3], [3]),
    "powers": (lambda x, y: (x + 2) ** y + y**3 + 2**x, [2, 3], [2, 1]),
    "extremes": (lambda x, y: tw.maximum(x, y) * tw.minimum(x, 2 * y).clip(-0.5, 0.5), [3, 1], [4]),
    "where": (lambda x, y: tw.where(x > y, tw.where(y > 0, x * y, y), tw.exp(x)), [3, 1], [4]),
    "function": (taylor, [3, 1], [2]),
    "sum": (lambda x: x.sum((0, 2)) * x.mean(), ["n", 3, 2]),
    "product": (lambda x: x.prod((0, 2)), [2, 3, 2]),
    "max and min": (lambda x: x.max((0, 2)) * x.min(), ["n", 3, 2]),
    "softmax": (lambda x: tw.softmax(x, 0) + tw.log_softmax(x) + tw.logsumexp(x, 0), ["n", 4]),
    "matmul": (tw.matmul, ["n", 3, 4], [4, 2]),
    "matmul with a shared left": (tw.matmul, [3, 4], [2, 4, 2]),
    "matmul with broadcasts": (tw.matmul, [2, 1, 2, 2, 3], [3, 2, 3, 2]),
    "matmul of vectors": (lambda v, m, u: v @ m @ u, [3], [3, 2], [2]),
    "views": (
        lambda x: tw.broadcast_to(x.transpose(2, 0, 1).reshape(4, 1, 3), (2, 4, 2, 3)),
        [2, 3, 2],
    ),
    "slices": (lambda x: x[1:, ::2] * x[:-1, :0:-2] + x[1, 1::-5], ["n", 6]),
    "long strides": (lambda x: x[::-2, 1::3], ["n", "m"]),
    "concatenate": (lambda x, y: tw.concatenate([x, y, x[:0], x]), ["n", 2], [2, 2]),
    "pad": (lambda x, fill: tw.pad(x, [(1, 2), (0, 1)], constant_values=fill), ["n", 2], []),
    "take": (lambda x: x[INDICES] + x[INDICES[0], INDICES[1] % 2][:, None], [4, 2]),
    "take along an axis": (lambda x: tw.take_along_axis(x, INDICES, 1), [2, 4]),
    "sort": (lambda x: tw.sort(x, 0), [4, 2]),
    **{
        f"put with {function}": (put(function), [2, 4], [2, 3])
        for function in (None, "add", "multiply", "minimum", "maximum")
    },
    "fourier": (lambda x: np.fft.irfft(np.fft.rfft(x) * (1 + 2j), 34), [2, 36]),
    "scans": (lambda x: x.cumsum(0) * x.cumprod(1), ["n", 3]),
    "conv": (lambda x, w, b: tw.conv(x, w, b, padding=1), ["n", 2, 3, 3], [2, 2, 3, 3], [2]),
    "conv with strides": (lambda x, w: tw.conv(x, w, stride=(2, 3)), [1, 2, 6, 6], [3, 2, 3, 1]),
    "conv in groups": (
        lambda x, w: tw.conv(x, w, stride=2, dilation=2, padding=1, groups=2),
        [2, 4, 8],
        [6, 2, 3],
    ),
    "conv of any length": (lambda x, w: tw.conv(x, w, stride=2, groups=2), [1, 2, "m"], [2, 1, 3]),
    "transposed conv": (lambda x, w: tw.conv_transpose(x, w, stride=2), [2, 2, 3], [2, 3, 4]),
    "max pool": (lambda x: tw.max_pool(x, 3, stride=2, padding=1), [1, 2, 5, 4]),
    "max pool with gaps": (lambda x: tw.max_pool(x, 2, stride=(2, 3)), ["n", 1, 5, 7]),
    "dilated pool": (lambda x: tw.avg_pool(x, 3, stride=2, dilation=2), [1, 2, "m"]),
    "norms": (lambda x, s, b: tw.layer_norm(x, s, b) + tw.rms_norm(x, s), ["n", 4], [4], [4]),
    "batch norms": (lambda x, s: tw.batch_norm(x, s) + tw.group_norm(x, 2, s), [2, 4, 3], [4]),
    "attention": (
        lambda q, k, v: tw.attention(q, k, v, causal=True),
        [2, "n", 2],
        [1, "n", 2],
        [1, "n", 3],
    ),
}
SIZES = {"n": 3, "m": 8}


@pytest.mark.opencl_sample(0)
@pytest.mark.parametrize("name", CASES)
def test_operation(device, name):
    check(device, build(*CASES[name]), SIZES)


# What only IR text can say.
TEXTS = {
    "other scans": """
        tw.graph(%x: f64[2, n]) {
          %0 = tw.scan max %x along 1 : f64[2, n]
          %1 = tw.scan min %x along 1 exclusive : f64[2, n]
          %2 = tw.map min %1, %0 : f64[2, n]
          %3 = tw.scan add %2 along 1 exclusive : f64[2, n]
          %4 = tw.scan mul %x along 0 exclusive : f64[2, n]
          %5 = tw.concat %0, %3, %4 along 0 : f64[2, n], f64[2, n], f64[2, n] -> f64[6, n]
          tw.output ["y"] %5 : f64[6, n]
        }""",
    "windows of any size": """
        tw.graph(%x: f64[2, m], %w: f64[n]) {
          %0 = tw.window %x along [1] by [2] dilated [2] : f64[2, m] -> f64[2, 2, n]
          %1 = tw.map mul %0, %w : f64[2, 2, n], f64[n] -> f64[2, 2, n]
          tw.output ["y"] %1 : f64[2, 2, n]
        }""",
    "short updates": """
        tw.graph(%x: f64[3, 4], %u: f64[3, 2]) {
          %i = tw.constant i64[3, 1] = [2, 0, -1]
          %0 = tw.scatter %u to %x[%i] axes [-1, 1] : f64[3, 2], i64[3, 1] -> f64[3, 4]
          tw.output ["y"] %0 : f64[3, 4]
        }""",
    "loop": """
        tw.graph(%x: f64[n, 2], %h: f64[1, 2], %w: f64[2, 2], %old: f64[n, 2]) {
          %k = tw.constant i64 = 0
          %0:4 = tw.loop t below n carry(%s = %h: f64[1, 2], %sum = %h: f64[1, 2], %count = %k: i64,
                                         %all = %old: f64[n, 2])
              read(%rows = %x: f64[n, 2], %m = %w: f64[2, 2], %again = %x: f64[n, 2]) {
            %squares = tw.map mul %rows, %again : f64[n, 2]
            %row = tw.slice %squares from [n - t - 1, 0] by [1, 1] : f64[n, 2] -> f64[1, 2]
            %p = tw.matmul %s, %m : f64[1, 2], f64[2, 2] -> f64[1, 2]
            %q = tw.map add %p, %row : f64[1, 2]
            %next = tw.map tanh %q : f64[1, 2]
            %more = tw.map add %sum, %next : f64[1, 2]
            %one = tw.constant i64 = 1
            %later = tw.map add %count, %one : i64
            %kept = tw.scatter %q to %all[%count] axes [-1, 1] : f64[1, 2], i64 -> f64[n, 2]
            tw.yield %next, %more, %later, %kept : f64[1, 2], f64[1, 2], i64, f64[n, 2]
          }
          %1 = tw.concat %0#0, %0#1, %0#3 along 0 : f64[1, 2], f64[1, 2], f64[n, 2] -> f64[n + 2, 2]
          tw.output ["y"] %1 : f64[n + 2, 2]
        }""",
}


@pytest.mark.opencl_sample(0)
@pytest.mark.parametrize("name", TEXTS)
def test_ir_text(device, name):
    check(device, tw.Graph.parse(TEXTS[name]), SIZES)


@pytest.mark.devices("cpu", "cuda")
def test_imported_recurrent_net(device):
    shapes = {"x": ["n", 2, 2], "w": [1, 8, 2], "r": [1, 8, 2]}
    node = helper.make_node("LSTM", list(shapes), ["y"], hidden_size=2, direction="reverse")
    ports = [
        helper.make_tensor_value_info(*[name, TensorProto.DOUBLE, shapes.get(name)])
        for name in "xwry"
    ]
    model = helper.make_model(helper.make_graph([node], "lstm", ports[:3], ports[3:]))
    check(device, tw.Graph.load(model), SIZES)


def slope(function, x):
    return tw.grad(lambda x: function(x).sum())(np.array(x, np.float64)).tolist()


def test_products_with_zeros():
    assert slope(lambda x: x.prod(1), [[2, 0, 3], [0, 5, 0]]) == [[0, 6, 0], [0, 0, 0]]
    # x0 + x0 x1 + x0 x1 x2 + x0 x1 x2 x3
    assert slope(tw.cumprod, [2, 0, 3, 0]) == [1, 8, 0, 0]

    def scattered(x):
        return tw.put_along_axis(
            np.array([2.0, 3.0]), np.array([0, 0, 1, 1]), x, 0, combine="multiply"
        )

    assert slope(scattered, [0, 5, 0, 0]) == [10, 0, 0, 0]


def multiplied_at(*positions):
    return lambda x: tw.put_along_axis(x[:2] + 2, np.array(positions), x, 0, combine="multiply")


@pytest.mark.opencl_sample(0)
@pytest.mark.parametrize(
    ("function", "size"),
    [
        (tw.cumprod, 6),
        (tw.cumprod, "n"),
        (lambda x: x.prod(), "n"),
        (multiplied_at(1, 0, -1, 0, 1, 0), 6),
        (lambda x: tw.put_along_axis(x[:2], (x > 0.5).astype(int), x, 0, combine="multiply"), "n"),
    ],
)
def test_second_derivatives_of_products_with_zeros(device, function, size):
    check(device, build(function, [size]), given={"x0": np.array([0.7, 0, -0.9, 0, 0.8, 0.3])})


def all_into_one(x):
    return tw.put_along_axis(np.ones(1, x.dtype), np.zeros(x.size, int), x, 0, combine="multiply")


@pytest.mark.parametrize(
    ("function", "x", "start"),
    [
        (tw.prod, np.float32([0, 0, *[2] * 300]), []),
        (all_into_one, np.float32([0, 0, *[2] * 300]), []),
        (tw.cumprod, np.float32([1, 0, 0, *[2] * 300]), [1, 1]),
        (tw.cumprod, np.float16([1, 0, 0, *[2] * 30]), [1, 1]),
        (lambda x: tw.cumprod(x)[:3], np.float32([0.5] * 100 + [2] * 160), [1.75, 0.75, 0.25]),
        (lambda x: tw.cumprod(x)[-1], np.float16([0.5] * 10 + [2] * 18), [512] * 10 + [128] * 18),
        (tw.prod, np.float16([0.5] * 10 + [2] * 18), [512] * 10 + [128] * 18),
    ],
)
def test_a_part_of_a_product_may_overflow(function, x, start):
    gradient = tw.grad(lambda x: function(x).sum())(x)
    assert gradient.tolist() == start + [0] * (x.size - len(start))


def test_third_derivatives_of_products_with_zeros():
    def mixed(function):
        for position in (0, 1):
            function = (lambda f, at: lambda x: tw.grad(f)(x)[at])(function, position)
        return tw.grad(function)(np.zeros(3)).tolist()

    assert mixed(lambda x: x.cumprod().sum()) == [0, 0, 1]
    # (x1 + 2) x0 x1 x2
    assert mixed(lambda x: multiplied_at(1, 1, 1)(x)[1]) == [0, 0, 2]


@pytest.mark.parametrize("length", [0, 1, 2, 16, 17, 300, 5000])
def test_a_running_product_of_any_length(length):
    graph = tw.Graph()
    x = graph.input("x", np.float64, ["n"])
    graph.output("slopes", tw.gradients(x.cumprod().sum(), {"x": x})["x"])
    # Each result from i on has the slope 1 in element i.
    slopes = tw.compile(graph).run({"x": np.ones(length)})["slopes"]
    assert slopes.tolist() == list(range(length, 0, -1))


def test_a_running_product_that_underflows():
    x = np.array([1e-30, 1e-30], np.float32)
    np.testing.assert_array_equal(tw.grad(lambda x: x.cumprod()[1])(x), x)


def test_ties():
    assert slope(tw.relu, [-1, 0, 1]) == [0, 0, 1]
    assert slope(abs, [-1, 0, 1]) == [-1, 0, 1]
    assert slope(lambda x: tw.maximum(x[0], x[1]), [3, 3]) == [0.5, 0.5]
    assert slope(tw.max, [3, 1, 3]) == [0.5, 0, 0.5]
    assert slope(lambda x: tw.max_pool(x, 3), [[[1, 3, 3]]]) == [[[0, 1, 0]]]


# The expected values in the tests of ties are those of PyTorch 2.10.
@pytest.mark.parametrize("extreme", [tw.maximum, tw.minimum])
@pytest.mark.parametrize("other", [2, 2.0, np.float64(2), np.full(1, 2.0), np.array([2.0, 2.0])])
def test_a_tie_with_a_constant_is_shared(extreme, other):
    assert slope(lambda x: extreme(x, other), [2, 2]) == [0.5, 0.5]
    assert slope(lambda x: extreme(other, x), [2, 2]) == [0.5, 0.5]


def test_cross_entropy_on_logits_of_zero():
    def loss(x):
        return tw.maximum(x, 0) - x * np.array([0.0, 1.0]) + tw.log1p(tw.exp(-abs(x)))

    assert slope(loss, [0, 0]) == [0.5, -0.5]


def test_a_clipped_value_keeps_its_gradient_at_the_bounds():
    assert slope(lambda x: x.clip(0, 1), [-1, 0, 0.5, 1, 2]) == [0, 1, 1, 1, 0]
    assert slope(lambda x: x.clip(min=0) + x.clip(max=0), [0]) == [2]
    assert slope(lambda x: x.clip(1, 1), [0, 1, 2]) == [0, 1, 0]
    for x, expected in [(-1, [0, 1, 0]), (0, [1, 0, 0]), (1, [1, 0, 0]), (2, [0, 0, 1])]:
        assert slope(lambda v: tw.clip(v[0], v[1], v[2]), [x, 0, 1]) == expected


def test_ties_in_an_elementwise_function():
    @tw.elementwise
    def corners(x):
        return tw.maximum(x, 0) + 10 * tw.relu(x) + 100 * tw.clip(x, 0, 1)

    assert slope(corners, [0, 1]) == [100.5, 111]


def test_ties_survive_ir_text(tmp_path):
    graph = build(lambda x: tw.maximum(x, 0) + 10 * tw.relu(x) + 100 * x.clip(0, 1), [1])
    (tmp_path / "model.mlir").write_text(str(graph))
    graph = tw.Graph.load(tmp_path / "model.mlir")
    graph.output("slope", tw.gradients(graph.outputs["y"].sum(), graph.inputs)["x0"])
    assert tw.compile(graph).run({"x0": np.zeros(1)})["slope"].tolist() == [100.5]

    (tmp_path / "model.mlir").write_text(str(graph).replace('"first"', '"third"'))
    graph = tw.Graph.load(tmp_path / "model.mlir")
    with pytest.raises(tw.Error, match=r'tw\.tie must be "first" or "second"'):
        tw.gradients(graph.outputs["y"].sum(), graph.inputs)


@pytest.mark.parametrize(
    ("nodes", "x", "expected"),
    [
        ("y = Relu(x)", [0], [0]),
        ("y = Max(x, zero)", [0], [0.5]),
        ("y = Min(zero, x)", [0], [0.5]),
        ("y = Clip(x, zero, one)", [-1, 0, 1, 2], [0, 1, 1, 0]),
        ("y = LeakyRelu<alpha = 0.25>(x)", [0], [0.25]),
        ("y = PRelu(x, zero)", [0], [0]),
        ("y = Elu<alpha = 0.5>(x)", [0], [0.5]),
        ("y = Selu<alpha = 2.0, gamma = 3.0>(x)", [0], [6]),
        ("y = HardSigmoid<alpha = 0.25>(x)", [-2, 0, 2], [0, 0.25, 0]),
        ("y = Softplus(x)", [0], [0.5]),
        ("y = GlobalLpPool(x)", [[[0, 0]]], [[[0, 0]]]),
        # Each point lies on a pixel, as all do in the identity grid that a spatial transformer
        # starts from.
        (
            "y = GridSample<align_corners = 1>(image, x)",
            [[[[-1, 0], [0, 0], [1, 0]]]],
            [[[[1, 0], [2, 0], [-4, 0]]]],
        ),
    ],
)
def test_ties_in_onnx_operators(nodes, x, expected):
    module = tw.Module(
        parser.parse_model(f"""<ir_version: 10, opset_import: ["": 20]>
        g (double[] x) => (y) <double zero = {{0}}, double one = {{1}},
                               double[1, 1, 1, 3] image = {{1, 2, 4}}> {{ {nodes} }}""")
    )
    assert slope(lambda x: module({"x": x})["y"], x) == expected


def test_smooth_functions_have_no_corner_at_zero():
    names = "softplus", "arcsinh", "arctanh", "sinh", "cosh"
    assert slope(
        lambda x: tw.stack([getattr(tw, name)(x[at]) for at, name in enumerate(names)]), [0] * 5
    ) == [0.5, 1, 1, 1, 0]
    assert tw.grad(tw.grad(tw.cosh))(0.0) == 1
    assert slope(lambda x: x[0] ** x[1], [0, 0]) == [0, 0]


def test_a_branch_that_is_not_taken_gives_no_nan():
    assert slope(lambda x: tw.where(x > 0, 3 * tw.sqrt(x), x), [-1, 0, 4]) == [1, 1, 0.75]


def test_a_query_that_sees_no_key_has_no_gradient():
    mask = np.array([[True, True], [False, False]])
    rng = np.random.default_rng(0)
    q, k, v = rng.normal(size=(3, 1, 2, 4))
    slopes = tw.grad(lambda *qkv: tw.attention(*qkv, mask).sum(), (0, 1, 2))(q, k, v)
    assert np.isfinite(slopes).all()
    assert slopes[0][0, 0].all() and not slopes[0][0, 1].any()


@pytest.mark.opencl_sample(0)
def test_a_maximum_is_found_again_in_another_kernel(device):
    # Cheap to compute twice, and a multiply-add in one kernel would round differently.
    def highest(a, b):
        return (a[:, None] * b + b[::-1]).max(1)

    def both(a, b):
        return highest(a, b), tw.grad(lambda a: highest(a, b).sum())(a)

    a, b = np.random.default_rng(0).normal(size=(2, 40)).astype(np.float32)
    _, slopes = tw.jit(both, device=device.name)(a, b)
    np.testing.assert_array_equal(slopes, b[(a[:, None] * b + b[::-1]).argmax(1)])


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_casts(dtype):
    x = np.array([0.5, -2], dtype)
    slopes = tw.grad(lambda x: (x.astype(np.float64) ** 2 * x.astype(np.int32).astype("d")).sum())(
        x
    )
    assert slopes.dtype == dtype and slopes.tolist() == [0, 8]
