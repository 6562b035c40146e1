"""f32 weights that 16 bits hold exactly are kept in 16 bits."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import numpy_helper

import tenweld

K, N = 520, 1030


def weight(dtype, seed=0):
    return np.random.default_rng(seed).normal(size=(K, N)).astype(dtype).astype(np.float32)


def products(rows, *weights, more=""):
    names = [f"y{number}" for number in range(len(weights))]
    nodes = " ".join(f"y{number} = MatMul(x, w{number})" for number in range(len(weights)))
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 20]>
        g (float[{rows}, {K}] x) => ({", ".join(names)}) {{ {nodes} {more} }}"""
    )
    for number, each in enumerate(weights):
        model.graph.initializer.append(numpy_helper.from_array(each, f"w{number}"))
    return model


def bytes_per_element(model, path):
    model.save(path)
    return round(path.stat().st_size / (K * N))


def test_each_weight_gets_a_type_that_changes_no_element(tmp_path):
    weights = [weight(ml_dtypes.bfloat16), weight(np.float16), weight(np.float16, seed=1)]
    weights[0][0, :2] = 2.0**-130, 2.0**100
    weights[1][0, :2] = 2.0**-24, 65504
    weights[2][-1, -1] = 1 + 2.0**-11
    model = tenweld.compile(products("rows", *weights))
    assert bytes_per_element(model, tmp_path / "m.twm") == 2 + 2 + 4
    for each in model, tenweld.load(tmp_path / "m.twm"):
        for rows in np.s_[:1], np.s_[-3:], np.s_[:]:
            results = each.run({"x": np.eye(K, dtype=np.float32)[rows]})
            for result, expected in zip(results.values(), weights, strict=True):
                assert_array_equal(result, expected[rows])


@pytest.mark.parametrize(("rows", "size"), [(1, 2), (500, 4)])
def test_only_few_rows_gain(tmp_path, rows, size):
    model = tenweld.compile(products(rows, weight(ml_dtypes.bfloat16)))
    assert bytes_per_element(model, tmp_path / "m.twm") == size


def test_another_reader_still_finds_the_f32_weight():
    w = weight(ml_dtypes.bfloat16)
    source = products("rows", w, more="i = ArgMax<axis = 1, keepdims = 0>(x)  z = Gather(w0, i)")
    source.graph.output.add().name = "z"
    results = tenweld.compile(source).run({"x": np.eye(K, dtype=np.float32)[5:9]})
    assert_array_equal(results["y0"], w[5:9])
    assert_array_equal(results["z"], w[5:9])
