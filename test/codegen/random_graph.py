"""Seeded random graphs as IR text, rich in the shapes of work that fusion has rules for."""

import itertools
import math
import random
from dataclasses import dataclass

SIZES = [1, 1, 2, 3, 4, 5, 6, 8, 12, 16, 17, 32, 33]
SYMBOLS = ["a", "b", "c"]
MOST_ELEMENTS = 20_000


@dataclass(frozen=True)
class Dim:
    number: int
    symbols: tuple = ()

    def __mul__(self, other):
        return Dim(self.number * other.number, tuple(sorted(self.symbols + other.symbols)))

    def __str__(self):
        show_number = self.number != 1 or not self.symbols
        return " * ".join([str(self.number)] * show_number + list(self.symbols))


ONE = Dim(1)


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple
    dtype: str

    @property
    def type(self):
        return self.dtype + (f"[{', '.join(map(str, self.shape))}]" if self.shape else "")


class RandomGraph:
    def __init__(self, seed, dtype=None):
        self.random = random.Random(seed)
        self.dtype = dtype or self.random.choice(["f32", "f32", "f64"])
        self.sizes = {name: self.size([1, 2, 3, 7, 9, 19, 35], 0.04) for name in SYMBOLS}
        self.is_spoiled = not dtype and self.random.random() < 0.25
        self.inputs, self.lines = [], []
        self.input_numbers = itertools.count()
        values = [self.source([self.dim() for _ in range(self.random.randint(1, 3))], stored=False)]
        steps = [
            *[self.unary, self.binary, self.reshape, self.transpose, self.matmul] * 2,
            *[self.reduce, self.norm, self.softmax, self.attention, self.select],
            *[self.slice, self.broadcast, self.concat, self.gather],
            *[self.scatter, self.scan, self.sort, self.loop],
            *[self.pad, self.pool, self.conv, self.conv],
            *[self.spoil] * (5 if self.is_spoiled else 0),
        ]
        self.values = values
        for _ in range(self.random.randint(2, 12)):
            operand = values[-1] if self.random.random() < 0.75 else self.random.choice(values)
            step = self.random.choice(steps)
            needs_elements = step in (
                self.reshape,
                self.slice,
                self.gather,
                self.scatter,
                self.sort,
            )
            result = None if needs_elements and not self.count(operand.shape) else step(operand)
            if result and self.count(result.shape) <= MOST_ELEMENTS and len(result.shape) <= 5:
                values.append(result)
        self.outputs = [values[-1], *self.random.choices(values, k=self.random.randint(0, 2))]

    def text(self):
        inputs = [f"{v.name}: {v.type}" for v in self.inputs] + [
            f"%dims: f32[{', '.join(SYMBOLS)}]"
        ]
        names = ", ".join(f'"y{n}"' for n in range(len(self.outputs)))
        output = f"tw.output [{names}] {self.operands(self.outputs)}"
        return "\n  ".join([f"tw.graph({', '.join(inputs)}) {{", *self.lines, output]) + "\n}\n"

    def count(self, shape):
        return math.prod(d.number * math.prod(self.sizes[s] for s in d.symbols) for d in shape)

    def size(self, choices, chance_of_zero):
        return 0 if self.random.random() < chance_of_zero else self.random.choice(choices)

    def dim(self):
        if self.random.random() < 0.3:
            return Dim(1, (self.random.choice(SYMBOLS),))
        return Dim(self.size(SIZES, 0.01))

    @staticmethod
    def operands(values, between=""):
        names, types = ", ".join(v.name for v in values), ", ".join(v.type for v in values)
        return f"{names} {between} : {types}"

    def emit(self, text, shape, dtype=None):
        value = Value(f"%v{len(self.lines)}", tuple(shape), dtype or self.dtype)
        self.lines.append(f"{value.name} = tw.{text.replace('RESULT', value.type)}")
        return value

    def op(self, name, operands, shape, attributes="", dtype=None):
        return self.emit(f"{name} {self.operands(operands, attributes)} -> RESULT", shape, dtype)

    def map(self, fn, *operands, dtype=None):
        shape = [ONE] * max(len(v.shape) for v in operands)
        for value in operands:
            for axis, dim in enumerate(value.shape, len(shape) - len(value.shape)):
                shape[axis] = shape[axis] if dim == ONE else dim
        return self.op(f"map {fn}", operands, shape, dtype=dtype)

    def scalar(self, number):
        return self.emit(f"constant RESULT = {number:e}", [])

    def source(self, shape, stored=True):
        """A constant, or an input, which has to be reshaped if a dimension is a product."""
        is_static = not any(dim.symbols for dim in shape)
        if stored and is_static and self.count(shape) < 3000 and self.random.random() < 0.6:
            numbers = (f"{self.random.gauss(0, 1):e}" for _ in range(self.count(shape)))
            return self.emit(f"constant RESULT = [{', '.join(numbers)}]", shape)
        plain = []
        for dim in shape:
            plain += [Dim(dim.number)] * (dim.number != 1 or not dim.symbols)
            plain += [Dim(1, (symbol,)) for symbol in dim.symbols]
        self.inputs.append(Value(f"%x{next(self.input_numbers)}", tuple(plain), self.dtype))
        return self.op("reshape", self.inputs[-1:], shape)

    def partner(self, x):
        """Something that broadcasts to x."""
        alike = [v for v in self.values if v.shape == x.shape]
        if alike and self.random.random() < 0.4:
            return self.random.choice(alike)
        shape = x.shape[self.random.randint(0, len(x.shape)) :]
        return self.source([dim if self.random.random() < 0.7 else ONE for dim in shape])

    def unary(self, x):
        return self.map(self.random.choice(["neg", "abs", "tanh", "erf", "sigmoid"]), x)

    def binary(self, x):
        fn = self.random.choice(["add", "sub", "mul", "max"])
        # Infinity times a difference that is nearly zero could have either sign.
        return self.map(
            fn, x, self.source(x.shape) if self.is_spoiled and fn == "mul" else self.partner(x)
        )

    def spoil(self, x):
        """Puts NaN or an infinity at some positions."""
        terms = [f"{2 * axis + 1} * d{axis}" for axis in range(len(x.shape))]
        period = self.random.choice([2, 13, 101])
        phase = self.emit(
            f"iota ({' + '.join([*terms, '1'])}) mod {period} : RESULT", x.shape, "i64"
        )
        is_chosen = self.map("eq", phase, self.emit("iota 0 : RESULT", [], "i64"), dtype="bool")
        special = self.map("div", self.scalar(self.random.choice([0, 1, -1])), self.scalar(0))
        return self.map("select", is_chosen, special, x)

    def select(self, x):
        """Masks by position, since a comparison of computed floats could go either way."""
        if not x.shape:
            return None
        first, second = (
            self.emit(f"iota d{self.random.randrange(len(x.shape))} : RESULT", x.shape, "i64")
            for _ in range(2)
        )
        return self.map("select", self.map("le", first, second, dtype="bool"), x, self.partner(x))

    def reshape(self, x):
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
        return self.op("reshape", [x], shape[:-1] if shape[-1] == ONE else shape)

    def transpose(self, x, order=None):
        order = order or self.random.sample(range(len(x.shape)), len(x.shape))
        return self.op("transpose", [x], [x.shape[axis] for axis in order], str(order))

    def broadcast(self, x):
        shape = [self.dim() if dim == ONE else dim for dim in x.shape]
        return self.op("broadcast", [x], [self.dim()] * self.random.randint(0, 1) + shape)

    def slice(self, x):
        starts, steps, shape = [], [], []
        for dim in x.shape:
            step = self.random.choice([1, 1, -1] if dim.symbols else [1, 1, 2, -1, -3])
            if dim.symbols:
                start, size = (0 if step > 0 else f"{dim} - 1"), dim
            else:
                start = self.random.randrange(dim.number)
                size = Dim(len(range(start, dim.number if step > 0 else -1, step)))
            starts.append(str(start))
            steps.append(step)
            shape.append(size)
        return self.op("slice", [x], shape, f"from [{', '.join(starts)}] by {steps}")

    def concat(self, x):
        if not x.shape:
            return None
        axis = self.random.randrange(len(x.shape))
        dim, shape = x.shape[axis], list(x.shape)
        shape[axis] = Dim(self.random.choice([1, 2, dim.number]), dim.symbols)
        other = self.unary(self.source(shape))
        shape[axis] = Dim(dim.number + shape[axis].number, dim.symbols)
        return self.op("concat", self.random.sample([x, other], 2), shape, f"along {axis}")

    def gather(self, x):
        if not x.shape:
            return None
        axis, shape = self.random.randrange(len(x.shape)), list(x.shape)
        shape[axis] = self.dim()
        return self.pick(x, axis, self.indices(x, axis, shape), shape)

    def indices(self, x, axis, shape):
        """Coordinates of both signs along an axis of x, which broadcast to `shape`."""
        formula = f"(7 * d{axis} + 3) mod (2 * {x.shape[axis]}) - {x.shape[axis]}"
        own = [
            dim if n == axis or self.random.random() < 0.3 else ONE for n, dim in enumerate(shape)
        ]
        return self.emit(f"iota {formula} : RESULT", own, "i64")

    def pick(self, x, axis, indices, shape):
        axes = [-1 if n == axis else n for n in range(len(shape))]
        return self.emit(
            f"gather {x.name}[{indices.name}] axes {axes} : {x.type}, {indices.type} -> RESULT",
            shape,
        )

    def scatter(self, x):
        if not x.shape:
            return None
        axis, shape = self.random.randrange(len(x.shape)), list(x.shape)
        shape[axis] = self.dim()
        updates, indices = self.unary(self.source(shape)), self.indices(x, axis, shape)
        fn = self.random.choice(["", "add", "min", "max"])
        axes = [-1 if n == axis else n for n in range(len(shape))]
        types = f"{updates.type}, {indices.type} -> RESULT"
        return self.emit(
            f"scatter {fn} {updates.name} to {x.name}[{indices.name}] axes {axes} : {types}",
            x.shape,
        )

    def scan(self, x):
        if not x.shape:
            return None
        fn, form = self.random.choice([("add", ""), ("add", "exclusive"), ("min", ""), ("max", "")])
        axis = self.random.randrange(len(x.shape))
        return self.emit(f"scan {fn} {x.name} along {axis} {form} : RESULT", x.shape)

    def sort(self, x):
        """Gives the elements, since the order of two that are nearly equal could go either way."""
        if not x.shape:
            return None
        axis, shape = self.random.randrange(len(x.shape)), list(x.shape)
        if not shape[axis].symbols:
            shape[axis] = Dim(self.random.randint(min(shape[axis].number, 1), shape[axis].number))
        form = self.random.choice(["", "descending"])
        return self.pick(x, axis, self.op("sort", [x], shape, f"along {axis} {form}", "i64"), shape)

    def loop(self, x):
        """Stacks the steps of a recurrence, whose states take turns."""
        other, steps = self.partner(x), self.dim()
        stack = self.emit("constant RESULT = 0.0", [steps, *x.shape])
        name = f"%loop{len(self.lines)}"
        a, b, sofar = (
            Value(f"{name}{n}", v.shape, v.dtype) for n, v in zip("abs", [x, x, stack], strict=True)
        )
        seen = Value(f"{name}o", other.shape, other.dtype)
        pairs = [
            f"{inner.name} = {outer.name}: {outer.type}"
            for inner, outer in [(a, x), (b, x), (sofar, stack), (seen, other)]
        ]
        self.lines.append(
            f"{name}:3 = tw.loop t below {steps} carry({', '.join(pairs[:3])}) read({pairs[3]}) {{"
        )
        state = self.map("sigmoid", self.map("sub", a, seen))
        step, axes = self.emit("iota t : RESULT", [], "i64"), list(range(-1, len(x.shape)))
        target = f"{sofar.name}[{step.name}]"
        more = self.emit(
            f"scatter {state.name} to {target} axes {axes} : {x.type}, i64 -> RESULT",
            stack.shape,
        )
        self.lines.append(f"tw.yield {self.operands([b, state, more])} }}")
        number = self.random.randrange(3)
        return Value(f"{name}#{number}", [x, x, stack][number].shape, x.dtype)

    def pad(self, x):
        before, shape = [], []
        for dim in x.shape:
            low, high = [0, 0] if dim.symbols else self.random.choices([0, 0, 1, 3], k=2)
            before.append(low)
            shape.append(Dim(dim.number + low + high, dim.symbols))
        fill = self.scalar(self.random.choice([0, -1]))
        return self.emit(
            f"pad {x.name} with {fill.name} before {before} : {x.type}, {fill.type} -> RESULT",
            shape,
        )

    def slide(self, dim):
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

    def pool(self, x):
        if not x.shape:
            return None
        rank = len(x.shape)
        axes = sorted(self.random.sample(range(rank), self.random.randint(1, min(rank, 2))))
        windows, taps, strides, dilations = map(
            list, zip(*(self.slide(x.shape[a]) for a in axes), strict=True)
        )
        shape = [windows[axes.index(a)] if a in axes else dim for a, dim in enumerate(x.shape)]
        view = self.op(
            "window", [x], shape + taps, f"along {axes} by {strides} dilated {dilations}"
        )
        return self.op(
            "reshape", [self.reduce(view, axes=list(range(rank, rank + len(axes))))], shape
        )

    def conv(self, x):
        """Half of them are channels-first, as the importer writes those."""
        if len(x.shape) < 3:
            x = self.op(
                "broadcast", [x], [*(self.dim() for _ in range(3 - len(x.shape))), *x.shape]
            )
        rank, is_first = len(x.shape), self.random.random() < 0.5
        if is_first:
            x = self.transpose(x, [0, *range(2, rank), 1])
        if self.random.random() < 0.5:
            x = self.pad(x)
        windows, taps, strides, dilations = map(
            list, zip(*map(self.slide, x.shape[1:-1]), strict=True)
        )
        channels = x.shape[-1]
        divisors = [n for n in range(1, channels.number + 1) if channels.number % n == 0] or [1]
        groups = self.random.choice([1, 1, divisors[-1], self.random.choice(divisors)])
        results = Dim(groups) * (
            self.dim() if groups == 1 else Dim(self.random.choice([1, 1, 2, 9]))
        )
        weights = [*taps, Dim(channels.number // groups, channels.symbols), results]
        shape = [x.shape[0], *windows, results]
        if max(map(self.count, [x.shape, weights, shape])) > MOST_ELEMENTS:
            return None
        sums = self.op(
            "conv",
            [x, self.source(weights)],
            shape,
            f"by {strides} dilated {dilations} groups {groups}",
        )
        if is_first:
            sums = self.transpose(sums, [0, rank - 1, *range(1, rank - 1)])
        # Keeps the values about 1.
        return self.map("mul", sums, self.scalar(max(self.count(weights[:-1]), 1) ** -0.5))

    def axes(self, x):
        rank = len(x.shape)
        if self.random.random() < 0.6:
            return list(range(rank))[-self.random.randint(1, 2) :]
        return sorted(self.random.sample(range(rank), self.random.randint(min(rank, 1), rank)))

    def reduce(self, x, fn=None, axes=None):
        axes = self.axes(x) if axes is None else axes
        shape = [ONE if axis in axes else dim for axis, dim in enumerate(x.shape)]
        return self.op(
            f"reduce {fn or self.random.choice(['add', 'max', 'min'])}", [x], shape, f"over {axes}"
        )

    def norm(self, x):
        axes = self.axes(x)
        count = self.scalar(self.count([x.shape[axis] for axis in axes]))
        centred = self.map("sub", x, self.map("div", self.reduce(x, "add", axes), count))
        variance = self.map(
            "div", self.reduce(self.map("mul", centred, centred), "add", axes), count
        )
        return self.map(
            "div", centred, self.map("sqrt", self.map("add", variance, self.scalar(0.5)))
        )

    def softmax(self, x, axes=None):
        axes = self.axes(x) if axes is None else axes
        weights = self.map("exp", self.map("sub", x, self.reduce(x, "max", axes)))
        return self.map("div", weights, self.reduce(weights, "add", axes))

    def matmul(self, x):
        if len(x.shape) < 2:
            return None
        batch = x.shape[self.random.choice([0, len(x.shape) - 2]) : -2]
        shape = [
            *(dim if self.random.random() < 0.8 else ONE for dim in batch),
            x.shape[-1],
            self.dim(),
        ]
        if self.count(shape) > MOST_ELEMENTS:
            return None
        if self.random.random() < 0.3:
            rank = len(shape)
            stored = self.source([*shape[:-2], shape[-1], shape[-2]])
            rhs = self.transpose(stored, [*range(rank - 2), rank - 1, rank - 2])
        else:
            rhs = self.source(shape)
        return self.op("matmul", [x, rhs], [*x.shape[:-1], shape[-1]])

    def attention(self, x):
        scores = self.matmul(self.map("tanh", x))
        if not scores or self.count(scores.shape) > MOST_ELEMENTS:
            return None
        for _ in range(self.random.randint(0, 2)):
            scores = self.random.choice([self.binary, self.select, self.unary])(scores)
        weights = self.softmax(scores, [len(scores.shape) - 1])
        if self.random.random() < 0.3:
            is_nan = self.map("ne", weights, weights, dtype="bool")
            weights = self.map("select", is_nan, self.scalar(0), weights)
        return self.matmul(weights)
