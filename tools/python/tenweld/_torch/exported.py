"""Reads a program of `torch.export` as one graph, with its weights as constants."""

import contextlib
import dataclasses
from typing import Any

import numpy as np
import sympy
import torch
from torch import fx
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree
from torch.utils._sympy.printers import PythonPrinter

from tenweld import _native
from tenweld._errors import ModelError, UsageError
from tenweld._jit.context import tracing
from tenweld._jit.graph import Dim, Graph, Value
from tenweld._numpy.table import where
from tenweld._torch.decompositions import decompositions
from tenweld._torch.formulas import compute
from tenweld._torch.lowering import SYMBOLIC, Lowering, check_tensor, fake_of, name_of

# PyTorch's own check lets a size be 0 or 1 where its range starts at 2.
_LEAST_CHECKED = 3
# The export has checked what these assert, or asserts it again with `_assert_scalar`.
_SKIPPED = "aten._assert_tensor_metadata", "aten.sym_constrain_range"
_ASSERTIONS = "aten._assert_async", "aten._assert_scalar"
_ITEMS = "aten._local_scalar_dense", "aten.item"


def _numbered(structure: Any) -> Any:
    return _pytree.tree_unflatten(list(range(structure.num_leaves)), structure)


class _Reader(Lowering):
    def __init__(self, program: Any) -> None:
        super().__init__()
        self._program = program
        self._nodes = {node.name: node for node in program.graph.nodes}
        self._specs = {spec.arg.name: spec for spec in program.graph_signature.input_specs}
        # The symbols that are no sizes, by name.
        self._numbers: dict[str, Value] = {}
        # What must hold in a run, by the words for it.
        self._demands: dict[str, Value] = {}

    def _name_size(self, expr: sympy.Expr) -> Dim:
        raise ModelError(f"a size or a number, {expr}, does not follow from the inputs' sizes")

    def _fetch(self, node: fx.Node) -> Any:
        fake = fake_of(node)
        if isinstance(fake, SYMBOLIC):
            return self._compute(fake)
        if node.op == "placeholder" and isinstance(fake, torch.Tensor):
            stored = self._program.state_dict | self._program.constants
            check_tensor(fake)
            return self.graph.constant(stored[self._specs[node.name].target].detach().cpu())
        if not isinstance(fake, bool | int | float):
            raise ModelError(f"it takes {fake}, which is neither a tensor nor a number")
        return fake

    def _compute(self, number: Any) -> Any:
        """A dimension if it can be one, and otherwise a value."""
        if isinstance(number, torch.SymInt):
            with contextlib.suppress(ModelError):
                return self.size(number)
        sizes = {str(expr): dim for expr, dim in self._dims.items() if expr.is_Symbol}
        text = PythonPrinter().doprint(number.node.expr)
        return compute(self.graph, text, sizes | self._numbers)

    def _bind(self, node: fx.Node, scalar: Value) -> None:
        wide = scalar.astype(np.float64 if isinstance(fake_of(node), torch.SymFloat) else np.int64)
        number = self.graph._apply(_native.as_number, wide.reshape(()))
        for symbol in fake_of(node).node.expr.free_symbols:
            self._numbers[str(symbol)] = number

    # Inputs, and what the program takes for granted about them

    def _add_inputs(self) -> None:
        outputs = self._program.graph_signature.output_specs
        updated = {spec.target for spec in outputs if spec.kind != OutputKind.USER_OUTPUT}
        for name, spec in self._specs.items():
            node, fake = self._nodes[name], fake_of(self._nodes[name])
            if isinstance(fake, torch.SymInt):
                self._bind(node, self.graph.input(name, np.int64, ()))
            elif isinstance(fake, torch.Tensor) and (
                spec.kind == InputKind.USER_INPUT or spec.target in updated
            ):
                self._add_tensor(spec.target or name, node)

    def _add_tensor(self, name: str, node: fx.Node) -> None:
        fake = fake_of(node)
        check_tensor(fake)
        value = self._values[node] = self.input(name, fake.dtype, fake.shape)
        for given, derived in zip(self.graph.inputs[name].shape, value.shape, strict=True):
            if given != derived:
                self._demands[f"{given} to be {derived}"] = self.graph._map("equal", given, derived)

    def _demand_ranges(self) -> None:
        for symbol, bounds in self._program.range_constraints.items():
            known = self._dims.get(symbol, self._numbers.get(str(symbol)))
            if known is None or isinstance(known, int):
                continue
            is_size = isinstance(known, Dim)
            name = known if is_size else "an integer input"
            if bounds.lower.is_Integer and (bounds.lower >= _LEAST_CHECKED or not is_size):
                self._demands[f"{name} to be at least {bounds.lower}"] = known >= int(bounds.lower)
            if bounds.upper.is_Integer:
                self._demands[f"{name} to be at most {bounds.upper}"] = known <= int(bounds.upper)

    def _demand_guards(self, guards: list[str]) -> None:
        """A guard says which way the traced Python went. It names inputs by their paths."""
        args, kwargs = _numbered(self._program.call_spec.in_spec)
        names = self._program.module_call_graph[0].signature.forward_arg_names or []
        tree = {"args": args, "kwargs": kwargs} | dict(zip(names, args, strict=False)) | kwargs
        given = [name for name, spec in self._specs.items() if spec.kind == InputKind.USER_INPUT]
        known: dict[str, Any] = {}
        for path, at in _pytree.tree_leaves_with_path(tree):
            source, fake = f"L{_pytree.keystr(path)}", fake_of(self._nodes[given[at]])
            if isinstance(fake, torch.SymInt):
                known[source] = self._compute(fake)
            elif isinstance(fake, torch.Tensor):
                sizes = enumerate(self.graph.inputs[given[at]].shape)
                known |= {f"{source}.size()[{axis}]": size for axis, size in sizes}
        for guard in guards:
            # No result depends on the layout in memory.
            if ".stride()" not in guard and ".storage_offset()" not in guard:
                self._demands[guard] = compute(self.graph, guard, known)

    # Nodes and outputs

    def _visit(self, node: fx.Node) -> None:
        name = name_of(node)
        if name.startswith(_ASSERTIONS):
            holds, *message = fx.node.map_arg(node.args, self.value)
            self._demands[f'"{node.name}" to pass: {" ".join(message)}'] = self.graph.lift(
                holds
            ).all()
        elif name.startswith(_ITEMS):
            self._bind(node, self.value(node.args[0]))
        elif not name.startswith(_SKIPPED) and not isinstance(fake_of(node), (*SYMBOLIC, int)):
            self.lower(node)

    def _output_names(self) -> list[str]:
        """A dict's keys name its values. All else is "output", numbered if there are several."""
        names = []
        tree = _numbered(self._program.call_spec.out_spec)
        for path, _ in _pytree.tree_leaves_with_path(tree):
            steps = [dataclasses.astuple(step)[0] for step in path]
            is_named = bool(steps) and isinstance(steps[0], str)
            names.append("_".join(map(str, steps if is_named else ["output", *steps])))
        return names

    def _add_outputs(self) -> None:
        """Each depends on the demands, so a run fails if one of those is not met."""
        self.graph._label = b"the exported program"
        passed = self.graph.lift(True)
        for demand, holds in self._demands.items():
            passed = self.graph._apply(_native.require, passed, holds, f"it needs {demand}")
        names = iter(self._output_names())
        results = self._program.graph.output_node().args[0]
        for spec, result in zip(self._program.graph_signature.output_specs, results, strict=True):
            name = next(names) if spec.kind == OutputKind.USER_OUTPUT else f"next_{spec.target}"
            if isinstance(result, str):
                raise ModelError(f'the output "{name}" is text, which is not supported')
            if result is not None:
                value = self.graph.lift(fx.node.map_arg(result, self.value))
                self.graph.output(name, where(passed, value, False) if self._demands else value)
        self.graph._label = None

    def read(self, guards: list[str]) -> Graph:
        with tracing(self.graph):
            self._add_inputs()
            self._demand_ranges()
            self._demand_guards(guards)
            for node in self._nodes.values():
                try:
                    if isinstance(node.target, torch._ops.OperatorBase):
                        self._visit(node)
                except (ModelError, UsageError) as error:
                    raise ModelError(f'node "{node.name}" ({name_of(node)}): {error}') from None
            self._add_outputs()
        return self.graph


def to_graph(program: Any) -> Graph:
    # A program that was loaded from a file loses its guards as it is decomposed.
    return _Reader(program.run_decompositions(decompositions())).read(program._guards_code)
