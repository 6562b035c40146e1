"""ONNX Runtime's names for running a model, for `import tenweld.onnxruntime as ort`.

It does not need the `onnxruntime` package.
"""

from tenweld._session.binding import IOBinding
from tenweld._session.header import ModelMetadata
from tenweld._session.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from tenweld._session.providers import get_available_providers, get_device
from tenweld._session.session import InferenceSession, set_seed
from tenweld._session.signature import NodeArg
from tenweld._session.values import OrtValue

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
    "set_seed",
]


def disable_telemetry_events() -> None:
    """Tenweld has no telemetry, so this always holds."""


def set_default_logger_severity(severity: int) -> None:
    """Tenweld writes no log, whatever the severity."""
