"""The norms, padding and the losses, with symbolic shapes, old opsets and edge values."""

import numpy as np
import onnx
import pytest
from layer_cases import check_specified, launches, run_node
from onnx_cases import case, check_node, check_runs, floats, node_model, parse, values

from commands import emit

X = values(2, 6, 3, 5)
C = values(6)
POSITIVE = np.abs(C) + 0.5
FAR = floats([50000, 50001, 50002, 50003])
NORMALIZED = floats([-1.34164, -0.44721, 0.44721, 1.34164])
ONE, ZERO = floats([1]), floats([0])

pytestmark = pytest.mark.opencl_sample(0)


@pytest.mark.parametrize(
    "spec",
    [
        case("BatchNormalization", X, C, -C, 2 * C, POSITIVE, opset=9, epsilon=0.1),
        case("BatchNormalization", X, *[np.abs(X[0])] * 4, opset=7, spatial=0),
        case("BatchNormalization", values(5), ONE, ONE, ZERO, 4 * ONE),
        case("BatchNormalization", X[:0], C, C, C, POSITIVE, expect=X[:0]),
        case("BatchNormalization", X, C, -C, C, POSITIVE, training_mode=1, momentum=0.7, outputs=3),
        case("InstanceNormalization", values(2, 6, 7), C, -C, opset=7),
        case("GroupNormalization", X, C, -C, num_groups=3, opset=21),
        case("GroupNormalization", X, C[:2], -C[:2], num_groups=2, opset=18),
        case("RMSNormalization", X, values(3, 5), axis=2, opset=23, epsilon=0.5),
        case("LpNormalization", X, axis=1, p=1, opset=7),
        case("LpNormalization", floats([[0, 0], [3, -4]]), expect=floats([[0, 0], [0.6, -0.8]])),
        case("MeanVarianceNormalization", X, axes=[0, 2], opset=13),
        case("LRN", X, size=3, alpha=0.5, bias=2.0, opset=7),
        case("LRN", values(1, 30, 2, 2), size=21, alpha=0.5, beta=0.5),
        # An even window reaches further up than down.
        case(
            "LRN",
            floats([[3, 4]]),
            size=2,
            alpha=2.0,
            beta=0.5,
            bias=0.0,
            expect=floats([[0.6, 1]]),
        ),
    ],
)
def test_norm(spec, device):
    check_node(spec, "symbolic", device)


@pytest.mark.parametrize(
    "spec",
    [
        case("InstanceNormalization", FAR[None, None], ONE, ZERO),
        case(
            "GroupNormalization",
            FAR[None],
            *[np.repeat(x, 4) for x in (ONE, ZERO)],
            num_groups=1,
            opset=21,
        ),
        case("BatchNormalization", FAR, ONE, ZERO, ZERO, ONE, training_mode=1),
        case("MeanVarianceNormalization", FAR, axes=[0]),
    ],
)
def test_variance_does_not_cancel(spec, device):
    model, feeds = node_model(spec, "fixed")
    np.testing.assert_allclose(device.compile(model).run(feeds)["y0"].ravel(), NORMALIZED, 1e-4)


def test_statistics_of_f16_do_not_overflow(device):
    x = np.float16([[3000, -4000]])
    (y,) = run_node(case("RMSNormalization", x, np.float16([1, 1]), opset=23), device)
    np.testing.assert_allclose(y, x / np.sqrt(12.5e6), 1e-3)


def test_old_batch_norm_trains_when_asked_for_statistics(device):
    spec = case("BatchNormalization", X, C, C, C, POSITIVE, opset=9, momentum=0.5, outputs=5)
    mean, variance = X.mean((0, 2, 3)), X.var((0, 2, 3))
    expected = [(C + mean) / 2, (POSITIVE + variance) / 2, mean, variance]
    np.testing.assert_allclose(run_node(spec, device)[1:], expected, atol=1e-5)


@pytest.mark.parametrize(
    "spec",
    [
        case("InstanceNormalization", X, C, C),
        case("GroupNormalization", X, C, C, num_groups=2, opset=21),
        case("RMSNormalization", X, values(5), opset=23),
        case("LpNormalization", X),
        case("MeanVarianceNormalization", X, axes=[2, 3]),
    ],
)
def test_a_norm_is_one_kernel(spec):
    assert len(launches(*node_model(spec, "symbolic"))) == 1


def test_a_group_is_one_row_though_each_channel_has_a_scale(tmp_path):
    model, _ = node_model(
        case("GroupNormalization", X, C, C, num_groups=2, opset=21).values[0], "symbolic"
    )
    onnx.save(model, tmp_path / "m.onnx")
    assert "#tw.rows<" in emit(tmp_path / "m.onnx", "kernels")


SMALL = values(2, 3, 4)


@pytest.mark.parametrize(
    "spec",
    [
        case("Pad", SMALL, pads=[0, 1, -1, 1, 0, 2], value=1.5, opset=7),
        case("Pad", SMALL, [1, -2, 0, 3], floats(np.nan), [-1, 1]),
        case("Pad", values(2, 3, dtype=np.int8), [0, 2, 1, 0], np.int8(-7)),
        case("Pad", SMALL > 0, [0, 0, 1, 1, 0, 0]),
        case("Pad", SMALL[:0], [1, 0, 0, 1, 0, 0], floats(2)),
        case("Pad", SMALL, [0, 1, -1, 0, -1, 2], mode="reflect"),
        case("Pad", SMALL, [3, -1, 1, 0, 2, -2], mode="edge"),
        case("CenterCropPad", SMALL, [7, 2], axes=[-1, 1]),
    ],
)
def test_pad(spec, device):
    check_node(spec, "symbolic", device)


@pytest.mark.parametrize("mode", ["reflect", "wrap", "edge"])
def test_padding_longer_than_the_axis(mode, device):
    x = values(1, 3)
    (y,) = run_node(case("Pad", x, [2, 7, 1, 8], mode=mode), device)
    np.testing.assert_array_equal(y, np.pad(x, [(2, 1), (7, 8)], mode))


def test_one_compilation_crops_and_pads():
    model = parse("g (float[n] x) => (y) <int64[1] s = {4}> { y = CenterCropPad(x, s) }")
    assert check_runs(model, *[{"x": values(n)} for n in [1, 4, 7, 8]]) == 1


LABELS = np.int64([[0, 5, -100], [2, -100, 1]])
SCORES = values(2, 6, 3)
HOPELESS = floats([[-np.inf, 0], [-1, -2]])


@pytest.mark.parametrize(
    "spec",
    [
        case("NegativeLogLikelihoodLoss", SCORES, LABELS, POSITIVE, ignore_index=-100, opset=12),
        case("SoftmaxCrossEntropyLoss", SCORES, LABELS, ignore_index=-100, outputs=2),
        case("SoftmaxCrossEntropyLoss", SCORES, np.int32(LABELS % 6), POSITIVE, reduction="none"),
        case("NegativeLogLikelihoodLoss", HOPELESS, [0, 1], ignore_index=0, expect=floats(2)),
        case("SoftmaxCrossEntropyLoss", SCORES[:0], LABELS[:0], reduction="sum", expect=floats(0)),
    ],
)
def test_loss(spec, device):
    check_node(spec, "symbolic", device)


@pytest.mark.parametrize(
    "spec", [case("MeanVarianceNormalization", X, axes=[1], epsilon=0.5, opset=29)]
)
def test_newest(spec, device):
    check_specified(spec, "symbolic", device)
