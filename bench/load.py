"""The time to load a model: Tenweld its compiled file, and ONNX Runtime the ONNX file.

    python -m bench.load ENGINE FILE ROW THREADS

prints one process's times as JSON. The first run is timed too, since a mapped file is read then.
"""

import dataclasses
import json
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import tenweld
from bench.engines import onnxruntime_session
from bench.fresh import json_from, medians_of
from bench.measure import TENWELD, Setup
from bench.tables import LOAD_ROWS
from bench.workloads import PLAIN

RIVAL = "onnxruntime"


@dataclasses.dataclass(frozen=True)
class Load:
    seconds: float
    first_run_seconds: float


@dataclasses.dataclass(frozen=True)
class LoadResult:
    row: str
    # The medians.
    engines: dict[str, Load]
    # The rival's time to load over Tenweld's.
    ratio: float


def load_here(engine: str, file: Path, row: str, threads: int) -> Load:
    inputs = LOAD_ROWS[row].make_inputs()
    import_module(engine)
    start = time.perf_counter()
    if engine == TENWELD:
        model = tenweld.load(file, threads=threads)
        loaded = time.perf_counter()
        model.run(inputs)
    else:
        session = onnxruntime_session(file, threads)
        loaded = time.perf_counter()
        session.run(None, inputs)
    return Load(loaded - start, time.perf_counter() - loaded)


def measure_load(row: str, setup: Setup) -> LoadResult:
    with tempfile.TemporaryDirectory() as folder:
        source = LOAD_ROWS[row].onnx_files(Path(folder))[PLAIN]
        files = {TENWELD: Path(folder) / "model.twm", RIVAL: source}
        tenweld.compile(source).save(files[TENWELD])
        costs = medians_of(
            files, lambda each: json_from(each, "bench.load", each, files[each], row, setup.threads)
        )
    medians = {engine: Load(**cost) for engine, cost in costs.items()}
    return LoadResult(row, medians, medians[RIVAL].seconds / medians[TENWELD].seconds)


def main() -> None:
    engine, file, row, threads = sys.argv[1:]
    json.dump(dataclasses.asdict(load_here(engine, Path(file), row, int(threads))), sys.stdout)


if __name__ == "__main__":
    main()
