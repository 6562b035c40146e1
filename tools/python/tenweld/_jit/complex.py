"""Complex arrays. A graph has no complex type, so one is a pair of real values."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from tenweld import _native
from tenweld._errors import UsageError
from tenweld._jit.graph import PROTOCOLS, Graph, Value, is_complex
from tenweld._model.foreign import GpuTensor


def _on_parts(name: str) -> Callable[..., Complex]:
    def method(self: Complex, /, *args: Any, **kwargs: Any) -> Complex:
        return self.map(lambda part: getattr(part, name)(*args, **kwargs))

    return method


class Complex(NDArrayOperatorsMixin):
    """A complex array in a graph. Its parts have one shape, and are both f32 or both f64."""

    def __init__(self, real: Value, imag: Value) -> None:
        self._parts = real, imag
        self.graph, self.shape, self.ndim = real.graph, real.shape, real.ndim
        self.dtype: np.dtype[Any] = np.result_type(real.dtype, np.complex64)

    @classmethod
    def of_pairs(cls, pairs: Value) -> Complex:
        return cls(pairs[..., 0]._detached(), pairs[..., 1]._detached())

    def pairs(self) -> Value:
        """The parts side by side along a new last axis, as NumPy stores them."""
        parts = [each[..., None] for each in self._parts]
        return self.graph._apply(_native.concatenate, parts, -1)

    def map(self, function: Callable[[Value], Value]) -> Complex:
        return Complex(*map(function, self._parts))

    @property
    def real(self) -> Value:
        return self._parts[0]

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self) -> Value:
        return self._parts[1]

    @imag.setter
    def imag(self, value: Any) -> None:
        self.imag[...] = value

    @property
    def size(self) -> Any:
        return self.real.size

    @property
    def T(self) -> Complex:  # noqa: N802 (NumPy's name)
        return self.transpose()

    __getitem__ = _on_parts("__getitem__")
    copy = _on_parts("copy")
    flatten = _on_parts("flatten")
    ravel = _on_parts("ravel")
    reshape = _on_parts("reshape")
    squeeze = _on_parts("squeeze")
    swapaxes = _on_parts("swapaxes")
    transpose = _on_parts("transpose")

    def __setitem__(self, key: Any, value: Any) -> None:
        # Each of the two writes may change what the other one reads.
        new = to_complex(self.graph, value, self.dtype).copy()
        self.real[key], self.imag[key] = new.real, new.imag

    def sum(self, *args: Any, **kwargs: Any) -> Any:
        return np.sum(self, *args, **kwargs)

    def mean(self, *args: Any, **kwargs: Any) -> Any:
        return np.mean(self, *args, **kwargs)

    def conj(self) -> Complex:
        return Complex(+self.real, -self.imag)

    conjugate = conj

    def astype(self, dtype: DTypeLike) -> Complex:
        if np.dtype(dtype).kind != "c":
            raise UsageError(f"a cast to {np.dtype(dtype)} drops the imaginary part; take .real")
        return to_complex(self.graph, self, dtype).copy()

    def __len__(self) -> int:
        return len(self.real)

    def __iter__(self) -> Iterator[Complex]:
        return (self[position] for position in range(len(self)))

    def __repr__(self) -> str:
        return f"Value({self.dtype}, {self.shape})"

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        self.real.__array__()

    __array__ = __bool__ = __complex__ = _refuse

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        # The operator `+=` comes with `out`, but a scalar never changes.
        if not self.ndim and options.get("out", (None,))[0] is self:
            del options["out"]
        return PROTOCOLS["__array_ufunc__"](self.graph, ufunc, method, operands, options)

    def __array_function__(self, function: Any, types: object, args: Any, kwargs: Any) -> Any:
        return PROTOCOLS["__array_function__"](self.graph, function, args, kwargs)


def to_complex(graph: Graph, operand: Any, dtype: DTypeLike | None = None) -> Complex:
    """`operand`, which may be real, in the complex type `dtype` or else the least that holds it."""
    if isinstance(operand, list | tuple):
        operand = np.asarray(operand)
    parts = [operand.real, operand.imag] if is_complex(operand) else [operand]
    real, *imag = map(graph.lift, parts)
    wanted = np.result_type(real.dtype, np.complex64) if dtype is None else np.dtype(dtype)
    if wanted not in (np.complex64, np.complex128):
        raise UsageError(f"{wanted} is not supported")
    part = np.float32 if wanted == np.complex64 else np.float64
    return Complex(real.astype(part), (imag[0] if imag else real.imag).astype(part))


def to_pairs(tensor: Any) -> Any:
    """An argument as the graph takes it."""
    if isinstance(tensor, GpuTensor) or tensor.dtype.kind != "c":
        return tensor
    dense = np.ascontiguousarray(tensor[..., None], tensor.dtype.newbyteorder("="))
    return dense.view(dense.real.dtype)


def from_pairs(pairs: Any) -> Any:
    """A result as the caller takes it."""
    if not isinstance(pairs, np.ndarray):
        raise UsageError("a complex result cannot stay on a GPU; return its .real and .imag")
    return pairs.view(np.result_type(pairs.dtype, np.complex64))[..., 0]
