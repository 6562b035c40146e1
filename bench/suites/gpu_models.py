"""Architectures in f16 through CUDA, as PyTorch exports them, beside torch.compile."""

import argparse
import statistics
from pathlib import Path

from bench.harness import gpu_rows
from bench.harness.gpu_rows import COMPILED, TENWELD, Row, Task
from bench.harness.machine import describe_gpu
from bench.harness.report import Report, judged
from bench.workloads.architecture_rows import Architecture
from bench.workloads.architectures import TUNED

MEAN_TARGET, FLOOR = 1.5, 1.05
# The exporter folds BatchNorm into f16 weights, and that rounding counts as Tenweld's error.
ROWS = {
    name: Row(Architecture(name, on_gpu=True), {COMPILED: FLOOR}, error_factor=4)
    for name, given in TUNED.items()
    if given.gpu_batch
}


def measure(name: str, folder: Path, args: argparse.Namespace) -> Task:
    return gpu_rows.measure_calls(ROWS[name], folder, args)


def add_options(parser: argparse.ArgumentParser) -> None:
    gpu_rows.add_options(parser, ROWS)


def run(args: argparse.Namespace, report: Report) -> None:
    report.section("Architectures on a GPU")
    report.text(f"`./dev bench gpu-models`: {describe_gpu(['torch', 'triton', 'transformers'])}")
    if outcomes := gpu_rows.write_table(report, ROWS, measure, args):
        ratios = [each.seconds[COMPILED] / each.seconds[TENWELD] for each in outcomes]
        mean = judged(statistics.geometric_mean(ratios), MEAN_TARGET)
        report.text(f"The geometric mean is {mean}, with a target of {MEAN_TARGET}×.")
