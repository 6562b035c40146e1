"""The caller's own OpenCL C."""

from typing import Any

import numpy as np

from tenweld import _native
from tenweld._arguments import to_integer, to_text
from tenweld._errors import InputError
from tenweld._model.arrays import Array, to_binding


def _to_argument(position: int, value: Any) -> Array:
    what = f"argument {position}"
    if type(value) is int and not -(2**31) <= value < 2**31:
        raise InputError(f"{what} does not fit in an int; pass a numpy.int64")
    if type(value) in (int, float):
        value = (np.int32 if type(value) is int else np.float32)(value)
    return to_binding(what, value).copy()


def run_opencl(
    source: str,
    *arguments: Any,
    kernel: str | None = None,
    device: str = "opencl",
    work_items: int | None = None,
    group_size: int | None = None,
    build_options: str = "",
) -> Any:
    """Builds OpenCL C, and runs its kernel once over copies of the arrays among `arguments`.

    Returns the copy as the kernel left it, or a tuple of all if there are several arrays. If the
    source does not build, the message of the `ModelError` has the driver's log.

    Args:
        arguments: One for each parameter: an array for a pointer, and otherwise a NumPy scalar.
            Python's numbers pass as `int` and `float`.
        kernel: Its name, if the source has several.
        work_items: By default, one for each value that the first global pointer points to.
        group_size: By default, the driver's choice.
        build_options: For the driver's compiler, such as "-DSCALE=2".
    """
    copies = [_to_argument(position, value) for position, value in enumerate(arguments)]
    _native.run_opencl(
        to_text("source", source),
        copies,
        to_text("device", device),
        None if kernel is None else to_text("kernel", kernel),
        to_text("build_options", build_options),
        0 if work_items is None else to_integer("work_items", work_items, lowest=1),
        0 if group_size is None else to_integer("group_size", group_size, lowest=1),
    )
    arrays = tuple(copy for copy in copies if copy.ndim)
    return arrays[0] if len(arrays) == 1 else arrays
