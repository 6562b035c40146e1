"""The Attention and RotaryEmbedding operators, and the layers of state-space models."""

import numpy as np
import pytest
from layer_cases import check_specified, launches, run_node
from onnx.reference import ReferenceEvaluator
from onnx_cases import assert_same, case, check_node, node_model, parse, values

import tenweld

Q, K, V = values(2, 4, 3, 8), values(2, 2, 5, 8), values(2, 2, 5, 6)
BIAS = values(3, 5)
VISIBLE = np.array([[1, 0, 1, 1, 0], [0, 0, 0, 0, 0], [1, 1, 1, 0, 1]], bool)

pytestmark = pytest.mark.opencl_sample(0)


def attention(*others, opset=25, **attributes):
    return case("Attention", Q, K, V, *others, opset=opset, **attributes)


@pytest.mark.parametrize(
    "spec",
    [
        attention(VISIBLE, outputs=4, qk_matmul_output_mode=3),
        attention(BIAS, softcap=1.5, is_causal=1, outputs=4, qk_matmul_output_mode=1),
        attention(BIAS[:, :4], None, None, np.int64([2, 4]), is_causal=1),
        attention(left_window_size=1, right_window_size=1, scale=2.0),
        attention(None, K[:, :, :2], V[:, :, :2], is_causal=1, left_window_size=2, outputs=3),
        attention(softmax_precision=11),
        # The soft cap does not bring a hidden key back, in any opset.
        attention(softcap=1.5, is_causal=1, opset=23),
        attention(np.where(np.eye(3, 5), np.float32(-1e30), 0), softcap=1.5, opset=24),
    ],
)
def test_attention(spec, device):
    check_specified(spec, "fixed", device)


@pytest.mark.parametrize("opset", [23, 24])
@pytest.mark.parametrize("stage", [0, 1, 2, 3])
def test_the_soft_cap_comes_before_the_mask(stage, opset, device):
    # In stage 0 the reference shows capped scores, where the specification and ONNX Runtime show
    # the plain product. Tenweld follows those two, and in the other stages all three agree.
    spec = attention(3 * BIAS, softcap=1.5, outputs=4, qk_matmul_output_mode=stage, opset=opset)
    check_node(spec.values[0], "fixed", device)


@pytest.mark.parametrize("opset", [23, 24])
@pytest.mark.parametrize("stage", [1, 2])
def test_the_mask_shows_in_stage_2_and_not_in_stage_1(stage, opset, device):
    spec = attention(BIAS, outputs=4, qk_matmul_output_mode=stage, opset=opset)
    check_node(spec.values[0], "fixed", device)


@pytest.mark.parametrize("form", ["fixed", "symbolic"])
@pytest.mark.parametrize("width", [1, 4])
def test_a_short_mask_hides_the_last_keys(width, form, device):
    check_specified(attention(BIAS[:, :width], opset=24).values[0], form, device)


def test_a_hidden_row_is_zero_and_a_nan_stays(device):
    q = Q.copy()
    q[0, 0, 0, 0] = np.nan
    (y,) = run_node(case("Attention", q, K, V, VISIBLE, opset=23), device, "fixed")
    assert (y[:, :, 1] == 0).all()
    assert np.isnan(y[0, 0, 0]).all()
    assert np.isnan(y).sum() == y.shape[-1]


DECODER = """
    g (float[b, s, 64] q, float[b, s, 32] k, float[b, s, 32] v,
       float[b, 2, p, 16] pk, float[b, 2, p, 16] pv{mask_input}) => (y, nk, nv) {{
        y, nk, nv = Attention<q_num_heads = 4, kv_num_heads = 2, is_causal = 1{softcap}>(
            q, k, v, {mask}, pk, pv)
    }}"""


def decoder_step(length, past):
    k, pk = values(2, length, 32), values(2, 2, past, 16)
    return {"q": values(2, length, 64), "k": k, "v": -k, "pk": pk, "pv": pk + 1}


