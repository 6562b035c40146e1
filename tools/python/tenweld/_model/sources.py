"""What a model is read from: a path, ONNX in memory, or a graph that was built in code."""

import os
from typing import Protocol, TypeAlias

from tenweld import _native
from tenweld._errors import UsageError


def to_path(path: object) -> bytes:
    if not isinstance(path, str | os.PathLike) or b"\0" in os.fsencode(path):
        raise UsageError(f"a path must be a string without NUL characters, not {path!r}")
    return os.fsencode(path)


class _ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...  # noqa: N802 (protobuf's name)


FileSource: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | _ModelProto


class GraphSource:
    """The base of `Graph`: all that `compile` needs to know of one."""

    _native: _native.Graph


def read_source(source: FileSource) -> tuple[bytes, bool]:
    """A path or ONNX bytes, and whether it is a path."""
    if isinstance(source, str | os.PathLike):
        return to_path(source), True
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source), False
    if hasattr(source, "SerializeToString"):
        return source.SerializeToString(), False
    raise UsageError(
        f"source must be a path, ONNX bytes or an onnx.ModelProto, not {type(source).__name__}"
    )
