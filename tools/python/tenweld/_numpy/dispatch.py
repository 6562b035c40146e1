"""Leads a call of one of NumPy's functions or ufuncs to the function that stands in for it."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tenweld._errors import UsageError
from tenweld._jit.complex import Complex, to_complex
from tenweld._jit.context import lift, tracing
from tenweld._jit.graph import Graph, Value, is_complex
from tenweld._jit.tree import flatten, tree_map
from tenweld._jit.views import Rules, current_rules
from tenweld._numpy import complex_numbers
from tenweld._numpy.indexing import combine_at
from tenweld._numpy.table import FUNCTIONS, TAKE_COMPLEX, VIEWS, array

_REDUCTIONS = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.minimum: np.min,
    np.maximum: np.max,
    np.logical_and: np.all,
    np.logical_or: np.any,
}
_SCANS = {np.add: np.cumsum, np.multiply: np.cumprod}
_RUNNING_EXTREMES = {np.minimum: "cummin", np.maximum: "cummax"}


def _name(function: Any) -> str:
    return f"{getattr(function, '__module__', 'numpy')}.{function.__name__}"


def _call(name: str, own: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    try:
        return own(*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(own).bind(*args, **kwargs)
        except TypeError as error:
            raise UsageError(f"{name} on a graph's values: {error}") from None
        raise


def _store(graph: Graph, name: str, out: Any, result: Any, *, is_assignment: bool) -> Any:
    if isinstance(out, Complex):
        new = to_complex(graph, result).copy()
        _store(graph, name, out.real, new.real, is_assignment=is_assignment)
        _store(graph, name, out.imag, new.imag, is_assignment=is_assignment)
    elif isinstance(out, Value) and out.ndim:
        out._store(result)
        out._cell.memory.is_assigned |= is_assignment
    else:
        graph._was_asked = True
        raise UsageError(
            "a NumPy array or a scalar cannot hold a graph's values; write `a = a + x`, not "
            f"`a += x`, and give {name} no out= but a value with axes"
        )
    return out


def call_function(graph: Graph, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name, options = _name(function), dict(kwargs)
    if function not in FUNCTIONS:
        raise UsageError(f"{name} is not supported on a graph's values")
    out = options.pop("out", None)
    with tracing(graph):
        if function not in TAKE_COMPLEX and any(map(is_complex, flatten((args, options))[0])):
            result = complex_numbers.call_function(name, function, args, options)
        else:
            result = _call(name, FUNCTIONS[function], args, options)
        if out is not None:
            return _store(graph, name, out, result, is_assignment=True)
    return result if function in VIEWS else tree_map(_new, result)


def _new(result: Any) -> Any:
    if isinstance(result, Complex):
        return result.map(Value._detached)
    return result._detached() if isinstance(result, Value) else result


def _in_loop_types(ufunc: np.ufunc, operands: Sequence[Any]) -> Sequence[Any]:
    """NumPy takes narrow integers and bools in the least type that the ufunc is defined on."""
    if ufunc.signature or any(isinstance(x, int) and x.bit_length() > 63 for x in operands):
        return operands
    values = [lift(each) for each in operands]
    if not any(each.dtype.kind in "biu" and each.dtype.itemsize < 4 for each in values):
        return values
    if any(each.dtype.kind == "V" for each in values):
        return values
    kinds = [type(x.dtype.type().item()) if x._is_number() else x.dtype for x in values]
    try:
        loop = ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout))
    except TypeError as error:
        raise UsageError(f"{_name(ufunc)}: {error}") from None
    return [
        x if x._is_number() and dtype.kind != "f" else x.astype(dtype)
        for x, dtype in zip(values, loop, strict=False)
    ]


def _apply(ufunc: np.ufunc, *operands: Any, dtype: Any = None, **options: Any) -> Any:
    if options and not ufunc.signature:
        raise UsageError(f"{_name(ufunc)} on a graph's values takes no {next(iter(options))}=")
    if any(map(is_complex, operands)) or (dtype is not None and np.dtype(dtype).kind == "c"):
        return complex_numbers.call_ufunc(_name(ufunc), ufunc, operands, dtype, options)
    if ufunc not in FUNCTIONS:
        raise UsageError(f"{_name(ufunc)} is not supported on a graph's values")
    if dtype is not None:
        if np.dtype(dtype).kind == "b":
            raise UsageError(f"{_name(ufunc)} on a graph's values takes no dtype=bool")
        operands = tuple(lift(each).astype(dtype) for each in operands)
    if current_rules() is Rules.SCALAR:
        return _call(_name(ufunc), FUNCTIONS[ufunc], operands, options)
    result = _call(_name(ufunc), FUNCTIONS[ufunc], _in_loop_types(ufunc, operands), options)
    # NumPy's result has a type of its own, even if the operands are Python's numbers.
    return tree_map(array if current_rules() is Rules.NUMPY else _new, result)


def call_ufunc(
    graph: Graph, ufunc: np.ufunc, method: str, operands: Sequence[Any], options: dict[str, Any]
) -> Any:
    name = _name(ufunc) + ("" if method == "__call__" else f".{method}")
    outs = options.pop("out", ())
    with tracing(graph):
        if method == "__call__":
            where = options.pop("where", True) if outs else True
            result = _apply(ufunc, *operands, **options)
            if where is not True:
                result = np.where(where, result, outs[0])
        elif method == "outer":
            first, second = map(array, operands)
            result = _apply(ufunc, first[(..., *[None] * second.ndim)], second, **options)
        elif method == "reduce" and ufunc in _REDUCTIONS:
            result = call_function(graph, _REDUCTIONS[ufunc], operands, {"axis": 0, **options})
        elif method == "accumulate" and ufunc in _SCANS:
            result = call_function(graph, _SCANS[ufunc], operands, {"axis": 0, **options})
        elif method == "accumulate" and ufunc in _RUNNING_EXTREMES and options.keys() <= {"axis"}:
            x = array(operands[0])
            result = x._scan(_RUNNING_EXTREMES[ufunc], options.get("axis", 0), x.dtype)
        elif method == "at" and len(operands) == 3:
            return combine_at(ufunc, *operands)
        else:
            raise UsageError(f"{name} is not supported on a graph's values")
        if len(outs) > 1:
            raise UsageError(f"{name} on a graph's values takes no out=")
        if not outs:
            return tree_map(_new, result)
        # The operators of complex arrays come this way too.
        is_operator = isinstance(outs[0], Complex) and outs[0] is operands[0]
        return _store(graph, name, outs[0], result, is_assignment=not is_operator)
