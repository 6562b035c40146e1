"""Timing on an NVIDIA GPU: its clock, CUDA graphs, and the times of Tenweld's own launches."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import tenweld
from bench import Arrays, BenchError, Call
from bench.harness.report import duration
from bench.harness.timing import take_turns, timer

# The GPU spins while work is queued: at first for about 2 ms, and at most for 2 s.
SHORTEST_SPIN, LONGEST_SPIN = 1 << 22, 1 << 32
ROUNDS = 15
TURN_SECONDS = 5e-3
# Few enough that the driver's queue takes them all without waiting for the GPU.
MOST_CALLS = 40

Launches = Sequence[tenweld.Launch]


class GpuClock:
    """A `Clock` that counts none of the host's time: all work is queued before any of it starts."""

    def __init__(self) -> None:
        self.spin = SHORTEST_SPIN

    def __call__(self, work: Call) -> float:
        import torch

        while self.spin <= LONGEST_SPIN:
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            torch.cuda._sleep(self.spin)
            start.record()
            work()
            end.record()
            was_held = not start.query()
            end.synchronize()
            if was_held:
                return float(start.elapsed_time(end)) / 1e3
            self.spin *= 2
        raise BenchError("a call waits for the GPU, so its time would include the host's")


def median_times(calls: Mapping[str, Call], most_calls: int = MOST_CALLS) -> dict[str, float]:
    """Taking turns gives all of the engines the same clock rates and temperature."""
    clocks = {name: GpuClock() for name in calls}

    def sample(count: int, rounds: int) -> dict[str, float]:
        turns = {name: timer(call, count, clocks[name]) for name, call in calls.items()}
        return {name: statistics.median(each) for name, each in take_turns(turns, rounds).items()}

    fastest = min(sample(2, rounds=1).values())
    return sample(max(2, min(round(TURN_SECONDS / fastest), most_calls)), ROUNDS)


def captured(function: Call) -> tuple[Call, Any]:
    """What replays `function` as a CUDA graph, and the results that each replay writes."""
    import torch

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(2):
            function()
    with torch.cuda.graph(graph, stream=stream):
        results = function()
    return graph.replay, results


def to_gpu(arrays: Arrays) -> dict[str, Any]:
    import torch

    def move(value: Any) -> Any:
        if value.dtype.name == "bfloat16":
            return torch.from_numpy(value.view(np.int16)).cuda().view(torch.bfloat16)
        return torch.from_numpy(value).cuda()

    return {name: move(value) for name, value in arrays.items()}


def seconds_of(launches: Launches) -> float:
    return sum(launch.seconds for launch in launches)


def describe(launches: Launches) -> str:
    seconds = seconds_of(launches)
    flops, size = sum(each.flops for each in launches), sum(each.bytes for each in launches)
    text = f"{duration(seconds)}, {size / seconds / 1e12:.2f} TB/s"
    return f"{text}, {flops / seconds / 1e12:.1f} TFLOP/s" if flops else text


def describe_kernels(launches: Launches) -> list[str]:
    """A line for all of the launches, and if they have several kernels, a line for each."""
    kernels: dict[str, list[tenweld.Launch]] = {}
    for launch in launches:
        kernels.setdefault(launch.kernel, []).append(launch)
    lines = [f"{len(group):3} × {name:31} {describe(group)}" for name, group in kernels.items()]
    return [describe(launches), *(lines if len(kernels) > 1 else [])]
