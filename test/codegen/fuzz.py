"""Checks random graphs against the interpreter, and shrinks each failure to a small IR file.

For a long run, with `tenweld` on the PATH:

    python test/codegen/fuzz.py --count 20000 --keep failures
"""

import argparse
import copy
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from random_graph import RandomGraph

SECONDS = 120


def tenweld(*arguments):
    """What the command printed if it failed, and otherwise None."""
    try:
        result = subprocess.run(
            ["tenweld", *arguments], capture_output=True, text=True, timeout=SECONDS
        )
    except subprocess.TimeoutExpired:
        return f"no result in {SECONDS} s"
    return (
        f"{result.stdout}{result.stderr}exit status {result.returncode}"
        if result.returncode
        else None
    )


def options_for(graph):
    # Inputs are about 1, and a difference of such numbers may cancel to nearly nothing.
    tolerance = "--atol=1e-4" if graph.dtype == "f32" else "--atol=1e-12"
    return [*(f"--size={name}={size}" for name, size in graph.sizes.items()), tolerance]


def problem_with(graph, device, arch):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "graph.mlir")
        path.write_text(graph.text())
        if arch != "x86-64-v4":
            return tenweld(
                "check", path, f"--device={device}", f"--arch={arch}", *options_for(graph)
            )
        # AVX-512's schedules run on any machine: LLVM splits vectors that are too wide.
        kernels = Path(folder, "kernels.mlir")
        return tenweld(
            "compile", path, f"--arch={arch}", "--emit=kernels", "-o", kernels
        ) or tenweld("check", kernels, *options_for(graph))


def pruned(graph, outputs):
    """A copy that computes only `outputs`."""
    statements = re.findall(r"^.*tw\.loop (?s:.*?)\}$|^.+$", "\n".join(graph.lines), re.MULTILINE)
    needed, kept = {value.name.split("#")[0] for value in outputs}, []
    for statement in reversed(statements):
        defined, *used = re.findall(r"%\w+", statement)
        if defined in needed:
            kept.insert(0, statement)
            needed.update(used)
    smaller = copy.copy(graph)
    smaller.lines, smaller.outputs = kept, outputs
    smaller.inputs = [value for value in graph.inputs if value.name in needed]
    return smaller


def with_input_for(graph, value):
    """A copy in which `value` is an input."""
    smaller = copy.copy(graph)
    smaller.lines, smaller.inputs = [], list(graph.inputs)
    smaller.source(value.shape, stored=False)
    fresh = f"{value.name} = {smaller.lines[0].split(' = ', 1)[1]}"
    smaller.lines = [fresh if line.startswith(f"{value.name} =") else line for line in graph.lines]
    return pruned(smaller, graph.outputs)


def shrink(graph, fails):
    """Tries an earlier output, a later start and smaller sizes, and keeps what still `fails`."""
    candidates = [[value] for value in graph.values] + [graph.outputs]
    graph = next((g for g in (pruned(graph, outputs) for outputs in candidates) if fails(g)), graph)
    for value in reversed(graph.values):
        smaller = with_input_for(graph, value)
        if len(smaller.lines) < len(graph.lines) and fails(smaller):
            graph = smaller
    for name, size in graph.sizes.items():
        for fewer in [n for n in (1, 2, 3, 9) if n < size]:
            smaller = copy.copy(graph)
            smaller.sizes = graph.sizes | {name: fewer}
            if fails(smaller):
                graph = smaller
                break
    return graph


def check_seed(seed, device):
    """None, or an IR file that fails, with the command and its output as comments."""
    arch = ["native", "x86-64-v2", "x86-64-v4"][seed % 3] if device == "cpu" else "native"
    graph = RandomGraph(seed)
    first = problem_with(graph, device, arch)
    if not first:
        return None
    graph = shrink(graph, lambda smaller: problem_with(smaller, device, arch))
    command = (
        f"seed {seed}: tenweld check --device={device} --arch={arch} {' '.join(options_for(graph))}"
    )
    remarks = [command, *(problem_with(graph, device, arch) or f"only once: {first}").splitlines()]
    return "".join(f"// {remark}\n" for remark in remarks) + graph.text()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--keep", type=Path, default=Path(), help="the folder for the failures")
    args = parser.parse_args()
    os.environ["TENWELD_CACHE_MB"] = "0"
    seeds = range(args.first, args.first + args.count)
    failures = 0
    with ThreadPoolExecutor(args.jobs) as pool:
        reports = pool.map(lambda seed: check_seed(seed, args.device), seeds)
        for done, (seed, report) in enumerate(zip(seeds, reports, strict=True), 1):
            if report:
                failures += 1
                args.keep.mkdir(parents=True, exist_ok=True)
                (args.keep / f"{seed}.mlir").write_text(report)
                print(report, flush=True)
            if done % 500 == 0 or done == args.count:
                print(f"{done} graphs, {failures} failures", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
