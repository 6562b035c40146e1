"""Graphs of the sweep's kinds in shapes drawn from a seed, on which nothing can have been tuned."""

import itertools
import math
import random
from collections.abc import Iterator

from bench.workloads.sweep import maps, moves, orders, products, reductions, windows
from bench.workloads.sweep.rows import Row
from bench.workloads.workload import Operator, Shape


class Drawer(random.Random):
    def size(self, least: int, most: int) -> int:
        """Each doubling is as likely as the next."""
        return round(math.exp(self.uniform(math.log(least), math.log(most))))

    def shape(self, rank: int) -> Shape:
        """Of 50,000 to 2,000,000 elements, and as thin as can be along any axis."""
        left, sizes = self.size(50_000, 2_000_000), []
        for _ in range(rank - 1):
            sizes.append(self.size(2, max(2, left // 4)))
            left = max(2, left // sizes[-1])
        return tuple(self.sample([*sizes, left], rank))

    def picture(self, channels: int = 0) -> Shape:
        channels = channels or self.size(3, 256)
        side = max(14, min(200, math.isqrt(self.size(50_000, 1_000_000) // channels)))
        return (self.choice([1, 1, 2]), channels, side, side + self.randrange(9))

    def rows(self) -> Iterator[Row]:
        """One of each kind."""
        size, shape, choice = self.size, self.shape, self.choice
        whole = shape(3)
        yield maps.broadcast(whole, tuple(choice([1, each]) for each in whole))
        yield reductions.reduce(choice(["Sum", "Max", "Mean"]), shape(3), self.randrange(3))
        yield reductions.softmax(shape(3), self.randrange(3))
        yield reductions.cumsum(shape(2), self.randrange(2))
        yield reductions.layer_norm(shape(2))
        yield moves.transpose(shape(3), *choice([(0, 2, 1), (1, 0, 2), (2, 0, 1), (2, 1, 0)]))
        yield moves.concat(shape(2), self.randrange(2))
        yield moves.gather(whole := shape(2), axis := self.randrange(2), whole[axis])
        yield orders.top(size(1, (whole := shape(2))[1]), whole)
        yield orders.argmax(shape(3), self.randrange(3))
        yield orders.dft((size(4, 300), size(20, 3000), choice([1, 2])))
        batch, depth = size(1, 64), size(2, 200)
        yield products.matmul((batch, size(2, 200), depth), (batch, depth, size(2, 200)))
        yield products.linear((size(1, 1000), size(16, 1500)), size(4, 1500))
        yield products.lstm((size(10, 100), size(1, 16), size(16, 256)), size(24, 400))
        yield windows.conv(self.picture(), size(4, 128), choice([1, 3, 5]), choice([1, 2]))
        groups, inner = size(8, 64), choice([1, 1, 2, 4, 8])
        yield windows.conv(self.picture(groups * inner), groups * inner, choice([3, 5]), 1, groups)
        yield windows.conv((1, size(2, 128), size(300, 8000)), size(2, 128), choice([3, 7, 11]))
        yield windows.transposed(self.picture(size(16, 128)), size(4, 64), choice([2, 3, 4]), 2)
        yield windows.pool(
            choice(["max", "avg"]), self.picture(), choice([3, 5, 7]), choice([1, 2])
        )
        yield windows.resize(choice(["nearest", "linear"]), self.picture(), choice([0.5, 2]))


def drawn_rows(seed: int, count: int = 100) -> dict[str, Operator]:
    drawer = Drawer(seed)
    rounds = itertools.chain.from_iterable(drawer.rows() for _ in itertools.count())
    return dict(itertools.islice(rounds, count))
