"""An encoder of MiniLM's size against ONNX Runtime, and with 16-bit floats against f64. Its
weights are seeded, so that it can be tested on a machine without a network."""

import functools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

from bench.workloads.tokens import CHECKED_SHAPES, TOLERANCE, padded_batch

LAYERS, WIDTH, HEADS, FEED_FORWARD_WIDTH, VOCABULARY, POSITIONS = 6, 384, 12, 1536, 30522, 512


@functools.lru_cache(maxsize=1)
def make_encoder(dtype):
    rng = np.random.default_rng(0)
    numbers = {"scale": (WIDTH // HEADS) ** -0.5, "one": 1, "lowest": np.finfo(dtype).min}
    weights = [onnx.numpy_helper.from_array(np.array(v, dtype), k) for k, v in numbers.items()]

    def weight(*shape, mean=0.0, deviation=0.1):
        value = rng.normal(mean, deviation, shape).astype(dtype)
        weights.append(onnx.numpy_helper.from_array(value, f"w{len(weights)}"))
        return weights[-1].name

    def linear(y, x, width_in=WIDTH, width_out=WIDTH):
        matrix = weight(width_in, width_out, deviation=width_in**-0.5)
        return f"{y}_p = MatMul({x}, {matrix})  {y} = Add({y}_p, {weight(width_out)})\n"

    def heads(y, x, perm):
        split = f"{y}_s = Reshape({y}_l, split)  {y} = Transpose<perm = {perm}>({y}_s)\n"
        return linear(f"{y}_l", x) + split

    def add_and_norm(y, x, residual):
        return f"""{y}_s = Add({x}, {residual})
            {y} = LayerNormalization({y}_s, {weight(WIDTH, mean=1)}, {weight(WIDTH)})\n"""

    nodes = f"""
        zero = Constant<value_ints = [0]>()  middle = Constant<value_ints = [1, 2]>()
        split = Constant<value_ints = [0, 0, {HEADS}, {WIDTH // HEADS}]>()
        join = Constant<value_ints = [0, 0, {WIDTH}]>()
        seen = Cast<to = {weights[0].data_type}>(attention_mask)  hidden = Sub(one, seen)
        bias = Mul(hidden, lowest)
        mask = Unsqueeze(bias, middle)
        words = Gather({weight(VOCABULARY, WIDTH)}, input_ids)
        types = Gather({weight(2, WIDTH)}, token_type_ids)  tokens = Add(words, types)
        count = Shape<start = 1>(input_ids)  places = Slice({weight(POSITIONS, WIDTH)}, zero, count)
        {add_and_norm("x0", "tokens", "places")}"""
    for n in range(LAYERS):
        nodes += f"""
            {heads(f"q{n}", f"x{n}", [0, 2, 1, 3])}
            {heads(f"k{n}", f"x{n}", [0, 2, 3, 1])}
            {heads(f"v{n}", f"x{n}", [0, 2, 1, 3])}
            s{n} = MatMul(q{n}, k{n})  scaled{n} = Mul(s{n}, scale)
            masked{n} = Add(scaled{n}, mask)  p{n} = Softmax(masked{n})  c{n} = MatMul(p{n}, v{n})
            t{n} = Transpose<perm = [0, 2, 1, 3]>(c{n})  joined{n} = Reshape(t{n}, join)
            {linear(f"o{n}", f"joined{n}")}
            {add_and_norm(f"a{n}", f"o{n}", f"x{n}")}
            {linear(f"up{n}", f"a{n}", width_out=FEED_FORWARD_WIDTH)}  g{n} = Gelu(up{n})
            {linear(f"down{n}", f"g{n}", width_in=FEED_FORWARD_WIDTH)}
            {add_and_norm(f"x{n + 1}", f"down{n}", f"a{n}")}"""
    inputs = ", ".join(f"int64[batch, length] {name}" for name in padded_batch(1, 1, VOCABULARY))
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 20]>
        encoder ({inputs}) => (x{LAYERS}) {{ {nodes} }}""")
    model.graph.output[0].type.tensor_type.elem_type = weights[0].data_type
    model.graph.initializer.extend(weights)
    return model.SerializeToString()


# It takes minutes where the OpenCL device is a processor.
@pytest.mark.opencl_sample(0)
def test_agrees_at_every_shape_from_one_compilation(device):
    source = make_encoder(np.float32)
    model, session = device.compile(source), onnxruntime.InferenceSession(source)
    for batch, length in CHECKED_SHAPES:
        inputs = padded_batch(batch, length, VOCABULARY)
        (actual,), (expected,) = model.run(inputs).values(), session.run(None, inputs)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCE, equal_nan=False)
    assert model.compilations == 1


@functools.cache
def exact_results():
    inputs = padded_batch(3, 19, VOCABULARY)
    return inputs, ReferenceEvaluator(make_encoder.__wrapped__(np.float64)).run(None, inputs)[0]


# The error's norm over the result's. One rounding to f16 costs 2e-4 of it, and one to bf16 1.7e-3.
@pytest.mark.opencl_sample(0)
@pytest.mark.parametrize(
    ("dtype", "precision", "least", "most"),
    [
        (np.float32, "f16", 2e-4, 2e-3),
        (np.float32, "bf16", 2e-3, 1.6e-2),
        (np.float16, None, 2e-4, 3e-3),
    ],
)
def test_narrow_floats_stay_near_f64(dtype, precision, least, most, device):
    inputs, exact = exact_results()
    (actual,) = device.compile(make_encoder(dtype), precision=precision).run(inputs).values()
    assert actual.dtype == dtype
    assert least < np.linalg.norm(actual - exact) / np.linalg.norm(exact) < most
