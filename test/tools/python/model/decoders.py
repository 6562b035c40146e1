"""Tiny language models, in the forms that exporters write."""

import json

import numpy as np
import onnx
import onnxruntime

VOCABULARY, HEADS, SIZE, CONTEXT = 37, 2, 8, 700
WIDTH = HEADS * SIZE
CACHES = {f"past_key_values.0.{part}": f"present.0.{part}" for part in ("key", "value")}
PAST = ", ".join(f'float[batch, {HEADS}, past, {SIZE}] "{name}"' for name in CACHES)
PRESENT = ", ".join(f'"{name}"' for name in CACHES.values())
TOKENS = "int64[batch, length] input_ids, int64[batch, total] attention_mask"
NUMBERS = f"""<int64[4] heads = {{0, 0, {HEADS}, {SIZE}}}, int64[3] joined = {{0, 0, {WIDTH}}},
    int64 zero = {{0}}, int64 one = {{1}}, int64[1] second = {{1}}, int64[2] middle = {{1, 2}},
    float hidden = {{-1e9}}>"""
PROJECT = "q = MatMul(x, wq)  k = MatMul(x, wk)  v = MatMul(x, wv)"
FINISH = "sum = Add(attended, x)  bent = Tanh(sum)  logits = MatMul(bent, head)"

CONCAT = f"""g ({TOKENS}, int64[batch, length] position_ids, {PAST})
    => (logits, {PRESENT}) {NUMBERS} {{
    words = Gather(table, input_ids)  places = Gather(order, position_ids)  x = Add(words, places)
    {PROJECT}  q4 = Reshape(q, heads)  k4 = Reshape(k, heads)  v4 = Reshape(v, heads)
    qh = Transpose<perm = [0, 2, 1, 3]>(q4)  kh = Transpose<perm = [0, 2, 1, 3]>(k4)
    vh = Transpose<perm = [0, 2, 1, 3]>(v4)
    "present.0.key" = Concat<axis = 2>("past_key_values.0.key", kh)
    "present.0.value" = Concat<axis = 2>("past_key_values.0.value", vh)
    kt = Transpose<perm = [0, 1, 3, 2]>("present.0.key")  scores = MatMul(qh, kt)
    a = Shape<start = 2, end = 3>("past_key_values.0.key")  before = Squeeze(a)
    b = Shape<start = 3>(scores)  after = Squeeze(b)
    keys = Range(zero, after, one)  steps = Range(before, after, one)
    queries = Unsqueeze(steps, second)  causal = LessOrEqual(keys, queries)
    real = Cast<to = 9>(attention_mask)  wide = Unsqueeze(real, middle)  seen = And(causal, wide)
    masked = Where(seen, scores, hidden)  weights = Softmax(masked)
    mixed = MatMul(weights, "present.0.value")  back = Transpose<perm = [0, 2, 1, 3]>(mixed)
    attended = Reshape(back, joined)  {FINISH} }}"""

GROUP_QUERY = f"""g ({TOKENS}, {PAST}) => (float[?, ?, ?] logits, {PRESENT}) {NUMBERS} {{
    x = Gather(table, input_ids)  {PROJECT}
    count = ReduceSum<keepdims = 0>(attention_mask, second)  last = Sub(count, one)
    lasts = Cast<to = 6>(last)  a = Shape<start = 1>(attention_mask)  whole = Cast<to = 6>(a)
    attended, {PRESENT} = com.microsoft.GroupQueryAttention<
        num_heads = {HEADS}, kv_num_heads = {HEADS}>(
        q, k, v, "past_key_values.0.key", "past_key_values.0.value", lasts, whole)
    {FINISH} }}"""
FORMS = {"concat": CONCAT, "group-query": GROUP_QUERY}


def build(text):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 20, "com.microsoft": 1]> {text}'
    )
    rng = np.random.default_rng(0)
    shapes = dict.fromkeys(["wq", "wk", "wv"], (WIDTH, WIDTH))
    shapes |= {"table": (VOCABULARY, WIDTH), "order": (CONTEXT, WIDTH), "head": (WIDTH, VOCABULARY)}
    for name, shape in shapes.items():
        weight = rng.normal(0, 0.5, shape).astype(np.float32)
        if name in text:
            model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    return model


def save(folder, text, name="model.onnx", **config):
    onnx.save(build(text), folder / name)
    (folder / "config.json").write_text(json.dumps({"max_position_embeddings": CONTEXT} | config))
    return folder


def feeds(text, ids, past):
    """The inputs besides the cache, for tokens that follow `past` others."""
    ids = np.array(ids, ndmin=2)
    batch, length = ids.shape
    given = {"input_ids": ids, "attention_mask": np.ones((batch, past + length), np.int64)}
    if "position_ids" in text:
        given["position_ids"] = np.tile(np.arange(past, past + length), (batch, 1))
    return given


class Reference:
    """ONNX Runtime on whole sequences, with an empty cache."""

    def __init__(self, text):
        self.text = text
        self.session = onnxruntime.InferenceSession(build(text).SerializeToString())

    def run(self, ids):
        given = feeds(self.text, ids, 0)
        empty = np.zeros((len(given["input_ids"]), HEADS, 0, SIZE), np.float32)
        return self.session.run(None, given | dict.fromkeys(CACHES, empty))

    def greedy(self, prompt, count):
        ids = list(prompt)
        for _ in range(count):
            ids.append(int(self.run(ids)[0][0, -1].argmax()))
        return ids[len(prompt) :]
