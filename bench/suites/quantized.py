"""Quantised files beside ONNX Runtime and OpenVINO, and f32 files with a lower --precision."""

import argparse
import dataclasses
import functools
import os
import statistics
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench import Arrays, BenchError
from bench.harness import machine
from bench.harness.checks import relative_distance
from bench.harness.cold_start import compile_and_save
from bench.harness.contest import Field, Timings
from bench.harness.options import add_rows, add_threads
from bench.harness.report import (
    DETAILS,
    Cells,
    Report,
    duration,
    judged,
    limited,
    megabytes,
    times,
    widest,
)
from bench.harness.sessions import Session
from bench.workloads.quantized_rows import CONVERTED, FILES, Converted, Row
from bench.workloads.quantized_shapes import SHAPES

ROUNDS = 9
# The entrants' labels, which are also the titles of their columns.
TENWELD, RIVAL, SATURATING, OPENVINO = "Tenweld", "ONNX Runtime", "Its default", "OpenVINO"
OWN_F32, RIVAL_F32, OPENVINO_BF16 = "Own f32", "ONNX Runtime's f32", "OpenVINO's bf16"

MEAN_TARGET, FLOOR = 1.5, 1.1
MOST_DISTANCE, MOST_SIZE, MOST_COMPILE_SECONDS = 1.25, 1.15, 3
LEAST_COSINE = 0.99
INT8_TARGET, BF16_TARGET = 3, 1.6
# A row is not timed if it is this many times as far from f32 as ONNX Runtime is, or, with
# --precision, if its error is this share of the output's norm.
WRONG_RATIO, WRONG_DISTANCE = 2, 0.5

LEGEND = f"""\
A ratio under an engine's name is its time over Tenweld's. "Distance" is the norm of the first
output's difference from the f32 original, over that output's norm, and "Over the peer's" divides it
by ONNX Runtime's. "Size" is that of the .twm file over the ONNX file's. A whole file's targets are
{FLOOR}× for each time, and at most {MOST_DISTANCE}× for the distance, {MOST_SIZE}× for the size and
{MOST_COMPILE_SECONDS} s to compile."""
WITHOUT_VNNI = f"""\
Without VNNI, ONNX Runtime's products of bytes can saturate. "{RIVAL}" is its exact mode, which the
targets refer to, and "{SATURATING}" the other."""

Outputs = list[NDArray[Any]]


def add_options(parser: argparse.ArgumentParser) -> None:
    groups = {"files": [*FILES], "precisions": [*CONVERTED], "shapes": [*SHAPES]}
    add_rows(parser, [*FILES, *CONVERTED, *SHAPES], groups)
    add_threads(parser)
    parser.add_argument("--no-openvino", action="store_true", help="it is slow to load a decoder")


def bytes_of(onnx_file: Path) -> int:
    """With the external data, whose file's name starts with the model's."""
    return sum(each.stat().st_size for each in onnx_file.parent.glob(f"{onnx_file.name}*"))


def check_shapes(outputs: Mapping[str, Outputs]) -> None:
    """Quantised engines round apart, so their values are judged by the distance from f32."""
    shapes = {label: arrays[0].shape for label, arrays in outputs.items()}
    if len(set(shapes.values())) > 1 or not np.isfinite(outputs[TENWELD][0]).all():
        raise BenchError(f"the first output is not finite, or its shapes differ: {shapes}")


def compile_cell(seconds: float) -> str:
    return limited(duration(seconds), seconds <= MOST_COMPILE_SECONDS)


def embedding_cosines(actual: Outputs, expected: Outputs) -> list[float]:
    embeddings = (np.array([each[0].mean(axis=0) for each in side]) for side in (actual, expected))
    ours, theirs = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in embeddings)
    return list((ours * theirs).sum(axis=1))


