"""NumPy's functions on a graph's values. On arrays alone, each compiles and runs by itself."""

from __future__ import annotations

import builtins
import inspect
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tenweld import _native
from tenweld._arguments import is_several, to_integer, to_list, to_text
from tenweld._errors import ModelError, UsageError
from tenweld._jit import Operation, operation, untyped_operation
from tenweld._jit.context import lift, traced_graph
from tenweld._jit.graph import Axes, DimLike, ShapeLike, Value, to_dim, to_dims

# fmt: off
__all__ = [
    "abs", "absolute", "add", "all", "any", "arange", "arccos", "arccosh", "arcsin", "arcsinh",
    "arctan", "arctanh", "argmax", "argmin", "argsort", "astype", "bitwise_and", "bitwise_or",
    "bitwise_xor", "broadcast_to", "ceil", "clip", "concatenate", "cos", "cosh", "cumprod",
    "cumsum", "divide", "dot", "einsum", "equal", "erf", "exp", "exp2", "expand_dims", "expm1",
    "flip", "floor", "floor_divide", "fmod", "full", "full_like", "greater", "greater_equal",
    "invert", "isfinite", "isinf", "isnan", "left_shift", "less", "less_equal", "log", "log1p",
    "log2", "log10", "logaddexp", "logical_and", "logical_not", "logical_or", "logical_xor",
    "logsumexp", "matmul", "max", "maximum", "mean", "min", "minimum", "mod", "moveaxis",
    "multiply", "negative", "norm", "not_equal", "ones", "ones_like", "outer", "pad", "pow",
    "power", "prod", "put_along_axis", "ravel", "reciprocal", "relu", "remainder", "repeat",
    "reshape", "right_shift", "rint", "round", "rsqrt", "sigmoid", "sign", "silu", "sin", "sinh",
    "softplus", "sort", "split", "sqrt", "square", "squeeze", "stack", "std", "subtract", "sum",
    "swapaxes", "take", "take_along_axis", "tan", "tanh", "transpose", "tril", "triu", "trunc",
    "var", "where", "zeros", "zeros_like",
]
# fmt: on

# Functions of each position


def _elementwise(name: str) -> Operation[...]:
    def function(*operands: Any) -> Value:
        return traced_graph()._map(name, *operands)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`{name}` at each position of operands that broadcast together."
    return operation(function)


add = _elementwise("add")
subtract = _elementwise("subtract")
multiply = _elementwise("multiply")
divide = _elementwise("divide")
floor_divide = _elementwise("floor_divide")
remainder = mod = _elementwise("remainder")
fmod = _elementwise("fmod")
power = pow = _elementwise("power")
minimum = _elementwise("minimum")
maximum = _elementwise("maximum")
negative = _elementwise("negative")
absolute = abs = _elementwise("absolute")
sign = _elementwise("sign")
square = _elementwise("square")
reciprocal = _elementwise("reciprocal")
floor = _elementwise("floor")
ceil = _elementwise("ceil")
rint = _elementwise("rint")
trunc = _elementwise("trunc")
sqrt = _elementwise("sqrt")
rsqrt = _elementwise("rsqrt")
exp = _elementwise("exp")
exp2 = _elementwise("exp2")
expm1 = _elementwise("expm1")
log = _elementwise("log")
log2 = _elementwise("log2")
log10 = _elementwise("log10")
log1p = _elementwise("log1p")
logaddexp = _elementwise("logaddexp")
sin = _elementwise("sin")
cos = _elementwise("cos")
tan = _elementwise("tan")
arcsin = _elementwise("arcsin")
arccos = _elementwise("arccos")
arctan = _elementwise("arctan")
sinh = _elementwise("sinh")
cosh = _elementwise("cosh")
tanh = _elementwise("tanh")
arcsinh = _elementwise("arcsinh")
arccosh = _elementwise("arccosh")
arctanh = _elementwise("arctanh")
erf = _elementwise("erf")
sigmoid = _elementwise("sigmoid")
relu = _elementwise("relu")
silu = _elementwise("silu")
softplus = _elementwise("softplus")
equal = _elementwise("equal")
not_equal = _elementwise("not_equal")
less = _elementwise("less")
less_equal = _elementwise("less_equal")
greater = _elementwise("greater")
greater_equal = _elementwise("greater_equal")
isnan = _elementwise("isnan")
isinf = _elementwise("isinf")
isfinite = _elementwise("isfinite")
where = _elementwise("where")
logical_and = _elementwise("logical_and")
logical_or = _elementwise("logical_or")
logical_xor = _elementwise("logical_xor")
logical_not = _elementwise("logical_not")
bitwise_and = _elementwise("bitwise_and")
bitwise_or = _elementwise("bitwise_or")
bitwise_xor = _elementwise("bitwise_xor")
invert = _elementwise("invert")
left_shift = _elementwise("left_shift")
right_shift = _elementwise("right_shift")

# The methods of a value


