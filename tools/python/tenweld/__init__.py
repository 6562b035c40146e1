"""Tenweld compiles a tensor graph into a few fused kernels, and runs it in this process.

model = tenweld.compile("model.onnx")
outputs = model.run({"input_ids": ids})
"""

from tenweld import _layers, _native, _ops
from tenweld._compile import compile, load
from tenweld._control import cond, while_loop
from tenweld._elementwise import elementwise
from tenweld._errors import Error, InputError, InternalError, ModelError, ResourceError, UsageError
from tenweld._grad import grad, gradients, stop_gradient, value_and_grad
from tenweld._graph import Graph
from tenweld._jit import Jitted, jit
from tenweld._layers import *  # noqa: F403
from tenweld._machine import (
    Ceilings,
    Cpu,
    Gpu,
    LastRun,
    Machine,
    MissingApi,
    info,
    last_run,
    measure_ceilings,
)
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
