"""Operators at the shapes and strides for which a CPU has paths of their own."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator

from fuzz.graphs.hostile import before_guard_page

pytestmark = pytest.mark.cpu_archs("x86-64-v2")


def graph(shape, nodes, **constants):
    text = f'<ir_version: 10, opset_import: ["": 21]> g (float{shape} x) => (y) {{ {nodes} }}'
    model = onnx.parser.parse_model(text.replace("'", ""))
    for name, value in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def check(device, model, x):
    (expected,) = ReferenceEvaluator(model).run(None, {"x": x})
    assert_allclose(device.compile(model).run({"x": x})["y"], expected, atol=2e-5, rtol=1e-5)


@pytest.mark.parametrize("step", [-4, -3, -2, -1, 2, 3, 4])
def test_a_strided_slice_stays_within_its_input(device, step):
    start, end = (0, 1 << 40) if step > 0 else (-1, -(1 << 40))
    nodes = "y = Slice(x, start, end, axis, step)"
    model = device.compile(graph(["n"], nodes, start=[start], end=[end], axis=[0], step=[step]))
    for lanes in 7, 32, 33:
        x = before_guard_page(normal(abs(step) * (lanes - 1) + 1))
        assert_array_equal(model.run({"x": x})["y"], x[::step])


@pytest.mark.parametrize("exponent", [-1, -0.5, 0.5])
def test_simple_powers_keep_their_special_values(device, exponent):
    x = np.float32([0.0, -0.0, np.inf, -np.inf, np.nan, -2, 3, 1e-38, 3e38])
    y = device.compile(graph(["n"], "y = Pow(x, p)", p=np.float32(exponent))).run({"x": x})["y"]
    with np.errstate(all="ignore"):
        # NumPy takes a square root itself where the exponent is one number.
        expected = np.float32(np.power(np.float64(x), np.full(len(x), exponent)))
    assert_allclose(y, expected, rtol=3e-7, atol=2e-45)
    assert_array_equal(np.signbit(y[:4]), np.signbit(expected[:4]))


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
@pytest.mark.parametrize("pads", [[1, 2, 0, 3], [0, 0, 0, 25], [0, 4, 0, 0]])
def test_padding_from_the_border(device, mode, pads):
    model = graph(["h", "w"], f'y = Pad<mode = "{mode}">(x, pads)', pads=pads)
    x = normal(5, 19)
    expected = np.pad(x, np.reshape(pads, (2, 2)).T, mode)
    assert_array_equal(device.compile(model).run({"x": x})["y"], expected)


@pytest.mark.parametrize("width", [2, 3, 4])
@pytest.mark.parametrize("node", ["Softmax", "ArgMax<axis = 1>", "LpNormalization"])
def test_short_rows(device, node, width):
    check(device, graph(["n", width], f"y = {node}(x)"), normal(37, width))


@pytest.mark.parametrize("shape", [[2, 12, 19], ["n", 12, "length"]])
def test_group_norm_in_runs(device, shape):
    scale, bias = normal(2, 12)
    x = normal(2, 12, 19) + 3
    model = graph(shape, "y = GroupNormalization<num_groups = 3>(x, s, b)", s=scale, b=bias)
    groups = np.float64(x).reshape(2, 3, -1)
    normed = (groups - groups.mean(2)[..., None]) / np.sqrt(groups.var(2)[..., None] + 1e-5)
    expected = normed.reshape(x.shape) * scale[:, None] + bias[:, None]
    assert_allclose(device.compile(model).run({"x": x})["y"], expected, atol=1e-5)


@pytest.mark.parametrize("node", ["MaxPool", "AveragePool"])
def test_large_pools(device, node):
    nodes = f"y = {node}<kernel_shape = [7, 9], strides = [7, 9]>(x)"
    check(device, graph(["n", 3, 15, 29], nodes), normal(2, 3, 15, 29))


def test_a_depthwise_multiplier(device):
    model = graph(
        ["n", 5, 6, 7], "y = Conv<group = 5, pads = [1, 1, 1, 1]>(x, w)", w=normal(15, 1, 3, 3)
    )
    check(device, model, normal(2, 5, 6, 7))


@pytest.mark.parametrize("length", [130, 400])
def test_a_short_time_transform_in_two_steps(device, length):
    x, window = normal(2, 1000, 1), normal(length)
    model = graph(["n", "samples", 1], "y = STFT(x, hop, w)", hop=np.int64(160), w=window)
    frames = np.lib.stride_tricks.sliding_window_view(np.float64(x[..., 0]), length, 1)[:, ::160]
    expected = np.fft.rfft(frames * window)
    y = device.compile(model).run({"x": x})["y"]
    assert_allclose(y[..., 0] + 1j * y[..., 1], expected, atol=1e-4)
