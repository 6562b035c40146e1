"""Operators that sample images, transform signals, and take determinants."""

import numpy as np
import pytest
from layer_cases import check_specified, run_node
from onnx_cases import case, check_node, check_runs, floats, parse, values

import tenweld

X = values(2, 3, 6, 9)
GRID = 1.5 * values(2, 4, 5, 2)
# Inside, tiny, empty, partly outside, and far larger than the image.
BOXES = floats(
    [[1, 0.5, 7.3, 5], [2, 2, 2.4, 2.2], [3, 3, 3, 3], [-4, 3, 12, 9], [-90, -70, 200, 80]]
)
IMAGE_OF_BOX = np.int64([0, 1, 1, 0, 1])

pytestmark = pytest.mark.opencl_sample(0)


def roi_align(image=X, **attributes):
    size = {"output_height": 2, "output_width": 3}
    return case("RoiAlign", image, BOXES, IMAGE_OF_BOX, **size, **attributes)


@pytest.mark.opencl_sample(1)
@pytest.mark.parametrize(
    "spec",
    [
        case("GridSample", X, GRID, mode="bicubic", padding_mode="reflection", opset=16),
        case("GridSample", X, GRID, padding_mode="reflection", align_corners=1),
        case("GridSample", X, GRID, mode="cubic", padding_mode="border"),
        case("GridSample", X, GRID, mode="nearest"),
        case("GridSample", values(1, 2, 3, 1, 4), values(1, 2, 2, 3, 3)),
        # A position outside reads zero, however far it is and whatever lies at the edge.
        case(
            "GridSample",
            floats([[[[np.inf, 1]]]]),
            floats([[[[-1e30, 0], [-3, 0]]]]),
            expect=floats([[[[0, 0]]]]),
        ),
        case("AffineGrid", values(2, 2, 3), [2, 1, 3, 4], align_corners=1),
        roi_align(opset=10, sampling_ratio=2, spatial_scale=0.5),
        roi_align(sampling_ratio=3, mode="max"),
        roi_align(values(2, 21, *X.shape[2:]), sampling_ratio=2),
        roi_align(),
        roi_align(mode="max", opset=10),
        roi_align(-np.abs(X), mode="max"),
        case("RoiAlign", X, BOXES[:0], IMAGE_OF_BOX[:0], expect=np.zeros((0, 3, 1, 1), np.float32)),
        case(
            "MaxRoiPool",
            X,
            floats(np.c_[IMAGE_OF_BOX, BOXES]),
            pooled_shape=[3, 2],
            spatial_scale=0.5,
        ),
        case(
            "Col2Im",
            values(2, 12, 12),
            [6, 5],
            [2, 3],
            strides=[2, 1],
            dilations=[2, 1],
            pads=[1, 0, 0, 1],
        ),
        case("Col2Im", values(1, 25, 4), [6, 6], [5, 5]),
    ],
)
def test_sampling(spec, device):
    check_node(spec, "symbolic", device)


def test_a_box_ignores_what_lies_outside_it(device):
    image = np.ones((1, 1, 9, 9), np.float32)
    image[..., 8] = np.nan
    (y,) = run_node(case("RoiAlign", image, floats([[1, 1, 5, 5]]), [0]), device)
    np.testing.assert_allclose(y, 1, 1e-6)


def test_a_box_of_a_missing_image_names_the_node(device):
    with pytest.raises(tenweld.InputError, match=r'"n".*out of range'):
        run_node(roi_align(X[:1], sampling_ratio=1), device)


@pytest.mark.parametrize(
    "spec",
    [
        case(
            "DeformConv",
            values(2, 4, 5, 4),
            values(6, 2, 2, 3),
            values(2, 24, 2, 3),
            values(6),
            values(2, 12, 2, 3),
            group=2,
            offset_group=2,
            strides=[2, 1],
            dilations=[2, 1],
            pads=[1, 0, 0, 1],
        ),
        case(
            "GroupedMatMul",
            values(3, 4),
            values(2, 4, 5),
            [[0, 1], [1, 1], [1, 0]],
            values(2, 5),
            opset=29,
        ),
        case(
            "GroupedMatMul",
            values(3, 4),
            values(2, 5, 4),
            np.int32([[0], [1], [1]]),
            transB=1,
            opset=29,
        ),
    ],
)
def test_products(spec, device):
    check_specified(spec, "symbolic", device)


def parts(numbers):
    return np.stack([numbers.real, numbers.imag], -1)


