"""Times what a call costs apart from its kernels. The method is in README.md."""

import statistics
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

import tenweld

ROOT = Path(__file__).resolve().parents[1]
LIBRARIES = Path(tenweld.__file__).parents[2] / "lib"
SETS = 21

SUM = """tw.graph(%a: f32[n, 4], %b: f32[n, 4]) {
  %y = tw.map add %a, %b : f32[n, 4]
  tw.output ["y"] %y : f32[n, 4]
}"""
# Rows of `SUM` that make 16 MB a tensor.
COPIED_ROWS = 1 << 20
CHAIN_LENGTH = 33


def chain(length: int) -> str:
    """Products of 4 x 4 matrices, one launch each."""
    square = "f32[4, 4]"
    steps = [
        f"%{step + 1} = tw.matmul %{step}, %0 : {square}, {square} -> {square}"
        for step in range(length)
    ]
    body = "\n".join([*steps, f'tw.output ["y"] %{length} : {square}']).replace("%0", "%x")
    return f"tw.graph(%x: {square}) {{\n{body}\n}}"


def seconds(call: Callable[[], object], calls_in_set: int) -> float:
    return statistics.median(timeit.repeat(call, number=calls_in_set, repeat=SETS)) / calls_in_set


def show(what: str, time: float) -> None:
    print(f"{what:48}{time * 1e6:8.2f} us")


def time_cpu(path: Path) -> None:
    path.write_text(SUM)
    program = path.with_name("call_cost")
    linking = [f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}", "-ltenweld", "-o", str(program)]
    source = ROOT / "bench" / "call_cost.c"
    subprocess.run(["cc", "-O2", f"-I{ROOT / 'include'}", source, *linking], check=True)
    times = subprocess.check_output([program, path]).split()
    show("C, tw_model_run_into", statistics.median(map(float, times)))

    model, x = tenweld.compile(path), np.ones((1, 4), np.float32)
    inputs, out = {"a": x, "b": x}, {"y": np.empty_like(x)}
    show("Python, run", seconds(lambda: model.run(inputs), 5000))
    show("Python, run with out", seconds(lambda: model.run(inputs, out), 5000))


def time_cuda(path: Path) -> None:
    """The last three figures are those of runtime/gpu/Router.cpp."""
    import torch

    def compile_text(text: str) -> tenweld.Model:
        path.write_text(text)
        return tenweld.compile(path, "cuda")

    model, x = compile_text(SUM), torch.ones((1, 4), device="cuda")
    inputs, out = {"a": x, "b": x}, {"y": torch.empty_like(x)}
    show(
        "CUDA, enqueue PyTorch's tensors, with out",
        seconds(lambda: model.enqueue(inputs, out), 200),
    )
    show("CUDA, the same and wait", seconds(lambda: model.run(inputs, out), 200))
    show("CUDA, the same without out", seconds(lambda: model.run(inputs), 200))

    def time_sum(rows: int, calls_in_set: int) -> float:
        a, y = np.ones((2, rows, 4), np.float32)
        return seconds(lambda: model.run({"a": a, "b": a}, {"y": y}), calls_in_set)

    def time_chain(length: int) -> float:
        chained, identity = compile_text(chain(length)), np.eye(4, dtype=np.float32)
        return seconds(lambda: chained.run({"x": identity}), 100)

    show("CUDA, run with the host's arrays", time_sum(1, 200))
    show("CUDA, one more launch", (time_chain(CHAIN_LENGTH) - time_chain(1)) / (CHAIN_LENGTH - 1))
    rate = 3 * 16 * COPIED_ROWS / time_sum(COPIED_ROWS, 2)
    print(f"{'CUDA, copies of pageable memory':48}{rate / 1e9:8.2f} GB/s")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        time_cpu(Path(folder) / "model.mlir")
        if any(gpu.language == "ptx" and not gpu.problem for gpu in tenweld.info().gpus):
            time_cuda(Path(folder) / "model.mlir")


if __name__ == "__main__":
    main()
