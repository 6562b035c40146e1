"""Gradients of Python functions, and of the values of a graph."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tenweld import _native
from tenweld._arguments import to_integers
from tenweld._errors import UsageError
from tenweld._jit import Jitted, untyped_operation
from tenweld._jit.context import lift, traced_graph
from tenweld._jit.graph import Value
from tenweld._jit.out import Tensor
from tenweld._jit.tree import flatten, tree_map, unflatten


def gradients(output: Value, inputs: Any, cotangent: Any = None) -> Any:
    """The gradient of `output` with respect to each value in `inputs`, nested as those are.

    Without a `cotangent` the output must have a single element. With one it is the gradient of
    `(output * cotangent).sum()`.
    """
    leaves, structure = flatten(inputs)
    for value in (output, *leaves):
        if not isinstance(value, Value):
            raise UsageError(f"gradients takes a graph's values, not {type(value).__name__}")
    graph = output.graph
    weights = None if cotangent is None else graph.lift(cotangent)
    return unflatten(structure, graph._apply_many(_native.gradients, output, weights, leaves))


@untyped_operation
def stop_gradient(tree: Any) -> Any:
    """The same values, through which no gradient flows."""
    return tree_map(lambda leaf: traced_graph()._apply(_native.stop_gradient, lift(leaf)), tree)


class _Gradient(Jitted):
    """Only floats are differentiated, so the function may steer by a Python integer."""

    def _to_tensor(self, leaf: Any) -> Tensor | None:
        return None if type(leaf) in (bool, int) else super()._to_tensor(leaf)


def _differentiate(
    function: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    select: Callable[[Any, Any], Any],
) -> Jitted:
    """`select` makes the result from the function's own and the gradient."""
    if not callable(function):
        raise UsageError(f"a gradient is taken of a function, not of {function!r}")
    numbers = to_integers("argnums", argnums)

    @functools.wraps(function, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        if not all(-len(args) <= number < len(args) for number in numbers):
            raise UsageError(
                f"argnums is {argnums}, but the call has {len(args)} positional arguments"
            )
        graph = traced_graph()
        given = list(args)
        for number in {number % len(args) for number in numbers}:
            given[number] = tree_map(
                lambda leaf: graph._apply(_native.variable, lift(leaf)), args[number]
            )
        # A function that changes its arguments must not change which values these are.
        inputs = [tree_map(Value.copy, given[number]) for number in numbers]
        result = function(*given, **kwargs)
        if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise UsageError(f"with has_aux the function must return a pair, not {result!r}")
        value = result[0] if has_aux else result
        if flatten(value)[1] is not None:
            raise UsageError(
                f"a gradient is taken of a single number, not of {value!r}; "
                "has_aux=True allows a second result"
            )
        found = gradients(lift(value), inputs)
        return select(result, tuple(found) if isinstance(argnums, Sequence) else found[0])

    if not isinstance(function, Jitted):
        return _Gradient(differentiated)
    gradient = _Gradient(differentiated, **function._options)
    gradient._static = function._static
    return gradient


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Jitted:
    """As `grad`, but the new function returns the pair of `function`'s result and the gradient."""
    return _differentiate(function, argnums, has_aux, lambda result, gradient: (result, gradient))


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Jitted:
    """A function that gives the gradient of `function`, which returns a single float.

    Called with arrays it compiles as `jit` does. Inside `jit` or another `grad` it becomes part of
    that graph.

    Args:
        argnums: The position of the argument to differentiate by, or several for a tuple of
            gradients. An argument may be nested in tuples, lists and dicts, and so is its gradient.
        has_aux: `function` returns a pair, whose second part is passed on behind the gradient.
    """
    return _differentiate(
        function,
        argnums,
        has_aux,
        lambda result, gradient: (gradient, result[1]) if has_aux else gradient,
    )