def _method(method: Callable[..., Value]) -> Operation[...]:
    def function(x: Any, /, *args: Any, **kwargs: Any) -> Value:
        return method(lift(x), *args, **kwargs)

    function.__name__ = function.__qualname__ = method.__name__
    function.__doc__ = f"As `numpy.{method.__name__}`."
    function.__dict__["__signature__"] = inspect.signature(method)
    return operation(function)


astype = _method(Value.astype)
clip = _method(Value.clip)
round = _method(Value.round)
dot = _method(Value.dot)
ravel = _method(Value.ravel)
squeeze = _method(Value.squeeze)
swapaxes = _method(Value.swapaxes)
sum = _method(Value.sum)
prod = _method(Value.prod)
min = _method(Value.min)
max = _method(Value.max)
mean = _method(Value.mean)
var = _method(Value.var)
std = _method(Value.std)
any = _method(Value.any)
all = _method(Value.all)
argmin = _method(Value.argmin)
argmax = _method(Value.argmax)
cumsum = _method(Value.cumsum)
cumprod = _method(Value.cumprod)
argsort = _method(Value.argsort)


@operation
def logsumexp(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """`log(sum(exp(x)))`, without overflow."""
    return lift(x)._reduce("logsumexp", axis, keepdims)


@operation
def norm(x: Any, ord: int | None = None, axis: Axes = None, keepdims: bool = False) -> Any:
    """The root of the sum of squares, or with an `ord` of 1 and one axis, the sum of magnitudes."""
    x = lift(x)
    if ord is not None and (ord not in (1, 2) or len(x._axes(axis)) != 1):
        raise UsageError(f"norm's ord must be None, or along one axis 1 or 2, not {ord!r}")
    # A 16-bit float has no room for squares.
    real = x if x.dtype == np.float32 else x.astype(np.float32 if _is_half(x) else np.float64)
    powers = abs(real) if ord == 1 else real * real
    total = powers.sum(axis, keepdims=keepdims)
    return (total if ord == 1 else total._root()).astype(x.dtype if _is_half(x) else real.dtype)


def _is_half(x: Value) -> bool:
    return x.dtype.itemsize == 2 and x.dtype.kind not in "iu"


@operation
def sort(x: Any, axis: int = -1, *, descending: bool = False) -> Any:
    return take_along_axis(x, argsort(x, axis, descending=descending), axis)


# Products


@operation
def matmul(x: Any, y: Any) -> Any:
    return lift(x) @ y


@operation
def outer(x: Any, y: Any) -> Any:
    return ravel(x)[:, None] * ravel(y)


@untyped_operation
def einsum(subscripts: str, *operands: Any) -> Any:
    equation = to_text("subscripts", subscripts)
    graph, values = traced_graph(), [lift(each) for each in operands]
    result = graph._promoting(lambda x: graph._apply(_native.einsum, equation, x), values)
    return values[0]._view_or_copy(result) if len(values) == 1 and result.ndim else result


# New tensors. Unlike NumPy's, `zeros` and `ones` are float32 by default.


@untyped_operation
def arange(
    start: DimLike, stop: DimLike | None = None, step: int = 1, dtype: DTypeLike = np.int64
) -> Any:
    """The bounds and the step are integers or dimensions."""
    graph = traced_graph()
    first, end = (0, start) if stop is None else (start, stop)
    bounds = to_dim(first), to_dim(end), to_integer("step", step)
    return graph._apply(_native.arange, graph._native, *bounds).astype(dtype)


@untyped_operation
def full(shape: ShapeLike, fill_value: Any, dtype: DTypeLike | None = None) -> Any:
    fill = lift(fill_value)
    return fill.astype(fill.dtype if dtype is None else dtype)._broadcast(shape).copy()


def zeros(shape: ShapeLike, dtype: DTypeLike = np.float32) -> Any:
    return full(shape, 0, dtype)


def ones(shape: ShapeLike, dtype: DTypeLike = np.float32) -> Any:
    return full(shape, 1, dtype)


@operation
def full_like(x: Any, fill_value: Any, dtype: DTypeLike | None = None) -> Any:
    x = lift(x)
    return full(x.shape, fill_value, x.dtype if dtype is None else dtype)._detached()


@operation
def zeros_like(x: Any, dtype: DTypeLike | None = None) -> Any:
    return full_like(x, 0, dtype)


@operation
def ones_like(x: Any, dtype: DTypeLike | None = None) -> Any:
    return full_like(x, 1, dtype)


def _diagonals(x: Value) -> Any:
    """At each position of the last two axes, the column less the row."""
    if x.ndim < 2:
        raise ModelError(f"a triangle needs two or more axes, not {x!r}")
    return arange(x.shape[-1]) - arange(x.shape[-2])[:, None]


@operation
def tril(x: Any, k: int = 0) -> Any:
    return where(_diagonals(lift(x)) <= k, x, False)


@operation
def triu(x: Any, k: int = 0) -> Any:
    return where(_diagonals(lift(x)) >= k, x, False)


# Shapes


@operation
def reshape(x: Any, shape: ShapeLike) -> Any:
    return lift(x).reshape(shape)


@operation
def transpose(x: Any, axes: Axes = None) -> Any:
    return lift(x).transpose(axes)


@operation
def moveaxis(x: Any, source: int | Sequence[int], destination: int | Sequence[int]) -> Any:
    x = lift(x)
    sources, destinations = x._axes(source), x._axes(destination)
    if len(sources) != len(destinations) or len(set(destinations)) != len(destinations):
        raise ModelError(f"moveaxis: cannot move axes {source} of {x!r} to {destination}")
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources, strict=True)):
        order.insert(place, axis)
    return x.transpose(order)


