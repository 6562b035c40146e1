"""Times Tenweld's kernels on an NVIDIA GPU beside PyTorch's."""

import argparse
import functools
import itertools
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import tenweld
from bench import Arrays, BenchError
from bench.harness.checks import check_norms
from bench.harness.cuda import GpuClock, Launches, describe, describe_kernels, seconds_of, to_gpu
from bench.harness.machine import describe_gpu
from bench.harness.options import add_rows
from bench.harness.report import DETAILS, Cells, Report, duration, judged, widest
from bench.harness.timing import repeat, timer
from bench.workloads.operators import layer_norm, matmul, softmax
from bench.workloads.workload import PLAIN, Operator

# Few, because each of Tenweld's runs copies its tensors to the GPU and back.
RUNS = 7
PEER_CALLS = 20
DEFAULT_SIZE = 128

ROWS = {
    "layernorm-1048576x64": layer_norm(1048576, 64),
    "layernorm-f16-131072x768": layer_norm(131072, 768, np.float16),
    "layernorm-f16-32768x4096": layer_norm(32768, 4096, np.float16),
    "softmax-65536x1024": softmax(65536, 1024, np.float32),
    "gated-gelu-16384x4096": Operator(
        inputs={"x": (16384, 4096), "gate": (16384, 4096)},
        constants={"bias": (4096,)},
        graph="s = Add(x, bias)  g = Gelu(s)  y = Mul(g, gate)",
        torch=lambda torch, x, gate, bias: torch.nn.functional.gelu(x + bias) * gate,
    ),
    "matmul-4096": matmul(4096),
}


@functools.lru_cache(maxsize=1)
def time_peer(name: str) -> tuple[str, float, Arrays, Arrays]:
    """The peer's name, its seconds for a call, its inputs and its outputs. Devices share them."""
    import torch

    torch.set_float32_matmul_precision("highest")
    torch.compiler.reset()
    inputs = ROWS[name].make_inputs()
    peer, function = "cuBLAS", ROWS[name].torch_function(torch, torch.Tensor.cuda)
    if not ROWS[name].flops():
        peer, function = "torch.compile", torch.compile(function, fullgraph=True, dynamic=False)
    call = functools.partial(function, **to_gpu(inputs))
    outputs = {"y": call().cpu().numpy()}
    seconds = statistics.median(repeat(timer(call, PEER_CALLS, GpuClock()), RUNS))
    return peer, seconds, inputs, outputs


def time_launches(path: Path, device: str, inputs: Arrays, expected: Arrays) -> Launches:
    """The launches of the median run, once the outputs have been compared."""
    model = tenweld.compile(path, device=device)
    check_norms(model.run(inputs), expected)
    runs = repeat(lambda: model.profile(inputs).launches, RUNS)
    return sorted(runs, key=seconds_of)[RUNS // 2]


def random_input(info: tenweld.TensorInfo, sizes: dict[str, int]) -> Any:
    """As the `tenweld` command makes them: floats normal, and integers 0 or 1."""
    if info.shape is None or info.dtype is None:
        raise BenchError(f'input "{info.name}" has no declared shape')
    shape = [n if isinstance(n, int) else sizes.get(n or "", DEFAULT_SIZE) for n in info.shape]
    rng = np.random.default_rng(list(info.name.encode()))
    values = rng.standard_normal(shape) if info.dtype.kind == "f" else rng.integers(0, 2, shape)
    return np.asarray(values, info.dtype)


def measure_row(name: str, device: str) -> Iterator[Cells]:
    peer, seconds, inputs, expected = time_peer(name)
    with tempfile.TemporaryDirectory() as folder:
        path = ROWS[name].onnx_files(Path(folder))[PLAIN]
        launches = time_launches(path, device, inputs, expected)
    ratio = judged(seconds / seconds_of(launches))
    yield {"Peer": peer, "Its time": duration(seconds), "Ratio": ratio, DETAILS: describe(launches)}


def measure_model(file: str, device: str, args: argparse.Namespace) -> Iterator[Cells]:
    on_cpu = tenweld.compile(args.reference or file)
    inputs = {info.name: random_input(info, dict(args.size)) for info in on_cpu.inputs}
    for line in describe_kernels(time_launches(Path(file), device, inputs, on_cpu.run(inputs))):
        yield {DETAILS: line}


def run(args: argparse.Namespace, report: Report) -> None:
    if args.model:
        measure, columns = functools.partial(measure_model, args=args), {DETAILS: 0}
    else:
        measure = functools.partial(measure_row)
        columns = {"Peer": 13, "Its time": 8, "Ratio": 9, DETAILS: 0}
        report.section("GPU")
        report.text(f"`./dev bench gpu`: {describe_gpu(['torch'])}")
    pairs = itertools.product(args.model or args.rows, args.device or ["cuda", "opencl"])
    rows = {f"{name} on {device}": measure(name, device) for name, device in pairs}
    report.table({"Row": widest(rows)} | columns, rows.items())


def size_option(text: str) -> tuple[str, int]:
    name, _, size = text.partition("=")
    return name, int(size)


def add_options(parser: argparse.ArgumentParser) -> None:
    add_rows(parser, ROWS)
    parser.add_argument("--device", action="append", help="default: cuda and opencl")
    parser.add_argument(
        "--model",
        action="append",
        metavar="FILE",
        help="instead of the rows, check this .mlir or .onnx file against the CPU and time it",
    )
    parser.add_argument(
        "--reference",
        metavar="FILE",
        help="what the CPU runs, for models that are kernels with a GPU's schedules",
    )
    parser.add_argument(
        "--size",
        action="append",
        type=size_option,
        default=[],
        metavar="NAME=N",
        help=f"a named dimension of the models (default: {DEFAULT_SIZE})",
    )
