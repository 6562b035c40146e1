"""Sums, means, scans and products along very long axes, in every layout, against f64."""

import numpy as np
import onnx
import pytest

RANDOM = np.random.default_rng(0)
UNIFORM = RANDOM.random(1 << 16, np.float32)
LONG = 50_000_000


def length_for(device):
    """OpenCL's drivers for CPUs are slow. A plain f32 sum is 1% off at the lesser length."""
    return LONG if device.is_cpu or device.label == "cuda" else LONG // 25


def data(shape):
    """Equal values all round the same way, which is the worst case. Random ones show a term that
    is read twice or never."""
    yield np.full(shape, 0.8, np.float32)
    yield np.resize(UNIFORM[:-3], shape)


def compile_onnx(device, signature, body, **weights):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 21]> g {signature} {{ {body} }}'
    )
    for name, weight in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(weight), name))
    return device.compile(model.SerializeToString())


def declare(shape, symbolic):
    return ", ".join(f"n{axis}" if symbolic else str(size) for axis, size in enumerate(shape))


def with_long_axis(shape, device):
    return tuple(length_for(device) // -np.prod(shape) if size < 0 else size for size in shape)


@pytest.mark.opencl_sample(4)
@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((-1,), [0]),
        ((-1, 2), [0]),
        ((-1, 37), [0]),
        ((3, -1), [1]),
        ((-1, 2, 4), [0, 2]),
        ((-1, 3, 49), [0, 2]),
        ((2, -1, 3), [1]),
        ((-1, 2, 3, 2), [0, 2]),
    ],
    ids=str,
)
def test_mean(device, shape, axes, symbolic):
    shape = with_long_axis(shape, device)
    signature = f"(float[{declare(shape, symbolic)}] x) => (float[] y)"
    model = compile_onnx(device, signature, "y = ReduceMean(x, axes)", axes=axes)
    flat, varied = data(shape)
    np.testing.assert_allclose(model.run({"x": flat})["y"], 0.8, rtol=1e-5)
    expected = varied.mean(tuple(axes), np.float64, keepdims=True)
    np.testing.assert_allclose(model.run({"x": varied})["y"], expected, rtol=2e-6)


@pytest.mark.cpu_archs("x86-64-v2")
@pytest.mark.opencl_sample(1)
@pytest.mark.parametrize(("op", "reference"), [("Sum", np.sum), ("Max", np.max)])
def test_columns_of_every_size(device, op, reference):
    signature = "(float[a, n, b] x) => (float[] y)"
    model = compile_onnx(device, signature, f"t = Reduce{op}(x, axes)  y = Neg(t)", axes=[1])
    for a, n, b in [(1, 1, 1), (2, 65, 9), (3, 1025, 31), (1, 9001, 3), (1, 130, 1100), (0, 70, 2)]:
        x = RANDOM.integers(-9, 9, (a, n, b)).astype(np.float32)
        x[1:, n // 2, ::2] = [np.inf, np.nan][b % 2]
        np.testing.assert_array_equal(model.run({"x": x})["y"], -reference(x, 1, keepdims=True))


@pytest.mark.opencl_sample(1)
@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("shape", [(-1,), (-1, 3)], ids=str)
def test_cumulative_sum(device, shape, symbolic):
    shape = with_long_axis(shape, device)
    signature = f"(float[{declare(shape, symbolic)}] x) => (float[] y)"
    model = compile_onnx(device, signature, "y = CumSum(x, axis)", axis=0)
    for x in data(shape):
        y = model.run({"x": x})["y"]
        np.testing.assert_allclose(y[::97], x.cumsum(0, np.float64)[::97], rtol=1e-5)


def test_a_long_sum_keeps_an_infinity(device):
    model = compile_onnx(
        device, "(float[n] x) => (float[] s, float[] y)", "s = ReduceSum(x) y = CumSum(x, a)", a=0
    )
    x = np.ones(100_000, np.float32)
    x[300] = np.inf
    results = model.run({"x": x})
    np.testing.assert_array_equal(results["y"], x.cumsum())
    assert results["s"] == np.inf


@pytest.mark.opencl_sample(2)
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = GlobalAveragePool(c)", 0.8),
        ("y = InstanceNormalization(c, ones, ones)", 1),
        ("y = GroupNormalization<num_groups = 2>(c, ones, ones)", 1),
        ("y = AveragePool<kernel_shape = [1024, 1024], strides = [1024, 1024]>(c)", 0.8),
    ],
    ids=lambda value: str(value)[4:14],
)
def test_image_behind_a_convolution(device, body, expected):
    """The layout pass puts the channels last, so that the pixels are an outer axis."""
    side = 2048 if length_for(device) == LONG else 1024
    weights = {"w": np.eye(4, dtype=np.float32)[..., None, None], "ones": np.ones(4, np.float32)}
    signature = f"(float[1, 4, {side}, {side}] x) => (float[] y)"
    model = compile_onnx(device, signature, f"c = Conv(x, w)  {body}", **weights)
    y = model.run({"x": np.full((1, 4, side, side), 0.8, np.float32)})["y"]
    np.testing.assert_allclose([y.min(), y.max()], expected, rtol=1e-5)


