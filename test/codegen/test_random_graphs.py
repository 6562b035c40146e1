"""Compiled results of random graphs against the interpreter's."""

import pytest
from random_graph import RandomGraph

import fuzz
from commands import cli


@pytest.mark.opencl_sample(8)
@pytest.mark.parametrize("seed", range(150))
def test_random_graph(seed, device):
    report = fuzz.check_seed(seed, device.name)
    assert not report, report


def test_a_failure_shrinks_to_the_op_that_causes_it():
    graph = next(
        g
        for g in map(RandomGraph, range(99))
        if "tw.map erf" in pruned_text(g) and len(g.lines) > 30
    )
    small = fuzz.shrink(graph, lambda smaller: "tw.map erf" in smaller.text())
    assert len(small.lines) <= 4
    assert set(small.sizes.values()) <= {0, 1}
    assert not fuzz.problem_with(small, "cpu", "native")


def pruned_text(graph):
    return fuzz.pruned(graph, graph.outputs).text()


@pytest.mark.opencl_sample(0)
@pytest.mark.parametrize("seed", range(12))
def test_random_graph_of_halves(seed, device, tmp_path):
    dtype, step = [("f16", 2**-10), ("bf16", 2**-7)][seed % 2]
    graph = RandomGraph(seed, dtype)
    path, kernels = tmp_path / "graph.mlir", tmp_path / "kernels.mlir"
    path.write_text(graph.text())
    options = ["--arch=x86-64-v2"] if device.is_cpu and seed % 3 == 1 else device.options
    cli("compile", path, *options, "--emit=kernels", "-o", kernels)
    options += [f"--size={name}={size}" for name, size in graph.sizes.items()]
    # The graph rounds after each op. Its kernels round where the compiled code does.
    cli("check", path, *options, f"--atol={32 * step}")
    cli("check", kernels, *options, f"--atol={2 * step}", f"--rtol={2 * step}")
