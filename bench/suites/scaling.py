"""Measures the CPU time and the memory that compiling takes as graphs grow."""

import argparse
import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import onnx

import tenweld
from bench.harness.cold_start import compile_to_file
from bench.harness.machine import describe_cpu
from bench.harness.options import positive
from bench.harness.report import Cells, Report, megabytes, widest
from bench.harness.worker import in_fresh_process
from bench.workloads.large_graphs import GRAPHS, make_graph
from bench.workloads.large_traces import TRACES

FAMILIES = [*GRAPHS, *TRACES]
COMPILER_OPTIONS = ["device", "arch", "precision"]


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES, metavar="F")
    parser.add_argument("--nodes", nargs="+", type=positive, default=[1_000, 10_000, 100_000])
    for option in COMPILER_OPTIONS:
        parser.add_argument(f"--{option}", help="passed to the compiler")
    parser.epilog = "\n  ".join(["families:", *FAMILIES])


def source_of(family: str, nodes: int, folder: Path) -> Path | Callable[[], tenweld.Graph]:
    """An ONNX file, or a function that traces the graph. Using it needs no `onnx` package."""
    if family in TRACES:
        return functools.partial(TRACES[family], nodes)
    path = folder / f"{nodes}.onnx"
    onnx.save(make_graph(family, nodes), path)
    return path


def run(args: argparse.Namespace, report: Report) -> None:
    options = {name: value for name in COMPILER_OPTIONS if (value := getattr(args, name))}
    titles = {f"{nodes:,} nodes": nodes for nodes in args.nodes}

    def cost(family: str, nodes: int) -> str:
        with tempfile.TemporaryDirectory() as folder:
            source, compiled = source_of(family, nodes, Path(folder)), Path(folder, "model.twm")
            build = functools.partial(compile_to_file, source, compiled, **options)
            seconds, size = in_fresh_process("tenweld", build, {"TENWELD_CACHE_MB": "0"})
        return f"{seconds:.2f} s, {megabytes(size)}"

    def measure(family: str) -> Iterator[Cells]:
        yield {title: cost(family, nodes) for title, nodes in titles.items()}

    report.section("Large graphs")
    report.text(f"`./dev bench scaling`: {describe_cpu()}")
    columns = {"Family": widest(FAMILIES)} | dict.fromkeys(titles, 16)
    report.table(columns, ((family, measure(family)) for family in args.families))
