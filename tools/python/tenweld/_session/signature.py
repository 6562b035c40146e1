"""A compiled model's inputs, outputs and results, in the forms that ONNX Runtime gives them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenweld._arguments import list_choices
from tenweld._errors import ModelError, UsageError
from tenweld._model import Model, TensorInfo
from tenweld._model.arrays import Array
from tenweld._session.element_types import is_plain, number_of, tensor_type
from tenweld._session.header import Header, Port
from tenweld._session.memory import adopt, to_host


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. A dimension is a size, a name or None. An unknown rank gives `[]`."""

    name: str
    type: str
    shape: list[int | str | None]


class Signature:
    """Joins what a file declares with what the compiler has found out."""

    def __init__(self, header: Header, model: Model, dims: Mapping[str, int]) -> None:
        for port in (*header.inputs, *header.outputs):
            if port.element_type and not is_plain(port.element_type):
                raise ModelError(
                    f'"{port.name}" has ONNX\'s element type {port.element_type}, which a session '
                    "cannot take or give; tenweld.compile has such tensors as arrays of codes"
                )
        self._dims = dims
        self._input_dimensions = {axis.size for port in header.inputs for axis in port.axes or ()}
        self._outputs = {info.name: info for info in model.outputs}
        self._output_ports = header.outputs
        self.output_names = [port.name for port in header.outputs]
        # The compiler splits a ZipMap into its scores and an added output, its labels.
        self._labels = {
            name.rstrip("_").removesuffix("_labels"): name
            for name in self._outputs.keys() - self.output_names
        }
        ports = {port.name: port for port in header.inputs}
        self._inputs = [(ports[info.name], info) for info in model.inputs]
        self._optional_inputs = [(ports[info.name], info) for info in model.optional_inputs]

    def inputs(self) -> list[NodeArg]:
        return [self._tensor(*each) for each in self._inputs]

    def optional_inputs(self) -> list[NodeArg]:
        return [self._tensor(*each) for each in self._optional_inputs]

    def outputs(self) -> list[NodeArg]:
        return [
            self._maps(port.name)
            if port.name in self._labels
            else self._tensor(port, self._outputs[port.name])
            for port in self._output_ports
        ]

    def select(self, names: Sequence[str] | None) -> Sequence[str]:
        """The outputs that a run is asked for. None and an empty list stand for all of them."""
        if names is None:
            return self.output_names
        if isinstance(names, str | Mapping) or not hasattr(names, "__iter__"):
            raise UsageError(f"output_names must be a list of names or None, not {names!r:.80}")
        selected = list(names)
        for name in selected:
            if name not in self.output_names:
                known = list_choices(name, self.output_names)
                raise UsageError(f'the model has no output "{name}"; it has {known}')
        return selected or self.output_names

    def require_tensor(self, name: str) -> None:
        self.select([name])
        if name in self._labels:
            raise UsageError(f'output "{name}" is a list of dicts, which only `run` can give')

    def results(self, names: Sequence[str], outputs: Mapping[str, Any]) -> list[Any]:
        """What `run` returns for the model's `outputs`."""
        results: list[Any] = []
        for name in names:
            array = to_host(adopt(outputs[name]))
            if name in self._labels:
                keys = _to_keys(to_host(adopt(outputs[self._labels[name]])))
                results.append(_to_maps(keys, array))
            else:
                results.append(array)
        return results

    def _maps(self, name: str) -> NodeArg:
        key = "string" if self._outputs[self._labels[name]].dtype == np.uint8 else "int64"
        return NodeArg(name, f"seq(map({key},tensor(float)))", [])

    def _tensor(self, port: Port, info: TensorInfo) -> NodeArg:
        declared = None if port.axes is None else [axis.size for axis in port.axes]
        found = info.shape or ()
        if declared is None or (info.shape is not None and len(declared) != len(found)):
            declared = [None] * len(found)
        shape: list[int | str | None] = []
        for size, known in zip(declared, found or declared, strict=True):
            # Names that the compiler made up mean nothing to the caller.
            if isinstance(known, int) or (size is None and known in self._input_dimensions):
                size = known
            shape.append(self._dims.get(size, size) if isinstance(size, str) else size)
        number = port.element_type if info.dtype is None else number_of(info.dtype)
        return NodeArg(port.name, tensor_type(number) if number else "", shape)


def _to_keys(labels: Array) -> list[Any]:
    """Text comes as rows of UTF-8 bytes that are padded with zeros."""
    if labels.ndim == 1:
        return list(labels.tolist())
    return [row.tobytes().rstrip(b"\0").decode() for row in labels]


def _to_maps(keys: list[Any], scores: Array) -> list[dict[Any, float]]:
    """ONNX Runtime's dicts are sorted by key, and callers rely on that order in `values()`."""
    order = sorted(range(len(keys)), key=keys.__getitem__)
    keys = [keys[index] for index in order]
    return [dict(zip(keys, row, strict=True)) for row in scores[:, order].tolist()]
