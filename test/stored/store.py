"""Writes the files that a release stores, and its results, for test_stored_files.py.

Run it once for each release, with that release's package and command on the paths:

    python test/stored/store.py test/stored/Inputs/RELEASE

First extend the models to what the release has added to the formats. Never write a folder again.
"""

import lzma
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx.parser

import tenweld

CPUS = "x86-64-v2,x86-64-v3,x86-64-v4,aarch64"
# The targets of the kernel text. A file's name has the key.
TARGETS = {
    "cpu": ["--arch=x86-64-v3"],
    "opencl": ["--device=opencl"],
    "sm_80": ["--device=cuda", "--arch=sm_80"],
    "sm_90a": ["--device=cuda", "--arch=sm_90a"],
}


def pattern(*shape, dtype=np.float32):
    return (np.arange(np.prod(shape)) * 37 % 23 / 16 - 0.7).astype(dtype).reshape(shape)


def imported(name, text, **weights):
    """IR text refers to the large weights by their place in the ONNX file."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in weights.items())
    onnx.save(model, f"{name}.onnx")
    return tenweld.Graph.load(f"{name}.onnx")


def rows():
    """Two kernels, neither of which uses every input and dimension."""
    graph = tenweld.Graph()
    z, x = graph.input("z", "float32", "m"), graph.input("x", "float32", ("n", 12))
    graph.output("y", (x - x.sum(1, keepdims=True)) * (x * x).sum(1, keepdims=True))
    graph.output("minus", -z)
    return graph, {"z": pattern(3), "x": pattern(5, 12)}


def attention():
    """In f16, which tensor cores take. The slice of the positions needs a guard."""
    graph = imported(
        "attention",
        """g (int64[length] ids) => (float16[length, 64] x, float16[length, 64] keys) {
          x = Gather(table, ids)
          keys = MatMul(x, weights)
        }""",
        table=pattern(8, 64, dtype=np.float16),
        weights=pattern(64, 64, dtype=np.float16) / 8,
    )
    x, keys = graph.outputs.values()
    x = tenweld.layer_norm(x + graph.constant(pattern(8, 64, dtype=np.float16))[: x.shape[0]])
    graph.output("y", tenweld.attention(x[None], keys[None], x[None], causal=True))
    return graph, {"ids": np.array([3, 7, 0, 1, 5])}


def convolution():
    graph = imported(
        "convolution",
        """g (float[batch, 16, 8, 8] x) => (float[batch, 16, 4, 4] y) {
          sums = Conv <pads = [1, 1, 1, 1]> (x, weights, bias)
          features = Relu(sums)
          y = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (features)
        }""",
        weights=pattern(16, 16, 3, 3),
        bias=pattern(16),
    )
    return graph, {"x": pattern(2, 16, 8, 8)}


@tenweld.elementwise
def halvings(x):
    count = 0
    while x > 0.1:
        x = x / 2 if x < 0.5 else x - 0.25
        count += 1
    return count


def ordered():
    """A loop, a scatter, a scan, a sort and a scalar function."""
    graph = imported(
        "ordered",
        """g (float[4] first, float[steps, 4] x) => (float[4] last, float[steps, 4] states) {
          last, states = Scan <num_scan_inputs = 1, body = step (float[4] s, float[4] row)
              => (float[4] next, float[4] kept) { d = Sub(row, s) next = Abs(d) kept = Neg(d) }
          > (first, x)
        }""",
    )
    x, places = graph.inputs["x"], graph.input("places", "int64", ("steps", 4))
    graph.output("scattered", tenweld.put_along_axis(x, places, 2 * x, combine="add"))
    graph.output("sums", tenweld.concatenate([x.cumsum(0), tenweld.stop_gradient(x)], 1))
    graph.output("order", x.argsort(0, descending=True))
    graph.output("halvings", halvings(x))
    return graph, {
        "first": pattern(4),
        "x": pattern(6, 4),
        "places": np.arange(24).reshape(6, 4) % 3,
    }


def store_model(name, graph, inputs):
    source = f"{name}.graph.mlir"
    Path(source).write_text(str(graph))

    def compiled(file, *options):
        subprocess.run(["tenweld", "compile", source, "-o", file, *options], check=True)
        return Path(file)

    # The code for GPUs is long, and compresses well.
    twm = compiled(f"{name}.twm", "--device=auto", f"--arch={CPUS},sm_80,sm_90a")
    Path(f"{twm}.xz").write_bytes(lzma.compress(twm.read_bytes()))
    twm.unlink()
    seen = set()
    for target, options in TARGETS.items():
        text = compiled(f"{name}.{target}.mlir", "--emit=kernels", *options)
        schedules = set(re.findall(r"#tw\.\w+", text.read_text()))
        if schedules <= seen:
            text.unlink()
        seen |= schedules
    np.savez_compressed(f"{name}.inputs.npz", **inputs)
    np.savez_compressed(f"{name}.outputs.npz", **tenweld.compile(graph).run(inputs))
    # The release's interpreter confirms the results.
    subprocess.run(["tenweld", "check", source, f"--input={name}.inputs.npz"], check=True)


@tenweld.grad
def slope(x):
    return (x**3).sum()


def store_pickles():
    model = tenweld.compile(rows()[0], arch=["x86-64-v2", "x86-64-v3"], threads=1)
    Path("rows.pickle").write_bytes(pickle.dumps(model))

    x = [[1.0, 2.0], [0.5, -3.0]]
    calls = [
        (tenweld.jit(np.sum, static_argnames="axis", cache_size=3), {"axis": 1}),
        (tenweld.jit(tenweld.softmax, static_argnums=1, threads=1), {"axis": 0}),
        (tenweld.jit(tenweld.exp), {}),
        (tenweld.jit(tenweld.stop_gradient), {}),
        (slope, {}),
        (halvings, {}),
    ]
    results = [(f, x, options, f(np.array(x), **options).tolist()) for f, options in calls]
    Path("functions.pickle").write_bytes(pickle.dumps(results))

    profile = tenweld.Profile((tenweld.Launch("map", ("Neg",), 1e-6, 0, 24),), 64)
    records = [model.inputs, profile, tenweld.LastRun("cpu", None), tenweld.InputError("too long")]
    Path("records.pickle").write_bytes(pickle.dumps((records, repr(records))))

    # A pickled function may refer to any of them.
    public = {name: getattr(tenweld, name) for name in tenweld.__all__}
    Path("names.pickle").write_bytes(pickle.dumps(public))


if __name__ == "__main__":
    (folder,) = sys.argv[1:]
    os.mkdir(folder)
    os.chdir(folder)
    for model in (rows, attention, convolution, ordered):
        store_model(model.__name__, *model())
    store_pickles()
    # IR text has the absolute paths of its weights' files. A relative one starts from its folder.
    for text in Path().glob("*.mlir"):
        text.write_text(text.read_text().replace(f"{Path.cwd()}/", ""))
