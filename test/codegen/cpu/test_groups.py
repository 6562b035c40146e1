"""Kernels that share a loop over tiles give the bits that they give one by one."""

import json

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator
from test_awkward_shapes import graph, normal

import tenweld
from commands import cli


def mobile_block(shape, stride=1, taps=3, tail="y = Identity(p)"):
    pads = [taps // 2] * 4
    nodes = f"""t = Conv(x, stem)  e = Conv(t, expand)  r = Relu(e)
        d = Conv<group = 96, pads = {pads}, strides = {[stride] * 2}>(r, depthwise)
        p = Conv(d, project)  {tail}"""
    weights = {
        "stem": normal(16, 8, 1, 1),
        "expand": normal(96, 16, 1, 1) / 8,
        "depthwise": normal(96, 1, taps, taps) / taps,
        "project": normal(16, 96, 1, 1) / 8,
    }
    return graph(shape, nodes, **weights)


def perceptron(shape):
    nodes = """n = LayerNormalization(x, scale)  a = MatMul(n, up)  g = Tanh(a)
        b = MatMul(g, down)  y = Add(b, x)"""
    up, down = normal(136, 200) / 8, normal(200, 136) / 8
    return graph(shape, nodes, scale=normal(136), up=up, down=down)


def joined_kernels(model, x):
    """The most kernels that one launch of a call runs."""
    launches = model.profile({"x": x}).launches
    return max(launch.kernel.count("+") + 1 for launch in launches if launch.bytes)


@pytest.fixture
def compile_both(monkeypatch):
    def build(source, threads=2):
        joined = tenweld.compile(source, threads=threads)
        with monkeypatch.context() as patch:
            patch.setenv("TENWELD_DISABLE", "group-kernels")
            return joined, tenweld.compile(source)

    return build


@pytest.mark.parametrize(("stride", "taps"), [(1, 3), (2, 3), (2, 5)])
def test_a_mobile_block_of_any_size(compile_both, stride, taps):
    joined, apart = compile_both(mobile_block(["n", 8, "h", "w"], stride, taps))
    for shape in (1, 8, 61, 67), (3, 8, 30, 100), (2, 8, 200, 9), (1, 8, 5, 5), (0, 8, 64, 64):
        x = normal(*shape)
        assert_array_equal(joined.run({"x": x})["y"], apart.run({"x": x})["y"], str(shape))
    assert joined_kernels(joined, normal(1, 8, 61, 67)) >= 3
    assert joined_kernels(joined, normal(1, 8, 5, 5)) == 1


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "tail", ["y = Add(p, t)", "y = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(p)"]
)
def test_a_fixed_block_is_right(tail, threads):
    source, x = mobile_block([2, 8, 45, 47], tail=tail), normal(2, 8, 45, 47)
    model = tenweld.compile(source, threads=threads)
    (expected,) = ReferenceEvaluator(source).run(None, {"x": x})
    assert_allclose(model.run({"x": x})["y"], expected, atol=1e-4, rtol=1e-5)
    assert joined_kernels(model, x) >= 2


def test_a_norm_and_the_two_products_of_a_perceptron(compile_both):
    joined, apart = compile_both(perceptron(["b", "s", 136]))
    for shape in (1, 3, 136), (1, 4001, 136), (7, 531, 136):
        x = normal(*shape)
        expected = apart.run({"x": x})["y"]
        assert_array_equal(joined.run({"x": x})["y"], expected)
        joined.run({"x": x}, out={"y": x})
        assert_array_equal(x, expected)
    assert joined_kernels(joined, normal(1, 4001, 136)) == 3


def test_a_group_behind_a_size_from_data(compile_both):
    nodes = """s = ReduceSum<keepdims = 0>(x, axis)  m = Greater(s, zero)
        k = Compress<axis = 0>(x, m)  a = MatMul(k, up)  g = Tanh(a)  y = MatMul(g, down)"""
    weights = {"up": normal(24, 300), "down": normal(300, 24), "axis": [1], "zero": np.float32(0)}
    joined, apart = compile_both(graph(["n", 24], nodes, **weights))
    for rows in 10, 5000:
        x = normal(rows, 24)
        assert_array_equal(joined.run({"x": x})["y"], apart.run({"x": x})["y"])
    assert joined_kernels(joined, x) == 2


def test_explain_shows_the_groups(tmp_path):
    onnx.save(perceptron([4000, 136]), file := tmp_path / "model.onnx")
    assert "group     reduce, product, product_1 run as one" in cli("explain", file)
    report = json.loads(cli("explain", file, "--json"))
    (group,) = report["groups"]
    assert [report["after"][step]["label"] for step in group] == ["reduce", "product", "product_1"]
