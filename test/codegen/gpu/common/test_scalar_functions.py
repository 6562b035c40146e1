"""Every function of every type against the interpreter, on the values where languages differ."""

import numpy as np
import pytest

from codegen.gpu.gpu_graphs import DTYPES, every_function
from commands import cli


def edges(dtype):
    if dtype == np.bool_:
        return np.array([False, True])
    if np.issubdtype(dtype, np.integer):
        limits = np.iinfo(dtype)
        values = {limits.min, limits.min + 1, -7, -1, 0, 1, 2, 7, limits.max // 2 + 1, limits.max}
        return np.array(sorted(value for value in values if value >= limits.min), dtype)
    limits = np.finfo(dtype)
    positive = [0, limits.smallest_subnormal, 0.5, 1, 2.5, 300, 2.0**31, 2.0**64, np.inf]
    return np.array([*positive, *(-dtype(value) for value in positive), np.nan], dtype)


@pytest.mark.devices("cuda", "opencl-c", "opencl-spirv")
@pytest.mark.opencl_sample(2)
@pytest.mark.parametrize("dtype", DTYPES)
def test_edge_values(dtype, device, tmp_path):
    values = edges(DTYPES[dtype])
    x, y = (grid.ravel() for grid in np.meshgrid(values, values))
    inputs = {"x": x, "y": y, "d": y if dtype.startswith("f") else np.where(y == 0, ~y, y)}
    (tmp_path / "graph.mlir").write_text(every_function(dtype, "n"))
    command = ["check", tmp_path / "graph.mlir", *device.options]
    command += ["--atol=0", "--rtol=1e-14" if dtype == "f64" else "--rtol=1e-6"]
    for name, value in inputs.items():
        np.save(tmp_path / name, value)
        command.append(f"--input={name}={tmp_path / name}.npy")
    assert "agrees" in cli(*command)
