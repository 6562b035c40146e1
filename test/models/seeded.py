"""Builds models from ONNX's text syntax and seeded weights."""

import numpy as np
import onnx
import onnxruntime


class Weights:
    """Each call adds an initializer, and returns its name."""

    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.tensors = []

    def __call__(self, *shape, mean=0.0, deviation=0.1):
        return self.given(self.rng.normal(mean, deviation, shape).astype(np.float32))

    def given(self, value):
        self.tensors.append(
            onnx.numpy_helper.from_array(np.asarray(value), f"w{len(self.tensors)}")
        )
        return self.tensors[-1].name

    def make_model(self, inputs, outputs, nodes, opset=20):
        """Each node is named after its first output."""
        model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": {opset}]>
            seeded ({", ".join(inputs)}) => ({", ".join(outputs)}) {{ {nodes} }}""")
        model.graph.initializer.extend(self.tensors)
        for node in model.graph.node:
            node.name = node.output[0]
        return model.SerializeToString()


def reference(source):
    """Runs the model with ONNX Runtime, from a dict to a dict."""
    session = onnxruntime.InferenceSession(source)
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def assert_close(actual, expected, tolerance=1e-4):
    assert list(actual) == list(expected)
    for name, value in expected.items():
        np.testing.assert_allclose(
            actual[name], value, rtol=0, atol=tolerance, equal_nan=False, strict=True, err_msg=name
        )
