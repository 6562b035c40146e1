"""Seeded random ONNX programs with sizes from data, branches and loops.

Each value is a matrix of small whole numbers in f32, so every result is exact. All have the same
columns, and any number of rows. Each statement comes with the function that gives its result.
"""

import copy
import itertools
import random
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from fuzz.graphs.bounds import Bounds, exactly

# The values by name, while a program is evaluated.
Scope = dict[str, np.ndarray]
MOST_ROWS, MODULUS = 300, 7


@dataclass(frozen=True, eq=False)
class Statement:
    name: str
    text: str
    compute: Callable[[Scope], np.ndarray]


def execute(block: Sequence[Statement], scope: Scope) -> Scope:
    scope = dict(scope)
    for statement in block:
        scope[statement.name] = statement.compute(scope)
    return scope


def text_of(block: Sequence[Statement]) -> str:
    return "\n".join(statement.text for statement in block)


class DynamicGraph:
    """It offers run.py what a `Graph` does."""

    def __init__(self, seed: int) -> None:
        self.seed, self.random = seed, random.Random(seed)
        self.numbers = itertools.count()
        self.width = self.random.choice([1, 2, 3, 8, 17])
        self.sizes: dict[str, int] = {}
        # The statements of the body that is being written, and the matrices that it can see.
        self.block: list[Statement] = []
        self.visible = ["x0", "x1"]
        self.depth = 0
        self.given = self.data(0)
        for _ in range(self.random.randint(1, 6)):
            self.step()
        self.values = self.visible[1:]
        self.outputs = [self.values[-1], *self.random.choices(self.values, k=seed % 2)]

    def data(self, number: int) -> Scope:
        rng = np.random.default_rng([self.seed, number])
        rows = rng.choice([0, 1, 2, 3, 5, 16, 33, 150], 2)
        matrices = (np.float32(rng.integers(-3, 4, (count, self.width))) for count in rows)
        return dict(zip(["x0", "x1"], matrices, strict=True)) | {"k": rng.integers(-2, 5, 1)}

    # What run.py calls.

    def reruns(self) -> Iterator["DynamicGraph"]:
        for number in range(1, 5):
            other = copy.copy(self)
            other.given = self.given | self.data(number)
            yield other

    def needed(self) -> list[Statement]:
        names, kept = set(self.outputs), []
        for statement in reversed(self.block):
            if statement.name in names and statement.name not in self.given:
                kept.insert(0, statement)
                names.update(re.findall(r"\w+", statement.text))
        return kept

    def text(self) -> str:
        matrices = [f"float[{x}_rows, {self.width}] {x}" for x in self.given if x != "k"]
        results = [f"y{number}" for number in range(len(self.outputs))]
        ends = [f"{y} = Identity({x})" for y, x in zip(results, self.outputs, strict=True)]
        head = f"g ({', '.join(matrices)}, int64[1] k) => ({', '.join(results)}) {{"
        version = '<ir_version: 10, opset_import: ["": 20]>'
        return "\n".join([version, head, text_of(self.needed()), *ends, "}\n"])

    def save(self, stem: Path, remarks: str = "") -> Path:
        model, path = onnx.parser.parse_model(self.text()), stem.with_suffix(".onnx")
        model.doc_string = remarks
        onnx.save(model, path)
        return path

    def inputs(self) -> Scope:
        return self.given

    def evaluate(self, results: Sequence[str]) -> list[Bounds]:
        scope = execute([s for s in self.block if s.name not in self.given], self.given)
        return [exactly(scope[name], "f32") for name in results]

    def shortened(self, outputs: Sequence[str], cuts: Sequence[str]) -> "DynamicGraph":
        smaller = copy.copy(self)
        smaller.outputs = list(outputs)
        known = zip(cuts, self.evaluate(cuts), strict=True)
        smaller.given = self.given | {name: np.float32(value.low) for name, value in known}
        return smaller

    # Statements. Each method gives the name of its result.

    def fresh(self) -> str:
        return f"v{next(self.numbers)}"

    def add(self, text: str, compute: Callable[[Scope], np.ndarray]) -> str:
        """`@` in the text stands for the result."""
        name = self.fresh()
        self.block.append(Statement(name, text.replace("@", name), compute))
        return name

    def node(self, op: str, function: Callable[..., np.ndarray], *operands: str) -> str:
        return self.add(
            f"@ = {op}({', '.join(operands)})",
            lambda scope: function(*(scope[name] for name in operands)),
        )

    def constant(self, value: object, dtype: type = np.int64) -> str:
        array = np.array(value, dtype)
        kind = {np.int64: "int64", np.float32: "float"}[dtype]
        shape = str(list(array.shape)) if array.ndim else ""
        elements = ", ".join(str(int(element)) for element in array.flat)
        return self.add(f"@ = Constant<value = {kind}{shape} {{{elements}}}>()", lambda _: array)

    def small(self, x: str) -> str:
        return self.node("Mod<fmod = 1>", np.fmod, x, self.constant(MODULUS, np.float32))

    def short(self, x: str) -> str:
        ends = self.constant([0]), self.constant([MOST_ROWS])
        return self.node("Slice", lambda x, *_: x[:MOST_ROWS], x, *ends)

    def total(self, x: str) -> str:
        return self.node("ReduceSum", lambda x, _: x.sum(0, keepdims=True), x, self.constant([0]))

    def rows(self, x: str) -> str:
        return self.node("Shape<end = 1>", lambda x: np.array(x.shape[:1]), x)

    def scalar(self, x: str) -> str:
        return self.node("Squeeze", np.squeeze, x)

    def integer(self, x: str | None = None) -> str:
        """An i64[1] of about -6 to 6, from data, a shape, an input or a constant."""
        x = x or self.random.choice(self.visible)
        kind = self.random.choice(["data", "data", "shape", "input", "constant"])
        if kind == "data":
            whole = self.small(self.node("ReduceSum<keepdims = 0>", np.sum, x))
            one = self.node("Unsqueeze", lambda x, _: x[None], whole, self.constant([0]))
            return self.node("Cast<to = 7>", np.int64, one)
        if kind == "shape":
            return self.node("Mod", np.mod, self.rows(x), self.constant([4]))
        return "k" if kind == "input" else self.constant([self.random.randint(-1, 3)])

    def size(self) -> str:
        return self.node("Abs", np.abs, self.integer())

    def condition(self, x: str | None = None) -> str:
        least = self.constant([self.random.randint(-3, 2)])
        return self.scalar(self.node("Greater", np.greater, self.integer(x), least))

    def mask(self, x: str) -> str:
        column = self.node("Gather<axis = 1>", lambda x, _: x[:, 0], x, self.constant(0))
        least = self.constant(self.random.choice([-9, -1, 0, 1, 9]), np.float32)
        return self.node("Greater", np.greater, column, least)

    def widened(self, column: str) -> str:
        """A vector of integers as a matrix."""
        matrix = self.node("Unsqueeze", lambda x, _: x[:, None], column, self.constant([1]))
        real = self.small(self.node("Cast<to = 1>", np.float32, matrix))
        return self.node("Add", np.add, real, self.constant(range(self.width), np.float32))

    def arithmetic(self, x: str) -> str:
        other = self.random.choice(self.visible)
        kind = self.random.randrange(5)
        if kind == 0:
            return self.node(*self.random.choice([("Neg", np.negative), ("Abs", np.abs)]), x)
        if kind == 1:
            return self.small(self.node("Add", np.add, x, self.total(other)))
        if kind == 2:
            return self.small(self.node("CumSum", np.cumsum, x, self.constant(0)))
        weights = np.random.default_rng(self.seed).integers(-2, 3, (self.width, self.width))
        right = self.constant(weights, np.float32)
        if kind == 3:
            right = self.node(
                "MatMul", np.matmul, self.node("Transpose", np.transpose, other), other
            )
        return self.small(self.node("MatMul", np.matmul, x, right))

    def selection(self, x: str) -> str:
        kind = self.random.randrange(4)
        if kind == 0:
            return self.node("Compress<axis = 0>", lambda x, mask: x[mask], x, self.mask(x))
        if kind == 1:
            return self.node("Unique<axis = 0>", lambda x: np.unique(x, axis=0) if x.size else x, x)
        mask = self.mask(x) if kind == 2 else x
        places = self.node("NonZero", lambda mask: np.array(np.nonzero(mask)), mask)
        rows = self.node("Gather", lambda places, _: places[0], places, self.constant(0))
        return self.short(self.node("Gather", lambda x, rows: x[rows], x, rows))

    def sliced(self, x: str) -> str:
        def part(x, start, end, _, step):
            # Going backwards, ONNX clamps the start to the first row, and NumPy to before it.
            first = max(start[0], -len(x)) if step[0] < 0 else start[0]
            return x[first : end[0] : step[0]]

        step = self.constant([self.random.choice([1, 1, 2, -1])])
        start = self.integer()
        # Two unrelated bounds would leave most slices empty.
        end = self.node("Add", np.add, start, self.node("Mul", np.multiply, self.size(), step))
        end = self.random.choice([end, end, self.integer()])
        return self.node("Slice", part, x, start, end, self.constant([0]), step)

    def resized(self, x: str) -> str:
        def joined(*parts: str) -> str:
            return self.node("Concat<axis = 0>", lambda *parts: np.concatenate(parts), *parts)

        def top(x, k):
            return -np.sort(-x, axis=0)[: k[0]]

        kind = self.random.randrange(6)
        if kind == 0:
            return self.short(joined(x, self.random.choice(self.visible)))
        if kind == 1:
            return self.short(
                self.node("Tile", np.tile, x, joined(self.size(), self.constant([1])))
            )
        if kind == 2:
            pads = joined(self.size(), self.constant([0]), self.size(), self.constant([0]))
            return self.node("Pad", lambda x, pads: np.pad(x, pads.reshape(2, 2).T), x, pads)
        if kind == 3:
            count = self.node("Min", np.minimum, self.size(), self.rows(x))
            return self.add(
                f"@, @_places = TopK<axis = 0>({x}, {count})", lambda s: top(s[x], s[count])
            )
        if kind == 4:
            shape = joined(self.size(), self.constant([self.width]))
            return self.node("Expand", np.broadcast_to, self.small(self.total(x)), shape)
        ends = self.scalar(self.integer(x)), self.scalar(self.integer())
        step = self.constant(self.random.choice([1, 2, -1]))
        return self.widened(self.node("Range", np.arange, *ends, step))

    def body(self, write: Callable[[], Sequence[str]]) -> tuple[list[Statement], Sequence[str]]:
        outer, visible = self.block, self.visible
        self.block, self.visible, self.depth = [], list(visible), self.depth + 1
        results = [self.node("Identity", lambda x: x, name) for name in write()]
        block, self.block, self.visible, self.depth = self.block, outer, visible, self.depth - 1
        return block, results

    def steps_from(self, x: str) -> str:
        self.visible.append(x)
        for _ in range(self.random.randint(0, 2)):
            self.step()
        return self.visible[-1]

    def branch(self, x: str) -> str:
        condition = self.condition()
        sides = [self.body(lambda: [self.steps_from(x)]) for _ in range(2)]

        def compute(scope: Scope) -> np.ndarray:
            block, (result,) = sides[0 if scope[condition] else 1]
            return execute(block, scope)[result]

        then, otherwise = (f"b () => ({end}) {{\n{text_of(block)} }}" for block, (end,) in sides)
        return self.add(
            f"@ = If({condition}) <then_branch = {then}, else_branch = {otherwise}>", compute
        )

    def loop(self, x: str) -> str:
        """It gives the carried matrix, and then a row from each step or all their matrices."""
        counter, truth, carried, earlier = (self.fresh() for _ in range(4))
        count = self.random.choice([self.constant(12), self.scalar(self.integer())])
        start = self.condition() if self.random.random() < 0.5 else '""'
        tests, collects = start != '""' and self.random.random() < 0.8, self.random.random() < 0.3

        def write() -> list[str]:
            step = self.node("Cast<to = 1>", np.float32, counter)
            last = self.steps_from(self.small(self.node("Add", np.add, carried, step)))
            row = self.node("Squeeze", lambda x, _: x[0], self.total(last), self.constant([0]))
            if collects:
                row = self.node("SequenceInsert", lambda items, x: [*items, x], earlier, last)
            return [self.condition(last) if tests else truth, last, row]

        block, (more, following, item) = self.body(write)

        def compute(scope: Scope) -> np.ndarray:
            goes, value, items = scope.get(start, True), scope[x], [scope[x]] * collects
            for step in range(scope[count]):
                if not goes:
                    break
                arguments = {counter: np.int64(step), truth: True, carried: value, earlier: items}
                inner = execute(block, scope | arguments)
                goes, value = inner[more], inner[following]
                items = inner[item] if collects else [*items, inner[item][None]]
            return np.concatenate([value, *items])

        sequence = f", seq(float[?, ?]) {earlier}" * collects
        loop = (
            f"@_last, @_items = Loop({count}, {start}, {x}{', @_first' * collects}) "
            f"<body = b (int64 {counter}, bool {truth}, float[?, ?] {carried}{sequence}) "
            f"=> ({more}, {following}, {item}) {{\n{text_of(block)} }}>"
        )
        rest = "ConcatFromSequence<axis = 0>" if collects else "Identity"
        lines = [f"@_first = SequenceConstruct({x})"] * collects
        lines += [loop, f"@_rest = {rest}(@_items)", "@ = Concat<axis = 0>(@_last, @_rest)"]
        return self.small(self.short(self.add("\n".join(lines), compute)))

    def step(self) -> None:
        x = self.visible[-1] if self.random.random() < 0.8 else self.random.choice(self.visible)
        kinds = [self.arithmetic, self.selection, self.sliced, self.resized]
        kinds += [self.branch, self.loop] * (self.depth < 2)
        self.visible.append(self.random.choice(kinds)(x))
