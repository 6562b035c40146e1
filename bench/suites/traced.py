"""Times `tenweld.jit` beside NumPy and PyTorch, and exits with 1 if a row misses its target."""

import argparse
import functools
import statistics
from collections.abc import Iterator

from bench.harness.cold_start import first_call_seconds
from bench.harness.contest import ROUNDS, Entrant, Field, Timings
from bench.harness.machine import TITLES, describe_cpu
from bench.harness.options import add_rows, add_threads, positive
from bench.harness.report import DETAILS, Cells, Report, duration, judged, misses, times, widest
from bench.harness.timing import repeat
from bench.harness.worker import in_fresh_process
from bench.workloads.jitted import ROWS

REPEATS = 3
CHAIN_COMPILES_IN_SECONDS = 0.1
COLUMNS = {"Row": widest(ROWS), "Tenweld": 9, "First call": 0, "Peer": 13, "Ratio": 6, "Target": 0}


def add_options(parser: argparse.ArgumentParser) -> None:
    add_rows(parser, ROWS)
    add_threads(parser)
    parser.add_argument("--repeats", type=positive, default=REPEATS, help="sets of fresh processes")


def run(args: argparse.Namespace, report: Report) -> None:
    def measure(name: str) -> Iterator[Cells]:
        row = ROWS[name]
        entrants = {
            engine: Entrant(engine, functools.partial(row.load, engine, args.threads))
            for engine in ["tenweld", *row.targets]
        }
        first_call = functools.partial(first_call_seconds, entrants["tenweld"].load)

        def in_fresh_processes() -> tuple[Timings, float]:
            with Field(ROUNDS) as field:
                played = field.play(entrants)
            return played, in_fresh_process("tenweld", first_call, {"TENWELD_CACHE_MB": "0"})

        plays, first_calls = zip(*repeat(in_fresh_processes, args.repeats), strict=True)
        timings, first = functools.reduce(Timings.then, plays), statistics.median(first_calls)
        own = {"Tenweld": duration(timings.seconds("tenweld")), "First call": duration(first)}
        if name != "training" and first > CHAIN_COMPILES_IN_SECONDS:
            own["First call"] = f"**{duration(first)}, missed**"
            report.missed_target = True
        for peer, target in row.targets.items():
            ratio = timings.ratio(peer, "tenweld")
            report.missed_target |= misses(ratio, target)
            yield own | {
                "Peer": TITLES.get(peer, peer),
                "Ratio": judged(ratio, target),
                "Target": times(target),
                DETAILS: f"{peer} {duration(timings.seconds(peer))}",
            }
            own = {}

    report.section("Jitted functions")
    report.text(f"`./dev bench traced`: {describe_cpu(['numpy', 'torch'], args.threads)}")
    report.table(COLUMNS | {DETAILS: 0}, ((row, measure(row)) for row in args.rows))
