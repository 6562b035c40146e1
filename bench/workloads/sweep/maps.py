"""Elementwise operators, and their broadcasts."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bench.workloads.sweep.rows import Row, below, dims, number, positive, row
from bench.workloads.workload import Shape

PLAIN = (7, 301, 257)
# ONNX's names, and those in torch.nn.functional or in torch.
FUNCTIONS = {
    "Erf": "erf",
    "Sin": "sin",
    "Tan": "tan",
    "Atan": "atan",
    "Sinh": "sinh",
    "Asinh": "asinh",
    "Softplus": "softplus",
    "Softsign": "softsign",
    "Elu": "elu",
    "Selu": "selu",
    "HardSwish": "hardswish",
    "Round": "round",
    "Sign": "sign",
}


def function(name: str) -> Callable[..., Any]:
    return lambda t, x: (getattr(t.nn.functional, name, None) or getattr(t, name))(x)


def power(exponent: float) -> Row:
    graph = number("p", exponent) + "y = Pow(x, p)"
    return row(f"pow{exponent}", PLAIN, graph, lambda t, x: x**exponent, values=positive(PLAIN))


def broadcast(first: Shape, second: Shape) -> Row:
    return row(f"mul-{dims(second)}", first, "y = Mul(x, z)", lambda t, x, z: x * z, z=second)


def rows() -> Iterator[Row]:
    for name, own in FUNCTIONS.items():
        yield row(own, PLAIN, f"y = {name}(x)", function(own))
    yield from map(power, (-1, -0.5, 0.5, 2, 3, 1.7))
    yield row("pow", PLAIN, "y = Pow(x, z)", lambda t, x, z: x**z, values=positive(PLAIN), z=PLAIN)
    yield broadcast((200_000, 3), (3,))
    yield broadcast((200_000, 3), (200_000, 1))
    yield broadcast((2, 300, 451, 3), (1, 1, 3))
    yield broadcast((8, 240, 7, 7), (8, 240, 1, 1))
    yield broadcast((1001, 1), (1, 777))
    yield broadcast((4, 1, 500, 2), (4, 300, 1, 2))
    yield row(
        "prelu",
        (2, 48, 67, 67),
        "y = PRelu(x, a)",
        lambda t, x, a: t.prelu(x, a.flatten()),
        {"a": (48, 1, 1)},
    )
    yield row(
        "where",
        PLAIN,
        "c = Less(x, z) y = Where(c, x, z)",
        lambda t, x, z: t.where(x < z, x, z),
        z=PLAIN,
    )
    yield row(
        "bytes-to-unit",
        (1, 720, 1280, 3),
        number("s", 255) + "f = Cast<to = 1>(x) y = Div(f, s)",
        lambda t, x: x / 255,
        values=below(256, (1, 720, 1280, 3), np.uint8),
    )
    yield row("to-i32", PLAIN, "y = Cast<to = 6>(x)", lambda t, x: x.int())
    yield row(
        "mod-i64",
        PLAIN,
        "m = Constant<value_int = 1009>() y = Mod(x, m)",
        lambda t, x: x % 1009,
        values=below(1 << 40, PLAIN),
    )
    yield row(
        "fmod",
        PLAIN,
        "y = Mod<fmod = 1>(x, z)",
        lambda t, x, z: t.fmod(x, z),
        z=positive(PLAIN),
    )
