"""Functions of each position that the C API does not have, as formulas over those that it has."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tenweld import _ops
from tenweld._errors import UsageError
from tenweld._jit.context import lift
from tenweld._jit.graph import Value
from tenweld._model.arrays import to_dtype_number
from tenweld._numpy import onnx
from tenweld._numpy.indexing import as_elements, nonzero
from tenweld._numpy.table import array, common, implements, is_float, real, where


def _of_floats(*ufuncs: np.ufunc) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    """The formula gets floats of one type. It works on 16-bit floats in f32, and rounds once."""

    def register(formula: Callable[..., Value]) -> Callable[..., Value]:
        @functools.wraps(formula)
        def function(*operands: Any) -> Value:
            values = [real(each) for each in common(*operands)]
            dtype = values[0].dtype
            working = np.float32 if dtype.itemsize == 2 else dtype
            return formula(*(each.astype(working) for each in values)).astype(dtype)

        return implements(*ufuncs)(function)

    return register


def _bit_cast(x: Value, dtype: Any) -> Value:
    return onnx.call("BitCast", [x], to=to_dtype_number(dtype))[0]


def bits_of(x: Value) -> Value:
    return _bit_cast(x, np.dtype(f"i{x.dtype.itemsize}"))


@implements(np.signbit)
def signbit(x: Any) -> Value:
    return bits_of(real(x)) < 0


@_of_floats(np.copysign)
def copysign(x: Value, y: Value) -> Value:
    return where(signbit(x) == signbit(y), x, -x)


@implements(np.nextafter)
def nextafter(start: Any, goal: Any) -> Value:
    x, y = map(real, common(start, goal))
    bits = bits_of(x)
    stepped = _bit_cast(where((x < y) == (x > 0), bits + 1, bits - 1), x.dtype)
    least = _bit_cast(lift(np.ones((), bits.dtype)), x.dtype)
    moved = where(x == 0, where(y > 0, least, -least), stepped)
    return where(x == y, y, where((x != x) | (y != y), np.nan, moved))


@_of_floats(np.arctan2)
def arctan2(y: Value, x: Value) -> Value:
    is_steep = abs(y) > abs(x)
    top, bottom = where(is_steep, x, y), where(is_steep, y, x)
    # The ratio is at most 1 in size. Two zeros and two infinities have none, but do have an angle.
    are_infinite = _ops.isinf(top)
    top = where(are_infinite, _ops.sign(top), top)
    bottom = where(are_infinite, _ops.sign(bottom), bottom)
    bottom = where(bottom == 0, where(signbit(bottom), -1, 1).astype(x.dtype), bottom)
    angle = _ops.arctan(top / bottom)
    turn = where(signbit(y), -math.pi, math.pi).astype(x.dtype)
    return where(is_steep, turn / 2 - angle, where(signbit(x), turn + angle, angle))


@_of_floats(np.hypot)
def hypot(x: Value, y: Value) -> Value:
    # A power of two brings the squares into range, and changes no digit.
    step = 2.0 ** (np.finfo(x.dtype).maxexp * 3 // 4)
    large, one = _ops.maximum(abs(x), abs(y)), lift(np.ones((), x.dtype))
    scale = where(large > step**0.5, 1 / step, where(large < step**-0.5, step, one))
    length = (_ops.square(x * scale) + _ops.square(y * scale))._root() / scale
    return where(_ops.isinf(x) | _ops.isinf(y), np.inf, length)


@_of_floats(np.cbrt)
def cbrt(x: Value) -> Value:
    # A third is no float, so one step of Newton's method corrects the power.
    guess = copysign(abs(x) ** (1 / 3), x)
    better = guess + (x / (guess * guess) - guess) / 3
    return where((x == 0) | _ops.isinf(x), x, better)


@_of_floats(np.heaviside)
def heaviside(x: Value, at_zero: Value) -> Value:
    return where(x == 0, at_zero, where(x != x, x, (x > 0).astype(x.dtype)))


@_of_floats(np.logaddexp2)
def logaddexp2(x: Value, y: Value) -> Value:
    rest = _ops.log1p(_ops.exp2(-abs(x - y))) / math.log(2)
    return where(x == y, x + 1, _ops.maximum(x, y) + rest)


_of_floats(np.fabs)(abs)
_of_floats(np.deg2rad, np.radians)(lambda x: x * (math.pi / 180))
_of_floats(np.rad2deg, np.degrees)(lambda x: x * (180 / math.pi))
_of_floats(np.rint)(_ops.rint)
implements(np.absolute)(lambda x: abs(lift(x)))
implements(np.positive, np.conjugate)(lambda x: +lift(x))
implements(np.divmod)(lambda x, y: divmod(lift(x), y))
implements(np.float_power)(lambda x, y: lift(x).astype(np.float64) ** lift(y).astype(np.float64))
implements(np.fmax)(lambda x, y: where(_ops.isnan(y) | _ops.greater_equal(x, y), x, y))
implements(np.fmin)(lambda x, y: where(_ops.isnan(y) | _ops.less_equal(x, y), x, y))
implements(np.isposinf)(lambda x: lift(x) == np.inf)
implements(np.isneginf)(lambda x: lift(x) == -np.inf)
implements(np.fix)(_ops.trunc)
implements(np.around)(_ops.round)


@implements(np.modf)
def modf(operand: Any) -> tuple[Value, Value]:
    x = real(operand)
    whole = _ops.trunc(x)
    return copysign(where(_ops.isinf(x), 0, x - whole), x), whole


@implements(np.sinc)
def sinc(x: Any) -> Value:
    angle = real(x) * math.pi
    return where(angle == 0, 1, _ops.sin(angle) / where(angle == 0, 1, angle))


@implements(np.clip)
def clip(
    a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Value:
    return array(a).clip(min if a_min is None else a_min, max if a_max is None else a_max)


@implements(np.where)
def choose(condition: Any, *choices: Any) -> Value | tuple[Value, ...]:
    return array(_ops.where(condition, *choices)) if choices else nonzero(condition)


@implements(np.select)
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Value:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise UsageError("select needs one choice for each condition, and at least one")
    *choices, result = common(*choicelist, default)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = where(condition, choice, result)
    return result


@implements(np.nan_to_num, view=True)
def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Value:
    result = given = array(x)
    if is_float(given):
        infinity = np.array(np.inf, given.dtype)
        most = (infinity.view(f"u{infinity.itemsize}") - 1).astype(f"u{infinity.itemsize}")
        highest = lift(most.view(given.dtype))
        for is_hit, fill in (
            (given != given, nan),
            (given == np.inf, highest if posinf is None else posinf),
            (given == -np.inf, -highest if neginf is None else neginf),
        ):
            result = where(is_hit, as_elements(fill, given.dtype), result)
    if copy:
        return result._detached()
    given[...] = result
    return given


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Value:
    x, y = lift(a), lift(b) * 1.0
    is_near: Value = (abs(x - y) <= atol + rtol * abs(y)) & _ops.isfinite(y) | (x == y)
    return is_near | (x != x) & (y != y) if equal_nan else is_near


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Value:
    return isclose(a, b, rtol, atol, equal_nan).all()


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Value:
    x, y = array(a1), array(a2)
    if x.shape != y.shape:
        return lift(False)
    return ((x == y) | (x != x) & (y != y) if equal_nan else x == y).all()


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Value:
    point = array(x)
    result = _ops.zeros_like(point)
    for coefficient in array(p):
        result = result * point + coefficient
    return result
