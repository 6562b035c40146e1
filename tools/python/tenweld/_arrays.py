"""Brings the caller's values into the dense, native arrays that the C API takes."""

from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tenweld._errors import InputError, UsageError

Array: TypeAlias = NDArray[Any]

DTYPES: dict[str, np.dtype[Any]] = {
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "bool": np.dtype(np.bool_),
    **{f"{sign}{8 * size}": np.dtype(f"{sign}{size}") for sign in "iu" for size in (1, 2, 4, 8)},
}


def quote_all(names: Collection[str]) -> str:
    return ", ".join(f'"{name}"' for name in names) or "none"


def to_binding(name: str, value: ArrayLike) -> Array:
    """`value` in its own element type, copied only if its layout requires it."""
    array = _to_native(name, value)
    if array.dtype not in DTYPES.values():
        raise InputError(f'input "{name}" has the dtype {array.dtype}, which is not supported')
    return array


def to_input(name: str, value: ArrayLike, dtype: np.dtype[Any]) -> Array:
    """`value` as an array of `dtype`. Only Python's lists and numbers, having none, change type."""
    if type(value) in (list, tuple, range, bool, int, float):
        return _convert_exactly(name, value, dtype)
    array = _to_native(name, value)
    if array.dtype != dtype:
        raise InputError(f'input "{name}" must be {dtype}, not {array.dtype}')
    return array


def _to_native(name: str, value: ArrayLike) -> Array:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f'input "{name}" is not an array: {error}') from error
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    return np.require(array, dtype, requirements=["C", "A"])


def _convert_exactly(name: str, value: ArrayLike, dtype: np.dtype[Any]) -> Array:
    try:
        # As objects, integers and floats of any size compare without rounding.
        exact = np.array(value, dtype=object)
        if any(np.ndim(element) for element in exact.flat[:1]):
            raise ValueError("its lists differ in length")
        with np.errstate(over="ignore"):
            array: Array = exact.astype(dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f'input "{name}" is not an array of {dtype}: {error}') from error
    both_nan = (exact != exact) & (array != array)
    changed = exact[(array.astype(object) != exact) & ~both_nan]
    if changed.size:
        raise InputError(
            f'input "{name}" is {dtype}, which cannot hold {changed[0]!r} exactly; '
            f'to convert anyway, pass numpy.array(values, "{dtype}")'
        )
    return array


def check_out(out: Mapping[str, Array], names: Collection[str], inputs: dict[str, Array]) -> None:
    """Refuses buffers that kernels cannot write. Their types and shapes are checked in the run."""
    others = [("input", name, array) for name, array in inputs.items()]
    for name, array in out.items():
        if name not in names:
            raise UsageError(f'out: the model has no output "{name}"; it has {quote_all(names)}')
        if not isinstance(array, np.ndarray):
            raise UsageError(f'out["{name}"] must be a NumPy array, not {type(array).__name__}')
        if not array.flags.carray:
            raise UsageError(f'out["{name}"] must be writable, aligned and C-contiguous')
        if array.dtype not in DTYPES.values():
            raise UsageError(f'out["{name}"] has the dtype {array.dtype}, which is not supported')
        for role, other_name, other in others:
            if np.may_share_memory(array, other):
                raise UsageError(f'out["{name}"] overlaps the {role} "{other_name}"')
        others.append(("output", name, array))
