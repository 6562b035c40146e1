"""Gathers and scatters."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tenweld import _ops
from tenweld._errors import ModelError
from tenweld._jit.context import lift
from tenweld._jit.graph import Value
from tenweld._numpy import onnx
from tenweld._numpy.table import axis_of, demanding
from tenweld._torch.operators.table import (
    Result,
    cast,
    cut_to,
    fitted,
    lowers,
    spread,
    widened,
    with_axis,
)

# The names of PyTorch's reductions in ONNX's ScatterElements.
_REDUCTIONS = {
    None: "none",
    "add": "add",
    "sum": "add",
    "multiply": "mul",
    "prod": "mul",
    "amin": "min",
    "amax": "max",
}


def _from_start(indices: Value) -> Value:
    """Only `take`, `index` and `index_put` count a negative index from the end."""
    return demanding(indices, indices >= 0, "an index must not be negative")


@lowers("embedding")
def embedding(result: Result, table: Value, indices: Value, *of_gradient: Any) -> Any:
    return _ops.take(table, _from_start(indices), 0)


@lowers("take")
def take(result: Result, x: Value, indices: Value) -> Any:
    return _ops.take(x, indices)


@lowers("index_select")
def index_select(result: Result, x: Value, dim: int, indices: Value) -> Any:
    return _ops.take(with_axis(x), _from_start(with_axis(indices)), dim)


def _corner(x: Value, shape: Sequence[Any], but: int | None = None) -> Value:
    for axis, size in enumerate(shape):
        if axis != but and x.shape[axis] != size:
            x = cut_to(x, axis, size)
    return x


@lowers("gather")
def gather(result: Result, x: Value, dim: int, indices: Value, *, sparse_grad: bool = False) -> Any:
    if 0 in result.shape:
        return spread(0, result.shape)
    x, indices = with_axis(x), with_axis(indices)
    source = _corner(x, indices.shape, but=axis_of(x, dim))
    return _ops.take_along_axis(source, _from_start(indices), dim)


@lowers("scatter")
def scatter(
    result: Result, x: Value, dim: int, indices: Value, new: Any, *, reduce: str | None = None
) -> Value:
    if reduce not in _REDUCTIONS:
        raise ModelError(f'the reduction "{reduce}" is not supported')
    if 0 in indices.shape:
        return x
    places, new = _from_start(with_axis(indices)), cast(new, x.dtype)
    updates = _corner(new, places.shape) if new.ndim else spread(new, places.shape)
    operands = [with_axis(x), places, updates]
    if reduce:
        operands[::2] = map(widened, operands[::2])
    return onnx.call("ScatterElements", operands, axis=dim, reduction=_REDUCTIONS[reduce])[0]


lowers("scatter_add")(functools.partial(scatter, reduce="add"))


@lowers("scatter_reduce")
def scatter_reduce(
    result: Result,
    x: Value,
    dim: int,
    indices: Value,
    new: Value,
    reduce: str,
    *,
    include_self: bool = True,
) -> Value:
    def into(base: Value, updates: Any, how: str | None) -> Value:
        return scatter(result, base, dim, indices, updates, reduce=how).reshape(x.shape)

    if not include_self:
        # Any one of an element's updates leaves its minimum or maximum as it is.
        x = into(x, {"sum": 0, "mean": 0, "prod": 1}.get(reduce, new), None)
    if reduce != "mean":
        return into(x, new, reduce)
    total = into(x, new, "sum")
    counts = into(spread(cast(include_self, total.dtype), x.shape), 1, "sum").clip(1)
    return total // counts if total.dtype.kind in "iu" else total / counts


def _key(x: Value, indices: Sequence[Value | None]) -> tuple[Any, ...]:
    key: list[Any] = []
    axis = 0
    for each in indices:
        if each is not None and each.dtype in (np.bool_, np.uint8):
            key.append(fitted(each.astype(np.bool_), x.shape[axis : axis + each.ndim]))
            axis += each.ndim
        else:
            key.append(slice(None) if each is None else each)
            axis += 1
    return tuple(key)


@lowers("index.Tensor")
def index(result: Result, x: Value, indices: Sequence[Value | None]) -> Value:
    return x[_key(x, indices)]


@lowers("index_put")
def index_put(
    result: Result, x: Value, indices: Sequence[Value | None], new: Value, accumulate: bool = False
) -> Any:
    key = _key(x, indices)
    changed = widened(x) if accumulate else x._detached()
    new = lift(new).astype(changed.dtype)
    axes = [axis for axis, each in enumerate(key) if isinstance(each, Value)]
    if len(axes) == 1 and key[axes[0]].dtype != np.bool_:
        return _put_rows(changed, axes[0], key[axes[0]], new, "add" if accumulate else None)
    if accumulate:
        np.add.at(changed, key, new)
    else:
        changed[key] = new
    return changed


def _put_rows(x: Value, axis: int, indices: Value, new: Value, combine: str | None) -> Any:
    """Along one axis whole rows move together, as in a cache or in an embedding's gradient."""
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    shape = (*before, *indices.shape, *after)
    count = math.prod(indices.shape)
    rows = spread(new.reshape(new.shape[-len(shape) :] if shape else ()), shape)
    places = indices.reshape((*[1] * len(before), count, *[1] * len(after)))
    updates = rows.reshape((*before, count, *after))
    return _ops.put_along_axis(x, places, updates, axis, combine=combine)


@lowers("grid_sampler_2d")
def grid_sample(
    result: Result, x: Value, grid: Value, mode: int, padding: int, align_corners: bool
) -> Value:
    return onnx.call(
        "GridSample",
        [x, grid],
        mode=("linear", "nearest", "cubic")[mode],
        padding_mode=("zeros", "border", "reflection")[padding],
        align_corners=int(align_corners),
    )[0]
