"""Seeded random graphs, rich in the shapes of work that fusion has rules for.

Each op comes with its IR text and with the function in bounds.py that gives its right results.
"""

import copy
import functools
import itertools
import math
import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from codegen import bounds, hostile
from codegen.bounds import DTYPES, FLOATS, HALVES, Bounds

SMALL_SIZES = [1, 1, 2, 3, 4, 5, 6, 8, 12]
# A vector has 2 to 64 lanes, and a loop may join four. These lengths end beside a multiple of each.
EDGE_SIZES = [size + step for size in (8, 16, 16, 32, 32, 48, 64, 128, 256) for step in (-1, 1)]
SIZES = [*SMALL_SIZES * 2, *EDGE_SIZES, 16, 24, 32, 64]
LONG_SIZES = [4097, 10_000, 32_767, 65_537, 150_001]
SYMBOLS = ["a", "b", "c"]
MOST_ELEMENTS = 20_000
MOST_MULTIPLICATIONS = 4_000_000


@dataclass(frozen=True)
class Dim:
    number: int
    symbols: tuple[str, ...] = ()

    def __mul__(self, other: "Dim") -> "Dim":
        return Dim(self.number * other.number, tuple(sorted(self.symbols + other.symbols)))

    def __str__(self) -> str:
        show_number = self.number != 1 or not self.symbols
        return " * ".join([str(self.number)] * show_number + list(self.symbols))


ONE = Dim(1)
Shape = Sequence[Dim]


def type_text(shape: Shape, dtype: str) -> str:
    return dtype + (f"[{', '.join(map(str, shape))}]" if shape else "")


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    shape: tuple[Dim, ...]
    dtype: str
    # The statement that defines it. An input has none, and has `data` instead.
    text: str = ""
    operands: tuple["Value", ...] = ()
    # Takes the operands' bounds, and gives this value's.
    compute: Callable[..., Bounds] | None = None
    data: np.ndarray | None = None

    @property
    def type(self) -> str:
        return type_text(self.shape, self.dtype)


def listed(values: Sequence[Value], between: str = "") -> str:
    names, types = ", ".join(v.name for v in values), ", ".join(v.type for v in values)
    return f"{names} {between} : {types}"


def float_text(number: float) -> str:
    return f"{float(number):.17e}"


