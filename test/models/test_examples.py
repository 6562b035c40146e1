"""The models in examples/."""

from pathlib import Path

import numpy as np
import onnxruntime

import tenweld

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def test_encoder_agrees_with_onnx_runtime():
    path = EXAMPLES / "encoder.onnx"
    inputs = {"x": np.random.default_rng(0).standard_normal((2, 37, 48), np.float32)}
    (expected,) = onnxruntime.InferenceSession(path).run(None, inputs)
    np.testing.assert_allclose(tenweld.compile(path).run(inputs)["y"], expected, atol=1e-5)


def test_rms_norm_is_one_kernel_that_writes_both_outputs():
    x, residual = np.random.default_rng(0).standard_normal((2, 5, 64), np.float32)
    inputs = {"x": x, "residual": residual}
    model = tenweld.compile(EXAMPLES / "rms_norm.mlir")
    outputs = model.run(inputs)

    total = x + residual
    np.testing.assert_array_equal(outputs["sum"], total)
    rms = np.sqrt(np.mean(total**2, axis=1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(outputs["normed"], total / rms, rtol=1e-5)
    assert len(model.profile(inputs).launches) == 1
