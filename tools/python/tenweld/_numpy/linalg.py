"""Products, norms and convolutions of vectors."""

import functools
import math
from typing import Any

import numpy as np

from tenweld import _ops
from tenweld._arguments import is_several, to_integer
from tenweld._errors import ModelError, UsageError
from tenweld._jit.context import lift
from tenweld._jit.graph import Axes, Value, to_dims
from tenweld._numpy import onnx
from tenweld._numpy.shapes import windows
from tenweld._numpy.table import (
    arange,
    array,
    check_choice,
    common,
    demanding,
    implements,
    newer,
    real,
    where,
)

# Each row adds a few kernels to the graph, and so to the time that compiling takes.
_LARGEST_SYSTEM = 64

implements(np.linalg.matmul)(_ops.matmul)
implements(np.linalg.outer)(_ops.outer)
implements(np.dot)(lambda a, b: array(a).dot(array(b)))
implements(np.vdot)(lambda a, b: array(a).ravel() @ array(b).ravel())
implements(*newer("matvec"))(lambda x1, x2: (array(x1) @ array(x2)[..., None])[..., 0])
implements(*newer("vecmat"))(lambda x1, x2: (array(x1)[..., None, :] @ x2)[..., 0, :])


@implements(np.einsum, view=True)
def einsum(subscripts: str, /, *operands: Any, optimize: Any = False) -> Value:
    return lift(_ops.einsum(subscripts, *operands))


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Value:
    x, y = (_ops.moveaxis(array(each), axis, -1) for each in (x1, x2))
    return (x[..., None, :] @ y[..., None])[..., 0, 0]


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Value:
    x, y = array(a), array(b)
    if not is_several(axes):
        axes = range(-to_integer("axes", axes, lowest=0), 0), range(axes)
    firsts, seconds = x._axes(axes[0]), y._axes(axes[1])
    inner = [x.shape[at] for at in firsts]
    if to_dims(inner) != to_dims([y.shape[at] for at in seconds]):
        raise ModelError(f"tensordot: axes {firsts} of {x!r} do not fit axes {seconds} of {y!r}")
    x = _ops.moveaxis(x, firsts, range(-len(inner), 0))
    y = _ops.moveaxis(y, seconds, range(len(inner)))
    rows, columns, depth = x.shape[: x.ndim - len(inner)], y.shape[len(inner) :], math.prod(inner)
    product = x.reshape(math.prod(rows), depth) @ y.reshape(depth, math.prod(columns))
    return product.reshape((*rows, *columns))


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Value:
    x, y = array(a), array(b)
    return tensordot(x, y, (-1, -1)) if x.ndim and y.ndim else x * y


@implements(np.kron)
def kron(a: Any, b: Any) -> Value:
    x, y = array(a), array(b)
    x, y = x[(None,) * (y.ndim - x.ndim)], y[(None,) * (x.ndim - y.ndim)]
    product = x[(slice(None), None) * x.ndim] * y[(None, slice(None)) * y.ndim]
    return product.reshape([m * n for m, n in zip(x.shape, y.shape, strict=True)])


@implements(np.cross, np.linalg.cross)
def cross(a: Any, b: Any, *, axis: int = -1) -> Value:
    x, y = (_ops.moveaxis(array(each), axis, -1) for each in (a, b))
    if x.shape[-1] != 3 or y.shape[-1] != 3:
        raise ModelError(f"cross needs vectors of three elements, not {x!r} and {y!r}")
    pairs = (1, 2), (2, 0), (0, 1)
    return _ops.stack([x[..., i] * y[..., j] - x[..., j] * y[..., i] for i, j in pairs], axis)


@implements(np.trace)
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Value:
    return array(a).diagonal(offset, axis1, axis2).sum(-1, dtype)


implements(np.linalg.trace)(lambda x, *, offset=0, dtype=None: trace(x, offset, -2, -1, dtype))


def _square(name: str, a: Any) -> Value:
    x = array(a)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise ModelError(f"{name} needs square matrices, not {x!r}")
    return x


