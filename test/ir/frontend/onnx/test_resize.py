"""Resize and Upsample. The node tests have every mode on one small image of a fixed size."""

import numpy as np
import pytest
from layer_cases import check_specified, launches, run_node, with_constants
from onnx.reference import ReferenceEvaluator
from onnx_cases import (
    FORMS,
    assert_same,
    case,
    check_node,
    check_runs,
    floats,
    node_model,
    parse,
    reference,
    values,
)

import tenweld

X = values(1, 2, 5, 7)

pytestmark = pytest.mark.opencl_sample(0)


def by(*scales):
    return floats([1, 1, *scales])


def resize(*operands, coordinates="half_pixel", opset=19, **attributes):
    return case(
        "Resize", *operands, coordinate_transformation_mode=coordinates, opset=opset, **attributes
    )


@pytest.mark.opencl_sample(1)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "spec",
    [
        resize(
            floats([10, 20]),
            None,
            floats([2]),
            nearest_mode="floor",
            expect=floats([10, 10, 10, 20]),
        )
    ],
)
def test_nothing_is_read_before_the_buffer(spec, form, device):
    check_node(spec, form, device)


@pytest.mark.opencl_sample(1)
@pytest.mark.parametrize(
    "spec",
    [
        case("Upsample", X, scales=[1.0, 1.0, 2.0, 1.5], opset=7),
        case("Upsample", X, by(1.7, 2), mode="linear", opset=9),
        case("Resize", X, by(0.6, 0.5), opset=10),
        resize(X, floats([]), by(0.6, 3), coordinates="tf_half_pixel_for_nn", opset=11),
        resize(
            X,
            floats([]),
            floats([]),
            [1, 2, 1, 9],
            coordinates="pytorch_half_pixel",
            mode="cubic",
            opset=11,
        ),
        resize(
            values(1, 1, 10, 9),
            None,
            by(0.7, 1 / 3),
            coordinates="asymmetric",
            nearest_mode="floor",
        ),
        resize(X, None, None, [1, 2, 9, 3], coordinates="align_corners", nearest_mode="ceil"),
        resize(X, None, None, [1, 2, 80, 1], coordinates="align_corners", mode="linear"),
        resize(X, None, by(0.5, 1.3), coordinates="half_pixel_symmetric", mode="linear"),
        resize(X, None, None, [3, 9], axes=[3, 2], keep_aspect_ratio_policy="not_smaller"),
        resize(
            values(1, 1, 50, 3),
            None,
            None,
            [1, 1, 3, 5],
            mode="cubic",
            antialias=1,
            exclude_outside=1,
        ),
        resize(
            X,
            floats([0, 0, -0.3, 0.1, 1, 1, 0.9, 1.2]),
            None,
            [1, 2, 6, 4],
            coordinates="tf_crop_and_resize",
            extrapolation_value=9.0,
        ),
        resize(values(1, 2, 3, 3, dtype=np.int8), None, by(2, 0.5)),
        resize(X[:0], None, by(2, 2), mode="linear", expect=np.zeros((0, 2, 10, 14), np.float32)),
    ],
)
def test_resize(spec, device):
    check_node(spec, "symbolic", device)


@pytest.mark.parametrize(
    "spec",
    [
        # The cubic overshoots, and the result saturates.
        resize(np.uint8([0, 0, 255, 255, 3]), None, floats([3]), mode="cubic"),
        resize(np.float64(values(3, 2, 4)), None, floats([2, 1.5, 0.5]), mode="linear"),
        resize(np.float16(X), None, by(2, 2), mode="linear"),
    ],
)
def test_types(spec, device):
    check_specified(spec, "fixed", device)


def test_aligned_corners_meet_where_the_size_is_rounded(device):
    spec = resize(floats(range(7)), None, floats([0.5]), mode="linear", coordinates="align_corners")
    assert run_node(spec, device)[0].tolist() == [0, 3, 6]


