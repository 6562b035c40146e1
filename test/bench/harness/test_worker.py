"""Workers are stopped between turns, survive a failed task, and do not outlive their parent."""

import functools
import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import pytest

from bench import ROOT, BenchError
from bench.harness.contest import take_part
from bench.harness.engines import Job
from bench.harness.worker import PausedWorker, TaskError, Worker, in_fresh_process
from bench.workloads.cpu_rows import row_named
from bench.workloads.workload import PLAIN

ROW = functools.partial(row_named, "layernorm-512x768")


def task_for(onnx_file):
    return functools.partial(take_part, Job("onnxruntime", ROW, onnx_file, threads=2).load)


@pytest.fixture
def task(tmp_path):
    return task_for(ROW().onnx_files(tmp_path)[PLAIN])


def state_of(pid):
    """The kernel's letter for a process: T if it is stopped, Z or X if it has ended."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "X"


def test_worker_is_stopped_between_turns_and_ended_afterwards(task):
    with PausedWorker("onnxruntime") as worker:
        worker.ask(task)
        assert state_of(worker.process.pid) == "T"
        assert worker.ask() > 0
        assert state_of(worker.process.pid) == "T"
    assert state_of(worker.process.pid) == "X"


def test_worker_that_refuses_a_row_goes_on_with_the_next(task, tmp_path):
    with PausedWorker("onnxruntime") as worker:
        with pytest.raises(TaskError, match=r"onnxruntime cannot run it: .*missing\.onnx"):
            worker.ask(task_for(tmp_path / "missing.onnx"))
        assert worker.ask(task)[0].shape == (512, 768)


def test_worker_that_ends_is_reported(task):
    with (
        PausedWorker("onnxruntime") as worker,
        pytest.raises(BenchError, match="onnxruntime ended"),
    ):
        worker.process.kill()
        worker.ask(task)


def test_failure_waits_until_it_is_received(tmp_path):
    with Worker("row") as worker:
        worker.send(task_for(tmp_path / "missing.onnx"))
        worker.wait()
        with pytest.raises(TaskError, match=r"(?s)row cannot run it: .*Traceback"):
            worker.receive()


def test_fresh_process_has_its_own_variables():
    assert in_fresh_process("a", functools.partial(os.getenv, "SIZE"), {"SIZE": "3"}) == "3"
    assert in_fresh_process("a", os.getpid) != os.getpid()


def test_stopped_worker_ends_when_its_parent_is_killed(task):
    script = f"""
import os, pickle, signal
from bench.harness.worker import PausedWorker
worker = PausedWorker('onnxruntime')
worker.ask(pickle.loads({pickle.dumps(task)!r}))
print(worker.process.pid, flush=True)
os.kill(os.getpid(), signal.SIGKILL)"""
    parent = subprocess.run([sys.executable, "-c", script], cwd=ROOT, stdout=subprocess.PIPE)
    deadline = time.monotonic() + 10
    while state_of(int(parent.stdout)) not in "ZX" and time.monotonic() < deadline:
        time.sleep(0.01)
    assert state_of(int(parent.stdout)) in "ZX"
