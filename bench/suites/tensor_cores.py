"""Times products, attention and whole models on an NVIDIA GPU's tensor cores, beside PyTorch."""

import argparse
import contextlib
import dataclasses
import functools
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

import tenweld
from bench import Arrays, BenchError, Call
from bench.harness.cuda import (
    EAGER,
    captured,
    describe_kernels,
    enqueuer,
    median_times,
    to_gpu,
    until_idle,
)
from bench.harness.machine import describe_gpu
from bench.harness.options import add_rows
from bench.harness.report import Cells, Report, duration, judged, times, widest
from bench.harness.worker import Worker
from bench.workloads.byte_operators import ByteOperator, byte_product, qdq_convolution
from bench.workloads.models import (
    HALF_BERT_BASE,
    HALF_RESNET,
    SEEDED_BERT_BASE,
    SEEDED_RESNET,
    SEEDED_VIT,
    Encoder,
)
from bench.workloads.operators import f16_attention, f16_attention_step, linear_gelu, matmul
from bench.workloads.workload import PLAIN, Workload

CUBLAS, COMPILED, FLASH, CUDNN = "cuBLAS", "torch.compile", "flash", "cuDNN"
TENWELD = "Tenweld"
# Tenweld with the model's named dimensions fixed at compile time, as torch.compile has them.
FIXED = "With fixed dimensions"

# How many times the error of the most accurate peer Tenweld's may be.
ERROR_FACTOR = 2
# The rows get ready at once, and each would otherwise start a thread for every core.
FEW_THREADS = {"OMP_NUM_THREADS": "4", "TORCHINDUCTOR_COMPILE_THREADS": "4"}

# A row's lines of the table, and the descriptions of its kernels.
Outcome = tuple[list[Cells], list[str]]


@dataclasses.dataclass(frozen=True)
class Row:
    workload: Workload
    # For each peer, the least ratio of its time to Tenweld's that is aimed for, if there is one.
    targets: Mapping[str, float | None]
    # "sm_80" has Tenweld use `mma.sync` on any GPU.
    arch: str | None = None
    # What is timed is the compiler, from empty caches to the first result.
    is_cold_compile: bool = False
    # The weights stay in f32, and no peer may round them to tf32.
    is_f32: bool = False

    def place(self, weights: Any) -> Any:
        return weights.cuda() if self.is_f32 else weights.half().cuda()


FOR_PRODUCTS = {CUBLAS: 0.9}
FOR_ATTENTION = {FLASH: 1.3, CUDNN: 0.8}
FOR_RESNET = {EAGER: 1.0, COMPILED: None}
FOR_F32 = {COMPILED: 2.0, EAGER: None}
BESIDE_CUBLAS, BESIDE_CUDNN = {CUBLAS: None}, {"cuDNN f16": None}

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
    "matmul-4096-f32": Row(matmul(4096), {CUBLAS: 2.2}, is_f32=True),
    "bert-base-32x128-f32": Row(Encoder(SEEDED_BERT_BASE, 32, 128), FOR_F32, is_f32=True),
    "vit-base-32-f32": Row(dataclasses.replace(SEEDED_VIT, batch=32), FOR_F32, is_f32=True),
    "resnet-50-32-f32": Row(dataclasses.replace(SEEDED_RESNET, batch=32), FOR_F32, is_f32=True),
    "cold-compile": Row(Encoder(HALF_BERT_BASE, 1, 128), {COMPILED: 3.0}, is_cold_compile=True),
    "step-32x8192x128": Row(f16_attention_step(1, 32, 8, 8192, 128), dict.fromkeys(FOR_ATTENTION)),
    "sm80-product-4096": Row(matmul(4096, np.float16), {CUBLAS: None}, arch="sm_80"),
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


def as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def as_peer(peer: str, function: Callable[..., Any]) -> Any:
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    if peer == COMPILED:
        return torch.compile(function, dynamic=False)
    back_ends = {FLASH: SDPBackend.FLASH_ATTENTION, CUDNN: SDPBackend.CUDNN_ATTENTION}

    def with_back_end(**inputs: Any) -> Any:
        with sdpa_kernel(back_ends[peer]):
            return function(**inputs)

    return with_back_end if peer in back_ends else function


def error_of(call: Call, outputs: Sequence[Any], expected: Sequence[Any]) -> float:
    """The largest among the outputs that `call` writes, relative to each one's norm."""
    for output in outputs:
        output.fill_(np.nan)
    call()
    pairs = zip(outputs, expected, strict=True)
    return float(np.max([float((one - wanted).norm() / wanted.norm()) for one, wanted in pairs]))


def named_sizes(model: tenweld.Model, inputs: Arrays) -> dict[str, int]:
    return {
        dimension: size
        for info in model.inputs
        for dimension, size in zip(info.shape or (), inputs[info.name].shape, strict=True)
        if isinstance(dimension, str)
    }


