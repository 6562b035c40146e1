"""Matrix products in thin, deep and small shapes, and recurrent layers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.workloads.sweep.rows import Row, dims, row
from bench.workloads.workload import Operand, Shape


def matmul(first: Shape, second: Shape) -> Row:
    return row(f"matmul-{dims(second)}", first, "y = MatMul(x, z)", lambda t, x, z: x @ z, z=second)


def in_f64(size: int) -> Row:
    def values(rng: np.random.Generator) -> Any:
        return rng.standard_normal((size, size))

    graph = "y = MatMul(x, z)"
    return row("matmul-f64", (size, size), graph, lambda t, x, z: x @ z, values=values, z=values)


def linear(shape: Shape, width: int) -> Row:
    return row(
        f"linear-{width}",
        shape,
        "y = Gemm<transB = 1>(x, w, b)",
        lambda t, x, w, b: t.nn.functional.linear(x, w, b),
        {"w": (width, shape[1]), "b": (width,)},
    )


def einsum(equation: str, first: Shape, second: Shape) -> Row:
    return row(
        f"einsum-{equation.replace(',', '-').replace('->', '-to-')}",
        first,
        f'y = Einsum<equation = "{equation}">(x, z)',
        lambda t, x, z: t.einsum(equation, x, z),
        z=second,
    )


def lstm(shape: Shape, hidden: int) -> Row:
    def gates(width: int) -> Operand:
        return lambda rng: rng.standard_normal((1, 4 * hidden, width), np.float32) / width**0.5

    # PyTorch has the gates in another order. Rearranging them is part of its first call alone.
    weights: list[Any] = []

    def in_torch(t: Any, x: Any, w: Any, r: Any) -> Any:
        if not weights:
            weights.extend(m.view(4, hidden, -1)[[0, 2, 3, 1]].flatten(0, 1) for m in (w, r))
        start = [x.new_zeros(1, shape[1], hidden)] * 2
        return t.lstm(x, start, weights, False, 1, 0, False, False, False)[0].unsqueeze(1)

    graph = f"y = LSTM<hidden_size = {hidden}>(x, w, r)"
    return row(f"lstm-{hidden}", shape, graph, in_torch, {"w": gates(shape[2]), "r": gates(hidden)})


def rows() -> Iterator[Row]:
    yield matmul((20_000, 3, 3), (20_000, 3, 3))
    yield matmul((10_000, 4, 4), (10_000, 4, 1))
    yield matmul((1000, 16, 16), (1000, 16, 16))
    yield matmul((192, 49, 32), (192, 32, 49))
    yield matmul((100_000, 3), (3, 3))
    yield matmul((8, 100_000), (100_000, 8))
    yield matmul((1, 1500), (1500, 1500))
    yield matmul((1500, 1500), (1500, 1))
    yield matmul((1000, 1), (1, 1000))
    yield matmul((3, 64), (64, 20_000))
    yield matmul((131, 257), (257, 263))
    yield matmul((1, 4096), (4096, 4096))
    yield in_f64(512)
    yield linear((20_000, 13), 64)
    yield linear((20_000, 64), 1)
    yield linear((5000, 128), 3)
    yield linear((1, 2048), 1000)
    yield linear((5, 768), 3072)
    yield einsum("bij,bkj->bik", (256, 27, 16), (256, 27, 16))
    yield einsum("bi,bi->b", (20_000, 48), (20_000, 48))
    yield einsum("bchw,bkc->bkhw", (1, 32, 80, 80), (1, 20, 32))
    yield einsum("bhwc,hkc->bhwk", (24, 14, 14, 64), (14, 14, 64))
    yield lstm((100, 1, 64), 128)
    yield lstm((50, 16, 128), 256)
    yield lstm((200, 1, 80), 512)
