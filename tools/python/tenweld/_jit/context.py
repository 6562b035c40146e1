"""The graph that this thread is tracing into."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from tenweld._jit.complex import Complex
from tenweld._jit.graph import Dim, Graph, Value

_traced: ContextVar[Graph | None] = ContextVar("traced", default=None)


def graph_of(*operands: object) -> Graph | None:
    """The graph of the first symbolic operand, or else the one that is being traced, if any."""
    for operand in operands:
        if isinstance(operand, Value | Dim | Complex):
            return operand.graph
    return _traced.get()


@contextlib.contextmanager
def tracing(graph: Graph) -> Iterator[None]:
    token = _traced.set(graph)
    try:
        yield
    finally:
        _traced.reset(token)


def traced_graph() -> Graph:
    """For code that runs only within `tracing`."""
    graph = _traced.get()
    assert graph is not None
    return graph


def lift(operand: object) -> Value:
    """`operand` as a value of the graph that is being traced."""
    return traced_graph().lift(operand)
