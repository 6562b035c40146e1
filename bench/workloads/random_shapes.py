"""Products, convolutions, attention and norms at seeded random shapes."""

import math

import numpy as np

from bench.workloads import operators
from bench.workloads.workload import Operator

# Whoever tunes by these rows should choose another.
SEED = 3
EACH_KIND = 10
# A smaller row would time the call, and a larger one would slow the run.
MULTIPLY_ADDS = range(100_000, 500_000_000)
ELEMENTS = range(20_000, 4_000_000)


class Shapes:
    def __init__(self) -> None:
        self.rng = np.random.default_rng(SEED)

    def size(self, least: int, most: int) -> int:
        """Each power of two is as likely, so thin sizes are common. Half are made round."""
        size = int(math.exp(self.rng.uniform(math.log(least), math.log(most + 1))))
        return size // 8 * 8 if size > 8 and self.pick(True, False) else size

    def pick(self, *choices: int) -> int:
        return choices[self.rng.integers(len(choices))]

    def matmul(self) -> tuple[str, Operator]:
        m, n, k = (self.size(1, 2048) for _ in range(3))
        is_weight = bool(self.pick(True, False))
        name = f"matmul-{m}x{k}-by-{k}x{n}{'-weight' * is_weight}"
        return name, operators.product(m, n, k, is_weight=is_weight)

    def conv(self) -> tuple[str, Operator]:
        channels, filters, size = self.size(1, 256), self.size(4, 256), self.size(7, 128)
        batch, taps, stride = self.pick(1, 1, 2, 4), self.pick(1, 3, 3, 5), self.pick(1, 1, 2)
        name = f"conv-{batch}x{channels}x{size}x{size}-to-{filters}-{taps}x{taps}-by-{stride}"
        return name, operators.convolution(channels, filters, size, batch, taps, stride)

    def attention(self) -> tuple[str, Operator]:
        heads, keys, depth = self.size(1, 32), self.size(16, 1024), self.pick(32, 40, 64, 80, 128)
        queries = self.pick(keys, self.size(1, keys))
        name = f"attention-{heads}x{queries}-of-{keys}x{depth}"
        return name, operators.attention(heads, keys, depth, queries=queries)

    def layer_norm(self) -> tuple[str, Operator]:
        count, width = self.size(1, 16384), self.size(4, 8192)
        return f"layernorm-{count}x{width}", operators.layer_norm(count, width)


def is_worth_timing(row: Operator) -> bool:
    if row.multiply_adds:
        return row.multiply_adds in MULTIPLY_ADDS
    return row.input_elements in ELEMENTS


def random_rows() -> dict[str, Operator]:
    shapes = Shapes()
    chosen: dict[str, Operator] = {}
    for draw in (shapes.matmul, shapes.conv, shapes.attention, shapes.layer_norm):
        goal = len(chosen) + EACH_KIND
        while len(chosen) < goal:
            name, row = draw()
            if is_worth_timing(row):
                chosen[f"random-{name}"] = row
    return chosen
