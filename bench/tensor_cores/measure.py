"""One row: it compiles, waits for its turn at the GPU, and measures."""

import dataclasses
import functools
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch

import tenweld
from bench.gpu import describe_kernels
from bench.tensor_cores.results import FIXED, TENWELD, Result
from bench.tensor_cores.rows import COMPILED, CUDNN, FLASH, Function, Row
from bench.tensor_cores.timing import Call, captured, take_turns
from bench.workloads import Arrays, BenchError

# How many times the error of the most accurate peer Tenweld's may be.
ERROR_FACTOR = 2


def to_gpu(arrays: Arrays) -> dict[str, Any]:
    def move(value: Any) -> Any:
        if value.dtype.name == "bfloat16":
            return torch.from_numpy(value.view(np.int16)).cuda().view(torch.bfloat16)
        return torch.from_numpy(value).cuda()

    return {name: move(value) for name, value in arrays.items()}


def as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def as_peer(peer: str, function: Function) -> Function:
    from torch.nn.attention import SDPBackend, sdpa_kernel

    if peer == COMPILED:
        compiled: Function = torch.compile(function, dynamic=False)
        return compiled
    back_ends = {FLASH: SDPBackend.FLASH_ATTENTION, CUDNN: SDPBackend.CUDNN_ATTENTION}

    def with_back_end(**inputs: Any) -> Any:
        with sdpa_kernel(back_ends[peer]):
            return function(**inputs)

    return with_back_end if peer in back_ends else function


@dataclasses.dataclass
class Engine:
    call: Call
    # What each call writes.
    outputs: Sequence[Any]

    def error(self, expected: Sequence[Any]) -> float:
        """The largest among the outputs, relative to each one's norm."""
        for output in self.outputs:
            output.fill_(torch.nan)
        self.call()
        pairs = zip(self.outputs, expected, strict=True)
        errors = [(output - wanted).norm() / wanted.norm() for output, wanted in pairs]
        return float(torch.stack(errors).max())


def peer_engine(peer: str, function: Function, inputs: dict[str, Any]) -> Engine:
    replay, results = captured(functools.partial(as_peer(peer, function), **inputs))
    return Engine(replay, as_tuple(results))


def own_engine(model: tenweld.Model, inputs: dict[str, Any]) -> Engine:
    out = {name: torch.from_dlpack(value) for name, value in model.run(inputs).items()}
    return Engine(lambda: model.enqueue(inputs, out), list(out.values()))


def named_sizes(model: tenweld.Model, inputs: Arrays) -> dict[str, int]:
    return {
        dimension: size
        for info in model.inputs
        for dimension, size in zip(info.shape or (), inputs[info.name].shape, strict=True)
        if isinstance(dimension, str)
    }


def measure_calls(
    row: Row, folder: Path, wait_for_turn: Callable[[], None], with_kernels: bool
) -> Result:
    arrays = row.subject.make_inputs()
    inputs = to_gpu(arrays)
    with ThreadPoolExecutor() as pool:
        export = pool.submit(row.subject.onnx_file, folder)
        function = row.subject.torch_function(torch, in_f64=False)
        engines = {peer: peer_engine(peer, function, inputs) for peer in row.targets}
        reference = row.subject.torch_function(torch, in_f64=True)
    models = {TENWELD: tenweld.compile(export.result(), "cuda", arch=row.arch)}
    if sizes := named_sizes(models[TENWELD], arrays):
        models[FIXED] = tenweld.compile(export.result(), "cuda", sizes, arch=row.arch)
    engines |= {name: own_engine(model, inputs) for name, model in models.items()}

    wait_for_turn()
    torch.backends.cudnn.benchmark = False  # The reference runs only once.
    widened = {name: x.double() if x.is_floating_point() else x for name, x in inputs.items()}
    expected = as_tuple(reference(**widened))
    errors = {name: engine.error(expected) for name, engine in engines.items()}
    allowed = ERROR_FACTOR * min(errors[peer] for peer in row.targets)
    if not all(errors[name] <= allowed for name in models):
        raise BenchError(f"the errors against f64 are {errors}")
    seconds = take_turns({name: engine.call for name, engine in engines.items()})
    profiles = [list(model.profile(arrays).launches) for model in models.values() if with_kernels]
    return Result(seconds, errors, row.subject.flops(), list(map(describe_kernels, profiles)))


def measure_cold_compile(row: Row, folder: Path, wait_for_turn: Callable[[], None]) -> Result:
    for variable in ["TENWELD_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"]:
        os.environ[variable] = str(folder / variable)
    os.environ["CUDA_CACHE_DISABLE"] = "1"
    inputs = to_gpu(row.subject.make_inputs())
    function = row.subject.torch_function(torch, in_f64=False)
    function(**inputs)  # Loading cuBLAS is no part of compiling.
    path = row.subject.onnx_file(folder)

    def until_first_result(compiler: Callable[[], object]) -> float:
        start = time.perf_counter()
        compiler()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    wait_for_turn()
    seconds = {
        TENWELD: until_first_result(lambda: tenweld.compile(path, "cuda").run(inputs)),
        COMPILED: until_first_result(lambda: as_peer(COMPILED, function)(**inputs)),
    }
    return Result(seconds)


def measure(
    row: Row, folder: Path, wait_for_turn: Callable[[], None], with_kernels: bool
) -> Result:
    torch.backends.cudnn.benchmark = True
    with torch.no_grad():
        if row.is_cold_compile:
            return measure_cold_compile(row, folder, wait_for_turn)
        return measure_calls(row, folder, wait_for_turn, with_kernels)
