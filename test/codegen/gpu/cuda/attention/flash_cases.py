"""Attention in the forms that tensor cores take, and what NumPy says of each in f64."""

import dataclasses

import ml_dtypes
import numpy as np
import onnx

TYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32}
ONNX_TYPES = {"f16": "float16", "bf16": "bfloat16", "f32": "float"}
SCALE, CAP, WINDOW = 0.125, 4, 70

# Fused in ONNX's own operator: its further inputs, its operands after V, and its attributes.
FUSED = {
    "plain": ("", "", ""),
    "causal": ("", "", ", is_causal = 1"),
    "window": ("", "", f", is_causal = 1, left_window_size = {WINDOW}"),
    "capped": ("", "", f", is_causal = 1, softcap = {CAP}.0"),
    "stored": (", T[n, m] bias", ", bias", ""),
    "stored-causal": (", T[n, m] bias", ", bias", ", is_causal = 1"),
    "counts": (", int64[b] counts", ', "", "", "", counts', ", is_causal = 1"),
}

SOFTMAX = "p = Softmax(scores)  heads = MatMul(p, v)"
# Spelled out as exporters do: further inputs, and the nodes from `product` to `heads`.
SPELLED = {
    # BERT's: padding is hidden by the lowest float.
    "padded": (
        ", bool[b, 1, 1, m] is_token",
        f"""bias = Where(is_token, zero, lowest)
            scaled = Mul(product, scale)  scores = Add(scaled, bias)  {SOFTMAX}""",
    ),
    # A decoder's: the same with positions. Behind padding in front, a query sees no key.
    "padded-causal": (
        ", bool[b, 1, 1, m] is_token",
        f"""first = Constant<value_int = 0>()  one = Constant<value_int = 1>()
            last = Constant<value_ints = [1]>()
            n1 = Shape<start = 2, end = 3>(product)  m1 = Shape<start = 3>(product)
            n0 = Squeeze(n1)  m0 = Squeeze(m1)
            keys = Range(first, m0, one)  queries = Range(first, n0, one)
            column = Unsqueeze(queries, last)  is_earlier = LessOrEqual(keys, column)
            is_seen = And(is_earlier, is_token)  bias = Where(is_seen, zero, lowest)
            scaled = Mul(product, scale)  scores = Add(scaled, bias)  {SOFTMAX}""",
    ),
    # Several texts in one sequence, as transformers writes it: positions and ids are loaded.
    "packed-causal": (
        ", int64[n, 1] query_at, int64[m] key_at, int64[b, 1, n, 1] asks, int64[b, 1, 1, m] tells",
        f"""is_earlier = LessOrEqual(key_at, query_at)  is_same = Equal(asks, tells)
            is_seen = And(is_earlier, is_same)  bias = Where(is_seen, zero, lowest)
            scaled = Mul(product, scale)  scores = Add(scaled, bias)  {SOFTMAX}""",
    ),
    # The scale is known only at run time, and the result is gated.
    "gated": (
        ", T given_scale, T[b, 1, n, 1] gate",
        """scores = Mul(product, given_scale)  p = Softmax(scores)
           sums = MatMul(p, v)  heads = Mul(sums, gate)""",
    ),
}