def result_cells(
    row: Row, seconds: Mapping[str, float], errors: Mapping[str, float]
) -> Iterator[Cells]:
    """A line for each peer. The times and the errors are by engine."""
    rate = "" if row.is_cold_compile else f"{row.workload.flops() / seconds[TENWELD] / 1e12:.0f}"
    own = {TENWELD: duration(seconds[TENWELD]), "TFLOP/s": rate}
    for peer, target in row.targets.items():
        yield own | {
            "Peer": peer,
            "Its time": duration(seconds[peer]),
            "Ratio": judged(seconds[peer] / seconds[TENWELD], target),
            "Target": times(target),
            FIXED: f"{seconds[peer] / seconds[FIXED]:.2f}×" if FIXED in seconds else "",
            "Error": f"{errors[TENWELD] / errors[peer]:.2f}×" if errors else "",
        }
        own = {}


def compile_models(row: Row, path: Path, arrays: Arrays) -> dict[str, tenweld.Model]:
    models = {TENWELD: tenweld.compile(path, "cuda", arch=row.arch)}
    if sizes := named_sizes(models[TENWELD], arrays):
        models[FIXED] = tenweld.compile(path, "cuda", sizes, arch=row.arch)
    return models


def describe_models(models: Iterable[tenweld.Model], arrays: Arrays) -> list[str]:
    return ["\n".join(describe_kernels(model.profile(arrays).launches)) for model in models]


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
    lines = list(result_cells(row, median_times(calls), errors={}))
    yield lines, describe_models(models.values(), arrays) if with_kernels else []


def measure_calls(row: Row, folder: Path, with_kernels: bool) -> Iterator[Outcome | None]:
    import torch

    arrays = row.workload.make_inputs()
    inputs = to_gpu(arrays)
    calls: dict[str, Call] = {}
    outputs: dict[str, Sequence[Any]] = {}
    with ThreadPoolExecutor() as pool:
        export = pool.submit(row.workload.onnx_files, folder)
        function = row.workload.torch_function(torch, row.place)
        for peer in row.targets:
            calls[peer], results = captured(functools.partial(as_peer(peer, function), **inputs))
            outputs[peer] = as_tuple(results)
        # The reference's weights keep the values that they have in 16 bits.
        reference = row.workload.torch_function(torch, lambda weights: row.place(weights).double())
    models = compile_models(row, export.result()[PLAIN], arrays)
    for name, model in models.items():
        calls[name], outputs[name] = enqueuer(model, inputs)

    yield None
    torch.backends.cudnn.benchmark = False  # The reference runs only once.
    widened = {name: x.double() if x.is_floating_point() else x for name, x in inputs.items()}
    expected = as_tuple(reference(**widened))
    errors = {name: error_of(call, outputs[name], expected) for name, call in calls.items()}
    allowed = ERROR_FACTOR * min(errors[peer] for peer in row.targets)
    if not all(errors[name] <= allowed for name in models):
        raise BenchError(f"the errors against f64 are {errors}")
    lines = list(result_cells(row, median_times(calls), errors))
    yield lines, describe_models(models.values(), arrays) if with_kernels else []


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
    yield list(result_cells(row, seconds, errors={})), []


def measure(name: str, folder: Path, args: argparse.Namespace) -> Iterator[Outcome | None]:
    """A worker's task. It yields None once it is ready for the GPU, and then its outcome."""
    import torch

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.set_grad_enabled(False)
    row = ROWS[name]
    if row.is_cold_compile:
        return measure_cold_compile(row, folder)
    if isinstance(row.workload, ByteOperator):
        return measure_bytes(row, row.workload, folder, args.kernels)
    if args.quick and len(row.targets) > 1:
        others = {peer: target for peer, target in row.targets.items() if peer != COMPILED}
        row = dataclasses.replace(row, targets=others)
    return measure_calls(row, folder, args.kernels)


def add_options(parser: argparse.ArgumentParser) -> None:
    add_rows(parser, ROWS)
    parser.add_argument("--kernels", action="store_true", help="show each kernel's time too")
    parser.add_argument(
        "--quick", action="store_true", help="leave out torch.compile where there is another peer"
    )


def run(args: argparse.Namespace, report: Report) -> None:
    workers: dict[str, Worker] = {}

    def finish(name: str) -> Iterator[Cells]:
        with workers[name] as worker:
            worker.receive()  # This raises if the row failed to get ready.
            lines, profiles = worker.ask()
        report.remarks += [f"{name}: {profile}" for profile in profiles]
        yield from lines

    report.section("Tensor cores")
    report.text(f"`./dev bench tensor-cores`: {describe_gpu(['torch', 'triton', 'transformers'])}")
    columns = {"Row": widest(ROWS), TENWELD: 8, "TFLOP/s": 0, "Peer": 13, "Its time": 0}
    columns |= {"Ratio": 9, "Target": 0, FIXED: 0, "Error": 0}
    with contextlib.ExitStack() as stack:
        for name in args.rows:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            environment = {} if ROWS[name].is_cold_compile else FEW_THREADS
            workers[name] = stack.enter_context(Worker(name, environment))
            workers[name].send(functools.partial(measure, name, folder, args))
        for worker in workers.values():
            worker.wait()
        report.table(columns, ((name, finish(name)) for name in args.rows))
