"""A stand-in for the module `numpy`, whose new arrays are a graph's values.

NumPy hands most calls on to the values among their arguments, but not those that make arrays, such
as `np.zeros(3)` and `np.array([x, y])`. What they make cannot hold values.
"""

import functools
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from tenweld._jit.graph import PROTOCOLS, Graph


def with_namespace(function: Callable[..., Any], graph: Graph) -> Callable[..., Any]:
    """A copy in which `function`, and the plain functions of its module, see the stand-in."""
    if isinstance(function, functools.partial):
        inner = with_namespace(function.func, graph)
        return functools.partial(inner, *function.args, **function.keywords)
    if isinstance(function, MethodType):
        return MethodType(with_namespace(function.__func__, graph), function.__self__)
    if not isinstance(function, FunctionType):
        return function
    module, names = function.__globals__, dict(function.__globals__)

    def rebound(original: FunctionType) -> FunctionType:
        parts = original.__code__, names, None, original.__defaults__, original.__closure__
        copy = FunctionType(*parts)
        copy.__kwdefaults__, copy.__dict__ = original.__kwdefaults__, original.__dict__
        return copy

    for name, each in list(names.items()):
        if each is np:
            names[name] = PROTOCOLS["__array_namespace__"](graph)
        elif isinstance(each, FunctionType) and each.__globals__ is module:
            names[name] = rebound(each)
    return rebound(function)