class Graph:
    """Ops with symbolic shapes, one size for each symbol, and data for the inputs."""

    def __init__(self, sizes: dict[str, int]) -> None:
        self.sizes = sizes
        self.outputs: list[Value] = []
        # The inputs that take the place of values, in a graph that has been cut short.
        self.stand_ins: dict[Value, Value] = {}
        self.numbers = itertools.count()

    def needed_for(self, results: Sequence[Value]) -> list[Value]:
        """The results and all that they are computed from, operands first."""
        found: dict[Value, None] = {}

        def visit(value: Value) -> None:
            if value not in found:
                is_cut = value in self.stand_ins
                for operand in [self.stand_ins[value]] if is_cut else value.operands:
                    visit(operand)
                found[value] = None

        for result in results:
            visit(result)
        return list(found)

    def text(self) -> str:
        values = self.needed_for(self.outputs)
        inputs = [f"{v.name}: {v.type}" for v in values if not v.text]
        inputs += [f"%{symbol}: bool[{symbol}]" for symbol in self.sizes]
        lines = [
            f"{v.name} = tw.reshape {listed([self.stand_ins[v]])} -> {v.type}"
            if v in self.stand_ins
            else v.text
            for v in values
            if v.text
        ]
        names = ", ".join(f'"y{n}"' for n in range(len(self.outputs)))
        lines.append(f"tw.output [{names}] {listed(self.outputs)}")
        return "\n  ".join([f"tw.graph({', '.join(inputs)}) {{", *lines]) + "\n}\n"

    def inputs(self) -> dict[str, np.ndarray]:
        given = {v.name[1:]: v.data for v in self.needed_for(self.outputs) if not v.text}
        return given | {symbol: np.zeros(size, bool) for symbol, size in self.sizes.items()}

    @np.errstate(all="ignore")
    def evaluate(self, results: Sequence[Value]) -> list[Bounds]:
        known: dict[Value, Bounds] = {}
        for v in self.needed_for(results):
            if not v.text or v in self.stand_ins:
                data = self.stand_ins.get(v, v).data
                known[v] = bounds.exactly(data.reshape(self.extents(v.shape)), v.dtype)
            else:
                known[v] = v.compute(*(known[operand] for operand in v.operands))
        return [known[result] for result in results]

    @np.errstate(all="ignore")
    def shortened(self, outputs: Sequence[Value], cuts: Sequence[Value]) -> "Graph":
        """A copy with other outputs, in which each of `cuts` is an input with the same values."""
        smaller = copy.copy(self)
        smaller.outputs = list(outputs)
        smaller.stand_ins = {
            v: self.input(v.shape, v.dtype, known.high.astype(DTYPES[v.dtype]))
            for v, known in zip(cuts, self.evaluate(cuts), strict=True)
        }
        return smaller

    def extents(self, shape: Shape) -> tuple[int, ...]:
        return tuple(d.number * math.prod(self.sizes[s] for s in d.symbols) for d in shape)

    def count(self, shape: Shape) -> int:
        return math.prod(self.extents(shape))

    def input(self, shape: Shape, dtype: str, data: np.ndarray) -> Value:
        """An input's dimension cannot be a product, so each factor gets an axis."""
        plain = []
        for dim in shape:
            plain += [Dim(dim.number)] * (dim.number != 1 or not dim.symbols)
            plain += [Dim(1, (symbol,)) for symbol in dim.symbols]
        data = data.reshape(self.extents(plain))
        return Value(f"%x{next(self.numbers)}", tuple(plain), dtype, data=data)

    def emit(
        self,
        text: str,
        shape: Shape,
        dtype: str,
        operands: Sequence[Value],
        compute: Callable[..., Bounds],
    ) -> Value:
        name = f"%v{next(self.numbers)}"
        text = f"{name} = tw.{text.replace('RESULT', type_text(shape, dtype))}"
        return Value(name, tuple(shape), dtype, text, tuple(operands), compute)

    def op(
        self,
        name: str,
        operands: Sequence[Value],
        shape: Shape,
        compute: Callable[..., Bounds],
        attributes: str = "",
        dtype: str = "",
    ) -> Value:
        text = f"{name} {listed(operands, attributes)} -> RESULT"
        return self.emit(text, shape, dtype or operands[-1].dtype, operands, compute)

    def view(
        self, name: str, x: Value, shape: Shape, move: Callable[..., np.ndarray], how: str = ""
    ) -> Value:
        return self.op(name, [x], shape, lambda operand: operand.moved(move), how)

    def reshaped(self, x: Value, shape: Shape) -> Value:
        extents = self.extents(shape)
        return self.view("reshape", x, shape, lambda end: end.reshape(extents))

    def stretched(self, x: Value, shape: Shape) -> Value:
        extents = self.extents(shape)
        return self.view("broadcast", x, shape, lambda end: np.broadcast_to(end, extents))

    def transposed(self, x: Value, order: list[int]) -> Value:
        compute = functools.partial(bounds.transposed, order=order)
        return self.op("transpose", [x], [x.shape[axis] for axis in order], compute, str(order))

    def map(self, fn: str, *operands: Value, dtype: str = "") -> Value:
        shape = [ONE] * max(len(v.shape) for v in operands)
        for value in operands:
            for axis, dim in enumerate(value.shape, len(shape) - len(value.shape)):
                shape[axis] = shape[axis] if dim == ONE else dim
        compute = functools.partial(bounds.mapped, fn, dtype=dtype)
        dtype = "bool" if fn in ("eq", "ne", "lt", "le") else dtype
        return self.op(f"map {fn}", operands, shape, compute, dtype=dtype)

    def converted(self, x: Value, dtype: str) -> Value:
        return x if x.dtype == dtype else self.map("cast", x, dtype=dtype)

    def reduced(self, fn: str, x: Value, axes: list[int]) -> Value:
        shape = [ONE if axis in axes else dim for axis, dim in enumerate(x.shape)]
        compute = functools.partial(bounds.reduced, fn, axes=tuple(axes))
        return self.op(f"reduce {fn}", [x], shape, compute, f"over {axes}")

    def padded(self, x: Value, fill: Value, borders: Sequence[tuple[int, int]]) -> Value:
        def compute(inner: Bounds, outer: Bounds) -> Bounds:
            number = outer.low
            return inner.moved(lambda end: np.pad(end, borders, constant_values=number))

        shape = [Dim(d.number + sum(b), d.symbols) for d, b in zip(x.shape, borders, strict=True)]
        text = f"pad {x.name} with {fill.name} before {[low for low, _ in borders]}"
        text += f" : {x.type}, {fill.type} -> RESULT"
        return self.emit(text, shape, x.dtype, [x, fill], compute)

    def convolved(
        self, x: Value, weights: Value, shape: Shape, strides: list, dilations: list, groups: int
    ) -> Value:
        def compute(image: Bounds, taps: Bounds) -> Bounds:
            return bounds.convolved(image, taps, strides, dilations, groups)

        how = f"by {strides} dilated {dilations} groups {groups}"
        return self.op("conv", [x, weights], shape, compute, how)

    def constant(self, shape: Shape, dtype: str, data: np.ndarray) -> Value:
        known = bounds.exactly(data, dtype)
        if data.size > 64 or not np.isfinite(known.low).all():
            text = f'weight RESULT = "{data.tobytes().hex()}"'
        else:
            numbers = ", ".join(map(float_text if dtype in FLOATS else str, known.low.flat)).lower()
            text = "constant RESULT = " + (f"[{numbers}]" if data.ndim else numbers)
        filled = known.moved(lambda end: np.broadcast_to(end, self.extents(shape)))
        return self.emit(text, shape, dtype, [], lambda: filled)

    @np.errstate(all="ignore")
    def scalar(self, number: float, dtype: str) -> Value:
        return self.constant([], dtype, np.array(number).astype(DTYPES[dtype]))

    def iota(self, formula: str, shape: Shape, function: Callable[..., np.ndarray]) -> Value:
        """`function` computes the formula from a list of coordinates."""
        extents = self.extents(shape)

        def compute() -> Bounds:
            values = function(np.indices(extents, sparse=True))
            return bounds.exactly(np.broadcast_to(values, extents), "i64")

        return self.emit(f"iota {formula} : RESULT", shape, "i64", [], compute)


