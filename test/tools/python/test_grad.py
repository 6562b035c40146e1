"""`grad` and `value_and_grad`, and modules. test/ir/frontend/gradient has the rules."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, parser

import tenweld as tw

X = np.array([0.5, -1.0, 2.0], np.float32)


def loss(params, x, power=2):
    return ((params["w"] * x + params["b"][0]) ** power).sum()


PARAMS = {"w": np.array([1, 2, 3], np.float32), "b": [np.float32(1), None]}


def test_nested_arguments():
    residual = PARAMS["w"] * X + 1
    value, (slopes, by_x) = tw.value_and_grad(loss, (0, -1))(PARAMS, X)
    assert value == (residual**2).sum()
    assert slopes["w"].dtype == np.float32 and slopes["b"] == [2 * residual.sum(), None]
    np.testing.assert_array_equal(
        [slopes["w"], by_x], [2 * residual * X, 2 * residual * PARAMS["w"]]
    )


def test_second_result():
    def with_parts(x):
        return (x * x).sum(), {"twice": 2 * x}

    slopes, parts = tw.grad(with_parts, has_aux=True)(X)
    (value, again), _ = tw.value_and_grad(with_parts, has_aux=True)(X)
    np.testing.assert_array_equal([slopes, parts["twice"], again["twice"]], [2 * X] * 3)
    assert value == 5.25


@pytest.mark.opencl_sample(0)
def test_composes_with_jit_and_itself(device):
    def cube(x):
        return x**3

    assert tw.jit(tw.grad(tw.jit(tw.grad(cube))), device=device.name)(np.float32(2)) == 12
    gradient = tw.grad(tw.jit(cube, device=device.name))
    assert gradient(np.float32(2)) == 12 and gradient(np.float32(3)) == 27
    assert gradient.cache_info().misses == 1
    assert tw.last_run().device == device.name


def test_each_level_has_its_own_variable():
    assert tw.grad(lambda x: x * tw.grad(lambda y: x + y)(x))(3.0) == 1
    assert tw.grad(lambda x: x * tw.grad(lambda y: x * y)(2.0))(3.0) == 6
    assert tw.jit(lambda x: tw.grad(lambda a, b: a * a * b, (0, 1))(x, x))(3.0) == (18, 9)


def test_python_steers_by_integers():
    def repeated(x, count):
        for _ in range(count):
            x = x * x
        return x

    assert tw.grad(repeated)(2.0, 2) == 32


def test_stop_gradient_and_unused_arguments():
    by_x, unused = tw.grad(lambda x, y: (x * tw.stop_gradient(x)).sum(), (0, 1))(X, X)
    np.testing.assert_array_equal([by_x, unused], [X, 0 * X])


@pytest.mark.parametrize(
    ("function", "first", "second"),
    [
        (lambda x: np.logaddexp(0, x), 0.5, 0.25),
        (lambda x: np.logaddexp(x, -x), 0, 1),
        (tw.softplus, 0.5, 0.25),
        (tw.sign, 0, 0),
        (lambda x: np.log2(x + 8), 1 / 8 / np.log(2), -1 / 64 / np.log(2)),
        (tw.elementwise(lambda x: np.log10(x + 8)), 1 / 8 / np.log(10), -1 / 64 / np.log(10)),
    ],
)
def test_a_formula_adds_no_corner_at_zero(function, first, second):
    slopes = tw.value_and_grad(tw.grad(function))(0.0)
    np.testing.assert_allclose(slopes, [first, second], rtol=1e-14)


def test_norms_are_flat_at_zero():
    slopes = tw.grad(lambda x: (tw.norm(x, axis=1) + x.std(1)).sum())(np.array([[0.0, 0], [3, 4]]))
    np.testing.assert_allclose(slopes, [[0, 0], [0.6 - 0.5, 0.8 + 0.5]])


def test_a_known_number_is_no_variable():
    graph = tw.Graph()
    number = graph.lift(3.0)
    with pytest.raises(tw.UsageError, match="with respect to a known number"):
        tw.gradients(graph.input("x", "float32", ()) * number, number)


def test_values_of_a_graph():
    graph = tw.Graph()
    x = graph.input("x", "float32", ["n"])
    hidden = 3 * x
    slopes = tw.gradients(hidden * hidden, {"x": x, "hidden": hidden}, cotangent=x)
    for name, slope in slopes.items():
        graph.output(name, slope)
    results = tw.compile(graph).run({"x": X})
    np.testing.assert_array_equal([results["x"], results["hidden"]], [18 * X * X, 6 * X * X])


def test_backward_pass_fuses():
    def step(w1, w2, x):
        def error(w1, w2):
            return -tw.log_softmax(tw.relu(x @ w1) @ w2)[:, 0].sum()

        by_w1, by_w2 = tw.grad(error, (0, 1))(w1, w2)
        return w1 - 0.1 * by_w1, w2 - 0.1 * by_w2

    square = np.ones((32, 32), np.float32)
    model = tw.compile(tw.jit(step).trace(square, square, square))
    launches = model.profile(dict.fromkeys(["w1", "w2", "x"], square)).launches
    kinds = [launch.kernel.split("_")[0] for launch in launches]
    assert kinds.count("product") == 5 and len(kinds) <= 7, kinds


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tw.grad(tw.sin)(X), tw.ModelError, r"a single number, not f32\[3\]"),
        (lambda: tw.grad(lambda x: x * 1.5)(2), tw.ModelError, "with respect to floats, not i64"),
        (lambda: tw.grad(tw.argmax)(X), tw.ModelError, "taken of floats, not i64"),
        (lambda: tw.grad(tw.sum, 1)(X), tw.UsageError, "argnums is 1, but the call has 1"),
        (lambda: tw.grad(lambda x: (x, x))(1.0), tw.UsageError, "has_aux=True allows"),
        (lambda: tw.grad(tw.sum, has_aux=True)(X), tw.UsageError, "must return a pair"),
        (lambda: tw.gradients(X, X), tw.UsageError, "a graph's values, not ndarray"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.fixture(scope="module")
def net():
    rng = np.random.default_rng(0)
    stored = {
        "w": rng.normal(size=(3, 40)).astype(np.float32),
        "b": np.zeros(40, np.float32),
        "half": np.float32(0.5),
        "shape": np.array([-1, 2, 20]),
    }
    nodes = [
        helper.make_node("Gemm", ["x", "w", "b"], ["h"]),
        helper.make_node("Mul", ["h", "h"], ["squares"]),
        helper.make_node("Mul", ["squares", "half"], ["halves"]),
        helper.make_node("Reshape", ["halves", "shape"], ["y"]),
    ]
    graph = helper.make_graph(
        nodes,
        "net",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 3])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in stored.items()],
    )
    return tw.Module(helper.make_model(graph))


@pytest.mark.devices("cpu", "cuda", "opencl-c")
def test_weights_of_an_imported_model(net, device):
    x, weights = np.stack([X, -2 * X]), net.weights
    assert (net.inputs, net.outputs, list(weights)) == (["x"], ["y"], ["w", "b"])
    hidden = x @ weights["w"]
    np.testing.assert_allclose(net({"x": x})["y"].reshape(2, 40), hidden**2 / 2, atol=1e-5)
    gradient = tw.grad(lambda weights, x: net({"x": x}, weights)["y"].sum())
    slopes = tw.jit(gradient, device=device.name)(weights, x)
    np.testing.assert_allclose(slopes["w"], x.T @ hidden, atol=1e-4)
    np.testing.assert_allclose(slopes["b"], hidden.sum(0), atol=1e-5)


@pytest.mark.parametrize(
    ("inputs", "weights", "error", "message"),
    [
        ({}, {"b": np.zeros(40, "f")}, tw.UsageError, 'needs a value for input "x"'),
        ({"x": X}, {}, tw.ModelError, r'"x" must be f32\[batch, 3\], not f32\[3\]'),
        ({"x": X[None]}, {"b": X}, tw.ModelError, r'"b" must be f32\[40\], not f32\[3\]'),
        ({"x": X[None]}, {"c": X}, tw.UsageError, 'no input or weight "c"'),
        ({"x": X[None]}, {"shape": np.ones(3, int)}, tw.InputError, '"Reshape_y" needs'),
    ],
)
def test_mistakes_with_a_module(net, inputs, weights, error, message):
    with pytest.raises(error, match=message):
        net(inputs, weights)


@pytest.mark.parametrize("root", ["argument", "view", "constant"])
def test_a_gradient_reaches_what_a_loop_only_reads(root):
    text = """<ir_version: 10, opset_import: ["": 21]>
        g (double[5, 1, 3] x, double[1, 4, 3] w, double[1, 4, 4] r) => (y) {
            y = RNN<hidden_size = 4>(x, w, r) }"""
    net, rng = tw.Module(parser.parse_model(text)), np.random.default_rng(0)
    x, w, r, step = (rng.normal(size=x) for x in [(5, 1, 3), (1, 4, 3), (1, 4, 4), (1, 4, 4)])

    def loss(r):
        return net({"x": x, "w": w, "r": r})["y"].sum()

    if root == "argument":
        slope = tw.grad(loss)(r)
    else:
        graph = tw.Graph()
        flat = graph.input("flat", np.float64, 16)
        value = flat.reshape(r.shape) if root == "view" else graph.constant(r)
        graph.output("slope", tw.gradients(loss(value), value))
        slope = tw.compile(graph).run({"flat": r.ravel()})["slope"]
    expected = (loss(r + 1e-6 * step) - loss(r - 1e-6 * step)) / 2e-6
    np.testing.assert_allclose((slope * step).sum(), expected, rtol=1e-6)
