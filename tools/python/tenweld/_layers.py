"""The layers of neural networks. Images are `[N, C, ...]`, as in ONNX and PyTorch."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from tenweld import _native
from tenweld._arguments import to_integer, to_integers, to_list, to_real
from tenweld._errors import UsageError
from tenweld._jit import operation
from tenweld._jit.context import lift, traced_graph
from tenweld._jit.graph import Axes, Value

# fmt: off
__all__ = [
    "attention", "avg_pool", "batch_norm", "conv", "conv_transpose", "gelu", "group_norm",
    "layer_norm", "log_softmax", "max_pool", "rms_norm", "softmax",
]
# fmt: on

# One number for all the axes that follow `[N, C]`, or one for each.
Sizes: TypeAlias = int | Sequence[int]
# As `Sizes`, but an axis may also have a pair: the padding before it and after it.
Padding: TypeAlias = int | Sequence[int | Sequence[int]]

_EPSILON = 1e-5


def _optional(operand: Any) -> Value | None:
    return None if operand is None else lift(operand)


@operation
def gelu(x: Any, approximate: str = "none") -> Any:
    """`approximate` is "none" or "tanh"."""
    if approximate not in ("none", "tanh"):
        raise UsageError(f'approximate must be "none" or "tanh", not {approximate!r}')
    return traced_graph()._map("gelu" if approximate == "none" else "gelu_tanh", x)


@operation
def softmax(x: Any, axis: Axes = -1) -> Any:
    x = lift(x)
    return x.graph._apply(_native.softmax, x, x._axes(axis))


@operation
def log_softmax(x: Any, axis: Axes = -1) -> Any:
    x = lift(x)
    return x.graph._apply(_native.log_softmax, x, x._axes(axis))


@operation
def layer_norm(
    x: Any, scale: Any = None, bias: Any = None, *, axis: Axes = -1, epsilon: float = _EPSILON
) -> Any:
    x = lift(x)
    operands = x, _optional(scale), _optional(bias)
    return x.graph._apply(_native.layer_norm, *operands, x._axes(axis), to_real("epsilon", epsilon))


@operation
def rms_norm(x: Any, scale: Any = None, *, axis: Axes = -1, epsilon: float = _EPSILON) -> Any:
    x = lift(x)
    operands = x, _optional(scale)
    return x.graph._apply(_native.rms_norm, *operands, x._axes(axis), to_real("epsilon", epsilon))


@operation
def group_norm(
    x: Any, groups: int, scale: Any = None, bias: Any = None, *, epsilon: float = _EPSILON
) -> Any:
    """With a group for each channel, it is an instance norm."""
    operands = lift(x), _optional(scale), _optional(bias)
    numbers = to_integer("groups", groups), to_real("epsilon", epsilon)
    return traced_graph()._apply(_native.group_norm, *operands, *numbers)


@operation
def batch_norm(
    x: Any,
    scale: Any = None,
    bias: Any = None,
    mean: Any = None,
    variance: Any = None,
    *,
    epsilon: float = _EPSILON,
) -> Any:
    """Without `mean` and `variance`, those of the batch are used."""
    operands = lift(x), *map(_optional, (scale, bias, mean, variance))
    return traced_graph()._apply(_native.batch_norm, *operands, to_real("epsilon", epsilon))


@operation
def attention(
    queries: Any,
    keys: Any,
    values: Any,
    mask: Any = None,
    *,
    causal: bool = False,
    scale: Any = None,
) -> Any:
    """`softmax(scale * queries @ keys.mT + mask) @ values`, each `[..., heads, length, size]`.

    Several heads of the queries may share one of the keys and values. `scale` is by default one
    over the root of the size. A bool `mask` is true where a key is seen. With `causal`, query n
    sees the keys up to n. A query that sees none gives zeros.
    """
    operands = *map(lift, (queries, keys, values)), _optional(mask), _optional(scale)
    return traced_graph()._apply(_native.attention, *operands, bool(causal))


def _for_each_axis(what: str, given: object, x: Value) -> list[Any]:
    count = max(x.ndim - 2, 1)
    listed = to_list(given)
    if len(listed) not in (1, count):
        raise UsageError(f"{what} must have 1 or {count} entries for {x!r}, not {given!r}")
    return listed * (count // len(listed))


def _slides(
    x: Value, stride: Sizes, dilation: Sizes, padding: Padding, extra: Sizes = 0
) -> list[_native.Slide]:
    columns = {"stride": stride, "dilation": dilation, "output_padding": extra}
    steps = [to_integers(what, _for_each_axis(what, each, x)) for what, each in columns.items()]
    slides = []
    for step, gap, more, sides in zip(*steps, _for_each_axis("padding", padding, x), strict=True):
        widths = to_integers("padding", sides)
        if len(widths) not in (1, 2):
            raise UsageError(f"an axis's padding must be a number or a pair, not {sides!r}")
        slides.append(_native.Slide(step, gap, widths[0], to_integer("padding", widths[-1] - more)))
    return slides


def _convolve(
    op: Callable[..., _native.Value], operands: Sequence[Any], groups: int, *steps: Any
) -> Value:
    x, weights, bias = lift(operands[0]), lift(operands[1]), _optional(operands[2])
    return x.graph._apply(op, x, weights, bias, _slides(x, *steps), to_integer("groups", groups))


@operation
def conv(
    x: Any,
    weights: Any,
    bias: Any = None,
    *,
    stride: Sizes = 1,
    padding: Padding | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Any:
    """A convolution along any number of axes, with `weights` of `[M, C / groups, taps...]`.

    `padding` may also be "valid" for none, or "same", which keeps the sizes at a stride of 1.
    """
    if padding == "same":
        if set(to_integers("stride", stride)) != {1}:
            raise UsageError('the padding "same" needs a stride of 1')
        gaps = _for_each_axis("dilation", dilation, lift(x))
        taps = lift(weights).shape[2:]
        totals = [(count - 1) * gap for count, gap in zip(taps, gaps, strict=False)]
        padding = [(total // 2, total - total // 2) for total in totals]
    sides = 0 if padding == "valid" else padding
    return _convolve(_native.conv, (x, weights, bias), groups, stride, dilation, sides)


@operation
def conv_transpose(
    x: Any,
    weights: Any,
    bias: Any = None,
    *,
    stride: Sizes = 1,
    padding: Padding = 0,
    output_padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Any:
    """The transpose of `conv`, with `weights` of `[C, M / groups, taps...]`."""
    steps = stride, dilation, padding, output_padding
    return _convolve(_native.conv_transpose, (x, weights, bias), groups, *steps)


def _windows(
    x: Value, size: Sizes, stride: Sizes | None, dilation: Sizes, padding: Padding
) -> tuple[Value, list[int], list[_native.Slide]]:
    sizes = to_integers("size", _for_each_axis("size", size, x))
    return x, sizes, _slides(x, sizes if stride is None else stride, dilation, padding)


@operation
def max_pool(
    x: Any,
    size: Sizes,
    *,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> Any:
    """`stride` is by default `size`. With `ceil_mode`, a last window may hang over the end."""
    windows = _windows(lift(x), size, stride, dilation, padding)
    return traced_graph()._apply(_native.max_pool, *windows, bool(ceil_mode))


@operation
def avg_pool(
    x: Any,
    size: Sizes,
    *,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    count_padding: bool = True,
) -> Any:
    """As `max_pool`. With `count_padding`, the padding's zeros are among the elements."""
    windows = _windows(lift(x), size, stride, dilation, padding)
    return traced_graph()._apply(_native.avg_pool, *windows, bool(ceil_mode), bool(count_padding))
