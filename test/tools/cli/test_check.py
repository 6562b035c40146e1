"""`tenweld check` on roundings that flip at ties, and what it says when no kernel departs."""

import json
import subprocess

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from commands import emit

WIDTH = 4


def check(path, *options):
    result = subprocess.run(["tenweld", "check", path, *options], capture_output=True, text=True)
    assert result.returncode in (0, 1), result.stderr
    return result.returncode == 0, result.stdout


def save(path, graph, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    onnx.save(model, path)
    return path


def quantised(folder, outputs="y", more=""):
    """Two layers as ONNX Runtime's dynamic quantiser writes them.

    The subtraction gives the last bit of `Sigmoid` the weight that the error of a long sum has.
    """
    layers = "".join(
        f"""small{n} = LayerNormalization(h{n}, gain)
            gate{n} = Sigmoid(small{n})
            t{n} = Sub(gate{n}, half)
            q{n}, scale{n}, zero{n} = DynamicQuantizeLinear(t{n})
            sums{n} = MatMulInteger(q{n}, w, zero{n})
            real{n} = Cast<to = 1>(sums{n})
            h{n + 1} = Mul(real{n}, scale{n}) """
        for n in range(2)
    )
    text = f"g (float[n, {WIDTH}] h0) => ({outputs}) {{ {layers} y = Identity(h2) {more} }}"
    w = np.random.default_rng(0).integers(-127, 128, (WIDTH, WIDTH), np.int8)
    return save(
        folder / "model.onnx",
        text,
        w=w,
        gain=np.full(WIDTH, 0.02, np.float32),
        half=np.float32(0.5),
    )


# Enough for several roundings to flip.
MANY = "--size=n=8000"

# This stands in for a fault: the remainder magnifies the last bit of `Exp` beyond the tolerance.
MAGNIFIED = """
    powers = Exp(h0)
    factor = Constant<value_float = 1e5>()
    one = Constant<value_float = 1.0>()
    large = Mul(powers, factor)
    noise = Mod<fmod = 1>(large, one)
"""


def test_a_right_quantised_model_passes(tmp_path):
    passed, text = check(quantised(tmp_path), MANY, "--json")
    assert passed
    assert json.loads(text)["flipped_roundings"] > 0


def test_in_ir_text_a_flip_is_a_difference_but_no_fault_of_a_pass(tmp_path):
    (tmp_path / "model.mlir").write_text(emit(quantised(tmp_path), "graph"))
    passed, text = check(tmp_path / "model.mlir", MANY)
    assert not passed
    assert "they explain every difference" in text
    assert "first pass" not in text


def test_flips_excuse_no_other_error_and_get_no_pass_blamed(tmp_path):
    passed, text = check(quantised(tmp_path, "y, noise", MAGNIFIED), MANY, "--json")
    report = json.loads(text)
    assert not passed
    assert [output["agrees"] for output in report["outputs"]] == [True, False]
    assert report["culprit"]["pass"] is None


def test_a_rounding_of_a_wrong_number_is_no_tie(tmp_path):
    text = f"g (float[n, 4] h0) => (y) {{ {MAGNIFIED} y = QuantizeLinear(noise, step, zero) }}"
    path = save(tmp_path / "model.onnx", text, step=np.float32(0.01), zero=np.int8(0))
    passed, text = check(path, "--size=n=1000")
    assert not passed
    assert "flip" not in text


def test_a_large_error_is_not_put_down_to_small_ones(tmp_path):
    path = save(tmp_path / "model.onnx", f"g (float[n, 4] h0) => (noise) {{ {MAGNIFIED} }}")
    passed, text = check(path, "--size=n=1000", "--disable=fuse")
    assert not passed
    assert "on its own operands; the error is large" in text
    assert "add up" not in text


def test_int8_is_held_to_the_quantised_graph_and_measured_against_f32(tmp_path):
    nodes = "a = MatMul(x, w) b = Tanh(a) c = MatMul(b, w) d = Tanh(c) y = MatMul(d, w)"
    w = np.random.default_rng(0).standard_normal((64, 64), np.float32) / 8
    path = save(tmp_path / "model.onnx", f"g (float[n, 64] x) => (y) {{ {nodes} }}", w=w)
    passed, text = check(path, "--size=n=1000", "--precision=int8", "--json")
    assert passed
    distance = json.loads(text)["outputs"][0]["distance"]
    assert 0.003 < distance["relative_error"] < 0.03
    assert distance["cosine"] == pytest.approx(1 - distance["relative_error"] ** 2 / 2, abs=1e-5)


def test_a_dimension_named_as_a_sum_gets_that_size(tmp_path):
    inputs = 'float["past + new"] mask, float[past] a, float[new] b'
    nodes = "both = Concat<axis = 0>(a, b) y = Mul(both, mask)"
    passed, text = check(
        save(tmp_path / "m.onnx", f"g ({inputs}) => (y) {{ {nodes} }}"), "--size=new=2"
    )
    assert passed
    assert "y: f32[9] agrees" in text
