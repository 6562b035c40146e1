"""Brings the caller's values into the dense, native arrays that the C API takes."""

import numbers
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tenweld import _native
from tenweld._errors import InputError, UsageError
from tenweld._model.dlpack import (
    DEFAULT_STREAM,
    borrow,
    error_for,
    is_foreign,
    is_on_gpu,
    to_capsule,
)

Array: TypeAlias = NDArray[Any]

_DTYPES: dict[str, np.dtype[Any]] = {
    "f16": np.dtype(np.float16),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "bool": np.dtype(np.bool_),
    **{f"{sign}{8 * size}": np.dtype(f"{sign}{size}") for sign in "iu" for size in (1, 2, 4, 8)},
}


def dtype_named(name: str) -> np.dtype[Any]:
    """NumPy's type for "f32" and the like."""
    if name != "bf16":
        return _DTYPES[name]
    # Few models need it, and it is slow to load.
    import ml_dtypes

    bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return bfloat16


def name_of_dtype(dtype: np.dtype[Any]) -> str:
    """The reverse of `dtype_named`."""
    return next((name for name, known in _DTYPES.items() if known == dtype), "bf16")


def is_supported(dtype: np.dtype[Any]) -> bool:
    return dtype in _DTYPES.values() or (dtype.name == "bfloat16" and dtype.isnative)


def to_dtype_number(dtype: DTypeLike) -> int:
    """The C API's number for NumPy's type, which may also be given as "bfloat16"."""
    try:
        known = (
            dtype_named("bf16")
            if isinstance(dtype, str) and dtype == "bfloat16"
            else np.dtype(dtype)
        )
    except TypeError as error:
        raise UsageError(f"{dtype!r} is not a NumPy dtype, such as 'float32'") from error
    if not is_supported(known):
        raise UsageError(f"the dtype {known} is not supported")
    return _native.dtype_number(known)


def view_of(what: str, value: object, is_written: bool = False) -> Array:
    """A view of another library's tensor. Unlike `numpy.from_dlpack`, it knows bfloat16."""
    if is_on_gpu(value):
        raise error_for(is_written)(f"{what} must be in the host's memory")
    tensor = borrow(what, value, is_written)
    run: Array = tensor.dense([tensor.length], False, 0)
    strides = [stride * run.itemsize for stride in tensor.strides]
    array: Array = np.ndarray(tensor.shape, run.dtype, run, tensor.first * run.itemsize, strides)
    array.flags.writeable = tensor.is_writable
    return array


def to_binding(name: str, value: ArrayLike) -> Array:
    """`value` in its own element type, copied only if its layout requires it."""
    array = _to_native(name, value)
    if not is_supported(array.dtype):
        raise InputError(f'input "{name}" has the dtype {array.dtype}, which is not supported')
    return array


def to_input(name: str, value: ArrayLike, dtype: np.dtype[Any]) -> Array:
    """`value` as an array of `dtype`. Floats are rounded, and integers must stay the same."""
    if type(value) in (list, tuple, range, bool, int, float):
        return _convert_objects(name, value, dtype)
    array = _to_native(name, value)
    if array.dtype == dtype:
        return array
    # Floats where ids are expected are a mistake, even if these happen to be whole.
    if not is_supported(array.dtype) or (dtype.kind in "biu" and array.dtype.kind not in "biu"):
        raise InputError(f'input "{name}" must be {dtype}, not {array.dtype}')
    if dtype.kind not in "biu":
        return _round(name, array, dtype)
    converted = array.astype(dtype)
    changed = array[converted != array]
    if changed.size:
        raise _inexact(name, dtype, changed[0].item())
    return converted


def _round(name: str, array: Array, dtype: np.dtype[Any]) -> Array:
    with np.errstate(all="ignore"):
        rounded = array.astype(dtype)
        too_large = array[np.isinf(rounded) & ~np.isinf(array)]
    if too_large.size:
        raise InputError(
            f'input "{name}" is {dtype}, and {too_large[0].item()!r} is beyond its range; '
            f'to get an infinity, pass numpy.array(values, "{dtype}")'
        )
    return rounded


def _inexact(name: str, dtype: np.dtype[Any], value: object) -> InputError:
    return InputError(
        f'input "{name}" is {dtype}, which cannot hold {value!r} exactly; '
        f'to convert anyway, pass numpy.array(values, "{dtype}")'
    )


def refuse_masked(what: str, value: object) -> None:
    """`numpy.asarray` would drop the mask."""
    if type(value) is not np.ndarray and isinstance(value, np.ndarray) and np.ma.is_masked(value):
        raise InputError(f"{what} has masked elements; give them values with `filled`")


def _to_native(name: str, value: ArrayLike) -> Array:
    what = f'input "{name}"'
    refuse_masked(what, value)
    if is_foreign(value) and not hasattr(value, "__array__"):
        value = view_of(what, value)
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        if not is_foreign(value):
            raise InputError(f"{what} is not an array: {error}") from error
        # Other libraries cannot hand bfloat16 to NumPy.
        array = view_of(what, value)
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    return np.require(array, dtype, requirements=["C"])


def _convert_objects(name: str, value: ArrayLike, dtype: np.dtype[Any]) -> Array:
    is_float = dtype.kind not in "biu"
    try:
        # As objects, integers and floats of any size compare without rounding.
        exact = np.array(value, dtype=object)
        if any(np.ndim(element) for element in exact.flat[:1]):
            raise ValueError("its lists differ in length")
        with np.errstate(over="ignore"):
            array: Array = exact.astype(np.float64 if is_float else dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f'input "{name}" is not an array of {dtype}: {error}') from error
    both_nan = (exact != exact) & (array != array)
    changed = exact[(array.astype(object) != exact) & ~both_nan]
    for element in changed:
        if not (is_float and isinstance(element, numbers.Real)):
            raise _inexact(name, dtype, element)
    return _round(name, array, dtype) if is_float else array


def to_out(name: str, value: object, stream: int = DEFAULT_STREAM) -> object:
    """Refuses memory that kernels cannot write. Its type and shape are checked in the run."""
    what = f'out["{name}"]'
    if not isinstance(value, np.ndarray):
        if hasattr(value, "__dlpack__"):
            return to_capsule(what, value, stream, is_written=True)
        raise UsageError(
            f"{what} must be a NumPy array or have __dlpack__, not {type(value).__name__}"
        )
    if not (value.flags.c_contiguous and value.flags.writeable):
        raise UsageError(f"{what} must be writable and C-contiguous")
    if not is_supported(value.dtype):
        raise UsageError(f"{what} has the dtype {value.dtype}, which is not supported")
    return value
