"""Writes encoder.onnx: one transformer encoder block with seeded weights, for any batch and length.

The graph is spelled out in plain operators, as exporters write it, so that fusing it is Tenweld's
work.
"""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

WIDTH = 48
HEADS = 3
FEED_FORWARD_WIDTH = 128


class Builder:
    """Collects nodes and their constants. A node's result has the node's name."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.rng = np.random.default_rng(0)

    def node(self, name: str, operator: str, *inputs: str, perm: list[int] | None = None) -> str:
        self.nodes.append(onnx.helper.make_node(operator, inputs, [name], name, perm=perm))
        return name

    def constant(self, name: str, value: NDArray[np.generic]) -> str:
        self.constants.append(onnx.numpy_helper.from_array(value, name))
        return name

    def weight(self, name: str, *shape: int, mean: float = 0.0) -> str:
        value = self.rng.normal(mean, shape[0] ** -0.5, shape)
        return self.constant(name, value.astype(np.float32))

    def linear(self, name: str, x: str, width_in: int, width_out: int) -> str:
        matrix = self.weight(f"{name}.weight", width_in, width_out)
        product = self.node(f"{name}/MatMul", "MatMul", x, matrix)
        return self.node(f"{name}/Add", "Add", product, self.weight(f"{name}.bias", width_out))

    def reshape(self, name: str, x: str, *last_dims: int) -> str:
        """Keeps the batch and the length."""
        shape = self.constant(f"{name}.shape", np.array([0, 0, *last_dims], np.int64))
        return self.node(f"{name}/Reshape", "Reshape", x, shape)

    def heads(self, name: str, x: str, perm: list[int]) -> str:
        split = self.reshape(name, self.linear(name, x, WIDTH, WIDTH), HEADS, WIDTH // HEADS)
        return self.node(f"{name}/Transpose", "Transpose", split, perm=perm)

    def attention(self, x: str) -> str:
        query = self.heads("query", x, [0, 2, 1, 3])
        key = self.heads("key", x, [0, 2, 3, 1])
        value = self.heads("value", x, [0, 2, 1, 3])
        scale = self.constant("scale", np.array((WIDTH // HEADS) ** -0.5, np.float32))
        scores = self.node("scores/MatMul", "MatMul", query, key)
        scores = self.node("scores/Mul", "Mul", scores, scale)
        weights = self.node("scores/Softmax", "Softmax", scores)
        context = self.node("context/MatMul", "MatMul", weights, value)
        context = self.node("context/Transpose", "Transpose", context, perm=[0, 2, 1, 3])
        return self.linear("project", self.reshape("context", context, WIDTH), WIDTH, WIDTH)

    def feed_forward(self, x: str) -> str:
        hidden = self.node("up/Gelu", "Gelu", self.linear("up", x, WIDTH, FEED_FORWARD_WIDTH))
        return self.linear("down", hidden, FEED_FORWARD_WIDTH, WIDTH)

    def add_and_norm(self, name: str, x: str, residual: str) -> str:
        total = self.node(f"{name}/Add", "Add", x, residual)
        scale = self.weight(f"{name}.scale", WIDTH, mean=1.0)
        bias = self.weight(f"{name}.bias", WIDTH)
        return self.node(f"{name}/LayerNorm", "LayerNormalization", total, scale, bias)


def main() -> None:
    builder = Builder()
    attended = builder.add_and_norm("norm1", builder.attention("x"), "x")
    builder.add_and_norm("norm2", builder.feed_forward(attended), attended)
    builder.nodes[-1].output[0] = "y"

    x, y = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", "length", WIDTH])
        for name in "xy"
    )
    graph = onnx.helper.make_graph(builder.nodes, "encoder", [x], [y], builder.constants)
    model = onnx.helper.make_model_gen_version(
        graph, opset_imports=[onnx.helper.make_opsetid("", 20)]
    )
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, Path(__file__).with_name("encoder.onnx"))


if __name__ == "__main__":
    main()
