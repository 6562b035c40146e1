"""Kernels that meet the faults of PoCL's compiler, which runtime/gpu/opencl/Pocl.cpp shows.

Each runs in a process of its own, since a fault may corrupt the heap or never end.
"""

import os

import pytest

import tenweld
from commands import cli

pytestmark = pytest.mark.devices("opencl-c")

# The first total is still needed when the second has taken its place in local memory.
TWO_TOTALS = """tw.graph(%x: f32[1, 12]) {
  %sum = tw.reduce add %x over [1] : f32[1, 12] -> f32[1, 1]
  %squares = tw.map mul %x, %x : f32[1, 12]
  %energy = tw.reduce add %squares over [1] : f32[1, 12] -> f32[1, 1]
  %centred = tw.map sub %x, %sum : f32[1, 12], f32[1, 1] -> f32[1, 12]
  %y = tw.map mul %centred, %energy : f32[1, 12], f32[1, 1] -> f32[1, 12]
  tw.output ["y"] %y : f32[1, 12]
}"""

# After the last barrier, few of the threads have a result to store.
SMALL_PRODUCT = """tw.graph(%x: f32[6, 7]) {
  %t = tw.transpose %x [1, 0] : f32[6, 7] -> f32[7, 6]
  %y = tw.matmul %x, %t : f32[6, 7], f32[7, 6] -> f32[6, 6]
  tw.output ["y"] %y : f32[6, 6]
}"""

# One group computes the product, and another fills the border.
PADDED_PRODUCT = """tw.graph(%a: f32[63, 8], %b: f32[2, 8]) {
  %t = tw.transpose %b [1, 0] : f32[2, 8] -> f32[8, 2]
  %product = tw.matmul %a, %t : f32[63, 8], f32[8, 2] -> f32[63, 2]
  %border = tw.constant f32 = -1.0
  %y = tw.pad %product with %border before [3, 0] : f32[63, 2], f32 -> f32[66, 2]
  tw.output ["y"] %y : f32[66, 2]
}"""

# Each group has other operands in its local memory, and there are enough groups to overlap.
MANY_GROUPS = """tw.graph(%a: f32[200, 3, 4, 8], %b: f32[200, 3, 8, 6]) {
  %y = tw.matmul %a, %b : f32[200, 3, 4, 8], f32[200, 3, 8, 6] -> f32[200, 3, 4, 6]
  tw.output ["y"] %y : f32[200, 3, 4, 6]
}"""

GRAPHS = {
    "two_totals": TWO_TOTALS,
    "small_product": SMALL_PRODUCT,
    "padded_product": PADDED_PRODUCT,
    "many_groups": MANY_GROUPS,
}


@pytest.mark.parametrize("name", GRAPHS)
def test_results_are_right_with_no_variable_set(name, device, tmp_path):
    (tmp_path / "graph.mlir").write_text(GRAPHS[name])
    assert "agrees" in cli("check", tmp_path / "graph.mlir", *device.options, timeout=60)


def test_spirv_is_refused_by_name(device, tmp_path):
    (gpu,) = (gpu for gpu in tenweld.info().gpus if gpu.device == device.name)
    if "PoCL" not in gpu.driver:
        pytest.skip("the driver is not PoCL")
    (tmp_path / "graph.mlir").write_text(TWO_TOTALS)
    environment = {**os.environ, "TENWELD_OPENCL_LANGUAGE": "spirv"}
    error = cli("check", tmp_path / "graph.mlir", *device.options, status=1, env=environment)
    takes_spirv = "SPIR-V" in gpu.driver
    assert ("PoCL gives wrong results" if takes_spirv else "does not take SPIR-V") in error
