"""Reading and writing with NumPy's indices: integers, slices, arrays of integers, and masks."""

import math
from typing import Any

import numpy as np

from tenweld import _native, _ops
from tenweld._arguments import to_integer
from tenweld._errors import ModelError, UsageError
from tenweld._jit.context import lift, tracing
from tenweld._jit.graph import Value, holds_symbols, is_complex, kind_of, to_dim, to_dims
from tenweld._numpy import onnx
from tenweld._numpy.table import (
    along,
    arange,
    array,
    axis_of,
    check_choice,
    common,
    diagonal_places,
    implements,
    where,
)

_COMBINATIONS = "add", "subtract", "multiply", "minimum", "maximum"


def _is_index(item: object) -> bool:
    return not (item is None or item is Ellipsis or isinstance(item, slice))


def _is_mask(item: object) -> bool:
    return isinstance(item, Value) and item.dtype == np.bool_


def _width(item: Any) -> int:
    """How many axes of the array an item of a key addresses."""
    return 0 if item is None or item is Ellipsis else item.ndim if _is_mask(item) else 1


def _parse(x: Value, key: Any) -> list[Any]:
    """The items of `key`. Integers stay as they are, and other indices become values."""

    def parse(item: Any) -> Any:
        if isinstance(item, int | np.integer) and not isinstance(item, bool):
            return to_integer("an index", item)
        if isinstance(item, list | tuple) and not item:
            return lift(np.zeros(0, np.int64))
        return array(item)._detached() if _is_index(item) else item

    items = [parse(item) for item in (key if isinstance(key, tuple) else (key,))]
    if sum(map(_width, items)) > x.ndim or sum(item is Ellipsis for item in items) > 1:
        raise ModelError(f"cannot index {x!r} with {key!r}")
    for axis, item in _with_axes(x, items):
        if _is_mask(item) and not item.ndim:
            raise UsageError("a single truth value cannot be an index; use np.where")
        if _is_mask(item):
            sizes = zip(to_dims(item.shape), to_dims(x.shape[axis:]), strict=False)
            if any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in sizes):
                raise ModelError(f"the mask {item!r} does not fit {x!r} from axis {axis} on")
    return items


def _with_axes(x: Value, items: list[Any]) -> list[tuple[int, Any]]:
    """Each item with the first axis of `x` that it addresses."""
    untouched = x.ndim - sum(map(_width, items))
    widths = [untouched if item is Ellipsis else _width(item) for item in items]
    return [(sum(widths[:at]), item) for at, item in enumerate(items)]


def _is_basic(items: list[Any]) -> bool:
    return not any(isinstance(item, Value) and item.ndim for item in items)


def _fitted(mask: Value, sizes: tuple[Any, ...]) -> Value:
    """Where a size has a name, the run checks that the mask fits."""
    for axis, size in enumerate(sizes[: mask.ndim]):
        mask = mask.reshape((*mask.shape[:axis], size, *mask.shape[axis + 1 :]))
    return mask


@implements(np.nonzero)
def nonzero(a: Any) -> tuple[Value, ...]:
    x = array(a)
    if not x.ndim:
        raise ModelError(f"nonzero needs an array with axes, not {x!r}")
    # One size serves all uses of a mask, so that their results combine without a check.
    found, key = x.graph._nonzeros, x._native
    if key not in found:
        found[key] = onnx.call("NonZero", [x.astype(np.bool_)])[0]._native
    return tuple(each._detached() for each in Value(x.graph, found[key]))


def _without_masks(x: Value, items: list[Any]) -> list[Any]:
    listed: list[Any] = []
    for axis, item in _with_axes(x, items):
        if _is_mask(item):
            is_same = to_dims(item.shape) == to_dims(x.shape[axis : axis + item.ndim])
            listed += nonzero(item if is_same else _fitted(item, x.shape[axis:]))
        else:
            listed.append(item)
    return listed