class RandomGraph(Graph):
    """Each step takes a value, and gives a new one, or None if it does not suit that value."""

    def __init__(self, seed: int, dtype: str = "") -> None:
        self.random = random.Random(seed)
        self.data = np.random.default_rng(seed)
        super().__init__(
            {name: self.size([1, 2, 3, 7, 9, *EDGE_SIZES[:10]], 0.03) for name in SYMBOLS}
        )
        self.is_spoiled = self.random.random() < 0.2
        self.most_elements = MOST_ELEMENTS
        start = self.random.choices(
            [self.start_plain, self.start_image, self.start_long], [17, 2, 1]
        )
        self.values: list[Value] = []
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

    def unary(self, x: Value) -> Value:
        if x.dtype not in FLOATS:
            return self.map(
                "not" if x.dtype == "bool" else self.random.choice(["neg", "abs", "not"]), x
            )
        fn = self.random.choice(
            [
                *["neg", "abs", "tanh", "erf", "sigmoid"] * 2,
                *["exp", "expm1", "log", "log1p", "sqrt", "pow", "sin", "cos", "atan"],
                *["floor", "ceil", "round"],
            ]
        )
        if fn in ("log", "log1p", "sqrt", "pow"):
            x = self.map("abs", x)
        if fn == "pow":
            return self.map(fn, x, self.scalar(self.random.choice([0.5, 2, 3, 1.7]), x.dtype))
        return self.map(fn, x)

    def binary(self, x: Value) -> Value:
        fns = ["min", "max"] + (["add", "sub", "mul"] * 2 + ["div"]) * (x.dtype != "bool")
        if x.dtype not in FLOATS:
            fns += ["and", "or", "xor"] + ["mod", "rem", "shl", "shr"] * (x.dtype != "bool")
        fn = self.random.choice(fns)
        x, y = self.random.sample([x, self.partner(x)], 2)
        if x.dtype not in FLOATS and fn in ("div", "mod", "rem"):
            y = self.map("or", y, self.scalar(1, x.dtype))
        return self.map(fn, x, y)

    def cast(self, x: Value) -> Value:
        """Most of them narrow."""
        others = [dtype for dtype in DTYPES if dtype != x.dtype]
        size = np.dtype(DTYPES[x.dtype]).itemsize
        narrower = [dtype for dtype in others if np.dtype(DTYPES[dtype]).itemsize < size]
        floats = [dtype for dtype in others if dtype in FLOATS]
        return self.converted(x, self.random.choice(others + narrower * 2 + floats))

    def quantize(self, x: Value) -> Value:
        steps = self.map("round", self.map("div", x, self.scalar(0.03, x.dtype)))
        return self.converted(steps, self.random.choice(["i8", "u8", "i16", "u16", "i32"]))

    def ratio(self, x: Value) -> Value:
        """Clips x and divides by the limit. Where it was clipped, one wrong bit shows."""
        limit = self.scalar(self.random.choice([41, 47, 55, 61, 0.41, 0.055]), x.dtype)
        part = self.map("div", self.map("min", self.map("abs", x), limit), limit)
        rest = self.map("sub", self.scalar(1, x.dtype), part)
        return self.map(self.random.choice(["sqrt", "log", "ceil"]), rest)

    def compare(self, x: Value) -> Value:
        return self.map(self.random.choice(["eq", "ne", "lt", "le"]), x, self.partner(x))

    def select(self, x: Value) -> Value:
        is_given = x.dtype == "bool" or self.random.random() < 0.3
        condition = self.source(x.shape, "bool") if is_given else self.compare(x)
        return self.map("select", condition, x, self.partner(x))

    def mask(self, x: Value) -> Value:
        """Selects by position."""
        first, second = (
            self.iota(f"d{axis}", x.shape, lambda at, axis=axis: at[axis])
            for axis in self.random.choices(range(len(x.shape)), k=2)
        )
        return self.map("select", self.map("le", first, second), x, self.partner(x))

    def spoil(self, x: Value) -> Value:
        """Puts NaN or an infinity at some positions."""
        terms = [f"{2 * axis + 1} * d{axis}" for axis in range(len(x.shape))]
        period = self.random.choice([2, 13, 101])
        phase = self.iota(
            f"({' + '.join([*terms, '1'])}) mod {period}",
            x.shape,
            lambda at: (sum((2 * axis + 1) * d for axis, d in enumerate(at)) + 1) % period,
        )
        special = self.scalar(self.random.choice([np.nan, np.inf, -np.inf]), x.dtype)
        return self.map("select", self.map("eq", phase, self.scalar(0, "i64")), special, x)

    def reshape(self, x: Value) -> Value:
        factors = []
        for dim in x.shape:
            part = self.random.choice([n for n in range(1, dim.number + 1) if dim.number % n == 0])
            pieces = [Dim(part), Dim(dim.number // part), *(Dim(1, (s,)) for s in dim.symbols)]
            factors += [piece for piece in pieces if piece != ONE]
        if self.random.random() < 0.2:
            self.random.shuffle(factors)
        shape = [ONE]
        for factor in factors:
            shape[-1] *= factor
            if self.random.random() < 0.5:
                shape.append(ONE)
        return self.reshaped(x, shape[:-1] if shape[-1] == ONE else shape)

    def transpose(self, x: Value) -> Value:
        return self.transposed(x, self.random.sample(range(len(x.shape)), len(x.shape)))

    def broadcast(self, x: Value) -> Value:
        shape = [self.dim() if dim == ONE else dim for dim in x.shape]
        return self.stretched(x, [self.dim()] * self.random.randint(0, 1) + shape)

    def slice(self, x: Value) -> Value:
        starts, steps, shape, taken = [], [], [], []
        for dim in x.shape:
            step = self.random.choice([1, 1, -1] if dim.symbols else [1, 1, 2, -1, -3])
            start = None if dim.symbols else self.random.randrange(dim.number)
            taken.append(slice(start, None, step))
            starts.append(str(start) if not dim.symbols else "0" if step > 0 else f"{dim} - 1")
            steps.append(step)
            shape.append(dim if dim.symbols else Dim(len(range(dim.number)[taken[-1]])))
        how = f"from [{', '.join(starts)}] by {steps}"
        return self.view("slice", x, shape, lambda end: end[tuple(taken)], how)

    def concat(self, x: Value) -> Value:
        axis = self.axis(x)
        dim, shape = x.shape[axis], list(x.shape)
        shape[axis] = Dim(self.random.choice([1, 2, dim.number]), dim.symbols)
        parts = self.random.sample([x, self.unary(self.source(shape, x.dtype))], 2)
        shape[axis] = Dim(dim.number + shape[axis].number, dim.symbols)
        return self.op("concat", parts, shape, lambda *b: bounds.joined(b, axis), f"along {axis}")

    def indexing(self, x: Value) -> tuple[int, list[Dim], Value, np.ndarray]:
        """An axis of x, a shape with another length there, and coordinates of both signs."""
        axis, shape = self.axis(x), list(x.shape)
        shape[axis] = self.dim([size for size in SIZES if size <= 65])
        size = self.extents(x.shape)[axis]
        places = (7 * np.arange(self.extents(shape)[axis]) + 3) % (2 * size) - size
        own = [d if n == axis or self.random.random() < 0.3 else ONE for n, d in enumerate(shape)]
        formula = f"(7 * d{axis} + 3) mod (2 * {x.shape[axis]}) - {x.shape[axis]}"
        return axis, shape, self.iota(formula, own, lambda at: places[at[axis]]), places

    def picked(
        self, x: Value, axis: int, indices: Value, shape: Shape, pick: Callable[[Bounds], Bounds]
    ) -> Value:
        axes = [-1 if n == axis else n for n in range(len(shape))]
        text = f"gather {x.name}[{indices.name}] axes {axes} : {x.type}, {indices.type} -> RESULT"
        return self.emit(text, shape, x.dtype, [x, indices], lambda data, _: pick(data))

    def gather(self, x: Value) -> Value:
        axis, shape, indices, places = self.indexing(x)
        return self.picked(
            x, axis, indices, shape, lambda b: b.moved(lambda e: e.take(places, axis))
        )

    def scatter(self, x: Value) -> Value | None:
        axis, shape, indices, places = self.indexing(x)
        if not self.fits(shape):
            return None
        updates = self.unary(self.source(shape, x.dtype))
        fn = self.random.choice(["", "min", "max"] + ["add"] * (x.dtype != "bool"))
        axes = [-1 if n == axis else n for n in range(len(shape))]
        return self.emit(
            f"scatter {fn} {updates.name} to {x.name}[{indices.name}] axes {axes} : "
            f"{updates.type}, {indices.type} -> RESULT",
            x.shape,
            x.dtype,
            [x, updates, indices],
            lambda old, new, _: bounds.scattered(fn, old, new, axis, places),
        )

    def combiner(self, x: Value) -> str:
        fns = ["min", "max"] + ["add", "add"] * (x.dtype != "bool")
        return self.random.choice(fns + ["mul"] * (x.dtype in bounds.INTEGERS))

    def reduce(self, x: Value) -> Value:
        return self.reduced(self.combiner(x), x, self.axes(x))

    def scan(self, x: Value, axis: int | None = None, fn: str = "") -> Value:
        axis, fn = self.axis(x) if axis is None else axis, fn or self.combiner(x)
        form = self.random.choice(["", "", "exclusive"])
        compute = functools.partial(bounds.scanned, fn, axis=axis, is_exclusive=bool(form))
        text = f"scan {fn} {x.name} along {axis} {form} : RESULT"
        return self.emit(text, x.shape, x.dtype, [x], compute)

    def sort(self, x: Value) -> Value:
        """Mostly gives the elements, since the order of two that are nearly equal is open."""
        axis, shape = self.axis(x), list(x.shape)
        if not shape[axis].symbols:
            shape[axis] = Dim(self.random.randint(1, shape[axis].number))
        form, kept = self.random.choice(["", "descending"]), range(self.extents(shape)[axis])

        def first(arrange: Callable[..., Bounds]) -> Callable[[Bounds], Bounds]:
            return lambda keys: arrange(keys, axis, bool(form)).moved(lambda e: e.take(kept, axis))

        order = self.op("sort", [x], shape, first(bounds.order_of), f"along {axis} {form}", "i64")
        if self.random.random() < 0.3:
            return order
        return self.picked(x, axis, order, shape, first(bounds.in_order))

    def loop(self, x: Value) -> Value | None:
        """Stacks the steps of a recurrence, whose states take turns."""
        other, steps = self.partner(x), self.dim(SMALL_SIZES)
        if not self.fits([steps, *x.shape]):
            return None
        stack = self.constant([steps, *x.shape], x.dtype, np.zeros((), DTYPES[x.dtype]))
        inner, outer = ("sub", "sigmoid") if x.dtype in FLOATS else ("xor", "not")
        name, number = f"%loop{next(self.numbers)}", self.random.randrange(3)
        axes = list(range(-1, len(x.shape)))
        text = f"""{name}:3 = tw.loop t below {steps}
      carry({name}a = {x.name}: {x.type}, {name}b = {x.name}: {x.type},
            {name}s = {stack.name}: {stack.type}) read({name}o = {other.name}: {other.type}) {{
    {name}i = tw.map {inner} {name}a, {name}o : {x.type}, {other.type} -> {x.type}
    {name}n = tw.map {outer} {name}i : {x.type}
    {name}t = tw.iota t : i64
    {name}m = tw.scatter {name}n to {name}s[{name}t] axes {axes} : {x.type}, i64 -> {stack.type}
    tw.yield {name}b, {name}n, {name}m : {x.type}, {x.type}, {stack.type}
  }}"""

        def compute(start: Bounds, seen: Bounds, empty: Bounds) -> Bounds:
            states = [start, start]
            for _ in range(self.count([steps])):
                states.append(bounds.mapped(outer, bounds.mapped(inner, states[-2], seen)))
            rows = [state.moved(lambda end: end[None]) for state in states[2:]]
            return [*states[-2:], bounds.joined(rows or [empty], 0)][number]

        shape = stack.shape if number == 2 else x.shape
        result = Value(f"{name}#{number}", shape, x.dtype, text, (x, other, stack), compute)
        # A plain name lets a shortened graph define this value in another way.
        return self.reshaped(result, shape)

    def pad(self, x: Value) -> Value:
        borders = [(0, 0) if d.symbols else self.random.choices([0, 0, 1, 3], k=2) for d in x.shape]
        return self.padded(x, self.scalar(self.random.choice([0, -1]), x.dtype), borders)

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
