"""OpenCL has no generator for quantised weights, so its tiled product evaluates their formula."""

import pytest

import tenweld
from codegen.gpu.weight_cases import CASES
from devices import OPENCL

pytestmark = pytest.mark.devices(*OPENCL)


@pytest.mark.opencl_sample(2)
@pytest.mark.parametrize("kind", ["f32", "f16"])
@pytest.mark.parametrize("case", CASES)
def test_tiled_product_decodes_weights(case, kind, device, tmp_path):
    model = tenweld.compile(CASES[case].save(kind, tmp_path), device.name)
    CASES[case].check(model, kind, [(2, 35), (1, 1)])
