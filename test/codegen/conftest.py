"""A small model with plain and packed weights, a guard and a fault site."""

import dataclasses
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper

from commands import cli

TEXT = """<ir_version: 10, opset_import: ["": 17]>
lookup (int64[seq] ids) => (float[seq, 40] y, float[?] flat) {
    zero = Constant<value_ints = [0]>()
    length = Shape(ids)
    used = Slice(positions, zero, length)
    rows = Gather(table, ids)
    sum = Add(rows, used)
    product = MatMul(sum, matrix)
    y = Tanh(product)
    all = Constant<value_ints = [-1]>()
    flat = Reshape(sum, all)
}"""


@dataclasses.dataclass
class Lookup:
    path: Path
    weights: dict

    def check(self, model, length=5):
        """Compares a run with NumPy, and returns its outputs."""
        ids = np.arange(length) * 7 % 500
        outputs = model.run({"ids": ids})
        total = self.weights["table"][ids] + self.weights["positions"][:length]
        np.testing.assert_array_equal(outputs["flat"], total.ravel())
        np.testing.assert_allclose(outputs["y"], np.tanh(total @ self.weights["matrix"]), atol=1e-5)
        return outputs


@pytest.fixture(scope="session")
def make_lookup(tmp_path_factory):
    def make(seed):
        rng = np.random.default_rng(seed)
        shapes = {"table": (500, 32), "positions": (16, 32), "matrix": (32, 40)}
        weights = {name: rng.normal(0, 0.3, shape).astype("f") for name, shape in shapes.items()}
        model = onnx.parser.parse_model(TEXT)
        for node in model.graph.node:
            node.name = f"make_{node.output[0]}"
        model.graph.initializer.extend(numpy_helper.from_array(w, n) for n, w in weights.items())
        path = tmp_path_factory.mktemp("lookup") / "lookup.onnx"
        onnx.save(model, path)
        return Lookup(path, weights)

    return make


@pytest.fixture(scope="session")
def lookup(make_lookup):
    return make_lookup(0)


@pytest.fixture(scope="session")
def twm(lookup):
    """The bytes of the model's file."""
    path = lookup.path.with_suffix(".twm")
    cli("compile", lookup.path, "-o", path)
    return path.read_bytes()
