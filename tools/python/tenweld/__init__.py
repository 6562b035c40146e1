"""Tenweld compiles a tensor graph into a few fused kernels, and runs it in this process.

model = tenweld.compile("model.onnx")
outputs = model.run({"input_ids": ids})
"""

import numbers
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from numpy.typing import ArrayLike

from tenweld import _native
from tenweld._arrays import to_binding
from tenweld._errors import Error, InputError, InternalError, ModelError, ResourceError, UsageError
from tenweld._machine import Cpu, Gpu, LastRun, Machine, MissingApi, info, last_run
from tenweld._model import Launch, Model, Profile, TensorInfo, to_dict

__all__ = [
    "Ceilings",
    "Cpu",
    "Error",
    "Gpu",
    "InputError",
    "InternalError",
    "LastRun",
    "Launch",
    "Machine",
    "MissingApi",
    "Model",
    "ModelError",
    "Profile",
    "ResourceError",
    "TensorInfo",
    "UsageError",
    "compile",
    "info",
    "last_run",
    "measure_ceilings",
]
__version__ = _native.version()


class _ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...  # noqa: N802 (protobuf's name)


def compile(
    source: str | os.PathLike[str] | bytes | bytearray | memoryview | _ModelProto,
    device: str = "cpu",
    dims: Mapping[str, int] | None = None,
    precision: str | None = None,
    arch: str | None = None,
    threads: int | None = None,
    *,
    bind: Mapping[str, ArrayLike] | None = None,
) -> Model:
    """Compiles a model for all sizes of its named dimensions.

    Args:
        source: The path of an .onnx or .mlir file, the bytes of an ONNX file, or an
            `onnx.ModelProto`. The model does not depend on it afterwards.
        device: "cpu"; "cuda" or "opencl", with ":1" for a second device; or "auto", which chooses
            the CPU or the first GPU for each run.
        dims: Named dimensions that have one size in every run.
        precision: None or "f32": the model runs in the types that it declares.
        arch: "x86-64-v2", "x86-64-v3" or "x86-64-v4", or for CUDA "sm_80" or a later one. By
            default, what suits the device.
        threads: The most threads that one run uses. By default, all that the process may use.
        bind: Inputs that have one value in every run. They are inputs no longer.
    """
    if precision not in (None, "f32"):
        raise UsageError(f'precision {precision!r} is not supported; use None or "f32"')
    if isinstance(source, str | os.PathLike):
        data, is_path = os.fsencode(_text("the path", os.fsdecode(source))), True
    elif isinstance(source, bytes | bytearray | memoryview):
        data, is_path = bytes(source), False
    elif hasattr(source, "SerializeToString"):
        data, is_path = source.SerializeToString(), False
    else:
        raise UsageError(
            f"source must be a path, ONNX bytes or an onnx.ModelProto, not {type(source).__name__}"
        )
    sizes = {
        _text("a name in dims", name): _integer(f'dims["{name}"]', size, lowest=0)
        for name, size in to_dict("dims", {} if dims is None else dims).items()
    }
    bindings = {
        _text("a name in bind", name): to_binding(name, value)
        for name, value in to_dict("bind", {} if bind is None else bind).items()
    }
    device, arch = _text("device", device), _text("arch", "native" if arch is None else arch)
    return Model(_native.Model(data, is_path, device, arch, _threads(threads), sizes, bindings))


@dataclass(frozen=True)
class Ceilings:
    """The most that the CPU does: f32 multiply-adds counted as two, and a large copy."""

    flops_per_second: float
    bytes_per_second: float


def measure_ceilings(threads: int | None = None) -> Ceilings:
    """Measures the ceilings on `threads` threads, in about a tenth of a second."""
    return Ceilings(*_native.measure_ceilings(_threads(threads)))


def _text(what: str, value: object) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise UsageError(f"{what} must be a string without NUL characters, not {value!r}")
    return value


def _integer(what: str, value: object, lowest: int) -> int:
    if not isinstance(value, numbers.Integral) or not lowest <= int(value) <= sys.maxsize:
        raise UsageError(f"{what} must be a 64-bit integer of at least {lowest}, not {value!r}")
    return int(value)


def _threads(threads: int | None) -> int:
    return 0 if threads is None else _integer("threads", threads, lowest=1)
