"""A graph as the fuzzer holds it.

Each op comes with its IR text and with the function in bounds.py that gives its right results.
"""

import copy
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fuzz.graphs import bounds
from fuzz.graphs.bounds import DTYPES, FLOATS, Bounds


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

    def save(self, stem: Path, remarks: str = "") -> Path:
        path = stem.with_suffix(".mlir")
        path.write_text(remarks + self.text())
        return path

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
