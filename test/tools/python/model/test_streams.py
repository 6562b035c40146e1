"""The package's side of DLPack and of streams, in a process with the fake CUDA driver.

That driver's kernels do nothing here. test_gpu_tensors.py checks values, on a real GPU.
"""

import ctypes
import os
import subprocess
import sys
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

import tenweld

PER_THREAD_STREAM = 2
INPUTS = {"ids": np.zeros((2, 3), np.int64), "scale": np.ones(8, np.float32)}


class Foreign:
    """Another library's tensor, from before DLPack had versions."""

    def __init__(self, array):
        self.array, self.shape, self.streams = array, array.shape, []
        self.__dlpack_device__ = array.__dlpack_device__

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return self.array.__dlpack__(stream=-1)


class Transposed(Foreign):
    """The transpose of a 4 × 4 tensor."""

    STRIDES = (ctypes.c_int64 * 2)(1, 4)
    # Where a DLTensor has its pointer to them.
    STRIDES_OFFSET = 32

    def __dlpack__(self, stream=None):
        capsule = super().__dlpack__(stream)
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        strides = ctypes.c_void_p.from_address(tensor + self.STRIDES_OFFSET)
        strides.value = ctypes.addressof(self.STRIDES)
        return capsule


def check_jit():
    square = tenweld.jit(lambda x: x @ x)
    host = np.ones((4, 4), np.float32)
    model = tenweld.compile(square.trace(host), "cuda")
    x, y = (model.enqueue({"x": host}).wait()["result"] for _ in range(2))
    for given in x, Transposed(x):
        assert repr(square(given)) == "GpuArray(float32, (4, 4), cuda:0)"
        for out in x, y, Transposed(x), Transposed(y), host, host.T:
            assert square(given, out=out) is out
    assert square.cache_info().misses == 1
    assert square(host, out=y) is y
    with pytest.raises(tenweld.UsageError, match="overlap"):
        tenweld.jit(lambda x: (x, -x))(x, out=(y, Transposed(y)))


def check_outputs(embedding):
    model = tenweld.compile(embedding, "cuda")
    run = model.enqueue(INPUTS)
    rows = run.outputs["rows"]
    assert list(run.wait()) == ["scaled", "rows"]
    assert run.done()
    assert repr(rows) == "GpuArray(float32, (2, 3, 8), cuda:0)"
    assert "dltensor_versioned" in repr(rows.__dlpack__(stream=1, max_version=(1, 0)))
    with pytest.raises(BufferError):
        rows.__dlpack__(dl_device=(1, 0))

    given = Foreign(rows)
    assert model.run(INPUTS, out={"rows": given})["rows"] is given
    with pytest.raises(tenweld.UsageError, match=r"its array in out is f32\[2, 3, 8\]"):
        model.run({**INPUTS, "ids": [[1]]}, out={"rows": given})
    with pytest.raises(tenweld.InputError, match='"scale" has the wrong rank'):
        model.run({**INPUTS, "scale": given})


def check_streams_and_lifetimes(reshape):
    model = tenweld.compile(reshape, "auto")
    inputs = {"x": np.ones(6, np.float32), "shape": [6, -1]}
    x = Foreign(model.enqueue({**inputs, "shape": [3, 2]}).wait()["y"])
    for stream in [
        None,
        0,
        SimpleNamespace(cuda_stream=PER_THREAD_STREAM),
        SimpleNamespace(ptr=PER_THREAD_STREAM),
        SimpleNamespace(__cuda_stream__=lambda: (0, PER_THREAD_STREAM)),
    ]:
        model.enqueue({**inputs, "shape": [3, 2]}, {"y": x}, stream)
    assert x.streams == [1, 1, 2, 2, 2]
    with pytest.raises(tenweld.UsageError, match="stream must be a CUDA stream"):
        model.enqueue(inputs, stream="default")

    held = weakref.ref(inputs["x"])
    model.enqueue({"x": inputs.pop("x"), "shape": [6, 1]})
    assert held() is not None
    model.enqueue({"x": [0] * 6, "shape": [6, 1]})
    assert held() is None


def check_values_that_decide_an_axis(summing, identity):
    axes = tenweld.compile(identity, "cuda").enqueue({"x": [1]}).wait()["y"]
    model, x = tenweld.compile(summing, "cuda"), np.ones((2, 3))
    for call in (model.run, model.output_shapes):
        with pytest.raises(tenweld.InputError, match='"axes" decide a rank or an axis'):
            call({"x": x, "axes": axes})
        assert model.enqueue({"x": x, "axes": [1]}).wait()["y"].shape == (2, 1)


def check_a_loop_whose_value_grows():
    text = """<ir_version: 10, opset_import: ["": 20]> g (float[n] x, int64 steps) => (y) {
        y = Loop(steps, "", x) <body = b (i, c, v) => (c, u) { u = Concat<axis = 0>(v, v) }> }"""
    model = tenweld.compile(onnx.parser.parse_model(text), "cuda")
    for steps in 3, 0, 12, 3:
        inputs = {"x": np.ones(5), "steps": steps}
        assert model.run(inputs)["y"].shape == (5 << steps,)
        assert model.enqueue(inputs).wait()["y"].shape == (5 << steps,)
    assert model.compilations == 1


def test_with_the_fake_driver(embedding, reshape, summing, tmp_path):
    identity = tmp_path / "identity.mlir"
    identity.write_text('tw.graph(%x: i64[1]) { tw.output ["y"] %x : i64[1] }')
    driver = Path(tenweld.__file__).parents[2] / "test" / "fake-cuda"
    if not driver.is_dir():
        pytest.skip("this build has no fake driver")
    environment = {**os.environ, "LD_LIBRARY_PATH": str(driver)}
    command = [sys.executable, __file__, embedding, reshape, summing, identity]
    subprocess.run(command, env=environment, check=True)


@pytest.mark.devices("cpu", "opencl-c")
def test_other_devices_refuse_streams(embedding, device):
    place = "the CPU" if device.is_cpu else device.name
    with pytest.raises(tenweld.UsageError, match=f"need a model on a CUDA device.* {place}$"):
        device.compile(embedding).enqueue(INPUTS)


if __name__ == "__main__":
    check_outputs(sys.argv[1])
    check_jit()
    check_streams_and_lifetimes(sys.argv[2])
    check_values_that_decide_an_axis(*sys.argv[3:])
    check_a_loop_whose_value_grows()
