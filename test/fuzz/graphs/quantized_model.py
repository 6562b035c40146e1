"""An ONNX model as the fuzzer holds it, with the bounds of each tensor beside its name."""

import copy
import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from fuzz.graphs import quantized_bounds
from fuzz.graphs.bounds import DTYPES, Bounds, exactly


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    known: Bounds
    dtype: str = "f32"
    # Codes have both.
    scale: np.ndarray | None = None
    zero: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.known.low.shape


# A tensor, a constant, or None for an input that is left out.
Operand = Tensor | np.ndarray | np.generic | None


class QuantizedModel:
    """It offers run.py what a `Graph` does."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.data = np.random.default_rng(seed)
        self.code_type = self.random.choice(["u8", "u8", "i8"])
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, np.ndarray] = {}
        # The data of each input, and its declared shape.
        self.given: dict[str, tuple[np.ndarray, list[int | str]]] = {}
        self.sizes: dict[str, int] = {}
        self.values: list[Tensor] = []
        self.outputs: list[Tensor] = []
        self.numbers = itertools.count()

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def input(self, shape: Sequence[int], free_axes: Sequence[int] = ()) -> Tensor:
        """Some of `free_axes` get a name."""
        name, offset = f"x{next(self.numbers)}", self.random.choice([0, 0, 1, -3])
        data = np.float32(
            (self.data.standard_normal(shape) + offset) * 10 ** self.data.uniform(-2, 2)
        )
        named = {axis: f"{name}_{axis}" for axis in free_axes if self.chance(0.4)}
        self.sizes |= {symbol: shape[axis] for axis, symbol in named.items()}
        self.given[name] = data, [named.get(axis, size) for axis, size in enumerate(shape)]
        return Tensor(name, exactly(data, "f32"))

    def node(
        self, op: str, *operands: Operand | str, outputs: int = 1, **attributes: object
    ) -> str:
        """Gives the first output's name. Each further one has another `_` at its end."""

        def name_of(operand: Operand | str) -> str:
            if isinstance(operand, np.ndarray | np.generic):
                self.constants[name := f"c{next(self.numbers)}"] = np.asarray(operand)
                return name
            return operand.name if isinstance(operand, Tensor) else operand or ""

        domain, _, op = op.rpartition(".")
        name = f"v{next(self.numbers)}"
        results = [name + "_" * number for number in range(outputs)]
        inputs = list(map(name_of, operands))
        self.nodes.append(helper.make_node(op, inputs, results, domain=domain, **attributes))
        return name

    def scaling_for(self, x: Bounds) -> tuple[np.float32, np.integer]:
        """As a calibration would find it. At times it is too narrow, so that codes saturate."""
        limits = np.iinfo(DTYPES[self.code_type])
        low, high = x.low.min(initial=0), x.high.max(initial=0)
        if self.code_type == "i8" and self.chance(0.5):
            low, high = -max(-low, high), max(-low, high)
        scale = np.float32((high - low) / 255 * self.random.uniform(0.7, 1.1)) or np.float32(1)
        zero = np.clip(np.rint(limits.min - low / scale), limits.min, limits.max)
        return scale, limits.dtype.type(zero)

    def coded(
        self, op: str, operands: Sequence[Operand], x: Bounds, **attributes: object
    ) -> Tensor:
        """A node that gives `x` quantised. The operand `...` is its scale and zero point."""
        scale, zero = self.scaling_for(x)
        at = next(n for n, operand in enumerate(operands) if operand is ...)
        name = self.node(op, *operands[:at], scale, zero, *operands[at + 1 :], **attributes)
        return Tensor(name, quantized_bounds.quantized(x, scale, zero), self.code_type, scale, zero)

    def codes(self, x: Tensor) -> Tensor:
        return x if x.scale is not None else self.coded("QuantizeLinear", [x, ...], x.known)

    def real(self, x: Tensor) -> Tensor:
        if x.scale is None:
            return x
        known = quantized_bounds.dequantized(x.known, x.scale, x.zero)
        return Tensor(self.node("DequantizeLinear", x, x.scale, x.zero), known)

    def needed(self) -> tuple[list[onnx.NodeProto], set[str]]:
        """The nodes that the outputs need, and the names that are read."""
        nodes, names = [], {output.name for output in self.outputs}
        for node in reversed(self.nodes):
            if names.intersection(node.output) and node.output[0] not in self.given:
                nodes.insert(0, node)
                names.update(node.input)
        return nodes, names

    def model(self) -> onnx.ModelProto:
        nodes, names = self.needed()
        results = [f"y{number}" for number in range(len(self.outputs))]
        for output, result in zip(self.outputs, results, strict=True):
            nodes.append(helper.make_node("Identity", [output.name], [result]))
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(data.dtype), shape)
            for name, (data, shape) in self.given.items()
            if name in names
        ]
        outputs = list(map(helper.make_empty_tensor_value_info, results))
        constants = [numpy_helper.from_array(x, n) for n, x in self.constants.items() if n in names]
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph(nodes, "g", inputs, outputs, constants)
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def text(self) -> str:
        return helper.printable_graph(self.model().graph) + "\n"

    def save(self, stem: Path, remarks: str = "") -> Path:
        model, path = self.model(), stem.with_suffix(".onnx")
        model.doc_string = remarks
        onnx.save(model, path)
        return path

    def inputs(self) -> dict[str, np.ndarray]:
        names = self.needed()[1]
        return {name: data for name, (data, _) in self.given.items() if name in names}

    def evaluate(self, results: Sequence[Tensor]) -> list[Bounds]:
        def typed(x: Tensor) -> Bounds:
            return Bounds(
                *(exactly(end, x.dtype).low for end in (x.known.low, x.known.high)), x.dtype
            )

        return list(map(typed, results))

    def shortened(self, outputs: Sequence[Tensor], cuts: Sequence[Tensor]) -> "QuantizedModel":
        """A copy with other outputs, in which each of `cuts` is an input within its bounds."""
        smaller = copy.copy(self)
        smaller.outputs = list(outputs)
        smaller.given = self.given | {
            x.name: (((x.known.low + x.known.high) / 2).astype(DTYPES[x.dtype]), list(x.shape))
            for x in cuts
        }
        return smaller
