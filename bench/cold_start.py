"""Compiles a model and runs it a few times, and prints the cost as JSON.

    python -m bench.cold_start MODEL INPUTS.npz THREADS

It imports nothing but what a user's program would, since all of that counts as its memory.
"""

import json
import sys
import time
import timeit
from pathlib import Path

import numpy as np

import tenweld


def peak_resident_bytes() -> int:
    # getrusage would also count the parent's memory, from before exec.
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:"))


def main() -> None:
    model_file, inputs_file, threads = sys.argv[1:]
    inputs = dict(np.load(inputs_file))
    start = time.perf_counter()
    model = tenweld.compile(model_file, threads=int(threads))
    compiled = time.perf_counter()
    model.run(inputs)
    first_run = time.perf_counter() - compiled
    later_runs = timeit.repeat(lambda: model.run(inputs), number=1, repeat=3)
    cost = {
        "compile_seconds": compiled - start,
        "first_run_seconds": first_run,
        "later_run_seconds": min(later_runs),
        "peak_bytes": peak_resident_bytes(),
    }
    json.dump(cost, sys.stdout)


if __name__ == "__main__":
    main()
