"""Sorting and searching, and transforms that have algorithms of their own."""

from collections.abc import Iterator
from typing import Any

from bench.workloads.sweep.rows import Row, ints, row
from bench.workloads.workload import Shape


def top(count: int, shape: Shape, axis: int = 1) -> Row:
    graph = ints(k=[count]) + f"y, i = TopK<axis = {axis}>(x, k)"
    return row(f"top-{count}-along-{axis}", shape, graph, lambda t, x: x.topk(count, axis)[0])


def argmax(shape: Shape, axis: int) -> Row:
    graph = f"y = ArgMax<axis = {axis}, keepdims = 0>(x)"
    return row(f"argmax-along-{axis}", shape, graph, lambda t, x: x.max(axis)[1])


def dft(shape: Shape) -> Row:
    def transform(t: Any, x: Any) -> Any:
        return t.view_as_real(t.fft.fft(t.view_as_complex(x) if shape[-1] == 2 else x[..., 0]))

    return row("dft", shape, "y = DFT(x)", transform)


def stft(length: int, window: int, hop: int) -> Row:
    return row(
        f"stft-{window}",
        (1, length, 1),
        f"hop = Constant<value_int = {hop}>() y = STFT(x, hop, w)",
        lambda t, x, w: t.view_as_real(
            t.stft(x[..., 0], window, hop, window=w, center=False, return_complex=True).mT
        ),
        {"w": (window,)},
    )


def rows() -> Iterator[Row]:
    yield top(5, (256, 1000))
    yield top(50, (1, 151_936))
    yield top(1000, (1, 500_000))
    yield top(300, (4, 8400))
    yield top(2, (30_000, 8))
    yield top(16, (1024, 1024))
    yield top(4, (200, 2000), 0)
    yield top(50_000, (1, 50_000))
    yield top(100, (2000, 100))
    yield argmax((1, 151_936), 1)
    yield argmax((500, 1000), 1)
    yield argmax((100_000, 4), 1)
    yield argmax((1, 21, 257, 257), 1)
    yield from map(dft, [(64, 1024, 2), (500, 64, 1), (300, 96, 1)])
    yield stft(48_000, 400, 160)
    yield stft(44_100, 2048, 512)
    yield from (
        row("det", shape, "y = Det(x)", lambda t, x: t.linalg.det(x))
        for shape in [(20_000, 3, 3), (200, 16, 16)]
    )
    yield row(
        "nonzero",
        (700, 700),
        "r = Relu(x) y = NonZero(r)",
        lambda t, x: x.relu().nonzero().T.contiguous(),
    )
