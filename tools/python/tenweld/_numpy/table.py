"""The tables of NumPy's functions that values support, and what the families share."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tenweld import _native, _ops
from tenweld._errors import UsageError
from tenweld._jit.context import lift, traced_graph
from tenweld._jit.graph import Value, holds_symbols, kind_of

# For each function and ufunc of NumPy's, the one that stands in. It takes NumPy's parameters.
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    getattr(np, name): getattr(_ops, name) for name in _ops.__all__ if hasattr(np, name)
}
# Those whose results may be views of an operand. All others give new arrays.
VIEWS: set[Any] = {
    *(np.astype, np.broadcast_to, np.einsum, np.expand_dims, np.flip, np.moveaxis, np.ravel),
    *(np.reshape, np.split, np.squeeze, np.swapaxes, np.transpose),
}
# Those that take complex operands themselves.
TAKE_COMPLEX: set[Any] = set()

_Function = TypeVar("_Function", bound=Callable[..., Any])


def implements(
    *functions: Any, view: bool = False, complex: bool = False
) -> Callable[[_Function], _Function]:
    def register(own: _Function) -> _Function:
        FUNCTIONS.update(dict.fromkeys(functions, own))
        VIEWS.update(functions if view else ())
        TAKE_COMPLEX.update(functions if complex else ())
        return own

    return register


def newer(*names: str) -> list[Any]:
    """Those of the named functions that this version of NumPy has."""
    return [getattr(np, name) for name in names if hasattr(np, name)]


def array(operand: Any) -> Value:
    """As `np.asarray`: a Python number has a type of its own, and a list may hold values."""
    if isinstance(operand, list | tuple) and holds_symbols(operand):
        return _ops.stack([array(each) for each in operand])
    value = lift(operand)
    return value if value.ndim else value.astype(value.dtype)


def common(*operands: Any) -> list[Value]:
    """The operands in the type that they combine to."""
    graph, values = traced_graph(), [lift(each) for each in operands]
    blanks = [each if not each.ndim else lift(np.zeros((), each.dtype)) for each in values]
    blank = blanks[0]
    for each in blanks[1:]:
        blank = graph._map("where", True, blank, each)
    # `where` also checks that a number fits.
    fitted = [each if each.ndim else graph._map("where", True, each, blank) for each in values]
    return [each.astype(blank.dtype) for each in fitted]


def where(condition: Any, first: Any, second: Any) -> Value:
    return traced_graph()._map("where", condition, first, second)


def arange(*bounds: Any) -> Value:
    return lift(_ops.arange(*bounds))


def diagonal_places(x: Value) -> Value:
    """The positions on the diagonal of the last two axes."""
    return arange(x.graph._combine_dims("minimum", *x.shape[-2:]))


def is_float(x: Value) -> bool:
    return kind_of(x.dtype) == "f"


def real(operand: Any) -> Value:
    """Integers become f64, as in NumPy's statistics."""
    x = array(operand)
    return x if is_float(x) else x.astype(np.float64)


def axis_of(x: Value, axis: int) -> int:
    (at,) = x._axes([axis])
    return at


def along(x: Value, axis: int, start: Any = None, stop: Any = None) -> Value:
    return x[(*[slice(None)] * axis_of(x, axis), slice(start, stop))]


def demanding(x: Value, holds: Value, demand: str) -> Value:
    """`x`, in a run that fails with `demand` unless `holds` is true everywhere."""
    zero = x.graph._apply(_native.require, lift(False), holds.all(), demand)
    return x + zero


def check_choice(what: str, given: object, *choices: object) -> None:
    if not any(type(given) is type(each) and given == each for each in choices):
        listed = ", ".join(map(repr, choices))
        raise UsageError(f"{what} must be one of {listed} on a graph's values, not {given!r}")
