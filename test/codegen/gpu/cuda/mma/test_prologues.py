"""A decoder's step, whose products do its norms and whose attention rotates and fills the cache."""

import shutil
import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from test_instructions import assemble
from test_products import SANITIZERS

import tenweld

WIDTH, HEADS, SHARED, SIZE, CONTEXT = 1024, 4, 2, 64, 320
TYPES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
CACHE = {"pk": "k2", "pv": "v2"}


def turned(name, heads):
    """Heads of `name`, with the rotary embedding as transformers writes it."""
    return f"""{name}4 = Reshape({name}, heads{heads})
        {name}h = Transpose<perm = [0, 2, 1, 3]>({name}4)
        {name}a, {name}b = Split<axis = 3, num_outputs = 2>({name}h)  {name}n = Neg({name}b)
        {name}s = Concat<axis = 3>({name}n, {name}a)  {name}c = Mul({name}h, cosine)
        {name}t = Mul({name}s, sine)  {name}r = Add({name}c, {name}t)"""


ATTENTION = {
    "concat": f"""cosine = Gather(cosines, places)  sine = Gather(sines, places)
        {turned("q", HEADS)}  {turned("k", SHARED)}
        v4 = Reshape(v, heads{SHARED})  vh = Transpose<perm = [0, 2, 1, 3]>(v4)
        mixed, k2, v2 = Attention<is_causal = 1>(qr, kr, vh, "", pk, pv)
        back = Transpose<perm = [0, 2, 1, 3]>(mixed)  attended = Reshape(back, joined)""",
    "group-query": f"""a = Shape<start = 1>(mask)  whole = Cast<to = 6>(a)
        attended, k2, v2 = com.microsoft.GroupQueryAttention<
            num_heads = {HEADS}, kv_num_heads = {SHARED}, do_rotary = 1>(
            q, k, v, pk, pv, last, whole, half_cosines, half_sines)""",
}


