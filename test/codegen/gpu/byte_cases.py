"""Products and convolutions of bytes as IR text, each with its formula in NumPy."""

import dataclasses
import re
from collections.abc import Callable

import numpy as np

DTYPES = {"i8": np.int8, "u8": np.uint8, "i32": np.int32, "f32": np.float32}


def random_tensor(rng, tensor_type, known):
    """Integers take their whole range. Floats are powers of two, so their products are exact."""
    dtype, *shape = re.findall(r"\w+", tensor_type)
    shape = [known[size] if size in known else int(size) for size in shape]
    if dtype == "f32":
        return (2.0 ** rng.integers(-13, -9, shape)).astype(np.float32)
    limits = np.iinfo(np.int16 if dtype == "i32" else DTYPES[dtype])
    return rng.integers(limits.min, limits.max + 1, shape).astype(DTYPES[dtype])


@dataclasses.dataclass
class Case:
    # The types of the tensors, by name.
    inputs: dict
    weights: dict
    # The lines after the weights, the last of which is `tw.output`.
    body: str
    # From the inputs and weights to the outputs, by name.
    formula: Callable
    # The values of the symbols, in alphabetical order, in each call.
    sizes: list

    def make_weights(self):
        rng = np.random.default_rng(0)
        return {name: random_tensor(rng, each, {}) for name, each in self.weights.items()}

    def make_inputs(self, sizes):
        symbols = sorted(set(re.findall(r"\b[a-z]\b", " ".join(self.inputs.values()))))
        rng, known = np.random.default_rng(sizes), dict(zip(symbols, sizes, strict=True))
        return {name: random_tensor(rng, each, known) for name, each in self.inputs.items()}

    def save(self, folder):
        lines = [f"tw.graph({', '.join(f'%{n}: {each}' for n, each in self.inputs.items())}) {{"]
        for name, value in self.make_weights().items():
            value.tofile(folder / f"{name}.bin")
            lines.append(f'%{name} = tw.weight {self.weights[name]} = "{name}.bin" at 0')
        (folder / "case.mlir").write_text("\n".join([*lines, self.body, "}"]))
        return folder / "case.mlir"

    def check(self, model, sizes):
        inputs = self.make_inputs(sizes)
        outputs = model.run(inputs)
        for name, wanted in self.formula(**inputs, **self.make_weights()).items():
            np.testing.assert_array_equal(outputs[name], wanted, f"{name} at {sizes}")


def multiply(a, b):
    """f64 holds these sums exactly."""
    return (a.astype(np.float64) @ b.astype(np.float64)).astype(np.int64).astype(np.int32)


def matmul(left, right, left_order="m, k", right_order="k, n"):
    orders = [
        [0, 1] if order in ("m, k", "k, n") else [1, 0] for order in (left_order, right_order)
    ]
    a, b = f"{left}[{left_order}]", f"{right}[{right_order}]"
    return Case(
        {"a": a, "b": b},
        {},
        f"""%0 = tw.transpose %a {orders[0]} : {a} -> {left}[m, k]
        %1 = tw.transpose %b {orders[1]} : {b} -> {right}[k, n]
        %2 = tw.matmul %0, %1 : {left}[m, k], {right}[k, n] -> i32[m, n]
        tw.output ["y"] %2 : i32[m, n]""",
        lambda a, b: {"y": multiply(a.transpose(orders[0]), b.transpose(orders[1]))},
        # k, m, n
        [(1, 1, 1), (0, 8, 16), (16, 0, 8), (19, 77, 33), (523, 130, 257), (8336, 5, 72), LARGE],
    )


LARGE = (144, 2312, 2056)
ROWS = [(1,), (16,), (130,), (12011,)]


def scaled(sums, bias, scale, dtype):
    """The epilogue of `scaling`."""
    real = (sums + bias).astype(np.float32) * scale
    if dtype not in ("i8", "u8"):
        return real.astype(np.float16 if dtype == "f16" else np.float32)
    limits = np.iinfo(DTYPES[dtype])
    steps = np.rint(real / 0.25) + 7
    return np.clip(steps, limits.min, limits.max).astype(DTYPES[dtype])


def scaling(shape, columns, dtype):
    """From %sums to %y. Bytes are quantised, and many of them saturate."""
    real = f"f32[{shape}]"
    text = f"""%biased = tw.map add %sums, %bias : i32[{shape}], i32[{columns}] -> i32[{shape}]
    %cast = tw.map cast %biased : i32[{shape}] -> {real}
    %real = tw.map mul %cast, %scale : {real}, f32[{columns}] -> {real}
    """
    if dtype not in ("i8", "u8"):
        return text + f"%y = tw.map cast %real : {real} -> {dtype}[{shape}]"
    return f"""{text}%step = tw.constant f32 = 0.25
    %zero = tw.constant f32 = 7.0
    %steps = tw.map div %real, %step : {real}, f32 -> {real}
    %whole = tw.map round %steps : {real}
    %shifted = tw.map add %whole, %zero : {real}, f32 -> {real}
    %y = tw.map cast %shifted : {real} -> {dtype}[{shape}]"""


