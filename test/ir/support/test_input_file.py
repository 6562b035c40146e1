"""A large model is read in pieces, and a compiled model does not depend on its file."""

import numpy as np
import onnx
import pytest

import tenweld
from passes.simplify.test_quantize_products import errors, model_of


@pytest.mark.parametrize("is_external", [False, True])
def test_weights_outlive_their_file(is_external, tmp_path):
    """Three pieces of 16 MiB hold the weights. The call with `b` compiles the model again."""
    rng = np.random.default_rng(0)
    u, v = rng.standard_normal((2, 1024, 4500), np.float32)
    nodes = "p = MatMul(x, u)  q = MatMul(x, v)  s = Add(p, q)  y = Add(s, b)"
    source = model_of("float[m, 1024] x, float[1] b", nodes, u=u, v=v, b=np.zeros(1, np.float32))
    source = onnx.load_from_string(source)
    onnx.save(source, tmp_path / "model.onnx", save_as_external_data=is_external, location="data")
    model = tenweld.compile(tmp_path / "model.onnx", precision="int8")
    for file in tmp_path.iterdir():
        file.write_bytes(b"")

    x = rng.standard_normal((3, 1024), np.float32)
    expected = x.astype(np.float64) @ (u + v)
    assert errors(model.run({"x": x})["y"], expected, 1).max() < 0.02
    b = np.full(1, 50, np.float32)
    assert errors(model.run({"x": x, "b": b})["y"], expected + b, 1).max() < 0.02
