"""Which of ATen's operators PyTorch rewrites into simpler ones before Tenweld sees a graph."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from tenweld._torch.operators import lowering_of

_ATEN = torch.ops.aten

# PyTorch's core set keeps these, but it has decompositions for them.
# fmt: off
_BEYOND_CORE = (
    "_batch_norm_no_update", "_batch_norm_with_update_functional", "_fused_rms_norm",
    "_native_batch_norm_legit", "_native_batch_norm_legit_functional", "addmv",
    "batch_norm_backward", "dist", "linalg_vector_norm", "narrow_copy",
    "native_batch_norm", "new_empty_strided", "permute_copy", "unbind_copy", "upsample_bicubic2d",
    "upsample_bilinear2d", "upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d",
    "upsample_trilinear3d", "view_copy",
)
# Optimisers call these on lists of tensors, as `_foreach_add` and so on.
_ON_LISTS = (
    "abs", "add", "addcdiv", "addcmul", "clamp_max", "clamp_min", "copy", "div", "exp", "lerp",
    "maximum", "minimum", "mul", "neg", "norm", "pow", "reciprocal", "rsqrt", "sign", "sqrt", "sub",
    "zero",
)
# fmt: on
# Where the operator on one tensor has another name, or takes its arguments otherwise.
_ON_ONE: dict[str, Callable[..., Any]] = {
    "addcdiv": lambda x, y, z, factor=1: x + factor * (y / z),
    "addcmul": lambda x, y, z, factor=1: x + factor * y * z,
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": lambda x, order=2, dtype=None: torch.linalg.vector_norm(x, order, dtype=dtype),
    "zero": torch.zeros_like,
}
_ATTENTION_BACKWARDS = (
    "_scaled_dot_product_cudnn_attention_backward",
    "_scaled_dot_product_efficient_attention_backward",
    "_scaled_dot_product_flash_attention_backward",
    "_scaled_dot_product_flash_attention_for_cpu_backward",
)

_Gradients = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


def _attention_backward(
    cotangent: torch.Tensor,
    queries: torch.Tensor,
    keys: torch.Tensor,
    values: torch.Tensor,
    mask: torch.Tensor | None,
    causal: bool,
    scale: float | None,
) -> _Gradients:
    """Unlike ATen's, it takes nothing that only PyTorch's own forward kernels compute.

    This body runs only if the operator is left to PyTorch.
    """
    attend = functools.partial(
        torch.nn.functional.scaled_dot_product_attention,
        attn_mask=mask,
        is_causal=causal,
        scale=scale,
        enable_gqa=True,
    )
    found = torch.func.vjp(attend, queries, keys, values)[1](cotangent)
    results = _blank_gradients(cotangent, queries, keys, values)
    for result, gradient in zip(results, found, strict=True):
        result.copy_(gradient)
    return results


def _blank_gradients(cotangent: Any, queries: Any, keys: Any, values: Any, *_: Any) -> _Gradients:
    return torch.empty_like(queries), torch.empty_like(keys), torch.empty_like(values)


_backward = torch.library.custom_op(
    "tenweld::attention_backward", _attention_backward, mutates_args=()
)
_backward.register_fake(_blank_gradients)


def _to_attention_backward(operator: Any, *args: Any, **kwargs: Any) -> Any:
    given = dict(zip((each.name for each in operator._schema.arguments), args, strict=False))
    given |= kwargs
    needs_mask_gradient = given.get("grad_input_mask", [False])[-1]
    if given["dropout_p"] or needs_mask_gradient:
        return NotImplemented
    mask = given.get("attn_mask", given.get("attn_bias"))
    found = _backward(*args[:4], mask, given.get("is_causal", False), given.get("scale"))
    return (*found, None)[: len(operator._schema.returns)]


def _for_each(function: Callable[..., Any], *args: Any, **kwargs: Any) -> list[Any]:
    count = next(len(each) for each in args if isinstance(each, list | tuple))
    columns = [each if isinstance(each, list | tuple) else [each] * count for each in args]
    return [function(*row, **kwargs) for row in zip(*columns, strict=True)]


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """Random operators stay whole, so that a seed gives the numbers that it gives in eager mode."""
    table = dict(core_aten_decompositions().items())
    table |= get_decompositions([getattr(_ATEN, name) for name in _BEYOND_CORE])
    for name in _ATTENTION_BACKWARDS:
        operator = getattr(_ATEN, name).default
        table[operator] = functools.partial(_to_attention_backward, operator)
    for name in _ON_LISTS:
        overloads = getattr(_ATEN, f"_foreach_{name}")
        rewrite = functools.partial(_for_each, _ON_ONE.get(name) or getattr(_ATEN, name))
        # With a tensor of factors, `addcmul` takes one for each of its operands.
        skipped = ("out", "Tensor") if name.startswith("addc") else ("out",)
        table |= {
            getattr(overloads, x): rewrite for x in overloads.overloads() if not x.endswith(skipped)
        }
    return {
        operator: rewrite
        for operator, rewrite in table.items()
        if not lowering_of(operator)
        and (torch.Tag.nondeterministic_seeded not in operator.tags or operator._can_decompose())
    }
