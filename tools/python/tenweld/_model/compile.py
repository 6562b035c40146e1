"""Making a model: compiling a source, or loading a compiled file."""

import os
import tempfile
from collections.abc import Mapping, Sequence

from numpy.typing import ArrayLike

from tenweld import _native
from tenweld._arguments import to_dict, to_integer, to_text, to_threads
from tenweld._errors import UsageError
from tenweld._model import Model, load_model
from tenweld._model.arrays import to_binding
from tenweld._model.sources import GraphSource, ProgramSource, converted, read_source, to_path


def compile(
    source: ProgramSource | GraphSource,
    device: str = "cpu",
    dims: Mapping[str, int] | None = None,
    precision: str | None = None,
    arch: str | Sequence[str] | None = None,
    threads: int | None = None,
    *,
    bind: Mapping[str, ArrayLike] | None = None,
    outputs: Sequence[str] | None = None,
    seed: int | None = None,
    ahead_of_time: bool = False,
) -> Model:
    """Compiles a model for all sizes of its named dimensions.

    Args:
        source: The path of an .onnx or .mlir file, the bytes of an ONNX file, an
            `onnx.ModelProto`, a `Graph`, or PyTorch's `ExportedProgram`. The model does not depend
            on it afterwards.
        device: "cpu"; "cuda" or "opencl", with ":1" for a second device; or "auto", which chooses
            the CPU or the first GPU for each run.
        dims: Named dimensions that have one size in every run.
        precision: None or "f32" runs the model in the types that it declares. "tf32", "bf16" and
            "f16" narrow the operands of products and the stored activations. "int8" quantises
            both operands of each product with a weight, and "int4" only the weights of matmuls.
        arch: "x86-64-v2", "x86-64-v3" or "x86-64-v4", with any features, as in "x86-64-v4+vnni",
            or for CUDA "sm_80" or a later one. By default, what suits the device. With
            `ahead_of_time`, also "aarch64". A list of x86 architectures, or "x86-64-all", puts
            them all into one model, which runs the best that its CPU has.
        threads: The most threads that one run uses. By default, all that the process may use.
        bind: Inputs that have one value in every run. They are inputs no longer.
        outputs: Tensors of an ONNX model to give in place of its outputs. Only the nodes that they
            need are compiled and have to be supported, and runs take only the inputs they need.
        seed: Makes the sequence of runs of a model with random operators repeatable.
        ahead_of_time: The model is only for `save`, so this machine need not have its device.
    """
    graph = source if isinstance(source, GraphSource) else converted(source)
    data, is_path = (graph._native, False) if graph else read_source(source)
    sizes = {
        to_text("a name in dims", name): to_integer(f'dims["{name}"]', size, lowest=0)
        for name, size in to_dict("dims", {} if dims is None else dims).items()
    }
    bindings = {
        to_text("a name in bind", name): to_binding(name, value)
        for name, value in to_dict("bind", {} if bind is None else bind).items()
    }
    listed = arch if isinstance(arch, list | tuple) else ["native" if arch is None else arch]
    archs = ",".join(to_text("arch", each) for each in listed)
    if not listed:
        raise UsageError("arch is an empty list")
    narrowest = "f32" if precision is None else to_text("precision", precision)
    if outputs is not None and not (isinstance(outputs, list | tuple) and outputs):
        raise UsageError(f"outputs must be a list of one or more names, not {outputs!r}")
    names = [to_text("a name in outputs", name) for name in outputs or []]
    where = to_text("device", device)
    options = (where, archs, narrowest, to_threads(threads), sizes, bindings, names)
    is_list = "," in archs or archs.strip() == "x86-64-all"
    if ahead_of_time or not is_list:
        native = _native.compile(data, is_path, *options, bool(ahead_of_time))
        return _seeded(Model(native, to_threads(threads)), seed)
    # Only a file can hold several architectures.
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "model.twm")
        Model(_native.compile(data, is_path, *options, True)).save(path)
        return load(path, threads, seed=seed)


def load(
    source: str | os.PathLike[str] | bytes | bytearray | memoryview,
    threads: int | None = None,
    *,
    device: str | None = None,
    seed: int | None = None,
) -> Model:
    """Loads a .twm file. It holds code: trust it as you would a shared library.

    Args:
        source: The file's path or its bytes. The file may be deleted or replaced by renaming while
            the model lives. One above 8 MiB is mapped, and runs fail once it is overwritten.
        threads: The most threads that one run uses. By default, all that the process may use.
        device: One that the file has code for. By default, the one that it was compiled for.
        seed: As for `compile`. The file holds none.
    """
    if isinstance(source, bytes | bytearray | memoryview):
        data, is_path = bytes(source), False
    else:
        data, is_path = to_path(source), True
    name = "" if device is None else to_text("device", device)
    return _seeded(load_model(data, is_path, name, to_threads(threads)), seed)


def _seeded(model: Model, seed: int | None) -> Model:
    if seed is not None:
        model.set_seed(seed)
    return model
