"""The caller's buffers that the results of a jitted function are written into."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from tenweld import _native
from tenweld._errors import UsageError
from tenweld._jit import strided
from tenweld._model.arrays import Array
from tenweld._model.foreign import GpuTensor, to_tensor

Tensor: TypeAlias = Array | GpuTensor


class OutArray:
    """A checked `out` buffer. Kernels write into it if `is_direct`, and else it gets a copy."""

    def __init__(self, what: str, given: Any, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        if not hasattr(given, "__dlpack__"):
            raise UsageError(f"{what} must be a NumPy array or have __dlpack__, not {given!r}")
        self.what = what
        self.tensor: Tensor = (
            given if isinstance(given, np.ndarray) else to_tensor(what, given, is_written=True)
        )
        tensor = self.tensor
        if tensor.dtype != dtype or tensor.shape != shape:
            has, wanted = f"{tensor.dtype}{list(tensor.shape)}", f"{dtype}{list(shape)}"
            raise UsageError(f"{what} is {has}, but its result is {wanted}")
        if isinstance(tensor, GpuTensor):
            is_writable, self.is_direct = tensor.is_writable, tensor.is_dense
        else:
            is_writable, self.is_direct = tensor.flags.writeable, tensor.flags.c_contiguous
        if not is_writable:
            raise UsageError(f"{what} is not writable")
        if (
            isinstance(tensor, GpuTensor)
            and not self.is_direct
            and tensor.bounds[0] % dtype.itemsize
        ):
            raise UsageError(f"{what} is strided, so its elements must be aligned to their size")
        if not self.is_direct and _overlaps_itself(_addresses(tensor)):
            raise UsageError(f"{what} has elements that share their memory, as a broadcast does")

    def buffer(self) -> object:
        """What the run writes into, or None for new memory on the GPU."""
        tensor = self.tensor
        if isinstance(tensor, GpuTensor):
            return tensor.memory(tensor.shape) if self.is_direct else None
        return tensor if self.is_direct else np.empty(tensor.shape, tensor.dtype)

    def finish(self, result: Any) -> None:
        if self.is_direct:
            return
        if isinstance(self.tensor, GpuTensor):
            strided.write(self.tensor, result)
        else:
            np.copyto(self.tensor, result)


def _addresses(tensor: Tensor) -> Array:
    """A NumPy array over `tensor`'s addresses, for overlap checks. Never read a GPU's with it."""
    if not isinstance(tensor, GpuTensor):
        return tensor
    size = tensor.dtype.itemsize
    interface = {
        "version": 3,
        "data": (tensor.bounds[0] + tensor.first * size, True),
        "typestr": f"|V{size}",
        "shape": tensor.shape,
        "strides": tuple(stride * size for stride in tensor.strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _overlaps_itself(array: Array) -> bool:
    """Along each axis, comparing the first slice with the rest finds any two aliased elements."""
    while array.ndim and array.size:
        if np.shares_memory(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False


def _collide(one: Tensor, other: Tensor) -> bool:
    """Whether two tensors share an element. Interleaved ones overlap only in their bounds."""
    return bool(np.shares_memory(_addresses(one), _addresses(other)))


def _bounds(tensor: Tensor) -> tuple[int, int]:
    return tensor.bounds if isinstance(tensor, GpuTensor) else _native.byte_bounds(tensor)


def keep_apart(targets: Sequence[OutArray], inputs: Sequence[Tensor]) -> None:
    """A kernel may write before another has read, so a target that overlaps an input is staged.

    The runtime itself sees to one on the host that has exactly the memory of an input.
    """
    extents: list[tuple[tuple[int, int], OutArray | None]] = [
        *((_bounds(tensor), None) for tensor in inputs),
        *((_bounds(target.tensor), target) for target in targets),
    ]
    extents.sort(key=lambda extent: extent[0])
    reaching: list[tuple[tuple[int, int], OutArray | None]] = []
    for (start, end), target in extents:
        if start == end:
            continue
        reaching = [earlier for earlier in reaching if earlier[0][1] > start]
        for bounds, other in reaching:
            if target and other and _collide(target.tensor, other.tensor):
                raise UsageError(f"{other.what} and {target.what} overlap")
            for each in filter(None, (target, other)):
                if (
                    bounds != (start, end)
                    or (target and other)
                    or isinstance(each.tensor, GpuTensor)
                ):
                    each.is_direct = False
        reaching.append(((start, end), target))
