"""Compares engines on a CPU: each has a process of its own, and they take short turns.

A shared CPU changes its speed within seconds, so engines that are timed one after the other differ
by more than their code does. Within a round they all meet the same speed.
"""

import contextlib
import dataclasses
import functools
import statistics
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench import Call
from bench.harness.checks import check_agreement
from bench.harness.timing import repeat, take_turns, timer
from bench.harness.worker import Environment, PausedWorker, TaskError, answer_once

ROUNDS = 25
TURN_SECONDS = 0.020
# A call that is shorter than this depends on where one process's pages and threads happen to land,
# so it is timed in several sets of fresh processes.
SHORT_CALL_SECONDS = 0.001
SHORT_CALL_REPEATS = 3
# Left alone, glibc gives large freed blocks back to the system, and a call then times the page
# faults on its outputs more than its kernels.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}

# For one set of processes: each entrant's time in each round.
Rounds = dict[str, list[float]]
# Takes each entrant's outputs, and raises unless they agree.
Check = Callable[[Mapping[str, list[NDArray[Any]]]], None]


@dataclasses.dataclass(frozen=True)
class Entrant:
    engine: str
    # It is pickled, and called in the entrant's own process.
    load: Callable[[], Call]
    environment: Environment = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Timings:
    repeats: list[Rounds]
    output_bytes: int

    def then(self, later: "Timings") -> "Timings":
        return Timings(self.repeats + later.repeats, self.output_bytes)

    def seconds(self, label: str) -> float:
        return statistics.median(statistics.median(rounds[label]) for rounds in self.repeats)

    def best_seconds(self, label: str) -> float:
        return min(min(rounds[label]) for rounds in self.repeats)

    def is_short(self) -> bool:
        return min(map(self.seconds, self.repeats[0])) < SHORT_CALL_SECONDS

    def ratio(self, numerator: str, denominator: str) -> float:
        """The median of the rounds' ratios, and then the median over the repeats."""
        return statistics.median(
            float(np.median(np.divide(rounds[numerator], rounds[denominator])))
            for rounds in self.repeats
        )


def to_arrays(outputs: Any) -> list[NDArray[Any]]:
    """What a `Call` returned, in the graph's order."""
    if isinstance(outputs, Mapping):
        outputs = list(outputs.values())
    return [
        np.asarray(each) for each in (outputs if isinstance(outputs, list | tuple) else [outputs])
    ]


def take_part(load: Callable[[], Call]) -> Iterator[Any]:
    """A worker's task. It yields the outputs of a first call, and then each turn's median call."""
    call = load()
    yield to_arrays(call())
    while True:
        yield statistics.median(repeat(timer(call), seconds=TURN_SECONDS))


class Field(contextlib.ExitStack):
    """One set of fresh processes, which play one row after another. A label keeps its process."""

    def __init__(self, rounds: int) -> None:
        super().__init__()
        self.rounds = rounds
        self.workers: dict[str, PausedWorker] = {}

    def worker(self, label: str, environment: Environment, name: str) -> PausedWorker:
        if label not in self.workers or self.workers[label].process.poll() is not None:
            self.workers[label] = PausedWorker(name, {**environment, **KEEP_FREED_MEMORY})
            self.enter_context(self.workers[label])
        return self.workers[label]

    def ask(self, label: str, function: Call) -> Any:
        """What `function` returns in the label's process."""
        return self.worker(label, {}, label).ask(functools.partial(answer_once, function))

    def play(self, entrants: Mapping[str, Entrant], check: Check = check_agreement) -> Timings:
        """Times the first entrant, and the others that can run the row, if their outputs agree."""
        outputs: dict[str, list[NDArray[Any]]] = {}
        for label, entrant in entrants.items():
            worker = self.worker(label, entrant.environment, entrant.engine)
            try:
                outputs[label] = worker.ask(functools.partial(take_part, entrant.load))
            except TaskError as error:
                # A peer may lack an operator. Any other failure would flatter the first entrant.
                if not outputs or "NOT_IMPLEMENTED" not in str(error):
                    raise
        check(outputs)
        turns = {label: self.workers[label].ask for label in outputs}
        take_turns(turns)  # The first round only warms up.
        rounds = take_turns(turns, self.rounds, shuffle=True)
        return Timings([rounds], sum(each.nbytes for each in next(iter(outputs.values()))))
