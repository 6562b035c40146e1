"""Tenweld compiles a tensor graph into a few fused kernels, and runs it in this process.

model = tenweld.compile("model.onnx")
outputs = model.run({"input_ids": ids})
"""

# Imports point one way, from the last of these lines to the first:
#   _native, _errors, _arguments, _machine   the base modules
#   _model/                                  running
#   _jit/                                    tracing
#   _ops, _layers, _grad                     functions of tensors, which are written with tracing
#   _numpy/                                  NumPy's own functions on values
#   _elementwise/                            scalar functions
#   _session/                                ONNX Runtime's interface
#   _torch/                                  PyTorch's graphs
# A pickle names the module of each class and function in it, so a module that goes away
# joins the list at the end of this file.

import sys as _sys

from tenweld import _layers, _native, _numpy, _ops, _torch  # noqa: F401 (two register themselves)
from tenweld._elementwise import elementwise
from tenweld._elementwise.control import cond, while_loop
from tenweld._errors import (
    CancelledError,
    Error,
    InputError,
    InternalError,
    ModelError,
    ResourceError,
    UsageError,
)
from tenweld._grad import grad, gradients, stop_gradient, value_and_grad
from tenweld._jit import Jitted, jit
from tenweld._jit.graph import Dim, Graph, Value
from tenweld._jit.module import Module
from tenweld._jit.tree import tree_map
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
from tenweld._model import Model, TensorInfo
from tenweld._model.compile import compile, load
from tenweld._model.generator import Generator
from tenweld._model.opencl import run_opencl
from tenweld._model.pending import GpuArray, Pending
from tenweld._model.profile import Launch, Profile
from tenweld._model.state import State
from tenweld._ops import *  # noqa: F403
from tenweld._session import InferenceSession, replace_onnxruntime

__all__ = [
    "CancelledError",
    "Ceilings",
    "Cpu",
    "Dim",
    "Error",
    "Generator",
    "Gpu",
    "GpuArray",
    "Graph",
    "InferenceSession",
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
    "State",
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
    "replace_onnxruntime",
    "run_opencl",
    "stop_gradient",
    "tree_map",
    "value_and_grad",
    "while_loop",
]
__all__ += _ops.__all__
__all__ += _layers.__all__
__version__ = _native.version()

# Stored pickles look for public names in these modules of earlier releases.
for _name in ("compile", "control", "graph", "module", "opencl", "pending", "tree", "value"):
    _sys.modules[f"{__name__}._{_name}"] = _sys.modules[__name__]
