"""The benchmark's method. Nothing here depends on how fast anything is."""

import dataclasses
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from bench.contest import Timings, check_agreement
from bench.engines import Entrant
from bench.tables import OPERATORS, RANDOM, ROWS
from bench.worker import UnsupportedError, Worker
from bench.workloads import PLAIN, ROOT, BenchError

ROW = "layernorm-512x768"


@pytest.fixture
def entrant(tmp_path):
    return Entrant("onnxruntime", ROW, ROWS[ROW].onnx_files(tmp_path)[PLAIN], threads=2)


def state_of(pid):
    """The kernel's letter for a process: T if it is stopped, Z or X if it has ended."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "X"


def test_ratio_compares_times_from_the_same_round():
    # The machine slows to a third between the two turns of the second round.
    timings = Timings([{"a": [1, 1, 3], "b": [2, 6, 6]}], output_bytes=0)
    assert timings.seconds("b") / timings.seconds("a") == 6
    assert timings.ratio("b", "a") == 2


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ([1.0, 2.01], "a and b differ by 0.01 in output 0"),
        ([1.0, np.nan], "a and b differ by nan in output 0"),
        ([[1.0, 2.0]], r"\(2,\).*but b gives.*\(1, 2\)"),
    ],
)
def test_outputs_that_disagree_are_refused(other, message):
    with pytest.raises(BenchError, match=message):
        check_agreement({"a": [np.array([1.0, 2.0])], "b": [np.array(other)]})


def test_worker_is_stopped_between_turns_and_ended_afterwards(entrant):
    with Worker(entrant) as worker:
        worker.load(entrant)
        assert state_of(worker.process.pid) == "T"
        assert worker.take_turn(0.001) > 0
        assert state_of(worker.process.pid) == "T"
    assert state_of(worker.process.pid) == "X"


def test_worker_that_refuses_a_row_goes_on_with_the_next(entrant, tmp_path):
    with Worker(entrant) as worker:
        with pytest.raises(UnsupportedError, match=r"onnxruntime cannot run it: .*missing\.onnx"):
            worker.load(dataclasses.replace(entrant, onnx_file=tmp_path / "missing.onnx"))
        assert worker.load(entrant)[0].shape == (512, 768)


def test_worker_that_ends_is_reported(entrant):
    with Worker(entrant) as worker, pytest.raises(BenchError, match="onnxruntime ended"):
        worker.process.kill()
        worker.load(entrant)


def test_a_row_has_the_first_floor_that_fits():
    floors = [OPERATORS.floor_of(row) for row in ["conv-16x64x64-to-32", "qk-512x64", "add-1m"]]
    assert floors == [1.1, 1.0, 0.95]
    assert len(RANDOM.rows) == 40


def test_stopped_worker_ends_when_its_parent_is_killed(entrant):
    script = f"""
import os, signal
from pathlib import PosixPath
from bench.worker import Entrant, Worker
worker = Worker({entrant!r})
worker.load(worker.entrant)
print(worker.process.pid, flush=True)
os.kill(os.getpid(), signal.SIGKILL)"""
    parent = subprocess.run([sys.executable, "-c", script], cwd=ROOT, stdout=subprocess.PIPE)
    deadline = time.monotonic() + 10
    while state_of(int(parent.stdout)) not in "ZX" and time.monotonic() < deadline:
        time.sleep(0.01)
    assert state_of(int(parent.stdout)) in "ZX"


def test_command_times_a_row(tmp_path):
    row, output = "attention-12x512x64-full-mask", tmp_path / "results.json"
    command = [
        sys.executable,
        "-m",
        "bench",
        row,
        "--peer",
        "onnxruntime",
        "--json",
        output,
        "--quick",
    ]
    assert row in subprocess.check_output(command, cwd=ROOT, text=True)
    (result,) = json.loads(output.read_text())["rows"]
    assert result["ratio"] == result["rivals"]["onnxruntime"]["ratio"] > 0
    assert result["flops"] == 4 * 12 * 512 * 512 * 64
    assert result["bytes"] == 4 * (4 * 12 * 512 * 64 + 512 * 512)
