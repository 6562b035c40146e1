"""The table of lowerings, and what their families share.

A lowering takes a `Result`, and then the operator's arguments, with values for tensors and with
dimensions for symbolic sizes. What it returns is cast to the traced type, and gains or loses axes
of size 1 as needed. Of several results, one may be a function, which is called only if it is used.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import fx

from tenweld import _native
from tenweld._errors import ModelError
from tenweld._grad import gradients
from tenweld._jit.context import lift
from tenweld._jit.graph import Value, kind_of
from tenweld._model.arrays import dtype_named
from tenweld._numpy.table import along

# A key names an overload, as "aten::max.dim" does, or all of an operator's others: "aten::add".
LOWERINGS: dict[str, Callable[..., Any]] = {}

# fmt: off
_DTYPE_NAMES = {
    torch.bool: "bool", torch.int8: "i8", torch.int16: "i16", torch.int32: "i32",
    torch.int64: "i64", torch.uint8: "u8", torch.uint16: "u16", torch.uint32: "u32",
    torch.uint64: "u64", torch.bfloat16: "bf16", torch.float16: "f16", torch.float32: "f32",
    torch.float64: "f64",
}
# fmt: on

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Result(NamedTuple):
    """The traced type of a node's result, or of its first one."""

    dtype: np.dtype[Any]
    shape: tuple[Any, ...]
    node: fx.Node


def lowers(*names: str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        LOWERINGS.update({name if "::" in name else f"aten::{name}": function for name in names})
        return function

    return register


def lowering_of(target: Any) -> Callable[..., Any] | None:
    if not isinstance(target, torch._ops.OpOverload):
        return None
    schema = target._schema
    if any(each.is_out for each in schema.arguments):
        return None
    overload = f"{schema.name}.{schema.overload_name or 'default'}"
    return LOWERINGS.get(overload) or LOWERINGS.get(schema.name)


def dtype_of(dtype: torch.dtype) -> np.dtype[Any]:
    if dtype not in _DTYPE_NAMES:
        raise ModelError(f"the type {dtype} is not supported")
    return dtype_named(_DTYPE_NAMES[dtype])


def wide(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type of the arithmetic: PyTorch computes 16-bit floats in f32, and rounds once."""
    return np.dtype(np.float32) if kind_of(dtype) == "f" and dtype.itemsize == 2 else dtype


def cast(operand: Any, dtype: np.dtype[Any]) -> Value:
    """As PyTorch casts: a number that a narrow integer type cannot hold wraps around."""
    x = lift(operand)
    if dtype.kind in "iu" and dtype.itemsize < 8:
        x = x.astype(np.int32 if kind_of(x.dtype) == "f" and dtype.itemsize < 4 else x.dtype)
    return x.astype(dtype)


def widened(x: Value) -> Value:
    return x.astype(wide(x.dtype))


def fitted(x: Value, shape: Sequence[Any]) -> Value:
    """`x`, ready to broadcast to `shape`.

    PyTorch's guards may make two formulas equal that Tenweld cannot prove so.
    """
    for axis in range(-min(x.ndim, len(shape)), 0):
        size, wanted = x.shape[axis], shape[axis]
        if isinstance(size, int) and isinstance(wanted, int):
            continue
        if size != wanted and size != 1:
            x = cut_to(x, x.ndim + axis, wanted)
    return x


def cut_to(x: Value, axis: int, size: Any) -> Value:
    """The first `size` elements along `axis`, which has at least that many."""
    part = along(x, axis, None, size)
    return part.reshape((*x.shape[:axis], size, *x.shape[axis + 1 :]))


def spread(operand: Any, shape: Sequence[Any]) -> Value:
    return fitted(lift(operand), shape)._broadcast(shape)


def axes_of(x: Value, dim: int | Sequence[int] | None) -> list[int]:
    """No axes stand for all, and a scalar may be given the axis 0 or -1."""
    is_all = dim is None or not x.ndim or (not isinstance(dim, int) and not dim)
    return x._axes(None if is_all else dim)


def with_axis(x: Value) -> Value:
    """A scalar as a vector, for operators along one axis."""
    return x if x.ndim else x[None]


def pull_back(forward: Callable[..., Value], cotangent: Value, *inputs: Value) -> list[Value]:
    """A backward operator, by Tenweld's own differentiation of the forward one."""
    roots = [each.graph._apply(_native.variable, each) for each in inputs]
    output = forward(*roots)
    found: list[Value] = gradients(
        output, roots, fitted(cotangent, output.shape).astype(output.dtype)
    )
    return found
