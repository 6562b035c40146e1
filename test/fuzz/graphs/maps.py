"""Steps that compute each element by itself."""

import numpy as np

from fuzz.graphs.bounds import DTYPES, FLOATS
from fuzz.graphs.choices import Choices
from fuzz.graphs.graph import Value


class Maps(Choices):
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
