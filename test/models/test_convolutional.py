"""A small residual net with every kind of layer that ResNet and MobileNet have."""

import numpy as np
import pytest
from seeded import Weights, assert_close, reference

import tenweld

CONVOLUTIONS = ["stem", "reduce", "middle", "widen", "shortcut", "expand", "depthwise", "project"]


def make_net():
    weight = Weights()

    def conv(y, x, channels, filters, size=1, stride=1, group=1):
        """With a BatchNorm behind it."""
        depth = channels // group
        w = weight(filters, depth, size, size, deviation=(depth * size * size) ** -0.5)
        scale, variance = (weight(filters, mean=1, deviation=0.2) for _ in range(2))
        bias, mean = weight(filters), weight(filters)
        window = f"strides = {[stride] * 2}, pads = {[size // 2] * 4}, group = {group}"
        return f"""{y} = Conv<{window}>({x}, {w})
            {y}_n = BatchNormalization({y}, {scale}, {bias}, {mean}, {variance})\n"""

    # No number of channels fills whole vectors.
    nodes = f"""
        zero = Constant<value_float = 0.0>()  top = Constant<value_float = 1.5>()
        {conv("stem", "image", 3, 20, size=7, stride=2)}  stem_a = Relu(stem_n)
        max = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(stem_a)

        {conv("reduce", "max", 20, 10)}  reduce_a = Relu(reduce_n)
        {conv("middle", "reduce_a", 10, 10, size=3, stride=2)}  middle_a = Relu(middle_n)
        {conv("widen", "middle_a", 10, 36)}
        {conv("shortcut", "max", 20, 36, stride=2)}
        sum = Add(widen_n, shortcut_n)  block = Relu(sum)

        {conv("expand", "block", 36, 70)}  expand_a = Clip(expand_n, zero, top)
        {conv("depthwise", "expand_a", 70, 70, size=3, group=70)}
        depthwise_a = Clip(depthwise_n, zero, top)
        {conv("project", "depthwise_a", 70, 36)}  inverted = Add(project_n, block)

        average = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(inverted)
        mean = GlobalAveragePool(average)  flat = Flatten(mean)
        logits = Gemm<transB = 1>(flat, {weight(11, 36)}, {weight(11)})"""
    inputs = ["float[batch, 3, height, width] image"]
    return weight.make_model(inputs, ["float[batch, 11] logits"], nodes)


@pytest.fixture(scope="module")
def net():
    return make_net()


def image(batch, height, width):
    return {"image": np.random.default_rng(0).standard_normal((batch, 3, height, width), "f")}


# OpenCL's drivers take a second to compile each of its kernels.
@pytest.mark.opencl_sample(0)
def test_agrees_at_every_shape_from_one_compilation(net, device):
    model, expected = device.compile(net), reference(net)
    for shape in [(1, 64, 64), (3, 37, 51), (2, 1, 1), (1, 9, 130)]:
        inputs = image(*shape)
        assert_close(model.run(inputs), expected(inputs), tolerance=1e-5)
    assert model.compilations == 1


def test_norms_residuals_and_activations_take_no_launch(net):
    launches = tenweld.compile(net).profile(image(2, 64, 64)).launches
    anchors = [*CONVOLUTIONS, "max", "average", "mean", "logits"]
    others = [launch.nodes for launch in launches if not set(anchors) & set(launch.nodes)]
    # The image's channels may be moved innermost first.
    assert len(others) <= 1, others
    assert len(launches) <= len(anchors) + 1, [launch.nodes for launch in launches]
