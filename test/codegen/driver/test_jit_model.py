"""When a JIT model compiles again, and what it needs then."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import tenweld

CACHE_CAPACITY = 32
WEIGHT = np.arange(40 * 24, dtype=np.float32).reshape(40, 24) % 7


def floats(name, shape):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape) % 11


def model_of(nodes, inputs, **constants):
    initializers = [numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items()]
    graph = helper.make_graph(nodes, "test", inputs, [floats("y", None)], initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def summed_product():
    """y = sum(x @ WEIGHT, axes), where an input's values decide the axis."""
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"]),
        helper.make_node("ReduceSum", ["product", "axes"], ["y"], name="final/Sum", keepdims=0),
    ]
    axes = helper.make_tensor_value_info("axes", TensorProto.INT64, [1])
    return model_of(nodes, [floats("x", ["rows", 40]), axes], w=WEIGHT)


def check_summed_product(model, rows, axis):
    x = ramp(rows, 40)
    y = model.run({"x": x, "axes": np.array([axis])})["y"]
    np.testing.assert_array_equal(y, (x @ WEIGHT).sum(axis), strict=True)


def product_of_sum():
    """y = (a + b) @ WEIGHT, where the importer must guess that a and b have equally many rows."""
    nodes = [
        helper.make_node("Add", ["a", "b"], ["sum"], name="first/Add"),
        helper.make_node("MatMul", ["sum", "w"], ["y"]),
    ]
    return model_of(nodes, [floats("a", ["m", 40]), floats("b", ["n", 40])], w=WEIGHT)


def check_product_of_sum(model, m, n):
    a, b = ramp(m, 40), ramp(n, 40)
    np.testing.assert_array_equal(model.run({"a": a, "b": b})["y"], (a + b) @ WEIGHT, strict=True)


def test_only_new_values_compile():
    model = tenweld.compile(summed_product())
    assert model.compilations == 0
    assert [info.shape for info in model.inputs] == [("rows", 40), (1,)]
    assert model.outputs == (tenweld.TensorInfo("y", np.dtype(np.float32), None),)
    for rows, axis, compilations in [(2, 1, 1), (5, 1, 1), (2, 0, 2)]:
        check_summed_product(model, rows, axis)
        assert model.compilations == compilations
    check_summed_product(model, 7, 1)
    assert model.compilations == 2


def test_a_bound_value_compiles_at_once():
    model = tenweld.compile(summed_product(), bind={"axes": np.array([1])})
    assert model.compilations == 1
    x = ramp(3, 40)
    np.testing.assert_array_equal(model.run({"x": x})["y"], (x @ WEIGHT).sum(1))


def test_a_bad_value_names_its_node_and_does_no_harm():
    model = tenweld.compile(summed_product())
    with pytest.raises(tenweld.Error, match="final/Sum"):
        model.run({"x": ramp(2, 40), "axes": np.array([2])})
    check_summed_product(model, 2, 0)


def test_a_wrong_input_is_refused_before_compiling():
    model = tenweld.compile(summed_product())
    with pytest.raises(tenweld.InputError, match=r"expected i64\[1\], but got i64\[3\]"):
        model.run({"x": ramp(2, 40), "axes": np.array([1, 6, 8])})
    assert model.compilations == 0


def test_a_failed_guard_compiles_for_those_shapes():
    model = tenweld.compile(product_of_sum())
    for m, n, compilations in [(3, 3, 1), (5, 5, 1), (3, 1, 2), (3, 1, 2), (4, 4, 2), (1, 2, 3)]:
        check_product_of_sum(model, m, n)
        assert model.compilations == compilations


def test_a_guard_that_nothing_can_meet_is_stated():
    model = tenweld.compile(product_of_sum())
    with pytest.raises(
        tenweld.InputError, match=r'"first/Add" needs . == ., but m is 3 and n is 2'
    ):
        model.run({"a": ramp(3, 40), "b": ramp(2, 40)})
    check_product_of_sum(model, 2, 2)
    assert model.compilations == 1


def test_the_cache_drops_what_was_used_longest_ago():
    model = tenweld.compile(model_of([helper.make_node("Neg", ["x"], ["y"])], [floats("x", None)]))
    assert model.inputs[0].shape is None

    def compiles_for(size):
        before = model.compilations
        np.testing.assert_array_equal(model.run({"x": ramp(size)})["y"], -ramp(size))
        return model.compilations > before

    assert all(compiles_for(size) for size in range(CACHE_CAPACITY))
    assert not compiles_for(0)
    assert compiles_for(CACHE_CAPACITY)
    assert not compiles_for(0)
    assert compiles_for(1)


def test_threads_share_one_compilation_of_each_value():
    model = tenweld.compile(summed_product())
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: check_summed_product(model, n, n % 3 - 1), range(1, 49)))
    assert model.compilations == 3


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize(
    ("build", "check", "arguments"),
    [
        (summed_product, check_summed_product, (2, 0)),
        (product_of_sum, check_product_of_sum, (3, 1)),
    ],
)
def test_compiling_again_needs_no_file(tmp_path, external, build, check, arguments):
    path = tmp_path / "model.onnx"
    onnx.save(build(), path, save_as_external_data=external, location="weights.bin")
    model = tenweld.compile(path)
    before = model.compilations
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    for file in tmp_path.iterdir():
        file.write_bytes(b"\xff" * file.stat().st_size)
        file.unlink()
    check(model, *arguments)
    assert model.compilations == before + 1


def test_a_forked_child_runs_and_compiles():
    model = tenweld.compile(product_of_sum(), threads=2)
    ones = np.ones((2000, 40), np.float32)
    expected = model.run({"a": ones, "b": ones})["y"]
    child = os.fork()
    if child == 0:
        agrees = False
        try:
            results = [model.run({"a": ones, "b": b})["y"] for b in (ones, ones[:1])]
            agrees = all(np.array_equal(y, expected) for y in results)
        finally:
            os._exit(0 if agrees else 1)
    assert os.waitpid(child, 0)[1] == 0
