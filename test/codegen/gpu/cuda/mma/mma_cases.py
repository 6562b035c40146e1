"""Products and convolutions for the tensor cores, each with its formula in NumPy."""

import dataclasses
import math
import re
from collections.abc import Callable

import ml_dtypes
import numpy as np
import onnx

from commands import emit

# The types of a model and its `--precision`.
TYPES = {
    "f16": (np.float16, "float16", "f32"),
    "bf16": (ml_dtypes.bfloat16, "bfloat16", "f32"),
    "tf32": (np.float32, "float", "tf32"),
    "f32": (np.float32, "float", "f32"),
    "f64": (np.float64, "double", "f32"),
}


@dataclasses.dataclass
class Case:
    # Each is a shape. A name in it is a symbol.
    inputs: dict
    weights: dict
    nodes: str
    # From the inputs and weights in f64 to the outputs, by name.
    formula: Callable
    # The values of the symbols, in alphabetical order, in each call.
    sizes: list
    outputs: tuple = ("y",)

    def symbols(self):
        return sorted({n for shape in self.inputs.values() for n in shape if isinstance(n, str)})

    def make_weights(self, kind):
        rng = np.random.default_rng(0)

        def one(shape):
            depth = math.prod(shape[1:]) if len(shape) > 2 else math.prod(shape[:-1])
            return (rng.standard_normal(shape) / math.sqrt(depth)).astype(TYPES[kind][0])

        return {name: one(shape) for name, shape in self.weights.items()}

    def make_inputs(self, kind, sizes):
        rng, known = np.random.default_rng(sizes), dict(zip(self.symbols(), sizes, strict=True))
        return {
            name: rng.standard_normal([known.get(n, n) for n in shape]).astype(TYPES[kind][0])
            for name, shape in self.inputs.items()
        }

    def save(self, kind, folder):
        element = TYPES[kind][1]
        inputs = [f"{element}[{','.join(map(str, s))}] {name}" for name, s in self.inputs.items()]
        outputs = [f"{element}[] {name}" for name in self.outputs]
        model = onnx.parser.parse_model(
            f"""<ir_version: 10, opset_import: ["" : 22]>
            case ({", ".join(inputs)}) => ({", ".join(outputs)}) {{ {self.nodes} }}"""
        )
        for name, value in self.make_weights(kind).items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
        onnx.save(model, folder / "case.onnx")
        return folder / "case.onnx"


def wgmma(block_m, block_n, warpgroups=1, stages=3, splits=1):
    return (
        f"#tw.gpu_wgmma<block_m = {block_m}, block_n = {block_n}, warpgroups = {warpgroups}, "
        f"stages = {stages}, splits = {splits}, constant_rhs = CONSTANT, tf32 = TF32>"
    )


def mma(block_m, block_n, warps, stages=3, splits=1):
    return (
        f"#tw.gpu_mma<block_m = {block_m}, block_n = {block_n}, warps = {warps}, "
        f"stages = {stages}, splits = {splits}, tf32 = TF32>"
    )


SCHEDULES = {
    "split": wgmma(64, 64, splits=8),
    "wide-split": wgmma(128, 128, warpgroups=2, stages=2, splits=4),
    "widest": wgmma(128, 256, warpgroups=2, stages=4),
    "tallest": wgmma(256, 128, warpgroups=2),
    "192": wgmma(64, 192, stages=5),
    "mma-split": mma(64, 64, 4, stages=2, splits=8),
    "mma-large": mma(128, 128, 4),
    "mma-wide": mma(64, 256, 8, stages=2),
}
# Those that suit f32 operands, which are split.
SPLIT_SCHEDULES = {
    "split": SCHEDULES["split"],
    "wide-split": SCHEDULES["wide-split"],
    "square": wgmma(128, 128, warpgroups=2),
    "96": wgmma(128, 96, warpgroups=2),
    "narrow": wgmma(128, 32, warpgroups=2, stages=2, splits=2),
}
PLAIN = "#tw.gpu_product<block = 64, block_k = 16, tile = 4>"


