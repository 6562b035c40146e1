"""A child of `fork` never calls a GPU's driver that its parent opened, since that may hang."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.devices("cuda", "opencl-c", "opencl-spirv")

PRELUDE = """
import gc, os, signal, sys, traceback
import numpy as np, pytest, tenweld

DEVICE = sys.argv[1]
GRAPH = "tw.graph(%x: f32[n]) { %y = tw.map neg %x : f32[n]  tw.output [\\"y\\"] %y : f32[n] }"
with open("graph.mlir", "w") as file:
    file.write(GRAPH)

def check(model):
    x = np.arange(5, dtype=np.float32)
    np.testing.assert_array_equal(model.run({"x": x})["y"], -x)

def refused():
    return pytest.raises(tenweld.Error, match="child of fork.*spawn")

def in_child(body):
    child = os.fork()
    if child == 0:
        signal.alarm(20)
        try:
            body()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""

SCRIPTS = {
    "inherited_model": """
models = [tenweld.compile("graph.mlir", device=device) for device in (DEVICE, "auto")]
for each in range(2):
    check(models[each])
models[0].save("model.twm")

def body():
    with refused():
        check(models[0])
    with refused():
        models[0].save("other.twm")
    with refused():
        tenweld.load("model.twm")
    check(models[1])
    models.clear()
    gc.collect()

in_child(body)
check(models[0])
""",
    "driver_that_was_only_listed": """
tenweld.info()

def body():
    with refused():
        check(tenweld.compile("graph.mlir", device=DEVICE))
    if DEVICE.startswith("opencl"):
        with refused():
            tenweld.run_opencl("kernel void f(global int *x) {}", np.zeros(1, "i"), device=DEVICE)
    assert all("child of fork" in gpu.problem for gpu in tenweld.info().gpus)
    check(tenweld.compile("graph.mlir", device="auto"))
    assert tenweld.last_run().device == "cpu"

in_child(body)
in_child(lambda: in_child(body))
""",
    "driver_that_the_child_opens": """
check(tenweld.compile("graph.mlir"))
in_child(lambda: check(tenweld.compile("graph.mlir", device=DEVICE)))
""",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_child_of_fork(name, device, tmp_path):
    command = [sys.executable, "-c", PRELUDE + SCRIPTS[name], device.name]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=120)
    assert result.returncode == 0, result.stderr
