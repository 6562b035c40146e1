"""Times products, attention and whole models on an NVIDIA GPU's tensor cores, beside PyTorch."""

import argparse
import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16

import tenweld
from bench import BenchError
from bench.harness import gpu_rows
from bench.harness.cuda import EAGER, captured, enqueuer, median_times, to_gpu, until_idle
from bench.harness.gpu_rows import (
    COMPILED,
    CUBLAS,
    CUDNN,
    FLASH,
    TENWELD,
    Outcome,
    Row,
    as_peer,
    compile_models,
    describe_models,
    measure_calls,
)
from bench.harness.machine import describe_gpu
from bench.harness.report import Report
from bench.workloads.byte_operators import ByteOperator, byte_product, qdq_convolution
from bench.workloads.models import (
    HALF_BERT_BASE,
    HALF_RESNET,
    SEEDED_BERT_BASE,
    SEEDED_RESNET,
    SEEDED_VIT,
    Encoder,
)
from bench.workloads.operators import (
    f16_attention,
    f16_attention_step,
    f16_product,
    linear_gelu,
    matmul,
)
from bench.workloads.workload import PLAIN

FOR_PRODUCTS = {CUBLAS: 0.9}
FOR_ATTENTION = {FLASH: 1.3, CUDNN: 0.8}
FOR_RESNET = {EAGER: 1.0, COMPILED: None}
FOR_F32 = {COMPILED: 2.0, EAGER: None}
BESIDE_CUBLAS, BESIDE_CUDNN, BESIDE_COMPILED = {CUBLAS: None}, {"cuDNN f16": None}, {COMPILED: None}
# M, N and K.
DEEP = [*((m, 4096, 4096) for m in (1, 16, 64, 72)), (16, 11008, 4096), (512, 512, 8192)]

ROWS = {
    "matmul-4096-f16": Row(matmul(4096, np.float16), FOR_PRODUCTS),
    "matmul-8192-f16": Row(matmul(8192, np.float16), FOR_PRODUCTS),
    "matmul-4096-bf16": Row(matmul(4096, bfloat16), FOR_PRODUCTS),
    "matmul-8192-bf16": Row(matmul(8192, bfloat16), FOR_PRODUCTS),
    "linear-gelu-4096x3072x768": Row(linear_gelu(4096, 768, 3072, np.float16), {COMPILED: 1.0}),
    "attention-8x12x512x64": Row(f16_attention(8, 12, 512, 64), FOR_ATTENTION),
    "attention-8x12x512x64-causal": Row(f16_attention(8, 12, 512, 64, True), FOR_ATTENTION),
    "attention-4x16x4096x128": Row(f16_attention(4, 16, 4096, 128), FOR_ATTENTION),
    "attention-4x16x4096x128-causal": Row(f16_attention(4, 16, 4096, 128, True), FOR_ATTENTION),
    "bert-base-1x128": Row(Encoder(HALF_BERT_BASE, 1, 128), {COMPILED: 1.25, EAGER: None}),
    "bert-base-32x128": Row(Encoder(HALF_BERT_BASE, 32, 128), {COMPILED: 1.0, EAGER: None}),
    "resnet-50-1": Row(HALF_RESNET, FOR_RESNET),
    "resnet-50-32": Row(dataclasses.replace(HALF_RESNET, batch=32), FOR_RESNET),
    "matmul-4096-f32": Row(matmul(4096), {CUBLAS: 2.2}, precision="f32"),
    "bert-base-32x128-f32": Row(Encoder(SEEDED_BERT_BASE, 32, 128), FOR_F32, precision="f32"),
    "vit-base-32-f32": Row(dataclasses.replace(SEEDED_VIT, batch=32), FOR_F32, precision="f32"),
    "resnet-50-32-f32": Row(dataclasses.replace(SEEDED_RESNET, batch=32), FOR_F32, precision="f32"),
    "bert-base-32x128-tf32": Row(
        Encoder(SEEDED_BERT_BASE, 32, 128), BESIDE_COMPILED, precision="tf32"
    ),
    "vit-base-32-tf32": Row(
        dataclasses.replace(SEEDED_VIT, batch=32), BESIDE_COMPILED, precision="tf32"
    ),
    "resnet-50-32-tf32": Row(
        dataclasses.replace(SEEDED_RESNET, batch=32), BESIDE_COMPILED, precision="tf32"
    ),
    **{f"deep-{m}x{n}x{k}": Row(f16_product(m, n, k), {CUBLAS: 0.95}) for m, n, k in DEEP},
    "cold-compile": Row(Encoder(HALF_BERT_BASE, 1, 128), {COMPILED: 3.0}, is_cold_compile=True),
    "step-32x8192x128": Row(f16_attention_step(1, 32, 8, 8192, 128), dict.fromkeys(FOR_ATTENTION)),
    "sm80-product-4096": Row(matmul(4096, np.float16), {CUBLAS: 0.62}, arch="sm_80"),
    "sm80-flash-4x16x4096x128": Row(f16_attention(4, 16, 4096, 128), {FLASH: None}, arch="sm_80"),
    # The sizes of a product are M, N and K. Its right operand is a weight, unless it has inputs.
    "int8-4096": Row(byte_product(4096, 4096, 4096), {CUBLAS: 0.95}),
    "int8-4096-inputs": Row(byte_product(4096, 4096, 4096, False, True), BESIDE_CUBLAS),
    "int8-4001x4005x4003": Row(byte_product(4001, 4005, 4003), BESIDE_CUBLAS),
    "int8-1001x1005x1003-inputs": Row(byte_product(1001, 1005, 1003, False, True), BESIDE_CUBLAS),
    "int8-4096x3072x768": Row(byte_product(4096, 3072, 768, is_symbolic=True), BESIDE_CUBLAS),
    "int8-128x1536x384": Row(byte_product(128, 1536, 384, is_symbolic=True), BESIDE_CUBLAS),
    "int8-1x8192x4096": Row(byte_product(1, 8192, 4096, is_symbolic=True), BESIDE_CUBLAS),
    "int8-16x8192x4096": Row(byte_product(16, 8192, 4096, is_symbolic=True), BESIDE_CUBLAS),
    "int8-16x8192x4096-inputs": Row(byte_product(16, 8192, 4096, is_weight=False), BESIDE_CUBLAS),
    "int8-5x777x1001": Row(byte_product(5, 777, 1001), BESIDE_CUBLAS),
    "sm80-int8-4096": Row(byte_product(4096, 4096, 4096), BESIDE_CUBLAS, arch="sm_80"),
    "qdq-conv-7x7-3-64": Row(qdq_convolution(32, 224, 3, 64, taps=7, stride=2), BESIDE_CUDNN),
    "qdq-conv-1x1-64-256": Row(qdq_convolution(32, 56, 64, 256, taps=1), BESIDE_CUDNN),
    "qdq-conv-1x1-24-144": Row(qdq_convolution(32, 56, 24, 144, taps=1), BESIDE_CUDNN),
    "qdq-conv-3x3-64-64": Row(qdq_convolution(32, 56, 64, 64, taps=3), BESIDE_CUDNN),
    "qdq-conv-3x3-256-256": Row(qdq_convolution(32, 14, 256, 256, taps=3), BESIDE_CUDNN),
    "qdq-conv-3x3-512-512-one": Row(qdq_convolution(1, 7, 512, 512, taps=3), BESIDE_CUDNN),
}


