"""Other libraries' tensors, with any strides."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tenweld._model.arrays import Array, dtype_named, view_of
from tenweld._model.dlpack import borrow, is_on_gpu


def gpu_of(values: Iterable[Any]) -> str | None:
    """The device of the first value that lies on a GPU: "cuda:0"."""
    for value in values:
        if type(value) is not np.ndarray and is_on_gpu(value):
            return f"cuda:{value.__dlpack_device__()[1]}"
    return None


class GpuTensor:
    """A tensor in CUDA's memory, ready for the work that follows in the default stream."""

    def __init__(self, what: str, value: Any, is_written: bool) -> None:
        self._tensor = tensor = borrow(what, value, is_written)
        self.device = gpu_of([value])
        self.dtype = dtype_named(tensor.dtype)
        self.shape = tuple(tensor.shape)
        # These count elements. The tensor spans `length` of them, and its first is at `first`.
        self.strides, self.first, self.length = tuple(tensor.strides), tensor.first, tensor.length
        self.bounds = tensor.address, tensor.address + tensor.length * self.dtype.itemsize
        self.is_writable = tensor.is_writable

    @property
    def is_dense(self) -> bool:
        wanted = 1
        for size, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if size != 1 and stride != wanted:
                return self.length == 0
            wanted *= size
        return True

    def memory(self, shape: tuple[int, ...], before: int = 0) -> object:
        """The spanned memory as a dense tensor, which starts `before` elements early."""
        return _DenseTensor(self._tensor.dense(list(shape), True, before))


class _DenseTensor:
    """Exports memory that is ready in the default stream, and so ignores the stream asked for."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self.__dlpack_device__ = array.__dlpack_device__

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> object:
        return self._array.__dlpack__(**options)


def to_tensor(what: str, value: object, is_written: bool = False) -> Array | GpuTensor:
    """A view of `value`, which must have `__dlpack__`, on its own device."""
    return (
        GpuTensor(what, value, is_written) if is_on_gpu(value) else view_of(what, value, is_written)
    )
