"""Tensors that one run of a model leaves for the next."""

import threading
from collections.abc import Iterator, Mapping
from typing import Any, Protocol

from numpy.typing import NDArray

from tenweld._arguments import to_check, to_dict, to_integer, to_text
from tenweld._errors import UsageError
from tenweld._model.arrays import Array
from tenweld._model.profile import Profile
from tenweld._native import Model as NativeModel
from tenweld._native import State as NativeState


class Model(Protocol):
    """What a state needs of its model."""

    _native: NativeModel

    def _to_input(self, name: str, value: Any) -> Array: ...
    def _to_inputs(self, inputs: dict[str, Any]) -> dict[str, object]: ...
    def _to_out(self, out: dict[str, Any]) -> dict[str, object]: ...
    def _profile(self, inputs: Mapping[str, Any], state: NativeState | None) -> Profile: ...


class State:
    """Inputs that stay on a model's device, from `Model.state`. Threads that share one take turns.

    Each starts as zeros, with no rows along an axis that grows. `state[name]` copies an input's
    value out, and `state[name] = value` copies one in.
    """

    def __init__(self, model: Model, pairs: Mapping[str, str | None], native: NativeState) -> None:
        self._model, self._pairs, self._native = model, pairs, native
        self._turn = threading.Lock()

    def run(
        self,
        inputs: Mapping[str, Any],
        out: Mapping[str, Any] | None = None,
        *,
        cancel: threading.Event | None = None,
    ) -> dict[str, Any]:
        """As `Model.run`, with the model's other inputs and outputs, which are on the host.

        If it fails or is cancelled, the state stays as it was.
        """
        model = self._model
        with self._turn:
            if out is None and cancel is None:
                outputs = model._native.run_if_plain(inputs, None, self._native)
                if outputs is not None:
                    return outputs
            buffers = {} if out is None else to_dict("out", out)
            for name in buffers.keys() & self._pairs.values():
                raise UsageError(f'out: the state keeps output "{name}"')
            tensors = model._to_inputs(to_dict("inputs", inputs))
            check = to_check(cancel)
            return model._native.run(tensors, model._to_out(buffers), check, self._native) | buffers

    def profile(self, inputs: Mapping[str, Any]) -> Profile:
        """As `Model.profile`. It is a run, so the state moves on."""
        with self._turn:
            return self._model._profile(inputs, self._native)

    def reset(self) -> None:
        """Makes the state as it was when it was new."""
        with self._turn:
            self._native.reset()

    def copy(self) -> "State":
        """A state that goes on from the same values, apart from this one."""
        with self._turn:
            return State(self._model, self._pairs, self._native.copy())

    def __copy__(self) -> "State":
        return self.copy()

    def __deepcopy__(self, memo: object) -> "State":
        return self.copy()

    def truncate(self, length: int) -> None:
        """Keeps the first `length` rows of each tensor, along the axis that grows."""
        rows = to_integer("length", length, lowest=0)
        with self._turn:
            self._native.truncate(rows)

    def __iter__(self) -> Iterator[str]:
        """The names of the inputs that it holds."""
        return iter(self._pairs)

    def __getitem__(self, name: str) -> NDArray[Any]:
        with self._turn:
            value: NDArray[Any] = self._native.get(to_text("the name", name))
            return value

    def __setitem__(self, name: str, value: Any) -> None:
        array = self._model._to_input(to_text("the name", name), value)
        with self._turn:
            self._native.set(name, array)
