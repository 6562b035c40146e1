"""Writes the files that a fuzzer starts from: `python seeds.py TARGET FOLDER`."""

import io
import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

ROOT = Path(__file__).resolve().parents[2]
NODE_TESTS = ROOT / ".venv" / "onnx-node-cases"
# A larger ONNX file is slower to import, and seldom reaches other code.
MOST_BYTES = 3000

# What the node tests lack: functions, nested graphs and arithmetic on symbolic shapes.
MODELS = [
    """g (float[n, 4] x, bool c) => (y) {
        a = local.Twice<k = 2.0>(x)
        y = If(c) <then_branch = t () => (u) { u = local.Twice(a) },
                   else_branch = e () => (v) { v = Neg(a) }> }
    <domain: "local", opset_import: ["": 20]>
    Twice <k: float = 1.0> (p) => (q) { f = Constant<value_float: float = @k>()  q = Mul(p, f) }""",
    """g (float[n, m] x) => (y) <int64 zero = {0}, int64 two = {2}, int64[1] one = {1}> {
        s = Shape(x)  n = Gather(s, zero)  h = Div(n, two)  r = Range(zero, h, two)
        e = Unsqueeze(r, one)  d = Mul(s, one)  t = Tile(e, d)  p = Concat<axis = 0>(s, d)
        q = Pad(t, p)  y = Slice(q, one, one) }""",
    """g (float[n, 3] x, float[3] h) => (l, y) {
        l, y = Scan<num_scan_inputs = 1, body = b (s, i) => (t, o) {
            t = Add(s, i)  o = Tanh(t) }>(h, x) }""",
    """g (float[t, n, 2] x, float[1, 2, 2] w, int64[n] i) => (y) {
        r = RNN<hidden_size = 2>(x, w, w)  y = Gather(r, i) }""",
    "g (float[n, 128] x, float[128, 128] w) => (y) { y = MatMul(x, w) }",
]


def written_models():
    header = '<ir_version: 10, opset_import: ["": 20, "local": 1]>'
    for text in MODELS:
        model = onnx.parser.parse_model(header + text)
        # The mutator edits elements as bytes.
        for tensor in model.graph.initializer:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))
        yield model


def forms_of(test):
    """A node test with constant operands, and with symbolic shapes. Neither declares outputs."""
    for is_symbolic in False, True:
        model = onnx.load(test / "model.onnx")
        for output in model.graph.output:
            output.ClearField("type")
        for number, port in enumerate(model.graph.input):
            tensor = onnx.load_tensor(test / "test_data_set_0" / f"input_{number}.pb")
            if (number > 0 or not is_symbolic) and np.prod(tensor.dims) <= 16:
                array = numpy_helper.to_array(tensor)
                model.graph.initializer.append(numpy_helper.from_array(array, port.name))
            elif is_symbolic:
                for dim in port.type.tensor_type.shape.dim:
                    dim.dim_param = f"d{dim.dim_value}"
        constants = {tensor.name for tensor in model.graph.initializer}
        inputs = [port for port in model.graph.input if port.name not in constants]
        model.graph.ClearField("input")
        model.graph.input.extend(inputs)
        yield model


def onnx_seeds():
    tests = sorted(path.parent for path in NODE_TESTS.glob("*/test_data_set_0"))
    for model in itertools.chain(written_models(), *map(forms_of, tests)):
        if model.ByteSize() <= MOST_BYTES:
            yield model.SerializeToString()


def numpy_seeds():
    arrays = [np.ones(shape, dtype) for shape in [(), (0, 2), (2, 3, 2)] for dtype in "?efdbQ"]
    arrays += [np.ones((2, 3), ">i4", order="F"), np.ones(2, "i1,f4"), np.array(["text"])]
    for array, major in zip(arrays, itertools.cycle([1, 2, 3])):
        np.lib.format.write_array(file := io.BytesIO(), array, (major, 0))
        yield file.getvalue()
    for save, count in itertools.product([np.savez, np.savez_compressed], range(3)):
        save(file := io.BytesIO(), *arrays[:count])
        yield file.getvalue()


def twm_seeds(folder):
    sources = [ROOT / "examples" / "rms_norm.mlir"]
    for number, model in enumerate(list(written_models())[2:]):
        sources.append(folder / f"{number}.onnx")
        onnx.save(model, sources[-1])
    targets = [[], ["--device=cuda", "--arch=sm_90a", "--precision=f16"], ["--device=opencl"]]
    for source, target in itertools.product(sources, targets):
        subprocess.run(["tenweld", "compile", source, "-o", folder / "a.twm", *target], check=True)
        yield (folder / "a.twm").read_bytes()


if __name__ == "__main__":
    target, folder = sys.argv[1], Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        seeds = {"onnx": onnx_seeds(), "numpy": numpy_seeds(), "twm": twm_seeds(Path(scratch))}
        for number, seed in enumerate(seeds[target]):
            (folder / f"seed-{number}").write_bytes(seed)
