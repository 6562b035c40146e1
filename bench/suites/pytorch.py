"""Times Tenweld's back end for torch.compile beside Inductor and eager PyTorch."""

import argparse
import functools
import statistics
import tempfile
from collections.abc import Callable, Iterator

from bench import BenchError, Call
from bench.harness.cold_start import peak_resident_bytes
from bench.harness.contest import Entrant, Field, Timings
from bench.harness.machine import describe_cpu
from bench.harness.options import add_rows, add_threads
from bench.harness.report import Cells, Report, duration, judged, megabytes, widest
from bench.harness.timing import timed
from bench.harness.worker import in_fresh_process
from bench.workloads.torch_modules import LONG_STEPS, MODELS, STEPS, load_model, load_step

ROUNDS = 9
TENWELD, INDUCTOR, EAGER = "tenweld", "torch.compile", "torch"
# For the geometric mean of the models, and for each training step.
TARGET, FIRST_RESULT_TARGET = 1.3, 3

Load = Callable[[str, str, int], Call]
# In a worker's process, how long the first call took.
first_seconds = [0.0]


def add_options(parser: argparse.ArgumentParser) -> None:
    groups = {"models": MODELS, "training": STEPS, "memory": LONG_STEPS}
    add_rows(parser, [*MODELS, *STEPS, *LONG_STEPS], groups)
    add_threads(parser)


def load_and_time(load: Callable[[], Call]) -> Call:
    call = load()
    first_seconds[0] = timed(call)[1]
    return call


def get_first_seconds() -> float:
    return first_seconds[0]


def count_left_to_pytorch() -> int:
    from tenweld.torch import report

    count: int = report().in_pytorch.total()
    return count


def play(load: Load, row: str, engines: list[str], threads: int) -> tuple[Timings, list[float]]:
    """Each engine starts with empty caches. It also gives the seconds of each one's first call."""
    with tempfile.TemporaryDirectory() as cache, Field(ROUNDS) as field:
        cold = {"TENWELD_CACHE_MB": "0", "TORCHINDUCTOR_CACHE_DIR": cache}
        loads = {engine: functools.partial(load, row, engine, threads) for engine in engines}
        timings = field.play(
            {x: Entrant(x, functools.partial(load_and_time, loads[x]), cold) for x in engines}
        )
        if count := field.ask(TENWELD, count_left_to_pytorch):
            raise BenchError(f"{count} operators ran in PyTorch")
        return timings, [field.ask(engine, get_first_seconds) for engine in engines]


def memory_of_step(row: str, engine: str, threads: int) -> int:
    call = load_step(row, engine, threads)
    before = peak_resident_bytes()
    call()
    return peak_resident_bytes() - before


def run(args: argparse.Namespace, report: Report) -> None:
    ratios: list[tuple[float, ...]] = []

    def ratio_cells(found: tuple[float, ...], target: float | None = None) -> Cells:
        return {
            "Inductor": judged(found[0], target),
            "Eager": judged(found[1]),
            "Sooner than Inductor": judged(found[2], FIRST_RESULT_TARGET),
        }

    def model(row: str) -> Iterator[Cells]:
        timings, firsts = play(load_model, row, [TENWELD, INDUCTOR, EAGER], args.threads)
        ratios.append(
            (*(timings.ratio(x, TENWELD) for x in (INDUCTOR, EAGER)), firsts[1] / firsts[0])
        )
        own = {"Tenweld": duration(timings.seconds(TENWELD)), "First result": duration(firsts[0])}
        yield own | dict(ratio_cells(ratios[-1]))

    def mean() -> Iterator[Cells]:
        if ratios:
            means = map(statistics.geometric_mean, zip(*ratios, strict=True))
            yield ratio_cells(tuple(means), TARGET)

    def step(row: str) -> Iterator[Cells]:
        timings = play(load_step, row, [TENWELD, EAGER], args.threads)[0]
        ratio = timings.ratio(EAGER, TENWELD)
        yield {"Tenweld": duration(timings.seconds(TENWELD)), "Eager": judged(ratio, TARGET)}

    def memory(row: str) -> Iterator[Cells]:
        measure = functools.partial(memory_of_step, row, threads=args.threads)
        yield {
            title: megabytes(in_fresh_process(engine, functools.partial(measure, engine)))
            for title, engine in [("Tenweld", TENWELD), ("Eager", EAGER)]
        }

    report.section("torch.compile")
    report.text(f"`./dev bench pytorch`: {describe_cpu(['torch'], args.threads)}")
    if rows := [(row, model(row)) for row in args.rows if row in MODELS]:
        columns = {"Model": widest(MODELS), "Tenweld": 9, "Inductor": 6, "Eager": 6}
        firsts = {"First result": 0, "Sooner than Inductor": 0}
        report.table(columns | firsts, [*rows, ("Geometric mean", mean())])
    for title, names, measure in (
        ("Training step", STEPS, step),
        ("Peak memory", LONG_STEPS, memory),
    ):
        if rows := [(row, measure(row)) for row in args.rows if row in names]:
            report.table({title: widest(names), "Tenweld": 9, "Eager": 6}, rows)
