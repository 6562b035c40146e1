"""The benchmark's command line."""

import argparse
import dataclasses
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench import report
from bench.filters import matching
from bench.load import measure_load
from bench.measure import BASELINE, RunResult, Setup, measure_compile, measure_runs
from bench.publish import publish
from bench.tables import COLD_ROWS, LOAD_ROWS, MODELS, ROWS, TABLES
from bench.verify import CHECKS, verify
from bench.workloads import BenchError

PEERS = list(MODELS.peers)
# Enough to steer by while tuning.
QUICK_ROUNDS = 7


def parse_arguments() -> argparse.Namespace:
    names = [*ROWS, *COLD_ROWS, *LOAD_ROWS]
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description="Time Tenweld beside its peers. It needs a quiet machine.",
        epilog="\n  ".join(["rows:", *names]) + "\n  ".join(["\n\nwith --verify:", *CHECKS]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "filters",
        nargs="*",
        metavar="ROW",
        help=f"part of a name, or one of {', '.join(TABLES)} (default: all)",
    )
    parser.add_argument("--threads", type=int, default=2, metavar="N", help="default: 2")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results there")
    parser.add_argument(
        "--peer", action="append", choices=PEERS, help="time this peer (default: all)"
    )
    parser.add_argument(
        "--publish", action="store_true", help="time all rows, and write docs/performance.md"
    )
    parser.add_argument(
        "--avx2", action="store_true", help="beside PyTorch, with both held to AVX2"
    )
    parser.add_argument("--quick", action="store_true", help="fewer rounds, and rougher ratios")
    parser.add_argument(
        "--against",
        type=Path,
        metavar="BUILD",
        help="time the Tenweld in another build folder, or a copy of one, and only the peers named",
    )
    parser.add_argument(
        "--verify",
        action="store_true",
        help="time no calls; check whole models against ONNX Runtime at several shapes",
    )
    args = parser.parse_args()

    if args.publish and (
        args.filters or args.peer or args.against or args.quick or args.avx2 or args.verify
    ):
        parser.error("--publish needs all rows and peers at their best, timed in full")
    if args.threads < 1:
        parser.error("--threads must be at least 1")
    if args.against and not (args.against / "python" / "tenweld").is_dir():
        parser.error(f"{args.against} is not a build: it has no python/tenweld")
    if args.verify:
        names = list(CHECKS)
    tables = {} if args.verify else TABLES
    chosen: set[str] = set()
    for part in args.filters or [""]:
        chosen.update(tables[part].rows if part in tables else matching(parser, [part], names))
    args.rows = [name for name in names if name in chosen]
    return args


def report_failure(row: str, error: BenchError) -> dict[str, Any]:
    report.print_line(row, [], f"FAILED: {error}")
    return {"row": row, "error": str(error)}


def measure_table(title: str, rows: list[str], setup: Setup) -> list[dict[str, Any]]:
    report.print_run_header(title, setup)
    records = []
    for result in measure_runs(rows, setup):
        if isinstance(result, RunResult):
            report.print_run(result, setup)
            records.append(dataclasses.asdict(result))
        else:
            records.append(report_failure(*result))
    report.print_mean([record["ratio"] for record in records if "ratio" in record])
    return records


def measure_rows(
    rows: list[str], setup: Setup, measure: Callable[[str, Setup], Any], show: Callable[[Any], None]
) -> list[dict[str, Any]]:
    """A row that fails does not stop the others."""
    records = []
    for row in rows:
        try:
            result = measure(row, setup)
        except BenchError as error:
            records.append(report_failure(row, error))
        else:
            show(result)
            records.append(dataclasses.asdict(result))
    return records


def main() -> int:
    args = parse_arguments()
    # Only the rows that time compiling use a cache, and that is an empty one of their own.
    os.environ["TENWELD_CACHE_MB"] = "0"
    if args.verify:
        return 0 if verify(args.rows, args.threads) else 1

    setup = Setup(args.threads, args.peer or (["torch"] if args.avx2 else PEERS), avx2=args.avx2)
    if args.against:
        rivals = [BASELINE, *(args.peer or [])]
        setup = dataclasses.replace(setup, rivals=rivals, baseline=args.against.resolve())
    if args.quick:
        setup = dataclasses.replace(setup, rounds=QUICK_ROUNDS, repeats=1)
    machine = report.describe_machine(setup)
    report.print_machine(machine)
    report.print_legend(setup)

    records = []
    for table in TABLES.values():
        if rows := [row for row in args.rows if row in table.rows]:
            rivals = list(setup.rivals if args.peer or args.against or args.avx2 else table.peers)
            records += measure_table(table.title, rows, dataclasses.replace(setup, rivals=rivals))
    if rows := [row for row in args.rows if row in COLD_ROWS]:
        report.print_compile_header()
        records += measure_rows(rows, setup, measure_compile, report.print_compile)
    if rows := [row for row in args.rows if row in LOAD_ROWS]:
        report.print_load_header()
        records += measure_rows(rows, setup, measure_load, report.print_load)
    results = {"machine": machine, "rows": records}
    if args.json:
        args.json.write_text(json.dumps(results, indent=2) + "\n")
    if any("error" in record for record in records):
        return 1
    if args.publish:
        publish(results)
    return 0


if __name__ == "__main__":
    sys.exit(main())
