"""Runs that are in flight on a GPU, and their outputs."""

import threading
from collections import deque
from typing import Any

import numpy as np

from tenweld import _native
from tenweld._errors import Error
from tenweld._model.arrays import dtype_named
from tenweld._model.dlpack import to_stream


class Flight:
    """Holds a run's memory until it is known to be done, and its error afterwards. Thread-safe."""

    def __init__(self, native: _native.Pending) -> None:
        self._native: _native.Pending | None = native
        self._lock = threading.Lock()
        self.error: tuple[type[Error], str] | None = None

    def is_done(self) -> bool:
        if not self._lock.acquire(blocking=False):
            return False
        try:
            if self._native and self._native.is_done():
                self._finish()
            return not self._native
        finally:
            self._lock.release()

    def wait(self) -> None:
        with self._lock:
            if self._native:
                self._native.watch_until_done()
            self._finish()

    def precede(self, stream: int) -> None:
        with self._lock:
            if self._native:
                self._native.precede(stream)

    def _finish(self) -> None:
        native, self._native = self._native, None
        try:
            if native:
                native.wait()
        except Error as error:
            # The exception's traceback would keep the run's memory.
            self.error = type(error), str(error)


class Flights:
    """A model's runs in flight, so that dropping one neither blocks nor frees what it uses."""

    def __init__(self) -> None:
        self._flights: deque[Flight] = deque()
        self._lock = threading.Lock()

    def add(self, flight: Flight) -> None:
        with self._lock:
            while self._flights and self._flights[0].is_done():
                self._flights.popleft()
            self._flights.append(flight)


class GpuArray:
    """An output in a GPU's memory, for `torch.from_dlpack`, `cupy.from_dlpack` or another run.

    The stream that takes it is made to wait for the run that writes it.
    """

    def __init__(self, flight: Flight, memory: Any, dtype: str, shape: list[int]) -> None:
        self._flight = flight
        self._memory = memory
        self.dtype: np.dtype[Any] = dtype_named(dtype)
        self.shape = tuple(shape)

    def __dlpack_device__(self) -> tuple[int, int]:
        device: tuple[int, int] = self._memory.__dlpack_device__()
        return device

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> object:
        capsule = self._memory.__dlpack__(**options)
        if stream != -1:
            self._flight.precede(to_stream(stream))
        return capsule

    def __repr__(self) -> str:
        return f"GpuArray({self.dtype}, {self.shape}, cuda:{self.__dlpack_device__()[1]})"


class Pending:
    """A run that `Model.enqueue` has put into a stream.

    `outputs` is there at once, and the later work in that stream may use it.
    """

    def __init__(self, flight: Flight, outputs: dict[str, Any]) -> None:
        self._flight = flight
        self.outputs = outputs

    def done(self) -> bool:
        """Whether `wait` would return at once."""
        return self._flight.is_done()

    def wait(self) -> dict[str, Any]:
        """Returns `outputs` once they are written, or raises the run's error."""
        self._flight.wait()
        if self._flight.error:
            kind, message = self._flight.error
            raise kind(message)
        return self.outputs
