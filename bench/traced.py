"""Times `tenweld.jit` beside NumPy and PyTorch, by the method of contest.py.

PYTHONPATH=build/python .venv-bench/bin/python -m bench.traced [ROW...]
"""

import argparse
import os
import statistics
import subprocess
import sys
from pathlib import Path

from bench.contest import ROUNDS, Field, Timings
from bench.traced_rows import ROWS, TracedEntrant
from bench.workloads import ROOT

REPEATS = 3
CHAIN_COMPILES_IN_SECONDS = 0.1

FIRST_CALL = """
import sys, time, tenweld
from bench.traced_rows import ROWS
call = ROWS[sys.argv[1]].load("tenweld", int(sys.argv[2]))
start = time.perf_counter()
call()
print(time.perf_counter() - start)
"""


def time_first_call(row: str, threads: int) -> float:
    """Tracing, compiling and one run, in a fresh process with the compile cache off."""
    command = [sys.executable, "-c", FIRST_CALL, row, str(threads)]
    environment = {**os.environ, "TENWELD_CACHE_MB": "0"}
    return float(subprocess.check_output(command, cwd=ROOT, env=environment))


def report(name: str, timings: Timings, first_call: float) -> bool:
    """Prints a row, and returns whether it has met its targets."""
    targets = ROWS[name].targets
    is_quick = name == "training" or first_call <= CHAIN_COMPILES_IN_SECONDS
    print(f"{name}: {timings.seconds('tenweld') * 1e6:.0f} µs")
    print(f"  first call    {first_call * 1e3:6.0f} ms{'' if is_quick else '  MISSED'}")
    ratios = {peer: timings.ratio(peer, "tenweld") for peer in targets}
    for peer, ratio in ratios.items():
        verdict = f"target {targets[peer]}×{'' if ratio >= targets[peer] else '  MISSED'}"
        print(f"  {peer:13} {timings.seconds(peer) * 1e6:6.0f} µs  {ratio:5.2f}×  {verdict}")
    return is_quick and all(ratios[peer] >= targets[peer] for peer in targets)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)} (default: all)")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=REPEATS, help="sets of fresh processes")
    args = parser.parse_args()
    if unknown := set(args.rows) - set(ROWS):
        parser.error(f"unknown row {unknown.pop()}")

    met = []
    for name in args.rows or ROWS:
        engines = ["tenweld", *ROWS[name].targets]
        entrants = {each: TracedEntrant(each, name, Path(), args.threads) for each in engines}
        repeats, first_calls = [], []
        for _ in range(args.repeats):
            with Field(ROUNDS) as field:
                timings = field.play(entrants)
            repeats += timings.repeats
            first_calls.append(time_first_call(name, args.threads))
        all_timings = Timings(repeats, timings.output_bytes)
        met.append(report(name, all_timings, statistics.median(first_calls)))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
