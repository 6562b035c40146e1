"""The IR's ops in NumPy, on intervals that hold every result that docs/numerics.md allows.

Each element has its own interval, so its error is judged by what that element depends on: a sum of
zeros must be zero, however large its neighbours are. An integer's interval is one number, unless it
comes from a float that could be rounded either way.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

FLOATS = {"f32": np.float32, "f64": np.float64, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
INTEGERS = {
    f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)
}
DTYPES = {**FLOATS, **INTEGERS, "bool": np.bool_}
HALVES = ("f16", "bf16")
# The manual's 4 ULP for `exp` and the like, and one each for NumPy's error and for ours here.
FUNCTION_ULPS = 6
# What a sum of any length may lose in f32, as a share of the sum of its terms' magnitudes.
LONG_SUM_ERROR = 1e-5

Axes = tuple[int, ...]
Product = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Bounds:
    """Floats are held as f64. Each has finite ends, is one infinity or NaN, or is unknown."""

    low: np.ndarray
    high: np.ndarray
    dtype: str
    # The axes, counted from the end, along which all elements come from equal operands. Whatever
    # their rounding errors are, they must be equal too.
    tied: frozenset[int] = frozenset()

    @property
    def is_exact(self) -> np.ndarray:
        return (self.low == self.high) | (self.low != self.low)

    @property
    def is_unknown(self) -> np.ndarray:
        """An unknown float may be anything, NaN included."""
        if self.dtype in FLOATS:
            return (self.low == -np.inf) & (self.high == np.inf)
        return self.low != self.high

    @property
    def magnitude(self) -> np.ndarray:
        """Zero where an element is not finite."""
        return finite_part(np.maximum(abs(self.low), abs(self.high)))

    def is_flat(self, axis: int) -> bool:
        if axis < -self.low.ndim or self.low.shape[axis] <= 1 or axis in self.tied:
            return True
        return bool((self.low == self.high.take([0], axis)).all() and self.is_exact.all())

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> "Bounds":
        return Bounds(move(self.low), move(self.high), self.dtype)


def exactly(data: np.ndarray, dtype: str) -> Bounds:
    data = np.asarray(data, np.float64 if dtype in FLOATS else DTYPES[dtype])
    return Bounds(data, data, dtype)


def finite_part(x: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(x), x, 0)


def limits_of(dtype: str) -> tuple[float, float]:
    if dtype in INTEGERS:
        return np.iinfo(DTYPES[dtype]).min, np.iinfo(DTYPES[dtype]).max
    return (-np.inf, np.inf) if dtype in FLOATS else (False, True)


def arithmetic_of(dtype: str) -> str:
    return "f32" if dtype in HALVES else dtype


def epsilon_of(dtype: str) -> float:
    return float(ml_dtypes.finfo(DTYPES[dtype]).eps)


def smallest_of(dtype: str) -> float:
    return float(ml_dtypes.finfo(DTYPES[dtype]).smallest_subnormal)


def round_to(x: np.ndarray, dtype: str) -> np.ndarray:
    if dtype == "bf16":
        # ml_dtypes goes by way of f32, which rounds twice.
        step = np.maximum(np.ldexp(1.0, np.frexp(x)[1] - 8), smallest_of(dtype))
        x = np.rint(x / step) * step
    return np.asarray(x).astype(DTYPES[dtype]).astype(np.float64)


def settled(low: np.ndarray, high: np.ndarray, dtype: str, unknown: np.ndarray) -> Bounds:
    """Gives up on the `unknown` elements, and on floats that may or may not be finite."""
    if dtype in FLOATS:
        is_one = (low == high) | (np.isnan(low) & np.isnan(high))
        unknown = unknown | ~(is_one | (np.isfinite(low) & np.isfinite(high)))
    lowest, highest = (exactly(limit, dtype).low for limit in limits_of(dtype))
    return Bounds(np.where(unknown, lowest, low), np.where(unknown, highest, high), dtype)


def computed(
    low: np.ndarray, high: np.ndarray, dtype: str, unknown: np.ndarray, may_fuse: bool = False
) -> Bounds:
    """Rounds a float. A half may stay in f32, and a product may go into a sum unrounded."""
    for step in dict.fromkeys([arithmetic_of(dtype), dtype]):
        down, up = round_to(low, step), round_to(high, step)
        is_optional = may_fuse or step in HALVES
        low, high = (np.minimum(low, down), np.maximum(high, up)) if is_optional else (down, up)
    return settled(low, high, dtype, unknown)


def widened(
    low: np.ndarray, high: np.ndarray, ulps: float, dtype: str
) -> tuple[np.ndarray, np.ndarray]:
    """No end changes its sign, and zero stays zero."""

    def slack(x: np.ndarray) -> np.ndarray:
        size = abs(finite_part(x))
        return ulps * (epsilon_of(dtype) * size + smallest_of(dtype) * (size > 0))

    down, up = low - slack(low), high + slack(high)
    return np.where(low > 0, np.maximum(down, 0), down), np.where(high < 0, np.minimum(up, 0), up)


def any_unknown(operands: Sequence[Bounds]) -> np.ndarray:
    return functools.reduce(np.logical_or, [x.is_unknown for x in operands])


def erf(x: np.ndarray) -> np.ndarray:
    return np.fromiter(map(math.erf, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


def sigmoid(x: np.ndarray) -> np.ndarray:
    small = np.exp(-abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


# Each of these is monotonic in each operand, so its extremes lie at the ends of the intervals.
ROUNDED_ONCE = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "sqrt": np.sqrt,
    "min": np.minimum,
    "max": np.maximum,
    "neg": np.negative,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
}
APPROXIMATED = {
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "pow": np.power,
    "tanh": np.tanh,
    "erf": erf,
    "sigmoid": sigmoid,
    "atan": np.arctan,
}


def map_floats(fn: str, operands: Sequence[Bounds]) -> Bounds:
    x, y, dtype, unknown = operands[0], operands[-1], operands[0].dtype, any_unknown(operands)
    if fn == "abs":
        low, high = np.maximum(np.maximum(x.low, -x.high), 0), np.maximum(-x.low, x.high)
        return settled(low, high, dtype, unknown)
    if fn in ("sin", "cos"):
        start, width = getattr(np, fn)(x.low), finite_part(x.high - x.low)
        ends = widened(start - width, start + width, FUNCTION_ULPS, arithmetic_of(dtype))
        return computed(*ends, dtype, unknown)
    if fn == "mul" and x is y:
        operands = [map_floats("abs", [x])] * 2
    function = ROUNDED_ONCE.get(fn) or APPROXIMATED[fn]
    corners = [function(*ends) for ends in itertools.product(*((v.low, v.high) for v in operands))]
    low, high = functools.reduce(np.minimum, corners), functools.reduce(np.maximum, corners)
    unknown = unknown | (np.isnan(low) & ~np.isnan(functools.reduce(np.fmin, corners)))
    if fn == "div":
        # The sign of a zero is not tracked.
        is_nan = y.is_exact & np.isnan(low)
        unknown = unknown | ((y.low <= 0) & (y.high >= 0) & ~is_nan)
    if fn == "mul":
        unknown = unknown | (np.isinf(low) & np.isfinite(x.low) & np.isfinite(y.low))
    if fn == "mul" and dtype == "f64":
        # NumPy has rounded this product, which a fused multiply-add does not.
        low, high = widened(low, high, 1, dtype)
    if fn in APPROXIMATED:
        low, high = widened(low, high, FUNCTION_ULPS, arithmetic_of(dtype))
    return computed(low, high, dtype, unknown, may_fuse=fn == "mul")


def shifted(x: np.ndarray, count: np.ndarray, is_left: bool) -> np.ndarray:
    fits = (count >= 0) & (count < 8 * x.itemsize)
    count = np.where(fits, count, 0)
    return np.where(fits, x << count, 0) if is_left else np.where(fits, x >> count, x >> 127)


ON_INTEGERS = {
    **{fn: ROUNDED_ONCE[fn] for fn in ["add", "sub", "mul", "min", "max", "neg"]},
    "abs": np.abs,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "mod": np.mod,
    "rem": np.fmod,
    "div": lambda x, y: (x - np.fmod(x, y)) // y,
    "shl": functools.partial(shifted, is_left=True),
    "shr": functools.partial(shifted, is_left=False),
}


def compared(fn: str, x: Bounds, y: Bounds) -> Bounds:
    if fn in ("lt", "le"):
        holds = np.less if fn == "lt" else np.less_equal
        surely, possibly = holds(x.high, y.low), holds(x.low, y.high)
    else:
        surely = (x.low == y.high) & (x.high == y.low)
        possibly = (x.low <= y.high) & (y.low <= x.high)
    if fn == "ne":
        surely, possibly = ~possibly, ~surely
    return settled(surely, possibly, "bool", any_unknown([x, y]))


def selected(condition: Bounds, x: Bounds, y: Bounds) -> Bounds:
    is_open = condition.is_unknown
    low = np.where(is_open, np.minimum(x.low, y.low), np.where(condition.low, x.low, y.low))
    high = np.where(is_open, np.maximum(x.high, y.high), np.where(condition.low, x.high, y.high))
    return settled(low, high, x.dtype, is_open & (low != low))


def cast(x: Bounds, dtype: str) -> Bounds:
    if dtype == "bool":
        return compared("ne", x, exactly(0, x.dtype))

    def convert(end: np.ndarray) -> np.ndarray:
        if dtype in FLOATS:
            start = end if x.dtype in FLOATS else end.astype(DTYPES[arithmetic_of(dtype)])
            return round_to(start.astype(np.float64), dtype)
        if x.dtype not in FLOATS:
            return end.astype(DTYPES[dtype])
        lowest, highest = limits_of(dtype)
        is_above = end >= float(highest + 1)
        inside = np.where(is_above | np.isnan(end), 0, np.maximum(end, float(lowest)))
        return np.where(is_above, exactly(highest, dtype).low, inside.astype(DTYPES[dtype]))

    return settled(convert(x.low), convert(x.high), dtype, x.is_unknown)


def mapped(fn: str, *operands: Bounds, dtype: str = "") -> Bounds:
    """`dtype` is for a cast."""
    if fn == "cast":
        result = cast(*operands, dtype)
    elif fn == "select":
        result = selected(*operands)
    elif fn in ("eq", "ne", "lt", "le"):
        result = compared(fn, *operands)
    elif operands[0].dtype in FLOATS:
        result = map_floats(fn, operands)
    else:
        value = ON_INTEGERS[fn](*(x.low for x in operands))
        result = settled(value, value, operands[0].dtype, any_unknown(operands))
    axes = range(-result.low.ndim, 0)
    return replace(result, tied=frozenset(a for a in axes if all(x.is_flat(a) for x in operands)))


def transposed(x: Bounds, order: Sequence[int]) -> Bounds:
    tied = {axis - len(order) for axis, old in enumerate(order) if old - len(order) in x.tied}
    return replace(x.moved(lambda end: end.transpose(order)), tied=frozenset(tied))


def joined(parts: Sequence[Bounds], axis: int) -> Bounds:
    ends = zip(*((part.low, part.high) for part in parts), strict=True)
    return Bounds(*(np.concatenate(end, axis) for end in ends), parts[0].dtype)


def summed(
    ends: Sequence[np.ndarray], magnitude: np.ndarray, terms: int, dtype: str, unknown: np.ndarray
) -> Bounds:
    """Adds the error of a sum in any order to its `ends`. `magnitude` sums the terms' sizes."""
    wide = arithmetic_of(dtype)
    # A term may be a product, with a scale folded into it. In f64, NumPy's error is as large.
    share = (terms + 3) * epsilon_of(wide)
    share = share if wide == "f64" else min(share / 2, LONG_SUM_ERROR)
    error = share * magnitude + terms * smallest_of(wide) * (magnitude > 0)
    may_overflow = magnitude > float(np.finfo(DTYPES[wide]).max) / 2
    return computed(ends[0] - error, ends[1] + error, dtype, unknown | may_overflow)


