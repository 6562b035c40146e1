"""Small models for the tests of sessions, and the comparison with ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime

onnxruntime.disable_telemetry_events()

X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2


def parse(graph):
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 1]> {graph}'
    )


def to_bytes(graph):
    return parse(graph).SerializeToString()


AFFINE = to_bytes("""
    affine (float[n, 3] x) => (float[n, 3] y, float[n, 3] z) <float[3] w = {1, 2, 3}> {
        y = Mul(x, w)
        z = Relu(x)
    }""")
Y, Z = X * np.float32([1, 2, 3]), np.maximum(X, 0)

OVERRIDABLE = to_bytes("""
    overridable (float[n, 3] x, float[3] w) => (float[n, 3] y) <float[3] w = {1, 2, 3}> {
        y = Mul(x, w)
    }""")


def described(arguments):
    return [(each.name, each.type, each.shape) for each in arguments]


def assert_same(actual, expected):
    """Equal values in equal forms, down to the types and the order of a dict's keys."""
    assert type(actual) is type(expected)
    if isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(actual, expected, strict=True)
    elif isinstance(expected, dict):
        assert_same(list(actual.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    else:
        assert actual == expected
