"""Files of many kinds, checked at five sizes and from C, and timed beside ONNX Runtime."""

import argparse
import dataclasses
import functools
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tenweld
from bench import Arrays, BenchError
from bench.harness import machine
from bench.harness.c_programs import as_bytes, build_c
from bench.harness.checks import relative_distance
from bench.harness.contest import Field
from bench.harness.engines import onnxruntime_session
from bench.harness.options import add_rows, add_threads
from bench.harness.report import DETAILS, Cells, Report, duration, judged, limited, times, widest
from bench.harness.sessions import Session
from bench.harness.timing import timed
from bench.harness.worker import in_fresh_process
from bench.workloads import stages
from bench.workloads.user_files import FILES, UserFile

ROUNDS = 9
TENWELD, RIVAL = "Tenweld", "ONNX Runtime"
MEAN_TARGET, MOST_COMPILE_SECONDS = 1.3, 5
# Relative to an output's norm.
TOLERANCE = 1e-3
# A quantised file may be this many times as far from its f32 original as it is in ONNX Runtime.
MOST_DISTANCE = 1.25

Outputs = list[NDArray[Any]]


def add_options(parser: argparse.ArgumentParser) -> None:
    add_rows(parser, FILES)
    add_threads(parser)


def peer_outputs(file: Path, calls: Sequence[Arrays], threads: int) -> list[Outputs]:
    session = onnxruntime_session(file, threads, {"session.x64quantprecision": "1"})
    names = [each.name for each in session.get_inputs()]
    return [session.run(None, {name: inputs[name] for name in names}) for inputs in calls]


def own_outputs(model: tenweld.Model, calls: Sequence[Arrays]) -> list[Outputs]:
    names = [each.name for each in model.inputs]
    return [list(model.run({name: inputs[name] for name in names}).values()) for inputs in calls]


def check_from_c(
    model: tenweld.Model, compiled: Path, calls: Sequence[Arrays], expected: list[Outputs]
) -> None:
    program = build_c(Path(__file__).with_name("run_saved.c"), compiled.parent, "tenweld_runtime")
    given = as_bytes(inputs[each.name] for inputs in calls for each in model.inputs)
    written = subprocess.run([program, compiled], input=given, stdout=subprocess.PIPE).stdout
    if written != as_bytes(array for outputs in expected for array in outputs):
        raise BenchError("the C program's outputs are not those of the JIT")


def in_order_of(expected: Outputs, actual: Outputs) -> Outputs:
    """A detector's outputs, rearranged so that each box is beside the nearest of its class."""
    if len(actual[0]) != len(expected[0]) or not len(actual[0]):
        return actual
    ours, theirs = (
        np.column_stack([side[0], *(each for each in side if each.dtype == np.int64)])
        for side in (actual, expected)
    )
    order = np.abs(theirs[:, np.newaxis] - ours).sum(axis=2).argmin(axis=1)
    return [each[order] for each in actual]


def distances(actual: list[Outputs], expected: list[Outputs]) -> NDArray[np.float64]:
    """For each output, over all calls."""
    sides = zip(zip(*actual, strict=True), zip(*expected, strict=True), strict=True)
    return np.array([relative_distance(ours, theirs) for ours, theirs in sides])


def staged(row: UserFile, calls: list[Arrays], folder: Path, threads: int) -> Callable[..., Path]:
    """Adds the original's tensors at the row's cuts to `calls`. The result cuts a file there."""
    exposed = folder / "exposed.onnx"
    stages.expose((row.original or row.source).file(), [*row.cuts], exposed)
    tensors = [outputs[-len(row.cuts) :] for outputs in peer_outputs(exposed, calls, threads)]
    samples = {name: [each[number] for each in tensors] for number, name in enumerate(row.cuts)}
    for number, inputs in enumerate(calls):
        calls[number] = {
            **inputs,
            **{stages.GIVEN + name: samples[name][number] for name in samples},
        }

    def cut(file: Path) -> Path:
        stages.expose(file, [*row.cuts], exposed)
        stages.cut(exposed, samples, output := folder / f"cut-{len(os.listdir(folder))}.onnx")
        return output

    return cut