def measure_bytes(
    row: Row, workload: ByteOperator, folder: Path, with_kernels: bool
) -> Iterator[Outcome | None]:
    import torch

    arrays = workload.make_inputs()
    inputs = to_gpu(arrays)
    models = compile_models(row, workload.onnx_files(folder)[PLAIN], arrays)
    # The peer's call holds its operands, which the captured graph does not.
    peer_call = workload.peer_call(torch, inputs)
    calls = dict.fromkeys(row.targets, captured(peer_call)[0])

    yield None
    torch.backends.cudnn.benchmark = False  # The reference runs only once.
    expected = workload.torch_function(torch, torch.Tensor.cuda)(**inputs)
    for name, model in models.items():
        calls[name], (output,) = enqueuer(model, inputs)
        if (error := float((output - expected).abs().max())) > workload.tolerance:
            raise BenchError(f"a result is {error} from the exact one")
    kernels = describe_models(models.values(), arrays) if with_kernels else []
    yield Outcome(median_times(calls), kernels=kernels)


def measure_cold_compile(row: Row, folder: Path) -> Iterator[Outcome | None]:
    import torch

    for variable in ["TENWELD_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"]:
        os.environ[variable] = str(folder / variable)
    os.environ["CUDA_CACHE_DISABLE"] = "1"
    inputs = to_gpu(row.workload.make_inputs())
    function = row.workload.torch_function(torch, row.place)
    function(**inputs)  # Loading cuBLAS is no part of compiling.
    path = row.workload.onnx_files(folder)[PLAIN]

    yield None
    seconds = {
        TENWELD: until_idle(lambda: tenweld.compile(path, "cuda").run(inputs)),
        COMPILED: until_idle(lambda: as_peer(COMPILED, function)(**inputs)),
    }
    yield Outcome(seconds)


def measure(name: str, folder: Path, args: argparse.Namespace) -> Iterator[Outcome | None]:
    row = ROWS[name]
    if row.is_cold_compile:
        return measure_cold_compile(row, folder)
    if isinstance(row.workload, ByteOperator):
        return measure_bytes(row, row.workload, folder, args.kernels)
    return measure_calls(row, folder, args)


def add_options(parser: argparse.ArgumentParser) -> None:
    gpu_rows.add_options(parser, ROWS)


def run(args: argparse.Namespace, report: Report) -> None:
    report.section("Tensor cores")
    report.text(f"`./dev bench tensor-cores`: {describe_gpu(['torch', 'triton', 'transformers'])}")
    gpu_rows.write_table(report, ROWS, measure, args)