def _slice(x: Value, axis: int, item: slice) -> Value:
    start, stop = (None if bound is None else to_dim(bound) for bound in (item.start, item.stop))
    step = 1 if item.step is None else to_integer("a slice's step", item.step)
    return x.graph._apply(_native.slice, x, axis, start, stop, step)


def _read(x: Value, items: list[Any]) -> Value:
    """NumPy's indexing, as slices and gathers."""
    items = _without_masks(x, items)
    places = [place for place, item in enumerate(items) if _is_index(item)]
    indices = [x.graph.lift(items[place]) for place in places]
    axes = []
    added = 0
    for first, item in _with_axes(x, items):
        axis = first + added
        if item is None:
            x = x.reshape((*x.shape[:axis], 1, *x.shape[axis:]))
            added += 1
        elif isinstance(item, slice):
            x = _slice(x, axis, item)
        elif item is not Ellipsis:
            axes.append(axis)

    if _is_basic(items):
        for axis, each in reversed(list(zip(axes, indices, strict=True))):
            x = x.graph._apply(_native.take, x, [each], axis)
        return x
    if places[-1] - places[0] < len(places):
        return x.graph._apply(_native.take, x, indices, axes[0])
    # The shape of indices that stand apart comes first.
    x = x.transpose(axes + [axis for axis in range(x.ndim) if axis not in axes])
    return x.graph._apply(_native.take, x, indices, 0)


def get_item(x: Value, key: Any) -> Value:
    with tracing(x.graph):
        items = _parse(x, key)
    if not _is_basic(items):
        with tracing(x.graph):
            return _read(x, items)

    def put(base: Value, new: Value) -> Value:
        with tracing(base.graph):
            return _write_basic(base, items, new)

    view = x._view(lambda base: _read(base, items), put)
    return view if view.ndim or any(item is Ellipsis for item in items) else view._detached()


def as_elements(value: Any, dtype: np.dtype[Any]) -> Value:
    """`value` as an assignment casts it. A Python number must fit an integer type."""
    if is_complex(value):
        raise UsageError(f"an array of {dtype} cannot hold complex numbers; take their .real")
    if isinstance(value, int | float | list | tuple) and not holds_symbols(value):
        try:
            return lift(np.array(value, dtype))
        except (OverflowError, ValueError) as error:
            raise ModelError(f"cannot store {value!r} as {dtype}: {error}") from None
    new = lift(value)
    if dtype.kind in "iu" and new.dtype == np.int64 and new._is_number():
        return common(new, np.zeros((), dtype))[0]
    return new.astype(dtype)


def _spread(new: Value, shape: tuple[Any, ...]) -> Value:
    """An assignment also drops the leading axes of size 1 that the target lacks."""
    while new.ndim > len(shape) and to_dim(new.shape[0]) == 1:
        new = new[0]
    try:
        return new._broadcast(shape)
    except ModelError:
        raise ModelError(f"cannot assign {new!r} to elements of the shape {shape}") from None


def _replace(x: Value, steps: list[tuple[int, Any]], new: Value) -> Value:
    """`x` with `new` in the part that `steps` select: an integer or a slice for some axes."""
    if not steps:
        return new.reshape(x.shape)
    (axis, item), *rest = steps
    if isinstance(item, int):
        item = slice(item, item + 1 or None)
    if isinstance(item, slice) and item.step in (None, 1):
        part = _replace(_slice(x, axis, item), rest, new)
        before = along(x, axis, None, 0 if item.start is None else item.start)
        after = along(x, axis, before.shape[axis] + part.shape[axis])
        return _ops.concatenate([before, part, after], axis).reshape(x.shape)
    if isinstance(item, slice):
        places, old = _slice(arange(x.shape[axis]), 0, item), _slice(x, axis, item)
    else:
        places, old = item[None], _ops.take(x, item[None], axis)
    places = places[(..., *[None] * (x.ndim - axis - 1))][(None,) * axis]
    return _ops.put_along_axis(x, places, _replace(old, rest, new), axis)


