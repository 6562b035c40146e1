"""New arrays. NumPy leads most of these here only if they are given `like=` a value."""

from typing import Any

import numpy as np

from tenweld import _ops
from tenweld._arguments import to_integer
from tenweld._errors import UsageError
from tenweld._jit.complex import Complex, to_complex
from tenweld._jit.context import lift, traced_graph
from tenweld._jit.graph import Dim, Graph, Value, holds_symbols, is_complex
from tenweld._numpy.dispatch import call_function
from tenweld._numpy.indexing import as_elements
from tenweld._numpy.table import FUNCTIONS, array, check_choice, implements, real, where

# What the stand-in for `numpy` always makes as a value, since the function may assign to it.
_BUFFERS = [
    *("empty", "empty_like", "eye", "full", "full_like", "identity", "ones", "ones_like"),
    *("zeros", "zeros_like"),
]


class Namespace:
    """The module `numpy`, but its new arrays are values. It is the Array API's namespace too."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def __getattr__(self, name: str) -> Any:
        found = getattr(np, name)
        if isinstance(found, np.ufunc) or not callable(found) or found not in FUNCTIONS:
            return found

        def function(*args: Any, like: Any = None, **kwargs: Any) -> Any:
            if name in _BUFFERS or holds_symbols([*args, *kwargs.values(), like]):
                return call_function(self._graph, found, args, kwargs)
            return found(*args, **kwargs)

        return function


def _is_complex_type(dtype: Any) -> bool:
    return dtype is not None and np.dtype(dtype).kind == "c"


@implements(np.full, view=True, complex=True)
def full(
    shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, device: Any = None
) -> Any:
    check_choice("order", order, "C")
    if _is_complex_type(dtype) or (dtype is None and is_complex(fill_value)):
        fill = to_complex(traced_graph(), fill_value, dtype)
        return fill.map(lambda part: _ops.full(shape, part))
    if dtype is None:
        return _ops.full(shape, array(fill_value))
    return _ops.full(shape, as_elements(fill_value, np.dtype(dtype)))


@implements(np.zeros, np.empty, view=True)
def zeros(shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> Any:
    return full(shape, 0.0, dtype, order)


@implements(np.ones, view=True)
def ones(shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> Any:
    return full(shape, 1.0, dtype, order)


@implements(np.full_like, complex=True)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None, device: Any = None
) -> Any:
    x = a if is_complex(a) else array(a)
    return full(
        x.shape if shape is None else shape, fill_value, x.dtype if dtype is None else dtype
    )


@implements(np.zeros_like, np.empty_like, complex=True)
def zeros_like(a: Any, dtype: Any = None, *, shape: Any = None, device: Any = None) -> Any:
    return full_like(a, 0, dtype, shape=shape)


@implements(np.ones_like, complex=True)
def ones_like(a: Any, dtype: Any = None, *, shape: Any = None, device: Any = None) -> Any:
    return full_like(a, 1, dtype, shape=shape)


@implements(np.eye, view=True)
def eye(
    N: Any,  # noqa: N803 (NumPy's name)
    M: Any = None,  # noqa: N803
    k: int = 0,
    dtype: Any = float,
    order: str = "C",
    *,
    device: Any = None,
) -> Value:
    check_choice("order", order, "C")
    ones: Value = _ops.arange(N if M is None else M) - _ops.arange(N)[:, None] == k
    return ones.astype(dtype or float).copy()


@implements(np.identity, view=True)
def identity(n: Any, dtype: Any = float) -> Value:
    return eye(n, dtype=dtype)


@implements(np.asarray, np.asanyarray, view=True, complex=True)
def asarray(a: Any, dtype: Any = None, *, copy: bool | None = None, device: Any = None) -> Any:
    if not holds_symbols(a):
        a = np.asarray(a, dtype)
    if is_complex(a) or _is_complex_type(dtype):
        z = a if isinstance(a, Complex) else to_complex(traced_graph(), a)
        return z if not copy and dtype in (None, z.dtype) else z.astype(dtype or z.dtype)
    x = array(a)
    return x.astype(x.dtype if dtype is None else dtype, copy=bool(copy))


@implements(np.array, view=True, complex=True)
def copied(object: Any, dtype: Any = None, *, copy: bool | None = True) -> Any:
    return asarray(object, dtype, copy=copy)


@implements(np.ascontiguousarray, view=True)
def ascontiguousarray(a: Any, dtype: Any = None) -> Value:
    x: Value = asarray(a, dtype)
    return x if x.ndim and x._is_dense else x._view_or_copy(x if x.ndim else x[None])


implements(np.copy)(lambda a: array(a))


@implements(np.arange)
def arange(
    start: Any, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: Any = None
) -> Value:
    if not holds_symbols((start, stop, step)):
        return lift(np.arange(start, stop, step, dtype=dtype))
    return lift(_ops.arange(start, stop, step, dtype or np.int64))


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    *,
    dtype: Any = None,
    device: Any = None,
) -> Value:
    count = num if isinstance(num, Dim) else to_integer("num", num, lowest=0)
    span = real(lift(stop) - start)
    places = _ops.arange(count)[(..., *[None] * span.ndim)]
    steps = span.graph._combine_dims("maximum", count - 1, 1) if endpoint else count
    offsets = places.astype(span.dtype) * (span / lift(steps).astype(span.dtype))
    # The choice keeps the product from fusing with the sum, so that the points are NumPy's to the
    # last bit. The edges of a histogram's bins depend on that.
    points = where(places == 0, 0, offsets) + start
    if endpoint:
        points = where(places == steps, stop, points)
    if dtype is not None and np.dtype(dtype).kind in "iu":
        points = _ops.floor(points)
    return lift(points).astype(dtype or span.dtype)


@implements(np.meshgrid, view=True)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    check_choice("meshgrid's indexing", indexing, "xy", "ij")
    if not copy:
        raise UsageError("meshgrid on a graph's values always copies")
    axes = list(range(len(xi)))
    if indexing == "xy" and len(xi) > 1:
        axes[:2] = 1, 0
    lines = [
        array(x).reshape([-1 if each == axis else 1 for each in range(len(xi))])
        for axis, x in zip(axes, xi, strict=True)
    ]
    return tuple(each.copy() for each in (lines if sparse else np.broadcast_arrays(*lines)))


def _dtype_of(operand: Any) -> Any:
    if isinstance(operand, Value) and operand._is_number():
        return operand.dtype.type().item()
    return operand.dtype if isinstance(operand, Value | Complex) else operand


implements(np.result_type, complex=True)(lambda *given: np.result_type(*map(_dtype_of, given)))
implements(np.can_cast)(lambda from_, to, casting="safe": np.can_cast(from_.dtype, to, casting))
implements(np.ndim, complex=True)(lambda a: a.ndim)
implements(np.shape, complex=True)(lambda a: a.shape)
implements(np.size, complex=True)(lambda a, axis=None: a.size if axis is None else a.shape[axis])
