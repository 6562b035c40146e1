"""A session describes a model and gives its results as ONNX Runtime does."""

import queue
import random

import numpy as np
import onnx
import onnxruntime
import pytest
from session_models import AFFINE, OVERRIDABLE, X, Y, Z, assert_same, described, parse, to_bytes

import tenweld
import tenweld.onnxruntime as ort
from tenweld._session.header import read_header


def both(source):
    return tenweld.InferenceSession(source), onnxruntime.InferenceSession(source)


@pytest.mark.parametrize("names", [None, [], ["z"], ["z", "y"], ("y", "y")])
def test_results_are_a_list_in_the_order_asked_for(names):
    ours, theirs = both(AFFINE)
    assert_same(ours.run(names, {"x": X}), theirs.run(names, {"x": X}))


def test_arguments_have_onnx_runtime_s_names():
    session = ort.InferenceSession(
        path_or_bytes=AFFINE, sess_options=None, providers=None, provider_options=None
    )
    assert_same(session.run(output_names=None, input_feed={"x": X}, run_options=None), [Y, Z])


@pytest.mark.parametrize(
    "wrap", [np.ndarray.tolist, ort.OrtValue.ortvalue_from_numpy, np.asfortranarray]
)
def test_inputs_of_other_kinds(wrap):
    assert_same(tenweld.InferenceSession(AFFINE).run(None, {"x": wrap(X)}), [Y, Z])


def test_scalars_and_outputs_that_are_listed_twice():
    ours, theirs = both(
        to_bytes("g (int64 x) => (int64 y, int64 x, int64 y) { y = Neg(x) }"),
    )
    feed = {"x": np.array(3)}
    assert_same(ours.run(None, feed), theirs.run(None, feed))
    assert described(ours.get_outputs()) == described(theirs.get_outputs())
    assert not np.shares_memory(ours.run(["x"], feed)[0], feed["x"])


@pytest.mark.parametrize("w", [{}, {"w": None}, {"w": np.float32([3, 2, 1])}])
def test_an_initializer_that_is_an_input(w):
    ours, theirs = both(OVERRIDABLE)
    assert_same(ours.run(None, {"x": X, **w}), theirs.run(None, {"x": X, **w}))
    assert described(ours.get_inputs()) == described(theirs.get_inputs())
    assert described(ours.get_overridable_initializers()) == [("w", "tensor(float)", [3])]


@pytest.mark.parametrize(
    "labels", ["classlabels_int64s = [7, -1, 3]", 'classlabels_strings = ["zoo", "été", "a"]']
)
@pytest.mark.parametrize("rows", [2, 0])
def test_zipmap_gives_a_list_of_dicts(labels, rows):
    key = "string" if "strings" in labels else "int64"
    ours, theirs = both(
        to_bytes(f"""
        g (float[n, 3] x) => (seq(map({key}, float)) p, float[n, 3] p_labels) {{
            p = ai.onnx.ml.ZipMap<{labels}>(x)
            p_labels = Neg(x)
        }}""")
    )
    assert_same(ours.run(None, {"x": X[:rows]}), theirs.run(None, {"x": X[:rows]}))
    assert described(ours.get_outputs()) == described(theirs.get_outputs())
    with pytest.raises(tenweld.UsageError, match='"p" is a list of dicts'):
        ours.io_binding().bind_output("p")


@pytest.mark.parametrize(
    "graph",
    [
        "g (float[n, ?, 3] x) => (float[a, b, c] y) { y = Relu(x) }",
        "g (float[n, ?, 3] x) => (float[] y, int64[] s) { y = Relu(x) s = Shape(x) }",
        "g (float[-1, 2] x, double[] unused) => (float[-1, 2] y) { y = Relu(x) }",
        "g (float[] x) => (float[] y) { y = Relu(x) }",
        "g (bool[2] a, uint8[2] b) => (float16[2] y) { y = Cast<to = 10>(b) }",
    ],
)
def test_inputs_and_outputs_are_described_alike(graph):
    ours, theirs = both(to_bytes(graph))
    assert described(ours.get_inputs()) == described(theirs.get_inputs())
    assert described(ours.get_outputs()) == described(theirs.get_outputs())


