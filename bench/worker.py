"""An engine in a process of its own, which is stopped whenever it is not its turn.

Thread pools spin after their work is done. Stopping the process keeps that from costing the next
engine anything, without making any engine give up the spinning that it is fastest with.
"""

import ctypes
import multiprocessing
import os
import signal
import statistics
import subprocess
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.engines import Call, Entrant
from bench.workloads import ROOT, BenchError

PR_SET_PDEATHSIG = 1

# Left alone, glibc gives large freed blocks back to the system, and a call then times the page
# faults on its outputs more than its kernels.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}


def environment_for(build: Path | None) -> dict[str, str]:
    """For a process that imports Tenweld from `build`, or else from where this one does."""
    if not build:
        return dict(os.environ)
    # A copy of a build folder would otherwise load the original's library.
    return os.environ | {"PYTHONPATH": str(build / "python"), "LD_LIBRARY_PATH": str(build / "lib")}


class Worker:
    """The parent's handle. Use it as a context manager, which ends the process."""

    def __init__(self, entrant: Entrant) -> None:
        self.entrant = entrant
        self.connection, childs_end = multiprocessing.Pipe()
        with childs_end:
            self.process = subprocess.Popen(
                [sys.executable, "-m", __name__, str(childs_end.fileno())],
                cwd=ROOT,
                env=environment_for(entrant.build) | KEEP_FREED_MEMORY,
                pass_fds=[childs_end.fileno()],
                stdout=sys.__stderr__,
                # An interrupt is for the parent, which then ends its workers.
                start_new_session=True,
            )

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *exception: object) -> None:
        self.process.kill()
        self.process.wait()
        self.connection.close()

    def load(self) -> list[NDArray[Any]]:
        """Loads the workload, and returns the outputs of a first call."""
        outputs: list[NDArray[Any]] = self._ask(self.entrant)
        return outputs

    def take_turn(self, seconds: float) -> float:
        """Runs calls for that long, or one call if it is longer, and returns their median time."""
        median: float = self._ask(seconds)
        return median

    def _ask(self, request: object) -> Any:
        self.process.send_signal(signal.SIGCONT)
        try:
            self.connection.send(request)
            answer = self.connection.recv()
        except (EOFError, ConnectionError):
            status = self.process.wait()
            raise BenchError(f"{self.entrant.engine} ended with status {status}") from None
        self.process.send_signal(signal.SIGSTOP)
        # This returns once the last of its threads has stopped.
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        return answer


def time_calls(call: Call, seconds: float) -> float:
    times = []
    start = now = time.perf_counter()
    while now - start < seconds:
        before = now
        call()
        now = time.perf_counter()
        times.append(now - before)
    return statistics.median(times)


def serve(connection: Connection) -> None:
    # A stopped process would never notice that its parent was killed.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    call = connection.recv().load()
    connection.send([np.asarray(output) for output in call()])
    while True:
        connection.send(time_calls(call, connection.recv()))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
