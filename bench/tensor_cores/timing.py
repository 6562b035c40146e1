"""Times calls by the GPU's clock, with none of the host's share."""

import statistics
from collections.abc import Callable, Mapping
from typing import Any

import torch

from bench.workloads import BenchError

ROUNDS = 15
TURN_SECONDS = 5e-3
# Few enough that the driver's queue takes them all without waiting for the GPU.
MOST_CALLS = 40
# The GPU spins while a turn is queued: at first for about 2 ms, and at most for 2 s.
SHORTEST_SPIN, LONGEST_SPIN = 1 << 22, 1 << 32

Call = Callable[[], object]


def captured(function: Callable[[], Any]) -> tuple[Call, Any]:
    """What replays `function` as a CUDA graph, and the results that each replay writes."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(2):
            function()
    with torch.cuda.graph(graph, stream=stream):
        results = function()
    return graph.replay, results


class Stopwatch:
    def __init__(self, call: Call) -> None:
        self.call = call
        self.spin = SHORTEST_SPIN

    def seconds(self, calls: int) -> float:
        """The mean of `calls` calls, all of which are queued before the first one starts."""
        while self.spin <= LONGEST_SPIN:
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            torch.cuda._sleep(self.spin)
            start.record()
            for _ in range(calls):
                self.call()
            end.record()
            was_held = not start.query()
            end.synchronize()
            if was_held:
                return float(start.elapsed_time(end)) / 1e3 / calls
            self.spin *= 2
        raise BenchError("a call waits for the GPU, so its time would include the host's")


def take_turns(calls: Mapping[str, Call]) -> dict[str, float]:
    """Each call's median time. Turns give all of them the same clocks and temperature."""
    watches = {name: Stopwatch(call) for name, call in calls.items()}
    fastest = min(watch.seconds(2) for watch in watches.values())
    count = max(2, min(round(TURN_SECONDS / fastest), MOST_CALLS))
    rounds = [{name: each.seconds(count) for name, each in watches.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(times[name] for times in rounds) for name in calls}
