"""A concat of many tensors is one launch on CUDA, and is done in steps elsewhere."""

import pytest

from codegen.gpu.common.test_thin_shapes import concat
from commands import emit


@pytest.mark.parametrize(("device", "launches"), [("cuda", 1), ("opencl", 14), ("cpu", 14)])
def test_launches(device, launches, tmp_path):
    (path := tmp_path / "graph.mlir").write_text(concat(200))
    assert emit(path, "kernels", f"--device={device}").count("tw.launch") == launches
