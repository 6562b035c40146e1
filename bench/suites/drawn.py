"""Drawn graphs and architectures that nothing was tuned on, through Python and through C."""

import argparse
import functools
import os
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import tenweld
from bench.harness import machine
from bench.harness.c_programs import as_bytes, build_c
from bench.harness.contest import KEEP_FREED_MEMORY, Entrant, Field
from bench.harness.engines import Job
from bench.harness.report import Cells, Report, duration, judged, widest
from bench.workloads.architecture_rows import Architecture
from bench.workloads.architectures import UNTUNED
from bench.workloads.sweep.drawn import drawn_rows
from bench.workloads.sweep.forms import BATCH, with_names
from bench.workloads.workload import PLAIN, Workload

ROUNDS = 5
PEERS = ["onnxruntime", "torch"]
INTERFACES = ["Python", "C"]
C_SECONDS = 0.15
# The C program takes the default, which is every processor.
THREADS = len(os.sched_getaffinity(0))


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=3, help="draws the graphs")


def row_named(name: str, seed: int) -> Workload:
    return Architecture(name) if name in UNTUNED else drawn_rows(seed)[name]


def seconds_in_c(program: Path, file: Path, row: Workload) -> float:
    model, compiled = tenweld.compile(file), program.with_name("model.twm")
    model.save(compiled)
    inputs = row.make_inputs()
    process = subprocess.run(
        [program, compiled, str(C_SECONDS)],
        input=as_bytes(inputs[each.name] for each in model.inputs),
        env=os.environ | KEEP_FREED_MEMORY,
        capture_output=True,
        check=True,
    )
    return float(process.stderr)


def run(args: argparse.Namespace, report: Report) -> None:
    os.environ["TENWELD_CACHE_MB"] = "0"
    report.section("Graphs that nothing was tuned on")
    report.text(f"`./dev bench drawn`: {machine.describe_cpu(PEERS, THREADS)}")
    report.text(
        f"The graphs are drawn with the seed {args.seed}, and compiled with a named batch. A ratio"
        " is the better peer's time over Tenweld's, and an architecture's only peer is ONNX"
        " Runtime. The C program loads a saved file, and runs after the others' turns."
    )

    def lines(name: str, results: list[dict[str, float]]) -> Iterator[Cells]:
        workload = functools.partial(row_named, name, args.seed)
        file = workload().onnx_files(Path(folder))[PLAIN]
        named, peers = (file, PEERS[:1]) if name in UNTUNED else (with_names(file, BATCH), PEERS)
        # ONNX Runtime's transform has few right digits unless its length is a power of two.
        peers = PEERS[1:] if name.startswith("dft") else peers
        files = {"tenweld": named} | dict.fromkeys(peers, file)
        jobs = {engine: Job(engine, workload, each, THREADS) for engine, each in files.items()}
        timings = field.play({engine: Entrant(engine, job.load) for engine, job in jobs.items()})
        best = min((peer for peer in peers if peer in timings.repeats[0]), key=timings.seconds)
        in_c = timings.seconds(best) / seconds_in_c(program, named, workload())
        results.append(dict(zip(INTERFACES, [timings.ratio(best, "tenweld"), in_c], strict=True)))
        ratios = {interface: judged(ratio) for interface, ratio in results[-1].items()}
        yield {"Tenweld": duration(timings.seconds("tenweld")), **ratios}

    with tempfile.TemporaryDirectory() as folder, Field(ROUNDS) as field:
        program = build_c(Path(__file__).with_name("run_saved.c"), Path(folder), "tenweld_runtime")
        for rows in list(UNTUNED), list(drawn_rows(args.seed)):
            results: list[dict[str, float]] = []
            columns = {"Row": widest(rows), "Tenweld": 9, **dict.fromkeys(INTERFACES, 10)}
            report.table(columns, ((name, lines(name, results)) for name in rows))
            for interface in INTERFACES if results else []:
                ratios = [each[interface] for each in results]
                report.text(
                    f"Through {interface}, the geometric mean is"
                    f" {judged(statistics.geometric_mean(ratios))}, and"
                    f" {sum(each < 1 / 1.5 for each in ratios)} rows are over 1.5 times slower."
                )
