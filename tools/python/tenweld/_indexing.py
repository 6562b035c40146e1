"""NumPy's indexing, as slices and gathers."""

from typing import Any

import numpy as np

from tenweld import _native
from tenweld._arguments import to_integer
from tenweld._errors import ModelError, UsageError
from tenweld._value import Value, to_dim


def _is_index(item: object) -> bool:
    return not (item is None or item is Ellipsis or isinstance(item, slice))


def _slice(x: Value, axis: int, item: slice) -> Value:
    start, stop = (None if bound is None else to_dim(bound) for bound in (item.start, item.stop))
    step = 1 if item.step is None else to_integer("a slice's step", item.step)
    return x.graph._apply(_native.slice, x, axis, start, stop, step)


def index(x: Value, key: Any) -> Value:
    items = [
        x.graph.lift(item) if _is_index(item) else item
        for item in (key if isinstance(key, tuple) else (key,))
    ]
    places = [place for place, item in enumerate(items) if _is_index(item)]
    indices = [items[place] for place in places]
    if any(each.dtype == np.bool_ for each in indices):
        raise UsageError("a mask as an index gives a shape that no graph knows; use tenweld.where")
    untouched = x.ndim - sum(item is not None and item is not Ellipsis for item in items)
    if untouched < 0 or sum(item is Ellipsis for item in items) > 1:
        raise ModelError(f"cannot index {x!r} with {key!r}")

    axes = []
    axis = 0
    for item in items:
        if item is None:
            x = x.reshape((*x.shape[:axis], 1, *x.shape[axis:]))
        elif isinstance(item, slice):
            x = _slice(x, axis, item)
        elif item is not Ellipsis:
            axes.append(axis)
        axis += untouched if item is Ellipsis else 1

    if all(each.ndim == 0 for each in indices):
        for axis, each in reversed(list(zip(axes, indices, strict=True))):
            x = x.graph._apply(_native.take, x, [each], axis)
        return x
    if places[-1] - places[0] < len(places):
        return x.graph._apply(_native.take, x, indices, axes[0])
    # The shape of indices that stand apart comes first.
    x = x.transpose(axes + [axis for axis in range(x.ndim) if axis not in axes])
    return x.graph._apply(_native.take, x, indices, 0)
