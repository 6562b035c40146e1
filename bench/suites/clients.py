"""Unedited libraries, end to end, with and without `tenweld.replace_onnxruntime()`."""

import argparse
import functools
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tenweld
from bench import BenchError
from bench.harness.checks import relative_distance
from bench.harness.contest import Entrant, Field
from bench.harness.machine import describe_cpu
from bench.harness.options import add_rows, add_threads
from bench.harness.report import DETAILS, Cells, Report, duration, judged, misses, times, widest
from bench.harness.timing import timed
from bench.workloads.clients import PACKAGES, ROWS, load

ROUNDS = 9
TENWELD, RIVAL = "Tenweld", "ONNX Runtime"
TARGET = 1.2
# Relative to an output's norm.
TOLERANCE = 1e-3


def add_options(parser: argparse.ArgumentParser) -> None:
    add_rows(parser, ROWS)
    add_threads(parser)


def difference(outputs: Mapping[str, list[NDArray[Any]]]) -> float:
    """That of the worst output. It raises unless floats are close and all else is equal."""
    if len(outputs[TENWELD]) != len(outputs[RIVAL]):
        raise BenchError("the engines give different numbers of results")
    worst = 0.0
    for index, (ours, theirs) in enumerate(zip(outputs[TENWELD], outputs[RIVAL], strict=True)):
        distance = relative_distance([ours], [theirs])
        if not distance <= (TOLERANCE if np.issubdtype(theirs.dtype, np.floating) else 0):
            raise BenchError(f"result {index} differs by {distance:.3g} of its norm")
        worst = max(worst, distance)
    return worst


def first_result_seconds(entrant: Entrant) -> float:
    """From importing the library to its first result."""
    return timed(lambda: entrant.load()())[1]


def run(args: argparse.Namespace, report: Report) -> None:
    def measure(row: str) -> Iterator[Cells]:
        entrants = {
            label: Entrant(label, functools.partial(load, row, args.threads, label == TENWELD))
            for label in (TENWELD, RIVAL)
        }
        differences: list[float] = []
        with Field(ROUNDS) as field:
            timings = field.play(entrants, lambda outputs: differences.append(difference(outputs)))
            if field.ask(TENWELD, tenweld.last_run) is None:
                raise BenchError("the library did not use Tenweld")
        with Field(ROUNDS) as field:
            ours, theirs = (
                field.ask(label, functools.partial(first_result_seconds, entrant))
                for label, entrant in entrants.items()
            )
        ratio = timings.ratio(RIVAL, TENWELD)
        report.missed_target |= misses(ratio, TARGET)
        yield {
            TENWELD: duration(timings.seconds(TENWELD)),
            RIVAL: judged(ratio, TARGET),
            "Target": times(TARGET),
            "Difference": f"{differences[0]:.0e}",
            "First result": duration(ours),
            "The peer's first": duration(theirs),
            DETAILS: duration(timings.seconds(RIVAL)),
        }

    os.environ["TENWELD_CACHE_MB"] = "0"
    PACKAGES.folder()
    report.section("Libraries that import ONNX Runtime")
    report.text(f"`./dev bench clients`: {describe_cpu(['onnxruntime'], args.threads)}")
    columns = {"Row": widest(args.rows), TENWELD: 9, RIVAL: 17, "Target": 0, "Difference": 0}
    columns |= {"First result": 0, "The peer's first": 0, DETAILS: 0}
    report.table(columns, ((row, measure(row)) for row in args.rows))
