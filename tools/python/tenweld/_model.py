"""Compiled models."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tenweld import _native
from tenweld._arrays import DTYPES, Array, check_out, quote_all, to_input
from tenweld._errors import InputError, UsageError


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output. What is not known before a run is None.

    A dimension is a size, or else a name or a formula such as "batch" or "2 * seq".
    """

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str | None, ...] | None


@dataclass(frozen=True)
class Launch:
    """One launch of a kernel, and the source nodes that were fused into it.

    `flops` counts the arithmetic in products, and `bytes` what is read and written.
    """

    kernel: str
    nodes: tuple[str, ...]
    seconds: float
    flops: int
    bytes: int


@dataclass(frozen=True)
class Profile:
    """What one run did: its launches in order, and the memory for the values between them."""

    launches: tuple[Launch, ...]
    arena_bytes: int


class Model:
    """A compiled model, made by `tenweld.compile`. Any number of threads may run it at once."""

    def __init__(self, native: _native.Model) -> None:
        self._native = native
        self._inputs, self._outputs = (
            tuple(TensorInfo(name, DTYPES.get(dtype or ""), shape) for name, dtype, shape in infos)
            for infos in (native.inputs(), native.outputs())
        )
        self._input_dtypes = {info.name: info.dtype for info in self._inputs}
        self._output_names = [info.name for info in self._outputs]

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        """The inputs in the graph's order, without those that were bound."""
        return self._inputs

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

    def run(
        self, inputs: Mapping[str, ArrayLike], out: Mapping[str, Array] | None = None
    ) -> dict[str, Array]:
        """Runs the model, and returns its outputs in the graph's order.

        An array must have its input's dtype. A list is converted if that changes no value.
        `out` gives arrays to write some or all of the outputs into.
        """
        arrays = self._to_arrays(inputs)
        if out is None:
            return self._native.run(arrays, {})
        buffers = to_dict("out", out)
        check_out(buffers, self._output_names, arrays)
        return self._native.run(arrays, buffers)

    def profile(self, inputs: Mapping[str, ArrayLike]) -> Profile:
        """Runs the model once, timing each launch."""
        launches, arena_bytes = self._native.profile(self._to_arrays(inputs))
        return Profile(tuple(Launch(*launch) for launch in launches), arena_bytes)

    def _to_arrays(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
        arrays = to_dict("inputs", inputs)
        for name, value in arrays.items():
            dtype = self._input_dtypes.get(name)
            if dtype is None:
                known = quote_all(self._input_dtypes)
                raise InputError(f'unknown input "{name}"; the model takes {known}')
            if not (type(value) is np.ndarray and value.dtype is dtype and value.flags.carray):
                arrays[name] = to_input(name, value, dtype)
        return arrays


def to_dict(what: str, mapping: Mapping[str, Any]) -> dict[str, Any]:
    """A copy, which no other thread can change while the C API reads it."""
    if not hasattr(mapping, "keys"):
        raise UsageError(f"{what} must be a dict with names as keys, not {type(mapping).__name__}")
    return dict(mapping)
