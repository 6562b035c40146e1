"""Seeded random ONNX models in the forms that quantisers write."""

import math
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

from fuzz.graphs import quantized_bounds as known
from fuzz.graphs.bounds import Bounds, exactly
from fuzz.graphs.quantized_bounds import Linear, applied, folded
from fuzz.graphs.quantized_model import QuantizedModel, Tensor

# Products take their depth in groups of 2 and 4, and their columns in vectors of 4 to 64.
WIDTHS = [1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 96, 129]
CHANNELS = [1, 3, 4, 6, 8, 15, 16, 17, 24, 32, 33]
ROWS = [1, 1, 2, 3, 5, 6, 7, 13, 16, 33]
SIDES = [1, 2, 3, 5, 7, 8, 11, 14]


@dataclass(frozen=True)
class Weights:
    codes: np.ndarray
    # Each is a scalar, or a vector along `axis`.
    scale: np.ndarray
    zero: np.ndarray
    axis: int

    def spread(self, parameter: np.ndarray) -> np.ndarray:
        return parameter.reshape(-1, *[1] * (self.codes.ndim - 1 - self.axis))

    @property
    def centered(self) -> np.ndarray:
        return np.int64(self.codes) - self.spread(self.zero)


@dataclass(frozen=True)
class Layer:
    """A matrix product or a convolution, in any of the forms."""

    op: str
    linear: Linear
    weights: Weights
    attributes: dict[str, object]

    def by_channel(self, parameter: np.ndarray) -> np.ndarray:
        """In a shape that broadcasts to the result."""
        return parameter.reshape(-1, 1, 1) if self.op == "Conv" else parameter


def packed(codes: np.ndarray, bits: int) -> np.ndarray:
    digits = np.unpackbits(codes[..., None], -1, bits, bitorder="little")
    return np.packbits(digits.reshape(*codes.shape[:-1], -1), -1, bitorder="little")


