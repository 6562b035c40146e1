"""Tenweld compiles a tensor graph into a few fused kernels, and runs it in this process.

model = tenweld.compile("model.onnx")
outputs = model.run({"input_ids": ids})
"""

import numbers
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from numpy.typing import ArrayLike

from tenweld import _native
from tenweld._arrays import to_binding
from tenweld._errors import Error, InputError, InternalError, ModelError, ResourceError, UsageError
from tenweld._machine import Cpu, Gpu, LastRun, Machine, MissingApi, info, last_run
from tenweld._model import Launch, Model, Profile, TensorInfo, to_dict, to_path
from tenweld._pending import GpuArray, Pending

__all__ = [
    "Ceilings",
    "Cpu",
    "Error",
    "Gpu",
    "GpuArray",
    "InputError",
    "InternalError",
    "LastRun",
    "Launch",
    "Machine",
    "MissingApi",
    "Model",
    "ModelError",
    "Pending",
    "Profile",
    "ResourceError",
    "TensorInfo",
    "UsageError",
    "compile",
    "info",
    "last_run",
    "load",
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
    arch: str | Sequence[str] | None = None,
    threads: int | None = None,
    *,
    bind: Mapping[str, ArrayLike] | None = None,
    ahead_of_time: bool = False,
) -> Model:
    """Compiles a model for all sizes of its named dimensions.

    Args:
        source: The path of an .onnx or .mlir file, the bytes of an ONNX file, or an
            `onnx.ModelProto`. The model does not depend on it afterwards.
        device: "cpu"; "cuda" or "opencl", with ":1" for a second device; or "auto", which chooses
            the CPU or the first GPU for each run.
        dims: Named dimensions that have one size in every run.
        precision: None or "f32" runs the model in the types that it declares. "tf32", "bf16" and
            "f16" narrow the operands of products and the stored activations.
        arch: "x86-64-v2", "x86-64-v3" or "x86-64-v4", or for CUDA "sm_80" or a later one. By
            default, what suits the device. With `ahead_of_time`, also "aarch64". A list of x86
            levels puts them all into one model, which runs the best that its CPU has.
        threads: The most threads that one run uses. By default, all that the process may use.
        bind: Inputs that have one value in every run. They are inputs no longer.
        ahead_of_time: The model is only for `save`, so this machine need not have its device.
    """
    if isinstance(source, str | os.PathLike):
        data, is_path = to_path(source), True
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
    listed = arch if isinstance(arch, list | tuple) else ["native" if arch is None else arch]
    archs = ",".join(_text("arch", each) for each in listed)
    if not listed:
        raise UsageError("arch is an empty list")
    narrowest = "f32" if precision is None else _text("precision", precision)
    options = (_text("device", device), archs, narrowest, _threads(threads), sizes, bindings)
    if ahead_of_time or "," not in archs:
        return Model(_native.compile(data, is_path, *options, bool(ahead_of_time)))
    # Only a file can hold several levels. The loaded model keeps it mapped.
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "model.twm")
        Model(_native.compile(data, is_path, *options, True)).save(path)
        return load(path, threads)


def load(
    source: str | os.PathLike[str] | bytes | bytearray | memoryview,
    threads: int | None = None,
    *,
    device: str | None = None,
) -> Model:
    """Loads a .twm file. It holds code: trust it as you would a shared library.

    Args:
        source: The file's path or its bytes. A file is mapped, so it may be deleted or replaced
            by renaming while the model lives, but must not be written to.
        threads: The most threads that one run uses. By default, all that the process may use.
        device: One that the file has code for. By default, the one that it was compiled for.
    """
    if isinstance(source, bytes | bytearray | memoryview):
        data, is_path = bytes(source), False
    else:
        data, is_path = to_path(source), True
    name = "" if device is None else _text("device", device)
    return Model(_native.load(data, is_path, name, _threads(threads)))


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