def _write_basic(x: Value, items: list[Any], new: Value) -> Value:
    steps = [
        (axis, item)
        for axis, item in _with_axes(x, items)
        if _is_index(item) or (isinstance(item, slice) and not _is_whole(item))
    ]
    return _replace(x, steps, _spread(new, _read(x, items).shape))


def _is_whole(item: slice) -> bool:
    return item.start is None and item.stop is None and item.step is None


def _scatter(x: Value, items: list[Any], new: Value, combine: str | None = None) -> Value:
    """Indexing the positions of the elements tells where each new one goes."""
    places = _read(arange(x.size).reshape(x.shape), items)
    updates = _spread(new, places.shape).ravel()
    return _ops.put_along_axis(x.ravel(), places.ravel(), updates, combine=combine).reshape(x.shape)


def _write(x: Value, items: list[Any], new: Value) -> Value:
    if _is_basic(items):
        return _write_basic(x, items, new)
    indices = [(axis, item) for axis, item in _with_axes(x, items) if _is_index(item)]
    is_whole = all(_is_whole(item) for item in items if isinstance(item, slice))
    if is_whole and len(indices) == 1 and _is_mask(indices[0][1]) and not new.ndim:
        # One number goes to all the places, so their count need not be found.
        axis, mask = indices[0]
        spread = _fitted(mask, x.shape[axis:])[(..., *[None] * (x.ndim - axis - mask.ndim))]
        return where(spread, new, x)
    return _scatter(x, items, new)


def _assign(x: Value, new: Value) -> None:
    if not x.ndim:
        raise UsageError(f"{x!r} has no axis, so it never changes, like a NumPy scalar")
    x._cell.write(new._native)
    x._cell.memory.is_assigned = True


def set_item(x: Value, key: Any, value: Any) -> None:
    with tracing(x.graph):
        _assign(x, _write(x, _parse(x, key), as_elements(value, x.dtype)))


def _target(x: Any, value: Any) -> Value:
    """The array that a function writes `value` into."""
    if not isinstance(x, Value):
        lift(value).__array__()
    return x


def combine_at(ufunc: np.ufunc, a: Any, key: Any, value: Any) -> None:
    check_choice("the ufunc of at()", ufunc.__name__, *_COMBINATIONS)
    x = _target(a, value)
    wide, new = common(x, value)
    if kind_of(wide.dtype) != kind_of(x.dtype):
        raise ModelError(f"{ufunc.__name__}.at: cannot store {wide.dtype} in {x!r}; cast it first")
    name, new = ("add", -new) if ufunc is np.subtract else (ufunc.__name__, new)
    _assign(x, _scatter(wide, _parse(x, key), new, name).astype(x.dtype))


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    x = _target(arr, values)
    _assign(x, _ops.put_along_axis(x, indices, as_elements(values, x.dtype), axis))


@implements(np.copyto)
def copyto(dst: Any, src: Any, *, where: Any = True) -> None:
    x = _target(dst, src)
    x._store(_ops.where(where, src, x))
    x._cell.memory.is_assigned = True


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    x = _target(a, val)
    if x.ndim != 2:
        raise UsageError(f"fill_diagonal on a graph's values needs a matrix, not {x!r}")
    places = diagonal_places(x)
    x[places, places] = val


@implements(np.take)
def take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Value:
    check_choice("take's mode", mode, "raise", "wrap", "clip")
    x, places = array(a), array(indices)
    size = math.prod(x.shape) if axis is None else x.shape[axis_of(x, axis)]
    if mode != "raise":
        places = places.astype(np.int64)
        places = places % size if mode == "wrap" else places.clip(0, size - 1)
    return _ops.take(x, places, axis)


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Value:
    x = array(arr)
    return _ops.take_along_axis(x.ravel() if axis is None else x, array(indices), axis or 0)
