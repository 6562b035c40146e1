"""ONNX's element types: their numbers, their names in ONNX Runtime, and their NumPy dtypes."""

from typing import Any

import numpy as np

from tenweld._errors import UsageError
from tenweld._model.arrays import dtype_named, is_supported, name_of_dtype

# For each number of TensorProto.DataType, ONNX Runtime's name and Tenweld's.
_TYPES = {
    1: ("float", "f32"),
    2: ("uint8", "u8"),
    3: ("int8", "i8"),
    4: ("uint16", "u16"),
    5: ("int16", "i16"),
    6: ("int32", "i32"),
    7: ("int64", "i64"),
    9: ("bool", "bool"),
    10: ("float16", "f16"),
    11: ("double", "f64"),
    12: ("uint32", "u32"),
    13: ("uint64", "u64"),
    16: ("bfloat16", "bf16"),
}
_NUMBERS = {name: number for number, (_, name) in _TYPES.items()}


def is_plain(number: int) -> bool:
    """Whether Tenweld and ONNX Runtime lay out a tensor of this type in the same way."""
    return number in _TYPES


def number_of(dtype: np.dtype[Any]) -> int:
    return _NUMBERS[name_of_dtype(dtype)]


def tensor_type(number: int) -> str:
    return f"tensor({_TYPES[number][0]})"


def to_dtype(element_type: Any) -> np.dtype[Any]:
    """From NumPy's type or ONNX's number, since ONNX Runtime takes both."""
    if isinstance(element_type, int):
        if not is_plain(element_type):
            raise UsageError(f"ONNX's element type {element_type} is not supported")
        return dtype_named(_TYPES[element_type][1])
    problem = f"an element type is a NumPy dtype or one of ONNX's numbers, not {element_type!r}"
    if element_type is None:
        raise UsageError(problem)
    try:
        dtype: np.dtype[Any] = np.dtype(element_type)
    except TypeError as error:
        raise UsageError(problem) from error
    if not is_supported(dtype):
        raise UsageError(f"the dtype {dtype} is not supported")
    return dtype
