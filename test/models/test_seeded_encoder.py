"""An encoder of MiniLM's size against ONNX Runtime. Its weights are seeded, so that it can be
tested on a machine without a network."""

import numpy as np
import onnx
import onnxruntime
import pytest

from bench.tokens import CHECKED_SHAPES, TOLERANCE, padded_batch

LAYERS, WIDTH, HEADS, FEED_FORWARD_WIDTH, VOCABULARY, POSITIONS = 6, 384, 12, 1536, 30522, 512


def make_encoder():
    rng = np.random.default_rng(0)
    weights = []

    def weight(*shape, mean=0.0, deviation=0.1):
        value = rng.normal(mean, deviation, shape).astype(np.float32)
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
        scale = Constant<value_float = {(WIDTH // HEADS) ** -0.5}>()
        one = Constant<value_float = 1.0>()  lowest = Constant<value_float = -3.4e38>()
        seen = Cast<to = 1>(attention_mask)  hidden = Sub(one, seen)  bias = Mul(hidden, lowest)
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
        encoder ({inputs}) => (float[batch, length, {WIDTH}] x{LAYERS}) {{ {nodes} }}""")
    model.graph.initializer.extend(weights)
    return model.SerializeToString()


# It takes minutes where the OpenCL device is a processor.
@pytest.mark.opencl_sample(0)
def test_agrees_at_every_shape_from_one_compilation(device):
    source = make_encoder()
    model, session = device.compile(source), onnxruntime.InferenceSession(source)
    for batch, length in CHECKED_SHAPES:
        inputs = padded_batch(batch, length, VOCABULARY)
        (actual,), (expected,) = model.run(inputs).values(), session.run(None, inputs)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCE, equal_nan=False)
    assert model.compilations == 1
