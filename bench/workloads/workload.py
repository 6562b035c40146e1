"""What a row of the benchmark is: inputs, ONNX files, the same work in PyTorch, and its cost.

Every engine's process imports this file, so each engine is imported only where it is used.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnx
from numpy.typing import NDArray

from bench import Arrays

CACHE_LINE_BYTES = 64

Shape = tuple[int, ...]
# A shape stands for f32 values from the standard normal distribution.
Operand = Shape | Callable[[np.random.Generator], NDArray[Any]]
# Gives PyTorch's weights, as a tensor or a module, the device and the type that they are run in.
Place = Callable[[Any], Any]

# The form of a workload that Tenweld runs. ONNX Runtime runs the others too.
PLAIN = "plain"


class Workload(Protocol):
    def make_inputs(self) -> Arrays:
        """The same values in every process."""

    def onnx_files(self, folder: Path) -> dict[str, Path]:
        """A file for each form of the graph, written to `folder` unless it is kept elsewhere."""

    def torch_function(self, torch: Any, place: Place) -> Callable[..., Any]:
        """Takes the inputs by name, and returns a tensor or a tuple of them."""

    def flops(self) -> int:
        """The arithmetic in products, a multiply-add counting as two."""

    def constant_bytes(self) -> int:
        """The weights that each call has to read."""


def generate(operands: Mapping[str, Operand]) -> Arrays:
    arrays = {}
    for name, operand in operands.items():
        rng = np.random.default_rng(list(name.encode()))
        if isinstance(operand, tuple):
            arrays[name] = rng.standard_normal(operand, np.float32)
        else:
            arrays[name] = operand(rng)
    return arrays


def aligned(array: NDArray[Any]) -> NDArray[Any]:
    """A copy that starts on a cache line, so that no process is luckier than another."""
    memory = np.empty(array.nbytes + CACHE_LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE_BYTES
    result = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    result[...] = array
    return result


@dataclasses.dataclass(frozen=True, kw_only=True)
class Operator:
    """A few nodes with fixed shapes. `graph` is ONNX's text syntax, and computes `y`."""

    inputs: Mapping[str, Operand]
    constants: Mapping[str, Operand] = dataclasses.field(default_factory=dict)
    graph: str
    # Other ways to write the graph, which may suit ONNX Runtime better.
    forms: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # Takes the `torch` module, and then the inputs and constants by name.
    torch: Callable[..., Any]
    multiply_adds: int = 0
    # The size of a row that has no product.
    input_elements: int = 0

    def make_inputs(self) -> Arrays:
        return generate(self.inputs)

    def onnx_files(self, folder: Path) -> dict[str, Path]:
        inputs = [
            onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(value.dtype), value.shape
            )
            for name, value in self.make_inputs().items()
        ]
        constants = [
            onnx.numpy_helper.from_array(value, name)
            for name, value in generate(self.constants).items()
        ]
        files = {}
        for form, nodes in {PLAIN: self.graph, **self.forms}.items():
            model = onnx.parser.parse_model(
                f'<ir_version: 11, opset_import: ["": 23]> workload () => (y) {{ {nodes} }}'
            )
            model.graph.input.extend(inputs)
            model.graph.initializer.extend(constants)
            files[form] = folder / f"{form}.onnx"
            onnx.save(onnx.shape_inference.infer_shapes(model, strict_mode=True), files[form])
        return files

    def torch_function(self, torch: Any, place: Place) -> Callable[..., Any]:
        arrays = generate(self.constants)
        constants = {name: place(torch.tensor(value)) for name, value in arrays.items()}
        return functools.partial(self.torch, torch, **constants)

    def flops(self) -> int:
        return 2 * self.multiply_adds

    def constant_bytes(self) -> int:
        return sum(value.nbytes for value in generate(self.constants).values())
