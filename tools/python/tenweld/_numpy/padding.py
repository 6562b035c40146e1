"""The modes of NumPy's `pad`."""

from typing import Any

import numpy as np

from tenweld import _ops
from tenweld._arguments import is_several
from tenweld._errors import ModelError, UsageError
from tenweld._jit.graph import Dim, Value, to_dim
from tenweld._numpy import onnx
from tenweld._numpy.indexing import as_elements
from tenweld._numpy.table import arange, array, check_choice, implements

_STATISTICS: dict[str, Any] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}
_COPIES = "edge", "reflect", "wrap"


def _between(x: Value, axis: int, widths: list[Any], fills: list[Value]) -> Value:
    before, after = (
        fill._broadcast((*x.shape[:axis], width, *x.shape[axis + 1 :]))
        for width, fill in zip(widths, fills, strict=True)
    )
    return _ops.concatenate([before, x, after], axis)


@implements(np.pad)
def pad(
    array_: Any, /, pad_width: Any, mode: str = "constant", *, constant_values: Any = None
) -> Value:
    check_choice("pad's mode", mode, "constant", "empty", "symmetric", *_COPIES, *_STATISTICS)
    if constant_values is not None and mode != "constant":
        raise UsageError(f"pad takes no constant_values in the mode {mode!r}")
    x = array(array_)
    widths = [
        [x.graph._dim(to_dim(each)) for each in pair]
        for pair in _ops.pairs_for(x, "pad_width", pad_width)
    ]
    if any(not isinstance(each, Dim) and each < 0 for pair in widths for each in pair):
        raise ModelError(f"pad: cannot pad by the negative widths in {pad_width!r}")
    fill = 0 if constant_values is None else constant_values
    if mode in ("constant", "empty") and not is_several(fill):
        return _ops.pad(x, widths, constant_values=as_elements(fill, x.dtype))
    if mode in _COPIES:
        sides = array([each[side] for side in (0, 1) for each in widths])
        return onnx.call("Pad", [x, sides], mode=mode)[0]

    # As in NumPy, each axis is padded in turn, so a later one decides the corners.
    for axis, (before, after) in enumerate(widths):
        size = x.shape[axis]
        if mode == "symmetric":
            places = arange(-before, size + after) % (2 * size)
            x = _ops.take(x, _ops.minimum(places, 2 * size - 1 - places), axis)
        elif mode == "constant":
            pair = _ops.pairs_for(x, "constant_values", fill)[axis]
            x = _between(x, axis, widths[axis], [as_elements(each, x.dtype) for each in pair])
        else:
            if to_dim(size) == 0:
                raise ModelError(f"pad: axis {axis} of {x!r} has no element to take a {mode} of")
            found = _STATISTICS[mode](x, axis=axis, keepdims=True)
            found = (found.round() if x.dtype.kind in "iu" else found).astype(x.dtype)
            x = _between(x, axis, widths[axis], [found, found])
    return x
