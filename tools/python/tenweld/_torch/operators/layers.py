"""Matrix products, norms and attention."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tenweld import _layers, _ops
from tenweld._errors import ModelError
from tenweld._jit.graph import Value
from tenweld._torch.operators.table import (
    Result,
    cast,
    fitted,
    lowers,
    pull_back,
    spread,
    wide,
    widened,
    with_axis,
)

# Products


@lowers("mm.default", "bmm.default")
def matmul(result: Result, x: Value, y: Value) -> Value:
    return x @ fitted(y, (*x.shape[:-2], x.shape[-1], y.shape[-1]))


@lowers("addmm.default")
def addmm(
    result: Result, bias: Value, x: Value, y: Value, *, beta: Any = 1, alpha: Any = 1
) -> Value:
    def scaled(term: Value, factor: Any) -> Value:
        is_one = isinstance(factor, int | float) and factor == 1
        return widened(term) if is_one else widened(term) * cast(factor, wide(result.dtype))

    product = fitted(scaled(matmul(result, x, y), alpha), result.shape)
    # A factor of 0 drops the bias, even where that is NaN.
    is_dropped = isinstance(beta, int | float) and beta == 0
    return product if is_dropped else product + fitted(scaled(bias, beta), result.shape)


# Norms


def _softmax(function: Any, result: Result, x: Value, dim: int, half_to_float: bool) -> Any:
    return function(with_axis(x.astype(result.dtype)), dim)


lowers("_softmax")(functools.partial(_softmax, _layers.softmax))
lowers("_log_softmax")(functools.partial(_softmax, _layers.log_softmax))


def _statistics(x: Value, axes: Sequence[int], epsilon: float) -> list[Callable[[], Any]]:
    """The mean and the reciprocal deviation, which a norm saves for its backward pass."""
    return [
        lambda: x.mean(axes, keepdims=True),
        lambda: _ops.rsqrt(x.var(axes, keepdims=True) + epsilon),
    ]


def _all_wide(x: Value, *parameters: Value | None) -> list[Any]:
    return [each if each is None else each.astype(wide(x.dtype)) for each in (x, *parameters)]


@lowers("native_layer_norm")
def layer_norm(
    result: Result, x: Value, sizes: Sequence[Any], scale: Any, bias: Any, epsilon: float
) -> Any:
    axes = range(x.ndim - len(sizes), x.ndim)
    x, *rest = _all_wide(x, scale, bias)
    rest = [each if each is None else fitted(each, x.shape) for each in rest]
    normed = _layers.layer_norm(x, *rest, axis=axes, epsilon=epsilon)
    return normed, *_statistics(x, axes, epsilon)


@lowers("native_group_norm")
def group_norm(
    result: Result,
    x: Value,
    scale: Any,
    bias: Any,
    batch: Any,
    channels: Any,
    area: Any,
    groups: int,
    epsilon: float,
) -> Any:
    x, scale, bias = _all_wide(x, scale, bias)
    normed = _layers.group_norm(x, groups, scale, bias, epsilon=epsilon)
    grouped = x.reshape((x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))
    return normed, *_statistics(grouped, range(2, grouped.ndim), epsilon)


@lowers("_native_batch_norm_legit_no_training")
def batch_norm(
    result: Result,
    x: Value,
    scale: Any,
    bias: Any,
    mean: Value,
    variance: Value,
    momentum: float,
    epsilon: float,
) -> Any:
    normed = _layers.batch_norm(*_all_wide(x, scale, bias, mean, variance), epsilon=epsilon)
    # Only a GPU's kernel saves anything.
    if result.node.meta["val"][1].numel() == 0:
        return normed, spread(0, (0,)), spread(0, (0,))
    return normed, mean, lambda: _ops.rsqrt(widened(variance) + epsilon)


# Attention


def _attend(
    queries: Value, keys: Value, values: Value, mask: Value | None, causal: bool, scale: Any
) -> Any:
    if mask is not None:
        mask = fitted(mask, (*queries.shape[:-1], keys.shape[-2]))
    values = fitted(values, (*keys.shape[:-1], values.shape[-1]))
    return _layers.attention(queries, keys, values, mask, causal=causal, scale=scale)


@lowers(
    "_scaled_dot_product_flash_attention_for_cpu", "_scaled_dot_product_flash_attention.default"
)
def flash_attention(
    result: Result,
    queries: Value,
    keys: Value,
    values: Value,
    dropout: float = 0,
    causal: bool = False,
    debug: bool = False,
    *,
    attn_mask: Value | None = None,
    scale: Any = None,
) -> Any:
    if dropout:
        raise ModelError("dropout inside attention is not supported")
    return [_attend(queries, keys, values, attn_mask, causal, scale)]


@lowers("_scaled_dot_product_efficient_attention", "_scaled_dot_product_cudnn_attention")
def biased_attention(
    result: Result,
    queries: Value,
    keys: Value,
    values: Value,
    bias: Value | None,
    saves_sums: bool,
    *flags: Any,
    scale: Any = None,
) -> Any:
    return flash_attention(result, queries, keys, values, *flags, attn_mask=bias, scale=scale)


@lowers("tenweld::attention_backward")
def attention_backward(
    result: Result, cotangent: Value, queries: Value, keys: Value, values: Value, *rest: Any
) -> Any:
    return pull_back(lambda *inputs: _attend(*inputs, *rest), cotangent, queries, keys, values)
