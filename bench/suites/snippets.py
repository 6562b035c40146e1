"""Times snippets of NumPy code through `tenweld.jit`, beside NumPy itself."""

import argparse
import functools
import statistics
from collections.abc import Iterator

from bench.harness.contest import Entrant, Field
from bench.harness.machine import describe_cpu
from bench.harness.options import add_rows, add_threads
from bench.harness.report import Cells, Report, duration, judged, widest
from bench.workloads.snippets import SNIPPETS, load

ROUNDS = 7
ENGINES = "tenweld", "numpy"


def add_options(parser: argparse.ArgumentParser) -> None:
    add_rows(parser, SNIPPETS)
    add_threads(parser)


def run(args: argparse.Namespace, report: Report) -> None:
    ratios = []

    def measure(field: Field, row: str) -> Iterator[Cells]:
        loads = {engine: functools.partial(load, row, engine, args.threads) for engine in ENGINES}
        timings = field.play({engine: Entrant(engine, loads[engine]) for engine in ENGINES})
        ratios.append(timings.ratio("numpy", "tenweld"))
        yield {"Tenweld": duration(timings.seconds("tenweld")), "NumPy": judged(ratios[-1], 1)}

    report.section("NumPy snippets")
    report.text(f"`./dev bench snippets`: {describe_cpu(['numpy'], args.threads)}")
    with Field(ROUNDS) as field:
        columns = {"Row": widest(SNIPPETS), "Tenweld": 9, "NumPy": 6}
        report.table(columns, ((row, measure(field, row)) for row in args.rows))
    if ratios:
        mean, slower = statistics.geometric_mean(ratios), sum(ratio < 1 for ratio in ratios)
        report.text(f"The geometric mean is {mean:.2f}×, and {slower} rows are slower than NumPy.")
