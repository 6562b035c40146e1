"""The builder's layers against ONNX Runtime, and the kernels that spelled-out ones become."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import tenweld

RNG = np.random.default_rng(0)
IMAGE, ROWS, HEADS = (2, 4, 9, 8), (3, 5, 16), (2, 4, 20, 8)


def floats(shapes):
    return {name: RNG.standard_normal(shape).astype(np.float32) for name, shape in shapes.items()}


def onnx_model(nodes, inputs):
    declared = ", ".join(f"float{list(array.shape)} {name}" for name, array in inputs.items())
    header = '<ir_version: 10, opset_import: ["" : 23]>'
    return onnx.parser.parse_model(f"{header} g ({declared}) => (float[] y) {{ {nodes} }}")


# The shapes, the ONNX nodes, and the same in the builder.
LAYERS = {
    "softmax": ({"x": ROWS}, "y = Softmax<axis=1>(x)", lambda x: tenweld.softmax(x, 1)),
    "log_softmax": ({"x": ROWS}, "y = LogSoftmax(x)", lambda x: tenweld.log_softmax(x)),
    "layer_norm": (
        {"x": ROWS, "s": (5, 16), "b": (5, 16)},
        "y = LayerNormalization<axis=1, epsilon=0.1>(x, s, b)",
        lambda x, s, b: tenweld.layer_norm(x, s, b, axis=(1, 2), epsilon=0.1),
    ),
    "rms_norm": (
        {"x": ROWS, "s": (16,)},
        "y = RMSNormalization(x, s)",
        lambda x, s: tenweld.rms_norm(x) * s,
    ),
    "group_norm": (
        {"x": IMAGE, "s": (4,), "b": (4,)},
        "y = GroupNormalization<num_groups=2>(x, s, b)",
        lambda x, s, b: tenweld.group_norm(x, 2, s, b),
    ),
    "batch_norm": (
        {"x": IMAGE, "s": (4,), "b": (4,), "m": (4,)},
        "v = Exp(m) y = BatchNormalization(x, s, b, m, v)",
        lambda x, s, b, m: tenweld.batch_norm(x, s, b, m, np.exp(m)),
    ),
    "batch_statistics": (
        {"x": IMAGE},
        "y = MeanVarianceNormalization(x)",
        lambda x: tenweld.batch_norm(x, epsilon=0),
    ),
    "conv": (
        {"x": IMAGE, "w": (6, 2, 3, 2), "b": (6,)},
        "y = Conv<group=2, strides=[2, 1], dilations=[1, 2], pads=[1, 0, 1, 2]>(x, w, b)",
        lambda x, w, b: tenweld.conv(
            x, w, b, stride=(2, 1), dilation=(1, 2), padding=(1, (0, 2)), groups=2
        ),
    ),
    "conv_same": (
        {"x": ROWS, "w": (2, 5, 4)},
        'y = Conv<auto_pad="SAME_UPPER">(x, w)',
        lambda x, w: tenweld.conv(x, w, padding="same"),
    ),
    "conv_transpose": (
        {"x": IMAGE, "w": (4, 3, 3, 3), "b": (3,)},
        "y = ConvTranspose<strides=[2, 2], pads=[1, 0, 1, 0], output_padding=[1, 1]>(x, w, b)",
        lambda x, w, b: tenweld.conv_transpose(x, w, b, stride=2, padding=(1, 0), output_padding=1),
    ),
    "max_pool": (
        {"x": IMAGE},
        "y = MaxPool<kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1>(x)",
        lambda x: tenweld.max_pool(x, 2, ceil_mode=True),
    ),
    "avg_pool": (
        {"x": IMAGE},
        "y = AveragePool<kernel_shape=[3, 2], pads=[1, 1, 1, 1]>(x)",
        lambda x: tenweld.avg_pool(x, (3, 2), stride=1, padding=1, count_padding=False),
    ),
    "causal_attention": (
        {"q": HEADS, "k": (2, 2, 20, 8), "v": (2, 2, 20, 6)},
        "y = Attention<is_causal=1>(q, k, v)",
        lambda q, k, v: tenweld.attention(q, k, v, causal=True),
    ),
    "biased_attention": (
        {"q": HEADS, "k": HEADS, "v": HEADS, "m": (20, 20)},
        "y = Attention<scale=0.25>(q, k, v, m)",
        lambda q, k, v, m: tenweld.attention(q, k, v, m, scale=0.25),
    ),
}


@pytest.mark.opencl_sample(1)
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_matches_onnx_runtime(name, device):
    shapes, nodes, function = LAYERS[name]
    inputs = floats(shapes)
    (expected,) = onnxruntime.InferenceSession(onnx_model(nodes, inputs).SerializeToString()).run(
        None, inputs
    )
    actual = device.compile(tenweld.jit(function).trace(**inputs)).run(inputs)["result"]
    assert actual.shape == expected.shape
    assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ["layer_norm", "conv", "causal_attention", "biased_attention"])
def test_a_layer_has_the_kernels_of_the_imported_one(name):
    shapes, nodes, function = LAYERS[name]
    inputs = floats(shapes)
    built, imported = (
        [launch.kernel for launch in tenweld.compile(source).profile(inputs).launches]
        for source in (tenweld.jit(function).trace(**inputs), onnx_model(nodes, inputs))
    )
    assert built == imported


def test_a_query_that_sees_no_key_gives_zeros():
    values = np.float32([[1, 2], [3, 4]])
    mask = np.array([[False, False], [False, True]])
    assert_allclose(tenweld.attention(values, values, values, mask), [[0, 0], [3, 4]])


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def positions(library, q):
    key = library.arange(q.shape[-2])
    return key[:, None], key


def layer_norm(library, x, s):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * s


def gemma_norm(library, x, s):
    return x * ((x**2).mean(-1, keepdims=True) + 1e-6) ** -0.5 * (1 + s)


def norm_without_keepdims(library, x, s):
    total = x + s
    return (total - total.mean(-1)[..., None]) / (total.std(-1, ddof=1)[..., None] + 1e-6)


def norm_of_each_head(library, x, s):
    heads = x.reshape(*x.shape[:2], 2, -1)
    return (heads / np.maximum(abs(heads).sum(-1, keepdims=True), 1e-3)).reshape(x.shape) * s


def plain_attention(library, q, k, v):
    return softmax(q @ k.swapaxes(-1, -2) / q.shape[-1] ** 0.5) @ v


def capped_sliding_attention(library, q, k, v):
    query, key = positions(library, q)
    scores = 30 * np.tanh(q @ k.swapaxes(-1, -2) / 30)
    return softmax(np.where((key <= query) & (query - key < 7), scores, -np.inf)) @ v


def alibi_attention(library, q, k, v):
    query, key = positions(library, q)
    slopes = np.float32([0.5, 0.25, 0.125, 0.0625])[:, None, None]
    scores = np.einsum("bhqd,bhkd->bhqk", q, k) - slopes * abs(query - key).astype(np.float32)
    return np.einsum("bhqk,bhkd->bhqd", softmax(scores), v)


def attention_that_divides_last(library, q, k, v):
    scores = q @ k.swapaxes(-1, -2)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights @ v / weights.sum(-1, keepdims=True)


def attention_by_reciprocal(library, q, k, v):
    scores = np.tril(q @ k.swapaxes(-1, -2))
    weights = np.exp(scores - scores.max(-1)[..., None])
    return (weights * (1 / weights.sum(-1))[..., None]) @ v


def grouped_attention(library, q, k, v):
    k, v = (np.repeat(each[:, :2], 2, 1) for each in (k, v))
    return softmax(q * 0.3 @ k.swapaxes(-1, -2)) @ v


NORMS = [layer_norm, gemma_norm, norm_without_keepdims, norm_of_each_head]
ATTENTIONS = [
    plain_attention,
    capped_sliding_attention,
    alibi_attention,
    attention_that_divides_last,
    attention_by_reciprocal,
    grouped_attention,
]


@pytest.mark.opencl_sample(1)
@pytest.mark.parametrize("variant", NORMS + ATTENTIONS)
def test_a_spelled_out_variant_is_one_kernel(variant, device):
    inputs = floats({"x": ROWS, "s": (16,)} if variant in NORMS else dict.fromkeys("qkv", HEADS))
    graph = tenweld.Graph()
    named = {ROWS: ("batch", "length", 16), HEADS: ("batch", 4, "length", 8), (16,): (16,)}
    values = {name: graph.input(name, "float32", named[x.shape]) for name, x in inputs.items()}
    graph.output("result", variant(tenweld, **values))
    model = device.compile(graph)
    assert_allclose(model.run(inputs)["result"], variant(np, **inputs), rtol=1e-4, atol=1e-5)
    assert len(model.profile(inputs).launches) == 1
