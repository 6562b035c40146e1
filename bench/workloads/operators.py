"""Single operators and fused groups of them, as rows of any size."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bench.workloads.workload import Operand, Operator


def normal(shape: tuple[int, ...], dtype: DTypeLike) -> Operand:
    return lambda rng: rng.standard_normal(shape, np.float32).astype(dtype, copy=False)


# By ONNX's names.
TORCH_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Abs": lambda torch, x: torch.abs(x),
    "Add": lambda torch, x, z: torch.add(x, z),
    "Exp": lambda torch, x: torch.exp(x),
    "Gelu": lambda torch, x: torch.nn.functional.gelu(x),
    "LeakyRelu": lambda torch, x: torch.nn.functional.leaky_relu(x),
    "Log": lambda torch, x: torch.log(x),
    "Mish": lambda torch, x: torch.nn.functional.mish(x),
    "Mul": lambda torch, x, z: torch.mul(x, z),
    "ReduceL2": lambda torch, x: torch.linalg.vector_norm(x),
    "ReduceMax": lambda torch, x: torch.amax(x),
    "ReduceMean": lambda torch, x: torch.mean(x),
    "ReduceMin": lambda torch, x: torch.amin(x),
    "ReduceSum": lambda torch, x: torch.sum(x),
    "Relu": lambda torch, x: torch.relu(x),
    "Sigmoid": lambda torch, x: torch.sigmoid(x),
    "Tanh": lambda torch, x: torch.tanh(x),
}


def unary(name: str, count: int, dtype: DTypeLike = np.float32) -> Operator:
    def positive(rng: np.random.Generator) -> NDArray[Any]:
        return rng.lognormal(size=count).astype(dtype)

    return Operator(
        inputs={"x": positive if name == "Log" else normal((count,), dtype)},
        graph=f"y = {name}(x)",
        torch=TORCH_FUNCTIONS[name],
    )


def binary(name: str, count: int) -> Operator:
    return Operator(
        inputs={"x": (count,), "z": (count,)},
        graph=f"y = {name}(x, z)",
        torch=TORCH_FUNCTIONS[name],
    )


def reduction(name: str, count: int, dtype: DTypeLike = np.float32) -> Operator:
    return Operator(
        inputs={"x": normal((count,), dtype)},
        graph=f"y = Reduce{name}<keepdims = 0>(x)",
        torch=TORCH_FUNCTIONS[f"Reduce{name}"],
    )


def dot(count: int, dtype: DTypeLike) -> Operator:
    return Operator(
        inputs=dict.fromkeys("ab", normal((count,), dtype)),
        graph="y = MatMul(a, b)",
        torch=lambda torch, a, b: torch.dot(a, b),
        multiply_adds=count,
    )


def softmax(rows: int, width: int, dtype: DTypeLike) -> Operator:
    return Operator(
        inputs={"x": normal((rows, width), dtype)},
        graph="y = Softmax(x)",
        torch=lambda torch, x: torch.softmax(x, -1),
    )


def transpose(size: int, dtype: DTypeLike) -> Operator:
    return Operator(
        inputs={"x": normal((size, size), dtype)},
        graph="y = Transpose(x)",
        torch=lambda torch, x: x.T.contiguous(),
    )


def product(
    m: int, n: int, k: int, dtype: DTypeLike = np.float32, is_weight: bool = False
) -> Operator:
    a, b = {"a": normal((m, k), dtype)}, {"b": normal((k, n), dtype)}
    return Operator(
        inputs=a if is_weight else a | b,
        constants=b if is_weight else {},
        graph="y = MatMul(a, b)",
        torch=lambda torch, a, b: torch.mm(a, b),
        multiply_adds=m * n * k,
    )


def matmul(size: int, dtype: DTypeLike = np.float32) -> Operator:
    return product(size, size, size, dtype)


def query_times_key(length: int, depth: int) -> Operator:
    return Operator(
        inputs={"q": (length, depth), "k": (length, depth)},
        graph="t = Transpose(k)  y = MatMul(q, t)",
        forms={"gemm": "y = Gemm<transB = 1>(q, k)"},
        torch=lambda torch, q, k: torch.nn.functional.linear(q, k),
        multiply_adds=length * length * depth,
    )


def layer_norm(rows: int, width: int, dtype: DTypeLike = np.float32) -> Operator:
    return Operator(
        inputs={"x": normal((rows, width), dtype)},
        constants=dict.fromkeys(["scale", "bias"], normal((width,), dtype)),
        graph="y = LayerNormalization(x, scale, bias)",
        torch=lambda torch, x, scale, bias: torch.layer_norm(x, (width,), scale, bias),
        input_elements=rows * width,
    )


def torch_attention(torch: Any, q: Any, k: Any, v: Any, mask: Any = None, **options: bool) -> Any:
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, mask, **options)


def masked_attention(depth: int) -> str:
    return f"""
        scale = Constant<value = float {{{depth**-0.5}}}>()
        t = Transpose<perm = [0, 1, 3, 2]>(k)
        scores = MatMul(q, t)
        scaled = Mul(scores, scale)
        masked = Add(scaled, mask)
        weights = Softmax(masked)
        y = MatMul(weights, v)"""


def attention(
    heads: int, length: int, depth: int, full_mask: bool = False, queries: int | None = None
) -> Operator:
    """An additive mask hides an eighth of the keys: the last ones, as padding does, or with
    `full_mask` a different random set from each query."""
    queries = queries or length

    def mask(rng: np.random.Generator) -> NDArray[np.float32]:
        rank = rng.random((queries, length)) if full_mask else np.arange(length) / length
        values = np.where(rank < 7 / 8, 0, np.finfo(np.float32).min)
        return values.astype(np.float32).reshape(1, 1, -1, length)

    shape = (1, heads, length, depth)
    # ONNX Runtime's Attention refuses a mask that is shared by all queries.
    expanded = f"""
        size = Constant<value_ints = [{queries}, {length}]>()
        expanded = Expand(mask, size)
        y = Attention(q, k, v, expanded)"""
    return Operator(
        inputs={"q": (1, heads, queries, depth), "k": shape, "v": shape, "mask": mask},
        graph=masked_attention(depth),
        forms={"fused": "y = Attention(q, k, v, mask)" if full_mask else expanded},
        torch=torch_attention,
        multiply_adds=2 * heads * queries * length * depth,
    )


def causal_attention(heads: int, length: int, depth: int) -> Operator:
    """The mask is a comparison of positions, as PyTorch's exporters write it."""
    shape = (1, heads, length, depth)
    return Operator(
        inputs={"q": shape, "k": shape, "v": shape},
        graph=f"""
            zero = Constant<value_int = 0>()  one = Constant<value_int = 1>()
            length = Constant<value_int = {length}>()  last = Constant<value_ints = [1]>()
            keys = Range(zero, length, one)
            queries = Unsqueeze(keys, last)
            seen = LessOrEqual(keys, queries)
            nothing = Constant<value_float = 0.0>()
            lowest = Constant<value_float = -3.4028235e38>()
            mask = Where(seen, nothing, lowest)
            {masked_attention(depth)}""",
        forms={"fused": "y = Attention<is_causal = 1>(q, k, v)"},
        torch=functools.partial(torch_attention, is_causal=True),
        multiply_adds=heads * length * (length + 1) * depth,
    )


