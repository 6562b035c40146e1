"""The default suite, cpu, times Tenweld beside its peers. It needs a quiet machine."""

import argparse
import dataclasses
import functools
import json
import os
import statistics
import tempfile
from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import tenweld
from bench import ROOT, Arrays, BenchError
from bench.harness import machine
from bench.harness.cold_start import compile_and_run
from bench.harness.engines import onnxruntime_session
from bench.harness.options import add_rows, add_threads
from bench.harness.report import (
    DETAILS,
    Cells,
    Report,
    duration,
    judged,
    megabytes,
    misses,
    times,
    widest,
)
from bench.harness.rivals import BASELINE, TENWELD, RunResult, Setup, measure_runs
from bench.harness.timing import take_turns, timed, wall_clock
from bench.harness.worker import environment_for, in_fresh_process
from bench.workloads.cpu_rows import COLD_ROWS, LOAD_ROWS, MODELS, ROWS, TABLES, Table, row_named
from bench.workloads.workload import PLAIN

SUMMARY_PAGE = ROOT / "docs" / "performance.md"
CHART = SUMMARY_PAGE.with_suffix(".svg")
MET, MISSED = "#2a7ab0", "#d1495b"
# Enough to steer by while tuning.
QUICK_ROUNDS = 7
COLD_STARTS = 3
COMPILE_SECONDS = {"cold-bert-base": 3, "cold-resnet-50": 3}
LOAD_RIVAL = "onnxruntime"

LEGEND = """\
A ratio is a peer's time over Tenweld's, and "Best" is the ratio to the fastest peer. "Ceiling" is
Tenweld's share of the measured rate of multiply-adds or, in the rows marked *, of copying."""

Figures = dict[str, float]
# What `--json` writes of each row.
Records = list[dict[str, Any]]


def build_folder(text: str) -> Path:
    if not Path(text, "python", "tenweld").is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a build: it has no python/tenweld")
    return Path(text).resolve()


def add_options(parser: argparse.ArgumentParser) -> None:
    groups = {name: table.rows for name, table in TABLES.items()}
    add_rows(parser, [*ROWS, *COLD_ROWS, *LOAD_ROWS], groups)
    add_threads(parser)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results there")
    parser.add_argument(
        "--peer", action="append", choices=MODELS.peers, help="time this peer (default: all)"
    )
    parser.add_argument(
        "--avx2", action="store_true", help="beside PyTorch, with both held to AVX2"
    )
    parser.add_argument("--quick", action="store_true", help="fewer rounds, and rougher ratios")
    parser.add_argument(
        "--against",
        type=build_folder,
        metavar="BUILD",
        help="time the Tenweld in another build folder, or a copy of one, and only the peers named",
    )


def title_of(engine: str) -> str:
    return machine.TITLES.get(engine, engine)


def run_cells(result: RunResult, table: Table) -> Cells:
    is_memory, top = result.limit == "memory", result.ceiling_per_second / 1e9
    details = [
        f"{result.share_of_ceiling * top:.1f} of {top:.0f} {'GB/s' if is_memory else 'GFLOP/s'}",
        *([f"noise {result.noise:.2f}"] if result.noise else []),
    ]
    # The share is about 0 in a row whose products are not counted.
    share = result.share_of_ceiling
    ratios = dict.fromkeys(map(title_of, table.peers), "cannot")
    for peer, rival in result.rivals.items():
        ratios[title_of(peer)] = f"{rival.ratio:.2f}×"
        form = "" if rival.form == PLAIN else f" ({rival.form})"
        details.append(f"{peer}{form} {duration(rival.seconds)}")
    return ratios | {
        "Tenweld": duration(result.seconds),
        "Best": judged(result.ratio, table.floor_of(result.row)),
        "Target": times(table.floor_of(result.row)),
        "Ceiling": f"{share:.0%}{'*' * is_memory}" if round(share, 2) else "",
        DETAILS: ", ".join(details),
    }


def medians(turns: Mapping[str, Callable[[], Figures]]) -> dict[str, Figures]:
    """For each label, each figure's median over `COLD_STARTS` fresh processes."""
    return {
        label: {name: statistics.median(each[name] for each in samples) for name in samples[0]}
        for label, samples in take_turns(turns, COLD_STARTS).items()
    }


