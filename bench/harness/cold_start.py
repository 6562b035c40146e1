"""What only a fresh process can measure: compiling from cold, a first call, and peak memory.

This imports little more than a user's program would, since all of that counts as its memory.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import tenweld
from bench import Call
from bench.harness.timing import cpu_clock, repeat, timed, timer, wall_clock

LATER_RUNS = 3


def peak_resident_bytes() -> int:
    # getrusage would also count the parent's memory, from before exec.
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:"))


def first_call_seconds(load: Callable[[], Call]) -> float:
    return wall_clock(load())


def compile_and_run(model_file: Path, inputs_file: Path, threads: int) -> dict[str, float]:
    inputs = dict(np.load(inputs_file))
    model, seconds = timed(lambda: tenweld.compile(model_file, threads=threads))
    first, *later = repeat(timer(lambda: model.run(inputs)), 1 + LATER_RUNS)
    return {
        "compile_seconds": seconds,
        "first_run_seconds": first,
        "later_run_seconds": min(later),
        "peak_bytes": peak_resident_bytes(),
    }


def compile_and_save(source: Path, compiled: Path, threads: int, precision: str) -> float:
    """The seconds that compiling takes, without the saving."""
    model, seconds = timed(lambda: tenweld.compile(source, threads=threads, precision=precision))
    model.save(compiled)
    return seconds


def compile_to_file(
    source: Path | Callable[[], tenweld.Graph], compiled: Path, **options: Any
) -> tuple[float, int]:
    """The CPU time to trace, compile, save and load a graph, and the growth of the peak memory."""

    def work() -> None:
        graph = source() if callable(source) else source
        tenweld.compile(graph, ahead_of_time=True, **options).save(compiled)
        if options.get("device", "cpu") == "cpu":
            tenweld.load(compiled)

    before = peak_resident_bytes()
    return cpu_clock(work), peak_resident_bytes() - before
