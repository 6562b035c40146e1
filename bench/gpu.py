"""Times Tenweld's kernels on an NVIDIA GPU beside PyTorch's. The method is in README.md."""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import tenweld
from bench.filters import add_filters, matching
from bench.rows import layer_norm, matmul
from bench.workloads import PLAIN, Arrays, BenchError, Operator

# Few, because each of Tenweld's runs copies its tensors to the GPU and back.
RUNS = 7
PEER_CALLS = 20
# Relative to the size of all of an output. It is below the error of tf32.
TOLERANCE = 1e-4
# The same for f16: one step of its last bit.
F16_TOLERANCE = 2**-10
DEFAULT_SIZE = 128

ROWS = {
    "layernorm-1048576x64": layer_norm(1048576, 64),
    "layernorm-f16-131072x768": layer_norm(131072, 768, np.float16),
    "layernorm-f16-32768x4096": layer_norm(32768, 4096, np.float16),
    "softmax-65536x1024": Operator(
        inputs={"x": (65536, 1024)},
        graph="y = Softmax(x)",
        torch=lambda torch, x: torch.softmax(x, -1),
    ),
    "gated-gelu-16384x4096": Operator(
        inputs={"x": (16384, 4096), "gate": (16384, 4096)},
        constants={"bias": (4096,)},
        graph="s = Add(x, bias)  g = Gelu(s)  y = Mul(g, gate)",
        torch=lambda torch, x, gate, bias: torch.nn.functional.gelu(x + bias) * gate,
    ),
    "matmul-4096": matmul(4096),
}


def time_peer(row: Operator, inputs: Arrays) -> tuple[str, float, Arrays]:
    """The peer's name, its seconds for a call, and its outputs."""
    import torch

    torch.set_float32_matmul_precision("highest")
    torch.compiler.reset()
    with torch.device("cuda"):
        name, function = "cuBLAS", row.torch_function(torch)
    if not row.flops():
        name, function = "torch.compile", torch.compile(function, fullgraph=True, dynamic=False)
    tensors = {key: torch.from_numpy(value).cuda() for key, value in inputs.items()}

    def time_calls() -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        function(**tensors)  # Keeps the GPU busy while the first timed call is queued.
        start.record()
        for _ in range(PEER_CALLS):
            function(**tensors)
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3 / PEER_CALLS

    outputs = {"y": function(**tensors).cpu().numpy()}
    return name, statistics.median(time_calls() for _ in range(RUNS)), outputs


def check_agreement(outputs: Arrays, expected: Arrays) -> None:
    for name, wanted in expected.items():
        if wanted.dtype.kind != "f":
            if not np.array_equal(outputs[name], wanted):
                raise BenchError(f'output "{name}" differs')
            continue
        wide = wanted.astype(np.promote_types(wanted.dtype, np.float32), copy=False)
        error, size = (np.linalg.norm(each.ravel()) for each in (outputs[name] - wide, wide))
        if not error <= (F16_TOLERANCE if wanted.dtype == np.float16 else TOLERANCE) * size:
            raise BenchError(f'output "{name}" has a relative error of {error / size:.3g}')


def time_launches(
    path: Path, device: str, inputs: Arrays, expected: Arrays
) -> list[tenweld.Launch]:
    """The launches of the median run, once the outputs have been compared."""
    model = tenweld.compile(path, device=device)
    check_agreement(model.run(inputs), expected)
    runs = [list(model.profile(inputs).launches) for _ in range(RUNS)]
    return sorted(runs, key=seconds_of)[RUNS // 2]


def seconds_of(launches: list[tenweld.Launch]) -> float:
    return sum(launch.seconds for launch in launches)


def describe(launches: list[tenweld.Launch], seconds: float) -> str:
    flops, size = sum(each.flops for each in launches), sum(each.bytes for each in launches)
    text = f"{seconds * 1e6:9.1f} us  {size / seconds / 1e12:5.2f} TB/s"
    return f"{text}  {flops / seconds / 1e12:5.1f} TFLOP/s" if flops else text


def describe_kernels(launches: list[tenweld.Launch]) -> str:
    kernels: dict[str, list[tenweld.Launch]] = {}
    for launch in launches:
        kernels.setdefault(launch.kernel, []).append(launch)
    lines = [describe(launches, seconds_of(launches))]
    if len(kernels) > 1:
        lines += [
            f"  {len(group):3} × {kernel:31} {describe(group, seconds_of(group))}"
            for kernel, group in kernels.items()
        ]
    return "\n".join(lines)


def on_each_device(label: str, devices: list[str], measure: Callable[[str], str]) -> bool:
    """Prints a line for each. One that fails does not stop the others."""
    succeeded = True
    for device in devices:
        try:
            text = measure(device)
        except (BenchError, tenweld.Error) as error:
            text, succeeded = f"FAILED: {error}", False
        print(f"{label:24} {device:14} {text}", flush=True)
    return succeeded


def measure_row(name: str, devices: list[str]) -> bool:
    row = ROWS[name]
    inputs = row.make_inputs()
    peer, peer_seconds, expected = time_peer(row, inputs)
    print(f"{name:24} {peer:14} {peer_seconds * 1e6:9.1f} us", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        path = row.onnx_files(Path(folder))[PLAIN]

        def measure(device: str) -> str:
            launches = time_launches(path, device, inputs, expected)
            seconds = seconds_of(launches)
            return f"{describe(launches, seconds)}  {peer_seconds / seconds:.2f}× {peer}"

        return on_each_device(name, devices, measure)


def random_input(info: tenweld.TensorInfo, sizes: dict[str, int]) -> Any:
    """As the `tenweld` command makes them: floats normal, and integers 0 or 1."""
    if info.shape is None or info.dtype is None:
        raise BenchError(f'input "{info.name}" has no declared shape')
    shape = [n if isinstance(n, int) else sizes.get(n or "", DEFAULT_SIZE) for n in info.shape]
    rng = np.random.default_rng(list(info.name.encode()))
    values = rng.standard_normal(shape) if info.dtype.kind == "f" else rng.integers(0, 2, shape)
    return np.asarray(values, info.dtype)


def measure_model(path: Path, reference: Path, devices: list[str], sizes: dict[str, int]) -> bool:
    def measure(device: str) -> str:
        on_cpu = tenweld.compile(reference)
        inputs = {info.name: random_input(info, sizes) for info in on_cpu.inputs}
        return describe_kernels(time_launches(path, device, inputs, on_cpu.run(inputs)))

    return on_each_device(path.name, devices, measure)


def size_option(text: str) -> tuple[str, int]:
    name, _, size = text.partition("=")
    return name, int(size)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    add_filters(parser, ROWS)
    parser.add_argument("--device", action="append", help="default: cuda and opencl")
    parser.add_argument(
        "--model",
        action="append",
        type=Path,
        metavar="FILE",
        help="instead of the rows, check this .mlir or .onnx file against the CPU and time it",
    )
    parser.add_argument(
        "--reference",
        type=Path,
        metavar="FILE",
        help="what the CPU runs, for models that are kernels with a GPU's schedules",
    )
    parser.add_argument(
        "--size",
        action="append",
        type=size_option,
        default=[],
        metavar="NAME=N",
        help=f"a named dimension of the models (default: {DEFAULT_SIZE})",
    )
    args = parser.parse_args()
    names = matching(parser, args.filters, ROWS)

    devices = args.device or ["cuda", "opencl"]
    if args.model:
        sizes = dict(args.size)
        results = [
            measure_model(path, args.reference or path, devices, sizes) for path in args.model
        ]
    else:
        results = [measure_row(name, devices) for name in names]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
