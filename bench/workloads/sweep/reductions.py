"""Reductions, norms, softmax and scans, along every kind of axis."""

from collections.abc import Iterator

from bench.workloads.sweep.rows import Row, dims, ints, row
from bench.workloads.workload import Shape

REDUCERS = {"Sum": "sum", "Mean": "mean", "Max": "amax", "LogSumExp": "logsumexp"}


def reduce(name: str, shape: Shape, *axes: int) -> Row:
    return row(
        f"{name.lower()}-over-{dims(axes)}",
        shape,
        ints(axes=axes) + f"y = Reduce{name}<keepdims = 0>(x, axes)",
        lambda t, x: getattr(t, REDUCERS[name])(x, axes),
    )


def softmax(shape: Shape, axis: int, log: str = "") -> Row:
    return row(
        f"{log.lower()}softmax-along-{axis}",
        shape,
        f"y = {log}Softmax<axis = {axis}>(x)",
        lambda t, x: x.log_softmax(axis) if log else x.softmax(axis),
    )


def cumsum(shape: Shape, axis: int) -> Row:
    graph = f"a = Constant<value_int = {axis}>() y = CumSum(x, a)"
    return row(f"cumsum-along-{axis}", shape, graph, lambda t, x: x.cumsum(axis))


def norm(name: str, node: str, shape: Shape, groups: int) -> Row:
    return row(
        name,
        shape,
        f"y = {node}(x, s, b)",
        lambda t, x, s, b: t.nn.functional.group_norm(x, groups, s, b),
        dict.fromkeys("sb", shape[1:2]),
    )


def layer_norm(shape: Shape) -> Row:
    return row(
        "layer-norm",
        shape,
        "y = LayerNormalization(x, s, b)",
        lambda t, x, s, b: t.layer_norm(x, shape[-1:], s, b),
        dict.fromkeys("sb", shape[-1:]),
    )


def unit_length(shape: Shape, axis: int) -> Row:
    return row(
        f"unit-length-along-{axis}",
        shape,
        f"y = LpNormalization<axis = {axis}>(x)",
        lambda t, x: t.nn.functional.normalize(x, dim=axis),
    )


def rows() -> Iterator[Row]:
    for name in "Sum", "Max":
        yield reduce(name, (300_000, 3), 0)
        yield reduce(name, (300_000, 3), 1)
        yield reduce(name, (3, 300_001), 0)
        yield reduce(name, (3, 300_001), 1)
        yield reduce(name, (37, 501, 43), 1)
        yield reduce(name, (37, 501, 43), 0, 2)
    yield reduce("Mean", (16, 64, 28, 28), 0, 2, 3)
    yield reduce("Mean", (4, 1280, 7, 7), 2, 3)
    yield reduce("Mean", (2, 96, 57, 57), 1)
    yield reduce("Mean", (2, 200, 300, 3), 1, 2)
    yield reduce("LogSumExp", (64, 5003), 1)
    yield reduce("LogSumExp", (5003, 64), 0)
    yield softmax((100_000, 2), 1)
    yield softmax((20_000, 10), 1)
    yield softmax((1, 151_936), 1)
    yield softmax((1, 21, 129, 129), 1)
    yield softmax((1, 4, 16, 8400), 2)
    yield softmax((300, 1025), 1, "Log")
    yield cumsum((1, 200_000), 1)
    yield cumsum((4_000_000,), 0)
    yield cumsum((1000, 501), 1)
    yield cumsum((1000, 501), 0)
    yield cumsum((100_000, 4), 1)
    yield norm("group-norm", "GroupNormalization<num_groups = 32>", (2, 320, 32, 32), 32)
    yield norm("group-norm", "GroupNormalization<num_groups = 8>", (1, 64, 4001), 8)
    yield norm("instance-norm", "InstanceNormalization", (1, 32, 127, 127), 32)
    yield norm("instance-norm", "InstanceNormalization", (16, 256, 5, 5), 256)
    yield from map(layer_norm, [(50_000, 12), (1, 3136, 96), (2, 100_003)])
    yield unit_length((100_000, 3), 1)
    yield unit_length((1, 256, 60, 80), 1)
    yield row(
        "lrn",
        (1, 96, 55, 55),
        "y = LRN<size = 5>(x)",
        lambda t, x: t.nn.functional.local_response_norm(x, 5),
    )
