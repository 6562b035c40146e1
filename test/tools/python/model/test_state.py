"""Tensors that one run leaves for the next, and outputs that take over an input's memory."""

import copy
import resource
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from decoders import CACHES, FORMS, VOCABULARY, Reference, build, feeds
from numpy.testing import assert_allclose, assert_array_equal

import tenweld

IDS = np.random.default_rng(0).integers(0, VOCABULARY, (2, 90))
RECURRENT = """g (float[batch, 3] x, float[batch, 3] h, int64 i) => (y, next) {
    half = Constant<value_float = 0.5>()  old = Mul(h, half)  next = Add(old, x)
    y = Gather<axis = 1>(next, i) }"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def parse(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 24]> {text}')


def step(state, text, start, end, ids=IDS):
    return state.run(feeds(text, ids[:, start:end], start))["logits"]


def close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.fixture(params=FORMS.values(), ids=FORMS)
def text(request):
    return request.param


def test_a_cache_grows_in_pieces(text, device, tmp_path):
    compiled = device.compile(build(text))
    compiled.save(tmp_path / "model.twm")
    logits, *caches = Reference(text).run(IDS)
    for model in compiled, tenweld.load(tmp_path / "model.twm"):
        state = model.state(CACHES)
        for start, end in [(0, 3), (3, 4), (4, 5), (5, 60), (60, 61), (61, 90)]:
            close(step(state, text, start, end), logits[:, start:end])
        for name, cache in zip(CACHES, caches, strict=True):
            close(state[name], cache)
    assert compiled.compilations == 1


def test_a_step_moves_no_more_cache_than_attention_reads(text):
    state = tenweld.compile(build(text)).state(CACHES)
    ids = np.zeros((1, 601), np.int64)
    step(state, text, 0, 600, ids)
    launches = state.profile(feeds(text, ids[:, 600:], 600)).launches
    one_cache = state["past_key_values.0.key"].nbytes
    assert [each.kernel for each in launches if each.bytes >= one_cache] == ["attention"]


@pytest.mark.parametrize("held", [1, 2])
def test_reset_copy_and_truncate(text, held, device):
    # With one of the caches left to the caller, the other cannot grow in place.
    pairs, others = (dict(part) for part in ([*CACHES.items()][:held], [*CACHES.items()][held:]))
    logits, *caches = Reference(text).run(IDS)

    def check(state, start, end):
        given = feeds(text, IDS[:, start:end], start) | dict.fromkeys(
            others, caches[1][:, :, :start]
        )
        close(state.run(given)["logits"], logits[:, start:end])

    state = device.compile(build(text)).state(pairs)
    check(state, 0, 20)
    twin = copy.copy(state)
    state.truncate(7)
    close(state["past_key_values.0.key"], caches[0][:, :, :7])
    check(state, 7, 9)
    check(twin, 20, 22)
    twin.truncate(0)
    check(twin, 0, 2)
    with pytest.raises(tenweld.UsageError, match="from 9 rows to 10"):
        state.truncate(10)
    state.reset()
    check(state, 0, 5)
    for name, cache in zip(pairs, caches, strict=False):
        state[name] = cache[:, :, :30]
    check(state, 30, 33)
    state.reset()
    for name, cache in zip(pairs, caches, strict=False):
        state[name] = cache
    state.truncate(40)
    check(state, 40, 41)


def test_a_failed_or_cancelled_run_leaves_the_state(text, device):
    state = device.compile(build(text)).state(CACHES)
    step(state, text, 0, 5)
    with pytest.raises(tenweld.InputError, match="out of range"):
        step(state, text, 5, 80, IDS + VOCABULARY)
    stop = threading.Event()
    stop.set()
    with pytest.raises(tenweld.CancelledError):
        state.run(feeds(text, IDS[:, 5:6], 5), cancel=stop)
    close(step(state, text, 5, 9), Reference(text).run(IDS)[0][:, 5:9])


@pytest.mark.parametrize("keys", [512, 513, 1500])
def test_heads_that_share_a_long_cache(keys, device):
    model = parse("""g (float[b, 6, q, 20] x, float[b, 2, k, 20] key, float[b, 2, k, 20] value,
        bool[q, k] seen) => (y) { y = Attention(x, key, value, seen) }""")
    rng = np.random.default_rng(0)
    x, key, value = (
        rng.standard_normal((2, h, n, 20), np.float32) for h, n in [(6, 3), (2, keys), (2, keys)]
    )
    # The queries see every key, only the last few, and none.
    seen = np.arange(keys) >= [[0], [keys - 5], [keys]]
    weights = np.exp(x @ key.repeat(3, 1).swapaxes(2, 3) / np.sqrt(20)) * seen
    expected = weights @ value.repeat(3, 1) / np.maximum(weights.sum(3, keepdims=True), 1e-30)
    close(
        device.compile(model).run({"x": x, "key": key, "value": value, "seen": seen})["y"], expected
    )


def test_threads_share_a_model(text):
    model = tenweld.compile(build(text))

    def decode(shift):
        state, ids = model.state(CACHES), (IDS + shift) % VOCABULARY
        return ids, np.hstack([step(state, text, start, start + 1, ids) for start in range(90)])

    for ids, logits in ThreadPoolExecutor(4).map(decode, range(8)):
        close(logits, Reference(text).run(ids)[0])


def test_states_that_are_dropped_give_their_memory_back():
    model = tenweld.compile(
        parse("g (float[n] log, float[m] x) => (next) { next = Concat<axis = 0>(log, x) }")
    )
    x = np.ones(1 << 18, np.float32)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for _ in range(1000):
        assert model.state({"log": "next"}).run({"x": x}) == {}
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 100_000


def test_a_recurrent_state_starts_as_zeros_and_outlasts_a_fault(device):
    state = device.compile(parse(RECURRENT)).state({"h": "next"})
    assert_array_equal(state.run({"x": X, "i": 1})["y"], X[:, 1])
    with pytest.raises(tenweld.InputError, match="index 3"):
        state.run({"x": X + 9, "i": 3})
    assert_array_equal(state.run({"x": X, "i": 1})["y"], 1.5 * X[:, 1])
    assert_array_equal(state["h"], 1.5 * X)
    with pytest.raises(tenweld.UsageError, match='"h" has not grown'):
        state.truncate(1)


def test_an_input_without_an_output_keeps_its_value(device):
    state = device.compile(parse(RECURRENT)).state({"h": None})
    with pytest.raises(tenweld.UsageError, match="set it first"):
        state.run({"x": X, "i": 0})
    state["h"] = 2 * X
    for _ in range(2):
        assert_array_equal(state.run({"x": X, "i": 0})["next"], 2 * X)


def test_mistakes():
    model = tenweld.compile(parse(RECURRENT))
    for pairs, message in [
        ({"g": "next"}, 'no input "g"'),
        ({"h": "z"}, 'no output "z"'),
        ({"h": "next", "x": "next"}, '"next" is in the state twice'),
        ({"h": "y"}, r'"y" is f32\[batch\], and cannot feed input "h"'),
    ]:
        with pytest.raises(tenweld.UsageError, match=message):
            model.state(pairs)
    state = model.state({"h": "next"})
    with pytest.raises(tenweld.InputError, match='"h" is held by the state'):
        state.run({"x": X, "h": X, "i": 0})
    with pytest.raises(tenweld.InputError, match='"i" is missing'):
        state.run({"x": X})
    with pytest.raises(tenweld.InputError, match='"h" has the wrong shape'):
        state["h"] = X.T
    with pytest.raises(tenweld.UsageError, match="no value before a run"):
        state["h"]


UPDATES = {
    "map": ("y = Mul(w, x)", lambda w, x: w * x),
    "product": ("g = MatMul(x, x)  y = Sub(w, g)", lambda w, x: w - x @ x),
    "read-later": ("y = Neg(w)  z = MatMul(w, x)", lambda w, x: -w),
    "transposed": ("y = Transpose(w)", lambda w, x: w.T.copy()),
    "factor": ("g = MatMul(w, x)  y = Add(w, g)", lambda w, x: w + w @ x),
    "norm": ("m = ReduceMax(w)  y = Sub(w, m)", lambda w, x: w - w.max()),
}


@pytest.mark.parametrize(("nodes", "expect"), UPDATES.values(), ids=UPDATES)
def test_an_output_may_have_the_memory_of_an_input(nodes, expect, device):
    outputs = "y, z" if "z =" in nodes else "y"
    model = device.compile(parse(f"g (float[n, n] w, float[n, n] x) => ({outputs}) {{ {nodes} }}"))
    w, x = np.float32(np.random.default_rng(0).integers(-3, 4, (2, 301, 301)))
    expected, product = expect(w, x), w @ x
    results = model.run({"w": w, "x": x}, out={"y": w})
    assert_array_equal(w, expected)
    assert_array_equal(results.get("z", product), product)


@pytest.mark.parametrize(
    ("m", "k", "n"),
    [(32, 8, 32), (1, 16, 64), (7, 64, 40), (301, 300, 48), (2, 3000, 9), (50, 20, 1)],
)
@pytest.mark.parametrize("is_weight", [False, True])
def test_a_product_adds_to_its_input_once(device, m, k, n, is_weight):
    rng = np.random.default_rng(0)
    w, x, g = (np.float32(rng.integers(-3, 4, shape)) for shape in [(m, n), (m, k), (k, n)])
    given = "" if is_weight else f", float[{k}, {n}] g"
    nodes = "p = MatMul(x, g)  y = Sub(w, p)"
    source = parse(f"f (float[{m}, {n}] w, float[{m}, {k}] x{given}) => (y) {{ {nodes} }}")
    if is_weight:
        source.graph.initializer.append(onnx.numpy_helper.from_array(g, "g"))
    expected = w - x @ g
    device.compile(source).run({"w": w, "x": x} | ({} if is_weight else {"g": g}), out={"y": w})
    assert_array_equal(w, expected)


def test_a_held_value_may_decide_an_axis(device):
    text = "g (float[2, 3] x, int64[1] axes) => (y) { y = ReduceSum<keepdims = 0>(x, axes) }"
    state = device.compile(parse(text)).state({"axes": None})
    assert list(state) == ["axes"]
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    for axis in 1, 0, 1:
        state["axes"] = [axis]
        assert_array_equal(state.run({"x": x})["y"], x.sum(axis))


def attention_that_can_fail():
    return onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        g (float[b, s, 32] x, float[b, 2, n, 16] k, float[b, 2, n, 16] v, int32[b] last,
           int32[b, t] mask, int64 i) => (z, k2, v2) {
            total = Shape<start = 1>(mask)  count = Cast<to = 6>(total)
            y, k2, v2 = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2>(
                x, x, x, k, v, last, count)
            z = Gather<axis = 2>(y, i) }"""
    )


