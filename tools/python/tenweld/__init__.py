"""Tenweld compiles a tensor graph into a few fused kernels, and runs it in this process.

model = tenweld.compile("model.onnx")
outputs = model.run({"input_ids": ids})
"""

from dataclasses import dataclass

from tenweld import _layers, _native, _ops
from tenweld._arguments import to_threads
from tenweld._compile import compile, load
from tenweld._control import cond, while_loop
from tenweld._elementwise import elementwise
from tenweld._errors import Error, InputError, InternalError, ModelError, ResourceError, UsageError
from tenweld._grad import grad, gradients, stop_gradient, value_and_grad
from tenweld._graph import Graph
from tenweld._jit import Jitted, jit
from tenweld._layers import *  # noqa: F403
from tenweld._machine import Cpu, Gpu, LastRun, Machine, MissingApi, info, last_run
from tenweld._model import Launch, Model, Profile, TensorInfo
from tenweld._module import Module
from tenweld._opencl import run_opencl
from tenweld._ops import *  # noqa: F403
from tenweld._pending import GpuArray, Pending
from tenweld._tree import tree_map
from tenweld._value import Dim, Value

__all__ = [
    "Ceilings",
    "Cpu",
    "Dim",
    "Error",
    "Gpu",
    "GpuArray",
    "Graph",
    "InputError",
    "InternalError",
    "Jitted",
    "LastRun",
    "Launch",
    "Machine",
    "MissingApi",
    "Model",
    "ModelError",
    "Module",
    "Pending",
    "Profile",
    "ResourceError",
    "TensorInfo",
    "UsageError",
    "Value",
    "compile",
    "cond",
    "elementwise",
    "grad",
    "gradients",
    "info",
    "jit",
    "last_run",
    "load",
    "measure_ceilings",
    "run_opencl",
    "stop_gradient",
    "tree_map",
    "value_and_grad",
    "while_loop",
]
__all__ += _ops.__all__
__all__ += _layers.__all__
__version__ = _native.version()


@dataclass(frozen=True)
class Ceilings:
    """The most that the CPU does: f32 multiply-adds counted as two, and a large copy."""

    flops_per_second: float
    bytes_per_second: float


def measure_ceilings(threads: int | None = None) -> Ceilings:
    """Measures the ceilings on `threads` threads, in about a tenth of a second."""
    return Ceilings(*_native.measure_ceilings(to_threads(threads)))