@pytest.mark.opencl_sample(1)
@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_of_a_long_axis(device, axis):
    shape = with_long_axis([(-1, 2), (2, -1)][axis], device)
    signature = f"(float[{declare(shape, axis == 0)}] x) => (float[] y)"
    model = compile_onnx(device, signature, f"y = Softmax<axis = {axis}>(x)")
    x = np.full(shape, 0.8, np.float32)
    x[:2, :2] = 1
    y = model.run({"x": x})["y"]
    np.testing.assert_allclose(y.sum(axis, np.float64), 1, rtol=1e-5)


@pytest.mark.opencl_sample(2)
@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(("rows", "transposed"), [(1, 0), (2, 1), (5, 0), (5, 1)])
def test_deep_product(device, rows, transposed, symbolic):
    depth = length_for(device) // 10 if length_for(device) == LONG else 70_001
    k = "k" if symbolic else depth
    signature = (
        f"(float[{rows}, {k}] a, float[{[f'{k}, 3', f'3, {k}'][transposed]}] b) => (float[] y)"
    )
    model = compile_onnx(device, signature, f"y = Gemm<transB = {transposed}>(a, b)")
    for a, b in zip(data((rows, depth)), data((depth, 3)), strict=True):
        y = model.run({"a": a, "b": b.T if transposed else b})["y"]
        np.testing.assert_allclose(y, a.astype(np.float64) @ b, rtol=1e-5)


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("k", ["k", 4_000_000])
def test_deep_product_of_halves(device, k):
    """Tensor cores truncate as they add."""
    body = "u = Cast<to = 1>(a)  v = Cast<to = 1>(b)  y = MatMul(u, v)"
    model = compile_onnx(device, f"(float16[8, {k}] a, float16[{k}, 8] b) => (float[] y)", body)
    for depth in [4_000_000, 64] if k == "k" else [k]:
        a = np.resize(UNIFORM.astype(np.float16), (8, depth))
        b = np.full((depth, 8), 0.8, np.float16)
        expected = a.sum(1, np.float64, keepdims=True) * np.float64(b[0])
        np.testing.assert_allclose(model.run({"a": a, "b": b})["y"], expected, rtol=1e-5)


@pytest.mark.opencl_sample(1)
@pytest.mark.parametrize("queries", [1, 16])
def test_attention_over_many_keys(device, queries):
    signature = f"(float[{queries}, 8] q, float[n, 8] k, float[n, 8] v) => (float[] y)"
    body = "t = Transpose(k)  s = MatMul(q, t)  w = Softmax(s)  y = MatMul(w, v)"
    keys = np.full((32768, 8), 0.8, np.float32)
    feeds = {"q": np.ones((queries, 8), np.float32), "k": keys, "v": keys}
    y = compile_onnx(device, signature, body).run(feeds)["y"]
    np.testing.assert_allclose(y, 0.8, rtol=1e-5)
