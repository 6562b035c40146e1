"""What `precision` narrows and what it leaves alone, against NumPy in f64."""

import subprocess

import numpy as np
import onnx
import pytest
from test_halves import STEP, TYPES

import tenweld
from codegen.test_kernels import attention, expected_attention, normal
from commands import cli

every_type = pytest.mark.parametrize("precision", TYPES)


def two_layers(first, second):
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 20]>
        g (float[m, {len(first)}] x) => (y) {{ h = MatMul(x, first)  y = MatMul(h, second) }}""")
    model.graph.initializer.extend(
        map(onnx.numpy_helper.from_array, [first, second], ["first", "second"])
    )
    return model.SerializeToString()


@every_type
@pytest.mark.opencl_sample(0)
def test_rounds_operands_and_activations_only(device, precision):
    def rounded(array):
        return array.astype(np.float32).astype(TYPES[precision]).astype(np.float64)

    # These sums are exact in f32, in any order. Their terms and results are not in 16 bits.
    rng = np.random.default_rng(0)
    x, second = (
        rng.integers(-3000, 3000, shape).astype(np.float32) for shape in [(9, 12), (20, 7)]
    )
    first = rng.integers(-1, 2, (12, 20)).astype(np.float32)
    second = np.where(np.eye(20, 7), second / 4096, 0)
    y = device.compile(two_layers(first, second), precision=precision).run({"x": x})["y"]
    expected = rounded(rounded(x) @ first) @ rounded(second)
    assert (expected != rounded(expected)).any()
    np.testing.assert_array_equal(y, expected.astype(np.float32), strict=True)


@every_type
@pytest.mark.opencl_sample(0)
@pytest.mark.parametrize("stores_scores", [False, True])
def test_mask_of_the_lowest_float_stays_finite(device, precision, stores_scores, tmp_path):
    text = attention("q, k", 8, 8)
    if stores_scores:  # Weights that are an output cannot be fused into attention.
        text = text.replace('["y"] %11 :', '["weights", "y"] %8, %11 : f32[h, q, k],')
    (tmp_path / "graph.mlir").write_text(text)
    q, k, v = normal(2, 5, 8), normal(2, 40, 8), normal(2, 40, 8)
    mask = np.where(np.tri(5, 40, -1), 0, np.finfo(np.float32).min).astype(np.float32)
    model = device.compile(tmp_path / "graph.mlir", precision=precision)
    y = model.run({"q": q, "k": k, "v": v, "mask": mask})["y"]
    np.testing.assert_allclose(y, expected_attention(q, k, v, mask), atol=4 * STEP[precision])
    np.testing.assert_allclose(y[:, 0], v.mean(1), atol=STEP[precision])


@every_type
def test_check_allows_for_it(precision, tmp_path):
    (tmp_path / "model.onnx").write_bytes(two_layers(normal(40, 30), normal(30, 20)))
    command = ["check", tmp_path / "model.onnx", f"--precision={precision}"]
    assert "agrees" in cli(*command)
    strict = subprocess.run(
        ["tenweld", *command, "--rtol=1e-5"], capture_output=True, text=True, check=False
    )
    assert "DIFFERS" in strict.stdout


def test_tf32_narrows_nothing_on_the_cpu():
    source, inputs = two_layers(normal(40, 30), normal(30, 20)), {"x": normal(5, 40)}
    results = [tenweld.compile(source, precision=name).run(inputs)["y"] for name in [None, "tf32"]]
    np.testing.assert_array_equal(*results)


def test_unknown_name_is_refused():
    with pytest.raises(tenweld.UsageError, match='unknown precision "fp16"; choose f32, tf32, bf'):
        tenweld.compile(two_layers(normal(2, 2), normal(2, 2)), precision="fp16")
