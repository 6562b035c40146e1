"""one_process.py MODEL ENGINE...: loads the engines in this order, and then runs each twice.

An engine is tenweld, onnxruntime, torch, or examples/jit/jit.cpp built as a shared library. Each
run prints the ends of the encoder's outputs, except PyTorch's, which checks its own.
"""

import ctypes
import importlib
import sys

MODEL, *NAMES = sys.argv[1:]
# A library loads as if it were linked in, so what it exports could displace a later one's.
ENGINES = {
    name: ctypes.CDLL(name, ctypes.RTLD_GLOBAL)
    if name.endswith(".so")
    else importlib.import_module(name)
    for name in NAMES
}

# Only now, so that it is the first engine that chooses the process's libstdc++.
import numpy as np  # noqa: E402

# The inputs of jit.cpp.
INPUTS = [
    (np.arange(np.prod(shape)) % 7).astype(np.float32).reshape(shape)
    for shape in [(1, 5, 48), (3, 100, 48)]
]


def show(outputs):
    for y in outputs:
        print(f"y: {y.flat[0]} ... {y.flat[-1]}", flush=True)


def run_tenweld(tenweld):
    model = tenweld.compile(MODEL, threads=2)
    show(model.run({"x": x})["y"] for x in INPUTS)


def run_onnxruntime(onnxruntime):
    session = onnxruntime.InferenceSession(MODEL)
    show(session.run(None, {"x": x})[0] for x in INPUTS)


def run_torch(torch):
    x = INPUTS[-1].reshape(-1, 48)
    np.testing.assert_array_equal(torch.from_numpy(x) @ torch.from_numpy(x).T, x @ x.T)


def run_library(library):
    assert library.main(2, (ctypes.c_char_p * 2)(b"jit", MODEL.encode())) == 0
    ctypes.CDLL(None).fflush(None)


RUNS = {"tenweld": run_tenweld, "onnxruntime": run_onnxruntime, "torch": run_torch}
for name in 2 * NAMES:
    RUNS.get(name, run_library)(ENGINES[name])
