"""Small graphs of every operator family, beside the better of ONNX Runtime and PyTorch."""

import argparse
import dataclasses
import functools
import os
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx

from bench.harness import machine
from bench.harness.contest import Entrant, Field
from bench.harness.engines import Job
from bench.harness.options import add_rows, add_threads
from bench.harness.report import DETAILS, Cells, Report, duration, judged, times, widest
from bench.workloads.sweep import FAMILIES, ROWS, row_named
from bench.workloads.workload import PLAIN

ROUNDS = 5
MEAN_TARGET, FLOOR = 1.6, 1 / 1.5
PEERS = ["onnxruntime", "torch"]
FIXED, BATCH, NAMED = FORMS = ["Fixed", "Named batch", "All named"]


def add_options(parser: argparse.ArgumentParser) -> None:
    add_rows(parser, ROWS, FAMILIES)
    add_threads(parser)


def with_names(file: Path, form: str) -> Path:
    """A copy in which sizes are names. An axis of 1 may broadcast, so it stays, unless a batch."""
    model = onnx.load(file)
    shapes = [each.type.tensor_type.shape.dim for each in model.graph.input]
    batch = shapes[0][0].dim_value
    for shape in shapes:
        for axis, dim in enumerate(shape):
            if axis == 0 and dim.dim_value == batch:
                dim.dim_param = "batch"
            elif form == NAMED and dim.dim_value > 1:
                dim.dim_param = f"axis{axis}_{dim.dim_value}"
    del model.graph.value_info[:]
    model.graph.output[0].type.tensor_type.ClearField("shape")
    onnx.save(model, copy := file.with_stem(form))
    return copy


@dataclasses.dataclass
class Measurer:
    field: Field
    threads: int
    ratios: list[dict[str, float]] = dataclasses.field(default_factory=list)

    def lines(self, name: str) -> Iterator[Cells]:
        def entrant(engine: str, file: Path) -> Entrant:
            job = Job(engine, functools.partial(row_named, name), file, self.threads)
            return Entrant(engine, job.load)

        with tempfile.TemporaryDirectory() as folder:
            fixed = ROWS[name].onnx_files(Path(folder))[PLAIN]
            files = {FIXED: fixed} | {form: with_names(fixed, form) for form in (BATCH, NAMED)}
            timings = self.field.play(
                {form: entrant("tenweld", file) for form, file in files.items()}
                | {peer: entrant(peer, fixed) for peer in PEERS}
            )
        best = min((peer for peer in PEERS if peer in timings.repeats[0]), key=timings.seconds)
        self.ratios.append({form: timings.ratio(best, form) for form in FORMS})
        yield {
            "Tenweld": duration(timings.seconds(FIXED)),
            **{form: judged(ratio) for form, ratio in self.ratios[-1].items()},
            DETAILS: f"{best} {duration(timings.seconds(best))}",
        }

    def summary(self, form: str) -> Iterator[Cells]:
        ratios = [each[form] for each in self.ratios]
        yield {
            "Geometric mean": judged(statistics.geometric_mean(ratios), MEAN_TARGET),
            "Target": times(MEAN_TARGET),
            "Lowest row": judged(min(ratios), FLOOR),
            "Over 1.5 times slower": f"{sum(each < FLOOR for each in ratios)} of {len(ratios)}",
        }


def run(args: argparse.Namespace, report: Report) -> None:
    os.environ["TENWELD_CACHE_MB"] = "0"
    report.section("A sweep of small graphs")
    report.text(f"`./dev bench sweep`: {machine.describe_cpu(PEERS, args.threads)}")
    report.text(
        "A ratio is the better peer's time over Tenweld's. The peers always get fixed sizes, and"
        " Tenweld's time is that for fixed sizes too. No row should be over 1.5 times slower."
    )
    columns = {"Row": widest(args.rows), "Tenweld": 9, **dict.fromkeys(FORMS, 11), DETAILS: 0}
    with Field(ROUNDS) as field:
        measurer = Measurer(field, args.threads)
        report.table(columns, ((name, measurer.lines(name)) for name in args.rows))
    if measurer.ratios:
        titles = ["Sizes", "Geometric mean", "Target", "Lowest row", "Over 1.5 times slower"]
        report.table(dict.fromkeys(titles, 11), ((form, measurer.summary(form)) for form in FORMS))
