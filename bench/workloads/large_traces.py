"""Families of Python functions for `tenweld.jit`, each of about a given number of operations."""

from collections.abc import Callable
from typing import Any

import numpy as np

import tenweld

X = np.ones((4, 16), np.float32)


def squash(x: Any, operations: int) -> Any:
    for _ in range(operations // 3):
        x = tenweld.tanh(x * 0.5 + 1)
    return x


def jit_chain(operations: int) -> tenweld.Graph:
    return tenweld.jit(lambda x: squash(x, operations)).trace(X)


def jit_gradient(operations: int) -> tenweld.Graph:
    """Only those of the forward pass are counted."""
    return tenweld.jit(tenweld.grad(lambda x: squash(x, operations).sum())).trace(X)


def jit_arguments(operations: int) -> tenweld.Graph:
    """A step of an optimiser, which takes and gives each parameter."""
    arrays = [X] * (operations // 2)
    return tenweld.jit(lambda ps, gs: [p - 0.1 * g for p, g in zip(ps, gs, strict=True)]).trace(
        arrays, arrays
    )


@tenweld.elementwise
def halve(x: Any, limit: Any) -> Any:
    if x > limit:
        return x * 0.5
    return x


def jit_functions(operations: int) -> tenweld.Graph:
    def repeat(x: Any, limit: Any) -> Any:
        for _ in range(operations // 4):
            x = halve(x, limit) + 1
        return x

    return tenweld.jit(repeat).trace(X, X)


TRACES: dict[str, Callable[[int], tenweld.Graph]] = {
    trace.__name__: trace for trace in (jit_chain, jit_gradient, jit_arguments, jit_functions)
}