def layer(left, right, depth, columns, dtype):
    x, w = f"{left}[m, {depth}]", f"{right}[{depth}, {columns}]"
    return Case(
        {"x": x},
        {"w": w, "bias": f"i32[{columns}]", "scale": f"f32[{columns}]"},
        f"""%sums = tw.matmul %x, %w : {x}, {w} -> i32[m, {columns}]
        {scaling(f"m, {columns}", columns, dtype)}
        tw.output ["y"] %y : {dtype}[m, {columns}]""",
        lambda x, w, bias, scale: {"y": scaled(multiply(x, w), bias, scale, dtype)},
        ROWS,
    )


def conv(channels, filters, taps, stride=1, groups=1, dtype="f32"):
    side = 23
    result = (side - taps) // stride + 1
    x, shape = f"u8[b, {side}, {side}, {channels}]", f"b, {result}, {result}, {filters}"
    w = f"i8[{taps}, {taps}, {channels // groups}, {filters}]"

    def formula(x, w, bias, scale):
        windows = np.lib.stride_tricks.sliding_window_view(x, (taps, taps), (1, 2))
        windows = np.moveaxis(windows[:, ::stride, ::stride], 3, -1)
        pairs = zip(np.split(windows, groups, -1), np.split(w, groups, -1), strict=True)
        parts = [
            multiply(a.reshape(*a.shape[:3], -1), b.reshape(-1, filters // groups))
            for a, b in pairs
        ]
        return {"y": scaled(np.concatenate(parts, -1), bias, scale, dtype)}

    return Case(
        {"x": x},
        {"w": w, "bias": f"i32[{filters}]", "scale": f"f32[{filters}]"},
        f"""%sums = tw.conv %x, %w by [{stride}, {stride}] dilated [1, 1] groups {groups}
            : {x}, {w} -> i32[{shape}]
        {scaling(shape, filters, dtype)}
        tw.output ["y"] %y : {dtype}[{shape}]""",
        formula,
        [(1,), (3,), (61,)],
    )


CASES = {
    "u8-i8": matmul("u8", "i8"),
    "i8-u8": matmul("i8", "u8", "k, m", "n, k"),
    "u8-u8": matmul("u8", "u8", "k, m", "k, n"),
    "i8-i8": matmul("i8", "i8", "m, k", "n, k"),
    "to-u8": layer("u8", "i8", 2128, 136, "u8"),
    "to-i8": layer("i8", "u8", 64, 200, "i8"),
    "to-f16": layer("i8", "i8", 24, 72, "f16"),
    "odd-to-f32": layer("u8", "u8", 1001, 131, "f32"),
    "odd-to-u8": layer("u8", "i8", 77, 35, "u8"),
    "merged": Case(
        {"x": "i8[m, 1100]"},
        {"q": "i8[1100, 200]", "k": "u8[1100, 136]"},
        """%0 = tw.matmul %x, %q : i8[m, 1100], i8[1100, 200] -> i32[m, 200]
        %1 = tw.matmul %x, %k : i8[m, 1100], u8[1100, 136] -> i32[m, 136]
        tw.output ["y", "z"] %0, %1 : i32[m, 200], i32[m, 136]""",
        lambda x, q, k: {"y": multiply(x, q), "z": multiply(x, k)},
        ROWS,
    ),
    "one-row": Case(
        {"x": "u8[1, k]", "w": "i8[k, 200]"},
        {},
        """%0 = tw.matmul %x, %w : u8[1, k], i8[k, 200] -> i32[1, 200]
        tw.output ["y"] %0 : i32[1, 200]""",
        lambda x, w: {"y": multiply(x, w)},
        [(16,), (13,), (4107,)],
    ),
    "weight-first": Case(
        {"x": "u8[b, 90, n]"},
        {"w": "i8[40, 90]"},
        """%0 = tw.matmul %w, %x : i8[40, 90], u8[b, 90, n] -> i32[b, 40, n]
        tw.output ["y"] %0 : i32[b, 40, n]""",
        lambda x, w: {"y": multiply(w, x)},
        [(1, 1), (3, 77), (9, 1000)],
    ),
    "batches": Case(
        {"x": "u8[3, m, 40]"},
        {"w": "i8[3, 40, 24]"},
        """%0 = tw.matmul %x, %w : u8[3, m, 40], i8[3, 40, 24] -> i32[3, m, 24]
        tw.output ["y"] %0 : i32[3, m, 24]""",
        lambda x, w: {"y": multiply(x, w)},
        ROWS,
    ),
    "computed-operand": Case(
        {"x": "u8[m, 80]"},
        {"w": "i8[80, 264]"},
        """%0 = tw.map not %x : u8[m, 80]
        %1 = tw.matmul %0, %w : u8[m, 80], i8[80, 264] -> i32[m, 264]
        tw.output ["y"] %1 : i32[m, 264]""",
        lambda x, w: {"y": multiply(~x, w)},
        ROWS,
    ),
    "conv-3x3": conv(64, 72, 3, dtype="u8"),
    "conv-1x1-strided": conv(144, 40, 1, stride=2),
    "conv-odd-channels": conv(24, 136, 3, stride=2),
    "conv-stem": conv(3, 64, 7, stride=2),
    "conv-grouped": conv(32, 48, 3, groups=2),
}
