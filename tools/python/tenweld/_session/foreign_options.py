"""Reads ONNX Runtime's own `SessionOptions` and `RunOptions`.

They have no getters for overridden dimensions, replaced weights or adapters. So ONNX Runtime is
given them with a tiny model, the probe, whose behaviour shows what they hold. The numbers of the
probe's fields are those of onnx.proto.
"""

import functools
import importlib
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tenweld._errors import UsageError
from tenweld._session.header import Axis, Header
from tenweld._session.options import (
    NO_CPU_FALLBACK,
    REFUSED_ENTRIES,
    Settings,
    read_attributes,
    to_dims,
    unsupported,
)
from tenweld._session.protobuf import encode

_UINT8 = 2
# The content of each of the probe's weights. A weight that replaces one will differ from it.
_MARKER = b"a weight of Tenweld's probe"
_EXTERNAL = "tenweld-probe.external"


def is_onnxruntime(value: object, name: str) -> bool:
    """Whether `value` is of ONNX Runtime's class of that name. It does not import the package."""
    return any(
        each.__name__ == name and each.__module__.startswith("onnxruntime.")
        for each in type(value).__mro__
    )


def read_foreign_options(options: Any, header: Header) -> Settings:
    threads = read_attributes(options)
    for key, neutral in REFUSED_ENTRIES.items():
        if (value := _entry(options, key)) not in (None, neutral):
            raise unsupported(f'the session entry "{key}" = "{value}"')
    if getattr(options, "has_providers", bool)():
        raise unsupported("a provider in the session options", "pass it in providers=")
    if _entry(options, NO_CPU_FALLBACK) == "1":
        # ONNX Runtime would not run the probe.
        raise UsageError(f'"{NO_CPU_FALLBACK}" needs tenweld.onnxruntime.SessionOptions')
    return Settings(threads, to_dims(_probe(options, header), header), may_use_cpu=True)


def refuse_adapters(run_options: Any) -> None:
    """An active adapter adds inputs to a run, and the probe has no such inputs."""
    try:
        _empty_probe().run(None, {}, run_options)
    except Exception as error:  # ONNX Runtime's exceptions have no base of their own.
        if "input name" in str(error).lower():
            raise unsupported("a LoRA adapter", "pass its tensors as inputs") from error


def _entry(options: Any, key: str) -> str | None:
    try:
        return str(options.get_session_config_entry(key))
    except RuntimeError:
        return None


def _probe(options: Any, header: Header) -> dict[tuple[str, int], int]:
    """The size of each input's axis once `options` apply. It raises if they replace a weight."""
    weights = sorted(set(header.initializers))
    ports = [port for port in header.inputs if port.name not in weights and port.axes]
    inputs = [_value_info(port.name, port.axes or ()) for port in ports]
    try:
        with tempfile.TemporaryDirectory() as folder:
            # ONNX Runtime fails on this file if it was given files in memory.
            Path(folder, _EXTERNAL).write_bytes(_MARKER)
            path = Path(folder, "probe.onnx")
            path.write_bytes(_model(inputs, [*weights, _EXTERNAL]))
            session = _open(str(path), options)
            shapes = {each.name: each.shape for each in session.get_inputs()}
            feed = {
                name: np.empty([size if isinstance(size, int) else 0 for size in shape], np.uint8)
                for name, shape in shapes.items()
            }
            values = session.run([*weights, _EXTERNAL], feed)
    except Exception as error:  # ONNX Runtime's exceptions have no base of their own.
        raise UsageError(
            "ONNX Runtime's session options replace weights or hold something else that Tenweld "
            f"cannot honour; use tenweld.onnxruntime.SessionOptions ({error})"
        ) from error
    for name, value in zip(weights, values, strict=False):
        if value.tobytes() != _MARKER:
            raise unsupported(f'add_initializer("{name}")', "put the tensor into the model")
    return {
        (name, index): size
        for name, shape in shapes.items()
        for index, size in enumerate(shape)
        if isinstance(size, int)
    }


@functools.cache
def _empty_probe() -> Any:
    options = importlib.import_module("onnxruntime.capi._pybind_state").SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return _open(_model([], ["weight"]), options)


def _open(source: str | bytes, options: Any) -> Any:
    # `onnxruntime.InferenceSession` may have been replaced by Tenweld's.
    original = importlib.import_module("onnxruntime.capi.onnxruntime_inference_collection")
    return original.InferenceSession(source, options, ["CPUExecutionProvider"], enable_fallback=0)


def _model(inputs: list[bytes], weights: list[str]) -> bytes:
    """A model with no nodes, whose outputs are its weights."""
    graph = encode(
        (2, "probe"),
        *((5, _weight(name)) for name in weights),
        *((11, value_info) for value_info in inputs),
        *((12, _value_info(name, [Axis(len(_MARKER), "")])) for name in weights),
    )
    ir_version, opset = 8, 17
    return encode((1, ir_version), (7, graph), (8, encode((2, opset))))


def _weight(name: str) -> bytes:
    tensor = encode((1, len(_MARKER)), (2, _UINT8), (8, name))
    if name == _EXTERNAL:
        return tensor + encode((13, encode((1, "location"), (2, _EXTERNAL))), (14, 1))
    return tensor + encode((9, _MARKER))


def _value_info(name: str, axes: Sequence[Axis]) -> bytes:
    shape = encode(*((1, _dimension(axis)) for axis in axes))
    return encode((1, name), (2, encode((1, encode((1, _UINT8), (2, shape))))))


def _dimension(axis: Axis) -> bytes:
    denotation = encode((3, axis.denotation))
    if axis.size is None:
        return denotation
    return encode((1 if isinstance(axis.size, int) else 2, axis.size)) + denotation
