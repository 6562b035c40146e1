"""Intervals for quantised arithmetic. Codes are held as f32, so that an open one has two ends.

The compiler may fold scales together, and so a value that is all but tied between two codes may
become either. Nothing else is open: any other code, and a sum of exact codes, is one number.
"""

from collections.abc import Callable

import numpy as np

from fuzz.graphs import bounds
from fuzz.graphs.bounds import Bounds, exactly

# What folding scales may change a value by, in steps: a few f32 roundings of a code of up to 255.
NEAR_TIE = 1e-4
# The same for a product of scales, in ULP.
FOLDING_ULPS = 4

# A matrix product or a convolution of an operand and its weights.
Linear = Callable[[Bounds, Bounds], Bounds]


def applied(fn: str, *operands: Bounds | np.ndarray | float) -> Bounds:
    result = bounds.mapped(
        fn, *(x if isinstance(x, Bounds) else exactly(x, "f32") for x in operands)
    )
    return Bounds(result.low, result.high, "f32")


def folded(x: Bounds) -> Bounds:
    return Bounds(*bounds.widened(x.low, x.high, FOLDING_ULPS, "f32"), "f32")


def nearest(steps: Bounds) -> Bounds:
    return Bounds(np.rint(steps.low - NEAR_TIE), np.rint(steps.high + NEAR_TIE), "f32")


def quantized(x: Bounds, scale: np.ndarray, zero: np.ndarray) -> Bounds:
    limits = np.iinfo(zero.dtype)
    whole = nearest(applied("div", x, scale))
    return whole.moved(lambda end: np.clip(end + zero, limits.min, limits.max))


def dequantized(codes: Bounds, scale: np.ndarray, zero: np.ndarray) -> Bounds:
    return applied("mul", applied("sub", codes, zero), scale)


def by_range(x: Bounds) -> tuple[Bounds, Bounds]:
    """DynamicQuantizeLinear's codes less their zero point, and their scale."""
    low = x.moved(lambda end: end.min(initial=0))
    high = x.moved(lambda end: end.max(initial=0))
    scale = applied("div", applied("sub", high, low), 255)
    scale = folded(scale) if scale.low > 0 else exactly(1, "f32")
    zero, whole = (
        nearest(applied("div", applied("neg", low), scale)),
        nearest(applied("div", x, scale)),
    )
    lowest = np.clip(whole.low, -zero.high, 255 - zero.high)
    return Bounds(lowest, np.clip(whole.high, -zero.low, 255 - zero.low), "f32"), scale


def integer_sums(linear: Linear, x: Bounds, weights: np.ndarray) -> Bounds:
    def sums(end: np.ndarray, part: np.ndarray) -> np.ndarray:
        return np.float64(linear(exactly(end, "i64"), exactly(part, "i64")).low)

    above, below = np.maximum(weights, 0), np.minimum(weights, 0)
    low, high = (sums(a, above) + sums(b, below) for a, b in [(x.low, x.high), (x.high, x.low)])
    return Bounds(low, high, "f32")


def as_int8_rows(x: Bounds) -> Bounds:
    """What a product may make of activations that it is allowed to quantise to 8 bits."""
    half_step = x.magnitude.max(-1, keepdims=True) / 254 * (1 + NEAR_TIE)
    return Bounds(x.low - half_step, x.high + half_step, "f32")


def matmul(x: Bounds, weights: Bounds) -> Bounds:
    return bounds.multiplied(np.matmul, x, weights, x.low.shape[-1])


def padded(x: Bounds, pads: list[int], fill: float = 0) -> Bounds:
    borders = [(0, 0), (0, 0), *zip(pads[:2], pads[2:], strict=True)]
    return x.moved(lambda end: np.pad(end, borders, constant_values=fill))


def convolution(pads: list[int], strides: list[int], dilations: list[int], group: int) -> Linear:
    """With ONNX's attributes and layouts."""

    def convolve(x: Bounds, weights: Bounds) -> Bounds:
        image = padded(x, pads).moved(lambda end: end.transpose(0, 2, 3, 1))
        taps = weights.moved(lambda end: end.transpose(2, 3, 1, 0))
        sums = bounds.convolved(image, taps, tuple(strides), tuple(dilations), group)
        return sums.moved(lambda end: end.transpose(0, 3, 1, 2))

    return convolve


def windows(x: Bounds, kernel_shape: list[int], strides: list[int]) -> Bounds:
    """The taps are the last two axes."""
    view = np.lib.stride_tricks.sliding_window_view
    return x.moved(lambda end: view(end, kernel_shape, (2, 3))[:, :, :: strides[0], :: strides[1]])


def pooled(fn: str, taps: Bounds) -> Bounds:
    return bounds.reduced(fn, taps, (4, 5)).moved(lambda end: end[..., 0, 0])
