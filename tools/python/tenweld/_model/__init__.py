"""Running: compiled models, and the caller's tensors on their way in and out.

It may import only the base modules.
"""

import operator
import os
import sys
import tempfile
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tenweld import _native
from tenweld._arguments import list_choices, to_check, to_dict, to_integer, to_text
from tenweld._errors import InputError, UsageError
from tenweld._model.arrays import Array, dtype_named, to_input, to_out
from tenweld._model.dlpack import DEFAULT_STREAM, is_on_gpu, to_capsule, to_stream
from tenweld._model.pending import Flight, Flights, GpuArray, Pending
from tenweld._model.profile import Launch, Profile
from tenweld._model.sources import to_path
from tenweld._model.state import State


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output. What is not known before a run is None.

    A dimension is a size, or else a name or a formula such as "batch" or "2 * seq".
    """

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str | None, ...] | None


class Model:
    """A compiled model, from `compile` or `load`. Any number of threads may run it at once."""

    def __init__(self, native: _native.Model, threads: int = 0, device: str = "") -> None:
        self._native = native
        # A pickle keeps what was asked for, and leaves defaults to the machine that loads it.
        self._load_options = device, threads
        self._inputs, self._optional_inputs, self._outputs = (
            tuple(
                TensorInfo(name, dtype_named(dtype) if dtype else None, shape)
                for name, dtype, shape in infos
            )
            for infos in (native.inputs(), native.optional_inputs(), native.outputs())
        )
        self._input_dtypes = {
            info.name: info.dtype for info in (*self._inputs, *self._optional_inputs)
        }
        self._output_dtypes = {info.name: info.dtype for info in self._outputs}
        self._flights = Flights()
        self._seed: int | None = None

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        """The inputs in the graph's order, without those that were bound."""
        return self._inputs

    @property
    def optional_inputs(self) -> tuple[TensorInfo, ...]:
        """The inputs that have an initializer, which a run may replace. A loaded model has none."""
        return self._optional_inputs

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        """The outputs in the graph's order."""
        return self._outputs

    @property
    def device(self) -> str:
        """What the model was compiled for: "cpu", "cuda:0", "opencl:1" or "auto"."""
        return self._native.device()

    @property
    def threads(self) -> int:
        """The most threads that one run uses."""
        return self._native.threads()

    @property
    def compilations(self) -> int:
        """How many times the model has been compiled so far."""
        return self._native.compilations()

    def set_seed(self, seed: int) -> None:
        """Starts the sequence of random numbers that belongs to `seed`.

        Each run differs from the one before, but the same runs after the same seed give the same
        numbers, on any number of threads.
        """
        self._seed = to_integer("seed", seed, lowest=0)
        self._native.set_seed(self._seed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a .twm file for `tenweld.load`. An old file stays until the new one is whole."""
        self._native.save(to_path(path))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the .twm file, and so gives a loaded model, at the start of its seed."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.twm")
            self.save(path)
            return load_model, (path.read_bytes(), False, *self._load_options), self._seed

    def __setstate__(self, seed: int) -> None:
        self.set_seed(seed)

    def __copy__(self) -> "Model":
        return self

    def __deepcopy__(self, memo: object) -> "Model":
        """A model is immutable, and a copy made by pickling could not compile for new inputs."""
        return self

    def output_shapes(self, inputs: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
        """The shapes that a run's outputs would have.

        Each input is a shape, as a tuple, or else what `run` takes. One whose values decide a
        shape needs those, and then the part of the model that leads to that shape is run.
        """
        described: dict[str, object] = {}
        for name, value in to_dict("inputs", inputs).items():
            dtype = self._dtype_of(name)
            if isinstance(value, tuple):
                described[name] = dtype, _to_shape(name, value)
            elif is_on_gpu(value):
                described[name] = dtype, _to_shape(name, value.shape)
            else:
                described[name] = self._to_input(name, value)
        return self._native.output_shapes(described)

    def run(
        self,
        inputs: Mapping[str, Any],
        out: Mapping[str, Any] | None = None,
        *,
        cancel: threading.Event | None = None,
    ) -> dict[str, Any]:
        """Runs the model, and returns its outputs in the graph's order.

        An input is converted to its dtype. A float is rounded, an integer must fit, and an array of
        floats never becomes one of integers.
        `out` gives arrays to write some or all of the outputs into. Another thread can set `cancel`
        to stop a long run, which then raises `CancelledError`.

        The outputs are NumPy arrays. If any tensor is on a GPU, this is `enqueue(...).wait()`.
        """
        outputs = self._native.run_if_plain(inputs, out) if cancel is None else None
        if outputs is not None:
            return outputs
        if cancel is None and (
            native := self._native.enqueue_if_plain(inputs, out, DEFAULT_STREAM)
        ):
            return self._watch(native, out or {}).wait()
        arrays = to_dict("inputs", inputs)
        buffers = {} if out is None else to_dict("out", out)
        if any(map(is_on_gpu, [*arrays.values(), *buffers.values()])):
            return self.enqueue(arrays, buffers, cancel=cancel).wait()
        tensors = self._to_inputs(arrays)
        return self._native.run(tensors, self._to_out(buffers), to_check(cancel)) | buffers

    def enqueue(
        self,
        inputs: Mapping[str, Any],
        out: Mapping[str, Any] | None = None,
        stream: Any = None,
        *,
        cancel: threading.Event | None = None,
    ) -> Pending:
        """Puts a run into a CUDA stream, and returns without waiting for it.

        Inputs and `out` may be tensors on the model's GPU that have `__dlpack__`; they are used in
        place. The outputs that are not in `out` are new `GpuArray`s. `stream` is a stream of
        PyTorch or CuPy, or a handle; by default, CUDA's default stream.

        Wrong values, and failures of the running GPU, are raised by the result's `wait`. Where
        the GPU computes a size or a condition, this call waits for it, and `cancel` can stop it.
        """
        handle = DEFAULT_STREAM if stream is None else to_stream(stream)
        if cancel is None and (native := self._native.enqueue_if_plain(inputs, out, handle)):
            return self._watch(native, out or {})
        buffers = {} if out is None else to_dict("out", out)
        tensors = {
            name: to_capsule(f'input "{name}"', value, handle)
            if is_on_gpu(value) and name in self._input_dtypes
            else self._to_input(name, value)
            for name, value in to_dict("inputs", inputs).items()
        }
        native = self._native.enqueue(
            tensors, self._to_out(buffers, handle), handle, to_check(cancel)
        )
        return self._watch(native, buffers)

    def profile(self, inputs: Mapping[str, Any]) -> Profile:
        """Runs the model once, timing each launch. The inputs are on the host."""
        return self._profile(inputs, None)

    def state(self, pairs: Mapping[str, str | None]) -> State:
        """A new state, which feeds each input in `pairs` from an output of the run before.

        An input that is paired with None keeps the value that it is set to.
        """
        names = {
            to_text("a name in pairs", name): None
            if output is None
            else to_text(f'pairs["{name}"]', output)
            for name, output in to_dict("pairs", pairs).items()
        }
        return State(self, names, self._native.make_state(names))

    def _watch(self, native: _native.Pending, out: Mapping[str, Any]) -> Pending:
        flight, outputs = Flight(native), native.results()
        for name, result in outputs.items():
            outputs[name] = out[name] if name in out else GpuArray(flight, *result)
        self._flights.add(flight)
        return Pending(flight, outputs)

    def _profile(self, inputs: Mapping[str, Any], state: _native.State | None) -> Profile:
        tensors = self._to_inputs(to_dict("inputs", inputs))
        launches, arena_bytes = self._native.profile(tensors, state)
        return Profile(tuple(Launch(*launch) for launch in launches), arena_bytes)

    def _dtype_of(self, name: str) -> np.dtype[Any]:
        dtype = self._input_dtypes.get(name)
        if dtype is None:
            known = list_choices(name, self._input_dtypes)
            raise InputError(f'unknown input "{name}"; the model takes {known}')
        return dtype

    def _to_input(self, name: str, value: Any) -> Array:
        return to_input(name, value, self._dtype_of(name))

    def _to_inputs(self, inputs: dict[str, Any]) -> dict[str, object]:
        return {name: self._to_input(name, value) for name, value in inputs.items()}

    def _to_out(self, out: dict[str, Any], stream: int = DEFAULT_STREAM) -> dict[str, object]:
        for name in out:
            if name not in self._output_dtypes:
                known = list_choices(name, self._output_dtypes)
                raise UsageError(f'out: the model has no output "{name}"; it has {known}')
        return {name: to_out(name, value, stream) for name, value in out.items()}


def load_model(source: bytes, is_path: bool, device: str, threads: int) -> Model:
    """Stored pickles call this function, so its name and parameters must stay as they are."""
    return Model(_native.load(source, is_path, device, threads), threads, device)


def _to_shape(name: str, sizes: tuple[Any, ...]) -> list[int]:
    if not all(hasattr(size, "__index__") and 0 <= size <= sys.maxsize for size in sizes):
        raise InputError(f'input "{name}" is given as the tuple {sizes}, which is no shape')
    return [operator.index(size) for size in sizes]
