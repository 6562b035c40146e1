"""Products with quantised weights, each with its weight as the specification gives it."""

import dataclasses
import re

import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from commands import emit

TYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32}
# The shapes of the rows. They reach each variant of a kernel, and leave its last block ragged.
ROWS = [(3, 701), (1, 200), (2, 29), (1, 27), (1, 16), (3, 3), (1, 8), (1, 1), (1, 0)]


@dataclasses.dataclass
class Weight:
    """The nodes multiply the tensor `{x}`, and give `{y}`. Other names begin with `{y}`."""

    nodes: str
    tensors: dict
    # In f64, as [depth, columns] or a batch of those.
    value: np.ndarray


def random_scales(rng, shape, bits, dtype):
    signs = rng.choice([-1, 1], shape)
    return (signs * rng.uniform(0.02, 0.2, shape) / 2**bits).astype(dtype)


def packed(codes, bits):
    """Along the last axis, with the first code in the lowest bits."""
    codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % (8 // bits))])
    fields = codes.reshape(*codes.shape[:-1], -1, 8 // bits) << np.arange(0, 8, bits)
    return fields.sum(-1).astype(np.uint8)


def nbits(depth, columns, bits, block, zeros=None):
    """`zeros` is None, "packed" or "float"."""

    def make(rng, dtype):
        blocks = -(-depth // block)
        codes = rng.integers(0, 2**bits, (columns, blocks, block))
        tensors = {"b": packed(codes, bits), "s": random_scales(rng, codes.shape[:2], bits, dtype)}
        zero = np.full(codes.shape[:2], 2 ** (bits - 1))
        if zeros == "packed":
            zero = rng.integers(0, 2**bits, zero.shape)
            tensors["z"] = packed(zero, bits)
        if zeros == "float":
            tensors["z"] = zero = rng.uniform(0, 2**bits, zero.shape).astype(dtype)
        value = (codes - zero.astype(float)[..., None]) * tensors["s"].astype(float)[..., None]
        sizes = f"K = {depth}, N = {columns}, bits = {bits}, block_size = {block}"
        names = ", ".join(f"{{y}}{name}" for name in tensors)
        node = f"{{y}} = com.microsoft.MatMulNBits<{sizes}>({{x}}, {names})"
        return Weight(node, tensors, value.reshape(columns, -1)[:, :depth].T)

    return make


def linear(shape, codes_type, block=None, has_zero=False, scale_type=None):
    """DequantizeLinear. Without a `block` it scales by column, and with 0 by tensor."""

    def make(rng, dtype):
        info = ml_dtypes.iinfo(codes_type)
        codes = rng.integers(info.min, info.max + 1, shape)
        if block:
            small = (*shape[:-2], -(-shape[-2] // block), shape[-1])
        else:
            small = shape[-1:] if block is None else ()
        tensors = {"b": codes.astype(codes_type)}
        tensors["s"] = np.asarray(random_scales(rng, small, info.bits, scale_type or dtype))
        zero = rng.integers(info.min, info.max + 1, small) * has_zero
        if has_zero:
            tensors["z"] = np.asarray(zero).astype(codes_type)

        def spread(x):
            return np.repeat(x, block, -2)[..., : shape[-2], :] if block else x

        options = f"axis = -2, block_size = {block}" if block else "axis = -1"
        names = ", ".join(f"{{y}}{name}" for name in tensors)
        nodes = f"""{{y}}d = DequantizeLinear<{options}>({names})
            {{y}}w = CastLike({{y}}d, {{x}})  {{y}} = MatMul({{x}}, {{y}}w)"""
        return Weight(nodes, tensors, (codes - spread(zero)) * spread(tensors["s"].astype(float)))

    return make


def gguf_nodes(name, depth, columns):
    options = f'format = "gguf:{name}", shape = [{columns}, {depth}]'
    return f"""{{y}}d = DequantizePacked<{options}>({{y}}b)  {{y}}c = CastLike({{y}}d, {{x}})
        {{y}}w = Transpose({{y}}c)  {{y}} = MatMul({{x}}, {{y}}w)"""


def gguf(name, depth, columns):
    """Q4_0, Q4_1 or Q8_0."""

    def make(rng, dtype):
        bits = int(name[1])
        lowest = {"q4_0": -8, "q4_1": 0, "q8_0": -128}[name]
        codes = rng.integers(0, 2**bits, (depth * columns // 32, 32))
        halves = random_scales(rng, (len(codes), 1 + (name == "q4_1")), bits, np.float16)
        stored = codes[:, :16] | codes[:, 16:] << 4 if bits == 4 else codes + lowest
        data = np.hstack([halves.view(np.uint8), stored.astype(np.uint8)])
        value = (codes + lowest) * halves[:, :1].astype(float) + halves[:, 1:].sum(1, float)[
            :, None
        ]
        nodes = gguf_nodes(name, depth, columns)
        return Weight(nodes, {"b": data.ravel()}, value.reshape(columns, depth).T)

    return make


def with_offsets(make_plain):
    """Subtracts a number from each column of a `linear` weight, whose scales are f32."""

    def make(rng, dtype):
        weight = make_plain(rng, dtype)
        offsets = rng.uniform(-0.1, 0.1, weight.value.shape[-1]).astype(np.float32)
        nodes = weight.nodes.replace(
            "{y}w = CastLike({y}d", "{y}e = Sub({y}d, {y}o) {y}w = CastLike({y}e"
        )
        return Weight(nodes, weight.tensors | {"o": offsets}, weight.value - offsets)

    return make


def k_quant(name, block_bytes, halves_at, depth, columns):
    """Random bytes but for the halves, which ONNX's own evaluator decodes."""

    def make(rng, dtype):
        data = rng.integers(0, 256, (depth * columns // 256, block_bytes), np.uint8)
        data.view(np.float16)[:, np.array(halves_at) // 2] = 2**-12
        options = {"format": f"gguf:{name}", "shape": [columns, depth]}
        node = helper.make_node("DequantizePacked", ["b"], ["w"], **options)
        (value,) = ReferenceEvaluator(node, opsets={"": 29}).run(None, {"b": data.ravel()})
        return Weight(gguf_nodes(name, depth, columns), {"b": data.ravel()}, value.astype(float).T)

    return make


def float8(depth, columns):
    def make(rng, dtype):
        codes = rng.standard_normal((depth, columns)).astype(ml_dtypes.float8_e4m3fn)
        scales = random_scales(rng, columns, 0, dtype)
        nodes = "{y}w = DequantizeLinear({y}b, {y}s)  {y} = MatMul({x}, {y}w)"
        return Weight(nodes, {"b": codes, "s": scales}, codes.astype(float) * scales.astype(float))

    return make


@dataclasses.dataclass
class Case:
    """The products of one input, which is negated first if the case `has_prologue`."""

    makers: list
    has_prologue: bool = False
    # Each product is followed by a bias, a ReLU and a residual.
    has_epilogue: bool = False

    def weights(self, kind):
        return [make(np.random.default_rng(n), TYPES[kind]) for n, make in enumerate(self.makers)]

    def save(self, kind, folder):
        element = helper.np_dtype_to_tensor_dtype(np.dtype(TYPES[kind]))
        name = onnx.TensorProto.DataType.Name(element).lower()
        weights = self.weights(kind)
        *batch, depth, _ = weights[0].value.shape
        rows = f"{batch[0] if batch else 'b'}, m"
        inputs, tensors = [f"{name}[{rows}, {depth}] x"], {}
        nodes = "n = Neg(x)" if self.has_prologue else "n = Identity(x)"
        for number, weight in enumerate(weights):
            p, y, columns = f"p{number}", f"y{number}", weight.value.shape[-1]
            tensors |= {p + key: value for key, value in weight.tensors.items()}
            nodes += " " + weight.nodes.format(x="n", y=p)
            if self.has_epilogue:
                tensors[f"{y}b"] = self.bias(kind, columns)
                inputs.append(f"{name}[{rows}, {columns}] {y}r")
                nodes += f" {y}s = Add({p}, {y}b)  {y}t = Relu({y}s)  {y} = Add({y}t, {y}r)"
            else:
                nodes += f" {y} = Identity({p})"
        outputs = ", ".join(f"{name}[] y{number}" for number in range(len(weights)))
        opset = 29 if "DequantizePacked" in nodes else 23
        model = onnx.parser.parse_model(
            f"""<ir_version: 11, opset_import: ["" : {opset}, "com.microsoft" : 1]>
            case ({", ".join(inputs)}) => ({outputs}) {{ {nodes} }}"""
        )
        model.graph.initializer.extend(numpy_helper.from_array(tensors[n], n) for n in tensors)
        onnx.save(model, folder / "case.onnx")
        return folder / "case.onnx"

    @staticmethod
    def bias(kind, columns):
        return np.linspace(-1, 1, columns).astype(TYPES[kind])

    def make_inputs(self, kind, rows):
        rng, weights = np.random.default_rng(rows), self.weights(kind)
        *batch, depth, _ = weights[0].value.shape
        widths = {"x": depth}
        if self.has_epilogue:
            widths |= {f"y{n}r": weight.value.shape[-1] for n, weight in enumerate(weights)}
        rows = (batch[0] if batch else rows[0], rows[1])
        return {
            name: rng.standard_normal((*rows, widths[name])).astype(TYPES[kind]) for name in widths
        }

    def results(self, kind, inputs, dtype):
        """With the weights rounded to the model's type, and all else computed in `dtype`."""
        x = inputs["x"].astype(dtype) * (-1 if self.has_prologue else 1)
        results = {}
        for number, weight in enumerate(self.weights(kind)):
            y = x @ weight.value.astype(TYPES[kind]).astype(dtype)
            if self.has_epilogue:
                y = np.maximum(y + self.bias(kind, y.shape[-1]).astype(dtype), 0)
                y += inputs[f"y{number}r"].astype(dtype)
            results[f"y{number}"] = y
        return results

    def check(self, model, kind, all_rows=ROWS):
        """The error may be 2.5 times that of sums in f32, rounded to the model's type."""
        for rows in all_rows:
            inputs = self.make_inputs(kind, rows)
            # This leaves NaN in whatever memory the next call might wrongly read.
            model.run({name: np.full_like(value, np.nan) for name, value in inputs.items()})
            outputs, again = model.run(inputs), model.run(inputs)
            rounded = self.results(kind, inputs, np.float32)
            for name, wanted in self.results(kind, inputs, np.float64).items():
                error = outputs[name].astype(np.float64) - wanted
                least = rounded[name].astype(TYPES[kind]).astype(np.float64) - wanted
                # NumPy adds a few rows in a better order than it adds many.
                floor = 2 * np.finfo(np.float32).eps * np.linalg.norm(wanted)
                assert np.linalg.norm(error) <= 2.5 * max(np.linalg.norm(least), floor), (
                    name,
                    rows,
                )
                assert again[name].tobytes() == outputs[name].tobytes(), (name, rows)


def quantized(block_m, block_n, warps, teams, stages=3, wgmma=False):
    return (
        f"#tw.gpu_quantized<block_m = {block_m}, block_n = {block_n}, warps = {warps}, "
        f"teams = {teams}, stages = {stages}, wgmma = {str(wgmma).lower()}>"
    )


def rescheduled(path, schedule):
    text = emit(path, "kernels", "--device=cuda", "--arch=sm_90a")
    text, count = re.subn(r"#tw\.(?=.*gpu_quantized).*>", schedule, text)
    assert count > 0
    path.with_suffix(".mlir").write_text(text)
    return path.with_suffix(".mlir")


INT4, UINT4 = ml_dtypes.int4, ml_dtypes.uint4

# CUDA decodes these in registers.
DECODED = {
    "4-bits-32": Case([nbits(1024, 256, 4, 32)]),
    "4-bits-128-zeros": Case([nbits(1152, 200, 4, 128, "packed")], has_epilogue=True),
    "4-bits-16-zeros": Case([nbits(208, 77, 4, 16, "packed")]),
    "4-bits-256": Case([nbits(768, 8200, 4, 256)]),
    "8-bits-32-zeros": Case([nbits(608, 72, 8, 32, "packed")]),
    "8-bits-64": Case([nbits(64, 40, 8, 64)]),
    "2-bits-64-zeros": Case([nbits(704, 48, 2, 64, "packed")]),
    "2-bits-16": Case([nbits(160, 130, 2, 16)]),
    "many-zeros": Case([nbits(464, 150, 4, 16, "packed"), nbits(464, 300, 2, 64, "packed")]),
    "many-byte-zeros": Case([nbits(480, 150, 8, 32, "packed")]),
    "many-signed-zeros": Case(
        [linear((512, 136), INT4, 32, True), linear((512, 136), np.int8, 32, True)]
    ),
    "short-last-block": Case([nbits(1000, 33, 4, 64, "packed")]),
    "odd-depth": Case([nbits(203, 24, 4, 32)]),
    "prologue": Case([nbits(320, 64, 4, 32)], has_prologue=True),
    "merged": Case([nbits(576, n, 4, 32) for n in [192, 40, 72]], has_epilogue=True),
    "int4-blocked": Case([linear((384, 136), INT4, 32, has_zero=True)]),
    "uint4-blocked": Case([linear((384, 51), UINT4, 128)]),
    "f32-scales": Case([linear((256, 64), INT4, 64, scale_type=np.float32)]),
    "int8-by-column": Case([linear((520, 88), np.int8)]),
    "uint8-by-column": Case([linear((77, 24), np.uint8, has_zero=True)]),
    "int8-by-tensor": Case([linear((128, 32), np.int8, 0, has_zero=True)]),
    "batches": Case([linear((3, 128, 40), INT4, 32)]),
}
if onnx.defs.has("DequantizePacked"):
    DECODED |= {name: Case([gguf(name, 352, 56)]) for name in ["q4_0", "q8_0"]}

# It decodes some of these, and only for 16-bit rows.
OTHERS = {
    "float-zeros": Case([nbits(256, 40, 4, 32, "float")]),
    "blocks-of-24": Case([linear((100, 40), INT4, 24, has_zero=True)]),
    "offsets": Case([with_offsets(linear((256, 72), UINT4, 64, scale_type=np.float32))]),
    "float8": Case([float8(72, 40)]),
}
if onnx.defs.has("DequantizePacked"):
    OTHERS["q4_1"] = Case([gguf("q4_1", 96, 24)])
    OTHERS["q4_k"] = Case([k_quant("q4_k", 144, [0, 2], 512, 24)])
    OTHERS["q6_k"] = Case([k_quant("q6_k", 210, [208], 512, 24)])
CASES = DECODED | OTHERS

SCHEDULES = {
    "one-warp": quantized(8, 16, 1, 1, stages=2),
    "warps-alone": quantized(16, 64, 8, 8),
    "pairs": quantized(32, 64, 8, 4, stages=4),
    "one-team": quantized(64, 256, 8, 1),
    "wgmma-teams": quantized(16, 64, 16, 4, wgmma=True),
    "wgmma-wide": quantized(128, 256, 8, 1, stages=5, wgmma=True),
    "wgmma-tall": quantized(256, 64, 4, 1, wgmma=True),
}