@pytest.mark.parametrize("way", ["failure", "truncate", "copy", "set", "rewind"])
def test_rows_that_a_sequence_no_longer_holds_do_not_reach_its_result(device, way):
    model = device.compile(attention_that_can_fail())
    state = model.state({"k": "k2", "v": "v2"})

    def step(count, last, value=1.0, i=0):
        mask = np.ones((2, max(last) + 1), np.int32)
        return {"x": np.full((2, count, 32), value, np.float32), "last": last, "mask": mask, "i": i}

    state.run(step(4, [3, 3]))
    if way == "failure":
        with pytest.raises(tenweld.InputError, match="out of range"):
            state.run(step(1, [4, 4], np.nan, 99))
    elif way == "set":
        state["v"] = np.where(np.arange(4)[:, None] > [[[[3]]], [[[2]]]], np.nan, state["v"])
    else:
        state.run(step(1, [4, 3 if way == "rewind" else 4], [[[1]], [[np.nan]]]))
        state = state.copy() if way == "copy" else state
        if way != "rewind":
            state.truncate(4)
    plain = model.run(step(1, [4, 2]) | {name: state[name] for name in "kv"})
    close(state.run(step(1, [4, 2]))["z"], np.ones((2, 1), np.float32))
    assert_array_equal(state["k"], plain["k2"])
    assert_array_equal(state["v"], plain["v2"])