def folded(fn: str, x: Bounds, terms: int, fold: Callable[..., np.ndarray]) -> Bounds:
    """`fold` combines elements of an array, given a NumPy function and its identity."""
    lowest, highest = limits_of(x.dtype)
    identity = {"add": 0, "mul": 1, "min": highest, "max": lowest}[fn]
    ends = [fold(end, ROUNDED_ONCE[fn], identity) for end in (x.low, x.high)]
    unknown = fold(x.is_unknown, np.logical_or, False)
    if x.dtype in FLOATS and fn == "add":
        return summed(ends, fold(x.magnitude, np.add, 0), terms, x.dtype, unknown)
    return settled(*ends, x.dtype, unknown)


def reduced(fn: str, x: Bounds, axes: Axes) -> Bounds:
    def fold(array: np.ndarray, function: np.ufunc, identity: float) -> np.ndarray:
        return function.reduce(array, axes, array.dtype, keepdims=True, initial=identity)

    return folded(fn, x, math.prod(x.low.shape[axis] for axis in axes), fold)


def scanned(fn: str, x: Bounds, axis: int, is_exclusive: bool) -> Bounds:
    def fold(array: np.ndarray, function: np.ufunc, identity: float) -> np.ndarray:
        totals = function.accumulate(array, axis, array.dtype)
        if is_exclusive:
            totals = np.roll(totals, 1, axis)
            np.moveaxis(totals, axis, 0)[:1] = identity
        return totals

    return folded(fn, x, x.low.shape[axis], fold)