@dataclasses.dataclass(frozen=True)
class Case:
    """`b` sequences of `n` queries and `m` keys."""

    form: str
    depth: int = 64
    width: int = 0
    dtype: str = "f16"
    precision: str | None = None
    heads: int = 2
    group: int = 1
    # The keys are stored as [depth, m], which no copy engine transposes.
    has_transposed_keys: bool = False

    def __str__(self):
        changed = (
            f"{field.name}={getattr(self, field.name)}"
            for field in dataclasses.fields(self)[1:]
            if getattr(self, field.name) != field.default
        )
        return "-".join([self.form, *changed])

    def shapes(self, b, n, m):
        keys = (self.depth, m) if self.has_transposed_keys else (m, self.depth)
        return {
            "q": (b, self.heads * self.group, n, self.depth),
            "k": (b, self.heads, *keys),
            "v": (b, self.heads, m, self.width or self.depth),
        }

    def lowest(self):
        return float(ml_dtypes.finfo(TYPES[self.dtype]).min)

    def model(self):
        if self.form in FUSED:
            inputs, operands, attributes = FUSED[self.form]
            nodes = f"y = Attention<scale = {SCALE}{attributes}>(q, k, v{operands})"
        else:
            inputs, nodes = SPELLED[self.form]
            order = "0, 1, 2, 3" if self.has_transposed_keys else "0, 1, 3, 2"
            nodes = f"""t = Transpose<perm = [{order}]>(k)  product = MatMul(q, t)
                        {nodes}  y = Identity(heads)"""
        shapes = self.shapes("b", "n", "m").items()
        declared = ", ".join(f"T[{', '.join(map(str, shape))}] {name}" for name, shape in shapes)
        declared = (declared + inputs).replace("T", ONNX_TYPES[self.dtype])
        model = onnx.parser.parse_model(
            f'<ir_version: 11, opset_import: ["": 25]> g ({declared}) => (y) {{ {nodes} }}'
        )
        for name, value in {"scale": SCALE, "zero": 0, "lowest": self.lowest()}.items():
            constant = np.array(value, TYPES[self.dtype])
            model.graph.initializer.append(onnx.numpy_helper.from_array(constant, name))
        return model

    def inputs(self, b, n, m):
        rng = np.random.default_rng([b, n, m])

        def normal(*shape):
            return rng.standard_normal(shape, np.float32).astype(TYPES[self.dtype])

        inputs = {name: normal(*shape) for name, shape in self.shapes(b, n, m).items()}
        lengths = m - m * np.arange(b) // b * 5 // 4
        if "stored" in self.form:
            inputs["bias"] = normal(n, m)
            inputs["bias"][rng.random((n, m)) < 0.2] = -np.inf
        elif self.form == "counts":
            inputs["counts"] = lengths.clip(0)
        elif "padded" in self.form:
            inputs["is_token"] = (np.arange(m)[::-1] < lengths[:, None]).reshape(b, 1, 1, m)
        elif "packed" in self.form:
            texts = np.arange(max(n, m)) // (300 // np.arange(1, b + 1)[:, None] + 1)
            inputs["query_at"], inputs["key_at"] = np.arange(n)[:, None], np.arange(m)
            inputs["asks"], inputs["tells"] = texts[:, None, :n, None], texts[:, None, None, :m]
        elif self.form == "gated":
            inputs["given_scale"] = np.array(-SCALE, TYPES[self.dtype])
            inputs["gate"] = normal(b, 1, n, 1)
        return inputs

    def seen(self, inputs, n, m):
        key, query = np.arange(m), np.arange(n)[:, None]
        seen = inputs.get("is_token", np.ones((1, m), bool))
        if self.form == "counts":
            return key <= query + inputs["counts"].reshape(-1, 1, 1, 1) - n
        if "packed" in self.form:
            seen = inputs["asks"] == inputs["tells"]
        if self.form == "window":
            seen = seen & (key >= query - WINDOW)
        is_causal = self.form in ["window", "capped"] or "causal" in self.form
        return seen & (key <= query) if is_causal else seen

    def result(self, inputs, rounded=lambda x: x):
        """In f64, with the operands of both products as `rounded` gives them."""
        q, k, v = (rounded(inputs[name].astype(np.float64)) for name in "qkv")
        k, v = (each.repeat(self.group, 1) for each in (k, v))
        scores = q @ (k if self.has_transposed_keys else k.swapaxes(2, 3))
        scores *= float(inputs.get("given_scale", SCALE))
        if self.form == "capped":
            scores = np.tanh(scores / CAP) * CAP
        if "bias" in inputs:
            scores += inputs["bias"].astype(np.float64)
        fill = self.lowest() if self.form in SPELLED else -np.inf
        scores = np.where(self.seen(inputs, *scores.shape[2:]), scores, fill)
        # ONNX's operator gives zeros for a row that sees no key.
        largest = scores.max(-1, keepdims=True, initial=np.finfo(np.float64).min)
        weights = np.exp(scores - largest)
        heads = rounded(weights) @ v / weights.sum(-1, keepdims=True).clip(1)
        return heads * inputs["gate"].astype(np.float64) if "gate" in inputs else heads

    def rounded(self, array):
        """As tensor cores read it. tf32 has the fraction of f16."""
        if "bf16" in (self.dtype, self.precision):
            return array.astype(ml_dtypes.bfloat16).astype(np.float64)
        fraction, exponent = np.frexp(array)
        return np.ldexp(fraction.astype(np.float16).astype(np.float64), exponent)


CASES = [
    *(Case(form) for form in [*FUSED, *SPELLED]),
    *(Case("causal", depth) for depth in [16, 32, 40, 80, 96, 128, 192, 256]),
    *(Case(form, 128, dtype="bf16") for form in ["plain", "stored", "padded-causal"]),
    Case("plain", 192, 128),
    Case("window", 128),
    Case("plain", 128, group=4),
    Case("causal", group=3),
    Case("counts", 128, group=8),
    # Neither TMA nor cp.async can address these.
    Case("causal", 20, 36),
    Case("stored", 5, 19, "bf16"),
    Case("padded", has_transposed_keys=True),
    Case("padded-causal", dtype="f32", precision="f16"),
    *(Case("causal", depth, dtype="f32", precision="tf32") for depth in [64, 128, 256]),
    Case("padded", 21, 13, "f32", "tf32"),
]
