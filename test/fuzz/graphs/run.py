"""Checks random graphs against NumPy, and shrinks each failure to a small file and its inputs.

    python test/fuzz/graphs/run.py --count 10000 --keep failures
    python test/fuzz/graphs/run.py --device opencl-pocl7
    python test/fuzz/graphs/run.py --first -1000

A negative seed gives a quantised ONNX model. One from 1,000,000 on gives an ONNX model with sizes
from data, branches and loops, and any other a graph in the IR.
It tests the build that the suite does: the one in `build/`, or in TENWELD_BUILD_DIR.
"""

import argparse
import collections
import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
    import conftest  # noqa: F401 (it puts the build on the paths)

import devices
import tenweld
from fuzz.graphs import bounds, hostile
from fuzz.graphs.dynamic_graph import DynamicGraph
from fuzz.graphs.graph import Graph
from fuzz.graphs.quantized_graph import QuantizedGraph
from fuzz.graphs.quantized_model import QuantizedModel
from fuzz.graphs.random_graph import RandomGraph

SECONDS = 120
LEVELS = ["x86-64-v3", "x86-64-v2", "x86-64-v4"]
FIRST_DYNAMIC = 1_000_000

AnyGraph = Graph | QuantizedModel | DynamicGraph


def arch_for(seed: int, device: str) -> str:
    return LEVELS[seed % 3] if device == "cpu" and devices.native_arch() in LEVELS else "native"


def what_runs(seed: int, device: str) -> str:
    return devices.what_runs(arch_for(seed, device)) if device == "cpu" else device


def compile_graph(graph: AnyGraph, device: str, arch: str) -> tenweld.Model:
    with tempfile.TemporaryDirectory() as folder:
        path, kernels = graph.save(Path(folder, "graph")), Path(folder, "kernels.mlir")
        if devices.runs_here(arch):
            return tenweld.compile(path, device=device, arch=arch, threads=2)
        # LLVM splits the vectors that are too wide for this processor.
        command = ["tenweld", "compile", path, f"--arch={arch}", "--emit=kernels", "-o", kernels]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            raise tenweld.Error(f"{result.stderr}exit status {result.returncode}")
        return tenweld.compile(kernels, threads=2)


def poison_for(expected: bounds.Bounds) -> np.ndarray:
    """As an output's memory, it shows up the elements that are never written."""
    is_float = expected.dtype in bounds.FLOATS
    poison = np.where(np.isnan(expected.low), 0, np.nan) if is_float else ~expected.low
    return np.asarray(poison).astype(bounds.DTYPES[expected.dtype])


def problem_with(graph: AnyGraph, device: str, arch: str) -> str | None:
    runs = [graph, *(graph.reruns() if isinstance(graph, DynamicGraph) else [])]
    try:
        model = compile_graph(graph, device, arch)
        for number, each in enumerate(runs):
            before = model.compilations
            problem = problem_in_run(model, each)
            # The importer may guess that an input is not empty.
            if model.compilations > before and all(x.size for x in each.inputs().values()):
                problem = "it was compiled again"
            if problem:
                return f"{problem}, in rerun {number}" if number else problem
    except tenweld.Error as error:
        return str(error)
    return None


@np.errstate(all="ignore")
def problem_in_run(model: tenweld.Model, graph: AnyGraph) -> str | None:
    inputs = {name: hostile.before_guard_page(data) for name, data in graph.inputs().items()}
    expected = graph.evaluate(graph.outputs)
    outputs = {f"y{n}": hostile.before_guard_page(poison_for(b)) for n, b in enumerate(expected)}
    model.run(inputs, outputs)
    for (name, actual), right in zip(outputs.items(), expected, strict=True):
        if departure := bounds.departure(actual, right):
            return f"{name} {departure}"
    return None


def graph_for(seed: int) -> AnyGraph:
    if seed >= FIRST_DYNAMIC:
        return DynamicGraph(seed)
    return RandomGraph(seed) if seed >= 0 else QuantizedGraph(-seed)


def variant(seed: int, outputs: Sequence[int] = (), cuts: Sequence[int] = ()) -> AnyGraph:
    """The seed's graph, or the part of it between some of its steps."""
    graph = graph_for(seed)
    ends = [graph.values[step] for step in outputs] or graph.outputs
    return graph.shortened(ends, [graph.values[step] for step in cuts])