def compile_and_check(name: str, compiled: Path, threads: int) -> tuple[float, str]:
    """The seconds to compile a row's file, and how far its outputs are from ONNX Runtime's."""
    row = FILES[name]
    file, calls = row.source.file(), list(row.calls().values())
    original = row.original.file() if row.original else file
    model, seconds = timed(lambda: tenweld.compile(file, threads=threads))
    actual = own_outputs(model, calls)
    if model.compilations != 1:
        raise BenchError(f"it was compiled {model.compilations} times")
    model.save(compiled)
    check_from_c(model, compiled, calls, actual)

    if row.cuts:
        cut = staged(row, calls, compiled.parent, threads)
        file, original = (cut(file), cut(original)) if row.original else [cut(file)] * 2
        actual = own_outputs(tenweld.compile(file, threads=threads), calls)
    expected = peer_outputs(original, calls, threads)
    if row.detects:
        actual = list(map(in_order_of, expected, actual))
    ours = distances(actual, expected)
    if not row.original:
        if not ours.max() <= TOLERANCE:
            raise BenchError(f"its outputs differ by {ours} of their norms")
        return seconds, f"{ours.max():.0e}"
    theirs = distances(peer_outputs(file, calls, threads), expected)
    ratio = (ours / np.maximum(theirs, TOLERANCE)).max()
    if not ratio <= MOST_DISTANCE:
        raise BenchError(f"its outputs are {ours} from f32, and ONNX Runtime's {theirs}")
    return seconds, f"{ratio:.2f}× the peer's"


@dataclasses.dataclass
class Measurer:
    field: Field
    threads: int
    ratios: list[float] = dataclasses.field(default_factory=list)

    def lines(self, name: str) -> Iterator[Cells]:
        row = FILES[name]
        with tempfile.TemporaryDirectory() as folder:
            compiled = Path(folder, "model.twm")
            check = functools.partial(compile_and_check, name, compiled, self.threads)
            seconds, difference = in_fresh_process(TENWELD, check)
            once = {
                "Compile": limited(duration(seconds), seconds <= MOST_COMPILE_SECONDS),
                "Difference": difference,
            }
            sessions = {
                TENWELD: Session("tenweld", compiled, self.threads),
                RIVAL: Session("onnxruntime", row.source.file(), self.threads),
            }
            for size, inputs in list(row.calls().items())[: row.timed]:
                entrants = {label: session.entrant(inputs) for label, session in sessions.items()}
                timings = self.field.play(entrants, check=lambda outputs: None)
                self.ratios.append(timings.ratio(RIVAL, TENWELD))
                yield {
                    "Size": size,
                    TENWELD: duration(timings.seconds(TENWELD)),
                    RIVAL: judged(self.ratios[-1], row.target),
                    "Target": times(row.target),
                    DETAILS: duration(timings.seconds(RIVAL)),
                    **once,
                }
                once = {}


def run(args: argparse.Namespace, report: Report) -> None:
    os.environ["TENWELD_CACHE_MB"] = "0"
    report.section("Files of many kinds")
    report.text(f"`./dev bench files`: {machine.describe_cpu(['onnxruntime'], args.threads)}")
    columns = {"Row": widest(args.rows), "Size": 9, TENWELD: 9, RIVAL: 17, "Target": 0}
    columns |= {"Compile": 9, "Difference": 0, DETAILS: 0}
    with Field(ROUNDS) as field:
        measurer = Measurer(field, args.threads)
        report.table(columns, ((name, measurer.lines(name)) for name in args.rows))
    if measurer.ratios:
        mean = statistics.geometric_mean(measurer.ratios)
        report.text(
            f"The geometric mean is {judged(mean, MEAN_TARGET)}, for a target of"
            f" {times(MEAN_TARGET)}. Each file should compile in {MOST_COMPILE_SECONDS} s."
        )
