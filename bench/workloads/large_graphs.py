"""Families of ONNX graphs that grow in different directions, each to about a given number of nodes.

Tensors are small, so that the cost is that of the nodes. Values stay near 1 at any depth, so that
results can be compared.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

WIDTH = 16
ROWS = ("batch", WIDTH)
OPSET = 20


class Net:
    def __init__(self, nodes: int) -> None:
        self.goal = nodes
        self.model = helper.make_model_gen_version(
            onnx.GraphProto(name="net"), opset_imports=[helper.make_opsetid("", OPSET)]
        )
        self.graph = self.model.graph
        self.rng = np.random.default_rng(0)

    def steps(self) -> Iterator[int]:
        """Counts until the graph is large enough."""
        step = 0
        while len(self.graph.node) < self.goal:
            yield step
            step += 1

    def input(self, shape: Sequence[str | int] = ROWS) -> str:
        name = f"x{len(self.graph.input)}"
        self.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def output(self, *values: str) -> None:
        self.graph.output.extend(
            helper.make_tensor_value_info(value, TensorProto.FLOAT, None) for value in values
        )

    def constant(self, value: ArrayLike, dtype: type = np.float32) -> str:
        name = f"w{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def integers(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def weight(self, *shape: int, mean: float = 0, spread: float = 0.1) -> str:
        return self.constant(self.rng.normal(mean, spread, shape))

    def __call__(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}_{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def dense(self, x: str) -> str:
        return self("Add", self("MatMul", x, self.weight(WIDTH, WIDTH)), self.weight(WIDTH))


def chain(net: Net) -> None:
    x, half, one = net.input(), net.constant(0.5), net.constant(1)
    for _ in net.steps():
        x = net("Tanh", net("Add", net("Mul", x, half), one))
    net.output(x)


def reversed_chain(net: Net) -> None:
    chain(net)
    net.graph.node.reverse()


def diamonds(net: Net) -> None:
    x, half = net.input(), net.constant(0.5)
    for _ in net.steps():
        x = net("Add", net("Mul", x, half), net("Sigmoid", x))
    net.output(x)


def initializers(net: Net) -> None:
    x = net.input()
    for _ in net.steps():
        x = net("Add", net("Mul", x, net.weight(WIDTH, mean=0.5)), net.weight(WIDTH))
    net.output(x)


def perceptron(net: Net) -> None:
    x = net.input()
    for _ in net.steps():
        x = net("Relu", net.dense(x))
    net.output(x)


def transformer(net: Net) -> None:
    x = net.input(("batch", "seq", WIDTH))
    first, second, heads = net.integers(0), net.integers(1), net.integers(2, WIDTH // 2)
    zero, one = net.constant(0, np.int64), net.constant(1, np.int64)
    places = net("Range", zero, net("Gather", net("Shape", x), one), one)
    is_visible = net("LessOrEqual", places, net("Unsqueeze", places, second))
    mask = net("Where", is_visible, net.constant(0), net.constant(-1e9))
    scale = net.constant((WIDTH // 2) ** -0.5)

    def normalize(x: str) -> str:
        return net("LayerNormalization", x, net.weight(WIDTH, mean=1), net.weight(WIDTH))

    for _ in net.steps():
        shape = net("Shape", x)
        sizes = [net("Gather", shape, axis) for axis in (first, second)]
        split = net("Concat", *sizes, heads, axis=0)
        q, k, v = (
            net("Transpose", net("Reshape", net.dense(x), split), perm=order)
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        weights = net("Softmax", net("Add", net("Mul", net("MatMul", q, k), scale), mask))
        mixed = net("Transpose", net("MatMul", weights, v), perm=[0, 2, 1, 3])
        x = normalize(net("Add", x, net.dense(net("Reshape", mixed, shape))))
        x = normalize(net("Add", x, net.dense(net("Gelu", net.dense(x)))))
    net.output(x)


def convolutions(net: Net) -> None:
    channels = 4
    x, half = net.input(("batch", channels, 8, 8)), net.constant(0.5)

    def normalized_conv(x: str) -> str:
        y = net("Conv", x, net.weight(channels, channels, 3, 3, spread=0.05), pads=[1] * 4)
        statistics = (net.weight(channels, mean=mean) for mean in (1, 0, 0, 1))
        return net("BatchNormalization", y, *statistics)

    for _ in net.steps():
        y = normalized_conv(net("Relu", normalized_conv(x)))
        x = net("Relu", net("Add", net("Mul", x, half), y))
    net.output(x)


def branches(net: Net) -> list[str]:
    x = net.input()
    return [net("Tanh", net("Mul", x, net.weight(WIDTH))) for _ in net.steps()]


def wide_concat(net: Net) -> None:
    net.output(net("Concat", *branches(net), axis=1))


def wide_sum(net: Net) -> None:
    net.output(net("Sum", *branches(net)))


def many_outputs(net: Net) -> None:
    net.output(*branches(net))


def many_inputs(net: Net) -> None:
    x = net.input()
    for _ in net.steps():
        x = net("Tanh", net("Add", x, net.input()))
    net.output(x)


def many_dimensions(net: Net) -> None:
    """Exporters give each input a name of its own for one and the same size."""
    x = net.input()
    for step in net.steps():
        x = net("Tanh", net("Add", x, net.input((f"rows{step}", WIDTH))))
    net.output(x)


def shared_operand(net: Net) -> None:
    x = net.input()
    heads = [net("Relu", net.dense(x)) for _ in net.steps()]
    net.output(net("Concat", *heads, axis=1))


def views(net: Net) -> None:
    x, split, joined = net.input(), net.integers(0, 4, 4), net.integers(0, WIDTH)
    for _ in net.steps():
        x = net("Reshape", net("Transpose", net("Reshape", x, split), perm=[0, 2, 1]), joined)
    net.output(x)


def read_views(net: Net) -> None:
    """Each link of a chain of views is read too."""
    x = total = net.input((4, 4))
    first = net.integers(0)
    for _ in net.steps():
        x = net("Squeeze", net("Transpose", net("Unsqueeze", x, first), perm=[0, 2, 1]), first)
        total = net("Tanh", net("MatMul", total, x))
    net.output(total)


def weight_views(net: Net) -> None:
    """The weight is too large for a view of it to be folded."""
    w = net.weight(4 * WIDTH, 4 * WIDTH)
    for _ in net.steps():
        w = net("Transpose", w)
    net.output(net("MatMul", net.input(("batch", 4 * WIDTH)), net("Neg", w)))


def doubled_positions(net: Net) -> None:
    """Each sum reads the last one twice, so a walk that forgets where it was would never end."""
    total = net("Range", *(net.constant(each, np.int64) for each in (0, 8 * WIDTH, 1)))
    for _ in net.steps():
        total = net("Sub", net("Add", total, total), total)
    net.output(
        net("Mul", net.input(("batch", 8 * WIDTH)), net("Cast", total, to=TensorProto.FLOAT))
    )


def constants(net: Net) -> None:
    c, half = net.weight(WIDTH, WIDTH), net.constant(0.5)
    for _ in net.steps():
        c = net("Transpose", net("Tanh", net("Mul", c, half)))
    net.output(net("MatMul", net.input(), c))


def skips(net: Net) -> None:
    """As in a U-Net, the second half reads all that the first half made, last first."""
    net.goal //= 2
    x, kept = net.input(), []
    for _ in net.steps():
        x = net("Tanh", net.dense(x))
        kept.append(x)
    for skip in reversed(kept):
        x = net("Tanh", net("Add", net("MatMul", x, net.weight(WIDTH, WIDTH)), skip))
    net.output(x)


def updates(net: Net) -> None:
    """One tensor is written in place again and again, as a cache is."""
    cache, x = net.input((8, WIDTH)), net.input((1, WIDTH))
    for step in net.steps():
        x = net("Tanh", x)
        cache = net("ScatterND", cache, net.constant([[step % 8]], np.int64), x)
    net.output(cache)


def recurrent_layers(net: Net) -> None:
    """Each layer is a loop."""
    x, second = net.input(("seq", *ROWS)), net.integers(1)
    for _ in net.steps():
        weights = (net.weight(1, WIDTH, WIDTH, spread=spread) for spread in (0.3, 0.1))
        y = net("RNN", x, *weights, net.weight(1, 2 * WIDTH), hidden_size=WIDTH)
        x = net("Tanh", net("Squeeze", y, second))
    net.output(x)


def computed_shapes(net: Net) -> None:
    """Each layer works out a shape in floats, as exported interpolations do."""
    x, half, two = net.input((4, WIDTH)), net.constant(0.5), net.constant(2)
    for _ in net.steps():
        sizes = net("Mul", net("Cast", net("Shape", x), to=TensorProto.FLOAT), half)
        shape = net("Cast", net("Mul", net("Floor", sizes), two), to=TensorProto.INT64)
        x = net("Reshape", net("Tanh", x), shape)
    net.output(x)


def unrolled(net: Net) -> None:
    """A recurrent net with its steps written out, which share their weights."""
    sequence = net.input(("seq", *ROWS))
    h, w, states = net.input(), net.weight(WIDTH, WIDTH), []
    first = net.integers(0)
    for step in net.steps():
        x = net("Gather", sequence, net.constant(step, np.int64))
        h = net("Tanh", net("Add", net("MatMul", h, w), x))
        states.append(net("Unsqueeze", h, first))
    net.output(net("Concat", *states, axis=0))


def all_different(net: Net) -> None:
    """No two kernels are equal, since each holds a constant of its own."""
    x = net.input()
    for _ in net.steps():
        x = net("Add", net("Mul", net("Tanh", x), net.weight(mean=0.5)), net.weight())
    net.output(x)


GRAPHS: dict[str, Callable[[Net], None]] = {
    grow.__name__: grow
    for grow in (
        chain,
        reversed_chain,
        diamonds,
        initializers,
        perceptron,
        transformer,
        convolutions,
        wide_concat,
        wide_sum,
        many_outputs,
        many_inputs,
        many_dimensions,
        shared_operand,
        views,
        read_views,
        weight_views,
        doubled_positions,
        constants,
        computed_shapes,
        skips,
        updates,
        recurrent_layers,
        unrolled,
        all_different,
    )
}


def make_graph(family: str, nodes: int) -> onnx.ModelProto:
    net = Net(nodes)
    GRAPHS[family](net)
    return net.model
