"""Turns a row into a result: who takes part, and what their times mean."""

import dataclasses
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

import tenweld
from bench.contest import run_contest
from bench.engines import Entrant
from bench.rows import COMPILE_ROWS, ROWS
from bench.worker import environment_for
from bench.workloads import PLAIN, ROOT, BenchError

TENWELD = "tenweld"
# Another build of Tenweld, as a rival.
BASELINE = "baseline"
# A second process of the first rival, whose ratio to the first shows the noise.
TWIN = "twin"

COLD_STARTS = 5


@dataclasses.dataclass(frozen=True)
class Setup:
    threads: int
    # Packages of peers, or `BASELINE`.
    rivals: Sequence[str]
    baseline: Path | None = None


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
    rivals: dict[str, Rival]
    # The lowest of the rivals' ratios.
    ratio: float
    noise: float
    # Sets of fresh processes.
    repeats: int
    flops: int
    bytes: int
    # "arithmetic" or "memory": whichever takes longer at the measured ceilings.
    limit: str
    ceiling_per_second: float
    share_of_ceiling: float


@dataclasses.dataclass(frozen=True)
class ColdStart:
    compile_seconds: float
    first_run_seconds: float
    peak_bytes: float


@dataclasses.dataclass(frozen=True)
class CompileResult:
    row: str
    file_bytes: int
    # The medians, for `TENWELD` and any `BASELINE`.
    builds: dict[str, ColdStart]


def entrants_for(
    rival: str, row: str, files: Mapping[str, Path], setup: Setup
) -> dict[str, Entrant]:
    """One for each form that the rival can run."""
    if rival == BASELINE:
        return {PLAIN: Entrant(TENWELD, row, files[PLAIN], setup.threads, setup.baseline)}
    forms = files if rival == "onnxruntime" else [PLAIN]
    return {form: Entrant(rival, row, files[form], setup.threads) for form in forms}


def measure_run(row: str, setup: Setup) -> RunResult:
    workload = ROWS[row]
    with tempfile.TemporaryDirectory() as folder:
        files = workload.onnx_files(Path(folder))
        forms = {rival: entrants_for(rival, row, files, setup) for rival in setup.rivals}
        entrants = {TENWELD: Entrant(TENWELD, row, files[PLAIN], setup.threads)}
        for rival in forms:
            entrants |= {f"{rival}/{form}": entrant for form, entrant in forms[rival].items()}
        twinned = f"{setup.rivals[0]}/{PLAIN}"
        entrants[TWIN] = entrants[twinned]

        # The machine's speed changes, and a ceiling is what it does at its fastest.
        ceilings = [tenweld.measure_ceilings(setup.threads)]
        timings = run_contest(entrants)
        ceilings.append(tenweld.measure_ceilings(setup.threads))

    rivals = {}
    for rival in forms:
        ratio, form = min((timings.ratio(f"{rival}/{f}", TENWELD), f) for f in forms[rival])
        rivals[rival] = Rival(form, timings.seconds(f"{rival}/{form}"), ratio)

    input_bytes = sum(value.nbytes for value in workload.make_inputs().values())
    traffic = input_bytes + workload.constant_bytes() + timings.output_bytes
    work = {
        "arithmetic": (workload.flops(), max(each.flops_per_second for each in ceilings)),
        "memory": (traffic, max(each.bytes_per_second for each in ceilings)),
    }
    least_seconds, limit = max((amount / rate, name) for name, (amount, rate) in work.items())
    return RunResult(
        row=row,
        seconds=timings.seconds(TENWELD),
        rivals=rivals,
        ratio=min(rival.ratio for rival in rivals.values()),
        noise=timings.ratio(TWIN, twinned),
        repeats=len(timings.repeats),
        flops=workload.flops(),
        bytes=traffic,
        limit=limit,
        ceiling_per_second=work[limit][1],
        share_of_ceiling=least_seconds / timings.seconds(TENWELD),
    )


def cold_start(model: Path, inputs: Path, threads: int, build: Path | None) -> ColdStart:
    with tempfile.TemporaryDirectory() as empty_cache:
        process = subprocess.run(
            [sys.executable, "-m", "bench.cold_start", model, inputs, str(threads)],
            cwd=ROOT,
            env=environment_for(build) | {"TENWELD_CACHE_DIR": empty_cache, "TENWELD_CACHE_MB": ""},
            stdout=subprocess.PIPE,
        )
    if process.returncode != 0:
        raise BenchError(f"{TENWELD} ended with status {process.returncode}")
    return ColdStart(**json.loads(process.stdout))


def measure_compile(row: str, setup: Setup) -> CompileResult:
    workload = COMPILE_ROWS[row]
    builds: dict[str, Path | None] = {TENWELD: None}
    if setup.baseline:
        builds[BASELINE] = setup.baseline
    samples: dict[str, list[tuple[float, ...]]] = {label: [] for label in builds}
    with tempfile.TemporaryDirectory() as folder:
        model = workload.onnx_files(Path(folder))[PLAIN]
        inputs = Path(folder) / "inputs.npz"
        np.savez(inputs, allow_pickle=False, **workload.make_inputs())
        for _ in range(COLD_STARTS):
            for label, build in builds.items():
                cost = cold_start(model, inputs, setup.threads, build)
                samples[label].append(dataclasses.astuple(cost))
        file_bytes = model.stat().st_size
    medians = {
        label: ColdStart(*map(statistics.median, zip(*costs, strict=True)))
        for label, costs in samples.items()
    }
    return CompileResult(row, file_bytes, medians)
