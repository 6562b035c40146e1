"""Names of dimensions, inputs that have an initializer, and outputs that are listed twice."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from layer_cases import with_constants
from onnx_cases import assert_same, check_runs, floats, parse, reference, values

import tenweld
import tenweld.backend
from commands import cli


def renamed(model, name):
    """With `name` for each named dimension of the inputs."""
    for port in model.graph.input:
        for dim in port.type.tensor_type.shape.dim:
            if dim.dim_param:
                dim.dim_param = name
    return model


def pooling(name):
    text = "g (float[n, 3, n, n] x) => (y) { y = MaxPool<kernel_shape = [2, 2]>(x) }"
    return renamed(parse(text), name)


def adding(name):
    return renamed(parse("g (float[n, 4] a, float[n, 4] b) => (y) { y = Add(a, b) }"), name)


def saved(model, folder):
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def ahead_of_time(model, folder, **options):
    tenweld.compile(model, ahead_of_time=True, **options).save(folder / "model.twm")
    return tenweld.load(folder / "model.twm")


IMAGES = [{"x": values(n, 3, h, w)} for n, h, w in [(2, 5, 7), (4, 4, 4), (1, 9, 2)]]


@pytest.mark.parametrize("name", ["?", "None", "-1", "*", "unknown"])
def test_axes_with_a_placeholder_are_unrelated(name, tmp_path):
    model = pooling(name)
    assert check_runs(model, *IMAGES) == 1
    loaded = ahead_of_time(model, tmp_path)
    assert loaded.inputs[0].shape == ("x_dim0", 3, "x_dim2", "x_dim3")
    assert_same(loaded.run(IMAGES[0]), reference(model, IMAGES[0]))


def test_a_placeholder_still_names_all_its_axes(tmp_path):
    def shapes(**dims):
        return [port.shape for port in tenweld.compile(adding("None"), dims=dims).inputs]

    assert shapes(**{"None": 2}) == [(2, 4), (2, 4)]
    assert shapes(**{"None": 2, "b_dim0": 1}) == [(2, 4), (1, 4)]
    text = cli("check", saved(adding("None"), tmp_path), "--size=None=3")
    assert "a f32[3, 4], b f32[3, 4]" in text


def test_a_file_that_needs_its_placeholders_equal_still_compiles_ahead_of_time(tmp_path):
    # The size that decides a rank is 3 only if the batches are equal.
    model = parse("""g (float[n, 3] a, float[n] b) => (y)
        <int64[1] rest = {-1}, int64[1] one = {1}> {
        batch = Shape(b)  shape = Concat<axis = 0>(batch, rest)  rows = Reshape(a, shape)
        width = Shape<start = 1>(rows)  ones = Expand(one, width)  y = Expand(rows, ones) }""")
    model = renamed(model, "?")
    feeds = {"a": values(2, 3), "b": values(2)}
    loaded = ahead_of_time(model, tmp_path)
    assert [port.shape for port in loaded.inputs] == [("?", 3), ("?",)]
    assert_same(loaded.run(feeds), reference(model, feeds))
    check_runs(model, feeds, feeds | {"b": values(3)})


def test_axes_of_one_name_may_differ(device):
    model = pooling("size")
    compiled = device.compile(model)
    assert compiled.inputs[0].shape == ("size", 3, "size", "size")
    for feeds in IMAGES:
        assert_same(compiled.run(feeds), reference(model, feeds))
    assert compiled.compilations == 2


def test_axes_of_one_name_broadcast_or_get_an_error():
    compiled = tenweld.compile(adding("n"))
    a, b = values(3, 4), values(1, 4)
    assert_same(compiled.run({"a": a, "b": b}), [a + b])
    with pytest.raises(tenweld.InputError, match=r'"n" is 3 in input "a".* 2 in input "b"'):
        compiled.run({"a": a, "b": a[:2]})
    assert compiled.compilations == 2


def test_an_error_in_a_run_mentions_axes_of_one_name_that_differ():
    model = parse("g (float[n] x, int64[n] i) => (y) { y = Gather(x, i) }")
    with pytest.raises(tenweld.InputError, match=r'index 2 is out of range.*"n" is 2 in input "x"'):
        tenweld.compile(model).run({"x": values(2), "i": np.arange(3)})


@pytest.mark.parametrize("more", ["y = Identity(sum)", "y = Reshape(sum, shape)"])
def test_axes_of_one_name_that_must_differ(more):
    model = parse(f"""g (float[n] a, float[n] b, int64[2] shape) => (y) <int64[1] one = {{1}}> {{
        end = Shape(a)  rest = Slice(a, one, end)  sum = Add(rest, b)  {more} }}""")
    check_runs(model, {"a": values(5), "b": values(4), "shape": np.int64([2, 2])})


def test_a_file_keeps_axes_of_one_name_equal(tmp_path):
    with pytest.raises(tenweld.InputError, match=r'"size" is 2 in input "x".* 5 in input "x"'):
        ahead_of_time(pooling("size"), tmp_path).run(IMAGES[0])


W, BIAS, X = values(20, 20), values(20), values(3, 20)


def layer():
    text = """g (float[n, 20] x, float[20, m] w, float[m] bias) => (y) {
        product = MatMul(x, w)  y = Add(product, bias) }"""
    return with_constants(parse(text), w=W, bias=BIAS)


def test_a_call_may_replace_initializers(device):
    compiled = device.compile(layer())
    assert [port.name for port in compiled.inputs] == ["x"]
    assert [(port.name, port.shape) for port in compiled.optional_inputs] == [
        ("w", (20, "m")),
        ("bias", ("m",)),
    ]
    narrow = {"bias": values(5), "w": values(20, 5)}
    for given in [{}, {"w": -W}, {}, {"w": 2 * W}, narrow, {"bias": -BIAS}]:
        feeds = {"x": X} | given
        assert_same(compiled.run(feeds), reference(layer(), feeds))
    # One for each set of names, and none for new values or sizes.
    assert compiled.compilations == 4
    assert compiled.output_shapes({"x": (7, 20), "w": (20, 2), "bias": (2,)}) == {"y": (7, 2)}


def test_threads_that_replace_an_initializer_share_one_compilation():
    compiled = tenweld.compile(layer())
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda k: compiled.run({"x": X, "w": k * W}), range(8)))
    for k, outputs in enumerate(results):
        np.testing.assert_allclose(outputs["y"], X @ (k * W) + BIAS, atol=1e-4)
    assert compiled.compilations == 2


def test_a_replaced_initializer_may_decide_a_shape():
    model = parse("g (float[6] x, int64[2] shape) => (y) { y = Reshape(x, shape) }")
    with_constants(model, shape=np.int64([2, 3]))
    x = values(6)
    check_runs(model, {"x": x}, *({"x": x, "shape": np.int64([n, -1])} for n in (3, 6)), {"x": x})


def test_a_wrong_replacement():
    compiled = tenweld.compile(layer())
    with pytest.raises(tenweld.InputError, match='input "w" has the wrong shape'):
        compiled.run({"x": X, "w": W[:3]})
    with pytest.raises(tenweld.InputError, match='missing input "x"'):
        compiled.run({"w": W})


def test_before_ir_version_4_every_initializer_is_a_constant():
    model = layer()
    model.ir_version = 3
    with pytest.raises(tenweld.InputError, match='unknown input "w"'):
        tenweld.compile(model).run({"x": X, "w": W})


def test_a_file_takes_another_initializer_by_binding(tmp_path):
    loaded = ahead_of_time(layer(), tmp_path, bind={"w": -W})
    assert loaded.optional_inputs == ()
    assert_same(loaded.run({"x": X}), [BIAS - X @ W])


def test_the_command_replaces_an_initializer(tmp_path):
    text = "g (float[2] x, float[2] w) => (y) { y = Mul(x, w) }"
    path = saved(with_constants(parse(text), w=floats([2, 3])), tmp_path)
    assert "[2, 3]" in cli("run", path, "--input=x=[1, 1]").replace(".0", "")
    assert "[5, 7]" in cli("run", path, "--input=x=[1, 1]", "--input=w=[5, 7]").replace(".0", "")
    assert "agrees" in cli("check", path, "--input=w=[5, 7]")
    assert "random inputs (seed 0): x f32[2]\n" in cli("check", path)


def test_an_output_that_is_listed_twice(tmp_path):
    model = parse("g (float[2] x) => (y, z, y) { y = Neg(x)  z = Abs(x) }")
    x = floats([1, -2])
    assert_same(tenweld.compile(model).run({"x": x}), [-x, abs(x)])
    assert_same(tenweld.Module(model)({"x": x}), [-x, abs(x)])
    listed = tenweld.backend.prepare(model).run([x])
    np.testing.assert_array_equal(listed, reference(model, {"x": x}))
    report = json.loads(cli("check", saved(model, tmp_path), "--json"))
    assert [output["name"] for output in report["outputs"]] == ["y", "z"]
