"""Graphs that are built in code."""

from __future__ import annotations

import contextlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tenweld import _native
from tenweld._arguments import to_text
from tenweld._arrays import to_binding, to_dtype_number, view_of
from tenweld._dlpack import is_foreign
from tenweld._errors import InputError, ModelError, UsageError
from tenweld._sources import FileSource, read_source
from tenweld._value import Dim, ShapeLike, Value, to_dim, to_dims

_traced: ContextVar[Graph | None] = ContextVar("traced", default=None)


class Graph:
    """A graph under construction, which `tenweld.compile` takes as its source.

    graph = tenweld.Graph()
    x = graph.input("x", "float32", ("rows", 64))
    graph.output("y", tenweld.softmax(x * 2))
    """

    def __init__(self) -> None:
        self._native = _native.create_graph()

    @classmethod
    def _around(cls, native: _native.Graph) -> Graph:
        graph = cls.__new__(cls)
        graph._native = native
        return graph

    @classmethod
    def load(cls, source: FileSource) -> Graph:
        """The graph of an .onnx or .mlir file, of ONNX bytes, or of an `onnx.ModelProto`."""
        data, is_path = read_source(source)
        return cls._around(_native.read_file(data) if is_path else _native.read_onnx(data))

    @classmethod
    def parse(cls, text: str) -> Graph:
        """The graph that `str` gave `text` for."""
        return cls._around(_native.read_text(to_text("the text", text).encode()))

    def __str__(self) -> str:
        """What the outputs need, as IR text."""
        return self._native.print()

    def input(self, name: str, dtype: DTypeLike, shape: ShapeLike) -> Value:
        """Adds an input. A dimension is a size, or a name for one that may differ in each run."""
        return self._apply(
            _native.input,
            self._native,
            to_text("name", name),
            to_dtype_number(dtype),
            to_dims(shape),
        )

    def output(self, name: str, value: Value | ArrayLike) -> None:
        """Adds an output."""
        self._native.add_output(to_text("name", name), self.lift(value)._native)

    def constant(self, array: ArrayLike) -> Value:
        """A copy of `array`. An array that meets a value becomes one by itself."""
        if is_foreign(array):
            array = view_of("a constant", array)
        try:
            dense = to_binding("constant", array)
        except InputError as error:
            raise UsageError(f"{array!r} is no number or array of a supported type") from error
        return self._apply(_native.constant, self._native, dense)

    @property
    def inputs(self) -> dict[str, Value]:
        return {native.info()[0]: Value(self, native) for native in self._native.inputs()}

    @property
    def outputs(self) -> dict[str, Value]:
        return {native.info()[0]: Value(self, native) for native in self._native.outputs()}

    def lift(self, operand: Any) -> Value:
        """`operand` as a value. A Python number or a dimension takes its partner's type."""
        if isinstance(operand, Value | Dim) and operand.graph is not self:
            raise UsageError(f"{operand!r} belongs to another graph, or to a trace that has ended")
        if isinstance(operand, Value):
            return operand
        if isinstance(operand, bool | np.generic) or not isinstance(operand, int | float | Dim):
            return self.constant(operand)
        if isinstance(operand, Dim) or (isinstance(operand, int) and operand.bit_length() < 64):
            return self._apply(_native.integer, self._native, to_dim(operand))
        if isinstance(operand, int) and -sys.maxsize - 1 <= operand < 2**64:
            return self.constant(operand)
        return self._apply(_native.real, self._native, float(operand))

    def _apply(self, op: Callable[..., _native.Value], *arguments: Any) -> Value:
        """Calls an operation of the extension, whose values must be of this graph."""
        self._native.set_label(_find_caller())
        return Value(self, op(*map(_to_native, arguments)))

    def _apply_many(self, op: Callable[..., list[_native.Value]], *arguments: Any) -> list[Value]:
        self._native.set_label(_find_caller())
        return [Value(self, result) for result in op(*map(_to_native, arguments))]

    def _map(self, function: str, *operands: Any) -> Value:
        values = {at: self.lift(each) for at, each in enumerate(operands) if not _is_huge(each)}
        is_real = function == "divide" or any(v.dtype.kind not in "biu" for v in values.values())
        for at, operand in enumerate(operands):
            if at in values:
                continue
            if not is_real and not 0 <= operand < 2**64:
                raise ModelError(f"{function}: the number {operand} does not fit in 64 bits")
            values[at] = self.lift(float(operand) if is_real else operand)
        return self._apply(_native.map, function, [values[at] for at in range(len(operands))])

    def _dim(self, dim: int | str) -> int | Dim:
        return Dim(self, dim) if isinstance(dim, str) else dim

    def _combine_dims(self, function: str, lhs: object, rhs: object) -> Any:
        return self._dim(self._native.combine_dims(function, to_dim(lhs), to_dim(rhs)))


def _is_huge(operand: object) -> bool:
    """An integer beyond int64, which is a float beside floats and can otherwise only be a u64."""
    return isinstance(operand, int) and not -sys.maxsize - 1 <= operand <= sys.maxsize


def _to_native(argument: Any) -> Any:
    if isinstance(argument, list):
        return [_to_native(each) for each in argument]
    return argument._native if isinstance(argument, Value) else argument


def _find_caller() -> bytes:
    """The line outside this package that is being run, for a run's errors: "model.py:12"."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    if not frame:
        return b""
    return os.fsencode(f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}")


def graph_of(*operands: object) -> Graph | None:
    """The graph of the first symbolic operand, or else the one that is being traced, if any."""
    for operand in operands:
        if isinstance(operand, Value | Dim):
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
