"""Other libraries' tensors and streams, through the DLPack protocol."""

import contextlib
import sys
from typing import Any

import numpy as np

from tenweld import _native
from tenweld._errors import Error, InputError, UsageError

# DLPack's kinds of device for the host's memory, plain and pinned, and for CUDA's, plain and
# managed.
_HOST_KINDS = (1, 3)
_CUDA_KINDS = (2, 13)
# CUDA's handle for its legacy default stream. Zero names it too, but DLPack forbids that.
DEFAULT_STREAM = 1


def is_foreign(value: object) -> bool:
    return hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)


def is_on_gpu(value: object) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _CUDA_KINDS


def _on_its_device(value: Any) -> contextlib.AbstractContextManager[object]:
    """Makes `value`'s GPU current, which PyTorch and CuPy need to export it in the right order."""
    index = value.__dlpack_device__()[1]
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    switch: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
    if torch and isinstance(value, torch.Tensor) and torch.cuda.current_device() != index:
        switch = torch.cuda.device(index)
    elif cupy and isinstance(value, cupy.ndarray):
        switch = cupy.cuda.Device(index)
    return switch


def _export(value: Any, is_written: bool, **ordering: int) -> object:
    # A TypeError is the protocol's way to find a library that predates an argument.
    if is_written:
        with contextlib.suppress(TypeError):
            return value.__dlpack__(max_version=(1, 0), copy=False, **ordering)
    try:
        return value.__dlpack__(max_version=(1, 0), **ordering)
    except TypeError:
        return value.__dlpack__(**ordering)


def to_capsule(what: str, value: Any, stream: int, is_written: bool = False) -> object:
    """`value`'s memory, which its library makes ready for the work that follows in `stream`.

    Memory that `is_written` must be the tensor's own. An input may be a copy.
    """
    error = error_for(is_written)
    on_gpu = is_on_gpu(value)
    try:
        if on_gpu:
            with _on_its_device(value):
                capsule = _export(value, is_written, stream=stream)
        else:
            capsule = _export(value, is_written)
        address, kind, is_copy = _native.peek_capsule(capsule)
        # Not every library marks its copies, but two copies cannot have one address.
        if is_written and not on_gpu and not is_copy:
            is_copy = _native.peek_capsule(_export(value, is_written))[0] != address
    except (BufferError, RuntimeError, ValueError) as cause:
        raise error(f"{what} cannot be exported through DLPack: {cause}") from cause
    if not on_gpu and kind not in _HOST_KINDS:
        raise error(f"{what} must be in the host's memory")
    if is_written and is_copy:
        raise error(f"{what} is exported through DLPack as a copy, so a result would not reach it")
    return capsule


def borrow(what: str, value: object, is_written: bool = False) -> _native.Borrowed:
    """`value`'s memory with any strides, ready for the work that follows in the default stream."""
    try:
        return _native.Borrowed(to_capsule(what, value, DEFAULT_STREAM, is_written))
    except BufferError as cause:
        raise error_for(is_written)(f"{what} cannot be taken through DLPack: {cause}") from cause


def error_for(is_written: bool) -> type[Error]:
    return UsageError if is_written else InputError


def to_stream(stream: Any) -> int:
    """The handle of a CUDA stream, which is never zero."""
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    # PyTorch's and CuPy's streams, from before that protocol.
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if handle is not None and not (type(handle) is int and 0 <= handle < 2**64):
        raise UsageError(f"stream must be a CUDA stream or its handle, not {stream!r}")
    return handle or DEFAULT_STREAM
