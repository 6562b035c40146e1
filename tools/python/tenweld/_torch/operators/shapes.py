"""New tensors, copies, and operators that only move elements."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tenweld import _ops
from tenweld._errors import ModelError
from tenweld._jit.context import lift
from tenweld._jit.graph import Value, kind_of
from tenweld._numpy.table import along, arange, axis_of
from tenweld._torch.layouts import dense_order, is_known, strided_view
from tenweld._torch.operators.table import Result, cast, fitted, lowers, spread

# New tensors


@lowers("full", "full_like")
def full(result: Result, shape: Any, fill: Any) -> Value:
    return spread(cast(fill, result.dtype), result.shape)


@lowers("scalar_tensor")
def scalar(result: Result, number: Any) -> Value:
    return cast(number, result.dtype)


@lowers("empty.memory_format", "empty_permuted", "empty_strided")
def empty(result: Result, *layout: Any) -> Value:
    return full(result, None, 0)


@lowers("arange.start_step")
def steps(result: Result, start: Any, end: Any, step: Any = 1) -> Value:
    dtype = np.dtype(np.float64 if kind_of(result.dtype) == "f" else np.int64)
    return cast(start, dtype) + arange(result.shape[0]).astype(dtype) * cast(step, dtype)


# Copies


@lowers("alias", "clone", "lift_fresh_copy", "_to_copy", "prims::convert_element_type")
def convert(result: Result, x: Value, dtype: Any = None) -> Value:
    return cast(x, result.dtype)


@lowers("copy", "copy_")
def copy(result: Result, target: Value, source: Any, non_blocking: bool = False) -> Value:
    return spread(cast(source, result.dtype), result.shape)


# Views


@lowers("view.default", "squeeze.dims", "unsqueeze")
def reshape(result: Result, x: Value, sizes: Any) -> Value:
    return x.reshape(result.shape)


@lowers("expand")
def expand(result: Result, x: Value, sizes: Any, *, implicit: bool = False) -> Value:
    return spread(x, result.shape)


@lowers("permute")
def permute(result: Result, x: Value, order: Sequence[int]) -> Value:
    return x.transpose(list(order))


def _at(x: Value, dim: int, item: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * axis_of(x, dim), item)


def _span(x: Value, dim: int, start: Any, step: Any, count: Any) -> Any:
    """The index of `count` elements. It is a slice, unless only a run knows the start."""
    size, start = x.shape[dim], 0 if start is None else start
    if isinstance(start, Value) or not isinstance(step, int):
        first = lift(start)
        return _ops.where(first < 0, first + size, first).clip(0, size) + arange(count) * step
    # Tenweld demands that a formula lies within the axis, where PyTorch wraps and clamps it.
    least, most = (functools.partial(x.graph._combine_dims, f) for f in ("minimum", "maximum"))
    is_from_end = least(most(-start, 0), 1)
    begin = least(most(start + size * is_from_end, 0), size)
    return slice(begin, begin + most((count - 1) * step + 1, 0), step)


@lowers("slice.Tensor")
def take_slice(
    result: Result, x: Value, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
) -> Value:
    count = result.shape[dim]
    if step == 1 and isinstance(step, int) and count == x.shape[dim]:
        return x
    return x[_at(x, dim, _span(x, dim, start, step, count))]


@lowers("select.int")
def select(result: Result, x: Value, dim: int, index: Any) -> Value:
    return x[_at(x, dim, index)]


@lowers("split_with_sizes")
def split(result: Result, x: Value, sizes: Sequence[Any], dim: int = 0) -> list[Value]:
    ends = itertools.accumulate(sizes, initial=0)
    return [along(x, dim, *bounds) for bounds in itertools.pairwise(ends)]


@lowers("diagonal.default")
def diagonal(result: Result, x: Value, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Any:
    return np.diagonal(x, offset, dim1, dim2)


@lowers("unfold")
def unfold(result: Result, x: Value, dim: int, size: int, step: int) -> Any:
    if not x.ndim:
        return spread(x, result.shape)
    axis = axis_of(x, dim)
    places = arange(result.shape[axis])[:, None] * step + arange(size)
    return _ops.moveaxis(_ops.take(x, places, axis), axis + 1, -1)


@lowers("as_strided")
def as_strided(result: Result, x: Value, sizes: Any, strides: Any, first: Any = None) -> Value:
    base = result.node.args[0]
    order = dense_order(base.meta["val"])
    is_own = base.op == "call_function" and not base.meta["val"]._is_view()
    if order is None or not is_own or not is_known(base.meta["val"].storage_offset(), 0):
        raise ModelError("it may read memory around its operand")
    run = x.transpose(order).ravel()
    return strided_view(run, result.shape, strides, 0 if first is None else first)


# Joining and changing parts


@lowers("cat")
def cat(result: Result, parts: Sequence[Value], dim: int = 0) -> Any:
    # An empty vector may stand beside parts of any rank.
    kept = [each for each in parts if each.shape != (0,)]
    if not kept:
        return empty(result)
    axis = axis_of(kept[0], dim)
    before, after = result.shape[:axis], result.shape[axis + 1 :]
    joined = [fitted(cast(x, result.dtype), (*before, x.shape[axis], *after)) for x in kept]
    return _ops.concatenate(joined, axis)


@lowers("repeat")
def repeat(result: Result, x: Value, counts: Sequence[Any]) -> Value:
    sizes = (1,) * (len(counts) - x.ndim) + x.shape
    apart = x.reshape([each for size in sizes for each in (1, size)])
    pairs = [each for pair in zip(counts, sizes, strict=True) for each in pair]
    return apart._broadcast(pairs).reshape(result.shape)


@lowers("flip")
def flip(result: Result, x: Value, dims: Sequence[int]) -> Any:
    return _ops.flip(x, list(dims)) if x.ndim else x


@lowers("constant_pad_nd")
def pad(result: Result, x: Value, widths: Sequence[Any], fill: Any = 0) -> Any:
    """The widths start with the last axis, and a negative one cuts elements off."""
    pairs = [*zip(widths[::2], widths[1::2], strict=True), *[(0, 0)] * x.ndim][: x.ndim][::-1]

    def positive(width: Any) -> Any:
        return x.graph._combine_dims("maximum", width, 0)

    added = [[positive(width) for width in pair] for pair in pairs]
    padded = _ops.pad(x, added, constant_values=cast(fill, x.dtype)) if x.ndim else x
    for axis, (before, _) in enumerate(pairs):
        if padded.shape[axis] != result.shape[axis]:
            padded = along(padded, axis, positive(-before), positive(-before) + result.shape[axis])
    return padded


def _replaced(x: Value, key: Any, new: Value) -> Value:
    changed = x._detached()
    changed[key] = fitted(new, changed[key].shape)
    return changed


@lowers("slice_scatter")
def slice_scatter(
    result: Result,
    x: Value,
    new: Value,
    dim: int = 0,
    start: Any = None,
    end: Any = None,
    step: Any = 1,
) -> Value:
    return _replaced(x, _at(x, dim, _span(x, dim, start, step, new.shape[dim])), new)


@lowers("select_scatter")
def select_scatter(result: Result, x: Value, new: Value, dim: int, index: Any) -> Value:
    return _replaced(x, _at(x, dim, index), new)


@lowers("diagonal_scatter")
def diagonal_scatter(
    result: Result, x: Value, new: Value, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Any:
    places = arange(new.shape[-1])
    key = ..., places + max(-offset, 0), places + max(offset, 0)
    changed = _replaced(_ops.moveaxis(x, (dim1, dim2), (-2, -1)), key, new)
    return _ops.moveaxis(changed, (-2, -1), (dim1, dim2))
