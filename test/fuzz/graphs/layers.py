"""Steps that are layers of neural networks: pools, convolutions, norms, products and attention."""

import functools
import re

import numpy as np

from fuzz.graphs import bounds
from fuzz.graphs.along_axes import AlongAxes
from fuzz.graphs.bounds import FLOATS, Bounds
from fuzz.graphs.choices import SMALL_SIZES
from fuzz.graphs.graph import ONE, Dim, Value

MOST_MULTIPLICATIONS = 4_000_000


class Layers(AlongAxes):
    def slide(self, dim: Dim) -> tuple[Dim, Dim, int, int]:
        """The windows, their taps, the stride and the dilation along an axis."""
        if dim.symbols or not dim.number:
            return dim, ONE, 1, 1
        stride, dilation = self.random.choices([1, 1, 2, 3], k=2)
        taps = self.random.randint(1, min(5, (dim.number - 1) // dilation + 1))
        return (
            Dim((dim.number - (taps - 1) * dilation - 1) // stride + 1),
            Dim(taps),
            stride,
            dilation,
        )

    def pool(self, x: Value) -> Value:
        rank = len(x.shape)
        axes = sorted(self.random.sample(range(rank), self.random.randint(1, min(rank, 2))))
        slides = [self.slide(x.shape[axis]) for axis in axes]
        windows, taps, strides, dilations = map(list, zip(*slides, strict=True))
        shape = [windows[axes.index(a)] if a in axes else dim for a, dim in enumerate(x.shape)]

        def move(end: np.ndarray) -> np.ndarray:
            for axis, (count, size, stride, dilation) in zip(axes, slides, strict=True):
                starts = np.arange(self.count([count])) * stride
                end = np.stack(
                    [end.take(starts + t * dilation, axis) for t in range(size.number)], -1
                )
            return end

        view = self.view(
            "window", x, shape + taps, move, f"along {axes} by {strides} dilated {dilations}"
        )
        pooled = self.reduced(self.combiner(x), view, list(range(rank, rank + len(axes))))
        return self.reshaped(pooled, shape)

    def conv(self, x: Value) -> Value | None:
        """Half of them are channels-first, as the importer writes those."""
        if len(x.shape) < 3:
            x = self.stretched(
                x, [*(self.dim(SMALL_SIZES) for _ in range(3 - len(x.shape))), *x.shape]
            )
        rank, is_first = len(x.shape), self.random.random() < 0.5
        if is_first:
            x = self.transposed(x, [0, *range(2, rank), 1])
        if self.random.random() < 0.5:
            x = self.pad(x)
        windows, taps, strides, dilations = map(
            list, zip(*map(self.slide, x.shape[1:-1]), strict=True)
        )
        channels = x.shape[-1]
        divisors = [n for n in range(1, channels.number + 1) if channels.number % n == 0] or [1]
        groups = self.random.choice([1, 1, divisors[-1], self.random.choice(divisors)])
        results = self.dim() if groups == 1 else Dim(groups * self.random.choice([1, 1, 2, 9]))
        weights = [*taps, Dim(channels.number // groups, channels.symbols), results]
        shape, depth = [x.shape[0], *windows, results], self.count(weights[:-1])
        if not all(map(self.fits, [x.shape, weights, shape])):
            return None
        if self.count(shape) * depth > MOST_MULTIPLICATIONS:
            return None
        sums = self.convolved(x, self.source(weights, x.dtype), shape, strides, dilations, groups)
        if is_first:
            sums = self.transposed(sums, [0, rank - 1, *range(1, rank - 1)])
        if x.dtype not in FLOATS:
            return sums
        # This keeps the values about as large as they were.
        return self.map("mul", sums, self.scalar(max(depth, 1) ** -0.5, x.dtype))

    def stencil(self, x: Value) -> Value | None:
        """A 3×3 convolution of an image, with enough channels for Winograd's method."""
        images, *sides, channels = x.shape
        if self.random.random() < 0.5 or min(self.extents(sides)) < 3:
            x = self.padded(x, self.scalar(0, x.dtype), [(0, 0), (1, 1), (1, 1), (0, 0)])
        results = self.channels()
        shape = [images, *(Dim(side.number - 2) for side in x.shape[1:3]), results]
        weights = self.source([Dim(3), Dim(3), channels, results], x.dtype, 0.2, stored=0.95)
        return self.convolved(x, weights, shape, [1, 1], [1, 1], 1)

    def mean(self, x: Value, axes: list[int] | None = None) -> Value:
        axes = self.axes(x) if axes is None else axes
        wide = self.converted(x, bounds.arithmetic_of(x.dtype))
        terms = functools.reduce(Dim.__mul__, [x.shape[axis] for axis in axes], ONE)
        count = self.iota(str(terms), [], lambda _: self.count([terms]))
        average = self.map(
            "div", self.reduced("add", wide, axes), self.converted(count, wide.dtype)
        )
        return self.converted(average, x.dtype)

    def norm(self, x: Value, axes: list[int] | None = None) -> Value:
        axes = self.axes(x) if axes is None else axes
        wide = self.converted(x, bounds.arithmetic_of(x.dtype))
        compute = functools.partial(bounds.centred, axes=tuple(axes))
        centred = self.op("map sub", [wide, self.mean(wide, axes)], x.shape, compute)
        variance = self.mean(self.map("mul", centred, centred), axes)
        epsilon = self.scalar(self.random.choice([1e-12, 1e-5, 0.5]), wide.dtype)
        normal = self.map("div", centred, self.map("sqrt", self.map("add", variance, epsilon)))
        return self.converted(normal, x.dtype)

    def instance_norm(self, x: Value) -> Value:
        return self.norm(x, [1, 2])

    def unit_length(self, x: Value) -> Value:
        squares = self.reduced("add", self.map("mul", x, x), self.axes(x)[-1:])
        floor = self.scalar(1e-4 if x.dtype == "f16" else 1e-12, x.dtype)
        return self.map("div", x, self.map("max", self.map("sqrt", squares), floor))

    def softmax(self, x: Value, axes: list[int] | None = None) -> Value:
        axes = self.axes(x) if axes is None else axes
        weights = self.map("exp", self.map("sub", x, self.reduced("max", x, axes)))
        return self.map("div", weights, self.reduced("add", weights, axes))

    def product(self, x: Value, y: Value, is_attention: bool = False) -> Value:
        def compute(left: Bounds, right: Bounds) -> Bounds:
            left = bounds.as_attention_weights(left) if is_attention else left
            return bounds.multiplied(np.matmul, left, right, left.low.shape[-1])

        return self.op("matmul", [x, y], [*x.shape[:-1], y.shape[-1]], compute)

    def deep_product(self, x: Value, axis: int) -> Value:
        x = self.transposed(x, [*(n for n in range(len(x.shape)) if n != axis), axis])
        x = x if len(x.shape) > 1 else self.reshaped(x, [ONE, *x.shape])
        shape = [x.shape[-1], Dim(self.random.choice([1, 2, 5]))]
        return self.product(x, self.source(shape, x.dtype, hostility=1.5))

    def matmul(self, x: Value) -> Value | None:
        if len(x.shape) < 2:
            return None
        batch = x.shape[self.random.choice([0, len(x.shape) - 2]) : -2]
        shape = [
            *(d if self.random.random() < 0.8 else ONE for d in batch),
            x.shape[-1],
            self.dim(),
        ]
        if not self.fits(shape) or not self.fits([*x.shape[:-1], shape[-1]]):
            return None
        # Fused attention may ignore a key or a value that is not finite, behind a mask.
        fns = set(re.findall(r"tw.map (\w+)", "".join(v.text[:80] for v in self.needed_for([x]))))
        is_attention = {"exp", "div"} <= fns
        is_across, rank = self.random.random() < 0.3, len(shape)
        order = [*range(rank - 2), rank - 1, rank - 2] if is_across else list(range(rank))
        stored = self.source(
            [shape[n] for n in order], x.dtype, may_be_spoiled=not (is_attention or "tanh" in fns)
        )
        right = self.transposed(stored, order) if is_across else stored
        return self.product(x, right, is_attention and x.dtype in FLOATS)

    def attention(self, x: Value) -> Value | None:
        scores = self.matmul(self.map("tanh", x))
        if not scores:
            return None
        for _ in range(self.random.randint(0, 2)):
            scores = self.random.choice([self.binary, self.mask, self.unary])(scores)
        weights = self.softmax(scores, [len(scores.shape) - 1])
        if self.random.random() < 0.3:
            is_nan = self.map("ne", weights, weights)
            weights = self.map("select", is_nan, self.scalar(0, x.dtype), weights)
        return self.matmul(weights)
