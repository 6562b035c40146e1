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
    "view_copy",
)
# fmt: on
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


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """Random operators stay whole, so that a seed gives the numbers that it gives in eager mode."""
    table = dict(core_aten_decompositions().items())
    table |= get_decompositions([getattr(_ATEN, name) for name in _BEYOND_CORE])
    for name in _ATTENTION_BACKWARDS:
        operator = getattr(_ATEN, name).default
        table[operator] = functools.partial(_to_attention_backward, operator)
    return {
        operator: rewrite
        for operator, rewrite in table.items()
        if not lowering_of(operator)
        and (torch.Tag.nondeterministic_seeded not in operator.tags or operator._can_decompose())
    }
