"""Rows that are timed through CUDA beside PyTorch. Each gets ready in a process of its own, all at
once, and then they take turns on the GPU."""

import argparse
import contextlib
import dataclasses
import functools
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import tenweld
from bench import Arrays, BenchError, Call
from bench.harness.cuda import captured, describe_kernels, enqueuer, median_times, to_gpu
from bench.harness.options import add_rows
from bench.harness.report import Cells, Report, duration, judged, times, widest
from bench.harness.worker import Worker
from bench.workloads.workload import PLAIN, Workload

CUBLAS, COMPILED, FLASH, CUDNN = "cuBLAS", "torch.compile", "flash", "cuDNN"
TENWELD = "Tenweld"
# Tenweld with the model's named dimensions fixed at compile time, as torch.compile has them.
FIXED = "With fixed dimensions"

# The rows get ready at once, and each would otherwise start a thread for every core.
FEW_THREADS = {"OMP_NUM_THREADS": "4", "TORCHINDUCTOR_COMPILE_THREADS": "4"}


@dataclasses.dataclass(frozen=True)
class Outcome:
    # By engine.
    seconds: Mapping[str, float]
    errors: Mapping[str, float] = dataclasses.field(default_factory=dict)
    kernels: Sequence[str] = ()


# A worker's task. It yields None once it is ready for the GPU, and then its outcome.
Task = Iterator[Outcome | None]
Measure = Callable[[str, Path, argparse.Namespace], Task]


@dataclasses.dataclass(frozen=True)
class Row:
    workload: Workload
    # For each peer, the least ratio of its time to Tenweld's that is aimed for, if there is one.
    targets: Mapping[str, float | None]
    # "sm_80" has Tenweld use `mma.sync` on any GPU.
    arch: str | None = None
    # What is timed is the compiler, from empty caches to the first result.
    is_cold_compile: bool = False
    # With "f32" or "tf32" the weights stay in f32, and all engines multiply in that type.
    precision: str | None = None
    # How many times the error of the most accurate peer Tenweld's may be.
    error_factor: float = 2

    def place(self, weights: Any) -> Any:
        return weights.cuda() if self.precision else weights.half().cuda()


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
        if peer not in seconds:
            continue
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
    models = {TENWELD: tenweld.compile(path, "cuda", None, row.precision, row.arch)}
    if sizes := named_sizes(models[TENWELD], arrays):
        models[FIXED] = tenweld.compile(path, "cuda", sizes, row.precision, row.arch)
    return models


def describe_models(models: Iterable[tenweld.Model], arrays: Arrays) -> list[str]:
    return ["\n".join(describe_kernels(model.profile(arrays).launches)) for model in models]


def measure_calls(row: Row, folder: Path, args: argparse.Namespace) -> Task:
    import torch

    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = (
        row.precision == "tf32"
    )
    is_quick = args.quick and len(row.targets) > 1
    peers = [peer for peer in row.targets if not (is_quick and peer == COMPILED)]
    arrays = row.workload.make_inputs()
    inputs = to_gpu(arrays)
    calls: dict[str, Call] = {}
    outputs: dict[str, Sequence[Any]] = {}
    with ThreadPoolExecutor() as pool:
        export = pool.submit(row.workload.onnx_files, folder)
        function = row.workload.torch_function(torch, row.place)
        for peer in peers:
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
    allowed = row.error_factor * min(errors[peer] for peer in peers)
    if not all(errors[name] <= allowed for name in models):
        raise BenchError(f"the errors against f64 are {errors}")
    seconds = median_times(calls)
    yield Outcome(seconds, errors, describe_models(models.values(), arrays) if args.kernels else [])


def start(measure: Measure, name: str, folder: Path, args: argparse.Namespace) -> Task:
    import torch

    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    return measure(name, folder, args)


def add_options(parser: argparse.ArgumentParser, rows: Mapping[str, Row]) -> None:
    add_rows(parser, rows)
    parser.add_argument("--kernels", action="store_true", help="show each kernel's time too")
    parser.add_argument(
        "--quick", action="store_true", help="leave out torch.compile where there is another peer"
    )


def write_table(
    report: Report, rows: Mapping[str, Row], measure: Measure, args: argparse.Namespace
) -> list[Outcome]:
    workers: dict[str, Worker] = {}
    outcomes: list[Outcome] = []

    def finish(name: str) -> Iterator[Cells]:
        with workers[name] as worker:
            worker.receive()  # This raises if the row failed to get ready.
            outcomes.append(outcome := worker.ask())
        report.remarks += [f"{name}: {kernels}" for kernels in outcome.kernels]
        yield from result_cells(rows[name], outcome.seconds, outcome.errors)

    columns = {"Row": widest(rows), TENWELD: 8, "TFLOP/s": 0, "Peer": 13, "Its time": 0}
    columns |= {"Ratio": 9, "Target": 0, FIXED: 0, "Error": 0}
    if not any(row.workload.flops() for row in rows.values()):
        del columns["TFLOP/s"]
    with contextlib.ExitStack() as stack:
        for name in args.rows:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            environment = {} if rows[name].is_cold_compile else FEW_THREADS
            workers[name] = stack.enter_context(Worker(name, environment))
            workers[name].send(functools.partial(start, measure, name, folder, args))
        for worker in workers.values():
            worker.wait()
        report.table(columns, ((name, finish(name)) for name in args.rows))
    return outcomes
