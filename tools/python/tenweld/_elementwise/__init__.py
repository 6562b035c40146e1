"""Scalar functions: Python's branches and loops, translated into a graph and mapped over tensors.

It may import `_jit`, `_model` and the base modules.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tenweld import _native
from tenweld._elementwise.statements import with_traced_control
from tenweld._errors import UsageError
from tenweld._jit import Jitted
from tenweld._jit.context import lift, traced_graph
from tenweld._jit.tree import flatten, tree_map, unflatten
from tenweld._jit.views import Rules, following


def elementwise(function: Callable[..., Any]) -> Jitted:
    """Makes a function of scalars one of tensors, which broadcast together.

    It may use `if`, `while`, `for`, `break`, `continue` and `return` on what it computes. Called
    with arrays it compiles as `jit` does, and inside `jit` it fuses with its neighbours. Keyword
    arguments are passed on as they are.
    """
    if not callable(function):
        raise UsageError(f"elementwise needs a function, not {function!r}")
    scalar_function = with_traced_control(function)

    @functools.wraps(function, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        graph = traced_graph()
        leaves, structure = flatten(args)
        if not leaves:
            raise UsageError("an elementwise function needs a positional argument")
        operands = [lift(leaf) for leaf in leaves]
        elements = [graph._apply(_native.element, operand) for operand in operands]
        with following(Rules.SCALAR):
            results = scalar_function(*unflatten(structure, elements), **kwargs)
        if results is None:
            raise UsageError("an elementwise function must return a value on every path")
        return tree_map(
            lambda result: graph._apply(_native.elementwise, elements, operands, lift(result)),
            results,
        )

    return Jitted(mapped)
