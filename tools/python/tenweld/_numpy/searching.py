"""Sorting, searching, sets and counting. Some give sizes that only a run knows."""

import math
from typing import Any, NamedTuple

import numpy as np

from tenweld import _ops
from tenweld._arguments import is_several, to_integer, to_integers
from tenweld._errors import ModelError, UsageError
from tenweld._jit.context import lift
from tenweld._jit.graph import Dim, Value, to_dim
from tenweld._numpy import onnx
from tenweld._numpy.indexing import nonzero
from tenweld._numpy.table import (
    array,
    check_choice,
    common,
    demanding,
    implements,
    real,
    where,
)

# A binary search along a named dimension takes this many steps, enough for any real array.
_MOST_HALVINGS = 36

implements(np.flatnonzero)(lambda a: nonzero(array(a).ravel())[0])
implements(np.argwhere)(lambda a: _ops.stack(nonzero(a), 1))


@implements(np.compress)
def compress(condition: Any, a: Any, axis: int | None = None) -> Value:
    (places,) = nonzero(condition)
    return _ops.take(array(a), places, axis)


implements(np.extract)(lambda condition, arr: compress(array(condition).ravel(), arr))


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Value:
    return array(a).astype(np.bool_).sum(axis, keepdims=keepdims)


@implements(np.sort)
def sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Value:
    return _ops.sort(array(a).ravel(), 0) if axis is None else _ops.sort(a, axis)


def _check_kth(x: Value, kth: Any, axis: int | None) -> None:
    _ops.take(x, np.array(to_integers("kth", kth)), axis)


@implements(np.partition)
def partition(a: Any, kth: Any, axis: int | None = -1) -> Value:
    """NumPy leaves the order within the parts open, so a sorted array is a partitioned one."""
    _check_kth(array(a), kth, axis)
    return sort(a, axis)


@implements(np.argpartition)
def argpartition(a: Any, kth: Any, axis: int | None = -1) -> Value:
    _check_kth(array(a), kth, axis)
    return array(a).argsort(axis)


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Value:
    check_choice("searchsorted's side", side, "left", "right")
    table, keys = common(array(a), array(v))
    if table.ndim != 1:
        raise ModelError(f"searchsorted needs a vector to search in, not {table!r}")
    table = table if sorter is None else table[sorter]
    size = table.shape[0]
    # One more element gives a search in an empty table something to read.
    table = _ops.pad(table, (0, 1)) if isinstance(size, Dim) else table
    count: Value = _ops.zeros(keys.shape, np.int64)
    # `count` elements are known to come before the key. NaN is the greatest, as in a sort.
    for bit in reversed(range(_MOST_HALVINGS if isinstance(size, Dim) else size.bit_length())):
        tried = count + 2**bit
        last = table[_ops.minimum(tried, size) - 1]
        if side == "left":
            is_before = (last < keys) | (keys != keys) & (last == last)
        else:
            is_before = (last <= keys) | (keys != keys)
        count = where(is_before & (tried <= size), tried, count)
    return count


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Value:
    edges, side = array(bins), "left" if right else "right"
    if to_dim(edges.size) == 0:
        return searchsorted(edges, x)
    rises = (edges[1:] >= edges[:-1]).all()
    is_ordered = rises | (edges[1:] <= edges[:-1]).all()
    found = searchsorted(where(rises, edges, edges[::-1]), x, side)
    return demanding(where(rises, found, edges.size - found), is_ordered, "bins must be monotonic")


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Value:
    points, xs, ys = (array(each).astype(np.float64) for each in (x, xp, fp))
    if xs.ndim != 1 or xs.shape != ys.shape:
        raise ModelError(f"interp needs two vectors of one length, not {xs!r} and {ys!r}")
    low = (searchsorted(xs, points, "right") - 1).clip(0)
    high = (low + 1).clip(None, xs.size - 1)
    slope = (ys[high] - ys[low]) / (xs[high] - xs[low])
    inner = slope * (points - xs[low]) + ys[low]
    # An infinite end gives NaN from one side, but perhaps not from the other.
    inner = where(inner != inner, slope * (points - xs[high]) + ys[high], inner)
    inner = where((inner != inner) & (ys[low] == ys[high]), ys[low], inner)
    inner = where(points == xs[low], ys[low], inner)
    inner = where(points < xs[0], ys[0] if left is None else left, inner)
    inner = where(points > xs[-1], ys[-1] if right is None else right, inner)
    return where((points != points) & (xs.size > 1), points, inner)


@implements(np.isin)
def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False
) -> Value:
    x, table = array(element), sort(test_elements, None)
    # The added element is never compared, and lets the search go past the end.
    padded, place = lift(_ops.pad(table, (0, 1))), searchsorted(table, x)
    return ((padded[place] == x) & (place < lift(table.size))) ^ bool(invert)


