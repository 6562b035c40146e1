"""Wherever memory runs out, a message says so. A limit on the address space makes it run out."""

import json
import re
import resource
import signal
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import tenweld

MB = 1 << 20
NAMES_THE_CAUSE = "(?i)out of memory|cannot allocate memory|bad_alloc"

# Evaluates its first argument, and then its second in a child for each amount of spare memory.
SWEEP = """
import os, resource, sys, numpy, tenweld
exec(sys.argv[1])
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
for spare in map(int, sys.argv[3:]):
    if not os.fork():
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + spare, resource.RLIM_INFINITY))
        try:
            eval(sys.argv[2])
        except (tenweld.ResourceError, MemoryError) as error:
            resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
            print("out of memory" if isinstance(error, MemoryError) else error, flush=True)
            eval(sys.argv[2])
        os._exit(0)
    print("status", os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def sweep(setup, call, spares):
    """The exit status and the output of each child."""
    command = [sys.executable, "-c", SWEEP, setup, call, *map(str, spares)]
    text = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    outcomes = re.findall(r"(.*?)status (-?\d+)\n", text, re.DOTALL)
    return [(int(status), printed) for printed, status in outcomes]


def parse(text):
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 20]>' + text)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A model with a weight of 32 MiB, whose run needs as much again for a result and an output."""
    folder = tmp_path_factory.mktemp("memory")
    model = parse("""g (int64[n] i) => (y) {
        r = Gather(w, i)  s = Softmax<axis = 0>(r)  y = Softmax<axis = 1>(s) }""")
    model.graph.initializer.append(numpy_helper.from_array(np.ones((2048, 4096), "f"), "w"))
    onnx.save(model, folder / "model.onnx")
    tenweld.compile(folder / "model.onnx").save(folder / "model.twm")
    return folder


@pytest.mark.parametrize(
    ("setup", "call"),
    [
        ("", "tenweld.compile('model.onnx')"),
        ("", "tenweld.load('model.twm')"),
        ("model = tenweld.load('model.twm')", "model.run({'i': numpy.arange(2048)})"),
        ("", "tenweld.jit(lambda x: x + 1)(numpy.ones(2))"),
    ],
    ids=["compile", "load", "run", "jit"],
)
def test_python_raises_and_can_go_on(setup, call, folder, monkeypatch):
    monkeypatch.chdir(folder)
    *short, ample = sweep(setup, call, [MB // 4, MB, 8 * MB, 24 * MB, 1000 * MB])
    for status, printed in short:
        assert status == 0, printed
        assert re.search(NAMES_THE_CAUSE, printed)
    assert ample == (0, "")


@pytest.fixture(scope="module")
def long_chain(folder):
    """A small file whose IR takes more memory than the library makes sure of."""
    model = parse("g (float[n] v0) => (v40000) {}")
    for number in range(40_000):
        model.graph.node.add(op_type="Gelu", input=[f"v{number}"], output=[f"v{number + 1}"])
    onnx.save(model, folder / "chain.onnx")
    return folder / "chain.onnx"


def test_the_library_says_why_it_aborts_inside_llvm(long_chain):
    outcomes = sweep("", f"tenweld.compile('{long_chain}')", range(70 * MB, 76 * MB, 2 * MB))
    assert {status for status, _ in outcomes} == {-signal.SIGABRT}
    assert all(re.search(NAMES_THE_CAUSE, printed) for _, printed in outcomes)


def run_within(size, *arguments):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (size, size))

    command = ["tenweld", *arguments]
    return subprocess.run(command, capture_output=True, text=True, preexec_fn=limit)


@pytest.fixture(scope="module")
def least_size():
    """In which the program starts."""
    sizes = range(64 * MB, 512 * MB, 4 * MB)
    return next(size for size in sizes if run_within(size, "--version").returncode == 0)


@pytest.mark.parametrize(
    "command",
    [
        "compile model.onnx -o /dev/null",
        "compile chain.onnx -o /dev/null",
        "run model.twm --size n=2048 --output-dir out",
        "check model.onnx --size n=2048",
    ],
)
def test_the_command_fails_with_a_message(command, least_size, folder, long_chain, monkeypatch):
    monkeypatch.chdir(folder)
    for spare in 0, 1, 8, 33, 35, 48:
        result = run_within(least_size + spare * MB, *command.split())
        assert result.returncode == 1, result.stderr
        assert re.match(f"(?is)error: .*({NAMES_THE_CAUSE[4:]})", result.stderr)


def test_json_reports_it_too(least_size, long_chain):
    command = ["compile", long_chain, "-o", "/dev/null", "--json"]
    assert json.loads(run_within(least_size + 8 * MB, *command).stdout) == {
        "error": "out of memory"
    }
