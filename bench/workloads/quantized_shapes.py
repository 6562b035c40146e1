"""Small graphs of odd sizes, each quantised by ONNX Runtime's tools into one of their forms."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx

from bench import Arrays
from bench.workloads.quantizers import quantize
from bench.workloads.workload import Shape, generate

SAMPLES = 4


@dataclasses.dataclass(frozen=True)
class SmallGraph:
    """`nodes` is ONNX's text syntax, and computes `y` from `x` and the weights."""

    nodes: str
    x: Shape
    weights: Mapping[str, Shape]
    # The axes of `x` that have a name in the symbolic row.
    free_axes: tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class SmallRow:
    graph: SmallGraph
    form: str
    is_symbolic: bool

    def files(self, folder: Path) -> tuple[Path, Path]:
        graph = self.graph
        named = graph.free_axes if self.is_symbolic else ()
        sizes = ", ".join(f"n{axis}" if axis in named else str(n) for axis, n in enumerate(graph.x))
        model = onnx.parser.parse_model(
            f'<ir_version: 10, opset_import: ["": 21]> g (float[{sizes}] x) => (y) '
            f"{{ {graph.nodes} }}"
        )
        for name, value in generate(graph.weights).items():
            # Like a trained layer's, the results are about as large as the inputs.
            depth = math.prod(value.shape[1:]) if value.ndim > 2 else len(value)
            model.graph.initializer.append(onnx.numpy_helper.from_array(value / depth**0.5, name))
        original, quantized = folder / "f32.onnx", folder / "quantized.onnx"
        onnx.save(onnx.shape_inference.infer_shapes(model, strict_mode=True), original)
        quantize(original, quantized, self.form, self.samples)
        return quantized, original

    def calls(self) -> dict[str, Arrays]:
        return {"symbolic" if self.is_symbolic else "fixed": self.samples()[0]}

    def samples(self) -> list[Arrays]:
        batch = np.random.default_rng(0).standard_normal((SAMPLES, *self.graph.x), np.float32)
        return [{"x": x} for x in batch]


def linear(rows: int, depth: int, columns: int) -> tuple[str, SmallGraph]:
    weights: dict[str, Shape] = {"w": (depth, columns), "b": (columns,)}
    graph = SmallGraph("p = MatMul(x, w) y = Add(p, b)", (rows, depth), weights, (0,))
    return f"matmul-{rows}x{depth}x{columns}", graph


def conv(
    kind: str, x: Shape, filters: int, taps: int, stride: int = 1, groups: int = 1, then: str = ""
) -> tuple[str, SmallGraph]:
    """A convolution and a Relu. `then` may compute `y` from their result, `r`."""
    attributes = f"strides = {[stride] * 2}, pads = {[taps // 2] * 4}, group = {groups}"
    nodes = f"c = Conv<{attributes}>(x, w, b) " + (f"r = Relu(c) {then}" if then else "y = Relu(c)")
    weights: dict[str, Shape] = {"w": (filters, x[1] // groups, taps, taps), "b": (filters,)}
    name = f"{kind}-{'x'.join(map(str, x))}-to-{filters}"
    return name, SmallGraph(nodes, x, weights, (0, 2, 3))


CONV = conv("conv3", (1, 24, 37, 45), 40, 3)
DEPTHWISE = conv("depthwise3", (1, 72, 29, 29), 72, 3, groups=72)
ADD = conv("conv1-add", (2, 56, 19, 23), 56, 1, then="y = Add(r, x)")
MEAN = conv("conv1-mean", (3, 40, 13, 13), 200, 1, then="y = GlobalAveragePool(r)")
POOL = "<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(r)"

# The graphs that are written in each form.
GRAPHS = {
    "dynamic": [linear(1, 1000, 1001), linear(7, 333, 129), linear(197, 200, 600), CONV],
    "qdq": [
        linear(3, 1280, 1000),
        linear(301, 77, 250),
        CONV,
        conv("conv5-by-2", (1, 3, 131, 97), 20, 5, stride=2),
        DEPTHWISE,
        conv("depthwise5-by-2", (2, 44, 41, 35), 44, 5, stride=2, groups=44),
        conv("grouped3", (1, 96, 21, 21), 96, 3, groups=8),
        ADD,
        MEAN,
        conv("conv1-maxpool", (1, 16, 75, 75), 48, 1, then=f"y = MaxPool{POOL}"),
        conv("conv1-averagepool", (1, 32, 35, 35), 36, 1, then=f"y = AveragePool{POOL}"),
    ],
    "qoperator": [linear(50, 520, 130), CONV, DEPTHWISE, ADD, MEAN],
    "nbits": [linear(1, 1000, 1001), linear(5, 2080, 520), linear(77, 416, 330)],
    "nbits-level4": [linear(1, 1120, 3000), linear(45, 800, 250)],
    "nbits8": [linear(2, 896, 1150)],
    "int4-qdq": [linear(3, 704, 900)],
}

SHAPES = {
    f"{form}-{name}": [SmallRow(graph, form, is_symbolic) for is_symbolic in (False, True)]
    for form, graphs in GRAPHS.items()
    for name, graph in graphs
}