@operation
def expand_dims(x: Any, axis: int | Sequence[int]) -> Any:
    x = lift(x)
    count = len(to_list(axis))
    return moveaxis(x.reshape((1,) * count + x.shape), range(count), axis)


@operation
def broadcast_to(x: Any, shape: ShapeLike) -> Any:
    dims = to_dims(shape)
    return lift(x)._view(lambda base: base._broadcast(dims))


@operation
def flip(x: Any, axis: Axes = None) -> Any:
    x = lift(x)
    axes = x._axes(axis)
    return x[tuple(slice(None, None, -1 if each in axes else 1) for each in range(x.ndim))]


@operation
def repeat(x: Any, repeats: DimLike, axis: int | None = None) -> Any:
    """Each element the same number of times."""
    x = ravel(x) if axis is None else lift(x)
    (at,) = x._axes(0 if axis is None else axis)
    before, size, after = x.shape[:at], x.shape[at], x.shape[at + 1 :]
    count = x.graph._dim(to_dim(repeats))
    copies = broadcast_to(expand_dims(x, at + 1), (*before, size, count, *after))
    return copies.reshape((*before, size * count, *after)).copy()


@operation
def concatenate(arrays: Sequence[Any], axis: int = 0) -> Any:
    graph, at = traced_graph(), to_integer("axis", axis)
    parts = [lift(each) for each in arrays]
    return graph._promoting(lambda x: graph._apply(_native.concatenate, x, at), parts)


@operation
def stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    return concatenate([expand_dims(each, axis) for each in arrays], axis)


@untyped_operation
def split(x: Any, indices_or_sections: int | Sequence[DimLike], axis: int = 0) -> Any:
    x = lift(x)
    (at,) = x._axes(to_integer("axis", axis))
    leading = (slice(None),) * at
    if is_several(indices_or_sections):
        cuts = [0, *to_list(indices_or_sections), None]
        return [x[(*leading, slice(*ends))] for ends in pairwise(cuts)]
    count = to_integer("the number of sections", indices_or_sections, lowest=1)
    size = x.shape[at]
    if isinstance(size, int) and size % count:
        raise ModelError(f"split: cannot divide axis {axis} of {x!r} into {count} equal parts")
    sections = x._reshaped((*x.shape[:at], count, size // count, *x.shape[at + 1 :]), is_view=True)
    return [sections[(*leading, section)] for section in range(count)]


def pairs_for(x: Value, what: str, given: Any) -> list[list[Any]]:
    """For each axis, what NumPy's `pad` takes `given` to mean before and after it."""
    listed = [to_list(each) for each in to_list(given)]
    if len(listed) == 2 and not builtins.any(map(is_several, given)):
        listed = [to_list(given)]
    pairs = [each * 2 if len(each) == 1 else each for each in listed]
    if len(pairs) not in (1, x.ndim) or builtins.any(len(pair) != 2 for pair in pairs):
        raise UsageError(f"{what} must have one or two numbers for each axis, not {given!r}")
    return pairs * (x.ndim if len(pairs) == 1 else 1)


@operation
def pad(x: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = False) -> Any:
    """With one value, which is zero by default."""
    if mode != "constant":
        raise UsageError(f'pad has only the mode "constant", not {mode!r}')
    x = lift(x)
    widths = [to_dim(width) for pair in pairs_for(x, "pad_width", pad_width) for width in pair]
    return x.graph._apply(_native.pad, x, widths, lift(constant_values))


# Indexing


@operation
def take(x: Any, indices: Any, axis: int | None = None) -> Any:
    x = ravel(x) if axis is None else lift(x)
    at = 0 if axis is None else to_integer("axis", axis)
    return x.graph._apply(_native.take, x, [lift(indices)], at)


@operation
def take_along_axis(x: Any, indices: Any, axis: int = -1) -> Any:
    operands = lift(x), lift(indices)
    return traced_graph()._apply(_native.take_along_axis, *operands, to_integer("axis", axis))


@operation
def put_along_axis(
    x: Any, indices: Any, values: Any, axis: int = -1, *, combine: str | None = None
) -> Any:
    """A copy of `x` with `values` where `take_along_axis` would read.

    The last value for an element wins, unless they all `combine` with it by "add", "multiply",
    "minimum" or "maximum".
    """
    operands = lift(x), lift(indices), lift(values)
    function = None if combine is None else to_text("combine", combine)
    at = to_integer("axis", axis)
    return traced_graph()._apply(_native.put_along_axis, *operands, at, function)
