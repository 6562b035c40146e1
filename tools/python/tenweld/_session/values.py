"""`OrtValue`: a tensor on the host or on a CUDA device."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tenweld._arguments import to_integer
from tenweld._errors import UsageError
from tenweld._model.arrays import Array, dtype_named, view_of
from tenweld._model.dlpack import borrow, is_on_gpu
from tenweld._session.element_types import number_of, tensor_type, to_dtype
from tenweld._session.foreign_options import is_onnxruntime
from tenweld._session.memory import GpuTensor, Tensor, copy_into, to_gpu, to_host, view_at


class OrtValue:
    """ONNX Runtime's `OrtValue`, for dense tensors. Make one with the static methods."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    @staticmethod
    def ortvalue_from_numpy(
        array: Array, /, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """On the CPU, it shares the memory of a C-contiguous array."""
        dense = _to_dense(array)
        gpu = to_gpu_index(device_type, device_id)
        return OrtValue(dense if gpu is None else to_gpu(dense, gpu))

    @staticmethod
    def ortvalue_from_numpy_with_onnx_type(array: Array, /, onnx_element_type: int) -> "OrtValue":
        """Takes the array's bits as another type of the same size."""
        dense, dtype = _to_dense(array), to_dtype(onnx_element_type)
        if dtype.itemsize != dense.itemsize:
            raise UsageError(f"an array of {dense.dtype} cannot be taken as one of {dtype}")
        return OrtValue(dense.view(dtype))

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        zeros = np.zeros(_to_shape(shape), to_dtype(element_type))
        return OrtValue.ortvalue_from_numpy(zeros, device_type, device_id)

    @staticmethod
    def from_dlpack(tensor: Any, /) -> "OrtValue":
        """Shares the memory of a C-contiguous tensor of another library."""
        if not hasattr(tensor, "__dlpack__"):
            raise UsageError(f"from_dlpack needs a tensor with __dlpack__, not {tensor!r}")
        if not is_on_gpu(tensor):
            array = view_of("the tensor", tensor)
            if not array.flags.c_contiguous:
                raise UsageError("from_dlpack needs a C-contiguous tensor")
            return OrtValue(array)
        memory = borrow("the tensor", tensor)
        dense = 1
        for size, stride in reversed(list(zip(memory.shape, memory.strides, strict=True))):
            if size > 1 and stride != dense and 0 not in memory.shape:
                raise UsageError("from_dlpack needs a C-contiguous tensor")
            dense *= size
        dtype, gpu = dtype_named(memory.dtype), tensor.__dlpack_device__()[1]
        return OrtValue(GpuTensor(memory.address, dtype, tuple(memory.shape), gpu, memory))

    def numpy(self) -> Array:
        """The value's own memory on the CPU, and a copy from a GPU."""
        return to_host(self._tensor)

    def update_inplace(self, data: "Array | OrtValue") -> None:
        source = tensor_of(data)
        source, target = _to_dense(data) if source is None else source, self._tensor
        if (source.dtype, source.shape) != (target.dtype, target.shape):
            raise UsageError(
                f"a value of {target.dtype} {list(target.shape)} cannot be updated "
                f"with {source.dtype} {list(source.shape)}"
            )
        if isinstance(target, np.ndarray) and not target.flags.writeable:
            raise UsageError("the value shares the memory of a read-only array")
        copy_into(target, source)

    def shape(self) -> list[int]:
        return list(self._tensor.shape)

    def element_type(self) -> int:
        return number_of(self._tensor.dtype)

    def data_type(self) -> str:
        return tensor_type(self.element_type())

    def tensor_size_in_bytes(self) -> int:
        return self._tensor.nbytes

    def device_name(self) -> str:
        return "cuda" if isinstance(self._tensor, GpuTensor) else "cpu"

    def data_ptr(self) -> int:
        tensor = self._tensor
        return tensor.address if isinstance(tensor, GpuTensor) else tensor.ctypes.data

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> object:
        return self._tensor.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor.__dlpack_device__()


def tensor_of(value: Any) -> Tensor | None:
    """The memory of our `OrtValue` or of ONNX Runtime's, and None for anything else."""
    if isinstance(value, OrtValue):
        return value._tensor
    if not is_onnxruntime(value, "OrtValue"):
        return None
    if not value.is_tensor():
        raise UsageError(f"an OrtValue of {value.data_type()} is not supported")
    device_id = value.__dlpack_device__()[1] if hasattr(value, "__dlpack_device__") else 0
    layout = value.element_type(), value.shape(), value.data_ptr()
    return tensor_at(value.device_name(), device_id, *layout, owner=value)


def tensor_at(
    device_type: str,
    device_id: int,
    element_type: Any,
    shape: Sequence[int],
    address: int,
    owner: object = None,
) -> Tensor:
    """The caller vouches for the memory, as in ONNX Runtime."""
    dtype, sizes = to_dtype(element_type), _to_shape(shape)
    address = to_integer("buffer_ptr", address, lowest=0 if 0 in sizes else 1)
    gpu = to_gpu_index(device_type, device_id)
    if gpu is None:
        return view_at(address, dtype, sizes, owner)
    return GpuTensor(address, dtype, sizes, gpu, owner)


def to_gpu_index(device_type: str, device_id: int | None) -> int | None:
    """It is None for the CPU. PyTorch's devices have None for the index 0."""
    if device_type not in ("cpu", "cuda"):
        raise UsageError(f'device_type must be "cpu" or "cuda", not {device_type!r}')
    return None if device_type == "cpu" else to_integer("device_id", device_id or 0, lowest=0)


def _to_shape(shape: Any) -> tuple[int, ...]:
    if isinstance(shape, str) or not hasattr(shape, "__iter__"):
        raise UsageError(f"shape must be a list of sizes, not {shape!r}")
    return tuple(to_integer("a size in shape", size, lowest=0) for size in shape)


def _to_dense(array: object) -> Array:
    if not isinstance(array, np.ndarray):
        raise UsageError(f"an OrtValue is made from a NumPy array, not {type(array).__name__}")
    return np.asarray(array, to_dtype(array.dtype), order="C")
