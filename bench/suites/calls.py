"""Times what a call costs apart from its kernels."""

import argparse
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import tenweld
from bench import Call
from bench.harness.c_programs import build_c
from bench.harness.machine import describe_cpu, describe_gpu
from bench.harness.report import Report, duration
from bench.harness.timing import repeat, timer

SETS = 21

SUM = """tw.graph(%a: f32[n, 4], %b: f32[n, 4]) {
  %y = tw.map add %a, %b : f32[n, 4]
  tw.output ["y"] %y : f32[n, 4]
}"""
# Rows of `SUM` that make 16 MB a tensor.
COPIED_ROWS = 1 << 20
CHAIN_LENGTH = 33


def chain(length: int) -> str:
    """Products of 4 x 4 matrices, one launch each."""
    square = "f32[4, 4]"
    steps = [
        f"%{step + 1} = tw.matmul %{step}, %0 : {square}, {square} -> {square}"
        for step in range(length)
    ]
    body = "\n".join([*steps, f'tw.output ["y"] %{length} : {square}']).replace("%0", "%x")
    return f"tw.graph(%x: {square}) {{\n{body}\n}}"


def seconds(call: Call, calls_in_set: int) -> float:
    return statistics.median(repeat(timer(call, calls_in_set), SETS))


def time_cpu(path: Path) -> Iterator[tuple[str, float]]:
    path.write_text(SUM)
    program = build_c(Path(__file__).with_name("call_cost.c"), path.parent, "tenweld")
    times = subprocess.check_output([program, path]).split()
    yield "From C", statistics.median(map(float, times))

    model, x = tenweld.compile(path), np.ones((1, 4), np.float32)
    inputs, out = {"a": x, "b": x}, {"y": np.empty_like(x)}
    yield "From Python", seconds(lambda: model.run(inputs), 5000)
    yield "From Python, with `out`", seconds(lambda: model.run(inputs, out), 5000)


def time_cuda(path: Path, report: Report) -> None:
    """`auto` chooses a device by the last three figures, which the runtime's Router.cpp holds."""
    import torch

    def compile_text(text: str) -> tenweld.Model:
        path.write_text(text)
        return tenweld.compile(path, "cuda")

    model, x = compile_text(SUM), torch.ones((1, 4), device="cuda")
    inputs, out = {"a": x, "b": x}, {"y": torch.empty_like(x)}

    def time_sum(rows: int, calls_in_set: int) -> float:
        a, y = np.ones((2, rows, 4), np.float32)
        return seconds(lambda: model.run({"a": a, "b": a}, {"y": y}), calls_in_set)

    def time_chain(length: int) -> float:
        chained, identity = compile_text(chain(length)), np.eye(4, dtype=np.float32)
        return seconds(lambda: chained.run({"x": identity}), 100)

    def cases() -> Iterator[tuple[str, float]]:
        yield "`enqueue` on PyTorch's tensors", seconds(lambda: model.enqueue(inputs, out), 200)
        yield "`run` on them, with `out`", seconds(lambda: model.run(inputs, out), 200)
        yield "`run` on them, without `out`", seconds(lambda: model.run(inputs), 200)
        yield "`run` on NumPy's arrays", time_sum(1, 200)
        yield "Each further launch", (time_chain(CHAIN_LENGTH) - time_chain(1)) / (CHAIN_LENGTH - 1)

    show(report, "The cost of a call through CUDA", describe_gpu(["torch"]), cases())
    rate = 3 * 16 * COPIED_ROWS / time_sum(COPIED_ROWS, 2)
    report.text(f"Pageable memory is copied to and from the GPU at {rate / 1e9:.1f} GB/s.")


def show(report: Report, title: str, machine: str, cases: Iterator[tuple[str, float]]) -> None:
    report.section(title)
    report.text(f"`./dev bench calls`: {machine}")
    report.table(
        {"Call": 30, "Time": 8}, ((row, [{"Time": duration(time)}]) for row, time in cases)
    )


def add_options(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def run(args: argparse.Namespace, report: Report) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.mlir")
        show(report, "The cost of a call", describe_cpu(), time_cpu(path))
        if any(gpu.language == "ptx" and not gpu.problem for gpu in tenweld.info().gpus):
            time_cuda(path, report)
