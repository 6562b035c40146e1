"""Turns a row into a result: who takes part, and what their times mean."""

import dataclasses
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import tenweld
from bench.contest import ROUNDS, SHORT_CALL_REPEATS, Field, Rounds, Timings
from bench.engines import Entrant
from bench.fresh import json_from, medians_of
from bench.tables import COLD_ROWS, ROWS
from bench.worker import environment_for
from bench.workloads import PLAIN, BenchError

TENWELD = "tenweld"
# Another build of Tenweld, as a rival.
BASELINE = "baseline"
# A second process of the first rival, whose ratio to the first shows the noise.
TWIN = "twin"

# Before the first row. Each row adds one, and the best so far counts.
CEILING_PROBES = 3


@dataclasses.dataclass(frozen=True)
class Setup:
    threads: int
    # Packages of peers, or `BASELINE`.
    rivals: Sequence[str]
    baseline: Path | None = None
    avx2: bool = False
    rounds: int = ROUNDS
    repeats: int = SHORT_CALL_REPEATS


@dataclasses.dataclass(frozen=True)
class Rival:
    """A rival on the form of the row that it runs fastest."""

    form: str
    seconds: float
    # Its time over Tenweld's.
    ratio: float


@dataclasses.dataclass(frozen=True)
class RunResult:
    row: str
    seconds: float
    # Those that can run the row.
    rivals: dict[str, Rival]
    # The lowest of the rivals' ratios.
    ratio: float
    noise: float | None
    # Sets of fresh processes.
    repeats: int
    flops: int
    bytes: int
    # "arithmetic" or "memory": whichever takes longer at the measured ceilings.
    limit: str
    ceiling_per_second: float
    # In Tenweld's fastest turn, since a ceiling is what the machine does at its fastest.
    share_of_ceiling: float


@dataclasses.dataclass(frozen=True)
class ColdStart:
    compile_seconds: float
    first_run_seconds: float
    later_run_seconds: float
    peak_bytes: float


@dataclasses.dataclass(frozen=True)
class CompileResult:
    row: str
    # The medians, for `TENWELD` and any `BASELINE`.
    builds: dict[str, ColdStart]


def entrants_for(row: str, folder: Path, setup: Setup) -> dict[str, Entrant]:
    """Tenweld, each rival on each form that it may prefer, and the twin."""
    files = ROWS[row].onnx_files(folder)
    ours = Entrant(TENWELD, row, files[PLAIN], setup.threads, avx2=setup.avx2)
    entrants = {TENWELD: ours}
    for rival in setup.rivals:
        changes: dict[str, Any] = (
            {"build": setup.baseline} if rival == BASELINE else {"engine": rival}
        )
        for form in files if rival == "onnxruntime" else [PLAIN]:
            entrants[f"{rival}/{form}"] = dataclasses.replace(
                ours, onnx_file=files[form], **changes
            )
    return entrants | {TWIN: entrants[f"{setup.rivals[0]}/{PLAIN}"]}


def measure_runs(rows: Sequence[str], setup: Setup) -> Iterator[RunResult | tuple[str, BenchError]]:
    """Gives each row as soon as it is finished. One that fails does not stop the others."""
    repeats: dict[str, list[Rounds]] = {row: [] for row in rows}
    ceilings = [tenweld.measure_ceilings(setup.threads) for _ in range(CEILING_PROBES)]
    while repeats:
        with Field(setup.rounds) as field:
            for row in list(repeats):
                try:
                    with tempfile.TemporaryDirectory() as folder:
                        played = field.play(entrants_for(row, Path(folder), setup))
                    repeats[row] += played.repeats
                    timings = Timings(repeats[row], played.output_bytes)
                    if timings.is_short() and len(timings.repeats) < setup.repeats:
                        continue
                    ceilings.append(tenweld.measure_ceilings(setup.threads))
                    yield to_result(row, timings, ceilings, setup)
                except BenchError as error:
                    yield row, error
                del repeats[row]


def to_result(
    row: str, timings: Timings, ceilings: Sequence[tenweld.Ceilings], setup: Setup
) -> RunResult:
    workload, labels = ROWS[row], timings.repeats[0]
    rivals: dict[str, Rival] = {}
    for label in sorted(labels, key=timings.seconds, reverse=True):
        rival, _, form = label.partition("/")
        if form:
            rivals[rival] = Rival(form, timings.seconds(label), timings.ratio(label, TENWELD))
    if not rivals:
        raise BenchError("no rival can run it")

    inputs = workload.make_inputs().values()
    input_bytes = sum(value.nbytes for value in inputs)
    traffic = input_bytes + workload.constant_bytes() + timings.output_bytes
    # The ceiling is for f32, of which a vector holds twice as many.
    is_f64 = any(value.dtype == np.float64 for value in inputs)
    work = {
        "arithmetic": (
            workload.flops() * (2 if is_f64 else 1),
            max(each.flops_per_second for each in ceilings),
        ),
        "memory": (traffic, max(each.bytes_per_second for each in ceilings)),
    }
    least_seconds, limit = max((amount / rate, name) for name, (amount, rate) in work.items())
    return RunResult(
        row=row,
        seconds=timings.seconds(TENWELD),
        rivals=rivals,
        ratio=min(rival.ratio for rival in rivals.values()),
        noise=timings.ratio(TWIN, f"{setup.rivals[0]}/{PLAIN}") if TWIN in labels else None,
        repeats=len(timings.repeats),
        flops=workload.flops(),
        bytes=traffic,
        limit=limit,
        ceiling_per_second=work[limit][1],
        share_of_ceiling=least_seconds / timings.best_seconds(TENWELD),
    )


def cold_start(model: Path, inputs: Path, threads: int, build: Path | None) -> Any:
    with tempfile.TemporaryDirectory() as empty_cache:
        cache = {"TENWELD_CACHE_DIR": empty_cache, "TENWELD_CACHE_MB": ""}
        command = ["bench.cold_start", model, inputs, threads]
        return json_from(TENWELD, *command, environment=environment_for(build) | cache)


def measure_compile(row: str, setup: Setup) -> CompileResult:
    workload = COLD_ROWS[row]
    builds: dict[str, Path | None] = {TENWELD: None}
    if setup.baseline:
        builds[BASELINE] = setup.baseline
    with tempfile.TemporaryDirectory() as folder:
        model = workload.onnx_files(Path(folder))[PLAIN]
        inputs = Path(folder) / "inputs.npz"
        np.savez(inputs, allow_pickle=False, **workload.make_inputs())
        costs = medians_of(
            builds, lambda each: cold_start(model, inputs, setup.threads, builds[each])
        )
    return CompileResult(row, {label: ColdStart(**cost) for label, cost in costs.items()})
