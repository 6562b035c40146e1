"""Steps that move or combine elements along axes: views, indexing, reductions, scans and loops."""

import functools
from collections.abc import Callable

import numpy as np

from fuzz.graphs import bounds
from fuzz.graphs.bounds import DTYPES, FLOATS, Bounds
from fuzz.graphs.choices import SIZES, SMALL_SIZES
from fuzz.graphs.graph import ONE, Dim, Shape, Value
from fuzz.graphs.maps import Maps


class AlongAxes(Maps):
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