class QuantizedGraph(QuantizedModel):
    """Each step takes a tensor of floats or of codes, and gives another."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        if self.chance(0.5):
            shape = [self.random.choice([1, 1, 2]), self.random.choice(CHANNELS)]
            self.values.append(self.input(shape + self.random.choices(SIDES, k=2), [0, 2, 3]))
        else:
            rows = [self.random.choice([1, 2, 3])] * self.chance(0.4) + [self.random.choice(ROWS)]
            self.values.append(self.input([*rows, self.random.choice(WIDTHS)], range(len(rows))))
        # Open codes multiply with each product, so a model has only a few steps.
        for steps_left in reversed(range(self.random.randint(1, 4))):
            x = self.values[-1]
            steps = [self.qdq, self.qdq, self.qoperator, self.dynamic, self.add]
            steps += [self.pool, self.flatten] if len(x.shape) == 4 else [self.nbits, self.blocked]
            if not steps_left:
                steps += [self.integer_sums] + [self.nbits_of_int8] * (len(x.shape) < 4)
            self.values.append(self.random.choice(steps)(x))
        self.outputs = [self.values[-1], *self.random.choices(self.values[1:], k=self.chance(0.3))]

    def weights(self, shape: list[int], axis: int) -> Weights:
        dtype = self.random.choice([np.int8, np.int8, np.uint8])
        limits, each = np.iinfo(dtype), [shape[axis]] * self.chance(0.6)
        codes = self.data.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        if self.chance(0.15):
            # Pairs of such products overflow 16 bits.
            codes = self.data.choice(np.array([limits.min, limits.max], dtype), shape)
        zero = np.full(each, limits.min + 128, dtype)
        if self.chance(0.35):
            zero = self.data.integers(limits.min + 64, limits.max - 64, each, dtype)
        return Weights(
            codes, np.asarray(self.data.uniform(1e-3, 4e-3, each), np.float32), zero, axis
        )

    def slides(self, x: Tensor, dilations: list[int]) -> dict[str, list[int]]:
        taps = self.random.choice([[1, 1], [3, 3], [3, 3], [2, 2], [1, 3], [5, 5]])
        pads = [self.random.choice([0, n // 2, n // 2, n - 1]) for n in taps * 2]
        for axis, (size, gap) in enumerate(zip(x.shape[2:], dilations, strict=True)):
            if size + pads[axis] + pads[axis + 2] <= (taps[axis] - 1) * gap:
                taps[axis], pads[axis], pads[axis + 2] = 1, 0, 0
        return {"kernel_shape": taps, "pads": pads, "strides": self.random.choices([1, 1, 2], k=2)}

    def layer(self, x: Tensor) -> Layer:
        if len(x.shape) < 4:
            weights = self.weights([x.shape[-1], self.random.choice(WIDTHS)], 1)
            return Layer("MatMul", known.matmul, weights, {})
        channels, dilations = x.shape[1], self.random.choices([1, 1, 1, 2], k=2)
        divisors = [n for n in range(1, channels + 1) if channels % n == 0]
        group = self.random.choice([1, 1, channels, self.random.choice(divisors)])
        results = (
            self.random.choice(CHANNELS) if group == 1 else group * self.random.choice([1, 1, 2])
        )
        attributes = self.slides(x, dilations) | {"dilations": dilations, "group": group}
        weights = self.weights([results, channels // group, *attributes.pop("kernel_shape")], 0)
        return Layer("Conv", known.convolution(**attributes), weights, attributes)

    def sum_bias(self, layer: Layer) -> np.ndarray:
        return self.data.integers(
            -9999, 9999, layer.weights.codes.shape[layer.weights.axis], np.int32
        )

    def finished(self, x: Tensor) -> Tensor:
        """What may follow a product of floats, and so become its epilogue."""
        if self.chance(0.3):
            x = Tensor(self.node("Relu", x), applied("max", x.known, 0))
        return self.codes(x) if self.chance(0.75) else x

    def qdq(self, x: Tensor) -> Tensor:
        x, layer = self.codes(x), self.layer(x)
        w, op, attributes = layer.weights, layer.op, layer.attributes
        operand = self.real(x)
        if op == "MatMul" and self.chance(0.2):
            other = self.real(self.codes(self.input([*x.shape[:-2], *w.codes.shape])))
            return self.finished(
                Tensor(self.node(op, operand, other), known.matmul(operand.known, other.known))
            )
        result = layer.linear(operand.known, applied("mul", w.centered, w.spread(w.scale)))
        if len(x.shape) == 2 and self.chance(0.5):
            op, attributes, w = "Gemm", {"transB": 1}, replace(w, codes=w.codes.T.copy(), axis=0)
        operands = [operand, self.node("DequantizeLinear", w.codes, w.scale, w.zero, axis=w.axis)]
        if op != "MatMul" and self.chance(0.7):
            bias, scale = self.sum_bias(layer), x.scale * w.scale
            operands.append(self.node("DequantizeLinear", bias, scale, axis=0))
            result = applied(
                "add", result, folded(applied("mul", *map(layer.by_channel, (bias, scale))))
            )
        return self.finished(Tensor(self.node(op, *operands, **attributes), result))

    def sums(self, layer: Layer, x: Tensor) -> Bounds:
        centered = applied("sub", x.known, x.zero)
        return known.integer_sums(layer.linear, centered, layer.weights.centered)

    def integer_sums(self, x: Tensor) -> Tensor:
        x, layer = self.codes(x), self.layer(x)
        w = layer.weights
        name = self.node(f"{layer.op}Integer", x, w.codes, x.zero, w.zero, **layer.attributes)
        return Tensor(name, self.sums(layer, x), "i32")

    def qoperator(self, x: Tensor) -> Tensor:
        x, layer = self.codes(x), self.layer(x)
        w, sums, bias = layer.weights, self.sums(layer, x), self.sum_bias(layer)
        op, rest = "QLinearMatMul", [...]
        if len(x.shape) != 3 and (layer.op == "Conv" or self.chance(0.5)):
            op, rest = (
                ("QLinearConv", [..., bias])
                if layer.op == "Conv"
                else ("com.microsoft.QGemm", [bias, ...])
            )
            sums = sums.moved(lambda end: end + layer.by_channel(bias))
        result = folded(applied("mul", sums, layer.by_channel(x.scale * w.scale)))
        operands = [x, x.scale, x.zero, w.codes, w.scale, w.zero, *rest]
        return self.coded(op, operands, result, **layer.attributes)

    def dynamic(self, x: Tensor) -> Tensor:
        x, layer = self.real(x), self.layer(x)
        w, (centered, scale) = layer.weights, known.by_range(x.known)
        sums = known.integer_sums(layer.linear, centered, w.centered)
        result = folded(applied("mul", sums, applied("mul", scale, layer.by_channel(w.scale))))
        bias = np.float32(
            self.data.standard_normal(w.codes.shape[w.axis]) * result.magnitude.mean()
        )
        result = applied("add", result, layer.by_channel(bias))
        form = (
            self.random.choice(["apart", "apart", "fused", "whole"])
            if layer.op == "MatMul"
            else "apart"
        )
        if form == "whole":
            name = self.node(
                "com.microsoft.DynamicQuantizeMatMul", x, w.codes, w.scale, w.zero, bias
            )
            return Tensor(name, result)
        codes = self.node("DynamicQuantizeLinear", x, outputs=3)
        step, zero = codes + "_", codes + "__"
        if form == "fused":
            operands = [codes, w.codes, step, w.scale, zero, w.zero, bias]
            return Tensor(self.node("com.microsoft.MatMulIntegerToFloat", *operands), result)
        name = self.node(f"{layer.op}Integer", codes, w.codes, zero, w.zero, **layer.attributes)
        factor = self.node("Mul", step, layer.by_channel(w.scale))
        name = self.node("Mul", self.node("Cast", name, to=1), factor)
        return Tensor(self.node("Add", name, layer.by_channel(bias)), result)

    def blocks(self, depth: int, bits: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, Bounds]:
        """Codes `[columns, blocks, block]`, their scales and zero points, and the matrix."""
        block, columns = self.random.choice([16, 32, 32, 64, 128]), self.random.choice(WIDTHS)
        shape = [columns, math.ceil(depth / block)]
        codes, zero = (
            self.data.integers(0, 2**bits, s, np.uint8) for s in ([*shape, block], shape)
        )
        if self.chance(0.5):
            zero[...] = 2 ** (bits - 1)
        scale = np.float32(self.data.uniform(-1, 1, shape) / 2**bits)
        matrix = known.dequantized(exactly(codes, "f32"), scale[..., None], zero[..., None])
        return codes, scale, zero, matrix.moved(lambda end: end.reshape(columns, -1)[:, :depth].T)

    def nbits(self, x: Tensor, accuracy_level: int = 0) -> Tensor:
        x, bits = self.real(x), self.random.choice([2, 4, 4, 4, 8])
        codes, scale, zero, matrix = self.blocks(x.shape[-1], bits)
        stored = np.float32(zero) if self.chance(0.2) else packed(zero, bits)
        name = self.node(
            "com.microsoft.MatMulNBits",
            *(x, packed(codes, bits), scale, None if (zero == 2 ** (bits - 1)).all() else stored),
            K=x.shape[-1],
            N=len(codes),
            block_size=codes.shape[-1],
            bits=bits,
            accuracy_level=accuracy_level,
        )
        operand = known.as_int8_rows(x.known) if accuracy_level == 4 else x.known
        return Tensor(name, known.matmul(operand, matrix))

    def nbits_of_int8(self, x: Tensor) -> Tensor:
        return self.nbits(x, accuracy_level=4)

    def blocked(self, x: Tensor) -> Tensor:
        x = self.real(x)
        codes, scale, zero, matrix = self.blocks(x.shape[-1], 4)
        dtype, lowest = self.random.choice([(ml_dtypes.int4, -8), (ml_dtypes.uint4, 0)])
        rows = codes.reshape(len(codes), -1)[:, : x.shape[-1]]
        rows, zero = (
            np.ascontiguousarray(np.int8(a).T + lowest).astype(dtype) for a in (rows, zero)
        )
        operands = [rows, scale.T.copy(), zero if np.int8(zero).any() else None]
        weights = self.node("DequantizeLinear", *operands, axis=0, block_size=codes.shape[-1])
        return Tensor(self.node("MatMul", x, weights), known.matmul(x.known, matrix))

    def unit(self, op: str, operands: list[Tensor], result: Bounds, **attributes: object) -> Tensor:
        """`op` on codes, as a QDQ unit or as ONNX Runtime's operator."""
        if self.chance(0.5):
            return self.codes(
                Tensor(self.node(op, *map(self.real, operands), **attributes), result)
            )
        listed = [part for x in operands for part in (x, x.scale, x.zero)]
        return self.coded(f"com.microsoft.QLinear{op}", [*listed, ...], result, **attributes)

    def add(self, x: Tensor) -> Tensor:
        earlier = [v for v in self.values[:-1] if v.shape == x.shape]
        other = self.random.choice(earlier) if earlier else self.input(x.shape)
        operands = [self.codes(x), self.codes(other)]
        terms = [folded(known.dequantized(v.known, v.scale, v.zero)) for v in operands]
        return self.unit("Add", operands, applied("add", *terms))

    def pool(self, x: Tensor) -> Tensor:
        x, slides = self.codes(x), self.slides(x, [1, 1])
        numbers = known.dequantized(x.known, x.scale, x.zero)

        def taps(image: Bounds, fill: float) -> Bounds:
            padded = known.padded(image, slides["pads"], fill)
            return known.windows(padded, slides["kernel_shape"], slides["strides"])

        if self.chance(0.5):
            largest = known.pooled("max", taps(x.known, np.iinfo(x.zero.dtype).min))
            if self.chance(0.5):
                return replace(x, name=self.node("MaxPool", x, **slides), known=largest)
            name = self.node("MaxPool", self.real(x), **slides)
            return replace(
                x, name=self.node("QuantizeLinear", name, x.scale, x.zero), known=largest
            )
        counts_padding = int(self.chance(0.5))
        counts = taps(exactly(np.ones(x.shape), "f32"), counts_padding).low.sum((4, 5))
        mean = folded(applied("div", known.pooled("add", taps(numbers, 0)), counts))
        return self.unit("AveragePool", [x], mean, count_include_pad=counts_padding, **slides)

    def flatten(self, x: Tensor) -> Tensor:
        x = self.codes(x)
        image = known.windows(known.dequantized(x.known, x.scale, x.zero), x.shape[2:], [1, 1])
        mean = folded(applied("div", known.pooled("add", image), math.prod(x.shape[2:])))
        x = self.unit("GlobalAveragePool", [x], mean)
        return replace(
            x, name=self.node("Flatten", x), known=x.known.moved(lambda end: end[..., 0, 0])
        )