def layer(form, element):
    past = f"{element}[b, {SHARED}, n, {SIZE}]"
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 23, "com.microsoft": 1]>
        g ({element}[b, s, {WIDTH}] x, int64[s] places, int32[b] last, int32[b, t] mask,
           {past} pk, {past} pv) => (y, k2, v2)
          <int64[4] heads{HEADS} = {{0, 0, {HEADS}, {SIZE}}}, int64[3] joined = {{0, 0, -1}},
           int64[4] heads{SHARED} = {{0, 0, {SHARED}, {SIZE}}}> {{
            sum = Add(x, x)  normed = RMSNormalization(sum, gain)
            q = MatMul(normed, wq)  k = MatMul(normed, wk)  v = MatMul(normed, wv)
            {ATTENTION[form]}
            out = MatMul(attended, wo)  h = Add(out, sum)  again = LayerNormalization(h, gain)
            up = MatMul(again, wu)  y = Add(up, again) }}"""
    )
    rng = np.random.default_rng(0)
    shapes = {"wq": (WIDTH, HEADS * SIZE), "wo": (HEADS * SIZE, WIDTH), "wu": (WIDTH, WIDTH)}
    shapes |= dict.fromkeys(["wk", "wv"], (WIDTH, SHARED * SIZE))
    weights = {name: rng.normal(0, shape[0] ** -0.5, shape) for name, shape in shapes.items()}
    angles = rng.uniform(0, 6, (CONTEXT, SIZE // 2))
    weights |= {"gain": rng.uniform(0.5, 1.5, WIDTH)}
    for name, table in {"cosines": np.cos(angles), "sines": np.sin(angles)}.items():
        weights |= {f"half_{name}": table, name: np.tile(table, 2)}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(value.astype(TYPES[element]), name)
        for name, value in weights.items()
    )
    return model


def feeds(x, start, end):
    last, mask = np.full(len(x), end - 1, np.int32), np.ones((len(x), end), np.int32)
    return {"x": x[:, start:end], "places": np.arange(start, end), "last": last, "mask": mask}


def tokens(element, batch, length=270):
    return np.random.default_rng(1).normal(size=(batch, length, WIDTH)).astype(TYPES[element])


def assert_near(actual, expected, element):
    error = np.linalg.norm(actual.astype(np.float64) - expected.astype(np.float64), axis=-1)
    allowed = 3 * ml_dtypes.finfo(TYPES[element]).eps.astype(np.float64)
    assert np.all(error <= allowed * np.linalg.norm(expected.astype(np.float64), axis=-1))


@pytest.mark.devices("cuda")
@pytest.mark.parametrize("arch", ["native", "sm_80"])
@pytest.mark.parametrize("precision", [None, "int4"])
@pytest.mark.parametrize("element", TYPES)
@pytest.mark.parametrize("form", ATTENTION)
def test_steps_agree_with_the_whole_sequence(form, element, precision, arch, device):
    model = tenweld.compile(layer(form, element), device.name, precision=precision, arch=arch)
    whole = model if precision else tenweld.compile(layer(form, element))
    for batch in (1, 3):
        x = tokens(element, batch)
        empty = dict.fromkeys(CACHE, np.zeros((batch, SHARED, 0, SIZE), x.dtype))
        expected = whole.run(feeds(x, 0, x.shape[1]) | empty)
        state = model.state(CACHE)
        # The keys come to be split among groups, and the cache outgrows its room.
        ends = [1, 2, 3, 6, *range(7, 40), 250, *range(251, 271)]
        for start, end in zip([0, *ends], ends, strict=False):
            assert_near(state.run(feeds(x, start, end))["y"], expected["y"][:, start:end], element)
        for name, output in CACHE.items():
            assert_near(state[name], expected[output], element)

        state.truncate(9)
        names = {launch.kernel for launch in state.profile(feeds(x, 9, 10)).launches}
        joined = sorted(name.count("+") for name in names if "+" in name)
        assert joined == ([1, 1, 3] if batch == 1 else [3]), names


@pytest.mark.parametrize(("arch", "precision"), [("sm_90a", "f32"), ("sm_90a", "int4")])
@pytest.mark.parametrize("form", ATTENTION)
def test_ptxas_takes_the_joined_kernels(form, arch, precision, tmp_path):
    onnx.save(layer(form, "bfloat16"), tmp_path / "layer.onnx")
    ptx = assemble(
        tmp_path / "layer.onnx", arch, f"--precision={precision}", "--dim=b=1", "--dim=s=1"
    )
    # Each of the two norms, alone and inside its product.
    assert sum("sqrt" in function for function in ptx.split(".entry")) == 4


def run_some_steps(form, precision, device):
    model = tenweld.compile(layer(form, "bfloat16"), device, precision=precision)
    state, x = model.state(CACHE), tokens("bfloat16", 1)
    for start, end in [(0, 1), (1, 260), (260, 261)]:
        state.run(feeds(x, start, end))


@pytest.mark.devices("cuda")
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
@pytest.mark.parametrize(("form", "precision"), [("concat", "f32"), ("group-query", "int4")])
@pytest.mark.parametrize("tool", SANITIZERS)
def test_sanitizer_passes_steps(tool, form, precision, device):
    code = f"import test_prologues as t; t.run_some_steps({form!r}, {precision!r}, {device.name!r})"
    code = f"import sys; sys.path = {sys.path!r}; {code}"
    command = ["compute-sanitizer", f"--tool={tool}", "--print-limit=3", sys.executable, "-c", code]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert SANITIZERS[tool] in result.stdout, result.stdout


@pytest.mark.devices("cuda")
def test_a_bad_position_in_one_cache_leaves_the_other_as_it_was(device):
    source = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["": 24]>
        g (float16[1, 4, 1, 64] x, float16[1, 4, 512, 64] k, float16[1, 4, 512, 64] v,
           int64[1] i, int64[1] j) => (y, k2, v2) {
            k2 = TensorScatter(k, x, i)  v2 = TensorScatter(v, x, j)  y = Attention(x, k2, v2) }"""
    )
    state = device.compile(source).state({"k": "k2", "v": "v2"})
    x = np.ones((1, 4, 1, 64), np.float16)
    state.run({"x": 0 * x, "i": [0], "j": [0]})
    for i, j in (999, 3), (3, 999):
        with pytest.raises(tenweld.InputError, match="out of range"):
            state.run({"x": x, "i": [i], "j": [j]})
        assert not state["k"].any()
        assert not state["v"].any()
