"""A run of an ATen graph's nodes that becomes one model, and the calls of that model."""

import collections
import contextlib
import os
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import sympy
import torch
from torch import fx
from torch.utils._sympy.functions import Max

from tenweld import _native
from tenweld._errors import ModelError, UsageError
from tenweld._jit.context import tracing
from tenweld._jit.graph import Value
from tenweld._model import Model
from tenweld._model.compile import compile
from tenweld._model.pending import Pending
from tenweld._torch.layouts import dense_order, inverse_of, run_of, strided_view
from tenweld._torch.lowering import SYMBOLIC, Lowering, check_tensor, fake_of
from tenweld._torch.operators.table import dtype_of

Tensors = Sequence[torch.Tensor]

_NUMBER_TYPES = {
    torch.SymBool: torch.bool,
    torch.SymInt: torch.int64,
    torch.SymFloat: torch.float64,
}


class Surroundings(Protocol):
    """The graph that runs in PyTorch, and calls the segments."""

    def is_free(self, node: fx.Node) -> bool:
        """Whether the node costs nothing, so that each segment that uses it lowers it again."""

    def is_size(self, size: torch.SymInt) -> bool:
        """Whether it is a formula over sizes of tensors, rather than over any integers."""

    def may_be_negative(self, expr: sympy.Expr) -> bool:
        """Raises `ModelError` if `expr` cannot be computed by now."""

    def result_of(self, node: fx.Node) -> Any: ...
    def number(self, number: Any) -> Any: ...
    def call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> fx.Node: ...


class Segment(Lowering):
    """Each tensor goes in and out in its own memory, with its axes in the order of that memory."""

    def __init__(self, around: Surroundings, device: torch.device) -> None:
        super().__init__()
        self.device = device
        self.members: list[fx.Node] = []
        # Whether it stores into one of the graph's inputs.
        self.writes = False
        self._around = around
        # For each input, what adds the nodes that compute it to the surroundings.
        self._inputs: dict[str, Callable[[], fx.Node]] = {}

    def _fetch(self, node: fx.Node) -> Any:
        fake = fake_of(node)
        if isinstance(fake, bool | int | float):
            return fake
        if isinstance(fake, torch.SymInt) and self._around.is_size(fake):
            return self.size(fake)
        if isinstance(fake, SYMBOLIC):
            return self._take_number(node)
        if not self._around.is_free(node):
            return self._take_tensor(node)
        self.lower(node if isinstance(node.target, torch._ops.OpOverload) else node.args[0])
        return self._values[node]

    def _new_input(self, emit: Callable[[], fx.Node]) -> str:
        name = f"input{len(self._inputs)}"
        self._inputs[name] = emit
        return name

    def _name_size(self, expr: sympy.Expr) -> Any:
        if self._around.may_be_negative(expr):
            return self._take_size(Max(0, expr)) - self._take_size(Max(0, -expr))
        return self._take_size(expr)

    def _take_size(self, expr: sympy.Expr) -> Any:
        """The size comes in as an axis of an empty tensor."""
        around = self._around

        def emit() -> fx.Node:
            shape = 0, around.number(expr)
            return around.call(torch.empty, shape, dtype=torch.float32, device="cpu")

        name = self._new_input(emit)
        dim = self.graph.input(name, "float32", (0, f"{name}_1")).shape[1]
        self._names.add(dim)
        return dim

    def _take_number(self, node: fx.Node) -> Value:
        around, dtype = self._around, _NUMBER_TYPES[type(fake_of(node))]

        def emit() -> fx.Node:
            return around.call(torch.full, (), around.result_of(node), dtype=dtype, device="cpu")

        value = self.input(self._new_input(emit), dtype, ())
        return value if dtype == torch.bool else self.graph._apply(_native.as_number, value)

    def _take_tensor(self, node: fx.Node) -> Value:
        around, fake = self._around, fake_of(node)
        check_tensor(fake)
        if fake.device != self.device and (fake.ndim or fake.device.type != "cpu"):
            raise ModelError(f"it takes a tensor from {fake.device} to {self.device}")
        order = dense_order(fake)
        if order is not None:
            name = self._new_input(lambda: self.permuted(around.result_of(node), order))
            value = self.input(name, fake.dtype, [fake.shape[axis] for axis in order])
            return value.transpose(inverse_of(order))

        shape, strides = list(map(self.size, fake.shape)), list(map(self.size, fake.stride()))
        length = 1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        name = self._new_input(
            lambda: around.call(run_of, around.result_of(node), around.number(fake.stride()))
        )
        size = length if isinstance(length, int) else f"{name}_0"
        with tracing(self.graph):
            return strided_view(self.graph.input(name, dtype_of(fake.dtype), size), shape, strides)

    def permuted(self, tensor: fx.Node, order: list[int]) -> fx.Node:
        is_plain = order == sorted(order)
        return tensor if is_plain else self._around.call(torch.permute, tensor, order)

    def compile(self, outputs: dict[fx.Node, list[int]], precision: str | None) -> Model:
        """`outputs` has the order of each one's axes in memory."""
        for at, (node, order) in enumerate(outputs.items()):
            self.graph.output(f"output{at}", self.value(node).transpose(order))
        is_gpu = self.device.type == "cuda"
        device = f"cuda:{self.device.index}" if is_gpu else "cpu"
        return compile(self.graph, device, precision=precision, threads=torch.get_num_threads())

    def emit_call(self, model: Model, outputs: Sequence[fx.Node]) -> None:
        run = (_on_gpu if self.device.type == "cuda" else _on_cpu)(model)
        inputs = [self._inputs[each.name]() for each in model.inputs]
        self._around.call(_updating(run) if self.writes else run, inputs, list(outputs))


_Run = Callable[[Tensors, Tensors], None]


def _on_cpu(model: Model) -> _Run:
    """`contiguous` copies only where one of PyTorch's operators belies its traced strides."""
    native, export = model._native, torch._C._to_dlpack
    native.share_threads_with(os.fsencode(torch._C.__file__))
    names, out_names = ([each.name for each in side] for side in (model.inputs, model.outputs))

    def run_on_cpu(inputs: Tensors, outputs: Tensors) -> None:
        native.run(
            {name: export(x.contiguous()) for name, x in zip(names, inputs, strict=True)},
            dict(zip(out_names, map(export, outputs), strict=True)),
            None,
        )

    return run_on_cpu


def _on_gpu(model: Model) -> _Run:
    """As in PyTorch, an error that only the GPU finds is raised by a later call."""
    names, out_names = ([each.name for each in side] for side in (model.inputs, model.outputs))
    in_flight: collections.deque[Pending] = collections.deque()

    def run_on_gpu(inputs: Tensors, outputs: Tensors) -> None:
        with contextlib.suppress(IndexError):
            while in_flight[0].done():
                in_flight.popleft().wait()
        pending = model.enqueue(
            {name: x.detach().contiguous() for name, x in zip(names, inputs, strict=True)},
            {name: x.detach() for name, x in zip(out_names, outputs, strict=True)},
            torch.cuda.current_stream(outputs[0].device),
        )
        in_flight.append(pending)

    return run_on_gpu


def _updating(run: _Run) -> _Run:
    """A model refuses, before it starts, to write where it cannot keep its reads right."""

    def run_updating(inputs: Tensors, outputs: Tensors) -> None:
        try:
            run(inputs, outputs)
        except UsageError:
            spares = [each.new_empty(each.shape) for each in outputs]
            run(inputs, spares)
            for output, spare in zip(outputs, spares, strict=True):
                output.copy_(spare)

    return run_updating