def serve(device: str) -> None:
    """What a `Worker` runs."""
    # A driver may print, so the answers keep standard output to themselves.
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)
        for line in sys.stdin:
            seed, outputs, cuts = json.loads(line)
            signal.alarm(SECONDS)
            problem = problem_with(variant(seed, outputs, cuts), device, arch_for(seed, device))
            signal.alarm(0)
            print(json.dumps(problem), file=answers, flush=True)


class Worker:
    """A process that checks many graphs, so that a driver starts once and a crash is survived."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.process: subprocess.Popen[str] | None = None

    def problem_with(
        self, seed: int, outputs: Sequence[int] = (), cuts: Sequence[int] = ()
    ) -> str | None:
        self.process = self.process or subprocess.Popen(
            [sys.executable, __file__, "--serve", f"--device={self.device}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"TENWELD_GUARD_BYTES": "1", "OPENBLAS_NUM_THREADS": "1"},
        )
        print(json.dumps([seed, outputs, cuts]), file=self.process.stdin, flush=True)
        if answer := self.process.stdout.readline():
            return json.loads(answer)
        status = self.close()
        if status == -signal.SIGALRM:
            return f"no result in {SECONDS} s"
        return f"the process ended with status {status}"

    def close(self) -> int:
        process, self.process = self.process, None
        if not process:
            return 0
        process.communicate()
        return process.returncode


def shrink(steps: int, fails: Callable[[list[int], list[int]], object]) -> tuple[list, list]:
    """Finds the earliest step whose result `fails`, and the steps before it that can be inputs."""
    outputs = next(([step] for step in range(1, steps) if fails([step], [])), [])
    cuts: list[int] = []
    for step in reversed(range(1, outputs[0] if outputs else steps - 1)):
        if fails(outputs, [*cuts, step]):
            cuts.append(step)
    return outputs, cuts


def check_seed(worker: Worker, seed: int, keep: Path) -> str | None:
    """If the seed fails, writes a small graph and its inputs into `keep`, and returns a report."""
    first = worker.problem_with(seed)
    if not first:
        return None
    edits = shrink(len(graph_for(seed).values), functools.partial(worker.problem_with, seed))
    problem = worker.problem_with(seed, *edits) or f"only at times: {first}"
    graph = variant(seed, *edits)
    heading = f"seed {seed}, on {what_runs(seed, worker.device)}"
    remarks = [heading, f"sizes {graph.sizes}", *problem.splitlines()]
    comments = "".join(f"// {remark}\n" for remark in remarks)
    keep.mkdir(parents=True, exist_ok=True)
    path = graph.save(keep / str(seed), comments)
    np.savez(path.with_suffix(".npz"), **graph.inputs())
    # A weight's line can be very long.
    return "".join(f"{line[:200]}\n" for line in (comments + graph.text()).splitlines())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seeds", type=int, nargs="+", help="these seeds, instead of a range")
    parser.add_argument("--device", default="cpu", help=f"a device, or one of {devices.LABELS}")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--keep", type=Path, default=Path(), help="the folder for the failures")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        serve(args.device)
        return 0
    devices.choose_opencl_drivers([args.device])
    if args.device in devices.LABELS:
        device, text = devices.find(args.device)
        if not device:
            parser.error(f"the device {args.device} is missing: {text}")
        print(f"{args.device}: {text}", flush=True)
        args.device = device.name
    seeds = args.seeds or range(args.first, args.first + args.count)
    failed, mine = [], threading.local()
    with contextlib.ExitStack() as stack:

        def start_worker() -> None:
            mine.worker = stack.enter_context(contextlib.closing(Worker(args.device)))

        with ThreadPoolExecutor(args.jobs, initializer=start_worker) as pool:
            reports = pool.map(lambda seed: check_seed(mine.worker, seed, args.keep), seeds)
            for done, (seed, report) in enumerate(zip(seeds, reports, strict=True), 1):
                if report:
                    failed.append(seed)
                    print(report, flush=True)
                if done % 500 == 0 or done == len(seeds):
                    print(f"{done} graphs, {len(failed)} failures", flush=True)
    ran = collections.Counter(what_runs(seed, args.device) for seed in seeds)
    for description, count in sorted(ran.items()):
        print(f"{count} ran on {description}")
    if failed:
        print("failed seeds:", *failed)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