def f16_attention(
    batch: int, heads: int, length: int, depth: int, causal: bool = False
) -> Operator:
    """As one operator."""
    pairs = length * (length + 1) // 2 if causal else length * length
    return Operator(
        inputs=dict.fromkeys("qkv", normal((batch, heads, length, depth), np.float16)),
        graph=f"y = Attention<is_causal = {int(causal)}>(q, k, v)",
        torch=functools.partial(torch_attention, is_causal=causal),
        multiply_adds=2 * batch * heads * pairs * depth,
    )


def f16_attention_step(batch: int, heads: int, key_heads: int, keys: int, depth: int) -> Operator:
    """One new token of each sequence, with grouped queries."""
    cache = normal((batch, key_heads, keys, depth), np.float16)
    return Operator(
        inputs={"q": normal((batch, heads, 1, depth), np.float16), "k": cache, "v": cache},
        graph="y = Attention(q, k, v)",
        torch=functools.partial(torch_attention, enable_gqa=True),
        multiply_adds=2 * batch * heads * keys * depth,
    )


def convolution(
    channels: int,
    filters: int,
    size: int,
    batch: int = 1,
    taps: int = 3,
    stride: int = 1,
    dtype: DTypeLike = np.float32,
) -> Operator:
    """Padded so that a stride of one keeps the image's size."""
    pad = taps // 2
    return Operator(
        inputs={"x": normal((batch, channels, size, size), dtype)},
        constants={"w": normal((filters, channels, taps, taps), dtype)},
        graph=f"y = Conv<pads = {[pad] * 4}, strides = {[stride] * 2}>(x, w)",
        torch=lambda torch, x, w: torch.conv2d(x, w, None, stride, pad),
        multiply_adds=batch * filters * channels * taps**2 * ((size - 1) // stride + 1) ** 2,
    )


def max_pool(channels: int, size: int) -> Operator:
    return Operator(
        inputs={"x": (1, channels, size, size)},
        graph="y = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(x)",
        torch=lambda torch, x: torch.nn.functional.max_pool2d(x, 3, stride=2, padding=1),
    )


def batch_norm(batch: int, channels: int, size: int) -> Operator:
    """With the statistics of the batch."""
    return Operator(
        inputs={"x": (batch, channels, size, size)},
        constants=dict.fromkeys(["scale", "bias", "mean", "variance"], (channels,)),
        graph="y, m, v = BatchNormalization<training_mode = 1>(x, scale, bias, mean, variance)",
        torch=lambda torch, x, scale, bias, **running: torch.nn.functional.batch_norm(
            x, None, None, scale, bias, training=True
        ),
    )


def linear_gelu(
    rows: int, width_in: int, width_out: int, dtype: DTypeLike = np.float32
) -> Operator:
    # Weights of a trained model's size keep the sums where GELU is neither 0 nor its argument.
    def weight(rng: np.random.Generator) -> NDArray[Any]:
        return rng.normal(0, width_in**-0.5, (width_in, width_out)).astype(np.float32).astype(dtype)

    return Operator(
        inputs={"x": normal((rows, width_in), dtype)},
        constants={"w": weight, "b": normal((width_out,), dtype)},
        graph="p = MatMul(x, w)  s = Add(p, b)  y = Gelu(s)",
        torch=lambda torch, x, w, b: torch.nn.functional.gelu(torch.addmm(b, x, w)),
        multiply_adds=rows * width_in * width_out,
    )


def f16_product(rows: int, columns: int, depth: int) -> Operator:
    """By a weight."""

    def halves(*shape: int) -> Operand:
        return lambda rng: (rng.standard_normal(shape, np.float32) / 8).astype(np.float16)

    return Operator(
        inputs={"x": halves(rows, depth)},
        constants={"w": halves(depth, columns)},
        graph="y = MatMul(x, w)",
        torch=lambda torch, x, w: x @ w,
        multiply_adds=rows * columns * depth,
    )
