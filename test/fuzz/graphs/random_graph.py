"""Seeded random graphs, rich in the shapes of work that fusion has rules for."""

import functools
from collections.abc import Callable

from fuzz.graphs.bounds import DTYPES, FLOATS, HALVES
from fuzz.graphs.choices import MOST_ELEMENTS
from fuzz.graphs.graph import Dim, Value
from fuzz.graphs.layers import Layers

LONG_SIZES = [4097, 10_000, 32_767, 65_537, 150_001]


class RandomGraph(Layers):
    """Each step takes a value, and gives a new one, or None if it does not suit that value."""

    def __init__(self, seed: int, dtype: str = "") -> None:
        super().__init__(seed)
        start = self.random.choices(
            [self.start_plain, self.start_image, self.start_long], [17, 2, 1]
        )
        for step in start[0](dtype):
            for _ in range(8):
                is_chained = step or self.random.random() < 0.8
                operand = self.values[-1] if is_chained else self.random.choice(self.values)
                result = (step or self.step_for(operand))(operand)
                if result and self.fits(result.shape):
                    self.values.append(result)
                    break
        self.outputs = [self.values[-1]]
        self.outputs += self.random.choices(
            self.values[1:] or self.values, k=self.random.randint(0, 2)
        )

    # Each of these makes the first value, and returns the steps. None stands for a random one.

    def start_plain(self, dtype: str) -> list:
        dtype = dtype or self.random.choice([*["f32"] * 7, "f64", *HALVES, "i32", *DTYPES])
        shape = [self.dim() for _ in range(self.random.randint(1, 3))]
        while self.count(shape) > MOST_ELEMENTS // 4:
            shape.pop(0)
        self.values.append(self.source(shape, dtype, hostility=1, stored=0))
        return [None] * self.random.randint(1, 8)

    def start_image(self, dtype: str) -> list:
        self.sizes["images"] = self.random.choice([1, 1, 2])
        images = self.random.choice([Dim(self.sizes["images"]), Dim(1, ("images",))])
        sides = map(Dim, self.random.choices([1, 3, 4, 6, 7, 9, 10, 13, 18], k=2))
        shape = [images, *sides, self.channels()]
        dtype = dtype or self.random.choice([*["f32"] * 6, *HALVES])
        self.most_elements *= 2
        self.values.append(self.source(shape, dtype, hostility=1, stored=0))
        after = self.random.choice([None, None, self.stencil, self.instance_norm, self.unit_length])
        return [self.stencil, *[after, None][: self.random.randint(0, 2)]]

    def start_long(self, dtype: str) -> list:
        length = self.random.choice(LONG_SIZES)
        long = Dim(length)
        if self.random.random() < 0.5:
            self.sizes["long"], long = length, Dim(1, ("long",))
        shape = [Dim(self.random.choice([1, 2, 3])) for _ in range(self.random.randint(0, 2))]
        if length < 20_000 and self.random.random() < 0.5:
            shape = [Dim(self.random.choice([9, 17]))]
        axis = self.random.randint(0, len(shape))
        shape.insert(axis, long)
        self.most_elements = max(self.count(shape), MOST_ELEMENTS)
        dtype = dtype or self.random.choice([*["f32"] * 12, *HALVES * 2, "f64", "i32", "u8"])
        self.values.append(self.source(shape, dtype, hostility=1.5, stored=0))
        axes = sorted({axis, self.random.choice([axis, self.random.randrange(len(shape))])})
        steps = [
            lambda x: self.reduced("add", x, axes),
            lambda x: self.scan(x, axis, "add"),
            lambda x: self.deep_product(x, axis),
        ]
        if dtype in FLOATS:
            steps += [
                functools.partial(step, axes=axes) for step in (self.mean, self.norm, self.softmax)
            ]
        before = [self.unary] * (self.random.random() < 0.3)
        return [*before, self.random.choice(steps), *[None] * self.random.randint(0, 1)]

    def step_for(self, x: Value) -> Callable[[Value], Value | None]:
        steps = [self.unary, self.binary, self.cast] * 3 + [self.broadcast, self.select]
        if x.shape:
            steps += [self.transpose, self.concat, self.reduce] * 2
            steps += [self.mask, self.scan, self.pad, self.pool, self.loop]
        if x.shape and self.count(x.shape):
            steps += [self.reshape, self.reshape, self.slice, self.gather, self.scatter, self.sort]
        if x.dtype != "bool":
            steps += [self.matmul, self.conv] * (2 if x.dtype in FLOATS else 1) + [self.compare]
        if x.dtype in FLOATS:
            steps += [self.matmul, self.mean, self.norm, self.softmax, self.unit_length]
            steps += [self.attention, self.attention, self.ratio, self.quantize]
            steps += [self.spoil] * (4 * self.is_spoiled)
        return self.random.choice(steps)
