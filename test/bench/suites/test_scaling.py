"""Large graphs compile in linear time, on a small stack, and to the right results."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import tenweld
from bench.harness.cold_start import compile_to_file
from bench.suites.scaling import FAMILIES, source_of
from bench.workloads.large_graphs import GRAPHS

GROWTH = 16
# A node may cost this many times more in the larger graph, which fits the CPU's caches less well.
# Work that grows with the square would cost GROWTH times more.
ALLOWANCE = 2.5
ATTEMPTS = 3
SMALL = 256
# These take far longer for each node.
SMALLER = {"unrolled": 16, "recurrent_layers": 64, "all_different": 64}
# LLVM needs about half of it. A recursion along a graph of 4,000 nodes would need more than all.
STACK_BYTES = 256 << 10


@pytest.fixture
def on_small_stack():
    usual = threading.stack_size(STACK_BYTES)
    with ThreadPoolExecutor(1) as thread:
        yield lambda *call: thread.submit(*call).result()
    threading.stack_size(usual)


def assert_matches_onnx_runtime(source, compiled):
    model = tenweld.load(compiled, threads=1)
    rng = np.random.default_rng(0)
    sizes = {"seq": 8}
    inputs = {
        info.name: rng.standard_normal(
            [dim if isinstance(dim, int) else sizes.get(dim, 3) for dim in info.shape], np.float32
        )
        for info in model.inputs
    }
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    expected = onnxruntime.InferenceSession(source, options).run(None, inputs)
    for actual, wanted in zip(model.run(inputs).values(), expected, strict=True):
        assert_allclose(actual, wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_larger_graph_costs_no_more_for_each_node(family, on_small_stack, tmp_path, monkeypatch):
    # With the cache, LLVM's fixed cost for the few different kernels hides no growth.
    monkeypatch.setenv("TENWELD_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("TENWELD_CACHE_MB")
    few = SMALLER.get(family, SMALL)
    small, large = (source_of(family, nodes, tmp_path) for nodes in (few, few * GROWTH))
    compiled = tmp_path / "model.twm"
    on_small_stack(compile_to_file, small, compiled)
    if family in GRAPHS:
        assert_matches_onnx_runtime(small, compiled)

    # The times are the CPU's, so only a busy neighbour's use of the caches can disturb them.
    ratios = []
    while len(ratios) < ATTEMPTS and min(ratios, default=np.inf) > ALLOWANCE:
        before, _ = on_small_stack(compile_to_file, small, compiled)
        after, _ = on_small_stack(compile_to_file, large, compiled)
        ratios.append(after / before / GROWTH)
    assert min(ratios) <= ALLOWANCE
