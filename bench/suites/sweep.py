"""Small graphs of every operator family, beside ONNX Runtime and PyTorch on a CPU, or beside
eager PyTorch on a GPU."""

import argparse
import contextlib
import dataclasses
import functools
import multiprocessing
import os
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tenweld
from bench.harness import cuda, machine
from bench.harness.contest import Entrant, Field
from bench.harness.engines import Job
from bench.harness.options import add_rows, add_threads
from bench.harness.report import DETAILS, Cells, Report, duration, judged, times, widest
from bench.workloads.sweep import FAMILIES, ROWS, row_named
from bench.workloads.sweep.forms import FIXED, FORMS, files_by_form

ROUNDS = 5
PEERS = ["onnxruntime", "torch"]


@dataclasses.dataclass(frozen=True)
class Result:
    # Tenweld's, with fixed sizes.
    seconds: float
    # The better peer's time over Tenweld's, for each form.
    ratios: dict[str, float]
    details: str


Measure = Callable[[str], Result]


@contextlib.contextmanager
def on_cpu(args: argparse.Namespace) -> Iterator[Measure]:
    def measure(name: str) -> Result:
        def entrant(engine: str, file: Path) -> Entrant:
            job = Job(engine, functools.partial(row_named, name), file, args.threads)
            return Entrant(engine, job.load)

        # ONNX Runtime's threads now and then lose updates that collide.
        peers = ["torch"] if "ScatterND" in ROWS[name].graph else PEERS
        with tempfile.TemporaryDirectory() as folder:
            files = files_by_form(ROWS[name], Path(folder))
            timings = field.play(
                {form: entrant("tenweld", file) for form, file in files.items()}
                | {peer: entrant(peer, files[FIXED]) for peer in peers}
            )
        best = min((peer for peer in peers if peer in timings.repeats[0]), key=timings.seconds)
        ratios = {form: timings.ratio(best, form) for form in FORMS}
        return Result(timings.seconds(FIXED), ratios, f"{best} {duration(timings.seconds(best))}")

    with Field(ROUNDS) as field:
        yield measure


def compile_forms(name: str) -> dict[str, tenweld.Model]:
    with tempfile.TemporaryDirectory() as folder:
        files = files_by_form(ROWS[name], Path(folder))
        return {form: tenweld.compile(file, "cuda") for form, file in files.items()}


def fill_drivers_cache(name: str) -> None:
    with contextlib.suppress(tenweld.Error):  # The row fails when its turn comes.
        compile_forms(name)


@contextlib.contextmanager
def on_gpu(args: argparse.Namespace) -> Iterator[Measure]:
    # The driver compiles one model at a time in each process. Nothing is timed before all are done.
    with multiprocessing.get_context("spawn").Pool() as processes:
        processes.map(fill_drivers_cache, args.rows, chunksize=1)
    with ThreadPoolExecutor() as pool:
        compiled = {name: pool.submit(compile_forms, name) for name in args.rows}

    def measure(name: str) -> Result:
        models = compiled.pop(name).result()
        seconds = cuda.times_beside_eager(ROWS[name], models, ROUNDS)
        ratios = {form: seconds[cuda.EAGER] / seconds[form] for form in FORMS}
        return Result(seconds[FIXED], ratios, f"torch {duration(seconds[cuda.EAGER])}")

    yield measure


def summary(ratios: Sequence[float], target: float, slowest: float) -> Iterator[Cells]:
    slow = sum(each < 1 / slowest for each in ratios)
    yield {
        "Geometric mean": judged(statistics.geometric_mean(ratios), target),
        "Target": times(target),
        "Lowest row": judged(min(ratios), 1 / slowest),
        f"Over {slowest:g} times slower": f"{slow} of {len(ratios)}",
    }


def add_options(parser: argparse.ArgumentParser) -> None:
    add_rows(parser, ROWS, FAMILIES)
    add_threads(parser)
    parser.add_argument("--gpu", action="store_true", help="through CUDA")


def run(args: argparse.Namespace, report: Report) -> None:
    os.environ["TENWELD_CACHE_MB"] = "0"
    if args.gpu:
        contest, target, slowest = on_gpu, 1.3, 2.0
        report.section("A sweep of small graphs on a GPU")
        report.text(f"`./dev bench sweep --gpu`: {machine.describe_gpu(['torch'])}")
    else:
        contest, target, slowest = on_cpu, 1.6, 1.5
        report.section("A sweep of small graphs")
        report.text(f"`./dev bench sweep`: {machine.describe_cpu(PEERS, args.threads)}")
    report.text(
        f"A ratio is {'eager PyTorch' if args.gpu else 'the better peer'}'s time over Tenweld's."
        " The peers always get fixed sizes, and Tenweld's time is that for fixed sizes too."
        f" No row should be over {slowest:g} times slower."
    )
    results: list[Result] = []

    def lines(measure: Measure, name: str) -> Iterator[Cells]:
        results.append(result := measure(name))
        ratios = {form: judged(ratio) for form, ratio in result.ratios.items()}
        yield {"Tenweld": duration(result.seconds), **ratios, DETAILS: result.details}

    columns = {"Row": widest(args.rows), "Tenweld": 9, **dict.fromkeys(FORMS, 11), DETAILS: 0}
    with contest(args) as measure:
        report.table(columns, ((name, lines(measure, name)) for name in args.rows))
    if results:
        titles = ["Sizes", "Geometric mean", "Target", "Lowest row"]
        summaries = {
            form: summary([each.ratios[form] for each in results], target, slowest)
            for form in FORMS
        }
        columns = dict.fromkeys([*titles, f"Over {slowest:g} times slower"], 11)
        report.table(columns, summaries.items())
