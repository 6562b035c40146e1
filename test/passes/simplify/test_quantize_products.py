"""`precision="int8"` against NumPy in f64."""

import numpy as np
import onnx
import pytest

import tenweld

DEPTH, COLUMNS = 70, 45
rng = np.random.default_rng(0)
# The channels differ in size, so one scale for all would lose the small ones.
W = (rng.standard_normal((DEPTH, COLUMNS)) * np.logspace(-3, 3, COLUMNS)).astype(np.float32)


def model_of(inputs, nodes, outputs="y", **weights):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 20]> g ({inputs}) => ({outputs}) {{ {nodes} }}'
    )
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(value, name) for name, value in weights.items()
    )
    return model.SerializeToString()


def linear(w=W):
    return model_of(f"float[m, {DEPTH}] x", "y = MatMul(x, w)", w=w)


def errors(actual, expected, axis):
    return np.linalg.norm(actual - expected, axis=axis) / np.linalg.norm(expected, axis=axis)


def assert_quantised(error):
    """Bytes keep about two digits, where f32 would keep six."""
    assert error.min() > 1e-3 and error.max() < 0.03


def test_each_row_and_each_channel_has_its_own_scale(device):
    x = (rng.standard_normal((50, DEPTH)) + 1).astype(np.float32)
    sizes = np.logspace(-25, 25, len(x), dtype=np.float32)[:, np.newaxis]
    y = device.compile(linear(), precision="int8").run({"x": x * sizes})["y"]
    units = np.abs(W).max(axis=0).astype(np.float64)
    actual, expected = y / units / sizes, x @ (W / units)
    assert_quantised(errors(actual, expected, 1))
    assert_quantised(errors(actual, expected, 0))


def test_small_weights_that_meet_large_activations_keep_their_digits():
    sizes = np.where(np.arange(DEPTH) % 10, 1, 50).astype(np.float32)
    w = rng.standard_normal((DEPTH, COLUMNS), np.float32) / sizes[:, np.newaxis]
    x = rng.standard_normal((50, DEPTH), np.float32) * sizes
    y = tenweld.compile(linear(w), precision="int8").run({"x": x})["y"]
    assert errors(y, x.astype(np.float64) @ w, None) < 0.04  # It is 0.17 with the rows as they are.


def test_a_strange_row_affects_no_other(device):
    x = np.tile(rng.standard_normal(DEPTH, np.float32), (8, 1))
    x[1] = 0
    x[2] *= 1e-42
    x[3, 5], x[4, 69], x[5, 0] = np.nan, np.inf, -np.inf
    x[6, :2] = 3e38, -3e38
    w = (W / np.abs(W).max(axis=0) / 1000).astype(np.float32)
    w[:, 3] = 0
    y = device.compile(linear(w), precision="int8").run({"x": x})["y"]
    np.testing.assert_array_equal(y[0], y[7])
    np.testing.assert_array_equal(y[1:3], 0)
    assert np.isnan(y[3:6]).all()
    np.testing.assert_array_equal(y[[0, 6], 3], 0)
    assert_quantised(errors(y[[0, 6]], x[[0, 6]].astype(np.float64) @ w, 1))


@pytest.mark.parametrize(
    "w", [W[:, :3], W * np.float32(1e33), np.where(np.eye(DEPTH, COLUMNS, 44), np.inf, W)]
)
def test_narrow_huge_or_infinite_weights_stay(w):
    x = {"x": rng.standard_normal((3, DEPTH), np.float32)}
    ours, plain = (tenweld.compile(linear(w), precision=p).run(x)["y"] for p in ("int8", "f32"))
    np.testing.assert_array_equal(ours, plain)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_tied_embedding_keeps_no_float_copy(dtype, tmp_path):
    table = rng.standard_normal((2000, 256)).astype(dtype)
    nodes = "e = Gather(table, ids) t = Transpose(table) y = MatMul(e, t)"
    model = tenweld.compile(model_of("int64[2, n] ids", nodes, table=table), precision="int8")
    ids = rng.integers(-2000, 2000, (2, 3))
    y = model.run({"ids": ids})["y"]
    assert y.dtype == dtype
    assert_quantised(errors(y, table[ids].astype(np.float64) @ table.T.astype(np.float64), 2))
    model.save(tmp_path / "model.twm")
    assert (tmp_path / "model.twm").stat().st_size < 1.15 * table.size


@pytest.mark.parametrize(("taps", "stride"), [(1, 1), (1, 2), (3, 1), (3, 2)])
def test_each_image_has_its_own_scale(device, taps, stride):
    w = rng.standard_normal((40, 72, taps, taps), np.float32)
    nodes = f"y = Conv<pads = {[taps // 2] * 4}, strides = {[stride] * 2}>(x, w)"
    model = model_of("float[n, 72, h, 6] x", nodes, w=w)
    x = rng.standard_normal((2, 72, 5, 6), np.float32) * np.float32([1e-6, 1e6]).reshape(2, 1, 1, 1)
    y = device.compile(model, precision="int8").run({"x": x})["y"]
    padded = np.pad(x.astype(np.float64), [(0, 0)] * 2 + [(taps // 2,) * 2] * 2)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (taps, taps), (2, 3))
    expected = np.einsum("nchwij,mcij->nmhw", windows[:, :, ::stride, ::stride], w)
    assert_quantised(errors(y, expected, 1))


def test_what_is_no_product_sees_the_weight_as_it_was():
    inputs = f"float[m, {DEPTH}] x, float[{DEPTH}, {COLUMNS}] t"
    source = model_of(inputs, "y = MatMul(x, w)  same = Equal(w, t)", "y, same", w=W)
    model = tenweld.compile(source, precision="int8")
    assert model.run({"x": np.ones((1, DEPTH), np.float32), "t": W})["same"].all()
