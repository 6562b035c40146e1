"""The random sizes, axes and operands that the steps of a graph are made from."""

import math
import random
from collections.abc import Sequence

import numpy as np

from fuzz.graphs import hostile
from fuzz.graphs.graph import ONE, Dim, Graph, Shape, Value

SMALL_SIZES = [1, 1, 2, 3, 4, 5, 6, 8, 12]
# A vector has 2 to 64 lanes, and a loop may join four. These lengths end beside a multiple of each.
EDGE_SIZES = [size + step for size in (8, 16, 16, 32, 32, 48, 64, 128, 256) for step in (-1, 1)]
SIZES = [*SMALL_SIZES * 2, *EDGE_SIZES, 16, 24, 32, 64]
SYMBOLS = ["a", "b", "c"]
MOST_ELEMENTS = 20_000


class Choices(Graph):
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.data = np.random.default_rng(seed)
        super().__init__(
            {name: self.size([1, 2, 3, 7, 9, *EDGE_SIZES[:10]], 0.03) for name in SYMBOLS}
        )
        self.is_spoiled = self.random.random() < 0.2
        self.most_elements = MOST_ELEMENTS
        self.values: list[Value] = []

    def fits(self, shape: Shape) -> bool:
        # An empty tensor's other axes count too, since a reduction may be left with them.
        count = math.prod(max(extent, 1) for extent in self.extents(shape))
        return count <= self.most_elements and len(shape) <= 5

    def size(self, choices: Sequence[int], chance_of_zero: float) -> int:
        return 0 if self.random.random() < chance_of_zero else self.random.choice(choices)

    def dim(self, choices: Sequence[int] = SIZES, chance_of_zero: float = 0.01) -> Dim:
        if self.random.random() < 0.3:
            return Dim(1, (self.random.choice(SYMBOLS),))
        return Dim(self.size(choices, chance_of_zero))

    def channels(self) -> Dim:
        return Dim(self.random.choice([16, 17, 31, 32, 32, 33, 49, 64]))

    def axis(self, x: Value) -> int:
        return self.random.choice([len(x.shape) - 1, *range(len(x.shape))])

    def axes(self, x: Value) -> list[int]:
        rank = len(x.shape)
        if self.random.random() < 0.6:
            return list(range(rank))[-self.random.randint(1, 2) :]
        return sorted(self.random.sample(range(rank), self.random.randint(min(rank, 1), rank)))

    @np.errstate(all="ignore")
    def source(
        self,
        shape: Shape,
        dtype: str,
        hostility: float = 0.4,
        stored: float = 0.6,
        may_be_spoiled: bool = True,
    ) -> Value:
        """An input, or with the chance `stored` a constant."""
        is_spoiled = self.is_spoiled and may_be_spoiled and self.random.random() < hostility
        data = hostile.tensor(self.data, self.extents(shape), dtype, hostility, not is_spoiled)
        is_static = not any(dim.symbols for dim in shape)
        if is_static and data.size <= 2 * MOST_ELEMENTS and self.random.random() < stored:
            return self.constant(shape, dtype, data)
        given = self.input(shape, dtype, data)
        return given if given.shape == tuple(shape) else self.reshaped(given, shape)

    def partner(self, x: Value) -> Value:
        """Something that broadcasts to x."""
        alike = [v for v in self.values if v.type == x.type]
        if alike and self.random.random() < 0.4:
            return self.random.choice(alike)
        shape = x.shape[self.random.randint(0, len(x.shape)) :]
        return self.source([dim if self.random.random() < 0.7 else ONE for dim in shape], x.dtype)
