"""A small decoder with grouped queries, stepped from an empty key-value cache.

Its attention is written in each of the ways that exporters have.
"""

import functools

import numpy as np
import onnx
import pytest
from seeded import Weights, assert_close, reference

import tenweld
from bench.workloads.decoding import best_tokens, cache_names, greedy, left_padded

LAYERS, HEADS, KEY_HEADS, DEPTH, FEED_FORWARD_WIDTH, VOCABULARY, POSITIONS = 2, 6, 2, 8, 72, 50, 256
WIDTH = HEADS * DEPTH
FORMS = ["compared-positions", "sliced-triangle", "operator"]
PROMPTS = [[[7]], [range(1, 20), [3, 1, 4], [9]], [np.arange(150) % VOCABULARY]]


class Decoder:
    """Each method returns the nodes that compute `y`."""

    def __init__(self, form):
        self.form = form
        self.weight = Weights()

    def ints(self, *values):
        return self.weight.given(np.array(values, np.int64))

    def number(self, value):
        return self.weight.given(np.float32(value))

    def linear(self, y, x, width_in, width_out):
        return f"{y} = MatMul({x}, {self.weight(width_in, width_out, deviation=width_in**-0.5)})\n"

    def norm(self, y, x):
        return f"""{y}_p = Pow({x}, {self.number(2)})  {y}_m = ReduceMean({y}_p, {self.ints(-1)})
            {y}_e = Add({y}_m, {self.number(1e-5)})  {y}_r = Sqrt({y}_e)  {y}_i = Reciprocal({y}_r)
            {y}_n = Mul({x}, {y}_i)  {y} = Mul({self.weight(WIDTH, mean=1)}, {y}_n)\n"""

    def heads(self, y, x, count):
        return f"""{self.linear(f"{y}_l", x, WIDTH, count * DEPTH)}
            {y}_s = Reshape({y}_l, {self.ints(0, 0, count, DEPTH)})
            {y} = Transpose<perm = [0, 2, 1, 3]>({y}_s)\n"""

    def rotated_heads(self, y, x, count):
        start, half, end, axis = (self.ints(n) for n in (0, DEPTH // 2, DEPTH, 3))
        return f"""{self.heads(f"{y}_h", x, count)}
            {y}_low = Slice({y}_h, {start}, {half}, {axis})
            {y}_high = Slice({y}_h, {half}, {end}, {axis})  {y}_neg = Neg({y}_high)
            {y}_turned = Concat<axis = 3>({y}_neg, {y}_low)
            {y}_cos = Mul({y}_h, cos)  {y}_sin = Mul({y}_turned, sin)
            {y} = Add({y}_cos, {y}_sin)\n"""

    def repeated_heads(self, y, x):
        return f"""{y}_u = Unsqueeze({x}, {self.ints(2)})
            {y}_e = Expand({y}_u, {self.ints(1, 1, HEADS // KEY_HEADS, 1, 1)})
            {y} = Reshape({y}_e, {self.ints(0, HEADS, -1, DEPTH)})\n"""

    def mask(self):
        """`mask` is added to the scores, and `causal` tells which keys are not in the future."""
        zero, one = (self.weight.given(np.int64(n)) for n in (0, 1))
        nodes = f"""
            length = Shape<start = 1>(input_ids)
            past = Shape<start = 2, end = 3>("past_key_values.0.key")  total = Add(past, length)
            real = Cast<to = 9>(attention_mask)  present = Unsqueeze(real, {self.ints(1, 2)})
            lowest = Constant<value = float {{-3.4028235e38}}>()"""
        if self.form == "sliced-triangle":
            triangle = self.weight.given(np.tri(POSITIONS, dtype=bool))
            return f"""{nodes}
                rows = Slice({triangle}, past, total, {self.ints(0)})
                causal = Slice(rows, {self.ints(0)}, total, {self.ints(1)})
                mask = Where(present, {self.number(0)}, {self.number(-1e4)})"""
        return f"""{nodes}
            first = Squeeze(past)  end = Squeeze(total)  keys = Range({zero}, end, {one})
            places = Range(first, end, {one})  queries = Unsqueeze(places, {self.ints(1)})
            causal = LessOrEqual(keys, queries)  seen = And(causal, present)
            mask = Where(seen, {self.number(0)}, {self.number(-1e30)})"""

    def attention(self, y, q, k, v, layer):
        past_k, past_v = (f'"past_key_values.{layer}.{part}"' for part in ("key", "value"))
        all_k, all_v = (f'"present.{layer}.{part}"' for part in ("key", "value"))
        if self.form == "operator":
            return f"{y}, {all_k}, {all_v} = Attention({q}, {k}, {v}, mask, {past_k}, {past_v})\n"
        if self.form == "sliced-triangle":
            scores = f"""{y}_s = MatMul({q}, {y}_t)  {y}_d = Div({y}_s, {self.number(DEPTH**0.5)})
                {y}_c = Where(causal, {y}_d, lowest)  {y}_m = Add({y}_c, mask)
                {y}_w = Softmax({y}_m)"""
        else:
            root = self.number(DEPTH**-0.25)
            scores = f"""{y}_qs = Mul({q}, {root})  {y}_ks = Mul({y}_t, {root})
                {y}_s = MatMul({y}_qs, {y}_ks)  {y}_m = Add({y}_s, mask)  {y}_p = Softmax({y}_m)
                {y}_nan = IsNaN({y}_p)  {y}_w = Where({y}_nan, {self.number(0)}, {y}_p)"""
        return f"""
            {all_k} = Concat<axis = 2>({past_k}, {k})  {self.repeated_heads(f"{y}_k", all_k)}
            {all_v} = Concat<axis = 2>({past_v}, {v})  {self.repeated_heads(f"{y}_v", all_v)}
            {y}_t = Transpose<perm = [0, 1, 3, 2]>({y}_k)
            {scores}
            {y} = MatMul({y}_w, {y}_v)\n"""

    def layer(self, y, x, n):
        return f"""{self.norm(f"a{n}", x)}
            {self.rotated_heads(f"q{n}", f"a{n}", HEADS)}
            {self.rotated_heads(f"k{n}", f"a{n}", KEY_HEADS)}
            {self.heads(f"v{n}", f"a{n}", KEY_HEADS)}
            {self.attention(f"c{n}", f"q{n}", f"k{n}", f"v{n}", n)}
            t{n} = Transpose<perm = [0, 2, 1, 3]>(c{n})
            joined{n} = Reshape(t{n}, {self.ints(0, 0, WIDTH)})
            {self.linear(f"o{n}", f"joined{n}", WIDTH, WIDTH)}  r{n} = Add({x}, o{n})
            {self.norm(f"b{n}", f"r{n}")}
            {self.linear(f"gate{n}", f"b{n}", WIDTH, FEED_FORWARD_WIDTH)}
            {self.linear(f"up{n}", f"b{n}", WIDTH, FEED_FORWARD_WIDTH)}
            s{n} = Sigmoid(gate{n})  silu{n} = Mul(gate{n}, s{n})  gated{n} = Mul(silu{n}, up{n})
            {self.linear(f"down{n}", f"gated{n}", FEED_FORWARD_WIDTH, WIDTH)}
            {y} = Add(r{n}, down{n})\n"""

    def model(self):
        table = self.weight(VOCABULARY, WIDTH)
        speeds = self.weight.given(np.geomspace(1, 0.01, DEPTH // 2, dtype=np.float32))
        nodes = f"""
            x0 = Gather({table}, input_ids)
            position = Cast<to = 1>(position_ids)  time = Unsqueeze(position, {self.ints(1, 3)})
            half = Mul(time, {speeds})  angle = Concat<axis = 3>(half, half)
            cos = Cos(angle)  sin = Sin(angle)
            {self.mask()}
            {"".join(self.layer(f"x{n + 1}", f"x{n}", n) for n in range(LAYERS))}
            {self.norm("last", f"x{LAYERS}")}
            tied = Transpose({table})  logits = MatMul(last, tied)"""
        inputs = [
            "int64[batch, length] input_ids",
            "int64[batch, total_length] attention_mask",
            "int64[batch, length] position_ids",
        ]
        outputs = [f"float[batch, length, {VOCABULARY}] logits"]
        for name in cache_names(LAYERS):
            inputs.append(f'float[batch, {KEY_HEADS}, past_length, {DEPTH}] "{name}"')
            present = name.replace("past_key_values", "present")
            outputs.append(f'float[batch, {KEY_HEADS}, total_length, {DEPTH}] "{present}"')
        return self.weight.make_model(inputs, outputs, nodes, opset=23)


@functools.cache
def source_of(form):
    return Decoder(form).model()


def in_f16(source):
    """As an export of `model.half()` has it, with the lowest f16 in its masks."""
    model = onnx.load_from_string(source)
    attributes = [attribute for node in model.graph.node for attribute in node.attribute]
    for tensor in [*model.graph.initializer, *(each.t for each in attributes)]:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            value = onnx.numpy_helper.to_array(tensor).clip(np.finfo(np.float16).min)
            tensor.CopyFrom(onnx.numpy_helper.from_array(value.astype(np.float16), tensor.name))
    for port in [*model.graph.input, *model.graph.output]:
        if port.type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
            port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == onnx.TensorProto.FLOAT:
            attribute.i = onnx.TensorProto.FLOAT16
    return model


def with_empty_cache(prompts, dtype=np.float32):
    empty = np.zeros((len(prompts), KEY_HEADS, 0, DEPTH), dtype)
    return left_padded(prompts) | dict.fromkeys(cache_names(LAYERS), empty)


@pytest.mark.opencl_sample(1)
@pytest.mark.parametrize("form", FORMS)
def test_steps_from_an_empty_cache_with_one_compilation(form, device):
    model, other = device.compile(source_of(form)), reference(source_of(form))
    for prompts in PROMPTS:
        runs = (greedy(run, with_empty_cache(prompts), steps=6) for run in (model.run, other))
        for actual, expected in zip(*runs, strict=True):
            assert_close(actual, expected)
            np.testing.assert_array_equal(best_tokens(actual), best_tokens(expected))
    assert model.compilations == 1


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("form", FORMS)
def test_steps_in_f16(form, device):
    model, other = device.compile(in_f16(source_of(form))), reference(source_of(form))

    def run_and_check(inputs):
        outputs = model.run(inputs)
        wide = {name: inputs[name].astype(np.float32) for name in cache_names(LAYERS)}
        # What padding attends to depends on how its mask rounds.
        is_token = inputs["attention_mask"][:, -inputs["input_ids"].shape[1] :] == 1
        expected = other(inputs | wide)["logits"][is_token]
        error = outputs["logits"][is_token] - expected
        assert np.linalg.norm(error) < 0.01 * np.linalg.norm(expected)
        return outputs

    for prompts in PROMPTS:
        *_, last = greedy(run_and_check, with_empty_cache(prompts, np.float16), steps=6)
        assert last["present.0.key"].shape[2] == max(map(len, prompts)) + 5
    assert model.compilations == 1


@pytest.mark.parametrize("form", FORMS)
def test_layer_copies_only_its_cache(form):
    launches = tenweld.compile(source_of(form)).profile(with_empty_cache(PROMPTS[1])).launches

    def launch_of(node):
        (index,) = (index for index, launch in enumerate(launches) if node in launch.nodes)
        return index

    for n in range(LAYERS):
        assert launch_of(f"q{n}_h_l") == launch_of(f"k{n}_h_l") == launch_of(f"v{n}_l")
        assert launch_of(f"b{n}_m") == launch_of(f"b{n}")
    assert sum(launch.kernel.startswith("attention") for launch in launches) == LAYERS
    # Two norms, five products, the queries' rotation, the cache's two parts, and attention.
    layer = launches[launch_of("a1_m") : launch_of("last_m")]
    assert len(layer) <= 11, [launch.nodes for launch in layer]