MODES = [
    *(
        f'nearest_mode = "{way}"'
        for way in ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
    ),
    'mode = "linear"',
    'mode = "linear", antialias = 1',
    'mode = "cubic"',
    'mode = "cubic", exclude_outside = 1, cubic_coeff_a = -0.5',
    'mode = "cubic", antialias = 1',
]
# No product of a scale and a size is whole, so a rule that misses the rounding shows. The second
# and the last leave one element.
TARGETS = {
    "shrink": floats([0.5, 0.75]),
    "single": floats([0.25, 1.75]),
    "grow": floats([1.5, 2.25]),
    "sizes": np.int64([1, 13]),
}
# Here a position lies exactly on a pixel, and this peer misses it by a rounding error and takes
# other pixels. Tenweld computes positions exactly, and so agrees with the other peer.
MISTAKEN = {
    ("half_pixel", "sizes"): "ONNX Runtime",
    ("half_pixel_symmetric", "sizes"): "ONNX Runtime",
    ("half_pixel_symmetric", "shrink"): "reference",
    ("half_pixel_symmetric", "grow"): "reference",
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "coordinates",
    [
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_crop_and_resize",
    ],
)
def test_every_mode_with_every_transformation(coordinates, target):
    operands = 'x, roi, "", target' if target == "sizes" else "x, roi, target"
    common = f'axes = [2, 3], coordinate_transformation_mode = "{coordinates}"'
    names = [f"y{number}" for number in range(len(MODES))]
    nodes = [
        f"{y} = Resize<{common}, {mode}>({operands})" for y, mode in zip(names, MODES, strict=True)
    ]
    model = parse(f"g (float[1, 1, 7, 10] x) => ({', '.join(names)}) {{ {' '.join(nodes)} }}")
    with_constants(model, target=TARGETS[target], roi=floats([0.11, -0.07, 0.93, 0.81]))
    feeds = {"x": values(1, 1, 7, 10)}
    results = tenweld.compile(model).run(feeds).values()
    peers = {
        "ONNX Runtime": reference(model, feeds),
        "reference": ReferenceEvaluator(model).run(None, feeds),
    }
    peers.pop(MISTAKEN.get((coordinates, target)), None)
    for peer, outputs in peers.items():
        for mode, actual, expected in zip(MODES, results, outputs, strict=True):
            np.testing.assert_allclose(actual, expected, 1e-4, 1e-4, err_msg=f"{peer}, {mode}")


ROW = values(1, 1, 1, 10)
CROP = floats([0, 0, 0, 0.2, 1, 1, 1, 0.9])


@pytest.mark.parametrize(
    ("spec", "follows_onnx_runtime"),
    [
        # In f64 the product of 10 and the float 0.7 is below 7, so the reference gives 6 elements.
        # ONNX Runtime and PyTorch give the 7 that the author meant.
        (resize(ROW, None, by(1, 0.7), mode="linear"), True),
        # ONNX Runtime copies what keeps its size. The specification's formulas make no exception.
        (resize(ROW, None, by(1, 1.0625), mode="linear"), False),
        (resize(ROW, CROP, by(2, 1), coordinates="tf_crop_and_resize", mode="linear"), False),
    ],
)
def test_where_the_peers_disagree(spec, follows_onnx_runtime):
    model, feeds = node_model(spec.values[0], "symbolic")
    peers = [ReferenceEvaluator(model).run(None, feeds), reference(model, feeds)]
    outputs = tenweld.compile(model).run(feeds)
    assert_same(outputs, peers[follows_onnx_runtime])
    with pytest.raises(AssertionError):
        assert_same(outputs, peers[not follows_onnx_runtime])


IMAGES = [{"x": values(n, 2, h, w)} for n, h, w in [(1, 1, 2), (2, 4, 5), (1, 19, 33)]]


def scaling(scales, attributes=""):
    text = f'g (float[n, 2, h, w] x) => (y) {{ y = Resize{attributes}(x, "", scales) }}'
    return with_constants(parse(text), scales=scales)


@pytest.mark.parametrize(
    ("scales", "attributes"),
    [
        (by(2, 3), ""),
        (by(1.5, 0.5), ""),
        (by(2, 2), '<mode = "linear">'),
        (by(4, 2), '<mode = "cubic", coordinate_transformation_mode = "align_corners">'),
    ],
)
def test_one_compilation_scales_every_size(scales, attributes):
    assert check_runs(scaling(scales, attributes), *IMAGES) == 1


def test_one_compilation_resizes_to_another_image():
    model = parse("""
        g (float[n, 2, h, w] x, float[n, 2, a, b] like) => (y) {
            sizes = Shape(like)
            y = Resize<mode = "linear", antialias = 1>(x, "", "", sizes)
        }""")
    runs = [{"x": values(1, 2, 19, 4), "like": values(1, 2, a, b)} for a, b in [(3, 9), (40, 2)]]
    assert check_runs(model, *runs) == 1


def test_repeating_pixels_is_one_kernel():
    assert len(launches(scaling(by(2, 2)), IMAGES[1])) == 1