@pytest.mark.parametrize("is_filled", [False, True])
def test_metadata(is_filled, tmp_path):
    model = onnx.load_from_string(AFFINE)
    if is_filled:
        model.producer_name, model.domain, model.doc_string = "maker", "org.example", "Über"
        model.model_version, model.graph.doc_string = -5, "a graph"
        onnx.helper.set_model_props(model, {"character": "一\n二\n" * 500, "empty": ""})
    onnx.save(model, tmp_path / "model.onnx")
    ours, theirs = (session.get_modelmeta() for session in both(tmp_path / "model.onnx"))
    fields = [name for name in dir(theirs) if not name.startswith("_")]
    assert vars(ours) == {name: getattr(theirs, name) for name in fields}


def test_external_data(tmp_path):
    model = onnx.load_from_string(AFFINE)
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32([1, 2, 3]), "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    session = tenweld.InferenceSession(tmp_path / "m.onnx", onnxruntime.SessionOptions())
    assert_same(session.run(None, {"x": X}), [Y, Z])


def test_run_async_calls_back_with_results_or_an_error():
    session, calls = tenweld.InferenceSession(AFFINE), queue.Queue()
    session.run_async(["z"], {"x": X}, lambda *call: calls.put(call), "mine")
    assert_same(calls.get(timeout=60), ([Z], "mine", ""))
    session.run_async(None, {}, lambda *call: calls.put(call), None)
    results, _, error = calls.get(timeout=60)
    assert results == []
    assert '"x"' in error


def test_a_seed_repeats_random_numbers(monkeypatch):
    monkeypatch.setattr("tenweld._session.session._seed", None)
    noise = to_bytes("g (float[2, 3] x) => (float[2, 3] y) { y = RandomNormalLike(x) }")

    def draw(seed):
        ort.set_seed(seed)
        return ort.InferenceSession(noise).run(None, {"x": X})[0].tolist()

    assert draw(1) == draw(1) != draw(2)


@pytest.mark.parametrize(
    ("names", "feed", "error", "message"),
    [
        (["yy"], {"x": X}, tenweld.UsageError, 'no output "yy".*did you mean "y"'),
        ("y", {"x": X}, tenweld.UsageError, "output_names must be a list"),
        ({"x": X}, None, tenweld.UsageError, "output_names must be a list"),
        (None, [X], tenweld.UsageError, "input_feed must be a dict"),
        (None, {}, tenweld.InputError, '"x"'),
        (None, {"x": X, "extra": X}, tenweld.InputError, 'unknown input "extra"'),
        (None, {"x": X.T}, tenweld.InputError, '"x"'),
    ],
)
def test_a_wrong_call_is_refused(names, feed, error, message):
    with pytest.raises(error, match=message):
        tenweld.InferenceSession(AFFINE).run(names, feed)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.onnx", b"", "holds no graph"),
        ("m.onnx", AFFINE[:-20], "m.onnx"),
        ("m.mlir", b'tw.graph(%x: f32[2]) { tw.output ["y"] %x : f32[2] }', "needs an ONNX model"),
    ],
)
def test_a_file_that_is_not_onnx_is_refused(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(tenweld.ModelError, match=message):
        tenweld.InferenceSession(tmp_path / name)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(tenweld.ResourceError, match=r"none\.onnx: No such file"):
        tenweld.InferenceSession(tmp_path / "none.onnx")


def test_a_narrow_output_is_refused():
    model = parse("g (float[2] x) => (int4[2] y) { y = Cast<to = 22>(x) }")
    with pytest.raises(tenweld.ModelError, match='"y" has ONNX\'s element type 22'):
        tenweld.InferenceSession(model)


def test_a_damaged_header_is_read_or_is_a_model_error():
    rng, refused = random.Random(0), 0
    for _ in range(2000):
        data = bytearray(AFFINE)
        data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            read_header(bytes(data), is_path=False)
        except tenweld.ModelError:
            refused += 1
    assert 0 < refused < 2000
