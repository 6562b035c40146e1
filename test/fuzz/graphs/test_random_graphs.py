"""Compiled results of random graphs against NumPy's, and the reach of those graphs."""

import contextlib
import functools
import re

import numpy as np
import pytest

from commands import emit
from fuzz.graphs import bounds, run
from fuzz.graphs.dynamic_graph import DynamicGraph
from fuzz.graphs.quantized_graph import QuantizedGraph
from fuzz.graphs.random_graph import RandomGraph


@pytest.fixture(scope="module")
def worker_for():
    with contextlib.ExitStack() as stack:
        yield functools.cache(
            lambda device: stack.enter_context(contextlib.closing(run.Worker(device)))
        )


@pytest.mark.opencl_sample(8)
@pytest.mark.parametrize(
    "seed", [*range(-50, 150), *range(run.FIRST_DYNAMIC, run.FIRST_DYNAMIC + 50)]
)
def test_random_graph(seed, device, worker_for, tmp_path, record_property):
    if device.is_cpu:
        record_property("runs", run.what_runs(seed, device.name))
    report = run.check_seed(worker_for(device.name), seed, tmp_path)
    assert not report, report


@pytest.fixture(scope="module")
def graphs():
    return [RandomGraph(seed) for seed in range(400)]


def test_the_graphs_have_every_type_and_the_lengths_beside_each_vector_width(graphs):
    outputs = [(graph, output) for graph in graphs for output in graph.outputs]
    assert {output.dtype for _, output in outputs} == set(bounds.DTYPES)
    lengths = {graph.extents(output.shape)[-1] for graph, output in outputs if output.shape}
    assert lengths >= {lanes + step for lanes in (4, 8, 16, 32, 64) for step in (-1, 1)}
    text = "".join(graph.text() for graph in graphs)
    casts = set(re.findall(r"map cast \S+ +: (\w+)\S*(?: [^->]*)? -> (\w+)", text))
    assert {source for source, _ in casts} == {target for _, target in casts} == set(bounds.DTYPES)


def test_some_graphs_get_winograds_schedule(graphs, tmp_path):
    def has_schedule(graph):
        (tmp_path / "graph.mlir").write_text(graph.text())
        return "#tw.winograd" in emit(tmp_path / "graph.mlir", "kernels")

    assert sum(has_schedule(g) for g in graphs if re.search(r"weight \w+\[3, 3, ", g.text())) >= 3


def test_the_bounds_leave_few_elements_open(graphs):
    results = [known for graph in graphs[:150] for known in graph.evaluate(graph.outputs)]
    assert np.mean([known.is_unknown.mean() for known in results if known.low.size]) < 0.05


def test_a_failure_shrinks_to_the_op_that_causes_it(graphs):
    def has_erf(seed, outputs=(), cuts=()):
        return "tw.map erf" in run.variant(seed, outputs, cuts).text()

    seed = next(n for n, g in enumerate(graphs) if len(g.text().splitlines()) > 30 and has_erf(n))
    small = run.variant(
        seed, *run.shrink(len(graphs[seed].values), functools.partial(has_erf, seed))
    )
    assert "tw.map erf" in small.text()
    assert len(small.text().splitlines()) < 12
    assert not run.problem_with(small, "cpu", "native")


@pytest.fixture(scope="module")
def quantized_graphs():
    return [QuantizedGraph(seed) for seed in range(1, 151)]


def test_the_quantised_graphs_have_every_form(quantized_graphs):
    ops = {node.op_type for graph in quantized_graphs for node in graph.model().graph.node}
    assert ops >= {"Conv", "Gemm", "MatMul", "MaxPool", "AveragePool", "MatMulNBits", "QGemm"}
    assert ops >= {"ConvInteger", "MatMulInteger", "DynamicQuantizeMatMul", "MatMulIntegerToFloat"}
    assert ops >= {f"QLinear{op}" for op in ["Add", "AveragePool", "Conv", "MatMul"]}


def test_nearly_every_code_and_integer_sum_is_one_number(quantized_graphs):
    results = [known for graph in quantized_graphs for known in graph.evaluate(graph.outputs)]
    for dtype in ["u8", "i8", "i32"]:
        assert np.mean([k.is_unknown.mean() for k in results if k.dtype == dtype]) < 0.05


def test_the_dynamic_graphs_have_every_form_and_some_empty_results():
    graphs = [DynamicGraph(run.FIRST_DYNAMIC + seed) for seed in range(50)]
    ops = set(re.findall(r"= (\w+)", "".join(graph.text() for graph in graphs)))
    assert ops >= {"If", "Loop", "SequenceInsert", "NonZero", "Compress", "Unique", "TopK"}
    assert ops >= {"Range", "Slice", "Expand", "Pad", "Tile"}
    runs = [each for graph in graphs for each in graph.reruns()]
    assert 0.1 < np.mean([each.evaluate(each.outputs)[0].low.size == 0 for each in runs]) < 0.5