def measure_compile(row: str, setup: Setup, records: Records) -> Iterator[Cells]:
    with tempfile.TemporaryDirectory() as folder:
        model, inputs = COLD_ROWS[row].onnx_files(Path(folder))[PLAIN], Path(folder, "inputs.npz")
        np.savez(inputs, allow_pickle=False, **COLD_ROWS[row].make_inputs())
        measure = functools.partial(compile_and_run, model, inputs, setup.threads)

        def cold_start(build: Path | None) -> Any:
            cache = {"TENWELD_CACHE_DIR": tempfile.mkdtemp(dir=folder), "TENWELD_CACHE_MB": ""}
            return in_fresh_process(TENWELD, measure, environment_for(build) | cache)

        turns = {TENWELD: functools.partial(cold_start, None)}
        if setup.baseline:
            turns[BASELINE] = functools.partial(cold_start, setup.baseline)
        builds = medians(turns)
    records.append({"row": row, "builds": builds})
    for label, cost in builds.items():
        seconds, target = cost["compile_seconds"], COMPILE_SECONDS.get(row)
        text = duration(seconds)
        yield {
            "Compile": f"**{text}, missed**" if target and seconds > target else text,
            "Target": f"{target} s" if target else "",
            "One run": duration(cost["later_run_seconds"]),
            "Peak memory of the process": megabytes(cost["peak_bytes"]),
            DETAILS: f"{label}, first run {duration(cost['first_run_seconds'])}",
        }


def load_and_run(engine: str, file: Path, inputs: Arrays, threads: int) -> Figures:
    """The first run is timed too, since a mapped file is read then."""
    import_module(engine)
    if engine == TENWELD:
        model, seconds = timed(lambda: tenweld.load(file, threads=threads))
        first_run = wall_clock(lambda: model.run(inputs))
    else:
        session, seconds = timed(lambda: onnxruntime_session(file, threads))
        first_run = wall_clock(lambda: session.run(None, inputs))
    return {"seconds": seconds, "first_run_seconds": first_run}


def measure_load(row: str, setup: Setup, records: Records) -> Iterator[Cells]:
    """Tenweld loads its compiled file, and ONNX Runtime the ONNX file."""
    inputs = LOAD_ROWS[row].make_inputs()

    def turn(engine: str, file: Path) -> Callable[[], Figures]:
        load = functools.partial(load_and_run, engine, file, inputs, setup.threads)
        return lambda: in_fresh_process(engine, load)

    with tempfile.TemporaryDirectory() as folder:
        source, compiled = LOAD_ROWS[row].onnx_files(Path(folder))[PLAIN], Path(folder, "model.twm")
        tenweld.compile(source).save(compiled)
        engines = medians({TENWELD: turn(TENWELD, compiled), LOAD_RIVAL: turn(LOAD_RIVAL, source)})
    ratio = engines[LOAD_RIVAL]["seconds"] / engines[TENWELD]["seconds"]
    records.append({"row": row, "engines": engines, "ratio": ratio})
    first_runs = " and ".join(duration(cost["first_run_seconds"]) for cost in engines.values())
    loads = {title_of(engine): duration(cost["seconds"]) for engine, cost in engines.items()}
    yield loads | {DETAILS: f"{ratio:.0f}×, first runs {first_runs}"}


def describe_conditions(results: list[RunResult], twinned: str) -> str:
    units = {"arithmetic": "GFLOP/s in f32, and half of that in f64", "memory": "GB/s"}
    tops = {result.limit: result.ceiling_per_second / 1e9 for result in results}
    lines = [
        f"- The ceiling of {limit} is {top:.0f} {units[limit]}." for limit, top in tops.items()
    ]
    if noise := [result.noise for result in results if result.noise]:
        span = f"between {min(noise):.2f} and {max(noise):.2f}"
        lines.append(f"- The noise, {title_of(twinned)}'s ratio to itself, lay {span}.")
    return "\n".join(lines)


def summary_cells(table: Table, ratios: Mapping[str, float]) -> Cells:
    own = {row: ratios[row] for row in table.rows if row in ratios}
    missed = sum(misses(ratio, table.floor_of(row)) for row, ratio in own.items())
    return {
        "Geometric mean": judged(statistics.geometric_mean(own.values()), table.mean),
        "Target": times(table.mean),
        "Lowest row": f"{min(own.values()):.2f}×",
        "Rows that miss": f"{missed} of {len(own)}",
    }


def draw_chart(ratios: Mapping[str, float]) -> None:
    from matplotlib import pyplot, rc_context

    columns = [["models", "fused", "masks"], ["operators"], ["random"]]
    with rc_context({"font.size": 7, "svg.fonttype": "none", "svg.hashsalt": ""}):
        figure, panels = pyplot.subplots(1, len(columns), figsize=(12, 6), layout="constrained")
        for panel, names in zip(panels, columns, strict=True):
            tables = [TABLES[name] for name in names]
            floors = {row: table.floor_of(row) for table in tables for row in table.rows}
            bars = panel.barh(
                [row.removeprefix("random-") for row in floors],
                [ratios[row] - 1 for row in floors],
                left=1,
                color=[MISSED if misses(ratios[row], floors[row]) else MET for row in floors],
            )
            panel.bar_label(bars, [f"{ratios[row]:.2f}" for row in floors], padding=2)
            panel.set(xscale="log", xlim=(0.4, 24), ylim=(len(floors), -1))
            panel.set_xticks([0.5, 1, 2, 4, 8, 16], ["0.5×", "1×", "2×", "4×", "8×", "16×"])
            panel.minorticks_off()
            panel.axvline(1, color="black", linewidth=0.6)
            panel.set_title(", ".join(table.title for table in tables))
        figure.supxlabel("The best peer's time over Tenweld's. A red row misses its target.")
        figure.savefig(CHART, metadata={"Date": None, "Creator": None})


