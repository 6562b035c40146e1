"""Reductions, quantiles, differences and covariances."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tenweld import _ops
from tenweld._arguments import to_integer
from tenweld._errors import ModelError, UsageError
from tenweld._jit.context import lift
from tenweld._jit.graph import Axes, Value, to_dim
from tenweld._numpy import selection
from tenweld._numpy.indexing import as_elements
from tenweld._numpy.table import (
    along,
    array,
    axis_of,
    check_choice,
    demanding,
    implements,
    is_float,
    newer,
    real,
    where,
)

# Reductions with NumPy's `where=` and `initial=`


def _total(reduce: Callable[..., Value], combine: Callable[..., Value], unit: int) -> Any:
    def function(
        a: Any,
        axis: Axes = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Value:
        x = array(a)
        x = x if where is True else _ops.where(where, x, bool(unit))._broadcast(x.shape)
        result = reduce(x, axis, dtype, keepdims=keepdims)
        return result if initial is None else combine(result, as_elements(initial, result.dtype))

    return function


def _extreme(reduce: Callable[..., Value], combine: Callable[..., Value]) -> Any:
    def function(
        a: Any, axis: Axes = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Value:
        x = array(a)
        if initial is None:
            if where is not True:
                raise UsageError("a minimum or maximum with where= needs initial=, as in NumPy")
            return reduce(x, axis, keepdims=keepdims)
        first = as_elements(initial, x.dtype)
        return combine(reduce(_ops.where(where, x, first), axis, keepdims=keepdims), first)

    return function


implements(np.sum)(_total(Value.sum, _ops.add, 0))
implements(np.prod)(_total(Value.prod, _ops.multiply, 1))
implements(np.max, np.amax)(_extreme(Value.max, _ops.maximum))
implements(np.min, np.amin)(_extreme(Value.min, _ops.minimum))


@implements(np.ptp)
def ptp(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Value:
    return array(a).max(axis, keepdims=keepdims) - array(a).min(axis, keepdims=keepdims)


@implements(np.average)
def average(a: Any, axis: Axes = None, weights: Any = None, *, keepdims: bool = False) -> Value:
    x = array(a)
    if weights is None:
        return x.mean(axis, keepdims=keepdims)
    shares = array(weights)
    if shares.ndim != x.ndim and axis is not None:
        axes = x._axes(axis)
        listed = shares.reshape([x.shape[each] for each in axes] + [1] * (x.ndim - len(axes)))
        shares = _ops.moveaxis(listed, range(len(axes)), axes)
    elif shares.shape != x.shape:
        raise ModelError(f"average: the weights {shares!r} do not fit {x!r}")
    dtype = np.result_type(x.dtype, shares.dtype, *([] if is_float(x) else [np.float64]))
    shares = shares.astype(dtype)
    total = shares.sum(axis, keepdims=keepdims)
    total = demanding(total, total != 0, "average's weights must not sum to zero")
    return (x.astype(dtype) * shares).sum(axis, keepdims=keepdims) / total


def _cumulative(scan: Callable[..., Value], unit: int) -> Callable[..., Value]:
    def function(
        x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
    ) -> Value:
        if axis is None and array(x).ndim > 1:
            raise UsageError(f"a cumulative sum or product of {x!r} needs an axis")
        result = scan(array(x), axis, dtype)
        widths = [(0, 0)] * result.ndim
        widths[axis or 0] = int(include_initial), 0
        return _ops.pad(result, widths, constant_values=bool(unit))

    return function


implements(*newer("cumulative_sum"))(_cumulative(Value.cumsum, 0))
implements(*newer("cumulative_prod"))(_cumulative(Value.cumprod, 1))

# Reductions that pass over NaN


def _without_nan(a: Any, fill: Any) -> Value:
    x = array(a)
    return where(x != x, fill, x) if is_float(x) else x


def _filling(function: Callable[..., Any], fill: int) -> Callable[..., Any]:
    return lambda a, *args, **kwargs: function(_without_nan(a, fill), *args, **kwargs)


implements(np.nansum)(_filling(np.sum, 0))
implements(np.nanprod)(_filling(np.prod, 1))
implements(np.nancumsum)(_filling(np.cumsum, 0))
implements(np.nancumprod)(_filling(np.cumprod, 1))


def _nan_extreme(
    function: str, fill: float, a: Any, axis: Axes = None, *, keepdims: bool = False
) -> Value:
    x = array(a)
    found = _without_nan(x, fill)._reduce(function, axis, keepdims)
    has_number = (x == x).any(axis, keepdims=keepdims)
    if function.startswith("arg"):
        return demanding(found, has_number, f"nan{function} needs an element that is not NaN")
    return where(has_number, found, np.nan) if is_float(x) else found


implements(np.nanmax)(functools.partial(_nan_extreme, "max", -np.inf))
implements(np.nanmin)(functools.partial(_nan_extreme, "min", np.inf))
implements(np.nanargmax)(functools.partial(_nan_extreme, "argmax", -np.inf))
implements(np.nanargmin)(functools.partial(_nan_extreme, "argmin", np.inf))


def _widened(x: Value) -> Value:
    """A 16-bit float has no room for sums and counts."""
    return x.astype(np.float32) if x.dtype.itemsize == 2 else x


@implements(np.nanmean)
def nanmean(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Value:
    x = real(a)
    total = _widened(_without_nan(x, 0)).sum(axis, keepdims=keepdims)
    return (total / (x == x).sum(axis, keepdims=keepdims).astype(total.dtype)).astype(x.dtype)


@implements(np.nanvar)
def nanvar(a: Any, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Value:
    x = _widened(real(a))
    squares = where(x != x, 0, _ops.square(x - nanmean(x, axis, keepdims=True)))
    freedom = (x == x).sum(axis, keepdims=keepdims).astype(x.dtype) - ddof
    variance = where(freedom > 0, squares.sum(axis, keepdims=keepdims) / freedom, np.nan)
    return variance.astype(real(a).dtype)


@implements(np.nanstd)
def nanstd(a: Any, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Value:
    return nanvar(a, axis, ddof=ddof, keepdims=keepdims)._root()


# Quantiles


class _Ranked:
    """The elements along some axes in order, as the last axis. NaN comes last."""

    def __init__(self, a: Any, axis: Axes, keepdims: bool, skips_nan: bool) -> None:
        x = array(a)
        axes = x._axes(axis)
        kept = [size for at, size in enumerate(x.shape) if at not in axes]
        size = math.prod(x.shape[at] for at in axes)
        lines = self._lines = _ops.moveaxis(x, axes, range(-len(axes), 0)).reshape((*kept, size))
        numbers = (lines == lines).sum(-1, keepdims=True)
        self.count = numbers if skips_nan else array(size)
        self._is_nan = (numbers == 0) | (numbers != self.count)
        ones = [1 if at in axes else size for at, size in enumerate(x.shape)]
        self._shape = ones if keepdims else kept

    def around(self, places: Value) -> tuple[Value, Value]:
        """The elements at `places`, and the next ones. Past the last, that one is repeated."""
        lines, last = self._lines, self.count - 1
        places = _ops.minimum(places.astype(np.int64), last).clip(0)
        places = places[(None,) * (lines.ndim - places.ndim)]
        if selection.is_worthwhile(lines, places):
            low, high = selection.select_neighbours(lines, places)
        else:
            # Two more elements give an empty line something to read.
            ordered = _ops.pad(_ops.sort(lines), [(0, 0)] * (lines.ndim - 1) + [(0, 2)])
            low, high = (_ops.take_along_axis(ordered, each) for each in (places, places + 1))
        return low, where(places < last, high, low)

    def finish(self, result: Value, leading: tuple[Any, ...] = ()) -> Value:
        """`result` has the wanted quantiles along its last axis, which become `leading`."""
        result = where(self._is_nan, np.nan, result) if is_float(result) else result
        return _ops.moveaxis(result, -1, 0).reshape((*leading, *self._shape))


def _median(
    skips_nan: bool,
    a: Any,
    axis: Axes = None,
    *,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Value:
    ranked, dtype = _Ranked(a, axis, keepdims, skips_nan), real(a).dtype
    low, high = (_widened(real(each)) for each in ranked.around((ranked.count - 1) // 2))
    return ranked.finish(where(ranked.count % 2 == 1, low, (low + high) / 2).astype(dtype))


_ROUNDINGS = {"lower": _ops.floor, "higher": _ops.ceil, "nearest": _ops.rint}


def _quantile(
    skips_nan: bool,
    whole: int,
    a: Any,
    q: Any,
    axis: Axes = None,
    *,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Value:
    check_choice("a quantile's method", method, "linear", "midpoint", *_ROUNDINGS)
    ranked, given = _Ranked(a, axis, keepdims, skips_nan), array(q)
    demand = f"q must lie between 0 and {whole}"
    if array(a).dtype == np.bool_:
        raise ModelError("a quantile is not defined on bool")
    shares = demanding(given, (given >= 0) & (given <= whole), demand).ravel()
    shares = shares if whole == 1 else shares / whole
    places = (ranked.count - 1).astype(shares.dtype if is_float(shares) else np.int64) * shares
    if method == "linear" and not is_float(shares):
        method = "lower"  # The quantiles 0 and 1 are elements, and keep their type.
    if method in _ROUNDINGS:
        return ranked.finish(ranked.around(_ROUNDINGS[method](places))[0], given.shape)
    below = _ops.floor(places)
    share = places - below if method == "linear" else where(places == below, 0.0, 0.5)
    is_number = not isinstance(q, list | tuple) and lift(q)._is_number()
    dtype = real(a).dtype if is_number else np.result_type(array(a).dtype, real(shares).dtype)
    low, high = map(real, ranked.around(below))
    # Going from the nearer end keeps the result between the two.
    from_low = low + (high - low) * share.astype(dtype)
    from_high = high - (high - low) * (1 - share).astype(dtype)
    return ranked.finish(where(share < 0.5, from_low, from_high).astype(dtype), given.shape)


implements(np.median)(functools.partial(_median, False))
implements(np.nanmedian)(functools.partial(_median, True))
implements(np.quantile)(functools.partial(_quantile, False, 1))
implements(np.nanquantile)(functools.partial(_quantile, True, 1))
implements(np.percentile)(functools.partial(_quantile, False, 100))
implements(np.nanpercentile)(functools.partial(_quantile, True, 100))

# Differences and integrals


@implements(np.diff, view=True)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Value:
    x = array(a)
    if to_integer("n", n, lowest=0) == 0:
        return x
    at = axis_of(x, axis)
    parts = [array(each) for each in (prepend, x, append) if each is not None]
    edge = (*x.shape[:at], 1, *x.shape[at + 1 :])
    x = _ops.concatenate([each if each.ndim else each._broadcast(edge) for each in parts], at)
    for _ in range(n):
        later, earlier = along(x, at, 1), along(x, at, None, -1)
        x = later != earlier if x.dtype == np.bool_ else later - earlier
    return x


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Axes = None, edge_order: int = 1) -> Any:
    check_choice("gradient's edge_order", edge_order, 1)
    x = real(f)
    axes = x._axes(axis)
    steps = list(varargs or [1.0]) * (len(axes) if len(varargs) < 2 else 1)
    if len(steps) != len(axes) or any(lift(each).ndim for each in steps):
        raise UsageError("gradient on a graph's values takes one number as each axis's spacing")
    slopes = []
    for at, step in zip(axes, steps, strict=True):
        if to_dim(x.shape[at]) in (0, 1):
            raise ModelError(f"gradient needs two or more elements along axis {at} of {x!r}")
        inner = (along(x, at, 2) - along(x, at, None, -2)) / (2.0 * step)
        first, last = ((x.take([i + 1], at) - x.take([i], at)) / step for i in (0, -2))
        slopes.append(_ops.concatenate([first, inner, last], at).reshape(x.shape).astype(x.dtype))
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Value:
    heights, widths = array(y), dx
    at = axis_of(heights, axis)
    if x is not None:
        is_line = array(x).ndim == 1
        widths = diff(x)[(..., *[None] * (heights.ndim - at - 1))] if is_line else diff(x, 1, axis)
    sides = along(heights, at, 1) + along(heights, at, None, -1)
    return (sides * lift(widths) / 2.0).sum(axis)


# Covariances


def _covariances(m: Any, y: Any, rowvar: bool, lost: int) -> Value:
    given = [array(each).astype(np.float64) for each in (m, y) if each is not None]
    if any(each.ndim not in (1, 2) for each in given):
        raise ModelError(f"a covariance needs vectors or matrices, not {given}")
    rows = [x[None] if x.ndim == 1 else x if rowvar else x.T for x in given]
    x = _ops.concatenate(rows)
    centered = x - x.mean(1, keepdims=True)
    return centered @ centered.T / lift(x.shape[1] - lost).clip(0)


@implements(np.cov)
def cov(
    m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None
) -> Value:
    return _covariances(m, y, rowvar, int(not bias) if ddof is None else ddof).squeeze()


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Value:
    matrix = _covariances(x, y, rowvar, 1)
    spread = _ops.sqrt(matrix.diagonal())
    return (matrix / spread[:, None] / spread).clip(-1, 1).squeeze()
