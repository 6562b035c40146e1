"""Convolutions, pools and resampling."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.workloads.sweep.rows import Row, dims, ints, row
from bench.workloads.workload import Shape

MODES = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}


def conv(
    shape: Shape, width: int, size: int, stride: int = 1, groups: int = 1, gap: int = 1
) -> Row:
    rank, pad = len(shape) - 2, gap * (size - 1) // 2 if size > stride else 0
    details = {"by": stride, "groups": groups, "dilated": gap}
    named = "".join(f"-{word}{value}" for word, value in details.items() if value > 1)
    return row(
        f"conv{size}{named}-to-{width}",
        shape,
        f"y = Conv<strides = {[stride] * rank}, dilations = {[gap] * rank},"
        f" pads = {[pad] * 2 * rank}, group = {groups}>(x, w, b)",
        lambda t, x, w, b: getattr(t, f"conv{rank}d")(x, w, b, stride, pad, gap, groups),
        {"w": (width, shape[1] // groups, *[size] * rank), "b": (width,)},
    )


def transposed(shape: Shape, width: int, size: int, stride: int, groups: int = 1) -> Row:
    rank, pad = len(shape) - 2, (size - stride) // 2
    return row(
        f"transposed{size}-by{stride}-to-{width}",
        shape,
        f"y = ConvTranspose<strides = {[stride] * rank}, pads = {[pad] * 2 * rank},"
        f" group = {groups}>(x, w, b)",
        lambda t, x, w, b: getattr(t, f"conv_transpose{rank}d")(x, w, b, stride, pad, 0, groups),
        {"w": (shape[1], width // groups, *[size] * rank), "b": (width,)},
    )


def pool(kind: str, shape: Shape, size: int, stride: int) -> Row:
    rank, pad = len(shape) - 2, size // 2 if size > stride else 0
    node, more = ("MaxPool", "") if kind == "max" else ("AveragePool", ", count_include_pad = 1")
    return row(
        f"{kind}-pool{size}-by{stride}",
        shape,
        f"y = {node}<kernel_shape = {[size] * rank}, strides = {[stride] * rank},"
        f" pads = {[pad] * 2 * rank}{more}>(x)",
        lambda t, x: getattr(t.nn.functional, f"{kind}_pool{rank}d")(x, size, stride, pad),
    )


def resize(mode: str, shape: Shape, scale: float) -> Row:
    rule = ', coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"'
    return row(
        f"resize-{mode}-by{scale}",
        shape,
        f"s = Constant<value_floats = {[1.0, 1.0, float(scale), float(scale)]}>()"
        f' y = Resize<mode = "{mode}"{rule * (mode == "nearest")}>(x, "", s)',
        lambda t, x: t.nn.functional.interpolate(x, scale_factor=scale, mode=MODES[mode]),
    )


def resize_to(shape: Shape, *size: int) -> Row:
    return row(
        f"resize-to-{dims(size)}",
        shape,
        ints(s=size) + 'y = Resize<mode = "linear", axes = [2, 3]>(x, "", "", s)',
        lambda t, x: t.nn.functional.interpolate(x, size, mode="bilinear"),
    )


def grid_sample(shape: Shape, *size: int) -> Row:
    return row(
        f"grid-sample-{dims(size)}",
        shape,
        "y = GridSample(x, g)",
        lambda t, x, g: t.nn.functional.grid_sample(x, g, align_corners=False),
        g=lambda rng: rng.uniform(-1, 1, (shape[0], *size, 2)).astype(np.float32),
    )


def roi_align(shape: Shape, count: int) -> Row:
    def in_torch(t: Any, x: Any, boxes: Any, images: Any) -> Any:
        from torchvision.ops import roi_align

        return roi_align(x, [boxes], 7, sampling_ratio=2, aligned=True)

    def boxes(rng: np.random.Generator) -> NDArray[np.float32]:
        corners = np.sort(rng.uniform(0, shape[-1], (count, 2, 2)), axis=1)
        return corners.reshape(count, 4).astype(np.float32)

    return row(
        f"roi-align-{count}",
        shape,
        "y = RoiAlign<output_height = 7, output_width = 7, sampling_ratio = 2>(x, boxes, images)",
        in_torch,
        boxes=boxes,
        images=lambda rng: np.zeros(count, np.int64),
    )


def rows() -> Iterator[Row]:
    yield conv((1, 3, 225, 225), 32, 3, 2)
    yield conv((1, 3, 224, 224), 96, 4, 4)
    yield conv((1, 3, 224, 224), 192, 16, 16)
    yield conv((8, 1, 28, 28), 32, 5)
    yield conv((1, 32, 129, 129), 1, 3)
    yield conv((1, 64, 97, 97), 3, 3)
    yield conv((1, 64, 97, 97), 2, 1)
    yield conv((1, 24, 57, 57), 144, 1)
    yield conv((1, 128, 33, 33), 128, 3, gap=12)
    yield conv((1, 128, 28, 28), 128, 3, groups=32)
    yield conv((1, 96, 28, 28), 96, 3, groups=4)
    yield conv((1, 96, 56, 56), 96, 7, groups=96)
    yield conv((1, 144, 57, 57), 144, 3, 2, groups=144)
    yield conv((1, 32, 56, 56), 128, 3, groups=32)
    yield conv((1, 3, 256, 256), 3, 11, groups=3)
    yield conv((1, 1, 16_000), 512, 10, 5)
    yield conv((1, 256, 500), 256, 31, groups=256)
    yield conv((1, 64, 2000), 64, 7, gap=3)
    yield conv((1, 32, 20_000), 1, 7)
    yield conv((1, 8, 16, 32, 32), 16, 3)
    yield conv((1, 512, 7, 7), 512, 3)
    yield transposed((1, 128, 32, 32), 64, 2, 2)
    yield transposed((1, 64, 32, 32), 32, 4, 2)
    yield transposed((1, 32, 64, 64), 3, 4, 2)
    yield transposed((1, 32, 32, 32), 32, 3, 1)
    yield transposed((1, 21, 32, 32), 21, 16, 8, groups=21)
    yield transposed((1, 128, 200), 64, 16, 8)
    for kind in "max", "avg":
        yield pool(kind, (1, 64, 112, 112), 2, 2)
        yield pool(kind, (1, 64, 113, 113), 3, 2)
        yield pool(kind, (1, 192, 35, 35), 3, 1)
        yield pool(kind, (1, 256, 20, 20), 13, 1)
        yield pool(kind, (1, 128, 64, 64), 16, 16)
        yield pool(kind, (4, 64, 4000), 4, 4)
    yield resize("nearest", (1, 128, 40, 40), 2)
    yield resize("nearest", (1, 3, 720, 1280), 0.5)
    yield resize("linear", (1, 64, 64, 64), 2)
    yield resize("linear", (1, 21, 33, 33), 8)
    yield resize("linear", (1, 32, 256, 256), 0.25)
    yield resize("cubic", (1, 3, 200, 200), 2)
    yield resize_to((1, 3, 720, 1280), 224, 224)
    yield grid_sample((1, 3, 256, 256), 256, 256)
    yield grid_sample((8, 32, 40, 40), 300, 4)
    yield roi_align((1, 256, 50, 50), 100)
