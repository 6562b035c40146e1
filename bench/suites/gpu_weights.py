"""Times products with weights of 2, 4 and 8 bits on an NVIDIA GPU, beside cuBLAS's on full ones.

Both sides take turns among several weights, so that none stays in the L2 cache unless it is tiny.
"""

import argparse
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import tenweld
from bench import BenchError
from bench.harness.cuda import captured, median_times, to_gpu
from bench.harness.machine import describe_gpu
from bench.harness.options import add_rows
from bench.harness.report import Cells, Report, duration, judged, times, widest
from bench.workloads.low_bit import LowBitProduct

CUBLAS, IN_MODEL, ALONE = "cuBLAS", "In a model", "Alone"
# Three times an H100's L2 cache, or else as many weights as a model has layers.
COLD_BYTES, MOST_WEIGHTS = 150e6, 32
# In a turn. Each call goes through all of the weights.
MOST_CALLS = 5
# Against f64. The factor is that of the suite tensor-cores.
ERROR_FACTOR = 2


@dataclasses.dataclass(frozen=True)
class Row:
    product: LowBitProduct
    counts: Sequence[int] = (1, 16, 64, 512)
    # For up to 16 rows. Such a row is also timed with each product as a call of its own.
    target: float | None = None

    @property
    def seeds(self) -> range:
        size = self.product.columns * self.product.depth * self.product.bits / 8
        return range(min(int(COLD_BYTES // size) + 1, MOST_WEIGHTS))


LARGE = functools.partial(LowBitProduct, 8192, 4096)
EVERY_KIND = (1, 2, 4, 8, 9, 12, 16, 32, 64, 128, 256, 1024, 4096)
ROWS = {
    "8192x4096-int4-128": Row(LARGE(), EVERY_KIND, 2.8),
    "8192x4096-int4-32": Row(LARGE(block=32), EVERY_KIND, 2.8),
    "8192x4096-int4-128-f16": Row(LARGE(dtype=np.float16), (1, 8, 16, 4096), 2.8),
    "8192x4096-int4-32-f16": Row(LARGE(block=32, dtype=np.float16), (1, 8, 16, 4096), 2.8),
    "8192x4096-int4-32-zeros": Row(LARGE(block=32, has_zero_points=True)),
    "8192x4096-int4-16": Row(LARGE(block=16)),
    "8192x4096-int8-128": Row(LARGE(bits=8)),
    "8192x4096-int2-64": Row(LARGE(bits=2, block=64)),
    "8192x4096-int4-32-f32": Row(LARGE(block=32, dtype=np.float32)),
    "4096x8192-int4-128": Row(LowBitProduct(4096, 8192)),
    "4096x14336-int4-32": Row(LowBitProduct(4096, 14336, block=32)),
    "1024x4096-int4-128": Row(LowBitProduct(1024, 4096)),
    "50257x768-int4-32": Row(LowBitProduct(50257, 768, block=32)),
    "1536x576-int4-32": Row(LowBitProduct(1536, 576, block=32)),
    "576x1536-int4-32-f32": Row(LowBitProduct(576, 1536, block=32, dtype=np.float32)),
    "333x1000-int8-64": Row(LowBitProduct(333, 1000, bits=8, block=64, has_zero_points=True)),
    "64x32768-int4-128": Row(LowBitProduct(64, 32768)),
}


def prepare(row: Row) -> tuple[dict[str, list[tenweld.Model]], Any]:
    """The models that together run each product once, and the first product's weight."""
    groups = {IN_MODEL: [list(row.seeds)], ALONE: [[seed] for seed in row.seeds if row.target]}
    models = {
        name: [tenweld.compile(row.product.model(seeds), "cuda") for seeds in group]
        for name, group in groups.items()
        if group
    }
    return models, row.product.weight(0).astype(row.product.dtype)


def measure(row: Row, models: dict[str, list[tenweld.Model]], weight: Any, count: int) -> Cells:
    import torch

    # cuBLAS has copies of one weight, since only their addresses matter to it.
    weights = [weight.clone() for _ in row.seeds]
    x = torch.randn(count, row.product.depth, device="cuda").to(weight.dtype)
    replay, results = captured(lambda: [torch.nn.functional.linear(x, each) for each in weights])
    outputs = [torch.full_like(results[0], np.nan) for _ in row.seeds]

    def enqueue_all(group: list[tenweld.Model]) -> None:
        for model in group:
            out = {info.name: outputs[int(info.name[1:])] for info in model.outputs}
            model.enqueue({info.name: x for info in model.inputs}, out)

    calls = {CUBLAS: replay} | {
        name: functools.partial(enqueue_all, models[name]) for name in models
    }
    seconds = {
        name: total / len(row.seeds) for name, total in median_times(calls, MOST_CALLS).items()
    }
    expected = x.double() @ weight.double().T
    own, peers = (float((each[0] - expected).norm()) for each in (outputs, results))
    if not own <= ERROR_FACTOR * peers:
        raise BenchError(f"with {count} rows, the error is {own / peers:.1f} times cuBLAS's")

    target = row.target if count <= 16 else None
    cells = {name: duration(each) for name, each in seconds.items()}
    cells |= {"Rows": str(count), "Target": times(target), "Error": f"{own / peers:.2f}×"}
    cells["Ratio"] = judged(seconds[CUBLAS] / seconds[IN_MODEL], target)
    if ALONE in seconds:
        cells["Its ratio"] = judged(seconds[CUBLAS] / seconds[ALONE], target)
    return cells


def add_options(parser: argparse.ArgumentParser) -> None:
    add_rows(parser, ROWS)


def run(args: argparse.Namespace, report: Report) -> None:
    import torch

    torch.set_grad_enabled(False)
    with ThreadPoolExecutor() as pool:
        prepared = {name: pool.submit(prepare, ROWS[name]) for name in args.rows}

    def lines(name: str) -> Iterator[Cells]:
        models, weight = prepared.pop(name).result()
        weight = to_gpu({"": np.ascontiguousarray(weight)})[""]
        for count in ROWS[name].counts:
            yield measure(ROWS[name], models, weight, count)

    report.section("Quantised weights on a GPU")
    report.text(f"`./dev bench gpu-weights`: {describe_gpu(['torch'])}")
    report.text(
        "A row's name gives the weight's columns, depth, codes and block size. The activations are "
        "bf16 unless it says otherwise, and cuBLAS multiplies a dequantised weight of their type, "
        f'in a CUDA graph. "{IN_MODEL}" is a product that follows another in one call, and '
        f'"{ALONE}" is a call of its own that follows another in the same stream.'
    )
    columns = {"Row": widest(ROWS), "Rows": 0, CUBLAS: 8, IN_MODEL: 0, "Ratio": 9, ALONE: 8}
    columns |= {"Its ratio": 0, "Target": 0, "Error": 0}
    report.table(columns, ((name, lines(name)) for name in args.rows))
