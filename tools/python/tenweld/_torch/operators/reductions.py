"""Reductions, scans and sorts. A reduction keeps its axes, and the traced shape may drop them."""

import functools
from typing import Any

import numpy as np

from tenweld import _ops
from tenweld._jit.context import lift
from tenweld._jit.graph import Value
from tenweld._numpy import onnx
from tenweld._torch.operators.table import (
    Result,
    axes_of,
    cast,
    lowers,
    wide,
    widened,
    with_axis,
)


def _total(function: str, result: Result, x: Value, dim: Any = None, keepdim: bool = False) -> Any:
    terms = widened(cast(x, result.dtype))
    return terms._reduce(function, axes_of(x, dim), keepdims=True)


def _plain(function: str, result: Result, x: Value, dim: Any = None, keepdim: bool = False) -> Any:
    return x._reduce(function, axes_of(x, dim), keepdims=True)


def _truth(function: str, result: Result, x: Value, dim: Any = None, keepdim: bool = False) -> Any:
    """Here an empty list of axes stands for none."""
    axes = [] if dim in ([], ()) else axes_of(x, dim)
    return x.astype(np.bool_)._reduce(function, axes, keepdims=True)


def _extreme(function: str, result: Result, x: Value, dim: int, keepdim: bool = False) -> Any:
    return [
        functools.partial(_plain, each, result, x, dim) for each in (function, f"arg{function}")
    ]


for _name in "sum", "prod", "mean":
    lowers(_name)(functools.partial(_total, _name))
for _name in "min", "max":
    lowers(f"a{_name}", f"{_name}.default")(functools.partial(_plain, _name))
    lowers(f"arg{_name}")(functools.partial(_plain, f"arg{_name}"))
    lowers(f"{_name}.dim")(functools.partial(_extreme, _name))
for _name in "any", "all":
    lowers(_name)(functools.partial(_truth, _name))


@lowers("var.correction", "var_mean.correction")
def var_mean(
    result: Result, x: Value, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> Any:
    terms, axes = widened(x), axes_of(x, dim)
    variance = terms.var(axes, keepdims=True, correction=1 if correction is None else correction)
    return variance, lambda: terms.mean(axes, keepdims=True)


def _scan(function: str, result: Result, x: Value, dim: int) -> Value:
    terms = with_axis(cast(x, result.dtype))
    return terms._scan(function, dim, wide(result.dtype))


for _name in "cumsum", "cumprod":
    lowers(_name)(functools.partial(_scan, _name))


@lowers("sort.default", "sort.stable")
def sort(
    result: Result, x: Value, dim: int = -1, descending: bool = False, *, stable: bool | None = None
) -> Any:
    keys = with_axis(x)
    order = keys.argsort(dim, descending=descending)
    return _ops.take_along_axis(keys, order, dim), order


@lowers("topk")
def topk(
    result: Result, x: Value, k: Any, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Any:
    count = lift(k).astype(np.int64)[None]
    return onnx.call("TopK", [with_axis(x), count], 2, axis=dim, largest=int(largest))
