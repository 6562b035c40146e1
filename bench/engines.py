"""How each engine loads a workload and runs it, at its best and through its public API.

On every call, each engine allocates its outputs and the caller drops them. Eager PyTorch has no
other way to run most of the rows, so this is what puts all on equal terms. OpenVINO alone lends out
the same ones each time.
"""

import contextlib
import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.tables import ROWS
from bench.workloads import Arrays

CACHE_LINE_BYTES = 64

# Modes that last as long as an engine's process, so that no call pays for entering them.
PROCESS_MODES = contextlib.ExitStack()

# Runs a workload once, and returns whatever the engine does.
Call = Callable[[], Any]


@dataclasses.dataclass(frozen=True)
class Entrant:
    """One engine on one form of a row."""

    engine: str
    row: str
    onnx_file: Path
    threads: int
    # The build that Tenweld is imported from, if not the one on the path.
    build: Path | None = None
    # Holds Tenweld, PyTorch and OpenVINO to AVX2. ONNX Runtime has no such switch.
    avx2: bool = False

    def load(self) -> Call:
        inputs = {name: aligned(value) for name, value in ROWS[self.row].make_inputs().items()}
        return LOADERS[self.engine](self, inputs)


def to_arrays(outputs: Any) -> list[NDArray[Any]]:
    """What a `Call` returned, in the graph's order."""
    if isinstance(outputs, Mapping):
        outputs = list(outputs.values())
    return [
        np.asarray(each) for each in (outputs if isinstance(outputs, list | tuple) else [outputs])
    ]


def aligned(array: NDArray[Any]) -> NDArray[Any]:
    """A copy that starts on a cache line, so that no process is luckier than another."""
    memory = np.empty(array.nbytes + CACHE_LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE_BYTES
    result = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    result[...] = array
    return result


def onnxruntime_session(path: Path, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def load_tenweld(entrant: Entrant, inputs: Arrays) -> Call:
    import tenweld

    arch = "x86-64-v3" if entrant.avx2 else None
    model = tenweld.compile(entrant.onnx_file, threads=entrant.threads, arch=arch)
    return functools.partial(model.run, inputs)


def load_onnxruntime(entrant: Entrant, inputs: Arrays) -> Call:
    session = onnxruntime_session(entrant.onnx_file, entrant.threads)
    names = [output.name for output in session.get_outputs()]
    return functools.partial(session.run, names, inputs)


def load_torch(entrant: Entrant, inputs: Arrays) -> Call:
    import torch

    torch.set_num_threads(entrant.threads)
    function = ROWS[entrant.row].torch_function(torch)
    tensors = {name: torch.from_numpy(value) for name, value in inputs.items()}
    PROCESS_MODES.enter_context(torch.inference_mode())
    arguments = inspect.signature(function).bind(**tensors)
    return functools.partial(function, *arguments.args, **arguments.kwargs)


def load_openvino(entrant: Entrant, inputs: Arrays) -> Call:
    # Importing OpenVINO reports to its makers, unless this package is missing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    settings = {
        "INFERENCE_NUM_THREADS": entrant.threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = openvino.compile_model(entrant.onnx_file, "CPU", settings).create_infer_request()
    return functools.partial(request.infer, inputs, share_inputs=True, share_outputs=True)


# Each key is also the name of the engine's package.
LOADERS = {
    "tenweld": load_tenweld,
    "onnxruntime": load_onnxruntime,
    "torch": load_torch,
    "openvino": load_openvino,
}
