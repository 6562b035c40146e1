"""Small ONNX models that the tests of both tools use."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper


def save(path, nodes, inputs, outputs, weights=None, **options):
    graph = helper.make_graph(
        nodes,
        path.stem,
        [helper.make_tensor_value_info(*info) for info in inputs],
        [helper.make_tensor_value_info(*info) for info in outputs],
        [numpy_helper.from_array(array, name) for name, array in (weights or {}).items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, path, **options)
    return path


@pytest.fixture
def table():
    return np.random.default_rng(0).normal(size=(1000, 8)).astype(np.float32)


def save_embedding(path, table, **options):
    return save(
        path,
        [
            helper.make_node("Gather", ["table", "ids"], ["rows"], name="embeddings/Gather"),
            helper.make_node("Mul", ["rows", "scale"], ["scaled"], name="embeddings/Mul"),
        ],
        [("ids", TensorProto.INT64, ["batch", "seq"]), ("scale", TensorProto.FLOAT, [8])],
        [(name, TensorProto.FLOAT, ["batch", "seq", 8]) for name in ("scaled", "rows")],
        {"table": table},
        **options,
    )


@pytest.fixture
def embedding(tmp_path, table):
    """rows = table[ids] and scaled = rows * scale."""
    return save_embedding(tmp_path / "embedding.onnx", table)


@pytest.fixture
def external_embedding(tmp_path, table):
    """The same, with the table in weights.bin."""
    path = tmp_path / "external.onnx"
    return save_embedding(path, table, save_as_external_data=True, location="weights.bin")


@pytest.fixture
def reshape(tmp_path):
    """A model whose input `shape` decides a shape."""
    return save(
        tmp_path / "reshape.onnx",
        [helper.make_node("Reshape", ["x", "shape"], ["y"])],
        [("x", TensorProto.FLOAT, [6]), ("shape", TensorProto.INT64, [2])],
        [("y", TensorProto.FLOAT, [None, None])],
    )


@pytest.fixture
def summing(tmp_path):
    """A model that is compiled for each value of its input `axes`."""
    return save(
        tmp_path / "summing.onnx",
        [helper.make_node("ReduceSum", ["x", "axes"], ["y"])],
        [("x", TensorProto.FLOAT, [2, 3]), ("axes", TensorProto.INT64, [1])],
        [("y", TensorProto.FLOAT, [None, None])],
    )


@pytest.fixture
def unsupported(tmp_path):
    """A model, and a pattern for each line that its error must have."""
    path = save(
        tmp_path / "unsupported.onnx",
        [
            helper.make_node("Magic", ["x"], ["a"], name="first"),
            helper.make_node("Neg", ["x"], ["b"], name="fine"),
            helper.make_node("StringSplit", ["b"], ["c"], name="second"),
        ],
        [("x", TensorProto.FLOAT, [2, 2, 2])],
        [("a", TensorProto.FLOAT, None), ("c", TensorProto.FLOAT, None)],
    )
    return path, [r'"first" \(Magic, opset 17\)', r'"second" \(StringSplit, opset 17\)']
