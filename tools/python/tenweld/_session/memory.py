"""Tensors at an address that the caller gives, and copies between the host and a GPU."""

import ctypes
import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tenweld import _native
from tenweld._jit.graph import Graph
from tenweld._model import Model
from tenweld._model.arrays import Array
from tenweld._model.compile import compile
from tenweld._model.pending import GpuArray

# DLPack's numbers for CUDA's memory and for bfloat16.
DLPACK_CUDA, _DLPACK_BFLOAT = 2, 4


class _DLTensorStart(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_kind", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def view_at(address: int, dtype: np.dtype[Any], shape: tuple[int, ...], owner: object) -> Array:
    """An array over the memory at `address`, which keeps `owner` alive. Nothing is read."""
    size = math.prod(shape) * dtype.itemsize
    if not size:
        return np.empty(shape, dtype)
    memory: Any = (ctypes.c_char * size).from_address(address)
    memory.owner = owner
    return np.ndarray(shape, dtype, memory)


@dataclass(frozen=True, eq=False)
class GpuTensor:
    """A dense tensor in a CUDA device's memory, which lives as long as `owner` does."""

    address: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    device_id: int
    owner: object = None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CUDA, self.device_id

    def __dlpack__(self, **options: object) -> object:
        """NumPy makes the capsule and manages its life. Only its device and type are corrected."""
        if options.get("copy") or options.get("dl_device") not in (None, self.__dlpack_device__()):
            raise BufferError("the tensor can only be shared, on its own GPU")
        is_bfloat = self.dtype.name == "bfloat16"
        dtype = np.dtype(np.uint16) if is_bfloat else self.dtype
        capsule = view_at(self.address, dtype, self.shape, self.owner).__dlpack__()
        tensor = _DLTensorStart.from_address(_capsule_pointer(capsule, b"dltensor"))
        tensor.data = self.address
        tensor.device_kind, tensor.device_id = self.__dlpack_device__()
        if is_bfloat:
            tensor.type_code = _DLPACK_BFLOAT
        return capsule


Tensor = Array | GpuTensor


def adopt(result: Array | GpuArray) -> Tensor:
    """The output of a run that has finished."""
    if isinstance(result, np.ndarray):
        return result
    address = _native.peek_capsule(result.__dlpack__(stream=-1))[0]
    return GpuTensor(address, result.dtype, result.shape, result.__dlpack_device__()[1], result)


def to_host(tensor: Tensor) -> Array:
    if isinstance(tensor, np.ndarray):
        return tensor
    array = np.empty(tensor.shape, tensor.dtype)
    copy_into(array, tensor)
    return array


def to_gpu(array: Array, device_id: int) -> GpuTensor:
    result = _copier(device_id).enqueue({"source": _as_bytes(array)}).wait()["target"]
    uploaded = adopt(result)
    assert isinstance(uploaded, GpuTensor)
    return replace(uploaded, dtype=array.dtype, shape=array.shape)


def copy_into(target: Tensor, source: Tensor) -> None:
    """Both have the same dtype and shape, and `target` is dense."""
    gpus = [each.device_id for each in (target, source) if isinstance(each, GpuTensor)]
    if not gpus:
        np.copyto(np.asarray(target), np.asarray(source))
    elif source.nbytes:
        _copier(gpus[0]).run({"source": _as_bytes(source)}, out={"target": _as_bytes(target)})


def _as_bytes(tensor: Tensor) -> Tensor:
    if isinstance(tensor, GpuTensor):
        return replace(tensor, dtype=np.dtype(np.uint8), shape=(tensor.nbytes,))
    return np.ascontiguousarray(tensor).reshape(-1).view(np.uint8)


@functools.cache
def _copier(device_id: int) -> Model:
    return compile(copying_graph(), f"cuda:{device_id}")


def copying_graph() -> Graph:
    graph = Graph()
    graph.output("target", graph.input("source", np.uint8, ["bytes"]))
    return graph
