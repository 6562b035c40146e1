"""Convolutions and pools, and their backward operators."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from tenweld import _layers, _ops
from tenweld._jit.graph import Value
from tenweld._numpy import onnx
from tenweld._numpy.table import arange, where
from tenweld._torch.operators.table import Result, lowers, pull_back, spread, widened

Sizes = Sequence[int]


def _convolve(
    x: Value,
    weights: Value,
    bias: Value | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
) -> Any:
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    if transposed:
        return _layers.conv_transpose(x, weights, bias, output_padding=output_padding, **options)
    return _layers.conv(x, weights, bias, **options)


@lowers("convolution")
def convolution(result: Result, *args: Any) -> Any:
    return _convolve(*args)


@lowers("convolution_backward")
def convolution_backward(
    result: Result, cotangent: Value, x: Value, weights: Value, bias_sizes: Any, *rest: Any
) -> Any:
    found = pull_back(lambda x, w: _convolve(x, w, None, *rest[:-1]), cotangent, x, weights)
    return *found, widened(cotangent).sum([0, *range(2, cotangent.ndim)])


def _batched(x: Value, rank: int) -> Value:
    """A pool's batch axis is optional."""
    return x if x.ndim == rank + 2 else x[None]


def _each_axis(given: int | Sizes, rank: int) -> list[int]:
    listed = [given] if isinstance(given, int) else list(given)
    return listed * (rank // len(listed))


def _max_pool(
    rank: int,
    result: Result,
    x: Value,
    size: Sizes,
    stride: Sizes = (),
    padding: int | Sizes = 0,
    dilation: int | Sizes = 1,
    ceil_mode: bool = False,
) -> Any:
    x = _batched(x, rank)
    size, stride, padding, dilation = (
        _each_axis(each, rank) for each in (size, stride or size, padding, dilation)
    )

    def indices() -> Value:
        """ONNX counts from the start of the tensor, and PyTorch from that of a channel."""
        found = onnx.call(
            "MaxPool",
            [x],
            2,
            kernel_shape=tuple(size),
            strides=tuple(stride),
            pads=(*padding, *padding),
            dilations=tuple(dilation),
            ceil_mode=int(ceil_mode),
        )[1]
        channels = arange(x.shape[0] * x.shape[1]).reshape((*x.shape[:2], *[1] * rank))
        return found - channels * math.prod(x.shape[2:])

    options = {"stride": stride, "padding": padding, "dilation": dilation}
    return _layers.max_pool(x, size, ceil_mode=ceil_mode, **options), indices


def _max_pool_backward(rank: int, result: Result, cotangent: Value, x: Value, *rest: Any) -> Any:
    def flat(each: Value) -> Value:
        return each.reshape((*x.shape[:-rank], math.prod(each.shape[-rank:])))

    updates = widened(flat(cotangent))
    zeros = spread(0, flat(x).shape).astype(updates.dtype)
    return _ops.put_along_axis(zeros, flat(rest[-1]), updates, combine="add").reshape(x.shape)


def _avg_pool(
    rank: int,
    x: Value,
    size: Sizes,
    stride: Sizes = (),
    padding: int | Sizes = 0,
    ceil_mode: bool = False,
    count_padding: bool = True,
    divisor: int | None = None,
) -> Any:
    images, size = widened(_batched(x, rank)), _each_axis(size, rank)
    pool = functools.partial(_layers.avg_pool, size=size, stride=_each_axis(stride or size, rank))
    sides = _each_axis(padding, rank)
    if divisor is None:
        means = pool(images, padding=sides, ceil_mode=ceil_mode, count_padding=count_padding)
    else:
        # With room for every window, each is divided by the same count.
        counts = pool(images, padding=sides, ceil_mode=ceil_mode).shape
        room = [(side, side + taps - 1) for side, taps in zip(sides, size, strict=True)]
        means = pool(images, padding=room)[tuple(map(slice, counts))] * (math.prod(size) / divisor)
    return means.reshape((*x.shape[:-rank], *means.shape[-rank:]))


def _adaptive_avg_pool(rank: int, x: Value, counts: Sequence[Any]) -> Value:
    x = widened(x)
    for axis, count in enumerate(counts, x.ndim - rank):
        before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        if isinstance(size, int) and isinstance(count, int) and count and size % count == 0:
            x = x.reshape((*before, count, size // count, *after)).mean(axis + 1)
            continue
        # Windows differ in length, so each takes the longest one's taps and drops some.
        windows = arange(count).reshape((count, 1, *[1] * len(after)))
        start, end = windows * size // count, ((windows + 1) * size + count - 1) // count
        places = start + arange((size + count - 1) // count + 1)[(..., *[None] * len(after))]
        taps = _ops.take(x, places.clip(None, size - 1).reshape(places.shape[:2]), axis)
        totals = where(places < end, taps, 0).sum(axis + 1)
        x = totals / (end - start)[:, 0].astype(x.dtype)
    return x


def _forward(pool: Callable[..., Value], result: Result, *args: Any) -> Value:
    return pool(*args)


def _backward(pool: Callable[..., Value], result: Result, g: Value, x: Value, *args: Any) -> Value:
    return pull_back(lambda x: pool(x, *args), g, x)[0]


def _adaptive_backward(rank: int, result: Result, g: Value, x: Value) -> Value:
    return _backward(functools.partial(_adaptive_avg_pool, rank), result, g, x, g.shape[-rank:])


for _rank in 2, 3:
    _average = functools.partial(_avg_pool, _rank)
    _adaptive = functools.partial(_adaptive_avg_pool, _rank)
    lowers(f"max_pool{_rank}d_with_indices")(functools.partial(_max_pool, _rank))
    lowers(f"max_pool{_rank}d_with_indices_backward")(functools.partial(_max_pool_backward, _rank))
    lowers(f"avg_pool{_rank}d")(functools.partial(_forward, _average))
    lowers(f"avg_pool{_rank}d_backward")(functools.partial(_backward, _average))
    lowers(f"_adaptive_avg_pool{_rank}d")(functools.partial(_forward, _adaptive))
    lowers(f"_adaptive_avg_pool{_rank}d_backward")(functools.partial(_adaptive_backward, _rank))
