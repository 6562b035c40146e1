"""The rows of the suite `cpu`, in tables, and each table's targets."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

import numpy as np

from bench.workloads import operators
from bench.workloads.architecture_rows import Architecture
from bench.workloads.architectures import TUNED
from bench.workloads.models import (
    BERT_BASE,
    MINILM,
    MOBILENET,
    RESNET,
    SMOLLM,
    VIT,
    DecoderCall,
    Encoder,
)
from bench.workloads.random_shapes import random_rows
from bench.workloads.workload import Workload

F64 = np.float64
MILLION = 1_000_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Table:
    title: str
    rows: Mapping[str, Workload]
    peers: Sequence[str] = ("onnxruntime", "torch")
    # The target for the geometric mean of the rows' ratios to their best peers.
    mean: float | None
    # A row's own target is that of the first pattern that its name starts with.
    floors: Mapping[str, float]

    def floor_of(self, row: str) -> float | None:
        return next((low for start, low in self.floors.items() if re.match(start, row)), None)


MODELS = Table(
    title="Models",
    rows={
        "minilm-1x16": Encoder(MINILM, batch=1, length=16),
        "minilm-1x128": Encoder(MINILM, batch=1, length=128),
        "minilm-32x128": Encoder(MINILM, batch=32, length=128),
        "bert-base-1x128": Encoder(BERT_BASE, batch=1, length=128),
        "vit-base": VIT,
        "smollm2-prompt-128": DecoderCall(SMOLLM, past=0, length=128),
        "smollm2-step-after-128": DecoderCall(SMOLLM, past=128, length=1),
        "resnet-50": RESNET,
        "mobilenet-v2": MOBILENET,
    },
    peers=("onnxruntime", "torch", "openvino"),
    mean=1.25,
    floors={"": 1.05},
)

OTHER_MODELS = Table(
    title="Architectures",
    rows={name: Architecture(name) for name, given in TUNED.items() if given.cpu_batch},
    peers=("onnxruntime",),
    mean=1.4,
    floors={"": 1.1},
)

MOBILE = Table(
    title="Mobile networks",
    rows={
        "mobile-mobilenet-v2": MOBILENET,
        "mobile-efficientnet-b0": Architecture("efficientnet-b0"),
    },
    peers=("onnxruntime", "openvino"),
    mean=None,
    floors={"": 1.5},
)

OPERATORS = Table(
    title="Operators",
    rows={
        "add-100k": operators.binary("Add", 100_000),
        "add-1m": operators.binary("Add", MILLION),
        "mul-100k": operators.binary("Mul", 100_000),
        "mul-1m": operators.binary("Mul", MILLION),
        **{
            f"{name.lower()}-1m": operators.unary(name, MILLION)
            for name in ("Abs", "Relu", "LeakyRelu", "Exp", "Sigmoid", "Tanh", "Gelu", "Mish")
        },
        **{
            f"{name.lower()}-1m-f64": operators.unary(name, MILLION, F64)
            for name in ("Exp", "Log", "Tanh", "Gelu", "Mish")
        },
        **{
            f"{name.lower()}-1m": operators.reduction(name, MILLION)
            for name in ("Sum", "Mean", "Min", "Max")
        },
        "dot-1000-f64": operators.dot(1000, F64),
        "l2-1000-f64": operators.reduction("L2", 1000, F64),
        "softmax-512x1024-f64": operators.softmax(512, 1024, F64),
        "transpose-1000x1000-f64": operators.transpose(1000, F64),
        "maxpool-32x64x64": operators.max_pool(32, 64),
        "matmul-256": operators.matmul(256),
        "matmul-512": operators.matmul(512),
        **{f"matmul-{size}-f64": operators.matmul(size, F64) for size in (4, 16, 32, 1000)},
        "qk-512x64": operators.query_times_key(512, 64),
        "qk-512x128": operators.query_times_key(512, 128),
        "conv-16x64x64-to-32": operators.convolution(16, 32, 64),
        "conv-3x32x32-to-16-f64": operators.convolution(3, 16, 32, dtype=F64),
        "conv-4x3x32x32-to-16-f64": operators.convolution(3, 16, 32, batch=4, dtype=F64),
        "layernorm-32768x64": operators.layer_norm(32768, 64),
        "batchnorm-32x64x32x32": operators.batch_norm(32, 64, 32),
    },
    mean=1.5,
    floors={"matmul|conv": 1.1, "qk": 1.0, "layernorm|batchnorm": 2.0, "": 0.95},
)

FUSED = Table(
    title="Fused operators",
    rows={
        "attention-12x128x64": operators.attention(12, 128, 64),
        "attention-12x512x64": operators.attention(12, 512, 64),
        "attention-8x2048x64": operators.attention(8, 2048, 64),
        "linear-gelu-128x768x3072": operators.linear_gelu(128, 768, 3072),
        "layernorm-512x768": operators.layer_norm(512, 768),
    },
    mean=1.5,
    floors={"": 1.15},
)

MASKS = Table(
    title="Attention with other masks",
    rows={
        "attention-12x512x64-full-mask": operators.attention(12, 512, 64, full_mask=True),
        "attention-12x512x64-causal": operators.causal_attention(12, 512, 64),
        "attention-8x2048x64-causal": operators.causal_attention(8, 2048, 64),
    },
    mean=None,
    floors={},
)

RANDOM = Table(title="Random shapes", rows=random_rows(), mean=1.25, floors={"": 0.85})

TABLES = {
    "models": MODELS,
    "architectures": OTHER_MODELS,
    "mobile": MOBILE,
    "operators": OPERATORS,
    "fused": FUSED,
    "masks": MASKS,
    "random": RANDOM,
}
ROWS = {name: row for table in TABLES.values() for name, row in table.rows.items()}


def row_named(name: str) -> Workload:
    """Rows cannot be pickled, so a worker is sent this function and a name."""
    return ROWS[name]


# Rows that measure time and memory in a fresh process: of the compiler, and as the inputs grow.
COLD_ROWS: dict[str, Workload] = {
    "cold-bert-base": ROWS["bert-base-1x128"],
    "cold-resnet-50": RESNET,
    "cold-minilm-1x128": ROWS["minilm-1x128"],
    "cold-minilm-10x128": Encoder(MINILM, batch=10, length=128),
    "cold-attention-12x512x64": ROWS["attention-12x512x64"],
    "cold-attention-12x5120x64": operators.attention(12, 5120, 64),
}

# Rows that measure loading a compiled file in a fresh process.
LOAD_ROWS: dict[str, Workload] = {"load-bert-base": ROWS["bert-base-1x128"]}
