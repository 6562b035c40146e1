"""The method of timing: engines take short turns, and only times from one round are compared.

A shared CPU changes its speed within seconds, so engines that are timed one after the other differ
by more than their code does. Within a round they all meet the same speed.
"""

import contextlib
import dataclasses
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.engines import Entrant
from bench.worker import UnsupportedError, Worker
from bench.workloads import BenchError

ROUNDS = 25
TURN_SECONDS = 0.020
# A call that is shorter than this depends on where one process's pages and threads happen to land,
# so it is timed in several sets of fresh processes.
SHORT_CALL_SECONDS = 0.001
SHORT_CALL_REPEATS = 3
# The largest difference between two engines, as a share of the largest value in the output.
TOLERANCE = 1e-4

# For one set of processes: each entrant's time in each round.
Rounds = dict[str, list[float]]


@dataclasses.dataclass(frozen=True)
class Timings:
    repeats: list[Rounds]
    output_bytes: int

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


def check_agreement(outputs: Mapping[str, Sequence[NDArray[Any]]]) -> None:
    """Raises unless every entrant's outputs are close to the first one's."""
    (first, expected), *others = outputs.items()
    for label, actual in others:
        shapes = [[(str(a.dtype), a.shape) for a in arrays] for arrays in (expected, actual)]
        if shapes[0] != shapes[1]:
            raise BenchError(f"{first} gives {shapes[0]}, but {label} gives {shapes[1]}")
        for index, (lhs, rhs) in enumerate(zip(expected, actual, strict=True)):
            difference = np.abs(lhs - rhs).max()
            if not np.isfinite(difference) or difference > TOLERANCE * np.abs(lhs).max():
                raise BenchError(
                    f"{first} and {label} differ by {difference:.3g} in output {index}"
                )


class Field(contextlib.ExitStack):
    """One set of fresh processes, which play one row after another."""

    def __init__(self, rounds: int) -> None:
        super().__init__()
        self.rounds = rounds
        self.workers: dict[str, Worker] = {}

    def play(self, entrants: Mapping[str, Entrant]) -> Timings:
        """Times the first entrant, and the others that can run the row, if their outputs agree."""
        outputs: dict[str, list[NDArray[Any]]] = {}
        for label, entrant in entrants.items():
            if label not in self.workers or self.workers[label].process.poll() is not None:
                self.workers[label] = self.enter_context(Worker(entrant))
            try:
                outputs[label] = self.workers[label].load(entrant)
            except UnsupportedError as error:
                # A peer may lack an operator. Any other failure would flatter the first entrant.
                if not outputs or "NOT_IMPLEMENTED" not in str(error):
                    raise
        check_agreement(outputs)
        labels = list(outputs)
        for label in labels:
            self.workers[label].take_turn(TURN_SECONDS)

        rounds: Rounds = {label: [] for label in labels}
        # A turn inherits the caches from the one before it, so the order changes. Nobody goes
        # twice in a row.
        rng = np.random.default_rng(0)
        for _ in range(self.rounds):
            last = labels[-1]
            rng.shuffle(labels)
            if labels[0] == last:
                labels.reverse()
            for label in labels:
                rounds[label].append(self.workers[label].take_turn(TURN_SECONDS))
        return Timings([rounds], sum(output.nbytes for output in outputs[labels[0]]))
