"""Calls a function with values in place of its arrays, and keeps the graph that it builds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tenweld import _native
from tenweld._errors import InputError, NotKnownError, UsageError
from tenweld._jit.changes import Arguments
from tenweld._jit.complex import Complex, to_complex
from tenweld._jit.context import tracing
from tenweld._jit.graph import Dim, Graph, Value, is_complex
from tenweld._jit.namespace import with_namespace
from tenweld._jit.signature import Signature, Static, name_leaves
from tenweld._jit.tree import Structure, flatten, paths, unflatten
from tenweld._jit.views import Rules, following
from tenweld._model.arrays import is_supported


class Form(NamedTuple):
    """What a trace gives, apart from sizes."""

    # The name, dtype and rank of each output.
    outputs: tuple[tuple[str, np.dtype[Any], int], ...]
    # The position among the inputs and the name of each argument that the function assigns to.
    assigned: tuple[tuple[int, str], ...]
    complex_results: tuple[int, ...]
    # Whether the model's inputs and outputs are just the arguments and results.
    is_plain: bool


class Trace(NamedTuple):
    graph: Graph
    # How the outputs are nested: as the results, or as the pair of those and assigned arguments.
    structure: Structure
    form: Form


def trace_of(function: Callable[..., Any], signature: Signature, form: Form | None = None) -> Trace:
    """If `signature` has named dimensions, `form` is what the function gave for fixed sizes."""
    graph = Graph()
    try:
        trace = _trace(graph, function, signature)
    except Exception:
        # NumPy may have been asked to hold values, which the arrays of the stand-in can.
        if not graph._was_asked:
            raise
        trace = None
    if trace is None:
        graph = Graph()
        graph._has_namespace = True
        trace = _trace(graph, with_namespace(function, graph), signature)
    if form and (graph._was_asked or trace.form != form):
        raise NotKnownError("the function treats a named dimension unlike an integer")
    return trace


def _add_input(
    graph: Graph, name: str, dtype: np.dtype[Any], shape: tuple[int | str, ...], is_number: bool
) -> Value | Complex:
    if dtype in (np.complex64, np.complex128):
        return Complex.of_pairs(graph.input(name, np.finfo(dtype).dtype, (*shape, 2)))
    if not is_supported(dtype):
        raise InputError(f"{name} has the dtype {dtype}, which is not supported")
    value = graph.input(name, dtype, shape)
    value._is_dense = False
    return graph._apply(_native.as_number, value) if is_number else value


def _trace(graph: Graph, function: Callable[..., Any], signature: Signature) -> Trace:
    traced = [leaf for leaf in signature.leaves if not isinstance(leaf, Static)]
    sizes = [size for _, shape, _ in traced for size in shape]
    graph._traced_names = frozenset(size for size in sizes if isinstance(size, str))
    arguments = Arguments()
    leaves = [
        leaf.value
        if isinstance(leaf, Static)
        else arguments.enter(graph, _add_input(graph, name, *leaf))
        for name, leaf in zip(
            name_leaves(function, signature.structure), signature.leaves, strict=True
        )
    ]
    args, kwargs = unflatten(signature.structure, leaves)
    with tracing(graph), following(Rules.NUMPY):
        returned = function(*args, **kwargs)

    results, structure = flatten(returned)
    for name, result in zip(paths(structure, "result"), results, strict=True):
        if is_complex(result):
            result = to_complex(graph, result).pairs()
        elif not isinstance(result, Value | Dim | int | float | np.generic | np.ndarray):
            raise UsageError(f"{name} must be an array or a number, not {result!r}")
        graph.output(name, result)
    names, changed = list(graph.inputs), arguments.assigned()
    for at, value in changed.items():
        graph.output(f"the argument {names[at]}", value)
    if changed:
        structure = flatten((returned, list(changed)))[1]
    elif not results:
        raise UsageError(
            "a jitted function must return an array, or assign to one that it is given"
        )

    complex_results = tuple(at for at, result in enumerate(results) if is_complex(result))
    is_plain = not (changed or complex_results or any(leaf[0].kind == "c" for leaf in traced))
    outputs = tuple((name, each.dtype, each.ndim) for name, each in graph.outputs.items())
    assigned = tuple((at, names[at]) for at in changed)
    return Trace(graph, structure, Form(outputs, assigned, complex_results, is_plain))
