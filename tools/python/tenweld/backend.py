"""ONNX's standard backend interface. Unlike the rest of the package, it needs `onnx`.

outputs = tenweld.backend.prepare(onnx.load("model.onnx")).run([x])

A device is "CPU", "CUDA" or "CUDA:1" as ONNX spells them, or any that `tenweld.compile` takes.
Arrays of float8, int4 and ONNX's other narrow types are converted to and from their codes.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, defs, helper
from onnx.backend import base

import tenweld
from tenweld._model.arrays import to_binding

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


class BackendRep(base.BackendRep):
    """A prepared model. `model` is the `tenweld.Model` behind it."""

    def __init__(
        self,
        model: tenweld.Model,
        outputs: Sequence[str] = (),
        declared: Sequence[ValueInfoProto] = (),
    ) -> None:
        """`outputs` has the names as the graph lists them, where one may come twice. `declared` has
        the graph's inputs and outputs."""
        self.model = model
        self._narrow = {
            port.name: dtype for port in declared if (dtype := _narrow_type(port)) is not None
        }
        self._names = list(outputs) or [info.name for info in model.outputs]
        self._outputs = base.namedtupledict("Outputs", self._names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in the graph's order, or the only input.

        The outputs can be indexed by position or by name.
        """
        names = [info.name for info in self.model.inputs]
        given = dict(_by_name(names, inputs))
        for name in given.keys() & self._narrow.keys():
            given[name] = _to_codes(np.asarray(given[name]), self._narrow[name])
        results = dict(self.model.run(given, **kwargs))
        for name in results.keys() & self._narrow.keys():
            results[name] = _from_codes(np.asarray(results[name]), self._narrow[name])
        return self._outputs(*(results[name] for name in self._names))


class Backend(base.Backend):
    """Keyword arguments go to `tenweld.compile`."""

    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        # ONNX's test runner passes its tolerances on.
        options = {key: value for key, value in kwargs.items() if key not in ("rtol", "atol")}
        compiled = tenweld.compile(model, device=device.lower(), **options)
        if not isinstance(model, ModelProto):
            return BackendRep(compiled)
        outputs = model.graph.output
        return BackendRep(compiled, [port.name for port in outputs], [*model.graph.input, *outputs])

    @classmethod
    def is_compatible(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Finds out by compiling the model."""
        if not cls.supports_device(device):
            return False
        try:
            cls.prepare(model, device, **kwargs)
        except tenweld.ModelError:
            return False
        return True

    @classmethod
    def run_node(
        cls,
        node: NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, in the opset `opset_version` or else the newest."""
        given = _by_name([name for name in node.input if name], inputs)
        arrays = {name: to_binding(name, value) for name, value in given.items()}
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid("", kwargs.pop("opset_version", defs.onnx_opset_version()))
        graph = helper.make_graph([node], node.op_type, declared, outputs)
        return cls.run_model(
            helper.make_model(graph, opset_imports=[opset]), arrays, device, **kwargs
        )

    @classmethod
    def supports_device(cls, device: str) -> bool:
        name = device.lower()
        return name in ("cpu", "auto") or any(
            gpu.device in (name, f"{name}:0") and not gpu.problem for gpu in tenweld.info().gpus
        )


def _narrow_type(port: ValueInfoProto) -> np.dtype[Any] | None:
    """The port's element type, if a model takes or gives its codes instead."""
    number = port.type.tensor_type.elem_type
    return helper.tensor_dtype_to_np_dtype(number) if number > TensorProto.BFLOAT16 else None


def _to_codes(array: np.ndarray[Any, Any], dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    if array.dtype != dtype:
        return array
    return array.astype(np.int8) if dtype.name.startswith("int") else array.view(np.uint8)


def _from_codes(codes: np.ndarray[Any, Any], dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    return codes.astype(dtype) if codes.dtype == np.int8 else codes.view(dtype)


def _by_name(names: list[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise tenweld.InputError(f"got {len(values)} inputs for the {len(names)} in {names}")
    return dict(zip(names, values, strict=True))


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
