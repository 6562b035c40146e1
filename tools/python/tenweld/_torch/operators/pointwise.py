"""Functions of each position. Operands are cast to the type that PyTorch has promoted to."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes
from torch.fx.node import map_arg

from tenweld import _layers, _ops
from tenweld._jit.context import lift
from tenweld._jit.graph import Dim, Value
from tenweld._numpy.table import demanding, is_float, where
from tenweld._torch.operators.table import Result, cast, dtype_of, fitted, lowers, wide

_Formula = Callable[..., Any]


def _operand(given: Any, result: Result, dtype: np.dtype[Any]) -> Any:
    is_numeric = isinstance(given, Value | Dim | int | float)
    return fitted(cast(given, dtype), result.shape) if is_numeric else given


def _pointwise(*names: str) -> Callable[[_Formula], _Formula]:
    def register(formula: _Formula) -> _Formula:
        def lower(result: Result, *args: Any, **options: Any) -> Any:
            operands = [_operand(each, result, wide(result.dtype)) for each in args]
            return formula(*operands, **options)

        lowers(*names)(lower)
        return formula

    return register


def _comparison(function: _Formula, result: Result, x: Any, y: Any) -> Any:
    fakes = map_arg(result.node.args, lambda node: node.meta["val"])
    kind = ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT
    dtype = dtype_of(elementwise_dtypes(*fakes, type_promotion_kind=kind)[1])
    return function(_operand(x, result, dtype), _operand(y, result, dtype))


# fmt: off
_SAME_NAMES = (
    "bitwise_and", "bitwise_or", "bitwise_xor", "ceil", "cos", "cosh", "erf", "exp", "exp2",
    "expm1", "floor", "log", "log10", "log1p", "log2", "logical_and", "logical_not", "logical_or",
    "logical_xor", "maximum", "minimum", "reciprocal", "relu", "rsqrt", "sigmoid", "silu", "sin",
    "sinh", "sqrt", "tan", "tanh", "trunc",
)
_OTHER_NAMES: dict[str, _Formula] = {
    "__lshift__": _ops.left_shift, "__rshift__": _ops.right_shift, "abs": abs,
    "acos": _ops.arccos, "acosh": _ops.arccosh, "asin": _ops.arcsin, "asinh": _ops.arcsinh,
    "atan": _ops.arctan, "atan2": np.arctan2, "atanh": _ops.arctanh,
    "bitwise_left_shift": _ops.left_shift, "bitwise_not": _ops.invert,
    "bitwise_right_shift": _ops.right_shift, "copysign": np.copysign, "fmax": np.fmax,
    "fmin": np.fmin, "gelu": _layers.gelu, "hypot": np.hypot, "mul": _ops.multiply,
    "neg": _ops.negative, "round": Value.round,
}
_COMPARISONS = {
    "eq": _ops.equal, "ne": _ops.not_equal, "lt": _ops.less, "le": _ops.less_equal,
    "gt": _ops.greater, "ge": _ops.greater_equal,
}
# fmt: on

for _name, _function in (
    {name: getattr(_ops, name) for name in _SAME_NAMES} | _OTHER_NAMES
).items():
    _pointwise(_name)(_function)
for _name, _function in _COMPARISONS.items():
    lowers(_name)(functools.partial(_comparison, _function))

lowers("isnan")(lambda result, x: _ops.isnan(x))
lowers("isinf")(lambda result, x: _ops.isinf(x))
lowers("signbit")(lambda result, x: np.signbit(x))


def _scaled(x: Value, alpha: Any) -> Value:
    return x if isinstance(alpha, int | float) and alpha == 1 else x * cast(alpha, x.dtype)


@_pointwise("add")
def add(x: Value, y: Value, alpha: Any = 1) -> Value:
    return x + _scaled(y, alpha)


@_pointwise("sub")
def sub(x: Value, y: Value, alpha: Any = 1) -> Value:
    return x - _scaled(y, alpha)


def _divisor(y: Value) -> Value:
    return y if is_float(y) else demanding(y, y != 0, "an integer must not be divided by 0")


@_pointwise("div", "true_divide")
def div(x: Value, y: Value, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return x / y
    y = _divisor(y)
    if rounding_mode == "floor":
        return x // y
    return _ops.trunc(x / y) if is_float(x) else (x - _ops.fmod(x, y)) // y


_pointwise("prims::fma")(lambda x, y, z: x * y + z)
_pointwise("remainder")(lambda x, y: x % _divisor(y))
_pointwise("fmod")(lambda x, y: _ops.fmod(x, _divisor(y)))


@lowers("pow")
def power(result: Result, base: Any, exponent: Any) -> Any:
    x, y = (_operand(each, result, wide(result.dtype)) for each in (base, exponent))
    if isinstance(exponent, float) and abs(exponent) == 0.5:
        # PyTorch takes these as roots, which differ from powers at minus infinity.
        return _ops.sqrt(x) if exponent > 0 else _ops.rsqrt(x)
    if x.dtype.kind == "b":
        return x | ~y
    if x.dtype.kind != "i" or (isinstance(exponent, int) and exponent >= 0):
        return x**y
    return where(y >= 0, x ** y.clip(0), where(abs(x) == 1, x ** (y & 1), 0))


@_pointwise("sign")
def sign(x: Value) -> Value:
    """Unlike NumPy's, it gives 0 for NaN."""
    return x if x.dtype.kind == "b" else (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)


@lowers("clamp", "hardtanh")
def clamp(result: Result, x: Value, low: Any = None, high: Any = None) -> Any:
    if result.node.target._schema.name == "aten::hardtanh":
        low, high = -1 if low is None else low, 1 if high is None else high
    x, least, most = (_operand(each, result, wide(result.dtype)) for each in (x, low, high))
    if all(isinstance(each, int | float) and not math.isnan(each) for each in (low, high)):
        return x.clip(least, most)
    raised = x if low is None else _ops.maximum(x, least)
    return raised if high is None else _ops.minimum(raised, most)


@lowers("where.self")
def choose(result: Result, condition: Value, first: Any, second: Any) -> Value:
    choices = (_operand(each, result, result.dtype) for each in (first, second))
    return where(fitted(lift(condition), result.shape), *choices)


@_pointwise("leaky_relu")
def leaky_relu(x: Value, slope: Any = 0.01) -> Value:
    return where(x > 0, x, x * slope)


@_pointwise("elu")
def elu(x: Value, alpha: Any = 1, scale: Any = 1, input_scale: Any = 1) -> Value:
    return where(x > 0, x * scale, _ops.expm1(x * input_scale) * (alpha * scale))
