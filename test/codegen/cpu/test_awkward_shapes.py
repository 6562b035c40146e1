"""Operators at the shapes and strides for which a CPU has paths of their own."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator

import tenweld
from fuzz.graphs.hostile import before_guard_page

pytestmark = [pytest.mark.cpu_archs("x86-64-v2"), pytest.mark.opencl_sample(1)]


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


@pytest.mark.parametrize("exponent", [-2, -1, -0.5, 0.5, 1.5, 4])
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


@pytest.mark.parametrize(
    "node",
    ["Softmax(x)", "ReduceMax(x, last)", "Transpose(x)", "CumSum(x, one)", "Mul(x, s)"],
)
def test_a_named_axis_that_is_short_in_some_calls(device, node):
    source = graph(["n", "c"], f"s = Gather(x, one)  y = {node}", last=[1], one=np.int64(1))
    model = device.compile(source)
    for width in range(1, 7):
        x = before_guard_page(normal(37, width))
        (expected,) = ReferenceEvaluator(source).run(None, {"x": x})
        assert_allclose(model.run({"x": x})["y"], expected, atol=1e-6, rtol=1e-5)


def test_small_named_matrices(device):
    model = device.compile(graph(["b", "n", "n"], "y = MatMul(x, x)"))
    for side in 1, 2, 3, 4, 5, 16, 17:
        x = before_guard_page(normal(21, side, side))
        assert_allclose(model.run({"x": x})["y"], np.float64(x) @ x, atol=1e-5)


@pytest.mark.parametrize("dilation", [4, 7, 12])
def test_dilated_taps_in_the_padding(device, dilation):
    node = f"y = Conv<dilations = {[dilation] * 2}, pads = {[dilation, 5] + [dilation] * 2}>(x, w)"
    shape = [2, 64, 9, 11]
    check(device, graph(shape, node, w=normal(20, 64, 3, 3) / 16), normal(*shape))


def test_dilated_taps_in_pictures_of_any_size(device):
    nodes = """p = MaxPool<kernel_shape = [1, 1], strides = [16, 16]>(x)
        y = Conv<dilations = [18, 18], pads = [18, 18, 18, 18]>(p, w)"""
    weights = normal(5, 64, 3, 3) / 16
    model = device.compile(graph([1, 64, "h", "w"], nodes, w=weights))
    plain = graph([1, 64, "h", "w"], nodes.split("\n")[1].replace("(p,", "(x,"), w=weights)
    for height, width in (1, 1), (18, 19), (21, 2):
        x = normal(1, 64, 16 * height - 15, 16 * width - 15)
        (expected,) = ReferenceEvaluator(plain).run(None, {"x": x[..., ::16, ::16]})
        assert_allclose(model.run({"x": x})["y"], expected, atol=2e-5)


@pytest.mark.parametrize(("dilation", "stride"), [([2, 1], [2, 2]), ([2, 3], [3, 2])])
def test_dilated_transposed_convolutions(device, dilation, stride):
    node = f"y = ConvTranspose<strides = {stride}, dilations = {dilation}, pads = [1, 0, 0, 2]>"
    model = graph(["n", 3, "h", "w"], node + "(x, w)", w=normal(3, 5, 3, 4))
    check(device, model, normal(2, 3, 4, 5))


@pytest.mark.parametrize(("channels", "results", "stride"), [(4, 4, 1), (3, 2, 2), (8, 8, 1)])
def test_small_groups_keep_a_nan_to_themselves(device, channels, results, stride):
    node = f"y = Conv<group = 17, pads = [1, 0, 1, 2], strides = {[stride] * 2}>(x, w)"
    x = normal(2, 17 * channels, 6, 9)
    x[0, 5, 2, 2] = np.nan
    weights = normal(17 * results, channels, 3, 3) / 4
    check(device, graph(["n", 17 * channels, "h", "w"], node, w=weights), x)


@pytest.mark.parametrize(("taps", "stride"), [([3, 3], [2, 2]), ([5, 2], [3, 4]), ([1, 4], [2, 3])])
def test_transposed_convolutions_whose_phases_differ(device, taps, stride):
    node = f"y = ConvTranspose<strides = {stride}, pads = [0, 1, 0, 0], output_padding = [1, 0]>"
    model = graph(["n", 3, "h", "w"], node + "(x, w)", w=normal(3, 5, *taps))
    check(device, model, normal(2, 3, 4, 5))


@pytest.mark.parametrize("node", ["MaxPool", "AveragePool"])
def test_large_pools_that_overlap(device, node):
    nodes = f"y = {node}<kernel_shape = [9, 11], pads = [4, 5, 3, 2], strides = [1, 2]>(x)"
    check(device, graph([1, 3, "h", "w"], nodes), normal(1, 3, 13, 41))


def test_a_shuffle_of_channels_before_a_convolution(device):
    nodes = """g = Reshape(x, split)  t = Transpose<perm = [0, 2, 1, 3, 4]>(g)
        s = Reshape(t, whole)  y = Conv(s, w)"""
    shapes = {"split": [1, 2, 19, 5, 3], "whole": [1, 38, 5, 3]}
    model = graph(shapes["whole"], nodes, w=normal(7, 38, 1, 1), **shapes)
    check(device, model, normal(*shapes["whole"]))


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_with_vectors(device, largest):
    text = f"""<ir_version: 10, opset_import: ["": 21]> g (float[b, n] x, int64[1] k) => (v, i) {{
        v, i = TopK<largest = {largest}>(x, k) }}"""
    model = device.compile(onnx.parser.parse_model(text))
    for length, count in (8, 8), (64, 64), (65, 9), (1000, 7), (1000, 65), (1000, 1000):
        x = np.round(4 * normal(4, length))
        x[1], x[2], x[3, ::3] = np.sort(x[1]), np.inf, np.nan
        keys = np.nan_to_num(np.float64(x), nan=np.inf, posinf=1e300)
        expected = np.argsort(-keys if largest else keys, kind="stable")[:, :count]
        assert_array_equal(model.run({"x": before_guard_page(x), "k": [count]})["i"], expected)


@pytest.mark.devices("cpu", "cuda", "opencl-c")
def test_unrolled_steps_share_their_kernels(device):
    steps = "  ".join(
        f"i{n} = Constant<value_int = {n}>()  x{n} = Gather(x, i{n})  p{n} = MatMul(h{n}, w)"
        f"  s{n} = Add(p{n}, x{n})  h{n + 1} = Tanh(s{n})"
        for n in range(1, 12)
    )
    nodes = f"h1 = Gather(x, first)  {steps}  y = Identity(h12)"
    source = graph(["t", "b", 24], nodes, w=normal(24, 24) / 4, first=np.int64(0))
    check(device, source, normal(12, 5, 24))
    launches = tenweld.compile(source).profile({"x": normal(12, 5, 24)}).launches
    assert len({launch.kernel for launch in launches}) <= 3


@pytest.mark.parametrize(
    ("channels", "filters", "taps"), [(19, 21, (3, 3)), (250, 40, (3, 3)), (70, 5, (1, 2))]
)
def test_a_convolution_whose_weights_are_an_input(device, channels, filters, taps):
    builder = tenweld.Graph()
    x, w = normal(2, 6, 7, channels), before_guard_page(normal(filters, channels, *taps))
    images = builder.input("x", x.dtype, ("n", *x.shape[1:])).transpose(0, 3, 1, 2)
    builder.output("y", tenweld.conv(images, builder.input("w", w.dtype, w.shape)))
    windows = np.lib.stride_tricks.sliding_window_view(np.float64(x), taps, (1, 2))
    expected = np.einsum("nyxcij,mcij->nmyx", windows, w)
    found = device.compile(builder).run({"x": x, "w": w})["y"]
    assert_allclose(found, expected, atol=2e-4, rtol=1e-5)
