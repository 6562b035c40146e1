#!/usr/bin/env python3
"""Tests and times Tenweld on a machine with an NVIDIA GPU, from the archive of `./dev pack`.

The machine needs no LLVM and no network. docs/testing.md lists what it does need.
"""

import argparse
import contextlib
import os
import shlex
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import numpy

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"

# Seconds after which a step is stopped: about three times what it takes with an H100 and 16 cores.
STEPS = {
    "cuda": 300,
    "opencl": 300,
    "nodes": 400,
    "fuzz": 500,
    "encoder": 60,
    "streams": 90,
    "sanitize": 120,
    "bench": 180,
    "sweep": 240,
    "tensor-cores": 400,
    "gpu-models": 600,
    "gpu-weights": 180,
    "calls": 45,
    "models": 180,
}
SETUP_SECONDS = 90
TEST_SECONDS = 60
# Of a step's log, the end that is printed.
SHOWN_LINES, SHOWN_COLUMNS = 40, 200


def prepare_environment():
    # NVIDIA's OpenCL alone. Containers often have the library without the file that names it.
    vendors = BUILD / "vendors"
    vendors.mkdir(exist_ok=True)
    (vendors / "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
    os.environ.setdefault("OCL_ICD_VENDORS", str(vendors))
    os.environ.update(TENWELD_BUILD_DIR=str(BUILD), PYTHONUNBUFFERED="1", HF_HUB_OFFLINE="1")
    os.environ.pop("CI", None)
    for variable, folders in {
        "PATH": [BUILD / "bin"],
        "LD_LIBRARY_PATH": [BUILD / "lib"],
        "PYTHONPATH": [ROOT, BUILD / "python"],
    }.items():
        parts = [*map(str, folders), os.environ.get(variable)]
        os.environ[variable] = os.pathsep.join(filter(None, parts))


def setup_commands():
    """Builds the extension for this Python, unless an earlier run has."""
    module = BUILD / "python" / "tenweld" / f"_native{sysconfig.get_config_var('EXT_SUFFIX')}"
    nanobind = BUILD / "nanobind"
    includes = [ROOT / "include", nanobind / "include", nanobind / "ext" / "robin_map" / "include"]
    build = [
        *(
            "g++",
            "-std=c++20",
            "-O1",
            "-shared",
            "-fPIC",
            "-fvisibility=hidden",
            "-fno-strict-aliasing",
        ),
        *(f"-I{folder}" for folder in [ROOT, *includes, sysconfig.get_path("include")]),
        f"-I{numpy.get_include()}",
        *(ROOT / "tools" / "python").glob("*.cpp"),
        nanobind / "src" / "nb_combined.cpp",
        *(f"-L{BUILD / 'lib'}", "-ltenweld", "-o", module),
    ]
    return [*([] if module.exists() else [build]), ["tenweld", "info"]]


def command_of(step, args):
    def pytest(devices, selection):
        return [
            # Each core has a worker, so the threads of NumPy's references would only compete.
            *("env", "OPENBLAS_NUM_THREADS=1"),
            *(sys.executable, "-m", "pytest", ROOT / "test", "--all-cases", "-q", "--tb=short"),
            *(f"--device={device}" for device in devices),
            *("-k", f"({selection}) and ({args.k})" if args.k else selection),
            # A driver that hangs does not return to Python, so only a thread can end its test.
            *("--numprocesses=auto", f"--timeout={TEST_SECONDS}", "--timeout-method=thread"),
            *("-rfE", "--durations=3", "-p", "no:cacheprovider"),
        ]

    bench = [sys.executable, "-m", "bench"]
    suite = "not test_nodes and not seeded_encoder and not sanitizer and not gpu_tensors"
    return {
        "cuda": pytest(["cuda"], suite),
        "opencl": pytest(["opencl-c"], suite),
        "nodes": pytest(["cuda", "opencl-c"], "test_nodes"),
        "fuzz": [
            sys.executable,
            ROOT / "test/fuzz/graphs/run.py",
            "--device=opencl",
            "--count=2000",
            f"--keep={BUILD}",
        ],
        "encoder": [*pytest(["cuda", "opencl-c"], "seeded_encoder"), "--numprocesses=2"],
        "streams": [*pytest(["cuda"], "gpu_tensors"), "--numprocesses=0"],
        "sanitize": pytest(["cuda"], "sanitizer"),
        "bench": [*bench, "gpu", *shlex.split(args.bench)],
        "sweep": [*bench, "sweep", "--gpu"],
        "tensor-cores": [*bench, "tensor-cores"],
        "gpu-models": [*bench, "gpu-models"],
        "gpu-weights": [*bench, "gpu-weights"],
        "calls": [*bench, "calls"],
        "models": [
            *bench,
            "gpu",
            *(f"--model={path}" for path in args.model),
            *shlex.split(args.model_options),
        ],
    }[step]


def run(command, log, seconds):
    """Returns what went wrong, if anything did. Nothing that it starts outlives it."""
    process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
    try:
        status = process.wait(seconds)
        return f"exit status {status}" if status else None
    except subprocess.TimeoutExpired:
        # An interrupt lets pytest report the failures so far.
        process.send_signal(signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(5)
        return f"stopped after {seconds} s"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def run_step(step, commands, seconds, folder):
    """Prints the end of the step's log. Returns whether it passed, and a line for the summary."""
    path, start = folder / f"{step}.log", time.monotonic()
    print(f"\n== {step}", flush=True)
    with path.open("w") as log:
        failure = next(filter(None, (run(command, log, seconds) for command in commands)), None)
    # pytest's summary starts with the slowest tests.
    text = path.read_text(errors="replace").rpartition(" durations =")[2].lstrip("=\n")
    lines = text.splitlines()
    if len(lines) > SHOWN_LINES:
        lines[SHOWN_LINES // 2 : -SHOWN_LINES // 2] = [f"... see {path}"]
    print("\n".join(line[:SHOWN_COLUMNS] for line in lines), flush=True)
    outcome = f"FAILED: {failure}" if failure else "passed"
    return not failure, f"{step:12} {time.monotonic() - start:4.0f} s  {outcome}"


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "steps", nargs="*", metavar="STEP", help=f"{', '.join(STEPS)} (default: all)"
    )
    parser.add_argument("--logs", type=Path, default=ROOT / "logs", help="a folder for STEP.log")
    parser.add_argument("-k", metavar="EXPRESSION", help="only the tests that match, as in pytest")
    parser.add_argument(
        "--bench", default="", metavar="WORDS", help="for the suite gpu in the step bench"
    )
    parser.add_argument(
        "--model",
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help=".mlir or .onnx files for the step models to check against the CPU and to time",
    )
    parser.add_argument(
        "--model-options",
        default="",
        metavar="WORDS",
        help="for the suite gpu in the step models: --model-options='--size n=4096 --device cuda'",
    )
    args = parser.parse_args()
    if unknown := set(args.steps) - set(STEPS):
        parser.error(f"unknown step {unknown.pop()}; choose from {', '.join(STEPS)}")
    if "models" in args.steps and not args.model:
        parser.error("the step models needs --model")
    if not (BUILD / "nanobind").is_dir():
        parser.error("run this from the unpacked archive of ./dev pack")
    args.steps = args.steps or [step for step in STEPS if step != "models"]
    if args.model and "models" not in args.steps:
        args.steps.append("models")
    return args


def main():
    args = parse_arguments()
    args.logs.mkdir(parents=True, exist_ok=True)
    prepare_environment()
    results = [run_step("setup", setup_commands(), SETUP_SECONDS, args.logs)]
    if results[0][0]:
        for step in args.steps:
            results.append(run_step(step, [command_of(step, args)], STEPS[step], args.logs))
    print("\n== summary", *(line for _, line in results), sep="\n")
    return 0 if all(passed for passed, _ in results) else 1


if __name__ == "__main__":
    sys.exit(main())