@dataclasses.dataclass
class Measurer:
    field: Field
    threads: int
    with_openvino: bool
    # ONNX Runtime's time over Tenweld's, for each call of the current table.
    ratios: list[float] = dataclasses.field(default_factory=list)

    def compile(self, source: Path, folder: Path, precision: str = "f32") -> tuple[Session, float]:
        compiled = folder / f"{precision}.twm"
        task = functools.partial(compile_and_save, source, compiled, self.threads, precision)
        seconds = self.field.ask("compiler", task)
        return Session("tenweld", compiled, self.threads), seconds

    def outputs(self, label: str, session: Session, samples: list[Arrays]) -> Outputs:
        outputs: Outputs = self.field.ask(label, functools.partial(session.first_outputs, samples))
        return outputs

    def can_run(self, label: str, session: Session, calls: Mapping[str, Arrays]) -> bool:
        try:
            return bool(self.outputs(label, session, list(calls.values())))
        except BenchError as error:
            print(str(error).partition("Traceback")[0], file=sys.stderr)
            return False

    def time(self, sessions: Mapping[str, Session], inputs: Arrays) -> Timings:
        entrants = {label: session.entrant(inputs) for label, session in sessions.items()}
        return self.field.play(entrants, check_shapes)

    def file_lines(self, row: Row, is_whole: bool) -> Iterator[Cells]:
        with tempfile.TemporaryDirectory() as folder:
            file, original = row.files(Path(folder))
            ours, seconds = self.compile(file, Path(folder))
            peer = Session("onnxruntime", file, self.threads, is_exact=not machine.has_vnni())
            samples, calls = row.samples(), row.calls()
            expected = self.outputs(RIVAL, Session("onnxruntime", original, self.threads), samples)
            sessions = {TENWELD: ours, RIVAL: peer}
            distance, theirs = (
                relative_distance(self.outputs(label, session, samples), expected)
                for label, session in sessions.items()
            )
            if not distance <= WRONG_RATIO * theirs:
                raise BenchError(f"it is {distance:.3g} from f32, and ONNX Runtime {theirs:.3g}")
            size = ours.file.stat().st_size / bytes_of(file)
            once = {
                "Distance": f"{distance:.3g}",
                "Over the peer's": limited(
                    f"{distance / theirs:.2f}×", distance <= MOST_DISTANCE * theirs
                ),
                "Size": limited(f"{size:.2f}×", size <= MOST_SIZE),
                "Compile": compile_cell(seconds),
            }

            if peer.is_exact:
                sessions[SATURATING] = dataclasses.replace(peer, is_exact=False)
            openvino = Session("openvino", file, self.threads)
            if is_whole and self.with_openvino and self.can_run(OPENVINO, openvino, calls):
                sessions[OPENVINO] = openvino
            for call, inputs in calls.items():
                timings = self.time(sessions, inputs)
                self.ratios.append(timings.ratio(RIVAL, TENWELD))
                cells = time_cells(timings, {RIVAL: FLOOR if is_whole else None})
                yield {"Call": call, OPENVINO: "cannot" * self.with_openvino, **cells, **once}
                once = {}

    def shape_lines(self, rows: Iterable[Row]) -> Iterator[Cells]:
        for row in rows:
            yield from self.file_lines(row, is_whole=False)

    def converted_lines(self, row: Converted) -> Iterator[Cells]:
        with tempfile.TemporaryDirectory() as folder:
            file, _ = row.model.files(Path(folder))
            ours, seconds = self.compile(file, Path(folder), row.precision)
            sessions = {
                TENWELD: ours,
                OWN_F32: self.compile(file, Path(folder))[0],
                RIVAL_F32: Session("onnxruntime", file, self.threads),
            }
            actual, expected = (
                self.outputs(label, sessions[label], row.model.samples())
                for label in (TENWELD, RIVAL_F32)
            )
            distance = relative_distance(actual, expected)
            if not distance <= WRONG_DISTANCE:
                raise BenchError(f"it is {distance:.3g} from f32")
            once = {
                "Distance": f"{distance:.3g}",
                "File": megabytes(ours.file.stat().st_size),
                "Compile": compile_cell(seconds),
            }
            if row.embeds:
                cosines = embedding_cosines(actual, expected)
                for title, cosine in ("Mean cosine", np.mean(cosines)), ("Lowest", min(cosines)):
                    once[title] = limited(f"{cosine:.4f}", bool(cosine >= LEAST_COSINE))

            targets: dict[str, float | None] = {}
            if row.precision == "int8" and machine.has_vnni():
                targets = {RIVAL_F32: INT8_TARGET}
            if row.precision == "bf16" and machine.has_bf16():
                targets = {OWN_F32: BF16_TARGET, OPENVINO_BF16: 1}
                if self.with_openvino:
                    sessions[OPENVINO_BF16] = Session("openvino", file, self.threads, False, "bf16")
            for call, inputs in row.model.calls().items():
                yield {"Call": call, **time_cells(self.time(sessions, inputs), targets), **once}
                once = {}

    def summary(self, target: float | None) -> str:
        mean, lowest = statistics.geometric_mean(self.ratios), min(self.ratios)
        wanted = f", for a target of {times(target)}" if target else ""
        return (
            f"Beside ONNX Runtime the geometric mean is {judged(mean, target)}{wanted}."
            f" The lowest ratio is {lowest:.2f}×."
        )


