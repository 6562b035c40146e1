"""What the sweep's families write their rows with."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from bench.workloads.workload import Operand, Operator, Shape

Row = tuple[str, Operator]


def dims(sizes: Iterable[int]) -> str:
    return "x".join(map(str, sizes))


def row(
    name: str,
    x: Shape,
    graph: str,
    torch: Callable[..., Any],
    constants: Mapping[str, Operand] | None = None,
    **inputs: Operand,
) -> Row:
    """`x` is the shape of the first input. `inputs` are the others, or give `x` other values."""
    operands = {"x": inputs.pop("values", x), **inputs}
    return f"{name}-{dims(x)}", Operator(
        inputs=operands, constants=constants or {}, graph=graph, torch=torch
    )


def ints(**lists: Iterable[int]) -> str:
    return "".join(f"{name} = Constant<value_ints = {[*each]}>() " for name, each in lists.items())


def number(name: str, value: float) -> str:
    return f"{name} = Constant<value_float = {float(value)}>() "


def positive(shape: Shape) -> Operand:
    return lambda rng: rng.uniform(0.1, 4, shape).astype(np.float32)


def below(limit: int, shape: Shape, dtype: type[np.integer[Any]] = np.int64) -> Operand:
    return lambda rng: rng.integers(0, limit, shape).astype(dtype)
