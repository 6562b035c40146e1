"""Timing on an NVIDIA GPU: its clock, CUDA graphs, and the times of Tenweld's own launches."""

import functools
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import tenweld
from bench import Arrays, BenchError, Call
from bench.harness.checks import check_norms
from bench.harness.report import duration
from bench.harness.timing import Clock, take_turns, timer, wall_clock
from bench.workloads.workload import Workload

# The GPU spins while work is queued: at first for about 2 ms, and at most for 2 s.
SHORTEST_SPIN, LONGEST_SPIN = 1 << 22, 1 << 32
ROUNDS = 15
TURN_SECONDS = 5e-3
# Few enough that the driver's queue takes them all without waiting for the GPU.
MOST_CALLS = 40
EAGER = "eager"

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


def until_idle(work: Call) -> float:
    """A `Clock` for calls that wait for the GPU. It counts the host's time too."""
    import torch

    return wall_clock(lambda: (work(), torch.cuda.synchronize()))


def median_times(
    calls: Mapping[str, Call],
    most_calls: int = MOST_CALLS,
    rounds: int = ROUNDS,
    clock: Clock | None = None,
) -> dict[str, float]:
    """Taking turns gives all of the engines the same clock rates and temperature."""
    clocks = {name: clock or GpuClock() for name in calls}

    def sample(count: int, rounds: int) -> dict[str, float]:
        turns = {name: timer(call, count, clocks[name]) for name, call in calls.items()}
        return {name: statistics.median(each) for name, each in take_turns(turns, rounds).items()}

    fastest = min(sample(2, rounds=1).values())
    return sample(max(2, min(round(TURN_SECONDS / fastest), most_calls)), rounds)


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


def enqueuer(model: tenweld.Model, inputs: Mapping[str, Any]) -> tuple[Call, Sequence[Any]]:
    """What queues one run, and the outputs that it writes."""
    import torch

    out = {key: torch.from_dlpack(value) for key, value in model.run(inputs).items()}
    return functools.partial(model.enqueue, inputs, out), [*out.values()]


def waits_for_gpu(call: Call) -> bool:
    import torch

    torch.cuda.set_sync_debug_mode("error")
    try:
        call()
    except RuntimeError:
        return True
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return False


def times_beside_eager(
    workload: Workload, models: Mapping[str, tenweld.Model], rounds: int
) -> dict[str, float]:
    """The seconds of each model and of `EAGER`, in full f32, once their results agree."""
    import torch

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    inputs = to_gpu(workload.make_inputs())
    calls: dict[str, Call] = {
        EAGER: functools.partial(workload.torch_function(torch, torch.Tensor.cuda), **inputs)
    }
    expected = {"y": calls[EAGER]().cpu().numpy()}
    is_waiting = waits_for_gpu(calls[EAGER])
    for name, model in models.items():
        calls[name], (output,) = enqueuer(model, inputs)
        check_norms({"y": output.cpu().numpy()}, expected)
        if is_waiting:
            calls[name] = functools.partial(model.enqueue, inputs)
    # A slow call may have hundreds of launches, and the driver's queue holds about a thousand.
    most_calls = 10 if until_idle(calls[EAGER]) < 5e-4 else 2
    return median_times(calls, most_calls, rounds, until_idle if is_waiting else None)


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
