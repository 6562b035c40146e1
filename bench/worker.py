"""An engine in a process of its own, which is stopped whenever it is not its turn.

Thread pools spin after their work is done. Stopping the process keeps that from costing the next
engine anything, without making any engine give up the spinning that it is fastest with.
"""

import ctypes
import gc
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

from numpy.typing import NDArray

from bench.engines import Call, Entrant, to_arrays
from bench.workloads import ROOT, BenchError

PR_SET_PDEATHSIG = 1

# Left alone, glibc gives large freed blocks back to the system, and a call then times the page
# faults on its outputs more than its kernels.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
HELD_TO_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}


class UnsupportedError(BenchError):
    """An engine has refused a row, and can go on with others."""


def environment_for(build: Path | None) -> dict[str, str]:
    """For a process that imports Tenweld from `build`, or else from where this one does."""
    if not build:
        return dict(os.environ)
    # A copy of a build folder would otherwise load the original's library.
    return os.environ | {"PYTHONPATH": str(build / "python"), "LD_LIBRARY_PATH": str(build / "lib")}


class Worker:
    """The parent's handle. Use it as a context manager, which ends the process.

    The process suits `entrant`, and any other that differs from it only in its row and file.
    """

    def __init__(self, entrant: Entrant) -> None:
        self.entrant = entrant
        settings = KEEP_FREED_MEMORY | (HELD_TO_AVX2 if entrant.avx2 else {})
        self.connection, childs_end = multiprocessing.Pipe()
        with childs_end:
            self.process = subprocess.Popen(
                [sys.executable, "-m", __name__, str(childs_end.fileno())],
                cwd=ROOT,
                env=environment_for(entrant.build) | settings,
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

    def load(self, entrant: Entrant) -> list[NDArray[Any]]:
        """Loads a workload in place of the last, and returns the outputs of a first call."""
        outputs: list[NDArray[Any]] | str = self._ask(entrant)
        if isinstance(outputs, str):
            raise UnsupportedError(f"{entrant.engine} cannot run it: {outputs}")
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
    loaded: list[Call] = []
    while True:
        request = connection.recv()
        if not isinstance(request, Entrant):
            connection.send(time_calls(loaded[0], request))
            continue
        loaded.clear()
        gc.collect()
        try:
            loaded.append(request.load())
            connection.send(to_arrays(loaded[0]()))
        except Exception as error:  # Each engine has exceptions of its own.
            connection.send(str(error))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
