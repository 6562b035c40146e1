"""ONNX Runtime's own operators, against ONNX Runtime, or NumPy where it has no kernel for a CPU."""

import math

import numpy as np
import pytest
from layer_cases import launches
from onnx import TensorProto, helper
from onnx_cases import assert_same, case, check_node, floats, node_model, reference, values

import tenweld

pytestmark = pytest.mark.opencl_sample(0)

X, SKIP = values(2, 3, 8), values(1, 3, 8)
GAMMA, BETA, BIAS = values(3, 8)
IMAGE, FILTERS = values(2, 4, 5, 6), values(7, 4, 3, 3)
TOKENS = np.int32([[1, 4, 2], [0, 3, 3]])


def fused(op, *operands, **attributes):
    return case(f"com.microsoft.{op}", *operands, **attributes)


def gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2)).astype(np.float32)) / 2


def group_norm(x, groups):
    """With the channels last."""
    parts = x.reshape(len(x), -1, groups, x.shape[-1] // groups)
    centered = parts - parts.mean((1, 3), keepdims=True)
    scaled = centered / np.sqrt(np.square(centered).mean((1, 3), keepdims=True) + 1e-5)
    return scaled.reshape(x.shape) * GAMMA + BETA


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def run_reference(spec):
    return reference(*node_model(spec.values[0], "fixed"))


def last(x):
    return np.ascontiguousarray(x.transpose(0, 2, 3, 1))


PIXELS = values(2, 3, 5, 8)
NORMED = group_norm(PIXELS, 2)
CONVOLVED = last(run_reference(case("Conv", IMAGE, FILTERS, strides=[2, 1]))[0])


@pytest.mark.parametrize(
    "spec",
    [
        fused("Gelu", X),
        fused("BiasGelu", X, BIAS),
        fused("FastGelu", X, BIAS),
        fused("QuickGelu", X, alpha=1.3),
        fused("BiasSplitGelu", X, BIAS, expect=(X + BIAS)[..., :4] * gelu(X + BIAS)[..., 4:]),
        fused("BiasAdd", X, BIAS, 2 * X, expect=3 * X + BIAS),
        fused("BiasDropout", X, BIAS, 2 * X, expect=3 * X + BIAS),
        fused("BiasDropout", X, BIAS, unknown=1, expect=X + BIAS),
        fused("BiasSoftmax", X, SKIP, axis=2, is_inner_broadcast=0, expect=softmax(X + SKIP)),
        fused(
            "BiasSoftmax", X, X[:, :1], axis=2, is_inner_broadcast=1, expect=softmax(X + X[:, :1])
        ),
        fused(
            "FusedGemm",
            *(X[0], values(5, 8), values(5)),
            transB=1,
            beta=2.0,
            activation="LeakyRelu",
            activation_alpha=0.3,
        ),
        fused("FusedMatMul", X, X, transB=1, alpha=0.5),
        fused("FusedMatMul", X, values(3, 2, 5), transBatchA=1, transA=1),
        fused("CDist", X[0], values(5, 8), metric="euclidean"),
        fused("FusedConv", IMAGE, FILTERS, activation="Clip", activation_params=[-1.0, 2.0]),
        fused("FusedConv", IMAGE, FILTERS, values(7), values(2, 7, 3, 4), activation="Relu"),
        fused("NhwcConv", last(IMAGE), last(FILTERS), strides=[2, 1], expect=CONVOLVED),
        fused("Trilu", X, upper=0),
        case("LayerNormalization", X, GAMMA, BETA, opset=12, outputs=3),
        case("SimplifiedLayerNormalization", X, GAMMA, opset=14, outputs=2, epsilon=0.1),
        case("LayerNormalization", X, GAMMA, BETA, opset=12, epsion=0.5),
        case("LayerNormalization", X, GAMMA, BETA, opset=17, epsion=0.5),
        case("SimplifiedLayerNormalization", X, GAMMA, opset=14, epsion=0.5),
        fused("SkipLayerNormalization", X, SKIP, GAMMA, BETA, BIAS, epsilon=0.1),
        fused("SkipSimplifiedLayerNormalization", X, SKIP[0], GAMMA, BIAS),
        fused(
            "GroupNorm",
            *(PIXELS, GAMMA, BETA),
            groups=2,
            activation=1,
            expect=NORMED / (1 + np.exp(-NORMED)),
        ),
        fused(
            "SkipGroupNorm",
            *(PIXELS, GAMMA, BETA, X[:, 0], BIAS),
            groups=4,
            activation=0,
            expect=group_norm(PIXELS + X[:, :1, None] + BIAS, 4),
        ),
    ],
)
def test_layers(spec, device):
    check_node(spec, "symbolic", device)


def test_embeddings(device):
    tables = values(5, 8), values(4, 8), values(2, 8)
    mask = np.int32([[1, 1, 0], [1, 0, 0]])
    for operands in (
        [TOKENS % 2, *tables, GAMMA, BETA, mask],
        [None, *tables[:2], None, GAMMA, BETA, None, TOKENS[:1] % 3],
    ):
        spec = fused("EmbedLayerNormalization", TOKENS, *operands, outputs=3)
        check_node(spec.values[0], "weights", device)


# Two heads of 8 elements, 3 new tokens and 4 old ones.
Q, K, V = values(3, 2, 3, 16)
PAST = values(2, 2, 2, 4, 8)
SEEN = np.int32([[1, 1, 0, 1, 1, 1, 0], [0, 0, 0, 1, 1, 1, 1]])
ANGLES = values(12, 4)
COS, SIN = np.cos(ANGLES), np.sin(ANGLES)


def attention(*others, **attributes):
    return fused("Attention", X, values(8, 48) / 3, values(48), *others, num_heads=2, **attributes)


def multi_head(*operands, **attributes):
    return fused("MultiHeadAttention", *operands, num_heads=2, **attributes)


@pytest.mark.parametrize(
    "spec",
    [
        attention(np.int32([2, 3]), qkv_hidden_sizes=[20, 20, 8], scale=0.2),
        attention(np.int32([3, 2, 1, 0]), None, values(1, 2, 3, 3), mask_filter_value=-2.0),
        attention(SEEN, PAST, unidirectional=1, outputs=2),
        multi_head(Q, K, V, values(48), SEEN, None, *PAST, unidirectional=1, outputs=3),
        multi_head(Q, *PAST, values(48), np.int32([4, 2])),
        fused(
            "DecoderMaskedMultiHeadAttention",
            Q[:, :1].copy(),
            *PAST,
            SEEN[:, 3:].copy(),
            num_heads=2,
        ),
        fused("RotaryEmbedding", Q, np.int64([5]), COS, SIN, interleaved=1),
        fused(
            "RotaryEmbedding",
            *(PAST[0], np.int64([[3, 1, 0, 7], [2, 2, 9, 11]]), COS[:, :2], SIN[:, :2]),
            num_heads=2,
            rotary_embedding_dim=4,
        ),
    ],
)
def test_attention(spec, device):
    check_node(spec, "symbolic", device)


def test_packed_heads_are_the_same_as_separate_ones(device):
    expected = run_reference(multi_head(Q, K, V))[0]
    packed = np.stack([x.reshape(2, 3, 2, 8) for x in (Q, K, V)], 3)
    for operands in ([packed], [Q, np.ascontiguousarray(packed[:, :, :, 1:])]):
        check_node(multi_head(*operands, expect=expected).values[0], "symbolic", device)


def group_query(lengths, new, past, *others, packed=False, total=None, **attributes):
    """Four heads of queries share two of keys. `lengths` count the tokens after the step."""
    q, k, v = (
        values(len(lengths), new, width + n)[..., :width] for n, width in enumerate([64, 32, 32])
    )
    first = (np.concatenate([q, k, v], 2), None, None) if packed else (q.copy(), k.copy(), v.copy())
    return fused(
        "GroupQueryAttention",
        *first,
        *values(2, len(lengths), 2, past, 16),
        np.int32(lengths) - 1,
        np.array(total or max(lengths), np.int32),
        *others,
        num_heads=4,
        kv_num_heads=2,
        outputs=3,
        **attributes,
    )


TABLES = np.cos(values(12, 8)), np.sin(values(12, 8))


@pytest.mark.parametrize(
    "spec",
    [
        group_query([5, 3], 5, 0, *TABLES, do_rotary=1, packed=True),
        group_query([7, 4], 1, 6, *TABLES, do_rotary=1, rotary_interleaved=1, softcap=1.5),
        group_query([7], 3, 4, local_window_size=2, scale=0.4, smooth_softmax=1),
        group_query(
            [6], 2, 4, *TABLES, np.int64([[9, 2]]), values(1, 4, 2, 6), values(4), do_rotary=1
        ),
        group_query([3, 3], 3, 0, *TABLES, np.int64([[4, 9, 2], [1, 1, 7]]), do_rotary=1),
        group_query([6, 4], 1, 5, causal=0),
        # A cache with room to spare keeps its size.
        group_query([5, 2], 1, 9),
    ],
)
def test_group_query_attention(spec, device):
    check_node(spec, "fixed", device)


def test_the_padding_of_a_chunk_changes_nothing(device):
    pytest.importorskip("onnxruntime", "1.32")  # The reference needs the last of these inputs.
    chunk = group_query([6, 3], 3, 4, *[None] * 9, np.int32([2, 3]), total=7)
    model, feeds = node_model(chunk.values[0], "fixed")
    result, keys, _ = device.compile(model).run(feeds).values()
    expected = reference(model, feeds)
    np.testing.assert_allclose(result[:, :2], expected[0][:, :2], rtol=1e-4, atol=1e-5)
    np.testing.assert_array_equal(keys[:, :, :6], expected[1][:, :, :6])


def test_queries_and_keys_are_normalised_before_they_are_rotated(device):
    scales = values(2, 16)
    model, feeds = node_model(group_query([6], 2, 4, *TABLES, do_rotary=1).values[0], "fixed")
    normed = dict(feeds)
    for name, scale, epsilon in zip(("x0", "x1"), scales, (0.5, 0.1), strict=True):
        heads = feeds[name].reshape(-1, 16)
        heads = heads / np.sqrt(np.square(heads).mean(1, keepdims=True) + epsilon) * scale
        normed[name] = heads.reshape(feeds[name].shape)
    epsilons = {"qk_norm_epsilon": 0.5, "k_norm_epsilon": 0.1}
    spec = group_query([6], 2, 4, *TABLES, *[None] * 5, *scales, do_rotary=1, **epsilons)
    ours, given = node_model(spec.values[0], "fixed")
    assert_same(device.compile(ours).run(given), reference(model, normed))


def decoder(spec):
    """The model of `spec` with named sizes, and with its total length from a mask, as genai has."""
    model, feeds = node_model(spec.values[0], "fixed")
    graph = model.graph
    for port, axis, name in [
        (0, 1, "new"),
        (1, 1, "new"),
        (2, 1, "new"),
        (3, 2, "old"),
        (4, 2, "old"),
    ]:
        graph.input[port].type.tensor_type.shape.dim[axis].dim_param = name
    graph.input[6].CopyFrom(helper.make_tensor_value_info("mask", TensorProto.BOOL, ["total"]))
    graph.node.insert(0, helper.make_node("Size", ["mask"], ["size"]))
    graph.node.insert(1, helper.make_node("Cast", ["size"], ["x6"], to=TensorProto.INT32))
    feeds["mask"] = np.ones(feeds.pop("x6"), bool)
    return model, feeds


def test_one_compilation_serves_the_prompt_and_every_step():
    steps = [
        group_query([new + old], new, old, *TABLES, do_rotary=1)
        for new, old in [(4, 0), (1, 4), (3, 5)]
    ]
    model, _ = decoder(steps[0])
    compiled = tenweld.compile(model)
    for _, feeds in map(decoder, steps):
        assert_same(compiled.run(feeds), reference(model, feeds))
    assert compiled.compilations == 1
    assert [launch.kernel for launch in compiled.profile(feeds).launches].count("attention") == 1

    expected = reference(model, feeds)
    for cache in ("x3", "x4"):
        feeds[cache] = np.pad(
            feeds[cache], [(0, 0), (0, 0), (0, 6), (0, 0)], constant_values=np.nan
        )
    np.testing.assert_allclose(compiled.run(feeds)["y0"], expected[0], rtol=1e-4, atol=1e-5)
    with pytest.raises(tenweld.Error, match=r'node "n".*out of range'):
        compiled.run(feeds | {"x5": np.int32([11])})


@pytest.mark.parametrize(
    "spec",
    [
        multi_head(Q, K, V, None, SEEN[:, :3], unidirectional=1),
        fused("SkipLayerNormalization", X, 2 * X, GAMMA, BETA, BIAS),
        fused("SkipSimplifiedLayerNormalization", X, 2 * X, GAMMA),
    ],
)
def test_the_steps_fuse_into_one_kernel(spec):
    kernels = [launch.kernel for launch in launches(*node_model(spec, "symbolic"))]
    # Attention's scale and its mask are small maps of their own.
    assert kernels in (["reduce"], ["map", "map_1", "attention"])


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (attention(do_rotary=1), "is not supported with do_rotary = 1"),
        (attention(np.int32([1, 2, 3])), "cannot mask a batch of 2 with"),
        (attention(qkv_hidden_sizes=[20, 20, 20]), "cannot split axis 2"),
        (multi_head(Q, *PAST, unidirectional=1), "as many new keys as queries"),
        (multi_head(Q, K), "leaves out input 2"),
        (multi_head(Q, K, V, *[None] * 3, *PAST, np.int32([4])), "export with a cache that grows"),
        (group_query([3], 3, 0, do_rotary=1), "leaves out input 7"),
        (group_query([3], 3, 0, local_window_size=0), "needs -1 as local_window_size"),
        (group_query([3], 3, 0, k_quant_type="PER_TENSOR"), 'k_quant_type = "PER_TENSOR"'),
        (fused("BiasGelu", X, floats([1, 2])), r"needs the shape \[8\] for the bias"),
        (fused("FusedConv", IMAGE, FILTERS, activation="Clip"), "needs 2 activation_params"),
        (
            fused("FusedGemm", X[0], X[0].T, activation="Relu", activation_alpha=1.0),
            'its Relu is not supported with the attribute "alpha"',
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors(spec, message):
    model, _ = node_model(spec.values[0], "constant")
    with pytest.raises(tenweld.ModelError, match=f'node "n".*{message}'):
        tenweld.compile(model)
