"""Divides an ATen graph between Tenweld and PyTorch.

Nodes join an open segment until PyTorch needs one of its results. The outcome is a graph that
allocates each segment's outputs, calls its model, and runs the operators that Tenweld lacks:

    y = relu(x @ w)             y = empty_strided(...); run_on_cpu([x, w], [y])
    z = lgamma(y)        ->     z = aten.lgamma(y)
    return (z + 1).t()          u = empty_strided(...); run_on_cpu([z], [u]); return u.t()

Views, constant tensors and arithmetic on sizes are free: they belong to no segment, and are
computed wherever they are used. So a view that PyTorch gets is a real one, with its strides.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import sympy
import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import free_symbols
from torch.utils._sympy.printers import PythonPrinter

from tenweld._errors import ModelError, UsageError
from tenweld._torch.layouts import dense_order, is_known, with_plain_memory
from tenweld._torch.lowering import SYMBOLIC, fake_of, name_of, parts_of
from tenweld._torch.report import Report, record
from tenweld._torch.segment import Segment

_ATEN = torch.ops.aten
_SIZE_QUERIES = {"sym_size", "sym_stride", "sym_numel", "sym_storage_offset"}


def _tensors_in(fakes: Any) -> list[torch.Tensor]:
    listed = fakes if isinstance(fakes, list | tuple) else [fakes]
    return [each for each in listed if isinstance(each, torch.Tensor)]


def _is_operator(node: fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload)


def _takes_tensors(node: fx.Node) -> bool:
    return any(_tensors_in(fake_of(each)) for each in node.all_input_nodes)


def _is_size_query(node: fx.Node) -> bool:
    return _is_operator(node) and node.target.overloadpacket.__name__ in _SIZE_QUERIES


class _Partition:
    def __init__(self, module: fx.GraphModule, precision: str | None) -> None:
        self.outer = fx.Graph()
        self.report = Report(graphs=1)
        self._precision = precision
        # What stands for a node in the outer graph, once PyTorch has its result.
        self._results: dict[fx.Node, Any] = {}
        self._free: set[fx.Node] = set()
        self._open: dict[torch.device, Segment] = {}
        self._owners: dict[fx.Node, Segment] = {}
        # For each symbol, a function that adds the node which reads it.
        self._sources: dict[sympy.Symbol, Callable[[], fx.Node]] = {}
        self._numbers: dict[sympy.Expr, Any] = {}
        self._shape_env: Any = None

        nodes = module.graph.nodes
        self._size_symbols = {
            symbol
            for node in nodes
            for fake in _tensors_in(fake_of(node))
            for symbol in free_symbols(fake.shape)
        }
        self._reads_storage = any("as_strided" in name_of(node) for node in nodes)

    # What segments ask for

    def is_free(self, node: fx.Node) -> bool:
        return node in self._free

    def is_size(self, size: torch.SymInt) -> bool:
        return bool(size.node.expr.free_symbols <= self._size_symbols)

    def may_be_negative(self, expr: sympy.Expr) -> bool:
        if not expr.free_symbols <= self._sources.keys():
            raise ModelError("a size depends on the data")
        return not self._shape_env.bound_sympy(expr).lower >= 0

    def call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> fx.Node:
        return self.outer.call_function(function, args, kwargs)

    def number(self, number: Any) -> Any:
        """A traced size, a formula, or a tuple of them, as the outer graph computes it."""
        if isinstance(number, tuple):
            return tuple(map(self.number, number))
        expr = number.node.expr if isinstance(number, SYMBOLIC) else sympy.sympify(number)
        if expr.is_Integer:
            return int(expr)
        if expr.is_Symbol and expr not in self._numbers:
            self._numbers[expr] = self._sources[expr]()
        elif expr not in self._numbers:
            symbols = list(expr.free_symbols)
            modules = [{"math": math, "torch": torch}]
            formula = sympy.lambdify(symbols, expr, modules, PythonPrinter)
            formula.__module__ = __name__  # The outer graph's code needs one.
            self._numbers[expr] = self.call(formula, *map(self.number, symbols))
        return self._numbers[expr]

    def result_of(self, node: fx.Node) -> Any:
        if node in self._results:
            return self._results[node]
        if node not in self._free:
            self._close(self._owners[node])
        elif _is_size_query(node):
            self._results[node] = self.number(fake_of(node))
        else:
            self._copy(node)
        return self._results[node]

    # The walk

    def visit(self, node: fx.Node) -> None:
        if node in self._owners or node in self._free:
            return
        fake = fake_of(node)
        if node.op == "output":
            self._close_all()
        if node.op != "call_function" or node.target is operator.getitem:
            self._copy(node)
        elif isinstance(fake, (*SYMBOLIC, int, float)) and self._is_computable(node):
            self._free.add(node)
        elif not _tensors_in(fake) and not _takes_tensors(node) and _is_operator(node):
            self._copy(node)  # An assertion about sizes.
        else:
            try:
                self._lower(node)
            except (ModelError, UsageError) as error:
                self._leave_to_pytorch(node, str(error))

    def _is_computable(self, node: fx.Node) -> bool:
        """Whether a number can be had at any later point, without a tensor's data."""
        if _is_size_query(node):
            return bool(set(free_symbols(fake_of(node))) <= self._sources.keys())
        return not _takes_tensors(node)

    def _lower(self, node: fx.Node) -> None:
        fakes = _tensors_in(fake_of(node))
        if not fakes or not _is_operator(node):
            raise ModelError("Tenweld does not have this operator")
        device = fakes[0].device
        if device.type not in ("cpu", "cuda"):
            raise ModelError(f"its result is on {device}")
        writes = node.target is _ATEN.copy_.default
        is_free = node.target.is_view or not _takes_tensors(node)
        if not is_free:
            self._check_layouts(fakes, writes)
        if writes:
            # They may yet read the old value.
            for other in self._open.keys() - {device}:
                self._close(self._open[other])
        if device not in self._open:
            self._open[device] = Segment(self, device)
        segment = self._open[device]
        segment.lower(node)
        nodes = [node, *parts_of(node)]
        if is_free:
            self._free.update(nodes)
        else:
            segment.members += nodes
            segment.writes |= writes
            self._owners.update(dict.fromkeys(nodes, segment))

    def _check_layouts(self, fakes: list[torch.Tensor], writes: bool) -> None:
        """A result with gaps can be had by a copy, unless the gaps matter or elements overlap."""
        for fake in fakes:
            is_whole = dense_order(fake) is not None
            if writes and not is_whole:
                raise ModelError("it updates a tensor that has gaps")
            if (
                self._reads_storage
                and not writes
                and not (is_whole and is_known(fake.storage_offset(), 0))
            ):
                raise ModelError("as_strided may read the memory around its result")
            if not is_whole and any(is_known(stride, 0) for stride in fake.stride()):
                raise ModelError("the elements of its result overlap")

    def _leave_to_pytorch(self, node: fx.Node, reason: str) -> None:
        may_write = not _is_operator(node) or node.target._schema.is_mutable
        if may_write or any(segment.writes for segment in self._open.values()):
            self._close_all()
        self._copy(node)
        if not _is_size_query(node):
            self.report.in_pytorch[name_of(node), reason] += 1

    def _copy(self, node: fx.Node) -> None:
        copy = self._results[node] = self.outer.node_copy(node, self.result_of)
        fake = fake_of(node)
        if node.op == "placeholder" and "tangents" in node.name and _tensors_in(fake):
            self._results[node] = self.call(with_plain_memory, copy)
        if isinstance(fake, SYMBOLIC):
            self._add_source(fake, lambda: copy)
        elif isinstance(fake, torch.Tensor) and fake.layout == torch.strided:
            for query, sizes in (
                (_ATEN.sym_size.int, fake.shape),
                (_ATEN.sym_stride.int, fake.stride()),
            ):
                for axis, size in enumerate(sizes):
                    self._add_source(size, functools.partial(self.call, query, copy, axis))

    def _add_source(self, number: Any, read: Callable[[], fx.Node]) -> None:
        if isinstance(number, SYMBOLIC) and number.node.expr.is_Symbol:
            self._shape_env = number.node.shape_env
            self._sources.setdefault(number.node.expr, read)

    # Closing segments

    def _close_all(self) -> None:
        while self._open:
            self._close(next(iter(self._open.values())))

    def _is_used_outside(self, node: fx.Node, segment: Segment) -> bool:
        return any(
            not _is_size_query(user) and self._is_used_outside(user, segment)
            if user in self._free
            else self._owners.get(user) is not segment
            for user in node.users
        )

    def _close(self, segment: Segment) -> None:
        del self._open[segment.device]
        orders = {
            node: dense_order(fake_of(node)) or list(range(fake_of(node).ndim))
            for node in segment.members
            if node.target is _ATEN.copy_.default or self._is_used_outside(node, segment)
        }
        if not orders:
            return
        operators = [name_of(node) for node in segment.members if _is_operator(node)]
        try:
            model = segment.compile(orders, self._precision)
        except ModelError as error:
            self.report.in_pytorch.update((name, str(error)) for name in operators)
            for node in segment.members:
                self._copy(node)
            return
        self.report.models += 1
        self.report.compiled.update(operators)

        buffers = {node: self._buffer_for(node) for node in orders}
        segment.emit_call(model, [segment.permuted(buffers[x], orders[x]) for x in orders])
        for node, buffer in buffers.items():
            has_gaps = dense_order(fake_of(node)) is None
            self._results[node] = (
                self.call(_ATEN.copy_.default, self._allocate(node), buffer) if has_gaps else buffer
            )

    def _buffer_for(self, node: fx.Node) -> Any:
        fake = fake_of(node)
        if node.target is _ATEN.copy_.default:
            return self.result_of(node.args[0])
        if dense_order(fake) is not None:
            return self._allocate(node)
        return self.call(torch.empty, self.number(fake.shape), dtype=fake.dtype, device=fake.device)

    def _allocate(self, node: fx.Node) -> fx.Node:
        fake = fake_of(node)
        layout = self.number(fake.shape), self.number(fake.stride())
        return self.call(torch.empty_strided, *layout, dtype=fake.dtype, device=fake.device)


def partition(module: fx.GraphModule, precision: str | None) -> fx.GraphModule:
    """A module that does what `module` does, with as much of it compiled as can be."""
    walk = _Partition(module, precision)
    for node in module.graph.nodes:
        walk.visit(node)
    record(walk.report)
    return fx.GraphModule(module, walk.outer)
