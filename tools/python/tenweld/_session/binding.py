"""`IOBinding`: the memory that a session's runs read and write."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from tenweld._arguments import list_choices
from tenweld._errors import InputError, UsageError
from tenweld._model import Model
from tenweld._model.arrays import Array
from tenweld._session.memory import Tensor, adopt, to_host
from tenweld._session.signature import Signature
from tenweld._session.values import OrtValue, tensor_at, tensor_of, to_gpu_index


class _Session(Protocol):
    _model: Model
    _signature: Signature


class IOBinding:
    """ONNX Runtime's `IOBinding`. Bound memory is read and written in each run, not at binding."""

    def __init__(self, session: _Session) -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        # In the order of binding: an output's memory, or else the kind of device to allocate it on.
        self._outputs: dict[str, Tensor | str] = {}
        self._results: dict[str, Tensor] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._bind_input(name, arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_input(name, _memory_of(ortvalue))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The memory at `buffer_ptr` must be dense, and must outlive the runs."""
        self._bind_input(name, tensor_at(device_type, device_id, element_type, shape, buffer_ptr))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_output(name, _memory_of(ortvalue))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Any = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run allocates the output on that device."""
        if buffer_ptr is not None:
            memory = tensor_at(device_type, device_id, element_type, shape, buffer_ptr)
            self._bind_output(name, memory)
            return
        gpu, device = to_gpu_index(device_type, device_id), self._session._model.device
        if gpu is not None and device != f"cuda:{gpu}":
            raise UsageError(
                f'output "{name}" is bound to cuda:{gpu}, but the model is on {device}'
            )
        self._bind_output(name, device_type)

    def get_outputs(self) -> list[OrtValue]:
        """The bound outputs, in the order of binding."""
        for name in self._outputs:
            if name not in self._results:
                raise UsageError(f'output "{name}" has no value until run_with_iobinding succeeds')
        return [OrtValue(self._results[name]) for name in self._outputs]

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [
            value.numpy().copy() if value.device_name() == "cpu" else value.numpy()
            for value in self.get_outputs()
        ]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Binding starts no copy, so there is none to wait for."""

    def synchronize_outputs(self) -> None:
        """A run returns only once its outputs are written, so there is nothing to wait for."""

    def _bind_input(self, name: str, value: object) -> None:
        model = self._session._model
        names = [info.name for info in (*model.inputs, *model.optional_inputs)]
        if name not in names:
            raise InputError(f'unknown input "{name}"; the model takes {list_choices(name, names)}')
        self._inputs[name] = value

    def _bind_output(self, name: str, target: Tensor | str) -> None:
        self._session._signature.require_tensor(name)
        self._outputs[name] = target
        self._results.pop(name, None)
        if not isinstance(target, str):
            self._results[name] = target

    def _run(self, cancel: Any) -> None:
        if not self._outputs:
            raise UsageError("no output is bound; call bind_output")
        out = {name: each for name, each in self._outputs.items() if not isinstance(each, str)}
        devices = {name: each for name, each in self._outputs.items() if isinstance(each, str)}
        for name in devices:
            self._results.pop(name, None)
        inputs = {name: _apart_from(out, value) for name, value in self._inputs.items()}
        model = self._session._model
        if "cuda" in devices.values():
            outputs = model.enqueue(inputs, out, cancel=cancel).wait()
        else:
            outputs = model.run(inputs, out, cancel=cancel)
        for name, device in devices.items():
            result = adopt(outputs[name])
            self._results[name] = to_host(result) if device == "cpu" else result


def _apart_from(out: dict[str, Tensor], value: Any) -> Any:
    """A copy of an input that an output will overwrite, as when a state is updated in place."""
    if isinstance(value, np.ndarray) and any(
        isinstance(each, np.ndarray) and np.may_share_memory(each, value) for each in out.values()
    ):
        return value.copy()
    return value


def _memory_of(ortvalue: object) -> Tensor:
    tensor = tensor_of(ortvalue)
    if tensor is None:
        raise UsageError(f"ortvalue must be an OrtValue, not {type(ortvalue).__name__}")
    return tensor