def rescheduled(path, kind, schedule):
    """The model's kernels, with `schedule` as the first choice of each product that can take it."""

    def replace(found):
        old = found[0]
        if "wgmma" in schedule and "wgmma" not in old:
            return old
        new = f"#tw.gpu_choice<over = [], up_to = [], schedules = [{schedule}, "
        new += (PLAIN if kind in ("f32", "f64") else mma(64, 64, 4)) + "]>"
        if "prepacked" in old:
            new = new.replace("TF32", "TF32, prepacked = true", 1)
        constant = "true" if "constant_rhs = true" in old else "false"
        return new.replace("CONSTANT", constant).replace("TF32", str(kind == "tf32").lower())

    text = emit(path, "kernels", "--device=cuda", "--arch=sm_90a", f"--precision={TYPES[kind][2]}")
    text, count = re.subn(r"#tw\.(?=.*gpu_(wg)?mma).*>", replace, text)
    assert count > 0
    path.with_suffix(".mlir").write_text(text)
    return path.with_suffix(".mlir")


def matmul(left, right):
    """`left` is "mk" or "km", and `right` is "kn" or "nk"."""
    flips = left == "km", right == "nk"
    return Case(
        {"a": tuple(left), "b": tuple(right)},
        {},
        f"y = Gemm<transA = {flips[0]:d}, transB = {flips[1]:d}>(a, b)",
        lambda a, b: {"y": (a.T if flips[0] else a) @ (b.T if flips[1] else b)},
        # k, m, n. Those of the second line are no multiples of 16 bytes.
        [
            *[(8, 8, 8), (40, 24, 16), (72, 136, 200), (4168, 264, 72), (72, 2312, 2056)],
            *[(1, 1, 1), (19, 77, 33), (64, 5, 24), (523, 130, 257), (0, 8, 16), (16, 0, 8)],
        ],
    )


def gelu(x):
    return x * (1 + np.vectorize(math.erf, otypes=[float])(x / math.sqrt(2))) / 2


def convolve(x, w, stride=1, pad=0, dilation=1, groups=1):
    rank = x.ndim - 2
    x = np.pad(x, [(0, 0), (0, 0), *[(pad, pad)] * rank])
    spans = [(size - 1) * dilation + 1 for size in w.shape[2:]]
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, range(2, 2 + rank))
    windows = windows[(..., *[np.s_[::stride]] * rank, *[np.s_[::dilation]] * rank)]
    axes = [1, *range(2 + rank, 2 + 2 * rank)], range(1, 2 + rank)
    pairs = zip(np.split(windows, groups, 1), np.split(w, groups), strict=True)
    return np.moveaxis(np.concatenate([np.tensordot(*pair, axes) for pair in pairs], -1), -1, 1)


def conv(channels, weight, sizes, stride=1, pad=0, dilation=1, groups=1):
    """Its input and result are channels-last, as they are inside a model."""
    rank = len(weight) - 2
    inward, outward = [0, rank + 1, *range(1, rank + 1)], [0, *range(2, rank + 2), 1]
    options = f"strides = {[stride] * rank}, pads = {[pad] * 2 * rank}, group = {groups}"

    def formula(x, w, b):
        y = convolve(x.transpose(inward), w, stride, pad, dilation, groups).transpose(outward)
        return {"y": np.maximum(y + b, 0)}

    return Case(
        {"x": ("b", *"xyz"[:rank], channels)},
        {"w": weight, "b": weight[:1]},
        f"""t = Transpose<perm = {inward}>(x)
        c = Conv<{options}, dilations = {[dilation] * rank}>(t, w, b)
        r = Relu(c)
        y = Transpose<perm = {outward}>(r)""",
        formula,
        sizes,
    )


IMAGES = [(1, 7, 7), (3, 9, 13), (2, 30, 17), (7, 57, 55)]
ROWS = [(1,), (63,), (130,), (1031,), (12011,)]

