"""Prints a table of the CPU time and the memory that compiling takes as graphs grow.

Further options are passed to the compiler: --device, --arch and --precision.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx

from bench.scaling.graphs import GRAPHS, make_graph
from bench.scaling.traces import TRACES

FAMILIES = [*GRAPHS, *TRACES]


def measure(family: str, nodes: int, options: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        source = family
        if family in GRAPHS:
            source = str(Path(folder, "model.onnx"))
            onnx.save(make_graph(family, nodes), source)
        printed = subprocess.check_output(
            [sys.executable, "-m", "bench.scaling.worker", source, str(nodes), *options],
            env={**os.environ, "TENWELD_CACHE_MB": "0"},
        )
    seconds, size = map(float, printed.split())
    return f"{seconds:.2f} s, {size / 1e6:.0f} MB"


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.scaling", description=__doc__)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES, metavar="F")
    parser.add_argument("--nodes", nargs="+", type=int, default=[1_000, 10_000, 100_000])
    arguments, options = parser.parse_known_args()
    print_row("Family", *(f"{nodes:,} nodes" for nodes in arguments.nodes))
    print_row("---", *["--:"] * len(arguments.nodes))
    for family in arguments.families:
        print_row(family, *(measure(family, nodes, options) for nodes in arguments.nodes))


if __name__ == "__main__":
    main()
