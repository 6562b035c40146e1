"""Other libraries' tensors and streams, through the DLPack protocol."""

from typing import Any

from tenweld._errors import Error, UsageError

# DLPack's kinds of device for the host's memory, plain and pinned, and for CUDA's, plain and
# managed.
_HOST_KINDS = (1, 3)
_CUDA_KINDS = (2, 13)
# CUDA's handle for its legacy default stream. Zero names it too, but DLPack forbids that.
DEFAULT_STREAM = 1


def is_on_gpu(value: object) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _CUDA_KINDS


def is_on_host(value: Any) -> bool:
    return value.__dlpack_device__()[0] in _HOST_KINDS


def to_capsule(what: str, value: Any, stream: int, error: type[Error]) -> object:
    """`value`'s memory, which its library makes ready for the work that follows in `stream`."""
    ordering = {"stream": stream} if is_on_gpu(value) else {}
    try:
        try:
            return value.__dlpack__(max_version=(1, 0), **ordering)
        except TypeError:
            # The protocol's way to find a library that predates its versions.
            return value.__dlpack__(**ordering)
    except (BufferError, RuntimeError, ValueError) as cause:
        raise error(f"{what} cannot be exported through DLPack: {cause}") from cause


def to_stream(stream: Any) -> int:
    """The handle of a CUDA stream, which is never zero."""
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    # PyTorch's and CuPy's streams, from before that protocol.
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if handle is not None and not (type(handle) is int and 0 <= handle < 2**64):
        raise UsageError(f"stream must be a CUDA stream or its handle, not {stream!r}")
    return handle or DEFAULT_STREAM
