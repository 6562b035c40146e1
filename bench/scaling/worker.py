"""Compiles one graph, saves it and loads it, and prints the seconds and bytes that this took.

It is a process of its own, without the onnx package, so that its peak memory is the compiler's.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import tenweld
from bench.cold_start import peak_resident_bytes
from bench.scaling.traces import TRACES


def build(source: str, nodes: int, folder: Path, **options: Any) -> tuple[float, Path]:
    """The CPU time of all threads, and the .twm file. `source` is a path, or one of `TRACES`."""
    compiled = folder / "model.twm"
    start = time.process_time()
    graph = TRACES[source](nodes) if source in TRACES else source
    tenweld.compile(graph, ahead_of_time=True, **options).save(compiled)
    if options.get("device", "cpu") == "cpu":
        tenweld.load(compiled)
    return time.process_time() - start, compiled


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("source")
    parser.add_argument("nodes", type=int)
    for option in ("--device", "--arch", "--precision"):
        parser.add_argument(option, default=argparse.SUPPRESS)
    before = peak_resident_bytes()
    with tempfile.TemporaryDirectory() as folder:
        seconds, _ = build(folder=Path(folder), **vars(parser.parse_args()))
    print(seconds, peak_resident_bytes() - before)


if __name__ == "__main__":
    main()
