"""Other libraries' tensors, with any strides."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tenweld import _native
from tenweld._arrays import Array, dtype_named
from tenweld._dlpack import DEFAULT_STREAM, is_on_gpu, is_on_host, to_capsule
from tenweld._errors import Error, InputError


def is_foreign(value: object) -> bool:
    return hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)


def _borrow(what: str, value: object, error: type[Error]) -> _native.Borrowed:
    try:
        return _native.Borrowed(to_capsule(what, value, DEFAULT_STREAM, error))
    except BufferError as cause:
        raise error(f"{what} cannot be taken through DLPack: {cause}") from cause


def to_array(what: str, value: object, error: type[Error] = InputError) -> Array:
    """A view of a tensor in the host's memory. Unlike `numpy.from_dlpack`, it knows bfloat16."""
    if not is_on_host(value):
        raise error(f"{what} must be in the host's memory")
    tensor = _borrow(what, value, error)
    run: Array = tensor.dense([tensor.length], False)
    strides = [stride * run.itemsize for stride in tensor.strides]
    array: Array = np.ndarray(tensor.shape, run.dtype, run, tensor.first * run.itemsize, strides)
    array.flags.writeable = tensor.is_writable
    return array


def gpu_of(values: Iterable[Any]) -> str | None:
    """The first GPU that one of them lies on: "cuda:0"."""
    for value in values:
        if type(value) is not np.ndarray and is_on_gpu(value):
            return f"cuda:{value.__dlpack_device__()[1]}"
    return None


class GpuTensor:
    """A tensor in CUDA's memory, ready for the work that follows in the default stream."""

    def __init__(self, what: str, value: Any, error: type[Error]) -> None:
        self._tensor = tensor = _borrow(what, value, error)
        self.device = gpu_of([value])
        self.dtype = dtype_named(tensor.dtype)
        self.shape = tuple(tensor.shape)
        # These three count elements. The first element is at `first` in a run of `length`.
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

    def memory(self, shape: tuple[int, ...]) -> object:
        """The run as a dense tensor, for a model."""
        return _DenseTensor(self._tensor.dense(list(shape), True))


class _DenseTensor:
    """It is ready in the default stream already."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self.__dlpack_device__ = array.__dlpack_device__

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> object:
        return self._array.__dlpack__(**options)


def to_tensor(what: str, value: object, error: type[Error]) -> Array | GpuTensor:
    """`value` must have `__dlpack__`."""
    return GpuTensor(what, value, error) if is_on_gpu(value) else to_array(what, value, error)