@implements(np.linalg.det)
def det(a: Any) -> Value:
    x = real(_square("det", a))
    # NumPy too eliminates in f64, whatever the type.
    return onnx.call("Det", [x.astype(np.float64)])[0].astype(x.dtype)


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Value:
    """Gauss-Jordan elimination with partial pivoting, unrolled over the columns."""
    x, y = real(_square("solve", a)), real(b)
    if y.ndim == 1:
        return solve(x, y[:, None])[..., 0]
    size = int(x.shape[-1])
    if y.ndim < 2 or y.shape[-2] != size:
        raise ModelError(f"solve: the right-hand side {y!r} does not fit {x!r}")
    if size > _LARGEST_SYSTEM:
        raise UsageError(f"solve and inv take at most {_LARGEST_SYSTEM} rows, not {size}")
    batch = (x.sum((-2, -1)) + y.sum((-2, -1))).shape
    parts = [each._broadcast((*batch, *each.shape[-2:])).astype(np.float64) for each in (x, y)]
    # Each step drops the column that it has cleared, so the solution is what remains.
    rest, rows = _ops.concatenate(parts, -1), arange(size)[:, None]
    is_regular = lift(True)
    for step in range(size):
        best = abs(rest[..., step:, :1]).argmax(-2, keepdims=True) + step
        chosen = _ops.take_along_axis(rest, best, -2)
        is_regular = is_regular & (chosen[..., :1] != 0)
        scaled = chosen[..., 1:] / chosen[..., :1]
        rest = where(rows == best, rest[..., step : step + 1, :], rest)
        rest = where(rows == step, scaled, rest[..., 1:] - rest[..., :1] * scaled)
    solution = demanding(rest, is_regular, "the matrix must not be singular")
    return solution.astype(np.result_type(x.dtype, y.dtype))


@implements(np.linalg.inv)
def inv(a: Any) -> Value:
    x = real(_square("inv", a))
    return solve(x, np.eye(int(x.shape[-1]), dtype=x.dtype))


@implements(np.linalg.matrix_power, view=True)
def matrix_power(a: Any, n: int) -> Value:
    x = _square("matrix_power", a)
    if to_integer("matrix_power's exponent", n, lowest=0) == 0:
        places = arange(x.shape[-1])
        return lift(_ops.full(x.shape, places == places[:, None], x.dtype))
    factors = [x] if n & 1 else []
    for bit in range(1, int(n).bit_length()):
        x = x @ x
        factors += [x] if n >> bit & 1 else []
    return functools.reduce(Value.__matmul__, factors)


def _magnitudes(x: Any) -> Value:
    return abs(x if x.dtype.kind == "c" else real(x))


@implements(np.linalg.vector_norm, complex=True)
def vector_norm(x: Any, /, *, axis: Axes = None, keepdims: bool = False, ord: Any = 2) -> Value:
    if isinstance(ord, str | Value):
        raise UsageError(f"a vector norm's ord must be a number that is known now, not {ord!r}")
    if ord == 2:
        return _ops.norm(lift(x if x.dtype.kind != "c" else abs(x)), None, axis, keepdims)
    sizes = _magnitudes(x)
    if ord in (np.inf, -np.inf):
        return sizes._reduce("max" if ord > 0 else "min", axis, keepdims).clip(0)
    wide = sizes.astype(np.float32) if sizes.dtype.itemsize == 2 else sizes
    powers = (wide != 0).astype(wide.dtype) if ord == 0 else wide ** float(ord)
    total = powers.sum(axis, keepdims=keepdims)
    return (total if ord in (0, 1) else total ** (1 / float(ord))).astype(sizes.dtype)


@implements(np.linalg.norm, complex=True)
def norm(x: Any, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Value:
    axes = x.real._axes(axis)
    if ord is None or (len(axes) == 2 and ord == "fro"):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2 or ord not in (1, -1, np.inf, -np.inf):
        raise UsageError(f"the norm of ord={ord!r} along {len(axes)} axes is not supported")
    sums = _magnitudes(x).sum(axes[abs(ord) != 1], keepdims=True)
    return sums._reduce("max" if ord > 0 else "min", axes, keepdims).clip(0)


@implements(np.linalg.matrix_norm, complex=True)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Value:
    return norm(x, ord, (-2, -1), keepdims)


def _vectors(a: Any, v: Any) -> list[Value]:
    vectors = common(array(a), array(v))
    if any(each.ndim != 1 or not int(each.size) for each in vectors):
        raise ModelError(f"a convolution needs two vectors that are not empty, not {vectors}")
    return vectors


def _slide(x: Value, taps: Value, mode: str) -> Value:
    """The correlation of `x` with taps that are no longer than it."""
    check_choice("a convolution's mode", mode, "full", "same", "valid")
    more = taps.size - 1
    sides = {"full": (more, more), "same": (taps.size // 2, more // 2), "valid": (0, 0)}[mode]
    stretches = windows(_ops.pad(x, sides), taps.size)
    # The padding takes no part, not even as 0 times an infinite tap.
    is_inside = windows(_ops.pad(_ops.ones(x.size, np.bool_), sides), taps.size)
    return where(is_inside, stretches * taps, False).sum(-1, x.dtype)


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Value:
    x, taps = sorted(_vectors(a, v), key=lambda each: -each.size)
    return _slide(x, taps[::-1], mode)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Value:
    x, taps = _vectors(a, v)
    return _slide(x, taps, mode) if taps.size <= x.size else _slide(taps, x, mode)[::-1]