def test_a_set_state_is_cut_only_along_an_axis_that_grows(device):
    def holding_ones(text):
        source = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {text}')
        state = device.compile(source).state({"h": "next"})
        state["h"] = np.ones((4, 3), np.float32)
        return state

    state = holding_ones("g (float[b, s] x, float[c, n] h) => (next) {next = Concat<axis=1>(h, x)}")
    state.truncate(2)
    assert state["h"].shape == (4, 2)
    with pytest.raises(tenweld.UsageError, match="has not grown"):
        holding_ones("g (float[b, 3] x, float[c, 3] h) => (next) { next = Add(h, x) }").truncate(2)


@pytest.mark.parametrize("last", [[1, 1], [5, 2], [3, 5], [5, 5]], ids=str)
def test_a_run_that_fails_restores_the_rows_that_it_wrote_over(device, last):
    model = device.compile(attention_that_can_fail())
    state = model.state({"k": "k2", "v": "v2"})
    x = np.random.default_rng(0).random((2, 7, 32), np.float32)
    state.run({"x": x[:, :5], "last": [4, 4], "mask": np.ones((2, 5), np.int32), "i": 0})
    before = {name: state[name] for name in "kv"}
    inputs = {"x": x[:, 5:6], "last": last, "mask": np.ones((2, 6), np.int32)}
    with pytest.raises(tenweld.InputError, match="out of range"):
        state.run(inputs | {"i": 32})
    for name in "kv":
        assert_array_equal(state[name], before[name])
    close(state.run(inputs | {"i": 3})["z"], model.run(inputs | before | {"i": 3})["z"])