CASES = {
    **{f"{a}-{b}": matmul(a, b) for a in ["mk", "km"] for b in ["kn", "nk"]},
    "gelu": Case(
        {"x": ("m", 2120), "r": ("m", 136)},
        {"w": (2120, 136), "b": (136,)},
        "p = MatMul(x, w)  s = Add(p, b)  g = Gelu(s)  y = Add(g, r)",
        lambda x, r, w, b: {"y": gelu(x @ w + b) + r},
        ROWS[:-1],
    ),
    "merged": Case(
        {"x": ("m", 1096)},
        {"q": (1096, 200), "k": (1096, 72), "v": (8, 1096), "b": (72,)},
        "y = MatMul(x, q)  p = MatMul(x, k)  z = Add(p, b)  u = Gemm<transB = 1>(x, v)",
        lambda x, q, k, v, b: {"y": x @ q, "z": x @ k + b, "u": x @ v.T},
        ROWS,
        ("y", "z", "u"),
    ),
    "odd-columns": Case(
        {"x": ("m", 1160)},
        {"w": (131, 1160), "b": (131,)},
        "y = Gemm<transB = 1>(x, w, b)",
        lambda x, w, b: {"y": x @ w.T + b},
        ROWS,
    ),
    # Never a single row, so f32 weights are split at compile time.
    "prepacked": Case(
        {"x": ("m", 3, 1096)},
        {"q": (1096, 200), "k": (1096, 68), "v": (131, 1096)},
        "y = MatMul(x, q)  z = MatMul(x, k)  t = Transpose(v)  u = MatMul(x, t)",
        lambda x, q, k, v: {"y": x @ q, "z": x @ k, "u": x @ v.T},
        ROWS[:-1],
        ("y", "z", "u"),
    ),
    "conv-prepacked": dataclasses.replace(
        conv(24, (72, 24, 3, 3), [(1,), (3,), (130,)], pad=1), inputs={"x": ("b", 9, 13, 24)}
    ),
    "one-row": Case(
        {"x": (1, "k"), "w": ("k", 200)},
        {},
        "y = MatMul(x, w)",
        lambda x, w: {"y": x @ w},
        [(8,), (13,), (4104,)],
    ),
    "batches": Case(
        {"a": ("b", "m", 3, 40), "c": ("b", "n", 3, 40)},
        {},
        "p = Transpose<perm = [0, 2, 1, 3]>(a)  q = Transpose<perm = [0, 2, 3, 1]>(c)"
        "  y = MatMul(p, q)",
        lambda a, c: {"y": np.einsum("bmhk,bnhk->bhmn", a, c, optimize=True)},
        [(1, 1, 1), (2, 70, 9), (21, 200, 136)],
    ),
    "computed-operand": Case(
        {"x": ("m", 72)},
        {"w": (72, 88)},
        "n = Neg(x)  y = MatMul(n, w)",
        lambda x, w: {"y": -x @ w},
        ROWS,
    ),
    "conv-3x3": conv(64, (72, 64, 3, 3), IMAGES, pad=1),
    "conv-strided": conv(24, (136, 24, 3, 3), IMAGES, stride=2),
    "conv-1x1-strided": conv(72, (40, 72, 1, 1), IMAGES, stride=2),
    "conv-stem": conv(3, (64, 3, 7, 7), IMAGES, stride=2, pad=3),
    "conv-dilated": conv(16, (24, 16, 3, 3), IMAGES, pad=2, dilation=2),
    "conv-grouped": conv(32, (48, 16, 3, 3), IMAGES, pad=1, groups=2),
    "conv-1d": conv(40, (24, 40, 5), [(1, 5), (3, 99), (40, 701)]),
    "conv-3d": conv(8, (16, 8, 3, 3, 3), [(1, 3, 3, 3), (2, 9, 7, 8)], pad=1),
    # The first stores into the inside of a padded tensor, and fills its border.
    "conv-twice": Case(
        {"x": ("b", 16, "x", "y")},
        {"v": (128, 16, 1, 1), "w": (24, 128, 3, 3)},
        "c = Conv(x, v)  y = Conv<pads = [1, 1, 1, 1]>(c, w)",
        lambda x, v, w: {"y": convolve(convolve(x, v), w, pad=1)},
        IMAGES,
    ),
}