def time_cells(timings: Timings, targets: Mapping[str, float | None]) -> Cells:
    peers = [label for label in timings.repeats[0] if label != TENWELD]
    return {
        TENWELD: duration(timings.seconds(TENWELD)),
        **{peer: judged(timings.ratio(peer, TENWELD), targets.get(peer)) for peer in peers},
        DETAILS: ", ".join(duration(timings.seconds(peer)) for peer in peers),
    }


def run(args: argparse.Namespace, report: Report) -> None:
    os.environ["TENWELD_CACHE_MB"] = "0"
    packages = ["onnxruntime", *([] if args.no_openvino else ["openvino"])]
    features = f"{'With' if machine.has_vnni() else 'No'} VNNI, "
    features += f"and {'with' if machine.has_bf16() else 'no'} bf16."
    report.section("Quantised models" if machine.has_vnni() else "Quantised models without VNNI")
    report.text(
        f"`./dev bench quantized`: {machine.describe_cpu(packages, args.threads)} {features}"
    )
    report.text(LEGEND if machine.has_vnni() else f"{LEGEND}\n{WITHOUT_VNNI}")
    peers = {RIVAL: 17} | ({} if machine.has_vnni() else {SATURATING: 0})

    def table(title: str, rows: Mapping[str, Iterator[Cells]], columns: Mapping[str, int]) -> None:
        if chosen := [name for name in args.rows if name in rows]:
            report.text(f"### {title}")
            first = {"Row": widest(chosen), "Call": 15, TENWELD: 9}
            report.table({**first, **columns, DETAILS: 0}, ((name, rows[name]) for name in chosen))

    with Field(ROUNDS) as field:
        whole, small = (Measurer(field, args.threads, not args.no_openvino) for _ in range(2))
        costs = {"Distance": 0, "Over the peer's": 0, "Size": 0, "Compile": 9}
        rows = {name: whole.file_lines(row, is_whole=True) for name, row in FILES.items()}
        table("Quantised files", rows, peers | {OPENVINO: 0} | costs)
        if whole.ratios:
            report.text(whole.summary(MEAN_TARGET))

        rows = {name: whole.converted_lines(row) for name, row in CONVERTED.items()}
        titles = [OWN_F32, RIVAL_F32, *[OPENVINO_BF16] * machine.has_bf16()]
        titles += ["Distance", "Mean cosine", "Lowest", "File", "Compile"]
        table("f32 files with --precision", rows, dict.fromkeys(titles, 9))

        rows = {name: small.shape_lines(pair) for name, pair in SHAPES.items()}
        table("Small and odd shapes", rows, peers | {"Over the peer's": 0})
        if small.ratios:
            report.text(small.summary(None))
