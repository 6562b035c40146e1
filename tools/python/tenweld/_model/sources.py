"""What a model is read from: a path, ONNX in memory, or a graph that was built in code."""

import os
import sys
from collections.abc import Callable
from typing import Protocol, TypeAlias

from tenweld import _native
from tenweld._errors import UsageError


def to_path(path: object) -> bytes:
    if not isinstance(path, str | os.PathLike) or b"\0" in os.fsencode(path):
        raise UsageError(f"a path must be a string without NUL characters, not {path!r}")
    return os.fsencode(path)


class _ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...  # noqa: N802 (protobuf's name)


class _ExportedProgram(Protocol):
    def run_decompositions(self) -> object: ...


FileSource: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | _ModelProto
ProgramSource: TypeAlias = FileSource | _ExportedProgram


class GraphSource:
    """The base of `Graph`: all that `compile` needs to know of one."""

    _native: _native.Graph


# For a class of another library, by its module and its name, what makes a graph of its objects.
CONVERTERS: dict[tuple[str, str], Callable[[object], GraphSource]] = {}


def converted(source: object) -> GraphSource | None:
    """The graph of another library's program. A library that is not loaded cannot have made it."""
    for (module, name), convert in CONVERTERS.items():
        if isinstance(source, getattr(sys.modules.get(module), name, ())):
            return convert(source)
    return None


def read_source(source: object) -> tuple[bytes, bool]:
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
