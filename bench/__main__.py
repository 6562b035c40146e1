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
from bench.load import measure_load
from bench.measure import BASELINE, Setup, measure_compile, measure_run
from bench.rows import COMPILE_ROWS, LOAD_ROWS, ROWS
from bench.verify import CHECKS, verify
from bench.workloads import BenchError

PEERS = ["onnxruntime", "torch"]


def parse_arguments() -> argparse.Namespace:
    names = [*ROWS, *COMPILE_ROWS, *LOAD_ROWS]
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description="Time Tenweld beside ONNX Runtime and PyTorch. It needs a quiet machine.",
        epilog="\n  ".join(["rows:", *names]) + "\n  ".join(["\n\nwith --verify:", *CHECKS]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("filters", nargs="*", metavar="ROW", help="part of a name (default: all)")
    parser.add_argument("--threads", type=int, default=2, metavar="N", help="default: 2")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results there")
    parser.add_argument(
        "--peer", action="append", choices=PEERS, help="time this peer (default: all)"
    )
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

    if args.threads < 1:
        parser.error("--threads must be at least 1")
    if args.against and not (args.against / "python" / "tenweld").is_dir():
        parser.error(f"{args.against} is not a build: it has no python/tenweld")
    if args.verify:
        names = list(CHECKS)
    for part in args.filters:
        if not any(part in name for name in names):
            parser.error(f"no row has '{part}' in its name; --help lists them")
    args.rows = [name for name in names if any(part in name for part in args.filters or [""])]
    return args


def measure_rows(
    rows: list[str], setup: Setup, measure: Callable[[str, Setup], Any], show: Callable[[Any], None]
) -> list[dict[str, Any]]:
    """A row that fails does not stop the others."""
    records = []
    for row in rows:
        try:
            result = measure(row, setup)
        except BenchError as error:
            report.print_line(row, [], f"FAILED: {error}")
            records.append({"row": row, "error": str(error)})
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

    if args.against:
        setup = Setup(args.threads, [BASELINE, *(args.peer or [])], args.against.resolve())
    else:
        setup = Setup(args.threads, args.peer or PEERS)
    machine = report.describe_machine(setup)
    report.print_machine(machine)

    records = []
    if rows := [row for row in args.rows if row in ROWS]:
        report.print_run_header(setup)
        records += measure_rows(rows, setup, measure_run, report.print_run)
    if rows := [row for row in args.rows if row in COMPILE_ROWS]:
        report.print_compile_header()
        records += measure_rows(rows, setup, measure_compile, report.print_compile)
    if rows := [row for row in args.rows if row in LOAD_ROWS]:
        report.print_load_header()
        records += measure_rows(rows, setup, measure_load, report.print_load)
    if args.json:
        args.json.write_text(json.dumps({"machine": machine, "rows": records}, indent=2) + "\n")
    return 1 if any("error" in record for record in records) else 0


if __name__ == "__main__":
    sys.exit(main())