def test_one_compilation_serves_a_growing_cache(device):
    model = parse(DECODER.format(mask_input="", mask='""', softcap=""), opset=23)
    compiled = device.compile(model)
    for feeds in [decoder_step(21, 0), decoder_step(1, 21), decoder_step(3, 22)]:
        assert_same(compiled.run(feeds), ReferenceEvaluator(model).run(None, feeds))
    assert compiled.compilations == 1


@pytest.mark.parametrize(
    ("mask", "softcap"), [(None, ""), ("bool", ""), ("float", ", softcap = 2.0")]
)
def test_attention_is_one_kernel(mask, softcap):
    text = DECODER.format(
        mask_input=f", {mask}[b, 1, s, t] m" if mask else "",
        mask="m" if mask else '""',
        softcap=softcap,
    )
    feeds = decoder_step(5, 2)
    if mask:
        feeds["m"] = np.ones((2, 1, 5, 7), bool if mask == "bool" else np.float32)
    # Before it the caches grow. A mask of bool becomes a bias, and a mask's hidden rows are found.
    names = [launch.kernel for launch in launches(parse(text, opset=23), feeds)]
    for_mask = {None: [], "bool": ["map", "reduce"], "float": ["reduce"]}[mask]
    assert names == ["copy", "copy", *for_mask, "attention"]


def test_f16_attention_is_one_kernel():
    spec = case("Attention", *map(np.float16, (Q, K, V)), is_causal=1, opset=23).values[0]
    assert [launch.kernel for launch in launches(*node_model(spec, "fixed"))] == ["attention"]


ANGLES = values(9, 2)
POSITIONS = np.int64([[0, 3, 8], [1, 1, 2]])


@pytest.mark.parametrize(
    "spec",
    [
        case("RotaryEmbedding", Q, ANGLES, -ANGLES, POSITIONS, rotary_embedding_dim=4, opset=23),
        case(
            "RotaryEmbedding",
            values(2, 3, 16),
            ANGLES,
            ANGLES + 1,
            POSITIONS,
            num_heads=4,
            interleaved=1,
            opset=23,
        ),
        case("RotaryEmbedding", Q, values(2, 3, 4), -values(2, 3, 4), opset=23),
    ],
)
def test_rotary_embedding(spec, device):
    check_node(spec, "symbolic", device)


def test_a_position_beyond_the_cache_names_the_node(device):
    spec = case("RotaryEmbedding", Q[..., :4].copy(), ANGLES, ANGLES, POSITIONS + 1, opset=23)
    with pytest.raises(tenweld.InputError, match=r'"n".*out of range'):
        run_node(spec, device)


def linear_attention(query_heads, value_heads, *others, length=5, **attributes):
    query, key = values(2, length, query_heads * 3), values(2, length, 2 * 3) / 2
    value = values(2, length, value_heads * 4)
    heads = {"q_num_heads": query_heads, "kv_num_heads": 2}
    return case("LinearAttention", query, key, value, *others, opset=29, **heads, **attributes)


@pytest.mark.parametrize(
    "spec",
    [
        case("CausalConvWithState", values(2, 3, 5), values(3, 1, 4), outputs=2, opset=27),
        case(
            "CausalConvWithState",
            values(2, 3, 1),
            values(3, 1, 3),
            values(3),
            values(2, 3, 4),
            dilation=2,
            activation="silu",
            outputs=2,
            opset=29,
        ),
        linear_attention(4, 2, update_rule="linear", scale=0.5, outputs=2),
        linear_attention(2, 2, None, None, values(2, 5, 1), update_rule="delta", outputs=2),
        linear_attention(
            2,
            4,
            values(2, 4, 3, 4),
            -np.abs(values(2, 5, 12)),
            values(2, 5, 4),
            v_num_heads=4,
            outputs=3,
        ),
        linear_attention(2, 2, values(2, 2, 3, 4), length=0, update_rule="linear", outputs=3),
    ],
)
def test_state(spec, device):
    check_specified(spec, "symbolic", device)
