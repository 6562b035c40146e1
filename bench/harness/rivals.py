"""Measures a workload on a CPU beside its rivals: who takes part, and what their times mean."""

import dataclasses
import functools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

import tenweld
from bench import BenchError
from bench.harness.contest import ROUNDS, SHORT_CALL_REPEATS, Entrant, Field, Timings
from bench.harness.engines import HELD_TO_AVX2, Job
from bench.harness.worker import environment_for
from bench.workloads.workload import PLAIN, Workload

TENWELD = "tenweld"
# Another build of Tenweld, as a rival.
BASELINE = "baseline"
# A second process of the first rival, whose ratio to the first shows the noise.
TWIN = "twin"

# Measurements of the ceilings before the first row. Each row adds one, and the best so far counts.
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


def entrants_for(
    workload: Callable[[], Workload], folder: Path, setup: Setup
) -> dict[str, Entrant]:
    """Tenweld, each rival on each form that it may prefer, and the twin."""
    files = workload().onnx_files(folder)

    def entrant(rival: str, form: str) -> Entrant:
        engine, build = (TENWELD, setup.baseline) if rival == BASELINE else (rival, None)
        job = Job(engine, workload, files[form], setup.threads, setup.avx2)
        environment = environment_for(build) | (HELD_TO_AVX2 if setup.avx2 else {})
        return Entrant(engine, job.load, environment)

    entrants = {TENWELD: entrant(TENWELD, PLAIN)}
    for rival in setup.rivals:
        for form in files if rival == "onnxruntime" else [PLAIN]:
            entrants[f"{rival}/{form}"] = entrant(rival, form)
    return entrants | {TWIN: entrant(setup.rivals[0], PLAIN)}


def measure_runs(
    rows: Sequence[str], row_named: Callable[[str], Workload], setup: Setup
) -> Iterator[tuple[str, RunResult | BenchError]]:
    """Gives each row as soon as it is finished. One that fails does not stop the others."""
    unfinished = list(rows)
    so_far: dict[str, Timings] = {}
    ceilings = [tenweld.measure_ceilings(setup.threads) for _ in range(CEILING_PROBES)]
    while unfinished:
        with Field(setup.rounds) as field:
            for row in list(unfinished):
                workload = functools.partial(row_named, row)
                try:
                    with tempfile.TemporaryDirectory() as folder:
                        played = field.play(entrants_for(workload, Path(folder), setup))
                    timings = so_far[row] = so_far[row].then(played) if row in so_far else played
                    if timings.is_short() and len(timings.repeats) < setup.repeats:
                        continue
                    ceilings.append(tenweld.measure_ceilings(setup.threads))
                    yield row, to_result(row, workload(), timings, ceilings, setup)
                except BenchError as error:
                    yield row, error
                unfinished.remove(row)


def to_result(
    row: str, workload: Workload, timings: Timings, ceilings: list[tenweld.Ceilings], setup: Setup
) -> RunResult:
    labels = timings.repeats[0]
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
