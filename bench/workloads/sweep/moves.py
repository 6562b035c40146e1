"""Operators that only move elements: views, joins, pads, gathers and scatters."""

from collections.abc import Iterator

import numpy as np

from bench.workloads.sweep.rows import Row, below, dims, ints, row
from bench.workloads.workload import Shape

PAD_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate"}


def transpose(shape: Shape, *order: int) -> Row:
    return row(
        f"transpose-{dims(order)}",
        shape,
        f"y = Transpose<perm = {[*order]}>(x)",
        lambda t, x: x.permute(order).contiguous(),
    )


def flip(shape: Shape, axis: int) -> Row:
    bounds = ints(first=[-1], end=[-(1 << 40)], axes=[axis], steps=[-1])
    graph = bounds + "y = Slice(x, first, end, axes, steps)"
    return row(f"flip-{axis}", shape, graph, lambda t, x: x.flip(axis))


def every(step: int, shape: Shape) -> Row:
    bounds = ints(first=[0], end=[1 << 40], axes=[-1], steps=[step])
    graph = bounds + "y = Slice(x, first, end, axes, steps)"
    return row(f"every-{step}", shape, graph, lambda t, x: x[..., ::step].contiguous())


def concat(shape: Shape, axis: int) -> Row:
    graph = f"y = Concat<axis = {axis}>(x, z, x)"
    return row(f"concat-{axis}", shape, graph, lambda t, x, z: t.cat([x, z, x], axis), z=shape)


def concat_many(shape: Shape, count: int) -> Row:
    others = {f"z{n}": shape for n in range(1, count)}
    graph = f"y = Concat<axis = 0>(x, {', '.join(others)})"
    return row(
        f"concat-{count}", shape, graph, lambda t, **each: t.cat([*each.values()]), None, **others
    )


def pad(shape: Shape, mode: str) -> Row:
    return row(
        f"pad-{mode}",
        shape,
        ints(pads=[0, 0, 3, 3] * 2) + f'y = Pad<mode = "{mode}">(x, pads)',
        lambda t, x: t.nn.functional.pad(x, [3] * 4, PAD_MODES[mode]),
    )


def tile(shape: Shape, *repeats: int) -> Row:
    graph = ints(repeats=repeats) + "y = Tile(x, repeats)"
    return row(f"tile-{dims(repeats)}", shape, graph, lambda t, x: x.repeat(repeats))


def gather(shape: Shape, axis: int, count: int) -> Row:
    return row(
        f"gather-{count}-along-{axis}",
        shape,
        f"y = Gather<axis = {axis}>(x, i)",
        lambda t, x, i: x.index_select(axis, i),
        i=below(shape[axis], (count,)),
    )


def gather_elements(shape: Shape, axis: int) -> Row:
    return row(
        f"gather-elements-{axis}",
        shape,
        f"y = GatherElements<axis = {axis}>(x, i)",
        lambda t, x, i: x.gather(axis, i),
        i=below(shape[axis], shape),
    )


def bag(table: Shape, shape: Shape) -> Row:
    return row(
        f"bag-of-{dims(table)}",
        shape,
        ints(axes=[1]) + "g = Gather(w, x) y = ReduceSum<keepdims = 0>(g, axes)",
        lambda t, x, w: t.nn.functional.embedding_bag(x, w, mode="sum"),
        {"w": table},
        values=below(table[0], shape),
    )


def add_rows(shape: Shape, count: int) -> Row:
    return row(
        f"add-{count}-rows",
        shape,
        'y = ScatterND<reduction = "add">(x, i, u)',
        lambda t, x, i, u: x.index_add(0, i[:, 0], u),
        i=below(shape[0], (count, 1)),
        u=(count, *shape[1:]),
    )


def shuffle(shape: Shape, block: int) -> Row:
    graph = f'y = DepthToSpace<blocksize = {block}, mode = "CRD">(x)'
    return row(f"pixel-shuffle-{block}", shape, graph, lambda t, x: t.pixel_shuffle(x, block))


def rows() -> Iterator[Row]:
    yield transpose((1, 480, 640, 3), 0, 3, 1, 2)
    yield transpose((1, 3, 480, 640), 0, 2, 3, 1)
    yield transpose((2, 96, 57, 57), 0, 2, 3, 1)
    yield transpose((8, 197, 12, 64), 0, 2, 1, 3)
    yield transpose((8, 197, 12, 64), 0, 2, 3, 1)
    yield transpose((30_000, 4, 4), 0, 2, 1)
    yield transpose((1, 85, 8400), 0, 2, 1)
    yield transpose((11, 13, 17, 19, 7), 4, 2, 0, 3, 1)
    yield flip((3, 480, 640), 2)
    yield flip((480, 640, 3), 2)
    yield flip((480, 640, 3), 0)
    yield every(2, (64, 20_001))
    yield every(3, (64, 20_001))
    yield concat((100_000, 1), 1)
    yield concat((30_000, 7), 1)
    yield concat((2, 64, 40, 40), 1)
    yield concat_many((1, 4096), 200)
    yield from (pad((1, 32, 125, 125), mode) for mode in PAD_MODES)
    yield pad((4, 512, 7, 7), "constant")
    yield tile((50_000, 3), 1, 4)
    yield tile((16, 77, 64), 4, 2, 1)
    yield gather((30_000, 256), 0, 2000)
    yield gather((100_000, 3), 0, 200_000)
    yield gather((500, 1000), 1, 700)
    yield gather((50_000, 8), 1, 3)
    yield gather_elements((700, 500), 0)
    yield gather_elements((700, 500), 1)
    yield bag((200_000, 64), (512, 40))
    yield bag((1000, 16), (2048, 26))
    yield add_rows((2000, 64), 8000)
    yield add_rows((256,), 200_000)
    yield add_rows((10_000, 64), 100_000)
    yield shuffle((1, 64, 90, 120), 2)
    yield shuffle((1, 27, 90, 120), 3)
    yield row(
        "space-to-depth",
        (1, 3, 640, 640),
        "y = SpaceToDepth<blocksize = 2>(x)",
        lambda t, x: (
            x.view(1, 3, 320, 2, 320, 2).permute(0, 3, 5, 1, 2, 4).reshape(1, 12, 320, 320)
        ),
    )
    yield row("triu", (8, 300, 300), "y = Trilu(x)", lambda t, x: x.triu())
    yield row(
        "one-hot",
        (5000,),
        "n = Constant<value_int = 100>() v = Constant<value_floats = [0.0, 1.0]>()"
        " y = OneHot(x, n, v)",
        lambda t, x: x.new_zeros(5000, 100, dtype=t.float32).scatter_(1, x[:, np.newaxis], 1),
        values=below(100, (5000,)),
    )
