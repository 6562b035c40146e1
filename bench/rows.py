"""The rows of the benchmark."""

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bench.models import BERT_BASE, MINILM, MOBILENET, RESNET, SMOLLM, VIT, DecoderCall, Encoder
from bench.workloads import Operand, Operator, Workload


def matmul(size: int) -> Operator:
    return Operator(
        inputs={"a": (size, size), "b": (size, size)},
        graph="y = MatMul(a, b)",
        torch=lambda torch, a, b: a @ b,
        multiply_adds=size**3,
    )


def query_times_key(length: int, depth: int) -> Operator:
    return Operator(
        inputs={"q": (length, depth), "k": (length, depth)},
        graph="t = Transpose(k)  y = MatMul(q, t)",
        forms={"gemm": "y = Gemm<transB = 1>(q, k)"},
        torch=lambda torch, q, k: torch.nn.functional.linear(q, k),
        multiply_adds=length * length * depth,
    )


def layer_norm(rows: int, width: int, dtype: DTypeLike = np.float32) -> Operator:
    def normal(*shape: int) -> Operand:
        return lambda rng: rng.standard_normal(shape, np.float32).astype(dtype, copy=False)

    return Operator(
        inputs={"x": normal(rows, width)},
        constants={"scale": normal(width), "bias": normal(width)},
        graph="y = LayerNormalization(x, scale, bias)",
        torch=lambda torch, x, scale, bias: torch.layer_norm(x, (width,), scale, bias),
    )


def masked_attention(depth: int) -> str:
    return f"""
        scale = Constant<value = float {{{depth**-0.5}}}>()
        t = Transpose<perm = [0, 1, 3, 2]>(k)
        scores = MatMul(q, t)
        scaled = Mul(scores, scale)
        masked = Add(scaled, mask)
        weights = Softmax(masked)
        y = MatMul(weights, v)"""


def attention(heads: int, length: int, depth: int, full_mask: bool = False) -> Operator:
    """An additive mask hides an eighth of the keys: the last ones, as padding does, or with
    `full_mask` a different random set from each query."""

    def mask(rng: np.random.Generator) -> NDArray[np.float32]:
        rank = rng.random((length, length)) if full_mask else np.arange(length) / length
        values = np.where(rank < 7 / 8, 0, np.finfo(np.float32).min)
        return values.astype(np.float32).reshape(1, 1, -1, length)

    shape = (1, heads, length, depth)
    # ONNX Runtime's Attention refuses a mask that is shared by all queries.
    expanded = f"""
        size = Constant<value_ints = [{length}, {length}]>()
        expanded = Expand(mask, size)
        y = Attention(q, k, v, expanded)"""
    return Operator(
        inputs={"q": shape, "k": shape, "v": shape, "mask": mask},
        graph=masked_attention(depth),
        forms={"fused": "y = Attention(q, k, v, mask)" if full_mask else expanded},
        torch=lambda torch, q, k, v, mask: torch.nn.functional.scaled_dot_product_attention(
            q, k, v, mask
        ),
        multiply_adds=2 * heads * length * length * depth,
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
        torch=lambda torch, q, k, v: torch.nn.functional.scaled_dot_product_attention(
            q, k, v, is_causal=True
        ),
        multiply_adds=heads * length * (length + 1) * depth,
    )


def convolution(channels: int, filters: int, size: int) -> Operator:
    """3×3, padded so that the image keeps its size."""
    return Operator(
        inputs={"x": (1, channels, size, size)},
        constants={"w": (filters, channels, 3, 3)},
        graph="y = Conv<pads = [1, 1, 1, 1]>(x, w)",
        torch=lambda torch, x, w: torch.nn.functional.conv2d(x, w, padding=1),
        multiply_adds=filters * channels * 9 * size * size,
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


def linear_gelu(rows: int, width_in: int, width_out: int) -> Operator:
    # Weights of a trained model's size keep the sums where GELU is neither 0 nor its argument.
    def weight(rng: np.random.Generator) -> NDArray[np.float32]:
        return rng.normal(0, width_in**-0.5, (width_in, width_out)).astype(np.float32)

    return Operator(
        inputs={"x": (rows, width_in)},
        constants={"w": weight, "b": (width_out,)},
        graph="p = MatMul(x, w)  s = Add(p, b)  y = Gelu(s)",
        torch=lambda torch, x, w, b: torch.nn.functional.gelu(torch.addmm(b, x, w)),
        multiply_adds=rows * width_in * width_out,
    )


ROWS: dict[str, Workload] = {
    "minilm-1x16": Encoder(MINILM, batch=1, length=16),
    "minilm-1x128": Encoder(MINILM, batch=1, length=128),
    "minilm-32x128": Encoder(MINILM, batch=32, length=128),
    "bert-base-1x128": Encoder(BERT_BASE, batch=1, length=128),
    "vit-base": VIT,
    "resnet-50": RESNET,
    "mobilenet-v2": MOBILENET,
    "smollm2-prompt-128": DecoderCall(SMOLLM, past=0, length=128),
    "smollm2-step-after-128": DecoderCall(SMOLLM, past=128, length=1),
    "matmul-256": matmul(256),
    "matmul-512": matmul(512),
    "qk-512x64": query_times_key(512, 64),
    "layernorm-32768x64": layer_norm(32768, 64),
    "layernorm-512x768": layer_norm(512, 768),
    "attention-12x128x64": attention(12, 128, 64),
    "attention-12x512x64": attention(12, 512, 64),
    "attention-12x512x64-full-mask": attention(12, 512, 64, full_mask=True),
    "attention-8x2048x64": attention(8, 2048, 64),
    "attention-12x512x64-causal": causal_attention(12, 512, 64),
    "attention-8x2048x64-causal": causal_attention(8, 2048, 64),
    "conv-16x64x64-to-32": convolution(16, 32, 64),
    "maxpool-32x64x64": max_pool(32, 64),
    "batchnorm-32x64x32x32": batch_norm(32, 64, 32),
    "linear-gelu-128x768x3072": linear_gelu(128, 768, 3072),
}

# Rows that measure the compiler: its time and memory in a fresh process. The model is one file.
COMPILE_ROWS: dict[str, Workload] = {"compile-minilm": ROWS["minilm-1x128"]}

# Rows that measure loading a compiled file in a fresh process.
LOAD_ROWS: dict[str, Workload] = {"load-bert-base": ROWS["bert-base-1x128"]}