# The first two are products, 521 is prime, and 8,400 splits into two shorter transforms.
@pytest.mark.parametrize(
    ("samples", "length"), [(7, 7), (9, 4), (1000, 1200), (521, 521), (9000, 8400)]
)
@pytest.mark.parametrize("transform", ["fft", "ifft", "rfft", "irfft"])
def test_dft(samples, length, transform, device):
    x = values(samples, 2, 1 if transform == "rfft" else 2)
    options = {"inverse": int(transform[0] == "i"), "onesided": int("r" in transform)}
    (y,) = run_node(case("DFT", x, np.int64(length), axis=0, opset=17, **options), device, "fixed")
    signal = x[..., 0] if transform == "rfft" else x @ np.array([1, 1j])
    expected = getattr(np.fft, transform)(signal, length, axis=0)
    expected = expected[..., None] if transform == "irfft" else parts(expected)
    np.testing.assert_allclose(y, expected, atol=2e-6 * np.abs(expected).max())


@pytest.mark.parametrize(("dtype", "name"), [(np.float32, "float"), (np.float64, "double")])
def test_dft_of_a_symbolic_length(dtype, name, device):
    model = device.compile(parse(f"g ({name}[b, n, 2] x) => (y) {{ y = DFT(x) }}"))
    for length in [*range(18), 59, 61 * 7, 67, 134, 1024, 4097]:
        for rows in 1, 19:
            x = np.random.default_rng(length).standard_normal((rows, length, 2)).astype(dtype)
            expected = parts(np.fft.fft(np.float64(x) @ [1, 1j])) if length else x
            bound = 8 * np.finfo(dtype).eps * np.abs(expected).max(initial=0)
            np.testing.assert_allclose(model.run({"x": x})["y"], expected, rtol=0, atol=bound)


def test_a_nan_stays_in_its_own_spectrum(device):
    x = values(17, 100, 1)
    x[3, 5] = np.nan
    y = device.compile(parse("g (float[17, 100, 1] x) => (y) { y = DFT(x) }")).run({"x": x})["y"]
    assert np.flatnonzero(np.isnan(y).any((1, 2))).tolist() == [3]


def test_det_multiplies_its_pivots_in_order(device):
    singular = np.random.default_rng(0).integers(0, 256, (64, 64)) * (np.arange(64) > 0)
    x = np.float32([np.diag([1e10, 1e-10] * 32), singular])
    y = device.compile(parse("g (float[2, 64, 64] x) => (y) { y = Det(x) }")).run({"x": x})["y"]
    np.testing.assert_allclose(y, [1, 0], rtol=1e-5)


def test_one_compilation_transforms_every_length():
    model = parse("""
        g (float[b, n, 1] x) => (spectrum, frames) <int64 step = {3}, int64 size = {8}> {
            spectrum = DFT<onesided = 1>(x)
            window = HannWindow(size)
            frames = STFT(x, step, window)
        }""")
    assert check_runs(model, {"x": values(1, 8, 1)}, {"x": values(2, 21, 1)}) == 1


@pytest.mark.parametrize(
    "spec",
    [
        case("STFT", values(2, 30, 2), np.int64(4), None, np.int64(9), onesided=0),
        case("HammingWindow", np.int32(7), periodic=0, output_datatype=11),
        case("MelWeightMatrix", *np.int64([80, 400, 16000]), floats(20), floats(8000)),
        case("Det", values(2, 3, 7, 7)),
        case("Det", floats([[[0, 1], [1, 0]], [[1, 2], [2, 4]], [[0, 0], [0, 0]]])),
        case("Det", floats([[1, 0], [np.nan, 1]]), expect=floats(np.nan)),
        case("Det", np.zeros((2, 0, 0), np.float32), expect=floats([1, 1])),
        case(
            "TfIdfVectorizer",
            np.int64([[1, 2, 1, 3, 2], [3, 3, 1, 1, 2]]),
            mode="TFIDF",
            min_gram_length=1,
            max_gram_length=3,
            max_skip_count=1,
            ngram_counts=[0, 2, 6],
            pool_int64s=[1, 3, 1, 2, 3, 1, 1, 1, 2],
            ngram_indexes=[4, 0, 2, 1, 3],
            weights=[1.0, 2.0, 3.0, 4.0, 5.0],
        ),
    ],
)
def test_signals_and_matrices(spec, device):
    check_node(spec, "symbolic", device)
