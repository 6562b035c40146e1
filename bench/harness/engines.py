"""How each engine loads a workload and runs it, at its best and through its public API.

On every call, each engine allocates its outputs and the caller drops them. Eager PyTorch has no
other way to run most of the rows, so this is what puts all on equal terms. Only OpenVINO returns
the same buffers each time.
"""

import contextlib
import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from bench import Arrays, Call
from bench.workloads.workload import Workload, aligned

# Modes that last as long as an engine's process, so that no call pays for entering them.
PROCESS_MODES = contextlib.ExitStack()

# What holds PyTorch and OpenVINO to AVX2. ONNX Runtime has no such switch.
HELD_TO_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}


@dataclasses.dataclass(frozen=True)
class Job:
    """One engine on one form of a row. It is pickled, and loaded in the engine's own process."""

    engine: str
    workload: Callable[[], Workload]
    onnx_file: Path
    threads: int
    avx2: bool = False

    def load(self) -> Call:
        inputs = {name: aligned(value) for name, value in self.workload().make_inputs().items()}
        return LOADERS[self.engine](self, inputs)


def onnxruntime_session(path: Path, threads: int, entries: Mapping[str, str] | None = None) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    for key, value in (entries or {}).items():
        options.add_session_config_entry(key, value)
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def load_tenweld(job: Job, inputs: Arrays) -> Call:
    import tenweld

    arch = "x86-64-v3" if job.avx2 else None
    model = tenweld.compile(job.onnx_file, threads=job.threads, arch=arch)
    return functools.partial(model.run, inputs)


def load_onnxruntime(job: Job, inputs: Arrays) -> Call:
    session = onnxruntime_session(job.onnx_file, job.threads)
    names = [output.name for output in session.get_outputs()]
    return functools.partial(session.run, names, inputs)


def load_torch(job: Job, inputs: Arrays) -> Call:
    import torch

    torch.set_num_threads(job.threads)
    function = job.workload().torch_function(torch, lambda weights: weights)
    tensors = {name: torch.from_numpy(value) for name, value in inputs.items()}
    PROCESS_MODES.enter_context(torch.inference_mode())
    arguments = inspect.signature(function).bind(**tensors)
    return functools.partial(function, *arguments.args, **arguments.kwargs)


def openvino_request(path: Path, threads: int, precision: str = "f32") -> Any:
    # Importing OpenVINO reports to its makers, unless this package is missing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": precision,
        "PERFORMANCE_HINT": "LATENCY",
    }
    return openvino.compile_model(path, "CPU", settings).create_infer_request()


def load_openvino(job: Job, inputs: Arrays) -> Call:
    request = openvino_request(job.onnx_file, job.threads)
    return functools.partial(request.infer, inputs, share_inputs=True, share_outputs=True)


# Each key is also the name of the engine's package.
LOADERS = {
    "tenweld": load_tenweld,
    "onnxruntime": load_onnxruntime,
    "torch": load_torch,
    "openvino": load_openvino,
}
