"""Assignments to the arguments of a jitted function, which reach the caller's arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tenweld._errors import UsageError
from tenweld._jit.complex import Complex, to_complex
from tenweld._jit.graph import Graph, Value, is_complex
from tenweld._jit.out import Tensor, _collide

_SHARED = "the function assigns to {}, which shares memory with another argument; pass a copy"


class Arguments:
    """The function works on copies. One that it assigns to goes back when it returns."""

    def __init__(self) -> None:
        self._given: list[Any] = []
        self._copies: list[Value | Complex] = []

    def enter(self, graph: Graph, given: Any) -> Value | Complex:
        copy: Value | Complex
        if is_complex(given):
            copy = to_complex(graph, given).copy()
        else:
            value = graph.lift(given)
            copy = value._detached()
            copy._is_dense = value._is_dense
        self._given.append(given)
        self._copies.append(copy)
        return copy

    def assigned(self) -> dict[int, Value]:
        found = {}
        for at, copy in enumerate(self._copies):
            if isinstance(copy, Value):
                if copy._cell.memory.is_assigned:
                    found[at] = copy
            elif copy.real._cell.memory.is_assigned or copy.imag._cell.memory.is_assigned:
                raise UsageError("a complex argument cannot be assigned to; assign to its copy()")
        return found

    def write_back(self) -> None:
        """For a call within a trace, whose arguments are the caller's values."""
        for at, copy in self.assigned().items():
            given = self._given[at]
            if not isinstance(given, Value):
                raise UsageError(
                    "the function assigns to an array that is a constant of the outer trace; pass "
                    "that array to the outer function"
                )
            memories = [each._cell.memory for each in self._given if isinstance(each, Value)]
            if memories.count(given._cell.memory) > 1:
                raise UsageError(_SHARED.format(repr(given)))
            given[...] = copy


def buffers_for(
    assigned: Sequence[tuple[int, str]], given: Sequence[Any], tensors: Sequence[Tensor]
) -> list[Any]:
    """The caller's arrays that a run writes to. The trace took all arguments to lie apart."""
    for at, name in assigned:
        if any(_collide(tensors[at], each) for other, each in enumerate(tensors) if other != at):
            raise UsageError(_SHARED.format(name))
        if isinstance(given[at], np.ndarray) and not given[at].dtype.isnative:
            raise UsageError(f"the function assigns to {name}, whose bytes are in foreign order")
    return [given[at] for at, _ in assigned]