@pytest.mark.parametrize("last", [50, -3])
def test_a_bad_length_spares_the_tokens_in_a_cache(device, last):
    source = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        g (float[1, s, 16] x, float[1, 1, n, 16] k, float[1, 1, n, 16] v,
           int32[1] last, int32 total) => (y, k2, v2) {
            y, k2, v2 = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1>(
                x, x, x, k, v, last, total) }"""
    )
    state = device.compile(source).state({"k": "k2", "v": "v2"})
    x = np.ones((1, 3, 16), np.float32)
    state.run({"x": x, "last": [2], "total": 3})
    with pytest.raises(tenweld.InputError, match="out of range"):
        state.run({"x": 2 * x[:, :1], "last": [last], "total": 4})
    assert_array_equal(state["k"], x[None])


def test_a_scatter_into_its_own_input_writes_only_the_new_rows(device):
    model = device.compile(
        parse("""g (float[2, 50, 4] cache, float[2, n, 4] new, int64[2] at) => (y) {
            y = TensorScatter(cache, new, at) }""")
    )
    cache, new = np.ones((2, 50, 4), np.float32), np.zeros((2, 3, 4), np.float32)
    expected = cache.copy()
    expected[0, 7:10] = expected[1, 47:] = 0
    model.run({"cache": cache, "new": new, "at": [7, 47]}, out={"y": cache})
    assert_array_equal(cache, expected)
    for start in 48, -1:
        with pytest.raises(tenweld.InputError, match="out of range"):
            model.run({"cache": cache, "new": new, "at": [20, start]}, out={"y": cache})
        assert_array_equal(cache, expected)


@pytest.mark.parametrize("mode", ["linear", "circular"])
@pytest.mark.parametrize("second", ["at", "other"])
def test_a_state_scatters_in_place_unless_a_later_node_can_fail(device, mode, second):
    model = device.compile(
        parse(f"""g (float[2, 50, 4] k, float[2, 50, 4] v, float[9, 4] table, int64[2, n] ids,
                     float[4, 4] w, int64[2] at, int64[2] other) => (k2, v2, y) {{
            rows = Gather(table, ids)
            new = MatMul(rows, w)
            k2 = TensorScatter<mode = "{mode}">(k, new, at)
            squares = Mul(new, new)
            v2 = TensorScatter<mode = "{mode}">(v, squares, {second})
            both = Add(k2, v2)
            y = ReduceSum<keepdims = 0>(both) }}""")
    )
    state = model.state({"k": "k2", "v": "v2"})
    table = np.arange(36, dtype=np.float32).reshape(9, 4)
    good = {"table": table, "ids": [[1, 2], [3, 4]], "at": [0, 48], "other": [0, 48]}
    good["w"] = np.eye(4, dtype=np.float32)
    k = np.zeros((2, 50, 4), np.float32)
    k[0, :2], k[1, 48:] = table[1:3], table[3:5]
    assert state.run(good)["y"] == (k + k * k).sum()

    later = good | {"at": [5, 6], "other": [5, 6]}
    bad = [{"ids": [[1, 2], [3, 9]]}]
    if mode == "linear":
        bad += [{second: [5, 49]}, {second: [-1, 6]}]
    for change in bad:
        with pytest.raises(tenweld.InputError, match="out of range"):
            state.run(later | change)
        assert_array_equal(state["k"], k)
        assert_array_equal(state["v"], k * k)

    k[0, 5:7], k[1, 6:8] = table[1:3], table[3:5]
    profile = state.profile(later)
    assert_array_equal(state["k"], k)
    assert_array_equal(state["v"], k * k)
    copies = [each for each in profile.launches if each.kernel.startswith("copy")]
    assert len(copies) == (second == "other")


def test_a_run_that_fails_spares_the_input_that_it_would_update(device):
    text = "g (float[n] w, int64[2] i) => (y, z) { y = Neg(w)  z = Gather(y, i) }"
    w = np.arange(5, dtype=np.float32)
    with pytest.raises(tenweld.InputError, match="index 9"):
        device.compile(parse(text)).run({"w": w, "i": [0, 9]}, out={"y": w})
    assert_array_equal(w, np.arange(5))


def test_a_large_output_gets_the_memory_of_one_that_was_dropped():
    model = tenweld.compile(parse("g (float[n] x) => (y) { y = Neg(x) }"))
    x = np.ones(10 << 20, np.float32)
    model.run({"x": x})
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    kept = model.run({"x": x})["y"]
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 15
    assert not np.shares_memory(kept, model.run({"x": x})["y"])
