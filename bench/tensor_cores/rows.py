"""The rows of the table: what is run, beside which peers, and the ratio that each should reach."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from bench.models import BERT_BASE, RESNET, Encoder, images, quiet_transformers
from bench.rows import linear_gelu, matmul
from bench.sources import TorchExport
from bench.workloads import PLAIN, Arrays, Operand, Operator, generate

CUBLAS, EAGER, COMPILED, FLASH, CUDNN = "cuBLAS", "eager", "torch.compile", "flash", "cuDNN"

Function = Callable[..., Any]


class Subject(Protocol):
    def make_inputs(self) -> Arrays: ...

    def onnx_file(self, folder: Path) -> Path: ...

    def torch_function(self, torch: Any, in_f64: bool) -> Function:
        """On the GPU. In f64 its weights keep the values that they have in 16 bits."""

    def flops(self) -> int: ...


def converted(row: Operator, dtype: DTypeLike) -> Operator:
    def convert(operands: Mapping[str, Operand]) -> dict[str, Operand]:
        def one(name: str) -> Operand:
            return lambda _: generate({name: operands[name]})[name].astype(dtype)

        return {name: one(name) for name in operands}

    return dataclasses.replace(row, inputs=convert(row.inputs), constants=convert(row.constants))


class Nodes:
    """An operator with fixed shapes."""

    def __init__(self, row: Operator, dtype: DTypeLike = np.float16) -> None:
        self.row = converted(row, dtype)

    def make_inputs(self) -> Arrays:
        return self.row.make_inputs()

    def onnx_file(self, folder: Path) -> Path:
        return self.row.onnx_files(folder)[PLAIN]

    def torch_function(self, torch: Any, in_f64: bool) -> Function:
        with torch.device("cuda"):
            return (converted(self.row, np.float64) if in_f64 else self.row).torch_function(torch)

    def flops(self) -> int:
        return self.row.flops()


def on_gpu(model: Any, in_f64: bool) -> Any:
    model = model.half().cuda()
    return model.double() if in_f64 else model


@dataclasses.dataclass(frozen=True)
class SeededBert:
    """BERT-base, exported for any batch size and length."""

    batch: int
    length: int

    def make_inputs(self) -> Arrays:
        return Encoder(BERT_BASE, self.batch, self.length).make_inputs()

    def onnx_file(self, folder: Path) -> Path:
        return TorchExport("bert-base-seeded-f16", "bert", ["--base", "--half"]).file()

    def torch_function(self, torch: Any, in_f64: bool) -> Function:
        from bench.exports.bert import make_base

        quiet_transformers()
        model = on_gpu(make_base(), in_f64)
        return lambda **inputs: model(**inputs, use_cache=False).to_tuple()

    def flops(self) -> int:
        return Encoder(BERT_BASE, self.batch, self.length).flops()


@dataclasses.dataclass(frozen=True)
class SeededResNet:
    """ResNet-50, exported for any number of images of 224×224."""

    batch: int

    def make_inputs(self) -> Arrays:
        return {name: value.astype(np.float16) for name, value in images(self.batch).items()}

    def onnx_file(self, folder: Path) -> Path:
        arguments = ["--resnet", "--half", "--size=224"]
        return TorchExport("resnet-50-seeded-f16", "classifier", arguments).file()

    def torch_function(self, torch: Any, in_f64: bool) -> Function:
        from bench.exports.classifier import make_resnet

        quiet_transformers()
        model = on_gpu(make_resnet(), in_f64).to(memory_format=torch.channels_last)
        return lambda pixel_values: model(pixel_values).logits

    def flops(self) -> int:
        return self.batch * RESNET.flops()


def attention(batch: int, heads: int, length: int, depth: int, causal: bool = False) -> Nodes:
    pairs = length * (length + 1) // 2 if causal else length * length
    return Nodes(
        Operator(
            inputs=dict.fromkeys("qkv", (batch, heads, length, depth)),
            graph=f"y = Attention<is_causal = {int(causal)}>(q, k, v)",
            torch=lambda torch, q, k, v: torch.nn.functional.scaled_dot_product_attention(
                q, k, v, is_causal=causal
            ),
            multiply_adds=2 * batch * heads * pairs * depth,
        )
    )


def attention_step(batch: int, heads: int, key_heads: int, keys: int, depth: int) -> Nodes:
    """One new token of each sequence, with grouped queries."""
    cache = (batch, key_heads, keys, depth)
    return Nodes(
        Operator(
            inputs={"q": (batch, heads, 1, depth), "k": cache, "v": cache},
            graph="y = Attention(q, k, v)",
            torch=lambda torch, q, k, v: torch.nn.functional.scaled_dot_product_attention(
                q, k, v, enable_gqa=True
            ),
            multiply_adds=2 * batch * heads * keys * depth,
        )
    )


@dataclasses.dataclass(frozen=True)
class Row:
    subject: Subject
    # For each peer, the least ratio of its time to Tenweld's that is aimed for, if there is one.
    targets: Mapping[str, float | None]
    # "sm_80" has Tenweld use `mma.sync` on any GPU.
    arch: str | None = None
    # What is timed is the compiler, from empty caches to the first result.
    is_cold_compile: bool = False


FOR_PRODUCTS = {CUBLAS: 0.9}
FOR_ATTENTION = {FLASH: 1.3, CUDNN: 0.8}
FOR_RESNET = {EAGER: 1.0, COMPILED: None}

ROWS = {
    "matmul-4096-f16": Row(Nodes(matmul(4096)), FOR_PRODUCTS),
    "matmul-8192-f16": Row(Nodes(matmul(8192)), FOR_PRODUCTS),
    "matmul-4096-bf16": Row(Nodes(matmul(4096), ml_dtypes.bfloat16), FOR_PRODUCTS),
    "matmul-8192-bf16": Row(Nodes(matmul(8192), ml_dtypes.bfloat16), FOR_PRODUCTS),
    "linear-gelu-4096x3072x768": Row(Nodes(linear_gelu(4096, 768, 3072)), {COMPILED: 1.0}),
    "attention-8x12x512x64": Row(attention(8, 12, 512, 64), FOR_ATTENTION),
    "attention-8x12x512x64-causal": Row(attention(8, 12, 512, 64, True), FOR_ATTENTION),
    "attention-4x16x4096x128": Row(attention(4, 16, 4096, 128), FOR_ATTENTION),
    "attention-4x16x4096x128-causal": Row(attention(4, 16, 4096, 128, True), FOR_ATTENTION),
    "bert-base-1x128": Row(SeededBert(1, 128), {COMPILED: 1.25, EAGER: None}),
    "bert-base-32x128": Row(SeededBert(32, 128), {COMPILED: 1.0, EAGER: None}),
    "resnet-50-1": Row(SeededResNet(1), FOR_RESNET),
    "resnet-50-32": Row(SeededResNet(32), FOR_RESNET),
    "cold-compile": Row(SeededBert(1, 128), {COMPILED: 3.0}, is_cold_compile=True),
    "step-32x8192x128": Row(attention_step(1, 32, 8, 8192, 128), dict.fromkeys(FOR_ATTENTION)),
    "sm80-product-4096": Row(Nodes(matmul(4096)), {CUBLAS: None}, arch="sm_80"),
    "sm80-flash-4x16x4096x128": Row(attention(4, 16, 4096, 128), {FLASH: None}, arch="sm_80"),
}
