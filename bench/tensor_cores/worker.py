"""The process of one row, from both sides."""

import argparse
import dataclasses
import multiprocessing
import os
import tempfile
import traceback
from multiprocessing.connection import Connection
from pathlib import Path

from bench.tensor_cores.results import Result
from bench.tensor_cores.rows import COMPILED, ROWS, Row

# The rows get ready at once, and each would otherwise start a thread for every core.
THREADS_WHILE_PREPARING = "4"


def row_named(name: str, args: argparse.Namespace) -> Row:
    row = ROWS[name]
    if not args.quick or row.is_cold_compile or len(row.targets) == 1:
        return row
    others = {peer: target for peer, target in row.targets.items() if peer != COMPILED}
    return dataclasses.replace(row, targets=others)


def serve(name: str, args: argparse.Namespace, parent: Connection) -> None:
    """Sends None once it is ready, and then its result; or at any time, the text of a failure."""
    row = row_named(name, args)
    if not row.is_cold_compile:
        for variable in ["OMP_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"]:
            os.environ[variable] = THREADS_WHILE_PREPARING

    def wait_for_turn() -> None:
        parent.send(None)
        parent.recv()

    try:
        from bench.tensor_cores.measure import measure

        with tempfile.TemporaryDirectory() as folder:
            result = measure(row, Path(folder), wait_for_turn, args.kernels)
        parent.send(result)
    except Exception:
        parent.send(traceback.format_exc())


class Worker:
    def __init__(self, name: str, args: argparse.Namespace) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, other_end = context.Pipe()
        self.process = context.Process(target=serve, args=(name, args, other_end))
        self.process.start()
        other_end.close()

    def receive(self) -> Result | str | None:
        try:
            message: Result | str | None = self.connection.recv()
        except EOFError:
            return "its process ended"
        return message

    def take_turn(self) -> Result | str | None:
        self.connection.send(None)
        return self.receive()

    def close(self) -> None:
        self.process.kill()
        self.process.join()
