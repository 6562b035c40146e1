"""Turns the nodes of an ATen graph into values of one of Tenweld's graphs."""

import abc
import functools
import inspect
import operator
import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy
import torch
from torch import fx
from torch.utils._sympy import functions

from tenweld._errors import ModelError
from tenweld._jit.context import tracing
from tenweld._jit.graph import Graph, Value
from tenweld._torch.operators import lowering_of
from tenweld._torch.operators.table import Result, dtype_of, fitted

SYMBOLIC = torch.SymInt, torch.SymFloat, torch.SymBool

# A result's traced type says all that these do.
_DESCRIPTIVE = {"device", "dtype", "layout", "memory_format", "non_blocking", "pin_memory"}

_INTEGER_FUNCTIONS: dict[type, Any] = {
    sympy.Add: operator.add,
    sympy.Mul: operator.mul,
    sympy.Min: np.minimum,
    sympy.Max: np.maximum,
    sympy.Mod: operator.mod,
    functions.CleanDiv: operator.floordiv,
    functions.FloorDiv: operator.floordiv,
    functions.Max: np.maximum,
    functions.Min: np.minimum,
    functions.Mod: operator.mod,
    functions.PythonMod: operator.mod,
}


def name_of(node: fx.Node) -> str:
    """Such as "aten.add.Tensor"."""
    is_operator = isinstance(node.target, torch._ops.OpOverload)
    return str(node.target if is_operator else getattr(node.target, "__name__", node.target))


def fake_of(node: fx.Node) -> Any:
    """The stand-in that PyTorch traced the node with: a tensor without data, a size, or several."""
    return node.meta.get("val")


def parts_of(node: fx.Node) -> list[fx.Node]:
    """The nodes that pick the results of an operator that has several."""
    return [user for user in node.users if user.target is operator.getitem]


def _source_line(node: fx.Node) -> bytes:
    """The innermost line of the user's that led to the node, for a run's errors: "model.py:12"."""
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    return os.fsencode(
        f"{os.path.basename(frames[-1][0])}:{frames[-1][1]}" if frames else node.name
    )


class Lowering(abc.ABC):
    """A node that cannot be lowered raises `ModelError` or `UsageError`, and harms no other."""

    def __init__(self) -> None:
        self.graph = Graph()
        self._values: dict[fx.Node, Any] = {}
        self._dims: dict[sympy.Expr, Any] = {}
        # The dimensions that an input may have: names, and no formulas.
        self._names: set[Any] = set()

    @abc.abstractmethod
    def _fetch(self, node: fx.Node) -> Any:
        """The value of a node that has not been lowered into this graph."""

    @abc.abstractmethod
    def _name_size(self, expr: sympy.Expr) -> Any:
        """A new dimension for a symbol, or for a formula that Tenweld's dimensions cannot have."""

    def value(self, node: fx.Node) -> Any:
        if node not in self._values:
            self._values[node] = self._fetch(node)
        return self._values[node]

    def size(self, size: int | torch.SymInt) -> Any:
        return size if isinstance(size, int) else self._evaluate(size.node.expr)

    def _evaluate(self, expr: sympy.Expr) -> Any:
        if expr.is_Integer:
            return int(expr)
        if expr not in self._dims:
            function = _INTEGER_FUNCTIONS.get(type(expr))
            if function and all(each.is_integer for each in expr.args):
                dim = functools.reduce(function, map(self._evaluate, expr.args))
            elif expr.is_Pow and expr.exp.is_Integer and expr.exp > 0 and expr.base.is_integer:
                dim = functools.reduce(operator.mul, [self._evaluate(expr.base)] * int(expr.exp))
            else:
                dim = self._name_size(expr)
            self._dims[expr] = dim
        return self._dims[expr]

    def input(self, name: str, dtype: torch.dtype, sizes: Sequence[Any]) -> Value:
        """Adds an input. A new symbol is read off it, also from a size such as 2 * n + 1."""
        exprs = [sympy.sympify(x) if isinstance(x, int) else x.node.expr for x in sizes]
        dims: dict[sympy.Expr, Any] = {}
        for axis, expr in enumerate(exprs):
            known = int(expr) if expr.is_Integer else self._dims.get(expr)
            is_plain = isinstance(known, int) or known in self._names
            dims.setdefault(expr, known if is_plain else f"{name}_{axis}")
        value = self.graph.input(name, dtype_of(dtype), [dims[each] for each in exprs])
        self._names.update(value.shape)
        for expr, dim in sorted(zip(exprs, value.shape, strict=True), key=lambda x: len(x[0].args)):
            new = expr.free_symbols - self._dims.keys()
            if len(new) == 1 and (step := expr.coeff(symbol := new.pop())).is_Integer and step > 0:
                rest = expr - step * symbol
                if symbol not in rest.free_symbols:
                    self._dims[symbol] = (dim - self._evaluate(rest)) // int(step)
        return fitted(value, [self._evaluate(each) for each in exprs])

    def lower(self, node: fx.Node) -> Any:
        """The node's value. If it has several results, those that are used get theirs too."""
        function = lowering_of(node.target)
        if not function:
            raise ModelError("Tenweld does not have this operator")
        fakes = fake_of(node)
        is_single = not isinstance(fakes, list | tuple)
        wanted = {node: 0} if is_single else {part: part.args[1] for part in parts_of(node)}
        fakes = [fakes] if is_single else fakes
        results = {at: self._result(node, fakes[at]) for at in wanted.values()}
        first = self._result(node, next(each for each in fakes if each is not None))

        args = fx.node.map_arg(node.args, self.value)
        kwargs = fx.node.map_arg(node.kwargs, self.value)
        options = {name: each for name, each in kwargs.items() if name not in _DESCRIPTIVE}
        try:
            inspect.signature(function).bind(first, *args, **options)
        except TypeError as error:
            raise ModelError(f"its arguments are not supported: {error}") from None

        self.graph._label = _source_line(node)
        with tracing(self.graph):
            found = function(first, *args, **options)
            found = found if isinstance(found, list | tuple) else [found]
            values = {part: _conform(found, at, results[at]) for part, at in wanted.items()}
        self._values.update(values)
        return self._values.setdefault(node, None)

    def _result(self, node: fx.Node, fake: Any) -> Result:
        check_tensor(fake)
        return Result(dtype_of(fake.dtype), tuple(map(self.size, fake.shape)), node)


def _conform(found: Any, at: int, result: Result) -> Value:
    """Result number `at`, in its traced type and with its sizes written as PyTorch writes them."""
    if at >= len(found) or found[at] is None:
        raise ModelError(f"its result number {at} is not supported")
    value: Value = found[at]() if callable(found[at]) else found[at]
    if value.ndim != len(result.shape):
        value = value.reshape(result.shape)
    value = fitted(value.astype(result.dtype), result.shape)
    return value if value.shape == result.shape else value.reshape(result.shape)


def check_tensor(fake: Any) -> None:
    if not isinstance(fake, torch.Tensor):
        raise ModelError(f"it takes or gives a {type(fake).__name__} that is not a tensor")
    if fake.layout != torch.strided or fake.is_nested or fake.is_neg() or fake.is_quantized:
        raise ModelError("only plain, strided tensors are supported")
    dtype_of(fake.dtype)
