"""The timing loop that every suite uses, and the host's clocks. The GPU's clock is in cuda.py."""

import functools
import itertools
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np

from bench import Call

T = TypeVar("T")

# Runs some work to its end, and returns the seconds that it took.
Clock = Callable[[Call], float]


def wall_clock(work: Call) -> float:
    """The time includes freeing what `work` returns."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def cpu_clock(work: Call) -> float:
    """The CPU time of all of this process's threads."""
    start = time.process_time()
    work()
    return time.process_time() - start


def timed(make: Callable[[], T]) -> tuple[T, float]:
    """What `make` returns, and its seconds by the wall clock."""
    made: list[T] = []
    seconds = wall_clock(lambda: made.append(make()))
    return made[0], seconds


def timer(call: Call, calls: int = 1, clock: Clock = wall_clock) -> Callable[[], float]:
    """A turn that makes `calls` calls back to back, and returns their mean time."""
    if calls == 1:
        # Some calls take only a microsecond, so the cost of a loop would show.
        return functools.partial(clock, call)

    def work() -> None:
        for _ in itertools.repeat(None, calls):
            call()

    return lambda: clock(work) / calls


def take_turns(
    turns: Mapping[str, Callable[[], T]], rounds: int = 1, seconds: float = 0, shuffle: bool = False
) -> dict[str, list[T]]:
    """What each turn measured in each round. It goes on until both `rounds` and `seconds` are over.

    A machine's speed drifts, so things that are to be compared take turns. A turn inherits the
    caches from the one before it: `shuffle` changes the order, and lets nobody go twice in a row.
    """
    samples: dict[str, list[T]] = {label: [] for label in turns}
    order = list(turns)
    rng = np.random.default_rng(0) if shuffle else None
    deadline = time.perf_counter() + seconds
    while len(samples[order[0]]) < rounds or time.perf_counter() < deadline:
        if rng:
            last = order[-1]
            rng.shuffle(order)
            if order[0] == last:
                order.reverse()
        for label in order:
            samples[label].append(turns[label]())
    return samples


def repeat(turn: Callable[[], T], rounds: int = 1, seconds: float = 0) -> list[T]:
    """`take_turns` with only one turn."""
    return take_turns({"": turn}, rounds, seconds)[""]
