"""3 by 3 convolutions keep the rules of docs/numerics.md, whichever method a patch gets."""

import numpy as np
import pytest
from test_cpu_schedules import build, convolution, expected_convolution  # noqa: F401

from codegen.emit.test_long_sums import RANDOM, compile_onnx
from codegen.test_kernels import normal

pytestmark = [
    pytest.mark.devices("cpu"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def weights(channels, filters=16):
    return normal(filters, channels, 3, 3) / np.float32(np.sqrt(9 * channels))


def convolve(x, w):
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    return np.einsum("ncyxij,fcij->nfyx", windows, w, optimize=True)


def compile_layer(device, w):
    signature = f"(float[n, {w.shape[1]}, h, w] x) => (float[] y)"
    model = compile_onnx(device, signature, "y = Conv<pads = [1, 1, 1, 1]>(x, k)", k=w)
    return lambda x: model.run({"x": np.float32(x)})["y"]


@pytest.fixture(scope="module", params=[16, 32, 67, 256])
def channels(request):
    return request.param


@pytest.mark.cpu_archs("x86-64-v2", "x86-64-v4")
@pytest.mark.parametrize(("depth", "filters", "dtype"), [(75, 43, "f32"), (32, 64, "f16")])
def test_sizes(build, depth, filters, dtype):  # noqa: F811
    kind, tolerance = (np.float32, 1e-5) if dtype == "f32" else (np.float16, 4e-3)
    w = (normal(3, 3, depth, filters) / np.sqrt(9 * depth)).astype(kind)
    run = build(convolution(depth, filters, dtype), "#tw.winograd<", w=w)
    for image in [(1, 1, 1), (1, 4, 4), (2, 5, 3), (1, 2, 26), (3, 23, 30), (0, 4, 4)]:
        x, r = normal(*image, depth, dtype=kind), normal(*image, filters, dtype=kind)
        # Some patches of each kind: plain, flat and for the method.
        x[1:, :9, :11], x[2:, 12:, 17:] = 0, 1
        np.testing.assert_allclose(run(x=x, r=r), expected_convolution(x, w, r), atol=tolerance)


def test_zeros_give_zeros(device, channels):
    w = weights(channels)
    run = compile_layer(device, w)
    for share in [0.01, 0.5, 0.9]:
        mask = RANDOM.random((1, 1, 7, 7)) < share
        x = normal(1, channels, 21, 21) * np.kron(mask, np.ones((3, 3)))
        x[0, :, 3, 3] = 1
        np.testing.assert_array_equal(run(x) == 0, convolve(x, w) == 0)


@pytest.mark.parametrize("outlier", [30, 1e3, 1e9, 3e38, np.inf, np.nan])
def test_an_outlier_stays_within_its_reach(device, channels, outlier):
    w = weights(channels)
    x = 1 + normal(2, channels, 14, 14) / 10
    x[0, 5, 5, 13], x[1, :, 6, 6] = outlier, min(outlier, 1e30)
    y, expected = compile_layer(device, w)(x), convolve(x, w)
    np.testing.assert_array_equal(np.isnan(y), np.isnan(expected))
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(y[~finite], expected[~finite])
    scale = np.sqrt(convolve(np.square(x, dtype=np.float64), np.square(w)))
    assert (abs(y - expected)[finite] <= 1e-5 * scale[finite]).all()


@pytest.mark.parametrize("period", [(1, 1), (1, 30), (30, 1), (2, 2), (3, 3)], ids=str)
def test_equal_windows_give_equal_results(device, channels, period):
    down, across = period
    x = np.tile(normal(1, channels, down, across), (31, 31))[..., :24, :24]
    y = compile_layer(device, weights(channels))(x)[..., 1:-1, 1:-1]
    np.testing.assert_array_equal(y[:, :, down:], y[:, :, :-down])
    np.testing.assert_array_equal(y[..., across:], y[..., :-across])


def test_an_outlier_under_a_small_weight(device):
    """The corner's patch has one window, so no other window is weak beside the outlier."""
    w, x = weights(64), normal(1, 64, 5, 5)
    w[:, 7, 1, 1], x[0, 7, 4, 4] = 1e-6, 1e9
    error = abs(compile_layer(device, w)(x) - convolve(x, w))
    assert (error <= 2e-6 * convolve(abs(x), abs(w))).all()


def test_diagonal_stripes_give_equal_results(device, channels):
    x = normal(1, channels, 48)[..., np.add.outer(np.arange(24), np.arange(24))]
    y = compile_layer(device, weights(channels))(x)[..., 1:-1, 1:-1]
    np.testing.assert_array_equal(y[..., 1:, :-1], y[..., :-1, 1:])


@pytest.mark.parametrize("filters", [slice(None), slice(20, 21)], ids=["all", "one"])
@pytest.mark.parametrize("scale", [0, 1e-6])
def test_a_channel_with_faint_weights_hides_nothing(device, scale, filters):
    w, x = weights(64, 32), np.zeros((1, 64, 26, 26), np.float32)
    w[filters, :8] *= scale
    x[0, :8], x[0, 8:, 9, 9] = 1 + normal(8, 26, 26) / 10, 0.3
    error = abs(compile_layer(device, w)(x) - convolve(x, w))
    assert (error <= 2e-6 * convolve(abs(x), abs(w))).all()


def test_a_flat_image_stays_flat_through_instance_norms(device, channels):
    block = """p{0} = Pad<mode = "reflect">(x{0}, pads)  c{0} = Conv(p{0}, w)
        x{1} = InstanceNormalization(c{0}, ones, ones)"""
    model = compile_onnx(
        device,
        f"(float[1, {channels}, 17, 17] x0) => (float[] x3)",
        "\n".join(block.format(n, n + 1) for n in range(3)),
        pads=[0, 0, 1, 1] * 2,
        w=weights(channels, channels),
        ones=np.ones(channels, np.float32),
    )
    assert (model.run({"x0": np.ones((1, channels, 17, 17), np.float32)})["x3"] == 1).all()


def test_the_error_is_within_twice_the_plain_one(device, channels, monkeypatch):
    w = weights(channels)
    fast = compile_layer(device, w)
    monkeypatch.setenv("TENWELD_DISABLE", "winograd")
    plain = compile_layer(device, w)
    noise = normal(1, channels, 22, 23)
    images = {
        "normal": noise,
        "rectified": np.maximum(noise, 0),
        "sparse": noise * (RANDOM.random(noise.shape) < 0.1),
        "smooth": noise.cumsum(2).cumsum(3),
        "heavy": noise**5,
        "wide": noise * 10 ** (4 * normal(22, 23)),
        "tiny": noise * np.float32(1e-37),
    }
    for name, x in images.items():
        errors = [np.linalg.norm(run(x) - convolve(x, w)) for run in (fast, plain)]
        assert errors[0] <= 2 * errors[1], name
    # Smooth images get the method, which rounds less there.
    x = images["smooth"]
    assert (fast(x) != plain(x)).mean() > 0.5 or channels == 16


@pytest.mark.parametrize(
    "kind", ["counting", "identity", "one counting", "masked", "tap", "infinite"]
)
def test_special_weights_keep_the_plain_sum(device, kind, monkeypatch):
    w, x = weights(64), normal(1, 64, 12, 12)
    if kind == "identity":
        w = np.pad(np.eye(64, dtype=np.float32)[..., None, None], [(0, 0), (0, 0), (1, 1), (1, 1)])
    elif kind == "masked":
        w[:, :, 2], w[:, :, 1, 1:] = 0, 0
    elif kind == "tap":
        w[:, :, 2, 2] *= 100
    elif kind == "infinite":
        w[3, 4, 1, 1] = np.inf
    else:
        w[: 1 if kind == "one counting" else None] = 3
        x = RANDOM.integers(1, 256, x.shape)
    y = compile_layer(device, w)(x)
    monkeypatch.setenv("TENWELD_DISABLE", "winograd")
    np.testing.assert_array_equal(y, compile_layer(device, w)(x))
