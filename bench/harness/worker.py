"""Runs tasks in other processes. A task is pickled, so it names a function at a module's top level.

A task is a generator. Each request runs it to its next `yield`, whose value is the answer.
"""

import contextlib
import ctypes
import functools
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from bench import ROOT, BenchError, Call

PR_SET_PDEATHSIG = 1

Task = Callable[[], Iterator[Any]]
# Variables that a process has in addition to its parent's.
Environment = Mapping[str, str]


class TaskError(BenchError):
    """A task raised an exception. Its worker can go on with another."""


def environment_for(build: Path | None) -> dict[str, str]:
    """For a process that imports Tenweld from `build`, or else from where this one does."""
    if not build:
        return {}
    # A copy of a build folder would otherwise load the original's library.
    return {"PYTHONPATH": str(build / "python"), "LD_LIBRARY_PATH": str(build / "lib")}


class Worker:
    """The parent's handle on a process. Use it as a context manager, which ends the process."""

    def __init__(self, name: str, environment: Environment | None = None) -> None:
        self.name = name
        self.connection, childs_end = multiprocessing.Pipe()
        with childs_end:
            self.process = subprocess.Popen(
                [sys.executable, "-m", __name__, str(childs_end.fileno())],
                cwd=ROOT,
                env={**os.environ, **(environment or {})},
                pass_fds=[childs_end.fileno()],
                stdout=sys.__stderr__,
                # An interrupt is for the parent, which then ends its workers.
                start_new_session=True,
            )

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *exception: object) -> None:
        if self.process.poll() is None:
            # The group also holds what the task has started, such as an exporter.
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.connection.close()

    def send(self, task: Task | None = None) -> None:
        """Starts a task in place of the last one, or with None resumes the last one."""
        with contextlib.suppress(ConnectionError):  # `receive` reports a process that has ended.
            self.connection.send(task)

    def wait(self) -> None:
        """Returns once `receive` would not block."""
        self.connection.poll(None)

    def receive(self) -> Any:
        try:
            answer, failure = self.connection.recv()
        except (EOFError, ConnectionError):
            raise BenchError(f"{self.name} ended with status {self.process.wait()}") from None
        if failure:
            raise TaskError(f"{self.name} cannot run it: {failure}")
        return answer

    def ask(self, task: Task | None = None) -> Any:
        self.send(task)
        return self.receive()


class PausedWorker(Worker):
    """A worker whose process is stopped whenever it is not answering.

    Thread pools spin after their work is done. Stopping the process keeps that from costing the
    next engine anything, without making any engine give up the spinning that it is fastest with.
    """

    def ask(self, task: Task | None = None) -> Any:
        self.process.send_signal(signal.SIGCONT)
        try:
            return super().ask(task)
        finally:
            self.process.send_signal(signal.SIGSTOP)
            if self.process.returncode is None:
                # This returns once the last of its threads has stopped.
                os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)


def answer_once(function: Call) -> Iterator[Any]:
    yield function()


def in_fresh_process(name: str, function: Call, environment: Environment | None = None) -> Any:
    """What `function` returns in a process that has done nothing else."""
    with Worker(name, environment) as worker:
        return worker.ask(functools.partial(answer_once, function))


def serve(connection: Connection) -> None:
    # A stopped process would never notice that its parent was killed.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    answers: Iterator[Any] = iter(())
    while True:
        task = connection.recv()
        try:
            if task:
                answers = task()
                gc.collect()  # The last task's memory is freed before the new one starts.
            connection.send((next(answers), None))
        except Exception as error:  # Each engine has exceptions of its own.
            connection.send((None, f"{error}\n{traceback.format_exc()}"))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