def choose(args: argparse.Namespace) -> tuple[Setup, list[Table]]:
    """The method, and the tables cut down to the rows and the rivals that were asked for."""
    rivals = args.peer or (["torch"] if args.avx2 else MODELS.peers)
    if args.against:
        rivals = [BASELINE, *(args.peer or [])]
    setup = Setup(args.threads, rivals, args.against, args.avx2)
    if args.quick:
        setup = dataclasses.replace(setup, rounds=QUICK_ROUNDS, repeats=1)
    tables = []
    for table in TABLES.values():
        if args.peer or args.against or args.avx2:
            # The targets are for the best of all of a table's peers.
            table = dataclasses.replace(table, peers=rivals, mean=None, floors={})
        if rows := {row: table.rows[row] for row in args.rows if row in table.rows}:
            tables.append(dataclasses.replace(table, rows=rows))
    return setup, tables


def run(args: argparse.Namespace, report: Report) -> None:
    # Only the rows that time compiling use a cache, and that is an empty one of their own.
    os.environ["TENWELD_CACHE_MB"] = "0"
    setup, tables = choose(args)
    peers = [rival for rival in setup.rivals if rival != BASELINE]
    results: list[RunResult] = []
    records: Records = []

    def lines(result: RunResult | BenchError, table: Table) -> Iterator[Cells]:
        if isinstance(result, BenchError):
            raise result
        results.append(result)
        records.append(dataclasses.asdict(result))
        yield run_cells(result, table)

    report.section("CPU" if machine.has_avx512() else "CPU without AVX-512")
    report.text(f"`./dev bench`: {machine.describe_cpu(peers, setup.threads)}")
    report.text(LEGEND)
    for table in tables:
        report.text(f"### {table.title}")
        columns = {"Row": widest(table.rows), "Tenweld": 9}
        columns |= dict.fromkeys(map(title_of, table.peers), 0)
        columns |= {"Best": 17, "Target": 0, "Ceiling": 0, DETAILS: 0}
        runs = measure_runs(
            list(table.rows), row_named, dataclasses.replace(setup, rivals=table.peers)
        )
        report.table(columns, ((row, lines(result, table)) for row, result in runs))
    if results:
        report.text("### Ceilings and noise")
        report.text(describe_conditions(results, setup.rivals[0]))
    if rows := [row for row in args.rows if row in COLD_ROWS]:
        report.text("### Compiling, and larger inputs")
        columns = {"Row": widest(rows), "Compile": 9, "Target": 0, "One run": 9}
        columns |= {"Peak memory of the process": 0, DETAILS: 0}
        report.table(columns, ((row, measure_compile(row, setup, records)) for row in rows))
    if rows := [row for row in args.rows if row in LOAD_ROWS]:
        report.text("### Loading, with the files in the page cache")
        columns = {"Row": widest(rows), "Tenweld": 9, "ONNX Runtime": 0, DETAILS: 0}
        report.table(columns, ((row, measure_load(row, setup, records)) for row in rows))

    ratios = {result.row: result.ratio for result in results}
    if tables := [table for table in tables if ratios.keys() & table.rows]:
        report.section("Beside the best peer on a CPU", SUMMARY_PAGE)
        columns = {"Table": widest(table.title for table in tables), "Geometric mean": 17}
        columns |= {"Target": 0, "Lowest row": 0, "Rows that miss": 0}
        report.table(columns, ((table.title, [summary_cells(table, ratios)]) for table in tables))
    if args.publish and not report.failed:
        draw_chart(ratios)
        report.text(f"![Each row's ratio to its best peer]({CHART.name})")
    if args.json:
        records += [{"row": row, "error": error} for row, error in report.failed.items()]
        versions = machine.versions(peers) | ({BASELINE: str(args.against)} if args.against else {})
        method = {"held_to_avx2": setup.avx2, "threads": setup.threads, "versions": versions}
        text = json.dumps({"machine": machine.cpu() | method, "rows": records}, indent=2)
        args.json.write_text(text + "\n")