def centred(x: Bounds, mean: Bounds, axes: Axes) -> Bounds:
    """`x - mean`, which is zero in a row of equal values."""
    difference = mapped("sub", x, mean)
    uneven = tuple(axis for axis in axes if axis - x.low.ndim not in x.tied)
    lowest, highest = reduced("min", x, uneven).low, reduced("max", x, uneven).high
    is_level = ((lowest == highest) | (not uneven)) & np.isfinite(difference.low)
    return difference.moved(lambda end: np.where(is_level, 0, end))


def as_attention_weights(x: Bounds) -> Bounds:
    """Fused attention scales and rounds its weights at other steps, and may drop tiny ones."""
    low, high = widened(x.low, x.high, FUNCTION_ULPS if x.dtype not in HALVES else 1, x.dtype)
    is_tiny = (low > 0) & (low < np.finfo(DTYPES[arithmetic_of(x.dtype)]).smallest_normal)
    return settled(np.where(is_tiny, 0, low), high, x.dtype, x.is_unknown)


def multiplied(product: Product, x: Bounds, y: Bounds, terms: int) -> Bounds:
    """A matrix product or a convolution."""

    def meet(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        if not (left.any() and right.any()):
            return np.False_
        return product(left.astype(np.float32), right.astype(np.float32)) > 0

    def everywhere(v: Bounds) -> np.ndarray:
        return np.ones(v.low.shape, bool)

    unknown = meet(x.is_unknown, everywhere(y)) | meet(everywhere(x), y.is_unknown)
    if x.dtype not in FLOATS:
        value = product(x.low, y.low)
        return settled(value, value, x.dtype, unknown)

    def has_no_sign(v: Bounds) -> np.ndarray:
        return (v.low <= 0) & (v.high >= 0) & ~v.is_exact

    def radius(v: Bounds) -> np.ndarray:
        return finite_part(v.high - v.low) / 2

    unknown = unknown | meet(np.isinf(x.low), has_no_sign(y))
    unknown = unknown | meet(has_no_sign(x), np.isinf(y.low))
    middle = product(x.low + radius(x), y.low + radius(y))
    spread = product(radius(x), y.magnitude) + product(x.magnitude, radius(y))
    ends = [middle - spread, middle + spread]
    return summed(ends, product(x.magnitude, y.magnitude), terms, x.dtype, unknown)


def convolved(x: Bounds, w: Bounds, strides: Axes, dilations: Axes, groups: int) -> Bounds:
    *taps, channels, results = w.low.shape
    slides = list(zip(x.low.shape[1:-1], taps, strides, dilations, strict=True))
    windows = [max((size - (n - 1) * gap - 1) // step + 1, 0) for size, n, step, gap in slides]
    shape = (len(x.low), *windows, results)
    pixels = math.prod(shape[:-1])

    def product(image: np.ndarray, weights: np.ndarray) -> np.ndarray:
        total = np.zeros((groups, pixels, results // groups), image.dtype)
        for tap in np.ndindex(*taps):
            reach = zip(tap, windows, strides, dilations, strict=True)
            seen = image[
                (..., *(slice(t * d, t * d + n * s, s) for t, n, s, d in reach), slice(None))
            ]
            columns = weights[tap].reshape(channels, groups, results // groups).swapaxes(0, 1)
            total += seen.reshape(pixels, groups, channels).swapaxes(0, 1) @ columns
        return total.swapaxes(0, 1).reshape(shape)

    result = multiplied(product, x, w, math.prod(taps) * channels)
    spatial = frozenset(range(1 - len(shape), -1))
    return replace(result, tied=spatial) if all(map(x.is_flat, spatial)) else result


def in_order(x: Bounds, axis: int, is_descending: bool) -> Bounds:
    """The sorted elements."""
    low, high = x.low, x.high
    if x.dtype in FLOATS:
        # The keys may be rounded where the elements are not, so near neighbours can change places.
        low, high = np.where(x.is_exact, [low, high], widened(low, high, 1, x.dtype))
        high = np.where(x.is_unknown, np.nan, high)
    ends = (np.sort(end, axis) for end in (low, high))
    return settled(*(np.flip(e, axis) if is_descending else e for e in ends), x.dtype, np.False_)


def order_of(x: Bounds, axis: int, is_descending: bool) -> Bounds:
    """The coordinates that sort the elements."""
    order = np.argsort(np.flip(x.low, axis) if is_descending else x.low, axis, kind="stable")
    if is_descending:
        order = x.low.shape[axis] - 1 - np.flip(order, axis)
    return settled(order, order, "i64", ~x.is_exact.all(axis, keepdims=True))


def scattered(fn: str, x: Bounds, updates: Bounds, axis: int, places: Sequence[int]) -> Bounds:
    result = x.moved(np.copy)
    for step, place in enumerate(places):
        new = updates.moved(functools.partial(np.take, indices=step, axis=axis))
        if fn:
            new = mapped(
                fn, result.moved(functools.partial(np.take, indices=place, axis=axis)), new
            )
        np.moveaxis(result.low, axis, 0)[place] = new.low
        np.moveaxis(result.high, axis, 0)[place] = new.high
    return result


def departure(actual: np.ndarray, expected: Bounds) -> str | None:
    """How `actual` leaves its bounds, if it does."""
    low, high = expected.low, expected.high
    if (actual.shape, actual.dtype) != (low.shape, DTYPES[expected.dtype]):
        return f"is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(low.shape)}"
    # A bool is read as its byte, which must be 0 or 1.
    got = actual.view(np.uint8) if expected.dtype == "bool" else exactly(actual, expected.dtype).low
    is_wrong = ~(((low <= got) & (got <= high)) | ((got != got) & (low != low)))
    if expected.dtype in FLOATS:
        is_wrong &= ~expected.is_unknown
    if is_wrong.any():
        at = tuple(np.argwhere(is_wrong)[0].tolist())
        return (
            f"is wrong in {is_wrong.sum()} of {got.size} elements: "
            f"{got[at]} at {list(at)} is not in [{low[at]}, {high[at]}]"
        )
    for axis in expected.tied if got.size else []:
        if not np.array_equal(got, np.broadcast_to(got.take([0], axis), got.shape), equal_nan=True):
            return f"varies along axis {axis + got.ndim}, though its operands do not"
    return None
