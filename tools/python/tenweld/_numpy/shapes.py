"""Functions that move elements: joining, splitting, repeating, rolling, diagonals and windows."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tenweld import _ops
from tenweld._arguments import is_several, to_integer, to_integers, to_list
from tenweld._errors import ModelError, UsageError
from tenweld._jit.context import lift, tracing
from tenweld._jit.graph import Dim, Value, to_dim
from tenweld._numpy import onnx
from tenweld._numpy.table import (
    along,
    arange,
    array,
    axis_of,
    demanding,
    diagonal_places,
    implements,
    newer,
    where,
)

implements(np.matrix_transpose, np.linalg.matrix_transpose, view=True)(lambda x: x.mT)
implements(np.fliplr, view=True)(lambda m: _ops.flip(m, 1))
implements(np.flipud, view=True)(lambda m: _ops.flip(m, 0))
implements(np.ravel, view=True)(lambda a, order="C": array(a).ravel(order))


@implements(np.reshape, view=True)
def reshape(a: Any, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Value:
    result = array(a).reshape(shape, order=order)
    return result._detached() if copy else result


@implements(np.concatenate)
def concatenate(arrays: Sequence[Any], /, axis: int | None = 0, *, dtype: Any = None) -> Value:
    parts = [array(each).ravel() if axis is None else array(each) for each in arrays]
    cast = parts if dtype is None else [each.astype(dtype) for each in parts]
    return _ops.concatenate(cast, axis or 0)


@implements(np.stack)
def stack(arrays: Sequence[Any], axis: int = 0, *, dtype: Any = None) -> Value:
    return concatenate([_ops.expand_dims(array(each), axis) for each in arrays], axis, dtype=dtype)


def _with_rank(rank: int, operand: Any) -> Value:
    x = array(operand)
    if rank == 3 and x.ndim in (1, 2):
        x = x[..., None]
    return x[(None,) * (rank - x.ndim)] if x.ndim < rank else x


def _at_least(rank: int, *operands: Any) -> Any:
    values = tuple(_with_rank(rank, each) for each in operands)
    return values[0] if len(values) == 1 else values


for _rank, _function in enumerate([np.atleast_1d, np.atleast_2d, np.atleast_3d], 1):
    implements(_function, view=True)(functools.partial(_at_least, _rank))


@implements(np.hstack)
def hstack(tup: Sequence[Any], *, dtype: Any = None) -> Value:
    parts = [_with_rank(1, each) for each in tup]
    return concatenate(parts, min(parts[0].ndim - 1, 1), dtype=dtype)


@implements(np.vstack)
def vstack(tup: Sequence[Any], *, dtype: Any = None) -> Value:
    return concatenate([_with_rank(2, each) for each in tup], dtype=dtype)


@implements(np.dstack)
def dstack(tup: Sequence[Any]) -> Value:
    return concatenate([_with_rank(3, each) for each in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Sequence[Any]) -> Value:
    return concatenate([x if x.ndim > 1 else _with_rank(2, x).T for x in map(array, tup)], 1)


@implements(np.append)
def append(arr: Any, values: Any, axis: int | None = None) -> Value:
    return concatenate([arr, values], axis)


@implements(np.insert)
def insert(arr: Any, obj: int, values: Any, axis: int | None = None) -> Value:
    x = array(arr).ravel() if axis is None else array(arr)
    at, place = axis_of(x, axis or 0), to_integer("the position of insert", obj)
    if not -int(x.shape[at]) <= place <= x.shape[at]:
        raise ModelError(f"insert: position {place} is out of range for axis {at} of {x!r}")
    new = array(values).astype(x.dtype)
    new = _ops.moveaxis(new[(None,) * (x.ndim - new.ndim)], 0, at)
    new = new._broadcast((*x.shape[:at], new.shape[at], *x.shape[at + 1 :]))
    return concatenate([along(x, at, None, place), new, along(x, at, place)], at)


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: int | None = None) -> Value:
    x = array(arr).ravel() if axis is None else array(arr)
    at = axis_of(x, axis or 0)
    if isinstance(obj, Value | Dim):
        is_kept = _ops.ones(x.shape[at], np.bool_)
        is_kept[obj] = False
        return x[(*[slice(None)] * at, is_kept)]
    return _ops.take(x, np.delete(np.arange(int(x.shape[at])), obj), at)


@implements(np.array_split, view=True)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Value]:
    x, cuts = array(ary), indices_or_sections
    if not is_several(cuts):
        count = to_integer("the number of sections", cuts, lowest=1)
        size, longer = divmod(int(x.shape[axis_of(x, axis)]), count)
        cuts = [each * size + min(each, longer) for each in range(1, count)]
    return list(_ops.split(x, cuts, axis))


def _splitting(axis: Callable[[Value], int]) -> Callable[..., list[Value]]:
    return lambda ary, indices_or_sections: _ops.split(ary, indices_or_sections, axis(ary))


implements(np.vsplit, view=True)(_splitting(lambda x: 0))
implements(np.hsplit, view=True)(_splitting(lambda x: min(x.ndim - 1, 1)))
implements(np.dsplit, view=True)(_splitting(lambda x: 2))
implements(*newer("unstack"), view=True)(lambda x, *, axis=0: tuple(_ops.moveaxis(x, axis, 0)))


@implements(np.broadcast_arrays, view=True)
def broadcast_arrays(*args: Any) -> tuple[Value, ...]:
    values = [array(each) for each in args]
    shape = functools.reduce(_ops.logical_and, values).shape
    return tuple(_ops.broadcast_to(each, shape) for each in values)


@implements(np.tile)
def tile(A: Any, reps: Any) -> Value:  # noqa: N803
    x, counts = array(A), to_list(reps)
    counts = [1] * (x.ndim - len(counts)) + [x.graph._dim(to_dim(each)) for each in counts]
    sizes = (1,) * (len(counts) - x.ndim) + x.shape
    pairs = list(zip(counts, sizes, strict=True))
    spaced = x.reshape([each for size in sizes for each in (1, size)])
    return spaced._broadcast(list(itertools.chain(*pairs))).reshape([a * b for a, b in pairs])


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Value:
    x = array(a).ravel() if axis is None else array(a)
    at = axis_of(x, axis or 0)
    if not isinstance(repeats, Value):
        if not is_several(repeats):
            return lift(_ops.repeat(x, repeats, at))
        return _ops.take(x, np.repeat(np.arange(int(x.shape[at])), repeats), at)
    if repeats.dtype.kind not in "biu":
        raise ModelError(f"repeat needs integers as counts, not {repeats!r}")
    counts = demanding(repeats.astype(np.int64), repeats >= 0, "a count must not be negative")
    ends = counts._broadcast(x.shape[at]).cumsum()
    (places,) = onnx.call("Range", [array(0), ends.max().clip(0), array(1)])
    # Each run of copies starts where those before it have ended.
    starts = _ops.put_along_axis(_ops.zeros(places.size + 1, np.int64), ends, 1, combine="add")
    return _ops.take(x, lift(starts).cumsum()[places], at)


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Value:
    x = array(a)
    if axis is None:
        return roll(x.ravel(), shift, 0).reshape(x.shape)
    shifts, axes = to_list(shift), x._axes(axis)
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise UsageError(f"roll needs a shift for each axis, not {shift!r} for {axis!r}")
    for step, at in zip(shifts * (len(axes) if len(shifts) == 1 else 1), itertools.cycle(axes)):
        size = x.shape[at]
        if to_dim(size) == 0:
            continue
        if isinstance(step, Value) or isinstance(size, Dim):
            x = _ops.take(x, (arange(size) - lift(step).astype(np.int64)) % size, at)
        else:
            cut = -to_integer("shift", step) % size
            x = concatenate([along(x, at, cut), along(x, at, None, cut)], at)
    return x


@implements(np.rot90, view=True)
def rot90(m: Any, k: int = 1, axes: Sequence[int] = (0, 1)) -> Value:
    x = array(m)[...]
    if len(set(x._axes(axes))) != 2 or len(axes) != 2:
        raise ModelError(f"rot90 needs two different axes, not {axes!r}")
    for _ in range(to_integer("k", k) % 4):
        x = _ops.flip(x, axes[1]).swapaxes(*axes)
    return x


@implements(np.diagonal, view=True)
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    row, column = max(-to_integer("offset", offset), 0), max(offset, 0)

    def get(x: Value) -> Value:
        corner = _ops.moveaxis(x, (axis1, axis2), (-2, -1))[..., row:, column:]
        places = diagonal_places(corner)
        return corner[..., places, places]

    return array(a)._view(lambda x: _in_graph(get, x))


def _in_graph(function: Callable[[Value], Value], x: Value) -> Value:
    """A view may be computed again after the call that made it has ended."""
    with tracing(x.graph):
        return function(x)


implements(np.linalg.diagonal, view=True)(lambda x, *, offset=0: diagonal(x, offset, -2, -1))


@implements(np.diag, view=True)
def diag(v: Any, k: int = 0) -> Value:
    x = array(v)
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ModelError(f"diag needs a vector or a matrix, not {x!r}")
    columns = _ops.pad(x, (max(k, 0), max(-k, 0)))
    places = arange(columns.size)
    return where(places - places[:, None] == k, columns, False)


@implements(sliding_window_view, view=True)
def windows(x: Any, window_shape: Any, axis: Any = None) -> Value:
    given = array(x)
    sizes, axes = to_integers("window_shape", window_shape), given._axes(axis)
    if len(sizes) != len(axes):
        raise UsageError(f"window_shape needs a size for each of the axes {axes}, not {sizes}")

    def get(result: Value) -> Value:
        for size, at in zip(sizes, axes, strict=True):
            count = result.shape[at] - size + 1
            if isinstance(count, int) and count < 1:
                raise ModelError(f"a window of {size} does not fit axis {at} of {given!r}")
            places = arange(count)[:, None] + arange(size)
            result = _ops.moveaxis(_ops.take(result, places, at), at + 1, -1)
        return result

    return given._view(lambda base: _in_graph(get, base))
