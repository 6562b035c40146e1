"""How a tensor's elements lie in memory, as far as its traced strides say."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._C._functorch import is_batchedtensor, is_legacy_batchedtensor
from torch.fx.experimental.symbolic_shapes import optimization_hint, statically_known_true

from tenweld._errors import UsageError
from tenweld._jit.graph import Value
from tenweld._numpy.table import arange


def is_known(size: Any, number: Any) -> bool:
    """Whether the two are equal in every call. Unlike `==`, this adds no guard to the graph."""
    return bool(statically_known_true(size == number))


def dense_order(fake: torch.Tensor) -> list[int] | None:
    """The axes, outermost first, if the elements fill a run of memory without gaps or overlaps."""
    order = list(range(fake.ndim))
    if any(is_known(size, 0) for size in fake.shape):
        return order
    # An axis of size 1 may have any stride, and keeps its place.
    long = [axis for axis in order if not is_known(fake.shape[axis], 1)]
    by_stride = sorted(long, key=lambda axis: -optimization_hint(fake.stride(axis)))
    # PyTorch writes a stride with Max(1, size) where it cannot rule out a size of 0.
    plain = clamped = 1
    for axis in reversed(by_stride):
        if not (is_known(fake.stride(axis), plain) or is_known(fake.stride(axis), clamped)):
            return None
        plain, clamped = plain * fake.shape[axis], clamped * torch.sym_max(1, fake.shape[axis])
    for place, axis in zip(long, by_stride, strict=True):
        order[place] = axis
    return order


def inverse_of(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def strided_view(run: Value, shape: Sequence[Any], strides: Sequence[Any], first: Any = 0) -> Value:
    """The elements of the vector `run` that lie `strides` apart, from position `first` on."""
    offsets = run.graph.lift(first)
    for size, stride in zip(shape, strides, strict=True):
        is_repeated = isinstance(stride, int) and stride == 0
        offsets = offsets[..., None] + arange(1 if is_repeated else size) * stride
    return run[offsets]._broadcast(shape)


def with_plain_memory(tangent: torch.Tensor) -> torch.Tensor:
    """No guard has looked at what autograd passes to a backward graph."""
    if is_batchedtensor(tangent) or is_legacy_batchedtensor(tangent):
        raise UsageError("a compiled function's backward pass cannot take a batch of gradients")
    if tangent._is_zerotensor():
        return torch.zeros(tangent.shape, dtype=tangent.dtype, device=tangent.device)
    return tangent.resolve_neg()


def run_of(tensor: torch.Tensor, strides: Sequence[int]) -> torch.Tensor:
    """A vector over the memory of `tensor`, which was traced with `strides`."""
    steps = list(zip(tensor.shape, strides, tensor.stride(), strict=True))
    length = 1 + sum((size - 1) * stride for size, stride, _ in steps) if tensor.numel() else 0
    # A hook may have stored a tensor for the backward pass in another layout.
    if any(size > 1 and stride != actual for size, stride, actual in steps):
        places = torch.arange(length, device=tensor.device).as_strided(tensor.shape, strides)
        return tensor.new_zeros(length).put_(places, tensor)
    return tensor.as_strided((length,), (1,))