def _unique(ar: Any, equal_nan: bool) -> list[Value]:
    """The values, the first place of each, the number of each element's value, and the counts."""
    x = array(ar)
    if equal_nan:
        values, firsts, inverse, counts = onnx.call("Unique", [x.ravel()], 4)
        return [values, firsts, inverse.reshape(x.shape), counts]
    # Each NaN gets a number of its own, after those of all other values.
    flat = x.ravel()
    _, _, numbers, _ = _unique(flat, True)
    is_nan = flat != flat
    _, firsts, inverse, counts = _unique(where(is_nan, numbers + is_nan.cumsum(), numbers), True)
    return [flat[firsts], firsts, inverse.reshape(x.shape), counts]


@implements(np.unique)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    equal_nan: bool = True,
) -> Value | tuple[Value, ...]:
    wanted = True, return_index, return_inverse, return_counts
    found = [
        each for each, is_wanted in zip(_unique(ar, equal_nan), wanted, strict=True) if is_wanted
    ]
    return found[0] if len(found) == 1 else tuple(found)


class UniqueAll(NamedTuple):
    values: Value
    indices: Value
    inverse_indices: Value
    counts: Value


class UniqueCounts(NamedTuple):
    values: Value
    counts: Value


class UniqueInverse(NamedTuple):
    values: Value
    inverse_indices: Value


implements(np.unique_values)(lambda x: _unique(x, False)[0])
implements(np.unique_all)(lambda x: UniqueAll(*_unique(x, False)))
implements(np.unique_counts)(lambda x: UniqueCounts(*_unique(x, False)[::3]))
implements(np.unique_inverse)(lambda x: UniqueInverse(*_unique(x, False)[::2]))


def _tally(places: Value, weights: Value, size: Any) -> Value:
    zeros: Value = _ops.zeros(size, weights.dtype)
    return _ops.put_along_axis(zeros, places, weights, combine="add")


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Value:
    given = array(x)
    if given.ndim != 1 or given.dtype.kind not in "biu":
        raise ModelError(f"bincount needs a vector of integers, not {given!r}")
    places = demanding(
        given.astype(np.int64), given >= 0, "bincount's elements must not be negative"
    )
    count = _ops.maximum(places.max() + 1, array(minlength).clip(0))
    (bins,) = onnx.call("Range", [array(0), count, array(1)])
    shares = array(1) if weights is None else array(weights).astype(np.float64).reshape(given.shape)
    return _tally(places, shares, bins.size)


def _search_even(edges: Value, x: Value) -> Value:
    """How many of the evenly spaced `edges` are at most `x`. A division is off by one at most."""
    count = edges.size - 1
    share = (x.astype(np.float64) - edges[0]) / (edges[-1].astype(np.float64) - edges[0])
    guess: Value = (share * count).astype(np.int32).clip(0, count - 1).astype(np.int64)
    return guess + (x >= edges[guess]) + (x >= edges[guess + 1])


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[Value, Value]:
    x = array(a).ravel()
    if is_several(bins):
        edges = array(bins)
        edges = demanding(edges, edges[1:] >= edges[:-1], "histogram's bins must not fall")
    elif isinstance(bins, str):
        raise UsageError(f"histogram on a graph's values needs a count or edges, not {bins!r}")
    else:
        low, high = (x.min(), x.max()) if range is None else map(lift, range)
        dtype = real(common(x, low, high)[0]).dtype
        is_empty = range is None and _ops.equal(lift(x.size), 0)
        low, high = where(is_empty, 0, low), where(is_empty, 1, high)
        margin = where(low == high, 0.5, 0.0).astype(real(low).dtype)
        count = to_integer("bins", bins, lowest=1)
        edges = lift(np.linspace(low - margin, high + margin, count + 1))
        edges = edges.astype(dtype)
        is_valid = _ops.isfinite(edges[1:]) & (edges[1:] > edges[:-1])
        edges = demanding(edges, is_valid, "histogram's range must be finite and hold its bins")
    count = edges.size - 1
    # The last bin has both its edges. The two places around the bins take what lies outside.
    found = searchsorted(edges, x, "right") if is_several(bins) else _search_even(edges, x)
    places = where(x == edges[-1], count, found)
    shares = array(1) if weights is None else array(weights).reshape(x.shape)
    counts = _tally(places, shares, count + 2)[1:-1]
    widths = (edges[1:] - edges[:-1]).astype(np.float64)
    return counts / widths / counts.sum() if density else counts, edges


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any) -> tuple[Value, ...]:
    rest, sizes = array(indices).astype(np.int64), list(shape) if is_several(shape) else [shape]
    is_inside = (rest >= 0) & (rest < math.prod(sizes))
    rest = demanding(rest, is_inside, "unravel_index's indices must lie within the shape")
    coordinates = []
    for size in reversed(sizes):
        rest, coordinate = divmod(rest, size)
        coordinates.append(coordinate)
    return tuple(reversed(coordinates))
