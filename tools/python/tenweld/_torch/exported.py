"""Reads a program of `torch.export` as one graph, with its weights as constants."""

import dataclasses
from typing import Any

import sympy
import torch
from torch import fx
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree

from tenweld import _native
from tenweld._errors import ModelError, UsageError
from tenweld._jit.context import tracing
from tenweld._jit.graph import Dim, Graph, Value
from tenweld._numpy.table import where
from tenweld._torch.decompositions import decompositions
from tenweld._torch.lowering import Lowering, check_tensor, fake_of, name_of

# PyTorch's own check lets a size be 0 or 1 where its range starts at 2.
_LEAST_CHECKED = 3
# The export has already checked what this asserts.
_SKIPPED = "aten._assert_tensor_metadata.default"


class _Reader(Lowering):
    def __init__(self, program: Any) -> None:
        super().__init__()
        self._program = program
        self._demands: dict[str, Value] = {}
        signature = program.graph_signature
        self._specs = {spec.arg.name: spec for spec in signature.input_specs}
        self._updated = {
            spec.target for spec in signature.output_specs if spec.kind != OutputKind.USER_OUTPUT
        }

    def _name_size(self, expr: sympy.Expr) -> Dim:
        raise ModelError(f"the size {expr} is no integer formula over the inputs' sizes")

    def _fetch(self, node: fx.Node) -> Any:
        fake = fake_of(node)
        if isinstance(fake, torch.SymInt):
            return self.size(fake)
        if node.op == "placeholder" and isinstance(fake, torch.Tensor):
            stored = self._program.state_dict | self._program.constants
            check_tensor(fake)
            return self.graph.constant(stored[self._specs[node.name].target].detach().cpu())
        if not isinstance(fake, bool | int | float):
            raise ModelError(f"it takes {fake}, which is neither a tensor nor a size")
        return fake

    def _add_input(self, name: str, node: fx.Node) -> None:
        fake = fake_of(node)
        check_tensor(fake)
        value = self._values[node] = self.input(name, fake.dtype, fake.shape)
        for given, derived in zip(self.graph.inputs[name].shape, value.shape, strict=True):
            if given != derived:
                self._demands[f"{given} to be {derived}"] = self.graph._map("equal", given, derived)

    def _demand_ranges(self) -> None:
        for symbol, bounds in self._program.range_constraints.items():
            dim = self._dims.get(symbol)
            if isinstance(dim, Dim) and bounds.lower >= _LEAST_CHECKED:
                self._demands[f"{dim} to be at least {bounds.lower}"] = dim >= int(bounds.lower)
            if isinstance(dim, Dim) and bounds.upper.is_Integer:
                self._demands[f"{dim} to be at most {bounds.upper}"] = dim <= int(bounds.upper)

    def _checked(self, output: Value) -> Value:
        """The program holds only for the sizes that it was exported for, so a run checks those."""
        passed = self.graph.lift(True)
        for demand, holds in self._demands.items():
            text = f"the exported program needs {demand}"
            passed = self.graph._apply(_native.require, passed, holds, text)
        return where(passed, output, False) if self._demands else output

    def _output_names(self) -> list[str]:
        """A dict's keys name its values. All else is "output", numbered if there are several."""
        structure = self._program.call_spec.out_spec
        tree = _pytree.tree_unflatten(list(range(structure.num_leaves)), structure)
        names = []
        for path, _ in _pytree.tree_flatten_with_path(tree)[0]:
            steps = [dataclasses.astuple(step)[0] for step in path]
            is_named = bool(steps) and isinstance(steps[0], str)
            names.append("_".join(map(str, steps if is_named else ["output", *steps])))
        return names

    def read(self) -> Graph:
        nodes = {node.name: node for node in self._program.graph.nodes}
        for name, spec in self._specs.items():
            is_given = spec.kind == InputKind.USER_INPUT or spec.target in self._updated
            if is_given and isinstance(fake_of(nodes[name]), torch.Tensor):
                self._add_input(spec.target or name, nodes[name])
        self._demand_ranges()

        for node in nodes.values():
            is_operator = isinstance(node.target, torch._ops.OperatorBase)
            is_size = isinstance(fake_of(node), torch.SymInt)
            if is_operator and not is_size and name_of(node) != _SKIPPED:
                try:
                    self.lower(node)
                except (ModelError, UsageError) as error:
                    raise ModelError(f'node "{node.name}" ({name_of(node)}): {error}') from None

        names = iter(self._output_names())
        results = self._program.graph.output_node().args[0]
        for spec, result in zip(self._program.graph_signature.output_specs, results, strict=True):
            name = next(names) if spec.kind == OutputKind.USER_OUTPUT else f"next_{spec.target}"
            if result is not None:
                with tracing(self.graph):
                    value = self.graph.lift(fx.node.map_arg(result, self.value))
                    self.graph.output(name, self._checked(value))
        self.graph._label = None
        return self.graph


def to_graph(program: Any) -> Graph:
    return _Reader(program.run_decompositions(decompositions())).read()
