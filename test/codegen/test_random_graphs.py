"""Compiled results of random graphs against the interpreter's."""

import subprocess

import pytest
from random_graph import RandomGraph


def tenweld(*arguments):
    result = subprocess.run(["tenweld", *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.opencl_sample(12)
@pytest.mark.parametrize("seed", range(240))
def test_random_graph(seed, device, tmp_path):
    graph = RandomGraph(seed)
    path = tmp_path / "graph.mlir"
    path.write_text(graph.text())
    options = [f"--size={name}={size}" for name, size in graph.sizes.items()]
    # Inputs are about 1, and a difference of such numbers may cancel to nearly nothing.
    options.append("--atol=1e-4" if graph.dtype == "f32" else "--atol=1e-12")
    if not device.is_cpu:
        options += device.options
    elif seed % 3 == 1:
        options.append("--arch=x86-64-v2")
    elif seed % 3 == 2:
        # AVX-512's schedules run on any machine: LLVM splits vectors that are too wide.
        tenweld("compile", path, "--arch=x86-64-v4", "--emit=kernels", "-o", tmp_path / "k.mlir")
        path = tmp_path / "k.mlir"
    tenweld("check", path, *options)


@pytest.mark.opencl_sample(0)
@pytest.mark.parametrize("seed", range(12))
def test_random_graph_of_halves(seed, device, tmp_path):
    dtype, step = [("f16", 2**-10), ("bf16", 2**-7)][seed % 2]
    graph = RandomGraph(seed, dtype)
    path, kernels = tmp_path / "graph.mlir", tmp_path / "kernels.mlir"
    path.write_text(graph.text())
    options = ["--arch=x86-64-v2"] if device.is_cpu and seed % 3 == 1 else device.options
    tenweld("compile", path, *options, "--emit=kernels", "-o", kernels)
    options += [f"--size={name}={size}" for name, size in graph.sizes.items()]
    # The graph rounds after each op. Its kernels round where the compiled code does.
    tenweld("check", path, *options, f"--atol={32 * step}")
    tenweld("check", kernels, *options, f"--atol={2 * step}", f"--rtol={2 * step}")
